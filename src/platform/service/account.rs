//! The account of the Linux system service, and the places that belong to it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::{plain, run, user_id};

pub const NAME: &str = "edgeward";
pub const HOME: &str = "/var/lib/edgeward";
/// Both belong to root: the account can run what is there, and can't change it.
pub const PROGRAM: &str = "/usr/local/bin/edgeward";
pub const VERSIONS: &str = "/usr/local/lib/edgeward";

pub fn can_be_managed() -> bool {
    cfg!(target_os = "linux") && user_id() == 0
}

pub fn create() -> anyhow::Result<()> {
    let entry = home_of(NAME);
    if entry.is_none() {
        let useradd = which::which("useradd").unwrap_or_else(|_| "/usr/sbin/useradd".into());
        let options = ["--system", "--user-group", "--no-create-home"];
        let settings = ["--home-dir", HOME, "--shell", "/usr/sbin/nologin", NAME];
        run(plain(&useradd)?, &[&options[..], &settings].concat())?;
    }
    ensure!(
        entry.is_none_or(|home| home == Path::new(HOME)),
        "an account named {NAME} exists, and its home is not {HOME}; install a user service from that account instead"
    );
    run("install", &["-d", "-m750", "-o", NAME, "-g", NAME, HOME]).map(drop)
}

/// The home folder of the person who typed `sudo`.
pub fn home_of_sudo_user() -> Option<PathBuf> {
    home_of(&std::env::var("SUDO_USER").ok()?)
}

fn home_of(name: &str) -> Option<PathBuf> {
    let entry = run("getent", &["passwd", "--", name]).ok()?;
    entry.split(':').nth(5).map(PathBuf::from)
}

/// Runs `program` as the account, with its groups and nothing of root's environment but `PATH`.
pub fn command(program: &Path) -> anyhow::Result<std::process::Command> {
    let setpriv = which::which("setpriv").context("setpriv is missing; install util-linux")?;
    let mut command = edgeward_common::process::unguarded(setpriv);
    command
        .args(["--reuid", NAME, "--regid", NAME, "--init-groups", "--"])
        .arg(program)
        .env_clear()
        .env("HOME", HOME)
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    Ok(command)
}
