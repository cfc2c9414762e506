//! Puts another version in this one's place, and goes back if the service does not work with it.
//!
//! The service is never left stopped between two steps, unless its store is being exchanged.

use std::{
    env::consts::EXE_SUFFIX,
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use edgeward_common::private;
use serde::Serialize;

use super::{
    VERSION, binary, layout,
    runner::{Fitness, Health, Step},
    service::Service,
};
use crate::{
    config::Places,
    platform::{runtime, service::has_capabilities},
};

pub struct Upgrade {
    service: Service,
    program: PathBuf,
    scratch: tempfile::TempDir,
    _one_at_a_time: File,
}

#[derive(Serialize)]
pub struct Upgraded {
    pub from: String,
    pub to: String,
    /// The restarted service.
    pub health: Option<Health>,
    pub notes: Vec<String>,
}

impl Upgrade {
    pub fn prepare(places: &Places) -> anyhow::Result<Self> {
        let program = binary::own_path()?;
        binary::check_replaceable(&program)?;
        let service = Service::at_hand(places);
        if service.runner.of_system {
            ensure!(
                service.program().as_ref() == Some(&program),
                "the system service runs another binary; run this command with {}",
                service.program().unwrap_or_default().display()
            );
        } else {
            places.create_state_dir()?;
        }
        let versions = service.runner.versions_dir();
        private::create_dir(&versions)?;
        let lock = private::open(&versions.join("lock"))?;
        ensure!(
            lock.try_lock().is_ok(),
            "another update or rollback is under way; wait for it"
        );
        let scratch = layout::scratch_in(&versions)?;
        if service.runner.of_system {
            private::set_mode(&versions, 0o755)?;
            private::set_mode(scratch.path(), 0o755)?;
        }
        Ok(Self {
            service,
            program,
            scratch,
            _one_at_a_time: lock,
        })
    }

    /// Where the caller puts the binary to switch to.
    pub fn candidate(&self) -> PathBuf {
        self.scratch.path().join(format!("edgeward{EXE_SUFFIX}"))
    }

    pub fn previous(&self) -> PathBuf {
        let versions = self.service.runner.versions_dir();
        versions.join(format!("previous{EXE_SUFFIX}"))
    }

    /// Runs the candidate, and asks whether it can work with the settings.
    pub async fn try_candidate(&self) -> anyhow::Result<Fitness> {
        let fitness = self.service.runner.fitness(&self.candidate()).await;
        let fitness = fitness.context("the other version does not run on this machine")?;
        if let Some(fault) = &fitness.config_fault {
            bail!("version {} refuses the settings: {fault}", fitness.version);
        }
        Ok(fitness)
    }

    /// A candidate too old for the store gets the copy that was saved before the store's upgrade.
    pub async fn run(self, candidate: &Fitness, patience: Duration) -> anyhow::Result<Upgraded> {
        // From here on, Ctrl+C or a dropped SSH connection would leave the job half done.
        let _signals_are_held = runtime::stop_signal()?;
        let (service, runner) = (&self.service, &self.service.runner);
        let runs_us = service.program().as_ref() == Some(&self.program);
        let restarts = runs_us && candidate.running.is_some_and(|running| running.as_service);
        let mut notes = Vec::from_iter(self.lost_capabilities(restarts)?);
        let before = runner.health(&self.program).await;

        if candidate
            .store_format
            .is_some_and(|format| format < candidate.reads_format)
        {
            runner.step::<()>(&self.program, Step::SaveStore).await?;
        }
        if candidate.store_is_too_new() {
            runner.step::<()>(&self.program, Step::CarryOver).await?;
        }
        let older = self.scratch.path().join("older");
        if self.previous().exists() {
            std::fs::rename(self.previous(), &older)?;
        }
        let swapped = binary::copy(&self.program, &self.previous())
            .and_then(|()| binary::replace_own(&self.candidate(), &self.program));
        if let Err(fault) = swapped {
            self.reinstate(&older)?;
            return Err(fault);
        }

        let started = async {
            notes.extend(self.return_store(restarts).await?);
            if !restarts {
                return Ok(None);
            }
            let health = service.restart(&self.program, patience).await?;
            check_no_worse(&health, before.as_ref(), &candidate.version).map(|()| Some(health))
        };
        let health = match started.await {
            Ok(health) => health,
            Err(fault) => {
                let outcome = self.go_back(&older, restarts, patience).await;
                let outcome = outcome.unwrap_or_else(|error| {
                    format!("Going back to {VERSION} failed too: {error:#}")
                });
                notes.push(outcome);
                bail!(
                    "version {} does not work here: {fault:#}\n{}",
                    candidate.version,
                    notes.join(" ")
                );
            }
        };
        match candidate.running {
            Some(running) if !restarts => notes.push(format!(
                "Process {} still runs the version that it started with. Restart it.",
                running.pid
            )),
            None if runs_us => notes.push(
                "The service is not running. Start it with `edgeward service restart`.".to_owned(),
            ),
            _ => {}
        }
        Ok(Upgraded {
            from: VERSION.to_owned(),
            to: candidate.version.clone(),
            health,
            notes,
        })
    }

    /// What to do about them. A service that needs them for port 443 would fail with the new binary,
    /// and then with the old one's copy too, so that is refused.
    fn lost_capabilities(&self, restarts: bool) -> anyhow::Result<Option<String>> {
        if self.service.runner.of_system || !has_capabilities(&self.program) {
            return Ok(None);
        }
        let program = self.program.to_string_lossy();
        let setcap = format!(
            "`sudo setcap cap_net_bind_service=+ep {}`",
            shlex::try_quote(&program)?
        );
        ensure!(
            !restarts,
            "nothing was changed: the service would lose the rights that setcap gave its binary. Run `edgeward service uninstall`, this command again, {setcap}, and `edgeward service install`"
        );
        Ok(Some(format!(
            "The new binary lacks the rights that setcap gave the old one. For port 443, run {setcap}."
        )))
    }

    /// Exchanges the store if the installed binary is too old for it, and says so.
    async fn return_store(&self, is_service: bool) -> anyhow::Result<Option<String>> {
        let runner = &self.service.runner;
        if !runner.fitness(&self.program).await?.store_is_too_new() {
            return Ok(None);
        }
        if is_service {
            self.service.stop(&self.program).await?;
        }
        let kept: PathBuf = runner.step(&self.program, Step::ReturnStore).await?;
        Ok(Some(format!(
            "The store is as it was before the update, but for the passphrase and the limits that you have set since. The newer one is kept in {}.",
            kept.display()
        )))
    }

    async fn go_back(
        &self,
        older: &Path,
        restarts: bool,
        patience: Duration,
    ) -> anyhow::Result<String> {
        if restarts {
            // It could still migrate the store after that was looked at. If it can't be stopped,
            // the restart below says so.
            let _ = self.service.stop(&self.previous()).await;
        }
        binary::copy(&self.previous(), &self.program)?;
        self.reinstate(older)?;
        let mut outcome = vec![format!("Went back to {VERSION}.")];
        outcome.extend(self.return_store(false).await?);
        if restarts {
            let health = self.service.restart(&self.program, patience).await?;
            outcome.push(format!(
                "The service runs again: {}.",
                health.state.in_words()
            ));
        }
        Ok(outcome.join(" "))
    }

    /// A switch that failed leaves `rollback` where it led before.
    fn reinstate(&self, older: &Path) -> anyhow::Result<()> {
        if older.exists() {
            Ok(std::fs::rename(older, self.previous())?)
        } else {
            private::remove(&self.previous())
        }
    }
}

/// An edge that was down before is not the new version's fault.
fn check_no_worse(now: &Health, before: Option<&Health>, version: &str) -> anyhow::Result<()> {
    ensure!(
        now.version == version,
        "the service runs version {}",
        now.version
    );
    if !before.is_some_and(|before| now.is_worse_than(before)) {
        return Ok(());
    }
    let cause = now.findings.first().map_or("", |finding| &finding.message);
    Err(anyhow!(
        "an edge was healthy, and the service's state is now \"{}\". {cause}",
        now.state.in_words()
    ))
}
