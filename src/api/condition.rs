use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use super::{Failure, Reason};
use crate::common::text::shorten;

pub const READY: &str = "Ready";
pub const SUCCEEDED: &str = "Succeeded";
pub const COMMITTED: &str = "Committed";
pub const REPLICATED: &str = "Replicated";
pub const ROW_TRACKING: &str = "RowTracking";
pub const DISCOVERED: &str = "Discovered";
pub const OWNERSHIP_CHECKED: &str = "OwnershipChecked";
pub const DEGRADED: &str = "Degraded";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";

const MAX_MESSAGE_BYTES: usize = 2048;

/// What a condition should say. `holds` is `None` for `Unknown`.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub holds: Option<bool>,
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    pub fn yes(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            holds: Some(true),
            reason,
            message: message.into(),
        }
    }

    pub fn no(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            holds: Some(false),
            reason,
            message: message.into(),
        }
    }

    pub fn unknown(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            holds: None,
            reason,
            message: message.into(),
        }
    }
}

impl From<Failure> for Verdict {
    fn from(failure: Failure) -> Self {
        Self::no(failure.reason, failure.message)
    }
}

/// The present, in the whole seconds that the API server stores.
pub fn now() -> Time {
    let exact = Timestamp::now();
    Time(Timestamp::from_second(exact.as_second()).unwrap_or(exact))
}

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// `None` when the condition is absent or `Unknown`.
pub fn holds(conditions: &[Condition], kind: &str) -> Option<bool> {
    find(conditions, kind)?
        .status
        .to_ascii_lowercase()
        .parse()
        .ok()
}

pub fn set(
    conditions: &mut Vec<Condition>,
    kind: &str,
    verdict: &Verdict,
    generation: Option<i64>,
) {
    let status = match verdict.holds {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    let unchanged_since = find(conditions, kind).filter(|old| old.status == status);
    let condition = Condition {
        type_: kind.to_owned(),
        status: status.to_owned(),
        reason: verdict.reason.to_string(),
        message: shorten(&verdict.message, MAX_MESSAGE_BYTES),
        observed_generation: generation,
        last_transition_time: unchanged_since
            .map_or_else(now, |old| old.last_transition_time.clone()),
    };
    match conditions.iter_mut().find(|old| old.type_ == kind) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}

/// Sets `Ready` or `Succeeded`, and the two conditions that kstatus reads from it.
pub fn set_summary(
    conditions: &mut Vec<Condition>,
    kind: &str,
    verdict: &Verdict,
    generation: Option<i64>,
) {
    set(conditions, kind, verdict, generation);
    for (derived, holds) in [
        (RECONCILING, verdict.holds.is_none()),
        (STALLED, verdict.holds == Some(false)),
    ] {
        let message = if holds {
            verdict.message.clone()
        } else {
            String::new()
        };
        set(
            conditions,
            derived,
            &Verdict {
                holds: Some(holds),
                reason: verdict.reason,
                message,
            },
            generation,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Vec::new();
        set(
            &mut conditions,
            READY,
            &Verdict::no(Reason::ReadFailed, "a"),
            Some(1),
        );
        conditions[0].last_transition_time = Time(Timestamp::UNIX_EPOCH);
        set(
            &mut conditions,
            READY,
            &Verdict::no(Reason::AccessDenied, "b"),
            Some(2),
        );
        assert_eq!(conditions[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
        set(
            &mut conditions,
            READY,
            &Verdict::yes(Reason::Surveyed, "c"),
            Some(2),
        );
        assert_ne!(conditions[0].last_transition_time.0, Timestamp::UNIX_EPOCH);
    }

    #[test]
    fn kstatus_conditions_follow_the_summary() {
        for (summary, reconciling, stalled) in [
            (None, true, false),
            (Some(true), false, false),
            (Some(false), false, true),
        ] {
            let mut conditions = Vec::new();
            let verdict = Verdict {
                holds: summary,
                reason: Reason::Running,
                message: String::new(),
            };
            set_summary(&mut conditions, SUCCEEDED, &verdict, None);
            assert_eq!(holds(&conditions, SUCCEEDED), summary);
            assert_eq!(holds(&conditions, RECONCILING), Some(reconciling));
            assert_eq!(holds(&conditions, STALLED), Some(stalled));
        }
    }
}
