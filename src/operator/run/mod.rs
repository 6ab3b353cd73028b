//! The reconciler for MaintenanceRuns.
//!
//! A run waits until its Table is free and it has a slot. It then gets one Job, or three in turn
//! for a task with shards, and ends when its worker does. [`RunPhase`] describes these phases.

mod admission;
mod apply;
mod claims;
mod cleanup;
mod monitor;
mod observe;
mod outcome;
mod phase;
mod shards;
mod start;
mod target;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::runtime::reflector::ObjectRef;

use self::admission::{ClaimWait, TableUsers};
use self::cleanup::JobWithPods;
use self::monitor::Worker;
use self::outcome::{CommitRecords, Ending};
use self::phase::RunPhase;
use self::start::{PlannedJob, StartInputs};
use self::target::Target;
use super::context::Context;
use super::events::Warning;
use super::gate::Slot;
use super::launch::Creation;
use super::reconciler::{Decision, Reconciler};
use crate::api::health::Measurement;
use crate::api::{Catalog, MaintenanceRun, MaintenanceRunStatus, Table, TableFacts, TableStatus};

#[derive(Debug)]
pub enum Step {
    // The steps of a waiting run.
    CheckTable,
    CheckSurveys(Arc<Table>),
    RequestSlot,

    // The steps of a run that has a slot.
    FindJob {
        deadline: Time,
    },
    PrepareJob {
        deadline: Time,
    },
    CreateJob(Box<PlannedJob>),
    CheckWorker {
        job: Arc<Job>,
        deadline: Time,
    },

    /// The last step of any reconcile in which the run succeeds or fails.
    Finish(Box<Ending>),
    /// The only step of a finished run.
    CleanUp,
}

pub enum Observed {
    Table {
        target: Target,
        users: TableUsers,
    },
    Surveys(ClaimWait),
    Slot(Slot),
    NoJob {
        target: Target,
        deadline: Time,
    },
    StartInputs(StartInputs),
    Launched(Creation),
    Job {
        job: Arc<Job>,
        pod: Option<Arc<Pod>>,
        is_paused: bool,
        deadline: Time,
    },
    Worker(Worker),
    Ending(Box<Ending>, CommitRecords),
    Leftovers(Vec<JobWithPods>, Option<Arc<Table>>),
}

#[derive(Debug)]
pub enum Action {
    ReleaseSlot,
    /// Asks the Catalog for a survey that ends no earlier than `not_before`.
    RequestSurvey {
        catalog: ObjectRef<Catalog>,
        not_before: Time,
    },
    RecordClaimWait,
    WriteTableStatus(Arc<Table>, Box<TableStatus>),
    /// Writes the status of an earlier run, whose commit this run has resolved.
    WriteEarlierRunStatus(Arc<MaintenanceRun>, Box<MaintenanceRunStatus>),
    /// Tells the worker in this pod to stop deleting.
    PauseWorker(Arc<Pod>),
    WarnTable(Warning),
    /// Writes what the worker has read from the table after its last task.
    WriteTableFigures {
        facts: Option<Box<TableFacts>>,
        health: Option<Box<Measurement>>,
    },
    CountFinishedRun,
    DeleteJob(String),
    DeleteRun,
}

impl Reconciler for MaintenanceRun {
    type Step = Step;
    type Observed = Observed;
    type Action = Action;

    fn first_step(&self) -> Step {
        match RunPhase::of(self) {
            RunPhase::Waiting => Step::CheckTable,
            RunPhase::Launching { deadline } | RunPhase::Running { deadline } => {
                Step::FindJob { deadline }
            }
            RunPhase::Finished => Step::CleanUp,
        }
    }

    async fn observe(&self, step: Step, context: &Context) -> kube::Result<Observed> {
        observe::observe(self, step, context).await
    }

    fn decide(&self, observed: Observed, now: &Time) -> Decision<Self> {
        match observed {
            Observed::Table { target, users } => {
                admission::decide_on_table(self, &target, &users, now)
            }
            Observed::Surveys(wait) => admission::decide_on_surveys(self, &wait, now),
            Observed::Slot(slot) => admission::decide_on_slot(self, slot, now),
            Observed::NoJob { target, deadline } => {
                start::decide_without_job(self, &target, deadline, now)
            }
            Observed::StartInputs(inputs) => start::decide_on_work_order(self, inputs, now),
            Observed::Launched(creation) => start::decide_on_launch(self, creation, now),
            Observed::Job {
                job,
                pod,
                is_paused,
                deadline,
            } => monitor::decide_on_pause(job, pod, is_paused, deadline),
            Observed::Worker(worker) => monitor::decide_on_worker(self, worker, now),
            Observed::Ending(ending, records) => {
                outcome::decide_on_ending(self, *ending, records, now)
            }
            Observed::Leftovers(jobs, table) => cleanup::decide(self, &jobs, table.as_deref(), now),
        }
    }

    async fn apply(&self, action: Action, context: &Context) -> kube::Result<()> {
        apply::apply(self, action, context).await
    }

    fn record_span_fields(&self, span: &tracing::Span) {
        span.record("table", self.spec.table_ref.name.as_str());
        span.record("run", self.metadata.name.as_deref());
    }
}
