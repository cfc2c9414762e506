//! A change to many paths, in few enough words for a list.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Change, node::Step, stored_path};

const MAX_NAMED: usize = 12;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    /// The projects or paths that hold all of it.
    #[serde(with = "stored_path::list")]
    pub tops: Vec<PathBuf>,
    /// The first few. A folder stands for all in it.
    named: Vec<Named>,
    more: usize,
    /// Of files and links, apart from git's own.
    pub files: usize,
    touches_git: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Named {
    verb: String,
    #[serde(with = "stored_path")]
    path: PathBuf,
    is_folder: bool,
}

impl Outline {
    pub fn of_steps(tops: Vec<PathBuf>, steps: &[Step], is_undo: bool) -> Self {
        let mut outline = Self {
            tops,
            ..Self::default()
        };
        let mut covered: Option<&Path> = None;
        for step in steps {
            outline.files += usize::from(!step.is_of_folder() && !step.is_gits());
            if covered.is_some_and(|folder| step.path().starts_with(folder)) {
                continue;
            }
            if step.is_taken_over {
                outline.touches_git = true;
                continue;
            }
            let verb = match (&step.before, &step.after) {
                (None, _) if is_undo => "restored",
                (None, _) => "created",
                (_, None) => "deleted",
                _ => "changed",
            };
            if verb != "changed" || !step.is_of_folder() {
                covered = Some(step.path());
            }
            outline.name(Named {
                verb: verb.to_owned(),
                path: step.path().to_owned(),
                is_folder: step.is_of_folder(),
            });
        }
        outline
    }

    pub fn of_parts(parts: &[Change]) -> Self {
        let mut outline = Self::default();
        for part in parts {
            outline.tops.extend(part.paths().map(Path::to_owned));
            let Some(inner) = part.plan.action.outline() else {
                outline.files += 1;
                outline.name(Named {
                    verb: part.verb().to_owned(),
                    path: part.path().to_owned(),
                    is_folder: part.is_of_folder(),
                });
                continue;
            };
            (inner.named.iter().cloned()).for_each(|named| outline.name(named));
            outline.more += inner.more;
            outline.files += inner.files;
            outline.touches_git |= inner.touches_git;
        }
        outline.tops.sort();
        (outline.tops).dedup_by(|inner, outer| inner.starts_with(outer));
        outline
    }

    fn name(&mut self, named: Named) {
        if self.named.contains(&named) {
            return;
        }
        if self.named.len() < MAX_NAMED {
            self.named.push(named);
        } else {
            self.more += 1;
        }
    }

    pub fn named(&self) -> impl Iterator<Item = &Path> {
        self.named.iter().map(|named| &*named.path)
    }

    /// Such as `changed a.rs, b.rs; deleted old/; updated .git`.
    pub fn describe(&self, show: impl Fn(&Path) -> String) -> String {
        let mut by_verb: Vec<(&str, Vec<String>)> = Vec::new();
        for named in &self.named {
            let shown = show(&named.path) + if named.is_folder { "/" } else { "" };
            match by_verb.iter_mut().find(|(verb, _)| *verb == named.verb) {
                Some((_, paths)) => paths.push(shown),
                None => by_verb.push((&named.verb, vec![shown])),
            }
        }
        let mut parts: Vec<_> = (by_verb.iter())
            .map(|(verb, paths)| format!("{verb} {}", paths.join(", ")))
            .collect();
        parts.extend((self.more > 0).then(|| format!("and {} more", self.more)));
        parts.extend(self.touches_git.then(|| "updated .git".to_owned()));
        parts.extend(parts.is_empty().then(|| "changed nothing".to_owned()));
        parts.join("; ")
    }
}
