//! Windows: a scheduled task that starts at logon.
//!
//! A task has no environment or log of its own, and is not restarted when its program fails. So it
//! runs `edgeward service run`, which sees to all three.

use std::path::PathBuf;

use anyhow::Context;
use askama::Template;
use edgeward_common::private;

use super::{Definition, LOG_FILE, Manager, last_lines_of, plain, run};

/// In the state folder. The scheduler keeps a copy of its own.
pub const TASK_FILE: &str = "service.xml";

pub struct LogonTask {
    pub name: String,
    pub state_dir: PathBuf,
}

/// Left to its defaults, a task has a low priority, and ends on battery or after three days.
#[derive(Template)]
#[template(
    ext = "xml",
    source = r#"<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <RegistrationInfo><Description>edgeward: files and commands for web AI chats</Description></RegistrationInfo>
  <Triggers><LogonTrigger><UserId>{{ user }}</UserId></LogonTrigger></Triggers>
  <Principals>
    <Principal id="Owner">
      <UserId>{{ user }}</UserId>
      <LogonType>InteractiveToken</LogonType>
      <RunLevel>LeastPrivilege</RunLevel>
    </Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>StopExisting</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Owner">
    <Exec>
      <Command>"{{ program }}"</Command>
      <Arguments>service run "{{ state_dir }}"</Arguments>
    </Exec>
  </Actions>
</Task>
"#
)]
struct Task<'a> {
    user: &'a str,
    program: &'a str,
    state_dir: &'a str,
}

impl LogonTask {
    fn schtasks(&self, action: &str, more: &[&str]) -> anyhow::Result<()> {
        run("schtasks", &[&[action, "/TN", &self.name], more].concat()).map(drop)
    }

    fn render_for(&self, user: &str, definition: &Definition) -> anyhow::Result<Vec<u8>> {
        let task = Task {
            user,
            program: plain(&definition.program)?,
            // A backslash before the closing quote would escape it.
            state_dir: plain(&self.state_dir)?.trim_end_matches('\\'),
        };
        let text = format!("\u{feff}{}", task.render()?);
        Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
    }
}

impl Manager for LogonTask {
    fn title(&self) -> String {
        format!("logon task {}", self.name)
    }

    fn file(&self) -> PathBuf {
        self.state_dir.join(TASK_FILE)
    }

    fn render(&self, definition: &Definition) -> anyhow::Result<Vec<u8>> {
        let user = std::env::var("USERNAME").context("USERNAME must name your account")?;
        self.render_for(&user, definition)
    }

    fn reach(&self) -> anyhow::Result<()> {
        which::which("schtasks")
            .map(drop)
            .context(r"schtasks is not on PATH; add C:\Windows\System32 to it")
    }

    fn register(&self) -> anyhow::Result<()> {
        self.schtasks("/Create", &["/XML", plain(&self.file())?, "/F"])
    }

    fn is_registered(&self) -> bool {
        self.schtasks("/Query", &[]).is_ok()
    }

    fn unregister(&self) -> anyhow::Result<()> {
        if self.is_registered() {
            self.schtasks("/Delete", &["/F"])?;
        }
        private::remove(&self.file())
    }

    fn restart(&self) -> anyhow::Result<()> {
        self.schtasks("/Run", &[])
    }

    fn stop(&self) -> anyhow::Result<()> {
        if self.is_registered() {
            self.schtasks("/End", &[])?;
        }
        Ok(())
    }

    fn has_died(&self) -> bool {
        false
    }

    fn lifetime(&self) -> String {
        "While you are signed in; a locked screen is fine. To run after a reboot, turn on automatic sign-in.".to_owned()
    }

    fn log(&self) -> String {
        self.state_dir.join(LOG_FILE).display().to_string()
    }

    fn last_log_lines(&self) -> String {
        last_lines_of(&self.state_dir.join(LOG_FILE))
    }
}

/// Closes the window that Windows opens for a task's console program.
#[allow(unsafe_code)]
pub fn leave_console() {
    #[cfg(windows)]
    {
        // SAFETY: it takes no arguments, and does nothing in a process that has no console.
        #[link(name = "kernel32")]
        unsafe extern "system" {
            safe fn FreeConsole() -> i32;
        }
        FreeConsole();
    }
}

#[cfg(test)]
mod tests {
    use super::{super::awkward_definition, *};

    #[test]
    fn the_task_is_utf16_and_its_paths_stay_text() {
        let task = LogonTask {
            name: "edgeward".to_owned(),
            state_dir: r"C:\Users\Zoë & Co\.edgeward\".into(),
        };
        let bytes = task.render_for(r"box\zoë", &awkward_definition()).unwrap();
        let (text, encoding, _) = encoding_rs::UTF_8.decode(&bytes);
        assert_eq!(encoding, encoding_rs::UTF_16LE);
        for part in [
            r#"<Command>"/opt/R&#38;D 100%/edgeward"</Command>"#,
            r#"<Arguments>service run "C:\Users\Zoë &#38; Co\.edgeward"</Arguments>"#,
            r"<LogonTrigger><UserId>box\zoë</UserId>",
        ] {
            assert!(text.contains(part), "{part}\n{text}");
        }
    }
}
