//! Every client's tasks.

use anyhow::Context;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner};
use crate::tasks::{Outcome, Record};

#[derive(Serialize, Deserialize, TS)]
pub struct Tasks {
    /// Running ones first, then the newest.
    pub tasks: Vec<Task>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Task {
    #[serde(flatten)]
    pub record: Record,
    /// The name of its grant.
    pub client: Option<String>,
    /// In words.
    pub state: String,
    /// The end of its output. Only `tasks.show` fills it.
    pub output: Option<String>,
}

impl Task {
    fn new(owner: &Owner, record: Record) -> anyhow::Result<Self> {
        let grant = owner.app.authority.grant(&record.grant)?;
        Ok(Self {
            client: grant.map(|grant| grant.name),
            state: record.state(),
            record,
            output: None,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ListTasks {}

impl Action for ListTasks {
    const NAME: &'static str = "tasks.list";
    type Output = Tasks;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Tasks> {
        let tasks = &owner.app.tasks;
        if owner.live.is_none() {
            tasks.recover()?;
        }
        let records = tasks.list()?.into_iter();
        Ok(Tasks {
            tasks: records
                .map(|record| Task::new(owner, record))
                .collect::<Result<_, _>>()?,
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct ShowTask {
    pub id: String,
}

impl Action for ShowTask {
    const NAME: &'static str = "tasks.show";
    type Output = Task;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Task> {
        let id = &self.id;
        let mut all = ListTasks {}.run(owner).await?.tasks.into_iter();
        let task = all.find(|task| task.record.id == *id).with_context(|| {
            format!("there is no task `{id}`; `edgeward tasks list` shows them")
        })?;
        let page = owner.app.tasks.last_page(id);
        let page = page.context("can't read the task's output")?;
        Ok(Task {
            output: page.map(|page| page.text),
            ..task
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct CancelTask {
    pub id: String,
}

impl Action for CancelTask {
    const NAME: &'static str = "tasks.cancel";
    type Output = Task;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    fn change(&self) -> Option<String> {
        Some(self.id.clone())
    }

    /// The task may be what has filled the disk.
    fn is_brake(&self) -> bool {
        true
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Task> {
        let tasks = &owner.app.tasks;
        for task in tasks.stop_where(|task| task.id == self.id, &Outcome::Cancelled) {
            task.ended().await;
            tasks.keep(&task).await;
        }
        ShowTask { id: self.id }.run(owner).await
    }
}
