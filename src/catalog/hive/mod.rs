//! A Hive Metastore of version 2.3 or later.

mod abandoned_locks;
mod client;
mod ids;
mod lock;
mod thrift;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::abandoned_locks::LOCKED_ALTER_TIMEOUT;
use self::client::{CallError, CallErrorKind, Client, only_argument};
use self::ids::{
    alter_table, client_capabilities, client_capability, create_table, environment_context,
    get_database, get_table_req, get_table_request, get_table_result, get_tables_request,
    get_tables_result, serde_info, storage_descriptor,
};
use self::lock::Lock;
use self::thrift::Value;
use super::Catalog;
use super::listing::NamespaceContents;
use super::metastore::{Entry, METADATA_LOCATION, QualifiedName, table_not_found};
use super::request::{AbandonedLocks, CatalogResponse, CommitApi, LockingCatalog, PointerCatalog};
use crate::api::properties::Properties;
use crate::api::{self, validate};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;
use crate::storage::retry::{RetryPolicy, Server};

const ALTER_TABLE: &str = "alter_table_with_environment_context";
const TABLES_PER_CALL: usize = 50;
const DEFAULT_LOCK_TIMEOUT_MS: u64 = 180_000;
const MAX_LOCK_TIMEOUT: Duration = Duration::from_hours(1);
const POINTER_POLL_INTERVAL: Duration = Duration::from_secs(1);

const SERIALIZATION_LIBRARY: &str = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
const INPUT_FORMAT: &str = "org.apache.hadoop.mapred.FileInputFormat";
const OUTPUT_FORMAT: &str = "org.apache.hadoop.mapred.FileOutputFormat";

/// Java's Iceberg library describes the snapshots in these parameters, and replaces them with each
/// commit. They are optional, so our commits remove them instead of leaving wrong values.
const SNAPSHOT_PARAMETERS: [&str; 4] = [
    "current-snapshot-id",
    "current-snapshot-summary",
    "current-snapshot-timestamp-ms",
    "snapshot-count",
];

pub struct HiveCatalog {
    client: Client,
    /// Whether commits take the table's lock. A table's property overrides this.
    uses_locks: bool,
    lock_timeout: Duration,
}

fn entry_of(table: &Value) -> Entry {
    let storage = table.field(ids::table::STORAGE_DESCRIPTOR);
    Entry {
        parameters: table.field(ids::table::PARAMETERS).text_map(),
        location: storage.field(storage_descriptor::LOCATION).text(),
        serde_path: storage
            .field(storage_descriptor::SERDE_INFO)
            .field(serde_info::PARAMETERS)
            .text_map()
            .remove("path"),
    }
}

/// Builds a `Table` as Java's Iceberg library does when the Hive engine is disabled.
///
/// It has no columns, because engines read those from the Iceberg metadata.
fn new_table(name: QualifiedName<'_>, entry: &Entry) -> Value {
    let serde = Value::structure([
        (
            serde_info::SERIALIZATION_LIBRARY,
            SERIALIZATION_LIBRARY.into(),
        ),
        (serde_info::PARAMETERS, (&BTreeMap::new()).into()),
    ]);
    let location = entry.location.as_deref().unwrap_or_default();
    let storage = Value::structure([
        (storage_descriptor::COLUMNS, Value::list(&[])),
        (storage_descriptor::LOCATION, location.into()),
        (storage_descriptor::INPUT_FORMAT, INPUT_FORMAT.into()),
        (storage_descriptor::OUTPUT_FORMAT, OUTPUT_FORMAT.into()),
        (storage_descriptor::SERDE_INFO, serde),
    ]);
    let create_time = host::utc_now().timestamp() as i32;
    Value::structure([
        (ids::table::NAME, name.table.into()),
        (ids::table::DATABASE, name.database.into()),
        (ids::table::OWNER, "lakewarden".into()),
        (ids::table::CREATE_TIME, create_time.into()),
        (ids::table::STORAGE_DESCRIPTOR, storage),
        (ids::table::PARTITION_KEYS, Value::list(&[])),
        (ids::table::PARAMETERS, (&entry.parameters).into()),
        (ids::table::TABLE_TYPE, "EXTERNAL_TABLE".into()),
    ])
}

/// Returns the `EnvironmentContext` of an `alter_table` call.
///
/// With a `base`, the call is conditional on it. A metastore before 2.3.10 or 4.0 ignores that.
fn alter_context(base: Option<&str>) -> Value {
    let mut properties = BTreeMap::from([("DO_NOT_UPDATE_STATS".to_owned(), "true".to_owned())]);
    if let Some(base) = base {
        properties.insert("expected_parameter_key".into(), METADATA_LOCATION.into());
        properties.insert("expected_parameter_value".into(), base.into());
    }
    Value::structure([(environment_context::PROPERTIES, (&properties).into())])
}

fn response_to_alter(result: Result<Value, CallError>) -> CatalogResponse {
    let Err(error) = result else {
        return CatalogResponse::Accepted;
    };
    if error.is_conflict() {
        CatalogResponse::Conflict(error.into())
    } else if error.kind == CallErrorKind::NotSent {
        CatalogResponse::NotSent(error.into())
    } else if error.is_denial() {
        CatalogResponse::Rejected(error.into())
    } else if error.is_failed_check() {
        let message = "The metastore's database cannot check the condition of a commit.";
        let error = Error::new(ErrorKind::CommitFailed, message).with_source(error);
        CatalogResponse::Rejected(error.with_hint("Turn locks on for all writers.").into())
    } else {
        // The metastore reports a failure of its database as either of the method's exceptions,
        // even if the database failed while it was committing.
        CatalogResponse::Inconclusive(error.into())
    }
}

fn response_to_create(result: Result<Value, CallError>) -> CatalogResponse {
    let Err(error) = result else {
        return CatalogResponse::Accepted;
    };
    match error.kind {
        CallErrorKind::NotSent => CatalogResponse::NotSent(error.into()),
        CallErrorKind::Exception(create_table::ALREADY_EXISTS) => {
            CatalogResponse::Conflict(error.into())
        }
        CallErrorKind::Exception(create_table::INVALID_OBJECT | create_table::NO_SUCH_OBJECT) => {
            CatalogResponse::Rejected(error.into())
        }
        _ if error.is_denial() => CatalogResponse::Rejected(error.into()),
        _ => CatalogResponse::Inconclusive(error.into()),
    }
}

impl HiveCatalog {
    pub fn new(spec: &api::HiveCatalog, properties: &Properties) -> Result<Self, Error> {
        let addresses = validate::thrift_addresses(&spec.uri)
            .map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
        let lock_timeout_ms = properties
            .parsed("iceberg.hive.lock-timeout-ms", "a whole number")?
            .unwrap_or(DEFAULT_LOCK_TIMEOUT_MS);
        Ok(Self {
            client: Client {
                addresses,
                policy: RetryPolicy::new(Server::new("the metastore"), properties)?,
            },
            uses_locks: properties
                .parsed("iceberg.engine.hive.lock-enabled", "true or false")?
                .unwrap_or(true),
            lock_timeout: Duration::from_millis(lock_timeout_ms).min(MAX_LOCK_TIMEOUT),
        })
    }

    /// This calls `get_table_req`, because Hive 4 has no `get_table`.
    async fn get_table(&self, table: &Identifier) -> Result<Value, Error> {
        let name = QualifiedName::of(table)?;
        let request = Value::structure([
            (get_table_request::DATABASE, name.database.into()),
            (get_table_request::TABLE, name.table.into()),
        ]);
        let result = self
            .client
            .call("get_table_req", &table.to_string(), only_argument(request))
            .await;
        match result {
            Err(error) if error.kind == CallErrorKind::Exception(get_table_req::NO_SUCH_OBJECT) => {
                Err(table_not_found(table))
            }
            result => Ok(result?.field(get_table_result::TABLE).clone()),
        }
    }

    /// Reads the entry, and builds the arguments of the `alter_table` call that moves its pointer.
    async fn alter_arguments(
        &self,
        table: &Identifier,
        base: &str,
        file: &str,
    ) -> Result<Value, CatalogResponse> {
        let name = QualifiedName::of(table).map_err(CatalogResponse::not_sent)?;
        let current = self
            .get_table(table)
            .await
            .map_err(CatalogResponse::not_sent)?;
        let mut parameters = entry_of(&current).parameters_after_swap(base, file)?;
        parameters.retain(|name, _| !SNAPSHOT_PARAMETERS.contains(&name.as_str()));
        let altered = current.with_field(ids::table::PARAMETERS, (&parameters).into());
        Ok(Value::structure([
            (alter_table::DATABASE, name.database.into()),
            (alter_table::TABLE, name.table.into()),
            (alter_table::NEW_TABLE, altered),
            (alter_table::ENVIRONMENT_CONTEXT, alter_context(Some(base))),
        ]))
    }

    /// Waits for the lock, and only then reads the entry and builds the `alter_table` arguments.
    ///
    /// The closing heartbeat proves that the lock was still held after the entry had been read.
    async fn alter_arguments_under_lock(
        &self,
        lock: &mut Lock<'_>,
        table: &Identifier,
        base: &str,
        file: &str,
        stop: &CancellationToken,
    ) -> Result<Value, CatalogResponse> {
        if lock.is_waiting() {
            // If this fails, the wait runs into its timeout and reports the lock.
            let release = self.release_abandoned_locks(table, false);
            _ = stop.run_until_cancelled(release).await;
        }
        lock.wait(self.lock_timeout, stop)
            .await
            .map_err(CatalogResponse::not_sent)?;
        let arguments = self.alter_arguments(table, base, file).await?;
        lock.heartbeat().await.map_err(CatalogResponse::not_sent)?;
        if stop.is_cancelled() {
            return Err(CatalogResponse::NotSent("the run was stopped".into()));
        }
        Ok(arguments)
    }

    /// Alters the table, and tries not to return while the metastore may still be doing so.
    ///
    /// The metastore continues a call whose connection has broken. If the lock were released
    /// meanwhile, that call could overwrite the next writer's commit. So after a lost reply, this
    /// waits for the pointer to move, for at most the lock timeout.
    async fn alter_and_await_effect(
        &self,
        lock: &Lock<'_>,
        table: &Identifier,
        base: &str,
        arguments: Value,
        stop: &CancellationToken,
    ) -> CatalogResponse {
        let resource = table.to_string();
        let client = &self.client;
        let alter = |arguments| {
            client.call_once_within(LOCKED_ALTER_TIMEOUT, ALTER_TABLE, &resource, arguments)
        };
        let mut result = alter(arguments.clone()).await;
        // The lock alone orders the commits, as it does for Java and PyIceberg.
        if result.as_ref().is_err_and(CallError::is_failed_check) {
            if let Err(error) = lock.heartbeat().await {
                return CatalogResponse::Rejected(error.into());
            }
            let context = alter_context(None);
            result = alter(arguments.with_field(alter_table::ENVIRONMENT_CONTEXT, context)).await;
        }
        if matches!(&result, Err(error) if error.kind == CallErrorKind::NoReply) {
            let moved = self.wait_until_pointer_leaves(table, base);
            stop.run_until_cancelled(timeout(self.lock_timeout, moved))
                .await;
        }
        response_to_alter(result)
    }

    async fn wait_until_pointer_leaves(&self, table: &Identifier, base: &str) {
        let has_moved = |current: Value| !entry_of(&current).points_at(base);
        while !self.get_table(table).await.is_ok_and(has_moved) {
            sleep(POINTER_POLL_INTERVAL).await;
        }
    }

    /// Creates the database if it is missing, and builds the arguments of `create_table`.
    async fn prepare_create_table(
        &self,
        table: &Identifier,
        file: &str,
        stores: &Stores,
    ) -> Result<Value, Error> {
        let name = QualifiedName::of(table)?;
        let entry = Entry::for_metadata_file(file, stores).await?;
        self.create_database_if_missing(name.database).await;
        Ok(only_argument(new_table(name, &entry)))
    }

    /// Ignores errors. If the database is still missing, creating the table reports that.
    async fn create_database_if_missing(&self, name: &str) {
        let found = self
            .client
            .call("get_database", name, only_argument(name.into()))
            .await;
        let missing = CallErrorKind::Exception(get_database::NO_SUCH_OBJECT);
        if found.is_err_and(|error| error.kind == missing) {
            let database = Value::structure([(ids::database::NAME, name.into())]);
            _ = self
                .client
                .call("create_database", name, only_argument(database))
                .await;
        }
    }

    async fn list_databases(&self) -> Result<NamespaceContents, Error> {
        let names = self
            .client
            .call("get_all_databases", "the catalog", Value::structure([]))
            .await?;
        let namespaces = names
            .items()
            .iter()
            .filter_map(|name| Some(vec![name.text()?]));
        Ok(NamespaceContents {
            namespaces: namespaces.collect(),
            ..Default::default()
        })
    }

    async fn list_tables(&self, database: &str) -> Result<NamespaceContents, Error> {
        let names = self
            .client
            .call("get_all_tables", database, only_argument(database.into()))
            .await?;
        let mut contents = NamespaceContents::default();
        for batch in names.items().chunks(TABLES_PER_CALL) {
            // Hive 3 refuses the whole call if it names an insert-only table, unless the client
            // claims to support such tables.
            let supported = Value::list(&[client_capability::INSERT_ONLY_TABLES.into()]);
            let capabilities = Value::structure([(client_capabilities::VALUES, supported)]);
            let request = Value::structure([
                (get_tables_request::DATABASE, database.into()),
                (get_tables_request::TABLES, Value::list(batch)),
                (get_tables_request::CAPABILITIES, capabilities),
            ]);
            let method = "get_table_objects_by_name_req";
            let result = self
                .client
                .call(method, database, only_argument(request))
                .await?;
            let tables = result.field(get_tables_result::TABLES).items();
            contents.tables.extend(tables.iter().filter_map(|table| {
                let name = table.field(ids::table::NAME).text()?;
                entry_of(table).to_listed_name(database, &name)
            }));
        }
        Ok(contents)
    }
}

#[async_trait]
impl Catalog for HiveCatalog {
    async fn check(&self, _stores: &Stores) -> Result<(), Error> {
        let pattern = only_argument("default".into());
        self.client
            .call("get_databases", "the catalog", pattern)
            .await?;
        Ok(())
    }

    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error> {
        let entry = entry_of(&self.get_table(table).await?);
        entry.load(table, stores).await
    }

    async fn rename(
        &self,
        from: &Identifier,
        to: &Identifier,
        file: &str,
        _stores: &Stores,
    ) -> Result<(), Error> {
        let old = QualifiedName::of(from)?;
        let new = QualifiedName::of(to)?;
        let current = self.get_table(from).await?;
        if !entry_of(&current).points_at(file) {
            return CatalogResponse::StaleBase.into_rename_result();
        }
        // The metastore moves the directory of a managed table that it renames.
        if current.field(ids::table::TABLE_TYPE).text().as_deref() != Some("EXTERNAL_TABLE") {
            let message =
                format!("{from} is not an external table, so a rename would move its files.");
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Set its property EXTERNAL to TRUE."));
        }
        self.create_database_if_missing(new.database).await;
        let renamed = current
            .with_field(ids::table::DATABASE, new.database.into())
            .with_field(ids::table::NAME, new.table.into());
        let arguments = Value::structure([
            (alter_table::DATABASE, old.database.into()),
            (alter_table::TABLE, old.table.into()),
            (alter_table::NEW_TABLE, renamed),
            (alter_table::ENVIRONMENT_CONTEXT, alter_context(None)),
        ]);
        let result = self
            .client
            .call_once(ALTER_TABLE, &from.to_string(), arguments)
            .await;
        response_to_alter(result).into_rename_result()
    }

    async fn find_delta(&self, table: &Identifier) -> Result<Location, Error> {
        entry_of(&self.get_table(table).await?).delta_directory(table)
    }

    async fn list(
        &self,
        namespace: &[String],
        _stores: &Stores,
    ) -> Result<NamespaceContents, Error> {
        match namespace.first() {
            Some(database) => self.list_tables(database).await,
            None => self.list_databases().await,
        }
    }

    fn commit_api(&self) -> Option<CommitApi<'_>> {
        Some(CommitApi::Pointer {
            catalog: self,
            locks: Some(self),
        })
    }
}

#[async_trait]
impl PointerCatalog for HiveCatalog {
    async fn swap(&self, table: &Identifier, base: &str, file: &str) -> CatalogResponse {
        match self.alter_arguments(table, base, file).await {
            Ok(arguments) => {
                let resource = table.to_string();
                response_to_alter(
                    self.client
                        .call_once(ALTER_TABLE, &resource, arguments)
                        .await,
                )
            }
            Err(response) => response,
        }
    }

    async fn register(&self, table: &Identifier, file: &str, stores: &Stores) -> CatalogResponse {
        let arguments = match self.prepare_create_table(table, file, stores).await {
            Ok(arguments) => arguments,
            Err(error) => return CatalogResponse::not_sent(error),
        };
        let result = self
            .client
            .call_once("create_table", &table.to_string(), arguments)
            .await;
        response_to_create(result)
    }
}

#[async_trait]
impl LockingCatalog for HiveCatalog {
    /// A client cannot find out whether a metastore honours the condition of an `alter_table`. A
    /// user who switches locks off asserts that it does.
    fn requires_lock(&self, properties: &BTreeMap<String, String>) -> bool {
        properties
            .get("engine.hive.lock-enabled")
            .map_or(self.uses_locks, |value| value.eq_ignore_ascii_case("true"))
    }

    async fn swap_under_lock(
        &self,
        table: &Identifier,
        base: &str,
        file: &str,
        marker: &str,
        stop: &CancellationToken,
    ) -> CatalogResponse {
        let requested =
            async { Lock::request(&self.client, QualifiedName::of(table)?, marker).await };
        let mut lock = match requested.await {
            Ok(lock) => lock,
            Err(error) => return CatalogResponse::not_sent(error),
        };
        let arguments = self
            .alter_arguments_under_lock(&mut lock, table, base, file, stop)
            .await;
        let response = match arguments {
            Ok(arguments) => {
                let alter = self.alter_and_await_effect(&lock, table, base, arguments, stop);
                lock.keep_alive_during(alter).await
            }
            Err(response) => response,
        };
        lock.release().await;
        response
    }

    async fn release_lock_of(&self, table: &Identifier, marker: &str) -> Result<(), Error> {
        abandoned_locks::release_by_marker(&self.client, QualifiedName::of(table)?, marker).await
    }

    async fn release_abandoned_locks(
        &self,
        table: &Identifier,
        dry_run: bool,
    ) -> Result<AbandonedLocks, Error> {
        abandoned_locks::release_timed_out(&self.client, QualifiedName::of(table)?, dry_run).await
    }
}
