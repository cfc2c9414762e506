//! What macOS tells of processes. It does nothing for a guard, and caps each user's processes itself.
#![allow(unsafe_code)]

use std::io;

use rustix::process::Pid;

use super::table::{Process, Stamp};

/// For those that start between counting and listing.
const EXTRA_PLACES: usize = 256;

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn die_with(_parent: Pid) -> io::Result<()> {
    Ok(())
}

pub fn cap_threads(_processes: u64) {}

pub fn favour_this_thread() {}

pub fn list() -> impl Iterator<Item = (Pid, Stamp)> {
    // SAFETY: with no buffer it only counts.
    let count = unsafe { libc::proc_listallpids(std::ptr::null_mut(), 0) };
    let mut ids: Vec<libc::pid_t> = vec![0; usize::try_from(count).unwrap_or(0) + EXTRA_PLACES];
    let bytes = size_of_val(ids.as_slice()) as libc::c_int;
    // SAFETY: the size is the buffer's.
    unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), bytes) };
    ids.into_iter()
        .filter_map(|id| Some((Pid::from_raw(id)?, None)))
}

pub fn read(id: Pid) -> Option<Process> {
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    // SAFETY: all zeroes is a valid `proc_bsdinfo`, and the size is its own.
    let (info, written, session) = unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        let (id, buffer) = (id.as_raw_pid(), (&raw mut info).cast());
        let written = libc::proc_pidinfo(id, libc::PROC_PIDTBSDINFO, 0, buffer, size);
        (info, written, libc::getsid(id))
    };
    (written == size).then(|| Process {
        id,
        parent: Pid::from_raw(info.pbi_ppid.cast_signed()),
        session: Pid::from_raw(session.max(0)),
    })
}

/// What Activity Monitor shows. The kernel charges a shared page to one process.
fn footprint(process: &Process) -> u64 {
    // SAFETY: all zeroes is a valid `rusage_info_v2`, which is what this flavour fills.
    unsafe {
        let mut usage: libc::rusage_info_v2 = std::mem::zeroed();
        let id = process.id.as_raw_pid();
        libc::proc_pid_rusage(id, libc::RUSAGE_INFO_V2, (&raw mut usage).cast());
        usage.ri_phys_footprint
    }
}

pub fn memory(tree: &[Process]) -> u64 {
    tree.iter().map(footprint).sum()
}

pub use memory as memory_at_most;
