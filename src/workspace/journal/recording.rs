//! Records what a command changes: a snapshot before it, another after, and the difference.
//!
//! A snapshot can't tell who wrote. So when another change is made in the project of a command that
//! still runs, what that command has done so far becomes a change of its own first, and it goes on
//! from a new snapshot afterwards. The journal thus keeps the order in which things happened.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsString,
    path::{Path, PathBuf},
    sync::atomic::Ordering::Relaxed,
    time::{Duration, SystemTime},
};

use edgeward_common::private;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{
    Author, Change, Journal, LOCK, Writer, blobs,
    change::{Action, State},
    coverage::{self, Survey},
    node::{Node, Step, is_same},
    outline::Outline,
    snapshot::{Difference, Snapshot},
};
use crate::{
    platform::fs,
    workspace::{
        Fault, Workspace,
        inventory::{self, Depth, Known},
        rules,
    },
};

/// How often [`Recording::beat`] is to be called.
pub const BEAT: Duration = Duration::from_millis(250);
/// How long after the last beat a command may have run, if edgeward was killed.
const UNSEEN: Duration = Duration::from_millis(1500);
const MAX_LINE_CHARS: usize = 300;
const MAX_CHANGES_SINCE_MOVE: i64 = 500;

/// A command that is about to start.
pub struct Command<'a> {
    /// Any that no other running command has. [`Journal::resume`] takes it.
    pub id: i64,
    pub grant: &'a str,
    pub client: &'a str,
    pub line: &'a str,
    /// The real folders that it can write. The inventory has just walked them.
    pub folders: &'a [PathBuf],
    /// What it can't change in them.
    pub guarded: Vec<&'a Path>,
    /// Each `.git` that it can change. They were found harmless, so a client may bring them back.
    pub removable: &'a [PathBuf],
}

/// What the journal has no room for, or can't read.
#[derive(Clone, Default)]
pub struct Unsaved {
    pub paths: Vec<PathBuf>,
    /// Whether the command may change it all the same.
    pub is_allowed: bool,
}

/// Saved, so that the next start can finish it.
#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    id: i64,
    pub grant: String,
    client: String,
    line: String,
    /// Each folder, and the snapshot that its next change starts from.
    pub bases: Vec<(OsString, Node)>,
    skipped: Vec<OsString>,
    removable: Vec<OsString>,
    /// Files of a `.git` that are about to be replaced, as they were.
    pub of_git: Vec<(OsString, Option<Node>)>,
    /// The newest change at the time of those snapshots.
    newest: i64,
    is_lossy: bool,
    budget: u64,
}

impl Record {
    pub fn tops(&self) -> impl Iterator<Item = &Path> {
        self.bases.iter().map(|(top, _)| Path::new(top))
    }

    fn overlaps<'p>(&self, mut paths: impl Iterator<Item = &'p Path>) -> bool {
        paths.any(|path| (self.tops()).any(|top| path.starts_with(top) || top.starts_with(path)))
    }
}

pub(super) struct Running {
    pub record: Record,
    /// None after a crash.
    workspace: Option<Workspace>,
    /// The inventory's count when the command began.
    renamings: u64,
    /// After a crash: what changed later than this is not the command's doing.
    until: Option<SystemTime>,
    recorded: Recorded,
}

#[derive(Default)]
pub struct Recorded {
    /// One, unless other changes came in between.
    pub changes: Vec<Change>,
    /// The folders of build output that it was seen to change.
    pub builds: BTreeSet<PathBuf>,
    /// Whether another command ran in its project at the same time.
    pub had_company: bool,
}

/// Of one command. If it is not finished, the next start does that.
pub struct Recording {
    journal: Journal,
    id: i64,
}

impl Journal {
    /// `may_lose` says whether the command may change what can't be saved.
    pub fn record(
        &self,
        workspace: &Workspace,
        command: Command,
        may_lose: impl FnOnce(&[PathBuf]) -> bool,
    ) -> Result<(Recording, Unsaved), Fault> {
        let writer = self.writer(Author::Recovery)?;
        let tops: Vec<PathBuf> = (inventory::outermost(command.folders).into_iter())
            .map(Path::to_owned)
            .collect();
        let is_near = |record: &Record| record.overlaps(tops.iter().map(PathBuf::as_path));
        writer.flush_running(is_near);
        let is_inside = |path: &&Path| {
            tops.iter().any(|top| path.starts_with(top)) && !rules::is_among_dependencies(path)
        };
        let guarded = command.guarded.into_iter().filter(is_inside);
        let mut skipped: BTreeSet<PathBuf> = guarded.map(Path::to_owned).collect();

        let (layout, known) = (workspace.layout(), &mut *workspace.shared.walked.lock());
        // Waiting for the lock may have taken a while.
        if writer.has_waited {
            inventory::take(&layout, known, &tops, Depth::Changes);
        }
        self.mark_moved_work(&tops, known)?;
        let budget = layout.journal_bytes();
        let mut survey = |details| {
            let mut survey = Survey::new(&skipped);
            (tops.iter()).for_each(|top| survey.add(top, known.root.below(top), details));
            survey
        };
        let wanted = survey(false).bytes;
        let room = writer.room_for_snapshots(&tops, wanted, budget)?;
        let unsaved = (wanted > room).then(|| survey(true).unsaved(room));
        let mut unsaved = coverage::fewer(unsaved.unwrap_or_default(), &tops);
        skipped.extend(unsaved.iter().cloned());

        let mut snapshot = Snapshot::new(&self.blobs, &skipped, room);
        let mut bases = Vec::new();
        for top in &tops {
            bases.push((top.into(), self.snapshot(&mut snapshot, top, known)?));
        }
        unsaved.extend(snapshot.unsaved);
        let paths = coverage::fewer(unsaved, &tops);
        let is_allowed = !paths.is_empty() && may_lose(&paths);
        let record = Record {
            id: command.id,
            grant: command.grant.to_owned(),
            client: command.client.to_owned(),
            line: command.line.chars().take(MAX_LINE_CHARS).collect(),
            bases,
            skipped: skipped.into_iter().map(Into::into).collect(),
            removable: command.removable.iter().map(Into::into).collect(),
            of_git: Vec::new(),
            newest: self.newest()?,
            is_lossy: is_allowed,
            budget,
        };
        self.save_record(&record)?;
        self.blobs.sync()?;
        let recording = self.handle(record.id);
        recording.beat();

        let (mut running, mut recorded) = (self.running.lock(), Recorded::default());
        for other in running.iter_mut().filter(|other| is_near(&other.record)) {
            (other.recorded.had_company, recorded.had_company) = (true, true);
        }
        running.push(Running {
            record,
            workspace: Some(workspace.clone()),
            renamings: known.renamings.load(Relaxed),
            until: None,
            recorded,
        });
        Ok((recording, Unsaved { paths, is_allowed }))
    }

    /// A folder that a file tool has moved something into is no build output, whatever its name.
    fn mark_moved_work(&self, tops: &[PathBuf], known: &mut Known) -> Result<(), Fault> {
        let condition = r#"id > (SELECT max(id) FROM changes) - ? AND plan LIKE '%"Move"%'"#;
        let moves = self.select(condition, [MAX_CHANGES_SINCE_MOVE], usize::MAX, |_| true);
        for change in moves.map_err(Fault::journal)? {
            let is_entered = |folder: &&Path| {
                (change.moved_from()).is_some_and(|from| !from.starts_with(folder))
                    && tops.iter().any(|top| folder.starts_with(top))
            };
            let entered = change.path().ancestors().take_while(is_entered);
            for folder in entered.filter(|folder| folder.is_dir()) {
                known.root.below(folder).is_build_output = Some(false);
            }
        }
        Ok(())
    }

    fn handle(&self, id: i64) -> Recording {
        let journal = self.clone();
        Recording { journal, id }
    }

    fn snapshot(
        &self,
        snapshot: &mut Snapshot,
        top: &Path,
        known: &mut Known,
    ) -> Result<Node, Fault> {
        let last = self.last_snapshot(top)?;
        let root = snapshot.take(top, known.root.below(top), last.as_ref())?;
        self.keep_snapshot(top, &root, last.as_ref())?;
        Ok(root)
    }

    fn save_record(&self, record: &Record) -> Result<(), Fault> {
        let values = params![record.id, blobs::encode(record)?];
        let insert = "INSERT OR REPLACE INTO recordings VALUES (?, ?)";
        (self.blobs).write(|rows| rows.prepare_cached(insert)?.execute(values).map(drop))
    }

    pub(super) fn records(&self) -> Result<Vec<Record>, Fault> {
        let records: Vec<Vec<u8>> = self.blobs.read(|rows| {
            let mut query = rows.prepare_cached("SELECT record FROM recordings ORDER BY id")?;
            query.query_map([], |row| row.get(0))?.collect()
        })?;
        records.iter().map(|bytes| blobs::decode(bytes)).collect()
    }

    /// Takes up the recording of a command that was running when edgeward was killed. Call it
    /// before [`Self::recover`], which finishes all others.
    pub fn resume(&self, id: i64) -> Option<Recording> {
        let records = self.blobs.exist().then(|| self.records().ok())??;
        let _ = (self.writer(Author::Recovery)).and_then(|_alone| self.discard_without_steps());
        let record = records.into_iter().find(|record| record.id == id)?;
        let seen = self.folder.join(LOCK).metadata().ok()?.modified().ok()?;
        self.running.lock().push(Running {
            record,
            workspace: None,
            renamings: 0,
            until: Some(seen + UNSEEN),
            recorded: Recorded::default(),
        });
        Some(self.handle(id))
    }

    /// A command's row does not wait for its steps to reach the disk. If a power cut took those, it
    /// also left the recording open, which now makes the change anew.
    fn discard_without_steps(&self) -> Result<(), Fault> {
        let Some(oldest) = self.records()?.iter().map(|record| record.newest).min() else {
            return Ok(());
        };
        let lacks_steps = |change: &Change| matches!(&change.plan.action, Action::Batch(batch) if self.blobs.lack(batch.steps));
        let lost = self.select("id > ?", [oldest], usize::MAX, lacks_steps);
        self.discard(&lost.map_err(Fault::journal)?)
    }

    pub(super) fn finish_abandoned(&self) -> Result<(), Fault> {
        for Record { id, .. } in self.records()? {
            let is_running = self.running.lock().iter().any(|it| it.record.id == id);
            if let Some(recording) = (!is_running).then(|| self.resume(id)).flatten() {
                recording.finish(|_| ())?;
            }
        }
        Ok(())
    }
}

/// Saves these real files of a `.git`, and the folders between. They are about to be replaced.
pub type SaveOfGit<'a> = &'a mut dyn FnMut(Vec<PathBuf>) -> Result<(), Fault>;

impl Recording {
    /// Leaves word that the command may still be running.
    pub fn beat(&self) {
        let _ = private::open(&self.journal.folder.join(LOCK))
            .and_then(|lock| lock.set_modified(SystemTime::now()));
    }

    /// Once all its processes are gone. What `take_over` does to git's files is part of its change.
    pub fn finish(&self, take_over: impl FnOnce(SaveOfGit)) -> Result<Recorded, Fault> {
        let journal = &self.journal;
        let writer = journal.writer(Author::Recovery);
        let mut running = {
            let mut all = journal.running.lock();
            let place = all.iter().position(|it| it.record.id == self.id);
            all.remove(place.ok_or(Fault::Gone)?)
        };
        let writer = writer?;
        take_over(&mut |paths| {
            for path in paths {
                let node = Node::save_at(&journal.blobs, &path, &mut { u64::MAX })?;
                running.record.of_git.push((path.into(), node));
            }
            journal.save_record(&running.record)?;
            journal.blobs.sync()
        });
        writer.flush(&mut running, true)?;
        let forget = "DELETE FROM recordings WHERE id = ?";
        (journal.blobs).write(|rows| rows.prepare_cached(forget)?.execute([self.id]))?;
        writer.flush_running(|other| other.overlaps(running.record.tops()));
        if let Err(fault) = writer.tidy_snapshots(running.record.budget) {
            tracing::warn!("the journal could not be tidied: it {fault}");
        }
        Ok(running.recorded)
    }
}

impl Writer<'_> {
    /// Before and after a change to these paths.
    pub(super) fn flush_near(&self, paths: &[PathBuf]) {
        self.flush_running(|record| record.overlaps(paths.iter().map(PathBuf::as_path)));
    }

    /// What two commands may have done goes to the newer.
    pub(super) fn flush_running(&self, is_wanted: impl Fn(&Record) -> bool) {
        let mut all = self.journal.running.lock();
        for running in all.iter_mut().rev().filter(|it| is_wanted(&it.record)) {
            if let Err(fault) = self.flush(running, false) {
                tracing::warn!("what a command has changed so far is not yet recorded: it {fault}");
            }
        }
    }

    fn flush(&self, running: &mut Running, has_ended: bool) -> Result<(), Fault> {
        let journal = self.journal;
        let (bases, difference) = self.look_again(running, has_ended)?;
        let Difference { mut steps, builds } = difference;
        let record = &mut running.record;
        let others = journal.paths_changed_after(record.newest)?;
        steps.retain(|step| !others.cover(step.path()));
        for step in &mut steps {
            step.is_taken_over = (record.removable.iter()).any(|it| step.path().starts_with(it));
        }
        // After a crash a file is saved again, and the first copy is the one from before.
        let of_git: BTreeMap<_, _> = (record.of_git.iter().rev())
            .map(|(path, before)| (Path::new(path), before.as_ref()))
            .collect();
        for (path, before) in of_git.into_iter().filter(|(path, _)| !others.cover(path)) {
            let after = Node::save_at(&journal.blobs, path, &mut { u64::MAX })?;
            if !is_same(before, after.as_ref()) {
                let mut step = Step::new(path, before, after.as_ref());
                step.is_taken_over = true;
                steps.push(step);
            }
        }
        steps.sort_by(|one, other| one.path().cmp(other.path()));
        steps.dedup_by(|one, other| one.path() == other.path());

        let until = running.until.map_or(i64::MAX, fs::nanoseconds);
        let is_later = |step: &mut Step| {
            let after = step.after.as_ref().filter(|_| !step.is_taken_over);
            after.is_some_and(|after| !after.is_folder() && after.status.changed > until)
        };
        let later: Vec<Step> = steps.extract_if(.., is_later).collect();
        let by_client = (Some(&*record.grant), &*record.client);
        for (mut steps, by) in [(steps, by_client), (later, Author::Recovery.by())] {
            if steps.is_empty() {
                continue;
            }
            let mut tops: Vec<_> = record.tops().map(Path::to_owned).collect();
            let is_touched = |top: &PathBuf| steps.iter().any(|it| it.path().starts_with(top));
            if tops.iter().any(is_touched) {
                tops.retain(is_touched);
            }
            let outline = Outline::of_steps(tops, &steps, false);
            let mut batch = journal.batch(&mut steps, outline)?;
            batch.is_lossy = record.is_lossy;
            batch.command = Some(
                by.0.map_or("(while edgeward was down)", |_| &record.line)
                    .into(),
            );
            let change = journal.begin(batch.into_plan(), by, None, 0)?;
            journal.end(&change, State::Done)?;
            running.recorded.changes.push(change);
        }
        running.recorded.builds.extend(builds);
        (record.bases, record.newest) = (bases, journal.newest()?);
        record.of_git.clear();
        if !has_ended {
            journal.save_record(record)?;
        }
        journal.blobs.commit()
    }

    fn look_again(
        &self,
        running: &Running,
        has_ended: bool,
    ) -> Result<(Vec<(OsString, Node)>, Difference), Fault> {
        let (journal, record) = (self.journal, &running.record);
        let tops: Vec<PathBuf> = record.tops().map(Path::to_owned).collect();
        let mut skipped: BTreeSet<PathBuf> = record.skipped.iter().map(PathBuf::from).collect();
        let (mut unwalked, mut walked) = (Known::default(), None);
        let known = match &running.workspace {
            None => &mut unwalked,
            Some(workspace) => {
                let layout = workspace.layout();
                let known = &mut **walked.insert(workspace.shared.walked.lock());
                // Only through a new name can a file be written with no word to its folder. A
                // command's end comes after a walk, which has counted those.
                let depth = if has_ended && known.renamings.load(Relaxed) != running.renamings {
                    Depth::Files
                } else {
                    Depth::Changes
                };
                let found = inventory::take(&layout, known, &tops, depth).protected;
                // What the owner's tools would run is recorded only once it has been swept.
                // Otherwise the undo of the command's last change would bring it back.
                let unswept = found.into_iter().filter(|found| {
                    !has_ended && found.is_obeyed() && !rules::is_among_dependencies(&found.path)
                });
                for found in unswept {
                    if !found.path.ancestors().any(|above| skipped.contains(above)) {
                        skipped.insert(found.path);
                    }
                }
                known
            }
        };
        let mut snapshot = Snapshot::new(&journal.blobs, &skipped, journal.free(record.budget)?);
        let (mut bases, mut difference) = (Vec::new(), Difference::default());
        for (top, before) in &record.bases {
            journal.require_drive(top.as_ref())?;
            let after = match journal.snapshot(&mut snapshot, top.as_ref(), known) {
                // No command can remove the folder that it was given.
                Err(Fault::Io(error)) if super::node::leads_nowhere(&error) => before.clone(),
                after => after?,
            };
            difference.add(&journal.blobs, top.as_ref(), Some(before), Some(&after))?;
            bases.push((top.clone(), after));
        }
        Ok((bases, difference))
    }
}

/// The paths of some changes.
#[derive(Default)]
pub(super) struct Changed {
    exactly: HashSet<PathBuf>,
    with_all_below: Vec<PathBuf>,
}

impl Changed {
    pub fn add(&mut self, journal: &Journal, change: &Change) -> Result<(), Fault> {
        let plan = &change.plan;
        match &plan.action {
            Action::Group { parts, .. } => {
                for part in parts {
                    if let Some(part) = journal.find(*part).map_err(Fault::journal)? {
                        self.add(journal, &part)?;
                    }
                }
            }
            Action::Batch(batch) => {
                let steps = journal.steps(batch)?;
                (self.exactly).extend(steps.iter().map(|step| step.path().to_owned()));
            }
            _ if plan.is_displaced => {}
            _ => {
                (self.with_all_below).extend(change.paths().map(Path::to_owned));
                let folders = plan.made_folders.iter().chain(&plan.emptied_folders);
                self.exactly.extend(folders.cloned());
            }
        }
        Ok(())
    }

    fn cover(&self, path: &Path) -> bool {
        self.exactly.contains(path) || self.with_all_below.iter().any(|it| path.starts_with(it))
    }

    pub fn overlap(&self, path: &Path) -> bool {
        let mut all = self.exactly.iter().chain(&self.with_all_below);
        self.cover(path) || all.any(|inner| inner.starts_with(path))
    }
}

impl Journal {
    fn paths_changed_after(&self, id: i64) -> Result<Changed, Fault> {
        let condition = "id > ? AND state != 'pending' AND part_of IS NULL";
        let changes = self.select(condition, [id], usize::MAX, |_| true);
        let mut changed = Changed::default();
        for change in changes.map_err(Fault::journal)? {
            changed.add(self, &change)?;
        }
        Ok(changed)
    }
}
