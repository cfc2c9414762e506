//! A scratch machine with an installed copy of the binary, and a stand-in for systemd.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Output, World, program};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct Machine {
    pub world: World,
    pub binary: PathBuf,
}

impl Machine {
    pub async fn new() -> Self {
        let world = World::new();
        let standin = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/install/systemd.py");
        for name in ["systemctl", "loginctl", "journalctl"] {
            std::os::unix::fs::symlink(&standin, world.bin.join(name)).unwrap();
        }
        let binary = world.dir.join("my 100% tools/bin/edgeward");
        // Not from this process: a file that a thread has open while another forks can't be run.
        let mut install = world.program(program("install"));
        install.args(["-D", env!("CARGO_BIN_EXE_edgeward")]);
        Output::of(install.arg(&binary)).await.ok();
        Self { world, binary }
    }

    /// With a healthy service that shares `shared`.
    pub async fn with_service() -> Self {
        let machine = Self::new().await;
        let install = ["service", "install", "--local", "--root", "shared"];
        machine.run(&install).await.ok();
        machine
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        Output::of(self.world.program(&self.binary).args(args)).await
    }

    pub async fn json(&self, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).await.json()
    }

    pub fn on_a_terminal(&self, args: &[&str]) -> tokio::process::Command {
        let words = [&[self.binary.to_str().unwrap()], args].concat();
        let mut script = self.world.program(program("script"));
        script.args(["-qec", &shlex::try_join(words).unwrap(), "/dev/null"]);
        script.env("TERM", "xterm");
        script
    }

    pub fn unit(&self) -> PathBuf {
        self.world
            .home
            .join(".config/systemd/user/edgeward.service")
    }

    pub fn journal(&self) -> String {
        std::fs::read_to_string(self.world.bin.join("journal")).unwrap()
    }

    /// The version of the installed binary, and that of the running instance.
    pub async fn versions(&self) -> (String, Value) {
        let installed = self.run(&["--version"]).await.ok();
        (
            installed.trim().replace("edgeward ", ""),
            self.world.json(&["status"]).await["version"].take(),
        )
    }
}

/// The stand-in's process is not a child of the test.
impl Drop for Machine {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process};
        let Ok(pid) = std::fs::read_to_string(self.world.bin.join("pid")) else {
            return;
        };
        let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if String::from_utf8_lossy(&environment).contains(self.world.bin.to_str().unwrap()) {
            let _ = kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL);
        }
        if std::thread::panicking() {
            eprintln!("--- journal:\n{}", self.journal());
        }
    }
}

/// The real `systemd-analyze`, which only warns of a setting that it can't read.
pub async fn assert_systemd_accepts(verify: &mut tokio::process::Command) {
    let output = Output::of(verify).await;
    let about_ours = output
        .stderr
        .lines()
        .filter(|line| line.contains("edgeward"));
    assert_eq!(about_ours.collect::<Vec<_>>(), [""; 0]);
    output.ok();
}
