//! The clock, random numbers and blocking threads.
//!
//! Code that runs in a task must get them from this module, so that the simulation can replace them
//! with deterministic ones.

use std::time::SystemTime;

use chrono::{DateTime, Utc};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use uuid::Uuid;

/// The environment variable that gives the memory limit of the whole process, in bytes.
pub const MEMORY_LIMIT_VARIABLE: &str = "LAKEWARDEN_MEMORY_LIMIT";

pub fn now() -> SystemTime {
    #[cfg(test)]
    if let Some(now) = crate::simulation::Machine::with(|machine| machine.now()) {
        return now;
    }
    SystemTime::now()
}

pub fn utc_now() -> DateTime<Utc> {
    now().into()
}

pub fn unique_id() -> Uuid {
    #[cfg(test)]
    if let Some(id) = crate::simulation::Machine::with(|machine| machine.unique_id()) {
        return id;
    }
    Uuid::new_v4()
}

/// Returns a random number. Its two highest bits are constant, because it is the lower half of a
/// version 4 UUID.
pub fn random() -> u64 {
    unique_id().as_u64_pair().1
}

/// Returns whether this task runs in the simulation, which must not depend on the real machine.
pub fn is_simulated() -> bool {
    #[cfg(test)]
    if crate::simulation::Machine::with(|_| ()).is_some() {
        return true;
    }
    false
}

/// Runs blocking or CPU-bound work on tokio's blocking threads. The simulation runs it inline, to
/// keep the order of events deterministic.
pub async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, tokio::task::JoinError> {
    if is_simulated() {
        return Ok(work());
    }
    tokio::task::spawn_blocking(work).await
}

/// Runs `work` as a task of its own, which is aborted when the handle is dropped.
pub fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    let work = work.in_current_span();
    #[cfg(test)]
    if let Some(machine) = crate::simulation::Machine::with(|machine| machine.fork()) {
        return AbortOnDropHandle::new(tokio::spawn(machine.scope(work)));
    }
    AbortOnDropHandle::new(tokio::spawn(work))
}
