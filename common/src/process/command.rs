//! What to run, in a form that can be sent to a guard.

use std::{
    ffi::OsString,
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Limits;
use crate::os_text;

/// What confines a child. `()` stands for nothing.
pub trait Sandbox: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The program that runs the child's, with its arguments, if the sandbox needs one.
    fn wrapper(&self) -> io::Result<Option<std::process::Command>> {
        Ok(None)
    }

    /// Runs between `fork` and `exec`. The guard has one thread, so this may allocate.
    #[cfg(unix)]
    fn enter(&self, _handle: Option<std::os::fd::OwnedFd>, _cwd: &Path) -> io::Result<()> {
        Ok(())
    }
}

impl Sandbox for () {}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Command<S = ()> {
    #[serde(with = "os_text")]
    pub program: PathBuf,
    /// What the program calls itself, in place of its path.
    pub arg0: Option<String>,
    #[serde(with = "os_text::list")]
    pub args: Vec<OsString>,
    /// Ours, if empty.
    #[serde(with = "os_text")]
    pub cwd: PathBuf,
    /// The whole environment. Of two with one name, the later counts.
    pub env: Vec<(OsString, OsString)>,
    /// A file to read as stdin, which is otherwise empty.
    pub input: Option<PathBuf>,
    /// Its stderr is its stdout, so that the two keep their order. Unix only.
    pub merges_outputs: bool,
    /// Its stdin is a terminal, which becomes its controlling one. Unix only.
    pub has_terminal: bool,
    pub sandbox: Option<S>,
    /// Not enforced on Windows.
    pub limits: Option<Limits>,
    /// From SIGTERM to SIGKILL, when it is killed or dropped, or we die.
    pub grace: Duration,
    /// A folder that is removed at the end, even if we have been killed. Unix only.
    pub temp: Option<PathBuf>,
}

impl Command {
    /// With no variables at all.
    pub fn new(program: impl AsRef<Path>) -> Self {
        Self {
            program: program.as_ref().to_owned(),
            ..Self::default()
        }
    }
}

impl<S: Sandbox> Command<S> {
    pub fn arg(&mut self, arg: impl Into<OsString>) -> &mut Self {
        self.args([arg])
    }

    pub fn args(&mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.envs([(name, value)])
    }

    pub fn envs(
        &mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> &mut Self {
        let variables = variables.into_iter();
        self.env
            .extend(variables.map(|(name, value)| (name.into(), value.into())));
        self
    }

    pub(super) fn to_std(&self) -> io::Result<std::process::Command> {
        let wrapper = self.sandbox.as_ref().map_or(Ok(None), S::wrapper)?;
        let mut command = match wrapper {
            Some(mut wrapper) => {
                wrapper.arg(&self.program);
                wrapper
            }
            None => std::process::Command::new(&self.program),
        };
        #[cfg(unix)]
        if let Some(name) = &self.arg0 {
            std::os::unix::process::CommandExt::arg0(&mut command, name);
        }
        if !self.cwd.as_os_str().is_empty() {
            command.current_dir(&self.cwd);
        }
        let input = self.input.as_ref().map(File::open).transpose()?;
        command
            .args(&self.args)
            .env_clear()
            .envs(self.env.iter().cloned())
            .stdin(input.map_or_else(Stdio::null, Stdio::from));
        Ok(command)
    }
}

/// A child's stdout and stderr.
pub(super) fn outputs(log: Option<File>) -> io::Result<(Stdio, Stdio)> {
    Ok(match log {
        Some(log) => (log.try_clone()?.into(), log.into()),
        None => (Stdio::piped(), Stdio::piped()),
    })
}
