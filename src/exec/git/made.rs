//! A repository that a command has made. It stays, without what would make git run a program.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{
    harmless, index::Entry, plumbing::Plumbing, repository::write_setting, settings,
    take_over::is_head,
};
use crate::{
    exec::{Context, ExecError},
    platform::fs,
};

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Verdict {
    /// What must be set aside, inside the `.git`.
    pub harmful: Vec<PathBuf>,
    /// What its config is to become: without what is harmful, and marked as a command's.
    pub config: Option<String>,
}

impl Context {
    /// `git_dir` is a folder named `.git`. Changes nothing.
    pub(in crate::exec) fn inspect_made(&self, git_dir: &Path) -> Result<Verdict, ExecError> {
        let mut verdict = Verdict::default();
        harmful_below(git_dir, Path::new(""), &mut verdict.harmful)?;
        if !is_head(&read(&git_dir.join("HEAD"))?) {
            return Err(ExecError::Failed("it has no valid HEAD".to_owned()));
        }
        let config = git_dir.join("config");
        // Git would obey these while it is asked about the rest.
        let misleads = |name| verdict.harmful.contains(&git_dir.join(name));
        if ["commondir", "config", "objects", "objects/info/alternates"]
            .into_iter()
            .any(misleads)
        {
            return Ok(verdict);
        }
        let text = String::from_utf8_lossy(&read(&config).unwrap_or_default()).to_lowercase();
        if text.contains("[include") {
            verdict.harmful.push(config);
            return Ok(verdict);
        }
        let top = git_dir.parent().unwrap_or(git_dir);
        let git = self.plumbing_in(top)?;
        let settings = config
            .exists()
            .then(|| git.settings_in(&config))
            .transpose()?;
        let (marks, all): (Vec<_>, Vec<_>) = (settings.into_iter().flatten())
            .partition(|setting| setting.starts_with(settings::MARK));
        let mut kept = all.clone();
        kept.retain(|setting| harmless::is_harmless_setting(setting));
        let remotes = Vec::from_iter(kept.iter().filter(|it| it.starts_with("remote.")).cloned());
        kept.retain(|setting| !harmless::names_no_remote(setting, &remotes));
        if kept != all || marks != [settings::MADE] || !settings::is_marked_as_made(git_dir) {
            let mut text = String::new();
            (kept.iter()).for_each(|setting| write_setting(&mut text, setting));
            write_setting(&mut text, settings::MADE);
            verdict.harmful.extend((kept != all).then_some(config));
            verdict.config = Some(text);
        }
        let index = git_dir.join("index");
        if !verdict.harmful.contains(&index) && !has_sound_index(&git, &index) {
            verdict.harmful.push(index);
        }
        Ok(verdict)
    }
}

fn has_sound_index(git: &Plumbing, index: &Path) -> bool {
    let check = |entry: Entry| match entry.stays_in_work_tree() {
        true => Ok(()),
        false => Err(io::ErrorKind::InvalidData.into()),
    };
    git.for_each_entry(index, check).is_ok()
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    let found = file.symlink_metadata()?;
    if !found.is_file() || found.len() > MAX_SETTINGS_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    std::fs::read(file)
}

fn harmful_below(git_dir: &Path, below: &Path, harmful: &mut Vec<PathBuf>) -> io::Result<()> {
    const MAX_DEPTH: usize = 32;
    let mut entries = Vec::new();
    fs::list(&fs::open_dir(&git_dir.join(below))?, |name, kind| {
        entries.push((below.join(name), kind))
    })?;
    for (name, kind) in entries {
        let real = git_dir.join(&name);
        let has_end = |wanted: &[&str]| {
            name.extension()
                .is_some_and(|end| wanted.iter().any(|one| end == *one))
        };
        let is_one_of = |names: &str| names.split(' ').any(|known| name == *known);
        let is_stored = name.starts_with("lfs")
            || name.starts_with("objects") && !name.starts_with("objects/info");
        let is_harmless = match kind {
            _ if crate::exec::hold::is_held(&name) => continue,
            fs::Kind::Folder => {
                name.iter().count() < MAX_DEPTH
                    && (is_stored
                        || harmless::is_work_state(&name)
                        || is_one_of("hooks info branches objects/info"))
            }
            fs::Kind::File if has_end(&["sample", "lock"]) || is_stored => true,
            fs::Kind::File
                if name.starts_with("rebase-merge")
                    || name.starts_with("rebase-apply")
                    || name.starts_with("sequencer")
                    || name == *harmless::CONFLICTS =>
            {
                read(&real)
                    .is_ok_and(|bytes| harmless::disarmed(&name, &bytes).as_deref() == Some(&bytes))
            }
            fs::Kind::File if name == *"config" => read(&real).is_ok(),
            fs::Kind::File => {
                harmless::is_work_state(&name)
                    || is_one_of(
                        "description info/exclude info/sparse-checkout info/refs objects/info/packs objects/info/commit-graph",
                    )
            }
            fs::Kind::Link | fs::Kind::Special => false,
        };
        if !is_harmless {
            harmful.push(real);
        } else if kind == fs::Kind::Folder {
            harmful_below(git_dir, &name, harmful)?;
        }
    }
    Ok(())
}
