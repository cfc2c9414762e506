//! The command line: parse, hand over to one command, turn its error into an exit code.

mod approvals;
mod audit;
mod bridge;
mod call;
mod changes;
mod client_documents;
mod clients;
mod commands;
mod config;
mod credentials;
mod desktop;
mod devices;
mod doctor;
mod edge;
mod folders;
mod help;
mod install;
mod network;
mod notify;
mod output;
mod probe;
mod providers;
mod session;
mod start;
mod status;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use session::Session;

use crate::{
    config::{Faults, Places},
    documents,
};

#[derive(Parser)]
#[command(
    version,
    about = "Lets web AI chats use chosen files and commands on this machine.\n\nWith no command it runs in the foreground. The edge, which gives it a public URL, is the first of: a flag below, PUBLIC_ORIGIN, the saved edge, Tailscale Funnel.",
    after_help = "Examples:\n  edgeward --root ~/projects\n  edgeward --tunnel ~/.cloudflared/ID.json --origin https://mcp.example.com\n  edgeward folders --help",
    max_term_width = 100
)]
struct Cli {
    #[command(flatten)]
    start: start::Args,
    /// Read settings from this file instead of ./.env
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Options for every command"
    )]
    env_file: Option<PathBuf>,
    /// Print the result as JSON, alone on stdout
    #[arg(long, global = true, help_heading = "Options for every command")]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the state, the MCP URL and any problems
    #[command(
        after_help = "Exits with 1 if edgeward is not running.\n\nExample:\n  edgeward status --json"
    )]
    Status,
    /// Test the connection from outside, and explain what is wrong
    #[command(
        after_help = "Exits with 0 only if clients can connect.\n\nExamples:\n  edgeward doctor\n  edgeward doctor --json"
    )]
    Doctor,
    Probe(probe::Args),
    /// Open the panel in a browser
    #[command(after_help = "Example:\n  edgeward panel --no-open")]
    Panel {
        /// Only print the link
        #[arg(long)]
        no_open: bool,
    },
    Credentials(credentials::Args),
    #[command(subcommand)]
    Token(clients::TokenCommand),
    #[command(subcommand)]
    Clients(clients::Command),
    #[command(subcommand)]
    Callbacks(config::CallbacksCommand),
    #[command(subcommand)]
    Edge(edge::Command),
    #[command(subcommand)]
    Folders(folders::Command),
    #[command(flatten)]
    Exec(commands::Command),
    #[command(subcommand)]
    Network(network::Command),
    #[command(subcommand)]
    Providers(providers::Command),
    #[command(subcommand)]
    Approvals(approvals::Command),
    #[command(subcommand)]
    Devices(devices::Command),
    #[command(subcommand)]
    Notify(notify::Command),
    /// End running tasks and refuse all tool calls
    #[command(
        after_help = "The pause lasts until `edgeward resume`, also after a restart.\n\nExample:\n  edgeward pause"
    )]
    Pause,
    /// Allow tool calls again
    #[command(after_help = "Example:\n  edgeward resume")]
    Resume,
    Audit(audit::Args),
    #[command(flatten)]
    Journal(changes::Command),
    #[command(subcommand)]
    Config(config::Command),
    Bridge(bridge::Args),
    Call(call::Args),
    #[command(subcommand)]
    Desktop(desktop::Command),
    #[command(flatten)]
    Install(install::Command),
    #[command(hide = true)]
    DocumentText,
    #[command(hide = true)]
    FitImage {
        page: usize,
        #[command(flatten)]
        converter: documents::Converter,
    },
}

/// What a command returns. An error exits 1, or 2 if it is [`Faults`].
type Exit = anyhow::Result<ExitCode>;

fn success_if(good: bool) -> ExitCode {
    ExitCode::from(u8::from(!good))
}

pub fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    run(cli).unwrap_or_else(|error| {
        output::error(&error);
        ExitCode::from(if error.is::<Faults>() { 2 } else { 1 })
    })
}

fn run(cli: Cli) -> Exit {
    let runtime = match &cli.command {
        Some(Command::DocumentText) => return Ok(success_if(documents::print_text())),
        Some(Command::FitImage { page, converter }) => {
            return Ok(documents::picture::print(*page, converter).map(|()| ExitCode::SUCCESS)?);
        }
        Some(_) if cli.start.is_used() => {
            let fault =
                "flags for starting edgeward don't go before a command; see the command's --help";
            return Err(crate::owner::usage(fault));
        }
        Some(_) => tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?,
        None => {
            crate::platform::heap::bound();
            tokio::runtime::Builder::new_multi_thread()
                .enable_all()
                .build()?
        }
    };
    #[allow(deprecated, reason = "ring builds everywhere without cmake or nasm")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let session = Session {
        places: Places::from_environment()?,
        env_file: cli.env_file,
        json: cli.json,
    };
    let exit = runtime.block_on(async {
        match cli.command {
            None => start::run(cli.start, &session).await,
            Some(command) => run_command(command, &session).await,
        }
    });
    // Dropping the runtime would wait for blocked threads, such as one that reads stdin.
    runtime.shutdown_background();
    exit
}

async fn run_command(command: Command, session: &Session) -> Exit {
    match command {
        Command::Status => status::run(session).await,
        Command::Doctor => doctor::run(session).await,
        Command::Probe(args) => probe::run(args, session).await,
        Command::Panel { no_open } => credentials::panel(no_open, session).await,
        Command::Credentials(args) => credentials::run(args, session).await,
        Command::Token(command) => clients::token(command, session).await,
        Command::Clients(command) => clients::run(command, session).await,
        Command::Callbacks(command) => config::callbacks(command, session).await,
        Command::Edge(command) => edge::run(command, session).await,
        Command::Folders(command) => folders::run(command, session).await,
        Command::Exec(command) => commands::run(command, session).await,
        Command::Network(command) => network::run(command, session).await,
        Command::Providers(command) => providers::run(command, session).await,
        Command::Approvals(command) => approvals::run(command, session).await,
        Command::Devices(command) => devices::run(command, session).await,
        Command::Notify(command) => notify::run(command, session).await,
        Command::Pause => status::set_paused(true, session).await,
        Command::Resume => status::set_paused(false, session).await,
        Command::Audit(args) => audit::run(args, session).await,
        Command::Journal(command) => changes::run(command, session).await,
        Command::Config(command) => config::run(command, session).await,
        Command::Bridge(args) => bridge::run(args, session).await,
        Command::Call(args) => call::run(args, session).await,
        Command::Desktop(command) => desktop::run(command, session).await,
        Command::Install(command) => install::run(command, session).await,
        Command::DocumentText | Command::FitImage { .. } => {
            unreachable!("they run before the runtime starts")
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_help_with_an_example() {
        fn check(command: &clap::Command) {
            let example = command
                .get_after_help()
                .map(ToString::to_string)
                .unwrap_or_default();
            assert!(
                command.get_about().is_some(),
                "`{}` has no summary",
                command.get_name()
            );
            assert!(
                example.contains("  edgeward"),
                "`{}` has no example",
                command.get_name()
            );
            command
                .get_subcommands()
                .filter(|command| !command.is_hide_set())
                .for_each(check);
        }
        super::Cli::command().debug_assert();
        check(&super::Cli::command());
    }
}
