//! Prometheus metrics. No label names a table, and a namespace's series go with its last resource.

mod gauges;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kube::ResourceExt;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::cache::Cache;
use crate::api::MaintenanceRun;

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const RESULTS: [&str; 2] = ["failed", "succeeded"];
const AMOUNTS: [(&str, &str); 4] = [
    (
        "removed_files",
        "Files that runs deleted, moved to the trash or pruned from a replica",
    ),
    (
        "removed_bytes",
        "Bytes that runs deleted or moved to the trash",
    ),
    ("copied_files", "Files that runs copied"),
    ("copied_bytes", "Bytes that runs copied"),
];

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// One namespace's counts, in the order of `RESULTS` and `AMOUNTS`.
#[derive(Default)]
struct Totals {
    runs: [u64; 2],
    amounts: [u64; 4],
}

pub struct Metrics {
    is_leader: AtomicBool,
    totals: Mutex<BTreeMap<String, Totals>>,
    run_durations: Histograms,
    reconciles: Family<Labels, Counter>,
    reconcile_durations: Histograms,
}

fn amounts(run: &MaintenanceRun) -> Vec<[i64; 4]> {
    let mut amounts = Vec::new();
    for task in run
        .status
        .iter()
        .filter(|_| !run.spec.dry_run)
        .flat_map(|status| &status.tasks)
    {
        amounts.extend(
            task.delete_orphan_files
                .iter()
                .map(|done| [done.deleted_files, done.deleted_bytes, 0, 0]),
        );
        amounts.extend(
            task.expire_snapshots
                .iter()
                .map(|done| [done.deleted_files, done.deleted_bytes, 0, 0]),
        );
        amounts.extend(
            task.copy_table
                .iter()
                .map(|done| [done.pruned_files, 0, done.copied_files, done.copied_bytes]),
        );
    }
    amounts
}

impl Metrics {
    pub fn new() -> Self {
        let metrics = Self {
            is_leader: AtomicBool::new(false),
            totals: Mutex::default(),
            run_durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(2.0, 2.0, 14))
            }),
            reconciles: Family::default(),
            reconcile_durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 4.0, 9))
            }),
        };
        // A rate misses the first step of a series that has no sample at 0.
        RESULTS.iter().for_each(|result| {
            _ = metrics
                .run_durations
                .get_or_create(&labels([("result", result)]))
        });
        metrics
    }

    pub fn lead(&self) {
        self.is_leader.store(true, Ordering::Relaxed);
    }

    pub fn reconciled(&self, kind: &str, outcome: Result<(), &kube::Error>, took: Duration) {
        let result = match outcome {
            Ok(()) => "ok",
            Err(kube::Error::Api(status)) if status.is_conflict() => "conflict",
            Err(_) => "error",
        };
        self.reconciles
            .get_or_create(&labels([("kind", kind), ("result", result)]))
            .inc();
        self.reconcile_durations
            .get_or_create(&labels([("kind", kind)]))
            .observe(took.as_secs_f64());
    }

    /// Called once for a run, when its end has been written.
    pub fn run_ended(&self, run: &MaintenanceRun) {
        let Some(ended) = run.record() else { return };
        let result = usize::from(ended.succeeded);
        if let Some(start) = run
            .status
            .as_ref()
            .and_then(|status| status.start_time.as_ref())
        {
            let took = ended
                .completion_time
                .0
                .duration_since(start.0)
                .as_secs_f64();
            self.run_durations
                .get_or_create(&labels([("result", RESULTS[result])]))
                .observe(took);
        }
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        let totals = totals
            .entry(run.namespace().unwrap_or_default())
            .or_default();
        totals.runs[result] += 1;
        for amounts in amounts(run) {
            for (total, amount) in totals.amounts.iter_mut().zip(amounts) {
                *total = total.saturating_add(amount.try_into().unwrap_or_default());
            }
        }
    }

    fn register_totals(&self, registry: &mut Registry, namespaces: &BTreeSet<String>) {
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        totals.retain(|namespace, _| namespaces.contains(namespace));
        let mut counter = |name: &str, help: &str| {
            let family = Family::<Labels, Counter>::default();
            registry.register(name, help, family.clone());
            family
        };
        let (runs, amounts) = (
            counter("runs", "Runs that ended"),
            AMOUNTS.map(|(name, help)| counter(name, help)),
        );
        for namespace in namespaces {
            let totals = totals.entry(namespace.clone()).or_default();
            for (result, count) in RESULTS.iter().zip(totals.runs) {
                runs.get_or_create(&labels([("namespace", namespace), ("result", result)]))
                    .inc_by(count);
            }
            for (family, amount) in amounts.iter().zip(totals.amounts) {
                family
                    .get_or_create(&labels([("namespace", namespace)]))
                    .inc_by(amount);
            }
        }
    }

    /// In the OpenMetrics format. A standby says only that it is one, so that nothing is counted twice.
    pub fn render(&self, cache: &Cache) -> Result<String, std::fmt::Error> {
        let (mut registry, leader) = (Registry::with_prefix("lakewarden"), Gauge::<i64>::default());
        registry.register("leader", "1 on the leader, 0 on a standby", leader.clone());
        if self.is_leader.load(Ordering::Relaxed) {
            leader.set(1);
            let namespaces = cache.namespaces();
            gauges::register(&mut registry, cache, &namespaces);
            self.register_totals(&mut registry, &namespaces);
            registry.register(
                "run_duration_seconds",
                "How long runs took",
                self.run_durations.clone(),
            );
            registry.register(
                "reconciles",
                "Passes over a resource",
                self.reconciles.clone(),
            );
            registry.register(
                "reconcile_duration_seconds",
                "How long passes took",
                self.reconcile_durations.clone(),
            );
        }
        let mut page = String::new();
        text::encode(&mut page, &registry).map(|()| page)
    }
}
