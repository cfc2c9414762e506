//! The first wall: holds a default command's paths to the file tools' policy, on every system.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use edgeward_common::process::Class;
use globset::{Glob, GlobSet};
use rayon::prelude::*;

use super::{
    Context, ExecError, Job,
    process::Command,
    rules::{Operands, Parsed},
    walk::{Entry, left_out},
};
use crate::{
    platform::fs::Kind,
    workspace::{Fault, PathError},
};

/// Well under each system's limit on a command line.
const BATCH_BYTES: usize = if cfg!(windows) { 24 << 10 } else { 256 << 10 };

pub(super) struct Operand {
    /// What the program is given.
    pub word: String,
    pub real: PathBuf,
}

/// What a default command is given and may see, once its operands are checked.
#[derive(Default)]
struct Checked {
    /// The words after the flags, for each run.
    runs: Vec<Vec<OsString>>,
    read: Vec<PathBuf>,
    list: Vec<PathBuf>,
    refused: Vec<String>,
}

impl Context {
    pub(super) fn default_job(&self, mut parsed: Parsed) -> Result<Job, ExecError> {
        let program = self.program(parsed.program)?;
        let rule = parsed.rule;
        if parsed
            .subcommand
            .is_some_and(|subcommand| subcommand != "--version")
        {
            return self.git_job(program, &parsed).map(|job| Job {
                answers_with_one: rule.answers_with_one,
                ..job
            });
        }
        let checked = match rule.operands {
            Operands::Named | Operands::Listed | Operands::Measured | Operands::Searched => {
                self.check_listing(&parsed)?
            }
            Operands::Read => Checked::reading(self.files(&parsed.operands)?, Vec::new()),
            Operands::Grepped => self.check_grep(&mut parsed)?,
            Operands::Compared => self.check_diff(&parsed)?,
            _ => Checked {
                runs: vec![parsed.operands.iter().map(Into::into).collect()],
                ..Checked::default()
            },
        };
        let mut command = self.command(program, Class::Light);
        command
            .env
            .extend((parsed.program == "which").then(|| self.path_variable()));
        command.sandbox =
            self.narrow_plan(&command.program, checked.read, checked.list, rule.reports);
        let steps = checked.runs.into_iter().map(|words| {
            let options = parsed.options().into_iter().map(OsString::from);
            let is_find = rule.operands == Operands::Searched;
            let args = if is_find {
                words.into_iter().chain(options).collect()
            } else {
                options.chain(words).collect()
            };
            Command {
                args,
                ..command.clone()
            }
        });
        let notes = left_out(&checked.refused).into_iter().collect();
        Ok(Job {
            notes,
            answers_with_one: rule.answers_with_one,
            ..Job::of(steps.collect())
        })
    }

    /// Judges a word as the program will take it, in which `~` and `file:` mean nothing.
    pub(super) fn operand(&self, typed: &str) -> Result<Operand, PathError> {
        let real = match Path::new(typed).components().next() {
            Some(std::path::Component::Prefix(_) | std::path::Component::RootDir) => {
                self.layout.operand(typed, None)?
            }
            _ if typed.starts_with(['~', '$']) || typed.starts_with("file:") => self
                .layout
                .operand(&format!("./{typed}"), Some(&self.cwd))?,
            _ => self.layout.operand(typed, Some(&self.cwd))?,
        };
        // The policy forgives another Unicode spelling, which the program would not.
        let same = dunce::canonicalize(self.cwd.join(typed))
            .map_or_else(|_| !real.exists(), |found| found == real);
        Ok(Operand {
            word: if same {
                typed.to_owned()
            } else {
                real.to_string_lossy().into_owned()
            },
            real,
        })
    }

    /// Operands that will be opened, so a pipe or a device is refused.
    fn files(&self, words: &[String]) -> Result<Vec<Operand>, PathError> {
        let check = |word: &String| match self.operand(word)? {
            Operand { real, .. }
                if real
                    .metadata()
                    .is_ok_and(|found| !found.is_file() && !found.is_dir()) =>
            {
                Err(Fault::Special.at(word))
            }
            operand => Ok(operand),
        };
        words.iter().map(check).collect()
    }

    /// These show names and sizes. That is allowed for a protected file, and not inside a protected folder.
    fn check_listing(&self, parsed: &Parsed) -> Result<Checked, ExecError> {
        let kind = parsed.rule.operands;
        let check = |word: &String| match word.as_str() {
            // `df /` tells no more than `df` does.
            "/" if parsed.rule.reports => Ok(Operand {
                word: word.clone(),
                real: self.cwd.clone(),
            }),
            _ => self.operand(word),
        };
        let mut operands = parsed
            .operands
            .iter()
            .map(check)
            .collect::<Result<Vec<_>, _>>()?;
        if operands.is_empty() && kind != Operands::Named {
            operands.push(self.operand(".")?);
        }
        let limits = parsed
            .values(&["-d", "--max-depth", "-maxdepth"])
            .map(|depth| depth.parse().unwrap_or(usize::MAX));
        let shown_depth = match kind {
            Operands::Listed if parsed.has(&["-R", "--recursive"]) => usize::MAX,
            Operands::Measured if parsed.has(&["-s", "--summarize"]) => 0,
            Operands::Measured | Operands::Searched => limits.max().unwrap_or(usize::MAX),
            _ => 0,
        };
        let skips_dotted =
            kind == Operands::Listed && !parsed.has(&["-a", "-A", "-f", "--all", "--almost-all"]);
        let is_entered = |name: &Path, kind| {
            kind == Kind::Folder && !(skips_dotted && name.to_string_lossy().starts_with('.'))
        };
        for Operand { word, real } in &operands {
            let protected = self.walk(real, shown_depth.saturating_sub(1), is_entered)?;
            // The names of git's objects tell nothing.
            let tells = |entry: &&Entry| !entry.is_git_object;
            if let Some(Entry { relative, .. }) = protected.iter().find(tells) {
                return Err(ExecError::Refused(format!(
                    "`{}` would look inside the protected folder `{}`. Name folders beside it, limit the depth, or use `find_path` or `list_directory`.",
                    parsed.program,
                    edgeward_common::text::printable(
                        &Path::new(word).join(relative).to_string_lossy(),
                        200
                    )
                )));
            }
        }
        let (words, list): (Vec<OsString>, _) = operands
            .into_iter()
            .map(|operand| (operand.word.into(), operand.real))
            .unzip();
        let separator = (kind != Operands::Searched).then(|| "--".into());
        Ok(Checked {
            runs: vec![separator.into_iter().chain(words).collect()],
            list,
            ..Checked::default()
        })
    }

    /// grep never recurses by itself: it is given each file that the policy allows.
    fn check_grep(&self, parsed: &mut Parsed) -> Result<Checked, ExecError> {
        let mut first: Vec<OsString> = Vec::new();
        if !parsed.has(&["-e", "--regexp"]) {
            if parsed.operands.is_empty() {
                return Err(ExecError::Failed(
                    "`grep` has no pattern. Give one, as in `grep -rn main src`.".to_owned(),
                ));
            }
            first.extend(["-e".into(), parsed.operands.remove(0).into()]);
        }
        let mut operands = self.files(&parsed.operands)?;
        const RECURSIVE: [&str; 3] = ["-r", "-R", "--recursive"];
        if !parsed.has(&RECURSIVE) {
            return Ok(Checked::reading(operands, first));
        }
        if operands.is_empty() {
            operands.push(Operand {
                word: String::new(),
                real: self.cwd.clone(),
            });
        }
        if operands.iter().any(|operand| operand.real.is_dir())
            && !parsed.has(&["-h", "--no-filename"])
        {
            first.push("-H".into());
        }
        first.push("--".into());
        let (include, exclude) = (globs(parsed, "--include")?, globs(parsed, "--exclude")?);
        let exclude_folders = globs(parsed, "--exclude-dir")?;
        let wanted = |name: &Path, kind| match kind {
            Kind::Folder => !exclude_folders.is_match(name),
            Kind::File => (include.is_empty() || include.is_match(name)) && !exclude.is_match(name),
            _ => false,
        };
        parsed.flags.retain(|flag| {
            !RECURSIVE.contains(&flag.name)
                && !["--include", "--exclude", "--exclude-dir"].contains(&flag.name)
        });

        let mut checked = Checked::default();
        let mut files: Vec<OsString> = Vec::new();
        for Operand { word, real } in operands {
            if real.is_dir() {
                let (refused, allowed) =
                    self.sort_out(&real, self.walk(&real, usize::MAX, wanted)?);
                let named = |entry: Entry| Path::new(&word).join(entry.relative).into_os_string();
                checked.refused.extend(
                    refused
                        .into_iter()
                        .filter(|entry| !entry.is_git_object)
                        .map(|entry| named(entry).to_string_lossy().into_owned()),
                );
                // To grep, a bare `-` is its input.
                let as_file = |name: OsString| if name == "-" { "./-".into() } else { name };
                files.extend(allowed.into_iter().map(named).map(as_file));
            } else if wanted(
                Path::new(Path::new(&word).file_name().unwrap_or_default()),
                Kind::File,
            ) {
                files.push(word.into());
            }
            checked.read.push(real);
        }
        checked.runs = batches(&first, files);
        Ok(checked)
    }

    /// diff opens what is in a folder even without `-r`, and follows links. It is told to skip the
    /// names of all that the policy refuses.
    fn check_diff(&self, parsed: &Parsed) -> Result<Checked, ExecError> {
        let mut operands = self.files(&parsed.operands)?;
        if let [one, other] = &mut operands[..]
            && one.real.is_dir() != other.real.is_dir()
            && one.real.exists()
            && other.real.exists()
        {
            let (folder, file) = if one.real.is_dir() {
                (one, other)
            } else {
                (other, one)
            };
            let inside =
                Path::new(&folder.word).join(Path::new(&file.word).file_name().unwrap_or_default());
            *folder = self
                .files(&[inside.to_string_lossy().into_owned()])?
                .remove(0);
        }
        let depth = if parsed.has(&["-r", "--recursive"]) {
            usize::MAX
        } else {
            1
        };
        let excluded = parsed.values(&["-x", "--exclude"]).collect::<Vec<_>>();
        let (mut first, mut refused, mut linked) = (Vec::new(), Vec::new(), Vec::new());
        for Operand { word, real } in operands.iter().filter(|operand| operand.real.is_dir()) {
            // Only plain names: two readings of a wildcard could differ.
            let is_excluded = |name: &Path| {
                name.to_str().is_some_and(|name| {
                    !name.contains(['*', '?', '[', '\\']) && excluded.contains(&name)
                })
            };
            let (mut barred, allowed) =
                self.sort_out(real, self.walk(real, depth, |name, _| !is_excluded(name))?);
            for entry in allowed.into_iter().filter(|entry| entry.kind != Kind::File) {
                let target = real
                    .join(&entry.relative)
                    .to_str()
                    .and_then(|path| self.layout.operand(path, None).ok());
                match target.filter(|target| target.is_file()) {
                    Some(target) => linked.push(target),
                    None => barred.push(entry),
                }
            }
            // Skipping names such as `db` would hide ordinary folders too, so `.git` goes whole.
            for entry in barred.iter_mut().filter(|entry| entry.is_git_object) {
                let dot_git = entry
                    .relative
                    .ancestors()
                    .find(|part| part.ends_with(".git"));
                entry.relative = dot_git.unwrap_or(&entry.relative).to_owned();
            }
            barred.dedup_by(|one, other| one.relative == other.relative);
            for Entry { relative, .. } in barred {
                let name = relative.file_name().unwrap_or_default().to_string_lossy();
                let wild = |c| if "[]\\\u{fffd}".contains(c) { '*' } else { c };
                first.extend([
                    "-x".into(),
                    name.chars().map(wild).collect::<String>().into(),
                ]);
                refused.push(
                    Path::new(word)
                        .join(relative)
                        .to_string_lossy()
                        .into_owned(),
                );
            }
        }
        let mut checked = Checked::reading(operands, first);
        checked.read.extend(linked);
        Ok(Checked { refused, ..checked })
    }

    /// The entries that the file tools would refuse, and the rest.
    fn sort_out(&self, top: &Path, entries: Vec<Entry>) -> (Vec<Entry>, Vec<Entry>) {
        entries.into_par_iter().partition(|entry| {
            entry.protected
                || self.cancel.is_cancelled()
                || entry.kind == Kind::File && self.holds_secret(&top.join(&entry.relative))
        })
    }
}

impl Checked {
    fn reading(operands: Vec<Operand>, mut words: Vec<OsString>) -> Self {
        words.push("--".into());
        words.extend(operands.iter().map(|operand| operand.word.clone().into()));
        Self {
            runs: vec![words],
            read: operands.into_iter().map(|operand| operand.real).collect(),
            ..Self::default()
        }
    }
}

/// As many runs as it takes to name all `files`, each starting with `first`.
fn batches(first: &[OsString], files: Vec<OsString>) -> Vec<Vec<OsString>> {
    let (mut runs, mut room): (Vec<Vec<OsString>>, _) = (Vec::new(), 0);
    for file in files {
        let size = file.len() + 1 + size_of::<usize>();
        match runs.last_mut().filter(|_| size <= room) {
            Some(run) => run.push(file),
            None => {
                runs.push([first, &[file]].concat());
                room = BATCH_BYTES;
            }
        }
        room = room.saturating_sub(size);
    }
    runs
}

fn globs(parsed: &Parsed, flag: &str) -> Result<GlobSet, ExecError> {
    let globs: Result<Vec<Glob>, _> = parsed
        .values(&[flag])
        .map(|glob| Glob::new(glob.trim_end_matches('/')))
        .collect();
    globs.and_then(GlobSet::new).map_err(|error| {
        ExecError::Failed(format!("`{flag}` has a bad pattern: {error}. Correct it."))
    })
}

#[cfg(all(test, unix))]
mod tests;
