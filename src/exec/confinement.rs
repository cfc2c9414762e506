//! What `status` and `doctor` say about the sandbox.

use edgeward_common::finding::{Code, Finding};
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::{config::Config, platform::sandbox};

/// What the kernel really enforces around commands.
#[derive(Serialize, Deserialize, TS)]
pub struct Confinement {
    pub sandboxed: bool,
    /// What confines, or why nothing does.
    pub detail: String,
    /// What gets through on this machine, though not on every one.
    pub gaps: Vec<String>,
    /// The added commands and the operations that run outside it.
    pub exempt: Vec<String>,
}

impl Confinement {
    /// The first call blocks for a few milliseconds.
    pub fn of(config: &Config) -> Self {
        if let Some(why) = why_unconfined(config) {
            return Self {
                sandboxed: false,
                detail: why.to_owned(),
                gaps: Vec::new(),
                exempt: Vec::new(),
            };
        }
        let (detail, gaps) = sandbox::describe();
        let commands = config
            .commands
            .allow
            .iter()
            .filter(|added| added.rights.unconfined)
            .map(|added| added.what.to_string());
        let operations = config
            .operations
            .enabled()
            .into_iter()
            .filter(|(_, recipe)| recipe.unconfined);
        let exempt = commands
            .chain(operations.map(|(id, _)| format!("operation {id}")))
            .collect();
        Self {
            sandboxed: true,
            detail,
            gaps: gaps.into_iter().map(str::to_owned).collect(),
            exempt,
        }
    }
}

/// None where the sandbox is on and complete, which the `develop` profile needs.
pub fn why_unconfined(config: &Config) -> Option<&'static str> {
    let turned_off = (!config.commands.sandbox).then_some("`commands.sandbox` is false");
    turned_off.or_else(|| Some(sandbox::shortfall()?.why))
}

/// None also if the owner has turned the sandbox off.
pub fn sandbox_finding(config: &Config) -> Option<Finding> {
    let shortfall = config.commands.sandbox.then(sandbox::shortfall)??;
    let message = format!(
        "The sandbox is incomplete, because {}. The default commands work; any other runs only if you add it with --unconfined.",
        shortfall.why
    );
    Some(Finding::new(
        Code::SandboxIncomplete,
        message,
        shortfall.remedy,
    ))
}

impl std::fmt::Display for Confinement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}{}",
            if self.sandboxed { "" } else { "none: " },
            self.detail
        )?;
        self.gaps.iter().try_for_each(|gap| write!(f, "; {gap}"))?;
        if !self.exempt.is_empty() {
            write!(f, "; not for: {}", self.exempt.join(", "))?;
        }
        Ok(())
    }
}
