//! Makes the observations for a Catalog's decisions.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::LogParams;

use super::schedule::PlannedSurvey;
use super::{Observed, Step, apply, claims};
use crate::api::ownership::SurveyStart;
use crate::api::protocol::{self, SurveyOutput};
use crate::api::{Catalog, Failure, Reason};
use crate::common::{Error, ErrorKind};
use crate::operator::context::Context;
use crate::operator::job::WORKER_CONTAINER;
use crate::operator::{launch, workers};

pub async fn observe(catalog: &Catalog, step: Step, context: &Context) -> kube::Result<Observed> {
    let cache = &context.cache;
    Ok(match step {
        Step::ListTablesAndJobs => Observed::TablesAndJobs {
            tables: cache.tables_of(catalog),
            jobs: cache.jobs_of(catalog),
        },
        Step::ScheduleSurvey => {
            let status = catalog.status.as_ref();
            let last_survey = status.and_then(|status| status.last_survey.as_ref());
            let requests = &context.survey_requests;
            Observed::SurveyInputs {
                tables: cache.tables_of(catalog),
                is_requested: last_survey
                    .is_some_and(|last| requests.is_outstanding(catalog, &last.completion_time)),
            }
        }
        Step::LaunchSurvey(survey) => launch_survey(catalog, survey, context).await?,
        Step::CheckWorker(job) => {
            let pod = workers::find_pod(context, &job).await?;
            let state = workers::read_state(context, &job, pod.as_deref()).await?;
            Observed::Worker { job, pod, state }
        }
        Step::ReadLog { job, pod } => {
            let findings = read_log(catalog, pod.as_deref(), context).await;
            Observed::Log {
                job,
                findings,
                claim_sets: cache.claim_sets_of(catalog),
            }
        }
        Step::CreateDiscoveredTables(results) => {
            let rejection =
                apply::create_discovered_tables(catalog, &results.discovered, context).await?;
            Observed::TablesCreated {
                results,
                rejection,
                tables: cache.tables_of(catalog),
            }
        }
        Step::RecordFailure(failed) => Observed::Claims {
            failed,
            claim_sets: cache.claim_sets_of(catalog),
            tables: cache.tables_of(catalog),
        },
    })
}

async fn launch_survey(
    catalog: &Catalog,
    survey: PlannedSurvey,
    context: &Context,
) -> kube::Result<Observed> {
    // The start is computed first, so that the lock that all Catalogs share is held only briefly.
    let status = catalog.status.as_ref();
    let resume_at = status.and_then(|status| status.ownership.as_ref()?.resume_at.clone());
    let sets = context.cache.claim_sets_of(catalog);
    let start = SurveyStart::after(claims::claims_in(&sets), resume_at);
    let request = survey.into_job_request(catalog, start);

    let Some(_guard) = context.gate.admit_survey(catalog).await else {
        return Ok(Observed::NoFreeSlot);
    };
    context.gate.wait_for_start_rate().await;
    let creation = launch::launch(context, catalog, request).await?;
    Ok(Observed::Launched(creation))
}

async fn read_log(
    catalog: &Catalog,
    pod: Option<&Pod>,
    context: &Context,
) -> Result<SurveyOutput, Failure> {
    let name = pod.map(Pod::name_any).unwrap_or_default();
    let parameters = LogParams {
        container: Some(WORKER_CONTAINER.to_owned()),
        ..Default::default()
    };
    let log = context.api::<Pod>(catalog).logs(&name, &parameters).await;
    let log = log.map_err(|source| {
        Error::new(ErrorKind::ReadFailed, "The API server did not return it.")
            .with_source(source)
            .to_failure([])
    })?;
    protocol::read_survey(&log)
        .ok_or_else(|| Failure::new(Reason::ReadFailed, "Some of its lines are missing."))
}
