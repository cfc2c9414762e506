//! What is built on the state folder. An instance opens it once; so does a command when none runs.

pub mod lock;

use std::{sync::Arc, time::Duration};

use crate::{
    access::{
        approvals::Approvals,
        oauth::{Authority, StopReason},
        pause::Pause,
        policy::LivePolicy,
    },
    audit::Audit,
    config::{Config, Settings, file::through_link},
    exec::Network,
    providers::Providers,
    store::Store,
    tasks::{Outcome, Task, Tasks},
    tools::ToolState,
};

/// A task gets a second to obey SIGTERM, and is then saved.
const TASK_ENDING_TIME: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct AppState {
    pub settings: Arc<Settings>,
    pub policy: LivePolicy,
    pub store: Store,
    pub audit: Audit,
    pub authority: Authority,
    pub pause: Pause,
    pub approvals: Approvals,
    pub tasks: Tasks,
    pub network: Network,
    pub providers: Providers,
    pub tools: Arc<ToolState>,
}

impl AppState {
    /// The caller holds the instance lock, in one mode or the other. Blocks.
    pub fn open(settings: Settings, config: Config) -> anyhow::Result<Self> {
        let settings = Arc::new(settings);
        let store = Store::open(&settings.places.state_dir)?;
        let policy = LivePolicy::new(Arc::clone(&settings), config);
        let audit = Audit::new(store.clone());
        let state_dir = &settings.places.state_dir;
        let providers = Providers::open(store.clone(), policy.clone(), audit.clone(), state_dir)?;
        let tasks = Tasks::new(store.clone(), state_dir);
        let tools = ToolState::new(store.clone(), &settings, Box::new(providers.clone()));
        let at_work = (providers.clone(), tasks.clone());
        Ok(Self {
            network: Network::new(&settings, policy.clone(), audit.clone()),
            policy: policy.clone(),
            audit,
            authority: Authority::open(store.clone(), policy, move |grant, reason| {
                let (providers, tasks) = &at_work;
                providers.end_calls(Some(grant), reason.why());
                // After a narrowing, `recheck_tasks` ends only those that it concerns.
                if reason != StopReason::Narrowed {
                    let is_its = |task: &Task| task.identity.grant == grant;
                    tasks.stop_where(is_its, &outcome_of(reason));
                }
            })?,
            pause: Pause::load(store.clone())?,
            approvals: Approvals::new(store.clone()),
            tasks,
            providers,
            settings,
            store,
            tools: Arc::new(tools),
        })
    }

    /// Returns once the work that the owner no longer allows has ended.
    pub async fn end_disallowed_tasks(&self) {
        let app = self.clone();
        let stopped = tokio::task::spawn_blocking(move || app.recheck_tasks()).await;
        let stopped = stopped.unwrap_or_default();
        let ended = futures::future::join_all(stopped.iter().map(|task| task.ended()));
        let _ = tokio::time::timeout(TASK_ENDING_TIME, ended).await;
    }

    /// A request from a folder that is then unshared or made read-only would be allowed in vain.
    pub async fn close_requests_as_folders_go(self) {
        let mut changes = self.policy.changes();
        let mut before = Arc::clone(&changes.borrow_and_update());
        while changes.changed().await.is_ok() {
            let now = Arc::clone(&changes.borrow_and_update());
            let (old, approvals) = (
                std::mem::replace(&mut before, Arc::clone(&now)),
                self.approvals.clone(),
            );
            let close = move || {
                let (old, now) = (old.workspace.folders(), now.workspace.folders());
                for gone in old.iter().filter(|old| {
                    !(now.iter())
                        .any(|now| now.path == old.path && (old.read_only || !now.read_only))
                }) {
                    let _ = approvals.close_within(&[&gone.path, &through_link(&gone.path)]);
                }
            };
            let _ = tokio::task::spawn_blocking(close).await;
        }
    }

    /// Gives those that are on their way out. Blocks.
    fn recheck_tasks(&self) -> Vec<Arc<Task>> {
        let mut tasks = self.tasks.all_running();
        if self.pause.is_on() {
            let why = "the owner paused edgeward";
            self.providers.end_calls(None, why);
            tasks
                .iter()
                .for_each(|task| task.stop(Outcome::Withdrawn { why: why.into() }));
        }
        for task in &tasks {
            // A store that can't be read just now is asked again in a second.
            if let Ok(Some(grant)) = self.authority.grant(&task.identity.grant) {
                match grant.stop_reason() {
                    Some(reason) => task.stop(outcome_of(reason)),
                    None => task.recheck(&self.policy.current(), &grant.principal()),
                }
            }
        }
        tasks.retain(|task| task.is_stopped());
        tasks
    }
}

fn outcome_of(reason: StopReason) -> Outcome {
    match reason {
        StopReason::Revoked => Outcome::Revoked,
        _ => Outcome::Withdrawn {
            why: reason.why().to_owned(),
        },
    }
}
