//! One watch for each kind. A watch updates the cache, and then triggers reconciles.

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};

use super::cache::Cache;
use super::job::{MANAGED_BY_LABEL, MANAGED_BY_VALUE};
use super::mirror::{MirrorWriter, Scope, Watched};
use super::run_summary::RecordedRuns;
use super::triggers::Triggers;
use crate::api::names::PAUSE_CONFIG_MAP;

/// Pages are small, because decoding a page holds several copies of it in memory.
const PAGE_SIZE: u32 = 100;
const CLAIM_SET_PAGE_SIZE: u32 = 8;

/// Starts the watches in `namespace`, or in all namespaces, and returns the cache that they fill.
pub fn start(client: &Client, namespace: Option<&str>, triggers: &Triggers) -> Cache {
    let catalogs = MirrorWriter::new();
    let tables = MirrorWriter::new();
    let policies = MirrorWriter::new();
    let cluster_policies = MirrorWriter::new();
    let namespace_resources = MirrorWriter::new();
    let namespace_pauses = MirrorWriter::new();
    let runs = MirrorWriter::new();
    let claim_sets = MirrorWriter::new();
    let jobs = MirrorWriter::new();
    let pods = MirrorWriter::new();
    let pause = MirrorWriter::new();
    let cache = Cache {
        catalogs: catalogs.mirror(),
        tables: tables.mirror(),
        policies: policies.mirror(),
        cluster_policies: cluster_policies.mirror(),
        namespace_resources: namespace_resources.mirror(),
        runs: runs.mirror(),
        recorded_runs: RecordedRuns::default(),
        claim_sets: claim_sets.mirror(),
        jobs: jobs.mirror(),
        pods: pods.mirror(),
        pause: pause.mirror(),
        namespace_pauses: namespace_pauses.mirror(),
    };
    let watches = Watches {
        client,
        namespace,
        cache: &cache,
        triggers,
    };

    let all = watcher::Config::default().page_size(PAGE_SIZE);
    watches.spawn(catalogs, &all, Triggers::catalog_changed);
    watches.spawn(tables, &all, Triggers::table_changed);
    watches.spawn(policies, &all, Triggers::policy_changed);
    watches.spawn_with(
        runs,
        &all,
        cache.recorded_runs.writer(),
        Triggers::run_changed,
    );
    if namespace.is_none() {
        watches.spawn(cluster_policies, &all, Triggers::cluster_policy_changed);
        watches.spawn(namespace_resources, &all, Triggers::namespace_changed);
    } else {
        cluster_policies.leave_empty();
        namespace_resources.leave_empty();
    }

    // TableClaimSets trigger nothing, because only a Catalog's own reconcile changes them.
    let small_pages = all.clone().page_size(CLAIM_SET_PAGE_SIZE);
    watches.spawn(claim_sets, &small_pages, |_, _, _| {});

    let selector = format!("{MANAGED_BY_LABEL}={MANAGED_BY_VALUE}");
    let managed = all.clone().labels(&selector);
    watches.spawn(jobs, &managed, Triggers::job_changed);
    watches.spawn(pods, &managed, Triggers::pod_changed);

    let only_pause = all.fields(&format!("metadata.name={PAUSE_CONFIG_MAP}"));
    watches.spawn(
        namespace_pauses,
        &only_pause,
        Triggers::namespace_pause_changed,
    );
    let in_own_namespace = Watches {
        namespace: Some(client.default_namespace()),
        ..watches
    };
    in_own_namespace.spawn(pause, &only_pause, Triggers::pause_changed);
    cache
}

struct Watches<'a> {
    client: &'a Client,
    namespace: Option<&'a str>,
    cache: &'a Cache,
    triggers: &'a Triggers,
}

impl Watches<'_> {
    fn spawn<K: Watched>(
        &self,
        writer: MirrorWriter<K>,
        config: &watcher::Config,
        on_change: fn(&Triggers, &Cache, &K),
    ) {
        self.spawn_with(writer, config, |_| {}, on_change);
    }

    /// `observe` sees each event before the mirror does.
    fn spawn_with<K: Watched>(
        &self,
        mut writer: MirrorWriter<K>,
        config: &watcher::Config,
        mut observe: impl FnMut(&Event<K>) + Send + 'static,
        on_change: fn(&Triggers, &Cache, &K),
    ) {
        let api: Api<DeserializeGuard<K>> =
            K::Scope::guarded_api(self.client.clone(), self.namespace);
        let cache = self.cache.clone();
        let triggers = self.triggers.clone();
        let mut handle = move |event: Event<DeserializeGuard<K>>| {
            writer.remove_if_undecodable(&event);
            let Some(event) = decode_event(event) else {
                return;
            };
            observe(&event);
            writer.apply(&event);
            if !triggers.are_started() {
                return;
            }
            match event {
                Event::Apply(object) | Event::Delete(object) => {
                    on_change(&triggers, &cache, &object);
                }
                // A new list replaces the whole store, and does not say what has been deleted.
                Event::InitDone => triggers.enqueue_everything(&cache),
                Event::Init | Event::InitApply(_) => {}
            }
        };
        let events = watcher::watcher(api, config.clone()).default_backoff();
        tokio::spawn(events.for_each(move |event| {
            match event {
                Ok(event) => handle(event),
                Err(error) => tracing::warn!(
                    kind = %K::kind(&()),
                    %error,
                    "A watch failed. Check that the CRDs and the operator's roles are installed."
                ),
            }
            std::future::ready(())
        }));
    }
}

/// Returns `None` for an object that cannot be decoded. One team's malformed object must not end
/// the watch for everybody.
fn decode_event<K: Watched>(event: Event<DeserializeGuard<K>>) -> Option<Event<K>> {
    Some(match event {
        Event::Apply(guard) => Event::Apply(decode_object(guard)?),
        Event::Delete(guard) => Event::Delete(decode_object(guard)?),
        Event::InitApply(guard) => Event::InitApply(decode_object(guard)?),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    })
}

fn decode_object<K: Watched>(guard: DeserializeGuard<K>) -> Option<K> {
    match guard.0 {
        Ok(mut object) => {
            object.meta_mut().managed_fields = None;
            Some(object)
        }
        Err(invalid) => {
            tracing::warn!(
                kind = %K::kind(&()),
                namespace = invalid.metadata.namespace.as_deref(),
                name = invalid.metadata.name.as_deref(),
                "The operator ignores this resource, because it cannot be decoded."
            );
            None
        }
    }
}
