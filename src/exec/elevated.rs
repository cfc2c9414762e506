//! Operations that run as root: through sudo, and only in the forms that sudoers spells out.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::operations::fill;
use crate::{config::commands::Recipe, platform::root};

/// The words that run `argv` as root. A password that the owner typed a moment ago does not count.
/// An error completes "it can't run as root, because".
pub(super) fn through_sudo(argv: &[String]) -> Result<Vec<String>, String> {
    let command = exact(argv)?;
    let sudo = root::system_program("sudo").ok_or("sudo is not installed")?;
    let sudo = [&sudo.to_string_lossy(), "-n", "-k"].map(str::to_owned);
    Ok(sudo.into_iter().chain(command).collect())
}

/// With its program's full path. Whoever could change that, or a script that it is given, would be root.
fn exact(argv: &[String]) -> Result<Vec<String>, String> {
    if let Some(obstacle) = root::obstacle() {
        return Err(obstacle.to_owned());
    }
    let (name, args) = argv.split_first().ok_or("it names no program")?;
    let program =
        root::system_program(name).ok_or_else(|| format!("there is no program {name}"))?;
    let files = args.iter().flat_map(|word| paths_in(word));
    for file in files.chain([program.clone()]) {
        if let Some(step) = root::open_to_others(&file) {
            let (file, step) = (file.display(), step.display());
            return Err(format!(
                "others than root can change {file}, through {step}; if that is only its data, name it in a script that only root can change"
            ));
        }
    }
    let program = program.to_string_lossy().into_owned();
    Ok([program].into_iter().chain(args.iter().cloned()).collect())
}

/// What a program that runs in `/` could take for a path: `a/b`, `--config=/a`, `-f/a` or `/a:/b`.
fn paths_in(word: &str) -> impl Iterator<Item = PathBuf> {
    word.split(['=', ',', ':']).flat_map(|part| {
        let from_slash = part.find('/').map(|slash| &part[slash..]);
        let readings = from_slash.into_iter().flat_map(move |rest| [part, rest]);
        readings.map(|path| Path::new("/").join(path))
    })
}

/// Each command that the recipe can run, as sudoers writes it.
pub fn sudoers_commands(recipe: &Recipe) -> Result<Vec<String>, String> {
    let mut all = vec![BTreeMap::new()];
    for (name, param) in &recipe.params {
        let values = param.kind.all_values().unwrap_or_default();
        let with_each = all.iter().flat_map(|others: &BTreeMap<String, String>| {
            values.iter().map(|value| {
                let mut filled = others.clone();
                filled.insert(name.0.clone(), value.clone());
                filled
            })
        });
        all = with_each.collect();
    }
    let written = |values: &BTreeMap<String, String>| {
        let argv: Vec<String> = recipe.argv.iter().map(|word| fill(word, values)).collect();
        let mut words = exact(&argv)?;
        // With no argument at all, sudo would allow any.
        if words.len() == 1 {
            words.push(r#""""#.to_owned());
        }
        Ok((words.join(" ").replace(',', r"\,").replace(':', r"\:")).replace('=', r"\="))
    };
    all.iter().map(written).collect()
}
