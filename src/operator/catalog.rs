//! A Catalog runs survey Jobs, one at a time, which give it and its Tables their `Ready`.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube::api::LogParams;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;

use super::cache::{beside, is_owned_by, named, rest};
use super::context::Context;
use super::diagnosis::WorkerState;
use super::discovery::Discoverer;
use super::job::{self, JobRequest, WORKER_CONTAINER};
use super::launch::{self, Creation, STARTING_POLL};
use super::ownership;
use super::table::{CONCURRENT_WRITES, record_survey};
use crate::api::condition::{self, DISCOVERED, OWNERSHIP_CHECKED, READY, Verdict};
use crate::api::properties::inline;
use crate::api::protocol::{
    self, Findings, SurveyOrder, SurveyTarget, SurveyedTable, TableVersion, Work,
};
use crate::api::{
    Catalog, CatalogStatus, Failure, Reason, SurveyRecord, Table, known_properties, names, validate,
};
use crate::common::digest;

/// The worker starts no claim after 5 minutes, which leaves it time to finish.
const SURVEY_TIMEOUT: Duration = Duration::from_mins(20);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const INPUTS_ANNOTATION: &str = "lakewarden.io/survey-inputs";
const GENERATION_ANNOTATION: &str = "lakewarden.io/catalog-generation";

/// One pass over one Catalog.
struct Survey<'a> {
    catalog: &'a Catalog,
    context: &'a Context,
    status: CatalogStatus,
}

pub async fn reconcile(catalog: Arc<Catalog>, context: Arc<Context>) -> kube::Result<Action> {
    let (catalog, context) = (catalog.as_ref(), context.as_ref());
    let mut survey = Survey {
        catalog,
        context,
        status: catalog.status.clone().unwrap_or_default(),
    };
    let is_new = survey.status.observed_generation != catalog.metadata.generation;
    if is_new {
        survey.set_ready(&Verdict::unknown(
            Reason::SurveyPending,
            "Waiting for a survey of this generation.",
        ));
        survey
            .status
            .conditions
            .retain(|condition| condition.type_ != DISCOVERED);
    }
    Discoverer { catalog, context }.remove_twins().await?;

    let mut current = None;
    for job in beside(&context.cache.jobs, catalog, |job| {
        is_owned_by(job, catalog)
    }) {
        let was_read = survey
            .status
            .last_survey
            .as_ref()
            .is_some_and(|last| last.job_name == job.name_any());
        if was_read || job.annotations().get(GENERATION_ANNOTATION) != Some(&survey.generation()) {
            if let Some(order) = job::order_name(&job) {
                context.delete::<ConfigMap>(catalog, order).await?;
            }
            context.delete::<Job>(catalog, &job.name_any()).await?;
        } else {
            current = Some(job);
        }
    }
    let validity = launch::check_catalog(&catalog.spec)
        .and_then(|()| validate::removed_nulls(catalog).into_result());
    let wait = match (validity, current) {
        (Err(invalid), _) => {
            survey.fail(invalid).await?;
            catalog.spec.survey_interval().max(FIRST_RETRY)
        }
        (Ok(()), Some(job)) => survey.follow(&job).await?,
        (Ok(()), None) => survey.start_if_due().await?,
    };
    context.write_status(catalog, survey.status).await?;
    let unknown: Vec<String> = catalog
        .spec
        .properties
        .keys()
        .filter_map(|key| known_properties::warning(key))
        .take(8)
        .collect();
    if is_new && !unknown.is_empty() {
        context
            .announce(
                catalog,
                EventType::Warning,
                "UnknownProperty",
                &unknown.join(" "),
            )
            .await;
    }
    rest(context.cache.tables_of(catalog).len()).await;
    Ok(Action::requeue(wait))
}

fn version_of(table: &Table) -> TableVersion {
    TableVersion {
        name: table.name_any(),
        uid: table.uid(),
        generation: table.metadata.generation,
    }
}

impl Survey<'_> {
    fn generation(&self) -> String {
        self.catalog
            .metadata
            .generation
            .unwrap_or_default()
            .to_string()
    }

    fn set_ready(&mut self, verdict: &Verdict) {
        condition::set_summary(
            &mut self.status.conditions,
            READY,
            verdict,
            self.catalog.metadata.generation,
        );
    }

    /// Runs that delete wait while this condition is unknown, and show its reason.
    fn set_claims_pending(&mut self, reason: Reason, message: &str) {
        let verdict = Verdict::unknown(reason, message);
        condition::set(
            &mut self.status.conditions,
            OWNERSHIP_CHECKED,
            &verdict,
            self.catalog.metadata.generation,
        );
    }

    /// Returns true if a run waits for fresh claims, or if the last survey left tables for the next one.
    fn is_wanted_now(&self, last: &SurveyRecord) -> bool {
        let is_unfinished = self
            .status
            .ownership
            .as_ref()
            .is_some_and(|found| found.resume_at.is_some());
        (is_unfinished && last.consecutive_failures == 0)
            || condition::find(&self.status.conditions, OWNERSHIP_CHECKED).is_none()
            || self
                .context
                .survey_requests
                .is_outstanding(self.catalog, &last.completion_time)
    }

    async fn start_if_due(&mut self) -> kube::Result<Duration> {
        let (catalog, context) = (self.catalog, self.context);
        let targets: Vec<SurveyTarget> = (context.cache.tables_of(catalog).iter())
            .filter(|table| !is_owned_by(table.as_ref(), catalog))
            .filter(|table| inline::check_locations("Table", &table.spec).is_ok())
            .map(|table| SurveyTarget {
                table: version_of(table),
                spec: table.spec.clone(),
            })
            .collect();
        let tables = serde_json::to_string(&targets).map_err(kube::Error::SerdeError)?;
        let request = catalog
            .annotations()
            .get(names::REQUESTED_AT_ANNOTATION)
            .map_or("", String::as_str);
        let inputs =
            digest::sha256_of_parts(&[&self.generation(), request, &tables])[..16].to_owned();

        let last = self.status.last_survey.clone();
        let last = last.as_ref();
        let was_checked = condition::holds(&self.status.conditions, OWNERSHIP_CHECKED).is_some();
        if was_checked && last.is_some_and(|last| last.inputs != inputs) {
            self.set_claims_pending(
                Reason::SurveyPending,
                "The Catalog or its Tables have changed since the last survey.",
            );
        }
        if let Some(last) = last.filter(|last| last.inputs == inputs && !self.is_wanted_now(last)) {
            let interval = catalog.spec.survey_interval();
            let pause = match last.consecutive_failures {
                ..=0 => interval,
                failures => (FIRST_RETRY * (1 << (failures - 1).min(20))).min(interval),
            };
            let left = (last.completion_time.0 + pause).duration_since(condition::now().0);
            if left.is_positive() {
                return Ok(left.unsigned_abs().min(Duration::from_hours(1)));
            }
        }

        let (uid, previous) = (
            catalog.uid().unwrap_or_default(),
            last.map_or("", |last| &last.job_name),
        );
        let name = names::hashed(
            &format!("{}-survey", catalog.name_any()),
            &[&uid, &inputs, previous],
        );
        let request = JobRequest {
            name: name.clone(),
            labels: [(
                names::CATALOG_LABEL.to_owned(),
                names::label_value(&catalog.name_any()),
            )]
            .into(),
            annotations: [
                (INPUTS_ANNOTATION.to_owned(), inputs),
                (GENERATION_ANNOTATION.to_owned(), self.generation()),
            ]
            .into(),
            catalog: &catalog.spec,
            work: Work::Survey(SurveyOrder {
                targets,
                claims: ownership::survey_start(catalog, context),
            }),
            resources: None,
            timeout: SURVEY_TIMEOUT,
        };
        let Some(_turn) = context.gate.admit_survey(catalog).await else {
            return Ok(STARTING_POLL);
        };
        context.gate.pace().await;
        match launch::launch(context, catalog, request).await? {
            Creation::Exists => return Ok(STARTING_POLL),
            Creation::Refused(trouble) => self.note_trouble(trouble).await?,
            Creation::Invalid(failure) => self.fail(failure).await?,
        }
        Ok(FIRST_RETRY * 3)
    }

    /// A busy cluster does not make a healthy Catalog unready; a mistake in its spec does at once.
    async fn note_trouble(&mut self, trouble: Failure) -> kube::Result<()> {
        if matches!(trouble.reason, Reason::SecretNotFound | Reason::PodRejected) {
            return self.fail(trouble).await;
        }
        self.set_claims_pending(trouble.reason, &trouble.message);
        if condition::holds(&self.status.conditions, READY).is_none() {
            self.set_ready(&Verdict::unknown(trouble.reason, trouble.message));
        }
        Ok(())
    }

    async fn fail(&mut self, failure: Failure) -> kube::Result<()> {
        ownership::record_failure(self.catalog, self.context, &mut self.status, &failure).await?;
        self.set_ready(&failure.into());
        Ok(())
    }

    async fn follow(&mut self, job: &Job) -> kube::Result<Duration> {
        let is_late = launch::age_seconds(job) >= SURVEY_TIMEOUT.as_secs().cast_signed();
        let (state, pod) = launch::observe(self.context, job).await?;
        let found = match state {
            WorkerState::Ended(summary) => match (summary.failure, pod) {
                (Some(failure), _) => Err(failure),
                (None, pod) => Ok(self.read_log(pod.as_deref()).await),
            },
            WorkerState::Died(failure) => Err(failure),
            WorkerState::SucceededUnread => Ok(Err("its pod is gone".to_owned())),
            WorkerState::Blocked(trouble) if is_late => Err(trouble),
            _ if is_late => Err(Failure::new(
                Reason::TimedOut,
                "The survey took over 20 minutes. Is the catalog slow?",
            )),
            WorkerState::Blocked(trouble) => {
                self.note_trouble(trouble).await?;
                return Ok(STARTING_POLL);
            }
            WorkerState::Starting | WorkerState::Running => return Ok(STARTING_POLL),
        };

        let is_well = match found {
            Ok(Ok(mut findings)) => {
                let readable = findings
                    .declared
                    .iter()
                    .filter(|table| table.found.is_ok())
                    .count();
                let declared = findings.declared.len();
                let message = format!(
                    "The catalog answers, and {readable} of its {declared} declared Tables can be read."
                );
                // Tables blame an unready Catalog, and would overwrite their results while it still reads so.
                if condition::holds(&self.status.conditions, READY) == Some(false) {
                    self.set_ready(&Verdict::yes(Reason::Surveyed, message));
                    return Ok(Duration::ZERO);
                }
                let updates = std::mem::take(&mut findings.claims);
                let are_claims_well = match &findings.claims_end {
                    Some(end) => {
                        ownership::record_survey(
                            self.catalog,
                            self.context,
                            &mut self.status,
                            updates,
                            end,
                        )
                        .await?
                    }
                    None => false,
                };
                let reports = stream::iter(0..declared)
                    .map(|index| self.update_table(&findings.declared[index]));
                reports
                    .buffer_unordered(CONCURRENT_WRITES)
                    .try_collect::<()>()
                    .await?;
                let is_well = self.discover(findings, &job.name_any()).await?
                    && readable == declared
                    && are_claims_well;
                self.set_ready(&Verdict::yes(Reason::Surveyed, message));
                self.status.last_success_time = Some(condition::now());
                is_well
            }
            Ok(Err(problem)) => {
                let note = format!(
                    "The survey's log could not be used, so nothing was changed: {problem}."
                );
                self.context
                    .announce(
                        self.catalog,
                        EventType::Warning,
                        "SurveyLogUnreadable",
                        &note,
                    )
                    .await;
                self.set_claims_pending(Reason::SurveyPending, &note);
                false
            }
            Err(failure) if failure.reason == Reason::Interrupted => {
                self.set_claims_pending(Reason::SurveyPending, &failure.message);
                false
            }
            Err(failure) => {
                self.fail(failure).await?;
                false
            }
        };
        let failures = self
            .status
            .last_survey
            .as_ref()
            .map_or(0, |last| last.consecutive_failures);
        self.status.last_survey = Some(SurveyRecord {
            job_name: job.name_any(),
            completion_time: condition::now(),
            inputs: job
                .annotations()
                .get(INPUTS_ANNOTATION)
                .cloned()
                .unwrap_or_default(),
            consecutive_failures: if is_well {
                0
            } else {
                failures.saturating_add(1)
            },
        });
        Ok(Duration::ZERO)
    }

    async fn read_log(&self, pod: Option<&Pod>) -> Result<Findings, String> {
        let name = pod.map(Pod::name_any).unwrap_or_default();
        let of_worker = LogParams {
            container: Some(WORKER_CONTAINER.to_owned()),
            ..Default::default()
        };
        let log = self
            .context
            .api::<Pod>(self.catalog)
            .logs(&name, &of_worker)
            .await
            .map_err(|error| error.to_string())?;
        protocol::read_survey(&log).ok_or_else(|| "its lines do not add up".to_owned())
    }

    async fn update_table(&self, line: &SurveyedTable) -> kube::Result<()> {
        match named(&self.context.cache.tables, self.catalog, &line.table.name) {
            Some(table) if version_of(&table) == line.table => {
                record_survey(self.context, &table, &line.found).await
            }
            // A Table that has changed since is in the next survey.
            _ => Ok(()),
        }
    }

    /// Says whether all went well. Without `discovery` the listing is whole and empty, so earlier Tables go.
    async fn discover(&mut self, findings: Findings, survey: &str) -> kube::Result<bool> {
        let (
            Findings {
                discovered, gap, ..
            },
            catalog,
        ) = (findings, self.catalog);
        let discoverer = Discoverer {
            catalog,
            context: self.context,
        };
        let refusal = discoverer.take_in(&discovered).await?;
        if gap.is_none() {
            discoverer.let_go(&discovered, survey).await?;
            self.status.discovered_tables = catalog
                .spec
                .discovery
                .as_ref()
                .map(|_| discovered.len() as i64);
        }
        let (count, readable) = (
            discovered.len(),
            discovered.iter().filter(|line| line.found.is_ok()).count(),
        );
        let verdict = match (gap, refusal) {
            (Some(gap), _) => Verdict::no(
                gap.reason,
                format!(
                    "The listing is not whole, so no Table was removed. {}",
                    gap.message
                ),
            ),
            (None, Some(refusal)) => refusal.into(),
            (None, None) => Verdict::yes(
                Reason::Surveyed,
                format!("Found {count} tables, of which {readable} can be read."),
            ),
        };
        if catalog.spec.discovery.is_some() {
            condition::set(
                &mut self.status.conditions,
                DISCOVERED,
                &verdict,
                catalog.metadata.generation,
            );
        }
        Ok(verdict.holds == Some(true) && readable == count)
    }
}
