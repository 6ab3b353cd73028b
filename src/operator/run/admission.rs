//! Decides whether a waiting run may start.
//!
//! The checks go from cheap to expensive: the run's Table must be free, the claims must be fresh,
//! the ownership of files must be known, and a slot must be free. A run joins the queue for slots
//! only when nothing else keeps it waiting, so it never occupies a slot that it cannot use.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::claims::{self, NamespaceClaims, SurveyCheck};
use super::target::Target;
use super::{Action, Step, outcome};
use crate::api::condition::ConditionState;
use crate::api::{Failure, MaintenanceRun, Reason, Table, names, validate};
use crate::operator::diagnosis;
use crate::operator::gate::Slot;
use crate::operator::reconciler::Decision;
use crate::operator::resources::{age_seconds, is_being_deleted};

/// The gate triggers a queued run when it gets a slot, so this poll is only a fallback.
const QUEUED_POLL: Duration = Duration::from_mins(5);
/// How many listings may run in a namespace at a time.
const MAX_LISTINGS: usize = 4;

/// Everything that may be using the run's Table.
#[derive(Default)]
pub struct TableUsers {
    /// The runs on the Table, including this one.
    pub runs: Vec<Arc<MaintenanceRun>>,
    /// The worker pods in the namespace that have not ended.
    pub pods: Vec<Arc<Pod>>,
    /// If the run is a listing, the unfinished listings on all Tables of the namespace.
    pub listings: Vec<Arc<MaintenanceRun>>,
}

/// What a run that deletes needs to know while it waits for claims.
pub struct ClaimWait {
    pub table: Arc<Table>,
    pub claims: NamespaceClaims,
    /// How long the run has been waiting for claims.
    pub elapsed: Duration,
}

pub fn decide_on_table(
    run: &MaintenanceRun,
    target: &Target,
    users: &TableUsers,
    now: &Time,
) -> Decision<MaintenanceRun> {
    if let Err(failure) = validate::run(&run.spec).into_result() {
        return do_not_start(run, failure.into(), now);
    }
    if outcome::has_window_closed(run, now) {
        return do_not_start(run, outcome::window_closed(run), now);
    }
    if let Some(cancellation) = target.cancellation(run) {
        return do_not_start(run, cancellation, now);
    }
    let table = match target.resolve(run) {
        Ok((table, _)) => table,
        Err(failure) => {
            let is_late = age_seconds(run, now) >= run.spec.timeout().as_secs().cast_signed();
            let condition_state =
                outcome::wait_unless_late(run, outcome::blocked_by(failure), is_late);
            return do_not_start(run, condition_state, now);
        }
    };
    if let Some(message) = describe_user_ahead(run, users, now) {
        return do_not_start(run, ConditionState::unknown(Reason::Queued, message), now);
    }
    if run.spec.is_listing() {
        return decide_on_listing(run, users, now);
    }
    if claims::deletes_files(run, table) {
        Decision::continue_with(Step::CheckSurveys(table.clone()))
    } else {
        Decision::continue_with(Step::RequestSlot)
    }
}

/// Someone is waiting for a listing, and it is short. So listings have a limit of their own.
fn decide_on_listing(
    run: &MaintenanceRun,
    users: &TableUsers,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let ahead = users
        .listings
        .iter()
        .filter(|other| rank(other) < rank(run));
    if ahead.count() < MAX_LISTINGS {
        return decide_on_slot(run, Slot::Granted, now);
    }
    let message = format!("At most {MAX_LISTINGS} listings run in a namespace at a time.");
    do_not_start(run, ConditionState::unknown(Reason::Queued, message), now)
}

/// Runs that have started come first, and then the oldest.
fn rank(run: &MaintenanceRun) -> (bool, Option<Time>, String) {
    (run.is_waiting(), run.creation_timestamp(), run.name_any())
}

/// Keeps the run waiting or fails it, and frees any slot that it has been granted in the meantime.
fn do_not_start(
    run: &MaintenanceRun,
    condition_state: ConditionState,
    now: &Time,
) -> Decision<MaintenanceRun> {
    outcome::report(run, condition_state, now).preceded_by([Action::ReleaseSlot])
}

/// Looks for an unfinished run that has started or is older, and for the pod of a cancelled run
/// that is still stopping. A listing waits only for other listings, and delays no other run.
fn describe_user_ahead(run: &MaintenanceRun, users: &TableUsers, now: &Time) -> Option<String> {
    let first = users
        .runs
        .iter()
        .map(Arc::as_ref)
        .filter(|other| other.succeeded().is_none() && !is_being_deleted(*other))
        .filter(|other| other.spec.is_listing() == run.spec.is_listing())
        .min_by_key(|other| rank(other));
    if let Some(first) = first
        && rank(first) < rank(run)
    {
        let name = first.name_any();
        return Some(format!(
            "Waiting for the run {name}, which is ahead on this Table."
        ));
    }

    if run.spec.is_listing() {
        return None;
    }
    let label = names::label_value(&run.spec.table_ref.name);
    let pod = users.pods.iter().find(|pod| {
        // A pod's deletion time is the end of its grace period. If the pod still exists after that,
        // its node is gone.
        let deletion_time = pod.metadata.deletion_timestamp.as_ref();
        let may_be_alive = deletion_time.is_none_or(|time| time >= now);
        pod.labels().get(names::TABLE_LABEL) == Some(&label)
            && may_be_alive
            && !diagnosis::worker_has_ended(pod)
    })?;
    let name = pod.name_any();
    Some(format!(
        "Waiting for the pod {name}, which is still working on this Table."
    ))
}

pub fn decide_on_surveys(
    run: &MaintenanceRun,
    wait: &ClaimWait,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let SurveyCheck { requests, pending } =
        claims::check_surveys(run, &wait.table, &wait.claims, now);
    let decision = match pending.or_else(|| unknown_ownership(run, wait)) {
        Some(failure) => wait_for_claims(run, wait, failure, now),
        None => Decision::continue_with(Step::RequestSlot),
    };
    decision.preceded_by(requests)
}

/// Returns why the run must wait although the surveys have ended, if it must.
fn unknown_ownership(run: &MaintenanceRun, wait: &ClaimWait) -> Option<Failure> {
    if !claims::waits_for_known_ownership(run, &wait.table, &wait.claims) {
        return None;
    }
    let mut unknown = claims::unknown_ownership(run, &wait.table, &wait.claims);
    unknown.remove(&wait.table.spec.catalog_ref.name)
}

fn wait_for_claims(
    run: &MaintenanceRun,
    wait: &ClaimWait,
    failure: Failure,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let is_late = wait.elapsed >= run.spec.timeout();
    let condition_state = outcome::wait_unless_late(run, outcome::blocked_by(failure), is_late);
    do_not_start(run, condition_state, now).preceded_by([Action::RecordClaimWait])
}

pub fn decide_on_slot(run: &MaintenanceRun, slot: Slot, now: &Time) -> Decision<MaintenanceRun> {
    let mut status = run.status.clone().unwrap_or_default();
    match slot {
        Slot::Granted => {
            status.start_time = Some(now.clone());
            outcome::report_with_status(run, status, outcome::starting(run), now)
        }
        Slot::TableInUse => {
            let message = "Waiting for another run, which is starting on this Table.";
            do_not_start(run, ConditionState::unknown(Reason::Queued, message), now)
        }
        Slot::Queued(limits) => {
            let message = format!(
                "The limit on running Jobs is reached: {} Jobs may run in the cluster, and {} in a \
                 namespace. The chart's limits set these numbers.",
                limits.running_jobs, limits.running_jobs_per_namespace
            );
            let condition_state = ConditionState::unknown(Reason::Queued, message);
            let window_end = run.spec.window_end.as_ref();
            let window_left = window_end.map(|end| end.0.duration_since(now.0).unsigned_abs());
            let poll = window_left.map_or(QUEUED_POLL, |left| left.min(QUEUED_POLL));
            outcome::keep_going(run, status, &condition_state, poll, now)
        }
    }
}
