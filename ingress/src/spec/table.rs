//! An edge as `config.toml` holds it.

use std::path::PathBuf;

use edgeward_common::{home::expand_home, text::printable};
use serde::{Deserialize, Serialize};

use super::{EdgeKind, EdgeSpec, TunnelAuth, origin_fault, tunnel_id_fault};
use crate::Origin;

/// The `[edge]` table. It is flat, so that a misplaced key gets a message of its own.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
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
