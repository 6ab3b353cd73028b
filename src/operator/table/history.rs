//! Records a Table's runs in its status.
//!
//! Old runs are pruned, so the status cannot be computed from the runs that exist. Each field is
//! only ever replaced by a later value.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::api::{
    MaintenancePolicy, MaintenanceRun, PolicyRecord, RowTrackingStatus, RunRecord, Table,
    TableFacts, TableStatus,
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
    record_for_policy(&mut status.policies, run, finished);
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

fn record_for_policy(
    records: &mut Vec<PolicyRecord>,
    run: &MaintenanceRun,
    finished: Option<RunRecord>,
) {
    let Some(policy) = owner_name::<MaintenancePolicy>(run) else {
        return;
    };
    let Some(created) = run.creation_timestamp() else {
        return;
    };
    let position = records.iter().position(|record| record.name == policy);
    let position = position.unwrap_or_else(|| {
        records.push(PolicyRecord {
            name: policy.to_owned(),
            latest_run_name: run.name_any(),
            latest_run_time: created.clone(),
            last_run: None,
            last_success_time: None,
        });
        records.len() - 1
    });
    let record = &mut records[position];
    if record.latest_run_time <= created {
        record.latest_run_name = run.name_any();
        record.latest_run_time = created;
    }
    if let Some(finished) = finished {
        keep_later_run(&mut record.last_run, &finished);
        if finished.succeeded {
            keep_later_time(&mut record.last_success_time, &finished.completion_time);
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
