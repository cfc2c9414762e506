//! `network`.

use super::{Exit, Session, output};
use crate::owner::network::{AllowNetwork, Kind, ListNetwork, Network, RemoveNetwork, Rule};

/// Choose where sandboxed commands may connect, fetch and push
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward network allow registries")]
pub enum Command {
    /// Let commands reach a host, or let git fetch or push without asking
    #[command(
        after_help = "Examples:\n  edgeward network allow registries\n  edgeward network allow '*.example.com'\n  edgeward network allow 127.0.0.1:5432\n  edgeward network allow --push 'feature/*'"
    )]
    Allow(Which),
    /// Take that back; open connections are closed
    #[command(after_help = "Example:\n  edgeward network remove registries")]
    Remove(Which),
    /// List what is allowed, and the ports on which clients' servers listen
    #[command(after_help = "Example:\n  edgeward network list --json")]
    List,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// `registries`, a name, `*.NAME`, `NAME:PORT` or `ADDRESS:PORT`
    host: Option<String>,
    /// A repository that git may fetch with your credentials
    #[arg(long, value_name = "URL")]
    fetch: Option<String>,
    /// Branches on your remotes that git may add commits to; ` to URL` may follow
    #[arg(long, value_name = "BRANCHES")]
    push: Option<String>,
}

impl From<Which> for Rule {
    fn from(which: Which) -> Self {
        let (kind, rule) = match (which.fetch, which.push) {
            (Some(url), _) => (Kind::Fetch, url),
            (_, Some(branches)) => (Kind::Push, branches),
            _ => (Kind::Host, which.host.unwrap_or_default()),
        };
        Self { kind, rule }
    }
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let network = match command {
        Command::Allow(which) => session.perform(AllowNetwork(which.into())).await?,
        Command::Remove(which) => session.perform(RemoveNetwork(which.into())).await?,
        Command::List => session.perform(ListNetwork {}).await?,
    };
    session.show(&network, print)
}

fn print(network: &Network) {
    if network.hosts.is_empty() {
        output::field(
            "Hosts",
            "none; allow some with `edgeward network allow registries`",
        );
    }
    for (label, rules) in [
        ("Hosts", &network.hosts),
        ("Fetch", &network.fetch),
        ("Push", &network.push),
    ] {
        output::fields(label, rules.iter().map(output::clean));
    }
}
