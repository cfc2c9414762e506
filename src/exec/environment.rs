//! The variables that a command gets. All others of edgeward's stay behind.

use std::{ffi::OsString, path::PathBuf};

use super::Context;

pub type Variables = Vec<(OsString, OsString)>;

const QUIET: [(&str, &str); 8] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PYTHONUNBUFFERED", "1"),
    // Or a failing `npm test` asks the owner for the registry, which it does not need.
    ("npm_config_update_notifier", "false"),
];

const LOCALE: &[&str] = &["LANG", "LC_ALL", "LC_CTYPE", "TZ"];
const WINDOWS: &[&str] = &[
    "SystemRoot",
    "SystemDrive",
    "windir",
    "ComSpec",
    "PATHEXT",
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
];
const USER: &[&str] = &[
    "HOME",
    "USER",
    "LOGNAME",
    "XDG_CONFIG_HOME",
    "OLLAMA_HOST",
    "GOFLAGS",
    "GOPRIVATE",
    "GOTOOLCHAIN",
];
/// How the name of a variable ends that tells a program where it is installed.
const INSTALLED_AT: [&str; 5] = ["_HOME", "_ROOT", "_DIR", "_INSTALL", "_PREFIX"];
/// Each names a folder, which the sandbox lets a command read.
pub const TOOLCHAINS: &[&str] = &[
    "CARGO_HOME",
    "RUSTUP_HOME",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PYENV_ROOT",
    "VOLTA_HOME",
    "CONDA_PREFIX",
];
/// How an unconfined command finds the user's agents and services.
const SESSION: &[&str] = &[
    "SSH_AUTH_SOCK",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
];

pub fn inherited<'a>(names: impl IntoIterator<Item = &'a &'a str>) -> Variables {
    names
        .into_iter()
        .filter_map(|name| Some((name.into(), std::env::var_os(name)?)))
        .collect()
}

/// For every command.
pub fn minimal() -> Variables {
    let mut variables = inherited(LOCALE);
    if cfg!(windows) {
        variables.extend(inherited(WINDOWS));
        // These runtimes would expand wildcards again, after the paths were checked.
        variables.extend(["MSYS", "CYGWIN"].map(|name| (name.into(), "noglob".into())));
    }
    variables
}

/// Those that name a folder on `PATH`, or the one around it, as `PNPM_HOME` and `ASDF_DATA_DIR` do.
fn installations(search_path: &[PathBuf]) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, value)| {
        let (name, value) = (name.to_string_lossy(), std::path::Path::new(value));
        INSTALLED_AT.iter().any(|end| name.ends_with(end))
            && !name.starts_with("XDG_")
            && (search_path.iter()).any(|folder| folder == value || folder.parent() == Some(value))
    })
}

fn path_of(folders: &[PathBuf]) -> (OsString, OsString) {
    (
        "PATH".into(),
        std::env::join_paths(folders).unwrap_or_default(),
    )
}

impl Context {
    pub(super) fn path_variable(&self) -> (OsString, OsString) {
        path_of(&self.search_path())
    }

    /// What added commands and operations get besides.
    pub(super) fn environment(&self, confined: bool, search_path: &[PathBuf]) -> Variables {
        let mut variables = Vec::from(QUIET.map(|(name, value)| (name.into(), value.into())));
        variables.push(path_of(search_path));
        variables.extend(installations(search_path));
        let owners: Vec<&str> = self
            .policy
            .config
            .commands
            .env
            .iter()
            .map(|name| name.0.as_str())
            .collect();
        variables.extend(inherited(
            [
                USER,
                TOOLCHAINS,
                if confined { &[] } else { SESSION },
                &owners,
            ]
            .into_iter()
            .flatten(),
        ));
        variables
    }
}
