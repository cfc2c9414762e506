//! What an undo would do, for the owner to approve.

use super::{Change, Writer, archive, batch::Batch, change::Action, node::Body};
use crate::workspace::{Fault, PathError, Review, review::reviewable};

impl Writer<'_> {
    pub fn review_undo(&self, change: &Change, review: &mut Review) -> Result<(), PathError> {
        let real = change.path();
        match &change.plan.action {
            Action::Group { .. } => Ok(()),
            Action::Batch(batch) => self.review_batch(batch, review),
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

    fn review_batch(&self, batch: &Batch, review: &mut Review) -> Result<(), PathError> {
        for top in &batch.outline.tops {
            let steps = self.journal.steps(batch);
            let steps = steps.map_err(|fault| review.error(top, fault))?;
            let top = review.top(top);
            for step in steps.iter().filter(|step| !step.is_of_folder()) {
                let real = step.path();
                let is_judged = real.starts_with(top.real) && !step.is_gits();
                let Some(group) = is_judged.then(|| review.asking(&top, real)).flatten() else {
                    continue;
                };
                let read = |id| reviewable(self.journal.blobs.open(id)?);
                let reviewed = match step.before.as_ref().map(|before| &before.body) {
                    Some(Body::File { bytes, .. }) => {
                        read(*bytes).and_then(|new| review.compare(real, group, b"", &new))
                    }
                    Some(Body::Link(to)) => review.link(real, group, to.as_ref()),
                    _ => {
                        review.delete(real)?;
                        continue;
                    }
                };
                reviewed.map_err(|fault| review.error(real, fault))?;
            }
        }
        Ok(())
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
