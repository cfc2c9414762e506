//! What each client did, as runs of work: its commands and changes, until it pauses for a while.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use anyhow::Context;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{Action, Level, Owner};
use crate::{
    audit::{Filter, Outcome, Row},
    store::clock,
    workspace::{
        escaped,
        journal::{Change, ChangeId},
    },
};

/// A pause as long as this ends a run.
const PAUSE_MS: i64 = 10 * 60 * 1000;
const MAX_LISTED: usize = 200;
/// How many commands, and how many changes, are read before looking whether that is enough.
const FIRST_BATCH: usize = 250;
const MAX_PATHS_NAMED: usize = 3;

enum Step {
    Command(Row),
    Change(Box<Change>),
}

impl Step {
    fn started(&self) -> i64 {
        match self {
            Self::Command(row) => row.entry.at.as_millisecond(),
            Self::Change(change) => change.at,
        }
    }

    fn ended(&self) -> i64 {
        match self {
            Self::Command(row) => self.started() + row.entry.duration_us.unwrap_or(0) / 1000,
            Self::Change(change) => change.at,
        }
    }

    /// The grant, and its name.
    fn author(&self) -> Option<(&str, &str)> {
        match self {
            Self::Command(row) => Some((row.entry.grant.as_ref()?, &row.entry.who)),
            Self::Change(change) => Some((change.grant.as_ref()?, &change.author)),
        }
    }
}

/// One client's steps, the oldest first.
struct Work {
    grant: String,
    client: String,
    started: i64,
    ended: i64,
    commands: Vec<Row>,
    changes: Vec<Change>,
}

impl Work {
    /// What it undid of its own counts as never done.
    fn net_changes(&self) -> impl Iterator<Item = &Change> {
        let own: HashSet<_> = self.changes.iter().map(|change| change.id).collect();
        self.changes.iter().filter(move |change| {
            let mut linked = change.undoes.iter().chain(&change.undone_by);
            !linked.any(|id| own.contains(id))
        })
    }

    fn summary(&self) -> Run {
        let mut paths: Vec<String> = Vec::new();
        for path in self.net_changes().flat_map(Change::named_paths) {
            let path = escaped(path.as_os_str()).into_owned();
            if paths.len() < MAX_PATHS_NAMED && !paths.contains(&path) {
                paths.push(path);
            }
        }
        Run {
            grant: self.grant.clone(),
            client: self.client.clone(),
            started: clock::timestamp(self.started),
            ended: clock::timestamp(self.ended),
            commands: (self.commands.iter())
                .filter(|row| row.entry.outcome != Outcome::Refused)
                .count(),
            changes: self.net_changes().count(),
            undone: self
                .net_changes()
                .filter(|change| change.undone_by.is_some())
                .count(),
            paths,
        }
    }
}

/// The one that went on last comes first.
fn group(mut steps: Vec<Step>) -> Vec<Work> {
    steps.sort_by_key(Step::started);
    let (mut runs, mut latest) = (Vec::<Work>::new(), HashMap::new());
    for step in steps {
        let Some((grant, client)) = step.author() else {
            continue;
        };
        let going_on = (latest.get(grant).copied())
            .filter(|index: &usize| step.started() - runs[*index].ended < PAUSE_MS);
        let index = going_on.unwrap_or_else(|| {
            latest.insert(grant.to_owned(), runs.len());
            runs.push(Work {
                grant: grant.to_owned(),
                client: client.to_owned(),
                started: step.started(),
                ended: step.ended(),
                commands: Vec::new(),
                changes: Vec::new(),
            });
            runs.len() - 1
        });
        let run = &mut runs[index];
        run.ended = run.ended.max(step.ended());
        match step {
            Step::Command(row) => run.commands.push(row),
            Step::Change(change) => run.changes.push(*change),
        }
    }
    runs.sort_by_key(|run| Reverse(run.ended));
    runs
}

/// The newest runs, each whole, read further and further back until they are enough.
fn newest(
    owner: &Owner,
    grant: Option<&str>,
    is_enough: impl Fn(&[Work]) -> bool,
) -> anyhow::Result<Vec<Work>> {
    let is_wanted = |author: &Option<String>| {
        author.is_some() && (grant.is_none() || author.as_deref() == grant)
    };
    let mut most = FIRST_BATCH;
    loop {
        let journal = &owner.app.tools.files.journal;
        let changes = journal.list(None, most, |change| is_wanted(&change.grant))?;
        let mut commands = commands(owner, grant, most)?;
        // Before this, some steps are missing.
        let horizon = [
            changes.get(most - 1).map(|change| change.at),
            commands
                .get(most - 1)
                .map(|row| row.entry.at.as_millisecond()),
        ];
        let horizon = horizon.into_iter().flatten().max();
        commands.retain(|row| is_wanted(&row.entry.grant));
        let commands = commands.into_iter().rev().map(Step::Command);
        let mut runs = group(
            commands
                .chain(changes.into_iter().rev().map(Box::new).map(Step::Change))
                .collect(),
        );
        let Some(horizon) = horizon else {
            return Ok(runs);
        };
        let whole = runs
            .iter()
            .take_while(|run| run.started - horizon >= PAUSE_MS);
        runs.truncate(whole.count());
        if is_enough(&runs) {
            return Ok(runs);
        }
        most *= 4;
    }
}

/// The newest first: at least `most`, if there are so many.
fn commands(owner: &Owner, grant: Option<&str>, most: usize) -> rusqlite::Result<Vec<Row>> {
    let mut rows: Vec<Row> = Vec::new();
    while rows.len() < most {
        let page = owner.app.audit.query(&Filter {
            commands: true,
            client: grant.map(str::to_owned),
            before: rows.last().map(|row| row.id),
            limit: u32::try_from(most - rows.len()).ok(),
            ..Filter::default()
        })?;
        if page.is_empty() {
            break;
        }
        rows.extend(page.into_iter().rev());
    }
    Ok(rows)
}

#[derive(Serialize, Deserialize, TS)]
pub struct Run {
    pub grant: String,
    pub client: String,
    #[ts(type = "string")]
    pub started: Timestamp,
    #[ts(type = "string")]
    pub ended: Timestamp,
    /// Those that were not refused.
    pub commands: usize,
    pub changes: usize,
    /// How many of its changes were undone afterwards.
    pub undone: usize,
    /// The first few that it changed.
    pub paths: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ListRuns {
    pub limit: usize,
}

#[derive(Serialize, Deserialize, TS)]
pub struct Runs {
    /// The one that went on last comes first.
    pub runs: Vec<Run>,
    pub has_older: bool,
}

impl Action for ListRuns {
    const NAME: &'static str = "runs.list";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = Runs;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<Runs> {
        let limit = self.limit.min(MAX_LISTED);
        let runs = newest(owner, None, |runs| runs.len() > limit)?;
        Ok(Runs {
            has_older: runs.len() > limit && limit < MAX_LISTED,
            runs: runs.iter().take(limit).map(Work::summary).collect(),
        })
    }
}

/// The run that a client was in at some moment.
#[derive(Serialize, Deserialize)]
pub struct ShowRun {
    pub grant: String,
    pub at: Timestamp,
}

#[derive(Serialize, Deserialize, TS)]
pub struct RunDetails {
    pub run: Run,
    /// The oldest first, as all of these.
    pub commands: Vec<Row>,
    pub changes: Vec<ChangeId>,
    /// Those that still hold. Undoing them takes the run back.
    pub standing: Vec<ChangeId>,
}

impl Action for ShowRun {
    const NAME: &'static str = "runs.show";
    const WORKS_WITHOUT_CONFIG: bool = true;
    type Output = RunDetails;

    fn level(&self, _: &Owner) -> Level {
        Level::SignedIn
    }

    async fn run(self, owner: &Owner) -> anyhow::Result<RunDetails> {
        let at = self.at.as_millisecond();
        // A call's row is a little older than the change that it made.
        let is_meant = |run: &Work| at <= run.ended + 1 && run.started - at < PAUSE_MS;
        let reaches_back = |runs: &[Work]| runs.last().is_some_and(|run| run.started <= at);
        let mut runs = newest(owner, Some(&self.grant), reaches_back)?.into_iter();
        let work = runs.rfind(is_meant);
        let work =
            work.context("Nothing is left of that run. The journal keeps changes for 30 days.")?;
        let standing = work
            .net_changes()
            .filter(|change| change.undone_by.is_none());
        Ok(RunDetails {
            run: work.summary(),
            standing: standing.map(|change| change.id).collect(),
            changes: work.net_changes().map(|change| change.id).collect(),
            commands: work.commands,
        })
    }
}
