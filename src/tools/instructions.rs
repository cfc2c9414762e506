//! Hands a chat a project's AGENTS.md or CLAUDE.md when it first works there.
//!
//! No session tells one chat from the next. So a client counts as a new chat when it calls
//! `overview`, or after an hour without work in any folder.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rmcp::model::{ContentBlock, JsonObject};

use super::{Call, MAX_RESULT_CHARS, Reply};
use crate::workspace::Access;

const MAX_CHARS: usize = 20_000;
/// With less room in a result, they wait for the next.
const MIN_CHARS: usize = 5_000;
const NEW_CHAT_AFTER: Duration = Duration::from_secs(60 * 60);
const MAX_PLACES: usize = 1_000;

#[derive(Default)]
pub struct Shown(Mutex<HashMap<String, Chat>>);

struct Chat {
    last_call: Instant,
    files: HashSet<PathBuf>,
    /// As typed. They need not be looked at again.
    places: HashSet<String>,
}

impl Shown {
    fn of<T>(&self, grant: &str, with: impl FnOnce(&mut Chat) -> T) -> T {
        let mut chats = self.0.lock();
        chats.retain(|_, chat| chat.last_call.elapsed() < NEW_CHAT_AFTER);
        let chat = chats.entry(grant.to_owned()).or_insert_with(|| Chat {
            last_call: Instant::now(),
            files: HashSet::new(),
            places: HashSet::new(),
        });
        chat.last_call = Instant::now();
        with(chat)
    }
}

/// The path that a file tool's call is about.
pub fn place_in(arguments: &JsonObject) -> Option<String> {
    let named = |name| arguments.get(name);
    let first = || named("paths")?.get(0);
    let edited = || named("edits")?.get(0)?.get("path");
    let path = (named("path").or_else(|| named("destination")))
        .or_else(first)
        .or_else(edited)?;
    path.as_str().map(str::to_owned)
}

impl Call {
    /// For `overview`: those of the shared folders themselves. Blocks.
    pub(super) fn first_instructions(&self) -> String {
        self.state.instructions.0.lock().remove(self.grant());
        let layout = self.workspace.layout();
        let files = layout
            .roots()
            .filter_map(|root| crate::workspace::instructions_in(&root.real));
        self.instructions(files.collect(), MAX_CHARS, |file| {
            format!("# {}", file.display())
        })
    }

    /// Adds those that hold at a typed path, and that this chat has not had.
    pub(super) async fn introduce(&self, place: String, reply: &mut Reply) {
        let texts = reply.0.content.iter().filter_map(ContentBlock::as_text);
        let used: usize = texts.map(|block| block.text.len()).sum();
        let room = MAX_RESULT_CHARS.saturating_sub(used + 2_000).min(MAX_CHARS);
        let is_new = |chat: &mut Chat| {
            if chat.places.len() >= MAX_PLACES {
                chat.places.clear();
            }
            chat.places.insert(place.clone())
        };
        if room < MIN_CHARS || !self.state.instructions.of(self.grant(), is_new) {
            return;
        }
        let find = move |call: &Call| {
            let layout = call.workspace.layout();
            let target = layout.resolve(&place, None, Access::Read)?;
            let mut files = layout.instructions_for(target.real());
            call.state.instructions.of(call.grant(), |chat| {
                chat.files
                    .extend(files.iter().filter(|file| *file == target.real()).cloned());
                files.retain(|file| !chat.files.contains(file));
            });
            let heading = |file: &Path| {
                format!(
                    "[The instructions for work here, from `{}`:]",
                    layout.shown(file)
                )
            };
            Ok(call.instructions(files, room, heading))
        };
        let text = self.blocking(find).await.unwrap_or_default();
        (reply.0.content).extend((!text.is_empty()).then(|| ContentBlock::text(text.trim_end())));
    }

    fn instructions(
        &self,
        files: Vec<PathBuf>,
        max_chars: usize,
        heading: impl Fn(&Path) -> String,
    ) -> String {
        let (layout, share) = (self.workspace.layout(), max_chars / files.len().max(1));
        let section = |file: &PathBuf| {
            let mask = |text: &mut String| self.masker(file.parent()).mask_string(text);
            let text = layout.read_instructions(file, share, mask)?;
            Some(format!("{}\n{}\n\n", heading(file), text.trim()))
        };
        let text = files.iter().filter_map(section).collect();
        (self.state.instructions).of(self.grant(), |chat| chat.files.extend(files));
        text
    }
}
