//! The clock and the random number generator of a simulated worker.
//!
//! The product gets the time and its unique ids from [`crate::common::host`], which uses the
//! current [`Machine`] if there is one.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;
use uuid::Uuid;

/// The time since the Unix epoch at which every seed starts.
const START_TIME: Duration = Duration::from_secs(1_800_000_000);

/// How far a skewed clock can be ahead of the true time, or behind it.
const MAX_SKEW: Duration = Duration::from_hours(1);

tokio::task_local! {
    static MACHINE: Machine;
}

/// A wall clock that follows Tokio's paused time, which jumps ahead whenever all tasks are idle.
#[derive(Clone, Copy)]
pub struct Clock {
    start_instant: Instant,
    /// The time that this clock showed at `start_instant`.
    start_time: SystemTime,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            start_instant: Instant::now(),
            start_time: SystemTime::UNIX_EPOCH + START_TIME,
        }
    }

    /// Returns a clock that is ahead of this one or behind it by up to [`MAX_SKEW`].
    pub fn with_random_skew(self, rng: &mut StdRng) -> Self {
        let offset = Duration::from_secs(rng.random_range(0..2 * MAX_SKEW.as_secs()));
        Self {
            start_time: self.start_time + offset - MAX_SKEW,
            ..self
        }
    }

    pub fn elapsed(self) -> Duration {
        self.start_instant.elapsed()
    }

    pub fn now(self) -> SystemTime {
        self.start_time + self.elapsed()
    }

    /// Returns the current time in milliseconds since the Unix epoch.
    pub fn millis(self) -> i64 {
        chrono::DateTime::<chrono::Utc>::from(self.now()).timestamp_millis()
    }
}

/// The host on which one simulated worker runs.
pub struct Machine {
    clock: Clock,
    rng: RefCell<StdRng>,
}

impl Machine {
    /// Runs `work` on a new machine with this clock and this random seed.
    pub async fn run<T>(clock: Clock, seed: u64, work: impl Future<Output = T>) -> T {
        let machine = Self {
            clock,
            rng: RefCell::new(StdRng::seed_from_u64(seed)),
        };
        machine.scope(work).await
    }

    /// Returns a machine with the same clock, for a task that the worker spawns.
    pub fn fork(&self) -> Self {
        let seed = self.rng.borrow_mut().random();
        Self {
            clock: self.clock,
            rng: RefCell::new(StdRng::seed_from_u64(seed)),
        }
    }

    /// Runs `work` on this machine.
    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        MACHINE.scope(self, work).await
    }

    /// Calls `action` with the current task's machine. Returns `None` outside a simulated worker.
    pub fn with<T>(action: impl FnOnce(&Self) -> T) -> Option<T> {
        MACHINE.try_with(action).ok()
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub fn unique_id(&self) -> Uuid {
        uuid::Builder::from_random_bytes(self.rng.borrow_mut().random()).into_uuid()
    }
}
