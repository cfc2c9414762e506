//! What the searches share: a parallel walk over folder listings that are kept between calls.

mod cache;
mod glob;
mod grep;
mod ignores;
mod left_out;
mod listing;
mod walk;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use cache::Cache;
pub use glob::{Filter, Glob, lowered, lowered_folder};
pub use grep::{Grep, Hits, Output, Pattern};
pub use left_out::Omission;
use listing::Listing;
use tokio::sync::Semaphore;
pub use walk::{Folder, Visitor, Walk};

use crate::tools::{Call, Reply, ToolError};

const DEFAULT_RESULTS: usize = 100;
pub const MAX_RESULTS: usize = 2000;

/// About a million names of ordinary length.
const LISTING_BYTES: usize = 32 << 20;
const IGNORE_RULE_BYTES: usize = 8 << 20;
const KEPT_WHILE_IDLE: Duration = Duration::from_secs(30 * 60);
const SEARCHES_AT_ONCE: usize = 8;

pub struct Searches {
    listings: Cache<Listing>,
    ignore_rules: Cache<ignore::gitignore::Gitignore>,
    /// Numbers each walk, so that the caches can tell what is still in use.
    walks: AtomicU64,
    turns: Arc<Semaphore>,
    forgetting: parking_lot::Mutex<Option<tokio::task::AbortHandle>>,
}

impl Searches {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            listings: Cache::new(LISTING_BYTES),
            ignore_rules: Cache::new(IGNORE_RULE_BYTES),
            walks: AtomicU64::new(0),
            turns: Arc::new(Semaphore::new(SEARCHES_AT_ONCE)),
            forgetting: parking_lot::Mutex::default(),
        })
    }

    fn next_walk(&self) -> u64 {
        self.walks.fetch_add(1, Ordering::Relaxed) + 1
    }

    fn forget_when_idle(self: &Arc<Self>) {
        let searches = Arc::downgrade(self);
        let timer = tokio::spawn(async move {
            tokio::time::sleep(KEPT_WHILE_IDLE).await;
            if let Some(searches) = searches.upgrade() {
                searches.listings.clear();
                searches.ignore_rules.clear();
            }
        });
        if let Some(earlier) = self.forgetting.lock().replace(timer.abort_handle()) {
            earlier.abort();
        }
    }
}

/// Runs a search in its turn, so that many at once can't use up the threads or the memory.
pub async fn in_turn(
    call: &Call,
    search: impl FnOnce(&Call) -> Result<Reply, ToolError> + Send + 'static,
) -> Result<Reply, ToolError> {
    let searches = &call.state.files.searches;
    searches.forget_when_idle();
    call.blocking_in_turn(&searches.turns, search).await
}

pub fn result_limit(asked: Option<usize>) -> usize {
    asked
        .filter(|asked| *asked > 0)
        .unwrap_or(DEFAULT_RESULTS)
        .min(MAX_RESULTS)
}

/// How to see more, once `shown` results have filled the answer.
pub fn how_to_see_more(shown: usize, limit: usize) -> &'static str {
    if shown == limit && limit < MAX_RESULTS {
        "Narrow `query` or `path`, or raise `limit` (at most 2000)."
    } else {
        "One result holds no more; narrow `query` or `path`."
    }
}

/// A search, as the audit has it.
pub fn subject(query: &str, path: Option<&str>) -> String {
    path.map_or_else(|| query.to_owned(), |path| format!("{query} (in {path})"))
}
