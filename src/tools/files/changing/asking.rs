//! The owner's word on a change to what their tools run unasked. These block, and a tool calls
//! them under the journal's lock, just before it makes the change.

use std::path::Path;

use crate::{
    access::approvals::{Request, Subject},
    tools::{Call, ToolError},
    workspace::{Layout, PathError, Proposal, Review, journal::Selection},
};

/// Passes if the steps touch nothing that asks, or if the owner has approved exactly them.
/// `words` are a verb and its operands.
pub fn require(
    call: &Call,
    layout: &Layout,
    words: Vec<String>,
    steps: impl FnOnce(&mut Review) -> Result<(), PathError>,
) -> Result<(), ToolError> {
    let Some((subject, why)) = subject(layout, words, steps)? else {
        return Ok(());
    };
    let why = format!("Nothing was changed: {why}, so this needs the owner's approval.");
    call.approval(subject, &why)
}

/// `new` gives the file's bytes from those that it has.
pub fn to_write(
    call: &Call,
    layout: &Layout,
    real: &Path,
    new: impl FnOnce(&[u8]) -> Vec<u8>,
) -> Result<(), ToolError> {
    require(call, layout, words(layout, "write", &[real]), |review| {
        review.write(real, |old| Ok(new(old)))
    })
}

pub fn to_delete(call: &Call, layout: &Layout, real: &Path) -> Result<(), ToolError> {
    require(call, layout, words(layout, "delete", &[real]), |review| {
        review.delete(real)
    })
}

pub fn to_move(call: &Call, layout: &Layout, from: &Path, to: &Path) -> Result<(), ToolError> {
    require(call, layout, words(layout, "move", &[from, to]), |review| {
        review.rename(from, to)
    })
}

/// The journal is full, and a change would push out the only copies of these others.
pub fn to_push_out(call: &Call, layout: &Layout, changes: &str) -> Result<(), String> {
    let first = layout.roots().next();
    let request = Request {
        operation: None,
        argv: ["make", "room", "in", "the", "journal"]
            .map(str::to_owned)
            .into(),
        cwd: first.map(|root| root.real.clone()).unwrap_or_default(),
    };
    let why = "The journal is full. To make room, these are dropped, and then can't be undone";
    let subject = Subject {
        change: Some(Proposal::of_loss(why, [changes.to_owned()])),
        ..Subject::from(&request)
    };
    let approved = call.approval(subject, "That needs the owner's approval.");
    approved.map_err(|refusal| refusal.to_string())
}

pub fn to_copy(
    call: &Call,
    layout: &Layout,
    (from, to): (&Path, &Path),
    selection: &Selection,
) -> Result<(), ToolError> {
    require(call, layout, words(layout, "copy", &[from, to]), |review| {
        review.copy(from, to, selection)
    })
}

impl Call {
    /// Files the request that `move_file` would make for these real paths, and gives the sentences
    /// that tell a model the link and the call to make.
    pub fn ask_to_move(&self, from: &Path, to: &Path) -> Result<String, ToolError> {
        let layout = self.workspace.layout();
        let words = words(&layout, "move", &[from, to]);
        let [source, destination] = [from, to].map(|path| layout.shown(path));
        let retry = format!("call move_file from `{source}` to `{destination}`");
        let verdict = subject(&layout, words, |review| review.rename(from, to))?
            .map(|(subject, _)| self.approvals.ask_ahead(self.grant(), &subject))
            .transpose()?;
        let next = verdict.and_then(|verdict| verdict.next_step(&self.origin, &retry));
        Ok(next.unwrap_or_else(|| format!("To put it in place, {retry}.")))
    }
}

fn words(layout: &Layout, verb: &str, paths: &[&Path]) -> Vec<String> {
    let paths = paths.iter().map(|path| layout.shown(path));
    std::iter::once(verb.to_owned()).chain(paths).collect()
}

/// With the reason why it asks.
fn subject(
    layout: &Layout,
    argv: Vec<String>,
    steps: impl FnOnce(&mut Review) -> Result<(), PathError>,
) -> Result<Option<(Subject, String)>, PathError> {
    let mut review = Review::new(layout);
    steps(&mut review)?;
    Ok(review.finish().map(|change| {
        let first = layout.roots().next();
        let request = Request {
            operation: None,
            argv,
            cwd: first.map(|root| root.real.clone()).unwrap_or_default(),
        };
        let why = change.why.clone();
        let subject = Subject {
            change: Some(change),
            ..Subject::from(&request)
        };
        (subject, why)
    }))
}
