//! Measures how long each run has waited for claims. Its age would also count the time that it was queued.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use kube::ResourceExt;

use crate::api::MaintenanceRun;

/// A waiting run is looked at every few seconds. One that has not been for this long has stopped waiting.
const FORGET_AFTER: Duration = Duration::from_mins(1);

struct Wait {
    since: Instant,
    last_seen: Instant,
}

/// By the run's UID. Under a new leader, each wait starts again.
#[derive(Default)]
pub struct ClaimWaits(Mutex<HashMap<String, Wait>>);

impl ClaimWaits {
    /// Notes that the run is waiting now, and returns for how long it has been.
    pub fn duration_of(&self, run: &MaintenanceRun) -> Duration {
        let now = Instant::now();
        let mut waits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waits.retain(|_, wait| now - wait.last_seen < FORGET_AFTER);
        let wait = waits.entry(run.uid().unwrap_or_default()).or_insert(Wait {
            since: now,
            last_seen: now,
        });
        wait.last_seen = now;
        now - wait.since
    }
}
