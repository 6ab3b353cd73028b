//! What the kinds that the operator reconciles have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::core::object::HasStatus;
use serde::Serialize;

use super::cache::Cache;
use super::mirror::{Mirror, Watched};
use crate::api::{Catalog, ClusterMaintenancePolicy, MaintenancePolicy, MaintenanceRun, Table};

/// A custom resource whose status the operator writes.
pub trait Managed:
    Watched + Serialize + HasStatus<Status: Clone + Default + PartialEq + Send>
{
    fn mirror(cache: &Cache) -> &Mirror<Self>;
    fn conditions(&self) -> &[Condition];
    fn set_observed_generation(status: &mut Self::Status, generation: Option<i64>);
}

macro_rules! managed {
    ($kind:ty, $mirror:ident) => {
        impl Managed for $kind {
            fn mirror(cache: &Cache) -> &Mirror<Self> {
                &cache.$mirror
            }

            fn conditions(&self) -> &[Condition] {
                self.status
                    .as_ref()
                    .map_or(&[], |status| &status.conditions)
            }

            fn set_observed_generation(status: &mut Self::Status, generation: Option<i64>) {
                status.observed_generation = generation;
            }
        }
    };
}

managed!(Catalog, catalogs);
managed!(Table, tables);
managed!(MaintenancePolicy, policies);
managed!(ClusterMaintenancePolicy, cluster_policies);
managed!(MaintenanceRun, runs);
