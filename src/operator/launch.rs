//! Creates the Job of a run or a survey.

use std::time::Duration;

use http::StatusCode;
use kube::ResourceExt;
use kube::api::PostParams;
use serde::Serialize;

use super::cache::wait_for_cache;
use super::context::Context;
use super::diagnosis;
use super::job::{self, JobRequest};
use super::managed::Managed;
use super::mirror::Watched;
use crate::api::properties::inline;
use crate::api::protocol::Work;
use crate::api::{CatalogSpec, Failure, validate};

/// How often a Job is polled until its pod runs. Only Events explain why a pod does not start, and
/// the operator does not watch them.
pub const STARTING_POLL: Duration = Duration::from_secs(3);

/// The result of trying to create an object.
pub enum Creation {
    /// This attempt or an earlier one created it.
    Exists,
    /// A quota or an admission policy refused it. A later attempt may succeed.
    Refused(Failure),
    /// The request is invalid, and would fail again.
    Invalid(Failure),
}

/// Creates the ConfigMap with the work order, and then the Job. Every Job is created here.
pub async fn launch(
    context: &Context,
    owner: &impl Managed,
    request: JobRequest<'_>,
) -> kube::Result<Creation> {
    if let Err(failure) = check_request(&request) {
        return Ok(Creation::Invalid(failure));
    }
    let is_paused = context.cache.is_paused(owner);
    let (config_map, job) = job::build(owner, request, &context.worker_defaults, is_paused)
        .map_err(kube::Error::SerdeError)?;
    let creation = match create(context, &config_map).await? {
        Creation::Exists => create(context, &job).await?,
        not_created => not_created,
    };
    if matches!(creation, Creation::Exists) {
        wait_for_cache(|| context.cache.jobs.get(&job, &job.name_any()).is_some()).await;
    }
    Ok(creation)
}

/// Fails if the Catalog is invalid. On a cluster, credentials in its spec also make it invalid.
pub fn check_catalog(spec: &CatalogSpec) -> Result<(), Failure> {
    inline::check_catalog(spec)?;
    validate::catalog(spec).into_result()
}

/// Fails if the work order could contain credentials, because it is stored in a ConfigMap.
fn check_request(request: &JobRequest<'_>) -> Result<(), Failure> {
    let check = |subject: &str, catalog: &CatalogSpec| {
        check_catalog(catalog).map_err(|failure| {
            let message = format!("{subject} is invalid. {}", failure.message);
            Failure::new(failure.reason, message)
        })
    };
    check("The Table's Catalog", request.catalog)?;
    let Work::Run(run) = &request.work else {
        return Ok(());
    };
    for (name, target) in &run.targets {
        check(&format!("The Catalog {name}"), target)?;
    }
    inline::check_locations("Table", &run.table)?;
    inline::check_locations("MaintenanceRun", &run.spec)
}

async fn create<K: Watched + Serialize>(context: &Context, object: &K) -> kube::Result<Creation> {
    let api = context.api::<K>(object);
    let response = match api.create(&PostParams::default(), object).await {
        Ok(_) => return Ok(Creation::Exists),
        Err(kube::Error::Api(response)) => response,
        Err(error) => return Err(error),
    };
    let invalid = [
        StatusCode::BAD_REQUEST,
        StatusCode::PAYLOAD_TOO_LARGE,
        StatusCode::UNPROCESSABLE_ENTITY,
    ];
    if response.is_already_exists() {
        Ok(Creation::Exists)
    } else if response.is_forbidden() {
        Ok(Creation::Refused(diagnosis::explain_rejection(
            &response.message,
        )))
    } else if invalid.iter().any(|code| code.as_u16() == response.code) {
        Ok(Creation::Invalid(diagnosis::explain_rejection(
            &response.message,
        )))
    } else {
        Err(kube::Error::Api(response))
    }
}
