//! `clients documents`.

use super::{
    Exit, Session,
    output::{self, clean},
};
use crate::owner::client_documents::EditDocuments;

/// Let in clients whose id is the URL of a metadata document, beyond the known ones
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward clients documents list")]
pub enum Command {
    /// Fetch the document, and let its client ask for your consent
    #[command(
        after_help = "Example:\n  edgeward clients documents add https://app.example.com/client.json"
    )]
    Add { url: String },
    /// Forget it, and revoke its client
    #[command(
        after_help = "Example:\n  edgeward clients documents remove https://app.example.com/client.json"
    )]
    Remove { url: String },
    /// List those that you added
    #[command(after_help = "Example:\n  edgeward clients documents list --json")]
    List,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let action = match command {
        Command::Add { url } => EditDocuments::Add(url),
        Command::Remove { url } => EditDocuments::Remove(url),
        Command::List => EditDocuments::List,
    };
    session.show(&session.perform(action).await?, |list| {
        output::line("Built in: Claude, Claude Code, ChatGPT, Codex, Grok, Gemini, VS Code, Cursor, Zed, Goose and opencode.");
        for document in &list.documents {
            output::line(clean(format_args!("Added:    {} ({})", document.url, document.name)));
        }
        for callback in &list.refused_callbacks {
            output::line(clean(format_args!(
                "The callback {callback} works only once you allow it with `edgeward callbacks add`."
            )));
        }
    })
}
