//! What every edge needs to know about the program around it.

use std::{
    env,
    net::{Ipv6Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
};

use edgeward_common::secret::Secret;
use secrecy::SecretString;
use url::Url;

use crate::{Origin, PublicDns};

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
    /// The gate's shared port, at which the owner may point an edge.
    pub(crate) gate: SocketAddr,
    /// The running edge's own socket, if it has one.
    pub(crate) socket: Option<SocketAddr>,
    /// The edge was started beside the first.
    pub(crate) is_added: bool,
    /// The state folder. Edges keep their files in `edge/` under it.
    pub(crate) state_dir: PathBuf,
    pub(crate) acme: AcmeSettings,
    pub(crate) dns: Option<Arc<dyn PublicDns>>,
    /// See [`Ingress::key`](crate::Ingress::key).
    pub(crate) key: Secret,
    /// This binary.
    pub(crate) own_exe: PathBuf,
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
    pub fn new(gate: SocketAddr, state_dir: PathBuf, own_exe: PathBuf, acme: AcmeSettings) -> Self {
        Self {
            gate,
            socket: None,
            is_added: false,
            state_dir,
            acme,
            dns: None,
            key: Secret::generate("ewk_"),
            own_exe,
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

    /// Where the edge forwards to.
    pub(crate) fn target(&self) -> SocketAddr {
        self.socket.unwrap_or(self.gate)
    }

    pub(crate) fn socket_url(&self) -> Origin {
        Origin::loopback(self.target())
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.state_dir.join("edge").join(name)
    }
}
