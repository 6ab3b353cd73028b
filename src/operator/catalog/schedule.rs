//! Decides which of a Catalog's Jobs is its current survey, and when the next survey starts.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::draft::Draft;
use super::{Action, Step, discovery};
use crate::api::condition::{self, ConditionState, DISCOVERED, HEALTHY, OWNERSHIP_CHECKED};
use crate::api::health::measurement_id;
use crate::api::ownership::SurveyStart;
use crate::api::properties::inline;
use crate::api::protocol::{SurveyOrder, SurveyTarget, TableGeneration, Work};
use crate::api::{Catalog, Reason, SurveyRecord, Table, names, validate};
use crate::common::digest;
use crate::operator::job::JobRequest;
use crate::operator::launch::{self, Creation, STARTING_POLL};
use crate::operator::managed::Managed;
use crate::operator::reconciler::Decision;
use crate::operator::resources::is_owned_by;

/// The worker starts computing no further claim after 5 minutes, so it has ample time to finish.
pub const SURVEY_TIMEOUT: Duration = Duration::from_mins(20);
pub const INPUTS_ANNOTATION: &str = "lakewarden.io/survey-inputs";
pub const GENERATION_ANNOTATION: &str = "lakewarden.io/catalog-generation";

const INPUTS_HASH_DIGITS: usize = 16;
/// The delay after the first failed survey. It doubles with each further failure.
const FIRST_RETRY: Duration = Duration::from_secs(10);
const MAX_DOUBLINGS: i32 = 20;
const RETRY_AFTER_REJECTION: Duration = Duration::from_secs(30);
const MAX_SLEEP: Duration = Duration::from_hours(1);

/// A survey that is due.
#[derive(Debug)]
pub struct PlannedSurvey {
    job_name: String,
    /// The hash of everything whose change requires a new survey.
    inputs: String,
    targets: Vec<SurveyTarget>,
    measured: BTreeSet<String>,
}

impl PlannedSurvey {
    pub fn into_job_request(self, catalog: &Catalog, claims: SurveyStart) -> JobRequest<'_> {
        let label = names::label_value(&catalog.name_any());
        let annotations = [
            (INPUTS_ANNOTATION.to_owned(), self.inputs),
            (GENERATION_ANNOTATION.to_owned(), generation_text(catalog)),
        ];
        JobRequest {
            name: self.job_name,
            labels: [(names::CATALOG_LABEL.to_owned(), label)].into(),
            annotations: annotations.into(),
            catalog: &catalog.spec,
            work: Work::Survey(SurveyOrder {
                targets: self.targets,
                claims,
                measured: self.measured,
            }),
            resources: None,
            timeout: SURVEY_TIMEOUT,
        }
    }
}

fn generation_text(catalog: &Catalog) -> String {
    catalog.metadata.generation.unwrap_or_default().to_string()
}

pub fn version_of(table: &Table) -> TableGeneration {
    TableGeneration {
        name: table.name_any(),
        uid: table.uid(),
        generation: table.metadata.generation,
    }
}

/// Deletes duplicate Tables and obsolete Jobs, and then continues with the current or next survey.
pub fn decide_on_jobs(
    mut draft: Draft<'_>,
    tables: &[Arc<Table>],
    jobs: Vec<Arc<Job>>,
) -> Decision<Catalog> {
    let catalog = draft.catalog;
    if draft.is_new_generation() {
        let message = "Waiting for a survey of this generation.";
        draft.set_ready(&ConditionState::unknown(Reason::SurveyPending, message));
        let conditions = &mut draft.status.conditions;
        conditions.retain(|condition| condition.type_ != DISCOVERED);
    }

    let duplicates = discovery::duplicates(catalog, tables).into_iter();
    let mut deletions: Vec<Action> = duplicates.map(Action::DeleteTable).collect();
    let generation = generation_text(catalog);
    let mut current_job = None;
    for job in jobs {
        let last_survey = draft.status.last_survey.as_ref();
        let was_read = last_survey.is_some_and(|last| last.job_name == job.name_any());
        let is_outdated = job.annotations().get(GENERATION_ANNOTATION) != Some(&generation);
        if was_read || is_outdated {
            deletions.push(Action::DeleteJob(job));
        } else {
            current_job = Some(job);
        }
    }

    let validity = launch::check_catalog(&catalog.spec)
        .and_then(|()| validate::removed_nulls(catalog).into_result());
    let decision = match (validity, current_job) {
        (Err(failure), _) => draft.fail(failure, catalog.spec.survey_interval().max(FIRST_RETRY)),
        (Ok(()), Some(job)) => draft.continue_with(Step::CheckWorker(job)),
        (Ok(()), None) => draft.continue_with(Step::ScheduleSurvey),
    };
    decision.preceded_by(deletions)
}

pub fn decide_on_next_survey(
    mut draft: Draft<'_>,
    tables: &[Arc<Table>],
    is_requested: bool,
) -> Decision<Catalog> {
    let catalog = draft.catalog;
    let targets = survey_targets(catalog, tables);
    let inputs = hash_inputs(catalog, &targets);
    let last = draft.status.last_survey.clone();
    if let Some(last) = &last {
        if last.inputs != inputs {
            if condition::holds(&draft.status.conditions, OWNERSHIP_CHECKED).is_some() {
                let message = "The Catalog or its Tables have changed since the last survey.";
                draft.set_claims_pending(Reason::SurveyPending, message);
            }
        } else if !is_requested && !are_claims_incomplete(&draft, last) {
            let due = last.completion_time.0 + delay_after(catalog, last);
            let remaining = due.duration_since(draft.now.0);
            if remaining.is_positive() {
                return draft.finish(remaining.unsigned_abs().min(MAX_SLEEP));
            }
        }
    }

    let has_new_inputs = last.as_ref().is_none_or(|last| last.inputs != inputs);
    let measured = tables
        .iter()
        .filter_map(|table| current_measurement(catalog, table, has_new_inputs));
    // The name depends on the previous survey, so creating the Job again finds the first one.
    let uid = catalog.uid().unwrap_or_default();
    let previous_job = last.map(|last| last.job_name).unwrap_or_default();
    let stem = format!("{}-survey", catalog.name_any());
    draft.continue_with(Step::LaunchSurvey(PlannedSurvey {
        job_name: names::with_hash_suffix(&stem, &[&uid, &inputs, &previous_job]),
        inputs,
        targets,
        measured: measured.collect(),
    }))
}

/// Returns the id of the Table's figures, unless they must be measured again even if the table has
/// not changed. An edit of the Catalog may have removed the cause of an unknown health.
fn current_measurement(catalog: &Catalog, table: &Table, has_new_inputs: bool) -> Option<String> {
    let healthy = condition::find(table.conditions(), HEALTHY)?;
    if healthy.observed_generation != table.metadata.generation
        || (healthy.status == "Unknown" && has_new_inputs)
    {
        return None;
    }
    let name = if is_owned_by(table, catalog) {
        table.spec.identifier.as_ref()?
    } else {
        table.metadata.name.as_ref()?
    };
    Some(measurement_id(name, &table.health()?.measured_hash))
}

/// Returns the declared Tables. A Table with credentials in its location is left out, because the
/// work order is stored in a ConfigMap.
pub fn declared_tables<'a>(
    catalog: &'a Catalog,
    tables: &'a [Arc<Table>],
) -> impl Iterator<Item = &'a Table> {
    tables
        .iter()
        .map(Arc::as_ref)
        .filter(move |table| !is_owned_by(*table, catalog))
        .filter(|table| inline::check_locations("Table", &table.spec).is_ok())
}

/// Returns the hash that `lastSurvey.inputs` has after a survey of the Catalog and these Tables.
pub fn survey_inputs(catalog: &Catalog, tables: &[Arc<Table>]) -> String {
    hash_inputs(catalog, &survey_targets(catalog, tables))
}

fn survey_targets(catalog: &Catalog, tables: &[Arc<Table>]) -> Vec<SurveyTarget> {
    declared_tables(catalog, tables)
        .map(|table| SurveyTarget {
            table: version_of(table),
            spec: table.spec.clone(),
        })
        .collect()
}

fn hash_inputs(catalog: &Catalog, targets: &[SurveyTarget]) -> String {
    let request = catalog.annotations().get(names::REQUESTED_AT_ANNOTATION);
    let request = request.map_or("", String::as_str);
    // Serializing these plain structs cannot fail.
    let targets = serde_json::to_string(targets).unwrap_or_default();
    let hash = digest::sha256_of_parts(&[&generation_text(catalog), request, &targets]);
    hash[..INPUTS_HASH_DIGITS].to_owned()
}

/// Returns true if no survey has computed claims, or if the last one ran out of time for them.
fn are_claims_incomplete(draft: &Draft<'_>, last: &SurveyRecord) -> bool {
    let ownership = draft.status.ownership.as_ref();
    let ran_out_of_time = ownership.is_some_and(|ownership| ownership.resume_at.is_some());
    (ran_out_of_time && last.consecutive_failures == 0)
        || condition::find(&draft.status.conditions, OWNERSHIP_CHECKED).is_none()
}

fn delay_after(catalog: &Catalog, last: &SurveyRecord) -> Duration {
    let interval = catalog.spec.survey_interval();
    if last.consecutive_failures <= 0 {
        return interval;
    }
    let doublings = (last.consecutive_failures - 1).min(MAX_DOUBLINGS);
    (FIRST_RETRY * (1 << doublings)).min(interval)
}

pub fn wait_for_slot(draft: Draft<'_>) -> Decision<Catalog> {
    draft.finish(STARTING_POLL)
}

pub fn decide_on_launch(draft: Draft<'_>, creation: Creation) -> Decision<Catalog> {
    match creation {
        Creation::Exists => draft.finish(STARTING_POLL),
        Creation::Refused(failure) => draft.report_blocked_survey(failure, RETRY_AFTER_REJECTION),
        Creation::Invalid(failure) => draft.fail(failure, RETRY_AFTER_REJECTION),
    }
}
