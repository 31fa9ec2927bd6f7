//! What agent tasks used and how they fared, kept apart so that totals never read a task.

use muster_engine::admission::{DAY, Spent};
use muster_protocol::api::{Stats, StatsRow};
use muster_protocol::{Task, Usage};

use super::Conn;
use super::sql::{Sql, sql};
use crate::error::Result;

/// The record of a task, if it ran an agent and has ended.
pub fn tally(task: &Task) -> Option<Sql> {
    let route = task.route.as_ref().filter(|_| !task.status.is_open())?;
    let (started_at, finished_at) = task.started_at.zip(task.finished_at)?;
    let mut usage = Usage::default();
    usage += task.usage;
    // The bound keeps a sum of absurd reports inside 64 bits.
    let bounded = |count: u64| count.min(1 << 40);
    Some(sql!(
        "INSERT INTO tally (task, day, role, runtime, model, duration_ms, input_tokens, cached_tokens, output_tokens,
            cost_micros, cost_incomplete, cost_estimated)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        &task.id,
        finished_at / DAY,
        task.role.as_deref(),
        &route.runtime,
        route.model.as_deref(),
        (finished_at - started_at).max(0),
        bounded(usage.input_tokens),
        bounded(usage.cached_tokens),
        bounded(usage.output_tokens),
        usage.cost_usd.map(|usd| bounded((usd * 1e6).round() as u64) as i64),
        usage.cost_incomplete,
        usage.cost_estimated,
    ))
}

pub fn first_verdict(task: &str, passed: bool) -> Sql {
    sql!("UPDATE tally SET passed = ? WHERE task = ?", passed, task)
}

pub async fn spent(conn: &mut Conn, day: i64) -> Result<Spent> {
    let total = totals(conn, "runtime", day).await?.into_iter();
    Ok(total.fold(Spent { day, ..Spent::default() }, |mut spent, row| {
        spent.usage += row.usage;
        spent.tasks += row.tasks as u32;
        spent
    }))
}

pub async fn since(conn: &mut Conn, day: i64) -> Result<Stats> {
    let mut by_day = totals(conn, "CAST(day AS TEXT)", day).await?;
    for row in &mut by_day {
        let start = row.name.parse().ok().and_then(|day: i64| jiff::Timestamp::from_millisecond(day * DAY).ok());
        row.name = start.unwrap_or_default().strftime("%Y-%m-%d").to_string();
    }
    Ok(Stats {
        by_role: totals(conn, "COALESCE(role, 'none')", day).await?,
        by_runtime: totals(conn, "runtime", day).await?,
        by_model: totals(conn, "COALESCE(model, runtime || ' default')", day).await?,
        by_day,
    })
}

async fn totals(conn: &mut Conn, name: &'static str, since_day: i64) -> Result<Vec<StatsRow>> {
    let sums = ["COALESCE(passed, 0)", "duration_ms", "input_tokens", "cached_tokens", "output_tokens", "cost_micros"];
    let sums = sums.map(|column| format!("CAST(SUM({column}) AS BIGINT)")).join(", ");
    let query = format!(
        "SELECT {name}, count(*), count(passed), {sums}, MAX(cost_incomplete), MAX(cost_estimated)
         FROM tally WHERE day >= ? GROUP BY 1 ORDER BY 1"
    );
    type Totals = (String, i64, i64, i64, i64, i64, i64, i64, Option<i64>, i64, i64);
    let rows = conn.rows::<Totals>(sql!(query, since_day)).await?.into_iter();
    let rows = rows.map(|(name, tasks, judged, passed, ms, input, cached, output, micros, incomplete, estimated)| {
        let usage = Usage {
            input_tokens: input as u64,
            cached_tokens: cached as u64,
            output_tokens: output as u64,
            cost_usd: micros.map(|micros| micros as f64 / 1e6),
            cost_incomplete: incomplete != 0,
            cost_estimated: estimated != 0,
        };
        let [tasks, first_attempts, first_passes, duration_ms] = [tasks, judged, passed, ms].map(i64::unsigned_abs);
        StatsRow { name, tasks, first_attempts, first_passes, duration_ms, usage }
    });
    Ok(rows.collect())
}
