//! `status`, `pause` and `resume`.

use std::process::ExitCode;

use edgeward_common::finding::Finding;
use edgeward_ingress::{EdgeKind, EdgeReport, Phase, Source};

use super::{
    Exit, Session,
    output::{self, BOLD, DIM, WARN, clean},
    session::ask,
};
use crate::{
    health::report::{EdgeSummary, Report},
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

/// The edges that a launch would run, and why it would not start.
pub fn not_running(session: &Session) -> Report {
    let (settings, faults) = session.resolve_leniently();
    let config = &settings.start_config;
    let edges = settings.edge(config).with(&config.added_edges);
    let mut report = Report::of(edges.iter().map(EdgeSummary::not_running).collect());
    let lines = faults.iter().flat_map(|fault| fault.lines());
    report.add(lines.map(Finding::config_invalid));
    report
}

/// The edge, and which setting chose it.
pub fn edge_in_words(edge: &EdgeReport) -> String {
    let why = match edge.source {
        Source::Flag => "chosen by a flag",
        Source::Env => "chosen by PUBLIC_ORIGIN",
        Source::Saved => "the saved edge",
        Source::Default => "the default",
        Source::Added => "added",
    };
    format!("{}, {why}", edge.kind.title())
}

pub fn print_edges(first: &EdgeReport, added: &[EdgeReport]) {
    output::fields("Edge", [first].into_iter().chain(added).map(edge_in_words));
}

pub fn print_addresses(status: &Status) {
    let edges = &status.report.edges;
    for EdgeSummary { edge, state, .. } in edges {
        let state =
            (edges.len() > 1).then(|| format!(" ({}): {}", edge.kind, output::state(*state)));
        output::field("Edge", edge_in_words(edge) + &state.unwrap_or_default());
        let public = edge.origin.as_ref().filter(|origin| !origin.is_loopback());
        let note = match (public, edge.kind) {
            (None, _) if edges.len() > 1 => continue,
            (None, _) => " (not public)",
            (_, EdgeKind::Quick) => " (temporary: it changes whenever the tunnel restarts)",
            _ => "",
        };
        let url =
            (edge.origin.as_ref()).map_or(status.url.clone(), |origin| format!("{origin}/mcp"));
        output::field(
            "MCP URL",
            format_args!("{BOLD}{url}{BOLD:#}{DIM}{note}{DIM:#}"),
        );
    }
    if status.url != status.local_url || edges.len() > 1 {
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
        let others = match status.report.edges.len() {
            1 => {
                "Local clients work meanwhile. Other ways to a public URL: --quick or --tunnel (cloudflared), --acme, or PUBLIC_ORIGIN for your own proxy."
            }
            _ => {
                "Added edges run meanwhile. To do without Funnel, make one of them the first: `edgeward edge save`, with the flags that added it."
            }
        };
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
