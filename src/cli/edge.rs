//! `edge`.

use edgeward_ingress::{EdgeFlags, EdgeKind, EdgeSpec, Origin, Source, Withdrawal};

use super::{Exit, Session, output, status::edge_in_words};
use crate::{
    config::Faults,
    owner::{
        edge::{AddEdge, EdgeChange, EdgeOff, EdgeRemoved, RemoveEdge, SaveEdge, TurnEdgeOff},
        usage,
    },
};

const USERS_HANDLER: &str = "Funnel still leads to the gate, through a handler that edgeward did not make. \
    `tailscale funnel status` shows it; remove one on `/` with \
    `tailscale funnel --https=PORT --set-path=/ off`.";

/// Choose how edgeward gets its public URL
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward edge save --origin https://mcp.example.com")]
pub enum Command {
    /// Save an edge, and switch a running instance to it
    #[command(
        after_help = "Example:\n  edgeward edge save --tunnel ~/.cloudflared/ID.json --origin https://mcp.example.com"
    )]
    Save(Box<EdgeFlags>),
    /// Run one more edge beside the first, with a URL of its own
    #[command(after_help = "Example:\n  edgeward edge add --quick")]
    Add(Box<EdgeFlags>),
    /// Stop and forget an added edge
    #[command(after_help = "Example:\n  edgeward edge remove quick")]
    Remove {
        /// As `edgeward status` shows it; `external` is your own proxy
        #[arg(ignore_case = true)]
        kind: EdgeKind,
    },
    /// Forget the saved edge, and go back to Tailscale Funnel
    #[command(after_help = "Example:\n  edgeward edge reset")]
    Reset,
    /// Stop every edge, remove what edgeward published, and serve this machine only from now on
    #[command(after_help = "Example:\n  edgeward edge off")]
    Off,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let spec = match command {
        Command::Save(flags) => Some(named(&flags, "save", session)?),
        Command::Reset => None,
        Command::Add(flags) => {
            let spec = named(&flags, "add", session)?;
            return session.show(&session.perform(AddEdge { spec }).await?, |change| {
                output::line(if change.removed.is_empty() {
                    "Added the edge."
                } else {
                    "Added the edge, instead of the earlier one: there is one edge of each kind."
                });
                print_edge(change);
            });
        }
        Command::Remove { kind } => {
            return session.show(&session.perform(RemoveEdge { kind }).await?, print_removed);
        }
        Command::Off => return session.show(&session.perform(TurnEdgeOff {}).await?, print_off),
    };
    session.show(&session.perform(SaveEdge { spec }).await?, print_saved)
}

fn named(flags: &EdgeFlags, verb: &str, session: &Session) -> anyhow::Result<EdgeSpec> {
    let spec = flags.spec(&session.places.home).map_err(Faults)?;
    spec.ok_or_else(|| {
        usage(format!(
            "name the edge to {verb}, such as --origin URL; see `edgeward edge {verb} --help`"
        ))
    })
}

fn print_saved(change: &EdgeChange) {
    output::line(if change.saved.is_some() {
        "Saved the edge."
    } else {
        "Forgot the saved edge."
    });
    print_forgotten(change);
    if change.outranked {
        let by = outranked_by(change);
        output::line(format_args!(
            "{by} overrides it, so nothing switches until edgeward starts without that."
        ));
    }
    print_edge(change);
}

fn print_forgotten(change: &EdgeChange) {
    for kind in &change.removed {
        output::line(format_args!("Forgot the added edge: {}.", kind.title()));
    }
}

fn print_removed(edge: &EdgeRemoved) {
    let title = edge.kind.title();
    output::line(if edge.removed {
        format!("Removed the added edge: {title}.")
    } else {
        format!("There is no such added edge: {title}.")
    });
    if let Some(origin) = &edge.origin {
        output::line(format_args!(
            "Clients that use {origin}/mcp must reconnect through another edge."
        ));
        if edge.kind == EdgeKind::External {
            warn_of_proxy(Some(origin));
        }
    }
    if edge.left_users_handler {
        output::line(USERS_HANDLER);
    }
}

fn print_edge(change: &EdgeChange) {
    output::field(
        if change.running { "Edge" } else { "Next start" },
        edge_in_words(&change.edge),
    );
    let origin = change.edge.origin.as_ref();
    let public = origin.filter(|origin| !origin.is_loopback());
    if change.edge.kind == EdgeKind::OpenAi {
        output::field("In ChatGPT", "add a connector that uses this tunnel");
    } else if let Some(origin) = public.or(origin.filter(|_| change.edge.source != Source::Added)) {
        let note = match (public, change.edge.kind) {
            (None, _) => " (not public)",
            (_, EdgeKind::Quick) => " (temporary)",
            _ => "",
        };
        output::field("MCP URL", format_args!("{origin}/mcp{note}"));
    }
    output::findings(&change.findings);
    warn_of_proxy(change.abandoned_proxy.as_ref());
    if let Some(previous) = &change.previous_origin {
        let when = public.map_or("once there is a new one", |_| "with the new one");
        output::line(format_args!(
            "The URL has changed: clients that use {previous}/mcp must reconnect {when}."
        ));
    }
}

fn print_off(off: &EdgeOff) {
    output::line(match off.withdrawal {
        Withdrawal::Removed => "Removed what edgeward had published with Funnel.",
        Withdrawal::LeftUsersHandler => USERS_HANDLER,
        Withdrawal::Nothing => "edgeward publishes nothing now.",
    });
    if let Some(replaced) = &off.replaced {
        let at = replaced
            .fixed_origin()
            .map(|origin| format!(" at {origin}"));
        output::line(format_args!(
            "Forgot the saved edge: {}{}.",
            replaced.kind().title(),
            at.unwrap_or_default()
        ));
    }
    print_forgotten(&off.change);
    warn_of_proxy(off.change.abandoned_proxy.as_ref());
    let (kind, by) = (off.change.edge.kind, outranked_by(&off.change));
    output::line(match kind {
        EdgeKind::Local => {
            "It serves this machine only, until `edgeward edge save` or `edgeward edge reset`."
                .to_owned()
        }
        _ => format!("{by} overrides the saved edge, so the next start with it publishes again."),
    });
}

fn warn_of_proxy(proxy: Option<&Origin>) {
    if let Some(origin) = proxy {
        output::line(format_args!(
            "Your proxy at {origin} still forwards to the gate. Stop it, since edgeward can't."
        ));
    }
}

fn outranked_by(change: &EdgeChange) -> &'static str {
    if change.edge.source == Source::Flag {
        "The flag that edgeward was started with"
    } else {
        "PUBLIC_ORIGIN"
    }
}
