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

impl Frame {
    pub fn new(seq: i64, goal: Option<String>, at: i64, body: EventBody) -> Self {
        let event = Event { seq, goal, at, body };
        Self { seq, json: json(&event).into(), goal: event.goal }
    }
}

pub async fn head(conn: &mut Conn) -> Result<Head> {
    read_head(conn, "SELECT revision, seq FROM head").await
}

/// Starts a transaction that no other server's can overlap, so events commit in the order of their numbers.
pub async fn lock(conn: &mut Conn) -> Result<Head> {
    conn.begin().await?;
    read_head(conn, "SELECT revision, seq FROM head FOR UPDATE").await
}

async fn read_head(conn: &mut Conn, query: &'static str) -> Result<Head> {
    let row = conn.row(sql!(query)).await?;
    let (revision, seq) = row.ok_or_else(|| Error::Internal("the database has lost its `head` row".into()))?;
    Ok(Head { revision, seq })
}

/// Moves the head on by one revision. If it is no longer at `from`, the null that this writes fails the transaction.
pub fn advance(batch: &mut Batch, from: Head, frames: &[Frame]) -> Head {
    let to = Head { revision: from.revision + 1, seq: frames.last().map_or(from.seq, |frame| frame.seq) };
    let guarded = "UPDATE head SET revision = CASE WHEN revision = ? THEN revision + 1 END, seq = ?";
    batch.push(sql!(guarded, from.revision, to.seq));
    let rows = frames.iter().map(|frame| values![frame.seq, frame.goal.as_deref(), frame.json.as_str()]);
    batch.insert("event (seq, goal, body)", rows, "");
    to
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
