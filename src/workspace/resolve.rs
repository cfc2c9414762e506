//! From a path as a model types it to a [`Target`] that the policy allows.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use cap_std::fs::Metadata;

use super::{
    Fault, Layout, PathError, Target,
    layout::Rule,
    links::{LastLink, follow},
    listing::for_each_name,
    protection::Protection,
    rules,
    spelling::folded,
};
use crate::platform::fs::Kind;

const MAX_PATH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Change or make what the path leads to.
    Write,
    /// Move or delete the name itself, or move something to it. A link there is not followed.
    Rename,
}

impl Layout {
    /// The path need not exist. A relative one starts from `base`, a real path, or else from the
    /// first shared folder.
    pub fn resolve(
        &self,
        typed: &str,
        base: Option<&Path>,
        access: Access,
    ) -> Result<Target, PathError> {
        self.absolute(typed, base)
            .and_then(|absolute| self.judge(&absolute, access))
            .map(Target::new)
            .map_err(|fault| fault.at(typed))
    }

    /// A missing env file that may be made, though never read or changed afterwards.
    pub fn resolve_new_env_file(&self, typed: &str) -> Option<Target> {
        let absolute = self.absolute(typed, None).ok()?;
        let (folder, name) = (absolute.parent()?, absolute.file_name()?);
        let folder = self.judge(folder, Access::Write).ok()?;
        let real = folder.join(name);
        // The others of the group are scripts, or name programs.
        let is_plain = folded(name).split('.').any(|part| part == "env");
        let rule = self.rules(Access::Write).of(&real)?;
        let target = Target::new(real);
        (is_plain && rule.is(&rules::ENV) && matches!(target.kind(), Ok(None))).then_some(target)
    }

    /// The real path of a command's operand, if the file tools would read it. It need not exist.
    pub fn operand(&self, typed: &str, base: Option<&Path>) -> Result<PathBuf, PathError> {
        let target = self.resolve(typed, base, Access::Read)?;
        match self.open_for(&target, Access::Read) {
            Err(refusal) if refusal.is_refusal() => Err(refusal),
            _ => Ok(target.real().to_owned()),
        }
    }

    fn absolute(&self, typed: &str, base: Option<&Path>) -> Result<PathBuf, Fault> {
        if typed.len() > MAX_PATH {
            return Err(Fault::Malformed("it is longer than 4,096 bytes"));
        }
        if typed.contains('\0') {
            return Err(Fault::Malformed("it holds a NUL character"));
        }
        let path = if typed.starts_with("file://") {
            let path = url::Url::parse(typed)
                .ok()
                .and_then(|url| url.to_file_path().ok());
            path.ok_or(Fault::Malformed(
                "that URL names no local file; give a plain path",
            ))?
        } else {
            self.expand_home(Path::new(typed))
        };
        if let Some(base) = base {
            return Ok(base.join(path));
        }
        if !path.is_absolute() {
            let first = self.all_roots().first().ok_or_else(|| self.outside())?;
            return Ok(first.require()?.real.join(path));
        }
        // Merely looking at `\\host\share` would make Windows sign in to that host.
        let volume = |path: &Path| path.iter().next().map(OsStr::to_ascii_lowercase);
        let path = dunce::simplified(&path).to_owned();
        let is_near = |root: &super::Root| {
            [&root.named, &root.real]
                .iter()
                .any(|known| volume(known) == volume(&path))
        };
        if self.all_roots().iter().any(is_near) {
            Ok(path)
        } else {
            Err(self.outside())
        }
    }

    pub(super) fn judge(&self, absolute: &Path, access: Access) -> Result<PathBuf, Fault> {
        self.judge_by(Protection::of, absolute, access)
    }

    fn judge_by(&self, rule: Rule, absolute: &Path, access: Access) -> Result<PathBuf, Fault> {
        let last = match access {
            Access::Rename => LastLink::Keep,
            Access::Read | Access::Write => LastLink::Follow,
        };
        let followed = follow(absolute, last);
        if let Err(fault) = self.permits_by(rule, &followed.real, access) {
            for root in self.all_roots() {
                if absolute.starts_with(&root.named) {
                    root.require()?;
                }
            }
            return Err(fault);
        }
        // A link called `.env` stands for a secret, whatever its target is called.
        for link in &followed.links {
            self.unprotected(link, access)?;
            self.leads_to_no_secret(link, &followed.real)?;
        }
        if access == Access::Rename {
            self.anchors_nothing(&followed.real)?;
        }
        followed.fault.map_or(Ok(followed.real), Err)
    }

    /// What is there, or an error that suggests near names.
    pub fn kind(&self, target: &Target) -> Result<Kind, PathError> {
        target
            .kind()
            .and_then(|kind| kind.ok_or(io::ErrorKind::NotFound.into()))
            .map_err(|error| self.failure(target, error))
    }

    /// Opens an ordinary file to read.
    pub fn open(&self, target: &Target) -> Result<(File, Metadata), PathError> {
        self.open_for(target, Access::Read)
    }

    /// [`Self::resolve`] and [`Self::open`] in one, which need not ask what a folder there holds.
    pub fn open_named(&self, typed: &str) -> Result<(Target, (File, Metadata)), PathError> {
        let real = (self.absolute(typed, None))
            .and_then(|absolute| self.judge_by(Protection::of_file, &absolute, Access::Read));
        let target = Target::new(real.map_err(|fault| fault.at(typed))?);
        match self.open(&target) {
            Ok(opened) => Ok((target, opened)),
            Err(failure) => self.resolve(typed, None, Access::Read).and(Err(failure)),
        }
    }

    /// Opens it to read, having checked what it holds for `access`.
    pub fn open_for(&self, target: &Target, access: Access) -> Result<(File, Metadata), PathError> {
        let open = || {
            let (file, metadata) = target.open_file()?;
            self.permits_content(target.real(), &file, &metadata, access)?;
            Ok((file, metadata))
        };
        open().map_err(|fault: Fault| self.failure(target, fault))
    }

    pub fn failure(&self, target: &Target, fault: impl Into<Fault>) -> PathError {
        let fault = match fault.into() {
            Fault::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                let gone = self
                    .roots()
                    .filter(|root| target.real().starts_with(&root.real))
                    .find(|root| !root.real.is_dir());
                gone.map_or_else(
                    || Fault::Missing {
                        near: self.near(target.real()),
                    },
                    super::Root::gone,
                )
            }
            fault => fault,
        };
        fault.at(self.shown(target.real()))
    }

    /// Paths that the caller may have meant by one that does not exist.
    fn near(&self, real: &Path) -> Vec<String> {
        const MAX_COUNT: usize = 3;
        let Some(missing) = real
            .ancestors()
            .take_while(|part| part.symlink_metadata().is_err())
            .last()
        else {
            return Vec::new();
        };
        let (Some(folder), Some(name)) = (missing.parent(), missing.file_name()) else {
            return Vec::new();
        };
        let below = || real.iter().skip(missing.iter().count());
        let mut guesses = Vec::new();
        for root in self.roots() {
            // The folder's own name written first, a path from another folder, or backslashes.
            if [&root.named, &root.real]
                .iter()
                .any(|path| path.file_name() == Some(name))
            {
                guesses.push(root.real.iter().chain(below()).collect());
            }
            if let Some(rest) = self
                .roots()
                .find_map(|first| real.strip_prefix(&first.real).ok())
            {
                guesses.push(root.real.join(rest.to_string_lossy().replace('\\', "/")));
            }
        }
        for similar in similar_names(folder, name).iter().take(MAX_COUNT * 3) {
            guesses.push(folder.join(similar).iter().chain(below()).collect());
        }
        let allowed = guesses
            .iter()
            .filter_map(|guess: &PathBuf| self.judge(guess, Access::Read).ok());
        let mut near: Vec<String> = Vec::new();
        for shown in allowed
            .filter(|guess| guess.exists())
            .map(|guess| self.shown(&guess))
        {
            if near.len() < MAX_COUNT && !near.contains(&shown) {
                near.push(shown);
            }
        }
        near
    }
}

/// The most alike first.
fn similar_names(folder: &Path, name: &OsStr) -> Vec<std::ffi::OsString> {
    let wanted = folded(name);
    let stem = |name: &str| Path::new(name).file_stem().map(OsStr::to_owned);
    let mut scored = Vec::new();
    for_each_name(folder, |candidate, _| {
        let have = folded(candidate);
        let allowed = 1 + wanted.len() / 4;
        let distance = if have.len().abs_diff(wanted.len()) <= allowed {
            strsim::osa_distance(&have, &wanted)
        } else {
            usize::MAX
        };
        if distance <= allowed || stem(&have) == stem(&wanted) {
            scored.push((distance, candidate.to_owned()));
        }
    });
    scored.sort();
    scored.into_iter().map(|(_, name)| name).collect()
}
