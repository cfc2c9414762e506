//! `list_changes` and `undo_change`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    answer::Lines,
    changing::{asking, summary, with_journal_lock},
};
use crate::{
    store::clock,
    tools::{Call, Effect, Reply, Tool, ToolError},
    workspace::{
        Review,
        journal::{Change, ChangeId, UndoError, Writer},
    },
};

const DEFAULT_LISTED: usize = 20;
const MAX_LISTED: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct ListChanges {
    /// Default 20
    limit: Option<usize>,
    /// Only older than this id
    #[schemars(with = "Option<String>")]
    before: Option<ChangeId>,
}

impl Tool for ListChanges {
    const NAME: &'static str = "list_changes";
    const TITLE: &'static str = "List recent changes";
    const DESCRIPTION: &'static str =
        "List the changes made by file tools and commands, newest first.";
    const EFFECT: Effect = Effect::Reads;

    fn subject(&self) -> String {
        String::new()
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        call.blocking(move |call| {
            let layout = call.workspace.layout();
            let limit = self
                .limit
                .filter(|limit| *limit > 0)
                .unwrap_or(DEFAULT_LISTED)
                .min(MAX_LISTED);
            let journal = &call.state.files.journal;
            let is_visible = |change: &Change| change.is_visible_in(&layout);
            let changes = journal.list(self.before, limit + 1, is_visible)?;
            let line = |change: &Change| {
                let is_own = change.grant.as_deref() == Some(call.grant());
                let author = if is_own { "you" } else { &change.author };
                let at = clock::timestamp(change.at);
                let what = change.describe(|path| layout.shown(path));
                format!("{} {at:.0} {author}: {what}", change.id)
            };
            let mut lines = Lines::default();
            let last = changes
                .iter()
                .take(limit)
                .take_while(|change| lines.push(&line(change)))
                .last();
            let older =
                last.filter(|last| changes.last().is_some_and(|oldest| oldest.id != last.id));
            let note = older
                .map(|last| format!("There are older ones; continue with before={}.", last.id));
            Ok(lines.reply("There are no changes.", note.as_slice()))
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct UndoChange {
    /// Like change-12; default: your latest that is not yet undone
    #[schemars(with = "Option<String>")]
    id: Option<ChangeId>,
    /// Instead of id: undo this change and all later ones of its client
    #[schemars(with = "Option<String>")]
    since: Option<ChangeId>,
}

impl Tool for UndoChange {
    const NAME: &'static str = "undo_change";
    const TITLE: &'static str = "Undo a change";
    const DESCRIPTION: &'static str = "Undo what a file tool or a command changed, unless a file has changed since. To redo, give the undo's id.";
    const EFFECT: Effect = Effect::Destroys;

    fn subject(&self) -> String {
        let since = self.since.map(|id| format!("since {id}"));
        (since.or(self.id.map(String::from))).unwrap_or_else(|| "the latest".to_owned())
    }

    async fn run(self, call: Call) -> Result<Reply, ToolError> {
        with_journal_lock(call, move |call, layout, writer| {
            let journal = &call.state.files.journal;
            let id = match self.id {
                None if self.since.is_none() => Some(journal.latest_of(call.grant())?.ok_or_else(|| {
                    ToolError::Failed("This connection has no change left to undo. Give an `id` from list_changes to redo one, or to undo another's.".to_owned())
                })?.id),
                id => id,
            };
            let changes = writer.chosen(id.as_slice(), self.since)?;
            let asks = |writer: &Writer, part: &Change| {
                let mut review = Review::new(layout);
                writer.review_undo(part, &mut review).is_err() || review.finish().is_some()
            };
            let mut asking = writer.parts_of(&changes)?;
            asking.retain(|part| asks(writer, part));
            let ids = asking.iter().map(|part| part.id.to_string());
            let words = std::iter::once("undo".to_owned()).chain(ids).collect();
            asking::require(call, layout, words, |review| {
                (asking.iter()).try_for_each(|part| writer.review_undo(part, review))
            })?;
            // What a part would do may show only once those after it are undone.
            let undo = writer.undo(&changes, false, |writer, part| {
                let is_approved = asking.iter().any(|approved| approved.id == part.id);
                (is_approved || !asks(writer, part)).then_some(()).ok_or(UndoError::Unapproved(part.id))
            })?;
            let diff = journal.diff(undo.id).ok().filter(|diff| !diff.is_empty() && undo.verb() == "changed");
            Ok(Reply::text(summary(layout, &undo) + &diff.map(|diff| format!("\n{diff}")).unwrap_or_default()))
        })
        .await
    }
}

impl From<UndoError> for ToolError {
    fn from(error: UndoError) -> Self {
        match &error {
            UndoError::Path(_, cause) if cause.is_refusal() => Self::Refused(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
