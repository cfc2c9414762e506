//! `desktop`.

use super::{Exit, Session, output};
use crate::{
    access::permit::DesktopRights,
    owner::desktop::{GiveDesktop, ShowDesktop, TakeDesktop},
};

/// Let one client use your screen, mouse and keyboard
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward desktop give Claude --screenshots")]
pub enum Command {
    /// Give it to a client, instead of any other
    #[command(after_help = "Example:\n  edgeward desktop give Claude --screenshots --control")]
    Give {
        /// Its id or name
        client: String,
        /// It sees all that is on the screen, with no secret redacted
        #[arg(long)]
        screenshots: bool,
        /// It can do all that you can at the machine, in edgeward's own panel too
        #[arg(long)]
        control: bool,
    },
    /// Take it back
    #[command(after_help = "Example:\n  edgeward desktop take")]
    Take,
    /// Show who has it, and whether it works
    #[command(after_help = "Example:\n  edgeward desktop status --json")]
    Status,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let state = match command {
        Command::Give {
            client,
            screenshots,
            control,
        } => {
            let rights = DesktopRights {
                screenshots,
                control,
            };
            session.perform(GiveDesktop { client, rights }).await?
        }
        Command::Take => session.perform(TakeDesktop {}).await?,
        Command::Status => session.perform(ShowDesktop {}).await?,
    };
    session.show(&state, |state| {
        output::findings(&state.findings);
        output::line(match state.holder {
            Some(_) => "Folders, redaction, the sandbox and undo don't apply to the desktop. A chat sees the tool when it next loads its list.",
            None => "No client has the desktop.",
        });
    })
}
