//! `backup`, `restore` and `repair`.

use std::path::Path;

use anyhow::{Context, ensure};
use serde::Serialize;

use super::{
    Exit, Patience, Session, folders_of_environment, print_health, print_sentences,
    refuse_foreground, service::program, step::claim, success_if,
};
use crate::{
    cli::{
        output::{self, clean},
        status::edge_in_words,
    },
    operating::{
        backup, repair,
        restore::{self, Restored},
        seat::{Health, Running},
        service::Service,
    },
    platform::runtime,
};

pub fn backup(file: &Path, force: bool, session: &Session) -> Exit {
    let places = &session.places;
    let shared = folders_of_environment(session);
    let backup = backup::write(places, &places.absolute(file), force, &shared)?;
    session.show(&backup, |backup| {
        output::line(format_args!(
            "Wrote {} ({}). It holds your passphrase and the edge's secrets, unencrypted: keep it private.",
            clean(backup.file.display()),
            indicatif::HumanBytes(backup.bytes)
        ));
        print_sentences(&backup.notes);
    })
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    restored: Restored,
    /// The restarted service.
    health: Option<Health>,
}

pub async fn restore(file: &Path, patience: Patience, session: &Session) -> Exit {
    let places = &session.places;
    let checked = restore::check(places, &places.absolute(file))?;
    let running = Running::on(&places.state_dir)?;
    refuse_foreground(running)?;
    // From here on, Ctrl+C or a dropped SSH connection would leave the service stopped.
    let _signals_are_held = runtime::stop_signal()?;
    let service = Service::of_user(places);
    let program = program(&service)?;
    if running.is_some() {
        ensure!(
            service.is_installed(),
            "the system service is running, so nothing was changed. Stop it with `sudo systemctl stop edgeward`, and run this again"
        );
        service.stop(&program).await?;
    }
    let mut restored = claim(session).and_then(|claim| checked.put_in_place(places, &claim));
    if running.is_some() {
        // Half a restore may mix two policies, so the service is not started on it.
        restored = restored.context(
            "the service is left stopped; once this is mended, run `edgeward service restart`",
        );
    }
    let restored = restored?;
    let health = match running {
        Some(_) => {
            let started = service.restart(&program, patience.time()).await;
            Some(started.context("the backup is restored, but")?)
        }
        None => None,
    };
    session.show(&Outcome { restored, health }, |Outcome { restored, health }| {
        output::line(format_args!(
            "Restored the backup of {}. The passphrase is the one of that time.",
            output::time(restored.made)
        ));
        if let Some(replaced) = &restored.replaced {
            let replaced = clean(replaced.display());
            output::line(format_args!("What it replaced is kept in {replaced}."));
        }
        print_sentences(&restored.notes);
        output::field("Edge", edge_in_words(&restored.edge));
        match health {
            Some(health) => print_health(health),
            None => drop(output::line(
                "Stop edgeward on the old machine, then start it here. Clients stay connected as long as the URL is the same.",
            )),
        }
    })
}

pub fn repair(session: &Session) -> Exit {
    let repairs = repair::run(&session.places)?;
    session.show(&repairs, |repairs| {
        print_sentences(&repairs.mended);
        for finding in &repairs.findings {
            output::finding(finding, true);
        }
        if repairs.mended.is_empty() && repairs.findings.is_empty() {
            output::line("Nothing needs mending. For the edge, see `edgeward doctor`.");
        }
    })?;
    Ok(success_if(repairs.findings.is_empty()))
}
