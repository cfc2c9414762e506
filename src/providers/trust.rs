//! A provider runs unconfined, so a client that could write its code would have all the owner's rights.
//!
//! This finds the code that a launch names. What that code goes on to load can't be seen from here.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::target::Program;
use crate::{
    access::policy::Policy,
    exec::is_client_writable,
    workspace::{LastLink, Level, follow},
};

/// Programs whose first operand, if it is a folder, is a package to run.
const RUNNERS: &str = "node nodejs npx bun bunx deno tsx python py uv uvx pipx go ruby php dotnet";
/// Flags whose value is a folder of code.
const CODE_FLAGS: &str = "-C -I -cp -classpath --class-path --cwd --dir --directory --from --package --prefix --project --with --with-editable";
/// Variables whose value names code.
const CODE_VARIABLES: &str = "BASH_ENV CLASSPATH DYLD_INSERT_LIBRARIES DYLD_LIBRARY_PATH LD_LIBRARY_PATH LD_PRELOAD NODE_OPTIONS NODE_PATH PERL5LIB PYTHONHOME PYTHONPATH RUBYLIB VIRTUAL_ENV";
/// A file of any other kind may be a script, or settings that name one.
const DATA_FILES: &str = "csv db duckdb jsonl log md parquet sqlite sqlite3 tsv txt";

/// The first piece of the program's code that a client could change.
pub fn writable_code(program: &Program, policy: &Policy) -> Option<PathBuf> {
    let layout = policy.workspace.layout();
    let holds_writable_folder = |dir: &Path| {
        let dir = follow(dir, LastLink::Follow).real;
        layout
            .roots()
            .any(|root| !root.read_only && root.real.starts_with(&dir))
    };
    let is_open = |path: &PathBuf| can_replace(policy, path) || holds_writable_folder(path);
    // Interpreters look for modules in the working folder.
    let cwd = Some(program.cwd.clone()).filter(|cwd| can_replace(policy, cwd));
    cwd.or_else(|| code_of(program).into_iter().find(is_open))
}

/// Whether a client could change what a path leads to: the file, or a link on the way.
pub fn can_replace(policy: &Policy, path: &Path) -> bool {
    let layout = policy.workspace.layout();
    let home = follow(policy.workspace.home(), LastLink::Follow).real;
    // A project's `.venv/bin` is protected while it is on PATH, but the modules beside it are not.
    let is_in_project = |step: &Path| {
        let around = layout.roots().filter(|root| step.starts_with(&root.real));
        let innermost = around.max_by_key(|root| root.real.as_os_str().len());
        innermost.is_some_and(|root| !root.read_only && !home.starts_with(&root.real))
            && layout.protection(step) != Some(Level::Own)
    };
    let followed = follow(path, LastLink::Follow);
    let mut steps = followed.links.iter().chain([&followed.real]);
    steps.any(|step| is_client_writable(policy, step) || is_in_project(step))
}

fn code_of(program: &Program) -> Vec<PathBuf> {
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let lowercase =
        |part: Option<&OsStr>| part.unwrap_or_default().to_string_lossy().to_lowercase();
    let is_runner = |word: &Path| {
        let name = lowercase(word.file_stem());
        is_in(RUNNERS, name.trim_end_matches(|c: char| c.is_ascii_digit()))
    };
    let mut code = vec![program.path.clone()];
    let (mut wants_package, mut wants_folder) = (is_runner(&program.path), false);
    for word in program.args.iter().flat_map(|arg| words(arg, &program.cwd)) {
        if word.starts_with('-') {
            wants_folder = is_in(CODE_FLAGS, word);
            continue;
        }
        let path = as_path(word, program);
        let extension = lowercase(path.extension());
        let is_file = path.is_file() || (!path.exists() && !extension.is_empty());
        if wants_package || wants_folder || (is_file && !is_in(DATA_FILES, &extension)) {
            code.push(path);
        }
        wants_package =
            is_runner(Path::new(word)) || (wants_package && (wants_folder || word == "run"));
        wants_folder = word == "cd";
    }
    for (name, value) in &program.env {
        if is_in(CODE_VARIABLES, name) {
            for word in words(&value.to_string_lossy(), &program.cwd) {
                code.push(as_path(word, program));
            }
        }
    }
    code
}

/// As a shell would read it, which may be what the program is: `~` and `$NAME` start a path.
fn as_path(word: &str, program: &Program) -> PathBuf {
    let (first, rest) = word.split_once('/').unwrap_or((word, ""));
    let variable = match first {
        "~" => Some("HOME"),
        _ => first.strip_prefix('$'),
    };
    match variable.and_then(|name| program.env.get(name.trim_matches(['{', '}']))) {
        Some(value) => {
            let mut path = program.cwd.join(value);
            path.extend(Path::new(rest.trim_start_matches('/')));
            path
        }
        None => program.cwd.join(word),
    }
}

/// The paths that an argument may hold: `--config=FILE`, `A:B`, or a whole line for a shell.
fn words<'a>(arg: &'a str, cwd: &Path) -> Vec<&'a str> {
    if cwd.join(arg).exists() {
        return vec![arg];
    }
    if let Some((flag, value)) = arg.split_once('=').filter(|(flag, _)| !flag.contains(' ')) {
        return [vec![flag], words(value, cwd)].concat();
    }
    let ends_word =
        |c: char| c.is_whitespace() || "\"';&|=,".contains(c) || (cfg!(unix) && c == ':');
    let quoted = arg
        .split(['"', '\''])
        .filter(|part| Path::new(part).is_absolute() && Path::new(part).exists());
    arg.split(ends_word)
        .filter(|word| !word.is_empty())
        .chain(quoted)
        .collect()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::workspace::{Folder, Workspace, WorkspaceSpec};

    #[test]
    fn code_in_a_shared_folder_is_found_and_data_is_not() {
        let scratch = tempfile::tempdir().unwrap();
        let top = dunce::canonicalize(scratch.path()).unwrap();
        for file in [
            "shared/s.js",
            "shared/my app/s.js",
            "shared/notes.db",
            "safe/s.js",
            "own/x",
        ] {
            std::fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            std::fs::write(top.join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(top.join("shared/s.js"), top.join("safe/in.js")).unwrap();
        std::os::unix::fs::symlink(top.join("safe"), top.join("shared/out")).unwrap();
        let folders = vec![Folder {
            path: top.join("shared"),
            read_only: false,
        }];
        let workspace = Workspace::open(WorkspaceSpec {
            folders,
            home: top.join("home"),
            path_dirs: vec![top.join("shared/.venv/bin")],
            ..Default::default()
        });
        let policy = Policy {
            workspace,
            config: Default::default(),
            edge: edgeward_ingress::choose(None, None, None),
            request_timeout: Default::default(),
        };
        let is_refused = |line: &str| {
            let mut args = shlex::split(&line.replace('@', top.to_str().unwrap())).unwrap();
            let mut env = std::collections::BTreeMap::from([("HOME".into(), top.clone().into())]);
            if let Some((name, value)) = args[0].clone().split_once('=') {
                env.insert(name.to_owned(), value.into());
                args.remove(0);
            }
            let path = Path::new("/usr/bin").join(args.remove(0));
            writable_code(
                &Program {
                    path,
                    args,
                    cwd: top.join("own"),
                    env,
                },
                &policy,
            )
            .is_some()
        };
        for line in [
            "@/shared/s.js",
            "@/shared/.venv/bin/python -m server",
            "node @/shared/s.js",
            "node '@/shared/my app/s.js'",
            "node @/shared/not-yet.js",
            "node ../shared/s.js",
            "node @/safe/in.js",
            "node @/shared/out/s.js",
            "python3.12 -u @/shared",
            "node @",
            "uv --directory @/shared run server",
            "uvx --from=@/shared server",
            "server --config=@/shared/s.js",
            "sh -c 'cd @/shared && make serve'",
            r#"sh -c 'exec tool "@/shared/my app/s.js"'"#,
            "bash -c 'cd ~/shared && npm start'",
            r#"sh -c 'node "$HOME/shared/s.js"'"#,
            "APP=@/shared/s.js sh -c 'exec tool ${APP}'",
            "server --config=~/shared/s.js",
            "PYTHONPATH=/lib:@/shared python -m server",
            "NODE_OPTIONS='--require @/shared/s.js' node @/safe/s.js",
        ] {
            assert!(is_refused(line), "{line}");
        }
        for line in [
            "node @/safe/s.js @/shared @",
            "npx -y server-filesystem @/shared",
            "uvx server-sqlite --db-path @/shared/notes.db",
            "uvx server-git --repository '@/shared/my app'",
            "docker run -i -v @/shared:/data image",
            "sh -c 'node ~/safe/s.js ~/shared'",
            "npx remote https://example.com/mcp",
        ] {
            assert!(!is_refused(line), "{line}");
        }
    }
}
