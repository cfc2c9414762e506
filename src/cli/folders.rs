//! `folders`.

use std::path::PathBuf;

use super::{Exit, Session, output};
use crate::owner::folders::{AddFolder, ListFolders, RemoveFolder};

/// Choose the folders that clients may use
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward folders add ~/projects")]
pub enum Command {
    /// Share a folder, or change whether it is read-only
    #[command(after_help = "Example:\n  edgeward folders add ~/notes --read-only")]
    Add {
        dir: PathBuf,
        /// Clients may read it and not change it
        #[arg(long)]
        read_only: bool,
    },
    /// Stop sharing a folder; its files stay
    #[command(after_help = "Example:\n  edgeward folders remove ~/notes")]
    Remove { dir: PathBuf },
    /// List the shared folders
    #[command(after_help = "Example:\n  edgeward folders list --json")]
    List,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let folders = match command {
        Command::Add { dir, read_only } => {
            session
                .perform(AddFolder {
                    path: session.places.absolute(&dir),
                    read_only,
                })
                .await?
        }
        Command::Remove { dir } => {
            session
                .perform(RemoveFolder {
                    path: session.places.absolute(&dir),
                })
                .await?
        }
        Command::List => session.perform(ListFolders {}).await?,
    };
    session.show(&folders, |list| {
        let rows = list.folders.iter().map(|folder| {
            let access = match (folder.available, folder.read_only) {
                (false, _) if folder.source != "default" => "unavailable",
                (_, true) => "read-only",
                (_, false) => "read and write",
            };
            [
                folder.path.display().to_string(),
                access.to_owned(),
                folder.source.replace("launch", "--root or MCP_DATA_DIR"),
            ]
        });
        output::table(["FOLDER", "ACCESS", "FROM"], rows);
    })
}
