//! A provider as the owner is shown it. Nothing here holds a secret.

use edgeward_common::{
    finding::{Code, Finding},
    keychain,
    text::printable,
};
use rmcp::model::Tool;
use serde::{Deserialize, Serialize};
use serde_json::json;
use ts_rs::TS;

use super::catalog::{Catalog, Entry};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[ts(rename = "ProviderState")]
pub enum State {
    /// No instance runs.
    Off,
    Starting,
    Ready,
    /// It failed, and is being tried again.
    Down,
    /// It is not started until the owner repairs something.
    Blocked,
}

impl State {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Off => "not running",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Down => "down",
            Self::Blocked => "blocked",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
#[ts(rename = "ProviderSignIn")]
pub enum SignIn {
    Needed,
    Done,
}

#[derive(Clone, Serialize, Deserialize, TS)]
#[ts(rename = "ProviderSummary")]
pub struct Summary {
    pub name: String,
    /// The command line or the URL.
    pub source: String,
    pub state: State,
    /// Why it is down or blocked.
    pub fault: Option<String>,
    pub pid: Option<u32>,
    /// The protocol revision that it speaks.
    pub revision: Option<String>,
    pub restarts: u64,
    /// How many tools clients get, how many of those `observe` gets, and how many wait for `accept`.
    pub served: usize,
    pub read_only: usize,
    pub held_back: usize,
    /// The allowed tools whose definitions are past repair.
    #[serde(default)]
    pub unfit: Vec<String>,
    /// None unless it uses OAuth.
    pub sign_in: Option<SignIn>,
    /// It is blocked until the keychain opens.
    #[serde(default)]
    pub needs_keychain: bool,
}

#[derive(Serialize, Deserialize, TS)]
#[ts(rename = "Provider")]
pub struct Details {
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether tools that it adds later are allowed too, once accepted.
    pub allows_all: bool,
    pub tools: Vec<ToolView>,
    /// Give it to `providers.accept`, to accept exactly the differences in `tools`.
    pub digest: String,
    /// Their names only.
    pub secrets: Vec<String>,
    /// Its last lines.
    pub stderr: Vec<String>,
}

/// How what a provider offers compares with what the owner pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Pinned,
    New,
    Changed,
    Withdrawn,
    /// Its definition is past repair.
    Unfit,
}

#[derive(Serialize, Deserialize, TS)]
pub struct ToolView {
    /// The provider's own name for it, which `allow` and `read_only` take.
    pub tool: String,
    /// What clients call it.
    pub name: String,
    pub description: String,
    pub standing: Standing,
    /// Why it is unfit.
    pub fault: Option<String>,
    pub allowed: bool,
    /// The owner's mark.
    pub read_only: bool,
    /// The provider's own hint, which decides nothing.
    pub claims_read_only: bool,
    /// Its definition holds text that addresses the model.
    pub flagged: bool,
    /// Lines that start with `+`, `-` or a space. Empty unless it is new, changed or withdrawn.
    pub difference: Vec<String>,
}

impl ToolView {
    pub(super) fn of(entry: &Entry, catalog: &Catalog) -> Self {
        let was = catalog.pinned.get(&entry.tool);
        let is = catalog.offered.get(&entry.tool);
        let latest = is.or(was);
        let description = latest.and_then(|tool| tool.description.as_deref());
        let hint = latest.and_then(|tool| tool.annotations.as_ref()?.read_only_hint);
        Self {
            tool: entry.tool.clone(),
            name: entry.served.name.to_string(),
            description: printable(description.unwrap_or_default(), 300),
            standing: entry.standing,
            fault: entry.fault.clone(),
            allowed: entry.allowed,
            read_only: entry.read_only,
            claims_read_only: hint == Some(true),
            flagged: entry.suspicion.is_some(),
            difference: difference(was, is),
        }
    }
}

/// Never cut, and with invisible characters shown: the owner is about to vouch for all of it.
fn difference(was: Option<&Tool>, is: Option<&Tool>) -> Vec<String> {
    if was == is {
        return Vec::new();
    }
    let text = |tool: Option<&Tool>| {
        tool.map(|tool| format!("{:#}\n", json!(tool)))
            .unwrap_or_default()
    };
    let (was, is) = (text(was), text(is));
    let diff = similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(&was, &is);
    let near_changes = diff.grouped_ops(3).into_iter().flatten();
    let lines =
        near_changes.flat_map(|operation| diff.iter_changes(&operation).collect::<Vec<_>>());
    lines
        .map(|line| {
            let (text, tag) = (line.value(), line.tag());
            let indent = &text[..text.len() - text.trim_start_matches(' ').len()];
            format!("{tag}{indent}{}", printable(text, usize::MAX))
        })
        .collect()
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.state.in_words())
    }
}

impl Summary {
    /// Warnings, since the rest of edgeward works without a provider.
    pub fn findings(&self) -> Vec<Finding> {
        let name = &self.name;
        let fault = self.fault.as_ref().map(|fault| match self.state {
            _ if self.needs_keychain => keychain::finding(&format!("The provider {name} is not started: {fault}.")),
            _ if self.sign_in == Some(SignIn::Needed) => Finding::new(Code::ProviderSignInNeeded,
                format!("The provider {name} is not started: {fault}."),
                format!("Sign in with `edgeward providers login {name}`, or in the panel. If it takes a token instead, use `edgeward providers secrets {name}`."),
            ),
            State::Blocked => Finding::new(Code::ProviderBlocked,
                format!("The provider {name} is not started: {fault}."),
                "Fix that, and it starts by itself.",
            ),
            _ => Finding::new(Code::ProviderDown,
                format!("The provider {name} is down: {fault}."),
                format!("edgeward keeps trying. `edgeward providers tools {name}` shows what it last printed."),
            ),
        });
        let held_back = (self.held_back > 0).then(|| {
            Finding::new(
                Code::ProviderChanged,
                format!(
                    "The provider {name} has new or changed tools, which are held back: {}.",
                    self.held_back
                ),
                format!("Review them with `edgeward providers accept {name}`."),
            )
        });
        let unfit = (!self.unfit.is_empty()).then(|| {
            let tools = printable(&self.unfit.join(", "), 400);
            Finding::new(
                Code::ProviderToolUnfit,
                format!("The provider {name} has tools that clients would reject, which are held back: {tools}."),
                format!("Its other tools work. `edgeward providers tools {name}` says why, for its makers."),
            )
        });
        fault.into_iter().chain(held_back).chain(unfit).collect()
    }
}
