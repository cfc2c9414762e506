//! Commands: what may run, and the two walls around it.
//!
//! A call makes a [`Context`]. That turns a line or an operation into a [`Script`] of [`Job`]s,
//! which runs as a task.

mod caches;
mod causes;
mod client_folders;
mod confine;
mod confinement;
mod decide;
mod defaults;
mod elevated;
mod enforcer;
mod environment;
mod expand;
mod git;
mod hard_links;
mod hold;
mod job;
mod line;
mod network;
mod new_secrets;
mod operations;
mod overview;
mod process;
mod programs;
mod recording;
mod rules;
mod script;
mod streams;
mod toolchains;
mod walk;
mod warrant;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use caches::FOLDER as CACHES_FOLDER;
pub use confinement::{Confinement, sandbox_finding, why_unconfined};
pub use decide::Decision;
use edgeward_ingress::Origin;
pub use elevated::sudoers_commands;
pub use job::Job;
pub use network::{Network, Ports, run_as_shim};
pub use programs::is_client_writable;
pub use rules::names as default_commands;
pub use script::Script;
pub use streams::Input;
use tokio_util::sync::CancellationToken;
pub use warrant::Basis;

use crate::{
    access::{
        approvals::Approvals,
        permit::{Permit, Principal},
        policy::Policy,
    },
    config::{Settings, commands::EnvTrust, file::through_link},
    workspace::{Access, Fault, Layout, PathError, Workspace, journal::Journal, masking::Masker},
};

pub struct Exec {
    owner_port: u16,
    env_file: Option<PathBuf>,
    env_trust: EnvTrust,
    caches: PathBuf,
    journal: Journal,
    scratches: git::Pool,
}

impl Exec {
    /// Also called by commands that work on the saved state, so it is cheap and starts nothing.
    pub fn new(settings: &Settings, journal: Journal) -> Self {
        Self {
            owner_port: settings.panel_port,
            env_file: settings.env_file.clone(),
            env_trust: settings.env_trust(),
            caches: through_link(&settings.places.state_dir).join(caches::FOLDER),
            journal,
            scratches: git::Pool::default(),
        }
    }

    /// Once, when an instance starts, and before the journal recovers.
    pub fn recover(&self, policy: &Arc<Policy>) -> anyhow::Result<()> {
        enforcer::recover(self.context_at(policy, policy.workspace.layout(), PathBuf::new()));
        let outdated = client_folders::clear(&self.caches);
        tokio::task::spawn_blocking(move || {
            for folder in outdated {
                let _ = edgeward_common::private::remove(&folder);
            }
        });
        if let Some(file) = &self.env_file {
            self.env_trust.accept(file)?;
        }
        Ok(())
    }

    /// Blocks, as do all the context's methods. `cwd` is as the client typed it.
    pub fn context(
        &self,
        policy: &Arc<Policy>,
        workspace: &Workspace,
        cwd: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<Context, ExecError> {
        let layout = workspace.layout();
        let cwd = folder(&layout, cwd.unwrap_or("."), None)?;
        Ok(self
            .context_at(policy, layout, cwd)
            .with_cancel(cancel.clone()))
    }

    fn context_at(&self, policy: &Arc<Policy>, layout: Arc<Layout>, cwd: PathBuf) -> Context {
        Context {
            policy: Arc::clone(policy),
            layout,
            cwd,
            owner_port: self.owner_port,
            env_trust: self.env_trust.clone(),
            caches: self.caches.clone(),
            journal: self.journal.clone(),
            scratches: self.scratches.clone(),
            cancel: CancellationToken::new(),
            caller: None,
        }
    }
}

/// The client whose command it is, and the means to ask the owner on its behalf.
pub struct Caller {
    pub permit: Permit,
    pub approvals: Approvals,
    pub origin: Origin,
    /// For what the command prints.
    pub masker: Masker,
    pub line: network::Line,
    /// Files the request to move a file that was set aside back in place, and words it.
    pub way_back: enforcer::WayBack,
}

/// Where and under which settings one call's command would run.
#[derive(Clone)]
pub struct Context {
    policy: Arc<Policy>,
    /// What the caller's grant may see.
    layout: Arc<Layout>,
    pub cwd: PathBuf,
    owner_port: u16,
    env_trust: EnvTrust,
    caches: PathBuf,
    journal: Journal,
    scratches: git::Pool,
    cancel: CancellationToken,
    /// None for what is finished after a crash.
    caller: Option<Arc<Caller>>,
}

impl Context {
    pub fn for_caller(self, caller: Caller) -> Self {
        Self {
            caller: Some(Arc::new(caller)),
            ..self
        }
    }

    pub fn masker(&self) -> Masker {
        (self.caller.as_ref()).map_or_else(Masker::default, |caller| caller.masker.clone())
    }

    /// The same place, with the folders as they are now under these choices.
    fn under(&self, policy: &Arc<Policy>, client: &Principal) -> Self {
        let workspace = if client.folders.is_empty() {
            policy.workspace.clone()
        } else {
            policy.workspace.narrowed(&client.folders)
        };
        Self {
            policy: Arc::clone(policy),
            layout: workspace.layout(),
            ..self.clone()
        }
    }

    fn with_cancel(&self, cancel: CancellationToken) -> Self {
        Self {
            cancel,
            ..self.clone()
        }
    }

    fn home(&self) -> &Path {
        self.policy.workspace.home()
    }

    fn check_cancelled(&self) -> Result<(), ExecError> {
        if self.cancel.is_cancelled() {
            Err(ExecError::abandoned())
        } else {
            Ok(())
        }
    }
}

/// The real path of a shared folder that exists.
fn folder(layout: &Layout, typed: &str, base: Option<&Path>) -> Result<PathBuf, PathError> {
    let target = layout.resolve(typed, base, Access::Read)?;
    layout.kind(&target)?;
    if target.real().is_dir() {
        Ok(target.real().to_owned())
    } else {
        Err(layout.failure(&target, Fault::NotFolder))
    }
}

/// Each text says why, and what to do next.
#[derive(Debug, thiserror::Error)]
pub enum ExecError {
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Failed(String),
}

impl ExecError {
    fn abandoned() -> Self {
        Self::Failed("The call ended before the command could start.".to_owned())
    }
}

impl From<PathError> for ExecError {
    fn from(error: PathError) -> Self {
        if error.is_refusal() {
            Self::Refused(error.to_string())
        } else {
            Self::Failed(error.to_string())
        }
    }
}

impl From<std::io::Error> for ExecError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!(
            "The command could not be prepared: {error}. Ask the owner to run `edgeward doctor`; the disk may be full."
        ))
    }
}
