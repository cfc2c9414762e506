//! `--system`, with a real account, in a mount namespace where `/etc` and the rest are scratch.
//! It takes root, so `tests/run` leaves it out for others, and says so.

use std::{os::unix::fs::MetadataExt, path::PathBuf};

use serde_json::json;
use tokio::process::Command;

use super::{
    machine::{Machine, VERSION, assert_systemd_accepts},
    releases::{Releases, newer_version},
};
use crate::support::{Mcp, Output, Process, assert_has, program};

const SCRATCH_MOUNTS: &str = r#"
    set -e
    mkdir layers && mount -t tmpfs none layers && mkdir layers/upper layers/work
    mount -t overlay none -o "lowerdir=/etc,upperdir=$PWD/layers/upper,workdir=$PWD/layers/work" /etc
    for folder in /var/lib /var/log /usr/local/bin /usr/local/lib; do
      mount -t tmpfs -o mode=755 none $folder
    done
    echo "person:x:4321:4321::$HOME:/bin/sh" >>/etc/passwd
    echo mounted
    exec /bin/sleep 1000
"#;
const INSTALLED: &str = "/usr/local/bin/edgeward";

struct System {
    machine: Machine,
    namespace: Process,
}

impl System {
    async fn new(machine: Machine) -> Self {
        let world = &machine.world;
        for name in ["getent", "install", "setpriv", "useradd"] {
            std::os::unix::fs::symlink(program(name), world.bin.join(name)).unwrap();
        }
        let mut unshare = world.program(program("unshare"));
        unshare.args([
            "--mount",
            "--propagation=private",
            "/bin/sh",
            "-c",
            SCRATCH_MOUNTS,
        ]);
        let namespace = Process::spawn(unshare.env("PATH", "/usr/bin:/bin"));
        namespace.printed("mounted").await;
        Self { machine, namespace }
    }

    /// As `sudo` would run it.
    fn as_root(&self, command: impl AsRef<std::ffi::OsStr>) -> Command {
        let world = &self.machine.world;
        let mut nsenter = world.program(program("nsenter"));
        nsenter
            .args(["--mount", "--target", &self.namespace.pid.to_string()])
            .arg(command)
            .env("HOME", world.dir.join("root"))
            .env("SUDO_USER", "person");
        nsenter
    }

    async fn run(&self, args: &[&str]) -> Output {
        Output::of(self.as_root(INSTALLED).args(args)).await
    }

    fn path(&self, inside: &str) -> PathBuf {
        format!("/proc/{}/root{inside}", self.namespace.pid).into()
    }
}

#[tokio::test]
async fn from_install_to_purge() {
    use std::os::unix::fs::PermissionsExt;
    let mut machine = Machine::new().await;
    let releases = Releases::start(&mut machine.world).await;
    releases.publish_newer_build(&machine.world).await;
    machine.world.write("hello.txt", "hello\n");
    machine.world.start_local().await.stop().await;
    let system = System::new(machine).await;
    let Machine { world, binary } = &system.machine;
    let install = async || {
        Output::of(
            system
                .as_root(binary)
                .args(["service", "install", "--system"]),
        )
        .await
    };
    let let_others_in =
        |mode| std::fs::set_permissions(&world.dir, PermissionsExt::from_mode(mode)).unwrap();

    let_others_in(0o700);
    assert_has(&install().await.failed(1), "give its account access");
    let_others_in(0o755);
    assert_has(&install().await.ok(), "as the account edgeward");

    let status = system.run(&["service", "status", "--json"]).await.json();
    let process = std::fs::metadata(format!("/proc/{}", status["health"]["pid"])).unwrap();
    let state = system.path("/var/lib/edgeward/.edgeward");
    assert_ne!(process.uid(), 0);
    for entry in state.read_dir().unwrap() {
        assert_eq!(entry.unwrap().metadata().unwrap().uid(), process.uid());
    }
    let mut token = system.as_root(program("setpriv"));
    token.args([
        "--reuid=edgeward",
        "--regid=edgeward",
        "--init-groups",
        INSTALLED,
    ]);
    token
        .args(["token", "create", "tester"])
        .env("HOME", "/var/lib/edgeward");
    let client = Mcp::new(&world.gate(), Output::of(&mut token).await.ok().trim());
    let read = async || {
        client
            .ok("read_text_file", json!({"path": "hello.txt"}))
            .await
    };
    assert_eq!(read().await, "hello\n");
    let mut verify = system.as_root(program("systemd-analyze"));
    assert_systemd_accepts(verify.args(["verify", "/etc/systemd/system/edgeward.service"])).await;

    system.run(&releases.arguments()).await.ok();
    let status = system.run(&["service", "status", "--json"]).await.json();
    assert_eq!(status["health"]["version"], newer_version());
    assert_eq!(read().await, "hello\n");

    system.run(&["uninstall", "--yes", "--purge"]).await.ok();
    for gone in [
        INSTALLED,
        "/usr/local/lib/edgeward",
        "/etc/systemd/system/edgeward.service",
    ] {
        assert!(!system.path(gone).exists(), "{gone}");
    }
    assert!(!state.exists() && !world.dir.join("root").exists());
    assert!(world.state_dir().exists() && world.shared.join("hello.txt").exists());
}

/// About a user's service, but only root can do what `setcap` does.
#[tokio::test]
async fn an_update_does_not_take_port_443_from_a_running_service() {
    let mut machine = Machine::with_service().await;
    let releases = Releases::start(&mut machine.world).await;
    releases.publish_newer_build(&machine.world).await;
    let net_bind_service = [0x0200_0001_u32, 1 << 10, 0, 0, 0].map(u32::to_le_bytes);
    rustix::fs::setxattr(
        &machine.binary,
        "security.capability",
        net_bind_service.as_flattened(),
        rustix::fs::XattrFlags::empty(),
    )
    .unwrap();

    let refusal = releases.update(&machine, &[]).await.failed(1);
    assert_has(&refusal, "nothing was changed");
    assert_eq!(machine.versions().await, (VERSION.into(), VERSION.into()));

    machine.run(&["service", "uninstall"]).await.ok();
    assert_has(&releases.update(&machine, &[]).await.ok(), "sudo setcap");
    machine.run(&["service", "install"]).await.ok();
    assert_eq!(machine.versions().await.1, newer_version());
}
