//! Refuses the system calls that lead around Landlock.

use std::{collections::BTreeMap, io};

use seccompiler::{
    BackendError, BpfProgram, SeccompAction,
    SeccompCmpArgLen::{Dword, Qword},
    SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule, TargetArch, sock_filter,
};

use super::{Plan, landlock};

const ALWAYS_REFUSED: [libc::c_long; 12] = [
    // Its operations pass no filter.
    libc::SYS_io_uring_setup,
    // The kernel's own credential store.
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    // Ways to what lies under a mount.
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_open_by_handle_at,
    libc::SYS_setns,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
];

pub fn architecture() -> Option<TargetArch> {
    std::env::consts::ARCH.try_into().ok()
}

pub fn enter(plan: &Plan) -> io::Result<()> {
    let mut families = Vec::new();
    if plan.has_internet_sockets() {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    // Before this ABI, a command with a Unix socket could reach Docker or the user's D-Bus.
    if plan.temp.is_some() && plan.kernel.landlock_abi >= landlock::UNIX_SOCKETS {
        families.push(libc::AF_UNIX);
    }
    let filter = compile(&families).map_err(io::Error::other)?;
    seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())
}

fn compile(families: &[i32]) -> Result<BpfProgram, BackendError> {
    let test = |argument, comparison, value: i32| {
        SeccompCondition::new(argument, Dword, comparison, value as u64)
    };
    let when =
        |argument, comparison, value| SeccompRule::new(vec![test(argument, comparison, value)?]);
    // A call with no rules is refused whatever its arguments.
    let mut refused: BTreeMap<_, _> = ALWAYS_REFUSED
        .into_iter()
        .map(|call| (call, Vec::new()))
        .collect();

    // Landlock lets a command lower the limits of the user's other processes, which can end them.
    let sets_limit = SeccompCondition::new(2, Qword, SeccompCmpOp::Ne, 0)?;
    let of_another = SeccompRule::new(vec![test(0, SeccompCmpOp::Ne, 0)?, sets_limit])?;
    refused.insert(libc::SYS_prlimit64, vec![of_another]);

    // The same goes for their priority, which their user can't raise again. 0 names the caller.
    for call in [
        libc::SYS_sched_setscheduler,
        libc::SYS_sched_setparam,
        libc::SYS_sched_setattr,
    ] {
        refused.insert(call, vec![when(0, SeccompCmpOp::Ne, 0)?]);
    }
    // These two take a process, a group or a user, and each has its own number for the first.
    for (call, process) in [(libc::SYS_setpriority, 0), (libc::SYS_ioprio_set, 1)] {
        let of_several = when(0, SeccompCmpOp::Ne, process)?;
        refused.insert(call, vec![of_several, when(1, SeccompCmpOp::Ne, 0)?]);
    }

    let mut sockets = Vec::new();
    if !families.is_empty() {
        let other_family = families
            .iter()
            .map(|family| test(0, SeccompCmpOp::Ne, *family));
        sockets.push(SeccompRule::new(other_family.collect::<Result<_, _>>()?)?);
        // Landlock's port rules see neither Multipath TCP and its kin, nor Fast Open.
        sockets.push(when(2, SeccompCmpOp::Ge, 256)?);
        let fast_open = libc::MSG_FASTOPEN;
        for (call, flags) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            refused.insert(
                call,
                vec![when(
                    flags,
                    SeccompCmpOp::MaskedEq(fast_open as u64),
                    fast_open,
                )?],
            );
        }
    }
    refused.insert(libc::SYS_socket, sockets);
    if !families.contains(&libc::AF_UNIX) {
        // One end of a datagram pair can send to any socket on the machine.
        let kinds = [libc::SOCK_DGRAM, libc::SOCK_RAW]
            .map(|kind| when(1, SeccompCmpOp::MaskedEq(0xf), kind));
        refused.insert(
            libc::SYS_socketpair,
            kinds.into_iter().collect::<Result<_, _>>()?,
        );
    }

    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EPERM as u32),
        architecture,
    )?;
    Ok(refuse_x32()
        .into_iter()
        .chain(BpfProgram::try_from(filter)?)
        .collect())
}

/// x86-64 has every call a second time, under a number with bit 30 set.
fn refuse_x32() -> [sock_filter; 3] {
    let step = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 1 << 30),
        step(
            libc::BPF_RET | libc::BPF_K,
            0,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        ),
    ]
}
