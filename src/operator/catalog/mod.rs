//! The reconciler for Catalogs.
//!
//! A Catalog runs one survey Job at a time. A survey's results set the `Ready` condition of the
//! Catalog and its Tables, create and delete discovered Tables, and update the claims.
//!
//! The Catalog's status is written once, by the last step. A crash before that makes the new leader
//! read the same survey again, and everything that is done with a survey's results is idempotent.

mod apply;
mod claims;
mod discovery;
mod draft;
pub mod freshness;
mod observe;
mod results;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use self::discovery::MissingTable;
use self::draft::Draft;
use self::results::SurveyResults;
use self::schedule::PlannedSurvey;
pub use self::schedule::declared_tables;
#[cfg(test)]
pub use self::schedule::survey_inputs;
use super::context::Context;
use super::diagnosis::WorkerState;
use super::events::Warning;
use super::launch::Creation;
use super::reconciler::{Decision, Reconciler};
use crate::api::ownership::{Claim, TableClaimSet};
use crate::api::protocol::{SurveyOutput, SurveyedTable};
use crate::api::{Catalog, CatalogStatus, Failure, Table};

/// A step or an observation, together with the status that earlier steps have decided on.
pub struct WithStatus<T> {
    status: CatalogStatus,
    value: T,
}

#[derive(Debug)]
pub enum Step {
    ListTablesAndJobs,
    ScheduleSurvey,
    LaunchSurvey(PlannedSurvey),
    CheckWorker(Arc<Job>),
    ReadLog {
        job: Arc<Job>,
        pod: Option<Arc<Pod>>,
    },
    CreateDiscoveredTables(SurveyResults),
    RecordFailure(FailedSurvey),
}

/// The reason why the Catalog cannot be surveyed.
#[derive(Debug)]
pub struct FailedSurvey {
    failure: Failure,
    requeue_after: Duration,
}

/// Each `tables` holds all Tables of the Catalog, both declared and discovered.
pub enum Observed {
    TablesAndJobs {
        tables: Vec<Arc<Table>>,
        jobs: Vec<Arc<Job>>,
    },
    SurveyInputs {
        tables: Vec<Arc<Table>>,
        /// Whether a run is waiting for a later survey than the last one.
        is_requested: bool,
    },
    /// The limit on running surveys has been reached.
    NoFreeSlot,
    Launched(Creation),
    Worker {
        job: Arc<Job>,
        pod: Option<Arc<Pod>>,
        state: WorkerState,
    },
    Log {
        job: Arc<Job>,
        findings: Result<SurveyOutput, Failure>,
        claim_sets: Vec<Arc<TableClaimSet>>,
    },
    TablesCreated {
        results: SurveyResults,
        /// Why the first Table that could not be created was rejected.
        rejection: Option<Failure>,
        tables: Vec<Arc<Table>>,
    },
    Claims {
        failed: FailedSurvey,
        claim_sets: Vec<Arc<TableClaimSet>>,
        tables: Vec<Arc<Table>>,
    },
}

#[derive(Debug)]
pub enum Action {
    /// Deletes a discovered Table, unless it is in use at that moment.
    DeleteTable(Arc<Table>),
    DeleteJob(Arc<Job>),
    /// Replaces all of the Catalog's claims, and updates `sharedWith` in its namespace.
    SaveClaims(Vec<Claim>),
    UpdateDeclaredTables(Vec<SurveyedTable>),
    UpdateMissingTables {
        /// The name of the survey's Job.
        survey: String,
        tables: Vec<MissingTable>,
    },
    Warn(Warning),
    Throttle,
}

impl Reconciler for Catalog {
    type Step = WithStatus<Step>;
    type Observed = WithStatus<Observed>;
    type Action = Action;

    fn first_step(&self) -> Self::Step {
        WithStatus {
            status: self.status.clone().unwrap_or_default(),
            value: Step::ListTablesAndJobs,
        }
    }

    async fn observe(&self, step: Self::Step, context: &Context) -> kube::Result<Self::Observed> {
        Ok(WithStatus {
            value: observe::observe(self, step.value, context).await?,
            status: step.status,
        })
    }

    fn decide(&self, observed: Self::Observed, now: &Time) -> Decision<Self> {
        let draft = Draft {
            catalog: self,
            status: observed.status,
            now,
        };
        match observed.value {
            Observed::TablesAndJobs { tables, jobs } => {
                schedule::decide_on_jobs(draft, &tables, jobs)
            }
            Observed::SurveyInputs {
                tables,
                is_requested,
            } => schedule::decide_on_next_survey(draft, &tables, is_requested),
            Observed::NoFreeSlot => schedule::wait_for_slot(draft),
            Observed::Launched(creation) => schedule::decide_on_launch(draft, creation),
            Observed::Worker { job, pod, state } => {
                results::decide_on_worker(draft, job, pod, state)
            }
            Observed::Log {
                job,
                findings,
                claim_sets,
            } => results::decide_on_log(draft, job, findings, &claim_sets),
            Observed::TablesCreated {
                results,
                rejection,
                tables,
            } => results::decide_on_discovery(draft, results, rejection, &tables),
            Observed::Claims {
                failed,
                claim_sets,
                tables,
            } => claims::decide_on_failure(draft, failed, &claim_sets, &tables),
        }
    }

    async fn apply(&self, action: Action, context: &Context) -> kube::Result<()> {
        apply::apply(self, action, context).await
    }
}
