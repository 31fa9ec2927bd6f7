//! Whole copies of the store: backups, restores, and the move to PostgreSQL. A backup is a folder of SQLite files.

use std::path::Path;

use futures_util::TryStreamExt;
use muster_host::home::Home;
use sqlx::any::{AnyRow, AnyTypeInfoKind};
use sqlx::{Column, Row};

use super::schema::Part;
use super::sql::{Value, sql};
use super::{Batch, Conn, Store, create_private};
use crate::error::{Error, Result};
use crate::values::now;

/// Copies the store into a new folder, while servers go on using it.
pub async fn backup(home: &Home, database_url: Option<&str>, folder: &Path) -> Result<()> {
    if database_url.is_none() {
        require_store(home.root())?;
    }
    if folder.read_dir().map_or(folder.exists(), |mut entries| entries.next().is_some()) {
        return Err(Error::Invalid(format!("{} already exists; name a new or empty folder", folder.display())));
    }
    let target = Home::at(folder)?;
    let source = Store::connect(home.root(), database_url)?;
    let done = async {
        if database_url.is_some() {
            return copy(&source, Store::open(target.root(), None).await?).await;
        }
        // Control first: the transcripts then hold at least what it refers to.
        for (part, db) in source.parts() {
            vacuum_into(&mut db.first_conn().await?, &target.root().join(part.file)).await?;
        }
        Ok(())
    };
    let done = done.await;
    source.close().await;
    done
}

/// Replaces the home's SQLite store with a backup. What it replaces is moved under `backups/`.
pub async fn restore(home: &Home, folder: &Path) -> Result<()> {
    let _lock = home.lock("server")?;
    require_store(folder)?;
    let staging = home.root().join("restoring");
    muster_host::disk::remove(&staging).map_err(Error::at(&staging))?;
    let staging = home.folder("restoring")?;
    for part in [Part::CONTROL, Part::TRANSCRIPTS] {
        // The backup before a migration holds only the part that was migrated.
        for name in with_side_files(part.file).filter(|name| folder.join(name).exists()) {
            let (from, to) = (folder.join(&name), staging.join(&name));
            std::fs::copy(&from, &to).and_then(|_| std::fs::File::open(&to)?.sync_all()).map_err(Error::at(&from))?;
        }
    }
    let restored: Vec<_> =
        [Part::CONTROL, Part::TRANSCRIPTS].into_iter().filter(|part| staging.join(part.file).exists()).collect();
    for part in &restored {
        let checked = check(*part, &staging).await;
        checked.map_err(|error| Error::Invalid(format!("cannot restore {}: {error}", folder.display())))?;
    }
    let kept = home.folder(format!("backups/before-restore-{}", now()))?;
    for name in restored.iter().flat_map(|part| with_side_files(part.file)) {
        for (from, to) in [(home.root(), kept.as_path()), (&staging, home.root())] {
            if from.join(&name).exists() {
                std::fs::rename(from.join(&name), to.join(&name)).map_err(Error::at(from))?;
            }
        }
    }
    muster_host::disk::remove(&staging).map_err(Error::at(&staging))
}

/// Copies the home's SQLite store into an empty PostgreSQL database. No server may be using the home.
pub async fn copy_database(home: &Home, url: &str) -> Result<()> {
    let _lock = home.lock("server")?;
    require_store(home.root())?;
    let source = Store::open(home.root(), None).await?;
    let done = async { copy(&source, Store::open(home.root(), Some(url)).await?).await }.await;
    source.close().await;
    done
}

pub(super) async fn before_migration(part: Part, conn: &mut Conn, home: &Path, version: i64) -> Result<()> {
    if !conn.is_postgres() {
        let file = Home::at(home)?.folder(format!("backups/before-schema-{version}"))?.join(part.file);
        muster_host::disk::remove(&file).map_err(Error::at(&file))?;
        return vacuum_into(conn, &file).await;
    }
    let schema = format!("before_schema_{version}");
    conn.snapshot().await?;
    let present: Vec<(String,)> =
        conn.rows(sql!("SELECT CAST(tablename AS TEXT) FROM pg_tables WHERE schemaname = current_schema()")).await?;
    let mut batch = Batch::default();
    batch.push(sql!(format!("CREATE SCHEMA IF NOT EXISTS {schema}")));
    for table in part.tables.iter().filter(|table| present.iter().any(|(name,)| name == *table)) {
        batch.push(sql!(format!("CREATE TABLE IF NOT EXISTS {schema}.{table} AS TABLE {table}")));
    }
    conn.commit(batch).await
}

fn with_side_files(file: &str) -> impl Iterator<Item = String> {
    ["", "-wal", "-shm"].into_iter().map(move |suffix| format!("{file}{suffix}"))
}

fn require_store(folder: &Path) -> Result<()> {
    if [Part::CONTROL, Part::TRANSCRIPTS].iter().any(|part| folder.join(part.file).is_file()) {
        return Ok(());
    }
    Err(Error::Invalid(format!("{} holds no Muster database ({})", folder.display(), Part::CONTROL.file)))
}

async fn check(part: Part, folder: &Path) -> Result<()> {
    let db = super::Db::sqlite(&folder.join(part.file))?;
    let checked = async {
        let mut conn = db.first_conn().await?;
        part.is_current(&mut conn).await?;
        let sound = conn.row(sql!("PRAGMA quick_check")).await? == Some(("ok".to_owned(),));
        match sound && part.applied(&mut conn).await? > 0 {
            true => Ok(()),
            false => Err(Error::Invalid(format!("{} is damaged, or is not Muster's", part.file))),
        }
    };
    let checked = checked.await;
    db.close().await;
    checked
}

async fn vacuum_into(conn: &mut Conn, file: &Path) -> Result<()> {
    create_private(file)?;
    conn.run(sql!("VACUUM INTO ?", file.to_string_lossy().into_owned())).await?;
    std::fs::File::open(file).and_then(|file| file.sync_all()).map_err(Error::at(file))
}

async fn copy(source: &Store, target: Store) -> Result<()> {
    let done = async {
        let used = sql!("SELECT (SELECT count(*) FROM goal_run) + (SELECT count(*) FROM token)");
        if target.control.conn().await?.row(used).await? != Some((0_i64,)) {
            return Err(Error::Conflict("a Muster server has already used that database; name an empty one".into()));
        }
        let mut written = vec![];
        for ((part, from), (_, to)) in source.parts().into_iter().zip(target.parts()) {
            let (mut from, mut to) = (from.first_conn().await?, to.conn().await?);
            if !part.is_current(&mut from).await? {
                return Err(Error::Conflict("the database needs a migration first; start this Muster on it".into()));
            }
            from.snapshot().await?;
            from.allow_idling().await?;
            to.begin().await?;
            to.allow_idling().await?;
            for table in part.tables {
                copy_table(table, &mut from, &mut to).await?;
            }
            from.end().await?;
            written.push(to);
        }
        // Control last: until it commits, the target counts as empty and the copy can be run again.
        for mut to in written.into_iter().rev() {
            to.commit(Batch::default()).await?;
        }
        Ok(())
    };
    let done = done.await;
    target.close().await;
    done
}

async fn copy_table(table: &str, from: &mut Conn, to: &mut Conn) -> Result<()> {
    to.run(sql!(format!("DELETE FROM {table}"))).await?;
    let mut chunks = from.stream(sql!(format!("SELECT * FROM {table}"))).try_chunks(64).map_err(|error| error.1);
    while let Some(rows) = chunks.try_next().await? {
        let mut batch = Batch::default();
        batch.insert(table, rows.iter().map(values_of).collect::<Result<Vec<_>, _>>()?, "");
        to.run_all(batch).await?;
    }
    Ok(())
}

fn values_of(row: &AnyRow) -> Result<Vec<Value>, sqlx::Error> {
    let value = |column: &<sqlx::Any as sqlx::Database>::Column| match column.type_info().kind() {
        AnyTypeInfoKind::Text => row.try_get(column.ordinal()).map(Value::Text),
        AnyTypeInfoKind::Blob => row.try_get(column.ordinal()).map(Value::Blob),
        _ => row.try_get(column.ordinal()).map(Value::Int),
    };
    row.columns().iter().map(value).collect()
}
