//! What is protected, as data. docs/paths.md sums up these tables for the owner.

use std::{ffi::OsStr, path::Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Read, but written only with the owner's approval.
    Ask,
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
    /// covers all below it. A name may have one `*`. A leading `/` or `~/` fixes the place.
    patterns: &'static str,
    /// Names that harmless files have too, so that a file's content decides. An exact one outranks
    /// the wildcards among `patterns`, as `go.env` does `*.env`.
    ambiguous: &'static str,
}

fn split(list: &'static str) -> impl Iterator<Item = &'static str> {
    list.split(',')
        .map(str::trim)
        .filter(|pattern| !pattern.is_empty())
}

impl Group {
    pub fn patterns(&self) -> impl Iterator<Item = &'static str> + use<> {
        split(self.patterns)
    }

    pub fn ambiguous(&self) -> impl Iterator<Item = &'static str> + use<> {
        split(self.ambiguous)
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

pub static OWN: Group = Group {
    name: None,
    what: "edgeward's own state and credentials",
    level: Level::Own,
    // Through /proc the process could read its own memory and open files.
    patterns: ".edgeward, .edgeward-state, .edgeward-*.tmp, /proc",
    ambiguous: "",
};

pub static OWN_EXE: Group = Group {
    name: None,
    what: "edgeward's own program",
    level: Level::NoWrite,
    patterns: "",
    ambiguous: "",
};

pub static ENV: Group = Group {
    name: Some("env"),
    what: "env files hold secrets",
    level: Level::Secret,
    patterns: ".env, .env.*, .env-*, .env_*, *.env, .dev.vars, .dev.vars.*, .envrc.local, .envrc.private,
        .secrets, .secret, .Renviron, local.settings.json",
    ambiguous: ".envrc, .envrc.*, .flaskenv, env.json, *.env.json, .env*.json, env.yml, env.yaml, mise.local.toml,
        .mise.local.toml, mise/config.toml, *.postman_environment.json, go.env",
};

/// An env file with one of these among the parts of its name is a template.
pub const ENV_TEMPLATES: &[&str] = &[
    "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema",
];

pub static KEYS: Group = Group {
    name: Some("keys"),
    what: "a private key",
    level: Level::Secret,
    patterns: "id_rsa, id_dsa, id_ecdsa, id_ed25519, id_ecdsa_sk, id_ed25519_sk, ssh_host_*_key, *.p8, *.p12,
        *.pfx, *.ppk, *.jks, *.keystore, *.keytab, secring.gpg",
    ambiguous: "*.key, *key.pem",
};

static CREDENTIALS: Group = Group {
    name: Some("credentials"),
    what: "a store of credentials",
    level: Level::Secret,
    patterns: ".ssh, .gnupg, .aws, .azure, .kube, .docker/config.json, .netrc, _netrc, ~/.npmrc, .pypirc, .pgpass,
        .my.cnf, .git-credentials, .config/git/credentials, .cloudflared, .config/gcloud, .config/gh,
        .config/glab-cli, .config/op, .config/rclone, .config/sops, .config/containers/auth.json,
        .cargo/credentials, .cargo/credentials.toml, .gem/credentials, .terraform.d/credentials.tfrc.json,
        .vault-token, .cache/huggingface/token, .Xauthority, .password-store, .local/share/keyrings,
        .local/share/kwalletd, .pki, Library/Keychains, *.kdbx, AppData/Roaming/Microsoft/Credentials,
        AppData/Local/Microsoft/Credentials, AppData/Roaming/Microsoft/Protect, AppData/Roaming/gcloud,
        AppData/Roaming/GitHub CLI, /etc/shadow, /etc/gshadow, /etc/cloudflared, /var/lib/tailscale,
        terraform.tfvars, terraform.tfvars.json, *.auto.tfvars, *.auto.tfvars.json, *.tfstate, .terraformrc,
        kubeconfig, *.kubeconfig, kubeconfig.y*ml, secrets.yml, secrets.yaml, secrets.json, secrets.toml,
        .secrets.toml, credentials.json, client_secret*.json, wp-config.php, .htpasswd, .htdigest, .s3cfg, .boto,
        .passwd-s3fs, .dockercfg, .mylogin.cnf, .pg_service.conf, .authinfo, .msmtprc, .fetchmailrc, .vault_pass,
        .vault_pass.txt, .vault-password, .databrickscfg, .oci, .config/doctl, .config/hub, .config/hcloud,
        .config/stripe, .fly/config.yml, .pulumi/credentials.json, .kaggle, .wrangler/config, rclone.conf,
        .m2/settings-security.xml, *.publishsettings",
    ambiguous: ".npmrc, .yarnrc, .yarnrc.yml, bunfig.toml, .bunfig.toml, auth.json, auth.toml, token.json, credentials,
        credentials.y*ml, credentials.toml, credentials.ini, credentials.xml, credentials.csv, secret.y*ml, secret.json,
        secrets.properties, secrets.ini, *.secrets.y*ml, *-secrets.y*ml, *-secret.y*ml, *.tfvars, *.tfvars.json, gradle.properties,
        local.properties, key.properties, keystore.properties, sentry.properties, .sentryclirc, .m2/settings.xml,
        nuget.config, pip.conf, pip.ini, .condarc, .bundle/config, .dbt/profiles.yml, sftp.json, sftp-config.json,
        .ftpconfig, .mcp.json, mcp.json, mcp_config.json, *.ovpn",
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
    ambiguous: "",
};

static AI_LOGINS: Group = Group {
    name: Some("ai-logins"),
    what: "an AI tool's login",
    level: Level::Secret,
    patterns: ".claude.json, .claude.json.backup, .claude/.credentials.json, .codex/auth.json,
        .gemini/oauth_creds.json, .qwen/oauth_creds.json, .config/github-copilot, .local/share/opencode/auth.json,
        .local/share/kiro-cli, .mcp-auth, claude_desktop_config.json",
    ambiguous: "",
};

static HISTORY: Group = Group {
    name: Some("history"),
    what: "shell history",
    level: Level::Secret,
    patterns: ".bash_history, .zsh_history, .*_history, .zhistory, .histfile, .zsh_sessions, .bash_sessions,
        .local/share/fish/fish_history, .local/share/atuin, ConsoleHost_history.txt",
    ambiguous: "",
};

/// Known by the `HEAD` beside their folder, whatever the repository is called.
pub static GIT_OBJECTS: Group = Group {
    name: Some("git-objects"),
    what: "git's objects hold every file ever committed; use git commands",
    level: Level::Secret,
    patterns: "",
    ambiguous: "",
};

pub static GIT: Group = Group {
    name: Some("git"),
    what: "git runs what its own files name",
    level: Level::NoWrite,
    patterns: ".git, *.git/config, *.git/hooks, .gitconfig, .gitconfig.local, .config/git, /etc/gitconfig",
    ambiguous: "",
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
    ambiguous: "",
};

static AUTOSTART: Group = Group {
    name: Some("autostart"),
    what: "the system runs it automatically",
    level: Level::NoWrite,
    patterns: ".config/autostart, .config/systemd, .config/environment.d, .config/plasma-workspace,
        .local/share/systemd, .local/share/dbus-1, Library/LaunchAgents, Library/LaunchDaemons,
        AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup, /etc/systemd, /usr/lib/systemd,
        /etc/init.d, /etc/rc.local, /etc/xdg/autostart, /etc/crontab, /etc/cron.d, /etc/cron.hourly,
        /etc/cron.daily, /etc/cron.weekly, /etc/cron.monthly, /var/spool/cron, /etc/ld.so.preload",
    ambiguous: "",
};

pub static PATH: Group = Group {
    name: Some("path"),
    what: "its folder is on PATH",
    level: Level::NoWrite,
    patterns: "",
    ambiguous: "",
};

/// Also what a repository's config names, and what would make a folder a bare repository.
pub static HOOKS: Group = Group {
    name: Some("hooks"),
    what: "git runs it automatically",
    level: Level::Ask,
    patterns: ".husky, .huskyrc, .huskyrc.*, husky.config.*, .githooks, .git-hooks, .git_hooks, .hooks, .cargo-husky,
        .lefthook, .lefthook.*, .lefthook-local, .lefthook-local.*, lefthook.y*ml, lefthook.toml, lefthook.json,
        lefthook.jsonc, lefthook-local.*, .pre-commit-config.y*ml, prek.toml, .overcommit.yml, .local-overcommit.yml,
        hk.pkl, hk.local.pkl, .simple-git-hooks.*, simple-git-hooks.*, .lintstagedrc, .lintstagedrc.*,
        lint-staged.config.*, captainhook.json, grumphp.yml, grumphp.yml.dist, .rusty-hook.toml, .trunk/trunk.yaml,
        .hg/hgrc, .sl/config, .jj/repo/config.toml",
    ambiguous: "",
};

static EDITORS: Group = Group {
    name: Some("editors"),
    what: "an editor runs what it names on opening the folder",
    level: Level::Ask,
    patterns: ".vscode, *.code-workspace, .theia, .idea, *.ipr, *.iws, .run, .fleet, .zed, .helix, .lapce, .nova,
        .nvim.lua, .nvimrc, .exrc, _exrc, .vimrc, _vimrc, .lvimrc, .lazy.lua, .neoconf.json, .vim/coc-settings.json,
        .config/nvim, .dir-locals.el, .dir-locals-2.el, .emacs, .kakrc, .kateproject, *.sublime-project,
        *.sublime-workspace, .externalToolBuilders, .devcontainer, .devcontainer.json, .gitpod.yml, .replit,
        .cargo/config, .cargo/config.toml",
    ambiguous: "",
};

pub static AI_TOOLS: Group = Group {
    name: Some("ai-tools"),
    what: "an AI tool runs the hooks and servers that it names",
    level: Level::Ask,
    patterns: ".mcp.json, .claude, .cursor, .codex, .gemini, .qwen, .windsurf, .codeium, .kiro, .amazonq, .roo, .kilocode,
        .continue, .clinerules/hooks, .opencode, opencode.json, opencode.jsonc, .config/opencode, .crush.json,
        crush.json, .aider.conf.yml, .amp, .augment, .factory, .junie, .trae, .goose, .openhands, .copilot,
        .github/hooks, .github/mcp.json, .github/copilot, .vs/mcp.json",
    ambiguous: "",
};

static DIRENV: Group = Group {
    name: Some("direnv"),
    what: "a shell or tool runs it on entering the folder",
    level: Level::Ask,
    patterns: ".envrc, .envrc.*, .direnv, .direnvrc, .config/direnv, mise.toml, mise.*.toml, .mise.toml, .mise.*.toml, .mise,
        mise/config.toml, mise/config.*.toml, mise/conf.d, .config/mise, .rtx.toml, .autoenv, .autoenv.zsh,
        .autoenv_leave.zsh, .shadowenv.d, .flox, devbox.json, .devbox, devenv.nix, devenv.local.nix, devenv.yaml,
        .rvmrc, .Rprofile, .gdbinit, .lldbinit, .ghci, .pdbrc, .irbrc, .pryrc",
    ambiguous: "",
};

/// What package managers fill. These hold most of a machine's files, and nobody opens them in an
/// editor or keeps a key there. So below one nothing asks, and only an ambiguous name is opened.
pub fn is_dependency_folder(name: &OsStr) -> bool {
    const NAMES: [&str; 6] = [
        "node_modules",
        "bower_components",
        "site-packages",
        "dist-packages",
        ".pnpm-store",
        ".rustup",
    ];
    NAMES.iter().any(|known| name == *known)
}

pub fn is_among_dependencies(real: &Path) -> bool {
    real.iter().any(is_dependency_folder)
}

pub static GROUPS: [&Group; 16] = [
    &OWN,
    &ENV,
    &KEYS,
    &CREDENTIALS,
    &BROWSERS,
    &AI_LOGINS,
    &HISTORY,
    &GIT_OBJECTS,
    &GIT,
    &SHELL,
    &AUTOSTART,
    &PATH,
    &HOOKS,
    &EDITORS,
    &AI_TOOLS,
    &DIRENV,
];

/// An entry of `files.unprotect` is a group's name, one of a group's patterns, or a path.
pub fn check_lifted(entry: &str) -> Result<(), String> {
    let names = |group: &&Group| {
        let patterns = group.patterns().chain(group.ambiguous());
        let mut known = group.name.into_iter().chain(patterns);
        known.any(|known| known.eq_ignore_ascii_case(entry))
    };
    match GROUPS.into_iter().find(names) {
        Some(Group { name: None, .. }) => Err(format!(
            "{entry:?} guards edgeward itself and can't be unprotected"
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
