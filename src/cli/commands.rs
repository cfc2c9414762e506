//! `commands`, `operations` and `tasks`.

use std::path::PathBuf;

use super::{Exit, Session, output};
use crate::{
    config::commands::{Prefix, Rights},
    owner::{
        commands::{AddCommand, ListCommands, RemoveCommand, Which},
        operations::{EnableOperations, ListOperations},
        settings::widening::Preview,
        sudoers::{self, ShowSudoers},
        tasks::{CancelTask, ListTasks, ShowTask},
        usage,
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Choose the commands that clients may run
    #[command(
        subcommand,
        after_help = "Example:\n  edgeward commands add 'cargo test'"
    )]
    Commands(Commands),
    /// Turn ready-made system commands on and off
    #[command(
        subcommand,
        after_help = "Example:\n  edgeward operations enable disk memory"
    )]
    Operations(Operations),
    /// See and end long-running commands
    #[command(subcommand, after_help = "Example:\n  edgeward tasks list")]
    Tasks(Tasks),
}

#[derive(clap::Subcommand)]
pub enum Commands {
    /// Allow command lines that start with these words, or change their rights
    #[command(
        after_help = "Examples:\n  edgeward commands add 'cargo test'\n  edgeward commands add 'npm install' --network\n  edgeward commands add --scripts ~/scripts"
    )]
    Add {
        #[command(flatten)]
        rule: Rule,
        /// Allow just this line, with no further argument
        #[arg(long, conflicts_with = "scripts")]
        exact: bool,
        #[command(flatten)]
        rights: Rights,
        /// Don't ask before an unconfined rule with free arguments, or a read-only one made to write
        #[arg(long, short)]
        yes: bool,
    },
    /// Remove an added command
    #[command(after_help = "Example:\n  edgeward commands remove 'cargo test'")]
    Remove {
        #[command(flatten)]
        rule: Rule,
    },
    /// List the added and the default commands
    #[command(after_help = "Example:\n  edgeward commands list --json")]
    List,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Rule {
    /// A program and its first arguments, in quotes
    prefix: Vec<String>,
    /// Every program in this folder, which clients must not be able to write
    #[arg(long, value_name = "DIR")]
    scripts: Option<PathBuf>,
}

impl Rule {
    fn which(self, exact: bool, session: &Session) -> anyhow::Result<Which> {
        if let Some(folder) = self.scripts {
            return Ok(Which::Scripts(session.places.absolute(&folder)));
        }
        let prefix = match &self.prefix[..] {
            [line] => Prefix::try_from(line.clone()),
            words => Prefix::of_words(words),
        };
        let prefix = prefix.map_err(usage)?;
        Ok(if exact {
            Which::Argv(prefix.words)
        } else {
            Which::Prefix(prefix.into())
        })
    }
}

#[derive(clap::Subcommand)]
pub enum Operations {
    /// Turn on operations from the catalogue
    #[command(after_help = "Example:\n  edgeward operations enable disk ollama")]
    Enable {
        #[arg(required = true)]
        names: Vec<String>,
        /// They run with no sandbox, and so with all your rights
        #[arg(long)]
        unconfined: bool,
    },
    /// Turn them off
    #[command(after_help = "Example:\n  edgeward operations disable ollama")]
    Disable {
        #[arg(required = true)]
        names: Vec<String>,
    },
    /// List the catalogue and your own recipes
    #[command(after_help = "Example:\n  edgeward operations list --json")]
    List,
    /// Print the sudoers lines that allow just the elevated operations that are on
    #[command(after_help = "Example:\n  edgeward operations sudoers")]
    Sudoers,
}

#[derive(clap::Subcommand)]
pub enum Tasks {
    /// List running and recent tasks
    #[command(after_help = "Example:\n  edgeward tasks list --json")]
    List,
    /// Show a task's state and the end of its output
    #[command(after_help = "Example:\n  edgeward tasks show task-abcd2345")]
    Show { id: String },
    /// End a task and all that it started
    #[command(after_help = "Example:\n  edgeward tasks cancel task-abcd2345")]
    Cancel { id: String },
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Commands(command) => commands(command, session).await,
        Command::Operations(command) => operations(command, session).await,
        Command::Tasks(command) => tasks(command, session).await,
    }
}

async fn commands(command: Commands, session: &Session) -> Exit {
    let with_defaults = matches!(command, Commands::List);
    let list = match command {
        Commands::Add {
            rule,
            exact,
            rights,
            yes,
        } => {
            let which = rule.which(exact, session)?;
            let add = AddCommand { which, rights };
            output::confirm(session.perform(Preview::Command(add.clone())).await?, yes)?;
            session.perform(add).await?
        }
        Commands::Remove { rule } => {
            let which = rule.which(false, session)?;
            session
                .perform(RemoveCommand { which, exact: None })
                .await?
        }
        Commands::List => session.perform(ListCommands {}).await?,
    };
    session.show(&list, |list| {
        if list.commands.is_empty() {
            output::line(
                "No command is added. Allow one with `edgeward commands add 'cargo test'`.",
            );
        } else {
            let rows = list.commands.iter().map(|added| {
                let rights = Rights {
                    unconfined: added.rights.unconfined || !list.confinement.sandboxed,
                    ..added.rights
                };
                let more = if added.exact { "none" } else { "any" };
                [added.what.to_string(), more.to_owned(), rights.to_string()]
            });
            output::table(["COMMAND", "MORE ARGUMENTS", "RIGHTS"], rows);
            for caution in list.cautions.values() {
                output::line(output::clean(caution));
            }
        }
        if with_defaults {
            output::line(format_args!(
                "\nAlways allowed, in forms that only read: {}.",
                list.defaults.join(", ")
            ));
        }
        output::line(format_args!(
            "\nConfinement: {}",
            output::clean(&list.confinement)
        ));
    })
}

async fn operations(command: Operations, session: &Session) -> Exit {
    let switch = match command {
        Operations::Enable { names, unconfined } => EnableOperations {
            names,
            on: true,
            unconfined,
        },
        Operations::Disable { names } => EnableOperations {
            names,
            on: false,
            unconfined: false,
        },
        Operations::Sudoers => {
            return session.show(&session.perform(ShowSudoers {}).await?, |sudoers| {
                output::line(sudoers.text.trim_end());
                output::note(format_args!(
                    "\nvisudo accepts these. Replace the old lines with them, using `sudo visudo -f {}`.\nEvery program of yours can then run those commands as root; edgeward asks you each time.",
                    sudoers::FILE
                ));
            });
        }
        Operations::List => {
            return session.show(&session.perform(ListOperations {}).await?, print_operations);
        }
    };
    session.show(&session.perform(switch).await?, print_operations)
}

fn print_operations(list: &crate::owner::operations::Operations) {
    let rows = list.operations.iter().map(|operation| {
        let state = match (operation.enabled, operation.destructive) {
            (false, _) => "off",
            (true, false) => "on",
            (true, true) => "on approval",
        };
        [
            operation.id.clone(),
            state.to_owned(),
            if operation.elevated {
                "root".to_owned()
            } else {
                operation.rights.to_string()
            },
            operation.description.clone(),
        ]
    });
    output::table(["OPERATION", "STATE", "RIGHTS", "DOES"], rows);
    if list
        .operations
        .iter()
        .any(|operation| operation.enabled && operation.elevated)
    {
        output::line(
            "Those that run as root need the lines that `edgeward operations sudoers` prints.",
        );
    }
}

async fn tasks(command: Tasks, session: &Session) -> Exit {
    let task = match command {
        Tasks::Show { id } => session.perform(ShowTask { id }).await?,
        Tasks::Cancel { id } => session.perform(CancelTask { id }).await?,
        Tasks::List => {
            return session.show(&session.perform(ListTasks {}).await?, |list| {
                let rows = list.tasks.iter().map(|task| {
                    let brief = task.state.split([',', ':']).next().unwrap_or_default();
                    [
                        task.record.id.clone(),
                        output::time(task.record.started),
                        brief.to_owned(),
                        edgeward_common::text::printable(&task.record.command, 60),
                    ]
                });
                output::table(["TASK", "STARTED", "STATE", "COMMAND"], rows);
            });
        }
    };
    session.show(&task, |task| {
        output::field("Command", output::clean(&task.record.command));
        output::field("Folder", output::clean(&task.record.cwd));
        output::field("State", output::clean(&task.state));
        for line in task.output.iter().flat_map(|text| text.lines()) {
            let indent = line.len() - line.trim_start_matches([' ', '\t']).len();
            output::line(format_args!("{}{}", &line[..indent], output::clean(line)));
        }
    })
}
