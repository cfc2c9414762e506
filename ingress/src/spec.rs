//! Which edge to run, and the precedence that picks it.

use std::{
    fmt,
    path::{Path, PathBuf},
};

use edgeward_common::{home::expand_home, text::printable};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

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

/// The `[edge]` table. It is flat, so that a misplaced key gets a message of its own.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    kind: EdgeKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Origin>,
    #[serde(skip_serializing_if = "Option::is_none")]
    credentials_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token_file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tunnel_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_file: Option<PathBuf>,
}

impl Table {
    fn take_origin(&mut self) -> Result<Origin, String> {
        let origin = self.origin.take().ok_or_else(|| self.needs("`origin`"))?;
        origin_fault(self.kind, &origin).map_or(Ok(origin), Err)
    }

    fn needs(&self, keys: &str) -> String {
        format!("an edge of kind \"{}\" needs {keys}", self.kind)
    }

    fn unused_key(&self) -> Option<&'static str> {
        let keys = [
            ("origin", self.origin.is_some()),
            ("credentials_file", self.credentials_file.is_some()),
            ("token_file", self.token_file.is_some()),
            ("tunnel_id", self.tunnel_id.is_some()),
            ("key_file", self.key_file.is_some()),
        ];
        keys.into_iter().find_map(|(key, left)| left.then_some(key))
    }
}

/// A saved path must not depend on the folder that edgeward is started from.
fn saved_path(path: PathBuf) -> Result<PathBuf, String> {
    let path = match std::env::home_dir() {
        Some(home) => expand_home(&path, &home),
        None => path,
    };
    if path.is_absolute() {
        return Ok(path);
    }
    // A secret pasted in place of its file's path must not reach a log.
    let start = printable(&path.to_string_lossy(), 12);
    Err(format!(
        "\"{start}\" must be the path of a file, absolute or starting with ~"
    ))
}

impl TryFrom<Table> for EdgeSpec {
    type Error = String;

    fn try_from(mut table: Table) -> Result<Self, String> {
        let spec = match table.kind {
            EdgeKind::Funnel => Self::Funnel,
            EdgeKind::Local => Self::Local,
            EdgeKind::Quick => Self::Quick,
            EdgeKind::External => Self::External {
                origin: table.take_origin()?,
            },
            EdgeKind::Acme => Self::Acme {
                origin: table.take_origin()?,
            },
            EdgeKind::Cloudflare => Self::Cloudflare {
                origin: table.take_origin()?,
                auth: match (table.credentials_file.take(), table.token_file.take()) {
                    (Some(path), None) => TunnelAuth::Credentials(saved_path(path)?),
                    (None, Some(path)) => TunnelAuth::Token(saved_path(path)?),
                    _ => return Err(table.needs("one of `credentials_file` and `token_file`")),
                },
            },
            EdgeKind::OpenAi => {
                let id = table
                    .tunnel_id
                    .take()
                    .ok_or_else(|| table.needs("`tunnel_id`"))?;
                Self::OpenAi {
                    tunnel_id: tunnel_id_fault(&id).map_or(Ok(id), Err)?,
                    key_file: table.key_file.take().map(saved_path).transpose()?,
                }
            }
        };
        match table.unused_key() {
            Some(key) => Err(format!(
                "an edge of kind \"{}\" takes no `{key}`",
                table.kind
            )),
            None => Ok(spec),
        }
    }
}

impl From<EdgeSpec> for Table {
    fn from(spec: EdgeSpec) -> Self {
        let mut table = Self {
            kind: spec.kind(),
            origin: spec.fixed_origin().cloned(),
            credentials_file: None,
            token_file: None,
            tunnel_id: None,
            key_file: None,
        };
        match spec {
            EdgeSpec::Cloudflare { auth, .. } => match auth {
                TunnelAuth::Credentials(path) => table.credentials_file = Some(path),
                TunnelAuth::Token(path) => table.token_file = Some(path),
            },
            EdgeSpec::OpenAi {
                tunnel_id,
                key_file,
            } => {
                table.tunnel_id = Some(tunnel_id);
                table.key_file = key_file;
            }
            _ => {}
        }
        table
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_kind_survives_saving() {
        let file = std::env::temp_dir().join("secret");
        let origin = "https://mcp.example.com";
        for table in [
            json!({"kind": "funnel"}),
            json!({"kind": "local"}),
            json!({"kind": "quick"}),
            json!({"kind": "external", "origin": origin}),
            json!({"kind": "acme", "origin": origin}),
            json!({"kind": "cloudflare", "origin": origin, "credentials_file": file}),
            json!({"kind": "cloudflare", "origin": origin, "token_file": file}),
            json!({"kind": "openai", "tunnel_id": format!("tunnel_{:032}", 7), "key_file": file}),
        ] {
            let spec: EdgeSpec = serde_json::from_value(table.clone()).unwrap();
            assert_eq!(spec.kind().to_string(), table["kind"]);
            assert_eq!(serde_json::to_value(spec).unwrap(), table);
        }
    }

    #[test]
    fn a_bad_table_names_the_key() {
        for (table, reason) in [
            (
                json!({"kind": "local", "orign": "a.example"}),
                "unknown field `orign`",
            ),
            (
                json!({"kind": "funnel", "origin": "a.example"}),
                "takes no `origin`",
            ),
            (json!({"kind": "external"}), "needs `origin`"),
            (
                json!({"kind": "acme", "origin": "203.0.113.1"}),
                "public host name",
            ),
            (
                json!({"kind": "cloudflare", "origin": "a.example"}),
                "`token_file`",
            ),
            (
                json!({"kind": "cloudflare", "origin": "a.example", "token_file": "t"}),
                "absolute",
            ),
            (json!({"kind": "openai", "tunnel_id": "x"}), "tunnel_"),
        ] {
            let error = serde_json::from_value::<EdgeSpec>(table)
                .unwrap_err()
                .to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
