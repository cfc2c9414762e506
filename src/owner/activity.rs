//! The audit, as the owner reads it.

use serde::{Deserialize, Serialize};

use super::{Action, Level, Owner};
use crate::audit::{Filter, Row};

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
        Ok(owner.app.audit.query(&self.0)?)
    }
}
