//! Formats partition values as Iceberg's Java library does in the names of folders.

use std::fmt::{Debug, LowerExp};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{CalendarDate, Transform, calendar_date};
use crate::common::scalar::{DAY_SECONDS, EPOCH_YEAR, HOUR_SECONDS, MICROS};
use crate::data::schema::Type;
use crate::data::value::Value;

/// Java writes a float without an exponent if its magnitude is in this range.
const PLAIN_FLOATS: std::ops::Range<f64> = 1e-3..1e7;
/// Java writes a decimal without an exponent if its first digit has at least this one.
const LOWEST_PLAIN_EXPONENT: isize = -6;

pub fn display(transform: Transform, result: &Value, result_type: &Type) -> String {
    match (result, result_type) {
        (Value::Boolean(value), _) => value.to_string(),
        (Value::Int(value), _) => int(transform, i64::from(*value), result_type),
        (Value::Long(micros), Type::Time) => time(*micros),
        (Value::Long(count), Type::Timestamp { unit, is_utc }) => {
            let offset = if *is_utc { "+00:00" } else { "" };
            timestamp(*count, unit.per_second()) + offset
        }
        (Value::Long(value), _) => value.to_string(),
        (Value::Float(value), _) => float(*value),
        (Value::Double(value), _) => float(*value),
        (Value::Decimal(unscaled), Type::Decimal { scale, .. }) => decimal(*unscaled, *scale),
        (Value::Decimal(unscaled), _) => unscaled.to_string(),
        (Value::String(text), _) => text.clone(),
        (Value::Bytes(bytes), _) => match uuid::Uuid::from_slice(bytes) {
            Ok(uuid) if *result_type == Type::Uuid => uuid.to_string(),
            _ => BASE64_STANDARD.encode(bytes),
        },
    }
}

fn int(transform: Transform, value: i64, result_type: &Type) -> String {
    match (transform, result_type) {
        (Transform::Year, _) => format!("{:04}", value + EPOCH_YEAR),
        (Transform::Month, _) => {
            let year = value.div_euclid(12) + EPOCH_YEAR;
            format!("{year:04}-{:02}", value.rem_euclid(12) + 1)
        }
        (Transform::Hour, _) => {
            format!("{}-{:02}", date(value.div_euclid(24)), value.rem_euclid(24))
        }
        (Transform::Day, _) | (_, Type::Date) => date(value),
        _ => value.to_string(),
    }
}

fn date(days: i64) -> String {
    let CalendarDate { year, month, day } = calendar_date(days);
    format!("{year:04}-{month:02}-{day:02}")
}

fn hours_and_minutes(seconds: i64) -> String {
    format!("{:02}:{:02}", seconds / HOUR_SECONDS, seconds / 60 % 60)
}

/// The seconds are left out if they are zero, and a fraction has three or six digits.
fn time(micros: i64) -> String {
    let start = hours_and_minutes(micros / MICROS);
    match (micros / MICROS % 60, micros % MICROS) {
        (0, 0) => start,
        (second, 0) => format!("{start}:{second:02}"),
        (second, fraction) if fraction % 1000 == 0 => {
            format!("{start}:{second:02}.{:03}", fraction / 1000)
        }
        (second, fraction) => format!("{start}:{second:02}.{fraction:06}"),
    }
}

/// This is ISO 8601, in which a year outside 0 to 9999 has a sign. A fraction has no trailing zero.
fn timestamp(count: i64, units_per_second: i64) -> String {
    let seconds = count.div_euclid(units_per_second);
    let CalendarDate { year, month, day } = calendar_date(seconds.div_euclid(DAY_SECONDS));
    let year = match year {
        0..=9999 => format!("{year:04}"),
        _ => format!("{year:+05}"),
    };
    let seconds = seconds.rem_euclid(DAY_SECONDS);
    let digits = units_per_second.ilog10() as usize;
    let fraction = format!(".{:0digits$}", count.rem_euclid(units_per_second));
    format!(
        "{year}-{month:02}-{day:02}T{}:{:02}{}",
        hours_and_minutes(seconds),
        seconds % 60,
        fraction.trim_end_matches('0').trim_end_matches('.'),
    )
}

fn float(value: impl Into<f64> + Copy + Debug + LowerExp) -> String {
    let magnitude = value.into().abs();
    if magnitude == 0.0 || PLAIN_FLOATS.contains(&magnitude) {
        return format!("{value:?}");
    }
    let text = format!("{value:e}");
    match text.split_once('e') {
        Some((mantissa, exponent)) if mantissa.contains('.') => format!("{mantissa}E{exponent}"),
        Some((mantissa, exponent)) => format!("{mantissa}.0E{exponent}"),
        None => text.replace("inf", "Infinity"),
    }
}

fn decimal(unscaled: i128, scale: u8) -> String {
    let sign = if unscaled < 0 { "-" } else { "" };
    let with_point = |digits: &str, position| match digits.split_at(position) {
        (whole, "") => format!("{sign}{whole}"),
        (whole, fraction) => format!("{sign}{whole}.{fraction}"),
    };
    let digits = unscaled.unsigned_abs().to_string();
    let exponent = digits.len().cast_signed() - 1 - isize::from(scale);
    if exponent < LOWEST_PLAIN_EXPONENT {
        return format!("{}E{exponent}", with_point(&digits, 1));
    }
    let scale = usize::from(scale);
    let digits = format!("{digits:0>width$}", width = scale + 1);
    with_point(&digits, digits.len() - scale)
}
