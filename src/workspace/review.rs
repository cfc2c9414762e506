//! What a change would do to the files that the owner's tools run unasked, put so that the owner
//! can judge it. Unlike the diff in a tool's answer, nothing that is added is ever cut.

use std::{
    fmt::Write,
    io::{self, Read},
    path::{Path, PathBuf},
    time::Duration,
};

use cap_fs_ext::MetadataExt;
use serde::{Deserialize, Serialize};
use similar::TextDiff;
use ts_rs::TS;

use super::{
    Access, Fault, Layout, Level, PathError, Target, escaped,
    journal::{Digest, Hasher, Selection},
    rules::{self, Group},
    secrets::{self, Nearby},
    spelling::folded,
};
use crate::platform::fs::{self, Kind};

const MAX_DIFF_BYTES: usize = 256 << 10;
const MAX_COMPARED_BYTES: u64 = 8 << 20;
const MAX_NAMES_LISTED: usize = 100;

/// The part of a change that needs approval.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Proposal {
    /// Names the first such file, and says what runs it.
    pub why: String,
    /// Invisible characters are spelt as escapes.
    pub diff: String,
    /// Of the paths and the exact bytes, old and new.
    #[ts(type = "string")]
    pub digest: Digest,
    /// It asks because something can't be undone, and `diff` names that. Nothing would run.
    #[serde(default)]
    pub is_loss: bool,
}

impl Proposal {
    pub fn of_loss(why: &str, lost: impl IntoIterator<Item = String>) -> Self {
        let diff: String = lost.into_iter().map(|it| format!("- {it}\n")).collect();
        Self {
            why: why.to_owned(),
            digest: Digest::of_bytes(diff.as_bytes()),
            diff,
            is_loss: true,
        }
    }
}

/// Collects the steps of one change.
pub struct Review<'a> {
    layout: &'a Layout,
    why: Option<String>,
    diff: String,
    names: usize,
    hasher: Hasher,
}

/// A file or tree that a change touches.
pub(super) struct Top<'a> {
    pub real: &'a Path,
    /// What git runs there.
    run: Vec<PathBuf>,
    /// The rule that covers all of it.
    rule: Option<&'static Group>,
}

impl<'a> Review<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        Self {
            layout,
            why: None,
            diff: String::new(),
            names: 0,
            hasher: Hasher::new(),
        }
    }

    /// `None` if the change needs no approval.
    pub fn finish(mut self) -> Option<Proposal> {
        if let Some(more @ 1..) = self.names.checked_sub(MAX_NAMES_LISTED) {
            let _ = writeln!(self.diff, "@@ and {more} more deleted or moved @@");
        }
        Some(Proposal {
            why: self.why?,
            diff: self.diff,
            digest: self.hasher.finish(),
            is_loss: false,
        })
    }

    pub(super) fn top<'p>(&self, real: &'p Path) -> Top<'p> {
        let protection = self.layout.rules(Access::Write);
        let projects = protection.aliases.projects();
        let projects = || projects.iter().map(PathBuf::as_path);
        let mut run = protection.places_run_around(real);
        let others = projects().filter(|top| !real.starts_with(top) && top.join(".git").exists());
        run.extend(others.flat_map(|top| protection.places_run_by(Some(top))));
        run.retain(|place| overlap(place, real));
        // A new env file has a stricter rule of its own, which hides its folder's.
        let parts = real.ancestors().take(2);
        let rule = (parts.filter_map(|part| protection.of_names_or_run(part, &run)))
            .chain(protection.of_links_to(real))
            .chain(
                protection
                    .aliases
                    .covering_from(protection, projects(), real),
            )
            .find(|group| group.level == Level::Ask);
        Top { real, run, rule }
    }

    /// The rule that makes a path at or below `top` ask.
    pub(super) fn asking(&self, top: &Top, real: &Path) -> Option<&'static Group> {
        let protection = self.layout.rules(Access::Write);
        let own = || protection.of_names_or_run(real, &top.run);
        (top.rule).or_else(|| own().filter(|group| group.level == Level::Ask))
    }

    /// The rule that covers the file at `real` through another of its names.
    fn rule_of_twin(&self, real: &Path) -> Option<&'static Group> {
        fs::stat(real).ok().filter(|found| found.nlink() > 1)?;
        let (file, metadata) = Target::new(real).open_file().ok()?;
        let protection = self.layout.rules(Access::Write);
        secrets::covering(protection, real, &file, &metadata, &Nearby::of(real)).ok()?
    }

    /// The file is made or changed. `new` gives its bytes from the old ones, if they are needed.
    pub fn write(
        &mut self,
        real: &Path,
        new: impl FnOnce(&[u8]) -> Result<Vec<u8>, Fault>,
    ) -> Result<(), PathError> {
        let Some(group) = self.top(real).rule.or_else(|| self.rule_of_twin(real)) else {
            return Ok(());
        };
        let old = match contents(real) {
            Err(Fault::Io(error)) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            old => old,
        };
        old.and_then(|old| self.compare(real, group, &old, &new(&old)?))
            .map_err(|fault| self.error(real, fault))
    }

    pub fn delete(&mut self, real: &Path) -> Result<(), PathError> {
        let top = self.top(real);
        for_each_leaf(real, &mut |path, kind| {
            self.list_left_behind(real, path);
            let Some(group) = self.asking(&top, path) else {
                return Ok(());
            };
            let shown = self.layout.shown(path);
            self.list(path, group, &format!("{shown} is deleted"));
            // One file is shown, unless it is large or the client could not read it.
            if path == real
                && kind == Kind::File
                && self.layout.open(&Target::new(real)).is_ok()
                && let Ok(old) = contents(real)
                && old.len() < MAX_DIFF_BYTES / 8
            {
                self.add_lines(&old, b"")?;
            }
            Ok(())
        })
        .map_err(|fault| self.error(real, fault))
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> Result<(), PathError> {
        let (source, destination) = (self.top(from), self.top(to));
        for_each_leaf(from, &mut |path, kind| {
            self.list_left_behind(from, path);
            let below = path.iter().skip(from.iter().count());
            let arrival: PathBuf = to.iter().chain(below).collect();
            let (left, entered) = (self.asking(&source, path), self.asking(&destination, &arrival));
            let Some(group) = entered.or(left) else {
                return Ok(());
            };
            // What keeps its meaning, as when a whole project is renamed, brings nothing new.
            if entered.is_none() || left.is_some() && destination.rule.is_none() {
                let [old, new] = [path, &arrival].map(|path| self.layout.shown(path));
                self.list(path, group, &format!("{old} becomes {new}"));
                return Ok(());
            }
            if kind == Kind::Link {
                return self.link(&arrival, group, &path.read_link()?);
            }
            if fs::stat(path)?.nlink() > 1 {
                return Err(Fault::Immovable(
                    "it has another name, through which it could be changed after the owner's approval; write a copy instead",
                ));
            }
            self.compare(&arrival, group, b"", &contents(path)?)
        })
        .map_err(|fault| self.error(from, fault))
    }

    pub fn copy(&mut self, from: &Path, to: &Path, selection: &Selection) -> Result<(), PathError> {
        let destination = self.top(to);
        for_each_leaf(from, &mut |path, kind| {
            let below: PathBuf = path.iter().skip(from.iter().count()).collect();
            let arrival: PathBuf = to.iter().chain(&below).collect();
            match self
                .asking(&destination, &arrival)
                .filter(|_| selection.has(&below))
            {
                None => Ok(()),
                Some(group) if kind == Kind::Link => self.link(&arrival, group, &path.read_link()?),
                Some(group) => self.compare(&arrival, group, b"", &contents(path)?),
            }
        })
        .map_err(|fault| self.error(from, fault))
    }

    /// If `leaf` is a repository's `HEAD`: what its git runs outside `top`. Once the repository has
    /// gone from there, a client could put its own file where that path leads.
    fn list_left_behind(&mut self, top: &Path, leaf: &Path) {
        let Some(work_tree) = (leaf.ancestors().nth(2)).filter(|_| leaf.ends_with(".git/HEAD"))
        else {
            return;
        };
        let protection = self.layout.rules(Access::Write);
        let for_all = protection.places_run_by(None);
        for place in protection.places_run_by(Some(work_tree)) {
            if !place.starts_with(top) && !for_all.contains(&place) {
                let [repository, run] = [work_tree, &place].map(|path| self.layout.shown(path));
                let line = format!("{repository} leaves behind {run}, which its git runs");
                self.list(&place, &rules::HOOKS, &line);
            }
        }
    }

    pub(super) fn link(&mut self, real: &Path, group: &Group, to: &Path) -> Result<(), Fault> {
        let text = format!("(a symlink to {})\n", escaped(to.as_os_str()));
        self.compare(real, group, b"", text.as_bytes())
    }

    pub(super) fn compare(
        &mut self,
        real: &Path,
        group: &Group,
        old: &[u8],
        new: &[u8],
    ) -> Result<(), Fault> {
        self.note(real, group);
        let _ = writeln!(self.diff, "@@ {} @@", self.layout.shown(real));
        self.add_lines(old, new)
    }

    fn list(&mut self, real: &Path, group: &Group, line: &str) {
        self.note(real, group);
        self.names += 1;
        if self.names <= MAX_NAMES_LISTED {
            let _ = writeln!(self.diff, "@@ {line} @@");
        }
    }

    fn note(&mut self, real: &Path, group: &Group) {
        self.hasher.add(real.as_os_str().as_encoded_bytes());
        self.hasher.add(b"\0");
        self.why.get_or_insert_with(|| {
            format!(
                "`{}` is protected ({})",
                self.layout.shown(real),
                group.what
            )
        });
    }

    fn add_lines(&mut self, old: &[u8], new: &[u8]) -> Result<(), Fault> {
        if new.len() as u64 > MAX_COMPARED_BYTES {
            return Err(Fault::TooLargeToReview);
        }
        for bytes in [old, new] {
            self.hasher.add(&bytes.len().to_le_bytes());
            self.hasher.add(bytes);
        }
        let [old, new] = [old, new].map(visible);
        let diff = TextDiff::configure()
            .timeout(Duration::from_secs(5))
            .diff_lines(&old, &new);
        let _ = write!(self.diff, "{}", diff.unified_diff());
        if self.diff.len() > MAX_DIFF_BYTES {
            return Err(Fault::TooLargeToReview);
        }
        Ok(())
    }

    pub(super) fn error(&self, real: &Path, fault: Fault) -> PathError {
        self.layout.failure(&Target::new(real), fault)
    }
}

/// Whether one path is, or lies in, the other.
fn overlap(one: &Path, other: &Path) -> bool {
    (one.iter().zip(other)).all(|(one, other)| folded(one) == folded(other))
}

fn contents(real: &Path) -> Result<Vec<u8>, Fault> {
    reviewable(Target::new(real).open_file()?.0)
}

pub(super) fn reviewable(source: impl Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    source
        .take(MAX_COMPARED_BYTES + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_COMPARED_BYTES {
        return Err(Fault::TooLargeToReview);
    }
    Ok(bytes)
}

/// Text in which only tabs and line ends are not what they seem.
fn visible(bytes: &[u8]) -> String {
    let mut text = String::new();
    for line in String::from_utf8_lossy(bytes).split_inclusive('\n') {
        let bare = line.strip_suffix("\r\n").or(line.strip_suffix('\n'));
        let parts = bare.unwrap_or(line).split('\t');
        let parts: Vec<_> = parts.map(|part| escaped(part.as_ref())).collect();
        text += &parts.join("\t");
        text.extend(bare.map(|_| '\n'));
    }
    text
}

/// All but the folders, which run nothing, in order. No link is followed.
fn for_each_leaf(
    top: &Path,
    each: &mut dyn FnMut(&Path, Kind) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let kind = Target::new(top).kind()?;
    let mut waiting = Vec::from_iter(kind.map(|kind| (top.to_owned(), kind)));
    while let Some((path, kind)) = waiting.pop() {
        if kind != Kind::Folder {
            each(&path, kind)?;
            continue;
        }
        let start = waiting.len();
        match fs::open_dir(&path) {
            // The journal refuses such a tree, and names the folder.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {}
            dir => fs::list(&dir?, |name, kind| waiting.push((path.join(name), kind)))?,
        }
        waiting[start..].sort_by(|one, other| other.0.cmp(&one.0));
    }
    Ok(())
}
