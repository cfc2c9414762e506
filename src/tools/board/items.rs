//! The board's items and its rules. Each change is one transaction, so a claim has one winner.

use std::time::Duration;

use edgeward_common::secret::random_id;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row, named_params, params};
use strum::{Display, EnumString};

use crate::{
    access::permit::Principal,
    store::{Store, clock, stored_by_name},
    tools::ToolError,
};

pub const LAPSES_AFTER: Duration = Duration::from_secs(30 * 60);
const MAX_UNFINISHED: u32 = 200;
const FINISHED_KEPT: u32 = 500;
const FINISHED_LISTED: u32 = 20;
/// So that the items of a chat that is gone can't fill the board for good.
const EXPIRES_AFTER: Duration = Duration::from_secs(30 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Open,
    Claimed,
    Done,
    Failed,
    Cancelled,
}

stored_by_name!(State);

const UNFINISHED: &str = "state IN ('open', 'claimed')";

pub struct Item {
    pub id: i64,
    pub title: String,
    pub text: String,
    pub note: String,
    /// A claim that has lapsed reads as open.
    pub state: State,
    pub creator: String,
    pub changed: Timestamp,
    creator_grant: String,
    holder: Option<String>,
    holder_grant: Option<String>,
    pub ticket: Option<String>,
}

impl Item {
    fn from_row(row: &Row) -> rusqlite::Result<Self> {
        let changed = row.get("changed_at")?;
        Ok(Self {
            id: row.get("id")?,
            title: row.get("title")?,
            text: row.get("text")?,
            note: row.get("note")?,
            state: match row.get("state")? {
                State::Claimed if clock::elapsed(changed) > LAPSES_AFTER => State::Open,
                state => state,
            },
            creator: row.get("creator")?,
            changed: clock::timestamp(changed),
            creator_grant: row.get("creator_grant")?,
            holder: row.get("holder")?,
            holder_grant: row.get("holder_grant")?,
            ticket: row.get("ticket")?,
        })
    }

    pub fn status(&self) -> String {
        match (self.state, &self.holder) {
            (State::Claimed | State::Done | State::Failed, Some(holder)) => {
                format!("{} by {holder}", self.state)
            }
            _ => self.state.to_string(),
        }
    }

    /// A holder whose claim has lapsed may still finish, until another chat takes the item.
    fn is_held_by(&self, caller: &Principal, ticket: Option<&str>) -> bool {
        ticket.is_some()
            && self.ticket.as_deref() == ticket
            && self.holder_grant.as_ref() == Some(&caller.grant)
    }

    fn refusal(&self, why: &str) -> ToolError {
        ToolError::Refused(format!("item-{} is {}. {why}", self.id, self.status()))
    }
}

/// Every method blocks.
pub struct Board<'a> {
    pub store: &'a Store,
    pub caller: &'a Principal,
}

impl Board<'_> {
    pub fn create(&self, title: &str, text: &str) -> Result<i64, ToolError> {
        let created = self.store.write(|db| {
            let now = now(db)?;
            prune(db, now)?;
            let insert = format!(
                "INSERT INTO board (title, text, state, creator_grant, creator, changed_at)
                 SELECT ?1, ?2, 'open', ?3, ?4, ?5
                 WHERE (SELECT count(*) FROM board WHERE {UNFINISHED}) < {MAX_UNFINISHED} RETURNING id"
            );
            let values = params![title, text, self.caller.grant, self.caller.name, now];
            db.query_row(&insert, values, |row| row.get(0)).optional()
        })?;
        created.ok_or_else(|| ToolError::Refused(format!("The board has {MAX_UNFINISHED} unfinished items, which is the limit. Complete, fail or cancel some first.")))
    }

    /// Without their texts.
    pub fn list(&self) -> rusqlite::Result<Vec<Item>> {
        const SELECT: &str = "SELECT id, title, '' AS text, '' AS note, state, creator, changed_at, creator_grant, holder, holder_grant, ticket FROM board";
        let unfinished = format!("{SELECT} WHERE {UNFINISHED} ORDER BY id");
        let finished = format!(
            "{SELECT} WHERE NOT {UNFINISHED} ORDER BY changed_at DESC, id DESC LIMIT {FINISHED_LISTED}"
        );
        let query = format!("SELECT * FROM ({unfinished}) UNION ALL SELECT * FROM ({finished})");
        self.store.read(|db| {
            db.prepare_cached(&query)?
                .query_map([], Item::from_row)?
                .collect()
        })
    }

    pub fn get(&self, id: i64) -> Result<Item, ToolError> {
        self.store
            .read(|db| find(db, id))?
            .ok_or_else(|| missing(id))
    }

    /// Gives the item its ticket. With the ticket of the present claim, it renews that.
    pub fn claim(&self, id: i64, ticket: Option<&str>) -> Result<Item, ToolError> {
        self.change(id, |item| {
            if !item.is_held_by(self.caller, ticket) {
                if item.state != State::Open {
                    return Err(item.refusal("Pick an open item from `list`."));
                }
                item.ticket = Some(random_id("ticket"));
                item.holder = Some(self.caller.name.clone());
                item.holder_grant = Some(self.caller.grant.clone());
            }
            item.state = State::Claimed;
            Ok(())
        })
    }

    /// Ends the caller's claim, leaving the item in `state`.
    pub fn hand_back(
        &self,
        id: i64,
        ticket: Option<&str>,
        state: State,
        note: &str,
    ) -> Result<Item, ToolError> {
        self.change(id, |item| {
            if !item.is_held_by(self.caller, ticket) {
                return Err(item.refusal(
                    "Only the chat that holds it can do that, with the `ticket` that `claim` gave.",
                ));
            }
            (item.state, item.ticket, item.note) = (state, None, note.to_owned());
            Ok(())
        })
    }

    pub fn cancel(&self, id: i64) -> Result<Item, ToolError> {
        self.change(id, |item| {
            if !matches!(item.state, State::Open | State::Claimed) {
                return Err(item.refusal("There is nothing left to cancel."));
            }
            if item.creator_grant != self.caller.grant {
                return Err(item.refusal(&format!(
                    "Only its creator, {}, can cancel it.",
                    item.creator
                )));
            }
            (item.state, item.ticket) = (State::Cancelled, None);
            Ok(())
        })
    }

    fn change(
        &self,
        id: i64,
        rule: impl FnOnce(&mut Item) -> Result<(), ToolError>,
    ) -> Result<Item, ToolError> {
        self.store.write(|db| {
            let Some(mut item) = find(db, id)? else {
                return Ok(Err(missing(id)));
            };
            if let Err(refusal) = rule(&mut item) {
                return Ok(Err(refusal));
            }
            item.changed = clock::timestamp(now(db)?);
            db.prepare_cached(
                "UPDATE board SET state = :state, holder = :holder, holder_grant = :grant, ticket = :ticket,
                     note = :note, changed_at = :now WHERE id = :id",
            )?
            .execute(named_params! {
                ":state": item.state, ":holder": item.holder, ":grant": item.holder_grant, ":ticket": item.ticket,
                ":note": item.note, ":now": item.changed.as_millisecond(), ":id": id,
            })?;
            Ok(Ok(item))
        })?
    }
}

fn find(db: &Connection, id: i64) -> rusqlite::Result<Option<Item>> {
    db.prepare_cached("SELECT * FROM board WHERE id = ?1")?
        .query_row([id], Item::from_row)
        .optional()
}

fn missing(id: i64) -> ToolError {
    ToolError::Failed(format!("There is no item-{id}. `list` shows the board."))
}

/// The time for a change. After the clock has been set back, earlier changes must still sort first.
/// A claim keeps its time, which is its timer's.
fn now(db: &Connection) -> rusqlite::Result<i64> {
    let now = clock::start_timer();
    db.prepare_cached(
        "UPDATE board SET changed_at = ?1 - 1 WHERE changed_at > ?1 AND state != 'claimed'",
    )?
    .execute([now])?;
    Ok(now)
}

/// Cancels one item at most, and only on a full board: after a jump of the clock all look old.
fn prune(db: &Connection, now: i64) -> rusqlite::Result<()> {
    let expire = format!(
        "UPDATE board SET state = 'cancelled', ticket = NULL, changed_at = ?1
         WHERE id = (SELECT id FROM board WHERE {UNFINISHED} ORDER BY changed_at, id)
             AND changed_at < ?2 AND (SELECT count(*) FROM board WHERE {UNFINISHED}) >= {MAX_UNFINISHED}"
    );
    db.execute(&expire, [now, now - clock::millis(EXPIRES_AFTER)])?;
    let oldest = format!(
        "SELECT id FROM board WHERE NOT {UNFINISHED} ORDER BY changed_at DESC, id DESC LIMIT -1 OFFSET {FINISHED_KEPT}"
    );
    db.execute(&format!("DELETE FROM board WHERE id IN ({oldest})"), [])
        .map(drop)
}
