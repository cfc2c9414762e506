//! Keeps the secrets in a repository's history from confined commands.
//!
//! Objects are packed together, so no mount can hide one of them. Where history holds a secret, a
//! command sees a copy of all else instead. Each run looks only at what is new since the last.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
};

use edgeward_common::private;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{index::Tracked, plumbing::Plumbing};
use crate::{exec::ExecError, platform::fs, workspace::journal::Digest};

/// Every empty file is this blob, by SHA-1 or by SHA-256.
const EMPTY_BLOBS: [&str; 2] = [
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
];
/// Of a file that is judged or hashed.
pub(super) const MAX_BYTES: u64 = 1 << 20;
/// What work under way needs, and no ref keeps.
const PSEUDOREFS: &str = "ORIG_HEAD\nFETCH_HEAD\nMERGE_HEAD\nMERGE_AUTOSTASH\nAUTO_MERGE\nREBASE_HEAD\nCHERRY_PICK_HEAD\n";

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    /// The ids of the secret blobs.
    pub withheld: BTreeSet<String>,
    /// The objects that commands see, where those are not the repository's own.
    pub copy: Option<PathBuf>,
    /// All behind these commits has been looked at,
    seen: Vec<String>,
    /// while these protections were lifted.
    lifted: Vec<String>,
}

impl History {
    /// `secrets` are the real paths of the files in the work tree that are hidden now.
    pub fn screen(git: &Plumbing, tracked: &Tracked, secrets: &[&Path]) -> Result<Self, ExecError> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock();
        let name = Digest::of_bytes(git.repository.objects.as_os_str().as_encoded_bytes());
        let folder = git.context.caches.join("history").join(name.to_string());
        let (record, objects) = (folder.join("record.json"), folder.join("objects"));
        let saved = std::fs::read(&record).unwrap_or_default();
        let (layout, top) = (&git.context.layout, &git.repository.top);
        let is_secret = |path: &Path| {
            let path = top.join(path);
            secrets.contains(&&*path) || layout.is_secret_by_name(&path)
        };
        // A `.env` is often a plain copy of its template.
        let is_ordinary = |id: &str| tracked.shows(id) || EMPTY_BLOBS.contains(&id);
        let lifted = &git.context.policy.config.files.unprotect;
        let known = serde_json::from_slice::<Self>(&saved).ok().filter(|known| {
            known.lifted == *lifted
                && !known.withheld.iter().any(|id| is_ordinary(id))
                && known
                    .copy
                    .as_deref()
                    .is_none_or(|copy| copy == objects && copy.is_dir())
        });
        let mut history = known.unwrap_or_else(|| {
            let _ = private::remove(&folder);
            Self {
                lifted: lifted.clone(),
                ..Self::default()
            }
        });
        private::create_dir(&folder)?;

        let tips = git
            .command(["rev-list", "--no-walk", "--all", "--reflog"])
            .text()?;
        let listing = folder.join("ids");
        let is_withheld = |id: &str, path: &Path| !is_ordinary(id) && is_secret(path);
        history.list_new(git, &listing, &is_withheld)?;
        // A file that was staged once leaves a blob behind, which no name leads to.
        let has_stored_secret = || {
            let stored = git.stored(git.blobs(secrets)?)?;
            Ok::<_, ExecError>(stored.values().any(|id| !is_ordinary(id)))
        };
        if history.copy.is_none()
            && (!history.withheld.is_empty() || git.repository.borrows() || has_stored_secret()?)
        {
            history.copy = Some(objects.clone());
            history.seen.clear();
            history.list_new(git, &listing, &is_withheld)?;
        }
        if history.copy.is_some() {
            history.copy_objects(git, &listing, &objects)?;
        }
        std::fs::remove_file(listing)?;
        history.seen = tips.lines().map(str::to_owned).collect();
        let updated = serde_json::to_vec(&history).map_err(io::Error::from)?;
        if updated != saved {
            private::replace(&record, &updated)?;
        }
        Ok(history)
    }

    /// Notes the secrets among the objects not yet seen, and writes the others' ids to a file.
    fn list_new(
        &mut self,
        git: &Plumbing,
        listing: &Path,
        is_withheld: &dyn Fn(&str, &Path) -> bool,
    ) -> Result<(), ExecError> {
        let stash = std::fs::read_to_string(git.repository.git_dir.join("rebase-merge/autostash"));
        let seen: String = self.seen.iter().map(|id| format!("^{id}\n")).collect();
        let mut ids = BufWriter::new(File::create(listing)?);
        let mut ambiguous = Vec::new();
        let args = "rev-list --objects --ignore-missing --missing=allow-any --all --reflog --indexed-objects --stdin";
        (git.command(args.split(' ')))
            .input([PSEUDOREFS, &seen, &stash.unwrap_or_default()].concat())?
            .each(b'\n', |line| {
                let mut fields = line.splitn(2, |byte| *byte == b' ');
                let id = String::from_utf8_lossy(fields.next().unwrap_or_default());
                let path = Path::new(fs::name_from_bytes(fields.next().unwrap_or_default()));
                let real = git.repository.top.join(path);
                if !path.as_os_str().is_empty() && is_withheld(&id, path) {
                    self.withheld.insert(id.into_owned());
                } else if !path.as_os_str().is_empty() && git.context.layout.is_ambiguous(&real) {
                    ambiguous.push((id.into_owned(), real));
                } else if !self.withheld.contains(&*id) {
                    writeln!(ids, "{id}")?;
                }
                Ok(())
            })?;
        let secret = git.secret_by_content(&ambiguous)?;
        for ((id, _), is_secret) in ambiguous.into_iter().zip(secret) {
            if is_secret {
                self.withheld.insert(id);
            } else if !self.withheld.contains(&id) {
                writeln!(ids, "{id}")?;
            }
        }
        Ok(ids.flush()?)
    }

    fn copy_objects(
        &mut self,
        git: &Plumbing,
        listing: &Path,
        copy: &Path,
    ) -> Result<(), ExecError> {
        private::create_dir(&copy.join("pack"))?;
        let mut missing = tempfile::NamedTempFile::new_in(copy)?;
        let mut ids = BufWriter::new(missing.as_file_mut());
        (git.command(["cat-file", "--batch-check=%(objectname)", "--buffer"]))
            .on_objects(copy)
            .input_file(listing)
            .each(b'\n', |line| {
                (line.strip_suffix(b" missing"))
                    .map_or(Ok(()), |id| ids.write_all(&[id, b"\n"].concat()))
            })?;
        // A protected folder's tree holds only names, and git can't work without it.
        let withheld: Vec<&str> = self.withheld.iter().map(String::as_str).collect();
        let kinds = git.command(["cat-file", "--batch-check=%(objecttype) %(objectname)"]);
        for line in kinds.input(withheld.join("\n"))?.text()?.lines() {
            if let Some(tree) = line.strip_prefix("tree ") {
                writeln!(ids, "{tree}")?;
                self.withheld.remove(tree);
            }
        }
        ids.flush()?;
        drop(ids);
        git.copy_objects(missing.path(), &git.repository.objects, copy)?;
        // An empty file lets git commit a tree that names the blob, and fails any read of it.
        for (folder, name) in self.withheld.iter().filter_map(|id| id.split_at_checked(2)) {
            private::create_dir(&copy.join(folder))?;
            if !copy.join(folder).join(name).exists() {
                private::open(&copy.join(folder).join(name))?;
            }
        }
        Ok(())
    }
}

impl Plumbing {
    /// Whether the file tools would refuse each object, were it at its real path.
    fn secret_by_content(&self, objects: &[(String, PathBuf)]) -> Result<Vec<bool>, ExecError> {
        if objects.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = objects.iter().flat_map(|(id, _)| [id, "\n"]).collect();
        let mut contents = tempfile::tempfile_in(&self.context.caches)?;
        (self
            .command(["cat-file", "--batch=%(objectsize)"])
            .input(ids)?)
        .run_into(&mut contents)?;
        contents.rewind()?;
        let mut contents = BufReader::new(contents);
        let judge = |(_, path): &(String, PathBuf)| {
            let mut size = String::new();
            contents.read_line(&mut size)?;
            let size: u64 = size.trim().parse().map_err(io::Error::other)?;
            let mut object = contents.by_ref().take(size + 1);
            let mut head = Vec::new();
            (object.by_ref().take(size.min(MAX_BYTES))).read_to_end(&mut head)?;
            let version = || Some(vec![String::from_utf8_lossy(&head).into_owned()]);
            let is_secret = self.context.layout.was_secret(path, version);
            io::copy(&mut object, &mut io::sink()).map(|_| is_secret)
        };
        Ok(objects.iter().map(judge).collect::<io::Result<_>>()?)
    }
}
