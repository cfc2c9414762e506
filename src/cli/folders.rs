//! `folders`.

use std::path::PathBuf;

use super::{Exit, Session, output};
use crate::owner::{
    folders::{AddFolder, FolderSource, Folders, ForgetMount, ListFolders, RemoveFolder},
    settings::widening::Preview,
};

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
        /// Don't ask before a read-only folder becomes writable
        #[arg(long, short)]
        yes: bool,
    },
    /// Stop sharing a folder; its files stay
    #[command(after_help = "Example:\n  edgeward folders remove ~/notes")]
    Remove { dir: PathBuf },
    /// Use a folder whose drive is gone permanently as an ordinary folder
    #[command(after_help = "Example:\n  edgeward folders forget-mount /mnt/data")]
    ForgetMount { dir: PathBuf },
    /// List the shared folders
    #[command(after_help = "Example:\n  edgeward folders list --json")]
    List,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Add {
            dir,
            read_only,
            yes,
        } => {
            let path = session.places.absolute(&dir);
            let add = AddFolder { path, read_only };
            output::confirm(session.perform(Preview::Folder(add.clone())).await?, yes)?;
            session.show(&session.perform(add).await?, print)
        }
        Command::Remove { dir } => {
            let path = session.places.absolute(&dir);
            session.show(&session.perform(RemoveFolder { path }).await?, |removed| {
                print(&removed.left);
                if let Some(around) = &removed.still_inside {
                    output::line(output::clean(format_args!(
                        "Clients still reach it, as part of {around}."
                    )));
                }
            })
        }
        Command::ForgetMount { dir } => {
            let path = session.places.absolute(&dir);
            session.show(&session.perform(ForgetMount { path }).await?, print)
        }
        Command::List => session.show(&session.perform(ListFolders {}).await?, print),
    }
}

fn print(list: &Folders) {
    if list.folders.is_empty() {
        output::line("No folder is shared. Share one with `edgeward folders add DIR`.");
        return;
    }
    let rows = list.folders.iter().map(|folder| {
        let access = match (folder.available, folder.read_only) {
            (false, _) if folder.source != FolderSource::Default => "unavailable",
            (_, true) => "read-only",
            (_, false) => "read and write",
        };
        [
            folder.path.display().to_string(),
            access.to_owned(),
            folder.source.to_string(),
        ]
    });
    output::table(["FOLDER", "ACCESS", "FROM"], rows);
}
