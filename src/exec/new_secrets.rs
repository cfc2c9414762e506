//! Ends a confined command when a secret appears where it can read.
//!
//! A mount covers only what exists when the command starts, and a running one can't be given more.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{Context, hold};
use crate::{
    platform::sandbox::Plan,
    tasks::{Outcome, Task},
    workspace::{Level, Protected},
};

/// Unless a look takes long.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const REST_FACTOR: u32 = 20;

pub struct SecretWatch {
    context: Context,
    writable: Vec<PathBuf>,
    /// Those that are hidden from it, and those that it may have made itself.
    known: BTreeSet<PathBuf>,
}

impl SecretWatch {
    pub fn new(context: &Context, plan: &Plan) -> Self {
        Self {
            context: context.clone(),
            writable: plan.write.clone(),
            known: plan.hidden.iter().cloned().collect(),
        }
    }

    pub async fn run(mut watch: Option<Self>, task: &Task) -> Infallible {
        let mut pause = LOOK_EVERY;
        while let Some(mut looking) = watch.take() {
            tokio::time::sleep(pause).await;
            let (began, is_task) = (Instant::now(), task.is_kept());
            let look = tokio::task::spawn_blocking(move || (looking.look(is_task), looking));
            match look.await {
                Ok((None, looking)) => watch = Some(looking),
                Ok((Some(why), _)) => task.stop(Outcome::Withdrawn { why }),
                Err(_) => {}
            }
            pause = LOOK_EVERY.max(began.elapsed() * REST_FACTOR);
        }
        std::future::pending().await
    }

    /// Why it must end, if it must. Who wrote a file can't be told. A setup step makes a `.env`
    /// while its call still waits, and a test makes a key at any time.
    fn look(&mut self, is_task: bool) -> Option<String> {
        let context = &self.context;
        let folders = Vec::from_iter(context.roots(false).chain(context.roots(true)));
        let is_new = |found: &Protected| {
            found.group.level == Level::Secret
                && found.group.name != Some("git-objects")
                && !found.path.ancestors().any(|path| self.known.contains(path))
                && !self.writable.contains(&found.path)
                && !hold::made_key(context, found).is_some_and(|mark| mark.exists())
        };
        let mut found = context.policy.workspace.inventory(&folders).protected;
        found.retain(is_new);
        for secret in found {
            let could_make = (self.writable.iter()).any(|folder| secret.path.starts_with(folder));
            if could_make && (!is_task || secret.group.name == Some("keys")) {
                self.known.insert(secret.path);
            } else {
                return Some(format!(
                    "the secret `{}` was saved while it ran, so that the sandbox did not hide it. Run the command again",
                    context.layout.shown(&secret.path)
                ));
            }
        }
        None
    }
}
