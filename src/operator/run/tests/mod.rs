//! Tests of a run's decisions.

mod ending;
mod lifetime;
mod running;
mod starting;
mod waiting;

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::claims::{CatalogClaims, NamespaceClaims};
use super::outcome::WorkerCommits;
use super::shards::ShardsState;
use super::*;
use crate::api::commit::{CommitState, CommitUpdate};
use crate::api::condition::{self, COMMITTED, ConditionState, STALLED, SUCCEEDED};
use crate::api::ownership::Claim;
use crate::api::protocol::Summary;
use crate::api::{Failure, Reason, names};
use crate::operator::Limits;
use crate::operator::catalog::survey_inputs;
use crate::operator::diagnosis::WorkerState;
use crate::operator::ownership::ClaimIndex;
use crate::operator::reconciler::Next;
use crate::operator::tests::*;

/// Decides, and returns the outline followed by the condition that is written or passed on, if any.
fn describe(run: &MaintenanceRun, observed: Observed) -> String {
    let decision = run.decide(observed, &now());
    let mut conditions = Vec::new();
    if let Some(status) = &decision.status {
        conditions.clone_from(&status.conditions);
    } else if let Next::Step(Step::Finish(ending)) = &decision.next {
        condition::set_succeeded(&mut conditions, &ending.condition_state, None, &now());
    } else {
        return outline(&decision);
    }
    let condition_state = describe_condition(&conditions, SUCCEEDED);
    format!("{}: {condition_state}", outline(&decision))
}

fn failure(reason: Reason) -> Failure {
    Failure::new(reason, "It failed.")
}

fn with_task(task: Value) -> Value {
    json!({"spec": {"tasks": [task]}})
}

fn copy_with(fields: Value) -> Value {
    let copy = json!({"prefixes": [{"source": "s3://b", "target": "s3://dr"}]});
    with_task(json!({"copyTable": merged(copy, fields)}))
}

/// Returns the fields of a run that has a slot, and whose `Succeeded` has this reason.
fn launching(reason: &str) -> Value {
    json!({"status": {
        "startTime": ago(10),
        "conditions": [stored_condition("Succeeded", "Unknown", reason)],
    }})
}

fn running(reason: &str) -> Value {
    merged(launching(reason), json!({"status": {"jobName": "job"}}))
}

/// Returns the fields of a run whose copy has shards, and whose plan Job reported `commits`.
fn sharded(stage: &str, commits: &[CommitUpdate]) -> Value {
    let handover = json!({"tasks": [], "shard_plan": "plan", "commits": commits}).to_string();
    let sharding = json!({"stage": stage, "completedShards": 0, "handover": handover});
    let fields = merged(running("Running"), copy_with(json!({"shards": 2})));
    merged(fields, json!({"status": {"sharding": sharding}}))
}

fn update(id: &str, state: CommitState) -> CommitUpdate {
    CommitUpdate {
        id: id.to_owned(),
        state,
    }
}

fn target_with(table_fields: Value) -> Target {
    Target {
        table: Some(table("t", table_fields)),
        catalogs: BTreeMap::from([("lake".to_owned(), catalog(json!({})))]),
    }
}

fn target() -> Target {
    target_with(json!({}))
}

fn without_table() -> Target {
    Target {
        table: None,
        ..target()
    }
}

fn worker_pod(fields: Value) -> Arc<Pod> {
    let base = json!({
        "metadata": {"labels": {names::TABLE_LABEL: "t"}},
        "spec": {"containers": [{"name": "worker"}]},
    });
    resource("pod", merged(base, fields))
}

fn with_worker_state(state: Value) -> Value {
    json!({"status": {"containerStatuses": [{"name": "worker", "state": state}]}})
}

fn exited(summary: &Summary) -> Value {
    let message = json!(summary).to_string();
    with_worker_state(json!({"terminated": {"exitCode": 0, "message": message}}))
}

fn worker(state: WorkerState, seconds_overdue: i64) -> Observed {
    Observed::Worker(Worker {
        state,
        completed_shards: None,
        cancellation: None,
        deadline: ago(seconds_overdue),
    })
}

/// Returns a Catalog that has a discovered Table, and whose last survey ended some seconds ago.
/// `ready` and `checked` are the status and the reason of `Ready` and `OwnershipChecked`.
fn surveyed(name: &str, seconds_ago: i64, ready: &str, checked: &str) -> CatalogClaims {
    let conditions = [("Ready", ready), ("OwnershipChecked", checked)].map(|(kind, text)| {
        let (status, reason) = text.split_once(' ').unwrap();
        stored_condition(kind, status, reason)
    });
    let time = ago(seconds_ago);
    let status = json!({
        "conditions": conditions,
        "ownership": {"tables": 1},
        "lastSuccessTime": time,
        "lastSurvey": {
            "jobName": "",
            "completionTime": time,
            "inputs": survey_inputs(&catalog(json!({})), &[]),
            "consecutiveFailures": 0,
        },
    });
    CatalogClaims {
        catalog: catalog(json!({"metadata": {"name": name}, "status": status})),
        tables: vec![table("discovered", owned_by("Catalog", "lake"))],
        stored_claims: 1,
    }
}

/// Adds a Table that was declared after the Catalog's last survey had started.
fn with_new_table(mut entry: CatalogClaims) -> CatalogClaims {
    let spec = json!({"catalogRef": {"name": entry.catalog.name_any()}});
    entry.tables.push(table("new", json!({"spec": spec})));
    entry
}

const FINE: &str = "True Surveyed";
const BLOCKED: &str = "False OwnershipUnknown";

/// The Table `t` has a claim in the Catalog `lake`, and `other_claims` are in the Catalog `other`.
fn claim_wait(catalogs: Vec<CatalogClaims>, other_claims: Vec<Claim>) -> ClaimWait {
    let table = table("t", json!({}));
    let sets = vec![
        claim_set("lake", vec![claim_at(&table, "s3://b/t")]),
        claim_set("other", other_claims),
    ];
    ClaimWait {
        table,
        claims: NamespaceClaims {
            index: Arc::new(ClaimIndex::new(sets)),
            catalogs,
            table_without_catalog: None,
        },
        elapsed: Duration::ZERO,
    }
}

#[test]
fn the_phase_follows_from_the_status() {
    let deadline = || ago(10 - 3600);
    for (fields, phase, step) in [
        (json!({}), RunPhase::Waiting, "CheckTable"),
        (json!({"status": {}}), RunPhase::Waiting, "CheckTable"),
        (
            launching("Starting"),
            RunPhase::Launching {
                deadline: deadline(),
            },
            "FindJob",
        ),
        (
            running("Starting"),
            RunPhase::Running {
                deadline: deadline(),
            },
            "FindJob",
        ),
        (
            finished("False", "TimedOut", 1),
            RunPhase::Finished,
            "CleanUp",
        ),
    ] {
        let run = run("r", fields);
        assert_eq!(RunPhase::of(&run), phase);
        assert_eq!(variant_name(&run.first_step()), step);
    }
}
