//! `providers`.

mod import;
mod login;
mod show;
pub(super) mod typed;

use std::{io::IsTerminal, path::PathBuf};

use serde_json::json;
use typed::SecretArgs;

use super::{Exit, Session, output, success_if};
use crate::{
    install::layout,
    owner::providers::{
        AcceptProvider, AddProvider, ListProviders, LogOut, ProviderTools, RemoveProvider,
        SetProviderSecrets,
    },
    providers::Preset,
};

/// Offer the tools of other MCP servers
#[derive(clap::Subcommand)]
#[command(
    after_help = "Example:\n  edgeward providers add memory -- npx -y @modelcontextprotocol/server-memory"
)]
pub enum Command {
    /// Add a server by its command or URL, and pin its tools
    #[command(
        after_help = "Examples:\n  edgeward providers add github --env GITHUB_PERSONAL_ACCESS_TOKEN -- github-mcp-server stdio\n  edgeward providers add laptop --url https://laptop.example.com/mcp --token-file token.txt\n  edgeward providers add browser --preset playwright"
    )]
    Add(Add),
    Login(login::Args),
    /// Delete the tokens of a provider's sign-in
    #[command(after_help = "Example:\n  edgeward providers logout notion")]
    Logout {
        name: String,
    },
    /// Add the servers in the settings of Claude Desktop, Claude Code, Cursor or VS Code
    #[command(
        after_help = "Example:\n  edgeward providers import ~/.cursor/mcp.json --only github,notion"
    )]
    Import {
        file: PathBuf,
        /// Only the servers with these names
        #[arg(long, value_name = "NAMES", value_delimiter = ',')]
        only: Vec<String>,
        /// The servers that Claude Code has for this project alone, instead of the others
        #[arg(long, value_name = "DIR")]
        project: Option<PathBuf>,
    },
    /// Stop a provider, and delete its secrets
    #[command(after_help = "Example:\n  edgeward providers remove github")]
    Remove {
        name: String,
    },
    /// List the providers and their states
    #[command(after_help = "Example:\n  edgeward providers list --json")]
    List,
    /// Show a provider and its tools, or choose which of them clients get
    #[command(
        after_help = "Example:\n  edgeward providers tools github --read-only get_issue,list_issues"
    )]
    Tools {
        name: String,
        #[command(flatten)]
        choice: ChoiceArgs,
        /// Give clients every tool again
        #[arg(long, conflicts_with = "allow")]
        allow_all: bool,
    },
    /// Show how a provider's tools have changed, and pin them as they are now
    #[command(after_help = "Example:\n  edgeward providers accept github --dry-run")]
    Accept {
        name: String,
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
        /// Don't ask, even in a terminal
        #[arg(long, short, conflicts_with = "dry_run")]
        yes: bool,
    },
    /// Replace some of a provider's secrets, and restart it
    #[command(after_help = "Example:\n  edgeward providers secrets laptop --token-file token.txt")]
    Secrets {
        name: String,
        #[command(flatten)]
        secrets: SecretArgs,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// Its tools are named NAME__TOOL
    name: String,
    /// A Streamable HTTP server, such as another machine's edgeward
    #[arg(long, required_unless_present_any = ["command", "preset"], conflicts_with_all = ["command", "cwd"])]
    url: Option<String>,
    /// A ready provider, with a pinned version and a safe choice of tools
    #[arg(long, conflicts_with_all = ["url", "command", "cwd"])]
    preset: Option<Preset>,
    /// The command's working folder; by default a private one
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    secrets: SecretArgs,
    #[command(flatten)]
    choice: ChoiceArgs,
    /// A program that serves MCP on stdio, and its arguments
    #[arg(last = true, value_name = "PROGRAM")]
    command: Vec<String>,
}

#[derive(clap::Args)]
pub struct ChoiceArgs {
    /// The only tools that clients get
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    allow: Option<Vec<String>>,
    /// The tools that only read, which the observe profile gets too; '' for none
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    read_only: Option<Vec<String>>,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Add(add) => {
            let mut provider = AddProvider {
                name: add.name,
                command: add.command,
                cwd: add.cwd,
                url: add.url,
                secrets: add.secrets.read()?,
                allow: add.choice.allow,
                read_only: add.choice.read_only.unwrap_or_default(),
                deny_arguments: Vec::new(),
            };
            if let Some(preset) = add.preset {
                provider.use_preset(preset)?;
            }
            let here = std::env::current_dir()?;
            typed::anchor(&mut provider, &here, &session.places.home);
            session.show(&session.perform(provider).await?, |added| {
                show::added(added);
                if let Some(preset) = add.preset {
                    output::line(format_args!("\n{}", output::wrapped(preset.reach(), 0)));
                }
            })
        }
        Command::Login(args) => login::run(args, session).await,
        Command::Logout { name } => session.show(&session.perform(LogOut { name }).await?, |left| {
            output::line(format_args!(
                "Deleted the tokens of {}. To revoke edgeward's access there too, use that server's own settings.",
                left.summary.name
            ));
        }),
        Command::Import {
            file,
            only,
            project,
        } => import::run(&file, project.as_deref(), &only, session).await,
        Command::Remove { name } => {
            let providers = session.places.state_dir.join(layout::PROVIDERS);
            let folder = providers.join(name.to_ascii_lowercase());
            session.show(&session.perform(RemoveProvider { name }).await?, |left| {
                show::list(left);
                if folder.exists() {
                    output::line(format_args!(
                        "Its own files stay in {}.",
                        output::clean(folder.display())
                    ));
                }
            })
        }
        Command::List => session.show(
            &session.perform(ListProviders { fresh: false }).await?,
            show::list,
        ),
        Command::Tools {
            name,
            choice: ChoiceArgs { allow, read_only },
            allow_all,
        } => {
            let tools = ProviderTools {
                name,
                allow,
                allow_all,
                read_only,
            };
            session.show(&session.perform(tools).await?, show::details)
        }
        Command::Accept { name, dry_run, yes } => accept(name, dry_run, yes, session).await,
        Command::Secrets { name, secrets } => {
            let secrets = secrets.read()?;
            if secrets.names().is_empty() {
                return Err(crate::owner::usage(
                    "give the new secrets with --env, --header or --token-file",
                ));
            }
            let set = SetProviderSecrets { name, secrets };
            session.show(&session.perform(set).await?, show::details)
        }
    }
}

async fn accept(name: String, dry_run: bool, yes: bool, session: &Session) -> Exit {
    let shown = session
        .perform(ProviderTools {
            name,
            ..ProviderTools::default()
        })
        .await?;
    let name = shown.summary.name.clone();
    let changes: Vec<_> = shown
        .tools
        .iter()
        .filter(|tool| !tool.difference.is_empty())
        .collect();
    if !session.json {
        changes.iter().for_each(|tool| show::difference(tool));
    }
    let asks = !yes && !session.json && std::io::stdin().is_terminal();
    let wanted = !changes.is_empty() && !dry_run;
    let accepted = wanted && (!asks || output::agrees("Accept these definitions? [y/N]")?);
    if accepted {
        let (name, digest) = (name.clone(), shown.digest.clone());
        session.perform(AcceptProvider { name, digest }).await?;
    }
    session.show(
        &json!({"name": name, "accepted": accepted, "changes": changes}),
        |_| {
            output::line(match (accepted, changes.is_empty()) {
                (true, _) => format!(
                    "Accepted. Chats see the tools of {name} when they next load their list."
                ),
                (false, true) => {
                    format!("Nothing to accept: {name} has offered nothing but what is pinned.")
                }
                (false, false) => "Nothing was accepted.".to_owned(),
            });
        },
    )?;
    Ok(success_if(accepted || !wanted))
}
