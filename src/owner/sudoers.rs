//! The sudoers lines that allow the elevated operations, and nothing else.

use std::{fmt::Write, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use edgeward_common::{private, process::Command, text::printable};
use serde::{Deserialize, Serialize};

use super::{Action, Level, Owner};
use crate::{exec::sudoers_commands, platform::root};

pub const FILE: &str = "/etc/sudoers.d/edgeward";
const ANSWER_TIME: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub struct ShowSudoers {}

#[derive(Serialize, Deserialize)]
pub struct Sudoers {
    /// `visudo` has accepted it.
    pub text: String,
}

impl Action for ShowSudoers {
    const NAME: &'static str = "operations.sudoers";
    type Output = Sudoers;

    fn level(&self, _: &Owner) -> Level {
        Level::Machine
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Sudoers> {
        if let Some(obstacle) = root::obstacle() {
            bail!("no operation can run as root, because {obstacle}");
        }
        let policy = owner.app.policy.current();
        let mut recipes = policy.config.operations.enabled();
        recipes.retain(|_, recipe| recipe.elevated);
        ensure!(
            !recipes.is_empty(),
            "no elevated operation is on; `edgeward operations list` shows those that can be"
        );
        let user = output_of("id", &["-un"]).await?;
        let user = user.trim();
        ensure!(
            user.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
                && user.contains(char::is_lowercase),
            "sudoers could misread the user name {user}"
        );
        let mut text = "# Written by `edgeward operations sudoers`.\n".to_owned();
        for (id, recipe) in recipes {
            let commands = sudoers_commands(&recipe).map_err(|why| {
                anyhow!("`{id}` can't run as root, because {why}. Fix that, or run `edgeward operations disable {id}`")
            })?;
            write!(
                text,
                "\n# The operation {}\n",
                printable(id, 80).replace('\\', "")
            )?;
            for command in commands {
                // Without `CWD`, its caller would choose the files that `make` or `sh job.sh` finds.
                writeln!(text, "{user} ALL = (root) CWD=/ NOPASSWD: {command}")?;
            }
        }
        let scratch = tempfile::tempdir()?;
        let draft = scratch.path().join("sudoers");
        private::replace(&draft, text.as_bytes())?;
        let checked = output_of("visudo", &["-c", "-f", &draft.to_string_lossy()]).await;
        checked.context("the lines could not be checked, so they are not shown")?;
        Ok(Sudoers { text })
    }
}

async fn output_of(name: &str, args: &[&str]) -> anyhow::Result<String> {
    let program = root::system_program(name).with_context(|| format!("{name} is not installed"))?;
    let said = Command::new(program)
        .args(args)
        .capture(ANSWER_TIME)
        .await?;
    ensure!(
        said.status.is_some_and(|status| status.success()),
        "{name} failed: {}",
        printable(&said.stderr, 400)
    );
    Ok(said.stdout)
}
