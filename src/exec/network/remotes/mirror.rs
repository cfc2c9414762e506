//! A bare repository that lasts for one fetch or push, and the git that edgeward runs on it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Once,
    time::Duration,
};

use anyhow::{Context as _, anyhow, bail, ensure};
use edgeward_common::{private, process::Class, text::printable};
use tokio::io::AsyncReadExt;

use super::remote::Remote;
use crate::{
    config::network::{RemoteUrl, Transport},
    exec::{
        Context,
        environment::inherited,
        network::variables,
        process::{self, Command},
    },
};

/// As a repository, a config file or a folder of hooks, git finds it empty.
pub const NOTHING: &str = "/dev/null";
/// In the caches' folder.
const FOLDER: &str = "remotes";
/// How long a remote may take to list its refs,
const ANSWER_TIME: Duration = Duration::from_secs(15);
/// and how long a transfer may then stand still.
const STALL_TIME: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_ERROR_BYTES: usize = 8_000;
const PASSWORD: &str = "EDGEWARD_GIT_PASSWORD";

/// How git, ssh and credential helpers find the owner's settings and agents.
const OWNERS_VARIABLES: &str = "HOME USER LOGNAME XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_RUNTIME_DIR
    DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK GNUPGHOME GIT_CONFIG_GLOBAL GIT_SSH GIT_SSH_COMMAND GH_TOKEN GITHUB_TOKEN";
const SSH: &str =
    "ssh -o BatchMode=yes -o ControlMaster=no -o ClearAllForwardings=yes -o ForwardAgent=no";

/// What git or ssh says, and what that means.
const CAUSES: [(&[&str], &str); 4] = [
    (
        &["returned error: 30"],
        "It redirects, and the owner's approval holds for no other URL. Use the repository's present URL, in full; most end in `.git`.",
    ),
    (
        &["Host key verification failed"],
        "The machine does not know this host's key, or it has changed. The owner must connect once with `ssh`, on the machine.",
    ),
    (
        &[
            "could not read Username",
            "could not read Password",
            "Authentication failed",
        ],
        "It asks for a password, and the machine has none that it takes. The owner must store one in git's credential helper; never ask them for it.",
    ),
    (
        &["Permission denied ("],
        "It asks for a password or a key, and edgeward has none that it takes. The owner must add a key to the SSH agent that edgeward sees; never ask them for a password.",
    ),
];

pub struct Ref {
    pub name: String,
    pub id: String,
    /// Where it points, if it is symbolic.
    pub target: Option<String>,
    /// What it tags, if it is an annotated tag.
    pub peeled: Option<String>,
}

pub struct Mirror {
    folder: tempfile::TempDir,
    url: RemoteUrl,
    /// With no settings.
    local: Command,
    /// With the owner's settings for connecting.
    remote: Command,
    pub is_sha256: bool,
}

/// Outside the sandbox, with no arguments yet.
pub fn owners_git(context: &Context) -> anyhow::Result<Command> {
    let mut git = context.command(context.program("git")?, Class::Heavy);
    git.cwd = "/".into();
    git.env.extend(inherited(&Vec::from_iter(
        OWNERS_VARIABLES.split_whitespace(),
    )));
    git.env.push(context.path_variable());
    git.envs([
        ("LC_ALL", "C"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GCM_INTERACTIVE", "never"),
    ]);
    Ok(git)
}

impl Mirror {
    pub fn new(context: &Context, remote: &Remote) -> anyhow::Result<Self> {
        static LEFT_BY_A_CRASH: Once = Once::new();
        let all = context.caches.join(FOLDER);
        LEFT_BY_A_CRASH.call_once(|| drop(private::remove(&all)));
        private::create_dir(&all)?;
        let folder = tempfile::tempdir_in(all)?;
        let mut plain = owners_git(context)?;
        plain.cwd = folder.path().to_owned();
        plain.env("GIT_DIR", folder.path());
        let mut local = plain.clone();
        local.envs([("GIT_CONFIG_GLOBAL", NOTHING), ("GIT_CONFIG_NOSYSTEM", "1")]);
        let mirror = Self {
            // The hooks of a remote that is a folder expect the owner's settings.
            remote: match remote.url.transport {
                Transport::Folder => connecting(plain, remote),
                Transport::Web | Transport::Ssh => connecting(local.clone(), remote),
            },
            local,
            folder,
            url: remote.url.clone(),
            is_sha256: false,
        };
        for name in ["refs", "objects/info", "objects/pack"] {
            private::create_dir(&mirror.folder.path().join(name))?;
        }
        mirror.write("HEAD", "ref: refs/heads/main\n")?;
        mirror.write_config()?;
        // Then only what is new must travel. Any other remote could name objects that it lacks.
        if let Some(repository) = remote.owners_repository().filter(|_| remote.is_whole) {
            let objects = repository.objects.as_os_str().as_encoded_bytes();
            mirror.write("objects/info/alternates", objects)?;
            if let Ok(shallow) = std::fs::read(repository.common_dir.join("shallow")) {
                mirror.write("shallow", shallow)?;
            }
        }
        Ok(mirror)
    }

    #[allow(
        clippy::disallowed_methods,
        reason = "a scratch file, in a private folder"
    )]
    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> std::io::Result<PathBuf> {
        let file = self.folder.path().join(name);
        std::fs::write(&file, contents).map(|()| file)
    }

    /// Without `useSparse`, a pack holds no more than `rev-list` names.
    fn write_config(&self) -> std::io::Result<()> {
        let format = self.object_format();
        let config = format!(
            "[core]\nrepositoryformatversion = 1\nbare = true\nfsync = none\nhooksPath = {NOTHING}\n\
             [extensions]\nobjectformat = {format}\n[pack]\nuseSparse = false\n[fetch]\nunpackLimit = 1\n"
        );
        self.write("config", config).map(drop)
    }

    pub fn object_format(&self) -> &'static str {
        if self.is_sha256 { "sha256" } else { "sha1" }
    }

    pub fn no_id(&self) -> String {
        "0".repeat(if self.is_sha256 { 64 } else { 40 })
    }

    pub fn is_id(&self, text: &str) -> bool {
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        text.len() == self.no_id().len() && text.bytes().all(is_digit)
    }

    pub fn is_shallow(&self) -> bool {
        self.folder.path().join("shallow").exists()
    }

    /// `line` is split at spaces. The input lasts until the next call.
    pub fn git(&self, line: &str, input: impl AsRef<[u8]>) -> std::io::Result<Command> {
        self.git_reading(line, "input", input)
    }

    /// For one that runs while others do, and so needs a file of its own.
    pub fn git_reading(
        &self,
        line: &str,
        file: &str,
        input: impl AsRef<[u8]>,
    ) -> std::io::Result<Command> {
        let mut git = self.local.clone();
        git.args(line.split(' '));
        git.input = Some(self.write(file, input)?);
        Ok(git)
    }

    pub async fn text(&self, line: &str, input: impl AsRef<[u8]>) -> anyhow::Result<String> {
        text(self.git(line, input)?).await
    }

    /// Text that has the id of each object in it as a word. Nothing may have been fetched yet.
    pub async fn list_only_pack(&self) -> anyhow::Result<String> {
        let files = self
            .folder
            .path()
            .join("objects/pack")
            .read_dir()?
            .flatten();
        let is_index = |file: &PathBuf| file.extension().is_some_and(|end| end == "idx");
        let mut git = self.local.clone();
        git.args(["show-index", "--object-format", self.object_format()]);
        git.input = files.map(|file| file.path()).find(is_index);
        text(git).await
    }

    /// Runs git against the remote, which comes after `options`.
    async fn call(
        &self,
        options: Vec<String>,
        operands: Vec<String>,
        input: Option<&Path>,
        patience: Duration,
    ) -> anyhow::Result<(String, Ended)> {
        let mut git = self.remote.clone();
        git.args(options)
            .args(["--", self.url.as_str()])
            .args(operands);
        git.input = input.map(Path::to_owned);
        let mut output = Vec::new();
        let ended = run(git, Some(patience), |part| keep(&mut output, part)).await;
        let ended = ended.with_context(|| format!("{} can't be used", self.url))?;
        Ok((String::from_utf8_lossy(&output).into_owned(), ended))
    }

    fn check(&self, ended: Ended) -> anyhow::Result<()> {
        ensure!(ended.is_success, "{}", self.explain(&ended));
        Ok(())
    }

    pub fn explain(&self, ended: &Ended) -> String {
        let shows = |signs: &[&str]| signs.iter().any(|sign| ended.messages.contains(sign));
        let cause = CAUSES.iter().find(|(signs, _)| shows(signs));
        let cause = cause.map_or("Git says why:", |(_, cause)| cause);
        format!("{} can't be used. {cause}\n{}", self.url, ended.messages)
    }

    pub async fn list_remote(&mut self) -> anyhow::Result<Vec<Ref>> {
        let listing = self.call(words("ls-remote --symref"), Vec::new(), None, ANSWER_TIME);
        let (listing, ended) = listing.await?;
        self.check(ended)?;
        let (mut refs, mut target) = (Vec::<Ref>::new(), None);
        for (id, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            if let Some(pointed_at) = id.strip_prefix("ref: ") {
                target = Some(pointed_at.to_owned());
            } else if let Some(tag) = refs.last_mut().filter(|_| name.ends_with("^{}")) {
                tag.peeled = Some(id.to_owned());
            } else {
                refs.push(Ref {
                    name: name.to_owned(),
                    id: id.to_owned(),
                    target: target.take(),
                    peeled: None,
                });
            }
        }
        self.is_sha256 = refs.first().is_some_and(|first| first.id.len() == 64);
        self.write_config()?;
        Ok(refs)
    }

    /// Does not connect if all of them are at hand.
    pub async fn fetch(&self, ids: &BTreeSet<&str>, depth: Option<u32>) -> anyhow::Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        // As tags, so that `upload-pack` adds the annotated ones to a pack.
        let refspecs: String = ids
            .iter()
            .map(|id| format!("{id}:refs/tags/{id}\n"))
            .collect();
        let mut options = words(
            "fetch --stdin --progress --update-shallow --no-tags --no-auto-gc --no-write-fetch-head --no-recurse-submodules",
        );
        options.extend(depth.map(|depth| format!("--depth={depth}")));
        let input = self.write("input", refspecs)?;
        let fetching = self.call(options, Vec::new(), Some(&input), STALL_TIME);
        self.check(fetching.await?.1)
    }

    /// Gives git's report on each ref, as `--porcelain` has it.
    pub async fn push(
        &self,
        more_options: Vec<String>,
        refspecs: Vec<String>,
    ) -> anyhow::Result<(String, Ended)> {
        let options = words(
            "push --porcelain --progress --no-verify --no-follow-tags --no-signed --recurse-submodules=no",
        );
        let options = [options, more_options].concat();
        self.call(options, refspecs, None, STALL_TIME).await
    }
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(str::to_owned).collect()
}

/// Credentials go in variables, since commands can read other processes' arguments.
fn connecting(mut git: Command, remote: &Remote) -> Command {
    let mut settings = vec![("core.sshcommand".to_owned(), SSH.to_owned())];
    settings.retain(|_| std::env::var_os("GIT_SSH").is_none());
    settings.extend(remote.settings.iter().cloned());
    if let Some((name, password)) = &remote.login {
        let key = |name: &str| format!("credential.{}.{name}", remote.url);
        let helper = format!("!f() {{ printf 'password=%s\\n' \"${PASSWORD}\"; }}; f");
        settings.push((key("username"), name.clone()));
        // An empty helper drops those before it. A name alone may be a token, with no password.
        settings.extend(password.as_ref().map(|_| (key("helper"), String::new())));
        settings.push((key("helper"), helper));
        git.env(PASSWORD, password.as_deref().unwrap_or_default());
    }
    git.env("GIT_CONFIG_COUNT", settings.len().to_string());
    for (number, (key, value)) in settings.into_iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{number}"), key);
        git.env(format!("GIT_CONFIG_VALUE_{number}"), value);
    }
    let has_own_authority = (remote.settings.iter()).any(|(key, _)| key.ends_with(".sslcainfo"));
    if !has_own_authority {
        git.env.extend(variables::authorities());
    }
    git.env.extend(variables::machines_proxy());
    let protocols = match remote.url.transport {
        Transport::Web => "http:https",
        Transport::Ssh => "ssh",
        Transport::Folder => "file",
    };
    git.env("GIT_ALLOW_PROTOCOL", protocols);
    git
}

pub struct Ended {
    pub is_success: bool,
    /// The end of its stderr, printable and without progress.
    pub messages: String,
}

impl Ended {
    pub fn or_fail(self) -> anyhow::Result<()> {
        ensure!(self.is_success, "edgeward's git failed: {}", self.messages);
        Ok(())
    }
}

/// `patience` is how long it may print nothing.
pub async fn run(
    git: Command,
    patience: Option<Duration>,
    mut each: impl FnMut(&[u8]) -> anyhow::Result<()>,
) -> anyhow::Result<Ended> {
    let mut child = git.spawn().await?;
    let pipes = child.stdout.take().zip(child.stderr.take());
    let (mut stdout, mut stderr) = pipes.context("git has no pipes")?;
    let (mut output, mut errors) = (Vec::with_capacity(64 << 10), Vec::new());
    let (mut has_output, mut has_errors) = (true, true);
    let silence = patience.unwrap_or(Duration::MAX);
    while has_output || has_errors {
        tokio::select! {
            read = stdout.read_buf(&mut output), if has_output => has_output = read? > 0,
            read = stderr.read_buf(&mut errors), if has_errors => has_errors = read? > 0,
            () = tokio::time::sleep(silence) => {
                bail!("it gave no answer for {} seconds. Try again later.", silence.as_secs())
            }
        }
        each(&output)?;
        output.clear();
        errors.drain(..errors.len().saturating_sub(MAX_ERROR_BYTES));
    }
    let is_success = child.wait().await?.success();
    if let Some(why) = child.exceeded().map(process::explain) {
        return Err(anyhow!(why));
    }
    let errors = String::from_utf8_lossy(&errors);
    let is_progress = |line: &str| {
        let starts = ["Delta compression", "Total ", "remote: Total "];
        ["% (", " objects: "].iter().any(|sign| line.contains(sign))
            || starts.iter().any(|start| line.starts_with(start))
    };
    let lines = errors.split(['\r', '\n']).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !is_progress(line));
    let messages = Vec::from_iter(lines.map(|line| printable(line, 500))).join("\n");
    Ok(Ended {
        is_success,
        messages,
    })
}

pub fn keep(output: &mut Vec<u8>, part: &[u8]) -> anyhow::Result<()> {
    output.extend_from_slice(part);
    ensure!(
        output.len() <= MAX_OUTPUT_BYTES,
        "that is too much to check; take it in parts"
    );
    Ok(())
}

pub async fn bytes(git: Command) -> anyhow::Result<Vec<u8>> {
    let mut output = Vec::new();
    run(git, None, |part| keep(&mut output, part))
        .await?
        .or_fail()?;
    Ok(output)
}

pub async fn text(git: Command) -> anyhow::Result<String> {
    Ok(String::from_utf8_lossy(&bytes(git).await?).into_owned())
}
