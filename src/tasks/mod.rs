//! Work that may outlast the call that started it.
//!
//! Every run is a [`Task`] in memory. Only one that a client will come back for is *kept*: it then
//! has a row in the store and a log on disk. The work is any future, so it need not be a process.

mod output;
mod record;
mod screen;
mod storage;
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
pub use output::{Page, RESULT_BYTES, Stream};
use parking_lot::Mutex;
pub use record::{Ending, Outcome, Record};
pub use screen::SCREEN_SIZE;
pub use task::{InputError, Task};
use tokio::time::Instant;

use crate::{
    access::{permit::Principal, policy::Policy},
    config::commands::MAX_TIMEOUT_SECONDS,
    events::Event,
    store::Store,
};

pub const MAX_TASKS: usize = 8;
/// Brief runs are not tasks yet, and have a limit of their own.
const MAX_RUNS: usize = 256;
pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
pub const MAX_TIME_LIMIT: Duration = Duration::from_secs(MAX_TIMEOUT_SECONDS);
/// Left for saving a task before its call must be answered.
pub const TIME_TO_SAVE: Duration = Duration::from_millis(100);

/// Two calls that agree in this ask for the same thing.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub grant: String,
    pub command: String,
    pub cwd: PathBuf,
}

/// Says why a task may not go on under these choices, if so.
pub type Recheck = Box<dyn FnMut(&Arc<Policy>, &Principal) -> Option<String> + Send>;

pub struct Terms {
    pub time_limit: Duration,
    /// When it is kept if it still runs, whether or not its caller is there.
    pub keep_at: Instant,
    /// It only reads and should end at once. Until it is kept, it takes none of the slots for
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
    /// Those that have ended and could not be saved yet, oldest first.
    unsaved: Mutex<Vec<Arc<Task>>>,
    closing: AtomicBool,
}

impl Tasks {
    pub fn new(store: Store, state_dir: &Path) -> Self {
        Self(Arc::new(Shared {
            store,
            folder: state_dir.join("tasks"),
            running: Mutex::default(),
            unsaved: Mutex::default(),
            closing: AtomicBool::new(false),
        }))
    }

    /// The running task that a repeated call means.
    pub fn attach(&self, identity: &Identity) -> Option<Arc<Task>> {
        same(&self.0.running.lock(), identity)
    }

    pub fn check_room(&self) -> Result<(), NoRoom> {
        if slots_taken(&self.0.running.lock()) < MAX_TASKS {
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
        recheck: Recheck,
        work: impl FnOnce(Arc<Task>) -> F,
    ) -> Result<Arc<Task>, NoRoom>
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        let mut running = self.0.running.lock();
        if let Some(task) = same(&running, &identity) {
            return Ok(task);
        }
        let taken = slots_taken(&running);
        let is_full = if terms.brief {
            running.len() - taken >= MAX_RUNS
        } else {
            taken >= MAX_TASKS
        };
        if is_full {
            return Err(NoRoom);
        }
        let task = Arc::new(Task::new(identity, &self.0.folder, !terms.brief, recheck));
        if self.0.closing.load(SeqCst) {
            task.stop(Outcome::Interrupted);
        }
        running.push(Arc::clone(&task));
        drop(running);
        let work = work(Arc::clone(&task));
        tokio::spawn(self.clone().drive(Arc::clone(&task), terms, work));
        Ok(task)
    }

    async fn drive(self, task: Arc<Task>, terms: Terms, work: impl Future<Output = Ending>) {
        let began = Instant::now();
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
            let why = "edgeward hit an internal error; its log has the details".to_owned();
            Outcome::Failed { why }.into()
        };
        task.end(tokio::select! {
            ended = AssertUnwindSafe(work).catch_unwind() => ended.unwrap_or_else(crashed),
            (_, _, never) = async { tokio::join!(keep, time_out, std::future::pending()) } => never,
        });
        let is_cut = task.output().is_cut();
        if (is_cut || task.kept.load(SeqCst)) && !self.save(&task).await {
            self.hold(&task);
        }
        self.0.running.lock().retain(|other| other.id != task.id);
        self.announce_end(&task, began.elapsed());
        task.done.send_replace(true);
    }

    fn announce_end(&self, task: &Task, after: Duration) {
        let Some(Ending { outcome, .. }) = task.ending() else {
            return;
        };
        let was_stopped = task.is_stopped() && !matches!(outcome, Outcome::TimedOut { .. });
        if task.kept.load(SeqCst) && !was_stopped {
            let succeeded = outcome.is_success();
            (self.0.store.events()).publish(Event::TaskEnded { after, succeeded });
        }
    }

    /// Makes the task's id good for later calls. A brief run that finds no slot is ended instead.
    pub async fn keep(&self, task: &Arc<Task>) -> bool {
        {
            let running = self.0.running.lock();
            if !task.has_slot.load(SeqCst) && slots_taken(&running) >= MAX_TASKS {
                task.stop(Outcome::Failed {
                    why: format!("it can't continue as a task. {NoRoom}"),
                });
                return false;
            }
            task.has_slot.store(true, SeqCst);
        }
        task.kept.store(true, SeqCst);
        self.save(task).await;
        true
    }

    /// Those that hold a slot.
    pub fn running(&self) -> Vec<Arc<Task>> {
        let mut tasks = self.all_running();
        tasks.retain(|task| task.has_slot.load(SeqCst));
        tasks
    }

    /// Brief runs too.
    pub fn all_running(&self) -> Vec<Arc<Task>> {
        self.0.running.lock().clone()
    }

    /// Gives the tasks that were told to stop.
    pub fn stop_where(&self, chosen: impl Fn(&Task) -> bool, reason: &Outcome) -> Vec<Arc<Task>> {
        let mut tasks = self.all_running();
        tasks.retain(|task| chosen(task));
        tasks.iter().for_each(|task| task.stop(reason.clone()));
        tasks
    }

    pub async fn shutdown(&self) {
        self.0.closing.store(true, SeqCst);
        for task in self.stop_where(|_| true, &Outcome::Interrupted) {
            task.ended().await;
        }
        self.save_held().await;
    }
}

fn same(running: &[Arc<Task>], identity: &Identity) -> Option<Arc<Task>> {
    let goes_on =
        |task: &Task| task.has_slot.load(SeqCst) && !task.is_stopped() && task.ending().is_none();
    running
        .iter()
        .find(|task| task.identity == *identity && goes_on(task))
        .cloned()
}

fn slots_taken(running: &[Arc<Task>]) -> usize {
    running
        .iter()
        .filter(|task| task.has_slot.load(SeqCst))
        .count()
}
