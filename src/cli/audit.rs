//! `audit`: filter, follow and export.

use std::{process::ExitCode, time::Duration};

use jiff::Timestamp;

use super::{
    Exit, Session,
    output::{self, BAD, DIM, WARN, clean},
};
use crate::{
    audit::{Entry, Filter, Kind, Outcome, Row},
    owner::activity::ReadAudit,
};

const FOLLOW_POLL: Duration = Duration::from_millis(500);

/// Show the log of calls, sign-ins and changes
#[derive(clap::Args)]
#[command(
    after_help = "With --json it prints JSON Lines.\n\nExamples:\n  edgeward audit --follow\n  edgeward audit --client Claude --outcome refused --since 2h\n  edgeward audit --all --json > audit.jsonl"
)]
pub struct Args {
    /// Only this grant, or clients with this in their name
    #[arg(long)]
    client: Option<String>,
    /// Only this tool or owner action
    #[arg(long, alias = "action")]
    tool: Option<String>,
    /// Only rows with this in their path, command, tool or client
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    #[arg(long)]
    kind: Option<Kind>,
    #[arg(long)]
    outcome: Option<Outcome>,
    /// Only results that held text addressed to the model
    #[arg(long)]
    flagged: bool,
    /// Only this far back, such as 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// The newest N rows, up to 5000
    #[arg(long, short = 'n', value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(0..=Filter::PAGE as i64))]
    limit: u32,
    /// Every row that matches
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Keep printing rows as they come
    #[arg(long, short)]
    follow: bool,
}

pub async fn run(args: Args, session: &Session) -> Exit {
    let mut filter = Filter {
        kind: args.kind,
        outcome: args.outcome,
        client: args.client,
        action: args.tool,
        text: args.search,
        since: args.since.map(|since| {
            Timestamp::now()
                .checked_sub(since)
                .unwrap_or(Timestamp::MIN)
        }),
        flagged: args.flagged,
        after: args.all.then_some(0),
        limit: Some(if args.all { Filter::PAGE } else { args.limit }),
        ..Filter::default()
    };
    let newest = if args.follow {
        newest_id(session).await?
    } else {
        0
    };
    let mut running = Vec::new();
    loop {
        let rows = session.perform(ReadAudit(filter.clone())).await?;
        if !rows.iter().all(|row| print(row, session.json)) {
            return Ok(ExitCode::SUCCESS);
        }
        running.extend(rows.iter().filter(|row| is_running(row)).map(|row| row.id));
        filter.after = rows.last().map(|row| row.id).or(filter.after);
        if !args.all || rows.len() < Filter::PAGE as usize {
            break;
        }
    }
    if args.follow {
        filter.after = filter.after.max(Some(newest));
        follow(filter, running, session).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn newest_id(session: &Session) -> anyhow::Result<i64> {
    let last = Filter {
        limit: Some(1),
        ..Filter::default()
    };
    let rows = session.perform(ReadAudit(last)).await?;
    Ok(rows.last().map_or(0, |row| row.id))
}

/// Prints new rows until stdout is closed. One that is `running` is looked at again until it ends.
async fn follow(
    mut filter: Filter,
    mut running: Vec<i64>,
    session: &Session,
) -> anyhow::Result<()> {
    // These two are known only when a call ends, by which time later rows may have gone by.
    let (outcome, flagged) = (filter.outcome.take(), std::mem::take(&mut filter.flagged));
    let is_wanted = |Row { entry, .. }: &&Row| {
        outcome.is_none_or(|outcome| entry.outcome == outcome) && (entry.flagged || !flagged)
    };
    filter.limit = Some(Filter::PAGE);
    loop {
        let again = Filter {
            ids: Some(running.clone()),
            limit: filter.limit,
            ..Filter::default()
        };
        let mut ended = session.perform(ReadAudit(again)).await?;
        ended.retain(|row| !is_running(row));
        running.retain(|id| ended.iter().all(|row| row.id != *id));

        let newest = newest_id(session).await?;
        let new = session.perform(ReadAudit(filter.clone())).await?;
        running.extend(new.iter().filter(|row| is_running(row)).map(|row| row.id));
        let mut wanted = ended.iter().chain(&new).filter(is_wanted);
        if !wanted.all(|row| print(row, session.json)) {
            return Ok(());
        }
        filter.after = filter.after.max(new.last().map(|row| row.id));
        if new.len() < Filter::PAGE as usize {
            // Or a filter that seldom matches would go through the same rows each time.
            filter.after = filter.after.max(Some(newest));
            tokio::time::sleep(FOLLOW_POLL).await;
        }
    }
}

fn is_running(row: &Row) -> bool {
    row.entry.outcome == Outcome::Started
}

fn print(row: &Row, json: bool) -> bool {
    if json {
        return output::raw_line(&serde_json::to_string(row).unwrap_or_default());
    }
    let Entry {
        at,
        who,
        edge,
        action,
        subject,
        outcome,
        duration_us,
        flagged,
        reason,
        ..
    } = &row.entry;
    let style = match outcome {
        Outcome::Ok => anstyle::Style::new(),
        Outcome::Started | Outcome::Refused => WARN,
        Outcome::Failed => BAD,
    };
    let took = duration_us
        .map(|micros| format!(", {:.1} ms", micros as f64 / 1e3))
        .unwrap_or_default();
    let flag = if *flagged {
        format!(" {WARN}flagged{WARN:#}")
    } else {
        String::new()
    };
    let reason = reason.as_ref().map(|reason| format!("  {}", clean(reason)));
    output::line(format_args!(
        "{DIM}{}{DIM:#}  {style}{:<7}{style:#}  {}  {} {DIM}({}{took}){DIM:#}{flag}{}",
        output::time(*at),
        outcome,
        clean(who),
        clean(format!("{action} {subject}").trim_end()),
        clean(edge),
        reason.unwrap_or_default(),
    ))
}
