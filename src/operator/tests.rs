//! Fixtures for the tests of the reconcilers' decisions.

use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reconciler::{Decision, Next, Reconciler};
use crate::api::namespace_policies::NamespacePolicies;
use crate::api::ownership::{Claim, TableClaimSet};
use crate::api::{Catalog, MaintenancePolicy, MaintenanceRun, Table, condition};

/// The current time in all tests, which is on the hour.
const NOW: i64 = 1_800_000_000;

pub fn ago(seconds: i64) -> Time {
    Time(Timestamp::from_second(NOW - seconds).unwrap())
}

pub fn now() -> Time {
    ago(0)
}

/// Merges objects recursively. Any other value in `changes` replaces the one in `base`.
pub fn merged(mut base: Value, changes: Value) -> Value {
    match changes {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                let old = base[&key].take();
                base[&key] = merged(old, value);
            }
            base
        }
        other => other,
    }
}

/// Returns a resource that is 100 seconds old, and whose UID is its name followed by `-uid`.
pub fn resource<K>(name: &str, fields: Value) -> Arc<K>
where
    K: Resource<DynamicType = ()> + DeserializeOwned,
{
    let base = json!({
        "apiVersion": K::api_version(&()),
        "kind": K::kind(&()),
        "metadata": {
            "name": name,
            "namespace": "team",
            "uid": format!("{name}-uid"),
            "generation": 1,
            "creationTimestamp": ago(100),
        },
    });
    Arc::new(serde_json::from_value(merged(base, fields)).unwrap())
}

/// Returns the Catalog `lake`.
pub fn catalog(fields: Value) -> Arc<Catalog> {
    let base = json!({"spec": {"filesystem": {"warehouse": "/w"}}});
    resource("lake", merged(base, fields))
}

/// Returns a Table of the Catalog `lake`, for the table `db.<name>`.
pub fn table(name: &str, fields: Value) -> Arc<Table> {
    let spec = json!({"catalogRef": {"name": "lake"}, "identifier": format!("db.{name}")});
    resource(name, merged(json!({"spec": spec}), fields))
}

/// Returns a policy that selects every Table.
pub fn policy(name: &str, fields: Value) -> Arc<MaintenancePolicy> {
    let spec = json!({"tableSelector": {}, "tasks": [{"expireSnapshots": {}}]});
    resource(name, merged(json!({"spec": spec}), fields))
}

pub fn policies_of_team(policies: &[Arc<MaintenancePolicy>]) -> Arc<NamespacePolicies> {
    let policies = policies.iter().map(|policy| policy.as_ref().into());
    Arc::new(NamespacePolicies::new("team", None, policies))
}

/// Returns a run on the Table `t` that commits and deletes, with a timeout of one hour.
pub fn run(name: &str, fields: Value) -> Arc<MaintenanceRun> {
    let spec = json!({
        "tableRef": {"name": "t"},
        "tasks": [{"expireSnapshots": {}}],
        "timeout": "1h",
    });
    resource(name, merged(json!({"spec": spec}), fields))
}

/// Returns the fields of a run that finished with this `Succeeded` status, some seconds ago.
pub fn finished(status: &str, reason: &str, seconds_ago: i64) -> Value {
    json!({
        "metadata": {"creationTimestamp": ago(seconds_ago + 1)},
        "status": {
            "startTime": ago(seconds_ago + 1),
            "completionTime": ago(seconds_ago),
            "conditions": [stored_condition("Succeeded", status, reason)],
        },
    })
}

/// Returns the claim of a table that has been read completely.
pub fn claim_at(table: &Table, location: &str) -> Claim {
    Claim {
        location: Some(location.to_owned()),
        cursor: Some("id.v1.1.1".to_owned()),
        ..Claim::empty(&table.spec)
    }
}

pub fn claim_set(catalog: &str, mut claims: Vec<Claim>) -> Arc<TableClaimSet> {
    claims.sort_by(|one, other| one.key.cmp(&other.key));
    let spec = json!({"formatVersion": 1, "catalogRef": {"name": catalog}, "claims": claims});
    let fields = json!({"metadata": {"resourceVersion": "7"}, "spec": spec});
    resource(&format!("{catalog}-0"), fields)
}

pub fn owned_by(kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{
        "apiVersion": "lakewarden.io/v1alpha1",
        "kind": kind,
        "name": name,
        "uid": format!("{name}-uid"),
    }]}})
}

pub fn stored_condition(kind: &str, status: &str, reason: &str) -> Value {
    json!({
        "type": kind,
        "status": status,
        "reason": reason,
        "message": "",
        "observedGeneration": 1,
        "lastTransitionTime": ago(50),
    })
}

pub fn unsettled_commit(id: &str, seconds_ago: i64) -> Value {
    json!({"id": id, "since": ago(seconds_ago), "canLand": true})
}

/// Returns the status and the reason of a condition, or `absent`.
pub fn describe_condition(conditions: &[Condition], kind: &str) -> String {
    match condition::find(conditions, kind) {
        Some(found) => format!("{} {}", found.status, found.reason),
        None => "absent".to_owned(),
    }
}

/// Describes `Ready`, followed by each of `Reconciling` and `Stalled` that is true.
pub fn describe_readiness(conditions: &[Condition]) -> String {
    let mut words = vec![describe_condition(conditions, condition::READY)];
    for kind in [condition::RECONCILING, condition::STALLED] {
        if condition::holds(conditions, kind) == Some(true) {
            words.push(kind.to_owned());
        }
    }
    words.join(" ")
}

pub fn variant_name(value: &impl Debug) -> String {
    let text = format!("{value:?}");
    text.chars().take_while(char::is_ascii_alphabetic).collect()
}

/// Lists what a decision does, in the order in which it is applied.
pub fn outline<K>(decision: &Decision<K>) -> String
where
    K: Reconciler<Action: Debug, Step: Debug>,
{
    let mut parts: Vec<String> = decision.before_status.iter().map(variant_name).collect();
    if decision.status.is_some() {
        parts.push("status".to_owned());
    }
    parts.extend(decision.after_status.iter().map(variant_name));
    parts.push(match &decision.next {
        Next::Step(step) => variant_name(step),
        Next::RequeueAfter(delay) => format!("{}s", delay.as_secs()),
        Next::AwaitChange => "await".to_owned(),
    });
    parts.join(", ")
}

pub fn next_step<K: Reconciler>(decision: Decision<K>) -> K::Step {
    match decision.next {
        Next::Step(step) => step,
        Next::RequeueAfter(_) | Next::AwaitChange => panic!("The reconcile has ended."),
    }
}
