//! Tells, with no look at a folder, that nothing in it has changed. Only Linux can.
//!
//! A watch ends with its first event, which the kernel queues before the change returns. So it
//! costs a build nothing, and needs no thread. It misses a write through a hard link elsewhere.

#[cfg(target_os = "linux")]
pub use linux::Watcher;

/// Of one folder, until something happens there.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub struct Watch {
    epoch: u32,
    number: i32,
}

#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub struct Watcher {}

#[cfg(not(target_os = "linux"))]
impl Watcher {
    pub fn catch_up(&mut self) {}

    pub fn watch(&self, _dir: &cap_std::fs::Dir) -> Option<Watch> {
        None
    }

    pub fn is_quiet(&self, _watch: Watch) -> bool {
        false
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::{
        collections::HashSet,
        os::fd::{AsRawFd, OwnedFd},
        sync::LazyLock,
    };

    use cap_std::fs::Dir;
    use parking_lot::RwLock;
    use rustix::{
        fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        io::Errno,
    };

    use super::Watch;

    /// A quarter of the account's, since its editors and dev servers need theirs.
    static MAX_WATCHES: LazyLock<usize> = LazyLock::new(|| {
        let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches");
        limit.map_or(0, |limit| limit.trim().parse().unwrap_or(0) / 4)
    });
    /// Closing tells of what was written through a mapping.
    const EVENTS: WatchFlags = WatchFlags::MODIFY
        .union(WatchFlags::CLOSE_WRITE)
        .union(WatchFlags::ATTRIB)
        .union(WatchFlags::CREATE)
        .union(WatchFlags::DELETE)
        .union(WatchFlags::MOVE)
        .union(WatchFlags::DELETE_SELF)
        .union(WatchFlags::MOVE_SELF)
        .union(WatchFlags::ONESHOT);

    #[derive(Default)]
    pub struct Watcher {
        queue: Option<OwnedFd>,
        epoch: u32,
        quiet: RwLock<HashSet<i32>>,
        /// A mount changes what a path leads to, and is no event.
        mounts: Vec<u8>,
    }

    impl Watcher {
        /// Learns of all that has happened until now.
        pub fn catch_up(&mut self) {
            let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
            if mounts != self.mounts || self.drain().is_none() {
                *self = Self {
                    queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok(),
                    epoch: self.epoch.wrapping_add(1),
                    quiet: RwLock::default(),
                    mounts,
                };
            }
        }

        /// `None` if an event may have been lost.
        fn drain(&mut self) -> Option<()> {
            let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
            let mut events = inotify::Reader::new(self.queue.as_ref()?, &mut buffer);
            loop {
                match events.next() {
                    Ok(event) if !event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                        self.quiet.get_mut().remove(&event.wd());
                    }
                    Err(Errno::AGAIN) => return Some(()),
                    _ => return None,
                }
            }
        }

        /// Look at the folder only after this.
        pub fn watch(&self, dir: &Dir) -> Option<Watch> {
            if self.quiet.read().len() >= *MAX_WATCHES || !super::super::is_dependable(dir) {
                return None;
            }
            let path = format!("/proc/self/fd/{}", dir.as_raw_fd());
            let number = inotify::add_watch(self.queue.as_ref()?, path, EVENTS).ok()?;
            self.quiet.write().insert(number);
            Some(Watch {
                epoch: self.epoch,
                number,
            })
        }

        /// As of the last [`Self::catch_up`].
        pub fn is_quiet(&self, watch: Watch) -> bool {
            watch.epoch == self.epoch && self.quiet.read().contains(&watch.number)
        }
    }
}
