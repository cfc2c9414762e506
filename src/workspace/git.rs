//! What git would run or obey, found without running git.

use std::{
    ffi::OsStr,
    io::Read,
    path::{Path, PathBuf},
};

use super::{
    LastLink, Target, follow,
    listing::entries,
    rules::{self, Group},
};
use crate::config::expand_home;

const MAX_CONFIG_BYTES: u64 = 4 << 20;
const MAX_CONFIG_FILES: usize = 100;

/// The settings whose value is a command line, without their subsection.
const COMMANDS: &str = "core.fsmonitor core.sshcommand core.editor core.pager core.askpass core.gitproxy
    core.alternaterefscommand sequence.editor diff.external diff.command diff.textconv filter.clean filter.smudge
    filter.process merge.driver credential.helper gpg.program hook.command interactive.difffilter trailer.cmd";

/// The settings that name a file for git to read.
const READ: [&str; 5] = [
    "blame.ignorerevsfile",
    "commit.template",
    "core.attributesfile",
    "core.excludesfile",
    "mailmap.file",
];

const HOOKS: &str = "applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg
    commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive
    post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change";

/// In a folder with a `HEAD`, these make git run something.
const OBEYED: [&str; 4] = ["config", "config.worktree", "commondir", "hooks"];

/// The rule for an entry of what git takes for a repository, whatever that folder is called.
pub fn part_of_repository(folder: &Path, name: &OsStr, folded: &str) -> Option<&'static Group> {
    let has_head = |folder: &Path| {
        let head = folder.join("HEAD").symlink_metadata();
        head.is_ok_and(|head| !head.is_dir())
    };
    let in_objects = (folder.file_name()).is_some_and(|last| last.eq_ignore_ascii_case("objects"));
    if in_objects && folder.parent().is_some_and(has_head) {
        // `info` only says where more objects are.
        return Some(if folded == "info" {
            &rules::GIT
        } else {
            &rules::GIT_OBJECTS
        });
    }
    if folded == "lfs" && has_head(folder) {
        return Some(&rules::GIT_OBJECTS);
    }
    // Where a repository has no such remote, `git push origin` goes wherever this link or file
    // leads, and runs the hooks there.
    if matches!(folded, "origin" | "origin.git") && folder.join(".git").exists() {
        let is_folder = (folder.join(name).symlink_metadata()).is_ok_and(|found| found.is_dir());
        return (!is_folder).then_some(&rules::HOOKS);
    }
    let is_head = folded == "head" && (name == "HEAD" || !cfg!(target_os = "linux"));
    let completes = if is_head {
        !folder.join(name).is_dir()
            && (OBEYED.iter()).any(|part| folder.join(part).symlink_metadata().is_ok())
    } else {
        OBEYED.contains(&folded) && has_head(folder)
    };
    completes.then_some(&rules::HOOKS)
}

/// Where a work tree's `.git` leads.
pub fn git_dir(work_tree: &Path) -> PathBuf {
    let dot_git = work_tree.join(".git");
    match text(&dot_git).strip_prefix("gitdir:") {
        Some(elsewhere) => work_tree.join(elsewhere.trim()),
        None => dot_git,
    }
}

/// Real paths, which may be missing, and the links that lead to them. An include counts whatever
/// its condition, and so does a value that a later one overrides.
pub fn places_run_by(work_tree: Option<&Path>, home: &Path) -> Vec<PathBuf> {
    places_named(work_tree, home, &[])
}

/// The same, with the files that git only reads.
pub fn places_used_by(work_tree: Option<&Path>, home: &Path) -> Vec<PathBuf> {
    places_named(work_tree, home, &READ)
}

fn places_named(work_tree: Option<&Path>, home: &Path, more_keys: &[&str]) -> Vec<PathBuf> {
    let mut configs = vec![
        PathBuf::from("/etc/gitconfig"),
        home.join(".gitconfig"),
        home.join(".config/git/config"),
    ];
    configs
        .extend(std::env::var_os("XDG_CONFIG_HOME").map(|dir| Path::new(&dir).join("git/config")));
    configs.extend(std::env::var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from));
    let (mut named, mut hook_folders) = (Vec::new(), Vec::new());
    if let Some(work_tree) = work_tree {
        let git_dir = git_dir(work_tree);
        let is_linked = git_dir.parent().is_some_and(|it| it.ends_with("worktrees"));
        let common_dir = match text(&git_dir.join("commondir")).trim() {
            // A command's new worktree is registered only after it has been looked at.
            "" if is_linked => git_dir
                .ancestors()
                .take(3)
                .last()
                .unwrap_or(&git_dir)
                .into(),
            named => git_dir.join(named),
        };
        configs.extend([common_dir.join("config"), git_dir.join("config.worktree")]);
        hook_folders.push(common_dir.join("hooks"));
    }
    let base = work_tree.unwrap_or(Path::new(""));
    let mut next = 0;
    while let Some(file) = configs
        .get(next)
        .filter(|_| next < MAX_CONFIG_FILES)
        .cloned()
    {
        next += 1;
        for (key, value) in settings(&text(&file)) {
            let path = expand_home(Path::new(&value), home);
            match key.as_str() {
                _ if value.is_empty() => {}
                "include.path" | "includeif.path" => {
                    configs.extend(file.parent().map(|folder| folder.join(path)));
                }
                "core.hookspath" => hook_folders.push(base.join(path)),
                key if key == "init.templatedir" || more_keys.contains(&key) => named.push(path),
                _ if COMMANDS.split_whitespace().any(|command| command == key) => {
                    named.extend(files_in_command(&value, base, home));
                }
                _ => {}
            }
        }
    }
    for folder in hook_folders.into_iter().filter(|dir| dir.is_absolute()) {
        if base.starts_with(follow(&folder, LastLink::Follow).real) {
            named.extend(HOOKS.split_whitespace().map(|hook| folder.join(hook)));
            continue;
        }
        let links =
            entries(&folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        named.extend(links.map(|link| link.path()));
        named.push(folder);
    }
    let mut places = Vec::new();
    for path in named
        .iter()
        .chain(&configs)
        .filter(|path| path.is_absolute())
    {
        let followed = follow(path, LastLink::Follow);
        places.extend(followed.links);
        places.push(followed.real);
    }
    places.retain(|place| place != Path::new("/dev/null"));
    places.sort();
    places.dedup();
    places
}

/// The program and scripts of a command line that git runs in `base`.
fn files_in_command(line: &str, base: &Path, home: &Path) -> Vec<PathBuf> {
    let words = shlex::split(line.trim_start_matches('!')).unwrap_or_default();
    let file = |(index, word): (usize, &String)| {
        let path = base.join(expand_home(Path::new(word), home));
        (path.is_file() || index == 0 && word.contains('/') && !path.is_dir()).then_some(path)
    };
    words.iter().enumerate().filter_map(file).collect()
}

/// Empty unless it is an ordinary file that can be read.
fn text(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_absolute()
        && path.is_file()
        && let Ok((file, _)) = Target::new(follow(path, LastLink::Follow).real).open_file()
    {
        let _ = file.take(MAX_CONFIG_BYTES).read_to_end(&mut bytes);
    }
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

/// Each `section.name`, in lower case and without a subsection, with its value.
fn settings(config: &str) -> Vec<(String, String)> {
    let (mut settings, mut section) = (Vec::new(), String::new());
    let mut chars = config.chars().peekable();
    while let Some(first) = chars.next() {
        let is_name = |c: &char| c.is_ascii_alphanumeric() || *c == '-';
        match first {
            '[' => {
                section = std::iter::from_fn(|| chars.next_if(is_name)).collect();
                unquoted(&mut chars, ']');
            }
            '#' | ';' => while chars.next_if(|c| *c != '\n').is_some() {},
            _ if is_name(&first) => {
                let rest: String = std::iter::from_fn(|| chars.next_if(is_name)).collect();
                if let Some(value) = unquoted(&mut chars, '\n').strip_prefix('=') {
                    let key = format!("{section}.{first}{rest}").to_ascii_lowercase();
                    settings.push((key, value.trim_start().to_owned()));
                }
            }
            _ => {}
        }
    }
    settings
}

/// Reads up to `end`, leaving out quotes, continued line ends and a comment.
fn unquoted(chars: &mut impl Iterator<Item = char>, end: char) -> String {
    let (mut text, mut is_quoted) = (String::new(), false);
    while let Some(c) = chars.next() {
        match c {
            '"' => is_quoted = !is_quoted,
            '\\' => text.extend(chars.find(|c| *c != '\r').filter(|c| *c != '\n')),
            '#' | ';' if !is_quoted => {
                chars.find(|c| *c == '\n');
                break;
            }
            _ if c == '\n' || c == end && !is_quoted => break,
            _ => text.push(c),
        }
    }
    text.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_git_config() {
        let seed =
            "[Core]\n\thooksPath = \"a b\" ; c\n[includeIf \"gitdir:~/[x]\"] path = d\\\r\ne\n# f";
        edgeward_fuzz::text([seed], |text| {
            // Nothing before it hides a setting.
            let all = settings(&format!("{text}\n\n\n[core]\nfsmonitor = x\n"));
            assert_eq!(all.last(), Some(&("core.fsmonitor".into(), "x".into())));
        });
    }
}
