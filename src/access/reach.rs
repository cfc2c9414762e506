//! What a confined command asks to reach beyond the machine, and how the owner is told of it.

use edgeward_common::text::printable;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use crate::config::network::{HostRule, PushRule, RemoteUrl};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reach {
    Host {
        rule: HostRule,
        /// The owner may allow all registries in its place.
        is_registry: bool,
        /// The line that was stopped.
        command: String,
    },
    Fetch {
        url: RemoteUrl,
        /// The owner has configured it as a remote.
        #[serde(default)]
        is_owners: bool,
        /// The secret files that the command would get.
        protected: Vec<String>,
    },
    Push(Push),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Push {
    pub url: RemoteUrl,
    /// Its name, if the owner has configured it.
    pub remote: Option<String>,
    pub updates: Vec<RefUpdate>,
}

/// The three lists are for people, and say so where they are cut.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RefUpdate {
    /// In full, as `refs/heads/main`.
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// It deletes, or is no fast-forward.
    pub destroys: bool,
    pub commits: Vec<String>,
    pub files: Vec<String>,
    /// The commits that the ref would no longer hold.
    pub dropped: Vec<String>,
}

impl RefUpdate {
    pub fn branch(&self) -> Option<&str> {
        self.name.strip_prefix("refs/heads/")
    }

    fn in_words(&self) -> String {
        let name = match (self.branch(), self.name.strip_prefix("refs/tags/")) {
            (Some(branch), _) => format!("branch {branch}"),
            (_, Some(tag)) => format!("tag {tag}"),
            _ => self.name.clone(),
        };
        match (&self.old, &self.new) {
            (_, None) => format!("DELETE {name}"),
            _ if self.destroys => format!("OVERWRITE {name} (a forced push)"),
            (None, _) => format!("Create {name}"),
            _ => format!("Add to {name}"),
        }
    }
}

impl Push {
    /// Those that would let it through unasked. None if it must always ask.
    pub fn rules(&self) -> Option<Vec<PushRule>> {
        let rule = |update: &RefUpdate| {
            Some(PushRule {
                branches: update.branch().filter(|_| !update.destroys)?.to_owned(),
                remote: Some(self.url.clone()),
            })
        };
        self.updates.iter().map(rule).collect()
    }
}

/// A request in words, the same on every page and in the terminal. All of it is printable.
#[derive(Clone, Debug, Default, Serialize, Deserialize, TS)]
#[ts(rename = "ReachCard")]
pub struct Card {
    /// Completes "asks to".
    pub wish: String,
    /// Each a label and a value.
    pub facts: Vec<(String, String)>,
    /// To show as they are, one below the other.
    pub lines: Vec<String>,
    pub caution: String,
    /// Whether it can be allowed for an hour.
    pub hour: bool,
    /// What "always" would allow, if it can be answered so.
    pub always: Option<String>,
    /// Whether all registries can be allowed in its place.
    pub registries: bool,
}

impl Reach {
    /// A verb and its operands.
    pub fn words(&self) -> Vec<String> {
        match self {
            Self::Host { rule, .. } => vec!["reach".to_owned(), rule.to_string()],
            Self::Fetch { url, .. } => vec!["fetch".to_owned(), url.to_string()],
            Self::Push(push) => ["push".to_owned(), push.url.to_string()]
                .into_iter()
                .chain(push.updates.iter().map(|update| update.name.clone()))
                .collect(),
        }
    }

    /// Whether an answer to this one is an answer to `wanted` too.
    pub fn covers(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (
                Self::Host { rule, .. },
                Self::Host {
                    rule: asked,
                    is_registry,
                    ..
                },
            ) => rule == asked || *rule == HostRule::Registries && *is_registry,
            (
                Self::Fetch { url, protected, .. },
                Self::Fetch {
                    url: asked,
                    protected: files,
                    ..
                },
            ) => url == asked && files.iter().all(|file| protected.contains(file)),
            (Self::Push(push), Self::Push(asked)) => {
                let is_same = |(one, other): (&RefUpdate, &RefUpdate)| {
                    (&one.name, &one.old, &one.new) == (&other.name, &other.old, &other.new)
                };
                push.url == asked.url
                    && push.updates.len() == asked.updates.len()
                    && push.updates.iter().zip(&asked.updates).all(is_same)
            }
            _ => false,
        }
    }

    /// The same request for all registries, if it is for one of them.
    pub fn for_all_registries(&self) -> Option<Self> {
        match self {
            Self::Host {
                is_registry: true,
                command,
                ..
            } => Some(Self::Host {
                rule: HostRule::Registries,
                is_registry: true,
                command: command.clone(),
            }),
            _ => None,
        }
    }

    pub fn card(&self) -> Card {
        let mut card = match self {
            Self::Host {
                rule,
                is_registry,
                command,
            } => host_card(rule, *is_registry, command),
            Self::Fetch { url, protected, .. } => fetch_card(url, protected),
            Self::Push(push) => push_card(push),
        };
        let values = card.facts.iter_mut().map(|(_, value)| value);
        for text in (values.chain(&mut card.always)).chain([&mut card.wish]) {
            *text = printable(text, MAX_SHOWN_CHARS);
        }
        card
    }
}

const MAX_SHOWN_CHARS: usize = 2_000;

fn host_card(rule: &HostRule, is_registry: bool, command: &str) -> Card {
    let is_all = *rule == HostRule::Registries;
    let name = match is_all {
        true => "the public package registries".to_owned(),
        false => rule.to_string(),
    };
    Card {
        wish: format!("reach {name}"),
        facts: vec![("Command".to_owned(), command.to_owned())],
        caution: "A command can download from there, and can send there whatever it can read. “Once” is for one command.".to_owned(),
        hour: true,
        always: Some(format!("Every client’s commands may reach {name}.")),
        registries: is_registry && !is_all,
        ..Card::default()
    }
}

fn fetch_card(url: &RemoteUrl, protected: &[String]) -> Card {
    let mut facts = vec![("Repository".to_owned(), url.to_string())];
    if !protected.is_empty() {
        facts.push(("Secret files".to_owned(), protected.join(", ")));
    }
    Card {
        wish: match protected {
            [] => "clone or fetch a repository",
            _ => "fetch secret files",
        }
        .to_owned(),
        facts,
        caution: "Git signs in there as you. The chat never sees your credentials, but can read all that the repository holds, secret files included.".to_owned(),
        hour: true,
        always: (protected.is_empty())
            .then(|| format!("Every client that can change files may fetch {url}.")),
        ..Card::default()
    }
}

fn push_card(push: &Push) -> Card {
    let mut lines = Vec::new();
    for update in &push.updates {
        lines.push(printable(&update.in_words(), MAX_SHOWN_CHARS));
        for (heading, list) in [
            ("Commits that it loses", &update.dropped),
            ("Commits", &update.commits),
            ("Files", &update.files),
        ] {
            lines.extend((!list.is_empty()).then(|| format!("  {heading}:")));
            lines.extend((list.iter()).map(|line| format!("    {}", printable(line, 200))));
        }
    }
    let url = &push.url;
    let remote = match &push.remote {
        Some(name) => format!("{name} ({url})"),
        None => format!("{url}, which is not one of your remotes"),
    };
    let deletes = push.updates.iter().any(|update| update.new.is_none());
    let destroys = push.updates.iter().any(|update| update.destroys);
    let (wish, caution) = match (deletes, destroys) {
        (true, _) => (
            "DELETE from a remote",
            "What is deleted there may be lost permanently.",
        ),
        (_, true) => (
            "FORCE a push",
            "It overwrites commits there, which may be lost permanently.",
        ),
        _ => ("push", "edgeward can’t undo a push."),
    };
    let always = push.rules().map(|rules| {
        let branches = Vec::from_iter(rules.into_iter().map(|rule| rule.branches)).join(", ");
        format!("Every client that can change files may add commits to {branches} at {url}.")
    });
    Card {
        wish: wish.to_owned(),
        facts: vec![("Remote".to_owned(), remote)],
        lines,
        caution: format!("{caution} This allows exactly these commits."),
        always,
        ..Card::default()
    }
}
