//! Maps a change of one object to the resources that must be reconciled because of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};

use super::cache::Cache;
use super::managed::Managed;
use super::mirror::{Group, Watched, reference};
use super::resources::owner_name;
use crate::api::{
    Catalog, ClusterMaintenancePolicy, MaintenancePolicy, MaintenancePolicyStatus, MaintenanceRun,
    Table,
};

/// The receiving ends of the work queues, one for each controller.
pub struct Queues {
    pub catalogs: UnboundedReceiver<ObjectRef<Catalog>>,
    pub tables: UnboundedReceiver<ObjectRef<Table>>,
    pub policies: UnboundedReceiver<ObjectRef<MaintenancePolicy>>,
    pub cluster_policies: UnboundedReceiver<ObjectRef<ClusterMaintenancePolicy>>,
    pub runs: UnboundedReceiver<ObjectRef<MaintenanceRun>>,
}

#[derive(Clone)]
pub struct Triggers {
    /// This is false on a standby, where no controller drains the queues.
    are_started: Arc<AtomicBool>,
    catalogs: Queue<Catalog>,
    tables: Queue<Table>,
    policies: Queue<MaintenancePolicy>,
    cluster_policies: Queue<ClusterMaintenancePolicy>,
    runs: Queue<MaintenanceRun>,
}

#[derive(Clone)]
struct Queue<K: Watched>(UnboundedSender<ObjectRef<K>>);

impl<K: Watched> Queue<K> {
    fn push(&self, reference: ObjectRef<K>) {
        // Sending fails only during shutdown, when the controller has dropped the receiver.
        _ = self.0.unbounded_send(reference);
    }

    fn push_name(&self, peer: &impl Resource, name: &str) {
        self.push(reference(peer, name));
    }

    fn push_all(&self, objects: Vec<Arc<K>>) {
        for object in objects {
            self.push_name(object.as_ref(), &object.name_any());
        }
    }
}

pub fn channels() -> (Triggers, Queues) {
    let (catalog_sender, catalogs) = unbounded();
    let (table_sender, tables) = unbounded();
    let (policy_sender, policies) = unbounded();
    let (cluster_policy_sender, cluster_policies) = unbounded();
    let (run_sender, runs) = unbounded();
    let triggers = Triggers {
        are_started: Arc::default(),
        catalogs: Queue(catalog_sender),
        tables: Queue(table_sender),
        policies: Queue(policy_sender),
        cluster_policies: Queue(cluster_policy_sender),
        runs: Queue(run_sender),
    };
    let queues = Queues {
        catalogs,
        tables,
        policies,
        cluster_policies,
        runs,
    };
    (triggers, queues)
}

impl Triggers {
    pub fn start(&self, cache: &Cache) {
        self.are_started.store(true, Ordering::SeqCst);
        self.enqueue_everything(cache);
    }

    pub fn are_started(&self) -> bool {
        self.are_started.load(Ordering::SeqCst)
    }

    pub fn enqueue_everything(&self, cache: &Cache) {
        self.catalogs.push_all(cache.catalogs.store.state());
        self.tables.push_all(cache.tables.store.state());
        self.policies.push_all(cache.policies.store.state());
        self.cluster_policies
            .push_all(cache.cluster_policies.store.state());
        self.runs.push_all(cache.runs.store.state());
    }

    pub fn enqueue_run(&self, run: ObjectRef<MaintenanceRun>) {
        self.runs.push(run);
    }

    pub fn enqueue_catalog(&self, catalog: ObjectRef<Catalog>) {
        self.catalogs.push(catalog);
    }

    pub fn catalog_changed(&self, cache: &Cache, catalog: &Catalog) {
        self.catalogs.push_name(catalog, &catalog.name_any());
        self.tables.push_all(cache.tables_of(catalog));
        if cache.catalogs.get(catalog, &catalog.name_any()).is_none() {
            for group in [Group::Waiting, Group::Started] {
                self.runs
                    .push_all(cache.runs.group_in_namespace(catalog, group));
            }
        }
        // A round may be waiting for the survey.
        self.enqueue_policies(cache, catalog);
    }

    pub fn table_changed(&self, cache: &Cache, table: &Table) {
        self.catalogs.push_name(table, &table.spec.catalog_ref.name);
        // An edit may have moved the Table from another Catalog, which then needs a survey too.
        let generation = table.metadata.generation;
        if generation > Some(1) {
            let observed = table
                .status
                .as_ref()
                .and_then(|status| status.observed_generation);
            if observed != generation {
                self.catalogs.push_all(cache.catalogs.in_namespace(table));
            }
        }
        self.enqueue_table_and_dependents(cache, table, &table.name_any());
    }

    pub fn policy_changed(&self, cache: &Cache, policy: &MaintenancePolicy) {
        self.policies.push_name(policy, &policy.name_any());
        if has_new_spec(policy, policy.status.as_ref(), cache) {
            self.tables.push_all(cache.tables.in_namespace(policy));
            self.cluster_policies
                .push_all(cache.cluster_policies.store.state());
        }
    }

    pub fn cluster_policy_changed(&self, cache: &Cache, policy: &ClusterMaintenancePolicy) {
        self.cluster_policies.push_name(policy, &policy.name_any());
        if has_new_spec(policy, policy.status.as_ref(), cache) {
            self.tables.push_all(cache.tables.store.state());
        }
    }

    pub fn namespace_changed(&self, cache: &Cache, namespace: &Namespace) {
        let cluster_policies = cache.cluster_policies.store.state();
        if !cluster_policies.is_empty() {
            self.cluster_policies.push_all(cluster_policies);
            self.tables
                .push_all(cache.tables.in_named_namespace(&namespace.name_any()));
        }
    }

    pub fn run_changed(&self, cache: &Cache, run: &MaintenanceRun) {
        let table_name = &run.spec.table_ref.name;
        self.runs.push_name(run, &run.name_any());
        // The Catalog may have kept a duplicate Table only because this run was using it.
        if !run.is_started()
            && let Some(table) = cache.tables.get(run, table_name)
        {
            self.catalogs.push_name(run, &table.spec.catalog_ref.name);
        }
        self.enqueue_table_and_dependents(cache, run, table_name);
    }

    pub fn job_changed(&self, _cache: &Cache, job: &Job) {
        if let Some(name) = owner_name::<MaintenanceRun>(job) {
            self.runs.push_name(job, name);
        }
        if let Some(name) = owner_name::<Catalog>(job) {
            self.catalogs.push_name(job, name);
        }
    }

    pub fn pod_changed(&self, cache: &Cache, pod: &Pod) {
        if let Some(job) = owner_name::<Job>(pod).and_then(|name| cache.jobs.get(pod, name)) {
            self.job_changed(cache, &job);
        }
    }

    pub fn pause_changed(&self, cache: &Cache, _pause: &ConfigMap) {
        if cache.is_paused_everywhere() {
            tracing::info!("Deletion is paused.");
        } else {
            tracing::info!("Deletion has been resumed.");
        }
        let started_runs = cache.runs.group_in_cluster(Group::Started);
        self.runs.push_all(started_runs);
    }

    pub fn namespace_pause_changed(&self, cache: &Cache, pause: &ConfigMap) {
        tracing::info!(
            namespace = pause.namespace(),
            is_paused = cache.is_paused(pause),
            "The pause of a namespace has changed."
        );
        self.runs
            .push_all(cache.runs.group_in_namespace(pause, Group::Started));
    }

    /// Enqueues every policy that may apply in the namespace of `peer`.
    fn enqueue_policies(&self, cache: &Cache, peer: &impl Resource) {
        self.policies.push_all(cache.policies.in_namespace(peer));
        self.cluster_policies
            .push_all(cache.cluster_policies.store.state());
    }

    /// Enqueues a Table, its policies, and the runs that wait for it or for its record of them.
    fn enqueue_table_and_dependents(&self, cache: &Cache, peer: &impl Resource, table: &str) {
        self.tables.push_name(peer, table);
        self.enqueue_policies(cache, peer);
        let mut runs = cache.runs_on(peer, table);
        runs.retain(|run| run.succeeded().is_none() || run.policy().is_some());
        self.runs.push_all(runs);
    }
}

/// Returns whether the policy has just been created, edited or deleted.
fn has_new_spec<K: Managed>(
    policy: &K,
    status: Option<&MaintenancePolicyStatus>,
    cache: &Cache,
) -> bool {
    let is_deleted = K::mirror(cache).get(policy, &policy.name_any()).is_none();
    is_deleted || status.and_then(|status| status.observed_generation) != policy.meta().generation
}
