//! The panel's form for an edge, and the secrets that were uploaded with it.

use std::{
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::Context;
use edgeward_common::{private, secret::random_id};
use edgeward_ingress::{EdgeFlags, EdgeSpec};
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;
use ts_rs::TS;

use crate::{
    config::Faults,
    install::layout::UPLOADS,
    owner::{
        Action, Level, Owner,
        edge::{AddEdge, EdgeChange, SaveEdge},
        usage,
    },
};

/// What the faults of flags say, and what that is in the form.
const IN_FORMS_WORDS: [(&str, &str); 5] = [
    ("--origin: ", "Public URL: "),
    ("pass it with --tunnel-token", "pick “Cloudflare dashboard”"),
    ("pass it with --tunnel", "pick “Cloudflare tunnel”"),
    ("Save in it the", "Paste the"),
    ("--openai-tunnel", "Tunnel id"),
];

#[derive(Serialize, Deserialize)]
pub struct PickEdge {
    flags: EdgeFlags,
    upload: Option<Upload>,
    /// Adds it beside the first edge, and not in its place.
    #[serde(default)]
    beside: bool,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Picked {
    #[serde(flatten)]
    change: EdgeChange,
    /// Saving this again switches back.
    #[ts(type = "unknown")]
    saved_before: Option<EdgeSpec>,
}

/// The contents of the file that a flag would name.
#[derive(Serialize, Deserialize)]
struct Upload {
    flag: FileFlag,
    /// None uses the one that was kept.
    bytes: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Serialize, Deserialize, TS, strum::Display, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum FileFlag {
    Tunnel,
    TunnelToken,
    OpenaiKeyFile,
}

impl FileFlag {
    fn uploads(self, owner: &Owner) -> Vec<PathBuf> {
        let prefix = format!("{self}-");
        let entries = std::fs::read_dir(folder(owner)).into_iter().flatten();
        (entries.flatten())
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix))
            .map(|entry| entry.path())
            .collect()
    }

    fn last_used(self, owner: &Owner) -> Option<PathBuf> {
        let modified = |file: &PathBuf| file.metadata().and_then(|file| file.modified()).ok();
        self.uploads(owner).into_iter().max_by_key(modified)
    }

    fn mark_used(self, owner: &Owner) {
        for file in (self.uploads(owner).iter()).filter(|file| is_in_use(owner, file)) {
            let file = File::options().append(true).open(file);
            let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        }
    }

    fn remove_unused(self, owner: &Owner) -> anyhow::Result<()> {
        let uploads = self.uploads(owner);
        let mut unused = uploads.iter().filter(|file| !is_in_use(owner, file));
        unused.try_for_each(|file| private::remove(file))
    }
}

fn folder(owner: &Owner) -> PathBuf {
    owner.app.settings.places.state_dir.join(UPLOADS)
}

fn is_in_use(owner: &Owner, file: &Path) -> bool {
    let policy = owner.app.policy.current();
    let mut edges = policy.config.edges().chain([policy.edge.clone()]);
    edges.any(|edge| edge.spec.secret_files().iter().any(|used| used == file))
}

impl Action for PickEdge {
    const NAME: &'static str = "edge.pick";
    type Output = Picked;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        let flags = serde_json::to_value(&self.flags).unwrap_or_default();
        let set = flags
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(name, value)| match value.as_str() {
                Some(value) => Some(format!("{name} {value}")),
                None => (*value == true).then(|| name.clone()),
            });
        let added = self.beside.then(|| "added".to_owned());
        Some(set.chain(added).collect::<Vec<_>>().join(", "))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Picked> {
        FileFlag::iter().for_each(|flag| flag.mark_used(owner));
        let Some(Upload { flag, bytes }) = &self.upload else {
            return self.pick(owner, None).await;
        };
        let Some(bytes) = bytes else {
            let kept = flag.last_used(owner);
            let kept = kept.ok_or_else(|| usage("no secret is kept for this edge; give one"))?;
            return self.pick(owner, Some((*flag, &kept))).await;
        };
        let file = folder(owner).join(random_id(&flag.to_string()));
        let store = owner.app.policy.current().config.secrets.store;
        let bytes = store.keep(&owner.app.settings.places.state_dir, bytes.clone())?;
        private::create_dir(&folder(owner))
            .and_then(|()| private::replace(&file, &bytes))
            .context("can't save the upload")?;
        let picked = self.pick(owner, Some((*flag, &file))).await;
        if !is_in_use(owner, &file) {
            let _ = private::remove(&file);
        }
        picked
    }
}

impl PickEdge {
    async fn pick(
        &self,
        owner: &Owner,
        secret: Option<(FileFlag, &Path)>,
    ) -> anyhow::Result<Picked> {
        let spec = self.spec(owner, secret)?;
        let saved_before = owner.app.policy.current().config.edge.clone();
        let change = if self.beside {
            AddEdge { spec }.run(owner).await?
        } else {
            SaveEdge { spec: Some(spec) }.run(owner).await?
        };
        Ok(Picked {
            change,
            saved_before,
        })
    }

    fn spec(&self, owner: &Owner, secret: Option<(FileFlag, &Path)>) -> anyhow::Result<EdgeSpec> {
        let mut flags = self.flags.clone();
        if let Some((flag, file)) = secret {
            *match flag {
                FileFlag::Tunnel => &mut flags.tunnel,
                FileFlag::TunnelToken => &mut flags.tunnel_token,
                FileFlag::OpenaiKeyFile => &mut flags.openai_key_file,
            } = Some(file.to_owned());
        }
        let in_forms_words = |fault: String| {
            let fault = (IN_FORMS_WORDS.iter())
                .fold(fault, |fault, (flag, words)| fault.replace(flag, words));
            match secret {
                Some((_, file)) => fault.replace(&file.display().to_string(), "What you gave"),
                None => fault,
            }
        };
        let spec = flags.spec(&owner.app.settings.places.home);
        spec.map_err(|faults| Faults(faults.into_iter().map(in_forms_words).collect()))?
            .ok_or_else(|| usage("no edge was picked"))
    }
}

/// Lists the uploaded secrets that are kept.
#[derive(Serialize, Deserialize)]
pub struct KeptUploads {
    /// Deletes this one first, unless an edge uses it.
    #[serde(default)]
    remove: Option<FileFlag>,
}

#[derive(Serialize, Deserialize, TS)]
pub struct KeptUpload {
    flag: FileFlag,
    in_use: bool,
}

impl Action for KeptUploads {
    const NAME: &'static str = "edge.uploads";
    type Output = Vec<KeptUpload>;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    fn change(&self) -> Option<String> {
        self.remove.map(|flag| format!("remove {flag}"))
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Vec<KeptUpload>> {
        if let Some(flag) = self.remove {
            flag.remove_unused(owner).context("can't delete it")?;
        }
        let kept = FileFlag::iter().filter_map(|flag| {
            let files = flag.uploads(owner);
            let in_use = files.iter().any(|file| is_in_use(owner, file));
            (!files.is_empty()).then_some(KeptUpload { flag, in_use })
        });
        Ok(kept.collect())
    }
}
