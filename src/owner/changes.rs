//! The journal of changes, as the owner uses it.

use std::path::Path;

use edgeward_common::finding::{Code, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner, compare::CompareChanges};
use crate::{
    store::clock,
    workspace::{
        escaped,
        journal::{Author, Change, ChangeId, Journal, UndoError},
    },
};

const MAX_LISTED: usize = 10_000;

/// For `status`, which must answer even if the journal can't be read.
pub(super) fn findings(owner: &Owner) -> Vec<Finding> {
    let finding = |change: Change| {
        let (id, path) = (change.id, escaped(change.path().as_os_str()));
        Finding::new(
            Code::ChangeInterrupted,
            format!(
                "{id} was interrupted, and {path} is neither as before it nor as after. It was left alone."
            ),
            format!(
                "Look at it. If it is damaged, `edgeward undo {id}` says how to get the old state back."
            ),
        )
    };
    let interrupted = owner.app.tools.files.journal.interrupted();
    interrupted.into_iter().flatten().map(finding).collect()
}

fn journal(owner: &Owner) -> &Journal {
    let journal = &owner.app.tools.files.journal;
    if owner.live.is_none() {
        // No start has yet settled what a crash may have left.
        let _ = journal.recover();
    }
    journal
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "Change")]
pub struct Shown {
    pub id: ChangeId,
    #[ts(type = "string")]
    pub at: Timestamp,
    pub author: String,
    pub grant: Option<String>,
    /// created, changed, appended to, shortened, moved, deleted, restored, or kept another
    /// program's version of
    pub action: String,
    /// For a move, the destination. For a command, its project.
    pub path: String,
    /// The line that made it, if a command did.
    pub command: Option<String>,
    pub files: usize,
    pub moved_from: Option<String>,
    pub undoes: Option<ChangeId>,
    pub undone_by: Option<ChangeId>,
    /// edgeward stopped during it, and left the path as it found it at the next start.
    pub interrupted: bool,
    /// All of the above but who and when, in one line.
    pub summary: String,
}

fn in_full(path: &Path) -> String {
    escaped(path.as_os_str()).into_owned()
}

/// Names the folder once, where several paths lie in it.
fn summary(change: &Change) -> String {
    let named = change.outlined();
    let holds_all =
        |folder: &&Path| (named.iter()).all(|path| path.starts_with(folder) && path != folder);
    match change.path().ancestors().find(holds_all) {
        Some(folder) if named.len() > 1 => {
            let within = |path: &Path| in_full(path.strip_prefix(folder).unwrap_or(path));
            format!("in {}: {}", in_full(folder), change.describe(within))
        }
        _ => change.describe(in_full),
    }
}

impl From<Change> for Shown {
    fn from(change: Change) -> Self {
        // JSON can't hold a name that is not UTF-8.
        let text = |path: &Path| match path.to_str() {
            Some(text) => text.to_owned(),
            None => escaped(path.as_os_str()).into_owned(),
        };
        Self {
            id: change.id,
            interrupted: change.is_interrupted(),
            at: clock::timestamp(change.at),
            action: change.verb().to_owned(),
            path: text(change.path()),
            command: change.command().map(str::to_owned),
            files: change.files(),
            moved_from: change.moved_from().map(text),
            undoes: change.undoes,
            undone_by: change.undone_by,
            summary: summary(&change),
            author: change.author,
            grant: change.grant,
        }
    }
}

/// The newest first.
#[derive(Serialize, Deserialize)]
pub struct ListChanges {
    pub limit: Option<usize>,
    pub before: Option<ChangeId>,
    /// Part of a path or of the author, in any case.
    pub text: Option<String>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Changes {
    pub changes: Vec<Shown>,
    pub has_older: bool,
}

impl Action for ListChanges {
    const NAME: &'static str = "changes.list";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Changes;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Changes> {
        let journal = journal(owner);
        let limit = self.limit.unwrap_or(50).min(MAX_LISTED);
        let text = self.text.map(|text| text.to_lowercase());
        let matches = |change: &Change| {
            text.as_ref().is_none_or(|text| {
                format!(
                    "{} {} {}",
                    change.id,
                    change.author,
                    change.describe(in_full)
                )
                .to_lowercase()
                .contains(text)
            })
        };
        let changes = journal.list(self.before, limit + 1, matches)?;
        Ok(Changes {
            has_older: changes.len() > limit,
            changes: changes.into_iter().take(limit).map(Shown::from).collect(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ShowChange {
    pub id: ChangeId,
}

#[derive(Serialize, Deserialize, TS)]
pub struct WithDiff {
    #[serde(flatten)]
    pub change: Shown,
    /// Unified, without file headers. Empty for moves, folders and binary files.
    pub diff: String,
}

impl Action for ShowChange {
    const NAME: &'static str = "changes.show";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = WithDiff;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<WithDiff> {
        let journal = journal(owner);
        let change = journal.find(self.id)?.ok_or(UndoError::Unknown(self.id))?;
        let mut diff = journal.diff(self.id)?;
        // As in `compare`: the owner may be on a phone.
        let policy = owner.app.policy.current();
        let masker = owner.app.tools.masker(&policy, change.path().parent());
        masker.mask_string(&mut diff);
        if change.is_of_many() {
            let compared = CompareChanges { ids: vec![self.id] }.run(owner).await?;
            for file in compared.files {
                let note = file.note.map(|note| format!(": {note}"));
                diff += &format!("@@ {}{} @@\n", file.path, note.unwrap_or_default());
                diff += &file.diff;
            }
            if compared.left_out > 0 {
                diff += &format!("@@ and {} more @@\n", compared.left_out);
            }
        }
        let change = change.into();
        Ok(WithDiff { change, diff })
    }
}

/// All that it names are undone as one change, or none is.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UndoChange {
    pub id: Option<ChangeId>,
    pub ids: Vec<ChangeId>,
    /// That change, and all later ones of its client.
    pub since: Option<ChangeId>,
    /// Even if a file has changed since.
    pub force: bool,
}

impl UndoChange {
    fn named(&self) -> Vec<ChangeId> {
        self.id.iter().chain(&self.ids).copied().collect()
    }
}

impl Action for UndoChange {
    const NAME: &'static str = "changes.undo";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Shown;

    /// To undo an undo brings a client's work back, and force overwrites the owner's own.
    fn level(&self, owner: &Owner) -> Level {
        let writer = journal(owner).writer(Author::Owner).ok();
        let chosen = writer.and_then(|writer| writer.chosen(&self.named(), self.since).ok());
        let layout = owner.app.policy.current().workspace.layout();
        let is_shared = |path: &Path| layout.roots().any(|root| path.starts_with(&root.real));
        let needed = |change: &Change| {
            if !self.force && change.undoes.is_none() {
                Level::SignedIn
            } else if change.paths().all(is_shared) {
                Level::FreshProof
            } else {
                Level::Machine
            }
        };
        let highest = chosen.iter().flatten().map(needed).max();
        highest.unwrap_or(if self.force {
            Level::FreshProof
        } else {
            Level::SignedIn
        })
    }

    fn change(&self) -> Option<String> {
        let forced = if self.force { ", forced" } else { "" };
        let ids = self.named().into_iter().map(|id| id.to_string());
        let named: Vec<_> = (ids.chain(self.since.map(|id| format!("since {id}")))).collect();
        Some(format!("{}{forced}", named.join(" ")))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Shown> {
        let writer = journal(owner).writer(Author::Owner);
        let mut writer = writer.map_err(|fault| anyhow::anyhow!("the file {fault}"))?;
        let changes = writer.chosen(&self.named(), self.since)?;
        Ok(writer.undo(&changes, self.force, |_, _| Ok(()))?.into())
    }
}
