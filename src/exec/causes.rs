//! Tells from a command's complaints whether the sandbox stopped it, and what would help.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{Context, Input};
use crate::{
    config::commands::Rights,
    platform::sandbox::Plan,
    workspace::{LastLink, Level, escaped, follow},
};

const MAX_LINES: usize = 50;
const MAX_CAUSES: usize = 3;

const NETWORK_SIGNS: &str = "network is unreachable|could not resolve|couldn't resolve|name resolution|\
    failed to lookup address|connection refused|couldn't connect|eai_again|enotfound|enetunreach|econnrefused";
const READ_ONLY_SIGNS: &str = "read-only file system|erofs";
const DENIED_SIGNS: &str = "permission denied|operation not permitted|eacces|eperm";
const BUSY_SIGNS: &str = "resource busy|ebusy";
const MISSING_SIGNS: &str = "no such file|enoent|cannot find|not found";
const INPUT_SIGNS: &str = "eoferror|not a tty|not a terminal|inappropriate ioctl|/dev/tty|\
    terminal is required|requires a terminal|failed tty get|error opening terminal";

const NETWORK: &str = "Its only way out is the proxy in $HTTPS_PROXY (Node obeys that with NODE_USE_ENV_PROXY=1), and its localhost has only your own tasks' servers. On the machine, the owner can add a local service with `edgeward network allow 127.0.0.1:PORT`, or give a program the whole network with `edgeward commands add 'PREFIX' --network`.";
const SOCKETS: &str = "It can't reach the machine's Unix sockets, such as Docker's. The owner can allow that with `edgeward commands add 'PREFIX' --unconfined`.";
const ROOT: &str =
    "It can't become root. Ask the owner to do that step, or install into the project.";
const READ_ONLY_RULE: &str = "It is read-only, so it can write only in /tmp and $TMPDIR; the owner can add it again without `--read-only`.";
const ANY_FILE: &str = "It can write only the project that holds `cwd`, /tmp and caches of its own. It can't read secret files, or change what the owner's tools run automatically.";
const NO_INPUT: &str = "It had no terminal and no input. Give it a flag that skips its questions, or run it with `terminal` and answer with `task_input`.";

/// What is known of a command that has ended.
pub struct Evidence {
    pub output: String,
    /// Otherwise only a path that the sandbox bars counts, as from the first command of a pipe.
    pub failed: bool,
    pub input: Input,
    pub confined: Option<(Rights, Plan)>,
}

fn shows(lowercase: &str, signs: &str) -> bool {
    signs.split('|').any(|sign| lowercase.contains(sign))
}

impl Context {
    /// Notes for its result. Blocks.
    pub(super) fn causes(&self, evidence: &Evidence) -> Vec<String> {
        let output = evidence.output.to_ascii_lowercase();
        let mut notes = Vec::new();
        if evidence.failed && evidence.input == Input::None && shows(&output, INPUT_SIGNS) {
            notes.push(NO_INPUT.to_owned());
        }
        let Some((rights, plan)) = &evidence.confined else {
            return notes;
        };
        let mut causes = Vec::new();
        let signs = [READ_ONLY_SIGNS, DENIED_SIGNS, BUSY_SIGNS].join("|");
        let is_complaint =
            |line: &str| shows(line, &signs) || evidence.failed && shows(line, MISSING_SIGNS);
        let lines = evidence.output.lines().zip(output.lines());
        for (line, lowercase) in lines.filter(|(_, line)| is_complaint(line)).take(MAX_LINES) {
            // A complaint names its program first, and its target last.
            let mut paths = self.paths_in(line).into_iter().rev();
            let cause = paths.find_map(|path| self.cause(&path, lowercase, *rights, plan));
            causes.extend(cause.filter(|cause| !causes.contains(cause)));
        }
        causes.truncate(MAX_CAUSES);
        if evidence.failed {
            let denied = shows(&output, DENIED_SIGNS);
            let general = if rights.read_only {
                READ_ONLY_RULE
            } else {
                ANY_FILE
            };
            // On macOS, a refused socket reads "operation not permitted".
            let offline = shows(&output, NETWORK_SIGNS)
                || causes.is_empty() && shows(&output, "operation not permitted|eperm");
            let is_socket = denied && shows(&output, ".sock|unix|.s.pgsql");
            let is_unexplained = causes.is_empty() && shows(&output, &signs);
            if is_socket {
                causes.clear();
            }
            for (seen, cause) in [
                (offline && !rights.network, NETWORK),
                (is_socket, SOCKETS),
                (
                    shows(&output, "no new privileges|are you root|sudo: "),
                    ROOT,
                ),
                (is_unexplained, general),
            ] {
                causes.extend(seen.then(|| cause.to_owned()));
            }
        }
        if !causes.is_empty() {
            notes.push(format!(
                "The sandbox may be the cause. {}",
                causes.join(" ")
            ));
        }
        notes
    }

    /// The real paths that a line names.
    fn paths_in(&self, line: &str) -> Vec<PathBuf> {
        const MAX_LINE_BYTES: usize = 1_000;
        static WORD: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"['"‘`]([/.][^'"’`]*)|([^\s:'"‘’`(),]+)"#).ok());
        let line = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
        let words = WORD.iter().flat_map(|word| word.captures_iter(line));
        let words = words.filter_map(|found| found.get(1).or(found.get(2)));
        let is_program = |word: &regex::Match| word.start() == 0 && word.as_str().contains("bin/");
        (words.filter(|word| !is_program(word)))
            .map(|word| (word.as_str(), self.cwd.join(word.as_str())))
            .filter(|(word, path)| word.contains('/') || path.symlink_metadata().is_ok())
            .map(|(_, path)| follow(&path, LastLink::Follow).real)
            .collect()
    }

    /// Why the plan keeps a command from this path, if it does.
    fn cause(&self, path: &Path, complaint: &str, rights: Rights, plan: &Plan) -> Option<String> {
        let holds = |places: &[PathBuf]| places.iter().any(|place| path.starts_with(place));
        let is_own = (plan
            .temp
            .iter()
            .chain(plan.overlays.iter().map(|cache| &cache.lower)))
        .any(|place| path.starts_with(place));
        let is_writable = holds(&plan.write);
        let is_readable = is_own || is_writable || holds(&plan.read);
        let is_busy = shows(complaint, BUSY_SIGNS);
        let was_denied = shows(complaint, DENIED_SIGNS);
        let was_writing = is_busy || shows(complaint, READ_ONLY_SIGNS);
        let name = self.layout.shown(path);
        let in_private = (plan.private.iter()).find(|own| path.starts_with(&own.place));
        let could_be_the_cause = match in_private.filter(|_| !is_readable && !was_writing) {
            // The command has a folder of its own there. Only the machine's files are out of view.
            Some(own) => path != own.place && path.exists(),
            None => was_writing || was_denied,
        };
        if !could_be_the_cause {
            return None;
        }
        let dot_git = path.ancestors().filter(|it| it.ends_with(".git")).last();
        if let Some(dot_git) = dot_git.filter(|_| is_writable && was_writing) {
            return Some(format!(
                "`{}` belongs to a repository. Commands can't move it or change its hooks, and only git in a shell line works in it. A worktree, or a repository that a command made and that holds no secret, can be removed from the folder above, with `git worktree remove NAME` or `rm -rf NAME`. For any other, ask the owner.",
                self.layout.shown(dot_git)
            ));
        }
        let level = self.layout.protection(path);
        Some(match level {
            _ if path.starts_with("/proc") || path.starts_with("/dev") => return None,
            Some(Level::Own) => format!("`{name}` is edgeward's own. Work without it."),
            _ if holds(&plan.hidden) && path.iter().any(|part| part == ".git") => return None,
            _ if holds(&plan.hidden) => format!(
                "`{name}` is a secret, which no command can read or change. Work without it, or ask the owner to add its path to `files.unprotect` in config.toml."
            ),
            _ if is_own => return None,
            Some(Level::Ask) if is_writable && holds(&plan.frozen) => format!(
                "The owner's tools run what `{name}` holds, so no command can change it. Use `edit_file` or `write_file`, which ask the owner."
            ),
            Some(Level::NoWrite) if was_writing => format!(
                "The owner's tools run what `{name}` holds, so only the owner can change it."
            ),
            _ if is_writable && holds(&plan.frozen) => format!(
                "`{name}` is read-only for commands: it is too large to save for undo, in a read-only folder, or hard-linked to the owner's package cache."
            ),
            _ if is_writable && is_busy && path.exists() => format!(
                "`{name}` holds a protected path, so it can't be moved or removed whole. Work on what is in it."
            ),
            _ if is_writable || is_readable && !was_writing => return None,
            _ if rights.read_only && was_writing => READ_ONLY_RULE.to_owned(),
            _ if self.layout.can_read(path) && self.layout.is_in_writable_folder(path) => format!(
                "A command writes in one project, and `{name}` is in another. Start the line with `cd` to a folder of that one, or set `cwd`."
            ),
            _ if self.layout.can_read(path) => {
                format!("The owner has shared `{name}` only for reading.")
            }
            _ if is_readable && !path.starts_with(self.home()) => {
                format!("Commands can only read `{name}`. Use the project or /tmp.")
            }
            _ => self.to_list(path, if was_writing { "write" } else { "read" }),
        })
    }

    /// Names the folder for `commands.read` or `commands.write`: in home, that of one program.
    fn to_list(&self, path: &Path, access: &str) -> String {
        const SHARED_BY_PROGRAMS: [&str; 5] = [".cache", ".config", ".local", "share", "state"];
        let folder = match path.strip_prefix(self.home()) {
            Ok(inside) => {
                let is_common = |name: &&std::ffi::OsStr| {
                    SHARED_BY_PROGRAMS.iter().any(|common| name == common)
                };
                let is_plain = !inside.as_os_str().as_encoded_bytes().starts_with(b".");
                let depth = 1 + usize::from(is_plain) + inside.iter().take_while(is_common).count();
                self.home()
                    .join(PathBuf::from_iter(inside.iter().take(depth)))
            }
            Err(_) if path.exists() => path.to_owned(),
            Err(_) => path.parent().unwrap_or(path).to_owned(),
        };
        let listed = (folder.strip_prefix(self.home()))
            .map_or_else(|_| folder.clone(), |inside| Path::new("~").join(inside));
        let first = if folder.exists() { "" } else { "make it and " };
        // A scratch folder's name may be new at each run, so that listing it would not help.
        let scratch = match access == "write" && listed.starts_with("~") && !folder.exists() {
            true => {
                ", as by putting `HOME=$TMPDIR` before a program that keeps only scratch files there"
            }
            false => "",
        };
        format!(
            "`{}` is outside what commands can {access}. Use the project or /tmp if you can{scratch}; otherwise the owner can {first}add \"{}\" to `commands.{access}` in config.toml.",
            escaped(path.as_os_str()),
            escaped(listed.as_os_str())
        )
    }
}
