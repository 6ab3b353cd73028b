//! The phases of a run.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::MaintenanceRun;

/// How far a run has come. The phase is derived from the stored status, so a new leader continues
/// in the same phase.
///
/// A run passes through the phases in this order, and can go to `Finished` from any of them. A copy
/// with shards goes back from `Running` to `Launching` for each of its further Jobs.
#[derive(Debug, PartialEq)]
pub enum RunPhase {
    /// The run is waiting for its Table, for fresh claims, or for a slot.
    Waiting,
    /// The run has a slot, but its status names no Job. The Job may exist all the same, if the
    /// operator stopped just after creating it.
    Launching { deadline: Time },
    /// The status names the run's Job. That Job is never created a second time.
    Running { deadline: Time },
    /// The run has succeeded or failed.
    Finished,
}

impl RunPhase {
    pub fn of(run: &MaintenanceRun) -> Self {
        if run.succeeded().is_some() {
            return Self::Finished;
        }
        let Some(status) = &run.status else {
            return Self::Waiting;
        };
        let Some(start_time) = &status.start_time else {
            return Self::Waiting;
        };
        let deadline = Time(start_time.0 + run.spec.timeout());
        match status.job_name {
            None => Self::Launching { deadline },
            Some(_) => Self::Running { deadline },
        }
    }
}
