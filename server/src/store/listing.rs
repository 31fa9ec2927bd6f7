//! Finding goals.

use muster_engine::RunRow;
use muster_protocol::{GoalHead, GoalStatus, Millis};

use super::sql::{Sql, sql};
use super::{Conn, Db, goals};
use crate::error::{Error, Result};

/// The whole id of the goal that `prefix` starts.
pub async fn resolve(db: &Db, prefix: &str) -> Result<String> {
    let id = prefix.trim().to_ascii_lowercase();
    if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(goals::unknown(prefix));
    }
    let query = sql!("SELECT id FROM goal_run WHERE id >= ? AND id < ? ORDER BY id LIMIT 2", &id, format!("{id}g"));
    match db.conn().await?.rows::<(String,)>(query).await?.as_slice() {
        [] => Err(goals::unknown(prefix)),
        [(only,)] => Ok(only.clone()),
        [(one,), (other,), ..] => {
            Err(Error::Invalid(format!("`{prefix}` starts both {one} and {other}; give more of the id")))
        }
    }
}

#[derive(Default)]
pub struct Filter<'a> {
    /// Any, when empty.
    pub statuses: &'a [GoalStatus],
    pub repo: Option<&'a str>,
    /// Every word must appear.
    pub words: &'a str,
    /// Only goals that are older than this one.
    pub before: Option<&'a str>,
}

/// Newest first.
pub async fn page(conn: &mut Conn, filter: &Filter<'_>, limit: usize) -> Result<Vec<GoalHead>> {
    let mut query = sql!("SELECT body FROM goal_run WHERE TRUE");
    if !filter.statuses.is_empty() {
        let words: Vec<_> = filter.statuses.iter().map(|status| format!("'{status}'")).collect();
        query.push(sql!(format!(" AND status IN ({})", words.join(", "))));
    }
    if filter.repo.is_some() {
        // The concatenation keeps the planner on the index by age, where it can stop at the limit.
        query.push(sql!(" AND repo || '' = ?", filter.repo));
    }
    for word in filter.words.to_lowercase().split_whitespace().take(16) {
        let pattern = format!("%{}%", word.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let has_word = " AND EXISTS (SELECT 1 FROM goal_frozen WHERE goal = goal_run.id AND words LIKE ? ESCAPE '!')";
        query.push(sql!(has_word, pattern));
    }
    if filter.before.is_some() {
        query.push(sql!(" AND (created_at, id) < (SELECT created_at, id FROM goal_run WHERE id = ?)", filter.before));
    }
    query.push(sql!(" ORDER BY created_at DESC, id DESC LIMIT ?", limit));
    heads(conn, query).await
}

/// Finished goals whose branch nobody has decided about, newest first.
pub async fn undecided(conn: &mut Conn, limit: usize) -> Result<Vec<GoalHead>> {
    let query = "SELECT body FROM goal_run WHERE disposition = 'open' AND status || '' IN ('completed', 'partial')
                 ORDER BY created_at DESC LIMIT ?";
    heads(conn, sql!(query, limit)).await
}

/// Goals that failed after `since`, and that nobody has discarded or taken.
pub async fn failed(conn: &mut Conn, since: Millis, limit: usize) -> Result<Vec<GoalHead>> {
    let query = "SELECT body FROM goal_run
                 WHERE status = 'failed' AND finished_at > ? AND COALESCE(disposition, 'open') = 'open'
                 ORDER BY created_at DESC LIMIT ?";
    heads(conn, sql!(query, since, limit)).await
}

pub async fn finished_before(conn: &mut Conn, at: Millis) -> Result<Vec<(String,)>> {
    conn.rows(sql!("SELECT id FROM goal_run WHERE finished_at <= ? AND active = 0 ORDER BY created_at", at)).await
}

async fn heads(conn: &mut Conn, query: Sql) -> Result<Vec<GoalHead>> {
    Ok(conn.bodies::<RunRow>(query).await?.into_iter().map(|run| run.head).collect())
}
