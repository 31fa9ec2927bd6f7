//! What needs a person, and the notifications that say so.

use muster_protocol::api::Notice;
use muster_protocol::{Millis, Need};

use super::Conn;
use super::sql::{Sql, sql};
use crate::error::Result;
use crate::values::json;

/// Oldest first.
pub async fn needs(conn: &mut Conn) -> Result<Vec<Need>> {
    let mut needs: Vec<Need> = conn.bodies(sql!("SELECT body FROM need WHERE open = 1")).await?;
    needs.sort_by_key(|need| need.opened_at);
    Ok(needs)
}

pub async fn notices(conn: &mut Conn) -> Result<Vec<Notice>> {
    conn.bodies(sql!("SELECT body FROM notice WHERE dismissed = 0 ORDER BY created_at DESC LIMIT 500")).await
}

/// Dismissed ones too.
pub async fn notice(conn: &mut Conn, id: &str) -> Result<Option<Notice>> {
    conn.body(sql!("SELECT body FROM notice WHERE id = ?", id)).await
}

pub fn add_notice(notice: &Notice) -> Sql {
    let insert = "INSERT INTO notice (id, dismissed, created_at, body) VALUES (?, 0, ?, ?) ON CONFLICT DO NOTHING";
    sql!(insert, &notice.content.id, notice.created_at, json(notice))
}

pub fn dismiss_notice(id: &str) -> Sql {
    sql!("UPDATE notice SET dismissed = 1 WHERE id = ?", id)
}

pub fn add_notification(id: &str, notifier: &str, body: &str) -> Sql {
    let insert = "INSERT INTO notification (id, notifier, due_at, tries, body) VALUES (?, ?, 0, 0, ?)
                  ON CONFLICT DO NOTHING";
    sql!(insert, id, notifier, body)
}

/// Takes a notifier's next due notification until `until`, and returns its id, its tries so far and its JSON.
pub async fn claim_notification(
    conn: &mut Conn,
    notifier: &str,
    now: Millis,
    until: Millis,
) -> Result<Option<(String, i64, String)>> {
    let skip_locked = if conn.is_postgres() { "FOR UPDATE SKIP LOCKED" } else { "" };
    let claim = format!(
        "UPDATE notification SET due_at = ?, tries = tries + 1
         WHERE id = (SELECT id FROM notification WHERE notifier = ? AND due_at <= ? ORDER BY id LIMIT 1 {skip_locked})
         RETURNING id, tries, body"
    );
    conn.row(sql!(claim, until, notifier, now)).await
}

/// Makes all of a notifier's notifications due, claimed or not.
pub async fn release_notifications(conn: &mut Conn, notifier: &str) -> Result<()> {
    conn.run(sql!("UPDATE notification SET due_at = 0 WHERE notifier = ?", notifier)).await.map(drop)
}

pub async fn next_notification_at(conn: &mut Conn, notifier: &str) -> Result<Option<Millis>> {
    let query = sql!("SELECT due_at FROM notification WHERE notifier = ? ORDER BY due_at LIMIT 1", notifier);
    Ok(conn.row(query).await?.map(|(at,)| at))
}

/// Removes a notification, or sets the time of its next try.
pub async fn settle_notification(conn: &mut Conn, id: &str, retry_at: Option<Millis>) -> Result<()> {
    let statement = match retry_at {
        Some(at) => sql!("UPDATE notification SET due_at = ? WHERE id = ?", at, id),
        None => sql!("DELETE FROM notification WHERE id = ?", id),
    };
    conn.run(statement).await.map(drop)
}
