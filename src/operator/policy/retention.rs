//! Warns about the retention settings of a policy.

use std::sync::Arc;
use std::time::SystemTime;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Action;
use super::scope::Scope;
use crate::api::{MaintenancePolicyStatus, Policy, Reason, retention};
use crate::operator::events::Warning;

/// The reason of the Event for two policies that select one table with different retention.
const RETENTION_CONFLICT: &str = "RetentionConflict";

/// Warnings are published once in each round, and when the policy or its number of Tables changes.
/// A warning for each run would flood a large fleet with Events.
pub fn are_warnings_due(policy: &Policy, new: &MaintenancePolicyStatus) -> bool {
    policy.status.as_ref().is_none_or(|old| {
        old.observed_generation != policy.metadata.generation
            || old.selected_tables != new.selected_tables
            || (new.round.is_some() && old.round != new.round)
    })
}

pub fn warnings(policy: &Policy, scopes: &[Scope<'_>], now: &Time) -> Vec<Action> {
    let mut actions = Vec::new();
    let refusals = retention::refusal_warnings(&policy.spec.tasks, SystemTime::from(now.0));
    if !refusals.is_empty() {
        let warning = Warning::new(Reason::RetentionTooShort, refusals.join(" "));
        actions.push(Action::Warn(warning));
    }
    for scope in scopes.iter().filter(|scope| !scope.selected.is_empty()) {
        let others = scope.namespace.other_policies(policy, now);
        for conflict in others.conflicts(scope.selected.iter().map(Arc::as_ref)) {
            let mut message = conflict.message;
            if policy.is_cluster_scoped() || conflict.policy.is_cluster_scoped() {
                message = format!(
                    "{message} The table is in the namespace {}.",
                    scope.namespace.name()
                );
            }
            let warning = Warning::new(RETENTION_CONFLICT, message);
            actions.push(Action::Warn(warning.clone()));
            // A dry-run policy does not affect the runs of the other policy.
            if !policy.spec.dry_run {
                let other = Box::new(conflict.policy.clone());
                actions.push(Action::WarnOtherPolicy(other, warning));
            }
        }
    }
    actions
}
