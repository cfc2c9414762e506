//! The journal of changes, as the owner uses it.

use std::path::Path;

use edgeward_common::finding::{Code, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner};
use crate::{
    store::clock,
    workspace::{
        escaped,
        journal::{Author, Change, ChangeId, UndoError},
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
    /// For a move, the destination.
    pub path: String,
    pub moved_from: Option<String>,
    pub undoes: Option<ChangeId>,
    pub undone_by: Option<ChangeId>,
    /// edgeward stopped during it, and left the path as it found it at the next start.
    pub interrupted: bool,
    /// All of the above but who and when, in one line.
    pub summary: String,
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
            moved_from: change.moved_from().map(text),
            undoes: change.undoes,
            undone_by: change.undone_by,
            summary: change.describe(|path| escaped(path.as_os_str()).into_owned()),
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
        let journal = &owner.app.tools.files.journal;
        if owner.live.is_none() {
            // No start has yet settled what a crash may have left.
            let _ = journal.recover();
        }
        let limit = self.limit.unwrap_or(50).min(MAX_LISTED);
        let text = self.text.map(|text| text.to_lowercase());
        let matches = |change: &Change| {
            text.as_ref().is_none_or(|text| {
                let Shown {
                    id,
                    author,
                    summary,
                    ..
                } = change.clone().into();
                format!("{id} {author} {summary}")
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
        let journal = &owner.app.tools.files.journal;
        let change = journal.find(self.id)?.ok_or(UndoError::Unknown(self.id))?;
        Ok(WithDiff {
            change: change.into(),
            diff: journal.diff(self.id)?,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct UndoChange {
    pub id: ChangeId,
    /// Even if the file has changed since.
    #[serde(default)]
    pub force: bool,
}

impl Action for UndoChange {
    const NAME: &'static str = "changes.undo";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Shown;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        let forced = if self.force { ", forced" } else { "" };
        Some(format!("{}{forced}", self.id))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Shown> {
        let writer = owner.app.tools.files.journal.writer(Author::Owner);
        let mut writer = writer.map_err(|fault| anyhow::anyhow!("the file {fault}"))?;
        Ok(writer.undo(self.id, self.force)?.into())
    }
}
