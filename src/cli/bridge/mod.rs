//! `bridge`: MCP on stdio for a local client, carried to the running instance's gate.
//!
//! It holds no authority of its own: each message goes through `/mcp` with the token of a named
//! grant, so profiles, limits, audit and revocation are those of any other client.

mod relay;

use std::{
    collections::HashMap,
    io::{self, BufRead, Read},
    sync::Arc,
};

use bytes::Bytes;
use clap::ValueEnum;
pub use relay::Relay;
use serde_json::Value;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinSet},
};

use super::{Exit, Session, output, success_if};
use crate::{mcp::MAX_REQUEST_BYTES, owner::connect::LocalClient};

/// Serve MCP on stdio to a local client
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  edgeward bridge --config cursor\n  edgeward bridge --name Cursor"
)]
pub struct Args {
    /// The client's name, under which you can see, limit and revoke it
    #[arg(long, default_value = "bridge")]
    name: String,
    /// Print ready-made settings for one client, or for all
    #[arg(long, value_name = "CLIENT", conflicts_with = "name")]
    config: Option<Option<LocalClient>>,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    match args.config {
        Some(client) => print_config(client, session),
        None => serve(Arc::new(Relay::new(session.clone(), args.name)?)).await,
    }
}

fn print_config(client: Option<LocalClient>, session: &Session) -> Exit {
    let program = std::env::current_exe()?;
    let clients = client
        .as_ref()
        .map_or(LocalClient::value_variants(), std::slice::from_ref);
    let recipes: Vec<_> = clients
        .iter()
        .map(|client| client.recipe(&program, &session.places))
        .collect();
    session.show(&recipes, |recipes| {
        for recipe in recipes {
            output::note(format_args!("# {}. {}:", recipe.client, recipe.place));
            output::line(format_args!("{}\n", recipe.text));
        }
    })
}

async fn serve(relay: Arc<Relay>) -> Exit {
    relay.announce().await;
    let (sender, mut lines) = mpsc::channel(1);
    std::thread::spawn(move || read_lines(&sender));
    let mut calls = JoinSet::new();
    let mut by_id: HashMap<String, AbortHandle> = HashMap::new();
    loop {
        let answer = tokio::select! {
            Some(line) = lines.recv() => {
                by_id.retain(|_, call| !call.is_finished());
                accept(line, &relay, &mut calls, &mut by_id)
            }
            Some(done) = calls.join_next() => done.ok().flatten(),
            else => break,
        };
        if answer.is_some_and(|answer| !output::raw_line(&answer)) {
            break;
        }
    }
    Ok(success_if(relay.has_connected()))
}

/// Until stdin ends. Of a line that is too long, only enough is kept to tell so.
fn read_lines(lines: &mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    loop {
        let (mut line, most) = (Vec::new(), MAX_REQUEST_BYTES as u64 + 1);
        (&mut stdin).take(most).read_until(b'\n', &mut line)?;
        if line.len() > MAX_REQUEST_BYTES && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
        }
        if line.is_empty() || lines.blocking_send(line).is_err() {
            return Ok(());
        }
    }
}

/// Starts relaying one line, or answers it at once.
fn accept(
    line: Vec<u8>,
    relay: &Arc<Relay>,
    calls: &mut JoinSet<Option<String>>,
    by_id: &mut HashMap<String, AbortHandle>,
) -> Option<String> {
    let refuse = |why: &str| Some(relay::error(&Value::Null, why));
    if line.len() > MAX_REQUEST_BYTES {
        return refuse("That message is over 16 MiB, which is the limit.");
    }
    let line = Bytes::from(line);
    let text = line
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&line)
        .trim_ascii();
    if text.is_empty() {
        return None;
    }
    let message: Value = match serde_json::from_slice(text) {
        Ok(message) => message,
        Err(error) => return refuse(&format!("That line is not JSON: {error}")),
    };
    if message["method"] == "notifications/cancelled" {
        // The gate keeps no session, so hanging up is how a call is cancelled.
        by_id
            .remove(&message["params"]["requestId"].to_string())?
            .abort();
    } else if message.is_array() || (message.get("id").is_some() && message.get("method").is_some())
    {
        let (id, relay) = (message["id"].to_string(), Arc::clone(relay));
        let text = line.slice_ref(text);
        let call = calls.spawn(async move { relay.answer(&message, text).await });
        by_id.insert(id, call);
    }
    None
}
