//! Measures how long each run has waited for claims.
//!
//! A run's age cannot be used for this, because it includes the time that the run was queued.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use kube::ResourceExt;

use crate::api::MaintenanceRun;

/// A waiting run is reconciled every few seconds. If it has not recorded its wait for this long,
/// it has stopped waiting.
const EXPIRES_AFTER: Duration = Duration::from_mins(1);

struct Wait {
    since: Instant,
    last_recorded: Instant,
}

impl Wait {
    fn is_ongoing(&self, now: Instant) -> bool {
        now - self.last_recorded < EXPIRES_AFTER
    }
}

/// The waits, by the UID of the run. Under a new leader, each wait starts again from zero.
#[derive(Default)]
pub struct ClaimWaits(Mutex<HashMap<String, Wait>>);

impl ClaimWaits {
    /// Returns how long the run has been waiting, or zero if it is not waiting.
    pub fn elapsed(&self, run: &MaintenanceRun) -> Duration {
        let now = Instant::now();
        let waits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match waits.get(&run.uid().unwrap_or_default()) {
            Some(wait) if wait.is_ongoing(now) => now - wait.since,
            _ => Duration::ZERO,
        }
    }

    /// Records that the run is waiting at this moment.
    pub fn record(&self, run: &MaintenanceRun) {
        let now = Instant::now();
        let mut waits = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        waits.retain(|_, wait| wait.is_ongoing(now));
        let wait = waits.entry(run.uid().unwrap_or_default()).or_insert(Wait {
            since: now,
            last_recorded: now,
        });
        wait.last_recorded = now;
    }
}
