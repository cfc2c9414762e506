//! What was read from a path, kept within a memory bound for as long as its stamp stays the same.

use std::{collections::HashMap, ffi::OsStr, path::Path, sync::Arc};

use parking_lot::Mutex;

use crate::platform::fs::{self, Stamp};

/// The map's slot, the `Arc` and the allocator's headers.
const OVERHEAD: usize = 256;

pub struct Cache<T> {
    max_bytes: usize,
    state: Mutex<State<T>>,
}

struct State<T> {
    entries: HashMap<Box<OsStr>, Entry<T>>,
    bytes: usize,
    /// The last walk that made room.
    swept_by: u64,
}

struct Entry<T> {
    value: Arc<T>,
    stamp: Stamp,
    bytes: usize,
    used_by: u64,
}

impl<T> Cache<T> {
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            state: Mutex::new(State {
                entries: HashMap::new(),
                bytes: 0,
                swept_by: 0,
            }),
        }
    }

    /// Looks at the path every time, so the answer is never stale.
    pub fn get(&self, path: &Path, walk: u64) -> Option<Arc<T>> {
        let (value, stamp) = {
            let mut state = self.state.lock();
            let entry = state.entries.get_mut(path.as_os_str())?;
            entry.used_by = walk;
            (Arc::clone(&entry.value), entry.stamp)
        };
        (Stamp::of(&fs::stat(path).ok()?) == stamp).then_some(value)
    }

    /// `stamp` must have settled before `value` was read. When the cache is full, what neither this walk
    /// nor the last has used goes. So a tree too large to fit keeps one part, and does not churn.
    pub fn keep(&self, path: &Path, stamp: Stamp, value: Arc<T>, bytes: usize, walk: u64) {
        let bytes = bytes + path.as_os_str().len() + OVERHEAD;
        let state = &mut *self.state.lock();
        if let Some(old) = state.entries.remove(path.as_os_str()) {
            state.bytes -= old.bytes;
        }
        if state.bytes + bytes > self.max_bytes && state.swept_by < walk {
            state.swept_by = walk;
            state.entries.retain(|_, entry| entry.used_by + 1 >= walk);
            state.bytes = state.entries.values().map(|entry| entry.bytes).sum();
        }
        if state.bytes + bytes <= self.max_bytes {
            state.bytes += bytes;
            state.entries.insert(
                path.as_os_str().into(),
                Entry {
                    value,
                    stamp,
                    bytes,
                    used_by: walk,
                },
            );
        }
    }

    pub fn clear(&self) {
        let mut state = self.state.lock();
        state.entries = HashMap::new();
        state.bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_within_its_bound_and_makes_room_for_a_new_tree() {
        let scratch = tempfile::tempdir().unwrap();
        let paths: Vec<_> = (0..6).map(|n| scratch.path().join(n.to_string())).collect();
        let cache = Cache::new(35_000);
        let visit = |paths: &[std::path::PathBuf], walk| {
            let missed = paths.iter().filter(|path| cache.get(path, walk).is_none());
            let keep = |path: &&std::path::PathBuf| {
                std::fs::create_dir_all(path).unwrap();
                cache.keep(
                    path,
                    Stamp::of(&fs::stat(path).unwrap()),
                    Arc::new(()),
                    10_000,
                    walk,
                );
            };
            missed.inspect(keep).count()
        };
        assert_eq!(
            [visit(&paths, 1), visit(&paths, 2), visit(&paths, 3)],
            [6, 3, 3]
        );
        assert_eq!(
            [
                visit(&paths[3..], 4),
                visit(&paths[3..], 5),
                visit(&paths[3..], 6)
            ],
            [3, 3, 0]
        );
    }
}
