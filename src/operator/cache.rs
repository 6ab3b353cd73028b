//! One watch for each kind, shared by all controllers.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::job::MANAGED_BY;
use super::triggers::Triggers;
use crate::api::names::PAUSE_CONFIG_MAP;
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table};

pub trait Watched:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}
impl<K> Watched for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

#[derive(Clone)]
pub struct Cache {
    pub catalogs: Store<Catalog>,
    pub tables: Store<Table>,
    pub policies: Store<MaintenancePolicy>,
    pub runs: Store<MaintenanceRun>,
    pub jobs: Store<Job>,
    pub pods: Store<Pod>,
    /// Holds that one ConfigMap, or none.
    pause: Store<ConfigMap>,
}

struct Watches<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    cache: &'a Cache,
    triggers: &'a Triggers,
}

impl Watches<'_> {
    fn spawn<K: Watched>(&self, writer: Writer<K>, selection: &watcher::Config, on_change: fn(&Triggers, &Cache, &K)) {
        let client = self.client.clone();
        let api: Api<K> =
            self.namespace.map_or_else(|| Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
        let (cache, triggers) = (self.cache.clone(), self.triggers.clone());
        let events = watcher::watcher(api, selection.clone())
            .default_backoff()
            .modify(|object| object.managed_fields_mut().clear())
            .reflect(writer);
        tokio::spawn(events.for_each(move |event| {
            match event {
                Ok(Event::Apply(object) | Event::Delete(object)) if triggers.are_started() => {
                    on_change(&triggers, &cache, &object)
                }
                // A new list replaces the store whole, and says nothing of what was deleted meanwhile.
                Ok(Event::InitDone) if triggers.are_started() => triggers.everything(&cache),
                Ok(_) => {}
                Err(error) => {
                    tracing::warn!(kind = %K::kind(&()), %error, "watch failed; are the CRDs and roles installed?")
                }
            }
            std::future::ready(())
        }));
    }
}

impl Cache {
    pub fn watch(client: &Client, namespace: Option<&str>, triggers: &Triggers) -> Self {
        let (catalogs, tables, policies) = (reflector::store(), reflector::store(), reflector::store());
        let (runs, jobs, pods, pause) =
            (reflector::store(), reflector::store(), reflector::store(), reflector::store());
        let cache = Self {
            catalogs: catalogs.0,
            tables: tables.0,
            policies: policies.0,
            runs: runs.0,
            jobs: jobs.0,
            pods: pods.0,
            pause: pause.0,
        };
        let watches = Watches { client, namespace, cache: &cache, triggers };
        let all = watcher::Config::default();
        let ours = all.clone().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        watches.spawn(catalogs.1, &all, Triggers::catalog_changed);
        watches.spawn(tables.1, &all, Triggers::table_changed);
        watches.spawn(policies.1, &all, Triggers::policy_changed);
        watches.spawn(runs.1, &all, Triggers::run_changed);
        watches.spawn(jobs.1, &ours, Triggers::job_changed);
        watches.spawn(pods.1, &ours, Triggers::pod_changed);
        let at_home = Watches { namespace: Some(client.default_namespace()), ..watches };
        at_home.spawn(pause.1, &all.fields(&format!("metadata.name={PAUSE_CONFIG_MAP}")), Triggers::pause_changed);
        cache
    }

    pub fn is_paused(&self) -> bool {
        !self.pause.is_empty()
    }

    pub async fn synced(&self) {
        _ = tokio::join!(
            self.catalogs.wait_until_ready(),
            self.tables.wait_until_ready(),
            self.policies.wait_until_ready(),
            self.runs.wait_until_ready(),
            self.jobs.wait_until_ready(),
            self.pods.wait_until_ready(),
            self.pause.wait_until_ready(),
        );
    }

    pub fn tables_of(&self, catalog: &Catalog) -> Vec<Arc<Table>> {
        beside(&self.tables, catalog, |table| Some(&table.spec.catalog_ref.name) == catalog.metadata.name.as_ref())
    }

    pub fn runs_on(&self, near: &impl Resource, table: &str) -> Vec<Arc<MaintenanceRun>> {
        beside(&self.runs, near, |run| run.spec.table_ref.name == table)
    }
}

/// A name in the namespace of `near`: no reference crosses a namespace.
pub fn reference<K: Watched>(near: &impl Resource, name: &str) -> ObjectRef<K> {
    ObjectRef::new(name).within(near.meta().namespace.as_deref().unwrap_or_default())
}

pub fn named<K: Watched>(store: &Store<K>, near: &impl Resource, name: &str) -> Option<Arc<K>> {
    store.get(&reference(near, name))
}

/// The objects in the namespace of `near` that `keep` accepts.
pub fn beside<K: Watched>(store: &Store<K>, near: &impl Resource, keep: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
    store.state_filter(|object| object.meta().namespace == near.meta().namespace && keep(object))
}

/// The name of the `K` that controls `child`.
pub fn owner_name<K: Watched>(child: &impl Resource) -> Option<&str> {
    let mut owners = child.meta().owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()));
    owner.map(|owner| owner.name.as_str())
}

pub fn is_owned_by(child: &impl Resource, owner: &impl Resource) -> bool {
    child.meta().owner_references.iter().flatten().any(|found| Some(&found.uid) == owner.meta().uid.as_ref())
}

/// Waits briefly for a write of ours to reach the cache, so that the next decision counts it.
pub async fn catch_up(is_visible: impl Fn() -> bool) {
    for _ in 0..1000 {
        if is_visible() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
