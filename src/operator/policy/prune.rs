//! Decides which of a policy's runs are deleted.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::scope::Scope;
use crate::api::Policy;
use crate::operator::run_summary::{Progress, RunSummary};

const DEFAULT_SUCCESSFUL_HISTORY: i32 = 3;
const DEFAULT_FAILED_HISTORY: i32 = 1;
/// The finished runs of a deleted Table are kept until they are this old.
const KEEP_WITHOUT_TABLE_SECONDS: i64 = 86_400;

/// Returns the namespace and the name of each run to delete.
pub fn obsolete_runs(scope: &Scope<'_>, now: &Time) -> Vec<(String, String)> {
    let tables = scope.namespace.tables.iter();
    let tables: HashSet<&str> = tables
        .filter_map(|table| table.metadata.name.as_deref())
        .collect();
    let mut runs: Vec<&RunSummary> = scope.own_runs.iter().collect();
    runs.sort_by_key(|run| Reverse((&run.created, &run.name)));
    // The history limits apply separately to each Table's successful and failed runs.
    let mut counts: HashMap<(&str, bool), i32> = HashMap::new();
    runs.retain(|run| {
        if !tables.contains(&*run.table) && is_obsolete_without_table(run, now) {
            return true;
        }
        let Progress::Finished {
            succeeded,
            is_recorded,
            ..
        } = run.progress
        else {
            return false;
        };
        let count = counts.entry((&run.table, succeeded)).or_default();
        *count += 1;
        // Until the Table has recorded a run, deleting the run would lose its result.
        is_recorded && *count > history_limit(scope.policy, succeeded)
    });
    let namespace = scope.namespace.name();
    runs.iter()
        .map(|run| (namespace.to_owned(), run.name.to_string()))
        .collect()
}

/// A run that has started is never obsolete, because deleting it would stop its worker.
fn is_obsolete_without_table(run: &RunSummary, now: &Time) -> bool {
    match run.progress {
        Progress::Waiting => true,
        Progress::Started => false,
        Progress::Finished { .. } => run.created.as_ref().is_some_and(|created| {
            now.0.as_second() - created.0.as_second() > KEEP_WITHOUT_TABLE_SECONDS
        }),
    }
}

fn history_limit(policy: &Policy, succeeded: bool) -> i32 {
    if succeeded {
        let limit = policy.spec.successful_runs_history_limit;
        limit.unwrap_or(DEFAULT_SUCCESSFUL_HISTORY)
    } else {
        let limit = policy.spec.failed_runs_history_limit;
        limit.unwrap_or(DEFAULT_FAILED_HISTORY)
    }
}
