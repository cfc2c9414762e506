//! `probe`, and the way that it and `doctor` draw a path.

use std::{process::ExitCode, time::Duration};

use anyhow::Context;
use edgeward_common::finding::Finding;
use edgeward_probes::{
    Depth, Diagnosis, Mark, ProbeSettings, Row, Stage, Step, Survey, SurveyReport, Target, Verdict,
    diagnose, observe,
};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use strum::IntoEnumIterator;
use tokio::time::MissedTickBehavior;

use super::{
    Exit, Session,
    output::{self, BAD, BOLD, DIM, GOOD, WARN, clean},
};
use crate::{
    config::{Faults, variables::Variable},
    health::report::SCHEMA,
    owner::usage,
    platform::runtime,
};

/// Test whether hosted chats can reach any MCP server
#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 if it is reachable, 1 if not, and 3 if the probe could not tell.\n\nExamples:\n  edgeward probe https://mcp.example.com/mcp\n  edgeward probe box.tail0.ts.net --count 100 --every 5s"
)]
pub struct Args {
    /// The MCP URL. With no path, /mcp is meant
    url: String,
    /// Probe N times, and show each address's failure rate and times
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: Option<u32>,
    /// The time from one probe's start to the next
    #[arg(long, value_name = "TIME", default_value = "100ms", requires = "count", value_parser = pace)]
    every: Duration,
}

fn pace(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(1)..=Duration::from_secs(3_600);
    let pace = humantime::parse_duration(text)
        .ok()
        .filter(|pace| allowed.contains(pace));
    pace.ok_or_else(|| "write a time from 1ms to 1h, with its unit, such as 5s".to_owned())
}

#[derive(Serialize)]
struct Versioned<T> {
    schema: u32,
    #[serde(flatten)]
    result: T,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let target = Target::parse(&args.url).map_err(|fault| usage(fault.to_string()))?;
    let settings = probe_settings(session)?;
    let schema = SCHEMA;
    let verdict = if let Some(count) = args.count {
        let result = &survey(&target, &settings, count, args.every).await?;
        session.show(&Versioned { schema, result }, |_| {
            print(&result.diagnosis, Some(result))
        })?;
        result.diagnosis.verdict
    } else {
        let result = &diagnose(&observe(&target, &settings, Depth::Full).await);
        session.show(&Versioned { schema, result }, |_| print(result, None))?;
        result.verdict
    };
    Ok(ExitCode::from(match verdict {
        Verdict::Reachable => 0,
        Verdict::Unreachable => 1,
        Verdict::Inconclusive => 3,
    }))
}

/// A fault in another variable does not count. One in a whole file does, since that file may name
/// the only resolvers to ask.
fn probe_settings(session: &Session) -> Result<ProbeSettings, Faults> {
    let (settings, mut faults) = session.resolve_leniently();
    let used = [Variable::ProbeResolvers, Variable::ProbeCaFile];
    for unused in Variable::iter().filter(|variable| !used.contains(variable)) {
        faults.retain(|fault| !fault.starts_with(unused.name()));
    }
    Faults(faults).or(settings.probe)
}

/// Ctrl+C ends it early, with the figures so far.
async fn survey(
    target: &Target,
    settings: &ProbeSettings,
    count: u32,
    every: Duration,
) -> anyhow::Result<SurveyReport> {
    let style = ProgressStyle::with_template("{bar:32} {pos}/{len}  {msg}  {eta} left")?;
    let bar = ProgressBar::new(count.into())
        .with_style(style)
        .with_message("0 failed");
    let mut survey = Survey::default();
    let mut ticks = tokio::time::interval(every);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let stop = runtime::stop_signal()?;
    let rounds = async {
        for _ in 0..count {
            ticks.tick().await;
            survey.add(&observe(target, settings, survey.depth()).await);
            bar.set_message(format!("{} failed", survey.failures()));
            bar.inc(1);
        }
    };
    tokio::select! {
        () = rounds => {}
        () = stop => {}
    }
    bar.finish_and_clear();
    survey
        .report()
        .context("stopped before the first probe had ended")
}

fn print(diagnosis: &Diagnosis, survey: Option<&SurveyReport>) {
    print_stages(&diagnosis.stages);
    if let Some(survey) = survey {
        output::line(format_args!(
            "\n{BOLD}{} probes{BOLD:#} {DIM}(times are p50 / p95 in ms){DIM:#}",
            survey.count
        ));
        let rows = [&survey.dns].into_iter().chain(&survey.addresses);
        output::table(
            ["", "Failed", "DNS", "TCP", "TLS", "HTTP", "Causes"],
            rows.map(cells),
        );
    }
    print_findings(&diagnosis.findings, &diagnosis.by_hand);
    let (style, word) = match diagnosis.verdict {
        Verdict::Reachable => (GOOD, "reachable"),
        Verdict::Unreachable => (BAD, "unreachable"),
        Verdict::Inconclusive => (WARN, "inconclusive"),
    };
    output::line(format_args!(
        "\n{BOLD}Verdict:{BOLD:#} {style}{word}{style:#}."
    ));
}

fn cells(row: &Row) -> [String; 7] {
    let spread = |step| {
        let spread = row.stages.get(&step);
        spread
            .map(|spread| format!("{:.1} / {:.1}", spread.p50_ms, spread.p95_ms))
            .unwrap_or_default()
    };
    let causes: Vec<_> = row
        .causes
        .iter()
        .map(|(code, count)| format!("{count} {}", code.as_str()))
        .collect();
    [
        row.address
            .map_or("Name".to_owned(), |address| address.to_string()),
        format!(
            "{}/{} ({:.1}%)",
            row.failures,
            row.tries,
            row.failure_rate * 100.0
        ),
        spread(Step::Dns),
        spread(Step::Tcp),
        spread(Step::Tls),
        spread(Step::Edge),
        causes.join(", "),
    ]
}

pub fn symbol(mark: Mark) -> String {
    let (style, symbol) = match mark {
        Mark::Passed => (GOOD, '✓'),
        Mark::Warned => (WARN, '!'),
        Mark::Failed => (BAD, '✗'),
        Mark::Unchecked => (DIM, '·'),
    };
    format!("{style}{symbol}{style:#}")
}

pub fn print_row(mark: Mark, name: &str, ms: Option<f64>, detail: &str) {
    let time = ms
        .map(|ms| format!("{ms:.0$} ms", usize::from(ms < 10.0)))
        .unwrap_or_default();
    let detail = if mark == Mark::Unchecked {
        "not checked".to_owned()
    } else {
        clean(detail)
    };
    output::line(format_args!(
        "  {} {:<11}{DIM}{time:>8}{DIM:#}  {detail}",
        symbol(mark),
        clean(name)
    ));
}

pub fn print_stages(stages: &[Stage]) {
    for stage in stages {
        print_row(stage.mark, &stage.step.to_string(), stage.ms, &stage.detail);
    }
}

pub fn print_findings(findings: &[Finding], by_hand: &[String]) {
    if !findings.is_empty() {
        output::line(format_args!("\n{BOLD}Findings{BOLD:#}"));
    }
    output::findings(findings);
    if !by_hand.is_empty() {
        output::line(format_args!("\n{BOLD}See it by hand{BOLD:#}"));
    }
    for command in by_hand {
        output::line(format_args!("  {}", clean(command)));
    }
}
