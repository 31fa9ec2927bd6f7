//! The daemons that have connected, the projects that they were asked about, and mail between their servers.

use muster_protocol::link::Offer;
use muster_protocol::{Millis, RolePool};
use serde::{Deserialize, Serialize};

use super::sql::{Sql, sql, values};
use super::{Batch, Conn};
use crate::error::Result;
use crate::values::json;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DaemonRow {
    pub id: String,
    pub name: String,
    pub version: String,
    pub offer: Offer,
    pub draining: bool,
    /// The server that it is connected to.
    #[serde(skip)]
    pub server: Option<String>,
    #[serde(skip)]
    pub seen_at: Millis,
}

pub fn write<'a>(batch: &mut Batch, version: i64, rows: impl Iterator<Item = &'a DaemonRow>) {
    batch.insert(
        "daemon (id, version, server, seen_at, body)",
        rows.map(|row| values![&row.id, version, row.server.as_deref(), row.seen_at, json(row)]),
        "ON CONFLICT (id) DO UPDATE
         SET version = excluded.version, server = excluded.server, seen_at = excluded.seen_at, body = excluded.body",
    );
}

pub async fn changed_since(conn: &mut Conn, revision: i64) -> Result<Vec<DaemonRow>> {
    let rows = conn.rows(sql!("SELECT server, seen_at, body FROM daemon WHERE version > ?", revision)).await?;
    let parse = |(server, seen_at, body): (Option<String>, Millis, String)| {
        Ok(DaemonRow { server, seen_at, ..serde_json::from_str(&body)? })
    };
    rows.into_iter().map(parse).collect()
}

pub fn write_project(repo: &str, project: &str, roles: &RolePool) -> Sql {
    sql!(
        "INSERT INTO project (repo, project, body) VALUES (?, ?, ?)
         ON CONFLICT (repo) DO UPDATE SET project = excluded.project, body = excluded.body",
        repo,
        project,
        json(roles),
    )
}

/// Each repository, and the project that it is a clone of.
pub async fn projects(conn: &mut Conn) -> Result<Vec<(String, String)>> {
    conn.rows(sql!("SELECT repo, project FROM project")).await
}

/// A repository's project and roles, as they were when a daemon was last asked.
pub async fn project(conn: &mut Conn, repo: &str) -> Result<Option<(String, RolePool)>> {
    let row = conn.row::<(String, String)>(sql!("SELECT project, body FROM project WHERE repo = ?", repo)).await?;
    row.map(|(project, body)| Ok((project, serde_json::from_str(&body)?))).transpose()
}

pub fn post_mail(server: &str, letter: &impl Serialize) -> Sql {
    sql!("INSERT INTO mail (server, body) VALUES (?, ?)", server, json(letter))
}

pub fn take_mail(server: &str) -> Sql {
    sql!("DELETE FROM mail WHERE server = ? RETURNING body", server)
}
