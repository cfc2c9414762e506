//! Finding and running an edge's program.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::{process::Command, text::printable};

use crate::{Program, context::API_KEY_VARIABLES};

/// Looks on `PATH`, then in the usual places, which `EDGEWARD_PROGRAM_DIRS` replaces.
/// It looks afresh each time, so that a program installed meanwhile is found.
pub(crate) fn find(name: &str) -> Option<PathBuf> {
    let mut folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    match env::var_os("EDGEWARD_PROGRAM_DIRS") {
        Some(places) => folders.extend(env::split_paths(&places)),
        None => folders.extend(usual_places()),
    }
    // A relative entry would run whatever lies in the current folder, which may be shared.
    let mut folders = folders.iter().filter(|folder| folder.is_absolute());
    folders.find_map(|folder| which::which(folder.join(name)).ok())
}

/// Also asks the program for its version: the first word of the answer that starts with a digit.
pub(crate) async fn find_with_version(name: &str) -> Option<Program> {
    let path = find(name)?;
    let mut command = command(&path, &["TUNNEL_"]);
    command.arg("--version");
    let answer = command.capture(Duration::from_secs(5)).await;
    let answer = answer.map(|answer| answer.stdout).unwrap_or_default();
    let mut words = answer.split('(').next()?.split_whitespace();
    let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    Some(Program {
        name: name.to_owned(),
        path,
        version: version.map(|word| printable(word, 40)),
    })
}

fn usual_places() -> Vec<PathBuf> {
    let system: &[&str] = if cfg!(windows) {
        &[
            r"C:\Program Files\Tailscale",
            r"C:\Program Files\cloudflared",
            r"C:\Program Files (x86)\cloudflared",
        ]
    } else if cfg!(target_os = "macos") {
        &[
            "/opt/homebrew/bin",
            "/usr/local/bin",
            "/Applications/Tailscale.app/Contents/MacOS",
        ]
    } else {
        &[
            "/usr/local/bin",
            "/usr/bin",
            "/snap/bin",
            "/home/linuxbrew/.linuxbrew/bin",
        ]
    };
    let own = env::home_dir().map(|home| home.join(".local").join("bin"));
    system.iter().map(PathBuf::from).chain(own).collect()
}

/// It inherits neither the OpenAI key nor variables that start with one of `withheld`.
pub(crate) fn command(program: &Path, withheld: &[&str]) -> Command {
    let inherited = env::vars_os().filter(|(name, _)| {
        // Windows reads names in any case.
        let upper = name.to_string_lossy().to_ascii_uppercase();
        let mut prefixes = withheld.iter().chain(&API_KEY_VARIABLES);
        !prefixes.any(|prefix| upper.starts_with(prefix))
    });
    Command {
        env: inherited.collect(),
        ..Command::new(program)
    }
}
