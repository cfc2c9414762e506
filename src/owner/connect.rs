//! What a client needs in order to connect, and how far recent ones got.

use clap::ValueEnum;
use qrcode::{QrCode, render::svg};
use serde::{Deserialize, Serialize};
use serde_json::json;
use ts_rs::TS;

use super::{Action, Level, Owner, edge::mcp_url};
use crate::{config::Places, health::attempts::Attempt, mcp::INSTRUCTIONS};

#[derive(Serialize, Deserialize)]
pub struct GetCredentials {
    /// Makes a new passphrase and client secret first.
    #[serde(default)]
    pub rotate: bool,
}

/// Has no `Debug`: it exists only to be shown to the owner.
#[derive(Serialize, Deserialize, TS)]
pub struct Credentials {
    pub url: String,
    pub client_id: String,
    pub client_secret: String,
    pub passphrase: String,
}

impl Action for GetCredentials {
    const NAME: &'static str = "credentials";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Credentials;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        self.rotate.then(|| "rotate".to_owned())
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Credentials> {
        let authority = &owner.app.authority;
        if self.rotate {
            authority.rotate_credentials()?;
        }
        let credentials = authority.credentials();
        Ok(Credentials {
            url: mcp_url(owner),
            client_id: credentials.client_id.clone(),
            client_secret: credentials.client_secret.expose().to_owned(),
            passphrase: credentials.passphrase.expose().to_owned(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetGuide {}

#[derive(Serialize, Deserialize, TS)]
pub struct Guide {
    pub url: String,
    /// The URL as an SVG image.
    pub qr_code: String,
    pub instructions: String,
    pub local_clients: Vec<LocalRecipe>,
    pub attempts: Vec<Attempt>,
}

impl Action for GetGuide {
    const NAME: &'static str = "connect.guide";
    type Output = Guide;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Guide> {
        let (url, settings) = (mcp_url(owner), &owner.app.settings);
        Ok(Guide {
            qr_code: QrCode::new(&url)?.render::<svg::Color>().build(),
            url,
            instructions: INSTRUCTIONS.to_owned(),
            local_clients: LocalClient::value_variants()
                .iter()
                .map(|client| client.recipe(&settings.own_exe, &settings.places))
                .collect(),
            attempts: owner.live()?.attempt_log.attempts(),
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LocalClient {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    Vscode,
}

/// Ready-made settings that start the bridge.
#[derive(Serialize, Deserialize, TS)]
pub struct LocalRecipe {
    pub client: String,
    /// Where the text goes.
    pub place: String,
    pub text: String,
}

impl LocalClient {
    /// Names the program by its full path, since desktop apps don't get the shell's `PATH`.
    pub fn recipe(self, program: &std::path::Path, places: &Places) -> LocalRecipe {
        let (client, place) = match self {
            Self::ClaudeCode => ("Claude Code", "Run this in a terminal"),
            Self::ClaudeDesktop => (
                "Claude Desktop",
                "Merge this into claude_desktop_config.json (Settings, Developer, Edit Config)",
            ),
            Self::Codex => ("Codex", "Add this to ~/.codex/config.toml"),
            Self::Cursor => ("Cursor", "Merge this into ~/.cursor/mcp.json"),
            Self::Vscode => (
                "VS Code",
                "Merge this into mcp.json (command: MCP: Open User Configuration)",
            ),
        };
        let mut server =
            json!({"command": program.to_string_lossy(), "args": ["bridge", "--name", client]});
        if !places.has_default_state_dir() {
            server["env"] = json!({"EDGEWARD_HOME": places.state_dir.to_string_lossy()});
        }
        let text = match self {
            Self::ClaudeCode => {
                let server = server.to_string().replace('\'', r"'\''");
                format!("claude mcp add-json --scope user edgeward '{server}'")
            }
            Self::ClaudeDesktop | Self::Cursor => {
                format!("{:#}", json!({"mcpServers": {"edgeward": server}}))
            }
            Self::Codex => {
                let table = toml_edit::ser::to_string(&server).unwrap_or_default();
                format!("[mcp_servers.edgeward]\n{}", table.trim_end())
            }
            Self::Vscode => {
                server["type"] = "stdio".into();
                format!("{:#}", json!({"servers": {"edgeward": server}}))
            }
        };
        LocalRecipe {
            client: client.to_owned(),
            place: place.to_owned(),
            text,
        }
    }
}
