//! Which edge to run, and the precedence that picks it.

mod table;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use ts_rs::TS;

use self::table::Table;
use crate::Origin;

/// One edge with its settings. Its serde form is the `[edge]` table of `config.toml`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Table", into = "Table")]
pub enum EdgeSpec {
    Funnel,
    Local,
    External {
        origin: Origin,
    },
    Cloudflare {
        origin: Origin,
        auth: TunnelAuth,
    },
    Quick,
    Acme {
        origin: Origin,
    },
    /// With no `key_file`, the API key comes from the environment.
    OpenAi {
        tunnel_id: String,
        key_file: Option<PathBuf>,
    },
}

/// The file that proves a Cloudflare tunnel is ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TunnelAuth {
    /// Written by `cloudflared tunnel create`.
    Credentials(PathBuf),
    /// Copied from the dashboard.
    Token(PathBuf),
}

impl TunnelAuth {
    pub fn path(&self) -> &Path {
        match self {
            Self::Credentials(path) | Self::Token(path) => path,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, TS, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum EdgeKind {
    Funnel,
    Local,
    External,
    Cloudflare,
    Quick,
    Acme,
    OpenAi,
}

impl EdgeKind {
    /// The name for people, where `Display` gives the one for scripts.
    pub fn title(self) -> &'static str {
        match self {
            Self::Funnel => "Tailscale Funnel",
            Self::Local => "this machine only",
            Self::External => "your own proxy",
            Self::Cloudflare => "Cloudflare Tunnel",
            Self::Quick => "Cloudflare quick tunnel",
            Self::Acme => "own TLS by ACME",
            Self::OpenAi => "OpenAI Secure MCP Tunnel",
        }
    }
}

impl fmt::Display for EdgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl EdgeSpec {
    pub fn kind(&self) -> EdgeKind {
        match self {
            Self::Funnel => EdgeKind::Funnel,
            Self::Local => EdgeKind::Local,
            Self::External { .. } => EdgeKind::External,
            Self::Cloudflare { .. } => EdgeKind::Cloudflare,
            Self::Quick => EdgeKind::Quick,
            Self::Acme { .. } => EdgeKind::Acme,
            Self::OpenAi { .. } => EdgeKind::OpenAi,
        }
    }

    /// The origin, where the owner names it and the edge does not.
    pub fn fixed_origin(&self) -> Option<&Origin> {
        match self {
            Self::External { origin } | Self::Cloudflare { origin, .. } | Self::Acme { origin } => {
                Some(origin)
            }
            Self::Funnel | Self::Local | Self::Quick | Self::OpenAi { .. } => None,
        }
    }

    /// Whether the two can't run at once. Two of a kind would share their program's state.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let same_origin =
            self.fixed_origin().is_some() && self.fixed_origin() == other.fixed_origin();
        self.kind() == other.kind() || same_origin
    }

    /// Files outside the state folder that hold this edge's secrets.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        match self {
            Self::Cloudflare { auth, .. } => vec![auth.path().to_owned()],
            Self::OpenAi { key_file, .. } => key_file.iter().cloned().collect(),
            _ => Vec::new(),
        }
    }
}

/// The edges that run beside the one that the precedence picks: `[[added_edges]]` of `config.toml`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Vec<EdgeSpec>")]
pub struct AddedEdges(Vec<EdgeSpec>);

impl TryFrom<Vec<EdgeSpec>> for AddedEdges {
    type Error = String;

    fn try_from(edges: Vec<EdgeSpec>) -> Result<Self, String> {
        for (index, edge) in edges.iter().enumerate() {
            if *edge == EdgeSpec::Local {
                return Err(
                    "an added edge can't be \"local\": this machine is always served".into(),
                );
            }
            if let Some(earlier) = edges[..index].iter().find(|other| other.clashes_with(edge)) {
                return Err(format!(
                    "the added edges \"{}\" and \"{}\" have the same kind or origin; keep one",
                    earlier.kind(),
                    edge.kind()
                ));
            }
        }
        Ok(Self(edges))
    }
}

impl std::ops::Deref for AddedEdges {
    type Target = [EdgeSpec];

    fn deref(&self) -> &[EdgeSpec] {
        &self.0
    }
}

/// Why `origin` can't be served by an edge of this kind, if it can't.
pub(crate) fn origin_fault(kind: EdgeKind, origin: &Origin) -> Option<String> {
    let needs_name = matches!(kind, EdgeKind::Cloudflare | EdgeKind::Acme);
    (needs_name && (origin.is_loopback() || origin.ip().is_some())).then(|| {
        format!("The {kind} edge needs a public host name like mcp.example.com, not {origin}.")
    })
}

/// Why `id` is not the id of an OpenAI tunnel, if it is not. It may be a key, so is not repeated.
pub(crate) fn tunnel_id_fault(id: &str) -> Option<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = |rest: &str| rest.len() == 32 && rest.chars().all(allowed);
    (!id.strip_prefix("tunnel_").is_some_and(valid)).then(|| {
        "An OpenAI tunnel id is `tunnel_` and 32 lowercase letters or digits. \
         Copy it from the tunnel's page on platform.openai.com."
            .to_owned()
    })
}

/// The setting that chose the edge, highest rank first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "lowercase")]
#[ts(rename = "EdgeSource")]
pub enum Source {
    Flag,
    Env,
    Saved,
    Default,
    /// It runs beside the one that those pick.
    Added,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub spec: EdgeSpec,
    pub source: Source,
}

impl Choice {
    /// This one, and after it the added edges that can run beside it.
    pub fn with(self, added: &AddedEdges) -> Vec<Self> {
        let added = added.iter().filter(|spec| !spec.clashes_with(&self.spec));
        let added = added.map(|spec| Self {
            spec: spec.clone(),
            source: Source::Added,
        });
        std::iter::once(self.clone()).chain(added).collect()
    }
}

/// Picks exactly one edge: flags, then `PUBLIC_ORIGIN`, then the saved edge, then Funnel.
pub fn choose(
    flag: Option<EdgeSpec>,
    public_origin: Option<Origin>,
    saved: Option<EdgeSpec>,
) -> Choice {
    let (spec, source) = match (flag, public_origin, saved) {
        (Some(spec), _, _) => (spec, Source::Flag),
        (None, Some(origin), _) => (EdgeSpec::External { origin }, Source::Env),
        (None, None, Some(spec)) => (spec, Source::Saved),
        (None, None, None) => (EdgeSpec::Funnel, Source::Default),
    };
    Choice { spec, source }
}
