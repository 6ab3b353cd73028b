//! The transforms that derive partition values and sort keys from a column.

mod display;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, Int32Array, RecordBatch, StringArray,
    new_null_array,
};
use arrow_schema::DataType;
use arrow_schema::TimeUnit::{Microsecond, Nanosecond};
use chrono::{Datelike, NaiveDate};

use super::schema::{Column, Type};
use super::value::{Value, without_sign_extension};
use crate::common::scalar::{DAY_SECONDS, EPOCH_YEAR, HOUR_SECONDS, MICROS, NANOS};
use crate::common::{Error, ErrorKind};

/// The Gregorian calendar repeats after this many years, which have [`CYCLE_DAYS`] days.
const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Bucket(u32),
    Truncate(u32),
    Year,
    Month,
    Day,
    Hour,
    Void,
}

/// A transform of one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub column: Column,
    pub transform: Transform,
}

impl Transform {
    /// Parses a name such as `bucket[16]`. Returns `None` for a transform that we do not know.
    pub fn parse(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        if let Some((name, argument)) = name.split_once('[') {
            let argument: i32 = argument.strip_suffix(']')?.parse().ok()?;
            let argument = u32::try_from(argument).ok().filter(|number| *number > 0)?;
            return match name {
                "bucket" => Some(Self::Bucket(argument)),
                "truncate" => Some(Self::Truncate(argument)),
                _ => None,
            };
        }
        match name.as_str() {
            "identity" => Some(Self::Identity),
            "year" => Some(Self::Year),
            "month" => Some(Self::Month),
            "day" => Some(Self::Day),
            "hour" => Some(Self::Hour),
            "void" => Some(Self::Void),
            _ => None,
        }
    }

    /// Returns the type of the results, or `None` if the transform does not apply to `source`.
    pub fn result_type(self, source: &Type) -> Option<Type> {
        match (self, source) {
            (Self::Void, _) => Some(source.clone()),
            (
                _,
                Type::Struct(_)
                | Type::List(_)
                | Type::Map { .. }
                | Type::Variant
                | Type::Geometry { .. }
                | Type::Geography { .. },
            ) => None,
            (Self::Identity, _) => Some(source.clone()),
            (Self::Bucket(_), Type::Boolean | Type::Float | Type::Double | Type::Unknown) => None,
            (Self::Bucket(_), _) => Some(Type::Int),
            (
                Self::Truncate(_),
                Type::Int | Type::Long | Type::Decimal { .. } | Type::String | Type::Binary,
            ) => Some(source.clone()),
            (Self::Year | Self::Month, Type::Date | Type::Timestamp { .. }) => Some(Type::Int),
            (Self::Day, Type::Date | Type::Timestamp { .. }) => Some(Type::Date),
            (Self::Hour, Type::Timestamp { .. }) => Some(Type::Int),
            _ => None,
        }
    }

    /// Formats a result as it appears in the name of a partition's folder, before escaping.
    pub fn display(self, result: Option<&Value>, result_type: &Type) -> String {
        match result {
            None => "null".to_owned(),
            Some(result) => display::display(self, result, result_type),
        }
    }

    /// Returns the transformed value for each of `values`. A null stays null.
    pub fn apply(self, values: &ArrayRef) -> Result<ArrayRef, Error> {
        let results = match self {
            Self::Identity => Some(Arc::clone(values)),
            Self::Void => Some(new_null_array(values.data_type(), values.len())),
            Self::Bucket(0) | Self::Truncate(0) => None,
            Self::Bucket(count) => bucket(values, count),
            Self::Truncate(width) => truncate(values, width),
            Self::Year => map_seconds::<Int32Type>(values, |seconds| {
                calendar_date(seconds.div_euclid(DAY_SECONDS)).year - EPOCH_YEAR
            }),
            Self::Month => map_seconds::<Int32Type>(values, |seconds| {
                let date = calendar_date(seconds.div_euclid(DAY_SECONDS));
                (date.year - EPOCH_YEAR) * 12 + i64::from(date.month) - 1
            }),
            Self::Day => {
                map_seconds::<Date32Type>(values, |seconds| seconds.div_euclid(DAY_SECONDS))
            }
            Self::Hour => {
                map_seconds::<Int32Type>(values, |seconds| seconds.div_euclid(HOUR_SECONDS))
            }
        };
        results.ok_or_else(|| {
            let source = values.data_type();
            let message = format!("The transform {self:?} does not apply to the type {source}.");
            Error::new(ErrorKind::UnsupportedTable, message)
        })
    }
}

impl Term {
    /// Returns the transformed value for each row.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef, Error> {
        self.transform.apply(&self.column.values(batch)?)
    }
}

/// Returns the 32-bit Murmur3 hash for x86, with the seed 0.
pub fn murmur3(bytes: &[u8]) -> i32 {
    let scramble = |block: u32| {
        block
            .wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593)
    };
    let (blocks, rest) = bytes.as_chunks::<4>();
    let mut hash = 0_u32;
    for block in blocks {
        hash ^= scramble(u32::from_le_bytes(*block));
        hash = hash
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64);
    }
    let last_block = rest
        .iter()
        .rev()
        .fold(0, |block, byte| block << 8 | u32::from(*byte));
    hash ^= scramble(last_block) ^ bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16).cast_signed()
}

fn bucket(values: &dyn Array, count: u32) -> Option<ArrayRef> {
    let of_bytes =
        |bytes: &[u8]| ((murmur3(bytes) & i32::MAX).cast_unsigned() % count).cast_signed();
    let of_long = |value: i64| of_bytes(&value.to_le_bytes());
    let of_int = |value: i32| of_long(value.into());
    let buckets: Int32Array = match values.data_type() {
        DataType::Int32 => values.as_primitive::<Int32Type>().unary(of_int),
        DataType::Date32 => values.as_primitive::<Date32Type>().unary(of_int),
        DataType::Int64 => values.as_primitive::<Int64Type>().unary(of_long),
        DataType::Time64(Microsecond) => values
            .as_primitive::<Time64MicrosecondType>()
            .unary(of_long),
        DataType::Timestamp(Microsecond, _) => values
            .as_primitive::<TimestampMicrosecondType>()
            .unary(of_long),
        DataType::Timestamp(Nanosecond, _) => values
            .as_primitive::<TimestampNanosecondType>()
            .unary(|nanos| of_long(nanos.div_euclid(NANOS / MICROS))),
        DataType::Decimal128(..) => values
            .as_primitive::<Decimal128Type>()
            .unary(|unscaled| of_bytes(without_sign_extension(&unscaled.to_be_bytes()))),
        DataType::Utf8 => {
            Int32Array::from_unary(values.as_string::<i32>(), |text| of_bytes(text.as_bytes()))
        }
        DataType::Binary => Int32Array::from_unary(values.as_binary::<i32>(), of_bytes),
        DataType::FixedSizeBinary(_) => {
            Int32Array::from_unary(values.as_fixed_size_binary(), of_bytes)
        }
        _ => return None,
    };
    Some(Arc::new(buckets))
}

/// Integers overflow as they do in Java, because its readers decide in which partition they look
/// for a value. The lowest integers therefore have a result near the highest one.
fn truncate(values: &dyn Array, width: u32) -> Option<ArrayRef> {
    let length = usize::try_from(width).ok()?;
    Some(match values.data_type() {
        DataType::Int32 => {
            let width = i32::try_from(width).ok()?;
            let round =
                |value: i32| value.wrapping_sub((value % width).wrapping_add(width) % width);
            Arc::new(
                values
                    .as_primitive::<Int32Type>()
                    .unary::<_, Int32Type>(round),
            )
        }
        DataType::Int64 => {
            let round = |value: i64| value.wrapping_sub(value.rem_euclid(width.into()));
            Arc::new(
                values
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(round),
            )
        }
        DataType::Decimal128(..) => {
            let round = |value: i128| value.wrapping_sub(value.rem_euclid(width.into()));
            let results = values
                .as_primitive::<Decimal128Type>()
                .unary::<_, Decimal128Type>(round);
            Arc::new(results.with_data_type(values.data_type().clone()))
        }
        DataType::Utf8 => {
            let prefixes = values.as_string::<i32>().iter().map(|text| {
                let text = text?;
                let end = text.char_indices().nth(length);
                Some(end.map_or(text, |(end, _)| &text[..end]))
            });
            Arc::new(prefixes.collect::<StringArray>())
        }
        DataType::Binary => {
            let prefixes = values.as_binary::<i32>().iter().map(|bytes| {
                let bytes = bytes?;
                Some(bytes.get(..length).unwrap_or(bytes))
            });
            Arc::new(prefixes.collect::<BinaryArray>())
        }
        _ => return None,
    })
}

/// Applies `count` to the whole seconds since 1970 of each date or timestamp. A result is cut to 32
/// bits as in Java, which only affects hours that are more than 240,000 years away.
fn map_seconds<T: ArrowPrimitiveType<Native = i32>>(
    values: &dyn Array,
    count: impl Fn(i64) -> i64,
) -> Option<ArrayRef> {
    let count = |seconds| count(seconds) as i32;
    Some(Arc::new(match values.data_type() {
        DataType::Date32 => values
            .as_primitive::<Date32Type>()
            .unary::<_, T>(|days| count(i64::from(days) * DAY_SECONDS)),
        DataType::Timestamp(Microsecond, _) => values
            .as_primitive::<TimestampMicrosecondType>()
            .unary(|micros| count(micros.div_euclid(MICROS))),
        DataType::Timestamp(Nanosecond, _) => values
            .as_primitive::<TimestampNanosecondType>()
            .unary(|nanos| count(nanos.div_euclid(NANOS))),
        _ => return None,
    }))
}

struct CalendarDate {
    year: i64,
    month: u32,
    day: u32,
}

/// Converts days since 1970. `chrono` covers fewer years than Iceberg's types do, so it only
/// converts the day within the calendar's cycle.
fn calendar_date(days: i64) -> CalendarDate {
    let date = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32).unwrap_or_default();
    CalendarDate {
        year: i64::from(date.year()) + days.div_euclid(CYCLE_DAYS) * CYCLE_YEARS,
        month: date.month(),
        day: date.day(),
    }
}
