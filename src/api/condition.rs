//! Status conditions, including the two that kstatus reads: `Reconciling` and `Stalled`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::{Failure, Reason};
use crate::common::text::shorten;

pub const READY: &str = "Ready";
pub const SUCCEEDED: &str = "Succeeded";
pub const COMMITTED: &str = "Committed";
pub const REPLICATED: &str = "Replicated";
pub const ROW_TRACKING: &str = "RowTracking";
pub const HEALTHY: &str = "Healthy";
pub const DISCOVERED: &str = "Discovered";
pub const OWNERSHIP_CHECKED: &str = "OwnershipChecked";
pub const DEGRADED: &str = "Degraded";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

const MAX_MESSAGE_BYTES: usize = 2048;

/// The status, reason and message that a condition should have.
#[derive(Clone, Debug, PartialEq)]
pub struct ConditionState {
    /// The condition's status. `None` stands for `Unknown`.
    pub holds: Option<bool>,
    pub reason: Reason,
    pub message: String,
    /// Whether the cause of a `False` status may clear without anybody's action.
    pub is_retryable: bool,
}

impl ConditionState {
    pub fn new(holds: Option<bool>, reason: Reason, message: impl Into<String>) -> Self {
        Self {
            holds,
            reason,
            message: message.into(),
            is_retryable: false,
        }
    }

    pub fn yes(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Some(true), reason, message)
    }

    pub fn no(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Some(false), reason, message)
    }

    pub fn unknown(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(None, reason, message)
    }

    pub fn with_retryable(mut self, is_retryable: bool) -> Self {
        self.is_retryable = is_retryable;
        self
    }
}

impl From<Failure> for ConditionState {
    fn from(failure: Failure) -> Self {
        Self::no(failure.reason, failure.message).with_retryable(failure.is_retryable)
    }
}

/// Returns the current time in whole seconds, which is the precision that the API server stores.
pub fn now() -> Time {
    let exact = Timestamp::now();
    Time(Timestamp::from_second(exact.as_second()).unwrap_or(exact))
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// Returns the condition if its status is `False`.
pub fn find_false<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    find(conditions, kind).filter(|condition| condition.status == "False")
}

/// Returns the condition's status, or `None` if the condition is absent or `Unknown`.
pub fn holds(conditions: &[Condition], kind: &str) -> Option<bool> {
    find(conditions, kind)?
        .status
        .to_ascii_lowercase()
        .parse()
        .ok()
}

/// Adds or replaces a condition. Its transition time becomes `now` only if its status changes.
pub fn set(
    conditions: &mut Vec<Condition>,
    kind: &str,
    condition_state: &ConditionState,
    generation: Option<i64>,
    now: &Time,
) {
    let status = match condition_state.holds {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let last_transition_time = match find(conditions, kind) {
        Some(old) if old.status == status => old.last_transition_time.clone(),
        _ => now.clone(),
    };
    let condition = Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: condition_state.reason.to_string(),
        message: shorten(&condition_state.message, MAX_MESSAGE_BYTES),
        observed_generation: generation,
        last_transition_time,
    };
    match conditions.iter_mut().find(|old| old.type_ == kind) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}

/// Sets `Ready`, `Reconciling` and `Stalled` on a Catalog, a Table or a policy.
///
/// The operator keeps retrying these resources, so a retryable failure counts as `Reconciling`.
/// Only a failure that needs somebody's action sets `Stalled`.
pub fn set_ready(
    conditions: &mut Vec<Condition>,
    condition_state: &ConditionState,
    generation: Option<i64>,
    now: &Time,
) {
    set(conditions, READY, condition_state, generation, now);
    let is_stalled = condition_state.holds == Some(false) && !condition_state.is_retryable;
    set_kstatus(conditions, condition_state, is_stalled, generation, now);
}

/// Sets `Succeeded`, `Reconciling` and `Stalled` on a run.
///
/// A retry is a new run, so every failure sets `Stalled`.
pub fn set_succeeded(
    conditions: &mut Vec<Condition>,
    condition_state: &ConditionState,
    generation: Option<i64>,
    now: &Time,
) {
    set(conditions, SUCCEEDED, condition_state, generation, now);
    let is_stalled = condition_state.holds == Some(false);
    set_kstatus(conditions, condition_state, is_stalled, generation, now);
}

fn set_kstatus(
    conditions: &mut Vec<Condition>,
    summary: &ConditionState,
    is_stalled: bool,
    generation: Option<i64>,
    now: &Time,
) {
    let is_reconciling = summary.holds != Some(true) && !is_stalled;
    for (kind, holds) in [(RECONCILING, is_reconciling), (STALLED, is_stalled)] {
        let message = if holds { summary.message.as_str() } else { "" };
        let condition_state = ConditionState::new(Some(holds), summary.reason, message);
        set(conditions, kind, &condition_state, generation, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(seconds: i64) -> Time {
        Time(Timestamp::from_second(seconds).unwrap())
    }

    #[test]
    fn the_transition_time_changes_only_with_the_status() {
        let mut conditions = Vec::new();
        for (now, condition_state, expected) in [
            (1, ConditionState::no(Reason::ReadFailed, "a"), 1),
            (2, ConditionState::no(Reason::AccessDenied, "b"), 1),
            (3, ConditionState::yes(Reason::Surveyed, "c"), 3),
        ] {
            set(
                &mut conditions,
                READY,
                &condition_state,
                Some(now),
                &time(now),
            );
            assert_eq!(conditions[0].last_transition_time, time(expected));
        }
    }

    #[test]
    fn a_retryable_failure_stalls_only_a_run() {
        let true_kstatus_conditions = |conditions: &[Condition]| {
            let kinds = [RECONCILING, STALLED].into_iter();
            let found = kinds.filter(|kind| holds(conditions, kind).unwrap());
            found.collect::<Vec<_>>().join(" ")
        };
        let denied = Failure::new(Reason::AccessDenied, "");
        let unavailable = Failure::new(Reason::CatalogUnavailable, "");
        for (condition_state, when_ready, when_succeeded) in [
            (ConditionState::yes(Reason::Completed, ""), "", ""),
            (
                ConditionState::unknown(Reason::Running, ""),
                RECONCILING,
                RECONCILING,
            ),
            (denied.into(), STALLED, STALLED),
            (unavailable.into(), RECONCILING, STALLED),
        ] {
            let mut conditions = Vec::new();
            set_ready(&mut conditions, &condition_state, None, &time(0));
            assert_eq!(holds(&conditions, READY), condition_state.holds);
            assert_eq!(true_kstatus_conditions(&conditions), when_ready);

            set_succeeded(&mut conditions, &condition_state, None, &time(0));
            assert_eq!(holds(&conditions, SUCCEEDED), condition_state.holds);
            assert_eq!(true_kstatus_conditions(&conditions), when_succeeded);
        }
    }
}
