//! `devices`.

use anyhow::ensure;

use super::{Exit, Session, output};
use crate::owner::devices::{Devices, Invite, ListDevices, RemoveDevice};

/// Manage passkeys and signed-in browsers
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  edgeward devices list")]
pub enum Command {
    /// List them
    #[command(after_help = "Example:\n  edgeward devices list --json")]
    List,
    /// Show a QR code that signs your phone in and makes a passkey on it
    #[command(after_help = "Example:\n  edgeward devices add")]
    Add,
    /// Sign a browser out, or remove a passkey with the browsers that it signed in
    #[command(after_help = "Example:\n  edgeward devices remove passkey-kvwmzrte")]
    Remove { id: String },
}

pub async fn run(command: Command, session: &Session) -> Exit {
    match command {
        Command::List => session.show(&session.perform(ListDevices {}).await?, print),
        Command::Add => session.show(&session.perform(Invite {}).await?, |link| {
            output::qr_link(&link.url);
            output::note("Open it on your phone, and show it to nobody: it signs in as you. It works once, within 10 minutes.");
        }),
        Command::Remove { id } => {
            let known = session.perform(ListDevices {}).await?.devices;
            ensure!(
                known.iter().any(|device| device.id == id),
                "no device has the id {id}; `edgeward devices list` shows them"
            );
            session.show(&session.perform(RemoveDevice { id }).await?, print)
        }
    }
}

fn print(Devices { devices, door_open }: &Devices) {
    if devices.is_empty() {
        output::line("No passkey or browser. `edgeward devices add` sets up your phone.");
    } else {
        let rows = devices.iter().map(|device| {
            [
                device.id.clone(),
                device.name.clone(),
                device.origin.to_string(),
                output::time(device.created),
                output::time(device.last_used),
            ]
        });
        output::table(["ID", "Name", "Works at", "Added", "Last used"], rows);
    }
    if !door_open {
        output::note("The panel is not served on the gate, since `panel.remote` is false.");
    }
}
