//! A provider's tools: what the owner pinned, what it offers now, and what clients therefore see.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use edgeward_common::secret::digest_of;
use rmcp::model::{JsonObject, ListToolsResult, MetaObject, Tool};
use serde_json::{Value, json};

use super::{
    repair::{self, OutputSchema},
    view::Standing,
};
use crate::{
    access::permit::{Principal, Profile},
    config::providers::{Choice, ProviderName},
    tools::screening::{self, Suspicion},
};

/// By the provider's own names.
pub type Definitions = BTreeMap<String, Tool>;

pub const SEPARATOR: &str = "__";
/// Claude hides every tool of a server if one name is longer.
const MAX_NAME_CHARS: usize = 64;
/// Lists the edgewards that a tool has come through.
const VIA: &str = "edgeward/via";

#[derive(Default)]
pub struct Catalog {
    pub pinned: Arc<Definitions>,
    pub offered: Arc<Definitions>,
    pub choice: Choice,
    /// Every tool that is pinned or offered.
    pub entries: Vec<Arc<Entry>>,
}

pub struct Entry {
    /// The provider's own name for it.
    pub tool: String,
    /// As clients see it, if they do.
    pub served: Tool,
    pub output: Option<OutputSchema>,
    pub standing: Standing,
    /// Why it is unfit.
    pub fault: Option<String>,
    pub allowed: bool,
    pub read_only: bool,
    pub suspicion: Option<Suspicion>,
}

impl Entry {
    pub fn profile(&self) -> Profile {
        if self.read_only {
            Profile::Observe
        } else {
            Profile::Operate
        }
    }

    pub fn is_served(&self) -> bool {
        self.allowed && self.standing == Standing::Pinned
    }

    pub fn is_held_back(&self) -> bool {
        self.allowed && matches!(self.standing, Standing::New | Standing::Changed)
    }
}

/// A provider knows nothing of the folders that a grant is limited to, so such a grant gets none.
pub fn is_open_to(principal: &Principal) -> bool {
    principal.folders.is_empty()
}

impl Catalog {
    pub fn new(
        provider: &ProviderName,
        pinned: Arc<Definitions>,
        offered: Arc<Definitions>,
        choice: Choice,
    ) -> Self {
        let new = offered
            .iter()
            .filter(|(tool, _)| !pinned.contains_key(*tool));
        let all: Vec<(&String, &Tool)> = pinned.iter().chain(new).collect();
        let tools: Vec<&str> = all.iter().map(|(tool, _)| tool.as_str()).collect();
        let names = public_names(provider, &tools, pinned.len());
        let entries = all.iter().zip(names).map(|(&(tool, definition), name)| {
            let read_only = choice.read_only.contains(tool);
            let latest = offered.get(tool).unwrap_or(definition);
            let suspicion = screening::of_json(&json!(latest));
            let (mut repaired, output, fault) = match repair::definition(latest) {
                Ok((repaired, output)) => (repaired, output, None),
                Err(fault) => (latest.clone(), None, Some(fault)),
            };
            leave_out(&choice.deny_arguments, &mut repaired);
            Arc::new(Entry {
                tool: tool.clone(),
                served: as_served(repaired, name, read_only, suspicion),
                output,
                standing: match (pinned.get(tool), offered.get(tool)) {
                    (_, None) => Standing::Withdrawn,
                    _ if fault.is_some() => Standing::Unfit,
                    (None, _) => Standing::New,
                    (was, is) if was == is => Standing::Pinned,
                    _ => Standing::Changed,
                },
                fault,
                allowed: (choice.allow.as_ref()).is_none_or(|allow| allow.contains(tool)),
                read_only,
                suspicion,
            })
        });
        Self {
            entries: entries.collect(),
            pinned,
            offered,
            choice,
        }
    }

    pub fn usable_by(&self, principal: &Principal) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().filter(|entry| {
            entry.is_served() && is_open_to(principal) && principal.may_use(entry.profile())
        })
    }

    pub fn held_back(&self) -> usize {
        self.entries
            .iter()
            .filter(|entry| entry.is_held_back())
            .count()
    }

    pub fn find(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries
            .iter()
            .find(|entry| entry.served.name == name)
            .cloned()
    }

    /// Names what is offered now, so that the owner accepts only what they were shown.
    pub fn digest(&self) -> String {
        hex::encode(&digest_of(&json!(self.offered).to_string())[..16])
    }
}

/// The part of a provider's list that can be pinned.
///
/// Icons and `_meta` go, since they point at resources that the gate does not serve. So does a tool
/// that came from this machine: two edgewards that add each other would trade those without end.
pub fn definitions(tools: Vec<Tool>, machine: &str) -> Definitions {
    let kept = tools.into_iter().filter_map(|mut tool| {
        let via = via(tool.meta.as_ref());
        tool.icons = None;
        tool.meta = (!via.is_empty()).then(|| marked(&via));
        (!via.iter().any(|id| id == machine)).then(|| (tool.name.to_string(), tool))
    });
    let mut definitions = Definitions::new();
    for (name, tool) in kept {
        let known = definitions.entry(name).or_insert_with(|| tool.clone());
        if *known != tool {
            *known = repair::unfit(&tool.name, "two different tools have its name");
        }
    }
    definitions
}

/// Gives each tool of a page the page's own mark, which an edgeward puts there and not on each of
/// its tools, to keep its list short.
pub fn tools_of(mut page: ListToolsResult) -> Vec<Tool> {
    let lister = via(page.meta.as_ref());
    for tool in page.tools.iter_mut().filter(|_| !lister.is_empty()) {
        tool.meta = Some(marked(&[via(tool.meta.as_ref()), lister.clone()].concat()));
    }
    page.tools
}

fn via(meta: Option<&MetaObject>) -> Vec<Value> {
    let via = meta.and_then(|meta| meta.0.get(VIA)?.as_array());
    via.cloned().unwrap_or_default()
}

pub fn marked(via: &[Value]) -> MetaObject {
    MetaObject(JsonObject::from_iter([(VIA.to_owned(), via.into())]))
}

fn leave_out(arguments: &[String], tool: &mut Tool) {
    let schema = Arc::make_mut(&mut tool.input_schema);
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|name, _| !arguments.contains(name));
    }
}

fn as_served(mut tool: Tool, name: String, read_only: bool, suspicion: Option<Suspicion>) -> Tool {
    let own_name = std::mem::replace(&mut tool.name, name.into());
    let annotations = tool.annotations.get_or_insert_default();
    // Clients skip their confirmation on this hint, so it is the owner's word and not the provider's.
    annotations.read_only_hint = Some(read_only);
    let title = annotations.title.clone();
    tool.title = tool.title.or(title).or_else(|| Some(own_name.into_owned()));
    if let Some(suspicion) = suspicion {
        let (notice, own) = (suspicion.notice("tool's description"), tool.description);
        tool.description = Some(format!("{notice}\n{}", own.unwrap_or_default()).into());
    }
    tool
}

/// Names that fit `[a-z0-9_-]{1,64}`, each different. One that needed no repair is never altered,
/// and the first `pinned` are named as if the others were not there.
fn public_names(provider: &ProviderName, tools: &[&str], pinned: usize) -> Vec<String> {
    let repaired = |tool: &str| {
        let valid = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let tool = tool.replace(|c| !valid(c), "_").to_ascii_lowercase();
        format!("{provider}{SEPARATOR}{tool}")
    };
    let (mut names, mut taken) = (vec![String::new(); tools.len()], HashSet::new());
    let mut by_right: Vec<usize> = (0..tools.len()).collect();
    by_right.sort_by_key(|&index| {
        (
            index >= pinned,
            !repaired(tools[index]).ends_with(tools[index]),
        )
    });
    for index in by_right {
        let plain = repaired(tools[index]);
        let hashed = (0..).map(|attempt| {
            let hash = hex::encode(&digest_of(&format!("{attempt}{}", tools[index]))[..3]);
            let room = MAX_NAME_CHARS - hash.len() - 1;
            format!("{plain:.room$}_{hash}")
        });
        let mut candidates = [plain.clone()].into_iter().chain(hashed);
        let is_free = |name: &String| name.len() <= MAX_NAME_CHARS && !taken.contains(name);
        names[index] = candidates.find(is_free).unwrap_or_default();
        taken.insert(names[index].clone());
    }
    names
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn names(tools: &[&str], pinned: usize) -> Vec<String> {
        public_names(&ProviderName::nearest("p").unwrap(), tools, pinned)
    }

    #[test]
    fn a_valid_name_wins_and_a_new_tool_renames_nothing() {
        let both = names(&["files.read", "files_read"], 2);
        assert_eq!(both[1], "p__files_read");
        assert!(both[0].starts_with("p__files_read_"), "{both:?}");
        assert_eq!(names(&["files.read", "files_read"], 1)[0], "p__files_read");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), cases: 64, failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn names_suit_the_strictest_client(tools in prop::collection::btree_set("(x{70})?[aA._é /]{0,3}", 0..40)) {
            let tools: Vec<&str> = tools.iter().map(String::as_str).collect();
            let names: std::collections::BTreeSet<_> = names(&tools, tools.len() / 2).into_iter().collect();
            prop_assert_eq!(names.len(), tools.len());
            for name in names {
                prop_assert!(name.starts_with("p__") && name.len() <= 64);
                prop_assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-')));
            }
        }
    }
}
