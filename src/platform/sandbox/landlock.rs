//! Turns a plan into a Landlock ruleset.
//!
//! Landlock's rights only add up, so a granted folder can't have a barred path inside it. Where
//! no mount covers such a path, the folder is split: each other entry gets the right instead.
//! Nothing new can then be made directly in that folder.

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, NetPort, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};

use super::Plan;

pub const SHARED_MEMORY: &str = "/dev/shm";
pub const TERMINALS: &str = "/dev/pts";

/// The first ABI that controls each.
pub const PORTS: i32 = 4;
pub const SCOPES: i32 = 6;
pub const UNIX_SOCKETS: i32 = 9;

const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

/// Zero or less without Landlock.
#[allow(unsafe_code)]
pub fn abi() -> i32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel takes a null attribute, and only returns a number.
    static VERSION: LazyLock<i32> = LazyLock::new(|| unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0_usize,
            ASK_VERSION,
        ) as i32
    });
    *VERSION
}

#[allow(unsafe_code)]
pub fn enter(ruleset: &OwnedFd) -> io::Result<()> {
    // SAFETY: the call takes a descriptor and flags, and touches no memory.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn ruleset(plan: &Plan) -> io::Result<OwnedFd> {
    descriptor(build(plan))
}

/// A second layer, which lets a command connect to every TCP port but one. That takes a rule for
/// each of the others, and some 60 ms.
pub fn all_ports_but(barred: u16) -> io::Result<OwnedFd> {
    let root = open_without_links(Path::new("/"))?;
    let build = || {
        // Any layer bars moves between folders, unless it allows them.
        let mut ruleset = Ruleset::default()
            .handle_access(AccessFs::Refer)?
            .handle_access(AccessNet::ConnectTcp)?
            .create()?
            .add_rule(PathBeneath::new(root, AccessFs::Refer))?;
        for port in (0..=u16::MAX).filter(|port| *port != barred) {
            (&mut ruleset).add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
        }
        Ok(ruleset)
    };
    descriptor(build())
}

fn descriptor(built: Result<RulesetCreated, RulesetError>) -> io::Result<OwnedFd> {
    let ruleset: Option<OwnedFd> = built.map_err(io::Error::other)?.into();
    ruleset.ok_or_else(|| io::Error::other("the kernel has no Landlock"))
}

fn build(plan: &Plan) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(plan.kernel.landlock_abi.min(UNIX_SOCKETS));
    let all = AccessFs::from_all(abi);
    let mut ruleset = Ruleset::default().handle_access(all)?;
    if plan.kernel.landlock_abi >= SCOPES {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let mut rules = Rules {
        ruleset: ruleset.create()?,
        abi,
        mounts: plan.kernel.namespaces,
    };

    let hidden: Vec<&Path> = plan.hidden.iter().map(PathBuf::as_path).collect();
    for path in plan.read.iter().chain(&plan.write) {
        rules.grant_around(path, AccessFs::from_read(abi), &hidden)?;
    }
    let unwritten: Vec<&Path> = plan
        .hidden
        .iter()
        .chain(&plan.frozen)
        .map(PathBuf::as_path)
        .collect();
    let write = AccessFs::from_write(abi)
        & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::ResolveUnix);
    for path in &plan.write {
        rules.grant_around(path, write, &unwritten)?;
    }
    // A mount either diverts the writes to each of these, or refuses them.
    let substituted = plan
        .substitutes
        .iter()
        .filter(|substitute| substitute.writable);
    let diverted = (plan.overlays.iter().map(|overlay| &overlay.lower))
        .chain(substituted.map(|substitute| &substitute.hidden));
    for path in diverted.filter(|_| plan.kernel.namespaces) {
        rules.grant(path, AccessFs::from_read(abi) | write)?;
    }
    for path in &plan.list {
        rules.grant(path, AccessFs::ReadDir.into())?;
    }
    for device in DEVICES {
        rules.grant(Path::new(device), all & !AccessFs::Execute)?;
    }
    for path in plan
        .temp
        .as_deref()
        .into_iter()
        .chain(rules.mounts.then_some(Path::new(SHARED_MEMORY)))
    {
        rules.grant(path, all)?;
    }
    if rules.mounts {
        for device in [TERMINALS, "/dev/ptmx", "/dev/tty"] {
            rules.grant(Path::new(device), all & !AccessFs::Execute)?;
        }
        for private in &plan.private {
            // A socket in one of the owner's folders below it may be a service's.
            let holds_others =
                (plan.read.iter().chain(&plan.write)).any(|path| path.starts_with(&private.place));
            let sockets = if holds_others {
                BitFlags::empty()
            } else {
                all & AccessFs::ResolveUnix
            };
            rules.grant(&private.place, AccessFs::from_read(abi) | write | sockets)?;
        }
    }
    // So that it can open its own terminal again, as `/dev/stderr`.
    if rustix::termios::isatty(io::stdin()) {
        let access = all & AccessFs::from_file(abi) & !AccessFs::Execute;
        (&mut rules.ruleset).add_rule(PathBeneath::new(io::stdin(), access))?;
        // `ttyname` looks for it there.
        rules.grant(Path::new("/dev"), AccessFs::ReadDir.into())?;
    }
    Ok(rules.ruleset)
}

struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
    /// Whether mounts already cover the barred files and folders that exist.
    mounts: bool,
}

impl Rules {
    fn grant_around(
        &mut self,
        path: &Path,
        access: BitFlags<AccessFs>,
        barred: &[&Path],
    ) -> Result<(), RulesetError> {
        let inside: Vec<&Path> = barred
            .iter()
            .copied()
            .filter(|barred| barred.starts_with(path))
            .collect();
        if inside.contains(&path) {
            return Ok(());
        }
        let covered = |barred: &&Path| self.mounts && barred.symlink_metadata().is_ok();
        if inside.iter().all(covered) {
            return self.grant(path, access);
        }
        // The right to list reaches all the way down, so it waits for a cover over each folder.
        if self.mounts || !inside.iter().any(|barred| barred.is_dir()) {
            self.grant(path, access & AccessFs::ReadDir)?;
        }
        let mut entries = path.read_dir().into_iter().flatten().flatten();
        entries.try_for_each(|entry| self.grant_around(&entry.path(), access, &inside))
    }

    /// A path that is missing, or has become a link since it was checked, gets nothing.
    fn grant(&mut self, path: &Path, mut access: BitFlags<AccessFs>) -> Result<(), RulesetError> {
        let Ok(file) = open_without_links(path) else {
            return Ok(());
        };
        if !rustix::fs::fstat(&file)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
        {
            access &= AccessFs::from_file(self.abi);
        }
        if !access.is_empty() {
            (&mut self.ruleset).add_rule(PathBeneath::new(file, access))?;
        }
        Ok(())
    }
}

pub fn open_without_links(path: &Path) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat2(
        CWD,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        ResolveFlags::NO_SYMLINKS,
    )
}
