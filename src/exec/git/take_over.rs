//! Moves the work that an added `git` did from its scratch `.git` into the real one: objects, refs,
//! the index and harmless settings. No object is ever removed, and no file is replaced that
//! something else has changed meanwhile.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use edgeward_common::{private, text::printable};

use super::{
    harmless,
    index::Entry,
    owners_work::LAST_TAKE_OVER,
    plumbing::Plumbing,
    scratch::{self, Scratch},
};
use crate::{
    exec::ExecError,
    platform::fs,
    workspace::{escaped, journal::Digest},
};

const MAX_FILE_BYTES: u64 = 512 << 20;
const MAX_NAMED: usize = 8;

/// A file of the git folder, and what it is to hold. None removes it.
type Changes = BTreeMap<PathBuf, Option<Vec<u8>>>;

impl Scratch {
    /// Gives notes on what was left behind. After a failure the folder stays, since it may hold the
    /// only copy of a stash.
    pub fn take_over(&self, git: Result<Plumbing, ExecError>) -> Result<Vec<String>, String> {
        let (left, stale) = git.and_then(|git| self.take_over_with(&git)).map_err(|error| {
            format!(
                "git's changes to `.git` were not kept: {error} Check `git status` before you go on. The owner finds them in {}.",
                self.folder.display()
            )
        })?;
        let _ = private::remove(&self.folder);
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

    fn take_over_with(
        &self,
        git: &Plumbing,
    ) -> Result<(Vec<String>, BTreeSet<PathBuf>), ExecError> {
        let own = git.repository.own_part()?;
        let index = own.join("index");
        let before = self
            .before
            .iter()
            .map(|(name, digest)| (Path::new(name), digest));
        let before: BTreeMap<&Path, &Digest> = before.collect();
        let after: BTreeMap<PathBuf, Digest> =
            scratch::digests(&self.folder)?.into_iter().collect();
        let names = before
            .keys()
            .copied()
            .chain(after.keys().map(PathBuf::as_path));
        let changed: BTreeSet<&Path> = names
            .filter(|name| before.get(name).copied() != after.get(*name))
            .collect();
        let head = after
            .contains_key(&own.join("HEAD"))
            .then(|| self.read(&own.join("HEAD")));
        if !head.transpose()?.is_some_and(|head| is_head(&head)) {
            return Err(failed("it left no valid HEAD."));
        }
        self.take_objects(git)?;
        let mut stale = BTreeSet::new();
        if changed.contains(&*index) && after.contains_key(&index) {
            stale = self.check_index(git, &self.folder.join(&index))?;
        }

        let (mut changes, mut left) = (Changes::new(), Vec::new());
        for name in changed {
            let below = name.strip_prefix(&own).unwrap_or(name);
            let contents = after
                .contains_key(name)
                .then(|| self.read(name))
                .transpose()?;
            if name == "config" && contents.is_some() {
                let real = git.repository.common_dir.join(name);
                let harmful = harmful_changes(git, &real, &self.folder.join(name))?;
                if harmful.is_empty() {
                    changes.insert(name.into(), contents);
                }
                left.extend(harmful);
            } else if !harmless::is_work_state(below) || below == "index" && name != index {
                left.push(escaped(name.as_os_str()).into_owned());
            } else if let Some(contents) = &contents {
                let kept = harmless::disarmed(below, contents);
                if kept.as_deref() != Some(contents)
                    && name.extension().is_none_or(|end| end != "lock")
                {
                    left.push(format!("what {} would run", escaped(name.as_os_str())));
                }
                changes.extend(kept.map(|kept| (name.to_owned(), Some(kept.into_owned()))));
            } else {
                changes.insert(name.into(), None);
            }
        }
        let is_as_found = |name: &Path, real: &Path| {
            if name == index {
                return Ok(scratch::digest_of(&git.index_entries(real)?) == self.staged);
            }
            let now = File::open(real)
                .ok()
                .filter(|_| real.is_file())
                .map(Digest::of);
            Ok(now.transpose()?.as_ref() == before.get(name).copied())
        };
        if !changes.is_empty() {
            *LAST_TAKE_OVER.lock() = SystemTime::now();
        }
        self.apply(&git.repository.common_dir, &changes, is_as_found)?;
        Ok((left, stale))
    }

    fn read(&self, name: &Path) -> io::Result<Vec<u8>> {
        let file = self.folder.join(name);
        if file.metadata()?.len() > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        std::fs::read(file)
    }

    fn take_objects(&self, git: &Plumbing) -> Result<(), ExecError> {
        // Linked anew, so that git meets no alternate, link or pipe that the command left.
        let made = tempfile::tempdir_in(&self.folder)?;
        let objects = self.folder.join("objects");
        let names = scratch::files_below(&objects, |name| name != "info")?;
        for name in &names {
            let link = made.path().join(name);
            link.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::hard_link(objects.join(name), link)?;
        }
        if !names.is_empty() {
            let ids = git.view.join("ids");
            let all = [
                "cat-file",
                "--batch-all-objects",
                "--batch-check=%(objectname)",
            ];
            (git.command(all).on_objects(made.path())).run_into(&mut File::create(&ids)?)?;
            self.check_commits(git, made.path(), &ids)?;
            git.copy_objects(&ids, made.path(), &git.repository.objects)?;
        }
        self.take_large_files(&git.repository.common_dir)
    }

    /// Git LFS keeps each file under the SHA-256 of its contents.
    fn take_large_files(&self, common_dir: &Path) -> Result<(), ExecError> {
        let store = self.folder.join("lfs/objects");
        for name in scratch::files_below(&store, |_| true).unwrap_or_default() {
            let (file, real) = (
                store.join(&name),
                common_dir.join("lfs/objects").join(&name),
            );
            let id = name.file_name().unwrap_or_default().to_string_lossy();
            if let Some(folder) = real.parent().filter(|_| !real.exists())
                && Digest::of(File::open(&file)?)?.is(&id)
            {
                std::fs::create_dir_all(folder)?;
                let copy = tempfile::NamedTempFile::new_in(folder)?;
                std::fs::copy(file, &copy)?;
                copy.as_file().sync_all()?;
                copy.persist(real).map_err(io::Error::from)?;
            }
        }
        Ok(())
    }

    /// A withheld blob under an ordinary name would be shown by `git show`.
    fn check_name(&self, git: &Plumbing, id: &str, path: &Path) -> io::Result<()> {
        let was_hidden = self.hidden.cover(path);
        if self.withheld.contains(id)
            && !was_hidden
            && !git
                .context
                .layout
                .may_be_secret(&git.repository.top.join(path))
        {
            let path = escaped(path.as_os_str());
            return Err(io::Error::other(format!(
                "`{path}` would be a copy of a protected file"
            )));
        }
        Ok(())
    }

    fn check_commits(&self, git: &Plumbing, store: &Path, ids: &Path) -> Result<(), ExecError> {
        if self.withheld.is_empty() {
            return Ok(());
        }
        let kinds = git.command(["cat-file", "--batch-check=%(objecttype) %(objectname)"]);
        let kinds = kinds.on_objects(store).input_file(ids).text()?;
        let commits = kinds
            .lines()
            .filter_map(|line| line.strip_prefix("commit "));
        let args =
            "diff-tree --stdin -r -m --root -z --raw --no-abbrev --no-renames --no-commit-id";
        // `:MODE MODE OLD NEW STATUS` and the path, in turn.
        let mut blob: Option<String> = None;
        let mut fault = Ok(());
        (git.command(args.split(' ')))
            .env("GIT_ALTERNATE_OBJECT_DIRECTORIES", store)
            .reading(store)
            .input(commits.flat_map(|id| [id, "\n"]).collect::<String>())?
            .each(0, |field| {
                match blob.take() {
                    None => {
                        blob = String::from_utf8_lossy(field)
                            .split(' ')
                            .nth(3)
                            .map(str::to_owned)
                    }
                    Some(id) if fault.is_ok() => {
                        fault = self.check_name(git, &id, fs::name_from_bytes(field).as_ref());
                    }
                    Some(_) => {}
                }
                Ok(())
            })?;
        fault.map_err(|fault| failed(format!("{fault}.")))
    }

    /// Takes back the flags that made git skip the protected files. Gives those of them that
    /// changed in the index, and so now differ from it.
    fn check_index(&self, git: &Plumbing, index: &Path) -> Result<BTreeSet<PathBuf>, ExecError> {
        let entries = git.index_entries(index)?;
        for entry in &entries {
            if !entry.stays_in_work_tree() {
                return Err(failed("its index names a path outside the work tree."));
            }
            (self.check_name(git, &entry.id, &entry.path))
                .map_err(|fault| failed(format!("{fault}.")))?;
        }
        let is_ours = |entry: &&Entry| {
            self.skipped.cover(&entry.path) && !self.skipped_by_owner.cover(&entry.path)
        };
        let flagged = entries
            .iter()
            .filter(is_ours)
            .filter(|entry| entry.state == b'S');
        git.set_skipped(
            index,
            &Vec::from_iter(flagged.map(|entry| entry.path.clone())),
            false,
        )?;
        let before = git.index_entries(&git.repository.git_dir.join("index"))?;
        let [before, after] = [&before, &entries].map(|all| {
            BTreeSet::from_iter(
                all.iter()
                    .filter(is_ours)
                    .map(|entry| (&entry.path, &entry.id)),
            )
        });
        Ok(before
            .symmetric_difference(&after)
            .map(|(path, _)| path.to_path_buf())
            .collect())
    }

    /// All or nothing, under git's own locks.
    fn apply(
        &self,
        common_dir: &Path,
        changes: &Changes,
        is_as_found: impl Fn(&Path, &Path) -> Result<bool, ExecError>,
    ) -> Result<(), ExecError> {
        let mut locks = Vec::new();
        for (name, contents) in changes {
            let real = common_dir.join(name);
            let in_use = || {
                let name = escaped(name.as_os_str());
                failed(format!("another git changed or holds `{name}` meanwhile."))
            };
            let (lock, mut file) = lock(&real).map_err(|error| match error.kind() {
                io::ErrorKind::AlreadyExists => in_use(),
                _ => error.into(),
            })?;
            if !is_as_found(name, &real)? {
                return Err(in_use());
            }
            if let Some(contents) = contents {
                file.write_all(contents)?;
                file.set_modified(self.folder.join(name).metadata()?.modified()?)?;
                if let Ok(old) = real.metadata().map(|old| old.permissions())
                    && real.is_file()
                {
                    file.set_permissions(old)?;
                }
                file.sync_all()?;
            }
            locks.push((contents.is_none(), real, lock));
        }
        // A ref that was packed is in `packed-refs` before its own file goes.
        locks.sort_by_key(|(is_removed, ..)| *is_removed);
        for (is_removed, real, lock) in locks {
            if is_removed {
                std::fs::remove_file(&real)?;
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

fn failed(why: impl Into<String>) -> ExecError {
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
    contents.starts_with(b"ref: refs/")
        || [40, 64].contains(&contents.len()) && contents.iter().all(u8::is_ascii_hexdigit)
}

/// The keys of the settings that differ between two files, and are not harmless.
fn harmful_changes(git: &Plumbing, old: &Path, new: &Path) -> Result<Vec<String>, ExecError> {
    let (old, new) = (git.settings_in(old)?, git.settings_in(new)?);
    let harmful = |all: Vec<String>| -> Vec<String> {
        (all.into_iter()
            .filter(|setting| !harmless::is_harmless_setting(setting)))
        .collect()
    };
    // In order, since the last of a key wins.
    let (old, new) = (harmful(old), harmful(new));
    if old == new {
        return Ok(Vec::new());
    }
    let differing = old
        .iter()
        .chain(&new)
        .filter(|setting| !old.contains(setting) || !new.contains(setting));
    let keys: BTreeSet<&str> = differing
        .filter_map(|setting| setting.lines().next())
        .collect();
    let keys: Vec<&str> = keys.into_iter().collect();
    Ok(vec![format!("the changes to config ({})", keys.join(", "))])
}

impl Plumbing {
    /// Each as `KEY\nVALUE`. Includes are listed, and not followed.
    pub(super) fn settings_in(&self, file: &Path) -> Result<Vec<String>, ExecError> {
        let listing = self.command(["config", "--list", "-z", "--file", "-"]);
        let listing = listing.input_file(file).text()?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }
}
