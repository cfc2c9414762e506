//! What an undo would do, for the owner to approve.

use super::{Change, Writer, archive, change::Action};
use crate::workspace::{Fault, PathError, Review, review::reviewable};

impl Writer<'_> {
    pub fn review_undo(&self, change: &Change, review: &mut Review) -> Result<(), PathError> {
        let real = change.path();
        match &change.plan.action {
            Action::Create { .. } => review.delete(real),
            Action::Move { from, .. } => review.rename(real, from),
            Action::Delete { .. } => self
                .review_restore(change, review)
                .map_err(|fault| review.error(real, fault)),
            Action::Rewrite { .. } => {
                review.write(real, |_| reviewable(self.open_old_bytes(change)?.0))
            }
            Action::Append { offset, .. } => review.write(real, |now| {
                Ok(now.get(..*offset as usize).unwrap_or(now).to_vec())
            }),
            Action::Truncate { .. } => review.write(real, |now| {
                Ok([now, &reviewable(self.open_saved(change.id)?)?].concat())
            }),
        }
    }

    fn review_restore(&self, deleted: &Change, review: &mut Review) -> Result<(), Fault> {
        let top = review.top(deleted.path());
        archive::for_each_leaf(self.open_saved(deleted.id)?, top.real, |real, leaf| match (
            review.asking(&top, real),
            leaf,
        ) {
            (None, _) => Ok(()),
            (Some(group), archive::Leaf::Link(to)) => review.link(real, group, to),
            (Some(group), archive::Leaf::File(bytes)) => {
                review.compare(real, group, b"", &reviewable(bytes)?)
            }
        })
    }
}
