//! The table `iceberg_tables`, as Java's JdbcCatalog and PyIceberg's SqlCatalog keep it.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, PgPool, Row, SqlitePool};

use super::listing::Contents;
use super::metastore::unsent;
use super::request::{Answer, Protocol, Request};
use super::{Catalog, metadata_pointer};
use crate::api::TableFormat;
use crate::api::known_properties::CA_BUNDLE;
use crate::api::properties::Properties;
use crate::api::validate::Database;
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::storage::{Stores, http};

/// `*`, because the first version of the schema has no column `iceberg_type`.
const FIND_TABLE: &str = "SELECT * FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
const ALL_TABLES: &str = "SELECT * FROM iceberg_tables WHERE catalog_name = $1";
const SWAP: &str = "UPDATE iceberg_tables SET metadata_location = $1, previous_metadata_location = $2 \
    WHERE catalog_name = $3 AND table_namespace = $4 AND table_name = $5 AND metadata_location = $2";
const REGISTER: &str = "INSERT INTO iceberg_tables (metadata_location, catalog_name, table_namespace, table_name, \
    iceberg_type) VALUES ($1, $2, $3, $4, 'TABLE') ON CONFLICT DO NOTHING";
const REGISTER_UNTYPED: &str = "INSERT INTO iceberg_tables (metadata_location, catalog_name, table_namespace, \
    table_name) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
const HAS_TYPES: &str = "SELECT iceberg_type FROM iceberg_tables LIMIT 0";
/// The other table, of namespace properties, is made by the first engine that connects.
const CREATE: &str = "CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, \
    table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), \
    previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5), \
    PRIMARY KEY (catalog_name, table_namespace, table_name))";
const CATALOG_NAMES: &str = "SELECT DISTINCT catalog_name FROM iceberg_tables ORDER BY 1 LIMIT 10";

pub enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Runs the same code on either driver, whose rows are different types.
macro_rules! on_pool {
    ($pool:expr, |$name:ident| $body:expr) => {
        match $pool {
            Pool::Sqlite($name) => $body,
            Pool::Postgres($name) => $body,
        }
    };
}

pub struct SqlCatalog {
    pool: Pool,
    name: String,
    /// For messages: without credentials.
    address: String,
}

/// And not a view.
fn is_table(kind: Option<&str>) -> bool {
    kind.is_none_or(|kind| kind == "TABLE")
}

pub fn pool_options<D: sqlx::Database>() -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(2)
        .acquire_timeout(Duration::from_secs(10))
}

/// `url` is from `field`, and the properties `<prefix>.user` and `<prefix>.password` override it.
pub fn postgres_options(
    mut url: url::Url,
    properties: &Properties,
    field: &str,
    prefix: &str,
) -> Result<PgConnectOptions, Error> {
    // The driver logs parameters that it does not know with their values, and would not see JDBC's demand for TLS.
    let mut kept: Vec<(String, String)> = Vec::new();
    for (key, value) in url.query_pairs() {
        match (key.as_ref(), value.as_ref()) {
            ("ssl", "true" | "") => {
                kept.insert(0, ("sslmode".to_owned(), "verify-full".to_owned()))
            }
            ("ssl", "false") => {}
            ("currentSchema", schema) => {
                kept.push(("options[search_path]".to_owned(), schema.to_owned()))
            }
            (
                "sslmode" | "sslrootcert" | "sslcert" | "sslkey" | "host" | "port" | "dbname"
                | "user" | "password",
                _,
            )
            | ("application_name" | "options", _) => {
                kept.push((key.to_string(), value.to_string()))
            }
            _ => tracing::warn!("{field}: ignoring the parameter {key}"),
        }
    }
    url.query_pairs_mut().clear().extend_pairs(kept);
    let mut options = PgConnectOptions::from_url(&url).map_err(|error| {
        Error::new(
            ErrorKind::InvalidSpec,
            properties.redact(&format!("{field}: {error}")),
        )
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
        let (address, pool) = match database {
            Database::Sqlite(file) => {
                let options = SqliteConnectOptions::new().filename(file.path());
                (
                    file.path().to_owned(),
                    Pool::Sqlite(pool_options().connect_lazy_with(options)),
                )
            }
            Database::Postgres(url) => {
                let options = postgres_options(url, properties, "spec.sql.uri", "jdbc")?;
                let address = format!("{}:{}", options.get_host(), options.get_port());
                (
                    address,
                    Pool::Postgres(pool_options().connect_lazy_with(options)),
                )
            }
        };
        Ok(Self {
            pool,
            name: name.unwrap_or("default").to_owned(),
            address,
        })
    }

    fn failure(&self, error: &sqlx::Error) -> Error {
        let address = &self.address;
        let code = error
            .as_database_error()
            .and_then(|error| error.code())
            .unwrap_or_default();
        // PostgreSQL's class 28 is "invalid authorization", and 42501 "insufficient privilege".
        if matches!(code.as_ref(), "28000" | "28P01" | "42501") {
            let advice =
                "Check jdbc.user and jdbc.password, and that the user may read iceberg_tables";
            return Error::new(
                ErrorKind::AccessDenied,
                format!("The database at {address} refused us: {error}. {advice}."),
            );
        }
        let problem = match error {
            sqlx::Error::PoolTimedOut => "no connection could be made in time".to_owned(),
            error => error.to_string(),
        };
        Error::new(
            ErrorKind::CatalogUnavailable,
            format!("Cannot read the catalog at {address}: {problem}. Check spec.sql.uri."),
        )
    }

    async fn catalog_names(&self) -> Result<Vec<String>, Error> {
        on_pool!(&self.pool, |pool| sqlx::query_scalar(CATALOG_NAMES)
            .fetch_all(pool)
            .await)
        .map_err(|error| self.failure(&error))
    }
}

#[async_trait]
impl Catalog for SqlCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        self.catalog_names().await.map(drop)
    }

    /// All tables at once, since a namespace is only a column.
    async fn list(&self, _namespace: &[String], _stores: &Stores) -> Result<Contents, Error> {
        let rows: Result<Vec<(Option<String>, String, String)>, sqlx::Error> =
            on_pool!(&self.pool, |pool| {
                let rows = sqlx::query(ALL_TABLES)
                    .bind(&self.name)
                    .fetch_all(pool)
                    .await;
                rows.and_then(|rows| {
                    let columns = rows.iter().map(|row| {
                        let kind = row.try_get("iceberg_type").unwrap_or(None);
                        Ok((
                            kind,
                            row.try_get("table_namespace")?,
                            row.try_get("table_name")?,
                        ))
                    });
                    columns.collect()
                })
            });
        let rows = rows.map_err(|error| self.failure(&error))?.into_iter();
        let tables =
            rows.filter(|(kind, ..)| is_table(kind.as_deref()))
                .map(|(_, namespace, name)| {
                    (
                        namespace
                            .split_terminator('.')
                            .map(str::to_owned)
                            .chain([name])
                            .collect(),
                        TableFormat::Iceberg,
                    )
                });
        Ok(Contents {
            tables: tables.collect(),
            ..Default::default()
        })
    }

    fn protocol(&self) -> Protocol {
        Protocol::Swap
    }

    async fn create_if_missing(&self) -> Result<(), Error> {
        let Err(unreadable) = self.catalog_names().await else {
            return Ok(());
        };
        let created = match &self.pool {
            Pool::Sqlite(pool) => {
                let options = pool
                    .connect_options()
                    .as_ref()
                    .clone()
                    .create_if_missing(true);
                sqlx::query(CREATE)
                    .execute(&pool_options::<sqlx::Sqlite>().connect_lazy_with(options))
                    .await
                    .map(drop)
            }
            Pool::Postgres(pool) => sqlx::query(CREATE).execute(pool).await.map(drop),
        };
        // Two that create it at once can clash, and both be served.
        created
            .or(self.catalog_names().await.map(drop))
            .map_err(|_| unreadable)
    }

    async fn send(
        &self,
        table: &Identifier,
        base: &str,
        request: &Request,
        _stores: &Stores,
    ) -> Answer {
        let (file, is_swap) = match request {
            Request::Swap { file, .. } => (file, true),
            Request::Register { file, .. } => (file, false),
            _ => return Answer::wrong_protocol(),
        };
        let swap = async {
            on_pool!(&self.pool, |pool| {
                // The statement cannot be sent without a connection, so a failure to get one leaves no doubt.
                let mut connection = pool.acquire().await.map_err(|error| self.failure(&error))?;
                let query = match is_swap {
                    true => sqlx::query(SWAP).bind(file).bind(base),
                    false
                        if sqlx::query(HAS_TYPES)
                            .execute(&mut *connection)
                            .await
                            .is_ok() =>
                    {
                        sqlx::query(REGISTER).bind(file)
                    }
                    false => sqlx::query(REGISTER_UNTYPED).bind(file),
                };
                let query = query
                    .bind(&self.name)
                    .bind(table.namespace.join("."))
                    .bind(&table.name);
                Ok::<_, Error>(
                    query
                        .execute(&mut *connection)
                        .await
                        .map(|done| done.rows_affected()),
                )
            })
        };
        let outcome = match tokio::time::timeout(http::READ_TIMEOUT, swap).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(failure)) => return unsent(failure),
            Err(_) => {
                return Answer::Unclear(format!("the database at {} did not answer", self.address));
            }
        };
        match outcome {
            Ok(0) => Answer::Conflict("the catalog's entry has changed".to_owned()),
            Ok(_) => Answer::Accepted,
            Err(error) => {
                let text = format!("the database at {}: {error}", self.address);
                // Any other error may come from a pooler, or from a server that goes down after committing.
                match error
                    .as_database_error()
                    .and_then(|error| error.code())
                    .as_deref()
                {
                    // PostgreSQL's serialisation failure and deadlock; SQLite's BUSY.
                    Some("40001" | "40P01" | "5") => Answer::Conflict(text),
                    // PostgreSQL's lack of privilege and read-only transaction; SQLite's READONLY.
                    Some("42501" | "25006" | "8") => Answer::Rejected(text),
                    _ => Answer::Unclear(text),
                }
            }
        }
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let row: Result<Option<(Option<String>, Option<String>)>, sqlx::Error> =
            on_pool!(&self.pool, |pool| {
                let query = sqlx::query(FIND_TABLE)
                    .bind(&self.name)
                    .bind(table.namespace.join("."))
                    .bind(&table.name);
                query.fetch_optional(pool).await.and_then(|row| {
                    row.map(|row| {
                        Ok((
                            row.try_get("iceberg_type").unwrap_or(None),
                            row.try_get("metadata_location")?,
                        ))
                    })
                    .transpose()
                })
            });
        match row.map_err(|error| self.failure(&error))? {
            Some((kind, pointer)) if is_table(kind.as_deref()) => {
                let mut loaded =
                    IcebergTable::read(metadata_pointer(pointer.as_deref(), table)?, stores)
                        .await?;
                loaded.pointer = pointer.unwrap_or_default();
                Ok(loaded)
            }
            _ => Err(Error::new(
                ErrorKind::TableNotFound,
                format!(
                    "The catalog {:?} has no table {table}. Check the identifier and spec.sql.catalogName; \
                 the database holds the catalogs {:?}.",
                    self.name,
                    self.catalog_names().await?
                ),
            )),
        }
    }
}
