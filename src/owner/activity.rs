//! The audit, as the owner reads it.

use serde::{Deserialize, Serialize};

use super::{Action, Level, Owner};
use crate::{
    audit::{Filter, Row},
    config::expand_home,
};

#[derive(Serialize, Deserialize)]
pub struct ReadAudit(pub Filter);

impl Action for ReadAudit {
    const NAME: &'static str = "audit";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Vec<Row>;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Vec<Row>> {
        let Self(mut filter) = self;
        filter.relative_path = (filter.text.as_deref()).and_then(|text| as_relative(owner, text));
        Ok(owner.app.audit.query(&filter)?)
    }
}

/// Clients name most paths from the first shared folder, and a row has them as they were named.
fn as_relative(owner: &Owner, text: &str) -> Option<String> {
    let places = &owner.app.settings.places;
    let first = owner
        .app
        .policy
        .current()
        .workspace
        .folders()
        .into_iter()
        .next()?;
    let path = expand_home(text.as_ref(), &places.home);
    let below = [places.real(&first.path), first.path]
        .into_iter()
        .find_map(|top| Some(path.strip_prefix(top).ok()?.to_str()?.to_owned()));
    below.filter(|below| !below.is_empty())
}
