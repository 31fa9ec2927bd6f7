//! Transcripts: appended entries, read in pages.

use futures_util::TryStreamExt;
use muster_protocol::{Entry, EntryBody};
use sqlx::FromRow;

use super::sql::{Value, sql, values};
use super::{Batch, Conn};
use crate::error::Result;
use crate::values::json;

/// A page ends with the entry that takes it past this size.
const PAGE_BYTES: usize = 4 << 20;

/// Entries that are ready to be stored.
#[derive(Default)]
pub struct Rows {
    rows: Vec<Vec<Value>>,
    pub bytes: usize,
}

impl Rows {
    pub fn add(&mut self, task: &str, entries: &[Entry]) {
        for entry in entries {
            let body = json(entry);
            self.bytes += body.len();
            self.rows.push(values![task, entry.n, matches!(entry.body, EntryBody::Contract { .. }), body]);
        }
    }

    pub fn write(self, batch: &mut Batch) {
        batch.insert("entry (task, n, is_contract, body)", self.rows, "ON CONFLICT DO NOTHING");
    }
}

/// Each entry's number and JSON.
pub async fn page(conn: &mut Conn, task: &str, after: u64, limit: usize) -> Result<Vec<(i64, String)>> {
    let (mut page, mut bytes) = (vec![], 0);
    let query = sql!("SELECT n, body FROM entry WHERE task = ? AND n > ? ORDER BY n LIMIT ?", task, after, limit);
    let mut rows = conn.stream(query);
    while bytes < PAGE_BYTES
        && let Some(row) = rows.try_next().await?
    {
        let (n, body) = <(i64, String)>::from_row(&row)?;
        bytes += body.len();
        page.push((n, body));
    }
    Ok(page)
}

pub async fn total(conn: &mut Conn, task: &str) -> Result<u64> {
    let last = conn.row::<(i64,)>(sql!("SELECT n FROM entry WHERE task = ? ORDER BY n DESC LIMIT 1", task)).await?;
    Ok(last.map_or(0, |(n,)| n.unsigned_abs()))
}

pub async fn contract(conn: &mut Conn, task: &str) -> Result<Option<String>> {
    let query = sql!("SELECT body FROM entry WHERE task = ? AND is_contract = 1 ORDER BY n LIMIT 1", task);
    Ok(match conn.body(query).await? {
        Some(Entry { body: EntryBody::Contract { text }, .. }) => Some(text),
        _ => None,
    })
}

/// The size of all of a goal's transcripts.
pub async fn bytes_of(conn: &mut Conn, goal: &str) -> Result<u64> {
    let query = "SELECT CAST(COALESCE(SUM(octet_length(body)), 0) AS BIGINT) FROM entry WHERE task > ? AND task < ?";
    let sum = conn.row::<(i64,)>(sql!(query, format!("{goal}-"), format!("{goal}."))).await?;
    Ok(sum.map_or(0, |(bytes,)| bytes.unsigned_abs()))
}

pub async fn remove(conn: &mut Conn, goal: &str) -> Result<()> {
    conn.run(sql!("DELETE FROM entry WHERE task > ? AND task < ?", format!("{goal}-"), format!("{goal}."))).await?;
    Ok(())
}

/// Hands freed pages back to the file system. PostgreSQL vacuums by itself.
pub async fn shrink(conn: &mut Conn) -> Result<()> {
    if !conn.is_postgres() {
        conn.run(sql!("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")).await?;
    }
    Ok(())
}
