//! Work that may outlast the call that started it.
//!
//! Every run is a [`Task`] in memory. Only one that a client will come back for is *kept*: it then
//! has a row in the store and a log on disk. The work is any future, so it need not be a process.

mod output;
mod record;
mod task;

use std::{
    panic::AssertUnwindSafe,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use rmcp::model::CallToolResult;
use tokio::time::Instant;

pub use output::{Page, RESULT_BYTES, Stream};
pub use record::{Ending, Outcome, Record};
pub use task::Task;

use crate::{platform::private, store::Store};

pub const MAX_TASKS: usize = 8;
/// Brief runs are not tasks yet, and have a limit of their own.
const MAX_RUNS: usize = 256;
pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
pub const MAX_TIME_LIMIT: Duration = Duration::from_secs(2 * 60 * 60);

/// Two calls that agree in this ask for the same thing.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub grant: String,
    pub command: String,
    pub cwd: PathBuf,
}

pub struct Terms {
    pub time_limit: Duration,
    /// When it is kept if it still runs, whether or not its caller is there.
    pub keep_at: Instant,
    /// It only reads and should end at once. Until it is kept, it takes none of the places for
    /// tasks, and no second call attaches to it, since that one may expect a fresher answer.
    pub brief: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{MAX_TASKS} tasks are already running, which is the limit. Wait for one with `task_output`, or end one with `task_cancel`; `overview` lists yours"
)]
pub struct NoRoom;

#[derive(Clone)]
pub struct Tasks(Arc<Shared>);

struct Shared {
    store: Store,
    folder: PathBuf,
    running: Mutex<Vec<Arc<Task>>>,
    closing: AtomicBool,
}

impl Tasks {
    pub fn new(store: Store, state_dir: &Path) -> Self {
        let (running, closing) = Default::default();
        Self(Arc::new(Shared {
            store,
            folder: state_dir.join("tasks"),
            running,
            closing,
        }))
    }

    /// Marks what the last instance left running, and removes logs that no row names.
    pub fn recover(&self) -> rusqlite::Result<()> {
        let Shared { store, folder, .. } = &*self.0;
        let mut records = self.list()?;
        for record in records.iter_mut().filter(|record| record.ending.is_none()) {
            let bytes = record::log_path(folder, &record.id)
                .metadata()
                .map_or(0, |log| log.len());
            (record.ended, record.ending) =
                (Some(Timestamp::now()), Some(Outcome::Interrupted.into()));
            store.write_lazily(|db| record.save(db, bytes))?;
        }
        for log in folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            if !records
                .iter()
                .any(|record| log.file_stem().is_some_and(|id| *id == *record.id))
            {
                let _ = std::fs::remove_file(log);
            }
        }
        Ok(())
    }

    /// The running task that a repeated call means.
    pub fn attach(&self, identity: &Identity) -> Option<Arc<Task>> {
        same(&self.0.running.lock(), identity)
    }

    pub fn check_room(&self) -> Result<(), NoRoom> {
        if places_taken(&self.0.running.lock()) < MAX_TASKS {
            Ok(())
        } else {
            Err(NoRoom)
        }
    }

    /// Starts the work, unless the same has just been started.
    pub fn start<F>(
        &self,
        identity: Identity,
        terms: Terms,
        work: impl FnOnce(Arc<Task>) -> F,
    ) -> Result<Arc<Task>, NoRoom>
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        let mut running = self.0.running.lock();
        if let Some(task) = same(&running, &identity) {
            return Ok(task);
        }
        let placed = places_taken(&running);
        let is_full = if terms.brief {
            running.len() - placed >= MAX_RUNS
        } else {
            placed >= MAX_TASKS
        };
        if is_full {
            return Err(NoRoom);
        }
        let task = Arc::new(Task::new(identity, &self.0.folder, !terms.brief));
        if self.0.closing.load(SeqCst) {
            task.stop(Outcome::Interrupted);
        }
        running.push(Arc::clone(&task));
        drop(running);
        tokio::spawn(
            self.clone()
                .drive(Arc::clone(&task), terms, work(Arc::clone(&task))),
        );
        Ok(task)
    }

    async fn drive(self, task: Arc<Task>, terms: Terms, work: impl Future<Output = Ending>) {
        let keep = async {
            tokio::time::sleep_until(terms.keep_at).await;
            self.keep(&task).await;
        };
        let time_out = async {
            tokio::time::sleep(terms.time_limit).await;
            task.stop(Outcome::TimedOut {
                seconds: terms.time_limit.as_secs(),
            });
        };
        let crashed = |_| {
            let why = "edgeward hit a fault; its log has the details".to_owned();
            Outcome::Failed { why }.into()
        };
        task.end(tokio::select! {
            ended = AssertUnwindSafe(work).catch_unwind() => ended.unwrap_or_else(crashed),
            (_, _, never) = async { tokio::join!(keep, time_out, std::future::pending()) } => never,
        });
        let is_cut = task.output().is_cut();
        if is_cut || task.kept.load(SeqCst) {
            self.save(&task).await;
        }
        self.0.running.lock().retain(|other| other.id != task.id);
        task.done.send_replace(true);
    }

    /// Makes the task's id good for later calls. A brief run that finds no place is ended instead.
    pub async fn keep(&self, task: &Arc<Task>) -> bool {
        {
            let running = self.0.running.lock();
            if !task.has_place.load(SeqCst) && places_taken(&running) >= MAX_TASKS {
                task.stop(Outcome::Failed {
                    why: format!("it can't go on as a task. {NoRoom}"),
                });
                return false;
            }
            task.has_place.store(true, SeqCst);
        }
        task.kept.store(true, SeqCst);
        self.save(task).await;
        true
    }

    async fn save(&self, task: &Arc<Task>) {
        let (shared, task) = (Arc::clone(&self.0), Arc::clone(task));
        let save = move || {
            if let Err(error) = shared.save(&task) {
                tracing::error!("can't save {}: {error}", task.id);
            }
        };
        let _ = tokio::task::spawn_blocking(save).await;
    }

    /// Those that hold a place.
    pub fn running(&self) -> Vec<Arc<Task>> {
        self.0
            .running
            .lock()
            .iter()
            .filter(|task| task.has_place.load(SeqCst))
            .cloned()
            .collect()
    }

    /// Blocks.
    pub fn find(&self, id: &str) -> rusqlite::Result<Option<Record>> {
        match self.running().iter().find(|task| task.id == id) {
            Some(task) => Ok(Some(task.record())),
            None => self.0.store.read(|db| record::find(db, id)),
        }
    }

    /// The kept ones, newest first. Blocks.
    pub fn list(&self) -> rusqlite::Result<Vec<Record>> {
        self.0.store.read(record::list)
    }

    /// None if the cursor lies past the end. Blocks.
    pub fn page(&self, task: &Record, cursor: u64) -> std::io::Result<Option<Page>> {
        if let Some(running) = self.running().iter().find(|running| running.id == task.id) {
            running.kept.store(true, SeqCst);
            running.output().save();
        }
        output::page(&record::log_path(&self.0.folder, &task.id), cursor)
    }

    /// What [`Task::set_result`] was given. Blocks.
    pub fn result(&self, task: &Record) -> Option<CallToolResult> {
        let running = self
            .running()
            .into_iter()
            .find(|running| running.id == task.id);
        let json = match running {
            Some(running) => running.result.get()?.clone(),
            None => std::fs::read(record::result_path(&self.0.folder, &task.id)).ok()?,
        };
        serde_json::from_slice(&json).ok()
    }

    /// The last page of the output. Blocks.
    pub fn last_page(&self, task: &Record) -> std::io::Result<Option<Page>> {
        let length = self
            .page(task, 0)?
            .map_or(0, |first| first.next + first.left);
        self.page(task, length.saturating_sub(RESULT_BYTES as u64 / 4))
    }

    /// Gives the tasks that were told to stop.
    pub fn stop_where(&self, chosen: impl Fn(&Task) -> bool, reason: &Outcome) -> Vec<Arc<Task>> {
        let tasks: Vec<_> = self
            .0
            .running
            .lock()
            .iter()
            .filter(|task| chosen(task))
            .cloned()
            .collect();
        tasks.iter().for_each(|task| task.stop(reason.clone()));
        tasks
    }

    pub async fn shutdown(&self) {
        self.0.closing.store(true, SeqCst);
        for task in self.stop_where(|_| true, &Outcome::Interrupted) {
            task.ended().await;
        }
    }
}

impl Shared {
    fn save(&self, task: &Task) -> anyhow::Result<()> {
        let _alone = task.saving.lock();
        task.output().save();
        let (record, result) = (task.record(), task.result.get());
        let bytes = task.output().end() + result.map_or(0, |json| json.len() as u64);
        let dropped = self
            .store
            .write(|db| record.save(db, bytes).and_then(|()| record::prune(db)))?;
        for id in dropped {
            let _ = std::fs::remove_file(record::log_path(&self.folder, &id));
            let _ = std::fs::remove_file(record::result_path(&self.folder, &id));
        }
        if let Some(json) = result {
            private::replace(&record::result_path(&self.folder, &task.id), json)?;
        }
        Ok(())
    }
}

fn same(running: &[Arc<Task>], identity: &Identity) -> Option<Arc<Task>> {
    let goes_on =
        |task: &Task| task.has_place.load(SeqCst) && !task.is_stopped() && task.ending().is_none();
    running
        .iter()
        .find(|task| task.identity == *identity && goes_on(task))
        .cloned()
}

fn places_taken(running: &[Arc<Task>]) -> usize {
    running
        .iter()
        .filter(|task| task.has_place.load(SeqCst))
        .count()
}
