//! Which resources to look at again when one changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::runtime::reflector::ObjectRef;
use kube::{Resource, ResourceExt};

use super::cache::{Cache, beside, named, owner_name, reference};
use super::mirror::{Group, Watched};
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table};

pub struct Queues {
    pub catalogs: UnboundedReceiver<ObjectRef<Catalog>>,
    pub tables: UnboundedReceiver<ObjectRef<Table>>,
    pub policies: UnboundedReceiver<ObjectRef<MaintenancePolicy>>,
    pub runs: UnboundedReceiver<ObjectRef<MaintenanceRun>>,
}

#[derive(Clone)]
pub struct Triggers {
    /// False on a standby, where nothing drains the queues.
    started: Arc<AtomicBool>,
    catalogs: Queue<Catalog>,
    tables: Queue<Table>,
    policies: Queue<MaintenancePolicy>,
    runs: Queue<MaintenanceRun>,
}

#[derive(Clone)]
struct Queue<K: Watched>(UnboundedSender<ObjectRef<K>>);

impl<K: Watched> Queue<K> {
    fn name(&self, near: &impl Resource, name: &str) {
        // The receiver is gone only at shutdown.
        _ = self.0.unbounded_send(reference(near, name));
    }

    fn all(&self, objects: Vec<Arc<K>>) {
        objects
            .iter()
            .for_each(|object| self.name(object.as_ref(), &object.name_any()));
    }
}

pub fn channels() -> (Triggers, Queues) {
    let (catalogs, tables, policies, runs) = (unbounded(), unbounded(), unbounded(), unbounded());
    let triggers = Triggers {
        started: Arc::default(),
        catalogs: Queue(catalogs.0),
        tables: Queue(tables.0),
        policies: Queue(policies.0),
        runs: Queue(runs.0),
    };
    (
        triggers,
        Queues {
            catalogs: catalogs.1,
            tables: tables.1,
            policies: policies.1,
            runs: runs.1,
        },
    )
}

impl Triggers {
    pub fn start(&self, cache: &Cache) {
        self.started.store(true, Ordering::SeqCst);
        self.everything(cache);
    }

    pub fn are_started(&self) -> bool {
        self.started.load(Ordering::SeqCst)
    }

    pub fn everything(&self, cache: &Cache) {
        self.catalogs.all(cache.catalogs.store.state());
        self.tables.all(cache.tables.store.state());
        self.policies.all(cache.policies.store.state());
        self.runs.all(cache.runs.store.state());
    }

    pub fn wake_run(&self, run: ObjectRef<MaintenanceRun>) {
        _ = self.runs.0.unbounded_send(run);
    }

    pub fn wake_catalog(&self, catalog: ObjectRef<Catalog>) {
        _ = self.catalogs.0.unbounded_send(catalog);
    }

    pub fn catalog_changed(&self, cache: &Cache, catalog: &Catalog) {
        self.catalogs.name(catalog, &catalog.name_any());
        self.tables.all(cache.tables_of(catalog));
    }

    pub fn table_changed(&self, cache: &Cache, table: &Table) {
        self.catalogs.name(table, &table.spec.catalog_ref.name);
        self.table_and_its_users(cache, table, &table.name_any());
    }

    pub fn policy_changed(&self, cache: &Cache, policy: &MaintenancePolicy) {
        let name = policy.name_any();
        self.policies.name(policy, &name);
        let is_gone = named(&cache.policies, policy, &name).is_none();
        let is_edited = policy
            .status
            .as_ref()
            .and_then(|status| status.observed_generation)
            != policy.metadata.generation;
        if is_gone || is_edited {
            self.tables.all(beside(&cache.tables, policy, |table| {
                table.policy_record(&name).is_some()
            }));
        }
    }

    pub fn run_changed(&self, cache: &Cache, run: &MaintenanceRun) {
        self.runs.name(run, &run.name_any());
        // A twin that was kept for this run's sake can go now.
        named(&cache.tables, run, &run.spec.table_ref.name)
            .filter(|_| !run.is_started())
            .inspect(|table| self.catalogs.name(run, &table.spec.catalog_ref.name));
        self.table_and_its_users(cache, run, &run.spec.table_ref.name);
    }

    pub fn job_changed(&self, _cache: &Cache, job: &Job) {
        owner_name::<MaintenanceRun>(job).inspect(|name| self.runs.name(job, name));
        owner_name::<Catalog>(job).inspect(|name| self.catalogs.name(job, name));
    }

    pub fn pod_changed(&self, cache: &Cache, pod: &Pod) {
        if let Some(job) = owner_name::<Job>(pod).and_then(|name| named(&cache.jobs, pod, name)) {
            self.job_changed(cache, &job);
        }
    }

    pub fn pause_changed(&self, cache: &Cache, _pause: &ConfigMap) {
        tracing::info!(
            "deletion is {}",
            if cache.is_paused() {
                "paused"
            } else {
                "no longer paused"
            }
        );
        self.runs.all(cache.runs.everywhere(Group::Started));
    }

    fn table_and_its_users(&self, cache: &Cache, near: &impl Resource, table: &str) {
        self.tables.name(near, table);
        self.policies.all(beside(&cache.policies, near, |_| true));
        self.runs.all(
            cache
                .runs_on(near, table)
                .into_iter()
                .filter(|run| run.succeeded().is_none())
                .collect(),
        );
    }
}
