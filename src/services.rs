//! What is built on the state folder. An instance opens it once; so does a command when none runs.

use std::sync::Arc;

use crate::{
    approvals::Approvals,
    audit::Audit,
    clock,
    config::{Config, Settings},
    exec::Exec,
    oauth::Authority,
    pause::Pause,
    providers::Providers,
    setup::LiveSetup,
    store::Store,
    tools::{Board, ToolState, files::FileState},
};

#[derive(Clone)]
pub struct Services {
    pub settings: Arc<Settings>,
    pub setup: LiveSetup,
    pub store: Store,
    pub audit: Audit,
    pub authority: Authority,
    pub pause: Pause,
    pub tools: Arc<ToolState>,
}

impl Services {
    /// The caller holds the instance lock, in one mode or the other. Blocks.
    pub fn open(settings: Settings, config: Config) -> anyhow::Result<Self> {
        let settings = Arc::new(settings);
        let store = Store::open(&settings.places.state_dir)?;
        clock::resume(&store)?;
        let setup = LiveSetup::new(Arc::clone(&settings), config);
        let audit = Audit::new(store.clone());
        let tools = Arc::new(ToolState {
            files: FileState::open(store.clone(), &settings)?,
            exec: Exec::open(store.clone(), &settings)?,
            approvals: Approvals::new(store.clone()),
            board: Board::new(store.clone()),
            providers: Providers::open(
                store.clone(),
                setup.clone(),
                audit.clone(),
                &settings.places.state_dir,
            )?,
        });
        let with_tasks = Arc::clone(&tools);
        Ok(Self {
            setup,
            audit,
            authority: Authority::open(store.clone(), move |grant| {
                with_tasks.providers.end_calls_of(grant);
                with_tasks.exec.end_tasks_of(grant);
            })?,
            pause: Pause::load(store.clone())?,
            settings,
            store,
            tools,
        })
    }
}
