//! One watch for each kind, shared by all controllers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};

use super::diagnosis;
use super::job::MANAGED_BY;
use super::mirror::{Feed, Group, Mirror, Watched, mirror};
use super::triggers::Triggers;
use crate::api::names::PAUSE_CONFIG_MAP;
use crate::api::ownership::TableClaimSet;
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table};

/// A page is held whole, several times over, while it is decoded.
const PAGE_SIZE: u32 = 100;
const CLAIM_SET_PAGE_SIZE: u32 = 8;

impl Watched for Catalog {}
impl Watched for MaintenancePolicy {}
impl Watched for ConfigMap {}
impl Watched for k8s_openapi::api::core::v1::Event {}

impl Watched for Table {
    fn groups(&self) -> Vec<Group> {
        vec![Group::Under(self.spec.catalog_ref.name.clone())]
    }
}

impl Watched for TableClaimSet {
    fn groups(&self) -> Vec<Group> {
        vec![Group::Under(self.spec.catalog_ref.name.clone())]
    }
}

impl Watched for MaintenanceRun {
    fn groups(&self) -> Vec<Group> {
        let stage = self.succeeded().is_none().then(|| {
            if self.is_started() {
                Group::Started
            } else {
                Group::Waiting
            }
        });
        stage
            .into_iter()
            .chain([Group::Under(self.spec.table_ref.name.clone())])
            .collect()
    }
}

/// Finished Jobs and pods stay in the cluster for their logs, and would outweigh all else here.
impl Watched for Job {
    fn is_kept(&self) -> bool {
        diagnosis::job_ending(self).is_none() || owner_name::<Catalog>(self).is_some()
    }
}

impl Watched for Pod {
    fn is_kept(&self) -> bool {
        !diagnosis::pod_has_ended(self)
    }
}

#[derive(Clone)]
pub struct Cache {
    pub catalogs: Mirror<Catalog>,
    pub tables: Mirror<Table>,
    pub policies: Mirror<MaintenancePolicy>,
    pub runs: Mirror<MaintenanceRun>,
    pub claim_sets: Mirror<TableClaimSet>,
    pub jobs: Mirror<Job>,
    pub pods: Mirror<Pod>,
    /// Holds that one ConfigMap, or none.
    pause: Mirror<ConfigMap>,
}

struct Watches<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    cache: &'a Cache,
    triggers: &'a Triggers,
}

/// One team's undecodable object must not end the watch for all.
fn decoded<K: Watched>(event: Event<DeserializeGuard<K>>) -> Option<Event<K>> {
    let open = |guard: DeserializeGuard<K>| {
        let found = guard.0.inspect_err(|error| {
            let (namespace, name) = (&error.metadata.namespace, &error.metadata.name);
            tracing::warn!(kind = %K::kind(&()), namespace, name, "ignored, because it cannot be decoded");
        });
        let mut object = found.ok()?;
        object.meta_mut().managed_fields = None;
        Some(object)
    };
    Some(match event {
        Event::Apply(guard) => Event::Apply(open(guard)?),
        Event::Delete(guard) => Event::Delete(open(guard)?),
        Event::InitApply(guard) => Event::InitApply(open(guard)?),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    })
}

impl Watches<'_> {
    fn spawn<K: Watched>(
        &self,
        mut feed: Feed<K>,
        selection: &watcher::Config,
        on_change: fn(&Triggers, &Cache, &K),
    ) {
        let client = self.client.clone();
        let api: Api<DeserializeGuard<K>> = self.namespace.map_or_else(
            || Api::all(client.clone()),
            |name| Api::namespaced(client.clone(), name),
        );
        let (cache, triggers) = (self.cache.clone(), self.triggers.clone());
        tokio::spawn(watcher::watcher(api, selection.clone()).default_backoff().for_each(move |event| {
            let event = event.inspect_err(
                |error| tracing::warn!(kind = %K::kind(&()), %error, "watch failed; are the CRDs and roles installed?"),
            );
            let event = event.ok().inspect(|event| feed.forget_undecodable(event)).and_then(decoded);
            match event.inspect(|event| feed.apply(event)).filter(|_| triggers.are_started()) {
                Some(Event::Apply(object) | Event::Delete(object)) => on_change(&triggers, &cache, &object),
                // A new list replaces the store whole, and says nothing of what was deleted meanwhile.
                Some(Event::InitDone) => triggers.everything(&cache),
                _ => {}
            }
            std::future::ready(())
        }));
    }
}

impl Cache {
    pub fn watch(client: &Client, namespace: Option<&str>, triggers: &Triggers) -> Self {
        let (catalogs, tables, policies) = (mirror(), mirror(), mirror());
        let (runs, jobs, pods, pause) = (mirror(), mirror(), mirror(), mirror());
        let claim_sets = mirror();
        let cache = Self {
            claim_sets: claim_sets.0,
            catalogs: catalogs.0,
            tables: tables.0,
            policies: policies.0,
            runs: runs.0,
            jobs: jobs.0,
            pods: pods.0,
            pause: pause.0,
        };
        let watches = Watches {
            client,
            namespace,
            cache: &cache,
            triggers,
        };
        let all = watcher::Config::default().page_size(PAGE_SIZE);
        let ours = all
            .clone()
            .labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
        watches.spawn(catalogs.1, &all, Triggers::catalog_changed);
        watches.spawn(tables.1, &all, Triggers::table_changed);
        watches.spawn(policies.1, &all, Triggers::policy_changed);
        watches.spawn(runs.1, &all, Triggers::run_changed);
        // Only a survey changes these, and the operator acts on that survey itself.
        watches.spawn(
            claim_sets.1,
            &all.clone().page_size(CLAIM_SET_PAGE_SIZE),
            |_, _, _| {},
        );
        watches.spawn(jobs.1, &ours, Triggers::job_changed);
        watches.spawn(pods.1, &ours, Triggers::pod_changed);
        let at_home = Watches {
            namespace: Some(client.default_namespace()),
            ..watches
        };
        at_home.spawn(
            pause.1,
            &all.fields(&format!("metadata.name={PAUSE_CONFIG_MAP}")),
            Triggers::pause_changed,
        );
        cache
    }

    pub fn is_paused(&self) -> bool {
        !self.pause.store.is_empty()
    }

    pub async fn synced(&self) {
        _ = tokio::join!(
            self.catalogs.store.wait_until_ready(),
            self.tables.store.wait_until_ready(),
            self.policies.store.wait_until_ready(),
            self.runs.store.wait_until_ready(),
            self.claim_sets.store.wait_until_ready(),
            self.jobs.store.wait_until_ready(),
            self.pods.store.wait_until_ready(),
            self.pause.store.wait_until_ready(),
        );
    }

    /// Those that hold one of our resources.
    pub fn namespaces(&self) -> BTreeSet<String> {
        fn of<K: Watched>(mirror: &Mirror<K>) -> impl Iterator<Item = String> {
            mirror
                .store
                .state()
                .into_iter()
                .filter_map(|object| object.namespace())
        }
        let mut namespaces = BTreeSet::new();
        namespaces.extend(
            of(&self.catalogs)
                .chain(of(&self.tables))
                .chain(of(&self.policies))
                .chain(of(&self.runs)),
        );
        namespaces
    }

    pub fn tables_of(&self, catalog: &Catalog) -> Vec<Arc<Table>> {
        self.tables
            .beside(catalog, Group::Under(catalog.name_any()))
    }

    pub fn runs_on(&self, near: &impl Resource, table: &str) -> Vec<Arc<MaintenanceRun>> {
        self.runs.beside(near, Group::Under(table.to_owned()))
    }
}

/// A name in the namespace of `near`: no reference crosses a namespace.
pub fn reference<K: Watched>(near: &impl Resource, name: &str) -> ObjectRef<K> {
    ObjectRef::new(name).within(near.meta().namespace.as_deref().unwrap_or_default())
}

pub fn named<K: Watched>(mirror: &Mirror<K>, near: &impl Resource, name: &str) -> Option<Arc<K>> {
    mirror.store.get(&reference(near, name))
}

/// The objects in the namespace of `near` that `keep` accepts.
pub fn beside<K: Watched>(
    mirror: &Mirror<K>,
    near: &impl Resource,
    keep: impl Fn(&K) -> bool,
) -> Vec<Arc<K>> {
    mirror
        .beside(near, Group::All)
        .into_iter()
        .filter(|object| keep(object))
        .collect()
}

/// The name of the `K` that controls `child`.
pub fn owner_name<K: Watched>(child: &impl Resource) -> Option<&str> {
    let mut owners = child.meta().owner_references.iter().flatten();
    let owner =
        owners.find(|owner| owner.kind == K::kind(&()) && owner.api_version == K::api_version(&()));
    owner.map(|owner| owner.name.as_str())
}

pub fn is_owned_by(child: &impl Resource, owner: &impl Resource) -> bool {
    child
        .meta()
        .owner_references
        .iter()
        .flatten()
        .any(|found| Some(&found.uid) == owner.meta().uid.as_ref())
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

/// A pass over many tables is triggered by each of them. A rest after it gathers their changes into one pass, which keeps
/// the total work linear.
pub async fn rest(tables: usize) {
    tokio::time::sleep(
        Duration::from_micros(200).saturating_mul(tables.try_into().unwrap_or(u32::MAX)),
    )
    .await;
}
