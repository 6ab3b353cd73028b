//! The Table and the Catalogs that a run works on.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use crate::api::condition::ConditionState;
use crate::api::{Catalog, Failure, MaintenanceRun, Reason, Table};
use crate::operator::resources::require_catalog;

/// A run's Job has this annotation. It holds the UIDs of the run's Table and Catalogs as JSON.
const UIDS_ANNOTATION: &str = "lakewarden.io/target-uids";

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

    /// Returns the UID of each resource, by its kind and name.
    fn uids(&self) -> BTreeMap<String, Option<String>> {
        let mut uids = BTreeMap::new();
        if let Some(table) = &self.table {
            uids.insert(format!("Table {}", table.name_any()), table.uid());
        }
        for (name, catalog) in &self.catalogs {
            uids.insert(format!("Catalog {name}"), catalog.uid());
        }
        uids
    }

    pub fn job_annotations(&self) -> BTreeMap<String, String> {
        let uids = serde_json::json!(self.uids()).to_string();
        BTreeMap::from([(UIDS_ANNOTATION.to_owned(), uids)])
    }

    /// Returns the `Succeeded` condition of a run whose Table or Catalog has been created again since
    /// its Job was. The operator may have missed the deletion, for example while it restarted.
    pub fn cancellation_after_replacement(&self, job: &Job) -> Option<ConditionState> {
        let annotation = job.annotations().get(UIDS_ANNOTATION)?;
        let earlier: BTreeMap<String, Option<String>> = serde_json::from_str(annotation).ok()?;
        let (resource, _) = self
            .uids()
            .into_iter()
            .find(|(resource, uid)| earlier.get(resource).is_some_and(|earlier| earlier != uid))?;
        let message = format!(
            "The run was cancelled, because the {resource} has replaced the one that the run \
             started with. Start another run."
        );
        Some(ConditionState::no(Reason::Interrupted, message))
    }

    fn catalog(&self, name: &str) -> Result<&Catalog, Failure> {
        require_catalog(name, self.catalogs.get(name).map(Arc::as_ref))
    }
}
