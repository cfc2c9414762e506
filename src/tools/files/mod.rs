//! The file tools. Which paths they may touch is decided in [`crate::workspace`].

mod answer;
mod arrange;
mod changing;
mod decoder;
mod edit_file;
mod find_path;
mod get_file_info;
mod history;
mod list_directory;
mod read_image;
mod read_text_file;
mod search;
mod search_content;
pub mod text;
pub mod transfer;
mod write_file;

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{Call, Registered, ToolError};
use crate::{
    config::{Settings, commands::EnvTrust},
    store::Store,
    workspace::{PathError, journal::Journal},
};

pub fn tools() -> Vec<Registered> {
    vec![
        Registered::of::<read_text_file::ReadTextFile>(),
        Registered::of::<read_image::ReadImage>(),
        Registered::of::<list_directory::ListDirectory>(),
        Registered::of::<get_file_info::GetFileInfo>(),
        Registered::of::<find_path::FindPath>(),
        Registered::of::<search_content::SearchContent>(),
        Registered::of::<write_file::WriteFile>(),
        Registered::of::<edit_file::EditFile>(),
        Registered::of::<arrange::CreateDirectory>(),
        Registered::of::<arrange::MoveFile>(),
        Registered::of::<arrange::CopyPath>(),
        Registered::of::<arrange::DeletePath>(),
        Registered::of::<transfer::TransferFile>(),
        Registered::of::<history::ListChanges>(),
        Registered::of::<history::UndoChange>(),
    ]
}

pub struct FileState {
    pub journal: Journal,
    pub links: transfer::Links,
    env_trust: EnvTrust,
    searches: Arc<search::Searches>,
    decoder: Arc<decoder::Decoder>,
    changes: Arc<Semaphore>,
}

impl FileState {
    pub(super) fn new(store: Store, settings: &Settings) -> Self {
        Self {
            journal: Journal::open(store, &settings.places.state_dir),
            links: transfer::Links::default(),
            env_trust: settings.env_trust(),
            searches: search::Searches::new(),
            decoder: decoder::Decoder::new(),
            changes: Arc::new(Semaphore::new(1)),
        }
    }

    /// Once, when an instance starts. Reads still work without the journal, and each change tries
    /// again, so a failure does not stop the start.
    pub fn recover(&self) {
        if let Err(fault) = self.journal.recover() {
            tracing::warn!("an unfinished change, if there is one, {fault}");
        }
    }
}

/// Whether the caller has gone or the time is up.
fn must_stop(call: &Call) -> bool {
    call.cancel.is_cancelled() || tokio::time::Instant::now() >= call.deadline
}

impl From<PathError> for ToolError {
    fn from(error: PathError) -> Self {
        if error.is_refusal() {
            Self::Refused(error.to_string())
        } else {
            Self::Failed(error.to_string())
        }
    }
}
