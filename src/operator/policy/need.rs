//! Decides whether a Table needs a run of a policy that has `runWhen: Needed`.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::scope::Namespace;
use crate::api::condition::{self, DISCOVERED, READY, STALLED};
use crate::api::{Catalog, MaintenanceRun, Policy, Reason, Round, RunWhen, Table, UpToDate};
use crate::common::digest;
use crate::operator::managed::Managed;
use crate::operator::resources::is_owned_by;

const INPUTS_HASH_DIGITS: usize = 16;

/// A round asks for another survey if the Catalog's own backoff is longer than this.
const SURVEY_RETRY_DELAY: Duration = Duration::from_mins(1);

/// The state of the survey with which a round starts.
pub enum RoundSurvey {
    /// The Table's version is as recent as the round.
    Done,
    /// No survey can tell the Table's version. Its run then does the work, or reports the cause.
    Inconclusive,
    /// A survey that ends at this time or later is needed.
    Missing { not_before: Time },
    /// The round's survey has failed, and is going to be repeated.
    Retrying,
}

/// Returns whether the Table was discovered by a Catalog whose last listing may have omitted it.
fn may_be_unlisted(table: &Table, catalog: &Catalog) -> bool {
    let failure = condition::find_false(catalog.conditions(), DISCOVERED);
    let reason = failure.map(|failure| Reason::from_name(&failure.reason));
    reason.is_some_and(|reason| reason != Some(Reason::TableRejected))
        && is_owned_by(table, catalog)
}

pub fn round_survey(
    table: &Table,
    namespace: &Namespace,
    round: &Round,
    now: &Time,
) -> RoundSurvey {
    let Some(catalog) = namespace.catalog(&table.spec.catalog_ref.name) else {
        return RoundSurvey::Inconclusive;
    };
    if condition::holds(catalog.conditions(), STALLED) == Some(true) {
        return RoundSurvey::Inconclusive;
    }
    let status = catalog.status.as_ref();
    let Some(last) = status.and_then(|status| status.last_survey.as_ref()) else {
        let not_before = round.time.clone();
        return RoundSurvey::Missing { not_before };
    };
    // A request must see every commit that preceded it. A scheduled round also accepts a survey
    // that was already running, because it could otherwise be replaced before any survey ends.
    let survey_time = if round.requested {
        last.start_time.as_ref()
    } else {
        Some(&last.completion_time)
    };
    let last_success = status.and_then(|status| status.last_success_time.as_ref());
    let has_failed = last_success < Some(&last.completion_time);
    let is_retry_due = has_failed && now.0 >= last.completion_time.0 + SURVEY_RETRY_DELAY;
    if survey_time < Some(&round.time) || is_retry_due {
        let after_last = Time(last.completion_time.0 + Duration::from_secs(1));
        let not_before = after_last.max(round.time.clone());
        RoundSurvey::Missing { not_before }
    } else if has_failed {
        RoundSurvey::Retrying
    } else if may_be_unlisted(table, catalog) {
        RoundSurvey::Inconclusive
    } else {
        RoundSurvey::Done
    }
}

/// Returns a hash of everything apart from the table's version that decides what the run does.
pub fn inputs_hash(run: &MaintenanceRun, table: &Table, namespace: &Namespace) -> String {
    let replicas = run.spec.replicas().into_iter();
    let mut references: Vec<_> = replicas
        .filter_map(|replica| replica.target_catalog_ref)
        .collect();
    references.push(table.spec.catalog_ref.clone());
    let catalogs: Vec<_> = references
        .iter()
        .filter_map(|reference| namespace.catalog(&reference.name))
        .map(|catalog| (&catalog.metadata.uid, catalog.metadata.generation))
        .collect();
    // Most tasks skip a replica, and promoting a Delta replica makes no commit.
    let status = table.status.as_ref();
    let is_replica = status.is_some_and(|status| status.facts.is_unpromoted_replica());
    let inputs = serde_json::json!([run.spec.tasks, run.spec.dry_run, catalogs, is_replica]);
    digest::sha256_of_parts(&[&inputs.to_string()])[..INPUTS_HASH_DIGITS].to_owned()
}

fn state_left<'a>(policy: &Policy, table: &'a Table) -> Option<&'a UpToDate> {
    let record = table.policy_record(policy.reference())?;
    record
        .up_to_date
        .as_ref()
        .filter(|_| policy.spec.run_when == RunWhen::Needed)
}

/// `inputs` returns the [`inputs_hash`] of the run that the Table would get.
pub fn is_needed(
    policy: &Policy,
    table: &Table,
    inputs: impl FnOnce() -> String,
    now: &Time,
) -> bool {
    let Some(state) = state_left(policy, table) else {
        return true;
    };
    let version_hash = table
        .status
        .as_ref()
        .and_then(|status| status.facts.version_hash.as_ref());
    condition::holds(table.conditions(), READY) != Some(true)
        || state.outdated_since.is_some()
        || version_hash != Some(&state.version_hash)
        || *now >= state.next_due_time
        || inputs() != state.inputs
}

/// Returns the latest time at which the Table is known to have needed no run.
pub fn last_time_without_need(
    policy: &Policy,
    table: &Table,
    namespace: &Namespace,
) -> Option<Time> {
    let state = state_left(policy, table)?;
    let catalog = namespace.catalog(&table.spec.catalog_ref.name)?;
    if may_be_unlisted(table, catalog) {
        return None;
    }
    let last_survey = catalog.status.as_ref()?.last_success_time.as_ref()?;
    let ends = [last_survey, &state.next_due_time].into_iter();
    ends.chain(&state.outdated_since).min().cloned()
}
