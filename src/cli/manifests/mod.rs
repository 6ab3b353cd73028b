//! The Kubernetes manifests that the command line reads instead of talking to a cluster.

mod reader;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::CommandError;
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table};

/// Identifies an object among those of its kind.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub namespace: String,
    pub name: String,
}

impl ObjectKey {
    pub fn of(object: &impl ResourceExt) -> Self {
        Self::in_namespace_of(object.meta(), &object.name_any())
    }

    /// Returns the key of the object `name` in the same namespace as `referrer`.
    pub fn in_namespace_of(referrer: &ObjectMeta, name: &str) -> Self {
        Self {
            namespace: referrer.namespace.clone().unwrap_or_default(),
            name: name.to_owned(),
        }
    }

    pub fn of_catalog_ref(table: &Table) -> Self {
        Self::in_namespace_of(&table.metadata, &table.spec.catalog_ref.name)
    }

    pub fn of_table_ref(run: &MaintenanceRun) -> Self {
        Self::in_namespace_of(&run.metadata, &run.spec.table_ref.name)
    }
}

/// An object, and where it was read from.
pub struct Sourced<T> {
    /// The object's file, kind and name, as a prefix for messages.
    pub source: String,
    pub object: T,
}

/// A set of valid objects. The references between them have not been checked.
#[derive(Default)]
pub struct Manifests {
    pub catalogs: BTreeMap<ObjectKey, Sourced<Catalog>>,
    pub tables: BTreeMap<ObjectKey, Sourced<Table>>,
    /// The decoded values of each Secret.
    pub secrets: BTreeMap<ObjectKey, BTreeMap<String, String>>,
    /// The `data` field of each ConfigMap.
    pub config_maps: BTreeMap<ObjectKey, serde_yaml::Value>,
    pub policies: Vec<Sourced<MaintenancePolicy>>,
    pub runs: Vec<Sourced<MaintenanceRun>>,
    /// Whether the manifests include the pause ConfigMap, in any namespace.
    pub is_paused: bool,
}

impl Manifests {
    /// Reads and validates the manifests in these files and directories. The path `-` stands for
    /// standard input.
    ///
    /// The error lists every problem that was found, and not only the first.
    pub fn read(paths: &[PathBuf]) -> Result<Self, CommandError> {
        reader::read(paths).map_err(CommandError::Invalid)
    }

    /// Returns the Tables whose `catalogRef` refers to this Catalog.
    pub fn tables_of(&self, catalog: &ObjectKey) -> impl Iterator<Item = &Table> {
        self.tables
            .values()
            .map(|table| &table.object)
            .filter(move |table| ObjectKey::of_catalog_ref(table) == *catalog)
    }
}
