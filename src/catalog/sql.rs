//! The SQL catalog: the table `iceberg_tables` of Java's JdbcCatalog and PyIceberg's SqlCatalog.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, PgPool, Row, SqlitePool};

use super::listing::NamespaceContents;
use super::request::{CatalogResponse, CommitApi, PointerCatalog};
use super::{Catalog, load_from_pointer};
use crate::api::TableFormat;
use crate::api::known_properties::CA_BUNDLE;
use crate::api::properties::Properties;
use crate::api::validate::Database;
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::storage::retry::{RetryPolicy, Server, Trouble};
use crate::storage::{Stores, http};

/// This selects `*` because the first version of the schema has no column `iceberg_type`.
const FIND_TABLE: &str = "SELECT * FROM iceberg_tables \
    WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
const ALL_TABLES: &str = "SELECT * FROM iceberg_tables WHERE catalog_name = $1";
const SWAP: &str = "UPDATE iceberg_tables \
    SET metadata_location = $1, previous_metadata_location = $2 \
    WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5 \
    AND metadata_location = $2";
const RENAME: &str = "UPDATE iceberg_tables SET table_namespace = $1, table_name = $2 \
    WHERE metadata_location = $3 \
    AND catalog_name = $4 AND table_namespace = $5 AND table_name = $6";
const REGISTER: &str = "INSERT INTO iceberg_tables \
    (metadata_location, catalog_name, table_namespace, table_name, iceberg_type) \
    VALUES ($1, $2, $3, $4, 'TABLE') ON CONFLICT DO NOTHING";
const REGISTER_WITHOUT_TYPE: &str = "INSERT INTO iceberg_tables \
    (metadata_location, catalog_name, table_namespace, table_name) \
    VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
const PROBE_TYPE_COLUMN: &str = "SELECT iceberg_type FROM iceberg_tables LIMIT 0";
/// The first engine that connects creates the catalog's other table, of namespace properties.
const CREATE_CATALOG: &str = "CREATE TABLE IF NOT EXISTS iceberg_tables \
    (catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, \
    table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), \
    previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5), \
    PRIMARY KEY (catalog_name, table_namespace, table_name))";
const FIND_IN_SQLITE_SCHEMA: &str = "SELECT 1 FROM sqlite_master WHERE name = 'iceberg_tables'";
const CATALOG_NAMES: &str = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1 LIMIT 10";

/// The classes of errors with which PostgreSQL reports a broken connection or a restart.
const POSTGRES_UNAVAILABLE: [&str; 2] = ["08", "57P0"];
const POSTGRES_TOO_MANY_CONNECTIONS: &str = "53300";
const POSTGRES_READ_ONLY_TRANSACTION: &str = "25006";
const POSTGRES_INVALID_AUTHORIZATION: &str = "28000";
const POSTGRES_INVALID_PASSWORD: &str = "28P01";
const POSTGRES_SERIALIZATION_FAILURE: &str = "40001";
const POSTGRES_DEADLOCK: &str = "40P01";
const POSTGRES_INSUFFICIENT_PRIVILEGE: &str = "42501";
const POSTGRES_UNDEFINED_TABLE: &str = "42P01";
const SQLITE_BUSY: &str = "5";
const SQLITE_READ_ONLY: &str = "8";

const MAX_CONNECTIONS: u32 = 2;
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// The parameters of a PostgreSQL URL that the driver understands as they are.
const DRIVER_PARAMETERS: [&str; 11] = [
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
    "host",
    "port",
    "dbname",
    "user",
    "password",
    "application_name",
    "options",
];

pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Runs the same code with either driver. A function cannot, because their rows differ in type.
macro_rules! on_pool {
    ($pool:expr, |$name:ident| $body:expr) => {
        match $pool {
            Pool::Sqlite($name) => $body,
            Pool::Postgres($name) => $body,
        }
    };
}

/// Runs an idempotent query on a connection of the catalog, with a deadline and with retries.
macro_rules! query {
    ($catalog:expr, |$connection:ident| $body:expr) => {{
        let attempt = || async {
            on_pool!(&$catalog.pool, |pool| {
                let mut pooled = pool.acquire().await?;
                let $connection = &mut *pooled;
                let result = within(QUERY_TIMEOUT, async { $body }).await;
                if matches!(result, Err(sqlx::Error::Io(_))) {
                    // The pool would wait for ever for such a connection to become idle.
                    drop(pooled.detach());
                }
                result
            })
        };
        $catalog.policy.run(attempt, trouble_of).await
    }};
}

pub struct SqlCatalog {
    pool: Pool,
    policy: RetryPolicy,
    name: String,
    /// The database's address for messages. It contains no credentials.
    address: String,
}

/// A conditional statement that commits.
#[derive(Clone, Copy)]
enum Statement<'a> {
    Swap { base: &'a str, file: &'a str },
    Register { file: &'a str },
    Rename { to: &'a Identifier, file: &'a str },
}

/// Returns false for a view. The first version of the schema has neither views nor the column.
fn is_table(iceberg_type: Option<String>) -> bool {
    iceberg_type.is_none_or(|name| name == "TABLE")
}

fn error_code(error: &sqlx::Error) -> Option<String> {
    error.as_database_error()?.code().map(Cow::into_owned)
}

fn trouble_of<T>(result: &Result<T, sqlx::Error>) -> Option<Trouble> {
    match result.as_ref().err()? {
        sqlx::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => {
            Some(Trouble::Unavailable)
        }
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut => Some(Trouble::Unreachable),
        error => {
            let code = error_code(error)?;
            let is_busy = code == SQLITE_BUSY || code == POSTGRES_TOO_MANY_CONNECTIONS;
            let is_down = POSTGRES_UNAVAILABLE
                .iter()
                .any(|class| code.starts_with(class));
            (is_busy || is_down).then_some(Trouble::Unavailable)
        }
    }
}

/// Fails if a call to a database takes longer than `limit`. The driver has no such setting.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, sqlx::Error> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| {
        let message = format!("no response came within {} seconds", limit.as_secs());
        Err(io::Error::new(io::ErrorKind::TimedOut, message).into())
    })
}

pub fn pool_options<D: sqlx::Database>() -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(MAX_CONNECTIONS)
        .acquire_timeout(ACQUIRE_TIMEOUT)
}

/// Builds the options to connect to `url`, which is the value of the spec's `field`.
///
/// The properties `<prefix>.user` and `<prefix>.password` override the URL's user and password.
pub fn postgres_options(
    mut url: url::Url,
    properties: &Properties,
    field: &str,
    prefix: &str,
) -> Result<PgConnectOptions, Error> {
    // The driver logs unknown parameters with their values, which may be secret. It would also
    // ignore JDBC's `ssl`, and so connect without the TLS that the URL demands.
    let mut parameters: Vec<(String, String)> = Vec::new();
    for (key, value) in url.query_pairs() {
        match (key.as_ref(), value.as_ref()) {
            // This comes first so that an explicit `sslmode` overrides it.
            ("ssl", "true" | "") => {
                parameters.insert(0, ("sslmode".to_owned(), "verify-full".to_owned()));
            }
            ("ssl", "false") => {}
            ("currentSchema", schema) => {
                parameters.push(("options[search_path]".to_owned(), schema.to_owned()));
            }
            (key, value) if DRIVER_PARAMETERS.contains(&key) => {
                parameters.push((key.to_owned(), value.to_owned()));
            }
            _ => tracing::warn!("{field}: the parameter {key} is not supported, and is ignored."),
        }
    }
    url.query_pairs_mut().clear().extend_pairs(parameters);
    let mut options = PgConnectOptions::from_url(&url).map_err(|error| {
        Error::new(
            ErrorKind::InvalidSpec,
            format!("{field}: the URL cannot be used."),
        )
        .with_source(properties.redact(&error.to_string()))
    })?;
    if let Some(pem) = properties.get(CA_BUNDLE) {
        options = options.ssl_root_cert_from_pem(pem.into());
    }
    if let Some(user) = properties.get(&format!("{prefix}.user")) {
        options = options.username(user);
    }
    if let Some(password) = properties.get(&format!("{prefix}.password")) {
        options = options.password(password);
    }
    Ok(options)
}

impl SqlCatalog {
    pub fn new(
        database: Database,
        name: Option<&str>,
        properties: &Properties,
    ) -> Result<Self, Error> {
        let name = name.unwrap_or("default").to_owned();
        let policy = RetryPolicy::new(Server::new("the catalog's database"), properties)?;
        match database {
            Database::Sqlite(file) => {
                let options = SqliteConnectOptions::new().filename(file.path());
                Ok(Self {
                    name,
                    policy,
                    address: file.path().to_owned(),
                    pool: Pool::Sqlite(pool_options().connect_lazy_with(options)),
                })
            }
            Database::Postgres(url) => {
                let options = postgres_options(url, properties, "spec.sql.uri", "jdbc")?;
                Ok(Self {
                    name,
                    policy,
                    address: format!("{}:{}", options.get_host(), options.get_port()),
                    pool: Pool::Postgres(pool_options().connect_lazy_with(options)),
                })
            }
        }
    }

    /// Describes an error that occurred while connecting or reading.
    fn read_error(&self, error: sqlx::Error) -> Error {
        let address = &self.address;
        if let Some(
            POSTGRES_INVALID_AUTHORIZATION
            | POSTGRES_INVALID_PASSWORD
            | POSTGRES_INSUFFICIENT_PRIVILEGE,
        ) = error_code(&error).as_deref()
        {
            return Error::new(
                ErrorKind::AccessDenied,
                format!("The database at {address} denied access."),
            )
            .with_source(error)
            .with_hint(
                "Check jdbc.user and jdbc.password, and that the user may read iceberg_tables.",
            );
        }
        let unavailable = Error::new(
            ErrorKind::CatalogUnavailable,
            format!("Cannot read the catalog at {address}."),
        )
        .with_hint("Check spec.sql.uri.");
        match error {
            sqlx::Error::PoolTimedOut => {
                unavailable.with_source("no connection could be made in time")
            }
            error => unavailable.with_source(error),
        }
    }

    async fn catalog_names(&self) -> Result<Vec<String>, Error> {
        let names = query!(self, |connection| {
            sqlx::query_scalar(CATALOG_NAMES)
                .fetch_all(connection)
                .await
        });
        names.map_err(|error| self.read_error(error))
    }

    async fn all_tables(&self) -> Result<NamespaceContents, sqlx::Error> {
        query!(self, |connection| {
            let mut contents = NamespaceContents::default();
            let query = sqlx::query(ALL_TABLES).bind(&self.name);
            for row in query.fetch_all(connection).await? {
                let namespace: String = row.try_get("table_namespace")?;
                let name: String = row.try_get("table_name")?;
                if is_table(row.try_get("iceberg_type").unwrap_or(None)) {
                    let levels = namespace.split_terminator('.').map(str::to_owned);
                    let levels = levels.chain([name]).collect();
                    contents.tables.push((levels, TableFormat::Iceberg));
                }
            }
            Ok(contents)
        })
    }

    /// Returns `None` if there is no such table.
    async fn find_row(&self, table: &Identifier) -> Result<Option<TableRow>, sqlx::Error> {
        query!(self, |connection| {
            let query = sqlx::query(FIND_TABLE)
                .bind(&self.name)
                .bind(table.namespace.join("."))
                .bind(&table.name);
            let Some(row) = query.fetch_optional(connection).await? else {
                return Ok(None);
            };
            let metadata_location = row.try_get("metadata_location")?;
            let is_table = is_table(row.try_get("iceberg_type").unwrap_or(None));
            Ok(is_table.then_some(TableRow { metadata_location }))
        })
    }

    async fn commit(&self, table: &Identifier, statement: Statement<'_>) -> CatalogResponse {
        let changed_rows = on_pool!(&self.pool, |pool| {
            // Without a connection, the statement certainly has not been sent.
            let mut connection = match self.policy.run(|| pool.acquire(), trouble_of).await {
                Ok(connection) => connection,
                Err(error) => return CatalogResponse::not_sent(self.read_error(error)),
            };
            let query = match statement {
                Statement::Swap { base, file } => sqlx::query(SWAP).bind(file).bind(base),
                Statement::Rename { to, file } => {
                    let query = sqlx::query(RENAME).bind(to.namespace.join("."));
                    query.bind(&to.name).bind(file)
                }
                Statement::Register { file } => {
                    let probe = sqlx::query(PROBE_TYPE_COLUMN).execute(&mut *connection);
                    if within(QUERY_TIMEOUT, probe).await.is_ok() {
                        sqlx::query(REGISTER).bind(file)
                    } else {
                        sqlx::query(REGISTER_WITHOUT_TYPE).bind(file)
                    }
                }
            };
            let query = query
                .bind(&self.name)
                .bind(table.namespace.join("."))
                .bind(&table.name);
            let result = within(http::READ_TIMEOUT, query.execute(&mut *connection)).await;
            if matches!(result, Err(sqlx::Error::Io(_))) {
                drop(connection.detach());
            }
            result.map(|done| done.rows_affected())
        });
        match changed_rows {
            Ok(0) => CatalogResponse::Conflict("the catalog's entry has changed".into()),
            Ok(_) => CatalogResponse::Accepted,
            Err(error) => self.response_for_error(error),
        }
    }

    fn response_for_error(&self, error: sqlx::Error) -> CatalogResponse {
        let code = error_code(&error);
        let explanation = Error::new(
            ErrorKind::CommitFailed,
            format!("The statement failed in the database at {}.", self.address),
        )
        .with_source(error);
        match code.as_deref() {
            Some(POSTGRES_SERIALIZATION_FAILURE | POSTGRES_DEADLOCK | SQLITE_BUSY) => {
                CatalogResponse::Conflict(explanation.into())
            }
            Some(
                POSTGRES_INSUFFICIENT_PRIVILEGE | POSTGRES_READ_ONLY_TRANSACTION | SQLITE_READ_ONLY,
            ) => CatalogResponse::Rejected(explanation.into()),
            // Any other error may come from a connection pooler, or from a server that went down
            // after it had committed.
            _ => CatalogResponse::Inconclusive(explanation.into()),
        }
    }
}

struct TableRow {
    metadata_location: Option<String>,
}

#[async_trait]
impl Catalog for SqlCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.catalog_names().await.map(drop)
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let row = self.find_row(table).await;
        if let Some(row) = row.map_err(|error| self.read_error(error))? {
            return load_from_pointer(row.metadata_location, table, stores).await;
        }
        let catalog_names = self.catalog_names().await?;
        Err(Error::new(
            ErrorKind::TableNotFound,
            format!(
                "The catalog {:?} has no table {table}. The database holds the catalogs \
                 {catalog_names:?}.",
                self.name
            ),
        )
        .with_hint("Check the Table's identifier and spec.sql.catalogName."))
    }

    /// Returns all tables at once, because a namespace is only a column.
    async fn list(
        &self,
        _namespace: &[String],
        _stores: &Stores,
    ) -> Result<NamespaceContents, Error> {
        let contents = self.all_tables().await;
        contents.map_err(|error| self.read_error(error))
    }

    fn commit_api(&self) -> Option<CommitApi<'_>> {
        Some(CommitApi::Pointer {
            catalog: self,
            locks: None,
        })
    }

    async fn rename(
        &self,
        from: &Identifier,
        to: &Identifier,
        file: &str,
        _stores: &Stores,
    ) -> Result<(), Error> {
        self.commit(from, Statement::Rename { to, file })
            .await
            .into_rename_result()
    }

    async fn create_if_missing(&self) -> Result<(), Error> {
        let Err(read_error) = self.catalog_names().await else {
            return Ok(());
        };
        let is_created = match &self.pool {
            Pool::Sqlite(pool) => {
                let options = pool.connect_options().as_ref().clone();
                let creating_pool = pool_options::<sqlx::Sqlite>()
                    .connect_lazy_with(options.create_if_missing(true));
                let result = sqlx::query(CREATE_CATALOG).execute(&creating_pool).await;
                result.is_ok()
            }
            Pool::Postgres(pool) => {
                let creation = sqlx::query(CREATE_CATALOG).execute(pool);
                within(QUERY_TIMEOUT, creation).await.is_ok()
            }
        };
        // If two clients create the table at once, one of them may fail although the table exists.
        let is_readable = self.catalog_names().await.is_ok();
        if is_created || is_readable {
            Ok(())
        } else {
            Err(read_error)
        }
    }

    async fn can_be_created(&self) -> bool {
        match &self.pool {
            Pool::Sqlite(pool) => {
                let options = pool.connect_options();
                let file = options.get_filename();
                if file.try_exists().is_ok_and(|exists| !exists) {
                    // SQLite creates a missing file, but not its folder.
                    return file.parent().is_some_and(Path::is_dir);
                }
                let query = sqlx::query(FIND_IN_SQLITE_SCHEMA);
                let row = query.fetch_optional(pool).await;
                row.is_ok_and(|row| row.is_none())
            }
            Pool::Postgres(pool) => {
                let result = within(QUERY_TIMEOUT, sqlx::query(CATALOG_NAMES).execute(pool)).await;
                let code = result.err().and_then(|error| error_code(&error));
                code.as_deref() == Some(POSTGRES_UNDEFINED_TABLE)
            }
        }
    }
}

#[async_trait]
impl PointerCatalog for SqlCatalog {
    async fn swap(&self, table: &Identifier, base: &str, file: &str) -> CatalogResponse {
        self.commit(table, Statement::Swap { base, file }).await
    }

    async fn register(&self, table: &Identifier, file: &str, _stores: &Stores) -> CatalogResponse {
        self.commit(table, Statement::Register { file }).await
    }
}
