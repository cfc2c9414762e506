//! What is protected, as data. docs/paths.md sums up these tables for the owner.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Read, but not written.
    NoWrite,
    /// Neither read nor written.
    Secret,
    /// Neither read nor written, whatever the owner lifts.
    Own,
}

#[derive(Debug)]
pub struct Group {
    /// What lifts it, if anything can.
    pub name: Option<&'static str>,
    pub what: &'static str,
    pub level: Level,
    /// Separated by commas. Each matches the end of a path, at any depth and in any case, and
    /// covers all below it. A name may have one `*`. A leading `/` fixes the place.
    patterns: &'static str,
}

impl Group {
    pub fn patterns(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.patterns
            .split(',')
            .map(str::trim)
            .filter(|pattern| !pattern.is_empty())
    }
}

pub static OWN: Group = Group {
    name: None,
    what: "edgeward's own state and credentials",
    level: Level::Own,
    // Through /proc the process could read its own memory and open files.
    patterns: ".edgeward, .edgeward-*.tmp, /proc",
};

pub static OWN_EXE: Group = Group {
    name: None,
    what: "edgeward's own program",
    level: Level::NoWrite,
    patterns: "",
};

pub static ENV: Group = Group {
    name: Some("env"),
    what: "env files hold secrets",
    level: Level::Secret,
    patterns: ".env, .env.*",
};

/// An env file with one of these among the dotted parts of its name is a template.
pub const ENV_TEMPLATES: &[&str] = &[
    "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema",
];

pub static KEYS: Group = Group {
    name: Some("keys"),
    what: "a private key",
    level: Level::Secret,
    patterns: "id_rsa, id_dsa, id_ecdsa, id_ed25519, id_ecdsa_sk, id_ed25519_sk, ssh_host_*_key, *.key, *key.pem,
        *.p8, *.p12, *.pfx, *.ppk, *.jks, *.keystore",
};

static CREDENTIALS: Group = Group {
    name: Some("credentials"),
    what: "a store of credentials",
    level: Level::Secret,
    patterns: ".ssh, .gnupg, .aws, .azure, .kube, .docker/config.json, .netrc, _netrc, .npmrc, .pypirc, .pgpass,
        .my.cnf, .git-credentials, .config/git/credentials, .cloudflared, .config/gcloud, .config/gh,
        .config/glab-cli, .config/op, .config/rclone, .config/sops, .config/containers/auth.json,
        .cargo/credentials, .cargo/credentials.toml, .gem/credentials, .terraform.d/credentials.tfrc.json,
        .vault-token, .cache/huggingface/token, .Xauthority, .password-store, .local/share/keyrings,
        .local/share/kwalletd, .pki, Library/Keychains, *.kdbx, AppData/Roaming/Microsoft/Credentials,
        AppData/Local/Microsoft/Credentials, AppData/Roaming/Microsoft/Protect, AppData/Roaming/gcloud,
        AppData/Roaming/GitHub CLI, /etc/shadow, /etc/gshadow, /etc/cloudflared, /var/lib/tailscale",
};

static BROWSERS: Group = Group {
    name: Some("browsers"),
    what: "a browser's profile",
    level: Level::Secret,
    patterns: ".mozilla, .thunderbird, .config/mozilla, .config/google-chrome, .config/chromium,
        .config/BraveSoftware, .config/microsoft-edge, .config/vivaldi, .config/opera, snap/chromium/common,
        .var/app/com.google.Chrome, .var/app/org.chromium.Chromium, .var/app/com.brave.Browser, Library/Safari,
        Library/Cookies, Library/Containers/com.apple.Safari, Library/Application Support/Google/Chrome,
        Library/Application Support/Chromium, Library/Application Support/Firefox,
        Library/Application Support/BraveSoftware, Library/Application Support/Microsoft Edge,
        Library/Application Support/Arc, AppData/Local/Google/Chrome, AppData/Local/Microsoft/Edge,
        AppData/Local/BraveSoftware, AppData/Roaming/Mozilla",
};

static AI_LOGINS: Group = Group {
    name: Some("ai-logins"),
    what: "an AI tool's login",
    level: Level::Secret,
    patterns: ".claude.json, .claude.json.backup, .claude/.credentials.json, .codex/auth.json,
        .gemini/oauth_creds.json, .qwen/oauth_creds.json, .config/github-copilot, .local/share/opencode/auth.json,
        .local/share/kiro-cli, .mcp-auth, claude_desktop_config.json",
};

static HISTORY: Group = Group {
    name: Some("history"),
    what: "shell history",
    level: Level::Secret,
    patterns: ".bash_history, .zsh_history, .*_history, .zhistory, .histfile, .zsh_sessions, .bash_sessions,
        .local/share/fish/fish_history, .local/share/atuin, ConsoleHost_history.txt",
};

static GIT: Group = Group {
    name: Some("git"),
    what: "git runs what its own files name",
    level: Level::NoWrite,
    patterns: ".git, *.git/config, *.git/hooks, .gitconfig, .gitconfig.local, .config/git, /etc/gitconfig",
};

static SHELL: Group = Group {
    name: Some("shell"),
    what: "a shell runs it at start",
    level: Level::NoWrite,
    patterns: ".profile, .bashrc, .bashrc.d, .bash_profile, .bash_login, .bash_logout, .bash_aliases, .zshrc,
        .zshenv, .zprofile, .zlogin, .zlogout, .oh-my-zsh, .kshrc, .cshrc, .tcshrc, .login, .config/fish,
        .config/nushell, .config/powershell, .cargo/env, .xprofile, .xinitrc, .xsession, .xsessionrc,
        .pam_environment, Documents/PowerShell, Documents/WindowsPowerShell, /etc/profile, /etc/profile.d,
        /etc/bash.bashrc, /etc/zsh, /etc/environment",
};

static AUTOSTART: Group = Group {
    name: Some("autostart"),
    what: "the system runs it unasked",
    level: Level::NoWrite,
    patterns: ".config/autostart, .config/systemd, .config/environment.d, .config/plasma-workspace,
        .local/share/systemd, .local/share/dbus-1, Library/LaunchAgents, Library/LaunchDaemons,
        AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup, /etc/systemd, /usr/lib/systemd,
        /etc/init.d, /etc/rc.local, /etc/xdg/autostart, /etc/crontab, /etc/cron.d, /etc/cron.hourly,
        /etc/cron.daily, /etc/cron.weekly, /etc/cron.monthly, /var/spool/cron, /etc/ld.so.preload",
};

pub static PATH: Group = Group {
    name: Some("path"),
    what: "its folder is on PATH",
    level: Level::NoWrite,
    patterns: "",
};

pub static GROUPS: [&Group; 11] = [
    &OWN,
    &ENV,
    &KEYS,
    &CREDENTIALS,
    &BROWSERS,
    &AI_LOGINS,
    &HISTORY,
    &GIT,
    &SHELL,
    &AUTOSTART,
    &PATH,
];

/// An entry of `files.unprotect` is a group's name, one of a group's patterns, or a path.
pub fn check_lifted(entry: &str) -> Result<(), String> {
    let names = |group: &&Group| {
        let mut known = group.name.into_iter().chain(group.patterns());
        known.any(|known| known.eq_ignore_ascii_case(entry))
    };
    match GROUPS.into_iter().find(names) {
        Some(Group { name: None, .. }) => Err(format!(
            "{entry:?} guards edgeward itself and can't be lifted"
        )),
        Some(_) => Ok(()),
        None if Path::new(entry).is_absolute() || Path::new(entry).starts_with("~") => Ok(()),
        None => Err(format!(
            "{entry:?} is no protection; name a group ({}), one pattern such as \".npmrc\", or a path from the root or from ~",
            GROUPS
                .iter()
                .filter_map(|group| group.name)
                .collect::<Vec<_>>()
                .join(", ")
        )),
    }
}
