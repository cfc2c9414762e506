//! `changes` and `undo`.

use edgeward_common::text::printable;

use super::{
    Exit, Session,
    output::{self, BAD, BOLD, DIM, GOOD, clean},
};
use crate::{
    owner::changes::{Changes, ListChanges, ShowChange, UndoChange, WithDiff},
    workspace::journal::ChangeId,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List file changes, or show one change's diff
    #[command(
        after_help = "Examples:\n  edgeward changes --limit 100\n  edgeward changes change-12"
    )]
    Changes {
        id: Option<ChangeId>,
        /// How many to list, the newest first
        #[arg(long, default_value_t = 20, conflicts_with = "id")]
        limit: usize,
        /// Only those older than this one
        #[arg(long, value_name = "ID", conflicts_with = "id")]
        before: Option<ChangeId>,
    },
    /// Undo one or more changes
    #[command(
        after_help = "Several are undone together or not at all. An undo can be undone too.\n\nExamples:\n  edgeward undo change-12\n  edgeward undo 12 14\n  edgeward undo --since change-12"
    )]
    Undo {
        #[arg(value_name = "ID", required_unless_present = "since")]
        ids: Vec<ChangeId>,
        /// That change and all later ones of its client
        #[arg(long, value_name = "ID", conflicts_with = "ids")]
        since: Option<ChangeId>,
        /// Even if a file has changed since; try without it first, to see what it would do
        #[arg(long)]
        force: bool,
    },
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Changes { id: Some(id), .. } => {
            session.show(&session.perform(ShowChange { id }).await?, print_one)
        }
        Command::Changes { limit, before, .. } => {
            let limit = Some(limit);
            let list = session
                .perform(ListChanges {
                    limit,
                    before,
                    text: None,
                })
                .await?;
            session.show(&list, print_list)
        }
        Command::Undo { ids, since, force } => {
            let undo = UndoChange {
                id: None,
                ids,
                since,
                force,
            };
            session.show(&session.perform(undo).await?, |undo| {
                output::line(format_args!("{}: {}", undo.id, clean(&undo.summary)));
                output::line(format_args!(
                    "{DIM}To take that back: edgeward undo {}{DIM:#}",
                    undo.id
                ));
            })
        }
    }
}

fn print_list(Changes { changes, has_older }: &Changes) {
    let Some(oldest) = changes.last() else {
        output::line("There are no changes.");
        return;
    };
    let rows = changes.iter().map(|change| {
        [
            change.id.to_string(),
            output::time(change.at),
            change.author.clone(),
            match &change.command {
                Some(line) => format!("{} (`{}`)", change.summary, printable(line, 60)),
                None => change.summary.clone(),
            },
        ]
    });
    output::table(["ID", "TIME", "BY", "CHANGE"], rows);
    if *has_older {
        output::line(format_args!(
            "{DIM}For older ones: edgeward changes --before {}{DIM:#}",
            oldest.id
        ));
    }
}

fn print_one(WithDiff { change, diff }: &WithDiff) {
    output::line(format_args!(
        "{BOLD}{}{BOLD:#}: {}",
        change.id,
        clean(&change.summary)
    ));
    output::field("By", clean(&change.author));
    if let Some(command) = &change.command {
        output::field("Command", clean(command));
    }
    output::field("At", output::time(change.at));
    for line in diff.lines() {
        let style = match line.chars().next() {
            Some('+') => GOOD,
            Some('-') => BAD,
            Some(' ') => anstyle::Style::new(),
            _ => DIM,
        };
        // Unlike `clean`, this keeps the indentation.
        let line = line.replace('\t', "    ");
        output::line(format_args!(
            "{style}{}{style:#}",
            crate::workspace::escaped(line.as_ref())
        ));
    }
}
