//! `bridge`: MCP on stdio for a local client, carried to the running instance's gate.
//!
//! It holds no authority of its own: each message goes through `/mcp` with the token of a named
//! grant, so profiles, limits, audit and revocation are those of any other client.

mod relay;

use std::{collections::HashMap, process::ExitCode, sync::Arc};

use futures::StreamExt;
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    task::{AbortHandle, JoinSet},
};
use tokio_util::codec::{FramedRead, LinesCodec};

use super::{Exit, Session, output};
use crate::{mcp::MAX_REQUEST_BYTES, owner::connect::LocalClient};
use relay::Relay;

/// Serve MCP on stdio to a local client, through the running instance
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
        .map_or(&LocalClient::ALL[..], std::slice::from_ref);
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
    let mut lines = FramedRead::new(
        tokio::io::stdin(),
        LinesCodec::new_with_max_length(MAX_REQUEST_BYTES),
    );
    let (mut stdout, mut calls) = (tokio::io::stdout(), JoinSet::new());
    let mut by_id: HashMap<String, AbortHandle> = HashMap::new();
    let (mut reading, mut after_fault) = (true, false);
    loop {
        let answer = tokio::select! {
            line = lines.next(), if reading => match line {
                Some(Ok(line)) => {
                    after_fault = false;
                    by_id.retain(|_, call| !call.is_finished());
                    accept(line, &relay, &mut calls, &mut by_id)
                }
                Some(Err(error)) => {
                    after_fault = true;
                    Some(relay::error(&Value::Null, &format!("That line is no MCP message of at most 16 MiB: {error}")))
                }
                // The reader pauses once after a bad line, and then goes on.
                None => {
                    reading = std::mem::take(&mut after_fault);
                    None
                }
            },
            Some(done) = calls.join_next() => done.ok().flatten(),
            else => break,
        };
        if let Some(answer) = answer {
            stdout.write_all(format!("{answer}\n").as_bytes()).await?;
            stdout.flush().await?;
        }
    }
    Ok(if relay.has_connected() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Starts relaying one line, or answers it at once.
fn accept(
    line: String,
    relay: &Arc<Relay>,
    calls: &mut JoinSet<Option<String>>,
    by_id: &mut HashMap<String, AbortHandle>,
) -> Option<String> {
    let text = line.trim_start_matches('\u{feff}').trim();
    if text.is_empty() {
        return None;
    }
    let message: Value = match serde_json::from_str(text) {
        Ok(message) => message,
        Err(error) => {
            return Some(relay::error(
                &Value::Null,
                &format!("That line is not JSON: {error}"),
            ));
        }
    };
    if message["method"] == "notifications/cancelled" {
        // The gate keeps no session, so hanging up is how a call is cancelled.
        by_id
            .remove(&message["params"]["requestId"].to_string())?
            .abort();
    } else if message.is_array() || (message.get("id").is_some() && message.get("method").is_some())
    {
        let (id, relay, text) = (
            message["id"].to_string(),
            Arc::clone(relay),
            text.to_owned(),
        );
        by_id.insert(
            id,
            calls.spawn(async move { relay.answer(&message, text.into()).await }),
        );
    }
    None
}
