//! `notify`.

use anyhow::ensure;

use super::{Exit, Session, output, success_if};
use crate::{
    notices::targets::{Delivery, Kind},
    owner::notify::{AddTarget, ListTargets, RemoveTarget, SendTest, Targets},
};

/// Send notifications to your phone
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward notify add ntfy")]
pub enum Command {
    /// Send notifications, or a heartbeat, to a URL
    #[command(
        after_help = "Examples:\n  edgeward notify add ntfy\n  edgeward notify add webhook https://hooks.slack.com/services/…\n  edgeward notify add heartbeat https://hc-ping.com/…"
    )]
    Add {
        kind: Kind,
        /// For ntfy it can be left out, for a random topic on ntfy.sh
        #[arg(required_if_eq_any = [("kind", "webhook"), ("kind", "heartbeat")])]
        url: Option<String>,
    },
    /// List where they go, and how the last one went
    #[command(after_help = "Example:\n  edgeward notify list --json")]
    List,
    /// Stop sending to one
    #[command(after_help = "Example:\n  edgeward notify remove ntfy-kvwmzrte")]
    Remove { id: String },
    /// Send a test to all, or to one; exit 1 if any fails
    #[command(after_help = "Example:\n  edgeward notify test")]
    Test { id: Option<String> },
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::Add { kind, url } => {
            let is_random = url.is_none();
            session.show(&session.perform(AddTarget { kind, url }).await?, |added| {
                output::line(format_args!(
                    "Added {}. Try it with `edgeward notify test`.",
                    added.id
                ));
                if let Some(link) = added.link.as_ref().filter(|_| is_random) {
                    output::line(
                        "Subscribe to this topic in the ntfy app, and keep it to yourself:",
                    );
                    output::qr_link(&link.url);
                }
            })
        }
        Command::List => session.show(&session.perform(ListTargets {}).await?, print),
        Command::Remove { id } => {
            let known = session.perform(ListTargets {}).await?.targets;
            ensure!(
                known.iter().any(|target| target.id == id),
                "nothing has that id; `edgeward notify list` shows the ids"
            );
            session.show(&session.perform(RemoveTarget { id }).await?, print)
        }
        Command::Test { id } => {
            let tested = session.perform(SendTest { id }).await?;
            session.show(&tested, print)?;
            let mut deliveries = tested.targets.iter().flat_map(|target| &target.last);
            Ok(success_if(deliveries.all(|last| last.error.is_none())))
        }
    }
}

fn print(Targets { targets }: &Targets) {
    if targets.is_empty() {
        output::line("Notifications go nowhere. `edgeward notify add ntfy` sets them up.");
        return;
    }
    let rows = targets.iter().map(|target| {
        let last = match &target.last {
            None => "nothing yet".to_owned(),
            Some(Delivery { at, error: None }) => format!("{}: delivered", output::time(*at)),
            Some(Delivery {
                at,
                error: Some(why),
            }) => format!("{}: failed, as {why}", output::time(*at)),
        };
        [target.id.clone(), target.shown.clone(), last]
    });
    output::table(["ID", "To", "Last sent"], rows);
}
