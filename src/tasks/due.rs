//! Works out when a task has work again on a table that does not change.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::api::replica::time_from_millis;

/// A table gets a run after this time at the latest. A writer that crashes leaves orphan files
/// without making a commit, and nothing but a scan finds those.
const LONGEST_WAIT: Duration = Duration::from_hours(30 * 24);
const PRECISION: Duration = Duration::from_secs(1);

/// Returns the earliest of `times`, but no later than 30 days after `now`.
pub fn next_due_time(now: SystemTime, times: impl IntoIterator<Item = SystemTime>) -> Option<Time> {
    // A status holds whole seconds, and the work must really be due at the stored time.
    let rounded_up = times.into_iter().map(|time| time + PRECISION);
    let earliest = rounded_up.fold(now + LONGEST_WAIT, SystemTime::min);
    time_from_millis(DateTime::<Utc>::from(earliest).timestamp_millis())
}

/// Searches the 30 days after `now` for the time from which `is_due` returns true.
pub fn first_time_when(now: SystemTime, is_due: impl Fn(SystemTime) -> bool) -> Option<SystemTime> {
    let mut too_early = Duration::ZERO;
    let mut late_enough = LONGEST_WAIT;
    if !is_due(now + late_enough) {
        return None;
    }
    while late_enough - too_early > PRECISION {
        let middle = (too_early + late_enough) / 2;
        if is_due(now + middle) {
            late_enough = middle;
        } else {
            too_early = middle;
        }
    }
    Some(now + late_enough)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_due_time_is_never_early_and_at_most_30_days_ahead() {
        let now = SystemTime::UNIX_EPOCH + Duration::from_millis(1_800_000_000_700);
        for seconds in [1, 59, 86_400, 29 * 86_400, 31 * 86_400] {
            let due = now + Duration::from_secs(seconds);
            let found = next_due_time(now, first_time_when(now, |time| time > due));
            let found = SystemTime::from(found.unwrap().0);
            if due < now + LONGEST_WAIT {
                assert!(due < found && found <= due + 2 * PRECISION, "{seconds}");
            } else {
                assert!(found <= now + LONGEST_WAIT && found > now + LONGEST_WAIT - PRECISION);
            }
        }
    }
}
