//! Creates a worker's Job, and finds out how it is doing.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{ListParams, PostParams};
use kube::runtime::events::EventType;
use kube::{Resource, ResourceExt};
use serde::Serialize;

use super::cache::{beside, catch_up, is_owned_by, named};
use super::context::{Context, Managed};
use super::diagnosis::{self, WorkerState};
use super::job::{self, JobRequest};
use super::mirror::Watched;
use crate::api::properties::inline;
use crate::api::protocol::Work;
use crate::api::{CatalogSpec, Failure, MaintenanceRun, condition, validate};

/// No watch tells of the Events that explain a pod which does not come, so a starting one is polled.
pub const STARTING_POLL: Duration = Duration::from_secs(3);
/// Before this, a kubelet's warning is usually about its own cache, and passes.
const KUBELET_PATIENCE_SECONDS: i64 = 15;

pub enum Creation {
    /// Now, or by an earlier attempt.
    Exists,
    /// By a quota or a policy, which may change.
    Refused(Failure),
    Invalid(Failure),
}

pub async fn create<K: Watched + Serialize>(
    context: &Context,
    object: &K,
) -> kube::Result<Creation> {
    match context
        .api::<K>(object)
        .create(&PostParams::default(), object)
        .await
    {
        Ok(_) => Ok(Creation::Exists),
        Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(Creation::Exists),
        Err(kube::Error::Api(status)) if status.is_forbidden() => {
            Ok(Creation::Refused(diagnosis::rejection(&status.message)))
        }
        Err(kube::Error::Api(status)) if matches!(status.code, 400 | 413 | 422) => {
            Ok(Creation::Invalid(diagnosis::rejection(&status.message)))
        }
        Err(error) => Err(error),
    }
}

/// One that exists already is fine: its name says that it is the same.
pub async fn create_run(
    context: &Context,
    owner: &impl Managed,
    run: &MaintenanceRun,
) -> kube::Result<()> {
    match context
        .api::<MaintenanceRun>(run)
        .create(&PostParams::default(), run)
        .await
    {
        Ok(_) => {}
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        Err(error) => {
            context
                .announce(
                    owner,
                    EventType::Warning,
                    "RunNotCreated",
                    &format!("{}: {error}", run.name_any()),
                )
                .await;
            return Err(error);
        }
    }
    catch_up(|| named(&context.cache.runs, run, &run.name_any()).is_some()).await;
    Ok(())
}

/// Fails if a Catalog is invalid on a cluster, where it also may not hold credentials.
pub fn check_catalog(spec: &CatalogSpec) -> Result<(), Failure> {
    inline::check_catalog(spec)?;
    validate::catalog(spec).into_result()
}

/// Fails if the work order, which goes into a ConfigMap, could hold credentials.
fn check_request(request: &JobRequest<'_>) -> Result<(), Failure> {
    let about = |name: &str, failure: Failure| {
        Failure::new(
            failure.reason,
            format!("{name} is invalid. {}", failure.message),
        )
    };
    check_catalog(request.catalog).map_err(|failure| about("The Table's Catalog", failure))?;
    let Work::Run(run) = &request.work else {
        return Ok(());
    };
    for (name, target) in &run.targets {
        check_catalog(target).map_err(|failure| about(&format!("The Catalog {name}"), failure))?;
    }
    inline::check_locations("Table", &run.table)?;
    inline::check_locations("MaintenanceRun", &run.spec)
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
    let (order, job) = job::build(owner, request, &context.worker, context.cache.is_paused())
        .map_err(kube::Error::SerdeError)?;
    let creation = match create(context, &order).await? {
        Creation::Exists => create(context, &job).await?,
        refused => refused,
    };
    if matches!(creation, Creation::Exists) {
        catch_up(|| named(&context.cache.jobs, &job, &job.name_any()).is_some()).await;
    }
    Ok(creation)
}

/// Absence is confirmed with the API server, since the cache lags and holds no run's finished Job.
pub async fn find_job(
    context: &Context,
    owner: &impl Resource,
    name: &str,
) -> kube::Result<Option<Arc<Job>>> {
    let job = match named(&context.cache.jobs, owner, name) {
        None => context.api::<Job>(owner).get_opt(name).await?.map(Arc::new),
        cached => cached,
    };
    Ok(job.filter(|job| is_owned_by(job.as_ref(), owner)))
}

pub fn cached_pod(context: &Context, job: &Job) -> Option<Arc<Pod>> {
    beside(&context.cache.pods, job, |pod| is_owned_by(pod, job))
        .into_iter()
        .min_by_key(|pod| pod.creation_timestamp())
}

pub fn age_seconds(object: &impl Resource) -> i64 {
    object
        .meta()
        .creation_timestamp
        .as_ref()
        .map_or(0, |created| {
            condition::now().0.as_second() - created.0.as_second()
        })
}

/// The cache holds no finished pod, and its two watches are not in step. A summary must not be lost to either.
pub async fn find_pod(context: &Context, job: &Job) -> kube::Result<Option<Arc<Pod>>> {
    let is_current =
        |pod: &Arc<Pod>| diagnosis::job_ending(job).is_none() || diagnosis::worker_has_ended(pod);
    if let Some(pod) = cached_pod(context, job).filter(is_current) {
        return Ok(Some(pod));
    }
    Ok(pods_of(context, job)
        .await?
        .into_iter()
        .next()
        .map(Arc::new))
}

pub async fn pods_of(context: &Context, job: &Job) -> kube::Result<Vec<Pod>> {
    let of_job =
        ListParams::default().labels(&format!("batch.kubernetes.io/job-name={}", job.name_any()));
    Ok(context
        .api::<Pod>(job)
        .list(&of_job)
        .await?
        .into_iter()
        .filter(|pod| is_owned_by(pod, job))
        .collect())
}

pub async fn observe(
    context: &Context,
    job: &Job,
) -> kube::Result<(WorkerState, Option<Arc<Pod>>)> {
    let pod = find_pod(context, job).await?;
    Ok((explain(context, job, pod.as_deref()).await?, pod))
}

/// Asks the Events why a worker has not started.
pub async fn explain(context: &Context, job: &Job, pod: Option<&Pod>) -> kube::Result<WorkerState> {
    let state = diagnosis::diagnose(job, pod);
    if state != WorkerState::Starting {
        return Ok(state);
    }
    let trouble = match pod {
        None if age_seconds(job) > 1 => latest_warning(context, job)
            .await?
            .map(|message| diagnosis::rejection(&message)),
        Some(pod) if age_seconds(pod) > KUBELET_PATIENCE_SECONDS => latest_warning(context, pod)
            .await?
            .map(|message| diagnosis::start_trouble(&message)),
        _ => None,
    };
    Ok(trouble.map_or(state, WorkerState::Blocked))
}

async fn latest_warning(context: &Context, object: &impl Resource) -> kube::Result<Option<String>> {
    let uid = object.meta().uid.as_deref().unwrap_or_default();
    let about = ListParams::default().fields(&format!(
        "involvedObject.uid={uid},type=Warning,reason!=FailedScheduling"
    ));
    let events = context.api::<Event>(object).list(&about).await?;
    Ok(events
        .into_iter()
        .max_by_key(|event| event.last_timestamp.clone())
        .and_then(|event| event.message))
}
