//! `edgeward` with no command: run in the foreground, and print the banner.

use std::{io::IsTerminal, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use edgeward_ingress::EdgeFlags;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{
    Exit, Session, credentials,
    output::{self, BOLD},
    status,
};
use crate::{
    config::StartFlags,
    owner::{Frontend, panel::MakeLink, status::GetStatus},
    platform::runtime,
    server::Server,
};

/// The banner waits this long for the edge to learn its name. The gate serves meanwhile.
const BANNER_PATIENCE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Args {
    /// Share this folder; repeat it for more
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    /// Don't open the panel in a browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    edge: EdgeFlags,
}

impl Args {
    pub fn is_used(&self) -> bool {
        !self.roots.is_empty() || self.no_open || self.edge != EdgeFlags::default()
    }
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let (settings, config) = session.resolve(StartFlags {
        edge: args.edge,
        roots: args.roots,
        no_open: args.no_open,
        env_file: None,
    })?;
    // On a terminal the banner says it all, and the log would only say it first.
    if !std::io::stderr().is_terminal() {
        start_logging();
    }
    runtime::set_limits();
    runtime::withhold_descriptors();
    let mut stop = std::pin::pin!(runtime::stop_signal()?);
    let server = Server::start(settings, config).await?;
    tokio::select! {
        () = &mut stop => {}
        shown = banner(&server, session.json) => {
            if let Err(error) = shown {
                output::error(&error);
            }
            start_logging();
            stop.await;
        }
    }
    tracing::info!("stopping");
    server.stop().await;
    Ok(ExitCode::SUCCESS)
}

/// Libraries stay silent, since they would log what clients send.
fn start_logging() {
    let ours = Targets::new().with_target("edgeward", Level::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(anstream::stderr);
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(ours)
        .try_init();
}

async fn banner(server: &Server, json: bool) -> anyhow::Result<()> {
    let _ = tokio::time::timeout(BANNER_PATIENCE, server.edges.settled()).await;
    let owner = || Arc::clone(&server.owner);
    let status = owner().perform(GetStatus {}, Frontend::Cli).await?;
    if json {
        return output::json(&status);
    }
    output::line(format_args!("\n{BOLD}edgeward {}{BOLD:#}", status.version));
    status::print_addresses(&status);
    // A pipe may end in a log, so only a terminal is shown a secret.
    if std::io::stdout().is_terminal() {
        let app = &server.owner.app;
        output::field(
            "Passphrase",
            app.authority.credentials().passphrase.expose(),
        );
        let link = owner().perform(MakeLink {}, Frontend::Cli).await?;
        output::field("Panel", &link.url);
        if app.settings.open_browser && std::io::stdin().is_terminal() {
            // The browser gets a link of its own, so that the printed one stays unused.
            let link = owner().perform(MakeLink {}, Frontend::Cli).await?;
            tokio::task::spawn_blocking(move || credentials::open_in_browser(&link.url));
        }
    } else {
        output::field("Passphrase", "run `edgeward credentials`");
        output::field("Panel", "run `edgeward panel`");
    }
    status::print_advice(&status);
    output::line("");
    Ok(())
}
