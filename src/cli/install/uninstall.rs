//! `uninstall`.

use std::{
    io::IsTerminal,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use edgeward_common::{
    finding::{Code, Finding},
    private,
};
use edgeward_ingress::Withdrawal;
use serde::{Serialize, de::DeserializeOwned};

use super::{Exit, Session, print_sentences, refuse_foreground, service::Scope, step, success_if};
use crate::{
    cli::output::{self, clean},
    install::{
        binary, layout,
        runner::{Fitness, Step},
        service::Service,
    },
    owner::usage,
    platform::service::account,
};

/// Remove edgeward, but never the shared folders
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  edgeward uninstall\n  edgeward uninstall --yes --purge")]
pub struct Args {
    /// Don't ask; needed without a terminal
    #[arg(long, short)]
    yes: bool,
    /// Also delete the state: settings, passphrase, clients, audit and journal
    #[arg(long)]
    purge: bool,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Default, Serialize)]
struct Uninstalled {
    /// Each as a sentence.
    done: Vec<String>,
    findings: Vec<Finding>,
}

struct Installation<'a> {
    service: Service,
    program: PathBuf,
    session: &'a Session,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let service = args.scope.service(session)?;
    let program = if service.runner.of_system {
        account::PROGRAM.into()
    } else {
        binary::own_path()?
    };
    let installation = Installation {
        service,
        program,
        session,
    };
    let purge = installation.check(args.purge).await?;
    if !args.yes {
        installation.confirm(purge)?;
    }
    let uninstalled = installation.remove(purge).await?;
    session.show(&uninstalled, |uninstalled| {
        print_sentences(&uninstalled.done);
        output::findings(&uninstalled.findings);
    })?;
    Ok(success_if(uninstalled.findings.is_empty()))
}

impl Installation<'_> {
    fn state_dir(&self) -> &Path {
        &self.service.runner.places.state_dir
    }

    /// A user's steps run here, where the environment and `.env` name further shared folders.
    async fn step<T: DeserializeOwned>(&self, step: Step) -> anyhow::Result<T> {
        if self.service.runner.of_system {
            return self.service.runner.step(&self.program, step).await;
        }
        Ok(serde_json::from_value(
            step::perform(step, self.session).await?,
        )?)
    }

    /// Refuses before anything is removed. Whether there is a state folder to purge.
    async fn check(&self, purge: bool) -> anyhow::Result<bool> {
        binary::check_replaceable(&self.program)?;
        let purge = purge
            && self
                .step(Step::CheckPurge)
                .await
                .context("nothing was changed")?;
        refuse_foreground(self.step::<Fitness>(Step::Fitness).await?.running)?;
        Ok(purge)
    }

    fn confirm(&self, purge: bool) -> anyhow::Result<()> {
        if !std::io::stdin().is_terminal() {
            return Err(usage("there is no terminal to ask on; add --yes"));
        }
        let question = format!(
            "This removes {}, its service, and what edgeward published.\nThe state in {} is {}. Shared folders stay.\nContinue? [y/N]",
            clean(self.program.display()),
            clean(self.state_dir().display()),
            if purge { "deleted permanently" } else { "kept" }
        );
        ensure!(output::agrees(&question)?, "nothing was changed");
        Ok(())
    }

    /// The binary goes last, so that after a failure the command can be run again.
    async fn remove(&self, purge: bool) -> anyhow::Result<Uninstalled> {
        let mut uninstalled = Uninstalled::default();
        let Uninstalled { done, findings } = &mut uninstalled;
        let (service, state_dir) = (&self.service, self.state_dir().display());
        if service.is_installed() {
            service.remove(&self.program).await?;
            done.push(format!("Removed the {}.", service.manager.title()));
        }
        match self.step(Step::Withdraw).await {
            Ok(Withdrawal::Removed) => done.push("Removed the Funnel handler.".to_owned()),
            Ok(Withdrawal::LeftUsersHandler) => done.push(
                "Left the Funnel handler that you made yourself; `tailscale funnel status` shows it."
                    .to_owned(),
            ),
            Ok(Withdrawal::Nothing) => {}
            Err(error) => findings.push(Finding::new(
                Code::WithdrawalFailed,
                format!("What edgeward published may still be there: {error:#}"),
                "Look with `tailscale funnel status`, and turn that handler off.",
            )),
        }
        if service.runner.of_system || self.state_dir().join(layout::MARKER).exists() {
            private::remove(&service.runner.versions_dir())?;
        }
        if purge {
            let left: Vec<PathBuf> = self.step(Step::Purge).await?;
            done.push(format!("Deleted the state in {state_dir}."));
            let note =
                |path: &PathBuf| format!("Left {}, which is not edgeward's.", path.display());
            done.extend(left.iter().map(note));
        } else if self.state_dir().exists() {
            done.push(format!("Kept the state in {state_dir}."));
        }
        if service.runner.of_system {
            let name = account::NAME;
            done.push(format!("Kept the account {name}, which may own files in shared folders; `userdel {name}` removes it."));
        }
        let program = self.program.display();
        self_replace::self_delete_at(&self.program)
            .with_context(|| format!("can't remove {program}"))?;
        done.push(format!("Removed {program}."));
        Ok(uninstalled)
    }
}
