//! Moves the work that git did in a command from its scratch `.git` into the real one: objects, refs,
//! the index and harmless settings. No object is ever removed, and no file is replaced that
//! something else has changed meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use edgeward_common::{private, text::printable};

use super::{
    harmless,
    owners_work::{LAST_TAKE_OVER, named_in},
    plumbing::Plumbing,
    scratch::{self, Scratch},
};
use crate::{
    exec::{Context, ExecError},
    platform::fs,
    workspace::{
        escaped,
        journal::{Digest, SaveOfGit},
    },
};

const MAX_NAMED: usize = 8;
const MAX_FILE_BYTES: u64 = 512 << 20;
/// In the caches' folder: the scratch folders whose work could not be taken over.
const KEPT: &str = "git-not-taken-over";
const DESTROYED: &str = "`.git` can't be deleted or emptied from here. It is as before the command, with all its history.";

/// By the files of the git folder.
type Changes = BTreeMap<PathBuf, Change>;

#[derive(Clone, PartialEq)]
enum Change {
    Write(Vec<u8>),
    /// As the command left it. An index can be too large to hold.
    Copy,
    Remove,
}

#[derive(Default)]
struct Sorted {
    changes: Changes,
    /// What is not taken over, in words.
    left: Vec<String>,
    /// Protected files that now differ from the index.
    stale: BTreeSet<PathBuf>,
}

impl Scratch {
    /// Gives notes on what was left behind. After a failure the folder stays, since it may hold the
    /// only copy of a stash.
    pub fn take_over(mut self, context: &Context, save: SaveOfGit) -> Result<Vec<String>, String> {
        if self.is_untouched() {
            context.scratches.put(self);
            return Ok(Vec::new());
        }
        let is_whole = [Path::new(""), &self.own]
            .iter()
            .all(|own| self.has_head(own))
            && (self.folder.join("refs").symlink_metadata()).is_ok_and(|refs| refs.is_dir());
        let taken = is_whole.then(|| self.take_over_with(&context.plumbing_in(&self.top)?, save));
        let taken = taken.transpose().map_err(|error| {
            format!(
                "git's changes to `.git` were not kept: {error} Check `git status` before you continue. The owner finds them in {}.",
                self.keep(&context.caches).display()
            )
        })?;
        // First, or after a crash the files that are gone would pass for the command's work.
        let _ = std::fs::remove_file(self.folder.join("HEAD"));
        let _ = private::remove(&self.folder);
        let Some(Sorted { left, stale, .. }) = taken else {
            return Ok(vec![DESTROYED.to_owned()]);
        };
        let listed = |names: Vec<String>| {
            (!names.is_empty())
                .then(|| printable(&names[..names.len().min(MAX_NAMED)].join(", "), 1_000))
        };
        let left = listed(left).map(|names| format!("Not kept in `.git`, since only commits, refs, the index and settings that run no program are: {names}. The owner can do that on the machine."));
        let stale = stale
            .iter()
            .map(|path| escaped(path.as_os_str()).into_owned());
        let stale = listed(stale.collect()).map(|names| format!("These are protected, so git changed them only in its index, and won't commit the difference: {names}. A file tool can update one that is no secret, with the owner's approval."));
        Ok(left.into_iter().chain(stale).collect())
    }

    /// After a crash. No later command is to get it.
    pub fn recover(&mut self) {
        (self.source, self.is_recovered) = (None, true);
    }

    /// Says where it is now.
    fn keep(&self, caches: &Path) -> PathBuf {
        let all = caches.join(KEPT);
        let kept = all.join(self.folder.file_name().unwrap_or_default());
        let moved = private::create_dir(&all).and_then(|()| std::fs::rename(&self.folder, &kept));
        moved.map_or_else(|_| self.folder.clone(), |()| kept)
    }

    fn has_head(&self, own: &Path) -> bool {
        self.read(&own.join("HEAD"))
            .is_ok_and(|head| is_head(&head))
    }

    fn take_over_with(&self, git: &Plumbing, save: SaveOfGit) -> Result<Sorted, ExecError> {
        let common_dir = &git.repository.common_dir;
        let before = self
            .before
            .iter()
            .map(|(name, digest)| (Path::new(name), digest));
        let mut before: BTreeMap<&Path, &Digest> = before.collect();
        let after: BTreeMap<PathBuf, Digest> =
            scratch::digests(&self.folder)?.into_iter().collect();
        let names = before
            .keys()
            .copied()
            .chain(after.keys().map(PathBuf::as_path));
        let changed: BTreeSet<&Path> = names
            .filter(|name| before.get(name).copied() != after.get(*name))
            .collect();
        let shallow = (changed.contains(Path::new("shallow")))
            .then(|| self.shallow(git))
            .transpose()?;
        self.take_objects(git)?;

        let config = std::fs::read(common_dir.join("config"))?;
        let mut sorted = Sorted::default();
        for name in changed {
            let exists = after.contains_key(name);
            if name == "config" {
                let old = hex::decode(&self.config).map_err(io::Error::other)?;
                match exists.then(|| git.carry_over(&config, &old, &self.folder.join(name))) {
                    None => sorted.left.push("the removal of config".to_owned()),
                    Some(carried) => match carried? {
                        Ok(new) => drop(sorted.changes.insert(name.into(), Change::Write(new))),
                        Err(keys) => (sorted.left)
                            .push(format!("the changes to config ({})", keys.join(", "))),
                    },
                }
            } else if let Some(shallow) = shallow.as_ref().filter(|_| name == "shallow") {
                sorted.changes.insert(name.into(), shallow.clone());
            } else {
                self.sort(git, name, exists, &mut sorted)?;
            }
        }
        self.check_refs(git, &sorted.changes)?;

        let (index, config) = (self.own.join("index"), Digest::of_bytes(&config));
        before.remove(&*index);
        before.extend(self.staged.as_ref().map(|staged| (&*index, staged)));
        before.insert("config".as_ref(), &config);
        if !sorted.changes.is_empty() {
            let names = sorted.changes.keys().flat_map(|name| name.ancestors());
            let names: BTreeSet<&Path> = names.filter(|name| *name != "").collect();
            save(names.iter().map(|name| common_dir.join(name)).collect())
                .map_err(|fault| failed(format!("`.git` {fault}")))?;
            *LAST_TAKE_OVER.lock() = SystemTime::now();
        }
        self.apply(common_dir, &sorted.changes, &before)?;
        Ok(sorted)
    }

    /// Decides what becomes of one file that the command changed.
    fn sort(
        &self,
        git: &Plumbing,
        name: &Path,
        exists: bool,
        sorted: &mut Sorted,
    ) -> Result<(), ExecError> {
        let (own, below) = harmless::split_work_tree(name);
        if !exists && self.has_removed_work_tree(git, own) {
            sorted.changes.insert(name.into(), Change::Remove);
            // Git makes it empty, and it would keep the name taken.
            let refs = git.repository.common_dir.join(own).join("refs");
            if refs.read_dir().is_ok_and(|mut all| all.next().is_none()) {
                sorted.changes.insert(own.join("refs"), Change::Remove);
            }
            return Ok(());
        }
        let is_new = !git.repository.common_dir.join(own).join("HEAD").exists();
        let is_sound = self.has_head(own) && (!is_new || self.is_plain_work_tree(git, own));
        let registers = is_new && (below == "commondir" || below == "gitdir");
        if name.extension().is_some_and(|end| end == "lock") || is_new && below.starts_with("info")
        {
            return Ok(());
        }
        if !is_sound || !(registers || harmless::is_work_state(below)) {
            sorted.left.push(escaped(name.as_os_str()).into_owned());
            return Ok(());
        }
        if !exists {
            sorted.changes.insert(name.into(), Change::Remove);
            return Ok(());
        }
        if below == "index" {
            let stale = self.check_index(git, &self.folder.join(name))?;
            sorted
                .stale
                .extend(stale.into_iter().filter(|_| own == self.own));
            sorted.changes.insert(name.into(), Change::Copy);
            return Ok(());
        }
        let contents = self.read(name)?;
        let kept = harmless::disarmed(below, &contents);
        if kept.as_deref() != Some(&contents) && below != harmless::CONFLICTS {
            (sorted.left).push(format!("what {} would run", escaped(name.as_os_str())));
        }
        (sorted.changes).extend(kept.map(|kept| (name.into(), Change::Write(kept.into()))));
        Ok(())
    }

    /// As `git worktree remove` or `prune` leaves it. To a command, one that is out of its view
    /// looks gone too. A submodule's history is kept in there.
    fn has_removed_work_tree(&self, git: &Plumbing, own: &Path) -> bool {
        let real = git.repository.common_dir.join(own);
        let is_gone = |path: &Path| {
            (path.symlink_metadata()).is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        own.starts_with("worktrees")
            && is_gone(&self.folder.join(own))
            && named_in(&real.join("gitdir")).is_some_and(|dot_git| is_gone(&dot_git))
            && ["locked", "modules"]
                .iter()
                .all(|name| is_gone(&real.join(name)))
    }

    /// Whether `git worktree add` could have made it, in a folder that commands write.
    fn is_plain_work_tree(&self, git: &Plumbing, own: &Path) -> bool {
        let text = |name| self.read(&own.join(name)).unwrap_or_default();
        let dot_git = text("gitdir");
        let dot_git = Path::new(fs::name_from_bytes(dot_git.trim_ascii_end()));
        text("commondir") == b"../..\n"
            && dot_git.ends_with(".git")
            && dunce::canonicalize(dot_git).is_ok_and(|real| real == dot_git && real.is_file())
            && git.context.layout.is_in_writable_folder(dot_git)
    }

    /// No commit that the repository has in full becomes a boundary, since the owner's `git gc`
    /// would then remove all behind it. Call it before the new objects are taken over.
    fn shallow(&self, git: &Plumbing) -> Result<Change, ExecError> {
        let text = |bytes: io::Result<Vec<u8>>| {
            String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
        };
        let old = text(std::fs::read(git.repository.common_dir.join("shallow")));
        let new = text(self.read("shallow".as_ref()));
        let known = git.command(["cat-file", "--batch-check=%(objectname)"]);
        let known = known.input(&new)?.text()?;
        let is_kept = |id: &&str| {
            is_id(id.as_bytes()) && (old.contains(id) || !known.lines().any(|line| line == *id))
        };
        let kept: String = new
            .lines()
            .filter(is_kept)
            .flat_map(|id| [id, "\n"])
            .collect();
        Ok(match kept.is_empty() {
            true => Change::Remove,
            false => Change::Write(kept.into_bytes()),
        })
    }

    /// Each ref must lead to commits that the real repository now has.
    fn check_refs(&self, git: &Plumbing, changes: &Changes) -> Result<(), ExecError> {
        let mut ids = Vec::new();
        for (name, contents) in changes {
            let below = harmless::split_work_tree(name).1;
            let is_ref = below.starts_with("refs") || below == "HEAD";
            let damaged = || failed(format!("`{}` is damaged.", escaped(name.as_os_str())));
            match contents {
                Change::Write(contents) if is_ref && !is_head(contents) => return Err(damaged()),
                Change::Write(contents) if is_ref || name == "packed-refs" => {
                    for line in contents.trim_ascii_end().split(|byte| *byte == b'\n') {
                        match line.split(|byte| *byte == b' ').next().unwrap_or_default() {
                            [] | b"#" | b"ref:" | [b'^', ..] => {}
                            id if is_id(id) => ids.extend([id, b"\n"].concat()),
                            _ => return Err(damaged()),
                        }
                    }
                }
                _ => {}
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        if let Some(shallow) = changes.get(Path::new("shallow")) {
            let ids: &[u8] = match shallow {
                Change::Write(ids) => ids,
                _ => &[],
            };
            std::fs::write(git.view.join("shallow"), ids)?;
        }
        let walk = git.command(["rev-list", "--quiet", "--stdin", "--not", "--all"]);
        (walk.input(ids)?.text().map(drop))
            .map_err(|_| failed("a ref leads to a commit that is missing."))
    }

    fn open(&self, name: &Path) -> io::Result<File> {
        let file = fs::open_file(&self.folder.join(name))?;
        if !(file.metadata()).is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(file)
    }

    fn read(&self, name: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(name)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Removes the lock that a killed take-over left on a file, which holds the start of the new
    /// contents. Says whether that file had been replaced by then.
    fn clear_up(&self, name: &Path, change: &Change, real: &Path) -> io::Result<bool> {
        let wanted = match change {
            Change::Write(contents) => Some(contents.clone()),
            Change::Copy => Some(self.read(name)?),
            Change::Remove => None,
        };
        let lock = real.with_added_extension("lock");
        if std::fs::read(&lock)
            .is_ok_and(|start| wanted.as_deref().unwrap_or_default().starts_with(&start))
        {
            std::fs::remove_file(lock)?;
        }
        Ok(match wanted {
            Some(wanted) => std::fs::read(real).is_ok_and(|now| now == wanted),
            None => !real.exists(),
        })
    }

    /// All or nothing, under git's own locks.
    fn apply(
        &self,
        common_dir: &Path,
        changes: &Changes,
        expected: &BTreeMap<&Path, &Digest>,
    ) -> Result<(), ExecError> {
        let mut locks = Vec::new();
        for (name, change) in changes {
            let real = common_dir.join(name);
            let in_use = || {
                let name = escaped(name.as_os_str());
                failed(format!("another git changed or holds `{name}` meanwhile."))
            };
            if self.is_recovered && self.clear_up(name, change, &real)? {
                continue;
            }
            let (lock, mut file) = lock(&real).map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => in_use(),
                _ => error.into(),
            })?;
            if scratch::digest(&real)?.as_ref() != expected.get(&**name).copied() {
                return Err(in_use());
            }
            let is_removed = *change == Change::Remove;
            if !is_removed {
                match change {
                    Change::Write(contents) => file.write_all(contents)?,
                    _ => drop(io::copy(&mut self.open(name)?, &mut file)?),
                }
                file.set_modified(self.folder.join(name).metadata()?.modified()?)?;
                if let Ok(old) = real.metadata().map(|old| old.permissions())
                    && real.is_file()
                {
                    file.set_permissions(old)?;
                }
                file.sync_all()?;
            }
            locks.push((is_removed, real, lock));
        }
        // A ref that was packed is in `packed-refs` before its own file goes.
        locks.sort_by_key(|(is_removed, ..)| *is_removed);
        for (is_removed, real, lock) in locks {
            if is_removed {
                std::fs::remove_dir(&real).or_else(|_| std::fs::remove_file(&real))?;
                drop(lock);
                let is_spare =
                    |folder: &&Path| *folder != common_dir && *folder != common_dir.join("refs");
                let mut above = real.ancestors().skip(1).take_while(is_spare);
                let _ = above.try_for_each(std::fs::remove_dir);
            } else {
                // Git leaves empty folders where branches were.
                let _ = std::fs::remove_dir(&real);
                lock.persist(real).map_err(io::Error::from)?;
            }
        }
        Ok(())
    }
}

pub(super) fn failed(why: impl Into<String>) -> ExecError {
    ExecError::Failed(why.into())
}

/// The lock goes when it is dropped.
fn lock(file: &Path) -> io::Result<(tempfile::TempPath, File)> {
    file.parent().map(std::fs::create_dir_all).transpose()?;
    let path = file.with_added_extension("lock");
    let lock = File::create_new(&path)?;
    Ok((tempfile::TempPath::try_from_path(path)?, lock))
}

/// Without one, git would take the work tree itself for a bare repository.
pub(super) fn is_head(contents: &[u8]) -> bool {
    let contents = contents.trim_ascii_end();
    contents.starts_with(b"ref: refs/") || is_id(contents)
}

fn is_id(text: &[u8]) -> bool {
    [40, 64].contains(&text.len()) && text.iter().all(u8::is_ascii_hexdigit)
}
