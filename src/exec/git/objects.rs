//! The objects and the index that a command's git wrote, checked and made fit for the real `.git`.

use std::{
    collections::BTreeSet,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use super::{
    index::Entry,
    plumbing::Plumbing,
    scratch::{self, Scratch},
    take_over::failed,
};
use crate::{
    exec::ExecError,
    platform::fs,
    workspace::{escaped, journal::Digest},
};

impl Scratch {
    pub(super) fn take_objects(&self, git: &Plumbing) -> Result<(), ExecError> {
        // Linked anew, so that git meets no alternate, link or pipe that the command left.
        let made = tempfile::tempdir_in(&self.folder)?;
        let objects = self.folder.join("objects");
        let names = scratch::files_below(&objects, |name| name != "info").unwrap_or_default();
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
        if self.withheld.contains(id)
            && !self.hidden.cover(path)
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
    pub(super) fn check_index(
        &self,
        git: &Plumbing,
        index: &Path,
    ) -> Result<BTreeSet<PathBuf>, ExecError> {
        let is_ours = |entry: &Entry| {
            self.skipped.cover(entry.path) && !self.skipped_by_owner.cover(entry.path)
        };
        let (mut before, mut after, mut flagged) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        let mut fault = Ok(());
        git.for_each_entry(index, |entry| {
            if !entry.stays_in_work_tree() {
                fault = Err(io::Error::other(
                    "its index names a path outside the work tree",
                ));
            } else if fault.is_ok() {
                fault = self.check_name(git, entry.id, entry.path);
            }
            if is_ours(&entry) {
                flagged.extend((entry.state == b'S').then(|| entry.path.to_owned()));
                after.insert((entry.path.to_owned(), entry.id.to_owned()));
            }
            Ok(())
        })?;
        fault.map_err(|fault| failed(format!("{fault}.")))?;
        // A git that was killed leaves it.
        let _ = std::fs::remove_file(index.with_added_extension("lock"));
        git.set_skipped(index, &flagged, false)?;
        if !self.skipped.is_empty() {
            git.for_each_entry(&git.repository.git_dir.join("index"), |entry| {
                before
                    .extend(is_ours(&entry).then(|| (entry.path.to_owned(), entry.id.to_owned())));
                Ok(())
            })?;
        }
        let changed = before.symmetric_difference(&after);
        Ok(changed.map(|(path, _)| path.clone()).collect())
    }
}
