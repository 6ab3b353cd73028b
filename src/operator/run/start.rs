//! Decides whether a run's Job is created, and what its work order contains.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::claims::{self, NamespaceClaims};
use super::phase::RunPhase;
use super::target::Target;
use super::{Action, Step, outcome, shards};
use crate::api::condition::ConditionState;
use crate::api::protocol::{RunOrder, Stage, Work};
use crate::api::{CatalogSpec, MaintenanceRun, Reason, Table, names};
use crate::operator::commits;
use crate::operator::job::JobRequest;
use crate::operator::launch::Creation;
use crate::operator::reconciler::Decision;

/// What is observed just before the Job is created.
pub struct StartInputs {
    pub target: Target,
    /// Whether the API server has no newer version of the run.
    pub is_latest: bool,
    /// The claims are observed only for a run that deletes files.
    pub claims: Option<NamespaceClaims>,
    pub deadline: Time,
}

#[derive(Debug)]
pub struct PlannedJob {
    catalog: CatalogSpec,
    annotations: BTreeMap<String, String>,
    pub work_order: RunOrder,
}

impl PlannedJob {
    pub fn request<'a>(&'a self, run: &'a MaintenanceRun) -> JobRequest<'a> {
        let run_label = names::label_value(&run.name_any());
        let mut labels = BTreeMap::from([(names::RUN_LABEL.to_owned(), run_label)]);
        // A pod with this label keeps other runs off the Table.
        if !run.spec.is_listing() {
            let table_label = names::label_value(&run.spec.table_ref.name);
            labels.insert(names::TABLE_LABEL.to_owned(), table_label);
        }
        JobRequest {
            name: shards::job_name(run),
            labels,
            annotations: self.annotations.clone(),
            catalog: &self.catalog,
            work: Work::Run(Box::new(self.work_order.clone())),
            resources: run.spec.resources.as_ref(),
            timeout: run.spec.timeout(),
        }
    }
}

pub fn decide_without_job(
    run: &MaintenanceRun,
    target: &Target,
    deadline: Time,
    now: &Time,
) -> Decision<MaintenanceRun> {
    // The deleted Job may have done some of its work, so a second Job must not repeat it.
    if matches!(RunPhase::of(run), RunPhase::Running { .. }) {
        let message = format!(
            "The Job {} was deleted before the operator could read its result. Start another run.",
            shards::job_name(run)
        );
        return outcome::report(run, ConditionState::no(Reason::Interrupted, message), now);
    }
    if let Some(cancellation) = target.cancellation(run) {
        return outcome::report(run, cancellation, now);
    }
    if outcome::has_window_closed(run, now) {
        return outcome::report(run, outcome::window_closed(run), now);
    }
    if *now >= deadline {
        let waiting = outcome::last_blocker(run).unwrap_or_else(|| outcome::starting(run));
        return outcome::report(run, outcome::time_out(run, waiting), now);
    }
    match target.resolve(run) {
        Ok(_) => Decision::continue_with(Step::PrepareJob { deadline }),
        Err(failure) => outcome::report(run, outcome::blocked_by(failure), now),
    }
}

/// Builds the work order.
///
/// A run that may commit is recorded on its Table in this step, and its Job is created only in the
/// next. Even if the run is deleted at any moment after that, the Table knows that a commit may
/// have been sent.
pub fn decide_on_work_order(
    run: &MaintenanceRun,
    inputs: StartInputs,
    now: &Time,
) -> Decision<MaintenanceRun> {
    let (table, catalog) = match inputs.target.resolve(run) {
        Ok(resolved) => resolved,
        Err(failure) => {
            let cancellation = inputs.target.cancellation(run);
            let condition_state = cancellation.unwrap_or_else(|| outcome::blocked_by(failure));
            return outcome::report(run, condition_state, now);
        }
    };
    // A newer version of the run may already have had its Job.
    if !inputs.is_latest {
        return outcome::report(run, outcome::starting(run), now);
    }
    // Tables may have been declared, or claims deleted, since the run got its slot. Shards
    // delete nothing, so they need not wait.
    if let Some(claims) = &inputs.claims
        && !matches!(shards::stage(run), Stage::Work { .. })
    {
        let check = claims::check_surveys(run, table, claims, now);
        if let Some(failure) = check.pending {
            let waiting = outcome::report(run, outcome::blocked_by(failure), now);
            return waiting.preceded_by(check.requests);
        }
    }
    let ownership = inputs
        .claims
        .map(|claims| claims::select_for_run(run, table, &claims, now));
    let job = PlannedJob {
        catalog: catalog.spec.clone(),
        annotations: inputs.target.job_annotations(),
        work_order: RunOrder {
            name: run.name_any(),
            table: table.spec.clone(),
            spec: run.spec.clone(),
            deadline: inputs.deadline,
            id: run.uid().unwrap_or_default(),
            unsettled: commits::unsettled_commits(table).to_vec(),
            targets: additional_catalogs(run, table, &inputs.target),
            stage: shards::stage(run),
            ownership,
            reports_version: run.annotations().contains_key(names::INPUTS_ANNOTATION),
        },
    };
    let table_update = commits::record_committing_run(run, table, now)
        .map(|status| Action::WriteTableStatus(table.clone(), Box::new(status)));
    Decision::continue_with(Step::CreateJob(Box::new(job))).preceded_by(table_update)
}

/// Returns the Catalogs whose credentials the worker gets in addition to those of the Table's own.
fn additional_catalogs(
    run: &MaintenanceRun,
    table: &Table,
    target: &Target,
) -> BTreeMap<String, CatalogSpec> {
    let mut specs = BTreeMap::new();
    for reference in commits::additional_catalogs(run, table) {
        if let Some(catalog) = target.catalogs.get(&reference.name) {
            let spec = CatalogSpec {
                worker: None,
                ..catalog.spec.clone()
            };
            specs.insert(reference.name, spec);
        }
    }
    specs
}

pub fn decide_on_launch(
    run: &MaintenanceRun,
    creation: Creation,
    now: &Time,
) -> Decision<MaintenanceRun> {
    match creation {
        Creation::Exists => {
            let mut status = run.status.clone().unwrap_or_default();
            status.job_name = Some(shards::job_name(run));
            outcome::report_with_status(run, status, outcome::starting(run), now)
        }
        Creation::Refused(failure) => outcome::report(run, outcome::blocked_by(failure), now),
        Creation::Invalid(failure) => outcome::report(run, failure.into(), now),
    }
}
