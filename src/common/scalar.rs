//! Represents column bounds and partition values as JSON, in the same form for every table format.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::Write;
use std::ops::Deref;

use chrono::{DateTime, Datelike, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

// The number of each unit in one second.
pub const MILLIS: i64 = 1_000;
pub const MICROS: i64 = 1_000_000;
pub const NANOS: i64 = 1_000_000_000;

pub const HOUR_SECONDS: i64 = 3600;
pub const DAY_SECONDS: i64 = 86_400;
pub const EPOCH_YEAR: i64 = 1970;
const DATE_LENGTH: usize = "2026-01-31".len();
const DATE_AND_HOUR_LENGTH: usize = "2026-01-31T23".len();

/// A JSON value. It is kept as raw text, so that a decimal does not lose digits.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scalar<R = Box<RawValue>>(R);

impl Scalar {
    pub fn from_value(value: &(impl Serialize + ?Sized)) -> Option<Self> {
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

    /// Returns the value if it is a string.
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

    /// Compares two strings, numbers or booleans. Returns `None` if their types differ.
    pub fn compare(&self, other: &Scalar<impl Deref<Target = RawValue>>) -> Option<Ordering> {
        if let (Some(left), Some(right)) = (self.text(), other.text()) {
            return Some(left.cmp(&right));
        }
        let left = self.json();
        let right = other.json();
        match (parse_decimal(left), parse_decimal(right)) {
            (Some((left, left_scale)), Some((right, right_scale))) if left_scale == right_scale => {
                Some(left.cmp(&right))
            }
            _ => match (left.parse::<bool>(), right.parse::<bool>()) {
                (Ok(left), Ok(right)) => Some(left.cmp(&right)),
                _ => left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?),
            },
        }
    }
}

/// Parses a number without an exponent into its unscaled value and its scale.
fn parse_decimal(number: &str) -> Option<(i128, usize)> {
    match number.split_once('.') {
        None => Some((number.parse().ok()?, 0)),
        Some((whole, fraction)) => Some(([whole, fraction].concat().parse().ok()?, fraction.len())),
    }
}

/// The logical type of a stored integer or byte string.
#[derive(Clone, Copy, PartialEq)]
pub enum ValueType {
    Boolean,
    Integer,
    Unsigned,
    Float,
    Decimal {
        scale: u8,
    },
    Date,
    /// A time of day. The value is the number of units in one second, such as [`MICROS`].
    Time(i64),
    Timestamp {
        /// The number of units in one second, such as [`MICROS`].
        parts: i64,
        is_utc: bool,
    },
    Text,
    Uuid,
    Binary,
    /// `Year`, `Month` and `Hour` count from 1970, as Iceberg's partition transforms do.
    Year,
    Month,
    Hour,
}

/// Returns `None` outside the years 0 to 9999, because other timestamps do not sort correctly as
/// text.
fn to_date_time(count: i64, units_per_second: i64) -> Option<DateTime<Utc>> {
    let nanos =
        u32::try_from(count.rem_euclid(units_per_second) * (NANOS / units_per_second)).ok()?;
    DateTime::from_timestamp(count.div_euclid(units_per_second), nanos)
        .filter(|time| (0..=9999).contains(&time.year()))
}

fn decimal_scalar(unscaled: i128, scale: u8) -> Option<Scalar> {
    let sign = if unscaled < 0 { "-" } else { "" };
    let scale = usize::from(scale);
    let digits = format!("{:0>width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let point = if scale > 0 { "." } else { "" };
    RawValue::from_string([sign, whole, point, fraction].concat())
        .ok()
        .map(Scalar)
}

/// Infinities and NaN become strings, because JSON has no numbers for them.
fn float_scalar(number: impl Serialize + Into<f64> + Copy) -> Option<Scalar> {
    if number.into().is_finite() {
        Scalar::from_value(&number)
    } else {
        Scalar::from_value(&number.into().to_string())
    }
}

impl ValueType {
    /// Converts a stored integer. A date or a time that cannot be formatted stays a number.
    pub fn decode_integer(self, number: i64) -> Option<Scalar> {
        match self {
            Self::Decimal { scale } => decimal_scalar(number.into(), scale),
            Self::Unsigned => Scalar::from_value(&number.cast_unsigned()),
            _ => self.format_time(number).map_or_else(
                || Scalar::from_value(&number),
                |time| Scalar::from_value(&time),
            ),
        }
    }

    /// Formats a date or a time. Returns `None` for other kinds, and for values that are out of
    /// range.
    fn format_time(self, count: i64) -> Option<String> {
        // Each kind is a slice of an RFC 3339 timestamp, whose fields have fixed widths.
        let rfc3339 = |count, parts| {
            let digits = if parts == NANOS {
                chrono::SecondsFormat::Nanos
            } else {
                chrono::SecondsFormat::Micros
            };
            Some(to_date_time(count, parts)?.to_rfc3339_opts(digits, true))
        };
        Some(match self {
            Self::Date => rfc3339(count.checked_mul(DAY_SECONDS)?, 1)?[..DATE_LENGTH].to_owned(),
            Self::Time(parts) => rfc3339(count, parts)?[DATE_LENGTH + "T".len()..]
                .trim_end_matches('Z')
                .to_owned(),
            Self::Timestamp {
                parts,
                is_utc: true,
            } => rfc3339(count, parts)?,
            Self::Timestamp { parts, .. } => {
                rfc3339(count, parts)?.trim_end_matches('Z').to_owned()
            }
            Self::Year => format!("{:04}", count.checked_add(EPOCH_YEAR)?),
            Self::Month => format!(
                "{:04}-{:02}",
                count.div_euclid(12) + EPOCH_YEAR,
                count.rem_euclid(12) + 1
            ),
            Self::Hour => rfc3339(count.checked_mul(HOUR_SECONDS)?, 1)?[..DATE_AND_HOUR_LENGTH]
                .replace('T', "-"),
            _ => return None,
        })
    }

    /// Decodes Iceberg's single-value serialisation, which is also Parquet's plain encoding.
    /// Returns `None` if the bytes are invalid.
    ///
    /// The column's type may have been promoted since the value was written, so the number of bytes
    /// determines the stored type.
    pub fn decode_bytes(self, bytes: &[u8]) -> Option<Scalar> {
        let four_bytes = <[u8; 4]>::try_from(bytes);
        let eight_bytes = <[u8; 8]>::try_from(bytes);
        match (self, four_bytes) {
            (Self::Boolean, _) => Scalar::from_value(&(*bytes.first()? != 0)),
            (Self::Text, _) => Scalar::from_value(str::from_utf8(bytes).ok()?),
            (Self::Uuid, _) => {
                let uuid =
                    uuid::Uuid::from_slice(bytes).or_else(|_| uuid::Uuid::try_parse_ascii(bytes));
                Scalar::from_value(&uuid.ok()?.to_string())
            }
            (Self::Binary, _) => {
                let mut hex = String::new();
                for byte in bytes {
                    write!(hex, "{byte:02x}").ok()?;
                }
                Scalar::from_value(&hex)
            }
            (Self::Decimal { scale }, _) => {
                if bytes.len() > size_of::<i128>() {
                    return None;
                }
                // The unscaled value is big-endian two's complement, so it is sign-extended.
                let mut unscaled = i128::from(bytes.first()?.cast_signed() >> 7);
                for byte in bytes {
                    unscaled = unscaled << 8 | i128::from(*byte);
                }
                decimal_scalar(unscaled, scale)
            }
            (Self::Float, Ok(four_bytes)) => float_scalar(f32::from_le_bytes(four_bytes)),
            (Self::Float, _) => float_scalar(f64::from_le_bytes(eight_bytes.ok()?)),
            (Self::Unsigned, Ok(four_bytes)) => {
                self.decode_integer(u32::from_le_bytes(four_bytes).into())
            }
            // The column was promoted from a date to a timestamp.
            (Self::Timestamp { parts, .. }, Ok(days)) => self.decode_integer(
                i64::from(i32::from_le_bytes(days)).checked_mul(DAY_SECONDS * parts)?,
            ),
            (_, Ok(four_bytes)) => self.decode_integer(i32::from_le_bytes(four_bytes).into()),
            _ => self.decode_integer(i64::from_le_bytes(eight_bytes.ok()?)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCAL: ValueType = ValueType::Timestamp {
        parts: MICROS,
        is_utc: false,
    };

    #[test]
    fn extreme_values_are_decoded_and_invalid_ones_are_left_out() {
        for (kind, bytes, expected) in [
            (ValueType::Decimal { scale: 3 }, &[0xff][..], Some("-0.001")),
            (ValueType::Decimal { scale: 0 }, &[0x00, 0x80], Some("128")),
            (ValueType::Decimal { scale: 0 }, &[1; 17], None),
            (ValueType::Decimal { scale: 0 }, &[], None),
            (
                ValueType::Float,
                &f32::NEG_INFINITY.to_le_bytes(),
                Some(r#""-inf""#),
            ),
            (ValueType::Unsigned, &[0xff; 4], Some("4294967295")),
            (ValueType::Integer, &[0xff; 3], None),
            (ValueType::Text, &[0xc5], None),
            (ValueType::Month, &[0xff; 4], Some(r#""1969-12""#)),
            (ValueType::Hour, &[0xff; 4], Some(r#""1969-12-31-23""#)),
            (ValueType::Date, &i32::MAX.to_le_bytes(), Some("2147483647")),
            (LOCAL, &[0xff; 8], Some(r#""1969-12-31T23:59:59.999999""#)),
            (
                LOCAL,
                &[1, 0, 0, 0],
                Some(r#""1970-01-02T00:00:00.000000""#),
            ),
            (
                ValueType::Timestamp {
                    parts: NANOS,
                    is_utc: true,
                },
                &[0xff; 8],
                Some(r#""1969-12-31T23:59:59.999999999Z""#),
            ),
        ] {
            assert_eq!(
                kind.decode_bytes(bytes).as_ref().map(Scalar::json),
                expected,
                "{bytes:?}"
            );
        }
    }

    #[test]
    fn values_compare_by_value_and_not_by_text() {
        let compare = |left, right| {
            let left = serde_json::from_str::<Scalar>(left).unwrap();
            let right = serde_json::from_str::<Scalar>(right).unwrap();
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
            assert_eq!(compare(less, more), Some(Ordering::Less));
            assert_eq!(compare(more, less), Some(Ordering::Greater));
        }
        assert_eq!(compare("1", r#""inf""#), None);
    }
}
