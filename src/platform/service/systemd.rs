//! Linux: a unit of the user's systemd, or of the system's.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use edgeward_common::private;

use super::{Definition, LOG_LINES, Manager, account, plain, run, user_id};

pub struct Unit {
    name: String,
    folder: PathBuf,
    state_dir: PathBuf,
    of_system: bool,
}

impl Unit {
    pub fn of_user(name: &str, home: &Path, state_dir: PathBuf) -> Self {
        let config = std::env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
            .unwrap_or_else(|| home.join(".config"));
        Self {
            name: format!("{name}.service"),
            folder: config.join("systemd/user"),
            state_dir,
            of_system: false,
        }
    }

    pub fn of_system(state_dir: PathBuf) -> Self {
        Self {
            name: "edgeward.service".to_owned(),
            folder: "/etc/systemd/system".into(),
            state_dir,
            of_system: true,
        }
    }

    fn systemctl(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let scope = if self.of_system { "--system" } else { "--user" };
        run("systemctl", &[&[scope], arguments].concat())
    }

    fn journal_filter(&self) -> String {
        let flag = if self.of_system { "unit" } else { "user-unit" };
        format!("--{flag}={}", self.name)
    }

    fn lingers(&self) -> bool {
        let user = user_id().to_string();
        run("loginctl", &["show-user", &user, "--property=Linger"])
            .is_ok_and(|answer| answer == "Linger=yes")
    }
}

/// `%` starts a specifier in every setting.
fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

fn quoted(text: &str) -> String {
    let escaped = literal(text).replace('\\', r"\\").replace('"', r#"\""#);
    format!("\"{escaped}\"")
}

impl Manager for Unit {
    fn title(&self) -> String {
        let scope = if self.of_system { "system" } else { "user" };
        format!("systemd {scope} unit {}", self.name)
    }

    fn file(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    fn render(&self, definition: &Definition) -> anyhow::Result<Vec<u8>> {
        let program = plain(&definition.program)?;
        ensure!(
            !program.contains(['"', '\'', '\\']),
            "systemd runs no program with a quote or backslash in its path; move {program} elsewhere"
        );
        let mut service = vec![
            format!("ExecStart={} --no-open", quoted(program)),
            format!("WorkingDirectory={}/", literal(plain(&self.state_dir)?)),
        ];
        for (name, value) in &definition.environment {
            let pair = format!("{name}={}", plain(value)?);
            service.push(format!("Environment={}", quoted(&pair)));
        }
        if self.of_system {
            service.push(format!("User={}", account::NAME));
            service.push("NoNewPrivileges=yes\nProtectSystem=full".to_owned());
            if definition.low_ports {
                service.push("AmbientCapabilities=CAP_NET_BIND_SERVICE".to_owned());
            }
        }
        let unit = format!(
            "\
# Written by `edgeward service install`. Put changes of your own in a drop-in (systemctl edit).
[Unit]
Description=edgeward: files and commands for web AI chats
# Nobody is at the machine, so never stop trying.
StartLimitIntervalSec=0

[Service]
Type=exec
{service}
Restart=always
RestartSec=3
# edgeward stops its tunnel itself, after the last answers have left through it.
KillMode=mixed
TimeoutStopSec=15
# A command that runs out of memory must not take the gate with it.
OOMPolicy=continue

[Install]
WantedBy={target}.target
",
            service = service.join("\n"),
            target = if self.of_system {
                "multi-user"
            } else {
                "default"
            },
        );
        Ok(unit.into_bytes())
    }

    fn reach(&self) -> anyhow::Result<()> {
        let advice = if self.of_system {
            "systemd does not answer. Without it, have your own supervisor run `edgeward --no-open`"
        } else {
            "your systemd does not answer. Log in directly (not by su or sudo), use --system, or have your own supervisor run `edgeward --no-open`"
        };
        self.systemctl(&["show-environment"])
            .map(drop)
            .context(advice)
    }

    fn register(&self) -> anyhow::Result<()> {
        self.systemctl(&["daemon-reload"])?;
        self.systemctl(&["enable", &self.name]).map(drop)
    }

    fn is_registered(&self) -> bool {
        self.systemctl(&["is-enabled", &self.name]).is_ok()
    }

    fn unregister(&self) -> anyhow::Result<()> {
        if self.file().exists() {
            self.systemctl(&["disable", &self.name])?;
        }
        private::remove(&self.file())?;
        self.systemctl(&["daemon-reload"]).map(drop)
    }

    fn restart(&self) -> anyhow::Result<()> {
        self.systemctl(&["restart", &self.name]).map(drop)
    }

    fn stop(&self) -> anyhow::Result<()> {
        match self.systemctl(&["stop", &self.name]) {
            // systemd refuses to stop a unit that it does not know.
            Err(_) if !self.file().exists() && self.has_died() => Ok(()),
            result => result.map(drop),
        }
    }

    fn has_died(&self) -> bool {
        self.systemctl(&["is-active", &self.name]).is_err()
    }

    fn outlive_login(&self) {
        if !self.of_system && !self.lingers() {
            // `lifetime` says what to do if this is refused.
            let user = user_id().to_string();
            let _ = run("loginctl", &["--no-ask-password", "enable-linger", &user]);
        }
    }

    fn lifetime(&self) -> String {
        if self.of_system {
            format!("From boot, as the account {}.", account::NAME)
        } else if self.lingers() {
            "From boot, also while you are logged out (lingering is on).".to_owned()
        } else {
            "Only while you are logged in. To run from boot, turn on lingering: sudo loginctl enable-linger $USER".to_owned()
        }
    }

    fn log(&self) -> String {
        format!("journalctl {}", self.journal_filter())
    }

    fn last_log_lines(&self) -> String {
        let (unit, lines) = (self.journal_filter(), format!("--lines={LOG_LINES}"));
        run("journalctl", &[&unit, &lines, "--output=cat", "--quiet"]).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::awkward_definition, *};

    fn render(definition: &Definition) -> anyhow::Result<String> {
        let unit = Unit::of_system("/state/50%".into()).render(definition)?;
        Ok(String::from_utf8(unit)?)
    }

    #[test]
    fn paths_and_values_stay_literal() {
        let unit = render(&awkward_definition()).unwrap();
        for line in [
            r#"ExecStart="/opt/R&D 100%%/edgeward" --no-open"#,
            r#"Environment="PATH=/a \"b\" <c>\\d:/$e""#,
            "WorkingDirectory=/state/50%%/",
        ] {
            assert!(unit.lines().any(|found| found == line), "{line}\n{unit}");
        }
    }

    #[test]
    fn a_line_break_cannot_add_a_setting() {
        let mut definition = awkward_definition();
        let path = "/bin\nUser=root".to_owned();
        definition.environment.insert("PATH".to_owned(), path);
        let error = render(&definition).unwrap_err().to_string();
        assert!(error.contains("not plain text"), "{error}");
    }

    #[test]
    fn low_ports_are_granted_only_when_needed() {
        for low_ports in [false, true] {
            let unit = render(&Definition {
                low_ports,
                ..awkward_definition()
            });
            assert_eq!(unit.unwrap().contains("CAP_NET_BIND_SERVICE"), low_ports);
        }
    }
}
