//! Other MCP servers behind the same gate.
//!
//! [`Providers`] follows `config.toml`. Each [`Provider`] has a task that keeps it connected, and
//! a catalogue of pinned definitions from which `tools/list` is answered without asking it.

mod call;
mod catalog;
mod connection;
mod fault;
mod http;
pub mod import;
mod login;
mod pace;
mod post;
mod preset;
mod provider;
mod record;
mod repair;
mod secrets;
mod stdio;
mod supervise;
mod target;
mod task;
mod tokens;
mod trust;
pub mod view;

use std::{
    fmt::Write,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context as _;
pub use call::Found;
pub use catalog::Definitions;
use connection::{Connection, Handshake};
pub use login::{CALLBACK_PATH, LoginOptions};
use parking_lot::Mutex;
pub use preset::Preset;
pub use provider::Provider;
pub use record::{SecretCell, secret_cells};
use rmcp::model::{ListToolsResult, Tool};
pub use secrets::Secrets;
use target::Target;
pub use target::is_nearby;
use tokio::sync::broadcast;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use view::State;

use crate::{
    access::{
        permit::Principal,
        policy::{LivePolicy, Policy},
    },
    audit::Audit,
    config::providers::{ProviderName, Source},
    store::Store,
    tools::Upstream,
};

pub const MAX_PROVIDERS: usize = 32;
const NOT_STORED: &str =
    "nothing was changed, because the store can't be written (`edgeward doctor` says why)";
const KEYCHAIN_RETRY: Duration = Duration::from_secs(3);

fn not_stored(error: anyhow::Error) -> anyhow::Error {
    let is_keychain = error.is::<edgeward_common::keychain::Unavailable>();
    error.context(if is_keychain {
        "nothing was changed"
    } else {
        NOT_STORED
    })
}

#[derive(Clone)]
pub struct Providers(Arc<Shared>);

struct Shared {
    context: Arc<Context>,
    roster: Mutex<Roster>,
    logins: Mutex<login::Attempts>,
    started: AtomicBool,
    supervisors: TaskTracker,
    closing: CancellationToken,
}

/// What every provider needs from the rest of the program.
struct Context {
    store: Store,
    policy: LivePolicy,
    audit: Audit,
    state_dir: PathBuf,
    /// Holds a private folder for each provider.
    folder: PathBuf,
    machine: String,
    /// The grant whose calls end, or none for all, and why.
    withdrawn: broadcast::Sender<(Option<String>, &'static str)>,
}

#[derive(Default)]
struct Roster {
    /// What the members were made from.
    policy: Option<Arc<Policy>>,
    members: Arc<[Arc<Provider>]>,
}

impl Upstream for Providers {
    /// A fault's details are for the owner alone.
    fn overview(&self, principal: &Principal) -> String {
        let mut lines = String::new();
        for provider in self.all().iter() {
            let (name, catalog) = (&provider.name, provider.catalog());
            let usable = catalog.usable_by(principal).count();
            let held_back = catalog.held_back();
            if !catalog::is_open_to(principal) || usable + held_back == 0 {
                continue;
            }
            let state = provider.state().in_words();
            let _ = write!(
                lines,
                "\n- {name}: {state}; tools named {name}__…: {usable}"
            );
            if catalog.pinned.contains_key("task_output") {
                let _ = write!(
                    lines,
                    "; its folders and tasks are its own, so use {name}__overview and {name}__task_output"
                );
            }
            if held_back > 0 {
                let _ = write!(
                    lines,
                    "; held back until the owner accepts them: {held_back}"
                );
            }
        }
        if lines.is_empty() {
            return lines;
        }
        format!(
            "# Providers\nOther MCP servers. What their tools change can't be undone here.{lines}"
        )
    }

    fn secret_lines(&self) -> String {
        let mut lines = String::new();
        for provider in self.all().iter() {
            let stored = record::secrets(&self.0.context.store, &provider.name);
            let (secrets, login) = stored.unwrap_or_default();
            let given = secrets
                .entries()
                .map(|(name, value)| (name.as_str(), value.clone()));
            let tokens = login
                .as_ref()
                .map(tokens::Login::secrets)
                .unwrap_or_default();
            let mut all: Vec<(&str, String)> = tokens;
            all.extend(given);
            for (name, value) in all {
                let quoted = serde_json::Value::from(value.as_str());
                let _ = writeln!(lines, "{name}={quoted}\n{value}");
            }
        }
        lines
    }
}

impl Providers {
    /// Starts nothing.
    pub fn open(
        store: Store,
        policy: LivePolicy,
        audit: Audit,
        state_dir: &std::path::Path,
    ) -> rusqlite::Result<Self> {
        Ok(Self(Arc::new(Shared {
            context: Arc::new(Context {
                machine: record::machine_id(&store)?,
                state_dir: state_dir.to_owned(),
                folder: state_dir.join("providers"),
                withdrawn: broadcast::Sender::new(64),
                store,
                policy,
                audit,
            }),
            roster: Mutex::default(),
            logins: Mutex::default(),
            started: AtomicBool::new(false),
            supervisors: TaskTracker::new(),
            closing: CancellationToken::new(),
        })))
    }

    /// Once, when an instance starts. It waits for no provider.
    pub fn start(&self) {
        self.0.started.store(true, Ordering::Relaxed);
        *self.0.roster.lock() = Roster::default();
        let (providers, mut changes) = (self.clone(), self.0.context.policy.changes());
        tokio::spawn(async move {
            loop {
                let is_any_locked = providers.all().iter().any(|member| member.is_locked());
                tokio::select! {
                    changed = changes.changed() => if changed.is_err() {
                        return;
                    },
                    () = tokio::time::sleep(KEYCHAIN_RETRY), if is_any_locked => {
                        let providers = providers.clone();
                        let _ = tokio::task::spawn_blocking(move || providers.restart_unlocked()).await;
                    }
                }
            }
        });
    }

    /// Blocks.
    fn restart_unlocked(&self) {
        for member in self.all().iter().filter(|member| member.is_locked()) {
            if self.secrets(&member.name).is_ok() {
                self.restart(&member.name);
            }
        }
    }

    /// With what the store has now. Blocks.
    fn restart(&self, name: &ProviderName) {
        self.follow(&mut self.0.roster.lock(), Some(name));
    }

    /// Has under a second.
    pub async fn shutdown(&self) {
        self.0.closing.cancel();
        self.0.supervisors.close();
        self.0.supervisors.wait().await;
    }

    /// Cancels the calls of one grant, or of all, which would otherwise go on as tasks.
    pub fn end_calls(&self, grant: Option<&str>, why: &'static str) {
        let _ = (self.0.context.withdrawn).send((grant.map(str::to_owned), why));
    }

    /// As `config.toml` has them now, by name.
    pub fn all(&self) -> Arc<[Arc<Provider>]> {
        let policy = self.0.context.policy.current();
        let mut roster = self.0.roster.lock();
        if !(roster.policy.as_ref()).is_some_and(|known| Arc::ptr_eq(known, &policy)) {
            self.follow(&mut roster, None);
        }
        Arc::clone(&roster.members)
    }

    /// Keeps each member whose source is unchanged, `stale` aside, and replaces the others.
    fn follow(&self, roster: &mut Roster, stale: Option<&ProviderName>) {
        // Read under the lock, so that an older one can't come last.
        let policy = self.0.context.policy.current();
        let mut before = roster.members.to_vec();
        let members = policy.config.providers.iter().map(|(name, saved)| {
            let same = before.iter().position(|member| {
                member.name == *name && member.source == saved.source && stale != Some(name)
            });
            let member = match same {
                Some(index) => before.swap_remove(index),
                None => self.enlist(name, &saved.source),
            };
            member.choose(&saved.choice);
            member
        });
        roster.members = members.collect();
        roster.policy = Some(policy);
        before.iter().for_each(|dropped| dropped.stop.cancel());
    }

    fn enlist(&self, name: &ProviderName, source: &Source) -> Arc<Provider> {
        let (context, stop) = (Arc::clone(&self.0.context), self.0.closing.child_token());
        let provider = Arc::new(Provider::load(context, name, source, stop));
        if self.0.started.load(Ordering::Relaxed) {
            provider.supervise(&self.0.supervisors);
        }
        provider
    }

    pub fn get(&self, name: &str) -> Option<Arc<Provider>> {
        let members = self.all();
        let member = members.iter().find(|member| member.name.as_str() == name);
        member.cloned()
    }

    /// The built-in `tools`, and after them the providers' that this client may use.
    pub fn list_after(&self, mut tools: Vec<Tool>, principal: &Principal) -> ListToolsResult {
        for provider in self.all().iter() {
            let catalog = provider.catalog();
            let usable = catalog.usable_by(principal);
            tools.extend(usable.map(|entry| entry.served.clone()));
        }
        let mut list = ListToolsResult::with_all_items(tools);
        list.meta = Some(catalog::marked(&[self.0.context.machine.as_str().into()]));
        list
    }

    /// The tool that a client calls `PROVIDER__TOOL`, whether or not it may.
    pub fn find(&self, name: &str) -> Option<Found> {
        let provider = self.get(name.split_once(catalog::SEPARATOR)?.0)?;
        let entry = provider.catalog().find(name)?;
        Some(Found {
            providers: self.clone(),
            provider,
            entry,
        })
    }

    /// Connects once, and gives what the provider offers, or None if it first wants a sign-in.
    /// A fault holds none of its secrets.
    pub async fn try_out(
        &self,
        name: &ProviderName,
        source: &Source,
        secrets: &Secrets,
    ) -> anyhow::Result<Option<Definitions>> {
        let context = &self.0.context;
        let target = Target::prepare(context, name, source, secrets).map_err(anyhow::Error::msg)?;
        let signals = Arc::new(connection::Signals::new(secrets));
        match Connection::open(&target, Handshake::Modern, &signals).await {
            Ok((connection, tools)) => {
                connection.close().await;
                Ok(Some(catalog::definitions(tools, &context.machine)))
            }
            Err(mut fault) => {
                if let Target::Remote { url, .. } = &target
                    && signals.is_challenged.load(Ordering::Relaxed)
                    && !secrets.has_token()
                {
                    let challenge = signals.challenge.lock().clone();
                    match login::discover(url, challenge.as_deref()).await {
                        Ok(Some(_)) => return Ok(None),
                        Ok(None) => {}
                        Err(error) => fault += &format!(". Its OAuth can't be used: {error:#}"),
                    }
                }
                let said = signals.last_lines().into_iter();
                let said: String = said.map(|line| format!("\n  {name}: {line}")).collect();
                anyhow::bail!("{}{said}", signals.clean(&fault))
            }
        }
    }

    /// Keeps a new provider's secrets, and pins its definitions. Blocks.
    pub fn remember(
        &self,
        name: &ProviderName,
        secrets: &Secrets,
        definitions: &Definitions,
    ) -> anyhow::Result<()> {
        record::create(&self.0.context, name, secrets, definitions).map_err(not_stored)
    }

    /// Those whose secrets are kept though `config.toml` does not name them. A slip in that file
    /// looks just like a removal, so only the owner's word deletes them. Blocks.
    pub fn left_over(&self) -> rusqlite::Result<Vec<String>> {
        let mut names = record::names_with_secrets(&self.0.context.store)?;
        names.retain(|name| self.get(name).is_none());
        Ok(names)
    }

    /// Deletes the secrets and pins of a provider that `config.toml` does not name. Blocks.
    pub fn forget(&self, name: &ProviderName) -> anyhow::Result<()> {
        self.all();
        self.remove_folder(name);
        record::delete(&self.0.context.store, name).with_context(|| {
            format!("can't delete its secrets; when the store can be written, run `edgeward providers remove {name}`")
        })
    }

    /// Only if it is empty: a server may keep the owner's data there, even inside its package.
    pub fn remove_folder(&self, name: &ProviderName) {
        let _ = std::fs::remove_dir(self.0.context.folder.join(name.as_str()));
    }

    /// What the store has, which a provider that could not read it lacks. Blocks.
    pub fn secrets(&self, name: &ProviderName) -> anyhow::Result<Secrets> {
        let stored = record::secrets(&self.0.context.store, name);
        Ok(stored.context("can't read its secrets")?.0)
    }

    /// Replaces a provider's secrets, and starts it again with them. Blocks.
    pub fn set_secrets(&self, name: &ProviderName, secrets: &Secrets) -> anyhow::Result<()> {
        record::set_secrets(&self.0.context, name, secrets).map_err(not_stored)?;
        self.restart(name);
        Ok(())
    }

    /// Asks each provider for its tools now, and waits a moment for the answers.
    pub async fn check(&self) {
        let members = self.all();
        let running = members.iter().filter(|member| member.state() != State::Off);
        futures::future::join_all(running.map(|member| member.check())).await;
    }
}
