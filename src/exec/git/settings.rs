//! A repository's config on its way into the sandbox, and what a command made of it on the way back.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::DirEntry,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;

use super::{harmless, plumbing::Plumbing, repository::write_setting};
use crate::exec::ExecError;

/// Lists the URLs that a command wrote. The owner's credentials go to those only with approval.
pub const CLIENT_URL: &str = "edgeward.clienturl";
/// Each takes a run of git.
const MAX_CHANGED: usize = 200;

/// The tokens that people keep in URLs and headers.
static CREDENTIALS: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?i-u)(https?://)[^/\s]*@|(extraheader\s*=).*"));

/// The settings in a git folder that hold a token: its config, and copies of that.
pub(super) fn with_credentials(git_dir: &Path) -> Vec<PathBuf> {
    const MAX_BYTES: u64 = 1 << 20;
    let is_config = |entry: &DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(b"config")
            && (entry.metadata()).is_ok_and(|it| it.is_file() && it.len() <= MAX_BYTES)
    };
    let has_token = |file: &PathBuf| {
        let text = std::fs::read(file).unwrap_or_default();
        CREDENTIALS
            .as_ref()
            .is_ok_and(|found| found.is_match(&text))
    };
    let entries = git_dir.read_dir().into_iter().flatten().flatten();
    let configs = entries.filter(is_config).map(|entry| entry.path());
    configs.filter(has_token).collect()
}

/// Without credentials, and with `added`.
pub(super) fn for_sandbox(config: &[u8], added: &[(&str, &str)]) -> Vec<u8> {
    let mut text = String::from("\n");
    for (key, value) in added {
        write_setting(&mut text, &format!("{key}\n{value}"));
    }
    let config = (CREDENTIALS.as_ref()).map(|found| found.replace_all(config, b"$1$2"));
    [&config.unwrap_or_default(), text.as_bytes()].concat()
}

/// The URLs among `settings` that are not yet listed as a client's, as settings that list them.
pub(super) fn marks<'a>(settings: impl Iterator<Item = &'a String> + Clone) -> Vec<String> {
    let urls = (settings.clone().filter_map(|it| it.split_once('\n')))
        .filter(|(key, _)| key.ends_with(".url"));
    let marks: BTreeSet<_> = urls
        .map(|(_, url)| format!("{CLIENT_URL}\n{url}"))
        .collect();
    let is_new = |mark: &String| settings.clone().all(|known| known != mark);
    marks.into_iter().filter(is_new).collect()
}

/// The owner's URL stays theirs under another name, unless they have said to push elsewhere.
fn repeats_url(setting: &str, before: &[String]) -> bool {
    let url = setting.split_once('\n').unwrap_or_default().1;
    let mut remotes = (before.iter()).filter_map(|it| it.strip_prefix("remote.")?.split_once('\n'));
    remotes.clone().all(|(key, _)| !key.ends_with(".pushurl"))
        && remotes.any(|(key, known)| key.ends_with(".url") && known == url)
}

fn by_key(settings: &[String]) -> BTreeMap<&str, Vec<&String>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for setting in settings {
        let key = setting.split('\n').next().unwrap_or_default();
        all.entry(key).or_default().push(setting);
    }
    all
}

impl Plumbing {
    /// Each as `KEY\nVALUE`. Includes are listed, and not followed.
    pub(super) fn settings_in(&self, file: &Path) -> Result<Vec<String>, ExecError> {
        let listing = self.command(["config", "--list", "-z", "--file", "-"]);
        let listing = listing.input_file(file).text()?;
        Ok(listing.split_terminator('\0').map(str::to_owned).collect())
    }

    /// The `real` config with the settings that differ between `old` and `new`; or the keys of
    /// those that are not harmless, since a part of a change may be worse than none.
    pub(super) fn carry_over(
        &self,
        real: &[u8],
        old: &[u8],
        new: &Path,
    ) -> Result<Result<Vec<u8>, Vec<String>>, ExecError> {
        let draft = self.view.join("draft");
        std::fs::write(&draft, old)?;
        let (old, new) = (self.settings_in(&draft)?, self.settings_in(new));
        let Ok(new) = new else {
            return Ok(Err(vec!["git can't read it".to_owned()]));
        };
        let (old, new) = (by_key(&old), by_key(&new));
        let mut changed: BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
        changed.retain(|key| old.get(key) != new.get(key));
        let is_harmful = |key: &&&str| {
            let mut settings = old.get(*key).into_iter().chain(new.get(*key)).flatten();
            changed.len() > MAX_CHANGED
                || **key == CLIENT_URL
                || settings.any(|setting| !harmless::is_harmless_setting(setting))
        };
        let harmful: Vec<_> = (changed.iter().filter(is_harmful))
            .map(|key| (*key).to_owned())
            .collect();
        if !harmful.is_empty() {
            return Ok(Err(harmful));
        }
        std::fs::write(&draft, real)?;
        // Not `old`, where taking out what looks like a token may have made another URL of one.
        let before = self.settings_in(&draft)?;
        let edit = |words: &[&str]| {
            let start = ["config".as_ref(), "--file".as_ref(), draft.as_os_str()];
            let args = start.into_iter().chain(words.iter().map(AsRef::as_ref));
            self.command(args).writing(&self.view).text()
        };
        for key in changed.iter().filter(|key| old.contains_key(*key)) {
            // It fails for a setting that only the sandbox had.
            let _ = edit(&["--unset-all", "--", key]);
        }
        let added = changed
            .iter()
            .filter_map(|key| new.get(key))
            .flatten()
            .copied();
        let is_mark = |setting: &&String| setting.split('\n').next() == Some(CLIENT_URL);
        let unknown = added.clone().filter(|it| !repeats_url(it, &before));
        let marks = marks(unknown.chain(before.iter().filter(is_mark)));
        for setting in added.chain(&marks) {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            edit(&["--add", "--", key, value])?;
        }
        Ok(Ok(std::fs::read(draft)?))
    }
}
