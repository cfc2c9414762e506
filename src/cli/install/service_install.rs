//! `service install`.

use std::path::{Path, PathBuf};

use anyhow::Context;
use edgeward_common::finding::MACOS_FOLDER_ACCESS;
use edgeward_ingress::{EdgeFlags, EdgeKind, EdgeSpec, openai_key_of_environment};
use secrecy::ExposeSecret;
use serde::Serialize;

use super::{
    Exit, Session, WaitFlag, refuse_foreground,
    service::{Scope, ServiceReport},
    success_if,
};
use crate::{
    cli::output::{self, clean},
    config::{Config, Places, SavedFolder, StartFlags, expand_home},
    install::{
        VERSION, binary,
        last_start::StartOverrides,
        runner::{Running, Step},
        service::{Service, withheld_proxy_variable},
    },
    owner::install::{KeepForService, Kept},
    platform::service::{Definition, account},
};

/// Install and start the service, with the edge, folders and PATH of the last run in the foreground
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  edgeward service install\n  sudo edgeward service install --system --root /srv/notes --acme --origin https://mcp.example.com"
)]
pub struct Args {
    #[command(flatten)]
    scope: Scope,
    /// Share this folder, instead of the last run's; repeat it for more
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    #[command(flatten)]
    wait: WaitFlag,
    #[command(flatten)]
    edge: EdgeFlags,
}

#[derive(Serialize)]
struct Installed {
    #[serde(flatten)]
    report: ServiceReport,
    #[serde(flatten)]
    kept: Kept,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let service = args.scope.service(session)?;
    let runner = &service.runner;
    let source = Session {
        places: foreground_places(&service, session),
        ..session.clone()
    };
    let (settings, config) = source.resolve(StartFlags {
        edge: args.edge,
        roots: args.roots,
        ..StartFlags::default()
    })?;
    refuse_foreground(Running::on(&source.places.state_dir)?)?;
    service.manager.reach()?;

    // After its first install, the system service's settings are its own.
    let inherits = !(runner.of_system && service.is_installed());
    let mut given = StartOverrides::of(&settings, &config);
    if inherits {
        let mut last = StartOverrides::of_last_start(&source.places.state_dir, &config);
        if last.path.is_empty() {
            last.path = installed_path(&service, &given.path);
        }
        given = given.over(last);
    }
    let environment = service.environment(&given.path)?;
    let saved = (runner.of_system && inherits).then_some(config);
    let keep = to_keep(given, saved, &source.places, runner.of_system)?;

    let (program, mut changed) = place_program(&service)?;
    let mut definition = Definition {
        program: program.clone(),
        environment,
        low_ports: false,
    };
    // What can't be written in a unit is refused before anything is saved.
    service.manager.render(&definition)?;
    let kept: Kept = runner
        .step_with(&program, Step::Keep, &serde_json::to_vec(&keep)?)
        .await?;
    definition.low_ports = kept.edges.iter().any(|edge| edge.kind == EdgeKind::Acme);
    changed |= service.define(&definition)? | kept.changed;
    service.manager.outlive_login();

    if let Some(name) = withheld_proxy_variable() {
        output::note(format_args!(
            "{name} holds a password, and anybody can read a service's definition, so the service does not get it. Use a proxy on this machine that adds the password."
        ));
    }
    let is_guarded = |folder: &&PathBuf| macos_guards(folder, &source.places.home);
    let mut folders = kept.folders.iter().map(|folder| &folder.path);
    if cfg!(target_os = "macos")
        && let Some(folder) = folders.find(is_guarded)
    {
        let folder = clean(folder.display());
        output::note(format_args!(
            "macOS guards files in {folder}. {MACOS_FOLDER_ACCESS}"
        ));
    }
    output::note("Waiting for the service to be ready…");
    let running = runner.health(&program).await;
    let health = if !changed && running.is_some_and(|running| running.version == VERSION) {
        service.settle(&program, None, args.wait.time()).await
    } else {
        // launchd reads a definition only when it loads it.
        service.stop(&program).await?;
        service.restart(&program, args.wait.time()).await
    };
    let health = health.context("it is installed, and is started again every few seconds, but")?;
    let installed = Installed {
        report: ServiceReport::of(&service, Some(health)),
        kept,
    };
    session.show(&installed, |installed| print(installed, runner.of_system))?;
    Ok(success_if(installed.report.is_healthy()))
}

/// Whether the folder is, holds or lies in one that macOS opens only to programs that were allowed.
fn macos_guards(folder: &Path, home: &Path) -> bool {
    let guarded = [
        "Desktop",
        "Documents",
        "Downloads",
        "Library/CloudStorage",
        "Library/Mobile Documents",
        "/Volumes",
    ];
    (guarded.iter().map(|name| home.join(name)))
        .any(|guarded| folder.starts_with(&guarded) || guarded.starts_with(folder))
}

/// Under sudo, the run in the foreground was that of the person who typed it.
fn foreground_places(service: &Service, session: &Session) -> Places {
    let is_theirs = service.runner.of_system && session.places.has_default_state_dir();
    let home = is_theirs.then(account::home_of_sudo_user).flatten();
    home.map_or_else(|| session.places.clone(), Places::default_for)
}

/// The `PATH` that the service has, unless `current` has folders to add.
fn installed_path(service: &Service, current: &[PathBuf]) -> Vec<PathBuf> {
    let recorded = service.recorded();
    let path = recorded.and_then(|mut definition| definition.environment.remove("PATH"));
    let path: Vec<PathBuf> = path.iter().flat_map(std::env::split_paths).collect();
    if current.iter().all(|folder| path.contains(folder)) {
        path
    } else {
        Vec::new()
    }
}

/// `saved` is the caller's `config.toml`, where the service has another.
fn to_keep(
    given: StartOverrides,
    saved: Option<Config>,
    places: &Places,
    as_other_account: bool,
) -> anyhow::Result<KeepForService> {
    let saved = saved.unwrap_or_default();
    let given_edge = given.edge.map(|edge| edge.value);
    let is_kept_local = given_edge == Some(EdgeSpec::Local);
    let edge = given_edge.or(saved.edge);
    let launched = given.roots.into_iter().map(|path| SavedFolder {
        path,
        read_only: false,
        until_writable: false,
    });
    let saved_folders = saved.folders.into_iter().map(|folder| SavedFolder {
        path: expand_home(&folder.path, &places.home),
        ..folder
    });
    let secret_of = |edge: &EdgeSpec| match (edge, edge.secret_files().pop()) {
        (EdgeSpec::OpenAi { key_file: None, .. }, _) => api_key().map(Some),
        (_, Some(file)) if as_other_account => (std::fs::read(&file).map(Some))
            .with_context(|| format!("can't read {}", file.display())),
        _ => Ok(None),
    };
    let secret = edge.as_ref().map(secret_of).transpose()?.flatten();
    let first = edge.as_ref().unwrap_or(&EdgeSpec::Funnel);
    let added_edges = (saved.added_edges.iter())
        .filter(|added| !is_kept_local && !added.clashes_with(first))
        .map(|added| Ok((added.clone(), secret_of(added)?)))
        .collect::<anyhow::Result<_>>()?;
    let variables = given.variables.into_iter();
    Ok(KeepForService {
        edge,
        secret,
        added_edges,
        folders: launched.chain(saved_folders).collect(),
        variables: variables.map(|(name, given)| (name, given.value)).collect(),
    })
}

fn api_key() -> anyhow::Result<Vec<u8>> {
    let key = openai_key_of_environment().context(
        "the service needs OpenAI's API key; set CONTROL_PLANE_API_KEY, or give --openai-tunnel ID --openai-key-file FILE",
    )?;
    Ok(key.expose_secret().into())
}

/// The binary that the service is to run, and whether it has just been put there.
fn place_program(service: &Service) -> anyhow::Result<(PathBuf, bool)> {
    let own = binary::own_path()?;
    if !service.runner.of_system {
        return Ok((own, false));
    }
    account::create()?;
    let program = Path::new(account::PROGRAM);
    let is_new = !binary::have_same_bytes(&own, program);
    if is_new {
        binary::copy(&own, program)?;
    }
    Ok((program.to_owned(), is_new))
}

fn print(installed: &Installed, of_system: bool) {
    let Installed { report, kept } = installed;
    output::line(if report.is_healthy() {
        "The service is installed and ready."
    } else {
        "The service is installed and running, but clients can't reach it yet. It keeps trying."
    });
    output::fields("Edge", kept.edges.iter().map(|edge| edge.kind.title()));
    let folders = kept.folders.iter().map(|one| clean(one.path.display()));
    output::fields("Folders", folders);
    report.print();
    if kept.edges.iter().any(|edge| edge.kind == EdgeKind::Quick) {
        output::line(
            "A quick tunnel gets a new URL at every start, and clients must then connect again. Pick a lasting edge with `edgeward edge save`.",
        );
    }
    if of_system {
        output::line(format_args!(
            "It has a passphrase and clients of its own. Run commands as its account: sudo -u {} -H {} credentials",
            account::NAME,
            account::PROGRAM
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macos_guards_some_folders_and_what_holds_them() {
        let home = Path::new("/Users/me");
        let folders = ["Documents/notes", "", "/Volumes/usb", "code", "Documents2"];
        assert_eq!(
            folders.map(|folder| macos_guards(&home.join(folder), home)),
            [true, true, true, false, false]
        );
    }
}
