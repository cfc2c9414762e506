//! `doctor`.

use std::time::Duration;

use edgeward_ingress::{EdgeKind, EdgeReport, Phase, State};
use edgeward_probes::{Mark, Stage};

use super::{
    Exit, Session,
    output::{self, BOLD, DIM, clean},
    probe::{print_findings, print_row, print_stages, symbol},
    session::ask,
    status, success_if,
};
use crate::{
    config::StartFlags,
    health::{
        attempts::{Attempt, Step},
        doctor::{self, Checkup},
    },
    owner::health::RunDoctor,
};

/// Just over the instance's own limits, so that a hung one still gets a verdict within 15 s.
const ANSWER_TIME: Duration = Duration::from_secs(14);
const CLIENTS_SHOWN: usize = 8;

pub async fn run(session: &Session) -> Exit {
    let checkup = examine(session).await?;
    session.show(&checkup, print)?;
    Ok(success_if(checkup.report.state.is_healthy()))
}

async fn examine(session: &Session) -> anyhow::Result<Checkup> {
    let Some(contact) = session.instance()? else {
        return match session.resolve(StartFlags::default()) {
            Ok((settings, config)) => doctor::of_saved_state(settings, config).await,
            Err(_) => Ok(Checkup::misconfigured(status::not_running(session))),
        };
    };
    let action = RunDoctor {
        asked_by: Some(env!("CARGO_PKG_VERSION").to_owned()),
    };
    let spinner = indicatif::ProgressBar::new_spinner().with_message("Checking…");
    spinner.enable_steady_tick(Duration::from_millis(120));
    let answer = tokio::time::timeout(ANSWER_TIME, ask(&contact, &action)).await;
    spinner.finish_and_clear();
    let why = match answer {
        Ok(Ok(checkup)) => return Ok(checkup),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("process {} does not answer", contact.pid),
    };
    Ok(Checkup::unanswered(status::not_running(session), &why))
}

fn print(checkup: &Checkup) {
    let report = &checkup.report;
    output::line(format_args!("{BOLD}This machine{BOLD:#}"));
    for check in &checkup.checks {
        print_row(check.mark, &check.name, check.ms, &check.detail);
    }
    let added = checkup.added_edges.iter().map(|edge| &edge.outside);
    let probes: Vec<_> = [&checkup.outside].into_iter().chain(added).collect();
    print_outside(&report.edge, &checkup.outside.stages);
    for (place, summary) in report.edges.iter().enumerate().skip(1) {
        print_outside(
            &summary.edge,
            probes.get(place).map_or(&[], |probe| &probe.stages),
        );
    }
    let working = report.working_edges();
    if (report.state.is_healthy() || !working.is_empty()) && !checkup.clients.is_empty() {
        output::line(format_args!("\n{BOLD}Recent clients{BOLD:#}"));
        checkup
            .clients
            .iter()
            .take(CLIENTS_SHOWN)
            .for_each(print_attempt);
    }
    let by_hand: Vec<_> = probes
        .iter()
        .flat_map(|probe| probe.by_hand.clone())
        .collect();
    print_findings(&report.findings, &by_hand);
    let still_open = format!(" Clients still get in through: {}.", working.join(", "));
    let meaning = match report.state {
        State::Ready if probes.iter().all(|probe| probe.stages.is_empty()) => {
            " No client has called a tool yet."
        }
        State::Ready => " Clients can reach this machine; none has called a tool yet.",
        State::Verified => " A client's tool call has worked.",
        _ if !working.is_empty() => &still_open,
        _ => "",
    };
    output::line(format_args!(
        "\n{BOLD}State:{BOLD:#} {}.{meaning}",
        output::state(report.state)
    ));
}

fn print_outside(edge: &EdgeReport, stages: &[Stage]) {
    output::line(format_args!(
        "\n{BOLD}From outside{BOLD:#} {DIM}({}){DIM:#}",
        status::edge_in_words(edge)
    ));
    print_stages(stages);
    if stages.is_empty() {
        let why = match (edge.kind, edge.phase) {
            (EdgeKind::Local | EdgeKind::OpenAi, _) => "this edge has no public URL",
            (_, Phase::Up) => "the name is brand new, and an early lookup would delay it",
            _ => "the edge is not up",
        };
        output::line(format_args!(
            "  {} Not probed: {why}.",
            symbol(Mark::Unchecked)
        ));
    }
}

fn print_attempt(attempt: &Attempt) {
    let steps = [
        (Step::Discovery, "discovery"),
        (Step::Registration, "registration"),
        (Step::Consent, "consent"),
        (Step::Token, "token"),
        (Step::FirstCall, "first call"),
    ];
    let steps = steps.map(|(step, name)| {
        let mark = match &attempt.refusal {
            Some(refusal) if refusal.step == step => Mark::Failed,
            _ if step <= attempt.reached => Mark::Passed,
            _ => Mark::Unchecked,
        };
        format!("{} {name}", symbol(mark))
    });
    output::line(format_args!(
        "  {} {DIM}at {}{DIM:#}",
        clean(&attempt.client),
        output::time(attempt.at)
    ));
    output::line(format_args!("    {}", steps.join("  ")));
    if let Some(refusal) = &attempt.refusal {
        output::line(format_args!("    Refused: {}", clean(&refusal.reason)));
    }
}
