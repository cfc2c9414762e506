//! `call`: one tool call for a script or an editor, as a named client of the running instance.

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use edgeward_common::private;
use serde_json::{Map, Value, json};

use super::{Exit, Session, bridge::Relay, output, providers::typed::read_text, success_if};
use crate::owner::usage;

/// Call one tool from a script
#[derive(clap::Args)]
#[command(
    after_help = "edgeward must be running. Exits with 1 if the result is an error.\n\nExamples:\n  edgeward call overview\n  edgeward call read_text_file '{\"path\": \"notes.txt\", \"head\": 20}'\n  edgeward call write_file --arg path=notes.txt --file content=draft.txt --name editor"
)]
pub struct Args {
    tool: String,
    /// The arguments, as a JSON object; - reads it from stdin
    #[arg(value_name = "JSON")]
    arguments: Option<String>,
    /// One argument as text, which needs no JSON quoting
    #[arg(long, value_name = "NAME=TEXT")]
    arg: Vec<String>,
    /// One argument whose text is in a file; - reads stdin
    #[arg(long, value_name = "NAME=FILE")]
    file: Vec<String>,
    /// Save the result's image or audio in this new file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// The client's name, under which you can see, limit and revoke it
    #[arg(long, default_value = "call")]
    name: String,
}

impl Args {
    fn arguments(&self) -> anyhow::Result<Map<String, Value>> {
        let json = match self.arguments.as_deref() {
            None => "{}".to_owned(),
            Some("-") => read_text(Path::new("-"))?,
            Some(typed) => typed.to_owned(),
        };
        let mut arguments: Map<String, Value> = serde_json::from_str(&json).map_err(|error| {
            usage(format!(
                "the arguments are no JSON object ({error}); `--arg NAME=TEXT` needs no quoting"
            ))
        })?;
        let split = |typed| {
            str::split_once(typed, '=')
                .ok_or_else(|| usage("write --arg NAME=TEXT, and --file NAME=FILE"))
        };
        for typed in &self.arg {
            let (name, text) = split(typed)?;
            arguments.insert(name.to_owned(), text.into());
        }
        for typed in &self.file {
            let (name, file) = split(typed)?;
            arguments.insert(name.to_owned(), read_text(Path::new(file))?.into());
        }
        Ok(arguments)
    }
}

pub async fn run(args: Args, session: &Session) -> Exit {
    if let Some(file) = args
        .save
        .as_ref()
        .filter(|file| file.symlink_metadata().is_ok())
    {
        bail!(
            "{} exists, so nothing was called; name a new file",
            file.display()
        );
    }
    let params = json!({"name": args.tool, "arguments": args.arguments()?});
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    let relay = Relay::new(session.clone(), args.name)?;
    let answer = relay.answer(&message, message.to_string().into()).await;
    let answer: Value = serde_json::from_str(&answer.context("edgeward gave no answer")?)?;
    if let Some(why) = answer["error"]["message"].as_str() {
        bail!("{why}");
    }
    let (result, mut save) = (&answer["result"], args.save);
    let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
    let is_error = result["isError"] == true;
    for block in blocks {
        let text = block["text"]
            .as_str()
            .or(block["resource"]["text"].as_str());
        let data = block["data"]
            .as_str()
            .or(block["resource"]["blob"].as_str());
        if let Some(data) = data
            && let Some(file) = save.take()
        {
            let saved =
                private::replace(&std::path::absolute(&file)?, &BASE64_STANDARD.decode(data)?);
            saved.with_context(|| format!("can't write {}", file.display()))?;
        } else if session.json {
            continue;
        } else if let Some(text) = text.or(block["uri"].as_str()) {
            print(text, blocks.len() > 1);
        } else {
            output::note("[An image or other data is left out; --save FILE or --json gives it.]");
        }
    }
    if session.json {
        output::json(result)?;
    } else if let Some(structure) = result
        .get("structuredContent")
        .filter(|_| blocks.is_empty())
    {
        output::json(structure)?;
    }
    if save.is_some() && !is_error {
        bail!("the call succeeded, but its result has no image or other data to save");
    }
    Ok(success_if(!is_error))
}

/// A pipe gets a lone block byte for byte. A terminal gets nothing that could steer it.
fn print(text: &str, is_one_of_several: bool) {
    if std::io::stdout().is_terminal() {
        for line in text.lines() {
            let shown: String = line
                .chars()
                .map(|c| {
                    if c.is_control() && c != '\t' {
                        '\u{fffd}'
                    } else {
                        c
                    }
                })
                .collect();
            output::raw_line(&shown);
        }
    } else {
        let end = if is_one_of_several && !text.ends_with('\n') {
            "\n"
        } else {
            ""
        };
        let mut stdout = std::io::stdout();
        let _ = write!(stdout, "{text}{end}").and_then(|()| stdout.flush());
    }
}
