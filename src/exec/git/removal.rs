//! Lets a line remove a worktree, or a repository that a command made.
//!
//! A mount guards each `.git`, and so keeps it from being removed. These get none. They count as the
//! command's own work instead: the journal saves them, and what is left of them is swept.

use std::path::{Path, PathBuf};

use super::{
    history::History,
    owners_work::{is_registered, named_in},
    settings,
};
use crate::{
    exec::{Context, ExecError, programs::real},
    workspace::Inventory,
};

/// As in `rm -r DIR` and `git worktree remove DIR`.
const VERBS: [&str; 2] = ["rm", "remove"];

/// Whether a line, or the undo of one, could take this away.
pub fn may_be_removed(path: &Path) -> bool {
    let is_linked = |git_dir: PathBuf| git_dir.parent().is_some_and(|it| it.ends_with("worktrees"));
    path.ends_with(".git")
        && named_in(path).map_or_else(|| settings::is_marked_as_made(path), is_linked)
}

/// A wrong guess costs only a check, or a command that finds the `.git` guarded.
fn operands(argv: &[String]) -> impl Iterator<Item = String> {
    let commands = argv
        .iter()
        .flat_map(|text| text.split([';', '&', '|', '\n']));
    let commands = commands.filter_map(shlex::split).chain([argv.to_vec()]);
    commands.flat_map(|words| (words.into_iter().skip_while(|it| !VERBS.contains(&&**it))).skip(1))
}

impl Context {
    /// Each `.git` inside the `writable` folders that the command sets out to remove, and may.
    pub(in crate::exec) fn removable(
        &self,
        argv: &[String],
        found: &Inventory,
        writable: &[PathBuf],
    ) -> Vec<PathBuf> {
        let is_inner = |top: &&Path| {
            !self.cwd.starts_with(top)
                && (writable.iter()).any(|folder| top.starts_with(folder) && top != folder)
                && self.layout.is_in_writable_folder(top)
        };
        let mut tops = Vec::from_iter(found.work_trees().filter(is_inner));
        if !tops.is_empty() {
            let named = Vec::from_iter(operands(argv).filter_map(|word| real(self.cwd.join(word))));
            tops.retain(|top| named.iter().any(|path| top.join(".git").starts_with(path)));
        }
        let is_guarded = |git_dir: &Path| git_dir.parent().is_some_and(|it| !tops.contains(&it));
        let may_go = |top: &&&Path| {
            let dot_git = top.join(".git");
            match dot_git.symlink_metadata() {
                Ok(entry) if entry.is_file() => is_registered(&dot_git, &is_guarded),
                Ok(entry) if entry.is_dir() => {
                    settings::is_marked_as_made(&dot_git)
                        && self.may_be_laid_open(top, found).unwrap_or(false)
                }
                _ => false,
            }
        };
        (tops.iter().filter(may_go).map(|top| top.join(".git"))).collect()
    }

    /// Whether a repository is still as harmless as when it was made, and holds no secret.
    fn may_be_laid_open(&self, top: &Path, found: &Inventory) -> Result<bool, ExecError> {
        let dot_git = top.join(".git");
        let verdict = self.inspect_made(&dot_git)?;
        let secrets = found.hidden_below(top);
        let is_store = |path: &&Path| {
            ["objects", "lfs"]
                .iter()
                .any(|it| **path == dot_git.join(it))
        };
        if !verdict.harmful.is_empty()
            || verdict.config.is_some()
            || !settings::with_credentials(&dot_git).is_empty()
            || secrets
                .iter()
                .any(|path| path.starts_with(&dot_git) && !is_store(path))
        {
            return Ok(false);
        }
        let git = self.plumbing_in(top)?;
        let history = History::screen(&git, &git.tracked(found, &secrets)?, &secrets)?;
        Ok(history.copy.is_none())
    }
}
