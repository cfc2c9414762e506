//! What the owner's git knows of a URL: whether it is one of their remotes, and how to sign in.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::anyhow;
use percent_encoding::percent_decode_str;

use super::{
    mirror::{self, owners_git},
    shim::{Hello, Service},
    trust,
};
use crate::{
    config::{
        expand_home,
        network::{RemoteUrl, Transport},
    },
    exec::{
        Context,
        git::{MARK, OWNERS_URL, Repository},
        is_client_writable,
        network::Gateway,
        programs::real,
    },
};

/// The starts of the settings that say how to reach a remote.
const FOR_CONNECTING: [&str; 4] = ["credential.", "http.", "core.sshcommand", "ssh.variant"];

pub struct Remote {
    pub url: RemoteUrl,
    /// Set if the owner has configured it in this repository.
    pub name: Option<String>,
    pub repository: Option<Repository>,
    /// Whether that has all the objects that its refs lead to.
    pub is_whole: bool,
    pub settings: Vec<(String, String)>,
    /// A name and a password that the owner has written into the URL.
    pub login: Option<(String, Option<String>)>,
}

impl Remote {
    /// None for a folder that the sandbox decides about.
    pub async fn find(
        gateway: &Arc<Gateway>,
        hello: &Hello,
        service: Service,
    ) -> anyhow::Result<Option<Self>> {
        let cwd = hello.cwd.clone();
        let finding = move |gateway: &Gateway| trust::repository_at(&gateway.context, &cwd);
        let repository = gateway.blocking(finding).await?;
        let is_folder = hello.url.transport == Transport::Folder;
        if is_folder && repository.is_none() {
            return Ok(None);
        }
        let config = Settings::read(&gateway.context, repository.as_ref()).await?;
        let owners = repository.as_ref().and_then(|repository| {
            let parse = |url: &str| spelling(&gateway.context, &repository.top, url);
            let asked = parse(hello.url.as_str())?;
            let mut remotes = config.remotes(service).into_iter();
            let (name, _, url) = remotes.find(|(_, written, url)| {
                [parse(written), parse(url)].contains(&Some(asked.clone()))
            })?;
            Some((name.to_owned(), parse(&url)?, login_in(&url)))
        });
        let (name, url, login) = match owners {
            Some((name, url, login)) => (Some(name), url, login),
            None if is_folder => return Ok(None),
            None => (None, hello.url.clone(), None),
        };
        let is_partial = config.all.iter().any(|(key, _)| key.ends_with(".promisor"));
        let settings = config.for_connecting(name.is_some());
        Ok(Some(Self {
            url,
            name,
            repository,
            is_whole: !is_partial,
            settings,
            login,
        }))
    }

    /// The repository that has it as one of the owner's remotes.
    pub fn owners_repository(&self) -> Option<&Repository> {
        self.repository.as_ref().filter(|_| self.name.is_some())
    }
}

/// A folder goes by its real path. None for one whose hooks a client could write.
fn spelling(context: &Context, top: &Path, text: &str) -> Option<RemoteUrl> {
    let url: RemoteUrl = text.parse().ok()?;
    if url.transport != Transport::Folder {
        return Some(url);
    }
    let path = top.join(expand_home(url.as_str().as_ref(), context.home()));
    // Git tries these endings too.
    let is_open = |folder: &PathBuf| {
        let beside = folder.with_added_extension("git");
        let places = [folder.join("config"), folder.join("hooks/any")];
        (places.iter().chain(beside.exists().then_some(&beside)))
            .any(|place| is_client_writable(&context.policy, place))
    };
    let folder = context.settled(vec![path]).pop().and_then(real);
    RemoteUrl::folder(folder.filter(|folder| !is_open(folder))?.to_str()?).ok()
}

fn is_same(url: &str, other: &str) -> bool {
    url == other || (url.parse::<RemoteUrl>()).is_ok_and(|url| other.parse() == Ok(url))
}

fn login_in(url: &str) -> Option<(String, Option<String>)> {
    let url = url::Url::parse(url).ok()?;
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let has_login = !url.username().is_empty() || url.password().is_some();
    (url.scheme().starts_with("http") && has_login)
        .then(|| (decoded(url.username()), url.password().map(decoded)))
}

/// All that the owner's git obeys, in order.
struct Settings {
    all: Vec<(String, String)>,
    /// How many come before the repository's own.
    global: usize,
}

impl Settings {
    async fn read(context: &Context, repository: Option<&Repository>) -> anyhow::Result<Self> {
        let mut git = owners_git(context)?;
        let nowhere = Path::new(mirror::NOTHING);
        git.env(
            "GIT_DIR",
            repository.map_or(nowhere, |found| &found.git_dir),
        );
        git.args(["config", "--list", "--show-scope", "-z"]);
        // Its complaint may quote a line that holds a token.
        let listing = mirror::text(git).await.map_err(|_| {
            anyhow!("The owner's git settings can't be read. `git config --list` shows them why.")
        })?;
        let fields = Vec::from_iter(listing.split_terminator('\0'));
        let scopes = fields.iter().step_by(2);
        let global = scopes.take_while(|scope| !["local", "worktree"].contains(*scope));
        let all = fields.iter().skip(1).step_by(2).copied().map(|setting| {
            let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
            (key.to_owned(), value.to_owned())
        });
        Ok(Self {
            all: all.collect(),
            global: global.count(),
        })
    }

    /// A stranger's server gets no token that was meant for the owner's remotes, and can't send git
    /// on to one that takes the owner's credentials.
    fn for_connecting(self, is_owners_remote: bool) -> Vec<(String, String)> {
        let mut settings = self.all;
        if !is_owners_remote {
            settings.truncate(self.global);
            settings.retain(|(key, _)| key != "http.extraheader");
            settings.push(("http.followredirects".to_owned(), "false".to_owned()));
        }
        settings.retain(|(key, _)| FOR_CONNECTING.iter().any(|start| key.starts_with(start)));
        settings
    }

    /// The subsection and the value of each `SECTION.*.NAME`.
    fn all(&self, section: &str, name: &str) -> Vec<(&str, &str)> {
        let (start, end) = (format!("{section}."), format!(".{name}"));
        let settings = self.all.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(&start)?.strip_suffix(&end)?, &**value))
        });
        settings.collect()
    }

    /// The owner's. Each is a name, the URL as written, and the URL that git makes of that.
    fn remotes(&self, service: Service) -> Vec<(&str, &str, String)> {
        let is_push = service == Service::Push;
        let for_pushes = match is_push {
            true => self.all("remote", "pushurl"),
            false => Vec::new(),
        };
        let plain = |url: &str| (self.rewrite(url, "insteadof")).unwrap_or_else(|| url.to_owned());
        let mut remotes = Vec::new();
        // Commands can write no other kind of URL.
        let mut urls = self.all("remote", "url");
        // Where the owner has said to push elsewhere, that holds under any name.
        let mut unpushed = urls.clone();
        unpushed.retain(|(name, _)| for_pushes.iter().any(|(other, _)| other == name));
        urls.retain(|(_, url)| {
            self.is_owners(url) && !unpushed.iter().any(|(_, other)| is_same(url, other))
        });
        for (name, url) in [urls, self.all("submodule", "url")].concat() {
            if !for_pushes.iter().any(|(other, _)| *other == name) {
                let rewritten = self.rewrite(url, "pushinsteadof").filter(|_| is_push);
                remotes.push((name, url, rewritten.unwrap_or_else(|| plain(url))));
            }
        }
        remotes.extend((for_pushes.into_iter()).map(|(name, url)| (name, url, plain(url))));
        remotes
    }

    /// All are, in a repository into which no command has written a URL.
    fn is_owners(&self, url: &str) -> bool {
        !self.all.iter().any(|(key, _)| key.starts_with(MARK))
            || (self.all.iter()).any(|(key, listed)| key == OWNERS_URL && is_same(url, listed))
    }

    fn rewrite(&self, url: &str, rule: &str) -> Option<String> {
        let rules = self.all("url", rule).into_iter();
        let fitting = rules.filter_map(|(base, start)| Some((base, url.strip_prefix(start)?)));
        let (base, rest) = fitting.min_by_key(|(_, rest)| rest.len())?;
        Some(format!("{base}{rest}"))
    }
}
