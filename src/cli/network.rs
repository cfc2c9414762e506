//! `network`.

use super::{Exit, Session, output};
use crate::owner::network::{
    AllowNetwork, ClosePort, Kind, ListNetwork, Network, OpenPort, RemoveNetwork, Rule,
};

/// Choose where sandboxed commands may connect, fetch and push
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward network allow registries")]
pub enum Command {
    /// Let commands reach a host, or let git fetch or push without asking
    #[command(
        after_help = "Examples:\n  edgeward network allow registries\n  edgeward network allow '*.example.com'\n  edgeward network allow 127.0.0.1:5432\n  edgeward network allow --push 'feature/*'"
    )]
    Allow(Which),
    /// Stop allowing it; open connections are closed
    #[command(after_help = "Example:\n  edgeward network remove registries")]
    Remove(Which),
    /// List what is allowed, and the ports on which clients' servers listen
    #[command(after_help = "Example:\n  edgeward network list --json")]
    List,
    /// Make a client's server reachable on this machine's loopback
    #[command(after_help = "Example:\n  edgeward network open 3000")]
    Open {
        #[command(flatten)]
        server: Server,
        /// The port on this machine, if it is to be another; 0 picks a free one
        #[arg(long, value_name = "PORT")]
        at: Option<u16>,
    },
    /// Close that port again
    #[command(after_help = "Example:\n  edgeward network close 3000")]
    Close(Server),
}

#[derive(clap::Args)]
pub struct Server {
    /// The port that the server listens on
    port: u16,
    /// The client's name or id, if several have a server on that port
    #[arg(long)]
    client: Option<String>,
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
        Command::Open {
            server: Server {
                port,
                client: grant,
            },
            at,
        } => session.perform(OpenPort { grant, port, at }).await?,
        Command::Close(Server {
            port,
            client: grant,
        }) => session.perform(ClosePort { grant, port }).await?,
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
    let servers = network.ports.iter().map(|server| {
        let state = match server.opened {
            Some(at) => format!("open at http://127.0.0.1:{at}/"),
            None => format!("reach it with `edgeward network open {}`", server.port),
        };
        let client = output::clean(&server.client);
        format!("{} of {client} ({}): {state}", server.port, server.grant)
    });
    output::fields("Servers", servers);
}
