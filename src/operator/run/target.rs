//! The Table and the Catalogs that a run works on.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::{Catalog, Failure, MaintenanceRun, Reason, Table};
use crate::operator::resources::require_catalog;

/// The resources that a run refers to, as far as they exist.
pub struct Target {
    pub table: Option<Arc<Table>>,
    /// The Table's Catalog and the additional Catalogs of the run, by name.
    pub catalogs: BTreeMap<String, Arc<Catalog>>,
}

impl Target {
    /// Returns the Table and its Catalog. Fails if either, or the Catalog of one of the run's
    /// replicas, is missing or invalid.
    pub fn resolve(&self, run: &MaintenanceRun) -> Result<(&Arc<Table>, &Catalog), Failure> {
        let Some(table) = &self.table else {
            let name = &run.spec.table_ref.name;
            let message = format!("There is no Table {name} in this namespace. Apply it.");
            return Err(Failure::new(Reason::TableNotFound, message));
        };
        let catalog = self.catalog(&table.spec.catalog_ref.name)?;
        for replica in run.spec.replicas() {
            if let Some(reference) = replica.target_catalog_ref {
                self.catalog(&reference.name)?;
            }
        }
        Ok((table, catalog))
    }

    fn catalog(&self, name: &str) -> Result<&Catalog, Failure> {
        require_catalog(name, self.catalogs.get(name).map(Arc::as_ref))
    }
}
