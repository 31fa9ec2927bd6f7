//! The revision that orders all writes, and the events that they carry.

use axum::extract::ws::Utf8Bytes;
use muster_protocol::{Event, EventBody};

use super::sql::{sql, values};
use super::{Batch, Conn};
use crate::error::{Error, Result};
use crate::values::json;

/// How far the database has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Head {
    pub revision: i64,
    /// The last event.
    pub seq: i64,
}

/// An event as it is stored and sent, so that it is serialised once for any number of clients.
#[derive(Debug, Clone)]
pub struct Frame {
    pub seq: i64,
    pub goal: Option<String>,
    pub json: Utf8Bytes,
}

/// An event that has no number yet.
pub struct Draft {
    goal: Option<String>,
    /// Its JSON, from after the number on.
    rest: String,
}

/// How every event's JSON begins.
const OPENING: &str = r#"{"seq":"#;

/// The version of a row whose transaction has no revision yet. See [`seal`].
pub const UNSEALED: i64 = -1;

impl Draft {
    pub fn new(goal: Option<String>, at: i64, body: EventBody) -> Self {
        let event = Event { seq: 0, goal, at, body };
        Self { rest: json(&event).split_off(OPENING.len() + 1), goal: event.goal }
    }
}

/// Numbers the events of the transaction that brought the database to `head`.
fn frames(drafts: Vec<Draft>, head: Head) -> Vec<Frame> {
    let numbered = (head.seq + 1 - drafts.len() as i64..).zip(drafts);
    numbered
        .map(|(seq, Draft { goal, rest })| Frame { seq, goal, json: format!("{OPENING}{seq}{rest}").into() })
        .collect()
}

pub async fn head(conn: &mut Conn) -> Result<Head> {
    found(conn.row(sql!("SELECT revision, seq FROM head")).await?)
}

fn found(row: Option<(i64, i64)>) -> Result<Head> {
    let (revision, seq) = row.ok_or_else(|| Error::Internal("the database has lost its `head` row".into()))?;
    Ok(Head { revision, seq })
}

/// Commits for the only server, as the revision after `from`. If the head has moved all the same, the null that this
/// writes fails the transaction.
pub async fn advance(conn: &mut Conn, mut batch: Batch, from: Head, drafts: Vec<Draft>) -> Result<(Head, Vec<Frame>)> {
    let to = Head { revision: from.revision + 1, seq: from.seq + drafts.len() as i64 };
    let guarded = "UPDATE head SET revision = CASE WHEN revision = ? THEN revision + 1 END, seq = ?";
    batch.push(sql!(guarded, from.revision, to.seq));
    let frames = frames(drafts, to);
    let rows = frames.iter().map(|frame| values![frame.seq, frame.goal.as_deref(), frame.json.as_str()]);
    batch.insert("event (seq, goal, body)", rows, "");
    conn.commit(batch).await.map(|()| (to, frames))
}

/// Commits for one of several servers. The revision and the events' numbers are taken in the commit's own message, so
/// they follow the order of commits, and the lock on `head` is never held while PostgreSQL waits for a server.
pub async fn seal(conn: &mut Conn, mut batch: Batch, drafts: Vec<Draft>) -> Result<(Head, Vec<Frame>)> {
    // That message can carry no values, so the events go ahead of it, one a line.
    let lines = drafts.iter().map(|draft| format!("{}\t{}", draft.goal.as_deref().unwrap_or_default(), draft.rest));
    batch.push(sql!("SELECT 1 FROM set_config('muster.events', ?, true)", lines.collect::<Vec<_>>().join("\n")));
    conn.begin().await?;
    conn.run_all(batch).await?;
    let count = drafts.len();
    let statement = format!(
        "WITH turn AS (UPDATE head SET revision = revision + 1, seq = seq + {count} RETURNING revision, seq),
         goals AS (UPDATE goal_run SET version = revision FROM turn WHERE version = {UNSEALED}),
         daemons AS (UPDATE daemon SET version = revision FROM turn WHERE version = {UNSEALED}),
         events AS (
             INSERT INTO event (seq, goal, body)
             SELECT seq - {count} + n, NULLIF(split_part(line, chr(9), 1), ''),
                 '{OPENING}' || (seq - {count} + n) || split_part(line, chr(9), 2)
             FROM turn, unnest(string_to_array(current_setting('muster.events'), chr(10))) WITH ORDINALITY AS l (line, n))
         SELECT revision, seq FROM turn"
    );
    let head = found(conn.commit_with(&statement).await?)?;
    Ok((head, frames(drafts, head)))
}

pub async fn after(conn: &mut Conn, seq: i64, goal: Option<&str>, limit: usize) -> Result<Vec<Frame>> {
    let mut query = sql!("SELECT seq, goal, body FROM event WHERE seq > ?", seq);
    if goal.is_some() {
        query.push(sql!(" AND goal = ?", goal));
    }
    query.push(sql!(" ORDER BY seq LIMIT ?", limit));
    let rows: Vec<(i64, Option<String>, String)> = conn.rows(query).await?;
    Ok(rows.into_iter().map(|(seq, goal, json)| Frame { seq, goal, json: json.into() }).collect())
}
