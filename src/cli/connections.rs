//! Creates the connections to the Catalogs in the manifests.

use std::collections::BTreeMap;

use super::manifests::{Manifests, ObjectKey, Sourced};
use super::references;
use crate::api::{Catalog, Table};
use crate::catalog::Connection;

/// Caches one connection for each Catalog.
#[derive(Default)]
pub struct Connections(BTreeMap<ObjectKey, Connection>);

impl Connections {
    /// Returns the Catalog's connection. Fails if the Catalog's configuration is invalid, or if it
    /// refers to a Secret or a ConfigMap that is not in the manifests.
    pub fn for_catalog(
        &mut self,
        manifests: &Manifests,
        catalog: &Sourced<Catalog>,
    ) -> Result<Connection, String> {
        let key = ObjectKey::of(&catalog.object);
        if let Some(connection) = self.0.get(&key) {
            return Ok(connection.clone());
        }
        let properties = references::referenced_properties_of(manifests, catalog)?;
        let connection = Connection::new(&catalog.object.spec, properties)
            .map_err(|failure| format!("{}: {}", catalog.source, failure.message))?;
        self.0.insert(key, connection.clone());
        Ok(connection)
    }

    /// Returns the connection of the Table's Catalog.
    pub fn for_table(
        &mut self,
        manifests: &Manifests,
        table: &Sourced<Table>,
    ) -> Result<Connection, String> {
        self.for_catalog(manifests, references::catalog_of(manifests, table)?)
    }
}
