//! What Linux tells of processes, and does for a guard.

use std::{
    io,
    os::unix::fs::{DirEntryExt, MetadataExt},
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getppid, getrlimit, setrlimit};

use super::table::{Process, Stamp};

const SHARED_MEMORY: &str = "/dev/shm";
const THREADS_FOR_A_PROCESS: u64 = 8;
const MIN_THREADS: u64 = 2048;

/// Orphans become this process's children, so neither `setsid` nor a double fork gets away.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(getpid()))?)
}

pub fn die_with(parent: Pid) -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if getppid() == Some(parent) {
        Ok(())
    } else {
        Err(io::ErrorKind::BrokenPipe.into())
    }
}

/// Keeps a fork loop small enough for the monitor to get its turn. The kernel counts all the
/// user's threads against this limit, so it starts from the machine's. It does not bind root.
pub fn cap_threads(processes: u64) {
    let room = processes.saturating_mul(THREADS_FOR_A_PROCESS);
    let cap = u64::from(rustix::system::sysinfo().procs).saturating_add(room.max(MIN_THREADS));
    let before = getrlimit(Resource::Nproc).current;
    let cap = Some(before.map_or(cap, |before| before.min(cap)));
    let limit = Rlimit {
        current: cap,
        maximum: cap,
    };
    let _ = setrlimit(Resource::Nproc, limit);
}

/// Only root may, whose fork loops [`cap_threads`] does not hold back.
pub fn favour_this_thread() {
    let _ = rustix::process::setpriority_process(None, -20);
}

pub fn list() -> impl Iterator<Item = (Pid, Stamp)> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        Some((id, Some(entry.ino())))
    })
}

/// It may hold the process's name, which may hold any byte.
fn proc_file(id: Pid, name: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{}/{name}", id.as_raw_pid())).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn read(id: Pid) -> Option<Process> {
    // `id (name) state parent group session …`
    let stat = proc_file(id, "stat")?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.splitn(5, ' ').collect();
    let field = |index: usize| Pid::from_raw(fields.get(index)?.parse::<i32>().ok()?.max(0));
    Some(Process {
        id,
        parent: field(1),
        session: field(3),
    })
}

/// In bytes. Pages of files on disk don't count, since the kernel can drop those.
struct Pages {
    anonymous: u64,
    shared_memory: u64,
}

impl Pages {
    /// Quick, but a page counts in full for each process that has it.
    fn resident(process: &Process) -> Option<Self> {
        Self::read(process.id, "status", ["RssAnon:", "VmSwap:", "RssShmem:"])
    }

    /// A page is divided among the processes that have it.
    fn proportional(process: &Process) -> Option<Self> {
        if borrows_memory(process) {
            return None;
        }
        let keys = ["Pss_Anon:", "SwapPss:", "Pss_Shmem:"];
        Self::read(process.id, "smaps_rollup", keys).or_else(|| Self::resident(process))
    }

    fn read(id: Pid, file: &str, [anonymous, swapped, shared]: [&str; 3]) -> Option<Self> {
        let text = proc_file(id, file)?;
        let bytes = |key| {
            let value = text.lines().find_map(|line| line.strip_prefix(key))?;
            Some(value.trim_end_matches("kB").trim().parse::<u64>().ok()? << 10)
        };
        Some(Self {
            anonymous: bytes(anonymous)? + bytes(swapped).unwrap_or(0),
            shared_memory: bytes(shared).unwrap_or(0),
        })
    }
}

/// Between `vfork` and `exec`, a process shows all of its parent's memory as its own.
#[allow(unsafe_code)]
fn borrows_memory(process: &Process) -> bool {
    const KCMP_VM: libc::c_int = 1;
    process.parent.is_some_and(|parent| {
        let (id, parent) = (process.id.as_raw_pid(), parent.as_raw_pid());
        // SAFETY: the call takes only numbers.
        unsafe { libc::syscall(libc::SYS_kcmp, id, parent, KCMP_VM, 0_usize, 0_usize) == 0 }
    })
}

/// The size of the files in the process's `/dev/shm`, if that is not the machine's.
fn private_shared_memory(process: &Process) -> Option<u64> {
    let theirs = format!("/proc/{}/root{SHARED_MEMORY}", process.id.as_raw_pid());
    let device = |path: &str| Some(std::fs::metadata(path).ok()?.dev());
    if device(&theirs)? == device(SHARED_MEMORY)? {
        return None;
    }
    let found = rustix::fs::statfs(theirs).ok()?;
    let used = found.f_blocks.saturating_sub(found.f_bfree) * u64::try_from(found.f_bsize).ok()?;
    (found.f_type == libc::TMPFS_MAGIC as rustix::fs::FsWord).then_some(used)
}

fn total(tree: &[Process], pages: fn(&Process) -> Option<Pages>) -> u64 {
    let (mut anonymous, mut mapped) = (0, 0);
    for pages in tree.iter().filter_map(pages) {
        anonymous += pages.anonymous;
        mapped += pages.shared_memory;
    }
    // What is mapped is mostly those same files.
    anonymous + mapped.max(tree.iter().find_map(private_shared_memory).unwrap_or(0))
}

pub fn memory_at_most(tree: &[Process]) -> u64 {
    total(tree, Pages::resident)
}

/// Counts each page once. Slow for a large tree.
pub fn memory(tree: &[Process]) -> u64 {
    if tree.len() == 1 {
        return memory_at_most(tree);
    }
    // The shares of the rest grow when a process exits in the middle of a pass.
    total(tree, Pages::proportional).min(total(tree, Pages::proportional))
}
