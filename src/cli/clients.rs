//! `clients` and `token`.

use std::{io::IsTerminal, path::PathBuf};

use super::{Exit, Session, client_documents as documents, output};
use crate::{
    access::permit::Profile,
    owner::{
        clients::{Change, ChangeClient, Changed, Client, ListClients},
        settings::widening::Preview,
        tokens::CreateToken,
    },
};

/// Make bearer tokens for clients that can't sign in
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward token create laptop")]
pub enum TokenCommand {
    /// Print a new bearer token, once
    #[command(
        after_help = "Example:\n  edgeward token create nightly --profile observe --expires 30d"
    )]
    Create {
        /// Shown in the audit and in `clients list`
        name: String,
        #[arg(long, value_enum, default_value_t)]
        profile: Profile,
        /// How long it lasts, such as 30d or 12h [default: never]
        #[arg(long, value_name = "TIME")]
        expires: Option<String>,
        /// A browser extension's, such as chrome-extension://ID. The token then works only from there
        #[arg(long)]
        origin: Option<String>,
    },
}

/// List, limit and revoke clients
#[derive(clap::Subcommand)]
#[command(
    after_help = "Example:\n  edgeward clients list\n\nAn ID may also be a name. That means all clients with it, unless the change gives one of them more."
)]
pub enum Command {
    /// List them, with profile and last use
    #[command(after_help = "Example:\n  edgeward clients list --json")]
    List,
    /// End one, or all with a name, with their tokens and running tasks
    #[command(after_help = "Example:\n  edgeward clients revoke grant-kvwmzrte")]
    Revoke { id: String },
    /// Change what one may do
    #[command(after_help = "Example:\n  edgeward clients profile Claude observe")]
    Profile { id: String, profile: Profile },
    /// Limit one to some folders; with none, remove the limit
    #[command(after_help = "Example:\n  edgeward clients folders Claude ~/projects/site")]
    Folders { id: String, dirs: Vec<PathBuf> },
    /// Make one end after a time, or never
    #[command(after_help = "Example:\n  edgeward clients expire nightly 30d")]
    Expire { id: String, time: String },
    /// Let a revoked bridge client in again
    #[command(after_help = "Example:\n  edgeward clients restore Cursor")]
    Restore { id: String },
    #[command(subcommand)]
    Documents(documents::Command),
}

pub async fn token(command: TokenCommand, session: &Session) -> Exit {
    let TokenCommand::Create {
        name,
        profile,
        expires,
        origin,
    } = command;
    session.show(&session.perform(CreateToken { name, profile, expires, origin }).await?, |new| {
        output::line(&new.token);
        let id = &new.grant.id;
        output::note(format_args!("It is shown only now. Send it as `Authorization: Bearer …`; end it with `edgeward clients revoke {id}`."));
    })
}

pub async fn run(command: Command, session: &Session) -> Exit {
    let (id, change) = match command {
        Command::List => {
            return session.show(&session.perform(ListClients {}).await?, |list| {
                match list.clients.as_slice() {
                    [] => drop(output::line("No client is connected yet.")),
                    clients => print(clients),
                }
            });
        }
        Command::Documents(command) => return documents::run(command, session).await,
        Command::Revoke { id } => (id, Change::Revoke),
        Command::Restore { id } => (id, Change::Restore),
        Command::Profile { id, profile } => (id, Change::Profile(profile)),
        Command::Expire { id, time } => (id, Change::Expires(time)),
        Command::Folders { id, dirs } => {
            let dirs = dirs.iter().map(|dir| session.places.absolute(dir));
            (id, Change::Folders(dirs.collect()))
        }
    };
    let change = ChangeClient { id, change };
    if matches!(change.change, Change::Folders(_)) {
        // Lifting the limit is all that this form is for, so a script is only told.
        let is_script = !std::io::stdin().is_terminal();
        output::confirm(
            session.perform(Preview::Client(change.clone())).await?,
            is_script,
        )?;
    }
    session.show(&session.perform(change).await?, print_changed)
}

fn print_changed(Changed { client, also }: &Changed) {
    print(also.iter().chain([client]));
    let is_unchanged = |id: &&String| also.iter().all(|changed| changed.grant.id != **id);
    let unchanged: Vec<&str> = client
        .twins
        .iter()
        .filter(is_unchanged)
        .map(String::as_str)
        .collect();
    if !unchanged.is_empty() {
        output::line(output::clean(format_args!(
            "{} still works as before through {}. Give the name instead of an id to mean them all.",
            client.grant.name,
            unchanged.join(", ")
        )));
    }
}

fn print<'a>(clients: impl IntoIterator<Item = &'a Client>) {
    let rows = clients.into_iter().map(|Client { grant, state, .. }| {
        let folders: Vec<String> = grant
            .folders
            .iter()
            .map(|folder| folder.display().to_string())
            .collect();
        [
            grant.id.clone(),
            grant.name.clone(),
            match &grant.extension {
                Some(origin) => format!("{} for {origin}", grant.kind),
                None => grant.kind.to_string(),
            },
            grant.profile.to_string(),
            state.to_string(),
            output::time(grant.created),
            grant.last_used.map_or("never".to_owned(), output::time),
            grant.expires.map_or("never".to_owned(), output::time),
            if folders.is_empty() {
                "all".to_owned()
            } else {
                folders.join(", ")
            },
        ]
    });
    output::table(
        [
            "ID", "NAME", "KIND", "PROFILE", "STATE", "SINCE", "LAST USE", "EXPIRES", "FOLDERS",
        ],
        rows,
    );
}
