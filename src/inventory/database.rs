//! Connections, transactions and their locks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions};
use sqlx::{AssertSqlSafe, Postgres, Row, Sqlite, postgres::PgArguments};

use super::statement::{Bound, Dialect, Statement};
use super::{Shape, TableKey, Value};
use crate::api::properties::Properties;
use crate::api::validate::{self, Database};
use crate::api::{CatalogSpec, InventorySpec};
use crate::catalog::Connection;
use crate::catalog::sql::{Pool, pool_options, postgres_options};
use crate::common::{Error, ErrorKind, Failure, Reason, digest};

/// How long a writer to SQLite waits for another, who may be recording millions of files.
const BUSY_TIMEOUT: Duration = Duration::from_mins(10);
/// The key of PostgreSQL's advisory lock on the whole inventory.
const WHOLE_LOCK: i64 = i64::from_be_bytes(*b"lakeward");

/// An inventory in SQLite or PostgreSQL. Clones share their connections.
///
/// The first write creates or migrates it. Until then it reads as empty.
#[derive(Clone)]
pub struct Inventory(Arc<Shared>);

struct Shared {
    pool: Pool,
    file: Option<PathBuf>,
    /// For messages: without credentials.
    address: String,
    properties: Properties,
}

/// What a transaction keeps other writers from. In SQLite that is always everything.
pub enum Lock<'a> {
    Whole,
    Table(&'a TableKey),
}

enum Open {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

/// Dropping it rolls it back.
pub struct Transaction {
    open: Open,
    inventory: Inventory,
    /// For its failures.
    reason: ErrorKind,
}

impl Inventory {
    /// Contacts nothing yet. `uri` is as a Catalog's `inventory.uri`, and `properties` may hold `inventory.user`,
    /// `inventory.password` and `lakewarden.ca-bundle`. Call it inside a Tokio runtime.
    pub fn new(uri: &str, properties: BTreeMap<String, String>) -> Result<Self, Failure> {
        let inventory = Some(InventorySpec {
            uri: uri.to_owned(),
            ..Default::default()
        });
        Self::at(
            uri,
            &Properties::new(
                &CatalogSpec {
                    inventory,
                    ..Default::default()
                },
                properties,
            ),
        )
    }

    /// The one that a Catalog names.
    pub fn of(connection: &Connection) -> Result<Self, Failure> {
        let missing = "The Catalog has no inventory. Set its spec.inventory.uri.";
        let (spec, properties) = connection
            .inventory()
            .ok_or_else(|| Failure::new(Reason::InvalidSpec, missing))?;
        Self::at(&spec.uri, properties)
    }

    fn at(uri: &str, properties: &Properties) -> Result<Self, Failure> {
        let invalid = |error| Failure::new(Reason::InvalidSpec, format!("inventory.uri: {error}"));
        let (pool, file, address) = match validate::inventory_database(uri).map_err(invalid)? {
            Database::Sqlite(file) => {
                let options = SqliteConnectOptions::new()
                    .filename(file.path())
                    .create_if_missing(true);
                // A negative size is in KiB. A prepared insert of many rows can take megabytes.
                let options = options
                    .page_size(16 << 10)
                    .pragma("cache_size", "-32768")
                    .statement_cache_capacity(16);
                // Deleted rows are overwritten, so that bounds which are no longer wanted leave the file too.
                let options = options
                    .busy_timeout(BUSY_TIMEOUT)
                    .pragma("secure_delete", "ON");
                (
                    Pool::Sqlite(pool_options().connect_lazy_with(options)),
                    Some(file.path().into()),
                    file.path().into(),
                )
            }
            Database::Postgres(url) => {
                let options = postgres_options(url, properties, "inventory.uri", "inventory")
                    .map_err(|error| error.to_failure([properties.secrets()]))?;
                let address = format!("{}:{}", options.get_host(), options.get_port());
                (
                    Pool::Postgres(pool_options().connect_lazy_with(options)),
                    None,
                    address,
                )
            }
        };
        Ok(Self(Arc::new(Shared {
            pool,
            file,
            address,
            properties: properties.clone(),
        })))
    }

    /// Ends the connections of all its clones. With the last one gone, a SQLite database is a single file again.
    pub async fn close(&self) {
        match &self.0.pool {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::Postgres(pool) => pool.close().await,
        }
    }

    pub(crate) fn address(&self) -> &str {
        &self.0.address
    }

    fn failure(&self, reason: ErrorKind, error: &sqlx::Error) -> Failure {
        let database_error = error.as_database_error();
        let code = database_error
            .and_then(|error| error.code())
            .unwrap_or_default();
        let (reason, advice) = match code.as_ref() {
            "28000" | "28P01" | "42501" => (
                ErrorKind::AccessDenied,
                "Check inventory.user and inventory.password, and the user's rights",
            ),
            _ if database_error.is_some_and(|error| error.is_unique_violation()) => (
                reason,
                "Give the units of one kind and segment different identifiers",
            ),
            _ => (
                reason,
                "Check inventory.uri, and that the database is the inventory's own",
            ),
        };
        let problem = match error {
            sqlx::Error::PoolTimedOut => "no connection could be made in time".to_owned(),
            error => error.to_string(),
        };
        Error::new(
            reason,
            format!("Cannot use the inventory at {}.", self.address()),
        )
        .with_source(problem)
        .with_hint(format!("{advice}."))
        .to_failure([self.0.properties.secrets()])
    }

    async fn begin(
        &self,
        reason: ErrorKind,
        sqlite: &'static str,
        postgres: &'static str,
    ) -> Result<Transaction, Failure> {
        let open = match &self.0.pool {
            Pool::Sqlite(pool) => pool.begin_with(sqlite).await.map(Open::Sqlite),
            Pool::Postgres(pool) => pool.begin_with(postgres).await.map(Open::Postgres),
        };
        Ok(Transaction {
            open: open.map_err(|error| self.failure(reason, &error))?,
            inventory: self.clone(),
            reason,
        })
    }

    /// Sees one state throughout. `None` if nothing has been written yet.
    pub(super) async fn begin_reading(&self) -> Result<Option<Transaction>, Failure> {
        if self
            .0
            .file
            .as_ref()
            .is_some_and(|file| matches!(file.try_exists(), Ok(false)))
        {
            return Ok(None);
        }
        let postgres = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        let mut transaction = self.begin(ErrorKind::ReadFailed, "BEGIN", postgres).await?;
        Ok((transaction.schema_version().await? > 0).then_some(transaction))
    }

    pub(super) async fn begin_writing(&self, lock: Lock<'_>) -> Result<Transaction, Failure> {
        if let Some(folder) = self.0.file.as_deref().and_then(Path::parent) {
            tokio::fs::create_dir_all(folder)
                .await
                .map_err(|error| self.failure(ErrorKind::WriteFailed, &error.into()))?;
        }
        let mut transaction = self.begin_locked(&lock).await?;
        if transaction.is_migrated().await? {
            return Ok(transaction);
        }
        transaction.end().await?;
        self.begin_locked(&Lock::Whole).await?.migrate().await?;
        if let Pool::Sqlite(pool) = &self.0.pool {
            // It spares readers from waiting for a writer. If another process is in the way, they wait.
            _ = sqlx::query("PRAGMA journal_mode = WAL").execute(pool).await;
        }
        self.begin_locked(&lock).await
    }

    async fn begin_locked(&self, lock: &Lock<'_>) -> Result<Transaction, Failure> {
        // The timeout frees the locks of a pod whose node has vanished.
        let postgres = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5min'";
        let mut transaction = self
            .begin(ErrorKind::WriteFailed, "BEGIN IMMEDIATE", postgres)
            .await?;
        let (exclusive, shared) = (
            "SELECT pg_advisory_xact_lock(",
            "SELECT pg_advisory_xact_lock_shared(",
        );
        let locks = match lock {
            _ if transaction.dialect() == Dialect::Sqlite => Vec::new(),
            Lock::Whole => vec![(exclusive, WHOLE_LOCK)],
            Lock::Table(table) => {
                let digest = digest::sha256_of_parts(&[
                    &table.storage_plugin,
                    &table.workspace,
                    &table.table_name,
                ]);
                vec![
                    (shared, WHOLE_LOCK),
                    (
                        exclusive,
                        i64::from_str_radix(&digest[..15], 16).unwrap_or(0),
                    ),
                ]
            }
        };
        for (function, key) in locks {
            transaction
                .run(function, |sql| sql.value(key.into()).push(")"))
                .await?;
        }
        Ok(transaction)
    }
}

fn for_sqlite(statement: Statement) -> Query<'static, Sqlite, SqliteArguments> {
    statement.values.into_iter().fold(
        sqlx::query(AssertSqlSafe(statement.text)),
        |query, value| match value {
            Bound::Text(text) => query.bind(text),
            Bound::Integer(number) => query.bind(number),
            Bound::Texts(_) | Bound::Integers(_) => query,
        },
    )
}

fn for_postgres(statement: Statement) -> Query<'static, Postgres, PgArguments> {
    statement.values.into_iter().fold(
        sqlx::query(AssertSqlSafe(statement.text)),
        |query, value| match value {
            Bound::Text(text) => query.bind(text),
            Bound::Integer(number) => query.bind(number),
            Bound::Texts(texts) => query.bind(texts),
            Bound::Integers(numbers) => query.bind(numbers),
        },
    )
}

/// Runs the same code on either driver, whose queries and rows are different types.
macro_rules! on_driver {
    ($transaction:expr, $statement:expr, |$query:ident, $connection:ident| $body:expr) => {
        match &mut $transaction.open {
            Open::Sqlite(open) => {
                let ($query, $connection) = (for_sqlite($statement), &mut **open);
                $body
            }
            Open::Postgres(open) => {
                let ($query, $connection) = (for_postgres($statement), &mut **open);
                $body
            }
        }
        .map_err(|error| $transaction.inventory.failure($transaction.reason, &error))
    };
}

impl Transaction {
    pub(super) fn dialect(&self) -> Dialect {
        match self.open {
            Open::Sqlite(_) => Dialect::Sqlite,
            Open::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(super) fn address(&self) -> &str {
        self.inventory.address()
    }

    /// Returns how many rows it changed.
    pub(super) async fn run(
        &mut self,
        start: &'static str,
        rest: impl FnOnce(&mut Statement) -> &mut Statement,
    ) -> Result<u64, Failure> {
        let mut statement = Statement::new(self.dialect(), start);
        rest(&mut statement);
        on_driver!(self, statement, |query, connection| query
            .execute(connection)
            .await
            .map(|done| done.rows_affected()))
    }

    /// The rows of a `SELECT` whose columns have these shapes.
    pub(super) async fn select(
        &mut self,
        shapes: &[Shape],
        rest: impl FnOnce(&mut Statement) -> &mut Statement,
    ) -> Result<Vec<Vec<Option<Value>>>, Failure> {
        let mut statement = Statement::new(self.dialect(), "SELECT");
        rest(&mut statement);
        on_driver!(self, statement, |query, connection| query
            .fetch_all(connection)
            .await
            .and_then(|rows| {
                let rows = rows.into_iter().map(|row| {
                    let cell = |(index, shape): (usize, &Shape)| match shape {
                        Shape::Integer => row
                            .try_get(index)
                            .map(|cell: Option<i64>| cell.map(Value::Integer)),
                        _ => row
                            .try_get(index)
                            .map(|cell: Option<String>| cell.map(Value::Text)),
                    };
                    shapes
                        .iter()
                        .enumerate()
                        .map(cell)
                        .collect::<Result<Vec<_>, _>>()
                });
                rows.collect::<Result<Vec<_>, _>>()
            }))
    }

    /// Several statements, without values.
    pub(super) async fn run_script(&mut self, script: String) -> Result<(), Failure> {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        let done = match &mut self.open {
            Open::Sqlite(open) => script.execute(&mut **open).await.map(drop),
            Open::Postgres(open) => script.execute(&mut **open).await.map(drop),
        };
        done.map_err(|error| self.inventory.failure(self.reason, &error))
    }

    /// Commits.
    pub(crate) async fn end(self) -> Result<(), Failure> {
        let ended = match self.open {
            Open::Sqlite(open) => open.commit().await,
            Open::Postgres(open) => open.commit().await,
        };
        ended.map_err(|error| self.inventory.failure(self.reason, &error))
    }
}
