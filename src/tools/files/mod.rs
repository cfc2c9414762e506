//! The file tools. Which paths they may touch is decided in [`crate::workspace`].

mod answer;
mod find_path;
mod list_directory;
pub mod pdf;
mod read_text_file;
mod search;
mod search_content;
mod text;

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::{Call, Registered, ToolError};
use crate::{config::Settings, store::Store, workspace::PathError};

/// Decoding a PDF or an image can take hundreds of megabytes.
const DECODERS_AT_ONCE: usize = 2;

pub fn tools() -> Vec<Registered> {
    vec![
        Registered::of::<read_text_file::ReadTextFile>(),
        Registered::of::<list_directory::ListDirectory>(),
        Registered::of::<find_path::FindPath>(),
        Registered::of::<search_content::SearchContent>(),
    ]
}

pub struct FileState {
    searches: Arc<search::Searches>,
    decoders: Arc<Semaphore>,
}

impl FileState {
    /// Also called by commands that work on the saved state, so it must be cheap.
    pub fn open(_store: Store, _settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            searches: search::Searches::new(),
            decoders: Arc::new(Semaphore::new(DECODERS_AT_ONCE)),
        })
    }

    /// Once, when an instance starts.
    pub fn recover(&self) -> anyhow::Result<()> {
        Ok(())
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
