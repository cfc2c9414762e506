//! Runs an edgeward binary on a state folder, as the account that owns it.
//!
//! An update must hear from the other version itself, and root must never write in the system
//! service's folder. So both go through a child process. [`Fitness`] and [`Health`] pass between
//! versions: their fields may be added to, and never changed.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, anyhow};
use edgeward_common::finding::Finding;
use edgeward_ingress::State;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use strum::VariantNames;
use tokio::io::AsyncWriteExt;

use super::{VERSION, layout, saved_config, store_file};
use crate::{
    config::{Places, variables::Variable},
    instance::lock::{self, Presence},
    platform::service::account,
    store,
};

const STEP_TIME: Duration = Duration::from_secs(120);

pub struct Runner {
    pub places: Places,
    pub of_system: bool,
}

/// What `edgeward step` does. Each prints JSON.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Step {
    /// [`Fitness`]. Changes nothing.
    Fitness,
    /// Saves the settings that come on stdin.
    Keep,
    SaveStore,
    /// Carries the owner's decisions into the saved stores.
    CarryOver,
    ReturnStore,
    CheckPurge,
    Withdraw,
    Purge,
}

/// Whether a binary can work with a state folder.
#[derive(Serialize, Deserialize)]
pub struct Fitness {
    pub version: String,
    pub reads_format: u32,
    /// None if there is no store, or it can't be read.
    pub store_format: Option<u32>,
    pub has_saved_store: bool,
    pub config_fault: Option<String>,
    pub running: Option<Running>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Running {
    pub pid: u32,
    pub as_service: bool,
}

impl Running {
    /// Makes nothing, in a folder that may be somebody else's.
    pub fn on(state_dir: &Path) -> anyhow::Result<Option<Self>> {
        let signs = [layout::MARKER, lock::LOCK_FILE];
        if !signs.iter().any(|sign| state_dir.join(sign).exists()) {
            return Ok(None);
        }
        Ok(match lock::find(state_dir)? {
            Presence::Running(contact) => Some(Self {
                pid: contact.pid,
                as_service: contact.as_service,
            }),
            Presence::Absent(_) => None,
        })
    }
}

impl Fitness {
    pub fn here(places: &Places) -> anyhow::Result<Self> {
        let state_dir = &places.state_dir;
        Ok(Self {
            version: VERSION.to_owned(),
            reads_format: store::FORMAT,
            store_format: store_file::format(&state_dir.join(store::FILE_NAME)).ok(),
            has_saved_store: store_file::saved_before_upgrades(state_dir)
                .next()
                .is_some(),
            config_fault: saved_config(places).err().map(|fault| format!("{fault:#}")),
            running: Running::on(state_dir)?,
        })
    }

    pub fn store_is_too_new(&self) -> bool {
        self.store_format > Some(self.reads_format)
    }
}

/// The part of `status --json` that says whether a running instance works.
#[derive(Serialize, Deserialize)]
pub struct Health {
    pub pid: u32,
    pub version: String,
    pub state: State,
    pub url: String,
    pub findings: Vec<Finding>,
    /// Empty from a version that runs only one edge.
    #[serde(default)]
    pub edges: Vec<EdgeHealth>,
}

#[derive(Serialize, Deserialize)]
pub struct EdgeHealth {
    /// Text, since a later version may have more kinds.
    kind: String,
    state: State,
}

impl Health {
    /// Whether waiting would change nothing: what does not work needs the owner.
    pub fn is_final(&self) -> bool {
        let states = || self.edges.iter().map(|edge| edge.state);
        let is_blocked = states()
            .chain([self.state])
            .any(|state| state == State::Blocked);
        self.state.is_healthy()
            || (is_blocked && states().all(|state| state.is_healthy() || state == State::Blocked))
    }

    /// Edge by edge, so that one that was down hides no harm to another.
    pub fn is_worse_than(&self, before: &Self) -> bool {
        let has_lost_an_edge = !self.edges.is_empty()
            && (before.working()).any(|kind| self.working().all(|other| other != kind));
        !self.state.is_healthy() && (before.state.is_healthy() || has_lost_an_edge)
    }

    fn working(&self) -> impl Iterator<Item = &String> {
        let working = self.edges.iter().filter(|edge| edge.state.is_healthy());
        working.map(|edge| &edge.kind)
    }
}

impl Runner {
    /// Holds binaries that the caller runs, so for root it is out of the account's reach.
    pub fn versions_dir(&self) -> PathBuf {
        if self.of_system {
            account::VERSIONS.into()
        } else {
            self.places.state_dir.join(layout::VERSIONS)
        }
    }

    pub async fn fitness(&self, program: &Path) -> anyhow::Result<Fitness> {
        self.step(program, Step::Fitness).await
    }

    pub async fn step<T: DeserializeOwned>(&self, program: &Path, step: Step) -> anyhow::Result<T> {
        self.step_with(program, step, &[]).await
    }

    pub async fn step_with<T: DeserializeOwned>(
        &self,
        program: &Path,
        step: Step,
        input: &[u8],
    ) -> anyhow::Result<T> {
        let name = clap::ValueEnum::to_possible_value(&step).context("every step has a name")?;
        self.ask(program, &["step", name.get_name()], input).await
    }

    /// None unless an instance answers.
    pub async fn health(&self, program: &Path) -> Option<Health> {
        self.ask(program, &["--json", "status"], &[]).await.ok()
    }

    /// The child sees what the service would: no variable of the caller's, and no `.env`.
    async fn ask<T: DeserializeOwned>(
        &self,
        program: &Path,
        arguments: &[&str],
        input: &[u8],
    ) -> anyhow::Result<T> {
        let mut command = if self.of_system {
            account::command(program)?
        } else {
            edgeward_common::process::unguarded(program)
        };
        for name in Variable::VARIANTS {
            command.env_remove(name);
        }
        let state_dir = &self.places.state_dir;
        let mut folders = [state_dir.as_path(), Path::new("/")].into_iter();
        if let Some(folder) = folders.find(|folder| folder.is_dir()) {
            command.current_dir(folder);
        }
        command.args(arguments).env("EDGEWARD_HOME", state_dir);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = tokio::process::Command::from(command)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("can't run {}", program.display()))?;
        let answer = async {
            if let Some(mut stdin) = child.stdin.take() {
                // A child that has not read it says why below.
                let _ = stdin.write_all(input).await;
            }
            child.wait_with_output().await
        };
        let output = tokio::time::timeout(STEP_TIME, answer)
            .await
            .with_context(|| format!("{} does not answer", program.display()))??;
        serde_json::from_slice(&output.stdout).map_err(|_| {
            match String::from_utf8_lossy(&output.stderr).trim() {
                "" => anyhow!("it gave no answer ({})", output.status),
                complaint => anyhow!(complaint.replace("error: ", "")),
            }
        })
    }
}
