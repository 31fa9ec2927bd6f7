//! One way to run SQL on both SQLite and PostgreSQL. Statements are written with `?` for each value.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyPoolOptions, AnyRow};
use sqlx::pool::PoolConnection;
use sqlx::query::Query;
use sqlx::{Any, AnyPool, AssertSqlSafe, ConnectOptions, Executor, FromRow};

use crate::error::{Error, Result};

/// Both databases look up and cache a statement by its text, and SQLite compiles a long one slowly.
const ROWS_PER_STATEMENT: usize = 64;
/// A SQLite transaction of up to this many statements is sent whole, as one round trip to the driver's thread.
const STATEMENTS_PER_TRIP: usize = 10;

/// A null has a type too: PostgreSQL fixes a statement's types when it is first run.
#[derive(Debug, Clone)]
pub enum Value {
    Int(Option<i64>),
    Text(Option<String>),
    Blob(Vec<u8>),
}

macro_rules! value_from {
    ($($name:ident: $type:ty => $value:expr,)+) => {
        $(impl From<$type> for Value {
            fn from($name: $type) -> Self {
                $value
            }
        })+
    };
}

value_from! {
    number: i64 => Self::Int(Some(number)),
    number: Option<i64> => Self::Int(number),
    number: u64 => Self::Int(Some(number.try_into().unwrap_or(i64::MAX))),
    number: usize => (number as u64).into(),
    flag: bool => Self::Int(Some(flag.into())),
    // PostgreSQL's text cannot hold NUL. JSON escapes it, so only names and search words are touched.
    text: String => Self::Text(Some(if text.contains('\0') { text.replace('\0', "\u{fffd}") } else { text })),
    text: &str => text.to_owned().into(),
    text: &String => text.clone().into(),
    text: Option<&str> => text.map_or(Self::Text(None), Self::from),
    bytes: Vec<u8> => Self::Blob(bytes),
}

/// A statement and its values. Its text never holds anything that came from outside.
#[derive(Debug, Clone, Default)]
pub struct Sql {
    text: Cow<'static, str>,
    values: Vec<Value>,
}

macro_rules! values {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::sql::Value::from($value)),*] };
}

macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::sql::Sql::new($text, vec![$($crate::store::sql::Value::from($value)),*])
    };
}
pub(crate) use {sql, values};

impl Sql {
    pub fn new(text: impl Into<Cow<'static, str>>, values: Vec<Value>) -> Self {
        Self { text: text.into(), values }
    }

    pub fn push(&mut self, more: Sql) {
        self.text.to_mut().push_str(&more.text);
        self.values.extend(more.values);
    }

    fn query(self, postgres: bool) -> Query<'static, Any, AnyArguments> {
        let text = if postgres { number_placeholders(&self.text).into() } else { self.text };
        self.values.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
            Value::Int(number) => query.bind(number),
            Value::Text(text) => query.bind(text),
            Value::Blob(bytes) => query.bind(bytes),
        })
    }
}

fn number_placeholders(text: &str) -> String {
    text.split('?').enumerate().fold(String::new(), |mut numbered, (n, part)| {
        let _ = if n == 0 { numbered.write_str(part) } else { write!(numbered, "${n}{part}") };
        numbered
    })
}

/// Statements that commit together.
#[derive(Debug, Default)]
pub struct Batch(Vec<Sql>);

impl Batch {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, statement: Sql) {
        self.0.push(statement);
    }

    pub fn append(&mut self, other: Batch) {
        self.0.extend(other.0);
    }

    /// Inserts rows with few statements. No two rows may have the same key.
    pub fn insert(&mut self, table: &str, rows: impl IntoIterator<Item = Vec<Value>>, on_conflict: &str) {
        let mut rows = rows.into_iter().peekable();
        while let Some(first) = rows.peek() {
            let marks = format!("({}),", vec!["?"; first.len()].join(","));
            let (mut text, mut values) = (format!("INSERT INTO {table} VALUES "), vec![]);
            for row in rows.by_ref().take(ROWS_PER_STATEMENT) {
                text.push_str(&marks);
                values.extend(row);
            }
            text.pop();
            self.push(Sql::new(text + " " + on_conflict, values));
        }
    }
}

/// A pool of connections to one database.
#[derive(Clone)]
pub struct Db {
    pool: AnyPool,
    /// Run on each new connection.
    setup: &'static str,
    postgres: bool,
}

impl Db {
    pub fn sqlite(file: &Path) -> Result<Self> {
        let escaped = file.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}"));
        let options = AnyPoolOptions::new().max_connections(5).test_before_acquire(false).max_lifetime(None);
        let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;
                     PRAGMA journal_size_limit = 16777216; PRAGMA fullfsync = ON";
        Self::open(options.idle_timeout(None), &format!("sqlite://{}", escaped.collect::<String>()), setup, false)
    }

    pub fn postgres(url: &str) -> Result<Self> {
        // A server that freezes while it holds locks must not keep them for good.
        // Compiling a query costs more than any of these takes.
        let setup = "SET idle_in_transaction_session_timeout = '30s'; SET client_min_messages = warning; SET jit = off";
        Self::open(AnyPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5)), url, setup, true)
    }

    fn open(options: AnyPoolOptions, url: &str, setup: &'static str, postgres: bool) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let options =
            options.after_connect(move |conn, _| Box::pin(async move { conn.execute(setup).await.map(drop) }));
        let pool = options.connect_lazy(url).map_err(|error| Error::Invalid(format!("bad database URL: {error}")))?;
        Ok(Self { pool, setup, postgres })
    }

    /// Whether other servers may be using it.
    pub fn is_shared(&self) -> bool {
        self.postgres
    }

    pub async fn conn(&self) -> Result<Conn> {
        Ok(Conn { inner: self.pool.acquire().await?, postgres: self.postgres, in_transaction: false })
    }

    /// Like [`Db::conn`], but says why when there is none: the pool tries again in silence until its time is up.
    pub async fn first_conn(&self) -> Result<Conn> {
        let cause = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let mut direct = self.pool.connect_options().connect().await?;
            direct.execute(self.setup).await?;
            std::future::pending().await
        };
        tokio::select! {
            conn = self.conn() => conn,
            refusal = cause => refusal,
        }
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

/// One connection. Dropping it inside a transaction rolls that back.
pub struct Conn {
    inner: PoolConnection<Any>,
    postgres: bool,
    in_transaction: bool,
}

pub trait Row: for<'r> FromRow<'r, AnyRow> + Send {}
impl<T: for<'r> FromRow<'r, AnyRow> + Send> Row for T {}

impl Conn {
    pub fn is_postgres(&self) -> bool {
        self.postgres
    }

    pub fn raw(&mut self) -> &mut sqlx::AnyConnection {
        &mut self.inner
    }

    /// Returns the number of rows that it changed.
    pub async fn run(&mut self, statement: Sql) -> Result<u64> {
        Ok(statement.query(self.postgres).execute(&mut *self.inner).await?.rows_affected())
    }

    pub fn stream(&mut self, statement: Sql) -> impl Stream<Item = Result<AnyRow>> + Send + Unpin {
        statement.query(self.postgres).fetch(&mut *self.inner).map_err(Error::from)
    }

    pub async fn rows<T: Row>(&mut self, statement: Sql) -> Result<Vec<T>> {
        self.stream(statement).and_then(|row| async move { Ok(T::from_row(&row)?) }).try_collect().await
    }

    pub async fn row<T: Row>(&mut self, statement: Sql) -> Result<Option<T>> {
        Ok(self.rows(statement).await?.pop())
    }

    /// Reads a single column of JSON.
    pub async fn bodies<T: DeserializeOwned + Send>(&mut self, statement: Sql) -> Result<Vec<T>> {
        let parse = |row| async move { Ok(serde_json::from_str(&<(String,)>::from_row(&row)?.0)?) };
        self.stream(statement).and_then(parse).try_collect().await
    }

    pub async fn body<T: DeserializeOwned + Send>(&mut self, statement: Sql) -> Result<Option<T>> {
        Ok(self.bodies(statement).await?.pop())
    }

    /// Starts a transaction that will write, unless one is open.
    pub async fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.in_transaction, true) {
            return Ok(());
        }
        self.run(sql!(if self.postgres { "BEGIN" } else { "BEGIN IMMEDIATE" })).await.map(drop)
    }

    /// Starts a transaction whose reads all see the same moment.
    pub async fn snapshot(&mut self) -> Result<()> {
        self.in_transaction = true;
        self.run(sql!(if self.postgres { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" })).await.map(drop)
    }

    /// Lets the open transaction wait for as long as a copy takes.
    pub async fn allow_idling(&mut self) -> Result<()> {
        if self.postgres {
            self.run(sql!("SET LOCAL idle_in_transaction_session_timeout = 0")).await?;
        }
        Ok(())
    }

    /// Ends a transaction that wrote nothing.
    pub async fn end(&mut self) -> Result<()> {
        if self.in_transaction {
            self.run(sql!("ROLLBACK")).await?;
            self.in_transaction = false;
        }
        Ok(())
    }

    pub async fn run_all(&mut self, batch: Batch) -> Result<()> {
        for statement in batch.0 {
            self.run(statement).await?;
        }
        Ok(())
    }

    /// Runs a batch in the open transaction, or in one of its own, and commits.
    pub async fn commit(&mut self, mut batch: Batch) -> Result<()> {
        if !self.in_transaction && batch.0.len() == 1 {
            return self.run_all(batch).await;
        }
        if !self.in_transaction && !self.postgres && batch.0.len() <= STATEMENTS_PER_TRIP {
            let mut whole = sql!("BEGIN IMMEDIATE;");
            for statement in batch.0 {
                whole.push(statement);
                whole.push(sql!(";"));
            }
            whole.push(sql!("COMMIT"));
            self.in_transaction = true;
            self.run(whole).await?;
        } else {
            self.begin().await?;
            batch.push(sql!("COMMIT"));
            self.run_all(batch).await?;
        }
        self.in_transaction = false;
        Ok(())
    }

    /// Runs `statements` and commits in one message, so that this process cannot stall between the two. They take no
    /// values. Returns their first row.
    pub async fn commit_with<T: Row>(&mut self, statements: &str) -> Result<Option<T>> {
        let rows = sqlx::raw_sql(AssertSqlSafe(format!("{statements}; COMMIT"))).fetch_all(&mut *self.inner).await?;
        self.in_transaction = false;
        Ok(rows.first().map(T::from_row).transpose()?)
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        if self.in_transaction {
            self.inner.close_on_drop();
        }
    }
}
