//! Running an edge's program.

use std::path::Path;

use edgeward_common::process::Command;

use crate::context::API_KEY_VARIABLES;

/// It inherits neither the OpenAI key nor variables that start with one of `withheld`.
pub(crate) fn command(program: &Path, withheld: &[&str]) -> Command {
    let inherited = std::env::vars_os().filter(|(name, _)| {
        // Windows reads names in any case.
        let upper = name.to_string_lossy().to_ascii_uppercase();
        let mut prefixes = withheld.iter().chain(&API_KEY_VARIABLES);
        !prefixes.any(|prefix| upper.starts_with(prefix))
    });
    Command {
        env: inherited.collect(),
        ..Command::new(program)
    }
}
