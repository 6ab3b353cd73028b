//! The reconciler for MaintenancePolicies.
//!
//! A policy opens rounds, creates one run for each selected Table in a round, summarizes its runs
//! and prunes the old ones. It creates a run only when that run can start, so a change to the
//! policy applies to every Table that is still waiting.

mod plan;
mod prune;
mod retention;
mod round;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::context::Context;
use super::events::Warning;
use super::reconciler::{Decision, Reconciler, throttle};
use crate::api::schedule::Schedule;
use crate::api::selection::Selection;
use crate::api::{Failure, MaintenancePolicy, MaintenanceRun, Table, validate};

#[derive(Debug)]
pub enum Step {
    /// This is a step of its own, so that an invalid policy never lists the Tables.
    Validate,
    PlanRound(ParsedSpec),
    CreateRuns(DueTables, Pruning),
    Prune(Pruning),
}

#[derive(Debug)]
pub struct ParsedSpec {
    selection: Selection,
    schedule: Option<Schedule>,
}

/// The Tables whose runs can start now.
#[derive(Debug)]
pub struct DueTables {
    round_id: String,
    tables: Vec<Arc<Table>>,
}

/// What the last step needs.
#[derive(Debug)]
pub struct Pruning {
    own_runs: Vec<Arc<MaintenanceRun>>,
    /// The number of Tables that the reconcile has read.
    table_count: usize,
    requeue_after: Duration,
}

/// All Tables and policies in the policy's namespace.
pub struct Namespace {
    tables: Vec<Arc<Table>>,
    policies: Vec<Arc<MaintenancePolicy>>,
}

pub enum Observed {
    /// Validation is an observation, because it reads the clock.
    Validity(Result<(), Failure>),
    Resources {
        spec: ParsedSpec,
        namespace: Namespace,
        /// All runs in the namespace, including those of other owners.
        runs: Vec<Arc<MaintenanceRun>>,
    },
    BeforeCreating {
        due: DueTables,
        pruning: Pruning,
        /// Whether the API server has no newer version of the policy.
        is_latest: bool,
        namespace: Namespace,
    },
    TablesOfRuns {
        pruning: Pruning,
        /// The Tables that the policy's runs name and that exist, by name.
        tables: HashMap<String, Arc<Table>>,
    },
}

#[derive(Debug)]
pub enum Action {
    CreateRun(Box<MaintenanceRun>),
    DeleteRun(String),
    Warn(Warning),
    WarnOtherPolicy(Box<MaintenancePolicy>, Warning),
    Throttle { table_count: usize },
}

impl Reconciler for MaintenancePolicy {
    type Step = Step;
    type Observed = Observed;
    type Action = Action;

    fn first_step(&self) -> Step {
        Step::Validate
    }

    async fn observe(&self, step: Step, context: &Context) -> kube::Result<Observed> {
        let cache = &context.cache;
        let read_namespace = || Namespace {
            tables: cache.tables.in_namespace(self),
            policies: cache.policies.in_namespace(self),
        };
        Ok(match step {
            Step::Validate => Observed::Validity(validate::policy(self).into_result()),
            Step::PlanRound(spec) => Observed::Resources {
                spec,
                namespace: read_namespace(),
                runs: cache.runs.in_namespace(self),
            },
            Step::CreateRuns(due, pruning) => {
                let is_latest = context.is_latest(self).await?;
                Observed::BeforeCreating {
                    due,
                    pruning,
                    is_latest,
                    namespace: read_namespace(),
                }
            }
            Step::Prune(pruning) => {
                let mut tables = HashMap::new();
                for run in &pruning.own_runs {
                    let name = &run.spec.table_ref.name;
                    if !tables.contains_key(name)
                        && let Some(table) = cache.tables.get(self, name)
                    {
                        tables.insert(name.clone(), table);
                    }
                }
                Observed::TablesOfRuns { pruning, tables }
            }
        })
    }

    fn decide(&self, observed: Observed, now: &Time) -> Decision<Self> {
        match observed {
            Observed::Validity(validity) => plan::decide_on_spec(self, validity, now),
            Observed::Resources {
                spec,
                namespace,
                runs,
            } => plan::decide_on_round(self, &spec, &namespace, &runs, now),
            Observed::BeforeCreating {
                due,
                pruning,
                is_latest,
                namespace,
            } => {
                // A newer version of the policy may be suspended, or may have other tasks.
                let runs = if is_latest {
                    retention::new_runs(self, &due, &namespace, now)
                } else {
                    Vec::new()
                };
                let creations = runs.into_iter().map(Box::new).map(Action::CreateRun);
                Decision::continue_with(Step::Prune(pruning)).preceded_by(creations)
            }
            Observed::TablesOfRuns { pruning, tables } => {
                prune::decide(self, pruning, &tables, now)
            }
        }
    }

    async fn apply(&self, action: Action, context: &Context) -> kube::Result<()> {
        match action {
            Action::CreateRun(run) => context.create_run(self, &run).await?,
            Action::DeleteRun(name) => context.delete::<MaintenanceRun>(self, &name).await?,
            Action::Warn(warning) => context.events.warn(self, &warning).await,
            Action::WarnOtherPolicy(other, warning) => {
                context.events.warn(other.as_ref(), &warning).await;
            }
            Action::Throttle { table_count } => throttle(table_count).await,
        }
        Ok(())
    }
}
