//! `providers import`: adds each server of a file, and says what became of it.

use std::path::Path;

use futures::StreamExt;
use serde::Serialize;

use super::{show, typed};
use crate::{
    cli::{
        Exit, Session,
        output::{self, BAD, DIM, GOOD, clean},
        success_if,
    },
    config::providers::ProviderName,
    owner::{
        providers::{AddProvider, ListProviders},
        usage,
    },
    providers::import::{self, Found, Surroundings},
};

const AT_ONCE: usize = 4;

#[derive(Serialize)]
struct Imported {
    /// Its name in the file.
    server: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
enum Outcome {
    Added {
        name: String,
        tools: usize,
        flagged: Vec<String>,
    },
    Skipped {
        why: String,
    },
    Failed {
        why: String,
    },
}

pub async fn run(file: &Path, project: Option<&Path>, only: &[String], session: &Session) -> Exit {
    let text = typed::read_text(file)?;
    let whole_path = std::path::absolute(file)?;
    let mut folders = whole_path.ancestors().skip(1);
    let workspace =
        folders.find(|folder| !folder.ends_with(".vscode") && !folder.ends_with(".cursor"));
    let project = project.map(|folder| session.places.absolute(folder));
    let workspace = project.as_deref().or(workspace).unwrap_or(&whole_path);
    let around = Surroundings {
        home: &session.places.home,
        workspace,
        variable: &|name| std::env::var(name).ok(),
    };
    let mut servers = import::read(&text, project.as_deref(), &around)
        .map_err(|fault| usage(format!("can't import {}: {fault}", file.display())))?;
    if let Some(unknown) = only
        .iter()
        .find(|wanted| !servers.iter().any(|(name, _)| name == *wanted))
    {
        let names: Vec<&str> = servers.iter().map(|(name, _)| name.as_str()).collect();
        return Err(usage(format!(
            "{} has no server `{unknown}`; it has {}",
            file.display(),
            names.join(", ")
        )));
    }
    servers.retain(|(name, _)| only.is_empty() || only.contains(name));

    let known = session
        .perform(ListProviders { fresh: false })
        .await?
        .providers;
    let known: &Vec<_> = &known.into_iter().map(|known| known.summary.name).collect();
    let imports = servers.into_iter().map(|(server, found)| async move {
        let outcome = add(&server, found, known, workspace, session).await;
        let outcome = outcome.unwrap_or_else(|fault| Outcome::Failed {
            why: format!("{fault:#}"),
        });
        Imported { server, outcome }
    });
    let imports = futures::stream::iter(imports).buffered(AT_ONCE);
    let imported: Vec<_> = imports
        .inspect(|imported| {
            if !session.json {
                print(imported)
            }
        })
        .collect()
        .await;
    session.show(&serde_json::json!({"servers": imported}), |_| {})?;
    let failed = imported
        .iter()
        .any(|imported| matches!(imported.outcome, Outcome::Failed { .. }));
    Ok(success_if(!failed))
}

async fn add(
    server: &str,
    found: Found,
    known: &[String],
    workspace: &Path,
    session: &Session,
) -> anyhow::Result<Outcome> {
    let server_as_found = match found {
        Found::Skipped(why) => return Ok(Outcome::Skipped { why }),
        Found::Faulty(fault) => Err(fault),
        Found::Server(server) => Ok(server),
    };
    let name = ProviderName::nearest(server)
        .map_err(anyhow::Error::msg)?
        .to_string();
    if known.contains(&name) {
        return Ok(Outcome::Skipped {
            why: format!("there already is a provider {name}"),
        });
    }
    let server = server_as_found?;
    let mut provider = AddProvider {
        name: name.clone(),
        command: server.command,
        cwd: server.cwd,
        url: server.url,
        secrets: server.secrets,
        ..AddProvider::default()
    };
    typed::anchor(&mut provider, workspace, &session.places.home);
    let added = session.perform(provider).await?;
    Ok(Outcome::Added {
        name,
        tools: added.summary.served,
        flagged: show::flagged(&added),
    })
}

fn print(Imported { server, outcome }: &Imported) {
    let (style, mark, text) = match outcome {
        Outcome::Added { name, tools, .. } => {
            (GOOD, '✓', format!("added as {name}; tools pinned: {tools}"))
        }
        Outcome::Skipped { why } => (DIM, '-', format!("skipped, because {why}")),
        Outcome::Failed { why } => (BAD, '✗', why.clone()),
    };
    let lines: Vec<String> = text.lines().map(clean).collect();
    output::line(format_args!(
        "{style}{mark}{style:#} {}: {}",
        clean(server),
        lines.join("\n    ")
    ));
    if let Outcome::Added { flagged, .. } = outcome {
        show::warn_of(flagged);
    }
}
