//! The Table and the Catalogs that a run works on.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use crate::api::condition::ConditionState;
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

    /// Returns the `Succeeded` condition of a run whose Table or Catalog has been deleted.
    ///
    /// A run may be applied before them. So one that is missing counts as deleted only if the run has
    /// already got past it.
    pub fn cancellation(&self, run: &MaintenanceRun) -> Option<ConditionState> {
        let missing = self.resolve(run).err()?.reason;
        let cause = match missing {
            Reason::TableNotFound => format!("its Table {} has been deleted", run.spec.table_ref.name),
            Reason::CatalogNotFound => {
                "a Catalog that it uses has been deleted, or its Table now names one that does not exist"
                    .to_owned()
            }
            _ => return None,
        };
        let last_reason = Reason::from_name(&run.succeeded_condition()?.reason)?;
        if last_reason == missing || last_reason == Reason::TableNotFound {
            return None;
        }
        let message = format!("The run was cancelled, because {cause}.");
        Some(ConditionState::no(missing, message))
    }

    /// Returns the `Succeeded` condition of a run whose Table or Catalog is newer than its Job.
    ///
    /// The operator may miss the deletion of a resource that is created again, for example while it
    /// restarts. All these times come from the API server, so the operator's clock does not matter.
    pub fn cancellation_after_replacement(&self, job: &Job) -> Option<ConditionState> {
        let job_time = job.creation_timestamp()?;
        let table = self.table.iter().map(|table| ("Table", &table.metadata));
        let catalogs = self.catalogs.values();
        let catalogs = catalogs.map(|catalog| ("Catalog", &catalog.metadata));
        let (kind, metadata) = table
            .chain(catalogs)
            .find(|(_, metadata)| metadata.creation_timestamp.as_ref() > Some(&job_time))?;
        let name = metadata.name.as_deref()?;
        let message = format!(
            "The run was cancelled, because the {kind} {name} has replaced the one that the run \
             started with. Start another run."
        );
        Some(ConditionState::no(Reason::Interrupted, message))
    }

    fn catalog(&self, name: &str) -> Result<&Catalog, Failure> {
        require_catalog(name, self.catalogs.get(name).map(Arc::as_ref))
    }
}
