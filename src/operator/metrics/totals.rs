//! The counters of what the finished runs of each namespace have done.

use std::collections::{BTreeMap, BTreeSet};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;

use super::{FAILED, Labels, SUCCEEDED, WINDOW_CLOSED, labels, result_of};
use crate::api::MaintenanceRun;

/// The totals of one namespace since this replica became the leader.
#[derive(Default)]
pub struct Totals {
    succeeded_runs: u64,
    failed_runs: u64,
    runs_past_window: u64,
    removed_files: u64,
    removed_bytes: u64,
    copied_files: u64,
    copied_bytes: u64,
    rewritten_files: u64,
    rewritten_bytes: u64,
}

fn increase(total: &mut u64, amount: i64) {
    *total = total.saturating_add(amount.try_into().unwrap_or_default());
}

impl Totals {
    pub fn add(&mut self, run: &MaintenanceRun) {
        match result_of(run) {
            SUCCEEDED => self.succeeded_runs += 1,
            WINDOW_CLOSED => self.runs_past_window += 1,
            _ => self.failed_runs += 1,
        }
        if run.spec.dry_run {
            return;
        }
        for task in run.status.iter().flat_map(|status| &status.tasks) {
            let amounts = task.amounts();
            increase(&mut self.removed_files, amounts.removed_files);
            increase(&mut self.removed_bytes, amounts.removed_bytes);
            increase(&mut self.copied_files, amounts.copied_files);
            increase(&mut self.copied_bytes, amounts.copied_bytes);
            increase(&mut self.rewritten_files, amounts.rewritten_files);
            increase(&mut self.rewritten_bytes, amounts.rewritten_bytes);
        }
    }
}

/// Registers the counters of these namespaces, and drops the totals of all others.
pub fn register(
    registry: &mut Registry,
    totals_by_namespace: &mut BTreeMap<String, Totals>,
    namespaces: &BTreeSet<String>,
) {
    totals_by_namespace.retain(|namespace, _| namespaces.contains(namespace));
    let mut counter = |name: &str, help: &str| {
        let family = Family::<Labels, Counter>::default();
        registry.register(name, help, family.clone());
        family
    };
    let runs = counter("runs", "Runs that finished");
    let removed_files = counter(
        "removed_files",
        "Files that runs deleted, moved to the trash or pruned from a replica",
    );
    let removed_bytes = counter(
        "removed_bytes",
        "Bytes that runs deleted or moved to the trash",
    );
    let copied_files = counter("copied_files", "Files that runs copied");
    let copied_bytes = counter("copied_bytes", "Bytes that runs copied");
    let rewritten_files = counter("rewritten_files", "Data files that runs compacted");
    let rewritten_bytes = counter(
        "rewritten_bytes",
        "Bytes of the data files that runs compacted",
    );
    for namespace in namespaces {
        let totals = totals_by_namespace.entry(namespace.clone()).or_default();
        for (result, count) in [
            (FAILED, totals.failed_runs),
            (SUCCEEDED, totals.succeeded_runs),
            (WINDOW_CLOSED, totals.runs_past_window),
        ] {
            runs.get_or_create(&labels([("namespace", namespace), ("result", result)]))
                .inc_by(count);
        }
        for (family, amount) in [
            (&removed_files, totals.removed_files),
            (&removed_bytes, totals.removed_bytes),
            (&copied_files, totals.copied_files),
            (&copied_bytes, totals.copied_bytes),
            (&rewritten_files, totals.rewritten_files),
            (&rewritten_bytes, totals.rewritten_bytes),
        ] {
            family
                .get_or_create(&labels([("namespace", namespace)]))
                .inc_by(amount);
        }
    }
}
