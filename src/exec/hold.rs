//! Sets aside what a command has newly made, and the owner's tools would run unasked.
//!
//! A mount can guard only what exists. So a new hook or task file gets another name, under which
//! nothing runs it. Nothing is deleted.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::SystemTime,
};

use edgeward_common::{private, secret::random_letters};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Context, git};
use crate::{
    config::MARKER,
    platform::fs::{self, Kind, Status},
    workspace::{Inventory, Level, Protected, journal::Digest},
};

const ENDING: &str = "held";
/// Each round can uncover more, as when a folder could not be read.
const MAX_ROUNDS: usize = 1_000;
/// A walk reaches every folder whose path has no more names and bytes than this.
const WITHIN_REACH: (usize, usize) = (200, 1_000);

static RUNNING: Mutex<Vec<Weak<Baseline>>> = Mutex::new(Vec::new());

/// The folders that a command can write, and what was protected in them before it ran.
#[derive(Clone, Serialize, Deserialize)]
pub struct Baseline {
    writable: Vec<PathBuf>,
    /// Folders inside those that it can't write.
    read_only: Vec<PathBuf>,
    /// Its own, which goes with it.
    temp: Option<PathBuf>,
    known: BTreeSet<OsString>,
    /// Those of `known` that another command or an undo can remove. The mount that guards one goes
    /// with it, so what takes its place is new.
    removable: Vec<(OsString, Option<Birth>)>,
    taken: SystemTime,
}

/// Tells an entry from a later one of its name, which may have the same inode.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Birth {
    inode: u64,
    time: Option<i64>,
}

impl Birth {
    fn of(path: &Path) -> Option<Self> {
        let (folder, name) = path.parent().zip(path.file_name())?;
        let status = Status::of((&fs::open_dir(folder).ok()?, name)).ok()?;
        let made = || {
            path.symlink_metadata()
                .and_then(|found| found.created())
                .ok()
        };
        Some(Self {
            inode: status.inode,
            // A file can outlive its name, under another.
            time: match status.kind {
                Kind::Folder => made().map(fs::nanoseconds),
                _ => Some(status.changed),
            },
        })
    }
}

pub struct Held {
    pub path: PathBuf,
    /// Where it is now.
    pub aside: io::Result<PathBuf>,
    /// Whether an approval can put it back.
    pub may_return: bool,
}

pub fn is_held(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == ENDING)
}

impl Baseline {
    /// `others` are the commands that ran while `known` was found.
    pub fn of(
        writable: Vec<PathBuf>,
        read_only: Vec<PathBuf>,
        temp: Option<PathBuf>,
        mut known: Vec<PathBuf>,
        others: &[Arc<Self>],
    ) -> Self {
        known.retain(|path| writable.iter().any(|folder| path.starts_with(folder)));
        let removable = known.iter().filter(|path| {
            git::may_be_removed(path) || others.iter().any(|other| other.can_write(path))
        });
        Self {
            removable: removable
                .map(|path| (path.into(), Birth::of(path)))
                .collect(),
            known: known.into_iter().map(Into::into).collect(),
            taken: SystemTime::now(),
            writable,
            read_only,
            temp,
        }
    }

    /// Counts the command among [`Self::running`] until the result is dropped, after its sweep.
    pub fn announce(&self) -> Arc<Self> {
        let (own, mut running) = (Arc::new(self.clone()), RUNNING.lock());
        running.retain(|other| other.strong_count() > 0);
        running.push(Arc::downgrade(&own));
        own
    }

    pub fn running() -> Vec<Arc<Self>> {
        RUNNING.lock().iter().filter_map(Weak::upgrade).collect()
    }

    pub fn can_write(&self, path: &Path) -> bool {
        let mut open = self.writable.iter().chain(&self.temp);
        open.any(|folder| path.starts_with(folder)) && self.was_open(path)
    }

    fn guards(&self, path: &Path) -> bool {
        let is_replaced = |(known, birth): &(OsString, Option<Birth>)| {
            known == path.as_os_str() && *birth != Birth::of(path)
        };
        self.known.contains(path.as_os_str()) && !self.removable.iter().any(is_replaced)
    }

    /// Changes nothing.
    pub fn planted(&self, context: &Context) -> Vec<PathBuf> {
        let now = self.look(context);
        let is_harmless_repository = |path: &Path| {
            is_repository(path)
                && context
                    .inspect_made(path)
                    .is_ok_and(|verdict| verdict.harmful.is_empty())
        };
        let new = now
            .protected
            .into_iter()
            .filter(|found| self.is_new(&found.path) && self.is_planted(context, found));
        let unreadable = now
            .unreadable
            .into_iter()
            .filter(|path| self.is_new_folder(path));
        (new.map(|found| found.path)
            .filter(|path| !is_harmless_repository(path)))
        .chain(unreadable)
        .collect()
    }

    /// What changed after `until` is the owner's, since the command had ended by then.
    pub fn sweep(&self, context: &Context, until: Option<SystemTime>) -> Vec<Held> {
        let (mut held, mut handled, mut opened) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for _ in 0..MAX_ROUNDS {
            let now = self.look(context);
            let is_due = |path: &PathBuf| {
                let is_later =
                    |until| fs::stamp_of_entry(path).is_some_and(|stamp| !stamp.has_settled(until));
                self.is_new(path) && !handled.contains(path) && !until.is_some_and(is_later)
            };
            let mut new: Vec<&Protected> = now.protected.iter().collect();
            new.retain(|found| is_due(&found.path) && self.is_planted(context, found));
            let mut closed = now.unreadable.clone();
            closed.retain(|path| self.is_new_folder(path) && !opened.contains(path));
            // These make the owner's own files count as protected, so they go first.
            let rank = |found: &Protected| (found.is_indirect, !found.path.ends_with("HEAD"));
            let first = new.iter().map(|found| rank(found)).min();
            if first.is_none() && closed.is_empty() {
                let made = now.protected.iter().filter(|found| is_due(&found.path));
                for mark in made.filter_map(|found| made_key(context, found)) {
                    let _ = (mark.parent().map_or(Ok(()), private::create_dir))
                        .and_then(|()| private::open(&mark));
                }
                break;
            }
            for found in new.into_iter().filter(|found| Some(rank(found)) == first) {
                let is_inside_held = held
                    .iter()
                    .any(|done: &Held| found.path.starts_with(&done.path));
                if !is_inside_held {
                    held.extend(hold(context, found));
                }
                handled.insert(found.path.clone());
            }
            for folder in closed {
                let _ = private::open_up(&folder);
                held.extend(self.hoist(&folder));
                opened.insert(folder);
            }
        }
        held
    }

    /// Also looks into new folders with a secret's name, which a walk passes over and git does not.
    fn look(&self, context: &Context) -> Inventory {
        let (mut all, mut tops) = (Inventory::default(), self.writable.clone());
        while !tops.is_empty() {
            let found = context.policy.workspace.inventory(&tops);
            let is_passed_over = |one: &&Protected| {
                one.group.level >= Level::Secret
                    && !one.is_indirect
                    && self.is_new_folder(&one.path)
                    && !one.path.iter().any(|name| name == ".git")
            };
            let passed_over = found.protected.iter().filter(is_passed_over);
            tops = passed_over.map(|one| one.path.clone()).collect();
            all = all.join(found);
        }
        all
    }

    /// Moves what is nested too deep for a walk to the top, where the next round sees more of it.
    fn hoist(&self, folder: &Path) -> Option<Held> {
        let is_within_reach = |path: &&Path| {
            path.iter().count() <= WITHIN_REACH.0 && path.as_os_str().len() <= WITHIN_REACH.1
        };
        let path = (folder.ancestors().find(is_within_reach))
            .filter(|path| *path != folder && path.exists())?;
        let (above, name) = path.parent().zip(path.file_name())?;
        let top = self.writable.iter().find(|top| above.starts_with(top))?;
        let new_name = format!("deep.{}.{ENDING}", random_letters(6));
        let rename = || {
            for opened in [top.as_path(), above, path] {
                let _ = private::open_up(opened);
            }
            let (from, to) = (fs::open_dir(above)?, fs::open_dir(top)?);
            fs::rename_new((&from, name), (&to, new_name.as_ref()))
        };
        Some(Held {
            path: path.to_owned(),
            aside: rename().map(|()| top.join(&new_name)),
            may_return: false,
        })
    }

    /// A new secret may stay: tests make keys, and the file tools can make a `.env` too.
    fn is_planted(&self, context: &Context, found: &Protected) -> bool {
        let is_guarded = |dot_git: &Path| self.guards(dot_git);
        // A marker would hide its folder from the sweep.
        (found.is_obeyed() || found.path.ends_with(MARKER))
            && !context.is_owners_checkout(&found.path, self.taken, &is_guarded)
    }

    fn is_new(&self, path: &Path) -> bool {
        !is_held(path) && self.was_open(path)
    }

    /// Whatever its name: git enters one that ends in `.held` too. One whose path is too long to
    /// ask about counts as a folder.
    fn is_new_folder(&self, path: &Path) -> bool {
        self.was_open(path) && path.symlink_metadata().ok().is_none_or(|it| it.is_dir())
    }

    /// Whether the command could write there.
    fn was_open(&self, path: &Path) -> bool {
        let is_closed = |above: &Path| {
            self.guards(above) || self.read_only.iter().any(|folder| folder == above)
        };
        let mut inside = (path.ancestors())
            .take_while(|above| !self.writable.iter().any(|folder| folder == above));
        !inside.any(is_closed)
    }
}

/// A file that exists if a command made this very key. Such a key is not hidden from the next, or a
/// test that makes a certificate would pass only once.
pub fn made_key(context: &Context, found: &Protected) -> Option<PathBuf> {
    const MAX_BYTES: u64 = 64 << 10;
    let is_key = found.group.name == Some("keys") && !found.is_indirect;
    let file = is_key.then(|| fs::open_file(&found.path).ok())??;
    let named = found
        .path
        .as_os_str()
        .as_encoded_bytes()
        .chain(file.take(MAX_BYTES));
    Some(
        context
            .caches
            .join("made-keys")
            .join(Digest::of(named).ok()?.to_string()),
    )
}

fn is_repository(path: &Path) -> bool {
    path.ends_with(".git") && path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn hold(context: &Context, found: &Protected) -> Vec<Held> {
    let held = |path: PathBuf, may_return| Held {
        aside: set_aside(&path),
        path,
        may_return,
    };
    let path = found.path.clone();
    if !is_repository(&path) {
        return vec![held(path, found.group.level == Level::Ask)];
    }
    // With its `HEAD` in place, the folder would be a bare repository under any name.
    let mut done = Vec::new();
    for _ in 0..3 {
        let Ok(verdict) = context.inspect_made(&path) else {
            break;
        };
        let is_harmless = verdict.harmful.is_empty();
        done.extend(verdict.harmful.into_iter().map(|part| held(part, false)));
        let rewritten = (verdict.config).map_or(Ok(()), |config| {
            private::replace(&path.join("config"), config.as_bytes())
        });
        if is_harmless && rewritten.is_ok() {
            return done;
        }
    }
    let _ = set_aside(&path.join("HEAD"));
    done.push(held(path, false));
    done
}

fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let (folder, name) =
        (path.parent().zip(path.file_name())).ok_or(io::ErrorKind::InvalidInput)?;
    let _ = private::open_up(folder);
    let dir = fs::open_dir(folder)?;
    loop {
        // The name may be as long as names get, and a command may have taken any that it can guess.
        let mut aside = path.with_added_extension(ENDING);
        if name.len() > 200 || aside.symlink_metadata().is_ok() {
            let start: String = name.to_string_lossy().chars().take(40).collect();
            aside = folder.join(format!("{start}.{}.{ENDING}", random_letters(6)));
        }
        match fs::rename_new((&dir, name), (&dir, aside.file_name().unwrap_or_default())) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            renamed => return renamed.map(|()| aside),
        }
    }
}
