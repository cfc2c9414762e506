//! `backup`, `restore` and `repair`.

use std::{path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::{
    Exit, Session, WaitFlag, folders_of_environment, print_health, print_sentences,
    refuse_foreground, service::program, step::claim, success_if,
};
use crate::{
    cli::{
        output::{self, clean},
        status::print_edges,
    },
    install::{
        backup, repair,
        restore::{self, Restored},
        runner::{Health, Running},
        service::Service,
    },
    platform::runtime,
};

const CLEAN_UP_TIME: Duration = Duration::from_secs(30);

/// On Ctrl+C, has `work` end early, so that it removes its temporary files.
async fn interruptibly<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    let (signal, stop) = (runtime::stop_signal()?, CancellationToken::new());
    let token = stop.clone();
    let mut work = tokio::task::spawn_blocking(move || work(&token));
    tokio::select! {
        done = &mut work => return done?,
        () = signal => stop.cancel(),
    }
    // A read from a pipe or a lost network disk may never return.
    match tokio::time::timeout(CLEAN_UP_TIME, work).await {
        Ok(Ok(Ok(done))) => Ok(done),
        _ => bail!("interrupted, so nothing was written"),
    }
}

pub async fn backup(file: &Path, force: bool, session: &Session) -> Exit {
    let (places, shared) = (session.places.clone(), folders_of_environment(session));
    let file = places.absolute(file);
    let backup =
        interruptibly(move |stop| backup::write(&places, &file, force, &shared, stop)).await?;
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

pub async fn restore(file: &Path, wait: WaitFlag, session: &Session) -> Exit {
    let places = &session.places;
    let (own_places, file) = (places.clone(), places.absolute(file));
    let checked = interruptibly(move |stop| {
        restore::check(&own_places, &file, stop)
            .with_context(|| format!("can't restore {}, so nothing was changed", file.display()))
    })
    .await?;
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
            "the service is left stopped; once this is fixed, run `edgeward service restart`",
        );
    }
    let restored = restored?;
    let health = match running {
        Some(_) => {
            let started = service.restart(&program, wait.time()).await;
            Some(started.context("the backup is restored, but")?)
        }
        None => None,
    };
    session.show(&Outcome { restored, health }, |Outcome { restored, health }| {
        let access = if restored.kept_access {
            "The passphrase, and each client's access, stay as you last set them. A client that signed in after the backup must do so again."
        } else {
            "The passphrase and the clients are those of that time. One that has renewed its sign-in since may ask you to connect it again."
        };
        output::line(format_args!("Restored the backup of {}. {access}", output::time(restored.made)));
        if let Some(replaced) = &restored.replaced {
            let replaced = clean(replaced.display());
            output::line(format_args!("What it replaced is kept in {replaced}."));
        }
        print_sentences(&restored.notes);
        print_edges(&restored.edge, &restored.added_edges);
        match health {
            Some(health) => print_health(health),
            None if restored.kept_access => drop(output::line("Start it with `edgeward`.")),
            None => drop(output::line(
                "Stop edgeward on the old machine, then start it here. Clients need the same URL as before.",
            )),
        }
    })
}

pub fn repair(session: &Session) -> Exit {
    let repairs = repair::run(&session.places)?;
    session.show(&repairs, |repairs| {
        print_sentences(&repairs.repaired);
        output::findings(&repairs.findings);
        if repairs.repaired.is_empty() && repairs.findings.is_empty() {
            output::line("Nothing needs fixing. For the edge, see `edgeward doctor`.");
        }
    })?;
    Ok(success_if(repairs.findings.is_empty()))
}
