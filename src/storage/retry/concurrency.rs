//! Lowers the number of requests in flight while a server throttles them.
//!
//! There is no limit until the first throttled request. The limit is then halved in each round trip
//! that meets throttling, and grows by one in each round trip that does not.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

/// A limit that has grown to this number is lifted.
const MAX_LIMIT: usize = 256;
/// A request stops counting after this time. Its caller may have stopped polling it in order to
/// await another request, which would otherwise wait for ever.
const PERMIT_LIFETIME: Duration = Duration::from_secs(2);
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct ConcurrencyLimit {
    state: Mutex<State>,
    released: Notify,
}

#[derive(Default)]
struct State {
    limit: Option<usize>,
    /// When each permit was issued, by its number.
    permits: BTreeMap<u64, Instant>,
    next_number: u64,
    /// The permits below this number were issued before the limit was last lowered.
    first_number_under_limit: u64,
    successes_under_limit: usize,
}

/// The right to have one request in flight.
pub struct Permit<'a> {
    owner: &'a ConcurrencyLimit,
    number: u64,
}

impl ConcurrencyLimit {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn acquire(&self) -> Permit<'_> {
        loop {
            if let Some(permit) = self.try_acquire() {
                return permit;
            }
            _ = timeout(RECHECK_INTERVAL, self.released.notified()).await;
        }
    }

    fn try_acquire(&self) -> Option<Permit<'_>> {
        let now = Instant::now();
        let mut state = self.state();
        if let Some(limit) = state.limit {
            state
                .permits
                .retain(|_, issued| now < *issued + PERMIT_LIFETIME);
            if state.permits.len() >= limit {
                return None;
            }
        }
        let number = state.next_number;
        state.next_number += 1;
        state.permits.insert(number, now);
        Some(Permit {
            owner: self,
            number,
        })
    }
}

impl Permit<'_> {
    pub fn record_success(&self) {
        let mut state = self.owner.state();
        let Some(limit) = state.limit else {
            return;
        };
        state.successes_under_limit += 1;
        if state.successes_under_limit >= limit {
            state.successes_under_limit = 0;
            state.limit = Some(limit + 1).filter(|limit| *limit < MAX_LIMIT);
            self.owner.released.notify_one();
        }
    }

    pub fn record_throttling(&self) {
        let mut state = self.owner.state();
        if self.number < state.first_number_under_limit {
            return;
        }
        let in_flight = state.permits.len();
        let in_use = state.limit.map_or(in_flight, |limit| limit.min(in_flight));
        state.limit = Some((in_use / 2).max(1));
        state.first_number_under_limit = state.next_number;
        state.successes_under_limit = 0;
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut state = self.owner.state();
        state.permits.remove(&self.number);
        if state.limit.is_some() {
            self.owner.released.notify_one();
        }
    }
}
