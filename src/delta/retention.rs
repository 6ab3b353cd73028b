//! How long a table keeps the files that it has removed, and the files of its log.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::table::DeltaTable;
use crate::common::{Error, ErrorKind, duration, host};

const RETENTION: &str = "delta.deletedFileRetentionDuration";
const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);
const LOG_RETENTION: &str = "delta.logRetentionDuration";
const DEFAULT_LOG_RETENTION: Duration = Duration::from_hours(30 * 24);

/// Parses an interval as Spark does. The parser in `delta_kernel` is not used, because it reads
/// `interval 1 day 12 hours` as one day, and falls back to the default for `30 days`.
fn parse_interval(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase();
    let words: Vec<&str> = text
        .split_whitespace()
        .skip_while(|word| *word == "interval")
        .collect();
    let parse_part = |pair: &[&str]| {
        let unit = match pair.get(1)?.trim_end_matches('s') {
            "week" => Duration::from_hours(7 * 24),
            "day" => Duration::from_hours(24),
            "hour" => Duration::from_hours(1),
            "minute" => Duration::from_mins(1),
            "second" => Duration::from_secs(1),
            "millisecond" => Duration::from_millis(1),
            "microsecond" => Duration::from_micros(1),
            _ => return None,
        };
        Some(unit * pair[0].parse().ok()?)
    };
    words
        .chunks(2)
        .map(parse_part)
        .reduce(|sum, part| sum?.checked_add(part?))?
}

impl DeltaTable {
    /// Returns the cutoff for the table's own retention: files that were removed before this time
    /// are expired. If the retention cannot be parsed, it returns 0, so that no file is expired.
    pub fn retention_cutoff_ms(&self) -> i64 {
        self.retention().map_or(0, |retention| {
            DateTime::<Utc>::from(host::now() - retention).timestamp_millis()
        })
    }

    /// Returns the value of `delta.deletedFileRetentionDuration`, or its default of one week.
    pub fn retention(&self) -> Result<Duration, Error> {
        self.duration_property(RETENTION, DEFAULT_RETENTION)
    }

    /// Returns the value of `delta.logRetentionDuration`, or its default of 30 days.
    pub fn log_retention(&self) -> Result<Duration, Error> {
        self.duration_property(LOG_RETENTION, DEFAULT_LOG_RETENTION)
    }

    fn duration_property(&self, name: &str, default: Duration) -> Result<Duration, Error> {
        let Some(text) = self.snapshot.metadata.property(name) else {
            return Ok(default);
        };
        let retention = parse_interval(text).ok_or_else(|| {
            Error::new(
                ErrorKind::UnsupportedTable,
                format!("The table at {} sets {name} to {text:?}.", self.root),
            )
            .with_hint(
                "Write it in whole weeks, days, hours, minutes or seconds, like \
                 \"interval 7 days\".",
            )
        })?;
        Ok(retention.min(duration::MAX_DURATION))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_summed_and_malformed_ones_are_rejected() {
        for (text, hours) in [
            ("interval 1 day 12 hours", 36),
            ("30 days", 720),
            (" INTERVAL 2 Weeks ", 336),
        ] {
            assert_eq!(
                parse_interval(text),
                Some(Duration::from_hours(hours)),
                "{text}"
            );
        }
        for text in [
            "",
            "interval",
            "7",
            "interval 1 month",
            "-1 day",
            "1.5 days",
            "1 day 2",
            "99999999999 weeks",
        ] {
            assert_eq!(parse_interval(text), None, "{text}");
        }
    }
}
