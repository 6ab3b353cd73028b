//! How long a table keeps the files that it has removed.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::table::DeltaTable;
use crate::common::{Error, ErrorKind, duration, host};

const RETENTION: &str = "delta.deletedFileRetentionDuration";
const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);

/// As Spark reads it. `delta_kernel` takes `interval 1 day 12 hours` for a day, and `30 days` for the default week.
fn parse_interval(text: &str) -> Option<Duration> {
    let text = text.to_ascii_lowercase();
    let words: Vec<&str> = text
        .split_whitespace()
        .skip_while(|word| *word == "interval")
        .collect();
    let part = |pair: &[&str]| {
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
        .map(part)
        .reduce(|sum, part| sum?.checked_add(part?))?
}

impl DeltaTable {
    /// Returns the time before which the table no longer needs the files that it has removed. A
    /// table whose retention cannot be understood needs them all.
    pub fn retention_cutoff_ms(&self) -> i64 {
        self.retention().map_or(0, |retention| {
            DateTime::<Utc>::from(host::now() - retention).timestamp_millis()
        })
    }

    pub fn retention(&self) -> Result<Duration, Error> {
        // Spark takes its own properties in any case.
        let set = self
            .head
            .metadata
            .configuration
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(RETENTION));
        let Some((_, text)) = set else {
            return Ok(DEFAULT_RETENTION);
        };
        parse_interval(text).map(|retention| retention.min(duration::LONGEST)).ok_or_else(|| {
            Error::new(ErrorKind::UnsupportedTable, format!(
                "The table at {} sets {RETENTION} to {text:?}. Write it in whole weeks, days, hours, minutes or \
                 seconds, like \"interval 7 days\".",
                self.root
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_an_interval_counts_and_nothing_is_guessed() {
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
