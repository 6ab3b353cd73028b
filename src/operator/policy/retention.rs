//! Applies the retention of other policies to a policy's runs, and warns about retention settings.

use std::sync::Arc;
use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Action, DueTables, Namespace};
use crate::api::other_policies::OtherPolicies;
use crate::api::{
    MaintenancePolicy, MaintenancePolicyStatus, MaintenanceRun, Reason, Table, retention,
};
use crate::operator::events::Warning;

/// The reason of the Event for two policies that select one table with different retention.
const RETENTION_CONFLICT: &str = "RetentionConflict";

fn other_policies<'a>(
    policy: &'a MaintenancePolicy,
    namespace: &'a Namespace,
    now: &Time,
) -> OtherPolicies<'a> {
    OtherPolicies::of(
        policy,
        namespace.policies.iter().map(Arc::as_ref),
        namespace.tables.iter().map(Arc::as_ref),
        SystemTime::from(now.0),
    )
}

/// Returns a run for each due Table. Each run has the longest retention of all the policies that
/// select its table.
pub fn new_runs(
    policy: &MaintenancePolicy,
    due: &DueTables,
    namespace: &Namespace,
    now: &Time,
) -> Vec<MaintenanceRun> {
    let others = other_policies(policy, namespace, now);
    let tables = due.tables.iter();
    tables
        .map(|table| others.run_for(table, &due.round_id))
        .collect()
}

/// Warnings are published once in each round, and when the policy or its number of Tables changes.
/// A warning for each run would flood a large fleet with Events.
pub fn are_warnings_due(policy: &MaintenancePolicy, new: &MaintenancePolicyStatus) -> bool {
    policy.status.as_ref().is_none_or(|old| {
        old.observed_generation != policy.metadata.generation
            || old.selected_tables != new.selected_tables
            || (new.round.is_some() && old.round != new.round)
    })
}

pub fn warnings(
    policy: &MaintenancePolicy,
    selected: &[Arc<Table>],
    namespace: &Namespace,
    now: &Time,
) -> Vec<Action> {
    let mut actions = Vec::new();
    let refusals = retention::refusal_warnings(&policy.spec.tasks, SystemTime::from(now.0));
    if !refusals.is_empty() {
        let warning = Warning::new(Reason::RetentionTooShort, refusals.join(" "));
        actions.push(Action::Warn(warning));
    }
    let others = other_policies(policy, namespace, now);
    for conflict in others.conflicts(selected.iter().map(Arc::as_ref)) {
        let warning = Warning::new(RETENTION_CONFLICT, conflict.message);
        actions.push(Action::Warn(warning.clone()));
        // A dry-run policy does not affect the runs of the other policy.
        if !policy.spec.dry_run {
            let other = Box::new(conflict.policy.clone());
            actions.push(Action::WarnOtherPolicy(other, warning));
        }
    }
    actions
}
