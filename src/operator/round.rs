//! When a policy's round opens, and when each table's turn in it comes. All times are Unix seconds.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use crate::api::schedule::Schedule;
use crate::api::{MaintenancePolicy, MaintenancePolicyStatus, Round, Table, names};
use crate::common::digest;
use crate::common::duration;

const TICKS_UNTIL_STALE: usize = 3;

fn time(seconds: i64) -> Option<Time> {
    Timestamp::from_second(seconds).ok().map(Time)
}

pub fn created(policy: &MaintenancePolicy) -> i64 {
    policy
        .creation_timestamp()
        .map_or(0, |time| time.0.as_second())
}

/// Opens a round for the latest tick or a new request. It replaces an open one, whose waiting tables it also covers,
/// so missed ticks become one. Returns the tick that was skipped for being past the starting deadline, if one was.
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
    let mut skipped = None;
    if let Some(schedule) = schedule {
        status.next_schedule_time = schedule.next_after(now).and_then(time);
        let handled = status
            .last_schedule_time
            .as_ref()
            .map_or(created(policy), |time| time.0.as_second());
        if let Some(tick) = schedule.latest_until(now).filter(|tick| *tick > handled) {
            status.last_schedule_time = time(tick);
            if policy
                .spec
                .starting_deadline_seconds
                .is_some_and(|deadline| now - tick > deadline)
            {
                skipped = time(tick);
            } else {
                status.round = time(tick).map(|time| Round {
                    id: tick.to_string(),
                    time,
                    requested: false,
                });
            }
        }
    }
    // A request that is applied together with its Tables waits for them.
    let request = policy
        .annotations()
        .get(names::REQUESTED_AT_ANNOTATION)
        .filter(|_| has_tables);
    if let Some(request) =
        request.filter(|request| Some(*request) != status.last_handled_requested_at.as_ref())
    {
        status.last_handled_requested_at = Some(request.clone());
        let id = format!(
            "r{}",
            &digest::sha256_of_parts(&[request, &now.to_string()])[..8]
        );
        status.round = time(now).map(|time| Round {
            id,
            time,
            requested: true,
        });
    }
    skipped
}

/// When `table` may start. Its delay is the same in each round, and ends before the next tick would replace it.
pub fn turn(
    policy: &MaintenancePolicy,
    round: &Round,
    next_tick: Option<&Time>,
    table: &str,
) -> i64 {
    let opened = round.time.0.as_second();
    let jitter = policy
        .spec
        .jitter
        .as_deref()
        .and_then(|text| duration::parse(text).ok())
        .filter(|_| !round.requested);
    let jitter = jitter.map_or(0, |jitter| jitter.as_secs().cast_signed());
    let window = next_tick
        .map_or(jitter, |next| jitter.min(next.0.as_second() - opened))
        .max(1);
    let hash = digest::sha256_of_parts(&[
        &policy.namespace().unwrap_or_default(),
        &policy.name_any(),
        table,
    ]);
    opened + i64::from_str_radix(&hash[..12], 16).unwrap_or_default() % window
}

/// Counted in ticks, so that one alert suits an hourly policy and a weekly one.
pub fn count_stale(
    policy: &MaintenancePolicy,
    schedule: Option<&Schedule>,
    tables: &[Arc<Table>],
    now: i64,
) -> i64 {
    let Some(schedule) = schedule.filter(|_| !policy.spec.suspend) else {
        return 0;
    };
    let mut ticks = std::iter::successors(schedule.latest_until(now), |tick| {
        schedule.latest_until(tick - 1)
    });
    let Some(tick) = ticks
        .nth(TICKS_UNTIL_STALE - 1)
        .filter(|tick| *tick > created(policy))
    else {
        return 0;
    };
    let name = policy.name_any();
    let last_served = |table: &Arc<Table>| {
        let success = table
            .policy_record(&name)
            .and_then(|record| record.last_success_time.clone());
        success.max(table.creation_timestamp())
    };
    tables
        .iter()
        .filter(|table| last_served(table) < time(tick))
        .count() as i64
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

    fn step(
        policy: &MaintenancePolicy,
        status: &mut MaintenancePolicyStatus,
        now: i64,
    ) -> Option<Round> {
        let schedule = Schedule::of(&policy.spec, created(policy)).unwrap();
        advance(policy, schedule.as_ref(), true, status, now);
        status.round.take()
    }

    #[test]
    fn each_tick_opens_one_round_and_missed_ticks_become_one() {
        let (policy, mut status) = (hourly(json!({})), Default::default());
        assert_eq!(step(&policy, &mut status, HOUR + 20), None);
        assert_eq!(step(&policy, &mut status, 2 * HOUR).unwrap().id, "7200");
        assert_eq!(step(&policy, &mut status, 2 * HOUR + 1), None);
        assert_eq!(
            step(&policy, &mut status, 5000 * HOUR + 99).unwrap().id,
            (5000 * HOUR).to_string()
        );
        assert_eq!(step(&policy, &mut status, 5000 * HOUR + 100), None);
        assert_eq!(
            step(&policy, &mut status, 4999 * HOUR),
            None,
            "a clock that goes back repeats nothing"
        );
    }

    #[test]
    fn a_tick_past_its_starting_deadline_is_skipped_once() {
        let (policy, mut status) = (
            hourly(json!({"startingDeadlineSeconds": 60})),
            MaintenancePolicyStatus::default(),
        );
        let schedule = Schedule::of(&policy.spec, 0).unwrap();
        assert_eq!(
            advance(&policy, schedule.as_ref(), true, &mut status, 2 * HOUR + 61),
            time(2 * HOUR)
        );
        assert_eq!(
            advance(&policy, schedule.as_ref(), true, &mut status, 2 * HOUR + 62),
            None
        );
        assert_eq!(status.round, None);
        assert!(step(&policy, &mut status, 3 * HOUR + 60).is_some());
    }

    #[test]
    fn a_suspended_policy_holds_ticks_and_requests_until_it_resumes() {
        let (mut policy, mut status) = (hourly(json!({"suspend": true})), Default::default());
        policy
            .annotations_mut()
            .insert(names::REQUESTED_AT_ANNOTATION.into(), "now".into());
        assert_eq!(step(&policy, &mut status, 9 * HOUR), None);
        policy.spec.suspend = false;
        assert!(step(&policy, &mut status, 9 * HOUR + 1).unwrap().requested);
        assert_eq!(step(&policy, &mut status, 9 * HOUR + 2), None);
    }

    #[test]
    fn a_table_is_stale_from_the_third_tick_after_its_last_success() {
        let mut policy = hourly(json!({}));
        let schedule = Schedule::of(&policy.spec, 0).unwrap();
        let record = json!({"name": "p", "latestRunName": "r", "latestRunTime": time(0), "lastSuccessTime": time(2 * HOUR + 5)});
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
    fn jitter_spreads_tables_but_never_past_the_next_tick() {
        let round = Round {
            id: "0".into(),
            time: time(0).unwrap(),
            requested: false,
        };
        for (jitter, window) in [("10m", 600), ("3d", HOUR)] {
            let policy = hourly(json!({"jitter": jitter}));
            let turns: Vec<i64> = (0..200)
                .map(|n| turn(&policy, &round, time(HOUR).as_ref(), &n.to_string()))
                .collect();
            assert!(turns.iter().all(|turn| (0..window).contains(turn)));
            assert!(
                turns.iter().any(|turn| *turn < window / 10)
                    && turns.iter().any(|turn| *turn > window * 9 / 10)
            );
            assert_eq!(
                turn(
                    &policy,
                    &Round {
                        requested: true,
                        ..round.clone()
                    },
                    None,
                    "t"
                ),
                0
            );
        }
    }
}
