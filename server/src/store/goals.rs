//! Goals as the engine keeps them: loaded whole, and written by what changed.

use std::collections::HashMap;

use muster_engine::{Changes, Frozen, Run, RunRow, Stored, SubtaskRow, TaskRow};
use muster_protocol::{Disposition, GoalStatus, Need, Task, goal_of};
use serde_json::from_str;

use super::sql::{Value, sql, values};
use super::{Batch, Conn, Db, events};
use crate::error::{Error, Result};
use crate::values::json;

/// The indexed columns that can change. They are rewritten only when they do, which spares their indexes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Listed {
    pub status: GoalStatus,
    disposition: Option<Disposition>,
    finished_at: Option<i64>,
    pub active: bool,
}

impl Listed {
    pub fn of(run: &RunRow, active: bool) -> Self {
        let head = &run.head;
        Self { status: head.status, disposition: head.disposition, finished_at: head.finished_at, active }
    }
}

/// An `Idempotency-Key`, and a digest of the request that came with it.
#[derive(Debug, Clone)]
pub struct RequestKey {
    pub key: String,
    pub hash: String,
}

impl RequestKey {
    /// The goal that [`created_by`] found, unless the key came with another request then.
    pub fn same_request(&self, (goal, hash): (String, String)) -> Result<String> {
        if hash == self.hash {
            return Ok(goal);
        }
        let mend = "use a new key for a new goal";
        Err(Error::Conflict(format!("this Idempotency-Key created goal {goal} from a different request; {mend}")))
    }
}

pub fn unknown(id: &str) -> Error {
    Error::NotFound(format!("there is no goal `{id}`; `muster list` shows them"))
}

/// A goal and its version. The caller must hold a snapshot or the goal's lock, or be the only writer.
pub async fn load(conn: &mut Conn, id: &str) -> Result<Option<(Stored, i64)>> {
    let row = conn.row::<(String, i64)>(sql!("SELECT body, version FROM goal_run WHERE id = ?", id)).await?;
    let Some((run, version)) = row else { return Ok(None) };
    let stored = Stored {
        frozen: frozen(conn, id).await?,
        run: from_str(&run)?,
        subtasks: conn.bodies(sql!("SELECT body FROM goal_subtask WHERE goal = ? ORDER BY position", id)).await?,
        tasks: conn.bodies(sql!("SELECT body FROM task WHERE goal = ? AND open = 1 ORDER BY n", id)).await?,
        needs: conn.bodies(sql!("SELECT body FROM need WHERE goal = ? AND open = 1", id)).await?,
    };
    Ok(Some((stored, version)))
}

/// What other servers have written to a goal.
pub struct News {
    pub run: RunRow,
    pub subtasks: Vec<(usize, SubtaskRow)>,
    pub tasks: Vec<TaskRow>,
    /// All that are open.
    pub needs: Vec<Need>,
}

/// For each goal, the rows above the version that is given with it. Only PostgreSQL is ever asked.
pub async fn news(conn: &mut Conn, known: &[(&str, i64)]) -> Result<HashMap<String, News>> {
    let mut all = HashMap::new();
    if known.is_empty() {
        return Ok(all);
    }
    // One round trip, however many goals. The run comes first, and then each table in its order.
    let query = "SELECT known.id, part.* FROM json_to_recordset(CAST(? AS json)) AS known (id TEXT, version BIGINT),
        LATERAL (
            SELECT 0::bigint AS kind, 0::bigint AS n, body FROM goal_run WHERE id = known.id
            UNION ALL SELECT 1, position, body FROM goal_subtask WHERE goal = known.id AND version > known.version
            UNION ALL SELECT 2, n, body FROM task WHERE goal = known.id AND version > known.version
            UNION ALL SELECT 3, 0, body FROM need WHERE goal = known.id AND open = 1
        ) AS part ORDER BY kind, n";
    let known: Vec<_> = known.iter().map(|(id, version)| serde_json::json!({"id": id, "version": version})).collect();
    for (goal, kind, n, body) in conn.rows::<(String, i64, i64, String)>(sql!(query, json(&known))).await? {
        match (all.get_mut(&goal), kind) {
            (None, _) => {
                all.insert(goal, News { run: from_str(&body)?, subtasks: vec![], tasks: vec![], needs: vec![] });
            }
            (Some(news), 1) => news.subtasks.push((n as usize, from_str(&body)?)),
            (Some(news), 2) => news.tasks.push(from_str(&body)?),
            (Some(news), _) => news.needs.push(from_str(&body)?),
        }
    }
    Ok(all)
}

pub async fn frozen(conn: &mut Conn, id: &str) -> Result<Frozen> {
    conn.body(sql!("SELECT body FROM goal_frozen WHERE goal = ?", id)).await?.ok_or_else(|| unknown(id))
}

/// A goal at one moment, and the last event before that moment.
pub async fn snapshot(db: &Db, id: &str) -> Result<(Run, i64)> {
    let mut conn = db.conn().await?;
    conn.snapshot().await?;
    let (head, stored) = (events::head(&mut conn).await?, load(&mut conn, id).await?);
    conn.end().await?;
    Ok((Run::load(stored.ok_or_else(|| unknown(id))?.0), head.seq))
}

pub async fn active(conn: &mut Conn) -> Result<Vec<(String,)>> {
    conn.rows(sql!("SELECT id FROM goal_run WHERE active = 1")).await
}

/// The goals that were written after a revision, with their versions.
pub async fn changed_since(conn: &mut Conn, revision: i64) -> Result<Vec<(String, i64)>> {
    conn.rows(sql!("SELECT id, version FROM goal_run WHERE version > ?", revision)).await
}

/// The goal that an earlier request with this key created, and that request's digest.
pub async fn created_by(conn: &mut Conn, request: &RequestKey) -> Result<Option<(String, String)>> {
    conn.row(sql!("SELECT goal, request_hash FROM goal_frozen WHERE request_key = ?", &request.key)).await
}

/// `stem`, or else `stem-2`, `stem-3` and so on. It bisects, so that many goals of one name stay cheap.
pub async fn free_slug(conn: &mut Conn, repo: &str, stem: &str) -> Result<String> {
    let name = |n: u64| if n == 1 { stem.to_owned() } else { format!("{stem}-{n}") };
    let (mut taken, mut free) = (0, None);
    while free != Some(taken + 1) {
        let n = free.map_or((taken * 2).max(1), |free| u64::midpoint(taken, free));
        let query = sql!("SELECT id FROM goal_run WHERE repo = ? AND slug = ?", repo, name(n));
        match conn.row::<(String,)>(query).await? {
            Some(_) => taken = n,
            None => free = Some(n),
        }
    }
    Ok(name(taken + 1))
}

pub fn freeze(batch: &mut Batch, frozen: &Frozen, words: &str, request: Option<&RequestKey>) {
    let (key, hash) = request.map(|request| (request.key.as_str(), request.hash.as_str())).unzip();
    let row = values![&frozen.context.goal, key, hash, words.to_lowercase(), json(frozen)];
    batch.insert("goal_frozen (goal, request_key, request_hash, words, body)", [row], "");
}

/// The changed rows of any number of goals, gathered so that each table takes one statement.
#[derive(Default)]
pub struct Rows {
    removals: Batch,
    runs: Vec<Vec<Value>>,
    relisted_runs: Vec<Vec<Value>>,
    subtasks: Vec<Vec<Value>>,
    tasks: Vec<Vec<Value>>,
    needs: Vec<Vec<Value>>,
}

impl Rows {
    /// The goal gets `revision`. Its parts get `version`, which lies above the goal's last and not above its new one.
    pub fn add(&mut self, changes: &Changes, revision: i64, version: i64, listed: Listed, before: Option<Listed>) {
        let head = &changes.run.head;
        let runs = if before == Some(listed) { &mut self.runs } else { &mut self.relisted_runs };
        runs.push(values![
            &head.id,
            revision,
            &head.repo,
            &head.slug,
            head.status.as_str(),
            head.disposition.map(Disposition::as_str),
            listed.active,
            head.created_at,
            head.finished_at,
            json(&changes.run),
        ]);
        if changes.replanned {
            let past_the_end = "DELETE FROM goal_subtask WHERE goal = ? AND position >= ?";
            self.removals.push(sql!(past_the_end, &head.id, changes.subtask_count));
        }
        self.subtasks
            .extend(changes.subtasks.iter().map(|(position, row)| values![&head.id, *position, version, json(row)]));
        self.tasks.extend(changes.tasks.iter().map(|row| {
            let Task { id, kind, subtask, daemon, status, .. } = &row.task;
            let (subtask, daemon) = (subtask.as_deref(), daemon.as_deref());
            values![&head.id, number(id), version, kind.as_str(), subtask, daemon, status.is_open(), json(row)]
        }));
        let needs = changes.needs.iter();
        self.needs.extend(needs.map(|it| values![&it.id, &head.id, it.closed_at.is_none(), it.opened_at, json(it)]));
    }

    pub fn write(self, batch: &mut Batch) {
        const RUN: &str =
            "goal_run (id, version, repo, slug, status, disposition, active, created_at, finished_at, body)";
        batch.append(self.removals);
        batch.insert(RUN, self.runs, "ON CONFLICT (id) DO UPDATE SET version = excluded.version, body = excluded.body");
        batch.insert(
            RUN,
            self.relisted_runs,
            "ON CONFLICT (id) DO UPDATE SET version = excluded.version, body = excluded.body, status = excluded.status,
                disposition = excluded.disposition, active = excluded.active, finished_at = excluded.finished_at",
        );
        batch.insert(
            "goal_subtask (goal, position, version, body)",
            self.subtasks,
            "ON CONFLICT (goal, position) DO UPDATE SET version = excluded.version, body = excluded.body",
        );
        batch.insert(
            "task (goal, n, version, kind, subtask, daemon, open, body)",
            self.tasks,
            "ON CONFLICT (goal, n) DO UPDATE
             SET version = excluded.version, daemon = excluded.daemon, open = excluded.open, body = excluded.body",
        );
        batch.insert(
            "need (id, goal, open, opened_at, body)",
            self.needs,
            "ON CONFLICT (id) DO UPDATE SET open = excluded.open, body = excluded.body",
        );
    }
}

/// No task has the number that a malformed id gives.
fn number(task: &str) -> i64 {
    task.rsplit_once('-').and_then(|(_, n)| n.parse().ok()).unwrap_or(-1)
}

pub async fn task(conn: &mut Conn, id: &str) -> Result<Task> {
    let row = conn.body::<TaskRow>(sql!("SELECT body FROM task WHERE goal = ? AND n = ?", goal_of(id), number(id)));
    let unknown = || Error::NotFound(format!("there is no task `{id}`; GET /api/v1/goals/ID/tasks lists a goal's"));
    Ok(row.await?.ok_or_else(unknown)?.task)
}

pub async fn tasks(conn: &mut Conn, goal: &str, subtask: Option<&str>) -> Result<Vec<Task>> {
    let mut query = sql!("SELECT body FROM task WHERE goal = ?", goal);
    if subtask.is_some() {
        query.push(sql!(" AND subtask = ?", subtask));
    }
    query.push(sql!(" ORDER BY n"));
    Ok(conn.bodies::<TaskRow>(query).await?.into_iter().map(|row| row.task).collect())
}

/// The daemon in whose clone the goal's branch was last left.
pub async fn deliverer(conn: &mut Conn, goal: &str) -> Result<Option<String>> {
    let query = "SELECT daemon FROM task WHERE goal = ? AND kind = 'deliver' AND daemon IS NOT NULL
                 ORDER BY n DESC LIMIT 1";
    Ok(conn.row(sql!(query, goal)).await?.map(|(daemon,)| daemon))
}
