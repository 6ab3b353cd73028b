//! The in-memory copies of the resources that the operator watches. All controllers share them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Namespace, Pod};
use kube::{Resource, ResourceExt};

use super::diagnosis;
use super::mirror::{Group, Mirror, Watched, namespace_of};
use super::resources::{is_owned_by, owner_name};
use super::run_summary::{self, RecordedRuns};
use crate::api::ownership::{FORMAT_VERSION, TableClaimSet};
use crate::api::{Catalog, ClusterMaintenancePolicy, MaintenancePolicy, MaintenanceRun, Table};

const CACHE_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_CACHE_POLLS: u32 = 1000;

impl Watched for Catalog {}
impl Watched for MaintenancePolicy {}
impl Watched for ClusterMaintenancePolicy {}
impl Watched for Namespace {}
impl Watched for ConfigMap {}
impl Watched for Event {}

impl Watched for Table {
    fn groups(&self) -> Vec<Group> {
        vec![Group::Parent(self.spec.catalog_ref.name.clone())]
    }
}

impl Watched for TableClaimSet {
    fn groups(&self) -> Vec<Group> {
        vec![Group::Parent(self.spec.catalog_ref.name.clone())]
    }
}

impl Watched for MaintenanceRun {
    fn groups(&self) -> Vec<Group> {
        let mut groups = vec![Group::Parent(self.spec.table_ref.name.clone())];
        if self.is_started() {
            groups.push(Group::Started);
        } else if self.is_waiting() {
            groups.push(Group::Waiting);
        }
        groups
    }

    fn is_cached(&self) -> bool {
        !run_summary::is_recorded(self)
    }
}

/// Finished Jobs and pods stay in the cluster for their logs, and would use most of the cache's
/// memory. A finished survey Job is cached, because its Catalog has yet to read and delete it.
impl Watched for Job {
    fn is_cached(&self) -> bool {
        diagnosis::final_condition(self).is_none() || owner_name::<Catalog>(self).is_some()
    }
}

impl Watched for Pod {
    fn is_cached(&self) -> bool {
        !diagnosis::pod_has_ended(self)
    }
}

#[derive(Clone)]
pub struct Cache {
    pub catalogs: Mirror<Catalog>,
    pub tables: Mirror<Table>,
    pub policies: Mirror<MaintenancePolicy>,
    /// This and `namespace_resources` are empty if the operator watches only one namespace.
    pub cluster_policies: Mirror<ClusterMaintenancePolicy>,
    pub namespace_resources: Mirror<Namespace>,
    /// The runs that are not in `recorded_runs`.
    pub runs: Mirror<MaintenanceRun>,
    pub recorded_runs: RecordedRuns,
    pub claim_sets: Mirror<TableClaimSet>,
    pub jobs: Mirror<Job>,
    pub pods: Mirror<Pod>,
    /// Holds the pause ConfigMap of the operator's own namespace, if it exists, and no other.
    pub pause: Mirror<ConfigMap>,
    /// Holds the pause ConfigMaps of the watched namespaces.
    pub namespace_pauses: Mirror<ConfigMap>,
}

impl Cache {
    pub fn is_paused_everywhere(&self) -> bool {
        !self.pause.store.is_empty()
    }

    /// Returns whether deletion is paused in the namespace of `peer`.
    pub fn is_paused(&self, peer: &impl Resource) -> bool {
        self.is_paused_everywhere()
            || self
                .namespace_pauses
                .has_any(namespace_of(peer), Group::All)
    }

    /// Waits until every watch has delivered its first list.
    pub async fn synced(&self) {
        _ = tokio::join!(
            self.catalogs.store.wait_until_ready(),
            self.tables.store.wait_until_ready(),
            self.policies.store.wait_until_ready(),
            self.runs.store.wait_until_ready(),
            self.claim_sets.store.wait_until_ready(),
            self.jobs.store.wait_until_ready(),
            self.pods.store.wait_until_ready(),
            self.cluster_policies.store.wait_until_ready(),
            self.namespace_resources.store.wait_until_ready(),
            self.namespace_pauses.store.wait_until_ready(),
            self.pause.store.wait_until_ready(),
        );
    }

    /// Returns the namespaces that contain a Catalog, a Table, a policy or a run.
    pub fn namespaces(&self) -> BTreeSet<String> {
        fn namespaces_of<K: Watched>(mirror: &Mirror<K>) -> impl Iterator<Item = String> {
            let objects = mirror.store.state().into_iter();
            objects.filter_map(|object| object.namespace())
        }
        let mut namespaces = BTreeSet::new();
        namespaces.extend(namespaces_of(&self.catalogs));
        namespaces.extend(namespaces_of(&self.tables));
        namespaces.extend(namespaces_of(&self.policies));
        namespaces.extend(namespaces_of(&self.runs));
        namespaces
    }

    pub fn tables_of(&self, catalog: &Catalog) -> Vec<Arc<Table>> {
        let group = Group::Parent(catalog.name_any());
        self.tables.group_in_namespace(catalog, group)
    }

    /// Returns the Catalog's TableClaimSets. A set in a newer format is left out, so that its
    /// tables are surveyed again.
    pub fn claim_sets_of(&self, catalog: &Catalog) -> Vec<Arc<TableClaimSet>> {
        let group = Group::Parent(catalog.name_any());
        let mut sets = self.claim_sets.group_in_namespace(catalog, group);
        sets.retain(|set| {
            is_owned_by(set.as_ref(), catalog) && set.spec.format_version <= FORMAT_VERSION
        });
        sets
    }

    /// Returns the runs on the Table with this name in the namespace of `peer`.
    pub fn runs_on(&self, peer: &impl Resource, table: &str) -> Vec<Arc<MaintenanceRun>> {
        let group = Group::Parent(table.to_owned());
        self.runs.group_in_namespace(peer, group)
    }

    pub fn jobs_of(&self, owner: &impl Resource) -> Vec<Arc<Job>> {
        let mut jobs = self.jobs.in_namespace(owner);
        jobs.retain(|job| is_owned_by(job.as_ref(), owner));
        jobs
    }

    /// Returns the Job's oldest pod that has not ended.
    pub fn pod_of(&self, job: &Job) -> Option<Arc<Pod>> {
        let pods = self.pods.in_namespace(job).into_iter();
        pods.filter(|pod| is_owned_by(pod.as_ref(), job))
            .min_by_key(|pod| pod.creation_timestamp())
    }
}

/// Waits up to five seconds for a write to appear in the cache, so that the next decision sees it.
pub async fn wait_for_cache(is_visible: impl Fn() -> bool) {
    let mut polls = 0;
    while polls < MAX_CACHE_POLLS && !is_visible() {
        tokio::time::sleep(CACHE_POLL_INTERVAL).await;
        polls += 1;
    }
}
