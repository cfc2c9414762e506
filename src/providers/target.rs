//! Turns a saved provider and its secrets into a command or an HTTP client, or says why not.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::process::Command;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use reqwest::redirect::Policy;
use url::{Host, Url};

use super::{Context, Secrets, tokens::Tokens, trust};
use crate::config::{
    expand_home,
    providers::{ProviderName, Source},
};

/// All that a provider gets of our environment, beside `PATH`: who the user is, and how the
/// machine reaches the network and the desktop.
const INHERITED: &str = "HOME USER LOGNAME SHELL LANG LC_ALL LC_CTYPE TZ TMPDIR \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS DISPLAY WAYLAND_DISPLAY XDG_RUNTIME_DIR \
    APPDATA LOCALAPPDATA PROGRAMFILES PROGRAMDATA SYSTEMDRIVE SYSTEMROOT COMSPEC PATHEXT \
    HOMEDRIVE HOMEPATH USERNAME USERPROFILE TEMP TMP PROCESSOR_ARCHITECTURE";

/// `npx`, `uvx` and their kin run code out of caches, and a client's commands may write the usual ones.
const OWN_CACHES: [(&str, &str); 8] = [
    ("npm_config_cache", "npm"),
    ("npm_config_store_dir", "pnpm"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("UV_CACHE_DIR", "uv"),
    ("PIP_CACHE_DIR", "pip"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-mod"),
];

pub enum Target {
    Program(Program),
    Remote {
        url: Url,
        http: reqwest::Client,
        tokens: Option<Tokens>,
    },
}

pub struct Program {
    pub path: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, OsString>,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command {
            cwd: self.cwd.clone(),
            ..Command::new(&self.path)
        };
        command.args(&self.args).envs(&self.env);
        command
    }
}

impl Target {
    /// A fault names the next step, and holds no secret. Blocks.
    pub(super) fn prepare(
        context: &Context,
        name: &ProviderName,
        source: &Source,
        secrets: &Secrets,
    ) -> Result<Self, String> {
        secrets.check_fit(source)?;
        let (program, args, cwd) = match source {
            Source::Url(url) => return remote(&secrets.fill(url), secrets),
            Source::Command { program, args, cwd } => (program, args, cwd),
        };
        let policy = &context.policy.current();
        let own = context.folder.join(name.as_str());
        let at_home = |path: &Path| expand_home(path, policy.workspace.home());
        let cwd = cwd.as_deref().map_or_else(|| own.clone(), at_home);
        if cwd != own && !(cwd.is_absolute() && cwd.is_dir()) {
            return Err(format!(
                "its working folder {} is not there; write it from the root, or from ~",
                cwd.display()
            ));
        }

        let asked_path = secrets.env.get("PATH").map(OsString::from);
        let search = asked_path
            .or_else(|| std::env::var_os("PATH"))
            .unwrap_or_default();
        let is_safe = |dir: &PathBuf| dir.is_absolute() && !trust::can_replace(policy, dir);
        let search: Vec<PathBuf> = std::env::split_paths(&search).filter(is_safe).collect();
        let path = which::which_in(
            at_home(Path::new(program)),
            std::env::join_paths(&search).ok(),
            &cwd,
        )
        .map_err(|_| format!("there is no program {program}; install it, or give its full path"))?;
        // A service has a short PATH, and `npx` looks there for the `node` that lies beside it.
        let beside = path
            .parent()
            .map(Path::to_owned)
            .filter(|dir| is_safe(dir) && !search.contains(dir));

        let inherited = INHERITED
            .split(' ')
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let caches = OWN_CACHES.map(|(name, folder)| (name, own.join(folder).into()));
        let given = secrets
            .env
            .iter()
            .map(|(name, value)| (name.as_str(), value.into()));
        let search = std::env::join_paths(beside.iter().chain(&search)).unwrap_or_default();
        let env = inherited
            .chain(caches)
            .chain(given)
            .chain([("PATH", search)]);
        let args =
            args.iter()
                .map(|arg| secrets.fill(arg))
                .map(|arg| match arg.starts_with("~/") {
                    true => at_home(Path::new(&arg)).display().to_string(),
                    false => arg,
                });
        let program = Program {
            env: env.map(|(name, value)| (name.to_owned(), value)).collect(),
            args: args.collect(),
            path,
            cwd,
        };
        match trust::writable_code(&program, policy) {
            None => Ok(Self::Program(program)),
            Some(path) => Err(format!(
                "clients can write {}, and so could make it run anything; move that out of the shared folders, or share its folder read-only with `edgeward folders add DIR --read-only`",
                path.display()
            )),
        }
    }
}

fn remote(url: &str, secrets: &Secrets) -> Result<Target, String> {
    let url = Url::parse(url.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("its URL is not valid; write it whole, as in https://example.com/mcp")?;
    let mut builder = reqwest::Client::builder();
    if url.scheme() == "http" {
        if !url.host().is_some_and(|host| is_nearby(&host)) {
            return Err("http:// would send its secrets and your data across the internet unencrypted; use https://".to_owned());
        }
        builder = builder.no_proxy().tls_certs_only([]);
    }
    let mut headers = HeaderMap::new();
    for (name, value) in &secrets.headers {
        let header = HeaderName::try_from(name)
            .ok()
            .zip(HeaderValue::try_from(secrets.fill(value)).ok());
        let (name, mut value) = header
            .ok_or("one of its headers is not valid; write it as 'Name: value', on one line")?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    // The headers must not follow a redirect elsewhere, and a POST must stay one.
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        let keeps_body = matches!(
            attempt.status(),
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        );
        if keeps_body && attempt.url().origin() == origin && attempt.previous().len() < 4 {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    let http = builder
        .default_headers(headers)
        .redirect(redirects)
        .user_agent(concat!("edgeward/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .build()
        .map_err(|error| {
            format!("HTTPS can't be set up ({error}); install the system's CA certificates")
        })?;
    Ok(Target::Remote {
        url,
        http,
        tokens: None,
    })
}

/// On this machine, its local network or its tailnet.
pub fn is_nearby(host: &Host<impl AsRef<str>>) -> bool {
    const LOCAL_ZONES: [&str; 6] = [
        ".localhost",
        ".local",
        ".lan",
        ".internal",
        ".home.arpa",
        ".ts.net",
    ];
    let address = match *host {
        Host::Domain(ref name) => {
            let name = name.as_ref().trim_end_matches('.');
            return !name.contains('.') || LOCAL_ZONES.iter().any(|zone| name.ends_with(zone));
        }
        Host::Ipv4(address) => IpAddr::from(address),
        Host::Ipv6(address) => IpAddr::from(address),
    };
    edgeward_probes::is_private(address)
}
