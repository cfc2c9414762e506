//! Requests that wait for the owner's word, each bound to a grant, its arguments and its folder.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use edgeward_common::secret::random_letters;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use ts_rs::TS;

use super::{
    card::{quoted, visible},
    reach::Reach,
};
use crate::{
    config::{Config, commands::Rights},
    events::Event,
    store::{Json, Store, clock, stored_by_name},
    workspace::Proposal,
};

/// How long a request waits for an answer, and how long "once" and a denial then stand.
const ANSWER_TIME: Duration = Duration::from_secs(15 * 60);
const HOUR: Duration = Duration::from_secs(60 * 60);
/// One more takes the place of the oldest, which its chat has most likely given up on.
const MAX_WAITING_PER_GRANT: u32 = 10;
/// These stay when they have expired, and hold again if the clock was wrong.
const NEWEST_KEPT: i64 = 100;
/// What a client is told of a denied request.
pub const DENIED: &str = "The owner has denied it. Don't ask again; find another way.";

/// Exactly what would run, and where. For a file tool, `argv` is a verb and its paths.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, TS)]
pub struct Request {
    /// The operation's id; none for a command that is not on the allowed list.
    pub operation: Option<String>,
    pub argv: Vec<String>,
    pub cwd: PathBuf,
}

impl Request {
    /// For a whole shell line. In a terminal, the chat can type more into it.
    pub fn of_line(line: &str, in_terminal: bool, cwd: PathBuf) -> Self {
        let flag = if in_terminal { "-ic" } else { "-c" };
        Self {
            operation: None,
            argv: ["bash", flag, line].map(str::to_owned).into(),
            cwd,
        }
    }

    /// For any line in a project. No command has an empty `argv`, so no client can ask for this.
    pub fn of_project(project: &Path) -> Self {
        Self {
            operation: None,
            argv: Vec::new(),
            cwd: project.to_owned(),
        }
    }

    /// Whether it is an operation that runs as root, for which an approval is good only once.
    pub fn is_elevated(&self) -> bool {
        let program = self.argv.first().map(Path::new);
        self.operation.is_some() && program.is_some_and(|program| program.ends_with("sudo"))
    }

    /// What [`Self::of_line`] was given.
    pub fn line(&self) -> Option<(&str, bool)> {
        match Vec::from_iter(self.argv.iter().map(String::as_str))[..] {
            ["bash", flag @ ("-c" | "-ic"), line] if self.operation.is_none() => {
                Some((line, flag == "-ic"))
            }
            _ => None,
        }
    }

    /// What it would run with. A command that no rule allows gets the default.
    pub fn rights(&self, config: &Config) -> Rights {
        let recipe =
            (self.operation.as_deref()).and_then(|id| config.operations.enabled().remove(id));
        let mut rights = recipe.map(|recipe| recipe.rights()).unwrap_or_default();
        rights.unconfined |= !config.commands.sandbox;
        rights
    }

    /// As one would type it. Nothing is left out, and invisible characters are spelt as escapes.
    pub fn command_line(&self) -> String {
        if self.argv.is_empty() {
            return "any command".to_owned();
        }
        if let Some((line, in_terminal)) = self.line() {
            let shown = match visible(line) == line {
                true => line.to_owned(),
                false => format!("bash -c {}", quoted(line)),
            };
            return match in_terminal {
                true => format!("{shown}  # in a terminal, where the chat can type anything"),
                false => shown,
            };
        }
        let words = self.argv.iter().map(|word| quoted(word));
        words.collect::<Vec<_>>().join(" ")
    }
}

/// What an approval is bound to, as it is stored.
#[derive(Serialize, Deserialize)]
pub struct Subject {
    #[serde(flatten)]
    pub request: Request,
    /// Set if a file tool asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Proposal>,
    /// Set if a running command asks for something beyond the machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reach: Option<Reach>,
    /// Set if `run_cmd` asks: where the command can write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
}

impl Subject {
    pub fn reaching(reach: Reach, cwd: PathBuf) -> Self {
        let request = Request {
            operation: None,
            argv: reach.words(),
            cwd,
        };
        Self {
            reach: Some(reach),
            ..Self::from(&request)
        }
    }
}

impl From<&Request> for Subject {
    fn from(request: &Request) -> Self {
        Self {
            request: request.clone(),
            change: None,
            reach: None,
            project: None,
        }
    }
}

pub enum Verdict {
    Allowed,
    Waiting { id: String },
    Denied,
}

impl Verdict {
    /// What a model should do next, unless it is allowed. `retry` is what it does once approved.
    pub fn next_step(&self, origin: impl std::fmt::Display, retry: &str) -> Option<String> {
        Some(match self {
            Self::Allowed => return None,
            Self::Waiting { id } => format!(
                "The owner can approve it at {origin}/approve/{id} with a passkey or their passphrase. Show them that link, and never ask for the passphrase. Then call `wait_for_approval` with id {id}, and {retry} once they have approved."
            ),
            Self::Denied => DENIED.to_owned(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, TS)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[ts(rename = "ApprovalState")]
pub enum State {
    Waiting,
    Once,
    Hour,
    /// A rule was made, and it is the rule that lets the retry through.
    Always,
    Denied,
}

stored_by_name!(State);

#[derive(Clone, Debug, Serialize, Deserialize, TS)]
pub struct Approval {
    pub id: String,
    pub grant: String,
    pub client: String,
    pub state: State,
    #[serde(flatten)]
    pub request: Request,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub change: Option<Proposal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[ts(skip)]
    pub reach: Option<Reach>,
    /// Set if the owner may allow any command there in its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[ts(optional)]
    pub project: Option<PathBuf>,
    #[ts(type = "string")]
    pub created: Timestamp,
    #[ts(type = "string")]
    pub expires: Timestamp,
}

impl Approval {
    /// Fills in the audit row of an answer to it.
    pub fn describe(&self, answer: &str, entry: &mut crate::audit::Entry) {
        entry.grant = Some(self.grant.clone());
        entry.set_subject(&format!(
            "{answer}: {} (in {}, for {})",
            self.request.command_line(),
            self.request.cwd.display(),
            self.client
        ));
    }
}

#[derive(Clone)]
pub struct Approvals {
    store: Store,
}

impl Approvals {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    /// Uses up an approval of this request, or files the request.
    pub fn ask(&self, grant: &str, request: impl Into<Subject>) -> rusqlite::Result<Verdict> {
        self.verdict(grant, &request.into(), true)
    }

    /// Files a request for a call that is yet to come, and so uses up nothing.
    pub fn ask_ahead(&self, grant: &str, request: &Subject) -> rusqlite::Result<Verdict> {
        self.verdict(grant, request, false)
    }

    fn verdict(&self, grant: &str, request: &Subject, uses_up: bool) -> rusqlite::Result<Verdict> {
        let mut is_new = false;
        let verdict = self.store.write(|db| {
            let holding = clock::unexpired(HOUR);
            db.execute(
                "DELETE FROM approvals WHERE expires_at NOT BETWEEN ?1 AND ?2
                     AND rowid <= (SELECT max(rowid) FROM approvals) - ?3",
                [*holding.start(), *holding.end(), NEWEST_KEPT],
            )?;
            let known = db
                .query_row(
                    "SELECT id, state FROM approvals
                     WHERE grant_id = ?1 AND request = ?2 AND expires_at BETWEEN ?3 AND ?4
                         AND state != 'always'",
                    params![grant, Json(request), holding.start(), holding.end()],
                    |row| Ok((row.get::<_, String>(0)?, row.get(1)?)),
                )
                .optional()?;
            Ok(match known {
                Some((id, State::Waiting)) => Verdict::Waiting { id },
                Some((_, State::Denied)) => Verdict::Denied,
                Some((id, State::Once)) if uses_up => {
                    db.execute("DELETE FROM approvals WHERE id = ?1", [id])?;
                    Verdict::Allowed
                }
                Some((_, State::Once | State::Hour)) => Verdict::Allowed,
                Some((_, State::Always)) | None => {
                    is_new = true;
                    create(db, grant, request)?
                }
            })
        })?;
        if is_new {
            self.store.events().publish(Event::Approval);
        }
        Ok(verdict)
    }

    /// Those that have not expired, oldest first.
    pub fn list(&self) -> rusqlite::Result<Vec<Approval>> {
        let holding = clock::unexpired(HOUR);
        self.store.read(|db| {
            db.prepare_cached(
                "SELECT a.id, a.grant_id, g.name, a.state, a.request, a.created_at, a.expires_at
                 FROM approvals a JOIN grants g ON g.id = a.grant_id
                 WHERE a.expires_at BETWEEN ?1 AND ?2 AND g.revoked_at IS NULL
                     AND ifnull(g.expires_at, ?1) >= ?1 ORDER BY a.created_at",
            )?
            .query_map([holding.start(), holding.end()], approval_from)?
            .collect()
        })
    }

    pub fn find(&self, id: &str) -> rusqlite::Result<Option<Approval>> {
        Ok(self.list()?.into_iter().find(|approval| approval.id == id))
    }

    /// Closes those that were asked from inside these folders. A denial stands.
    pub fn close_within(&self, folders: &[&Path]) -> rusqlite::Result<()> {
        for approval in self.list()? {
            if (folders.iter()).any(|folder| approval.request.cwd.starts_with(folder)) {
                let close = "DELETE FROM approvals WHERE id = ?1 AND state != 'denied'";
                self.store.write(|db| db.execute(close, [&approval.id]))?;
            }
        }
        Ok(())
    }

    /// Puts a wider request in the place of one, before it is answered.
    pub fn widen(&self, id: &str, wider: &Subject) -> rusqlite::Result<()> {
        let update = "UPDATE approvals SET request = ?2 WHERE id = ?1";
        (self.store).write(|db| db.execute(update, params![id, Json(wider)]).map(drop))
    }

    /// Undoes [`Self::use_up`], for a host or a fetch. It expires when it would have.
    pub fn give_back(&self, used: &Approval) -> rusqlite::Result<()> {
        let subject = Subject {
            reach: used.reach.clone(),
            ..Subject::from(&used.request)
        };
        let [created, expires] = [used.created, used.expires].map(|at| at.as_millisecond());
        let insert = "INSERT OR IGNORE INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        self.store.write(|db| {
            let row = params![
                used.id,
                used.grant,
                Json(&subject),
                used.state,
                created,
                expires
            ];
            db.execute(insert, row).map(drop)
        })
    }

    /// Tells whether this one was allowed once, and has now been used.
    pub fn use_up(&self, id: &str) -> rusqlite::Result<bool> {
        let delete = "DELETE FROM approvals WHERE id = ?1 AND state = ?2";
        (self.store).write(|db| Ok(db.execute(delete, params![id, State::Once])? > 0))
    }

    /// Gives its end, which the same answer again does not move. Fails with no rows if the request
    /// has gone meanwhile.
    pub fn answer(&self, id: &str, state: State) -> rusqlite::Result<Timestamp> {
        let expires = clock::after(if state == State::Hour {
            HOUR
        } else {
            ANSWER_TIME
        });
        self.store.write(|db| {
            db.query_row(
                "UPDATE approvals SET expires_at = iif(state = ?2, expires_at, ?3), state = ?2
                 WHERE id = ?1 AND expires_at > ?4 RETURNING expires_at",
                params![id, state, expires, clock::now_ms()],
                |row| row.get(0).map(clock::timestamp),
            )
        })
    }
}

fn create(db: &rusqlite::Connection, grant: &str, request: &Subject) -> rusqlite::Result<Verdict> {
    let holding = clock::unexpired(HOUR);
    db.execute(
        "DELETE FROM approvals WHERE id IN (SELECT id FROM approvals
             WHERE grant_id = ?1 AND state = ?2 AND expires_at BETWEEN ?3 AND ?4
             ORDER BY rowid DESC LIMIT -1 OFFSET ?5)",
        params![
            grant,
            State::Waiting,
            holding.start(),
            holding.end(),
            MAX_WAITING_PER_GRANT - 1
        ],
    )?;
    let id = random_letters(12);
    db.execute(
        "INSERT INTO approvals VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![
            id,
            grant,
            Json(request),
            State::Waiting,
            clock::now_ms(),
            clock::after(ANSWER_TIME)
        ],
    )?;
    Ok(Verdict::Waiting { id })
}

fn approval_from(row: &Row) -> rusqlite::Result<Approval> {
    let Json(Subject {
        request,
        change,
        reach,
        project,
    }) = row.get(4)?;
    Ok(Approval {
        id: row.get(0)?,
        grant: row.get(1)?,
        client: row.get(2)?,
        state: row.get(3)?,
        request,
        change,
        reach,
        project,
        created: clock::timestamp(row.get(5)?),
        expires: clock::timestamp(row.get(6)?),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_line_hides_nothing() {
        let argv = ["rm", "build\u{3164}src", "a\nb", "", "\u{202e}é", "א"]
            .map(str::to_owned)
            .into();
        let request = super::Request {
            operation: None,
            argv,
            cwd: "/".into(),
        };
        assert_eq!(
            request.command_line(),
            r#"rm "build\u{3164}src" "a\nb" "" "\u{202e}é" "א""#
        );
    }
}
