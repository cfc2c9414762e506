//! The commands that look after an installation.

mod service;
mod service_install;
mod state;
mod step;
mod uninstall;
mod update;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::CommandFactory;

use super::{
    Cli, Exit, Session,
    output::{self, BOLD, clean},
    success_if,
};
use crate::install::runner::{Health, Running, Step};

#[derive(clap::Subcommand)]
pub enum Command {
    #[command(subcommand)]
    Service(service::Command),
    Update(Box<update::UpdateArgs>),
    Rollback(update::RollbackArgs),
    /// Save settings, clients and history to a file
    #[command(after_help = "Example:\n  edgeward backup /mnt/usb/edgeward.tar")]
    Backup {
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Restore a backup, keeping what it replaces
    #[command(after_help = "Example:\n  edgeward restore /mnt/usb/edgeward.tar")]
    Restore {
        file: PathBuf,
        #[command(flatten)]
        wait: WaitFlag,
    },
    /// Fix file modes, stale files and a missing service unit
    #[command(after_help = "Example:\n  edgeward repair")]
    Repair,
    Uninstall(uninstall::Args),
    /// Print a shell completion script
    #[command(
        after_help = "Example:\n  edgeward completions bash > ~/.local/share/bash-completion/completions/edgeward"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
    /// For edgeward's own use
    #[command(hide = true)]
    Step {
        step: Step,
    },
}

#[derive(Clone, Copy, clap::Args)]
#[command(about = None, long_about = None)]
pub struct WaitFlag {
    /// How long the started service may take to be ready
    #[arg(long = "wait", value_name = "SECONDS", default_value_t = 90)]
    seconds: u32,
}

impl WaitFlag {
    fn time(self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Service(command) => service::run(command, session).await,
        Command::Update(args) => update::update(*args, session).await,
        Command::Rollback(args) => update::rollback(args, session).await,
        Command::Backup { file, force } => state::backup(&file, force, session).await,
        Command::Restore { file, wait } => state::restore(&file, wait, session).await,
        Command::Repair => state::repair(session),
        Command::Uninstall(args) => uninstall::run(args, session).await,
        Command::Completions { shell } => completions(shell),
        Command::Step { step } => step::run(step, session).await,
    }
}

fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "edgeward", &mut script);
    output::raw_line(String::from_utf8(script)?.trim_end());
    Ok(ExitCode::SUCCESS)
}

/// The folders that `MCP_DATA_DIR` shares from here, or will once another setting is corrected.
fn folders_of_environment(session: &Session) -> Vec<PathBuf> {
    session.resolve_leniently().0.roots
}

fn refuse_foreground(running: Option<Running>) -> anyhow::Result<()> {
    match running {
        Some(Running {
            pid,
            as_service: false,
        }) => anyhow::bail!(
            "edgeward runs in the foreground, as process {pid}, so nothing was changed. Stop it with Ctrl+C, and run this again"
        ),
        _ => Ok(()),
    }
}

fn print_health(health: &Health) {
    output::field("State", output::state(health.state));
    output::field(
        "MCP URL",
        format_args!("{BOLD}{}{BOLD:#}", clean(&health.url)),
    );
    output::findings(&health.findings);
}

fn print_sentences(sentences: &[String]) {
    for sentence in sentences {
        output::line(clean(sentence));
    }
}
