//! Takes a file in parts, since edges limit the size and time of a request and phones lose their
//! signal. It becomes an ordinary change once it is whole.

use std::path::Path;

use edgeward_common::text::is_invisible;
use serde::{Deserialize, Serialize};

use super::Pass;
use crate::{
    access::permit::Principal,
    platform::disk,
    tools::{ToolError, ToolState, files::changing::summary},
    workspace::{
        Access, Fault, Layout, Review, Target, escaped,
        journal::{Arriving, Author},
        size,
    },
};

pub const MAX_BYTES: u64 = 16 << 30;

/// Says where a request's body belongs. Sending a part again does no harm.
#[derive(Deserialize)]
pub struct Part {
    /// The browser's own id for this file.
    key: String,
    pub name: String,
    size: u64,
    offset: u64,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    /// Where the next part starts.
    Received(u64),
    /// Under this name.
    Saved(String),
}

pub struct Upload {
    key: String,
    stage: Stage,
}

enum Stage {
    Arriving(Arriving),
    /// Kept for a browser whose request timed out while the file was being saved.
    Ended(Result<Progress, String>),
}

impl Pass {
    /// Also says whether this part ended the upload. Blocks.
    pub fn receive(
        &self,
        latest: &mut Option<Upload>,
        part: &Part,
        bytes: &[u8],
    ) -> (Result<Progress, String>, bool) {
        self.link.keep_alive();
        let arriving = match latest.take_if(|latest| latest.key == part.key) {
            None if part.offset > 0 => {
                let why = "Another upload has begun on this link. Pick the file again.";
                return (Err(why.to_owned()), false);
            }
            None => begin(&self.layout, self.target(), &part.name, part.size),
            Some(Upload {
                stage: Stage::Arriving(arriving),
                ..
            }) => Ok(arriving),
            Some(Upload {
                key,
                stage: Stage::Ended(outcome),
            }) => {
                let stage = Stage::Ended(outcome.clone());
                *latest = Some(Upload { key, stage });
                return (outcome, false);
            }
        };
        let stage = arriving.and_then(|arriving| self.add(arriving, part, bytes));
        let stage = stage.unwrap_or_else(|error| Stage::Ended(Err(error.to_string())));
        let answer = match &stage {
            Stage::Arriving(arriving) => (Ok(Progress::Received(arriving.length)), false),
            Stage::Ended(outcome) => (outcome.clone(), true),
        };
        let key = part.key.clone();
        *latest = Some(Upload { key, stage });
        answer
    }

    fn add(&self, mut arriving: Arriving, part: &Part, bytes: &[u8]) -> Result<Stage, ToolError> {
        if part.offset == arriving.length {
            let added = arriving.add(bytes);
            added.map_err(|error| self.layout.failure(self.target(), error))?;
        }
        if arriving.length > part.size.min(MAX_BYTES) {
            let why = "It is longer than it was said to be. Pick the file again.";
            return Err(ToolError::Failed(why.to_owned()));
        }
        if arriving.length < part.size {
            return Ok(Stage::Arriving(arriving));
        }
        let author = (self.permit.principal(), &*self.layout);
        let (name, _) = save(&self.state, author, self.target(), &part.name, arriving)?;
        Ok(Stage::Ended(Ok(Progress::Saved(name))))
    }
}

/// Refuses now what could not be saved in the end.
pub(super) fn begin(
    layout: &Layout,
    folder: &Target,
    name: &str,
    length: u64,
) -> Result<Arriving, ToolError> {
    if length > MAX_BYTES {
        return Err(ToolError::Refused(format!(
            "It is {}, and an upload is at most 16 GiB.",
            size(length)
        )));
    }
    free_place(layout, folder, name)?;
    let free = folder.real().ancestors().find_map(disk::free_bytes);
    if let Some(free) = free.filter(|free| *free / 2 < length) {
        return Err(ToolError::Refused(format!(
            "The disk has {} free, and saving this takes {} for a moment. Make room on the machine.",
            size(free),
            size(length * 2)
        )));
    }
    Ok(Arriving::near(folder.real()).map_err(|error| layout.failure(folder, error))?)
}

/// Gives the name that it got, and the change in words.
pub(super) fn save(
    state: &ToolState,
    (principal, layout): (&Principal, &Layout),
    folder: &Target,
    name: &str,
    arriving: Arriving,
) -> Result<(String, String), ToolError> {
    let arrived = arriving
        .finish()
        .map_err(|error| layout.failure(folder, error))?;
    let writer = state.files.journal.writer(Author::Client {
        grant: &principal.grant,
        name: &principal.name,
        layout,
        may_push_out: &|_| Err("Raise `files.journal_mb` on the machine.".to_owned()),
        may_carry: &|_| Ok(()),
    });
    let writer = writer.map_err(|fault| layout.failure(folder, fault))?;
    let (name, target) = free_place(layout, folder, name)?;
    Ok((
        name,
        summary(layout, &writer.create_from(&target, &arrived)?),
    ))
}

/// A name that is taken gets a number, as in a browser: phones call every photo `image.jpg`.
fn free_place(layout: &Layout, folder: &Target, name: &str) -> Result<(String, Target), ToolError> {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().trim();
    let name = name.replace(|c: char| c.is_control() || is_invisible(c), "_");
    if Path::new(&name).file_name().is_none() {
        return Err(Fault::Malformed("it is no file's name").at(&name).into());
    }
    let packed = name.strip_suffix(".gz").unwrap_or(&name);
    let dot = packed.rfind('.').filter(|dot| *dot > 0);
    let (stem, ending) = name.split_at(dot.unwrap_or(packed.len()));
    let numbered = (2..10_000).map(|number| format!("{stem} ({number}){ending}"));
    for name in std::iter::once(name.clone()).chain(numbered) {
        let typed = folder.real().join(&name);
        let target = layout.resolve(&escaped(typed.as_os_str()), None, Access::Rename)?;
        if (target
            .kind()
            .map_err(|error| layout.failure(&target, error))?)
        .is_some()
        {
            continue;
        }
        let mut review = Review::new(layout);
        review.write(target.real(), |_| Ok(Vec::new()))?;
        return match review.finish() {
            None => Ok((name, target)),
            Some(proposal) => Err(ToolError::Refused(format!(
                "{}. Upload it under another name or elsewhere, and have the chat move it, which asks for approval.",
                proposal.why
            ))),
        };
    }
    Err(Fault::Exists.at(&name).into())
}
