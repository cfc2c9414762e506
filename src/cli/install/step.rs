//! `step`: the parts of other commands that run as the state folder's owner, or in another version.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, anyhow};
use edgeward_ingress::Withdrawal;
use serde_json::to_value;

use super::{Exit, Session, folders_of_environment};
use crate::{
    cli::output,
    install::{
        carry_over::{self, KnownDecisions},
        layout::{self, Purge},
        runner::{Fitness, Step},
        store_file,
    },
    instance::lock::Claim,
    owner::install::KeepForService,
};

pub async fn run(step: Step, session: &Session) -> Exit {
    output::json(&perform(step, session).await?)?;
    Ok(ExitCode::SUCCESS)
}

pub async fn perform(step: Step, session: &Session) -> anyhow::Result<serde_json::Value> {
    let places = &session.places;
    let purge = || Purge::check(places, &folders_of_environment(session));
    Ok(match step {
        Step::Fitness => to_value(Fitness::here(places)?),
        Step::Keep => {
            let keep: KeepForService = serde_json::from_reader(std::io::stdin())?;
            to_value(session.perform(keep).await?)
        }
        Step::SaveStore => to_value(store_file::save_before_upgrade(&places.state_dir)?),
        Step::CarryOver => to_value(carry_over::carry_into_saved(&places.state_dir)?),
        Step::ReturnStore => to_value(return_store(session)?),
        Step::Withdraw => to_value(withdraw(session).await?),
        Step::CheckPurge => to_value(purge()?.is_some()),
        Step::Purge => to_value(purge()?.map(Purge::run).transpose()?.unwrap_or_default()),
    }?)
}

/// Keeps any instance from starting.
pub fn claim(session: &Session) -> anyhow::Result<Claim> {
    Claim::take(&session.places.state_dir)?.map_err(|contact| {
        anyhow!(
            "edgeward runs as process {}; stop it, and run this again",
            contact.pid
        )
    })
}

/// Gives the folder where the newer store is kept.
fn return_store(session: &Session) -> anyhow::Result<PathBuf> {
    let state_dir = &session.places.state_dir;
    let saved = store_file::saved_before_upgrades(state_dir)
        .next()
        .context("no copy of the store from before the update is left")?;
    let _no_instance_starts = claim(session)?;
    let kept = layout::folder_for_replaced(state_dir)?;
    let known = KnownDecisions::read(state_dir);
    known.carry_into(&saved)?;
    carry_over::put_in_place(&saved, &known, state_dir, &kept)?;
    Ok(kept)
}

/// Unlike `edge off`, it leaves the saved edge as it is, and works with a damaged store.
async fn withdraw(session: &Session) -> anyhow::Result<Withdrawal> {
    let gate = session.resolve_leniently().0.gate;
    Ok(edgeward_ingress::withdraw(gate, &session.places.state_dir).await?)
}
