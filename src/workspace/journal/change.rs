//! What the journal knows about one change.

use std::{
    ffi::OsString,
    fmt,
    fs::File,
    io,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use ts_rs::TS;

use super::{Digest, batch::Batch, content::digest_of_end, outline::Outline, stored_path};
use crate::{platform::fs::Kind, workspace::Layout};

/// Written `change-12`. The number alone is understood too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, TS)]
#[serde(into = "String", try_from = "serde_json::Value")]
#[ts(type = "string")]
pub struct ChangeId(pub(super) i64);

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "change-{}", self.0)
    }
}

impl FromStr for ChangeId {
    type Err = &'static str;

    fn from_str(typed: &str) -> Result<Self, Self::Err> {
        let number = typed
            .trim()
            .trim_start_matches("change-")
            .trim_start_matches('#');
        number
            .parse()
            .map(Self)
            .map_err(|_| "a change's id looks like change-12")
    }
}

impl From<ChangeId> for String {
    fn from(id: ChangeId) -> Self {
        id.to_string()
    }
}

impl TryFrom<serde_json::Value> for ChangeId {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        value.as_i64().map_or_else(
            || value.as_str().unwrap_or_default().parse(),
            |number| Ok(Self(number)),
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub(super) enum State {
    Pending,
    Done,
    /// A run died during it, and what it left was neither the old state nor the new.
    Interrupted,
}

crate::store::stored_by_name!(State);

/// Each holds enough to tell whether it happened, and whether its result is still as it left it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Action {
    Create {
        tree: Digest,
    },
    /// Saves an archive of the tree.
    Delete {
        tree: Digest,
    },
    /// Saves the old bytes.
    Rewrite {
        before: Digest,
        after: Digest,
        in_place: bool,
        /// If set, the copy goes on after so many bytes with the new ones. They tell a write in
        /// place that stopped halfway from somebody's later work.
        #[serde(default)]
        old_length: Option<u64>,
    },
    /// Saves the added bytes. `end` covers them, and some before.
    Append {
        offset: u64,
        end: Digest,
    },
    /// Saves the bytes that it cuts off. `end` covers some before them.
    Truncate {
        offset: u64,
        end: Digest,
    },
    /// Between file systems it copies, and then saves an archive of the tree.
    Move {
        #[serde(with = "stored_path")]
        from: PathBuf,
        tree: Digest,
        copies: bool,
    },
    /// What a command did, or the undo of that.
    Batch(Batch),
    /// Changes that count as one.
    Group {
        parts: Vec<ChangeId>,
        outline: Outline,
    },
}

impl Action {
    pub fn outline(&self) -> Option<&Outline> {
        match self {
            Self::Batch(Batch { outline, .. }) | Self::Group { outline, .. } => Some(outline),
            _ => None,
        }
    }

    /// Whether a file's bytes are as this change to them left them.
    pub fn has_left(&self, file: &File) -> io::Result<bool> {
        Ok(match self {
            Self::Rewrite { after, .. } => Digest::of(file)? == *after,
            Self::Append { offset, end } | Self::Truncate { offset, end } => {
                digest_of_end(file, *offset)? == *end
            }
            _ => false,
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Plan {
    /// For a move, the destination.
    #[serde(with = "stored_path")]
    pub path: PathBuf,
    pub kind: Kind,
    pub action: Action,
    /// Missing parents that are made first, the innermost first.
    #[serde(with = "stored_path::list")]
    pub made_folders: Vec<PathBuf>,
    /// For an undo, the parents that the undone change made. They go if they are empty.
    #[serde(with = "stored_path::list")]
    pub emptied_folders: Vec<PathBuf>,
    /// What it replaces is only a step in a run of edits, whose start an earlier change has saved.
    #[serde(default)]
    pub is_interim: bool,
    /// It changed nothing, but holds what another program saved during the change before it.
    #[serde(default)]
    pub is_displaced: bool,
    /// For a rewrite that changes the mode too.
    #[serde(default)]
    pub old_mode: Option<u32>,
    /// It has a column of its own, so that lists need not read it.
    #[serde(skip)]
    pub diff: String,
}

impl Plan {
    pub fn new(path: &Path, kind: Kind, action: Action, diff: &str) -> Self {
        Self {
            path: path.to_owned(),
            kind,
            action,
            made_folders: Vec::new(),
            emptied_folders: Vec::new(),
            is_interim: false,
            is_displaced: false,
            old_mode: None,
            diff: diff.to_owned(),
        }
    }

    pub fn saves(&self) -> bool {
        !matches!(
            self.action,
            Action::Create { .. } | Action::Move { copies: false, .. }
        ) && self.action.outline().is_none()
    }

    /// For a change to many, those that hold them all.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let from = match &self.action {
            Action::Move { from, .. } => Some(from),
            _ => None,
        };
        let tops = self.action.outline().map(|outline| &outline.tops[..]);
        let own = tops.unwrap_or(std::slice::from_ref(&self.path));
        from.into_iter().chain(own).map(PathBuf::as_path)
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub id: ChangeId,
    /// Milliseconds since 1970.
    pub at: i64,
    pub grant: Option<String>,
    pub author: String,
    pub undoes: Option<ChangeId>,
    pub undone_by: Option<ChangeId>,
    /// Sentences for its author, without their full stops. Only a change that was just made has any.
    pub remarks: Vec<String>,
    /// How much of the journal it takes.
    pub(super) bytes: u64,
    pub(super) state: State,
    pub(super) plan: Plan,
}

impl Change {
    /// For a move, the destination.
    pub fn path(&self) -> &Path {
        &self.plan.path
    }

    pub fn moved_from(&self) -> Option<&Path> {
        match &self.plan.action {
            Action::Move { from, .. } => Some(from),
            _ => None,
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.plan.paths()
    }

    /// The first few paths of a change to many, or else its one path.
    pub fn named_paths(&self) -> Vec<&Path> {
        let outline = self.plan.action.outline();
        outline.map_or_else(|| vec![self.path()], |outline| outline.named().collect())
    }

    pub fn is_of_many(&self) -> bool {
        self.plan.action.outline().is_some()
    }

    /// How many files it touched. A folder that a file tool moved or deleted counts as one.
    pub fn files(&self) -> usize {
        self.plan.action.outline().map_or(1, |it| it.files)
    }

    /// The line that made it, if a command did.
    pub fn command(&self) -> Option<&str> {
        match &self.plan.action {
            Action::Batch(batch) => batch.command.as_deref(),
            _ => None,
        }
    }

    /// None unless it is a group.
    pub(super) fn parts(&self) -> &[ChangeId] {
        match &self.plan.action {
            Action::Group { parts, .. } => parts,
            _ => &[],
        }
    }

    pub(super) fn is_of_folder(&self) -> bool {
        self.plan.kind == Kind::Folder
    }

    pub(super) fn is_pending(&self) -> bool {
        self.state == State::Pending
    }

    pub fn is_visible_in(&self, layout: &Layout) -> bool {
        self.paths().all(|path| layout.can_read(path))
    }

    pub fn is_interrupted(&self) -> bool {
        self.state == State::Interrupted
    }

    pub fn verb(&self) -> &'static str {
        match self.plan.action {
            _ if self.plan.is_displaced => "kept another program's version of",
            Action::Create { .. } if self.undoes.is_some() => "restored",
            Action::Create { .. } => "created",
            Action::Delete { .. } => "deleted",
            Action::Rewrite { .. } | Action::Batch(_) | Action::Group { .. } => "changed",
            Action::Append { .. } => "appended to",
            Action::Truncate { .. } => "shortened",
            Action::Move { .. } => "moved",
        }
    }

    /// Such as `moved a/ to b/ (undone by change-9)`.
    pub fn describe(&self, show: impl Fn(&Path) -> String) -> String {
        let slash = if self.is_of_folder() { "/" } else { "" };
        let mut text = match self.plan.action.outline() {
            Some(outline) => outline.describe(show),
            None => {
                let paths: Vec<_> = self.paths().map(|path| show(path) + slash).collect();
                format!("{} {}", self.verb(), paths.join(" to "))
            }
        };
        let others = if self.parts().len() > 1 {
            " and later ones"
        } else {
            ""
        };
        let remarks = [
            self.undoes.map(|id| format!(" (undoing {id}{others})")),
            self.undone_by.map(|id| format!(" (undone by {id})")),
            self.is_interrupted().then(|| " (interrupted)".to_owned()),
        ];
        text.extend(remarks.into_iter().flatten());
        text.extend(self.remarks.iter().map(|remark| format!(". {remark}")));
        text
    }

    /// The paths that its description names, if it changed many.
    pub fn outlined(&self) -> Vec<&Path> {
        let outline = self.plan.action.outline();
        outline.into_iter().flat_map(Outline::named).collect()
    }

    /// The one temporary name that this change uses, beside any of its paths.
    pub(super) fn temporary(&self) -> OsString {
        format!(".edgeward-{}-{}.tmp", self.id.0, self.at).into()
    }
}
