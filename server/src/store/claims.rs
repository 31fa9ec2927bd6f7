//! Claims, and their audit trail.

use muster_engine::admission::Hold;
use muster_engine::{Frozen, TaskRow};
use muster_protocol::Millis;
use muster_protocol::api::Claim;

use super::Conn;
use super::sql::{Sql, sql};
use crate::error::Result;
use crate::values::json;

pub fn write(project: &str, claim: &Claim) -> Sql {
    sql!(
        "INSERT INTO claim (id, project, created_at, ends_at, body) VALUES (?, ?, ?, ?, ?)
         ON CONFLICT (id) DO UPDATE SET ends_at = excluded.ends_at, body = excluded.body",
        &claim.id,
        project,
        claim.created_at,
        claim.released_at.or(claim.expires_at),
        json(claim),
    )
}

/// The record of a task's claim, if it has held one.
pub fn of_task(frozen: &Frozen, row: &TaskRow) -> Option<Sql> {
    let task = &row.task;
    let created_at = task.started_at.filter(|_| !row.demand.claim.is_empty())?;
    let holder = task.subtask.clone().unwrap_or_else(|| task.kind.to_string());
    let released_at = (!task.status.is_leased()).then(|| task.finished_at.unwrap_or(created_at));
    let claim = Claim {
        id: task.id.clone(),
        repo: frozen.context.repo.clone(),
        goal: Some(task.goal.clone()),
        paths: row.demand.claim.clone(),
        note: None,
        created_at,
        expires_at: None,
        released_at,
        released_by: released_at.map(|_| holder.clone()),
        holder,
    };
    Some(write(&frozen.context.project, &claim))
}

pub fn hold(project: &str, claim: &Claim) -> Hold {
    let Claim { id, holder, goal, paths, expires_at, .. } = claim.clone();
    Hold { id, project: project.into(), holder, goal, paths, expires_at }
}

/// People's claims that are in force.
pub async fn personal(conn: &mut Conn, now: Millis) -> Result<Vec<Hold>> {
    let rows = conn.rows::<(String, String)>(sql!("SELECT project, body FROM claim WHERE ends_at > ?", now)).await?;
    let mut holds = vec![];
    for (project, body) in rows {
        let claim: Claim = serde_json::from_str(&body)?;
        // After the clock is put back, a released claim seems to end in the future.
        holds.extend(claim.released_at.is_none().then(|| hold(&project, &claim)));
    }
    Ok(holds)
}

/// A claim and its project.
pub async fn get(conn: &mut Conn, id: &str) -> Result<Option<(String, Claim)>> {
    let row = conn.row::<(String, String)>(sql!("SELECT project, body FROM claim WHERE id = ?", id)).await?;
    row.map(|(project, body)| Ok((project, serde_json::from_str(&body)?))).transpose()
}

/// Newest first: those in force at `in_force_at`, or else the latest thousand.
pub async fn list(conn: &mut Conn, project: Option<&str>, in_force_at: Option<Millis>) -> Result<Vec<Claim>> {
    let mut query = sql!("SELECT body FROM claim WHERE TRUE");
    if project.is_some() {
        query.push(sql!(" AND project = ?", project));
    }
    query.push(match in_force_at {
        Some(now) => sql!(" AND (ends_at IS NULL OR ends_at > ?) ORDER BY created_at + 0 DESC", now),
        None => sql!(" ORDER BY created_at DESC LIMIT 1000"),
    });
    conn.bodies(query).await
}
