//! Matches the end of a path against the rules' patterns.

use std::{collections::HashMap, iter::zip, path::Path};

use super::{
    rules::{self, Group, Level},
    spelling::folded,
};

#[derive(Default)]
pub struct Patterns {
    /// By the last name of the rule.
    exact: HashMap<String, Vec<Rule>>,
    /// Those whose last name has a `*`.
    wild: Vec<(Name, Rule)>,
}

struct Rule {
    /// The folders above the last name, innermost first.
    above: Vec<Name>,
    group: &'static Group,
}

pub enum Name {
    Exactly(String),
    Around(String, String),
}

impl Name {
    pub fn pattern(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        match text.split_once('*') {
            Some((start, end)) => Self::Around(start.to_owned(), end.to_owned()),
            None => Self::Exactly(text),
        }
    }

    fn fits(&self, folded: &str) -> bool {
        match self {
            Self::Exactly(name) => name == folded,
            // By bytes: most differ at once, and `memcmp` of an empty string is slow with AVX-512.
            Self::Around(start, end) => {
                let is_same = |(a, b): (u8, u8)| a == b;
                folded.len() >= start.len() + end.len()
                    && zip(start.bytes(), folded.bytes()).all(is_same)
                    && zip(end.bytes().rev(), folded.bytes().rev()).all(is_same)
            }
        }
    }
}

impl Patterns {
    pub fn add(&mut self, names: impl DoubleEndedIterator<Item = Name>, group: &'static Group) {
        let mut names = names.rev();
        let Some(last) = names.next() else { return };
        let rule = Rule {
            above: names.collect(),
            group,
        };
        match last {
            Name::Exactly(name) => self.exact.entry(name).or_default().push(rule),
            Name::Around(..) => self.wild.push((last, rule)),
        }
    }

    /// The strictest rule that ends at a folded name. A secret's backup or packed copy is as secret.
    pub fn matching(&self, folder: &Path, name: &str) -> Option<&'static Group> {
        let unpacked = name.strip_suffix(".gz");
        let originals = originals(unpacked.unwrap_or(name)).chain(unpacked);
        let originals = originals.filter_map(|original| self.spelt(folder, original));
        let secret = originals.filter(|group| group.level >= Level::Secret);
        strictest(secret.chain(self.spelt(folder, name)))
    }

    fn spelt(&self, folder: &Path, name: &str) -> Option<&'static Group> {
        let is_template = || {
            name.split(['.', '-', '_', '~', '#'])
                .any(|part| rules::ENV_TEMPLATES.contains(&part))
        };
        let exact = self.exact.get(name).into_iter().flatten();
        let wild = self
            .wild
            .iter()
            .filter(|(last, _)| last.fits(name))
            .map(|(_, rule)| rule)
            .filter(|rule| !(rule.group.is(&rules::ENV) && is_template()))
            .filter(|rule| !(rule.group.ambiguous()).any(|exact| exact.eq_ignore_ascii_case(name)));
        let holds = |rule: &&Rule| {
            let mut folders = folder.iter().rev();
            rule.above.iter().all(|above| {
                folders
                    .next()
                    .is_some_and(|folder| above.fits(&folded(folder)))
            })
        };
        strictest(exact.chain(wild).filter(holds).map(|rule| rule.group))
    }
}

pub fn strictest(groups: impl Iterator<Item = &'static Group>) -> Option<&'static Group> {
    groups.max_by_key(|group| (group.level, group.name.is_none()))
}

/// The names of which this one may be a backup, or an editor's swap file.
fn originals(name: &str) -> impl Iterator<Item = &str> {
    const ENDINGS: [&str; 11] = [
        "bak", "backup", "old", "orig", "save", "swp", "swo", "swn", "kate-swp", "un", "copy",
    ];
    let bare = name.trim_matches(['~', '#']);
    let bare = bare
        .rsplit_once(['.', ' '])
        .filter(|(_, ending)| ENDINGS.contains(ending) || ending.starts_with('~'))
        .map_or(bare, |(stem, _)| stem);
    let original = (bare.len() < name.len()).then_some(bare);
    // Swap files are hidden, whether or not their file is.
    let unhidden = original.and_then(|original| original.strip_prefix('.'));
    original.into_iter().chain(unhidden)
}
