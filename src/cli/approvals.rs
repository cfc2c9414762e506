//! `approvals`.

use super::{
    Exit, Session,
    output::{self, BOLD, clean},
};
use crate::{
    access::{approvals::State, card::Answer},
    owner::approvals::{AnswerApproval, ListApprovals, Shown},
};

/// Allow or deny what clients ask for
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward approvals list")]
pub enum Command {
    /// List the requests that wait, and the approvals in effect
    #[command(after_help = "Example:\n  edgeward approvals list --json")]
    List,
    /// Allow one request, once unless a flag says more
    #[command(after_help = "Example:\n  edgeward approvals allow kvwmzrtebdfa --hour")]
    Allow {
        id: String,
        /// For this client and folder, for an hour
        #[arg(long)]
        hour: bool,
        /// Add exactly this command line to the allowed commands, or allow the host, repository or branch, for every client
        #[arg(long, conflicts_with = "hour")]
        always: bool,
        /// Allow this client any command in the same project, in the sandbox, for an hour
        #[arg(long, conflicts_with_all = ["hour", "always", "registries"])]
        project: bool,
        /// Allow all public package registries, instead of the one that was asked for
        #[arg(long)]
        registries: bool,
    },
    /// Deny one request, or withdraw its approval
    #[command(after_help = "Example:\n  edgeward approvals deny kvwmzrtebdfa")]
    Deny { id: String },
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let registries = matches!(
        command,
        Command::Allow {
            registries: true,
            ..
        }
    );
    let (id, answer) = match command {
        Command::List => {
            return session.show(&session.perform(ListApprovals {}).await?, |waiting| {
                if waiting.approvals.is_empty() {
                    output::line("Nothing is waiting.");
                }
                for shown in &waiting.approvals {
                    print(&shown.approval.id, shown);
                }
                for shown in &waiting.standing {
                    let (id, until) = (&shown.approval.id, output::time(shown.approval.expires));
                    let heading =
                        format!("{id}: allowed until {until}; `approvals deny` withdraws it");
                    print(&heading, shown);
                }
                for shown in &waiting.denied {
                    let (id, until) = (&shown.approval.id, output::time(shown.approval.expires));
                    let heading =
                        format!("{id}: denied until {until}; `approvals allow` changes that");
                    print(&heading, shown);
                }
            });
        }
        Command::Allow {
            id, always: true, ..
        } => (id, Answer::Always),
        Command::Allow {
            id, project: true, ..
        } => (id, Answer::Project),
        Command::Allow { id, hour: true, .. } => (id, Answer::Hour),
        Command::Allow { id, .. } => (id, Answer::Once),
        Command::Deny { id } => (id, Answer::Deny),
    };
    session.show(
        &session
            .perform(AnswerApproval {
                id,
                answer,
                registries,
                was: None,
            })
            .await?,
        |shown| {
            let done = match (shown.approval.state, answer) {
                (State::Always, _) => "Allowed from now on",
                (State::Hour, _) => "Allowed for an hour",
                (State::Once, Answer::Hour) => "Allowed once, since this asks each time",
                (State::Once, _) => "Allowed once",
                (State::Denied | State::Waiting, _) => "Denied",
            };
            print(done, shown);
        },
    )
}

fn print(heading: &str, shown: &Shown) {
    let approval = &shown.approval;
    output::line(format_args!("{BOLD}{heading}{BOLD:#}"));
    // Already escaped, and never cut: the owner must see all of it.
    let (card, mut lines) = (&shown.card, &shown.card.lines[..]);
    match lines {
        [line] if approval.is_command() => {
            output::field("Command", line);
            lines = &[];
        }
        _ => output::field("Asks to", &card.wish),
    }
    (card.facts.iter()).for_each(|(label, value)| output::field(label, value));
    if let Some(change) = &approval.change {
        output::field("Asks, since", clean(&change.why));
    } else if approval.is_command() {
        output::field("Rights", shown.rights);
    }
    output::field("In", clean(approval.request.cwd.display()));
    output::field(
        "For",
        format_args!("{} ({})", clean(&approval.client), approval.grant),
    );
    let diff = (approval.change.iter()).flat_map(|change| change.diff.lines());
    for line in diff.chain(lines.iter().map(String::as_str)) {
        output::line(format_args!("    {line}"));
    }
}
