//! `approvals`.

use super::{
    Exit, Session,
    output::{self, BOLD, clean},
};
use crate::owner::approvals::{Answer, AnswerApproval, ListApprovals, Shown};

/// Answer requests to run a command or a destructive operation, or to change a protected file
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward approvals list")]
pub enum Command {
    /// List the requests that wait, and the approvals that stand
    #[command(after_help = "Example:\n  edgeward approvals list --json")]
    List,
    /// Allow one request, once unless a flag says more
    #[command(after_help = "Example:\n  edgeward approvals allow kvwmzrtebdfa --hour")]
    Allow {
        id: String,
        /// For this client and folder, for an hour
        #[arg(long)]
        hour: bool,
        /// Add exactly this command line to the allowed commands, for every client
        #[arg(long, conflicts_with = "hour")]
        always: bool,
    },
    /// Deny one request, or withdraw its approval
    #[command(after_help = "Example:\n  edgeward approvals deny kvwmzrtebdfa")]
    Deny { id: String },
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let (id, answer, done) = match command {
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
            });
        }
        Command::Allow {
            id, always: true, ..
        } => (id, Answer::Always, "Added to the allowed commands"),
        Command::Allow { id, hour: true, .. } => (id, Answer::Hour, "Allowed for an hour"),
        Command::Allow { id, .. } => (id, Answer::Once, "Allowed once"),
        Command::Deny { id } => (id, Answer::Deny, "Denied"),
    };
    session.show(
        &session.perform(AnswerApproval { id, answer }).await?,
        |shown| print(done, shown),
    )
}

fn print(heading: &str, shown: &Shown) {
    let approval = &shown.approval;
    output::line(format_args!("{BOLD}{heading}{BOLD:#}"));
    if let Some(operation) = &approval.request.operation {
        output::field("Operation", clean(operation));
    }
    // Already escaped, and never cut: the owner must see all of it.
    if let Some(change) = &approval.change {
        output::field("Change", &shown.command);
        output::field("Asks, since", clean(&change.why));
    } else {
        output::field("Command", &shown.command);
        output::field("Rights", shown.rights);
    }
    output::field("In", clean(approval.request.cwd.display()));
    output::field(
        "For",
        format_args!("{} ({})", clean(&approval.client), approval.grant),
    );
    for line in approval
        .change
        .iter()
        .flat_map(|change| change.diff.lines())
    {
        output::line(format_args!("    {line}"));
    }
}
