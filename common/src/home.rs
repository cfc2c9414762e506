//! Paths that people type from their home folder.

use std::path::{Path, PathBuf};

/// Replaces a leading `~`, or `$HOME` as people write it in `.env` files.
pub fn expand_home(path: &Path, home: &Path) -> PathBuf {
    ["~", "$HOME", "${HOME}"]
        .iter()
        .find_map(|name| path.strip_prefix(name).ok())
        .map_or_else(
            || path.to_owned(),
            |rest| home.components().chain(rest.components()).collect(),
        )
}
