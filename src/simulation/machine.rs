//! What one simulated process takes for the time, and for chance.

use std::cell::RefCell;
use std::time::{Duration, SystemTime};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::time::Instant;
use uuid::Uuid;

tokio::task_local! {
    static MACHINE: Machine;
}

/// Runs with Tokio's paused time, so a day passes as soon as nothing has work to do.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    at_start: SystemTime,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            started: Instant::now(),
            at_start: SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000),
        }
    }

    /// One that is up to an hour ahead or behind.
    pub fn skewed(self, dice: &mut StdRng) -> Self {
        let ahead = Duration::from_secs(dice.random_range(0..7200));
        Self {
            at_start: self.at_start + ahead - Duration::from_hours(1),
            ..self
        }
    }

    pub fn elapsed(self) -> Duration {
        self.started.elapsed()
    }

    pub fn now(self) -> SystemTime {
        self.at_start + self.elapsed()
    }

    pub fn millis(self) -> i64 {
        chrono::DateTime::<chrono::Utc>::from(self.now()).timestamp_millis()
    }
}

pub struct Machine {
    clock: Clock,
    dice: RefCell<StdRng>,
}

impl Machine {
    pub async fn run<T>(clock: Clock, seed: u64, work: impl Future<Output = T>) -> T {
        MACHINE
            .scope(
                Self {
                    clock,
                    dice: RefCell::new(StdRng::seed_from_u64(seed)),
                },
                work,
            )
            .await
    }

    /// `None` outside the simulation.
    pub fn with<T>(ask: impl FnOnce(&Self) -> T) -> Option<T> {
        MACHINE.try_with(ask).ok()
    }

    pub fn now(&self) -> SystemTime {
        self.clock.now()
    }

    pub fn unique_id(&self) -> Uuid {
        uuid::Builder::from_random_bytes(self.dice.borrow_mut().random()).into_uuid()
    }
}
