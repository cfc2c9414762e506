//! One diff of all the files that some changes touched.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag};
use ts_rs::TS;

use super::{Action, Level, Owner};
use crate::{
    tools::files::text::{Document, diff},
    workspace::{
        escaped,
        journal::{ChangeId, Compared, Content},
    },
};

const MAX_FILES: usize = 300;
const MAX_LINES_OF_A_FILE: usize = 1_200;
/// Past this, files are still listed, but without their lines.
const MAX_DIFF_BYTES: usize = 500_000;

#[derive(Serialize, Deserialize)]
pub struct CompareChanges {
    pub ids: Vec<ChangeId>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Comparison {
    pub files: Vec<FileDiff>,
    /// How many more paths were touched.
    pub left_out: usize,
}

#[derive(Serialize, Deserialize, TS)]
pub struct FileDiff {
    /// A folder's ends in a slash.
    pub path: String,
    pub fate: Fate,
    pub moved_from: Option<String>,
    /// Unified, without file headers.
    pub diff: String,
    /// Added and removed, where both sides are known.
    pub lines: Option<(usize, usize)>,
    /// Why `diff` is not the whole story.
    pub note: Option<String>,
}

#[derive(Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Created,
    Changed,
    Moved,
    Deleted,
}

impl Action for CompareChanges {
    const NAME: &'static str = "changes.compare";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Comparison;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Comparison> {
        let mut touched = owner.app.tools.files.journal.compare(&self.ids)?;
        let (mut files, mut room) = (Vec::new(), MAX_DIFF_BYTES);
        for compared in touched.by_ref().flatten().take(MAX_FILES) {
            let file = file_diff(owner, &compared, room > 0)?;
            room = room.saturating_sub(file.diff.len());
            files.push(file);
        }
        let left_out = touched.len();
        Ok(Comparison { files, left_out })
    }
}

fn file_diff(owner: &Owner, compared: &Compared, has_room: bool) -> anyhow::Result<FileDiff> {
    let Compared {
        path,
        moved_from,
        before,
        after,
        changes,
    } = compared;
    let (tools, policy) = (&owner.app.tools, owner.app.policy.current());
    let is_folder = [before, after].contains(&&Content::Folder);
    let shown =
        |path: &Path| escaped(path.as_os_str()).into_owned() + if is_folder { "/" } else { "" };
    let mut file = FileDiff {
        path: shown(path),
        fate: match (before, after) {
            (Content::Absent, _) => Fate::Created,
            (_, Content::Absent) => Fate::Deleted,
            _ if moved_from.is_some() => Fate::Moved,
            _ => Fate::Changed,
        },
        moved_from: moved_from.as_deref().map(shown),
        diff: String::new(),
        lines: None,
        note: None,
    };
    // The owner may be on a phone, which is shown no more of a secret than a client is.
    let masker = tools.masker(&policy, path.parent());
    let text = |content: &Content| match content {
        Content::Bytes(bytes) => Some(masker.mask(&Document::decode(bytes)?.text).into_owned()),
        _ => Some(Vec::new()),
    };
    let note = if is_folder || changes.is_empty() && before == after {
        None
    } else if policy.workspace.layout().may_be_secret(path) {
        Some("It may hold secrets, so its text is not shown.")
    } else if !has_room {
        Some("The diff is too long to show in full. Open this file's own changes to see it.")
    } else if [before, after].contains(&&Content::Unknown) {
        for id in changes {
            file.diff += &tools.files.journal.diff(*id)?;
        }
        masker.mask_string(&mut file.diff);
        Some(
            "It is large, or another program has changed it too. These are the edits as they were recorded, one after the other.",
        )
    } else if let Some((old, new)) = text(before).zip(text(after)) {
        file.diff = diff::unified_within(&old, &new, MAX_LINES_OF_A_FILE);
        file.lines = Some(count_lines(&old, &new));
        None
    } else {
        Some("It is not text.")
    };
    file.note = note.map(str::to_owned);
    Ok(file)
}

fn count_lines(old: &[u8], new: &[u8]) -> (usize, usize) {
    let [old, new] =
        [old, new].map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let deadline = Some(Instant::now() + Duration::from_millis(200));
    let ops = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let changed = ops.iter().filter(|op| op.tag() != DiffTag::Equal);
    changed.fold((0, 0), |(added, removed), op| {
        (added + op.new_range().len(), removed + op.old_range().len())
    })
}
