//! Running programs: to their end, or in the background until the test drops them.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
};

use tokio::process::{Child, Command};

use super::{PATIENCE, eventually};

/// A program that the tests need. A missing one fails the test; it never skips it.
pub fn program(name: &str) -> PathBuf {
    which::which(name)
        .or_else(|_| which::which_in(name, Some("/usr/sbin:/sbin"), "/"))
        .unwrap_or_else(|_| panic!("{name} is not installed; tests/run installs it"))
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub async fn of(command: &mut Command) -> Self {
        let output = tokio::time::timeout(PATIENCE * 3, command.kill_on_drop(true).output()).await;
        let output = output
            .unwrap_or_else(|_| panic!("{command:?} did not end"))
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Stdout of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Stderr of a command that must have exited with `code`.
    #[track_caller]
    pub fn failed(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self.stderr
    }

    /// Stdout as JSON, whatever the exit code.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// A background process. Dropping it kills it, and shows its output if the test is failing.
pub struct Process {
    pub pid: u32,
    child: Child,
    logs: tempfile::TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let logs = tempfile::tempdir().unwrap();
        let log = |name| File::create(logs.path().join(name)).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(log("out"))
            .stderr(log("err"))
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self {
            pid: child.id().unwrap(),
            child,
            logs,
        }
    }

    pub fn stdout(&self) -> String {
        read(&self.logs.path().join("out"))
    }

    pub fn stderr(&self) -> String {
        read(&self.logs.path().join("err"))
    }

    /// Waits until `part` is on stdout or stderr, and returns both.
    pub async fn printed(&self, part: &str) -> String {
        eventually(part, async || {
            Some(self.stdout() + &self.stderr()).filter(|text| text.contains(part))
        })
        .await
    }

    /// Resident memory that is not a mapped file.
    #[cfg(target_os = "linux")]
    pub fn memory_kb(&self) -> u64 {
        let status = read(Path::new(&format!("/proc/{}/status", self.pid)));
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"))
            .unwrap();
        line.trim().trim_end_matches(" kB").parse().unwrap()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        tokio::time::timeout(PATIENCE, self.child.wait())
            .await
            .expect("the process did not end")
            .unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = self.child.id().expect("the process has ended");
        rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
            .unwrap();
    }

    /// SIGTERM, where there is such a thing.
    pub async fn stop(&mut self) -> ExitStatus {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::TERM);
        #[cfg(not(unix))]
        self.child.start_kill().unwrap();
        self.exited().await
    }

    /// `kill -9`.
    pub async fn kill(&mut self) {
        self.child.kill().await.unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "--- process {}:\n{}{}",
                self.pid,
                self.stdout(),
                self.stderr()
            );
        }
    }
}

fn read(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned()
}
