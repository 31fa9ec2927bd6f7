//! The locks that let several servers write at once. None of them is ever waited for, and all end with the transaction.

use super::Conn;
use super::sql::sql;
use crate::error::Result;

/// Locks the rows of `table` with these ids, and returns those that it skipped because another server has them.
pub async fn rows(conn: &mut Conn, table: &'static str, ids: &[&str]) -> Result<Vec<String>> {
    if ids.is_empty() {
        return Ok(vec![]);
    }
    let row = format!("SELECT 1 FROM {table} WHERE id = wanted");
    // A row that is still to be inserted is locked by its name, or two inserts of it would wait for each other.
    let query = format!(
        "SELECT wanted FROM unnest(string_to_array(?, chr(10))) AS wanted WHERE NOT CASE
            WHEN EXISTS ({row}) THEN EXISTS ({row} FOR UPDATE SKIP LOCKED)
            ELSE pg_try_advisory_xact_lock(hashtext('{table}'), hashtext(wanted)) END"
    );
    Ok(conn.rows(sql!(query, ids.join("\n"))).await?.into_iter().map(|(id,)| id).collect())
}

/// Locks something that has no row, unless another server has it.
pub async fn named(conn: &mut Conn, name: &'static str) -> Result<bool> {
    let query = sql!("SELECT 1::bigint WHERE pg_try_advisory_xact_lock(hashtext('muster'), hashtext(?))", name);
    Ok(conn.row::<(i64,)>(query).await?.is_some())
}
