//! Connects to the inventory's database, and runs transactions with the locks that they need.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgArguments;
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions};
use sqlx::{AssertSqlSafe, ColumnIndex, Decode, Postgres, Row, Sqlite, Type};

use super::statement::{Dialect, Parameter, Statement};
use super::{ColumnType, TableKey, Value};
use crate::api::properties::Properties;
use crate::api::validate::{self, Database};
use crate::api::{CatalogSpec, InventorySpec};
use crate::catalog::Connection;
use crate::catalog::sql::{Pool, pool_options, postgres_options, within};
use crate::common::{Error, ErrorKind, Failure, Reason, digest};

/// How long a SQLite writer waits for another writer, which may be recording millions of files.
const BUSY_TIMEOUT: Duration = Duration::from_mins(10);
/// A statement may wait that long for another writer, and then delete millions of rows.
const STATEMENT_TIMEOUT: Duration = Duration::from_mins(30);
/// The limit for a call to PostgreSQL that takes no lock and does no work.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(20);
const SQLITE_PAGE_BYTES: u32 = 16 << 10;
/// This is 32 MiB. SQLite reads a negative size as a number of KiB.
const SQLITE_CACHE_SIZE: &str = "-32768";
/// Few prepared statements are cached, because an insert of many rows can take megabytes.
const SQLITE_CACHED_STATEMENTS: usize = 16;
/// The key of the PostgreSQL advisory lock on the whole inventory.
const INVENTORY_LOCK_KEY: i64 = i64::from_be_bytes(*b"lakeward");
/// PostgreSQL's error codes for an invalid user, an invalid password and insufficient privileges.
const ACCESS_DENIED_CODES: [&str; 3] = ["28000", "28P01", "42501"];

/// An inventory in SQLite or PostgreSQL. Clones share their connections.
///
/// The first write creates or migrates the schema. An inventory without a schema reads as empty.
#[derive(Clone)]
pub struct Inventory(Arc<Shared>);

struct Shared {
    pool: Pool,
    sqlite_file: Option<PathBuf>,
    /// The path, or the host and port, that messages show. It contains no credentials.
    address: String,
    properties: Properties,
}

/// The part of the inventory from which a transaction excludes other writers. SQLite always locks
/// the whole database.
pub enum Lock<'a> {
    Inventory,
    Table(&'a TableKey),
}

enum DriverTransaction {
    Sqlite(sqlx::Transaction<'static, Sqlite>),
    Postgres(sqlx::Transaction<'static, Postgres>),
}

/// A transaction on the inventory. It is rolled back if it is dropped without a commit.
pub struct Transaction {
    driver: DriverTransaction,
    inventory: Inventory,
    /// The kind of error that its failures report: `ReadFailed` or `WriteFailed`.
    error_kind: ErrorKind,
}

impl Inventory {
    /// Prepares to use the inventory at `uri`, but does not connect yet. It must be called inside a
    /// Tokio runtime.
    ///
    /// `uri` has the same form as a Catalog's `inventory.uri`. `properties` may contain
    /// `inventory.user`, `inventory.password` and `lakewarden.ca-bundle`.
    pub fn new(uri: &str, properties: BTreeMap<String, String>) -> Result<Self, Failure> {
        let spec = CatalogSpec {
            inventory: Some(InventorySpec {
                uri: uri.to_owned(),
                ..Default::default()
            }),
            ..Default::default()
        };
        Self::open(uri, &Properties::new(&spec, properties))
    }

    /// Returns the inventory that a Catalog configures. Fails if the Catalog has none.
    pub fn of(connection: &Connection) -> Result<Self, Failure> {
        let missing = "The Catalog has no inventory. Set its spec.inventory.uri.";
        let (spec, properties) = connection
            .inventory()
            .ok_or_else(|| Failure::new(Reason::InvalidSpec, missing))?;
        Self::open(&spec.uri, properties)
    }

    fn open(uri: &str, properties: &Properties) -> Result<Self, Failure> {
        let database = validate::inventory_database(uri).map_err(|error| {
            Failure::new(Reason::InvalidSpec, format!("inventory.uri: {error}"))
        })?;
        let shared = match database {
            Database::Sqlite(file) => {
                let options = SqliteConnectOptions::new()
                    .filename(file.path())
                    .create_if_missing(true)
                    .page_size(SQLITE_PAGE_BYTES)
                    .pragma("cache_size", SQLITE_CACHE_SIZE)
                    .statement_cache_capacity(SQLITE_CACHED_STATEMENTS)
                    .busy_timeout(BUSY_TIMEOUT)
                    // Column bounds are values from users' tables, so deleted rows must not remain
                    // readable in the file.
                    .pragma("secure_delete", "ON");
                Shared {
                    pool: Pool::Sqlite(pool_options().connect_lazy_with(options)),
                    sqlite_file: Some(file.path().into()),
                    address: file.path().into(),
                    properties: properties.clone(),
                }
            }
            Database::Postgres(url) => {
                let options = postgres_options(url, properties, "inventory.uri", "inventory")
                    .map_err(|error| error.to_failure([properties.secrets()]))?;
                let address = format!("{}:{}", options.get_host(), options.get_port());
                Shared {
                    pool: Pool::Postgres(pool_options().connect_lazy_with(options)),
                    sqlite_file: None,
                    address,
                    properties: properties.clone(),
                }
            }
        };
        Ok(Self(Arc::new(shared)))
    }

    /// Closes the connections of this inventory and all its clones. When the last connection to a
    /// SQLite database closes, its write-ahead log is merged into the database file.
    pub async fn close(&self) {
        match &self.0.pool {
            Pool::Sqlite(pool) => pool.close().await,
            Pool::Postgres(pool) => _ = tokio::time::timeout(RESPONSE_TIMEOUT, pool.close()).await,
        }
    }

    pub(crate) fn address(&self) -> &str {
        &self.0.address
    }

    /// Converts a database error into a redacted failure with a remedy. The failure has the given
    /// `kind`, unless the database denied access.
    fn to_failure(&self, mut kind: ErrorKind, error: &sqlx::Error) -> Failure {
        let database_error = error.as_database_error();
        let is_access_denied = database_error
            .and_then(|error| error.code())
            .is_some_and(|code| ACCESS_DENIED_CODES.contains(&&*code));
        if is_access_denied {
            kind = ErrorKind::AccessDenied;
        }
        let hint = if is_access_denied {
            "Check inventory.user, inventory.password and that user's privileges."
        } else if database_error.is_some_and(|error| error.is_unique_violation()) {
            "Units of the same metadata type in one segment must have different identifiers."
        } else {
            "Check inventory.uri, and that no other application has tables in that database."
        };
        let cause = match error {
            sqlx::Error::PoolTimedOut => "the attempt to connect timed out".to_owned(),
            error => error.to_string(),
        };
        Error::new(
            kind,
            format!("Cannot use the inventory at {}.", self.address()),
        )
        .with_source(cause)
        .with_hint(hint)
        .to_failure([self.0.properties.secrets()])
    }

    /// Begins a transaction with the statement for this inventory's kind of database.
    async fn begin(
        &self,
        error_kind: ErrorKind,
        sqlite_begin: &'static str,
        postgres_begin: &'static str,
    ) -> Result<Transaction, Failure> {
        let driver = match &self.0.pool {
            Pool::Sqlite(pool) => pool
                .begin_with(sqlite_begin)
                .await
                .map(DriverTransaction::Sqlite),
            Pool::Postgres(pool) => within(RESPONSE_TIMEOUT, pool.begin_with(postgres_begin))
                .await
                .map(DriverTransaction::Postgres),
        };
        Ok(Transaction {
            driver: driver.map_err(|error| self.to_failure(error_kind, &error))?,
            inventory: self.clone(),
            error_kind,
        })
    }

    /// Begins a transaction that reads one consistent snapshot of the inventory. Returns `None` if
    /// nothing has ever been written, and does not create a missing SQLite file.
    pub(super) async fn begin_reading(&self) -> Result<Option<Transaction>, Failure> {
        if let Some(file) = &self.0.sqlite_file
            && matches!(file.try_exists(), Ok(false))
        {
            return Ok(None);
        }
        let postgres_begin =
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL lock_timeout = '1min'";
        let mut transaction = self
            .begin(ErrorKind::ReadFailed, "BEGIN", postgres_begin)
            .await?;
        if transaction.schema_version().await? == 0 {
            return Ok(None);
        }
        Ok(Some(transaction))
    }

    /// Begins a transaction that holds `lock`. If the schema is missing or out of date, a separate
    /// transaction first migrates it while it locks the whole inventory.
    pub(super) async fn begin_writing(&self, lock: Lock<'_>) -> Result<Transaction, Failure> {
        if let Some(directory) = self.0.sqlite_file.as_deref().and_then(Path::parent) {
            tokio::fs::create_dir_all(directory)
                .await
                .map_err(|error| self.to_failure(ErrorKind::WriteFailed, &error.into()))?;
        }
        let mut transaction = self.begin_locked(&lock).await?;
        if transaction.is_migrated().await? {
            return Ok(transaction);
        }
        transaction.commit().await?;
        self.begin_locked(&Lock::Inventory).await?.migrate().await?;
        if let Pool::Sqlite(pool) = &self.0.pool {
            // With a write-ahead log, readers do not wait for a writer. Switching to it can fail
            // while another process uses the database, which only means that readers have to wait.
            _ = sqlx::query("PRAGMA journal_mode = WAL").execute(pool).await;
        }
        self.begin_locked(&lock).await
    }

    async fn begin_locked(&self, lock: &Lock<'_>) -> Result<Transaction, Failure> {
        const LOCK_EXCLUSIVE: &str = "SELECT pg_advisory_xact_lock(";
        const LOCK_SHARED: &str = "SELECT pg_advisory_xact_lock_shared(";
        // The timeout releases the locks of a pod whose node has failed.
        let postgres_begin = "BEGIN ISOLATION LEVEL READ COMMITTED; \
                              SET LOCAL idle_in_transaction_session_timeout = '5min'";
        let mut transaction = self
            .begin(ErrorKind::WriteFailed, "BEGIN IMMEDIATE", postgres_begin)
            .await?;
        if transaction.dialect() == Dialect::Sqlite {
            return Ok(transaction);
        }
        let locks = match lock {
            Lock::Inventory => vec![(LOCK_EXCLUSIVE, INVENTORY_LOCK_KEY)],
            Lock::Table(table) => vec![
                (LOCK_SHARED, INVENTORY_LOCK_KEY),
                (LOCK_EXCLUSIVE, table_lock_key(table)),
            ],
        };
        for (lock_call, key) in locks {
            transaction
                .execute(lock_call, |sql| sql.push_value(key.into()).push(")"))
                .await?;
        }
        Ok(transaction)
    }
}

/// Returns the key of the PostgreSQL advisory lock on one table.
fn table_lock_key(table: &TableKey) -> i64 {
    /// These are 60 bits, which always fit into an `i64`.
    const HEX_DIGITS: usize = 15;
    let digest =
        digest::sha256_of_parts(&[&table.storage_plugin, &table.workspace, &table.table_name]);
    i64::from_str_radix(&digest[..HEX_DIGITS], 16).unwrap_or(0)
}

fn sqlite_query(statement: Statement) -> Query<'static, Sqlite, SqliteArguments> {
    let mut query = sqlx::query(AssertSqlSafe(statement.text));
    for parameter in statement.parameters {
        query = match parameter {
            Parameter::Text(text) => query.bind(text),
            Parameter::Integer(number) => query.bind(number),
            // A statement for SQLite never has array parameters.
            Parameter::TextArray(_) | Parameter::IntegerArray(_) => query,
        };
    }
    query
}

fn postgres_query(statement: Statement) -> Query<'static, Postgres, PgArguments> {
    let mut query = sqlx::query(AssertSqlSafe(statement.text));
    for parameter in statement.parameters {
        query = match parameter {
            Parameter::Text(text) => query.bind(text),
            Parameter::Integer(number) => query.bind(number),
            Parameter::TextArray(texts) => query.bind(texts),
            Parameter::IntegerArray(numbers) => query.bind(numbers),
        };
    }
    query
}

/// Evaluates `$body` with the query and the connection of the transaction's driver, and converts
/// its error into a failure. It is a macro because each driver has its own query and row types.
macro_rules! with_driver {
    ($transaction:expr, $statement:expr, |$query:ident, $connection:ident| $body:expr) => {
        match &mut $transaction.driver {
            DriverTransaction::Sqlite(driver) => {
                let $query = sqlite_query($statement);
                let $connection = &mut **driver;
                $body
            }
            DriverTransaction::Postgres(driver) => {
                let $query = postgres_query($statement);
                let $connection = &mut **driver;
                $body
            }
        }
        .map_err(|error| {
            $transaction
                .inventory
                .to_failure($transaction.error_kind, &error)
        })
    };
}

/// Decodes a row whose columns have these types.
fn decode_row<R>(row: R, types: &[ColumnType]) -> Result<Vec<Option<Value>>, sqlx::Error>
where
    R: Row,
    usize: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> String: Decode<'r, R::Database> + Type<R::Database>,
{
    let mut values = Vec::with_capacity(types.len());
    for (index, column_type) in types.iter().enumerate() {
        values.push(match column_type {
            ColumnType::Integer => row.try_get::<Option<i64>, _>(index)?.map(Value::Integer),
            ColumnType::Text | ColumnType::Json => {
                row.try_get::<Option<String>, _>(index)?.map(Value::Text)
            }
        });
    }
    Ok(values)
}

impl Transaction {
    pub(super) fn dialect(&self) -> Dialect {
        match self.driver {
            DriverTransaction::Sqlite(_) => Dialect::Sqlite,
            DriverTransaction::Postgres(_) => Dialect::Postgres,
        }
    }

    pub(super) fn address(&self) -> &str {
        self.inventory.address()
    }

    /// Executes the statement that begins with `start` and that `build` completes. Returns the
    /// number of rows that it changed.
    pub(super) async fn execute(
        &mut self,
        start: &'static str,
        build: impl FnOnce(&mut Statement) -> &mut Statement,
    ) -> Result<u64, Failure> {
        let mut statement = Statement::new(self.dialect(), start);
        build(&mut statement);
        with_driver!(self, statement, |query, connection| {
            let result = within(STATEMENT_TIMEOUT, query.execute(connection)).await;
            result.map(|result| result.rows_affected())
        })
    }

    /// Returns the rows of a query whose columns have these types. `build` appends everything after
    /// the keyword `SELECT`.
    pub(super) async fn select(
        &mut self,
        types: &[ColumnType],
        build: impl FnOnce(&mut Statement) -> &mut Statement,
    ) -> Result<Vec<Vec<Option<Value>>>, Failure> {
        let mut statement = Statement::new(self.dialect(), "SELECT");
        build(&mut statement);
        with_driver!(self, statement, |query, connection| {
            within(STATEMENT_TIMEOUT, query.fetch_all(connection))
                .await
                .and_then(|rows| {
                    rows.into_iter()
                        .map(|row| decode_row(row, types))
                        .collect::<Result<Vec<_>, _>>()
                })
        })
    }

    /// Executes a script of several statements that have no parameters.
    pub(super) async fn execute_script(&mut self, script: String) -> Result<(), Failure> {
        let script = sqlx::raw_sql(AssertSqlSafe(script));
        let result = match &mut self.driver {
            DriverTransaction::Sqlite(driver) => script.execute(&mut **driver).await.map(drop),
            DriverTransaction::Postgres(driver) => {
                within(STATEMENT_TIMEOUT, script.execute(&mut **driver))
                    .await
                    .map(drop)
            }
        };
        result.map_err(|error| self.inventory.to_failure(self.error_kind, &error))
    }

    /// Commits the transaction and releases its locks.
    pub(crate) async fn commit(self) -> Result<(), Failure> {
        let result = match self.driver {
            DriverTransaction::Sqlite(driver) => driver.commit().await,
            DriverTransaction::Postgres(driver) => within(STATEMENT_TIMEOUT, driver.commit()).await,
        };
        result.map_err(|error| self.inventory.to_failure(self.error_kind, &error))
    }
}
