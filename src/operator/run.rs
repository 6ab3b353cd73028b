//! A MaintenanceRun waits for its Table, gets one Job, or three for a copy with shards, and ends with its worker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;

use super::cache::{beside, is_owned_by, named};
use super::context::Context;
use super::diagnosis::{self, WorkerState};
use super::job::{JobRequest, STOP_GRACE};
use super::launch::{self, Creation, STARTING_POLL};
use super::{commits, ownership, pause, shards};
use crate::api::commit::{CommitNews, CommitState};
use crate::api::condition::{self, COMMITTED, SUCCEEDED, Verdict};
use crate::api::protocol::{RunOrder, Stage, Work};
use crate::api::{
    Catalog, CatalogSpec, Failure, MaintenanceRun, MaintenanceRunStatus, Reason, Table, names,
    validate,
};

pub async fn reconcile(run: Arc<MaintenanceRun>, context: Arc<Context>) -> kube::Result<Action> {
    let (run, context) = (run.as_ref(), context.as_ref());
    if run.succeeded().is_some() {
        stop_leftovers(run, context).await?;
        return Ok(Action::await_change());
    }
    let mut status = run.status.clone().unwrap_or_default();
    let mut heard = None;
    let (verdict, _turn) = match status.start_time.clone() {
        Some(start) => (
            follow(
                run,
                context,
                &mut status,
                &mut heard,
                Time(start.0 + run.spec.timeout()),
            )
            .await?,
            None,
        ),
        None => {
            let turn = context.admission.lock().await;
            (admit(run, context, &mut status), Some(turn))
        }
    };
    if verdict.holds.is_some() {
        status.completion_time = Some(condition::now());
        let id = run.uid().unwrap_or_default();
        let is_shard = matches!(shards::stage(run), Stage::Copy { .. });
        let may_have_sent = run.spec.may_commit() && status.job_name.is_some() && !is_shard;
        let news = heard.unwrap_or_else(|| {
            Vec::from_iter(may_have_sent.then(|| CommitNews {
                id: id.clone(),
                state: CommitState::Open,
            }))
        });
        let news = shards::with_earlier_news(&status, news);
        if let Some(own) = news.iter().find(|news| news.id == id) {
            condition::set(
                &mut status.conditions,
                COMMITTED,
                &own.verdict(),
                run.metadata.generation,
            );
        }
        // Ended runs are never reconciled again, so a stale copy of one must not undo what has been settled since.
        if !context.is_fresh(run).await? {
            return Ok(Action::requeue(STARTING_POLL));
        }
        commits::hand_over(run, &news, context).await?;
    }
    condition::set_summary(
        &mut status.conditions,
        SUCCEEDED,
        &run.with_retention_note(&verdict),
        run.metadata.generation,
    );
    context
        .metrics
        .run_ended(&context.write_status(run, status).await?);
    Ok(Action::requeue(match verdict.reason {
        Reason::Running => Duration::from_secs(10),
        // The gate wakes it.
        Reason::Queued if verdict.message == context.gate.waiting_message() => {
            Duration::from_mins(5)
        }
        _ => STARTING_POLL,
    }))
}

/// The UID is part of it, so that a run applied again under the same name does not meet its predecessor's Job.
fn job_name(run: &MaintenanceRun) -> String {
    let (name, uid) = (run.name_any(), run.uid().unwrap_or_default());
    match shards::stage(run) {
        Stage::Whole | Stage::Plan => names::hashed(&name, &[&uid]),
        // The host names of its pods add an index to this.
        Stage::Copy { .. } => names::hashed(
            &format!("{}-copy", &name[..name.floor_char_boundary(40)]),
            &[&uid, "copy"],
        ),
        Stage::Publish { .. } => names::hashed(&format!("{name}-publish"), &[&uid, "publish"]),
    }
}

fn target(run: &MaintenanceRun, context: &Context) -> Result<(Arc<Table>, Arc<Catalog>), Failure> {
    let name = &run.spec.table_ref.name;
    let table = named(&context.cache.tables, run, name).ok_or_else(|| {
        Failure::new(
            Reason::TableNotFound,
            format!("There is no Table {name} in this namespace. Apply it."),
        )
    })?;
    let catalog = super::table::catalog_named(&table.spec.catalog_ref.name, &table, context)?;
    for reference in run
        .spec
        .replicas()
        .into_iter()
        .filter_map(|replica| replica.target_catalog_ref)
    {
        super::table::catalog_named(&reference.name, &table, context)?;
    }
    Ok((table, catalog))
}

/// Only a run that resolves commits is given the credentials of the replicas that other runs have written to.
fn target_catalogs(
    run: &MaintenanceRun,
    table: &Table,
    context: &Context,
) -> BTreeMap<String, CatalogSpec> {
    let references = commits::catalogs_in_reach(run, table).into_iter();
    let catalogs =
        references.filter_map(|reference| named(&context.cache.catalogs, run, &reference.name));
    catalogs
        .map(|catalog| {
            (
                catalog.name_any(),
                CatalogSpec {
                    worker: None,
                    ..catalog.spec.clone()
                },
            )
        })
        .collect()
}

/// Trouble that may pass holds the run until its time is up, and is then the reason that it failed.
fn wait_or_give_up(trouble: Failure, run: &MaintenanceRun, is_late: bool) -> Verdict {
    if !is_late {
        return Verdict::unknown(trouble.reason, trouble.message);
    }
    let timeout = humantime::format_duration(run.spec.timeout());
    let reason = if trouble.reason == Reason::Starting {
        Reason::TimedOut
    } else {
        trouble.reason
    };
    Verdict::no(
        reason,
        format!(
            "The worker did not start within the timeout of {timeout}. {}",
            trouble.message
        ),
    )
}

fn starting(run: &MaintenanceRun) -> Failure {
    Failure::new(
        Reason::Starting,
        format!("The pod of the Job {} is not running yet.", job_name(run)),
    )
}

fn admit(run: &MaintenanceRun, context: &Context, status: &mut MaintenanceRunStatus) -> Verdict {
    if let Some(verdict) = obstacle(run, context) {
        context.gate.release(run);
        return verdict;
    }
    if !context.gate.admits(run) {
        return Verdict::unknown(Reason::Queued, context.gate.waiting_message());
    }
    status.start_time = Some(condition::now());
    wait_or_give_up(starting(run), run, false)
}

/// What keeps a run from starting, the caps apart.
fn obstacle(run: &MaintenanceRun, context: &Context) -> Option<Verdict> {
    if let Err(invalid) = validate::run(&run.spec).into_result() {
        return Some(invalid.into());
    }
    let table = match target(run, context) {
        Ok((table, _)) => table,
        Err(missing) => {
            let is_late = launch::age_seconds(run) >= run.spec.timeout().as_secs().cast_signed();
            return Some(wait_or_give_up(missing, run, is_late));
        }
    };
    if let Some(other) = holder_of_table(run, context) {
        return Some(Verdict::unknown(
            Reason::Queued,
            format!("Waiting for {other}, which is ahead on this Table."),
        ));
    }
    let pending = ownership::wait_for_claims(run, &table, context).err()?;
    Some(wait_or_give_up(
        pending,
        run,
        context.claim_waits.duration_of(run) >= run.spec.timeout(),
    ))
}

/// An unfinished run that has started or is older, or the pod of a cancelled one that is still stopping.
fn holder_of_table(run: &MaintenanceRun, context: &Context) -> Option<String> {
    let table = &run.spec.table_ref.name;
    let place = |run: &MaintenanceRun| (run.is_waiting(), run.creation_timestamp(), run.name_any());
    let ahead = context
        .cache
        .runs_on(run, table)
        .into_iter()
        .filter(|other| {
            other.succeeded().is_none()
                && other.metadata.deletion_timestamp.is_none()
                && place(other) < place(run)
        });
    if let Some(other) = ahead.min_by_key(|other| place(other)) {
        return Some(format!("the run {}", other.name_any()));
    }
    let (label, now) = (names::label_value(table), condition::now());
    let is_working = |pod: &Pod| {
        // The deletion time lies at the end of the grace period. Past it, the node is gone.
        let may_be_alive = pod
            .metadata
            .deletion_timestamp
            .as_ref()
            .is_none_or(|end| *end >= now);
        pod.labels().get(names::TABLE_LABEL) == Some(&label)
            && may_be_alive
            && !diagnosis::worker_has_ended(pod)
    };
    beside(&context.cache.pods, run, is_working)
        .first()
        .map(|pod| format!("the pod {}", pod.name_any()))
}

/// Sets `heard` if the worker has said what it committed. Otherwise it may have sent anything.
async fn follow(
    run: &MaintenanceRun,
    context: &Context,
    status: &mut MaintenanceRunStatus,
    heard: &mut Option<Vec<CommitNews>>,
    deadline: Time,
) -> kube::Result<Verdict> {
    let (name, now) = (job_name(run), condition::now());
    let is_late = now >= deadline;
    let Some(job) = launch::find_job(context, run, &name).await? else {
        if status.job_name.is_some() {
            return Ok(Verdict::no(
                Reason::Interrupted,
                format!("The Job {name} was deleted before it was read. Run again."),
            ));
        }
        if is_late {
            return Ok(wait_or_give_up(
                last_trouble(run).unwrap_or_else(|| starting(run)),
                run,
                true,
            ));
        }
        return start(run, context, status, deadline).await;
    };
    status.job_name = Some(name.clone());
    if let Some(pod) = launch::cached_pod(context, &job) {
        pause::tell(&pod, run, context).await?;
    }
    let state = match (shards::stage(run), &mut status.sharding) {
        (Stage::Copy { .. }, Some(sharding)) => {
            let (state, completed) = shards::observe(context, &job).await?;
            sharding.completed_shards = completed;
            state
        }
        _ => launch::observe(context, &job).await?.0,
    };
    Ok(match state {
        WorkerState::Starting => wait_or_give_up(starting(run), run, is_late),
        WorkerState::Blocked(trouble) => {
            // Should it start after all, it finds its deadline past and sends nothing.
            *heard = Some(Vec::new());
            wait_or_give_up(trouble, run, is_late)
        }
        // The worker keeps the deadline itself, and reports what it has done.
        WorkerState::Running if now.0 < deadline.0 + STOP_GRACE => {
            Verdict::unknown(Reason::Running, format!("The Job {name} is running."))
        }
        WorkerState::Running => Verdict::no(
            Reason::TimedOut,
            "The worker did not stop at its timeout. Raise timeout.",
        ),
        WorkerState::SucceededUnread if shards::stage(run) == Stage::Plan => Verdict::no(
            Reason::Interrupted,
            "The plan's pod was removed before it was read. Run again.",
        ),
        WorkerState::SucceededUnread => Verdict::yes(
            Reason::Completed,
            "The pod was removed before its counts were read. The report has them.",
        ),
        WorkerState::Ended(summary) => {
            let Some(summary) = shards::advance(status, summary) else {
                return Ok(Verdict::unknown(
                    Reason::Running,
                    format!("The Job {name} has ended, and the next follows."),
                ));
            };
            if let Some(warning) = &summary.ownership_warning
                && let Some(table) = named(&context.cache.tables, run, &run.spec.table_ref.name)
            {
                context
                    .announce(
                        table.as_ref(),
                        EventType::Warning,
                        "UsedByOtherTable",
                        warning,
                    )
                    .await;
            }
            let verdict = summary.verdict(run.spec.dry_run);
            (status.tasks, *heard) = (summary.tasks, Some(summary.commits));
            verdict
        }
        // The Job's own deadline removes a pod that never started, and with it the cause.
        WorkerState::Died(failure) => {
            match last_trouble(run).filter(|_| failure.reason == Reason::TimedOut) {
                Some(trouble) => wait_or_give_up(trouble, run, true),
                None => failure.into(),
            }
        }
    })
}

/// What held the run up when its status was last written.
fn last_trouble(run: &MaintenanceRun) -> Option<Failure> {
    let condition = run.summary()?;
    let reason = Reason::named(&condition.reason)?;
    (![Reason::Starting, Reason::Running].contains(&reason))
        .then(|| Failure::new(reason, &condition.message))
}

async fn start(
    run: &MaintenanceRun,
    context: &Context,
    status: &mut MaintenanceRunStatus,
    deadline: Time,
) -> kube::Result<Verdict> {
    if target(run, context).is_ok() {
        context.gate.pace().await;
    }
    let (table, catalog) = match target(run, context) {
        Ok(found) if context.is_fresh(run).await? => found,
        Ok(_) => return Ok(wait_or_give_up(starting(run), run, false)),
        Err(missing) => return Ok(wait_or_give_up(missing, run, false)),
    };
    commits::announce(run, &table, context).await?;
    let unsettled = table
        .status
        .iter()
        .flat_map(|status| status.unsettled_commits.clone());
    let labels = [
        (names::RUN_LABEL, run.name_any()),
        (names::TABLE_LABEL, table.name_any()),
    ];
    let request = JobRequest {
        name: job_name(run),
        labels: labels
            .map(|(key, name)| (key.to_owned(), names::label_value(&name)))
            .into(),
        annotations: BTreeMap::new(),
        catalog: &catalog.spec,
        work: Work::Run(Box::new(RunOrder {
            name: run.name_any(),
            table: table.spec.clone(),
            spec: run.spec.clone(),
            deadline,
            id: run.uid().unwrap_or_default(),
            unsettled: unsettled.collect(),
            targets: target_catalogs(run, &table, context),
            stage: shards::stage(run),
            ownership: ownership::neighbourhood(run, &table, context),
        })),
        resources: run.spec.resources.as_ref(),
        timeout: run.spec.timeout(),
    };
    Ok(match launch::launch(context, run, request).await? {
        Creation::Exists => {
            status.job_name = Some(job_name(run));
            wait_or_give_up(starting(run), run, false)
        }
        Creation::Refused(trouble) => wait_or_give_up(trouble, run, false),
        Creation::Invalid(failure) => failure.into(),
    })
}

/// A Job that would not end by itself goes: its pod never started, hangs, or is kept alive by a sidecar.
async fn stop_leftovers(run: &MaintenanceRun, context: &Context) -> kube::Result<()> {
    for job in beside(&context.cache.jobs, run, |job| is_owned_by(job, run)) {
        let pods = launch::pods_of(context, &job).await?;
        let is_ending = |pod: &Pod| {
            let is_alone = pod
                .spec
                .as_ref()
                .is_some_and(|spec| spec.containers.len() == 1);
            diagnosis::pod_has_ended(pod) || (is_alone && diagnosis::worker_has_ended(pod))
        };
        // Between two attempts, an Indexed Job has only pods that have ended.
        let may_retry = job
            .spec
            .as_ref()
            .is_some_and(|spec| spec.backoff_limit_per_index.is_some())
            && matches!(shards::stage(run), Stage::Copy { .. });
        if pods.is_empty() || may_retry || !pods.iter().all(is_ending) {
            context.delete::<Job>(run, &job.name_any()).await?;
        }
    }
    Ok(())
}
