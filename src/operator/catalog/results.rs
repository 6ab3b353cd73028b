//! Decides what follows from the state of a survey's worker, and from the survey's results.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::draft::Draft;
use super::schedule::{INPUTS_ANNOTATION, SURVEY_TIMEOUT};
use super::{Action, Step, claims, discovery, freshness};
use crate::api::condition::{self, ConditionState, DISCOVERED, READY};
use crate::api::ownership::TableClaimSet;
use crate::api::protocol::{DiscoveredTable, SurveyOutput};
use crate::api::{Catalog, Failure, Reason, SurveyRecord, Table, TableFacts};
use crate::common::text::counted;
use crate::operator::diagnosis::WorkerState;
use crate::operator::events::Warning;
use crate::operator::launch::STARTING_POLL;
use crate::operator::reconciler::Decision;
use crate::operator::resources::age_seconds;

/// What remains to be done with a survey's results once its claims and declared Tables are stored.
#[derive(Debug)]
pub struct SurveyResults {
    job: Arc<Job>,
    pub discovered: Vec<DiscoveredTable>,
    /// Why the catalog may contain more tables than the survey listed.
    listing_failure: Option<Failure>,
    ready: ConditionState,
    /// Whether the claims or a declared Table had a problem, so that the next survey comes sooner.
    needs_retry: bool,
}

pub fn decide_on_worker(
    mut draft: Draft<'_>,
    job: Arc<Job>,
    pod: Option<Arc<Pod>>,
    state: WorkerState,
) -> Decision<Catalog> {
    let is_late = age_seconds(job.as_ref(), draft.now) >= SURVEY_TIMEOUT.as_secs().cast_signed();
    match state {
        WorkerState::Finished(summary) => match summary.failure {
            Some(failure) => survey_failed(draft, &job, failure),
            None => draft.continue_with(Step::ReadLog { job, pod }),
        },
        WorkerState::Died(failure) => survey_failed(draft, &job, failure),
        WorkerState::SucceededWithoutSummary => {
            log_is_unusable(draft, &job, "The survey's pod has been deleted.")
        }
        WorkerState::Blocked(failure) if is_late => survey_failed(draft, &job, failure),
        WorkerState::Blocked(failure) => draft.report_blocked_survey(failure, STARTING_POLL),
        WorkerState::Starting | WorkerState::Running if is_late => {
            let message = "The survey took over 20 minutes. Check whether the catalog is slow.";
            survey_failed(draft, &job, Failure::new(Reason::TimedOut, message))
        }
        // Runs do not wait for a Catalog that cannot be surveyed, and this one now can.
        WorkerState::Running if freshness::configuration_failure(draft.catalog).is_some() => {
            draft.set_claims_pending(Reason::SurveyPending, "The survey is running.");
            draft.finish(STARTING_POLL)
        }
        WorkerState::Starting | WorkerState::Running => draft.finish(STARTING_POLL),
    }
}

fn survey_failed(mut draft: Draft<'_>, job: &Job, failure: Failure) -> Decision<Catalog> {
    record_last_survey(&mut draft, job, SurveyOutcome::NeedsRetry);
    // An interruption says nothing about the catalog, so `Ready` is left as it is.
    if failure.reason == Reason::Interrupted {
        draft.set_claims_pending(Reason::SurveyPending, &failure.message);
        return draft.finish(Duration::ZERO);
    }
    draft.fail(failure, Duration::ZERO)
}

fn log_is_unusable(mut draft: Draft<'_>, job: &Job, cause: &str) -> Decision<Catalog> {
    let note = format!("The survey's log could not be used, so nothing was changed. {cause}");
    draft.set_claims_pending(Reason::SurveyPending, &note);
    record_last_survey(&mut draft, job, SurveyOutcome::NeedsRetry);
    let warning = Warning::new("SurveyLogUnreadable", note);
    draft
        .finish(Duration::ZERO)
        .preceded_by([Action::Warn(warning)])
}

/// Returns the `Ready` condition of a Catalog whose store lets none of its tables be read. The
/// catalog itself may still answer, because it has credentials of its own.
fn store_denial(results: Vec<&Result<TableFacts, Failure>>) -> Option<ConditionState> {
    if results.iter().any(|result| result.is_ok()) {
        return None;
    }
    let mut failures = results.iter().filter_map(|result| result.as_ref().err());
    let denial = failures.find(|failure| failure.is_store_denial)?;
    let message = format!("No table can be read. {}", denial.message);
    Some(ConditionState::no(Reason::AccessDenied, message))
}

/// Stores the survey's claims and its results for the declared Tables.
pub fn decide_on_log(
    mut draft: Draft<'_>,
    job: Arc<Job>,
    findings: Result<SurveyOutput, Failure>,
    claim_sets: &[Arc<TableClaimSet>],
) -> Decision<Catalog> {
    let findings = match findings {
        Ok(findings) => findings,
        Err(failure) => return log_is_unusable(draft, &job, &failure.message),
    };
    let declared = findings.declared;
    let readable = declared.iter().filter(|line| line.found.is_ok()).count();
    let message = format!(
        "The catalog is reachable, and {readable} of its {} declared Tables can be read.",
        declared.len()
    );
    let declared_results = declared.iter().map(|line| &line.found);
    let discovered_results = findings.discovered.iter().map(|line| &line.found);
    let ready = store_denial(declared_results.chain(discovered_results).collect())
        .unwrap_or_else(|| ConditionState::yes(Reason::Surveyed, message));
    // While the Catalog is stored as unready, its Tables would overwrite the survey's results with
    // `CatalogNotReady`. It is made ready first, and the next reconcile reads the log again.
    if ready.holds == Some(true) && condition::holds(&draft.status.conditions, READY) == Some(false)
    {
        draft.set_ready(&ready);
        return draft.finish(Duration::ZERO);
    }

    let mut actions = Vec::new();
    let mut needs_retry = readable < declared.len();
    match &findings.claims_end {
        Some(end) => {
            let updated = claims::record_survey(&mut draft, claim_sets, findings.claims, end);
            needs_retry |= updated.needs_retry;
            actions.push(Action::SaveClaims(updated.claims));
        }
        // The Job was started before an upgrade, by a release that computes no claims.
        None => needs_retry = true,
    }
    actions.push(Action::UpdateDeclaredTables(declared));
    let results = SurveyResults {
        job,
        discovered: findings.discovered,
        listing_failure: findings.listing_failure,
        ready,
        needs_retry,
    };
    draft
        .continue_with(Step::CreateDiscoveredTables(results))
        .preceded_by(actions)
}

/// Handles the discovered Tables that the survey did not find, and records the survey as read.
///
/// Without `spec.discovery`, the listing is complete and empty, so the Tables that were discovered
/// earlier are deleted.
pub fn decide_on_discovery(
    mut draft: Draft<'_>,
    results: SurveyResults,
    rejection: Option<Failure>,
    tables: &[Arc<Table>],
) -> Decision<Catalog> {
    let catalog = draft.catalog;
    let has_discovery = catalog.spec.discovery.is_some();
    let discovered = &results.discovered;
    let count = discovered.len();
    let readable = discovered.iter().filter(|line| line.found.is_ok()).count();

    let mut actions = Vec::new();
    if results.listing_failure.is_none() {
        let survey = results.job.name_any();
        let tables = discovery::missing_tables(catalog, tables, discovered, &survey);
        if !tables.is_empty() {
            actions.push(Action::UpdateMissingTables { survey, tables });
        }
        draft.status.discovered_tables = has_discovery.then_some(count as i64);
    }

    let condition_state = if let Some(failure) = results.listing_failure {
        let message = format!(
            "The listing is incomplete, so no Table was removed. {}",
            failure.message
        );
        ConditionState::no(failure.reason, message)
    } else if let Some(failure) = rejection {
        failure.into()
    } else {
        let tables = counted(count, "table");
        let message = format!("Found {tables}, of which {readable} can be read.");
        ConditionState::yes(Reason::Surveyed, message)
    };
    if has_discovery {
        draft.set_condition(DISCOVERED, &condition_state);
    }
    draft.set_ready(&results.ready);
    draft.status.last_success_time = Some(draft.now.clone());
    let outcome = if results.needs_retry || condition_state.holds != Some(true) || readable < count
    {
        SurveyOutcome::NeedsRetry
    } else {
        SurveyOutcome::Clean
    };
    record_last_survey(&mut draft, &results.job, outcome);
    draft.finish(Duration::ZERO).preceded_by(actions)
}

enum SurveyOutcome {
    /// The next survey follows after `surveyInterval`.
    Clean,
    /// The next survey follows sooner, with exponential backoff.
    NeedsRetry,
}

/// Marks the Job as read. The next reconcile then deletes it.
fn record_last_survey(draft: &mut Draft<'_>, job: &Job, outcome: SurveyOutcome) {
    let last = draft.status.last_survey.as_ref();
    let earlier_failures = last.map_or(0, |last| last.consecutive_failures);
    let inputs = job.annotations().get(INPUTS_ANNOTATION);
    draft.status.last_survey = Some(SurveyRecord {
        job_name: job.name_any(),
        start_time: job.creation_timestamp(),
        completion_time: draft.now.clone(),
        inputs: inputs.cloned().unwrap_or_default(),
        consecutive_failures: match outcome {
            SurveyOutcome::Clean => 0,
            SurveyOutcome::NeedsRetry => earlier_failures.saturating_add(1),
        },
    });
}
