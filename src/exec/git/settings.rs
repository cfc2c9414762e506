//! A repository's config on its way into the sandbox, and what a command made of it on the way back.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::DirEntry,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;

use super::{
    harmless::{self, Key},
    plumbing::Plumbing,
    repository::write_setting,
};
use crate::{config::network::RemoteUrl, exec::ExecError};

/// Starts the keys of edgeward's marks. A repository has one once a command has written a URL into
/// it. From then on, only the remotes that the marks list are the owner's.
pub const MARK: &str = "edgeward.";
pub const OWNERS_URL: &str = "edgeward.ownerurl";
/// The one mark of a repository that a command made.
pub(super) const MADE: &str = "edgeward.made\ntrue";
const MAX_BYTES: u64 = 1 << 20;
/// Each takes a run of git.
const MAX_CHANGED: usize = 200;

/// The tokens that people keep in URLs and headers.
static CREDENTIALS: LazyLock<Result<Regex, regex::Error>> =
    LazyLock::new(|| Regex::new(r"(?i-u)(https?://)[^/\s]*@|(extraheader\s*=).*"));

/// The settings in a git folder that hold a token: its config, copies of that, and those of its
/// worktrees and submodules.
pub(super) fn with_credentials(git_dir: &Path) -> Vec<PathBuf> {
    let has_token =
        |file: &Path| (CREDENTIALS.as_ref()).is_ok_and(|found| found.is_match(&read_small(file)));
    let (mut files, mut waiting) = (Vec::new(), vec![git_dir.to_owned()]);
    while let Some(folder) = waiting.pop() {
        let entries = Vec::from_iter(folder.read_dir().into_iter().flatten().flatten());
        let is_folder = |entry: &DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        // A submodule's name may have slashes, and so folders between.
        let is_git_dir = folder == git_dir
            || (entries.iter()).any(|it| it.file_name() == "HEAD" && !is_folder(it));
        for entry in entries {
            let (name, path) = (entry.file_name(), entry.path());
            if is_folder(&entry) {
                let leads_on = !is_git_dir || name == "modules" || name == "worktrees";
                waiting.extend(leads_on.then_some(path));
            } else if name.as_encoded_bytes().starts_with(b"config") && has_token(&path) {
                files.push(path);
            }
        }
    }
    files
}

/// Empty unless it is a small, ordinary file.
fn read_small(file: &Path) -> Vec<u8> {
    let found = file.symlink_metadata();
    let is_small = found.is_ok_and(|found| found.is_file() && found.len() <= MAX_BYTES);
    let bytes = is_small.then(|| std::fs::read(file).ok());
    bytes.flatten().unwrap_or_default()
}

/// Whether the config in a git folder has [`MADE`].
pub(super) fn is_marked_as_made(git_dir: &Path) -> bool {
    let mut mark = String::new();
    write_setting(&mut mark, MADE);
    memchr::memmem::find(&read_small(&git_dir.join("config")), mark.as_bytes()).is_some()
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

/// The marks that list the remotes in the owner's `settings`. None if those have marks already.
fn marks(settings: &[String]) -> Vec<String> {
    if settings.iter().any(|it| it.starts_with(MARK)) {
        return Vec::new();
    }
    let urls = (settings.iter().filter_map(|it| it.split_once('\n')))
        .filter(|(key, _)| key.starts_with("remote.") && key.ends_with(".url"));
    // That leaves out a token.
    let plain = |url: &str| (url.parse::<RemoteUrl>()).map_or(url.to_owned(), |it| it.to_string());
    let mut urls = Vec::from_iter(urls.map(|(_, url)| plain(url)));
    if urls.is_empty() {
        urls.push(String::new());
    }
    Vec::from_iter(urls.iter().map(|url| format!("{OWNERS_URL}\n{url}")))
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
        if new.len() > old.len() + MAX_CHANGED {
            return Ok(Err(vec!["there are too many".to_owned()]));
        }
        let dangling = new.iter().filter(|setting| {
            harmless::names_no_remote(setting, &new)
                && !(old.contains(setting) && harmless::names_no_remote(setting, &old))
        });
        let dangling = Vec::from_iter(dangling.filter_map(|it| it.split('\n').next()));
        let (old, new) = (by_key(&old), by_key(&new));
        let mut changed: BTreeSet<&str> = old.keys().chain(new.keys()).copied().collect();
        changed.retain(|key| old.get(key) != new.get(key));
        let is_harmful = |key: &&&str| {
            let mut settings = old.get(*key).into_iter().chain(new.get(*key)).flatten();
            // With that URL gone, nothing would say that the owner doesn't push there.
            let pushes_elsewhere = (key.strip_suffix(".url"))
                .is_some_and(|remote| old.contains_key(&*format!("{remote}.pushurl")));
            changed.len() > MAX_CHANGED
                || pushes_elsewhere
                || Key::parse(key).is_some_and(|key| key.is_fixed())
                || settings.any(|setting| !harmless::is_harmless_setting(setting))
        };
        let harmful: Vec<_> = (changed.iter().filter(is_harmful).chain(&dangling))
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
        let has_url = changed.iter().any(|key| key.ends_with(".url"));
        let marks = if has_url { marks(&before) } else { Vec::new() };
        for setting in added.chain(&marks) {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            edit(&["--add", "--", key, value])?;
        }
        Ok(Ok(std::fs::read(draft)?))
    }
}
