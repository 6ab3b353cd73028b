//! The Kubernetes manifests that the command line reads instead of talking to a cluster.

mod nesting;
mod reader;

use std::collections::BTreeMap;
use std::path::PathBuf;

use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::CommandError;
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::{Catalog, MaintenanceRun, Policy, Table};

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
    /// The labels of each Namespace, by its name.
    pub namespace_labels: BTreeMap<String, BTreeMap<String, String>>,
    /// The policies of both kinds.
    pub policies: Vec<Sourced<Policy>>,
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

    /// Returns the policies of each namespace that has a Table, by the namespace's name.
    pub fn policies_by_namespace(&self) -> BTreeMap<&str, NamespacePolicies> {
        let mut namespaces = BTreeMap::new();
        for ObjectKey { namespace, .. } in self.tables.keys() {
            namespaces.entry(namespace.as_str()).or_insert_with(|| {
                let labels = self.namespace_labels.get(namespace).cloned();
                let policies = self.policies.iter().map(|policy| policy.object.clone());
                NamespacePolicies::new(namespace, labels, policies)
            });
        }
        namespaces
    }

    pub fn tables_in<'a, 'b>(
        &'a self,
        namespace: &'b str,
    ) -> impl Iterator<Item = &'a Sourced<Table>> + use<'a, 'b> {
        let tables = self.tables.iter();
        tables.filter_map(move |(key, table)| (key.namespace == namespace).then_some(table))
    }

    /// Returns the Tables whose `catalogRef` refers to this Catalog.
    pub fn tables_of(&self, catalog: &ObjectKey) -> impl Iterator<Item = &Table> {
        self.tables
            .values()
            .map(|table| &table.object)
            .filter(move |table| ObjectKey::of_catalog_ref(table) == *catalog)
    }
}
