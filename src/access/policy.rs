//! The owner's current choices. Every call looks here, so a change holds from the next one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, SystemTime},
};

use edgeward_ingress::Choice;
use parking_lot::Mutex;
use tokio::sync::watch;
use toml_edit::DocumentMut;

use crate::{
    config::{
        Config, Settings, expand_home,
        file::{ConfigFile, through_link},
    },
    workspace::{self, Folder, Workspace, WorkspaceSpec},
};

/// `config.toml` at one moment, combined with the launch's flags and variables.
pub struct Policy {
    pub config: Config,
    pub edge: Choice,
    pub workspace: Workspace,
    pub request_timeout: Duration,
}

impl Policy {
    fn new(settings: &Settings, config: Config) -> Self {
        let edge = settings.edge(&config);
        let places = &settings.places;
        let mut own = vec![
            places.state_dir.clone(),
            through_link(&places.config_file()),
        ];
        own.extend(settings.env_file.clone());
        own.extend(
            config
                .edges()
                .chain([edge.clone()])
                .flat_map(|edge| edge.spec.secret_files()),
        );
        let workspace = Workspace::open(WorkspaceSpec {
            folders: folders(settings, &config),
            home: places.home.clone(),
            own,
            own_exe: settings.own_exe.clone(),
            path_dirs: std::env::var_os("PATH")
                .iter()
                .flat_map(std::env::split_paths)
                .collect(),
            lifted: config.files.unprotect.clone(),
            state_dir: places.state_dir.clone(),
            journal_bytes: config.files.journal_bytes(),
        });
        Self {
            request_timeout: settings.request_timeout(&config),
            config,
            edge,
            workspace,
        }
    }

    /// The edge that the precedence picks, and then those that run beside it.
    pub fn edges(&self) -> Vec<Choice> {
        self.edge.clone().with(&self.config.added_edges)
    }
}

/// The union of the launch's folders and the saved ones. Where both name one, read-only wins.
fn folders(settings: &Settings, config: &Config) -> Vec<Folder> {
    let launched = settings.roots.iter().map(|path| (path.clone(), false));
    let is_launched = |path: &std::path::Path| {
        (settings.roots.iter()).any(|root| through_link(root) == through_link(path))
    };
    let saved = config.folders.iter().filter_map(|saved| {
        let path = expand_home(&saved.path, &settings.places.home);
        (!saved.until_writable || is_launched(&path)).then_some((path, saved.read_only))
    });
    let mut folders: Vec<Folder> = Vec::new();
    for (path, read_only) in launched.chain(saved) {
        match folders
            .iter_mut()
            .find(|known| through_link(&known.path) == through_link(&path))
        {
            Some(known) => known.read_only |= read_only,
            None => folders.push(Folder { path, read_only }),
        }
    }
    if folders.is_empty() {
        folders.extend(settings.places.default_folder().map(|path| Folder {
            path,
            read_only: false,
        }));
    }
    folders
}

/// Reads and checks `config.toml`.
pub fn load(file: &ConfigFile) -> anyhow::Result<Config> {
    checked(file, &file.text()?)
}

fn checked(file: &ConfigFile, text: &str) -> anyhow::Result<Config> {
    let config = file.parse(text)?;
    for name in &config.files.unprotect {
        let place = text.find("unprotect").map(|start| start..start);
        workspace::check_lifted(name).map_err(|fault| file.fault(text, place, &fault))?;
    }
    Ok(config)
}

/// Follows `config.toml`. A file that is malformed, emptied or gone leaves the last good setup.
#[derive(Clone)]
pub struct LivePolicy(Arc<Shared>);

struct Shared {
    settings: Arc<Settings>,
    current: watch::Sender<Arc<Policy>>,
    seen: Mutex<Seen>,
    own_edits_under_way: AtomicU64,
    hand_edits: AtomicU64,
}

#[derive(Default)]
struct Seen {
    stamp: Stamp,
    fault: Option<String>,
}

type Stamp = Option<(SystemTime, u64)>;

impl LivePolicy {
    pub fn new(settings: Arc<Settings>, config: Config) -> Self {
        let current = watch::Sender::new(Arc::new(Policy::new(&settings, config)));
        Self(Arc::new(Shared {
            settings,
            current,
            seen: Mutex::default(),
            own_edits_under_way: AtomicU64::new(0),
            hand_edits: AtomicU64::new(0),
        }))
    }

    /// Costs one `stat` while the file is unchanged.
    pub fn current(&self) -> Arc<Policy> {
        self.refresh(false);
        Arc::clone(&self.0.current.borrow())
    }

    /// Wakes when a change has been found. The instance looks every second.
    pub fn changes(&self) -> watch::Receiver<Arc<Policy>> {
        self.0.current.subscribe()
    }

    /// Why the file on disk is not the one in force. A faulty one is read again, since it can be
    /// repaired with no edit, as by `chmod`.
    pub fn fault(&self) -> Option<String> {
        let was_faulty = self.0.seen.lock().fault.is_some();
        self.refresh(was_faulty);
        self.0.seen.lock().fault.clone()
    }

    /// Edits the file and puts it in force. An edit that would leave it invalid changes nothing.
    pub fn edit(
        &self,
        change: impl FnOnce(&mut DocumentMut) -> anyhow::Result<()>,
    ) -> anyhow::Result<Arc<Policy>> {
        let settings = &self.0.settings;
        if let Some(fault) = self.fault().filter(|_| {
            settings
                .config_file
                .text()
                .is_ok_and(|text| text.trim().is_empty())
        }) {
            anyhow::bail!(
                "nothing was changed, since that would drop the settings in force: {fault}"
            );
        }
        self.0.own_edits_under_way.fetch_add(1, Ordering::SeqCst);
        let edited = settings.config_file.edit(change, |config| {
            let mut lifted = config.files.unprotect.iter();
            lifted
                .try_for_each(|name| workspace::check_lifted(name))
                .map_err(anyhow::Error::msg)?;
            Ok(settings.check(config)?)
        });
        self.refresh(true);
        self.0.own_edits_under_way.fetch_sub(1, Ordering::SeqCst);
        edited.map(|()| self.current())
    }

    /// Makes `~/edgeward` if that is what is shared.
    pub fn create_default_folder(&self) -> anyhow::Result<()> {
        let settings = &self.0.settings;
        if !settings.roots.is_empty() || !self.current().config.folders.is_empty() {
            return Ok(());
        }
        settings.places.claim_default_folder()
    }

    /// How often the file was found changed by something other than [`LivePolicy::edit`].
    pub fn hand_edits(&self) -> u64 {
        self.0.hand_edits.load(Ordering::SeqCst)
    }

    fn refresh(&self, force: bool) {
        let file = &self.0.settings.config_file;
        let stamp = std::fs::metadata(&file.path)
            .ok()
            .and_then(|meta| Some((meta.modified().ok()?, meta.len())));
        let mut seen = self.0.seen.lock();
        if seen.stamp == stamp && !force {
            return;
        }
        let fault = self.reload(file).err().map(|fault| format!("{fault:#}"));
        if let Some(fault) = fault.as_ref().filter(|_| fault != seen.fault) {
            tracing::warn!("{fault}; the last good settings stay in force");
        }
        *seen = Seen { stamp, fault };
    }

    fn reload(&self, file: &ConfigFile) -> anyhow::Result<()> {
        let text = file.text()?;
        let config = checked(file, &text)?;
        if config == self.0.current.borrow().config {
            file.keep_as_last_good(&text);
            return Ok(());
        }
        // Editors empty or remove a file for a moment as they save. Reading that as "no saved
        // edge" would publish through Funnel.
        anyhow::ensure!(
            !text.trim().is_empty(),
            "{} is empty or gone; put it back, or restart edgeward to use the defaults",
            file.path.display()
        );
        file.keep_as_last_good(&text);
        if self.0.own_edits_under_way.load(Ordering::SeqCst) == 0 {
            self.0.hand_edits.fetch_add(1, Ordering::SeqCst);
        }
        self.0
            .current
            .send_replace(Arc::new(Policy::new(&self.0.settings, config)));
        Ok(())
    }
}
