//! Tests of a Catalog's decisions.

mod failures;
mod findings;
mod scheduling;

use std::fmt;

use serde_json::{Value, json};

use super::schedule::GENERATION_ANNOTATION;
use super::*;
use crate::api::condition::{DISCOVERED, OWNERSHIP_CHECKED};
use crate::api::discovery::ListedTable;
use crate::api::ownership::{ClaimUpdate, SurveyEnd};
use crate::api::protocol::{DiscoveredTable, Summary};
use crate::api::{Reason, TableFacts, TableFormat};
use crate::operator::diagnosis::explain_rejection;
use crate::operator::reconciler::Next;
use crate::operator::tests::*;

/// Shows only the step, so that `outline` names it.
impl fmt::Debug for WithStatus<Step> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

/// Returns a Catalog that the Job `last` surveyed a minute ago, with these changes.
fn surveyed(fields: Value) -> Arc<Catalog> {
    let status = json!({
        "observedGeneration": 1,
        "conditions": [
            stored_condition("Ready", "True", "Surveyed"),
            stored_condition("OwnershipChecked", "True", "Surveyed"),
        ],
        "lastSurvey": {
            "jobName": "last",
            "completionTime": ago(60),
            "inputs": "",
            "consecutiveFailures": 0,
        },
    });
    catalog(merged(json!({"status": status}), fields))
}

fn survey_job(name: &str, generation: &str, age: i64) -> Arc<Job> {
    let metadata = json!({
        "annotations": {GENERATION_ANNOTATION: generation},
        "creationTimestamp": ago(age),
    });
    resource(name, json!({"metadata": metadata}))
}

fn discovered(name: &str, fields: Value) -> Arc<Table> {
    table(name, merged(owned_by("Catalog", "lake"), fields))
}

fn failure(reason: Reason) -> Failure {
    Failure::new(reason, "It failed.")
}

fn decide(catalog: &Catalog, value: Observed) -> Decision<Catalog> {
    let status = catalog.first_step().status;
    catalog.decide(WithStatus { status, value }, &now())
}

fn status_of(decision: &Decision<Catalog>) -> &CatalogStatus {
    match &decision.next {
        Next::Step(step) => &step.status,
        _ => decision.status.as_ref().unwrap(),
    }
}

/// Returns the outline, `Ready` and `OwnershipChecked`.
fn describe(decision: &Decision<Catalog>) -> [String; 3] {
    let conditions = &status_of(decision).conditions;
    [
        outline(decision),
        describe_readiness(conditions),
        describe_condition(conditions, OWNERSHIP_CHECKED),
    ]
}
