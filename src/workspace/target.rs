//! A real path that the policy has allowed.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use cap_std::fs::{Dir, Metadata};

use super::Fault;
use crate::platform::fs::{self, Kind};

/// It opens without following links, so a link swapped in after the check makes the open fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(PathBuf);

impl Target {
    pub(super) fn new(real: impl Into<PathBuf>) -> Self {
        Self(real.into())
    }

    pub fn real(&self) -> &Path {
        &self.0
    }

    /// `None` if nothing is there.
    pub fn kind(&self) -> io::Result<Option<Kind>> {
        match self.0.symlink_metadata() {
            Ok(found) => Ok(Some(Metadata::from_just_metadata(found).file_type().into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Looks before it opens, since opening a pipe or a device has effects of its own.
    pub(super) fn open_file(&self) -> Result<(File, Metadata), Fault> {
        match self.kind()? {
            Some(Kind::Folder) => return Err(Fault::IsFolder),
            Some(Kind::Special) => return Err(Fault::Special),
            _ => {}
        }
        let file = fs::open_file(&self.0)?;
        let metadata = Metadata::from_file(&file)?;
        if metadata.is_file() {
            Ok((file, metadata))
        } else {
            Err(Fault::Special)
        }
    }

    /// The folder that holds it, and its name there.
    pub fn in_parent(&self) -> io::Result<(Dir, &OsStr)> {
        let (folder, name) = self
            .0
            .parent()
            .zip(self.0.file_name())
            .ok_or(io::ErrorKind::InvalidInput)?;
        Ok((fs::open_dir(folder)?, name))
    }
}
