//! A copy of the last `config.toml` that was in force.
//!
//! A file that is gone, empty or cut short still parses, and its defaults are wider than what it
//! held: Funnel in place of the saved edge, and no folder read-only. Only the copy tells that.

use std::path::PathBuf;

use anyhow::bail;
use edgeward_common::private;

use super::ConfigFile;
use crate::config::Config;

pub const LAST_GOOD: &str = "config.last-good.toml";

impl ConfigFile {
    pub fn last_good(&self) -> PathBuf {
        self.path.with_file_name(LAST_GOOD)
    }

    /// The settings work without the copy, so a failure is only logged.
    pub fn keep_as_last_good(&self, text: &str) {
        let copy = self.last_good();
        if std::fs::read(&copy).unwrap_or_default() == text.as_bytes() {
            return;
        }
        if let Err(error) = private::replace(&copy, text.as_bytes()) {
            tracing::warn!("can't write {}: {error}", copy.display());
        }
    }

    /// How to return to the last good file, if there is one.
    pub fn offer_last_good(&self) -> Option<String> {
        let copy = self.last_good();
        let paths = [copy.to_str()?, self.path.to_str()?];
        let paths = shlex::try_join(paths).ok().filter(|_| copy.is_file())?;
        Some(format!("`cp {paths}` puts back the last good file"))
    }

    pub(super) fn check_whole(&self, text: &str) -> anyhow::Result<()> {
        let good = std::fs::read_to_string(self.last_good()).unwrap_or_default();
        let is_blank = text.trim().is_empty();
        let Some(missing) = good.strip_prefix(if is_blank { "" } else { text }) else {
            return Ok(());
        };
        if missing.trim().is_empty() {
            return Ok(());
        }
        let (Ok(before), Ok(now)) = (self.parse(&good), self.parse(text)) else {
            return Ok(());
        };
        let ends_mid_line = !text.ends_with('\n') && !missing.starts_with(['\r', '\n']);
        let damage = match () {
            () if before == now => return Ok(()),
            () if is_blank => "is empty or gone",
            () if ends_mid_line || has_lost_a_limit(&before, &now) => "looks cut short",
            // As when the owner deletes the last rule by hand.
            () => return Ok(()),
        };
        bail!(
            "{} {damage}, which could widen what clients may do. {}; if you meant it, delete {}",
            self.path.display(),
            self.offer_last_good().unwrap_or_default(),
            self.last_good().display()
        )
    }
}

/// Whether the missing end did more than allow things. Half an entry may lack its `read_only`.
fn has_lost_a_limit(before: &Config, now: &Config) -> bool {
    let mut read_only = before.folders.iter().filter(|folder| folder.read_only);
    let (rules, recipes) = (&before.commands.allow, &before.operations.recipes);
    before.edge != now.edge
        || now.panel.is_remote() && !before.panel.is_remote()
        || before.secrets != now.secrets
        || before.gate.calls_per_minute() < now.gate.calls_per_minute()
        || before.gate.token_lifetime() < now.gate.token_lifetime()
        || read_only.any(|folder| !now.folders.contains(folder))
        || !rules.starts_with(&now.commands.allow)
        || (now.operations.recipes.iter()).any(|(id, recipe)| recipes.get(id) != Some(recipe))
        || (now.providers.iter()).any(|(name, saved)| before.providers.get(name) != Some(saved))
}
