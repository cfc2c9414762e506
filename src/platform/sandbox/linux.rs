//! Puts Linux's three mechanisms together.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io,
    os::fd::OwnedFd,
    path::Path,
    sync::LazyLock,
};

use edgeward_common::process::{own_program, unguarded};
use parking_lot::Mutex;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{Network, Plan, Shortfall, landlock, namespaces, seccomp};

/// The first argument with which the binary runs [`try_namespaces`].
pub const TRIAL_ARGUMENT: &str = "__try-namespaces";
/// Root keeps these, so that it can work in a shared folder that belongs to another user.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER);

/// The rules that bar a port, made once. Blocks.
///
/// Whoever holds the descriptor can add a rule to it, so no command may inherit it.
pub fn port_rules(barred: u16) -> io::Result<OwnedFd> {
    static MADE: Mutex<BTreeMap<u16, OwnedFd>> = Mutex::new(BTreeMap::new());
    match MADE.lock().entry(barred) {
        Entry::Occupied(made) => made.get().try_clone(),
        Entry::Vacant(place) => place.insert(landlock::all_ports_but(barred)?).try_clone(),
    }
}

/// Confines this process, which must have one thread. `ports` are the plan's [`port_rules`], if
/// they have been made.
pub fn confine(plan: &Plan, ports: Option<OwnedFd>, cwd: &Path) -> io::Result<()> {
    if plan.kernel.namespaces {
        namespaces::enter(plan)?;
        // The old working folder still refers to the mounts underneath.
        std::env::set_current_dir(cwd)?;
    }
    let ports = |barred| ports.map_or_else(|| landlock::all_ports_but(barred), Ok);
    let (ruleset, ports) = (
        landlock::ruleset(plan)?,
        plan.barred_port().map(ports).transpose()?,
    );
    rustix::thread::set_no_new_privs(true)?;
    let kept = rustix::thread::capabilities(None)?.permitted & KEPT_CAPABILITIES;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    rustix::thread::set_capabilities(None, sets)?;
    landlock::enter(&ruleset)?;
    // Last, since each layer copies the rules of those before it.
    ports.iter().try_for_each(landlock::enter)?;
    seccomp::enter(plan)
}

/// Uses each kind of mount once, on this process, which can't be used for anything afterwards.
pub fn try_namespaces() -> io::Result<()> {
    let plan = Plan {
        write: vec!["/etc".into()],
        hidden: vec!["/etc/passwd".into(), "/usr".into()],
        ..Plan::default()
    };
    namespaces::enter(&plan)
}

/// Ubuntu lets `unshare` succeed and fails what follows, so only a trial tells.
fn namespaces_work() -> bool {
    static WORK: LazyLock<bool> = LazyLock::new(|| {
        let trial = own_program().and_then(|own| unguarded(own).arg(TRIAL_ARGUMENT).output());
        trial.is_ok_and(|trial| trial.status.success())
    });
    *WORK
}

pub(super) fn missing() -> Option<&'static str> {
    if landlock::abi() < 1 {
        Some(
            "this kernel has no Landlock (it needs Linux 5.13, with `landlock` among its security modules)",
        )
    } else {
        seccomp::architecture()
            .is_none()
            .then_some("edgeward has no seccomp filter for this processor")
    }
}

pub(super) fn shortfall() -> Option<Shortfall> {
    if let Some(why) = missing() {
        let remedy = "Run edgeward on Linux 5.13 or later, on x86-64, ARM64 or RISC-V, with `landlock` in the kernel's `lsm=` list.";
        return Some(Shortfall {
            why,
            remedy: remedy.to_owned(),
        });
    }
    (!namespaces_work()).then(|| Shortfall {
        why: "edgeward may not make namespaces here, which it needs to hide secrets and guard `.git`",
        remedy: way_to_namespaces(),
    })
}

fn way_to_namespaces() -> String {
    let is = |setting: &str, value: &str| {
        std::fs::read_to_string(Path::new("/proc/sys").join(setting.replace('.', "/")))
            .is_ok_and(|found| found.trim() == value)
    };
    if is("kernel.apparmor_restrict_unprivileged_userns", "1")
        && let Ok(program) = std::env::current_exe()
    {
        return format!(
            "Give it an AppArmor profile with this line, and restart edgeward:\n{}",
            apparmor_step(&program)
        );
    }
    let switches = [
        ("kernel.unprivileged_userns_clone", "1"),
        ("user.max_user_namespaces", "15000"),
        ("user.max_mnt_namespaces", "15000"),
    ];
    let off: Vec<String> = switches
        .into_iter()
        .filter(|(setting, _)| is(setting, "0"))
        .map(|(setting, value)| format!("{setting}={value}"))
        .collect();
    if off.is_empty() {
        return "Allow them in whatever confines edgeward, and restart it. For a container, start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`; for a systemd unit, remove `RestrictNamespaces`.".to_owned();
    }
    format!(
        "Turn them on with this line, and restart edgeward:\nprintf '%s\\n' {} | sudo tee /etc/sysctl.d/60-edgeward.conf && sudo sysctl --system",
        off.join(" ")
    )
}

/// One shell line. The exemption goes by the program's path.
fn apparmor_step(program: &Path) -> String {
    const FILE: &str = "/etc/apparmor.d/edgeward";
    // `?` stands for any one byte, so nothing in the path can end a quote or act as a pattern.
    let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+ ".contains(byte);
    let path: String = (program.as_os_str().as_encoded_bytes().iter())
        .map(|byte| if plain(byte) { *byte as char } else { '?' })
        .collect();
    format!(
        "echo 'abi <abi/4.0>, profile edgeward \"{path}\" flags=(unconfined) {{ userns, }}' | sudo tee {FILE} && sudo apparmor_parser -r {FILE}"
    )
}

pub(super) fn describe(abi: i32) -> (String, Vec<&'static str>) {
    let gaps = [
        (
            abi < landlock::PORTS,
            "a command with network can connect to the owner's port, though not sign in",
        ),
        (
            abi < landlock::SCOPES,
            "a command can signal your other processes",
        ),
    ];
    let open = gaps
        .into_iter()
        .filter_map(|(open, gap)| open.then_some(gap));
    (
        format!("Landlock ABI {abi}, seccomp, namespaces"),
        open.collect(),
    )
}

impl Plan {
    /// None also where the kernel can't bar one.
    pub fn barred_port(&self) -> Option<u16> {
        match self.network {
            Network::AllButPort(port) if self.kernel.landlock_abi >= landlock::PORTS => Some(port),
            _ => None,
        }
    }

    /// A namespace gives a command without network a loopback of its own, which tests often need.
    pub(super) fn has_internet_sockets(&self) -> bool {
        self.network != Network::None || self.kernel.namespaces
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_kernel_reports_what_it_lets_through() {
        assert_eq!([9, 4, 2].map(|abi| describe(abi).1.len()), [0, 1, 2]);
    }

    #[test]
    fn a_path_stays_text_in_the_apparmor_step() {
        let step = apparmor_step(Path::new("/home/o'b \"é\"/*/edgeward"));
        assert!(step.contains(r#" "/home/o?b ????/?/edgeward" "#), "{step}");
    }
}
