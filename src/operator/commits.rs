//! Tracks, in a Table's status, the commits whose outcome is not known.
//!
//! Nothing is deleted from a table while one of its commits can still land, so the Table must
//! never lose track of one. A run that may commit is therefore recorded as `committingRun` before
//! its Job is created. When the run ends, that record is replaced by what the worker reported. If
//! the worker reported nothing, or the run was deleted, the record becomes an unsettled commit.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::api::commit::{CommitState, CommitUpdate};
use crate::api::condition::{self, COMMITTED};
use crate::api::{
    CommitTable, LocalRef, MaintenanceRun, ReplicaTarget, Table, TableStatus, UnsettledCommit,
};

/// Returns an update which says that the commit with this id may have landed, or may still land.
pub fn may_have_been_sent(id: &str) -> CommitUpdate {
    CommitUpdate {
        id: id.to_owned(),
        state: CommitState::Open,
    }
}

pub fn unsettled_commits(table: &Table) -> &[UnsettledCommit] {
    let status = table.status.as_ref();
    status.map_or(&[], |status| &status.unsettled_commits)
}

/// Returns the replicas that the run may commit to, or whose commits it may resolve.
fn affected_replicas(run: &MaintenanceRun, table: &Table) -> Vec<ReplicaTarget> {
    run.spec.reachable_replicas(unsettled_commits(table))
}

/// Returns the Catalogs that the run needs in addition to the Table's own.
///
/// These are the Catalogs of the run's replicas. Only a run that resolves commits also gets the
/// Catalogs that other runs have committed to, including any that the Table named at the time.
pub fn additional_catalogs(run: &MaintenanceRun, table: &Table) -> Vec<LocalRef> {
    let mut catalogs: Vec<LocalRef> = affected_replicas(run, table)
        .into_iter()
        .filter_map(|replica| replica.target_catalog_ref)
        .collect();
    if run.spec.resolves_commits() {
        for commit in unsettled_commits(table) {
            for sent_to in &commit.tables {
                if sent_to.catalog_ref != table.spec.catalog_ref {
                    catalogs.push(sent_to.catalog_ref.clone());
                }
            }
        }
    }
    catalogs
}

/// Returns the Table's status with this run as its `committingRun`. Returns `None` if the run
/// cannot commit, or is already recorded.
pub fn record_committing_run(
    run: &MaintenanceRun,
    table: &Table,
    now: &Time,
) -> Option<TableStatus> {
    if !run.spec.may_commit() {
        return None;
    }
    let id = run.uid().unwrap_or_default();
    let mut status = table.status.clone().unwrap_or_default();
    match &mut status.committing_run {
        Some(recorded) if recorded.id == id => {
            let mut tables = recorded.tables.iter();
            if tables.any(|recorded| recorded.is_named_by(&table.spec)) {
                return None;
            }
            // The Table was edited between two Jobs of the run.
            recorded.tables.push(CommitTable::of(table));
        }
        _ => {
            mark_committing_run_as_lost(&mut status, table, now);
            status.committing_run = Some(new_unsettled_commit(&id, run, table, now));
        }
    }
    Some(status)
}

/// Turns the `committingRun` into an unsettled commit, because a worker that did not report may
/// have sent anything.
pub fn mark_committing_run_as_lost(status: &mut TableStatus, table: &Table, now: &Time) {
    if let Some(lost) = status.committing_run.take() {
        let update = may_have_been_sent(&lost.id);
        apply_news(status, table, &update, lost, now);
    }
}

/// Returns the Table's status after the run has ended with these commit updates.
pub fn record_run_outcome(
    run: &MaintenanceRun,
    table: &Table,
    all_news: &[CommitUpdate],
    now: &Time,
) -> TableStatus {
    let id = run.uid().unwrap_or_default();
    let mut status = table.status.clone().unwrap_or_default();
    let recorded = status.committing_run.take_if(|recorded| recorded.id == id);
    for update in all_news {
        let mut commit = new_unsettled_commit(&update.id, run, table, now);
        // The Table's spec may have been edited since the commit was sent.
        if let Some(recorded) = &recorded {
            commit.tables.clone_from(&recorded.tables);
        }
        apply_news(&mut status, table, update, commit, now);
    }
    status
}

/// Describes a commit that the run made itself, or that it found in the state location.
fn new_unsettled_commit(
    id: &str,
    run: &MaintenanceRun,
    table: &Table,
    now: &Time,
) -> UnsettledCommit {
    let is_own = run.metadata.uid.as_deref() == Some(id);
    let replicas = affected_replicas(run, table);
    let mut commit = UnsettledCommit::of(id, &run.spec, is_own, replicas, now.clone());
    commit.tables = vec![CommitTable::of(table)];
    if is_own {
        commit.run_name = run.metadata.name.clone();
    }
    commit
}

/// Updates `unsettledCommits` and the `Committed` condition. If the commit is unsettled and not yet
/// in the list, `entry_if_new` describes it.
fn apply_news(
    status: &mut TableStatus,
    table: &Table,
    update: &CommitUpdate,
    entry_if_new: UnsettledCommit,
    now: &Time,
) {
    let commits = &mut status.unsettled_commits;
    let can_land = update.state == CommitState::Open;
    if update.state.is_settled() {
        commits.retain(|commit| commit.id != update.id);
    } else if let Some(known) = commits.iter_mut().find(|commit| commit.id == update.id) {
        if known.can_land == can_land {
            return;
        }
        known.can_land = can_land;
    } else {
        commits.push(UnsettledCommit {
            since: now.clone(),
            can_land,
            ..entry_if_new
        });
    }
    // The condition shows the latest update, unless some commit can still land.
    let condition_state = match commits.iter().find(|commit| commit.can_land) {
        Some(open) => may_have_been_sent(&open.id).to_condition(),
        None => update.to_condition(),
    };
    let generation = table.metadata.generation;
    condition::set(
        &mut status.conditions,
        COMMITTED,
        &condition_state,
        generation,
        now,
    );
}
