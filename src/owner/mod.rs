//! Everything that the owner can see and do. The CLI and the panel are two faces of these operations.

pub mod activity;
mod api;
pub mod approvals;
pub mod changes;
pub mod clients;
pub mod commands;
pub mod connect;
pub mod edge;
pub mod folders;
pub mod health;
pub mod install;
pub mod panel;
pub mod providers;
pub mod settings;
pub mod status;

use std::{sync::Arc, time::Instant};

use anyhow::Context;
pub use api::{ApiError, router};
use futures::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    audit::{Entry, Kind, Outcome},
    config::Faults,
    health::{attempts::AttemptLog, supervisor::Supervisor},
    instance::{AppState, lock::Contact},
};

fn operations() -> Vec<Registered> {
    [
        activity::actions(),
        approvals::actions(),
        changes::actions(),
        clients::actions(),
        commands::actions(),
        connect::actions(),
        edge::actions(),
        folders::actions(),
        health::actions(),
        install::actions(),
        panel::actions(),
        providers::actions(),
        settings::actions(),
        status::actions(),
    ]
    .concat()
}

pub struct Owner {
    pub app: AppState,
    /// None when a command works on the saved state.
    pub live: Option<Live>,
}

/// What only a running instance has.
pub struct Live {
    pub supervisor: Supervisor,
    pub attempt_log: AttemptLog,
    pub contact: Contact,
    pub started: jiff::Timestamp,
    sessions: panel::Sessions,
}

impl Live {
    pub fn new(supervisor: Supervisor, attempt_log: AttemptLog, contact: Contact) -> Self {
        Self {
            supervisor,
            attempt_log,
            contact,
            started: jiff::Timestamp::now(),
            sessions: panel::Sessions::default(),
        }
    }
}

pub const NOT_RUNNING: &str = "edgeward is not running; start it with `edgeward`";

/// An operation is the type of its parameters. Over the API it is `POST /api/NAME`, JSON both ways.
/// Paths in it are absolute or start with `~`, since the instance has another working folder.
pub trait Action: Serialize + DeserializeOwned + Send + 'static {
    const NAME: &'static str;
    /// Whether it may run on the saved state while `config.toml` is malformed.
    const WORKS_WITHOUT_CONFIG: bool = false;
    type Output: Serialize + DeserializeOwned + Send;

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

/// Through which face the owner acted.
#[derive(Clone, Copy)]
pub enum Face {
    Cli,
    Panel,
}

impl Owner {
    pub fn live(&self) -> anyhow::Result<&Live> {
        self.live.as_ref().context(NOT_RUNNING)
    }

    /// A change is audited first, and is finished even if the caller goes away.
    pub async fn perform<O: Action>(
        self: Arc<Self>,
        operation: O,
        face: Face,
    ) -> anyhow::Result<O::Output> {
        let runtime = tokio::runtime::Handle::current();
        tokio::task::spawn_blocking(move || {
            let Some(subject) = operation.change() else {
                return runtime.block_on(operation.run(&self));
            };
            let who = match face {
                Face::Cli => "owner (command line)",
                Face::Panel => "owner (panel)",
            };
            let (audit, started) = (&self.app.audit, Instant::now());
            let mut entry = Entry::new(Kind::Owner, who, O::NAME, &subject);
            operation.describe(&self, &mut entry);
            let begun = match audit.begin(&entry) {
                Err(error) if !operation.is_brake() => {
                    audit.refuse(entry);
                    anyhow::bail!("nothing was changed, because the audit can't be written ({error}); `edgeward pause` works even so")
                }
                begun => begun.ok(),
            };
            let result = runtime.block_on(operation.run(&self));
            self.app.store.copy_decisions();
            entry.end(
                if result.is_ok() {
                    Outcome::Ok
                } else {
                    Outcome::Failed
                },
                started,
            );
            audit.finish(entry, begun);
            // The change is made and has its row; only the outcome would be missing.
            let _ = audit.flush();
            result
        })
        .await?
    }
}

/// An operation as the API holds it.
#[derive(Clone, Copy)]
pub struct Registered {
    name: &'static str,
    perform: fn(Arc<Owner>, Value, Face) -> BoxFuture<'static, anyhow::Result<Value>>,
}

impl Registered {
    pub fn of<O: Action>() -> Self {
        Self {
            name: O::NAME,
            perform: |owner, parameters, face| {
                Box::pin(async move {
                    let operation: O = serde_json::from_value(parameters)
                        .map_err(|error| usage(error.to_string()))?;
                    Ok(serde_json::to_value(owner.perform(operation, face).await?)?)
                })
            },
        }
    }
}
