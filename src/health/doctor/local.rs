//! The checks of this machine.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use edgeward_common::{
    finding::{Code, Finding, Severity},
    process::Command,
    text::printable,
};
use edgeward_ingress::{Inspection, Origin};

use super::{Checked, PATIENCE};
use crate::{
    access::policy::{LivePolicy, Policy},
    config::Settings,
    exec::{self, Confinement},
    platform::disk,
    providers::{Providers, view::Summary},
};

const RUNNING_VERSION: &str = env!("CARGO_PKG_VERSION");
const LOW_DISK_BYTES: u64 = 256 << 20;
const FULL_DISK_BYTES: u64 = 8 << 20;

pub fn files(settings: &Settings, live: &LivePolicy) -> [Checked; 5] {
    let (policy, file) = (live.current(), settings.places.config_file());
    let words = if file.exists() {
        file.display().to_string()
    } else {
        "no config.toml: the defaults".to_owned()
    };
    let fault = live
        .fault()
        .map(|fault| Finding::config_not_reloaded(&fault));
    [
        Checked::new("Config", words, fault),
        modes(settings, &policy),
        folders(settings, &policy),
        disk_space(&settings.places.state_dir),
        Checked::new(
            "Sandbox",
            Confinement::of(&policy.config).to_string(),
            exec::sandbox_finding(&policy.config),
        ),
    ]
}

/// Asks each one afresh. None when there are none.
pub async fn providers(providers: &Providers) -> Option<Checked> {
    providers.check().await;
    let all: Vec<Summary> = providers.all().iter().map(|one| one.summary()).collect();
    let states: Vec<String> = all.iter().map(Summary::to_string).collect();
    let findings = all.iter().flat_map(Summary::findings);
    (!all.is_empty()).then(|| Checked::new("Providers", states.join(", "), findings))
}

fn modes(settings: &Settings, policy: &Policy) -> Checked {
    let state_dir = &settings.places.state_dir;
    let mode = |path: &Path| disk::mode(&std::fs::metadata(path).ok()?);
    if mode(&settings.places.home).is_none() {
        return Checked::unchecked("File modes");
    }
    let inside = std::fs::read_dir(state_dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let private = [state_dir.clone()].into_iter().chain(inside).chain(
        policy
            .edges()
            .into_iter()
            .flat_map(|edge| edge.spec.secret_files()),
    );
    // Editors save config.toml readable by all, and its folder keeps others out.
    let forbidden = |path: &Path| {
        if path == settings.places.config_file() {
            0o002
        } else {
            0o077
        }
    };
    let open: Vec<PathBuf> = private
        .filter(|path| mode(path).is_some_and(|mode| mode & forbidden(path) != 0))
        .collect();
    let finding = open.first().map(|first| {
        let more = if open.len() > 1 {
            format!(" and {} more", open.len() - 1)
        } else {
            String::new()
        };
        let names: Vec<_> = open
            .iter()
            .take(8)
            .map(|path| path.to_string_lossy())
            .collect();
        Finding::new(
            Code::FileModeOpen,
            format!(
                "Other users of this machine have rights to {}{more}, which should be private.",
                first.display()
            ),
            format!(
                "Run: chmod go= {}",
                shlex::try_join(names.iter().map(AsRef::as_ref)).unwrap_or_default()
            ),
        )
    });
    Checked::new("File modes", "state and credentials are private", finding)
}

fn folders(settings: &Settings, policy: &Policy) -> Checked {
    let folders = policy.workspace.folders();
    // The default folder is made at the next start.
    let is_default = settings.roots.is_empty() && policy.config.folders.is_empty();
    let unavailable = folders.iter().filter(|folder| {
        !is_default && (!folder.available || std::fs::read_dir(&folder.path).is_err())
    });
    let words = match folders.as_slice() {
        [only] => only.path.display().to_string(),
        _ => format!("{} shared", folders.len()),
    };
    Checked::new(
        "Folders",
        words,
        unavailable.map(|folder| Finding::folder_unavailable(&folder.path)),
    )
}

fn disk_space(state_dir: &Path) -> Checked {
    let Some(free) = state_dir.ancestors().find_map(disk::free_bytes) else {
        return Checked::unchecked("Disk");
    };
    let amount = indicatif::HumanBytes(free);
    let finding = (free < LOW_DISK_BYTES).then(|| {
        let message = format!(
            "The disk of {} has {amount} free. When it is full, sign-ins and changes are refused.",
            state_dir.display()
        );
        Finding {
            severity: if free < FULL_DISK_BYTES {
                Severity::Error
            } else {
                Severity::Warning
            },
            ..Finding::new(Code::DiskLow, message, "Free some space.")
        }
    });
    let unwritable = disk::write_refusal(state_dir).map(|cause| {
        Finding::new(
            Code::StateUnwritable,
            format!(
                "The state folder {} can't be written: {cause}.",
                state_dir.display()
            ),
            "Check its owner, its mode and how its disk is mounted.",
        )
    });
    Checked::new("Disk", format!("{amount} free"), unwritable.or(finding))
}

/// None for an edge that runs no program and has nothing to report.
pub fn programs(inspection: &Inspection) -> Option<Checked> {
    let programs = inspection.programs.iter().map(|program| {
        format!(
            "{} {}",
            program.name,
            program.version.as_deref().unwrap_or("of unknown version")
        )
    });
    let words = programs.collect::<Vec<_>>().join(", ");
    let findings = inspection.findings.iter().cloned();
    (!words.is_empty() || !inspection.findings.is_empty())
        .then(|| Checked::new("Programs", words, findings))
}

pub async fn gate(origin: &Origin, paused: bool) -> Checked {
    let started = Instant::now();
    // The icon, since any other path would show up as a client's attempt.
    let fetch = async {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(PATIENCE)
            .build()?;
        client
            .get(format!("{origin}/favicon.ico"))
            .send()
            .await?
            .error_for_status()
    };
    let silent = fetch
        .await
        .err()
        .map(|_| gate_silent(&format!("its gate at {origin} does not answer")));
    let paused = paused.then(|| {
        Finding::new(
            Code::Paused,
            "edgeward is paused, so every tool call is refused.",
            "Run `edgeward resume`.",
        )
    });
    let mut checked = Checked::new("Gate", origin.as_str(), silent.into_iter().chain(paused));
    checked.check.ms = Some(started.elapsed().as_secs_f64() * 1_000.0);
    checked
}

pub fn gate_silent(why: &str) -> Finding {
    Finding::new(
        Code::GateUnreachable,
        format!("edgeward runs, but can't be checked: {why}."),
        "Restart edgeward. If that does not help, look for a firewall rule on loopback.",
    )
}

pub fn gate_not_running() -> Checked {
    let finding = Finding::new(
        Code::NotRunning,
        "edgeward is not running.",
        "Start it with `edgeward`.",
    );
    Checked::new("Gate", "", [finding])
}

/// Compares the running version with that of the command that asks, and of the file it was started from.
pub async fn version(own_exe: &Path, asked_by: Option<String>) -> Checked {
    let mut command = Command::new(own_exe);
    command.arg("--version").envs(std::env::vars_os());
    let output = command.capture(PATIENCE).await.ok();
    let on_disk =
        output.and_then(|output| Some(output.stdout.split_whitespace().nth(1)?.to_owned()));
    let finding = on_disk
        .into_iter()
        .chain(asked_by)
        .find(|version| version != RUNNING_VERSION)
        .map(|installed| {
            Finding::new(
                Code::VersionMismatch,
                format!(
                    "edgeward {RUNNING_VERSION} is running, but {} is installed.",
                    printable(&installed, 40)
                ),
                "Restart edgeward.",
            )
        });
    Checked::new(
        "Version",
        format!("{RUNNING_VERSION}, as installed"),
        finding,
    )
}
