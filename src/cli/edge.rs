//! `edge`.

use edgeward_ingress::{EdgeFlags, EdgeKind, Source, Withdrawal};

use super::{Exit, Session, output, status::edge_in_words};
use crate::{
    config::Faults,
    owner::{
        edge::{EdgeChange, EdgeOff, SaveEdge, TurnEdgeOff},
        usage,
    },
};

/// Save the edge to use when no flag or PUBLIC_ORIGIN picks one
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward edge save --origin https://mcp.example.com")]
pub enum Command {
    /// Save an edge, and switch a running instance to it
    #[command(
        after_help = "Example:\n  edgeward edge save --tunnel ~/.cloudflared/ID.json --origin https://mcp.example.com"
    )]
    Save(Box<EdgeFlags>),
    /// Forget the saved edge, and go back to Tailscale Funnel
    #[command(after_help = "Example:\n  edgeward edge reset")]
    Reset,
    /// Withdraw what edgeward published, and serve this machine only from now on
    #[command(after_help = "Example:\n  edgeward edge off")]
    Off,
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let spec = match command {
        Command::Save(flags) => {
            let spec = flags.spec(&session.places.home).map_err(Faults)?;
            Some(spec.ok_or_else(|| {
                usage(
                    "name the edge to save, such as --origin URL; see `edgeward edge save --help`",
                )
            })?)
        }
        Command::Reset => None,
        Command::Off => return session.show(&session.perform(TurnEdgeOff {}).await?, print_off),
    };
    session.show(&session.perform(SaveEdge { spec }).await?, print)
}

fn print(change: &EdgeChange) {
    output::line(if change.saved.is_some() {
        "Saved the edge."
    } else {
        "Forgot the saved edge."
    });
    if change.outranked {
        let by = outranked_by(change);
        output::line(format_args!(
            "{by} outranks it, so nothing switches until edgeward starts without that."
        ));
    }
    output::field(
        if change.running { "Edge" } else { "Next start" },
        edge_in_words(&change.edge),
    );
    let origin = change.edge.origin.as_ref();
    let public = origin.filter(|origin| !origin.is_loopback());
    if let Some(origin) = origin {
        let note = match (public, change.edge.kind) {
            (None, _) => " (not public)",
            (_, EdgeKind::Quick) => " (temporary)",
            _ => "",
        };
        output::field("MCP URL", format_args!("{origin}/mcp{note}"));
    }
    output::findings(&change.findings);
    warn_of_proxy(change);
    if let Some(previous) = &change.previous_origin {
        let when = public.map_or("once there is a new one", |_| "with the new one");
        output::line(format_args!(
            "The URL has changed: clients that use {previous}/mcp must reconnect {when}."
        ));
    }
}

fn print_off(off: &EdgeOff) {
    output::line(match off.withdrawal {
        Withdrawal::Removed => "Withdrew what edgeward had published with Funnel.",
        Withdrawal::LeftUsersHandler => {
            "Funnel still leads to the gate, through a handler that edgeward did not make. \
             `tailscale funnel status` shows it; remove one on `/` with \
             `tailscale funnel --https=PORT --set-path=/ off`."
        }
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
    warn_of_proxy(&off.change);
    let (kind, by) = (off.change.edge.kind, outranked_by(&off.change));
    output::line(match kind {
        EdgeKind::Local => {
            "It serves this machine only, until `edgeward edge save` or `edgeward edge reset`."
                .to_owned()
        }
        _ => format!("{by} outranks the saved edge, so the next start with it publishes again."),
    });
}

fn warn_of_proxy(change: &EdgeChange) {
    if let Some(origin) = &change.abandoned_proxy {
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
