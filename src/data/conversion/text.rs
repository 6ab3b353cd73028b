//! Parses the text of a default in a schema, or of a literal in a predicate.

use chrono::{NaiveDate, NaiveTime, Timelike};

use crate::common::scalar::{DAY_SECONDS, HOUR_SECONDS, MICROS};
use crate::data::schema::Type;
use crate::data::value::Value;

pub fn parse(text: &str, value_type: &Type) -> Option<Value> {
    Some(match value_type {
        Type::Boolean => Value::Boolean(text.to_ascii_lowercase().parse().ok()?),
        Type::Int => Value::Int(unscaled(text, 0)?.try_into().ok()?),
        Type::Long => Value::Long(unscaled(text, 0)?.try_into().ok()?),
        Type::Float => Value::Float(float(text)?),
        Type::Double => Value::Double(float(text)?),
        Type::Decimal { precision, scale } => {
            let unscaled = unscaled(text, u32::from(*scale))?;
            if unscaled.unsigned_abs() >= 10_u128.checked_pow(u32::from(*precision))? {
                return None;
            }
            Value::Decimal(unscaled)
        }
        Type::Date => Value::Int(days(text)?),
        Type::Time => Value::Long(time_of_day(text, MICROS)?),
        Type::Timestamp { unit, is_utc } => {
            let timestamp = Timestamp::parse(text, unit.per_second())?;
            // A local time has no zone into which another offset could be converted.
            if !is_utc && timestamp.offset_seconds != 0 {
                return None;
            }
            Value::Long(timestamp.since_epoch.try_into().ok()?)
        }
        Type::String => Value::String(text.to_owned()),
        Type::Uuid => Value::Bytes(uuid::Uuid::try_parse(text).ok()?.as_bytes().to_vec()),
        Type::Fixed(length) => {
            let has_length = |bytes: &Vec<u8>| usize::try_from(*length) == Ok(bytes.len());
            Value::Bytes(hexadecimal(text).filter(has_length)?)
        }
        Type::Binary => Value::Bytes(hexadecimal(text)?),
        Type::Unknown
        | Type::Variant
        | Type::Geometry { .. }
        | Type::Geography { .. }
        | Type::Struct(_)
        | Type::List(_)
        | Type::Map { .. } => return None,
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Returns the number multiplied by ten to the power of `scale`, if that is a whole number.
fn unscaled(text: &str, scale: u32) -> Option<i128> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let exponent: i32 = exponent.parse().ok()?;
    let magnitude = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let digits = [whole, fraction].concat();
    if !is_digits(&digits) {
        return None;
    }
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some(0);
    }
    let zeros = i64::try_from(digits.len() - significant.len()).ok()?;
    let power =
        i64::from(scale) + i64::from(exponent) + zeros - i64::try_from(fraction.len()).ok()?;
    let factor = 10_i128.checked_pow(power.try_into().ok()?)?;
    let sign = if mantissa.starts_with('-') { -1 } else { 1 };
    significant.parse::<i128>().ok()?.checked_mul(sign * factor)
}

fn float<T: std::str::FromStr + Into<f64> + Copy>(text: &str) -> Option<T> {
    let number: T = text.parse().ok()?;
    let has_overflowed = number.into().is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    (!has_overflowed).then_some(number)
}

fn days(text: &str) -> Option<i32> {
    // `chrono` would take `26-01-31` for a date in the first century.
    if text.trim_start_matches(['-', '+']).find('-')? < "2026".len() {
        return None;
    }
    Some(text.parse::<NaiveDate>().ok()?.to_epoch_days())
}

/// Parses `22:31`, `22:31:08` or `22:31:08.123` into the units since midnight.
fn time_of_day(text: &str, units_per_second: i64) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let time = NaiveTime::parse_from_str(whole, "%H:%M:%S")
        .or_else(|_| NaiveTime::parse_from_str(text, "%H:%M"))
        .ok()?;
    let is_leap_second = time.nanosecond() != 0;
    if is_leap_second || !is_digits(fraction) {
        return None;
    }
    let units = unscaled(&format!("0.{fraction}"), units_per_second.ilog10())?;
    let seconds = i64::from(time.num_seconds_from_midnight());
    Some(seconds * units_per_second + i64::try_from(units).ok()?)
}

struct Timestamp {
    since_epoch: i128,
    offset_seconds: i64,
}

impl Timestamp {
    fn parse(text: &str, units_per_second: i64) -> Option<Self> {
        let (date, rest) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
        let (time, offset) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
        let offset_seconds = offset_seconds(offset)?;
        let midnight = i64::from(days(date)?) * DAY_SECONDS - offset_seconds;
        let time = time_of_day(time.trim_end(), units_per_second)?;
        Some(Self {
            since_epoch: i128::from(midnight) * i128::from(units_per_second) + i128::from(time),
            offset_seconds,
        })
    }
}

/// Parses nothing, `Z`, `+01`, `-0130` or `+01:30`.
fn offset_seconds(text: &str) -> Option<i64> {
    if matches!(text, "" | "Z" | "z") {
        return Some(0);
    }
    let (hours, minutes) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = match minutes {
        "" => "00",
        _ => minutes.strip_prefix(':').unwrap_or(minutes),
    };
    let two_digits = |text: &str, limit: i64| {
        let number: i64 = text.parse().ok()?;
        (text.len() == 2 && is_digits(text) && number < limit).then_some(number)
    };
    let seconds = two_digits(hours, 24)? * HOUR_SECONDS + two_digits(minutes, 60)? * 60;
    Some(if text.starts_with('-') {
        -seconds
    } else {
        seconds
    })
}

fn hexadecimal(text: &str) -> Option<Vec<u8>> {
    let (pairs, []) = text.as_bytes().as_chunks::<2>() else {
        return None;
    };
    let digit = |byte: u8| u8::try_from(char::from(byte).to_digit(16)?).ok();
    pairs
        .iter()
        .map(|[high, low]| Some(digit(*high)? << 4 | digit(*low)?))
        .collect()
}
