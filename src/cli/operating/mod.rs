//! The commands that look after an installation.

use std::process::ExitCode;

use clap::CommandFactory;

use super::{Cli, Exit, Session, output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a script that completes edgeward's commands in your shell
    #[command(
        after_help = "Example:\n  edgeward completions bash > ~/.local/share/bash-completion/completions/edgeward"
    )]
    Completions { shell: clap_complete::Shell },
}

pub async fn run(command: Command, _session: &Session) -> Exit {
    match command {
        Command::Completions { shell } => completions(shell),
    }
}

fn completions(shell: clap_complete::Shell) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "edgeward", &mut script);
    output::raw_line(String::from_utf8(script)?.trim_end());
    Ok(ExitCode::SUCCESS)
}
