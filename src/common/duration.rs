//! Parses and formats the durations and cutoff times that manifests and flags contain.

use std::fmt;
use std::time::{Duration, SystemTime};

use chrono::DateTime;

/// The grammar of [`parse`] as a regular expression, for the schemas of the CRDs.
pub const PATTERN: &str = "^([0-9]+[wdhms])+$";

/// The longest accepted duration, about 100 years. It prevents overflow in arithmetic on times.
pub const MAX_DURATION: Duration = Duration::from_hours(100 * 366 * 24);

/// The suffixes for weeks, days, hours, minutes and seconds.
const UNITS: [char; 5] = ['w', 'd', 'h', 'm', 's'];

/// Parses a duration such as `3d` or `1h30m`.
pub fn parse(text: &str) -> Result<Duration, String> {
    // This is stricter than humantime, which reads "1M" as a month and "5ms" as milliseconds.
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let matches_grammar = text
        .split_inclusive(UNITS)
        .all(|part| part.strip_suffix(UNITS).is_some_and(is_number));
    match humantime::parse_duration(text) {
        Ok(duration) if matches_grammar && duration <= MAX_DURATION => Ok(duration),
        _ => Err(format!(
            "{text:?} is not a duration of at most 100 years: write it like 30s, 72h, 3d, 2w or \
             1h30m"
        )),
    }
}

/// Formats a duration as a manifest would contain it, such as `7d` or `1h30m`. It drops fractions
/// of a second.
pub fn format(duration: Duration) -> String {
    let mut text = String::new();
    let mut seconds = duration.as_secs();
    for (unit, unit_seconds) in [('d', 24 * 3600), ('h', 3600), ('m', 60)] {
        if seconds >= unit_seconds {
            text += &format!("{}{unit}", seconds / unit_seconds);
            seconds %= unit_seconds;
        }
    }
    if seconds > 0 || text.is_empty() {
        text += &format!("{seconds}s");
    }
    text
}

/// The value of an `olderThan` field. It is displayed as the user wrote it.
#[derive(Clone, Debug)]
pub struct Cutoff {
    text: String,
    kind: CutoffKind,
}

#[derive(Clone, Copy, Debug)]
enum CutoffKind {
    Age(Duration),
    Time(SystemTime),
}

impl Cutoff {
    /// Parses an age such as `3d`, or an RFC 3339 time.
    pub fn parse(text: &str) -> Result<Self, String> {
        let kind = match DateTime::parse_from_rfc3339(text) {
            Ok(time) => CutoffKind::Time(time.into()),
            Err(_) => parse(text)
                .map(CutoffKind::Age)
                .map_err(|error| format!("{error}, or as a time like 2026-01-31T00:00:00Z"))?,
        };
        Ok(Self {
            text: text.to_owned(),
            kind,
        })
    }

    /// Returns whether the cutoff is an age, and so advances with the clock.
    pub fn is_age(&self) -> bool {
        matches!(self.kind, CutoffKind::Age(_))
    }

    /// Returns the point in time. An age is counted back from `now`.
    pub fn at(&self, now: SystemTime) -> SystemTime {
        match self.kind {
            CutoffKind::Age(age) => now - age,
            CutoffKind::Time(time) => time,
        }
    }
}

impl fmt::Display for Cutoff {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Parses a [`Cutoff`], and returns its point in time.
pub fn parse_cutoff(text: &str, now: SystemTime) -> Result<SystemTime, String> {
    Ok(Cutoff::parse(text)?.at(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_formatted_as_it_is_parsed() {
        for text in ["0s", "45s", "1h30m", "7d", "400d1s"] {
            assert_eq!(format(parse(text).unwrap()), text);
        }
    }

    #[test]
    fn only_the_documented_forms_are_accepted() {
        for (text, seconds) in [
            ("30s", 30),
            ("72h", 259_200),
            ("3d", 259_200),
            ("1h30m", 5400),
            ("0s", 0),
            ("1w1d", 691_200),
        ] {
            assert_eq!(parse(text), Ok(Duration::from_secs(seconds)));
        }
        for text in [
            "",
            "3",
            "0",
            "d",
            "1M",
            "5ms",
            "-1h",
            "1.5h",
            "3 d",
            "3days",
            "2weeks",
            "2W",
            "99999999999999999999d",
            "40000d",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_cutoff_is_a_duration_or_a_time_with_an_offset() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        assert_eq!(parse_cutoff("1m", at(100)), Ok(at(40)));
        assert_eq!(
            parse_cutoff("1970-01-01T01:00:07+01:00", at(100)),
            Ok(at(7))
        );
        assert!(parse_cutoff("1970-01-01T01:00:07", at(100)).is_err());
    }
}
