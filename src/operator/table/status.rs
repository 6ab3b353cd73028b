//! Decides a Table's status.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{Step, history, readiness, replicas};
use crate::api::condition::{self, COMMITTED};
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::{Catalog, MaintenanceRun, Table, TableStatus};
use crate::operator::commits;
use crate::operator::managed::Managed;
use crate::operator::ownership::ClaimIndex;
use crate::operator::reconciler::Decision;
use crate::operator::resources::{age_seconds, is_being_deleted, owner_name};

/// How long the Catalog that has discovered a Table gets to write its first status.
const FIRST_STATUS_GRACE: Duration = Duration::from_secs(30);

/// The resources that a Table's status depends on.
pub struct Related {
    pub catalog: Option<Arc<Catalog>>,
    pub policies: Arc<NamespacePolicies>,
    pub claims: Arc<ClaimIndex>,
    /// The runs on this Table, without those that it has recorded for a policy.
    pub runs: Vec<Arc<MaintenanceRun>>,
    /// The run that has the name in `status.committingRun`.
    pub committing_run: Option<Arc<MaintenanceRun>>,
}

pub fn decide(table: &Table, mut related: Related, now: &Time) -> Decision<Table> {
    let is_newly_discovered = owner_name::<Catalog>(table).is_some()
        && table.conditions().is_empty()
        && age_seconds(table, now) < FIRST_STATUS_GRACE.as_secs().cast_signed();
    if is_newly_discovered {
        return Decision::requeue_after(FIRST_STATUS_GRACE);
    }

    let generation = table.metadata.generation;
    let mut status = table.status.clone().unwrap_or_default();
    if let Some(condition_state) = readiness::override_survey(table, related.catalog.as_deref()) {
        condition::set_ready(&mut status.conditions, &condition_state, generation, now);
    }

    let runs = &mut related.runs;
    runs.sort_by_cached_key(|run| (run.creation_timestamp(), run.name_any()));
    for run in runs.iter() {
        history::record_run(&mut status, run);
    }
    status.set_row_tracking_condition(generation, now);
    status
        .policies
        .retain(|record| related.policies.contains(record.policy()));
    history::mark_outdated_records(&mut status, now);
    status.governed_by = related.policies.governing(table);
    status.shared_with = related.claims.shared_with(table);
    replicas::update(&mut status, table, runs, &related.policies, now);
    update_commits(&mut status, table, related.committing_run.as_deref(), now);
    Decision::continue_with(Step::ResolveCommits).with_status(status)
}

fn update_commits(
    status: &mut TableStatus,
    table: &Table,
    committing_run: Option<&MaintenanceRun>,
    now: &Time,
) {
    if let Some(recorded) = &status.committing_run {
        let still_exists = committing_run.is_some_and(|run| {
            run.metadata.uid.as_ref() == Some(&recorded.id) && !is_being_deleted(run)
        });
        if !still_exists {
            commits::mark_committing_run_as_lost(status, table, now);
        }
    }
    // Editing the spec does not change the outcome of a commit, so the condition is still current.
    for condition in &mut status.conditions {
        if condition.type_ == COMMITTED {
            condition.observed_generation = table.metadata.generation;
        }
    }
}
