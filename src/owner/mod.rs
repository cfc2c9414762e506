//! Everything that the owner can see and do. The CLI and the panel are two faces of these actions.

pub mod activity;
mod api;
pub mod approvals;
pub mod callbacks;
pub mod changes;
pub mod client_documents;
pub mod clients;
pub mod commands;
pub mod compare;
pub mod connect;
pub mod desktop;
pub mod devices;
pub mod edge;
pub mod folders;
pub mod health;
pub mod install;
mod level;
mod metrics;
pub mod network;
pub mod notify;
pub mod operations;
pub mod panel;
pub mod providers;
mod qr;
mod remote;
pub mod runs;
pub mod settings;
pub mod status;
pub mod sudoers;
pub mod tasks;
pub mod tokens;

use std::sync::Arc;

use anyhow::Context;
pub use api::router;
use futures::future::BoxFuture;
pub use level::{Level, Needs};
pub use qr::QrLink;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub use crate::gate::ApiError;
use crate::{
    audit::{Entry, Kind},
    config::Faults,
    gate::door::Visitor,
    health::{attempts::AttemptLog, edges::Edges},
    instance::{AppState, lock::Contact},
};

fn actions() -> Vec<Registered> {
    vec![
        Registered::of::<activity::ReadAudit>(),
        Registered::of::<approvals::ListApprovals>(),
        Registered::of::<approvals::AnswerApproval>(),
        Registered::of::<callbacks::EditCallbacks>(),
        Registered::of::<changes::ListChanges>(),
        Registered::of::<changes::ShowChange>(),
        Registered::of::<changes::UndoChange>(),
        Registered::of::<client_documents::EditDocuments>(),
        Registered::of::<clients::ListClients>(),
        Registered::of::<clients::ChangeClient>(),
        Registered::of::<commands::ListCommands>(),
        Registered::of::<commands::AddCommand>(),
        Registered::of::<commands::RemoveCommand>(),
        Registered::of::<compare::CompareChanges>(),
        Registered::of::<connect::GetCredentials>(),
        Registered::of::<connect::GetGuide>(),
        Registered::of::<desktop::GiveDesktop>(),
        Registered::of::<desktop::ShowDesktop>(),
        Registered::of::<desktop::TakeDesktop>(),
        Registered::of::<devices::ListDevices>(),
        Registered::of::<devices::RemoveDevice>(),
        Registered::of::<devices::Invite>(),
        Registered::of::<devices::SetDoor>(),
        Registered::of::<edge::SaveEdge>(),
        Registered::of::<edge::AddEdge>(),
        Registered::of::<edge::RemoveEdge>(),
        Registered::of::<edge::TurnEdgeOff>(),
        Registered::of::<folders::ListFolders>(),
        Registered::of::<folders::AddFolder>(),
        Registered::of::<folders::SetFolderAccess>(),
        Registered::of::<folders::RemoveFolder>(),
        Registered::of::<folders::ForgetMount>(),
        Registered::of::<health::RunDoctor>(),
        Registered::of::<health::GetHealth>(),
        Registered::of::<install::KeepForService>(),
        Registered::of::<network::ListNetwork>(),
        Registered::of::<network::AllowNetwork>(),
        Registered::of::<network::RemoveNetwork>(),
        Registered::of::<network::OpenPort>(),
        Registered::of::<network::ClosePort>(),
        Registered::of::<notify::ListTargets>(),
        Registered::of::<notify::AddTarget>(),
        Registered::of::<notify::ShowLink>(),
        Registered::of::<notify::RemoveTarget>(),
        Registered::of::<notify::SendTest>(),
        Registered::of::<operations::ListOperations>(),
        Registered::of::<operations::EnableOperations>(),
        Registered::of::<panel::MakeLink>(),
        Registered::of::<panel::edge_form::PickEdge>(),
        Registered::of::<panel::edge_form::KeptUploads>(),
        Registered::of::<panel::forms::AddTypedProvider>(),
        Registered::of::<panel::forms::SetTypedSecrets>(),
        Registered::of::<providers::ListProviders>(),
        Registered::of::<providers::AddProvider>(),
        Registered::of::<providers::RemoveProvider>(),
        Registered::of::<providers::LogIn>(),
        Registered::of::<providers::AwaitLogin>(),
        Registered::of::<providers::LogOut>(),
        Registered::of::<providers::ProviderTools>(),
        Registered::of::<providers::AcceptProvider>(),
        Registered::of::<providers::SetProviderSecrets>(),
        Registered::of::<runs::ListRuns>(),
        Registered::of::<runs::ShowRun>(),
        Registered::of::<settings::ShowConfig>(),
        Registered::of::<settings::SetConfig>(),
        Registered::of::<settings::widening::Preview>(),
        Registered::of::<status::GetStatus>(),
        Registered::of::<status::SetPaused>(),
        Registered::of::<sudoers::ShowSudoers>(),
        Registered::of::<tasks::ListTasks>(),
        Registered::of::<tasks::ShowTask>(),
        Registered::of::<tasks::CancelTask>(),
        Registered::of::<tokens::CreateToken>(),
        Registered::of::<tokens::OpenBridge>(),
    ]
}

pub struct Owner {
    pub app: AppState,
    /// None when a command works on the saved state.
    pub live: Option<Live>,
}

/// What only a running instance has.
pub struct Live {
    pub edges: Edges,
    pub attempt_log: AttemptLog,
    pub contact: Contact,
    pub started: jiff::Timestamp,
    sessions: panel::Sessions,
}

impl Live {
    pub fn new(edges: Edges, attempt_log: AttemptLog, contact: Contact) -> Self {
        Self {
            edges,
            attempt_log,
            contact,
            started: jiff::Timestamp::now(),
            sessions: panel::Sessions::default(),
        }
    }
}

pub const NOT_RUNNING: &str = "edgeward is not running; start it with `edgeward`";

/// An action is the type of its parameters. Over the API it is `POST /api/NAME`, JSON both ways.
/// Paths in it are absolute or start with `~`, since the instance has another working folder.
pub trait Action: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    /// Whether it may run on the saved state while `config.toml` is malformed.
    const WORKS_WITHOUT_CONFIG: bool = false;
    type Output: Serialize + DeserializeOwned + Send;

    /// Who may perform it, with these very parameters. Where that depends on them, name each field
    /// and variant, so that a new one does not compile until it has a level.
    fn level(&self, owner: &Owner) -> Level;

    /// For one that changes something, the subject of its audit row. Never a secret.
    fn change(&self) -> Option<String> {
        None
    }

    /// One that only closes access runs even when its audit row can't be written.
    fn is_brake(&self) -> bool {
        false
    }

    /// Adds to the audit row what only the saved state knows.
    fn describe(&self, _owner: &Owner, _entry: &mut Entry) {}

    /// Runs on a thread of its own, so it may block. An error that is [`Faults`] means bad usage.
    fn run(self, owner: &Owner) -> impl Future<Output = anyhow::Result<Self::Output>>;
}

/// Bad usage, with one fault.
pub fn usage(fault: impl Into<String>) -> anyhow::Error {
    Faults(vec![fault.into()]).into()
}

/// Through which frontend the owner acted.
pub enum Frontend {
    Cli,
    /// On the owner's port.
    Panel,
    /// On the gate.
    Door(Visitor),
}

impl Frontend {
    fn clearance(&self) -> Level {
        match self {
            Self::Cli | Self::Panel => Level::Machine,
            Self::Door(visitor) if visitor.is_proved => Level::FreshProof,
            Self::Door(_) => Level::SignedIn,
        }
    }

    fn entry(&self, action: &str, subject: &str) -> Entry {
        let entry = |who| Entry::new(Kind::Owner, who, action, subject);
        match self {
            Self::Cli => entry("owner (command line)"),
            Self::Panel => entry("owner (panel)"),
            Self::Door(Visitor { who, edge, .. }) => Entry {
                edge: edge.clone(),
                ..entry(who)
            },
        }
    }
}

impl Owner {
    pub fn live(&self) -> anyhow::Result<&Live> {
        self.live.as_ref().context(NOT_RUNNING)
    }

    /// A change is audited first, and is finished even if the caller goes away.
    pub async fn perform<A: Action>(
        self: Arc<Self>,
        action: A,
        frontend: Frontend,
    ) -> anyhow::Result<A::Output> {
        tokio::task::spawn_blocking(move || self.perform_here(action, &frontend)).await?
    }

    /// Blocks.
    fn perform_here<A: Action>(&self, action: A, frontend: &Frontend) -> anyhow::Result<A::Output> {
        if frontend.clearance() < Level::Machine {
            let level = action.level(self);
            anyhow::ensure!(level <= frontend.clearance(), Needs(level));
        }
        let runtime = tokio::runtime::Handle::current();
        let Some(subject) = action.change() else {
            return runtime.block_on(action.run(self));
        };
        let mut entry = frontend.entry(A::NAME, &subject);
        action.describe(self, &mut entry);
        let made = self.app.audit.around(entry, action.is_brake(), || {
            let result = runtime.block_on(action.run(self));
            self.app.store.copy_decisions();
            result
        });
        self.app.store.events().changed();
        made.map_err(|error| anyhow::anyhow!("nothing was changed, because the audit can't be written ({error}); `edgeward pause` works even so"))?
    }
}

/// An action as the API holds it.
struct Registered {
    name: &'static str,
    perform: fn(Arc<Owner>, Value, Frontend) -> BoxFuture<'static, anyhow::Result<Value>>,
}

impl Registered {
    fn of<A: Action>() -> Self {
        Self {
            name: A::NAME,
            perform: |owner, parameters, frontend| {
                Box::pin(async move {
                    let action: A = serde_json::from_value(parameters).map_err(api::Malformed)?;
                    Ok(serde_json::to_value(
                        owner.perform(action, frontend).await?,
                    )?)
                })
            },
        }
    }
}
