//! What a command may leave in a `.git`: nothing that makes the owner's git run a program.
//!
//! Each release of git adds ways to name one, so these are lists of what is allowed.

use std::{borrow::Cow, path::Path};

use crate::workspace::folded;

/// Settings that the default commands obey.
const OBEYED: &str = "core.repositoryformatversion extensions.objectformat extensions.refstorage core.filemode
    core.ignorecase core.symlinks core.precomposeunicode core.autocrlf core.eol core.trustctime core.checkstat
    core.longpaths core.sparsecheckout core.sparsecheckoutcone core.sharedrepository index.sparse branch.*.remote
    branch.*.merge remote.*.fetch remote.*.url";
/// Those that a command may change besides.
const ALSO_KEPT: &str = "user.name user.email core.logallrefupdates branch.*.rebase branch.*.description
    branch.*.vscode-merge-base remote.*.tagopt remote.*.prune fetch.prune pull.rebase pull.ff push.default
    push.autosetupremote init.defaultbranch submodule.*.active";
/// Chosen when a repository is made. To a git that is told another format, it has no refs, and
/// `git gc` then removes all its history.
const FIXED: &str = "core.repositoryformatversion extensions.objectformat extensions.refstorage core.sharedrepository";
/// The files whose conflicts `git rerere` follows. The next commit copies each into `.git`,
/// wherever it is, so a secret could be read there.
pub const CONFLICTS: &str = "MERGE_RR";

/// `section.subsection.name`, where the subsection may have dots of its own.
pub struct Key<'a> {
    pub section: &'a str,
    pub subsection: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Key<'a> {
    pub fn parse(key: &'a str) -> Option<Self> {
        let (section, rest) = key.split_once('.')?;
        let (subsection, name) = rest.rsplit_once('.').unzip();
        Some(Self {
            section,
            subsection,
            name: name.unwrap_or(rest),
        })
    }

    pub fn is_obeyed(&self) -> bool {
        self.is_among(OBEYED)
    }

    pub fn is_fixed(&self) -> bool {
        self.is_among(FIXED)
    }

    fn is_among(&self, list: &str) -> bool {
        let any = if self.subsection.is_some() { ".*" } else { "" };
        let pattern = format!("{}{any}.{}", self.section, self.name);
        list.split_whitespace().any(|listed| listed == pattern)
    }
}

/// `setting` is an entry of `git config --list -z`.
pub fn is_harmless_setting(setting: &str) -> bool {
    let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
    Key::parse(key).is_some_and(|key| match (key.section, key.name) {
        ("core", "bare") => value == "false",
        // Git passes a remote's name to itself as an argument.
        ("remote", _) if key.subsection.is_some_and(|name| name.starts_with('-')) => false,
        // A push to a folder runs that folder's hooks.
        ("remote", "url") => is_network_url(value),
        _ => key.is_obeyed() || key.is_among(ALSO_KEPT),
    })
}

/// Whether it gives a branch a remote that `all` has no URL for. Git takes that for a URL or a
/// folder.
pub fn names_no_remote(setting: &str, all: &[String]) -> bool {
    let (key, name) = setting.split_once('\n').unwrap_or((setting, "true"));
    let url = format!("remote.{name}.url\n");
    Key::parse(key).is_some_and(|key| key.is_among("branch.*.remote"))
        && name != "."
        && !all.iter().any(|other| other.starts_with(&url))
}

fn is_network_url(url: &str) -> bool {
    let is_plain = |text: &str| {
        !text.starts_with('-')
            && (text.chars()).all(|c| c.is_ascii_alphanumeric() || "._-@".contains(c))
    };
    url.split_once(':').is_some_and(|(start, rest)| {
        if rest.starts_with("//") {
            ["https", "http", "ssh", "git"].contains(&start)
        } else {
            // `host:path`, but neither `helper::address` nor a drive.
            start.len() > 1 && is_plain(start) && !rest.starts_with(':')
        }
    })
}

/// Whether a path below a git folder holds the state of work: refs, the index, a merge under way.
pub fn is_work_state(below: &Path) -> bool {
    let Some(first) = below.iter().next().and_then(|name| name.to_str()) else {
        return false;
    };
    // `ORIG_HEAD`, `MERGE_MSG` and their kin. No setting has an underscore in its name.
    let is_pseudoref =
        first.contains('_') && first.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let known = "HEAD index packed-refs shallow refs logs reftable rr-cache rebase-merge rebase-apply sequencer";
    is_pseudoref || first.starts_with("sharedindex.") || known.split(' ').any(|name| name == first)
}

/// Splits a path below a common folder into the folder of its work tree, and the rest.
pub fn split_work_tree(name: &Path) -> (&Path, &Path) {
    let is_linked = name.starts_with("worktrees") && name.iter().count() > 2;
    let own = name
        .ancestors()
        .find(|it| it.iter().count() == if is_linked { 2 } else { 0 });
    let own = own.unwrap_or(Path::new(""));
    (own, name.strip_prefix(own).unwrap_or(name))
}

/// A file of [work state](is_work_state), without what `git rebase --continue` would run. None if
/// nothing of it may stay.
pub fn disarmed<'a>(below: &Path, contents: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    if below == CONFLICTS {
        return Some(Cow::Borrowed(&[]));
    }
    let in_progress = ["rebase-merge", "rebase-apply", "sequencer"];
    if !in_progress.iter().any(|folder| below.starts_with(folder)) {
        let is_lock = below.extension().is_some_and(|end| end == "lock");
        return (!is_lock).then_some(contents.into());
    }
    let name = folded(below.file_name()?);
    let text = String::from_utf8_lossy(contents).to_lowercase();
    if name.contains("todo") {
        let runs = |line: &&[u8]| {
            let word = line
                .trim_ascii_start()
                .split(u8::is_ascii_whitespace)
                .next();
            matches!(word, Some(b"exec" | b"x"))
        };
        let lines = contents.split_inclusive(|byte| *byte == b'\n');
        return Some(
            lines
                .filter(|line| !runs(line))
                .flatten()
                .copied()
                .collect(),
        );
    }
    let is_harmless = match &*name {
        "strategy" => ["ort", "recursive"].contains(&text.trim()),
        "apply-opt" => text.trim().is_empty(),
        "opts" => !text.contains("strategy"),
        _ => true,
    };
    is_harmless.then_some(contents.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_that_names_a_program_or_a_folder_is_harmless() {
        for setting in [
            "user.name\nAnyone",
            "branch.a.b/c.remote\norigin",
            "remote.origin.url\nhttps://example.com/a.git",
            "remote.origin.url\ngit@example.com:a/b.git",
            "core.bare\nfalse",
        ] {
            assert!(is_harmless_setting(setting), "{setting}");
        }
        for setting in [
            "core.fsmonitor\n./x",
            "core.hookspath\nx",
            "alias.st\n!x",
            "include.path\n../x",
            "core.bare",
            "remote.origin.url\next::sh",
            "remote.origin.url\n./planted:x",
            "remote.origin.url\nfile:///planted",
            "remote.origin.url\n-oProxyCommand=x:y",
            "remote.origin.uploadpack\nx",
            "remote.--upload-pack=x.url\nhttps://example.com/a.git",
            "edgeward.ownerurl\nhttps://example.com/a.git",
        ] {
            assert!(!is_harmless_setting(setting), "{setting}");
        }
        let all = ["remote.origin.url\nexample.com:a".to_owned()];
        for (name, is_none) in [("origin", false), (".", false), ("a", true), ("./a", true)] {
            let setting = format!("branch.main.remote\n{name}");
            assert_eq!(names_no_remote(&setting, &all), is_none, "{name}");
        }
    }

    #[test]
    fn a_rebase_under_way_keeps_its_steps_and_loses_its_commands() {
        let disarm = |path, text: &'static str| disarmed(Path::new(path), text.as_bytes());
        let todo = disarm(
            "rebase-merge/Git-Rebase-Todo",
            "pick a\n exec b\nx\tc\npick d\n",
        );
        assert_eq!(todo.as_deref(), Some(&b"pick a\npick d\n"[..]));
        assert!(disarm("rebase-merge/strategy", "../x").is_none());
        for path in [
            "config",
            "CONFIG",
            "commondir",
            "hooks/x",
            "info/attributes",
            "modules/a/HEAD",
        ] {
            assert!(!is_work_state(Path::new(path)), "{path}");
        }
    }

    #[test]
    fn fuzz_git_setting() {
        let seeds = [
            "remote.a.b.url\nhttps://me:x@example.com/a",
            "branch.\"].description\n\\\n[core]",
        ];
        edgeward_fuzz::text(seeds, |setting| {
            if !is_harmless_setting(setting) {
                return;
            }
            // Written out, it is one setting and no more.
            let mut config = String::new();
            super::super::repository::write_setting(&mut config, setting);
            assert!([0, 2].contains(&config.lines().count()));
            let bare = config.replace("\\\\", "").replace("\\\"", "");
            assert!([0, 2, 4].contains(&bare.matches('"').count()) && !bare.contains('\\'));
        });
    }

    #[test]
    fn fuzz_rebase_steps() {
        edgeward_fuzz::bytes(["pick a\n\t exec b\r\nx c\nlabel x"], |steps| {
            let kept = disarmed("rebase-merge/git-rebase-todo".as_ref(), steps).unwrap();
            for line in String::from_utf8_lossy(&kept).split('\n') {
                let mut words = line
                    .split([' ', '\t', '\r'])
                    .filter(|word| !word.is_empty());
                assert!(!matches!(words.next(), Some("exec" | "x")));
            }
        });
    }
}
