//! A policy's schedule, with the same meaning as the schedule of a Kubernetes CronJob.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use croner::parser::{CronParser, Seconds, Year};
use croner::{Cron, Direction};

use super::MaintenancePolicySpec;
use crate::common::duration;

/// An upper bound on how far a change of a time zone's offset, such as daylight saving time, moves
/// the local time.
const LONGEST_CLOCK_CHANGE: TimeDelta = TimeDelta::hours(3);
/// The index of the day of the week among the five fields of a cron expression.
const WEEKDAY_FIELD: usize = 4;

/// The number of scheduled times that are compared to find the shortest interval.
const SAMPLED_TIMES: usize = 200;

/// A parsed schedule. All times are in seconds since the Unix epoch.
#[derive(Debug)]
pub enum Schedule {
    Cron(Box<Cron>, Tz),
    /// A fixed interval such as `@every 1h`, which is counted from `origin`.
    Every {
        seconds: i64,
        origin: i64,
    },
}

impl Schedule {
    /// Parses the policy's schedule, or returns `None` if it has none. An error starts with the
    /// path of the invalid field.
    pub fn of(spec: &MaintenancePolicySpec, created: i64) -> Result<Option<Self>, String> {
        let zone = spec.time_zone.as_deref().unwrap_or("UTC");
        let zone: Tz = zone.parse().map_err(|_| {
            format!("spec.timeZone: {zone:?} is not an IANA time zone, such as Europe/Warsaw")
        })?;
        let Some(text) = spec.schedule.as_deref().map(str::trim) else {
            return Ok(None);
        };
        let schedule = Self::parse(text, zone, created)
            .map_err(|error| format!("spec.schedule: {text:?}: {error}"))?;
        match schedule.next_after(created) {
            Some(_) => Ok(Some(schedule)),
            None => Err(format!(
                "spec.schedule: {text:?} matches no date; check its day and month"
            )),
        }
    }

    fn parse(text: &str, zone: Tz, origin: i64) -> Result<Self, String> {
        if text.contains("TZ=") {
            return Err("give the time zone in spec.timeZone".to_owned());
        }
        if let Some(period) = text.strip_prefix("@every ") {
            let period = duration::parse(period.trim())?.max(Duration::from_secs(1));
            return Ok(Self::Every {
                seconds: period.as_secs().cast_signed(),
                origin,
            });
        }
        let fields = text
            .split_whitespace()
            .enumerate()
            .map(|(index, field)| to_croner_syntax(field, index == WEEKDAY_FIELD));
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true);
        match parser.build().parse(&fields.collect::<Vec<_>>().join(" ")) {
            Ok(cron) => Ok(Self::Cron(Box::new(cron), zone)),
            Err(error) => Err(format!(
                "{error} Write five fields, like \"0 3 * * *\", or a macro like @daily"
            )),
        }
    }

    /// Returns the first scheduled time after `time`.
    pub fn next_after(&self, time: i64) -> Option<i64> {
        match self {
            Self::Every { seconds, .. } => Some(self.latest_at_or_before(time)? + seconds),
            Self::Cron(cron, zone) => {
                nearest_scheduled_time(cron, *zone, time + 1, Direction::Forward)
            }
        }
    }

    /// Returns the shortest time between two scheduled times. It ignores changes of the clocks and
    /// today's date, so that a valid policy stays valid.
    pub fn shortest_interval(&self) -> Option<Duration> {
        match self {
            Self::Every { seconds, .. } => Some(Duration::from_secs(seconds.unsigned_abs())),
            Self::Cron(cron, _) => {
                let times = cron.iter_from(DateTime::<Utc>::UNIX_EPOCH, Direction::Forward);
                let times: Vec<_> = times.take(SAMPLED_TIMES).collect();
                let intervals = times
                    .array_windows()
                    .map(|[earlier, later]| *later - *earlier);
                intervals.min()?.to_std().ok()
            }
        }
    }

    /// Returns the last scheduled time at or before `time`.
    pub fn latest_at_or_before(&self, time: i64) -> Option<i64> {
        match self {
            Self::Every { seconds, origin } => Some(time - (time - origin).rem_euclid(*seconds)),
            Self::Cron(cron, zone) => {
                nearest_scheduled_time(cron, *zone, time, Direction::Backward)
            }
        }
    }
}

/// Rewrites a cron field so that the `croner` crate interprets it as a CronJob does.
fn to_croner_syntax(field: &str, is_weekday: bool) -> String {
    let field = field.replace('?', "*");
    // If both day fields are restricted, either may match. Otherwise both must. A CronJob counts
    // these forms as unrestricted, but `croner` only counts a lone `*`.
    if field.split(',').any(|part| matches!(part, "*" | "*/1")) {
        return "*".to_owned();
    }
    let parts = field.split(',').map(|part| match part.split_once('/') {
        // For a CronJob, an open range ends on Saturday (6). For `croner` it ends on Sunday (7).
        Some((start, step)) if is_weekday && !start.contains(['*', '-']) => {
            format!("{start}-6/{step}")
        }
        _ => part.to_owned(),
    });
    parts.collect::<Vec<_>>().join(",")
}

/// Returns the scheduled time that is nearest to `from` in the given direction, including `from`.
///
/// It searches local times, and converts them to instants itself. When the clocks change, a CronJob
/// skips a local time that does not exist, and runs twice at one that is repeated. `croner` would
/// run once in both cases.
fn nearest_scheduled_time(cron: &Cron, zone: Tz, from: i64, direction: Direction) -> Option<i64> {
    let sign: i32 = if direction == Direction::Forward {
        1
    } else {
        -1
    };
    let local_time = DateTime::<Utc>::from_timestamp(from, 0)?
        .with_timezone(&zone)
        .naive_local()
        .and_utc();
    let mut first_match: Option<DateTime<Utc>> = None;
    let mut distances: Vec<i64> = Vec::new();
    for candidate in cron.iter_from(local_time - LONGEST_CLOCK_CHANGE * sign, direction) {
        if first_match.is_some_and(|first| (candidate - first).abs() > LONGEST_CLOCK_CHANGE) {
            break;
        }
        let instants = zone.from_local_datetime(&candidate.naive_utc());
        for instant in [instants.earliest(), instants.latest()]
            .into_iter()
            .flatten()
        {
            let distance = (instant.timestamp() - from) * i64::from(sign);
            if distance >= 0 {
                first_match.get_or_insert(candidate);
                distances.push(distance);
            }
        }
    }
    distances
        .into_iter()
        .min()
        .map(|distance| from + distance * i64::from(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> i64 {
        DateTime::parse_from_rfc3339(&format!("{text}:00Z"))
            .unwrap()
            .timestamp()
    }

    fn schedule(text: &str, zone: &str) -> Result<Schedule, String> {
        let spec = MaintenancePolicySpec {
            schedule: Some(text.into()),
            time_zone: Some(zone.into()),
            ..Default::default()
        };
        Schedule::of(&spec, at("2026-01-01T00:10")).map(Option::unwrap)
    }

    #[test]
    fn scheduled_times_match_those_of_a_cron_job() {
        for (text, zone, times) in [
            (
                "0 3 * * *",
                "Asia/Kolkata",
                ["2026-01-01T21:30", "2026-01-02T21:30", "2026-01-03T21:30"],
            ),
            (
                "@weekly",
                "UTC",
                ["2026-01-04T00:00", "2026-01-11T00:00", "2026-01-18T00:00"],
            ),
            (
                "@midnight",
                "UTC",
                ["2026-01-04T00:00", "2026-01-05T00:00", "2026-01-06T00:00"],
            ),
            (
                "@every 1h30m",
                "UTC",
                ["2026-01-01T01:40", "2026-01-01T03:10", "2026-01-01T04:40"],
            ),
            (
                "5/20 ? * jan *",
                "UTC",
                ["2026-01-01T00:25", "2026-01-01T00:45", "2026-01-01T01:05"],
            ),
            // If both day fields are restricted, either may match. `*/1` is not a restriction, but
            // `*/10` is.
            (
                "0 0 13 * FRI",
                "UTC",
                ["2026-01-09T00:00", "2026-01-13T00:00", "2026-01-16T00:00"],
            ),
            (
                "0 0 */1 * 5",
                "UTC",
                ["2026-01-09T00:00", "2026-01-16T00:00", "2026-01-23T00:00"],
            ),
            (
                "0 0 */10 * 5",
                "UTC",
                ["2026-01-09T00:00", "2026-01-11T00:00", "2026-01-16T00:00"],
            ),
            (
                "0 0 * * 1/2",
                "UTC",
                ["2026-01-07T00:00", "2026-01-09T00:00", "2026-01-12T00:00"],
            ),
            (
                "0 0 * * sun/3",
                "UTC",
                ["2026-01-07T00:00", "2026-01-10T00:00", "2026-01-11T00:00"],
            ),
            (
                "0 0 29 2 *",
                "UTC",
                ["2028-02-29T00:00", "2032-02-29T00:00", "2036-02-29T00:00"],
            ),
            // 02:30 does not exist on 29 March, and occurs twice on 25 October.
            (
                "30 2 * * *",
                "Europe/Warsaw",
                ["2026-03-28T01:30", "2026-03-30T00:30", "2026-03-31T00:30"],
            ),
            (
                "30 2 * * *",
                "Europe/Warsaw",
                ["2026-10-25T00:30", "2026-10-25T01:30", "2026-10-26T01:30"],
            ),
            (
                "*/30 * * * *",
                "Europe/Warsaw",
                ["2026-10-25T00:30", "2026-10-25T01:00", "2026-10-25T01:30"],
            ),
        ] {
            let schedule = schedule(text, zone).unwrap();
            for pair in times.map(at).windows(2) {
                assert_eq!(schedule.next_after(pair[0]), Some(pair[1]), "{text}");
                assert_eq!(
                    schedule.latest_at_or_before(pair[1]),
                    Some(pair[1]),
                    "{text}"
                );
                assert_eq!(
                    schedule.latest_at_or_before(pair[1] - 1),
                    Some(pair[0]),
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn the_error_for_an_invalid_schedule_names_its_field() {
        for text in [
            "",
            "* * * *",
            "0 0 3 * * *",
            "61 * * * *",
            "*/0 * * * *",
            "0 0 30 2 *",
            "TZ=UTC 0 3 * * *",
            "é",
        ] {
            assert!(
                schedule(text, "UTC")
                    .unwrap_err()
                    .starts_with("spec.schedule"),
                "{text}"
            );
        }
        assert!(
            schedule("@daily", "Mars/Olympus")
                .unwrap_err()
                .starts_with("spec.timeZone")
        );
    }
}
