//! Bounds and partition values as JSON, spelled alike for every format.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::Write;
use std::ops::Deref;

use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

pub const MILLIS: i64 = 1_000;
pub const MICROS: i64 = 1_000_000;
pub const NANOS: i64 = 1_000_000_000;
const DAY_SECONDS: i64 = 86_400;

/// Raw text, so that a decimal keeps every digit.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scalar<R = Box<RawValue>>(R);

impl Scalar {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Option<Self> {
        to_raw_value(value).ok().map(Self)
    }
}

impl<R: Deref<Target = RawValue>> Scalar<R> {
    pub fn owned(&self) -> Scalar {
        Scalar(RawValue::to_owned(&self.0))
    }

    pub fn json(&self) -> &str {
        self.0.get()
    }

    /// `None` unless it is a string.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let inner = self.json().strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') {
            serde_json::from_str::<String>(self.json())
                .ok()
                .map(Cow::from)
        } else {
            Some(inner.into())
        }
    }

    /// `None` for values of different kinds.
    pub fn compare(&self, other: &Scalar<impl Deref<Target = RawValue>>) -> Option<Ordering> {
        if let (Some(left), Some(right)) = (self.text(), other.text()) {
            return Some(left.cmp(&right));
        }
        let (left, right) = (self.json(), other.json());
        match (unscaled(left), unscaled(right)) {
            (Some((left, scale)), Some((right, same))) if scale == same => Some(left.cmp(&right)),
            _ => match (left.parse::<bool>(), right.parse::<bool>()) {
                (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                _ => left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?),
            },
        }
    }
}

/// A plain number's digits, and how many of them follow the point.
fn unscaled(number: &str) -> Option<(i128, usize)> {
    match number.split_once('.') {
        None => Some((number.parse().ok()?, 0)),
        Some((whole, fraction)) => Some(([whole, fraction].concat().parse().ok()?, fraction.len())),
    }
}

/// What stored integers or bytes mean. Times count in so many parts of a second.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Boolean,
    Integer,
    Unsigned,
    Float,
    Decimal {
        scale: u8,
    },
    Date,
    Time(i64),
    Timestamp {
        parts: i64,
        is_utc: bool,
    },
    Text,
    Uuid,
    Binary,
    /// These three count from 1970, as Iceberg's transforms do.
    Year,
    Month,
    Hour,
}

/// Only where its text sorts as it does.
fn instant(count: i64, parts: i64) -> Option<DateTime<Utc>> {
    let nanos = u32::try_from(count.rem_euclid(parts) * (NANOS / parts)).ok()?;
    DateTime::from_timestamp(count.div_euclid(parts), nanos)
        .filter(|time| (0..=9999).contains(&time.year()))
}

fn decimal(unscaled: i128, scale: u8) -> Option<Scalar> {
    let (sign, scale) = (if unscaled < 0 { "-" } else { "" }, usize::from(scale));
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    RawValue::from_string([sign, whole, if scale > 0 { "." } else { "" }, fraction].concat())
        .ok()
        .map(Scalar)
}

/// JSON has no number for what is not finite.
fn float(number: impl Serialize + Into<f64> + Copy) -> Option<Scalar> {
    if number.into().is_finite() {
        Scalar::of(&number)
    } else {
        Scalar::of(&number.into().to_string())
    }
}

impl Kind {
    pub fn of_integer(self, number: i64) -> Option<Scalar> {
        match self {
            Self::Decimal { scale } => decimal(number.into(), scale),
            Self::Unsigned => Scalar::of(&number.cast_unsigned()),
            _ => self
                .as_time(number)
                .map_or_else(|| Scalar::of(&number), |time| Scalar::of(&time)),
        }
    }

    fn as_time(self, count: i64) -> Option<String> {
        // RFC 3339 with a fixed width, from which each kind takes its part.
        let spell = |count, parts| {
            let digits = if parts == NANOS {
                chrono::SecondsFormat::Nanos
            } else {
                chrono::SecondsFormat::Micros
            };
            Some(instant(count, parts)?.to_rfc3339_opts(digits, true))
        };
        Some(match self {
            Self::Date => spell(count.checked_mul(DAY_SECONDS)?, 1)?[..10].to_owned(),
            Self::Time(parts) => spell(count, parts)?[11..].trim_end_matches('Z').to_owned(),
            Self::Timestamp {
                parts,
                is_utc: true,
            } => spell(count, parts)?,
            Self::Timestamp { parts, .. } => spell(count, parts)?.trim_end_matches('Z').to_owned(),
            Self::Year => format!("{:04}", count.checked_add(1970)?),
            Self::Month => format!(
                "{:04}-{:02}",
                count.div_euclid(12) + 1970,
                count.rem_euclid(12) + 1
            ),
            Self::Hour => spell(count.checked_mul(3600)?, 1)?[..13].replace('T', "-"),
            _ => return None,
        })
    }

    /// From Iceberg's encoding of a single value, which is also Parquet's. A column's type may have been widened
    /// since, so the length tells what was written.
    pub fn of_bytes(self, bytes: &[u8]) -> Option<Scalar> {
        let (four, eight) = (<[u8; 4]>::try_from(bytes), <[u8; 8]>::try_from(bytes));
        match (self, four) {
            (Self::Boolean, _) => Scalar::of(&(*bytes.first()? != 0)),
            (Self::Text, _) => Scalar::of(str::from_utf8(bytes).ok()?),
            (Self::Uuid, _) => {
                let uuid =
                    uuid::Uuid::from_slice(bytes).or_else(|_| uuid::Uuid::try_parse_ascii(bytes));
                Scalar::of(&uuid.ok()?.to_string())
            }
            (Self::Binary, _) => {
                let mut hex = String::new();
                bytes
                    .iter()
                    .try_for_each(|byte| write!(hex, "{byte:02x}"))
                    .ok()?;
                Scalar::of(&hex)
            }
            (Self::Decimal { scale }, _) => {
                let sign =
                    i128::from(bytes.first().filter(|_| bytes.len() <= 16)?.cast_signed() >> 7);
                decimal(
                    bytes
                        .iter()
                        .fold(sign, |high, byte| high << 8 | i128::from(*byte)),
                    scale,
                )
            }
            (Self::Float, Ok(four)) => float(f32::from_le_bytes(four)),
            (Self::Float, _) => float(f64::from_le_bytes(eight.ok()?)),
            (Self::Unsigned, Ok(four)) => self.of_integer(u32::from_le_bytes(four).into()),
            (Self::Timestamp { parts, .. }, Ok(days)) => self
                .of_integer(i64::from(i32::from_le_bytes(days)).checked_mul(DAY_SECONDS * parts)?),
            (_, Ok(four)) => self.of_integer(i32::from_le_bytes(four).into()),
            _ => self.of_integer(i64::from_le_bytes(eight.ok()?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: Kind = Kind::Timestamp {
        parts: MICROS,
        is_utc: false,
    };

    #[test]
    fn the_edges_of_each_kind_are_spelled_or_left_out() {
        for (kind, bytes, expected) in [
            (Kind::Decimal { scale: 3 }, &[0xff][..], Some("-0.001")),
            (Kind::Decimal { scale: 0 }, &[0x00, 0x80], Some("128")),
            (Kind::Decimal { scale: 0 }, &[1; 17], None),
            (Kind::Decimal { scale: 0 }, &[], None),
            (
                Kind::Float,
                &f32::NEG_INFINITY.to_le_bytes(),
                Some(r#""-inf""#),
            ),
            (Kind::Unsigned, &[0xff; 4], Some("4294967295")),
            (Kind::Integer, &[0xff; 3], None),
            (Kind::Text, &[0xc5], None),
            (Kind::Month, &[0xff; 4], Some(r#""1969-12""#)),
            (Kind::Hour, &[0xff; 4], Some(r#""1969-12-31-23""#)),
            (Kind::Date, &i32::MAX.to_le_bytes(), Some("2147483647")),
            (LOCAL, &[0xff; 8], Some(r#""1969-12-31T23:59:59.999999""#)),
            (
                LOCAL,
                &[1, 0, 0, 0],
                Some(r#""1970-01-02T00:00:00.000000""#),
            ),
            (
                Kind::Timestamp {
                    parts: NANOS,
                    is_utc: true,
                },
                &[0xff; 8],
                Some(r#""1969-12-31T23:59:59.999999999Z""#),
            ),
        ] {
            assert_eq!(
                kind.of_bytes(bytes).as_ref().map(Scalar::json),
                expected,
                "{bytes:?}"
            );
        }
    }

    #[test]
    fn values_compare_by_what_they_mean() {
        let compare = |left, right| {
            let [left, right] =
                [left, right].map(|json| serde_json::from_str::<Scalar>(json).unwrap());
            left.compare(&right)
        };
        for (less, more) in [
            ("9", "10"),
            ("9007199254740992", "9007199254740993"),
            ("-12345678901234567890.02", "-12345678901234567890.01"),
            ("0.25", "0.5"),
            ("9.5", "1e3"),
            ("false", "true"),
            (r#""a""#, r#""a ""#),
            (r#""\n""#, r#""A""#),
        ] {
            assert_eq!(
                (compare(less, more), compare(more, less)),
                (Some(Ordering::Less), Some(Ordering::Greater))
            );
        }
        assert_eq!(compare("1", r#""inf""#), None);
    }
}
