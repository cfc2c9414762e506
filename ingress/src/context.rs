//! What every edge needs to know about the program around it.

use std::{
    env,
    net::{Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use edgeward_common::text::printable;
use secrecy::SecretString;
use url::Url;

use crate::{Origin, Program, PublicDns, process};

const LETS_ENCRYPT: &str = "https://acme-v02.api.letsencrypt.org/directory";

/// The variables that may hold the OpenAI tunnel's key, in order of precedence.
pub(crate) const API_KEY_VARIABLES: [&str; 2] = ["CONTROL_PLANE_API_KEY", "OPENAI_API_KEY"];

pub fn openai_key_of_environment() -> Option<SecretString> {
    let mut keys = API_KEY_VARIABLES
        .iter()
        .filter_map(|name| env::var(name).ok());
    keys.find(|key| !key.trim().is_empty())
        .map(|key| key.trim().into())
}

#[derive(Clone, Debug)]
pub struct Context {
    /// Where the gate is bound.
    pub(crate) gate: SocketAddr,
    /// The state folder. Edges keep their files in `edge/` under it.
    pub(crate) state_dir: PathBuf,
    pub(crate) programs: Programs,
    pub(crate) acme: AcmeSettings,
    pub(crate) dns: Option<Arc<dyn PublicDns>>,
    /// This binary, which tunnel-client runs as its bridge.
    pub(crate) own_exe: PathBuf,
    pub(crate) openai_key: Option<SecretString>,
}

#[derive(Clone, Debug)]
pub struct AcmeSettings {
    pub directory: Url,
    /// Roots to trust for the directory, in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub email: Option<String>,
    pub listen: SocketAddr,
}

impl Default for AcmeSettings {
    fn default() -> Self {
        Self {
            directory: Url::parse(LETS_ENCRYPT).expect("it is a URL"),
            ca_file: None,
            email: None,
            listen: (Ipv6Addr::UNSPECIFIED, 443).into(),
        }
    }
}

impl Context {
    /// Where programs are, and the OpenAI key, come from the environment.
    pub fn new(gate: SocketAddr, state_dir: PathBuf, own_exe: PathBuf, acme: AcmeSettings) -> Self {
        Self {
            gate,
            state_dir,
            programs: Programs::of_environment(),
            acme,
            dns: None,
            own_exe,
            openai_key: openai_key_of_environment(),
        }
    }

    /// Without it, a certificate is ordered with no look at the name.
    pub fn with_dns(self, dns: impl PublicDns + 'static) -> Self {
        Self {
            dns: Some(Arc::new(dns)),
            ..self
        }
    }

    pub(crate) fn gate_url(&self) -> Origin {
        Origin::loopback(self.gate)
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.state_dir.join("edge").join(name)
    }
}

/// Finds the edges' programs: on `PATH`, then in their usual places.
#[derive(Clone, Debug)]
pub(crate) struct Programs {
    folders: Vec<PathBuf>,
}

impl Programs {
    /// `EDGEWARD_PROGRAM_DIRS`, a list in the form of `PATH`, replaces the usual places.
    fn of_environment() -> Self {
        let mut folders: Vec<_> =
            env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        match env::var_os("EDGEWARD_PROGRAM_DIRS") {
            Some(places) => folders.extend(env::split_paths(&places)),
            None => folders.extend(usual_places()),
        }
        // A relative entry would run whatever lies in the current folder, which may be shared.
        folders.retain(|folder| folder.is_absolute());
        Self { folders }
    }

    /// Looks afresh each time, so that a program installed meanwhile is found.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        self.folders
            .iter()
            .find_map(|folder| which::which(folder.join(name)).ok())
    }

    /// Also asks the program for its version: the first word of the answer that starts with a digit.
    pub(crate) async fn find_with_version(&self, name: &str) -> Option<Program> {
        let path = self.find(name)?;
        let mut command = process::command(&path, &["TUNNEL_"]);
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
