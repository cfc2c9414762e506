//! `providers login`.

use std::{io::IsTerminal, path::PathBuf, time::Duration};

use tokio::sync::mpsc;
use url::Url;

use super::{show, typed::read_text};
use crate::{
    cli::{Exit, Session, credentials::open_in_browser, output},
    config::Faults,
    owner::providers::{AwaitLogin, LogIn},
    providers::LoginOptions,
};

const LOOK_EVERY: Duration = Duration::from_millis(300);

/// Sign in to a provider that uses OAuth; edgeward must be running
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  edgeward providers login notion\n  edgeward providers login github --client-id Iv1.abc --client-secret-file secret.txt"
)]
pub struct Args {
    name: String,
    /// Of an app that you registered there, if edgeward can't register by itself
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// A file that holds that app's secret
    #[arg(long, value_name = "FILE", requires = "client_id")]
    client_secret_file: Option<PathBuf>,
    /// Ask for these, instead of those that the server names
    #[arg(long, value_name = "SCOPES", value_delimiter = ',')]
    scope: Vec<String>,
    /// Come back to the public URL, for a browser on another device
    #[arg(long)]
    public: bool,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let secret = args
        .client_secret_file
        .as_deref()
        .map(read_text)
        .transpose()?;
    let login = LogIn {
        name: args.name.clone(),
        from_afar: args.public,
        options: LoginOptions {
            client_id: args.client_id,
            client_secret: secret.map(|secret| secret.trim().to_owned()),
            scopes: args.scope,
        },
    };
    let page = session.perform(login).await?.url;
    output::note(format_args!(
        "Sign in at this link:\n\n  {page}\n\nIf the browser then can't open the page that it is sent to, paste that page's address here."
    ));
    if !args.no_open && std::io::stderr().is_terminal() {
        open_in_browser(&page);
    }
    let mut pasted = pasted_lines();
    loop {
        let landed = tokio::select! {
            Some(line) = pasted.recv() => Url::parse(line.trim()).ok(),
            () = tokio::time::sleep(LOOK_EVERY) => None,
        };
        let name = args.name.clone();
        match session.perform(AwaitLogin { name, landed }).await {
            Ok(None) => {}
            Ok(Some(provider)) => {
                return session.show(&provider, |provider| {
                    output::line("Signed in.\n");
                    show::details(provider);
                });
            }
            Err(error) if error.is::<Faults>() => output::error(&error),
            Err(error) => return Err(error),
        }
    }
}

fn pasted_lines() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut typed = std::io::stdin().lines().map_while(Result::ok);
        typed.try_for_each(|line| sender.blocking_send(line))
    });
    lines
}
