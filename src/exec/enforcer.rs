//! Holds one confined command to the path policy. Before it starts, its plan gets all that is
//! protected in its folders, and the journal saves the rest. While it runs and when it has ended, what it made is looked at.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use edgeward_common::private;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{
    Context, ExecError,
    git::{Hint, Pool, Scratch},
    hold::{self, Baseline, Held},
    process::Command,
    recording::{Scope, Undoable},
};
use crate::{
    config::commands::Rights,
    platform::{
        fs::{self, Identity},
        sandbox::Plan,
    },
    tasks::{Outcome, Task},
    workspace::{
        Fault, Inventory, Level, escaped,
        journal::{BEAT, Recorded, Recording, SaveOfGit},
    },
};

/// In the caches' folder: one folder for each command under way.
const RUNS: &str = "runs";
const RECORD: &str = "run.json";
/// How often a running command is looked at, unless that takes long.
const CHECK_EVERY: Duration = Duration::from_secs(2);
/// How long after the last look a command may have run, if edgeward was killed.
const UNSEEN: Duration = Duration::from_secs(60);
const MAX_NAMED: usize = 5;

/// Given where a file is now and where it was, says how to get it back there.
pub type WayBack = Arc<dyn Fn(&Path, &Path) -> String + Send + Sync>;

/// What a command will need, before it is known whether it runs.
pub struct Request {
    pub context: Context,
    pub argv: Vec<String>,
    pub rights: Rights,
    /// The real paths in which the policy holds.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone)]
pub struct Enforcer(Arc<Enforced>);

struct Enforced {
    context: Context,
    folder: PathBuf,
    run: Run,
    /// Until its sweep is done.
    announced: Mutex<Option<Arc<Baseline>>>,
    /// A mount goes with the file that it covers.
    covered: Vec<(PathBuf, Identity)>,
    /// What the last look found.
    planted: Mutex<Vec<PathBuf>>,
    hints: Vec<Hint>,
    /// None if it writes in no shared folder.
    undoable: Option<Undoable>,
}

/// Saved, so that the next start can finish it.
#[derive(Serialize, Deserialize)]
struct Run {
    baseline: Baseline,
    #[serde(default)]
    scratches: Vec<Scratch>,
    #[serde(default)]
    recording: i64,
}

/// What was done once a command had ended.
struct Finished {
    held: Vec<Held>,
    /// Notes on git's work, or why it was not kept.
    taken_over: Vec<Result<Vec<String>, String>>,
    recorded: Option<Result<Recorded, String>>,
}

impl Enforcer {
    pub async fn begin(
        mut request: Request,
        command: &mut Command,
        task: &Task,
    ) -> Result<Self, ExecError> {
        // The call may be answered long before this is done.
        let cancel = CancellationToken::new();
        request.context.cancel = cancel.clone();
        let mut prepared = command.clone();
        let mut preparing = spawn_blocking(move || {
            Enforced::prepare(request, &mut prepared).map(|guarded| (guarded, prepared))
        });
        let done = tokio::select! {
            done = &mut preparing => done,
            () = task.stopped() => {
                cancel.cancel();
                preparing.await
            }
        };
        let (guarded, prepared) = done.map_err(io::Error::from)??;
        *command = prepared;
        Ok(Self(Arc::new(guarded)))
    }

    /// Stops the task if it must not go on.
    pub async fn watch<T>(&self, task: &Task, work: impl Future<Output = T>) -> T {
        let watching = async {
            let mut pause = CHECK_EVERY;
            loop {
                tokio::time::sleep(pause).await;
                let (enforcer, started) = (self.clone(), Instant::now());
                if let Ok(Some(why)) = spawn_blocking(move || enforcer.0.check()).await {
                    task.stop(Outcome::Withdrawn { why });
                }
                pause = (started.elapsed() * 20).clamp(CHECK_EVERY, UNSEEN / 2);
            }
        };
        let beating = async {
            loop {
                tokio::time::sleep(BEAT).await;
                (self.0.undoable.iter()).for_each(|undoable| undoable.recording.beat());
            }
        };
        tokio::select! {
            done = work => done,
            never = beating => never,
            never = watching => never,
        }
    }

    /// Once all its processes are gone. Gives notes for its result, and why it failed after all.
    pub async fn finish(
        self,
        printed: String,
        failed: bool,
        way_back: Option<WayBack>,
    ) -> (Vec<String>, Option<String>) {
        let finish = move || {
            let Enforced {
                context,
                folder,
                run,
                hints,
                undoable,
                ..
            } = &*self.0;
            let recording = undoable.as_ref().map(|undoable| &undoable.recording);
            // The journal needs room for what follows.
            let emptied = context.relieve_the_disk();
            let Finished {
                held,
                taken_over,
                recorded,
            } = run.finish(context, recording, None);
            self.0.announced.lock().take();
            let _ = private::remove(folder);
            let (mut notes, mut failure) = (Vec::new(), None);
            if let Some((undoable, recorded)) = undoable.as_ref().zip(recorded) {
                notes = undoable.notes(context, recorded, &printed, failed);
            }
            notes.extend(emptied.map(str::to_owned));
            let named = held.iter().take(MAX_NAMED);
            notes.extend(named.map(|held| note_on(context, held, way_back.as_ref())));
            if held.len() > MAX_NAMED {
                notes.push(format!(
                    "{} more were renamed in the same way, to `NAME.held`.",
                    held.len() - MAX_NAMED
                ));
            }
            let fitting = hints
                .iter()
                .filter(|hint| hint.signs.iter().any(|sign| printed.contains(sign)));
            notes.extend(fitting.map(|hint| hint.text.to_string()));
            for outcome in taken_over {
                notes.extend(
                    outcome
                        .map_err(|why| failure = Some(why))
                        .unwrap_or_default(),
                );
            }
            (notes, failure)
        };
        spawn_blocking(finish)
            .await
            .unwrap_or_else(|error| (Vec::new(), Some(error.to_string())))
    }
}

/// Finishes, in the background, the runs that were under way when edgeward was killed.
pub fn recover(context: Context) {
    let mut leftovers = Pool::leftovers(&context.caches);
    let mut runs = Vec::new();
    for entry in context
        .caches
        .join(RUNS)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        let record = entry.path().join(RECORD);
        let run = std::fs::read(&record).ok();
        let run = run.and_then(|json| serde_json::from_slice::<Run>(&json).ok());
        let seen = record.metadata().and_then(|found| found.modified());
        runs.extend(run.zip(seen.ok()).map(|(run, seen)| {
            let recording = context.journal.resume(run.recording);
            let announced = run.baseline.announce();
            (run, seen, recording, announced)
        }));
        leftovers.push(entry.path());
    }
    spawn_blocking(move || {
        for (mut run, seen, recording, _announced) in runs {
            run.scratches.iter_mut().for_each(Scratch::recover);
            let finished = run.finish(&context, recording.as_ref(), Some(seen + UNSEEN));
            let failures = finished.taken_over.into_iter().filter_map(Result::err);
            for failure in failures.chain(finished.recorded.and_then(Result::err)) {
                tracing::warn!("{}", edgeward_common::text::printable(&failure, 1_000));
            }
        }
        for folder in leftovers {
            let _ = private::remove(&folder);
        }
    });
}

impl Enforced {
    fn prepare(request: Request, command: &mut Command) -> Result<Self, ExecError> {
        let Request {
            context,
            argv,
            rights,
            folders,
        } = request;
        let plan = command.sandbox.get_or_insert_default();
        context.env_trust.expose(&plan.write)?;
        private::create_dir(&context.caches.join(RUNS))?;
        let temp = tempfile::tempdir_in(context.caches.join(RUNS))?;
        let mut others = Baseline::running();
        let mut found = context.policy.workspace.inventory(&folders);
        others.extend(Baseline::running());
        let mut removable = context.removable(&argv, &found, &plan.write);
        removable.retain(|dot_git| !others.iter().any(|other| other.can_write(dot_git)));
        (found.protected).retain(|found| !removable.iter().any(|it| found.path.starts_with(it)));
        let known = found
            .protected
            .iter()
            .map(|found| found.path.clone())
            .chain(found.unreadable.clone())
            .collect();
        found
            .protected
            .retain(|found| !hold::made_key(&context, found).is_some_and(|mark| mark.exists()));
        super::hard_links::guard(&found, &argv, rights.network, plan);
        let covered = cover(&context, &found, plan);

        // A cache that the owner has listed in `commands.write` is written as it is.
        let mut caches = context.package_caches();
        caches.retain(|cache| !plan.write.contains(cache));
        for cache in caches.iter().filter(|_| !rights.read_only) {
            plan.overlays.push(context.overlay(cache, temp.path())?);
        }
        plan.read.extend(caches.clone());

        let mut writable = plan.write.clone();
        writable.retain(|path| folders.iter().any(|folder| path.starts_with(folder)));
        let read_only: Vec<PathBuf> = context.roots(true).chain(caches).collect();
        let guarded = (plan.hidden.iter().chain(&plan.frozen).chain(&read_only)).cloned();
        let guarded: Vec<PathBuf> = guarded.collect();
        let baseline = Baseline::of(
            writable.clone(),
            read_only,
            plan.temp.clone(),
            known,
            &others,
        );
        drop(others);
        let opened = context.open_repositories(&argv, &found, temp.path(), plan)?;
        command.env.extend(opened.variables);
        let run = Run {
            baseline,
            scratches: opened.scratches,
            recording: fs::nanoseconds(SystemTime::now()),
        };
        let json = serde_json::to_vec(&run).map_err(io::Error::from)?;
        // Both wait for the disk.
        let (undoable, saved) = std::thread::scope(|scope| {
            let save = || private::replace(&temp.path().join(RECORD), &json);
            let saving = std::thread::Builder::new().spawn_scoped(scope, save);
            let scope = Scope {
                writable: &writable,
                guarded: &guarded,
                removable: &removable,
            };
            let begun = Undoable::begin(&context, run.recording, &argv, scope, plan);
            let joined = saving.and_then(|it| it.join().map_err(|_| io::ErrorKind::Other)?);
            (begun, joined)
        });
        let undoable = undoable?;
        if let Err(error) = saved {
            run.finish(&context, undoable.as_ref().map(|it| &it.recording), None);
            return Err(error.into());
        }
        Ok(Self {
            context,
            folder: temp.keep(),
            announced: Mutex::new(Some(run.baseline.announce())),
            run,
            covered,
            planted: Mutex::default(),
            hints: opened.hints,
            undoable,
        })
    }

    /// Why the command must end, if it must. What lasts only a moment, as in a test, may pass.
    fn check(&self) -> Option<String> {
        let _ = std::fs::File::open(self.folder.join(RECORD))
            .and_then(|record| record.set_modified(SystemTime::now()));
        let is_replaced = |(path, was): &&(PathBuf, Identity)| {
            fs::stamp_of_entry(path).is_some_and(|now| now.identity != *was)
        };
        if let Some((path, _)) = self.covered.iter().find(is_replaced) {
            return Some(format!(
                "`{}` was saved again, so that the sandbox no longer guarded it. Run the command again",
                self.context.layout.shown(path)
            ));
        }
        if self.context.crowds_the_disk() {
            return Some("its `/tmp` and caches were filling the machine's disk".to_owned());
        }
        let planted = self.run.baseline.planted(&self.context);
        let before = std::mem::replace(&mut *self.planted.lock(), planted.clone());
        let stays = planted.iter().find(|path| before.contains(path))?;
        Some(format!(
            "`{}` appeared while it ran, and the owner's tools could run what that holds",
            self.context.layout.shown(stays)
        ))
    }
}

/// Adds what was found to the plan, and gives the identity of each.
fn cover(context: &Context, found: &Inventory, plan: &mut Plan) -> Vec<(PathBuf, Identity)> {
    let protected = found
        .protected
        .iter()
        .map(|found| (&found.path, found.group.level));
    let unreadable = found.unreadable.iter().map(|path| (path, Level::Secret));
    let mut covered = Vec::new();
    for (path, level) in protected.chain(unreadable) {
        // The plan already has the fixed places, but for those that an operation may use.
        let is_fixed = context
            .layout
            .protected_places()
            .iter()
            .any(|place| place.path == *path);
        let list = match level {
            _ if is_fixed || plan.write.contains(path) => continue,
            Level::Secret | Level::Own => &mut plan.hidden,
            _ if plan.write.iter().any(|folder| path.starts_with(folder)) => &mut plan.frozen,
            _ => continue,
        };
        list.push(path.clone());
        // A `.env` may lead out of the shared folders, to a place that commands read, such as /etc.
        if level == Level::Secret && path.is_symlink() {
            (plan.hidden).extend(super::programs::real(path).filter(|target| target.is_file()));
        }
        covered.extend(fs::stamp_of_entry(path).map(|stamp| (path.clone(), stamp.identity)));
    }
    covered
}

fn note_on(context: &Context, held: &Held, way_back: Option<&WayBack>) -> String {
    let start = format!(
        "`{}` is new, and the owner's tools could run it automatically",
        context.layout.shown(&held.path)
    );
    match &held.aside {
        Ok(aside) => {
            let next = way_back
                .filter(|_| held.may_return)
                .map(|ask| ask(aside, &held.path));
            let next = next
                .unwrap_or_else(|| "Only the owner can put it back, on the machine.".to_owned());
            format!(
                "{start}, so it is now `{}`. {next}",
                context.layout.shown(aside)
            )
        }
        Err(error) => format!("{start}, but it can't be renamed ({error}). Tell the owner."),
    }
}

impl Run {
    fn finish(
        &self,
        context: &Context,
        recording: Option<&Recording>,
        until: Option<SystemTime>,
    ) -> Finished {
        // The command may have been cancelled, and this must be done all the more.
        let context = &context.with_cancel(CancellationToken::new());
        let held = self.baseline.sweep(context, until);
        for Held { path, aside, .. } in &held {
            let path = escaped(path.as_os_str());
            match aside {
                Ok(aside) => tracing::warn!(
                    "{path} appeared while a command ran, and your tools could run it automatically; it is now {}",
                    escaped(aside.as_os_str())
                ),
                Err(error) => tracing::error!(
                    "{path} appeared while a command ran, and can't be renamed: {error}"
                ),
            }
        }
        let (mut scratches, mut taken_over) = (self.scratches.iter().cloned(), Vec::new());
        let mut take_over = |save: SaveOfGit| {
            taken_over.extend(scratches.by_ref().map(|it| it.take_over(context, save)));
        };
        let recorded = recording.map(|recording| recording.finish(&mut take_over));
        // With no recording to join, git's work could not be undone.
        take_over(&mut |_| Err(Fault::Journal("it has no record of the command".to_owned())));
        Finished {
            held,
            taken_over,
            recorded: recorded.map(|recorded| recorded.map_err(|fault| fault.to_string())),
        }
    }
}
