//! Follows the links in a path, remembering each, and allowing its end to be missing.

use std::{
    ffi::{OsStr, OsString},
    io,
    path::{Component, Path, PathBuf},
};

use super::{Fault, comparable, listing::entries};
use crate::platform::fs;

const MAX_LINKS: usize = 40;

#[derive(Debug, Default)]
pub struct Followed {
    pub real: PathBuf,
    /// The real path of each link on the way.
    pub links: Vec<PathBuf>,
    /// How many names at the end of `real` do not exist.
    pub missing: usize,
    /// What stopped the search. It is told only once `real` is known to be the caller's business.
    pub fault: Option<Fault>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LastLink {
    Follow,
    Keep,
}

pub fn follow(absolute: &Path, last: LastLink) -> Followed {
    if fs::is_surely_real(absolute) {
        return Followed {
            real: absolute.components().collect(),
            ..Followed::default()
        };
    }
    follow_from(Path::new(""), absolute, last)
}

/// Does not look at the real path `start` again.
pub fn follow_from(start: &Path, path: &Path, last: LastLink) -> Followed {
    let mut followed = Followed {
        real: start.to_owned(),
        ..Followed::default()
    };
    followed.descend(path, last);
    // A link that is kept must stay as it is, so the respelling stops short of it.
    let kept = followed.missing.max(usize::from(last == LastLink::Keep));
    if let Some(existing) = followed.real.ancestors().nth(kept) {
        let mut real = fs::true_spelling(existing.to_owned());
        real.extend(followed.real.iter().skip(existing.iter().count()));
        followed.real = real;
    }
    followed
}

impl Followed {
    fn descend(&mut self, path: &Path, last: LastLink) {
        let mut parts = path.components().peekable();
        while let Some(part) = parts.next() {
            match part {
                Component::Prefix(_) | Component::RootDir => self.real.push(part),
                Component::CurDir => {}
                Component::ParentDir => {
                    self.real.pop();
                    self.missing = self.missing.saturating_sub(1);
                }
                Component::Normal(name) if parts.peek().is_none() => self.enter(name, last),
                Component::Normal(name) => self.enter(name, LastLink::Follow),
            }
        }
    }

    fn enter(&mut self, name: &OsStr, last: LastLink) {
        self.real.push(name);
        if self.missing > 0 {
            self.missing += 1;
            return;
        }
        match self.link_here(name) {
            Ok(Some(destination)) if last == LastLink::Follow => {
                self.links.push(self.real.clone());
                self.real.pop();
                self.descend(dunce::simplified(&destination), LastLink::Follow);
            }
            Ok(_) => {}
            Err(fault) => {
                self.missing = 1;
                if !matches!(&fault, Fault::Io(error) if error.kind() == io::ErrorKind::NotFound) {
                    self.fault.get_or_insert(fault);
                }
            }
        }
    }

    fn link_here(&mut self, name: &OsStr) -> Result<Option<PathBuf>, Fault> {
        let found = match self.real.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let respelled =
                    other_spelling(self.real.parent().unwrap_or(&self.real), name)?.ok_or(error)?;
                self.real.set_file_name(respelled);
                self.real.symlink_metadata()?
            }
            found => found?,
        };
        if found.is_symlink() && self.links.len() >= MAX_LINKS {
            return Err(Fault::Malformed("its symlinks form a loop"));
        }
        Ok(found
            .is_symlink()
            .then(|| self.real.read_link())
            .transpose()?)
    }
}

fn other_spelling(folder: &Path, name: &OsStr) -> Result<Option<OsString>, Fault> {
    let has_only_one = |byte: &u8| byte.is_ascii_graphic() && !b"'\\".contains(byte);
    if name.as_encoded_bytes().iter().all(has_only_one) {
        return Ok(None);
    }
    let wanted = comparable(name);
    let names = entries(folder).map(|entry| entry.file_name());
    let mut fitting = names.filter(|name| comparable(name) == wanted);
    match (fitting.next(), fitting.next()) {
        (only, None) => Ok(only),
        _ => Err(Fault::Ambiguous),
    }
}
