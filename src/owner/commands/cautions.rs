//! Rules that allow much more, or much less, than they seem to.

use std::{collections::BTreeMap, path::Path};

use crate::config::{
    commands::{Added, Allowed},
    expand_home,
};

/// These run whatever their arguments say.
const LAUNCHERS: [&str; 21] = [
    "sh",
    "bash",
    "dash",
    "zsh",
    "fish",
    "ksh",
    "pwsh",
    "powershell",
    "cmd",
    "env",
    "xargs",
    "nohup",
    "timeout",
    "python",
    "python3",
    "node",
    "perl",
    "ruby",
    "php",
    "npx",
    "uvx",
];
const ELEVATORS: [&str; 4] = ["sudo", "su", "doas", "pkexec"];

pub(super) fn of(rules: &[Added], home: &Path) -> BTreeMap<String, String> {
    let cautioned = |rule: &Added| Some((rule.what.to_string(), caution(rule, home)?));
    rules.iter().filter_map(cautioned).collect()
}

fn caution(rule: &Added, home: &Path) -> Option<String> {
    let Allowed::Prefix(prefix) = &rule.what else {
        return None;
    };
    let (typed, arguments) = prefix.words.split_first()?;
    let program = expand_home(typed.as_ref(), home);
    let name = program.file_stem()?.to_str()?;
    // Such a path starts from each command's own folder.
    let is_relative = program.is_relative() && typed.contains(std::path::is_separator);
    let names_no_script = arguments.iter().all(|word| word.starts_with('-'));
    if ELEVATORS.contains(&name) {
        Some(if rule.rights.unconfined {
            format!("`{name}` runs what follows it as root, wherever it asks for no password.")
        } else {
            format!("`{name}` will fail: nothing in the sandbox can gain rights.")
        })
    } else if !is_relative && which::which(&program).is_err() {
        Some(format!(
            "`{typed}` is not installed, or not on edgeward's PATH, so this will fail."
        ))
    } else if LAUNCHERS.contains(&name) && names_no_script && !rule.exact {
        Some(format!(
            "`{name}` runs whatever it is given, so this allows any command with these rights."
        ))
    } else {
        None
    }
}
