//! macOS: a launchd agent.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use askama::Template;
use edgeward_common::private;

use super::{Definition, LOG_FILE, Manager, last_lines_of, plain, run, user_id};

const UNLOAD_TIME: Duration = Duration::from_secs(30);

pub struct Agent {
    label: String,
    file: PathBuf,
    state_dir: PathBuf,
}

/// `Interactive`, or launchd slows the service's disk and processor use.
#[derive(Template)]
#[template(
    ext = "xml",
    source = r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{{ label }}</string>
  <key>ProgramArguments</key><array><string>{{ program }}</string><string>--no-open</string></array>
  <key>WorkingDirectory</key><string>{{ state_dir }}</string>
  <key>EnvironmentVariables</key>
  <dict>
  {%- for (name, value) in environment %}
    <key>{{ name }}</key><string>{{ value }}</string>
  {%- endfor %}
  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardOutPath</key><string>{{ log }}</string>
  <key>StandardErrorPath</key><string>{{ log }}</string>
</dict>
</plist>
"#
)]
struct PropertyList<'a> {
    label: &'a str,
    program: &'a str,
    state_dir: &'a str,
    environment: Vec<(&'a str, &'a str)>,
    log: &'a str,
}

impl Agent {
    pub fn new(label: String, home: &Path, state_dir: PathBuf) -> Self {
        Self {
            file: home.join(format!("Library/LaunchAgents/{label}.plist")),
            label,
            state_dir,
        }
    }

    fn target(&self) -> String {
        format!("{}/{}", domain(), self.label)
    }

    /// Fails unless the agent is loaded.
    fn print(&self) -> anyhow::Result<String> {
        run("launchctl", &["print", &self.target()])
    }
}

fn domain() -> String {
    format!("gui/{}", user_id())
}

impl Manager for Agent {
    fn title(&self) -> String {
        format!("launchd agent {}", self.label)
    }

    fn file(&self) -> PathBuf {
        self.file.clone()
    }

    fn render(&self, definition: &Definition) -> anyhow::Result<Vec<u8>> {
        let environment = definition.environment.iter();
        let list = PropertyList {
            label: &self.label,
            program: plain(&definition.program)?,
            state_dir: plain(&self.state_dir)?,
            environment: environment
                .map(|(name, value)| Ok((name.as_str(), plain(value)?)))
                .collect::<anyhow::Result<_>>()?,
            log: &self.log(),
        };
        Ok(list.render()?.into_bytes())
    }

    fn reach(&self) -> anyhow::Result<()> {
        run("launchctl", &["print", &domain()])
            .map(drop)
            .context("launchd runs agents only for a user who is logged in at the screen; log in there first")
    }

    fn register(&self) -> anyhow::Result<()> {
        // launchd would make it readable by all.
        private::open(&self.state_dir.join(LOG_FILE))?;
        run("launchctl", &["enable", &self.target()]).map(drop)
    }

    fn is_registered(&self) -> bool {
        self.file.exists()
    }

    fn unregister(&self) -> anyhow::Result<()> {
        private::remove(&self.file)
    }

    fn restart(&self) -> anyhow::Result<()> {
        if self.print().is_ok() {
            run("launchctl", &["kickstart", "-k", &self.target()]).map(drop)
        } else {
            run("launchctl", &["bootstrap", &domain(), plain(&self.file)?]).map(drop)
        }
    }

    /// Unloads the agent, since launchd would start a loaded one again.
    fn stop(&self) -> anyhow::Result<()> {
        // It fails for an agent that is not loaded, and returns before one that is has gone.
        let _ = run("launchctl", &["bootout", &self.target()]);
        let started = Instant::now();
        while self.print().is_ok() {
            ensure!(
                started.elapsed() < UNLOAD_TIME,
                "launchd keeps the agent loaded; see `launchctl print {}`",
                self.target()
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    fn has_died(&self) -> bool {
        self.print().is_err()
    }

    fn lifetime(&self) -> String {
        "While you are logged in at the screen. To run after a reboot, turn on automatic login."
            .to_owned()
    }

    fn log(&self) -> String {
        self.state_dir.join(LOG_FILE).display().to_string()
    }

    fn last_log_lines(&self) -> String {
        last_lines_of(&self.state_dir.join(LOG_FILE))
    }
}

#[cfg(test)]
mod tests {
    use super::{super::awkward_definition, *};

    #[test]
    fn paths_and_values_stay_text() {
        let agent = Agent::new("edgeward".to_owned(), Path::new("/home"), "/state".into());
        let list = String::from_utf8(agent.render(&awkward_definition()).unwrap()).unwrap();
        for part in [
            "<string>/opt/R&#38;D 100%/edgeward</string><string>--no-open</string>",
            r"<key>PATH</key><string>/a &#34;b&#34; &#60;c&#62;\d:/$e</string>",
        ] {
            assert!(list.contains(part), "{part}\n{list}");
        }
    }
}
