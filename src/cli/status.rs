//! `status`, `pause` and `resume`.

use std::process::ExitCode;

use edgeward_common::finding::Finding;
use edgeward_ingress::{EdgeKind, EdgeReport, Phase, Source, State};

use super::{
    Exit, Session,
    output::{self, BOLD, DIM, WARN, clean},
    session::ask,
};
use crate::{
    health::report::Report,
    owner::status::{GetStatus, SetPaused, Status},
};

pub async fn run(session: &Session) -> Exit {
    let Some(contact) = session.instance()? else {
        session.show(&not_running(session), |report| {
            output::line("edgeward is not running. Start it with `edgeward`.");
            output::findings(&report.findings);
        })?;
        return Ok(ExitCode::FAILURE);
    };
    session.show(&ask(&contact, &GetStatus {}).await?, |status| {
        let paused = if status.paused {
            format!(", {WARN}paused{WARN:#}")
        } else {
            String::new()
        };
        output::line(format_args!(
            "{BOLD}edgeward {}{BOLD:#}: {}{paused}",
            status.version,
            output::state(status.report.state)
        ));
        print_addresses(status);
        output::field("Clients", status.clients);
        output::fields("Providers", &status.providers);
        output::field("Confinement", clean(&status.confinement));
        let (since, pid) = (output::time(status.started), status.pid);
        output::field("Running", format_args!("since {since}, as process {pid}"));
        print_advice(status);
    })
}

/// The edge that a launch would pick, and why it would not start.
pub fn not_running(session: &Session) -> Report {
    let (settings, faults) = session.resolve_leniently();
    let choice = settings.edge(&settings.start_config);
    let lines = faults.iter().flat_map(|fault| fault.lines());
    let findings = lines.map(Finding::config_invalid).collect();
    Report::new(
        State::NotConfigured,
        EdgeReport::not_running(&choice),
        findings,
    )
}

/// The edge, and which setting chose it.
pub fn edge_in_words(edge: &EdgeReport) -> String {
    let why = match edge.source {
        Source::Flag => "chosen by a flag",
        Source::Env => "chosen by PUBLIC_ORIGIN",
        Source::Saved => "the saved edge",
        Source::Default => "the default",
    };
    format!("{}, {why}", edge.kind.title())
}

pub fn print_addresses(status: &Status) {
    let edge = &status.report.edge;
    output::field("Edge", edge_in_words(edge));
    let note = match edge.kind {
        _ if status.url == status.local_url => " (not public)",
        EdgeKind::Quick => " (temporary: it changes whenever the tunnel restarts)",
        _ => "",
    };
    output::field(
        "MCP URL",
        format_args!("{BOLD}{}{BOLD:#}{DIM}{note}{DIM:#}", status.url),
    );
    if status.url != status.local_url {
        output::field("Local URL", &status.local_url);
    }
    let folders = status.folders.iter().map(|folder| {
        let note = if folder.read_only { " (read-only)" } else { "" };
        clean(folder.path.display()) + note
    });
    output::fields("Folders", folders);
}

pub fn print_advice(status: &Status) {
    let Report { findings, edge, .. } = &status.report;
    if !findings.is_empty() {
        output::line("");
    }
    for finding in findings {
        output::finding(finding, finding.remedy != status.next_step);
    }
    output::line(format_args!(
        "\n{BOLD}Next:{BOLD:#} {}",
        output::wrapped(&status.next_step, 6)
    ));
    if edge.source == Source::Default && edge.phase == Phase::Blocked {
        let others = "Local clients work meanwhile. Other ways to a public URL: --quick or --tunnel (cloudflared), --acme, or PUBLIC_ORIGIN for your own proxy.";
        output::line(format_args!(
            "      {DIM}{}{DIM:#}",
            output::wrapped(others, 6)
        ));
    }
}

pub async fn set_paused(paused: bool, session: &Session) -> Exit {
    session.show(&session.perform(SetPaused { paused }).await?, |_| {
        output::line(if paused {
            "Paused: running tasks are ended, and every tool call is refused until `edgeward resume`."
        } else {
            "Resumed: tool calls are allowed."
        });
    })
}
