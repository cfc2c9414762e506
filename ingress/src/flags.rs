//! The flags that name an edge, shared by `edgeward`, `edgeward edge save` and the panel.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use edgeward_common::home::expand_home;

use crate::{
    EdgeKind, EdgeSpec, Origin, TunnelAuth, secrets,
    spec::{origin_fault, tunnel_id_fault},
};

// Values stay unparsed here, so that `spec` can name every fault at once.
#[derive(clap::Args, Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[command(next_help_heading = "Edge (pick one)", about = None, long_about = None)]
#[serde(default, deny_unknown_fields)]
pub struct EdgeFlags {
    /// Publish through Tailscale Funnel (the default)
    #[arg(long)]
    pub funnel: bool,

    /// Run the Cloudflare tunnel whose credentials `cloudflared tunnel create` wrote; needs --origin
    #[arg(long, value_name = "CRED.json")]
    pub tunnel: Option<PathBuf>,

    /// Run a tunnel made in Cloudflare's dashboard, with its token in FILE; needs --origin
    #[arg(long, value_name = "FILE")]
    pub tunnel_token: Option<PathBuf>,

    /// Get a temporary trycloudflare.com URL, with no account
    #[arg(long)]
    pub quick: bool,

    /// Serve HTTPS on port 443 with a certificate from Let's Encrypt, whose terms you accept; needs --origin
    #[arg(long)]
    pub acme: bool,

    /// Serve ChatGPT through OpenAI's Secure MCP Tunnel, with no public URL
    #[arg(long, value_name = "ID")]
    pub openai_tunnel: Option<String>,

    /// The API key for --openai-tunnel [default: $CONTROL_PLANE_API_KEY, then $OPENAI_API_KEY]
    #[arg(long, value_name = "FILE")]
    pub openai_key_file: Option<PathBuf>,

    /// The public HTTPS origin. Alone, it means that your own proxy forwards to the gate
    #[arg(long, value_name = "URL")]
    pub origin: Option<String>,

    /// Serve this machine only, and publish nothing
    #[arg(long)]
    pub local: bool,
}

impl EdgeFlags {
    /// The edge that the flags name, `None` if they name none, or every fault in them.
    pub fn spec(&self, home: &Path) -> Result<Option<EdgeSpec>, Vec<String>> {
        let mut faults = Vec::new();
        let origin = self.origin.as_deref().and_then(|typed| {
            let parsed = Origin::parse(typed);
            parsed
                .map_err(|error| faults.push(format!("--origin: {error}.")))
                .ok()
        });
        let named = self.named_edges();
        self.check_combination(&named, origin.as_ref(), &mut faults);

        let mut file = |flag: &str, typed: &Option<PathBuf>, check: fn(&Path) -> Option<String>| {
            let path = expand_home(typed.as_ref()?, home);
            let path = std::path::absolute(&path).unwrap_or(path);
            faults.extend(check(&path).map(|fault| format!("{flag}: {fault}")));
            Some(path)
        };
        let credentials = file("--tunnel", &self.tunnel, |path| {
            secrets::credentials(path).err()
        });
        let token = file("--tunnel-token", &self.tunnel_token, |path| {
            secrets::token(path).err()
        });
        let key_file = file("--openai-key-file", &self.openai_key_file, |path| {
            secrets::api_key(path).err()
        });
        let tunnel_id = self.openai_tunnel.as_deref().map(str::trim);
        let id_fault = tunnel_id.and_then(tunnel_id_fault);
        faults.extend(id_fault.map(|fault| format!("--openai-tunnel: {fault}")));
        if !faults.is_empty() {
            return Err(faults);
        }

        let auth = credentials
            .map(TunnelAuth::Credentials)
            .or(token.map(TunnelAuth::Token));
        Ok(
            match named.first().map_or(EdgeKind::External, |(_, kind)| *kind) {
                EdgeKind::Funnel => Some(EdgeSpec::Funnel),
                EdgeKind::Local => Some(EdgeSpec::Local),
                EdgeKind::Quick => Some(EdgeSpec::Quick),
                EdgeKind::External => origin.map(|origin| EdgeSpec::External { origin }),
                EdgeKind::Acme => origin.map(|origin| EdgeSpec::Acme { origin }),
                EdgeKind::Cloudflare => origin
                    .zip(auth)
                    .map(|(origin, auth)| EdgeSpec::Cloudflare { origin, auth }),
                EdgeKind::OpenAi => tunnel_id.map(|id| EdgeSpec::OpenAi {
                    tunnel_id: id.to_owned(),
                    key_file,
                }),
            },
        )
    }

    fn named_edges(&self) -> Vec<(&'static str, EdgeKind)> {
        let flags = [
            (self.tunnel.is_some(), "--tunnel", EdgeKind::Cloudflare),
            (
                self.tunnel_token.is_some(),
                "--tunnel-token",
                EdgeKind::Cloudflare,
            ),
            (self.quick, "--quick", EdgeKind::Quick),
            (self.acme, "--acme", EdgeKind::Acme),
            (
                self.openai_tunnel.is_some(),
                "--openai-tunnel",
                EdgeKind::OpenAi,
            ),
            (self.funnel, "--funnel", EdgeKind::Funnel),
            (self.local, "--local", EdgeKind::Local),
        ];
        flags
            .into_iter()
            .filter_map(|(given, flag, kind)| given.then_some((flag, kind)))
            .collect()
    }

    fn check_combination(
        &self,
        named: &[(&str, EdgeKind)],
        origin: Option<&Origin>,
        faults: &mut Vec<String>,
    ) {
        if named.len() > 1 {
            let flags: Vec<_> = named.iter().map(|(flag, _)| *flag).collect();
            faults.push(format!(
                "{} each name an edge. Keep one.",
                flags.join(" and ")
            ));
        }
        for &(flag, kind) in named {
            let needs_origin = matches!(kind, EdgeKind::Cloudflare | EdgeKind::Acme);
            if needs_origin && self.origin.is_none() {
                faults.push(format!(
                    "{flag} needs --origin, the public name that leads here. \
                     Add, for example, --origin https://mcp.example.com."
                ));
            } else if !needs_origin && self.origin.is_some() && named.len() == 1 {
                faults.push(format!("{flag} takes no --origin. Remove one of the two."));
            }
            faults.extend(origin.and_then(|origin| origin_fault(kind, origin)));
        }
        if self.openai_key_file.is_some() && self.openai_tunnel.is_none() {
            faults.push("--openai-key-file needs --openai-tunnel ID.".to_owned());
        }
    }
}
