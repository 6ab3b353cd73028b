//! Connections to catalogs, and the tables in them.

mod filesystem;
mod glue;
mod handle;
pub(crate) mod history;
mod hive;
pub(crate) mod listing;
mod metastore;
mod prepare;
pub(crate) mod request;
mod rest;
pub(crate) mod sql;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

pub(crate) use self::filesystem::stored_location;
pub use self::handle::TableHandle;
pub(crate) use self::handle::{Source, if_present};
use self::listing::Contents;
pub(crate) use self::prepare::Proposal;
use self::request::{Answer, Protocol, Request};
use crate::api::properties::Properties;
use crate::api::validate::{self, Database};
use crate::api::{
    CatalogSpec, InventorySpec, OwnershipCheck, TableFormat, TableSpec, known_properties,
};
use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::secrets::Secrets;
use crate::common::{Error, ErrorKind, Failure, Reason, digest};
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

#[async_trait]
pub(crate) trait Catalog: Send + Sync {
    /// Proves that the catalog answers, and takes our credentials.
    async fn check(&self, stores: &Stores) -> Result<(), Error>;

    /// The table's current version, never a cached one.
    async fn load(&self, table: &Identifier, stores: &Stores) -> Result<IcebergTable, Error>;

    /// What is in a namespace, or with no levels, at the top. Views and tables of other formats are left out.
    async fn list(&self, namespace: &[String], stores: &Stores) -> Result<Contents, Error>;

    fn protocol(&self) -> Protocol;

    /// Makes a catalog that has never been used ready for its first table.
    async fn create_if_missing(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Where a table of this name must lie, if the catalog decides that.
    fn directory_of(&self, _table: &Identifier) -> Option<Location> {
        None
    }

    /// The directory of the Delta table with this name.
    async fn find_delta(&self, table: &Identifier) -> Result<Location, Error> {
        Err(no_directory(table))
    }

    /// Whether a swap of the table with these properties is guarded by a lock alone, which a late request outlives.
    fn swaps_under_lock(&self, _properties: &BTreeMap<String, String>) -> bool {
        false
    }

    /// It must not be dropped, or the lock would stay, so it watches `stop` itself.
    async fn swap_under_lock(
        &self,
        _table: &Identifier,
        _base: &str,
        _file: &str,
        _stop: &CancellationToken,
    ) -> Answer {
        Answer::wrong_protocol()
    }

    /// Sends a request of its own protocol. It is not repeated at any level, unless the catalog asks for that.
    async fn send(
        &self,
        table: &Identifier,
        base: &str,
        request: &Request,
        stores: &Stores,
    ) -> Answer;
}

/// A location that a catalog gave as a table's metadata.
fn metadata_pointer(text: Option<&str>, table: &Identifier) -> Result<Location, Error> {
    text.and_then(|text| Location::parse(text).ok()).ok_or_else(|| {
        Error::new(ErrorKind::UnsupportedTable, format!(
            "The catalog gives {table} no absolute metadata location, so nothing says which files are its own. \
             Register the table with one."
        ))
    })
}

fn no_directory(table: &Identifier) -> Error {
    Error::new(
        ErrorKind::InvalidSpec,
        format!(
            "spec.identifier: this Catalog cannot find a Delta table by the name {table}. Give its directory as spec.location."
        ),
    )
}

/// A catalog and its storage. Clones share their connections.
#[derive(Clone)]
pub struct Connection(Arc<Shared>);

struct Shared {
    catalog: Box<dyn Catalog>,
    stores: Stores,
    properties: Properties,
    allowed_locations: Option<Vec<Location>>,
    state_location: Option<Location>,
    database_file: Option<Location>,
    inventory: Option<InventorySpec>,
    conditional_writers: bool,
    ownership_check: OwnershipCheck,
    /// A hash of [`CatalogSpec::address`].
    address: String,
    ignores_case: bool,
}

impl Connection {
    /// Checks the spec, and contacts nothing yet. `secret_properties` are the keys of the Secrets in
    /// `spec.properties_from`, which the caller reads, and the content of `spec.ca_bundle_ref` as `lakewarden.ca-bundle`.
    /// Call it inside a Tokio runtime.
    pub fn new(
        spec: &CatalogSpec,
        secret_properties: BTreeMap<String, String>,
    ) -> Result<Self, Failure> {
        validate::catalog(spec).into_result()?;
        secret_properties
            .keys()
            .filter_map(|key| known_properties::warning(key))
            .for_each(|advice| tracing::warn!("{advice}"));
        let properties = Properties::new(spec, secret_properties);
        let secrets = properties.secrets().clone();
        Self::open(spec, properties).map_err(|error| error.to_failure([&secrets]))
    }

    fn open(spec: &CatalogSpec, properties: Properties) -> Result<Self, Error> {
        let invalid = |error: String| Error::new(ErrorKind::InvalidSpec, error);
        let location = |text: &String| Location::parse(text).map_err(invalid);
        if let Some(refusal) = properties
            .iter()
            .find_map(|(key, value)| known_properties::refusal(key, value))
        {
            return Err(invalid(format!("spec.propertiesFrom: {refusal}.")));
        }
        if spec.ca_bundle_ref.is_some() && properties.get(known_properties::CA_BUNDLE).is_none() {
            return Err(invalid(
                "spec.caBundleRef: that key is empty. Give it one or more certificates, in PEM."
                    .to_owned(),
            ));
        }
        let mut database_file = None;
        let catalog: Box<dyn Catalog> = match spec {
            CatalogSpec {
                glue: Some(glue), ..
            } => Box::new(glue::GlueCatalog::new(glue, &properties)?),
            CatalogSpec {
                hive: Some(hive), ..
            } => Box::new(hive::HiveCatalog::new(hive, &properties)?),
            CatalogSpec {
                rest: Some(rest), ..
            } => Box::new(rest::RestCatalog::new(rest, &properties)?),
            CatalogSpec { sql: Some(sql), .. } => {
                let database = validate::database(sql).map_err(invalid)?;
                if let Database::Sqlite(file) = &database {
                    database_file = Some(file.clone());
                }
                Box::new(sql::SqlCatalog::new(
                    database,
                    sql.catalog_name.as_deref(),
                    &properties,
                )?)
            }
            CatalogSpec { filesystem, .. } => {
                let warehouse = filesystem.clone().unwrap_or_default().warehouse;
                Box::new(filesystem::FilesystemCatalog {
                    warehouse: location(&warehouse)?,
                })
            }
        };
        Ok(Self(Arc::new(Shared {
            catalog,
            stores: Stores::new(properties.clone()),
            properties,
            allowed_locations: spec
                .allowed_locations
                .as_ref()
                .map(|all| all.iter().map(location).collect())
                .transpose()?,
            state_location: spec.state_location.as_ref().map(location).transpose()?,
            database_file,
            inventory: spec.inventory.clone(),
            conditional_writers: spec.conditional_writers,
            ownership_check: spec.ownership_check.clone().unwrap_or_default(),
            address: digest::sha256_of_parts(&[&spec.address()]),
            ignores_case: spec.glue.is_some() || spec.hive.is_some(),
        })))
    }

    /// Over these stores. Without a catalog, `warehouse` is a filesystem one whose writers are conditional.
    #[cfg(test)]
    pub(crate) fn simulated(
        catalog: Option<Box<dyn Catalog>>,
        warehouse: Location,
        stores: Stores,
    ) -> Self {
        let address = warehouse.to_string();
        Self(Arc::new(Shared {
            catalog: catalog
                .unwrap_or_else(|| Box::new(filesystem::FilesystemCatalog { warehouse })),
            stores,
            properties: Properties::default(),
            allowed_locations: None,
            state_location: None,
            database_file: None,
            inventory: None,
            conditional_writers: true,
            ownership_check: OwnershipCheck::default(),
            address,
            ignores_case: false,
        }))
    }

    /// Names a table. It is loaded afresh by each task. For a Delta table by its name in Glue or a Hive Metastore, use
    /// [`Connection::find_table`].
    pub fn table(&self, spec: &TableSpec) -> Result<TableHandle, Failure> {
        let mut handle = self.handle_of(spec)?;
        if let Some(name) = handle
            .identifier()
            .filter(|_| spec.format == TableFormat::Delta)
        {
            let directory = self
                .directory_of(name)
                .filter(|_| !name.to_string().contains('/'));
            handle.source =
                Source::Storage(directory.ok_or_else(|| self.to_failure(&no_directory(name)))?);
        }
        Ok(handle)
    }

    /// As [`Connection::table`], but it asks the catalog where a Delta table lies.
    pub async fn find_table(&self, spec: &TableSpec) -> Result<TableHandle, Failure> {
        let handle = self.handle_of(spec)?;
        match handle
            .identifier()
            .filter(|_| spec.format == TableFormat::Delta && self.has_entries())
        {
            Some(name) => {
                let found = self.0.catalog.find_delta(name).await;
                let directory = found.map_err(|error| self.to_failure(&error))?;
                Ok(TableHandle {
                    source: Source::Storage(directory),
                    ..handle
                })
            }
            None => self.table(spec),
        }
    }

    fn handle_of(&self, spec: &TableSpec) -> Result<TableHandle, Failure> {
        validate::table(spec).into_result()?;
        let source = match (&spec.identifier, &spec.location) {
            (Some(identifier), _) => Identifier::parse(identifier).map(Source::Catalog),
            (None, location) => {
                Location::parse(location.as_deref().unwrap_or_default()).map(Source::Storage)
            }
        };
        let source = source.map_err(|error| Failure::new(Reason::InvalidSpec, error))?;
        Ok(TableHandle {
            connection: self.clone(),
            source,
            format: spec.format,
            is_replica: false,
            spec: Arc::new(spec.clone()),
        })
    }

    pub(crate) async fn check(&self) -> Result<(), Error> {
        self.0.catalog.check(self.stores()).await
    }

    /// Returns true if the two are clones of one connection.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn ownership_check(&self) -> &OwnershipCheck {
        &self.0.ownership_check
    }

    /// Returns a text that stands for one entry of this catalog, whichever Catalog resource leads to it.
    pub(crate) fn entry_address(&self, identifier: &str) -> String {
        let name = if self.0.ignores_case {
            identifier.to_lowercase()
        } else {
            identifier.to_owned()
        };
        format!("{} {name}", self.0.address)
    }

    pub(crate) fn stores(&self) -> &Stores {
        &self.0.stores
    }

    pub(crate) fn allowed_locations(&self) -> Option<&[Location]> {
        self.0.allowed_locations.as_deref()
    }

    pub(crate) fn inventory(&self) -> Option<(&InventorySpec, &Properties)> {
        Some((self.0.inventory.as_ref()?, &self.0.properties))
    }

    /// What belongs to the catalog or to us, and so to no table's scan.
    pub(crate) fn reserved_locations(&self) -> impl Iterator<Item = Location> {
        let inventory = match self
            .0
            .inventory
            .as_ref()
            .map(|spec| validate::inventory_database(&spec.uri))
        {
            Some(Ok(Database::Sqlite(file))) => Some(file),
            _ => None,
        };
        let database = self
            .0
            .database_file
            .clone()
            .into_iter()
            .chain(inventory)
            .flat_map(|file| {
                ["", "-journal", "-wal", "-shm"]
                    .map(|suffix| file.with_path(&format!("{}{suffix}", file.path())))
            });
        database.chain(self.0.state_location.clone())
    }

    /// The Catalog's `stateLocation`, which holds a folder for each table.
    pub(crate) fn shared_state_location(&self) -> Option<&Location> {
        self.0.state_location.as_ref()
    }

    pub(crate) async fn create_if_missing(&self) -> Result<(), Error> {
        self.0.catalog.create_if_missing().await
    }

    pub(crate) fn directory_of(&self, table: &Identifier) -> Option<Location> {
        self.0.catalog.directory_of(table)
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.0.properties.redact(text)
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        self.0.properties.secrets()
    }

    /// Converts an error into a report without this Catalog's credentials.
    pub(crate) fn to_failure(&self, error: &Error) -> Failure {
        error.to_failure([self.secrets()])
    }
}
