//! `credentials` and `panel`: the commands that show the owner a secret.

use std::io::IsTerminal;

use anyhow::Context;

use super::{Exit, Session, output, session::ask};
use crate::owner::{NOT_RUNNING, connect::GetCredentials, panel::MakeLink};

/// Show the MCP URL, passphrase, client id and secret
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  edgeward credentials\n  edgeward credentials rotate")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a new passphrase and client secret
    #[command(after_help = "Example:\n  edgeward credentials rotate")]
    Rotate,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let rotate = args.action.is_some();
    let credentials = session.perform(GetCredentials { rotate }).await?;
    let session = Session {
        json: session.json || !std::io::stdout().is_terminal(),
        ..session.clone()
    };
    let exit = session.show(&credentials, |credentials| {
        output::field("MCP URL", &credentials.url);
        output::field("Passphrase", &credentials.passphrase);
        output::line("\nOnly for a client that asks for them:");
        output::field("Client id", &credentials.client_id);
        output::field("Client secret", &credentials.client_secret);
    });
    if rotate {
        output::note(
            "The old passphrase and secret no longer work, browsers are signed out, and passkeys are removed. Paste the new secret into each client that had the old one.\nConnected clients stay connected; end one with `edgeward clients revoke ID`.",
        );
    }
    exit
}

pub async fn panel(no_open: bool, session: &Session) -> Exit {
    let contact = session.instance()?.context(NOT_RUNNING)?;
    let link = ask(&contact, &MakeLink {}).await?;
    let exit = session.show(&link, |link| {
        output::line(&link.url);
    });
    let wanted = || {
        session
            .resolve(Default::default())
            .is_ok_and(|(settings, _)| settings.open_browser)
    };
    if !no_open && std::io::stdout().is_terminal() && wanted() {
        open_in_browser(&ask(&contact, &MakeLink {}).await?.url);
    }
    exit
}

/// The link is printed too, so a failure needs no word. With no desktop, the library would start
/// a text browser on top of the log.
pub fn open_in_browser(url: &str) {
    let has_desktop = cfg!(any(windows, target_os = "macos"))
        || ["DISPLAY", "WAYLAND_DISPLAY", "BROWSER", "WSL_DISTRO_NAME"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
    if has_desktop {
        let _ = webbrowser::open(url);
    }
}
