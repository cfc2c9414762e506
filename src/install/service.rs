//! One state folder's service: its definition, and starting it until it is seen to work.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use edgeward_common::{private, secret::digest_of};

use super::{
    layout::SERVICE_RECORD,
    runner::{Health, Runner},
};
use crate::{
    config::Places,
    instance::lock::SERVICE_VARIABLE,
    platform::service::{self, Definition, Manager, account},
};

/// For the process to answer at all. How long its edge may take is the caller's choice.
const START_TIME: Duration = Duration::from_secs(45);
const STOP_TIME: Duration = Duration::from_secs(30);
/// One that falls over right after it has started has not started.
const STEADY_TIME: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(200);
/// Passed on beside `PATH`. None of them holds a secret.
const PASSED_ON: [&str; 5] = [
    "EDGEWARD_PROGRAM_DIRS",
    "LANG",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
/// Passed on too, but for one with a password in it: anybody can read a unit.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "NO_PROXY", "https_proxy", "no_proxy"];

/// One that is set, and that the service will not get.
pub fn withheld_proxy_variable() -> Option<&'static str> {
    PROXY_VARIABLES
        .into_iter()
        .find(|name| holds_password(name))
}

fn holds_password(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|url| url.as_encoded_bytes().contains(&b'@'))
}

pub struct Service {
    pub runner: Runner,
    pub manager: Box<dyn Manager>,
}

impl Service {
    /// It need not be installed.
    pub fn of_user(places: &Places) -> Self {
        let mut name = "edgeward".to_owned();
        if !places.has_default_state_dir() {
            let folder: PathBuf = places.state_dir.components().collect();
            let digest = digest_of(&folder.to_string_lossy());
            name = format!("{name}-{}", hex::encode(&digest[..4]));
        }
        Self {
            manager: service::for_user(name, &places.home, &places.state_dir),
            runner: Runner {
                places: places.clone(),
                of_system: false,
            },
        }
    }

    pub fn of_system() -> anyhow::Result<Self> {
        ensure!(
            account::can_be_managed(),
            "--system takes Linux and root; run it with sudo"
        );
        let places = Places::default_for(account::HOME.into());
        Ok(Self {
            manager: service::for_system(&places.state_dir),
            runner: Runner {
                places,
                of_system: true,
            },
        })
    }

    /// The user's, unless root has none of its own and the system's is installed.
    pub fn at_hand(places: &Places) -> Self {
        let own = Self::of_user(places);
        match Self::of_system() {
            Ok(system) if !own.is_installed() && system.is_installed() => system,
            _ => own,
        }
    }

    pub fn is_installed(&self) -> bool {
        self.manager.file().exists() || self.recorded().is_some()
    }

    /// The binary that the service runs, if that is known.
    pub fn program(&self) -> Option<PathBuf> {
        if self.runner.of_system {
            return self.is_installed().then(|| account::PROGRAM.into());
        }
        self.recorded().map(|definition| definition.program)
    }

    fn record_file(&self) -> Option<PathBuf> {
        (!self.runner.of_system).then(|| self.runner.places.state_dir.join(SERVICE_RECORD))
    }

    /// What a user's service was installed with.
    pub fn recorded(&self) -> Option<Definition> {
        serde_json::from_slice(&std::fs::read(self.record_file()?).ok()?).ok()
    }

    pub fn environment(&self, path: &[PathBuf]) -> anyhow::Result<BTreeMap<String, String>> {
        let places = &self.runner.places;
        let passed_on = PASSED_ON
            .into_iter()
            .chain(
                PROXY_VARIABLES
                    .into_iter()
                    .filter(|name| !holds_password(name)),
            )
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let own = [
            ("PATH", std::env::join_paths(path)?),
            ("HOME", places.home.clone().into()),
            ("EDGEWARD_HOME", places.state_dir.clone().into()),
            (SERVICE_VARIABLE, "1".into()),
        ];
        let pairs = passed_on.chain(own).map(|(name, value)| {
            let text = value.into_string().ok();
            let text = text.with_context(|| format!("{name} is not plain text; change it"))?;
            Ok((name.to_owned(), text))
        });
        pairs.collect()
    }

    /// Writes and registers the definition. Whether it differs from the one that was there.
    pub fn define(&self, definition: &Definition) -> anyhow::Result<bool> {
        let (file, rendered) = (self.manager.file(), self.manager.render(definition)?);
        let mut changed = std::fs::read(&file).ok().as_ref() != Some(&rendered);
        if let Some(record) = self.record_file() {
            changed |= self.recorded().as_ref() != Some(definition);
            private::replace(&record, &serde_json::to_vec_pretty(definition)?)?;
        }
        std::fs::create_dir_all(file.parent().unwrap_or(&file))
            .and_then(|()| private::replace(&file, &rendered))
            .and_then(|()| private::set_mode(&file, 0o644))
            .with_context(|| format!("can't write {}", file.display()))?;
        self.manager.register()?;
        Ok(changed)
    }

    /// Defines a recorded service again if its unit is gone. Whether it did.
    pub fn put_back(&self) -> anyhow::Result<bool> {
        let Some(definition) = self.recorded() else {
            return Ok(false);
        };
        ensure!(
            definition.program.exists(),
            "its program {} is gone",
            definition.program.display()
        );
        // The owner may have disabled a unit on purpose; only Windows keeps a task elsewhere.
        if self.manager.file().exists() && (!cfg!(windows) || self.manager.is_registered()) {
            return Ok(false);
        }
        self.define(&definition).map(|_| true)
    }

    pub async fn remove(&self, program: &Path) -> anyhow::Result<()> {
        self.stop(program).await?;
        self.manager.unregister()?;
        self.record_file()
            .map_or(Ok(()), |record| private::remove(&record))
    }

    /// Returns once the state folder is free of it.
    pub async fn stop(&self, program: &Path) -> anyhow::Result<()> {
        self.manager.stop()?;
        let started = Instant::now();
        while let Ok(fitness) = self.runner.fitness(program).await
            && let Some(running) = fitness.running
            && running.as_service
        {
            ensure!(
                started.elapsed() < STOP_TIME,
                "the service still runs as process {}; end that, and try again",
                running.pid
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Restarts the service, and does [`Service::settle`] for the new process.
    pub async fn restart(&self, program: &Path, patience: Duration) -> anyhow::Result<Health> {
        let old = self.runner.health(program).await.map(|health| health.pid);
        self.manager.restart()?;
        self.settle(program, old, patience).await
    }

    /// Waits until the service is healthy or blocked, or has had `patience` to become so.
    /// Fails if it does not run. The process `old` does not count.
    pub async fn settle(
        &self,
        program: &Path,
        old: Option<u32>,
        patience: Duration,
    ) -> anyhow::Result<Health> {
        let started = Instant::now();
        let mut first_seen: Option<(u32, Instant)> = None;
        loop {
            let health = self.runner.health(program).await;
            match health.filter(|health| Some(health.pid) != old) {
                Some(health) => {
                    let (pid, since) = *first_seen.get_or_insert((health.pid, Instant::now()));
                    if health.pid != pid {
                        return self.failure("ended right after it started");
                    }
                    let is_final = health.is_final();
                    if since.elapsed() >= STEADY_TIME && (is_final || since.elapsed() >= patience) {
                        return Ok(health);
                    }
                }
                None if self.manager.has_died() => return self.failure("ended as it started"),
                None if started.elapsed() > START_TIME + patience => {
                    return self.failure("does not answer");
                }
                None => {}
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn failure<T>(&self, what: &str) -> anyhow::Result<T> {
        bail!(
            "the service {what}. Its log ({}) ends:\n{}",
            self.manager.log(),
            self.manager.last_log_lines()
        )
    }
}
