//! Migrations, with a backup before each and a refusal of what a newer Muster wrote.

use std::path::Path;

use sqlx::migrate::Migrator;

use super::sql::sql;
use super::{Conn, Db, backup};
use crate::error::{Error, Result};

/// One of the store's two databases.
#[derive(Clone, Copy)]
pub struct Part {
    pub file: &'static str,
    /// Every table that a copy carries.
    pub tables: &'static [&'static str],
    /// The table of applied migrations. On PostgreSQL both parts share a database.
    history: &'static str,
    migrator: fn(postgres: bool) -> Migrator,
}

impl Part {
    pub const CONTROL: Self = Self {
        file: "muster.db",
        tables: &[
            "head",
            "goal_run",
            "goal_frozen",
            "goal_subtask",
            "task",
            "need",
            "event",
            "tally",
            "daemon",
            "project",
            "claim",
            "notice",
            "notification",
            "token",
            "pass",
        ],
        history: "control_migration",
        migrator: |postgres| {
            if postgres { sqlx::migrate!("../migrations/postgres") } else { sqlx::migrate!("../migrations/sqlite") }
        },
    };

    pub const TRANSCRIPTS: Self = Self {
        file: "transcripts.db",
        tables: &["entry", "blob", "blob_chunk", "bundle"],
        history: "transcripts_migration",
        migrator: |postgres| match postgres {
            true => sqlx::migrate!("../migrations/postgres/transcripts"),
            false => sqlx::migrate!("../migrations/sqlite/transcripts"),
        },
    };

    pub async fn migrate(self, db: &Db, home: &Path) -> Result<()> {
        self.migrate_with((self.migrator)(db.is_shared()), db, home).await
    }

    async fn migrate_with(self, mut migrator: Migrator, db: &Db, home: &Path) -> Result<()> {
        let mut conn = db.first_conn().await?;
        let (applied, known) = (self.applied(&mut conn).await?, latest(&migrator));
        refuse_newer(applied, known)?;
        if applied == known {
            return Ok(());
        }
        if applied > 0 {
            backup::before_migration(self, &mut conn, home, known).await?;
        } else if !conn.is_postgres() {
            // So that `muster gc` can hand space back. The setting only takes hold through a vacuum.
            conn.run(sql!("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")).await?;
        }
        migrator.dangerous_set_table_name(self.history);
        let done = migrator.run_direct(None, conn.raw(), false).await;
        done.map_err(|error| Error::Internal(format!("cannot migrate the database: {error}")))
    }

    /// Refuses a database that this Muster cannot read, and says whether it needs no migration.
    pub async fn is_current(self, conn: &mut Conn) -> Result<bool> {
        let (applied, known) = (self.applied(conn).await?, latest(&(self.migrator)(conn.is_postgres())));
        refuse_newer(applied, known).map(|()| applied == known)
    }

    /// Zero for an empty database.
    pub async fn applied(self, conn: &mut Conn) -> Result<i64> {
        let exists = match conn.is_postgres() {
            true => sql!("SELECT count(to_regclass(?))", self.history),
            false => sql!("SELECT count(*) FROM sqlite_schema WHERE name = ?", self.history),
        };
        if conn.row(exists).await? == Some((0_i64,)) {
            return Ok(0);
        }
        let version = conn.row(sql!(format!("SELECT COALESCE(MAX(version), 0) FROM {}", self.history))).await?;
        Ok(version.map_or(0, |(version,)| version))
    }
}

fn latest(migrator: &Migrator) -> i64 {
    migrator.iter().map(|migration| migration.version).max().unwrap_or(0)
}

fn refuse_newer(applied: i64, known: i64) -> Result<()> {
    if applied <= known {
        return Ok(());
    }
    Err(Error::Conflict(format!(
        "the database was written by a newer Muster (schema {applied}; this one knows up to {known}); \
         upgrade Muster, or restore an earlier backup"
    )))
}

#[cfg(test)]
mod tests {
    use sqlx::SqlStr;
    use sqlx::migrate::{Migration, MigrationType};

    use super::*;
    use crate::store::Store;

    /// Migrates as a later Muster would, and checks the backup with `old_seq`.
    async fn upgrade(url: Option<&str>, old_seq: impl AsyncFnOnce(&Store, &Path) -> Option<(i64,)>) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path(), url).await.unwrap();
        let mut migrations: Vec<_> = (Part::CONTROL.migrator)(url.is_some()).iter().cloned().collect();
        let change = SqlStr::from_static("UPDATE head SET seq = 7");
        migrations.push(Migration::new(9999, "later".into(), MigrationType::Simple, change, false));
        Part::CONTROL.migrate_with(Migrator::with_migrations(migrations), &store.control, home.path()).await.unwrap();

        assert_eq!(old_seq(&store, home.path()).await, Some((0,)));
        let refusal = Store::open(home.path(), url).await.err().unwrap().to_string();
        assert!(refusal.contains("newer Muster"), "{refusal}");
    }

    #[tokio::test]
    async fn sqlite_is_backed_up_before_a_migration_and_then_refused_by_older_code() {
        upgrade(None, async |_, home| {
            let backup = Db::sqlite(&home.join("backups/before-schema-9999/muster.db")).unwrap();
            backup.conn().await.unwrap().row(sql!("SELECT seq FROM head")).await.unwrap()
        })
        .await;
    }

    #[tokio::test]
    async fn postgres_is_backed_up_before_a_migration_and_then_refused_by_older_code() {
        let postgres = muster_testkit::Postgres::start();
        upgrade(Some(&postgres.url()), async |store, _| {
            store.control.conn().await.unwrap().row(sql!("SELECT seq FROM before_schema_9999.head")).await.unwrap()
        })
        .await;
    }
}
