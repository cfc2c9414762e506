//! The built-in tools, and what every tool is given and gives back.

mod approval;
mod board;
pub mod commands;
mod desktop;
pub mod files;
mod instructions;
mod masks;
mod overview;
mod registry;
pub mod screening;

use std::{path::PathBuf, sync::Arc};

use edgeward_ingress::Origin;
pub use masks::refuse_masks_in;
use parking_lot::Mutex;
pub use registry::{Prepared, Registered};
use rmcp::model::{CallToolResult, ContentBlock};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::{sync::Semaphore, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    access::{
        approvals::{Approvals, Subject},
        permit::{Permit, Principal, Profile},
        policy::Policy,
    },
    config::Settings,
    exec::{Exec, Network},
    store::Store,
    tasks::{Identity, Tasks},
    workspace::{Workspace, masking::Sources},
};

/// The most characters of text in one result. A tool cuts its own text, so that it can say how to
/// get the rest; the dispatcher cuts whatever still exceeds this.
pub const MAX_RESULT_CHARS: usize = 100_000;

/// In the order that clients list them.
pub fn built_in() -> Vec<Registered> {
    let mut tools = vec![Registered::of::<overview::Overview>()];
    tools.extend(files::tools());
    tools.extend(commands::tools());
    tools.push(Registered::of::<approval::WaitForApproval>());
    tools.push(Registered::of::<board::TaskBoard>());
    tools.push(Registered::of::<desktop::UseDesktop>());
    tools
}

/// A tool is the type of its parameters. Doc comments on the fields become their descriptions.
/// Parameters that the schema does not name are refused before the tool sees them.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const TITLE: &'static str;
    const DESCRIPTION: &'static str;
    const EFFECT: Effect;
    /// The least profile that lists the tool and may call it.
    const PROFILE: Profile = match Self::EFFECT {
        Effect::Reads => Profile::Observe,
        _ => Profile::Operate,
    };
    /// A successful answer is masked already, and need not be searched for secrets again.
    const MASKS_ITSELF: bool = false;
    /// An optional parameter that is 0 means just that, and is not taken as left out.
    const KEEPS_ZEROS: bool = false;
    /// The parameters that ChatGPT may fill with a file of the chat.
    const FILE_PARAMETERS: &'static [&'static str] = &[];

    /// Whether it is listed for a client that has the profile. `run` must refuse the others.
    fn is_for(_client: &Principal) -> bool {
        true
    }

    /// The path, command or id for the audit. Never file contents.
    fn subject(&self) -> String;

    fn run(self, call: Call) -> impl Future<Output = Result<Reply, ToolError>> + Send;
}

/// Decides a tool's annotations. Unless it only reads, its audit row is written before it runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    /// Changes things, but only ever adds.
    Adds,
    /// May replace or remove what exists.
    Destroys,
    /// Runs other programs, which may do anything that they are allowed to.
    Runs,
}

/// What tools keep from one call to the next.
pub struct ToolState {
    pub files: files::FileState,
    pub exec: Exec,
    instructions: instructions::Shown,
    store: Store,
    upstream: Box<dyn Upstream>,
    mask_sources: Mutex<Option<(Arc<Policy>, Arc<Sources>)>>,
}

impl ToolState {
    /// Also called by commands that work on the saved state, so it must be cheap.
    pub fn new(store: Store, settings: &Settings, upstream: Box<dyn Upstream>) -> Self {
        let files = files::FileState::new(store.clone(), settings);
        Self {
            exec: Exec::new(settings, files.journal.clone()),
            files,
            instructions: instructions::Shown::default(),
            store,
            upstream,
            mask_sources: Mutex::default(),
        }
    }
}

/// What the built-in tools must know of the providers, which are built on top of them.
pub trait Upstream: Send + Sync {
    /// Their section of `overview`.
    fn overview(&self, principal: &Principal) -> String;

    /// As `name=value` lines. Blocks.
    fn secret_lines(&self) -> String;
}

/// One permitted call.
#[derive(Clone)]
pub struct Call {
    pub permit: Permit,
    /// The owner's choices, as they stood when the call arrived.
    pub policy: Arc<Policy>,
    /// The shared folders that this grant may see.
    pub workspace: Workspace,
    pub state: Arc<ToolState>,
    pub approvals: Approvals,
    pub tasks: Tasks,
    pub network: Network,
    /// Fires when the caller goes away or the time is up.
    pub cancel: CancellationToken,
    /// Answer by then; the dispatcher gives up just after.
    pub deadline: Instant,
    pub origin: Origin,
}

impl Call {
    /// Runs file or store work off the async threads.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Call) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let call = self.clone();
        tokio::task::spawn_blocking(move || work(&call))
            .await
            .unwrap_or_else(|_| Err(ToolError::crashed()))
    }

    /// Like [`Self::blocking`], holding one of `turns` until the work ends, even if the call gives up.
    async fn blocking_in_turn<T: Send + 'static>(
        &self,
        turns: &Arc<Semaphore>,
        work: impl FnOnce(&Call) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let turn = Arc::clone(turns).acquire_owned().await;
        self.blocking(move |call| {
            let _turn = turn;
            work(call)
        })
        .await
    }

    pub fn grant(&self) -> &str {
        &self.permit.principal().grant
    }

    /// What makes a later call a repeat of this one.
    pub fn identity(&self, command: String, cwd: PathBuf) -> Identity {
        let grant = self.grant().to_owned();
        Identity {
            grant,
            command,
            cwd,
        }
    }

    /// Passes if the owner has approved exactly this for this grant. If not, asks them, and refuses
    /// with the link. `why` is a sentence that says why it can't just run. Blocks.
    fn approval(&self, subject: impl Into<Subject>, why: &str) -> Result<(), ToolError> {
        let verdict = self.approvals.ask(self.grant(), subject)?;
        match verdict.next_step(&self.origin, "repeat this exact call") {
            None => Ok(()),
            Some(next) => Err(ToolError::Refused(format!("{why} {next}"))),
        }
    }
}

/// A tool's answer.
#[derive(Debug)]
pub struct Reply(pub CallToolResult);

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::blocks(vec![ContentBlock::text(text)])
    }

    pub fn blocks(blocks: Vec<ContentBlock>) -> Self {
        Self(CallToolResult::success(blocks))
    }
}

/// Becomes an `isError` result. Its text says why, and what to do next.
#[derive(Debug, thiserror::Error)]
pub enum ToolError {
    /// The policy or a limit forbids it.
    #[error("{0}")]
    Refused(String),
    /// It was allowed, and did not work.
    #[error("{0}")]
    Failed(String),
    /// A provider's JSON-RPC error, which alone is passed on as one.
    #[error("{0}")]
    Protocol(rmcp::ErrorData),
}

impl ToolError {
    pub fn crashed() -> Self {
        Self::Failed(
            "The tool hit an internal error in edgeward. Its log on the machine has the details."
                .to_owned(),
        )
    }
}

impl From<rusqlite::Error> for ToolError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Failed(format!(
            "edgeward can't use its own store ({error}). Ask the owner to run `edgeward doctor`; the disk may be full."
        ))
    }
}
