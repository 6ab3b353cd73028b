//! Computes when a policy's round opens, and when each Table may start in it.
//!
//! Times that are plain numbers are Unix seconds.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::schedule::Schedule;
use crate::api::{MaintenancePolicy, MaintenancePolicyStatus, Round, Table, names};
use crate::common::{digest, duration};

const ROUNDS_UNTIL_STALE: usize = 3;
const REQUEST_HASH_DIGITS: usize = 8;
const JITTER_HASH_DIGITS: usize = 12;

fn time(seconds: i64) -> Option<Time> {
    Timestamp::from_second(seconds).ok().map(Time)
}

pub fn creation_time(policy: &MaintenancePolicy) -> i64 {
    policy
        .creation_timestamp()
        .map_or(0, |time| time.0.as_second())
}

/// Opens a round if a scheduled time has passed, or if somebody has requested one.
///
/// A new round replaces an open one, and covers the Tables that were still waiting in it. Several
/// missed times therefore result in one round. If the latest scheduled time is skipped because of
/// `startingDeadlineSeconds`, this returns that time.
pub fn advance(
    policy: &MaintenancePolicy,
    schedule: Option<&Schedule>,
    has_tables: bool,
    status: &mut MaintenancePolicyStatus,
    now: i64,
) -> Option<Time> {
    status.next_schedule_time = None;
    if policy.spec.suspend {
        status.round = None;
        return None;
    }
    let skipped = match schedule {
        Some(schedule) => open_scheduled_round(policy, schedule, status, now),
        None => None,
    };
    // A request may be applied together with the Tables, so it waits until there are some.
    if has_tables {
        open_requested_round(policy, status, now);
    }
    skipped
}

fn open_scheduled_round(
    policy: &MaintenancePolicy,
    schedule: &Schedule,
    status: &mut MaintenancePolicyStatus,
    now: i64,
) -> Option<Time> {
    status.next_schedule_time = schedule.next_after(now).and_then(time);
    let last_handled = match &status.last_schedule_time {
        Some(last) => last.0.as_second(),
        None => creation_time(policy),
    };
    let scheduled = schedule.latest_at_or_before(now)?;
    if scheduled <= last_handled {
        return None;
    }
    status.last_schedule_time = time(scheduled);
    let deadline = policy.spec.starting_deadline_seconds;
    if deadline.is_some_and(|deadline| now - scheduled > deadline) {
        return time(scheduled);
    }
    status.round = time(scheduled).map(|time| Round {
        id: scheduled.to_string(),
        time,
        requested: false,
    });
    None
}

fn open_requested_round(
    policy: &MaintenancePolicy,
    status: &mut MaintenancePolicyStatus,
    now: i64,
) {
    let Some(request) = policy.annotations().get(names::REQUESTED_AT_ANNOTATION) else {
        return;
    };
    if status.last_handled_requested_at.as_ref() == Some(request) {
        return;
    }
    status.last_handled_requested_at = Some(request.clone());
    let hash = digest::sha256_of_parts(&[request, &now.to_string()]);
    status.round = time(now).map(|time| Round {
        id: format!("r{}", &hash[..REQUEST_HASH_DIGITS]),
        time,
        requested: true,
    });
}

/// Returns the earliest time at which the Table may start its run in this round.
///
/// A Table's jitter is the same in every round, and ends before the next round would replace this
/// one. A requested round has no jitter.
pub fn start_time(
    policy: &MaintenancePolicy,
    round: &Round,
    next_round: Option<&Time>,
    table: &str,
) -> i64 {
    let opened = round.time.0.as_second();
    if round.requested {
        return opened;
    }
    let jitter = policy.spec.jitter.as_deref();
    let jitter = jitter.and_then(|text| duration::parse(text).ok());
    let mut window = jitter.map_or(0, |jitter| jitter.as_secs().cast_signed());
    if let Some(next_round) = next_round {
        window = window.min(next_round.0.as_second() - opened);
    }
    let namespace = policy.namespace().unwrap_or_default();
    let hash = digest::sha256_of_parts(&[&namespace, &policy.name_any(), table]);
    let number = i64::from_str_radix(&hash[..JITTER_HASH_DIGITS], 16).unwrap_or_default();
    opened + number % window.max(1)
}

/// Counts the Tables on which the policy has not succeeded in its last three scheduled rounds.
///
/// Staleness is measured in rounds, so that one alert suits both an hourly and a weekly policy.
pub fn count_stale(
    policy: &MaintenancePolicy,
    schedule: Option<&Schedule>,
    tables: &[Arc<Table>],
    now: i64,
) -> i64 {
    let Some(schedule) = schedule.filter(|_| !policy.spec.suspend) else {
        return 0;
    };
    let mut past_rounds = std::iter::successors(schedule.latest_at_or_before(now), |scheduled| {
        schedule.latest_at_or_before(scheduled - 1)
    });
    let cutoff = past_rounds.nth(ROUNDS_UNTIL_STALE - 1);
    let Some(cutoff) = cutoff.filter(|cutoff| *cutoff > creation_time(policy)) else {
        return 0;
    };
    let policy_name = policy.name_any();
    let is_stale = |table: &Table| {
        let record = table.policy_record(&policy_name);
        let last_success = record.and_then(|record| record.last_success_time.clone());
        last_success.max(table.creation_timestamp()) < time(cutoff)
    };
    tables.iter().filter(|table| is_stale(table)).count() as i64
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOUR: i64 = 3600;

    fn hourly(mut spec: Value) -> MaintenancePolicy {
        spec["schedule"] = "@hourly".into();
        spec["tasks"] = json!([]);
        let mut policy = MaintenancePolicy::new("p", serde_json::from_value(spec).unwrap());
        policy.metadata.creation_timestamp = time(HOUR + 10);
        policy
    }

    /// Returns the round that opens at `now`, if one does.
    fn opened_round(
        policy: &MaintenancePolicy,
        status: &mut MaintenancePolicyStatus,
        now: i64,
    ) -> Option<Round> {
        let schedule = Schedule::of(&policy.spec, creation_time(policy)).unwrap();
        advance(policy, schedule.as_ref(), true, status, now);
        status.round.take()
    }

    #[test]
    fn each_scheduled_time_opens_one_round_and_missed_times_share_one() {
        let policy = hourly(json!({}));
        let mut status = MaintenancePolicyStatus::default();
        for (now, expected) in [
            (HOUR + 20, None),
            (2 * HOUR, Some(2 * HOUR)),
            (2 * HOUR + 1, None),
            (5000 * HOUR + 99, Some(5000 * HOUR)),
            (5000 * HOUR + 100, None),
            // A clock that goes back repeats no round.
            (4999 * HOUR, None),
        ] {
            let id = opened_round(&policy, &mut status, now).map(|round| round.id);
            assert_eq!(id, expected.map(|time| time.to_string()), "{now}");
        }
    }

    #[test]
    fn a_round_past_its_starting_deadline_is_skipped_once() {
        let policy = hourly(json!({"startingDeadlineSeconds": 60}));
        let mut status = MaintenancePolicyStatus::default();
        let schedule = Schedule::of(&policy.spec, 0).unwrap();
        for (now, skipped) in [(2 * HOUR + 61, time(2 * HOUR)), (2 * HOUR + 62, None)] {
            let result = advance(&policy, schedule.as_ref(), true, &mut status, now);
            assert_eq!(result, skipped);
        }
        assert_eq!(status.round, None);
        assert!(opened_round(&policy, &mut status, 3 * HOUR + 60).is_some());
    }

    #[test]
    fn a_suspended_policy_defers_rounds_and_requests_until_it_resumes() {
        let mut policy = hourly(json!({"suspend": true}));
        let mut status = MaintenancePolicyStatus::default();
        policy
            .annotations_mut()
            .insert(names::REQUESTED_AT_ANNOTATION.into(), "now".into());
        assert_eq!(opened_round(&policy, &mut status, 9 * HOUR), None);
        policy.spec.suspend = false;
        let round = opened_round(&policy, &mut status, 9 * HOUR + 1).unwrap();
        assert!(round.requested);
        assert_eq!(opened_round(&policy, &mut status, 9 * HOUR + 2), None);
    }

    #[test]
    fn a_table_is_stale_from_the_third_round_after_its_last_success() {
        let mut policy = hourly(json!({}));
        let schedule = Schedule::of(&policy.spec, 0).unwrap();
        let record = json!({
            "name": "p",
            "latestRunName": "r",
            "latestRunTime": time(0),
            "lastSuccessTime": time(2 * HOUR + 5),
        });
        let tables = [
            (0, json!([])),
            (0, json!([record])),
            (3 * HOUR + 5, json!([])),
        ]
        .map(|(created, policies)| {
            let mut table = Table::new("t", Default::default());
            table.metadata.creation_timestamp = time(created);
            table.status = serde_json::from_value(json!({"policies": policies})).unwrap();
            Arc::new(table)
        });
        let stale = [4 * HOUR - 1, 4 * HOUR, 5 * HOUR, 6 * HOUR]
            .map(|now| count_stale(&policy, schedule.as_ref(), &tables, now));
        assert_eq!(stale, [0, 1, 2, 3]);
        policy.spec.suspend = true;
        assert_eq!(
            count_stale(&policy, schedule.as_ref(), &tables, 9 * HOUR),
            0
        );
    }

    #[test]
    fn jitter_spreads_tables_but_never_past_the_next_round() {
        let scheduled = Round {
            id: "0".into(),
            time: time(0).unwrap(),
            requested: false,
        };
        let requested = Round {
            requested: true,
            ..scheduled.clone()
        };
        let next_round = time(HOUR);
        for (jitter, window) in [("10m", 600), ("3d", HOUR)] {
            let policy = hourly(json!({"jitter": jitter}));
            let starts: Vec<i64> = (0..200)
                .map(|n| start_time(&policy, &scheduled, next_round.as_ref(), &n.to_string()))
                .collect();
            assert!(starts.iter().all(|start| (0..window).contains(start)));
            assert!(starts.iter().any(|start| *start < window / 10));
            assert!(starts.iter().any(|start| *start > window * 9 / 10));
            assert_eq!(start_time(&policy, &requested, None, "t"), 0);
        }
    }
}
