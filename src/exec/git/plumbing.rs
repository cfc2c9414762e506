//! Runs git for edgeward's own purposes, confined, on a repository's harmless view.

use std::{
    ffi::OsStr,
    io::{self, Write},
    path::{Path, PathBuf},
};

use edgeward_common::process::Class;

use super::repository::Repository;
use crate::exec::{
    Context, ExecError,
    confine::temp_folder,
    environment,
    process::{self, Command, drain},
};

const MAX_ANSWER_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 4_000;
/// As git has it: fewer objects than this are not worth a pack.
const MAX_LOOSE_OBJECTS: usize = 100;

pub struct Plumbing {
    pub context: Context,
    pub repository: Repository,
    /// The made-up common folder, which also serves for scratch files.
    pub view: PathBuf,
    pub temp: tempfile::TempDir,
    /// All but the arguments.
    pub command: Command,
}

impl Plumbing {
    pub fn open(context: Context, program: PathBuf) -> Result<Self, ExecError> {
        let repository = Repository::find(&context)?;
        // The path policy protects this name, in case the system's temp folder is shared.
        let (temp, view) = temp_folder(".edgeward-")?;
        let command = context.command(program, Class::Light);
        let mut git = Self {
            context,
            repository,
            view,
            temp,
            command,
        };
        // Listing the config obeys none of it but its includes.
        let mut listing = git.command(["config", "--list", "-z", "--show-scope"]);
        (listing.command.env).extend(environment::inherited(&["HOME", "XDG_CONFIG_HOME"]));
        let listing = listing.env("GIT_DIR", &git.repository.git_dir).text()?;
        let variables = git
            .repository
            .write_view(&git.context, &git.view, &listing)?;
        git.command.env.extend(variables);
        let read = [git.repository.folders(), vec![git.view.clone()]].concat();
        let list = vec![git.repository.top.clone()];
        git.command.sandbox = (git.context).narrow_plan(&git.command.program, read, list, false);
        Ok(git)
    }

    pub fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Invocation<'_> {
        let args = args.into_iter().map(|arg| arg.as_ref().to_owned());
        Invocation {
            git: self,
            command: Command {
                args: args.collect(),
                ..self.command.clone()
            },
        }
    }

    /// Copies the objects named in the file `ids`. Git hashes each anew, so `from` need not be
    /// trusted.
    pub fn copy_objects(&self, ids: &Path, from: &Path, to: &Path) -> Result<(), ExecError> {
        let length = ids.metadata()?.len();
        if length == 0 {
            return Ok(());
        }
        // Git's own clean-up knows this prefix.
        let mut pack = tempfile::NamedTempFile::with_prefix_in("tmp_pack_", to)?;
        (self.command(["pack-objects", "-q", "--stdout", "--delta-base-offset"]))
            .on_objects(from)
            .input_file(ids)
            .run_into(&mut pack)?;
        let store: &[&str] = if length < 41 * MAX_LOOSE_OBJECTS as u64 {
            &["unpack-objects", "-q"]
        } else {
            &["index-pack", "--stdin"]
        };
        let storing = self.command(store).on_objects(to).writing(to);
        storing.input_file(pack.path()).run_into(&mut io::sink())
    }
}

pub struct Invocation<'a> {
    git: &'a Plumbing,
    command: Command,
}

impl Invocation<'_> {
    pub fn env(mut self, name: &str, path: &Path) -> Self {
        self.command.env.push((name.into(), path.into()));
        self
    }

    pub fn reading(mut self, path: &Path) -> Self {
        (self.command.sandbox.iter_mut()).for_each(|plan| plan.read.push(path.to_owned()));
        self
    }

    pub fn writing(mut self, path: &Path) -> Self {
        (self.command.sandbox.iter_mut()).for_each(|plan| plan.write.push(path.to_owned()));
        self
    }

    /// In place of the repository's own.
    pub fn on_objects(self, store: &Path) -> Self {
        self.env("GIT_OBJECT_DIRECTORY", store).reading(store)
    }

    pub fn input(self, bytes: impl AsRef<[u8]>) -> io::Result<Self> {
        let file = self.git.view.join("input");
        std::fs::write(&file, bytes)?;
        Ok(self.input_file(&file))
    }

    pub fn input_file(mut self, file: &Path) -> Self {
        self.command.input = Some(file.to_owned());
        self
    }

    pub fn text(self) -> Result<String, ExecError> {
        let mut bytes = Vec::new();
        self.run(|part| {
            bytes.extend_from_slice(part);
            if bytes.len() < MAX_ANSWER_BYTES {
                return Ok(());
            }
            Err(ExecError::Refused(
                "That covers too many changes to check. Name fewer commits, with `-n` or a range."
                    .to_owned(),
            ))
        })?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn run_into(self, out: &mut dyn Write) -> Result<(), ExecError> {
        self.run(|part| Ok(out.write_all(part)?))
    }

    /// Gives each piece of the output that ends in `separator`, without it.
    pub fn each(
        self,
        separator: u8,
        mut each: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<(), ExecError> {
        let mut rest = Vec::new();
        self.run(|part| {
            rest.extend_from_slice(part);
            let Some(end) = memchr::memrchr(separator, &rest) else {
                return Ok(());
            };
            (rest[..end].split(|byte| *byte == separator)).try_for_each(&mut each)?;
            rest.drain(..=end);
            Ok(())
        })
    }

    /// Runs git to its end on this thread.
    fn run(self, each: impl FnMut(&[u8]) -> Result<(), ExecError>) -> Result<(), ExecError> {
        let run = async {
            let (mut child, stdout, stderr) = process::spawn(&self.command).await?;
            let mut errors = Vec::new();
            let keep = |part: &[u8]| {
                errors.extend(part.iter().take(MAX_ERROR_BYTES - errors.len()));
                Ok(())
            };
            tokio::try_join!(drain(stdout, each), drain(stderr, keep))?;
            let status = child.wait().await?;
            if status.success() {
                return Ok(());
            }
            if let Some(why) = child.exceeded().map(process::explain) {
                return Err(ExecError::Failed(format!(
                    "git could not check that: {why}"
                )));
            }
            Err(ExecError::Failed(format!(
                "exit code {}\n--- stdout ---\n--- stderr ---\n{}",
                status.code().unwrap_or(-1),
                String::from_utf8_lossy(&errors)
            )))
        };
        tokio::runtime::Handle::current()
            .block_on(self.git.context.cancel.run_until_cancelled(run))
            .unwrap_or_else(|| Err(ExecError::abandoned()))
    }
}
