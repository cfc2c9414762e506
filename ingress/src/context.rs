//! What every edge needs to know about the program around it.

use std::{
    env,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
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
pub(crate) struct AcmeSettings {
    pub directory: Url,
    /// Roots to trust for the directory, in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub email: Option<String>,
    pub listen: SocketAddr,
}

impl Context {
    /// `var` gives a setting by the name of its variable. Where programs are, and the OpenAI key,
    /// come from the environment alone. On failure, returns every fault.
    pub fn new(
        gate: SocketAddr,
        state_dir: PathBuf,
        own_exe: PathBuf,
        var: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, Vec<String>> {
        let mut settings = Settings {
            var,
            faults: Vec::new(),
        };
        let directory = settings.read("ACME_DIRECTORY", LETS_ENCRYPT, "an https:// URL", https_url);
        let listen = settings.read("ACME_LISTEN", "443", "a port or IP:PORT", listen_address);
        let email = settings.read("ACME_EMAIL", "", "one e-mail address", email);
        let ca_file = settings.read("ACME_CA_FILE", "", "the path of a PEM file", existing_file);
        let (Some(directory), Some(listen), Some(email), Some(ca_file)) =
            (directory, listen, email, ca_file)
        else {
            return Err(settings.faults);
        };
        Ok(Self {
            gate,
            state_dir,
            programs: Programs::of_environment(),
            acme: AcmeSettings {
                directory,
                ca_file,
                email,
                listen,
            },
            dns: None,
            own_exe,
            openai_key: openai_key_of_environment(),
        })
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

struct Settings<'a> {
    var: &'a dyn Fn(&str) -> Option<String>,
    faults: Vec<String>,
}

impl Settings<'_> {
    fn read<T>(
        &mut self,
        name: &str,
        default: &str,
        expected: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Option<T> {
        let value = (self.var)(name).filter(|value| !value.trim().is_empty());
        let value = value.as_deref().map_or(default, str::trim);
        let parsed = parse(value);
        if parsed.is_none() {
            self.faults.push(format!(
                "{name} must be {expected}, not \"{}\".",
                printable(value, 200)
            ));
        }
        parsed
    }
}

fn https_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| url.scheme() == "https")
}

fn listen_address(text: &str) -> Option<SocketAddr> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Some((Ipv6Addr::UNSPECIFIED, port).into());
    }
    let bare = text.trim_matches(['[', ']']).parse::<IpAddr>();
    bare.map(|ip| SocketAddr::new(ip, 443))
        .or_else(|_| text.parse())
        .ok()
}

fn email(text: &str) -> Option<Option<String>> {
    let address = text.trim_start_matches("mailto:");
    let valid = address.matches('@').count() == 1 && !address.contains([' ', ',', '<']);
    (valid || text.is_empty()).then(|| valid.then(|| address.to_owned()))
}

fn existing_file(text: &str) -> Option<Option<PathBuf>> {
    if text.is_empty() {
        return Some(None);
    }
    Path::new(text).is_file().then(|| Some(text.into()))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn context(settings: &[(&str, &str)]) -> Result<Context, Vec<String>> {
        let var = |name: &str| Some(settings.iter().find(|(key, _)| *key == name)?.1.to_owned());
        Context::new(
            ([127, 0, 0, 1], 9999).into(),
            "state".into(),
            "edgeward".into(),
            &var,
        )
    }

    #[test]
    fn settings_are_read_as_people_type_them() {
        for (typed, listen) in [
            ("", "[::]:443"),
            (" 8443", "[::]:8443"),
            (":8443", "[::]:8443"),
            ("::1", "[::1]:443"),
            ("0.0.0.0", "0.0.0.0:443"),
            ("127.0.0.1:5001", "127.0.0.1:5001"),
        ] {
            let context = context(&[("ACME_LISTEN", typed)]).unwrap();
            assert_eq!(context.acme.listen.to_string(), listen);
        }
    }

    #[test]
    fn every_fault_is_named_at_once() {
        let bad = [
            ("ACME_DIRECTORY", "http://ca.example"),
            ("ACME_LISTEN", "99999"),
            ("ACME_EMAIL", "me"),
            ("ACME_CA_FILE", "/no/such/file"),
        ];
        let faults = context(&bad).unwrap_err();
        assert_eq!(faults.len(), bad.len());
        assert!(
            faults
                .iter()
                .zip(bad)
                .all(|(fault, (name, _))| fault.starts_with(name))
        );
    }
}
