//! The fleet's state, read from the cached resources at each scrape.

use std::collections::BTreeSet;

use kube::ResourceExt;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, labels};
use crate::api::condition::{self, READY};
use crate::api::{Catalog, Table};
use crate::operator::cache::Cache;
use crate::operator::context::Managed;
use crate::operator::launch::age_seconds;
use crate::operator::mirror::Group;

struct Gauges(Family<Labels, Gauge>);

impl Gauges {
    fn new(registry: &mut Registry, name: &str, help: &str) -> Self {
        let family = Family::default();
        registry.register(name, help, family.clone());
        Self(family)
    }

    fn add(&self, labels: &Labels, amount: i64) {
        self.0.get_or_create(labels).inc_by(amount);
    }

    fn raise_to(&self, labels: &Labels, value: i64) {
        let gauge = self.0.get_or_create(labels);
        gauge.set(value.max(gauge.get()));
    }
}

fn place(object: &impl ResourceExt) -> Labels {
    labels([("namespace", &object.namespace().unwrap_or_default())])
}

pub fn register(registry: &mut Registry, cache: &Cache, namespaces: &BTreeSet<String>) {
    let paused = Gauge::<i64>::default();
    paused.set(cache.is_paused().into());
    registry.register("deletion_paused", "1 while all deletion is stopped", paused);
    readiness::<Catalog>(
        Gauges::new(registry, "catalogs", "Catalogs by readiness"),
        cache,
        namespaces,
    );
    readiness::<Table>(
        Gauges::new(registry, "tables", "Tables by readiness"),
        cache,
        namespaces,
    );
    queue(registry, cache, namespaces);
    tables(registry, cache);
    policies(registry, cache);
}

fn readiness<K: Managed>(counts: Gauges, cache: &Cache, namespaces: &BTreeSet<String>) {
    for namespace in namespaces {
        for ready in ["True", "False", "Unknown"] {
            counts.add(&labels([("namespace", namespace), ("ready", ready)]), 0);
        }
    }
    for object in K::mirror(cache).everywhere(Group::All) {
        let ready = match condition::holds(object.conditions(), READY) {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        counts.add(
            &[place(object.as_ref()), labels([("ready", ready)])].concat(),
            1,
        );
    }
}

fn queue(registry: &mut Registry, cache: &Cache, namespaces: &BTreeSet<String>) {
    let active = Gauges::new(registry, "runs_active", "Unfinished runs");
    let wait = Gauges::new(
        registry,
        "queue_wait_seconds",
        "The age of the oldest queued run",
    );
    for (group, state) in [(Group::Waiting, "queued"), (Group::Started, "running")] {
        namespaces.iter().for_each(|namespace| {
            active.add(&labels([("namespace", namespace), ("state", state)]), 0)
        });
        for run in cache.runs.everywhere(group) {
            active.add(
                &[place(run.as_ref()), labels([("state", state)])].concat(),
                1,
            );
        }
    }
    namespaces
        .iter()
        .for_each(|namespace| wait.add(&labels([("namespace", namespace)]), 0));
    for run in cache.runs.everywhere(Group::Waiting) {
        wait.raise_to(&place(run.as_ref()), age_seconds(run.as_ref()));
    }
}

fn tables(registry: &mut Registry, cache: &Cache) {
    let unknown = Gauges::new(registry, "unknown_commits", "Commits that can still land");
    let lag = Gauges::new(
        registry,
        "replica_lag_seconds",
        "The greatest lag of a replica",
    );
    for table in cache.tables.everywhere(Group::All) {
        let place = place(table.as_ref());
        unknown.add(&place, table.open_commits().count() as i64);
        let replicas = table.status.iter().flat_map(|status| &status.replicas);
        replicas
            .filter_map(|replica| replica.lag_seconds)
            .for_each(|seconds| lag.raise_to(&place, seconds));
    }
}

fn policies(registry: &mut Registry, cache: &Cache) {
    let selected = Gauges::new(
        registry,
        "policy_tables",
        "The Tables that a policy selects",
    );
    let failing = Gauges::new(
        registry,
        "policy_failing_tables",
        "Selected Tables whose last run failed",
    );
    let waiting = Gauges::new(
        registry,
        "policy_waiting_tables",
        "Selected Tables still to be run in the open round",
    );
    let stale = Gauges::new(
        registry,
        "policy_stale_tables",
        "Selected Tables with no success for three ticks",
    );
    let success = Gauges::new(
        registry,
        "policy_last_success_timestamp_seconds",
        "When a run last succeeded",
    );
    for policy in cache.policies.everywhere(Group::All) {
        let Some(status) = &policy.status else {
            continue;
        };
        let place = [
            place(policy.as_ref()),
            labels([("policy", &policy.name_any())]),
        ]
        .concat();
        selected.add(&place, status.selected_tables);
        failing.add(&place, status.failing_tables);
        waiting.add(&place, status.waiting_tables);
        stale.add(&place, status.stale_tables);
        status
            .last_success_time
            .iter()
            .for_each(|time| success.add(&place, time.0.as_second()));
    }
}
