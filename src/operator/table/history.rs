//! Records a Table's runs in its status.
//!
//! Old runs are pruned, so the status cannot be computed from the runs that exist. Each field is
//! only ever replaced by a later value.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::api::{
    MaintenanceRun, PolicyRecord, RowTrackingStatus, RunRecord, Table, TableFacts, TableStatus,
    UpToDate, names,
};
use crate::operator::resources::owner_name;

pub fn record_run(status: &mut TableStatus, run: &MaintenanceRun) {
    let finished = run.record();
    if let Some(finished) = &finished {
        keep_later_run(&mut status.last_run, finished);
        let is_resolver = owner_name::<Table>(run).is_some();
        if finished.succeeded && !run.spec.dry_run && !is_resolver {
            keep_later_time(&mut status.last_success_time, &finished.completion_time);
        }
    }
    record_for_policy(status, run, finished);
    record_row_tracking(&mut status.facts, run);
}

fn keep_later_run(last: &mut Option<RunRecord>, run: &RunRecord) {
    let last_time = last.as_ref().map(|last| &last.completion_time);
    if last_time <= Some(&run.completion_time) {
        *last = Some(run.clone());
    }
}

fn keep_later_time(last: &mut Option<Time>, time: &Time) {
    if last.as_ref() < Some(time) {
        *last = Some(time.clone());
    }
}

fn record_for_policy(status: &mut TableStatus, run: &MaintenanceRun, finished: Option<RunRecord>) {
    let Some(policy) = run.policy() else {
        return;
    };
    let Some(created) = run.creation_timestamp() else {
        return;
    };
    let records = &mut status.policies;
    let position = records.iter().position(|record| record.policy() == policy);
    let position = position.unwrap_or_else(|| {
        records.push(PolicyRecord {
            name: policy.name.to_owned(),
            kind: policy.kind,
            latest_run_name: run.name_any(),
            latest_run_time: created.clone(),
            last_run: None,
            last_success_time: None,
            closed_windows: 0,
            up_to_date: None,
        });
        records.len() - 1
    });
    let record = &mut records[position];
    if record.latest_run_time <= created {
        record.latest_run_name = run.name_any();
        record.latest_run_time = created;
    }
    let Some(finished) = finished else {
        return;
    };
    // A run is seen in many reconciles, but must be counted only once.
    if !record.covers(&finished.completion_time) {
        if finished.is_window_closed() {
            record.closed_windows += 1;
        } else {
            record.closed_windows = 0;
        }
        if finished.succeeded {
            record.up_to_date = state_left_by(run);
            record_version(&mut status.facts, run);
        }
    }
    keep_later_run(&mut record.last_run, &finished);
    if finished.succeeded {
        keep_later_time(&mut record.last_success_time, &finished.completion_time);
    }
}

fn state_left_by(run: &MaintenanceRun) -> Option<UpToDate> {
    let status = run.status.as_ref()?;
    Some(UpToDate {
        version_hash: status.version_hash.clone()?,
        inputs: run.annotations().get(names::INPUTS_ANNOTATION)?.clone(),
        next_due_time: status.next_due_time.clone()?,
        outdated_since: None,
    })
}

/// Takes the version that the run has left, unless a survey has seen a commit since its start.
fn record_version(facts: &mut TableFacts, run: &MaintenanceRun) {
    if let Some(status) = &run.status
        && status.version_hash.is_some()
        && facts.last_update_time <= status.start_time
    {
        facts.version_hash.clone_from(&status.version_hash);
    }
}

/// Notes the time from which the table is not as a policy's last successful run has left it.
pub fn mark_outdated_records(status: &mut TableStatus, now: &Time) {
    for record in &mut status.policies {
        let Some(state) = &mut record.up_to_date else {
            continue;
        };
        let last_run = record.last_run.as_ref();
        let has_latest_succeeded =
            last_run.is_some_and(|run| run.succeeded && run.name == record.latest_run_name);
        if has_latest_succeeded && status.facts.version_hash.as_ref() == Some(&state.version_hash) {
            state.outdated_since = None;
        } else {
            state.outdated_since.get_or_insert_with(|| now.clone());
        }
    }
}

/// Updates the facts from a run that enabled row tracking in a later version of the table than the
/// one that the last survey read.
fn record_row_tracking(facts: &mut TableFacts, run: &MaintenanceRun) {
    let Some(status) = &run.status else {
        return;
    };
    if status.completion_time < facts.last_update_time {
        return;
    }
    for task in &status.tasks {
        if let Some(result) = &task.enable_row_tracking
            && result.version > facts.version
        {
            facts.row_tracking = Some(RowTrackingStatus {
                supported: true,
                enabled: true,
                high_water_mark: Some(result.row_id_high_water_mark).filter(|mark| *mark >= 0),
            });
            facts.version = result.version;
        }
    }
}
