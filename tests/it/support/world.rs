//! One scratch machine: a home folder, a shared folder, an empty `PATH` and a network of its own.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use serde_json::Value;
use tokio::process::Command;

use super::{Mcp, Output, Process, User, eventually, free_port, isolate};

pub struct World {
    /// Holds the folders below, and is the working folder of every command.
    pub dir: PathBuf,
    pub home: PathBuf,
    /// Shared by [`World::serve`].
    pub shared: PathBuf,
    /// All of `PATH`. Stand-ins go here.
    pub bin: PathBuf,
    pub gate_port: u16,
    pub panel_port: u16,
    /// Runs every [`World::command`].
    pub user: User,
    env: BTreeMap<String, OsString>,
    _scratch: tempfile::TempDir,
}

impl World {
    /// Call it first in a `#[tokio::test]`, before anything opens a socket or starts a thread.
    pub fn new() -> Self {
        Self::of(User::Root)
    }

    pub fn of(user: User) -> Self {
        isolate::enter_own_network();
        let scratch = tempfile::Builder::new()
            .prefix("edgeward")
            .tempdir()
            .unwrap();
        let dir = dunce::canonicalize(scratch.path()).unwrap();
        let [home, shared, bin] = ["home", "shared", "bin"].map(|name| dir.join(name));
        [&home, &shared, &bin]
            .iter()
            .for_each(|folder| std::fs::create_dir(folder).unwrap());
        let (gate_port, panel_port) = (free_port(), free_port());
        let env = [
            ("HOME", home.clone().into()),
            ("USERPROFILE", home.clone().into()),
            ("PATH", bin.clone().into()),
            ("EDGEWARD_PROGRAM_DIRS", "".into()),
            (
                "PROBE_RESOLVERS",
                format!("127.0.0.1:{}", free_port()).into(),
            ),
            ("GATEKEEPER_PORT", gate_port.to_string().into()),
            ("PANEL_PORT", panel_port.to_string().into()),
        ];
        let system = ["COMSPEC", "PATHEXT", "SYSTEMROOT"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let env = env
            .into_iter()
            .chain(system)
            .map(|(name, value)| (name.to_owned(), value))
            .collect();
        Self {
            dir,
            home,
            shared,
            bin,
            gate_port,
            panel_port,
            user,
            env,
            _scratch: scratch,
        }
    }

    /// For every command from now on.
    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(name);
        self
    }

    /// Puts the real `PATH` after `bin`. A real tunnel may be on it, so start only with `--local`.
    pub fn with_system_programs(&mut self) -> &mut Self {
        let system = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(
            [self.bin.clone()]
                .into_iter()
                .chain(std::env::split_paths(&system)),
        );
        self.set("PATH", path.unwrap())
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.join(".edgeward")
    }

    pub fn store(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.state_dir().join("store.db")).unwrap()
    }

    /// Writes a file and its folders. A relative path is taken from `shared`.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.shared.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn write_config(&self, text: &str) {
        self.write(self.state_dir().join("config.toml"), text);
    }

    pub fn gate(&self) -> String {
        format!("http://127.0.0.1:{}", self.gate_port)
    }

    pub fn panel(&self) -> String {
        format!("http://127.0.0.1:{}", self.panel_port)
    }

    /// Any program, with this machine's environment and nothing of the real one.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.dir)
            .stdin(std::process::Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.command_under(&[], args)
    }

    /// `launcher` is a program that runs edgeward, such as `prlimit`, with its arguments.
    pub fn command_under(&self, launcher: &[&str], args: &[&str]) -> Command {
        let mut words = self.user.wrapper();
        let rest = [launcher, &[env!("CARGO_BIN_EXE_edgeward")], args].concat();
        words.extend(rest.into_iter().map(OsString::from));
        let mut command = self.program(&words[0]);
        command.args(&words[1..]);
        command
    }

    pub async fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args)).await
    }

    /// The result of a command run with `--json`, whatever its exit code.
    pub async fn json(&self, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).await.json()
    }

    /// Starts an instance, and waits until its gate and owner API answer.
    pub async fn start(&self, args: &[&str]) -> Process {
        self.start_with(&mut self.command(args)).await
    }

    /// For a command that becomes the instance, keeping its process id.
    pub async fn start_with(&self, command: &mut Command) -> Process {
        let mut instance = Process::spawn(command);
        eventually("the instance to start", async || {
            assert!(instance.is_running(), "it exited");
            let card: Value = serde_json::from_slice(
                &std::fs::read(self.state_dir().join("instance.json")).ok()?,
            )
            .ok()?;
            (card["pid"] == instance.pid).then_some(())
        })
        .await;
        instance
    }

    /// Starts with no edge, sharing `shared`.
    pub async fn start_local(&self) -> Process {
        self.start(&["--local", "--root", self.shared.to_str().unwrap()])
            .await
    }

    /// [`World::start_local`], and a client with the `operate` profile.
    pub async fn serve(&self) -> (Process, Mcp) {
        let instance = self.start_local().await;
        (instance, self.client("tester", "operate").await)
    }

    /// A client with a new named token.
    pub async fn client(&self, name: &str, profile: &str) -> Mcp {
        let token = self
            .run(&["token", "create", name, "--profile", profile])
            .await
            .ok();
        Mcp::new(&self.gate(), token.trim())
    }

    /// Waits for a `status --json` that fits.
    pub async fn status_when(&self, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        struct Last(Value);
        impl Drop for Last {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("--- last status: {:#}", self.0);
                }
            }
        }
        let mut last = Last(Value::Null);
        eventually(what, async || {
            last.0 = self.json(&["status"]).await;
            fits(&last.0).then(|| last.0.clone())
        })
        .await
    }

    /// Runs a script of `tests/clients`.
    pub fn script(&self, name: &str) -> Command {
        let clients = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients");
        let python = clients.join(if cfg!(windows) {
            ".venv/Scripts/python.exe"
        } else {
            ".venv/bin/python"
        });
        let mut command = self.program(if name.ends_with(".py") {
            python
        } else {
            super::program("node")
        });
        command
            .arg(clients.join(name))
            .env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    /// A script that drives Chromium, and knows the passphrase.
    pub async fn browser_script(&self, name: &str) -> Command {
        let mut command = self.script(name);
        let chromium =
            std::env::var_os("CHROMIUM").map_or_else(|| super::program("chromium"), PathBuf::from);
        command
            .env("CHROMIUM", chromium)
            .env("PASSPHRASE", self.passphrase().await);
        command.envs(std::env::var_os("SCREENSHOTS").map(|folder| ("SCREENSHOTS", folder)));
        command
    }

    pub async fn passphrase(&self) -> String {
        super::oauth::text(&self.json(&["credentials"]).await["passphrase"])
    }
}
