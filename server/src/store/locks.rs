//! The locks that let several servers write at once. None of them is ever waited for, and all end with the transaction.

use super::Conn;
use super::sql::sql;
use crate::error::Result;

/// Locks the rows of `table` with these ids, and returns those that it skipped because another server has them.
pub async fn rows(conn: &mut Conn, table: &'static str, ids: &[&str]) -> Result<Vec<String>> {
    if ids.is_empty() {
        return Ok(vec![]);
    }
    let wanted = format!("SELECT id FROM {table} WHERE id = ANY (string_to_array(?, chr(10)))");
    let (query, ids) = (format!("{wanted} AND id NOT IN ({wanted} FOR UPDATE SKIP LOCKED)"), ids.join("\n"));
    Ok(conn.rows(sql!(query, &ids, &ids)).await?.into_iter().map(|(id,)| id).collect())
}

/// Locks something that has no row, unless another server has it.
pub async fn named(conn: &mut Conn, name: &'static str) -> Result<bool> {
    let query = sql!("SELECT 1::bigint WHERE pg_try_advisory_xact_lock(hashtext('muster'), hashtext(?))", name);
    Ok(conn.row::<(i64,)>(query).await?.is_some())
}
