//! Converts the physical values of a Parquet column to a type of the table, exactly or not at all.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use arrow_array::{Array, ArrayRef, Decimal128Array, Int64Array, StringArray, new_null_array};
use arrow_schema::DataType;
use parquet::basic::{ConvertedType, LogicalType, TimeUnit as StoredUnit, Type as Physical};
use parquet::schema::types::Type as ParquetType;

use super::problem::Problem;
use crate::data::schema::{TimeUnit, Type};

// The lengths of the units of time, in nanoseconds.
const NANOSECOND: i64 = 1;
const MICROSECOND: i64 = 1_000;
const MILLISECOND: i64 = 1_000_000;
const DAY: i64 = 86_400_000_000_000;

const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;
const UUID_BYTES: i32 = 16;

const INEXACT_TIME: &str = "it holds a time that the column's type cannot represent exactly";
const INEXACT_DECIMAL: &str = "it holds a decimal with more digits than the column's type allows";

/// How to get from a column's physical values, decoded without any annotation, to the table's type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conversion {
    Unchanged,
    /// The column has Parquet's type `UNKNOWN`, which fits any type because it is always null.
    Null,
    /// An integer whose annotation allows only these values. Engines disagree on any other value,
    /// and on an unsigned one whose highest bit is set: Java reads that as negative.
    Integer {
        min: i64,
        max: i64,
    },
    FloatToDouble,
    IntToDouble,
    /// A decimal or an integer, whose scale grows by this many digits.
    Decimal {
        added_scale: u32,
    },
    Date,
    /// A date, a time or a timestamp, in units of this many nanoseconds.
    Ticks(i64),
    /// It is decoded as twelve bytes, because `parquet` would round and wrap silently.
    Int96,
    Text,
}

impl Conversion {
    /// Returns `None` if a column of the stored primitive type cannot be read as `target`.
    pub fn choose(stored: &ParquetType, target: &Type) -> Option<Self> {
        use ConvertedType::{BSON, DATE, DECIMAL, ENUM, JSON, NONE, UTF8};
        use Physical::{BOOLEAN, BYTE_ARRAY, DOUBLE, FIXED_LEN_BYTE_ARRAY, FLOAT, INT32, INT64};

        let ParquetType::PrimitiveType {
            basic_info,
            physical_type,
            type_length,
            scale: stored_scale,
            ..
        } = stored
        else {
            return None;
        };
        // `parquet` derives the converted type from the logical type, if it has an equivalent.
        let converted = basic_info.converted_type();
        let logical = basic_info.logical_type_ref();
        let is_plain = converted == NONE && logical.is_none();
        let is_text = is_plain || matches!(converted, UTF8 | ENUM | JSON);
        let is_fixed = is_plain || matches!(logical, Some(LogicalType::Uuid));
        if matches!(logical, Some(LogicalType::Unknown)) {
            return Some(Self::Null);
        }
        match (*physical_type, target) {
            (BOOLEAN, Type::Boolean) | (FLOAT, Type::Float) | (DOUBLE, Type::Double) => {
                Some(Self::Unchanged)
            }
            (FLOAT, Type::Double) => Some(Self::FloatToDouble),
            (INT32, Type::Int) if is_plain || converted == ConvertedType::INT_32 => {
                Some(Self::Unchanged)
            }
            (INT64, Type::Long) if is_plain || converted == ConvertedType::INT_64 => {
                Some(Self::Unchanged)
            }
            (INT32, Type::Long) if is_plain => Self::integer(ConvertedType::INT_32),
            (INT32, Type::Int | Type::Long) | (INT64, Type::Long) => Self::integer(converted),
            (_, Type::Decimal { scale, .. })
                if converted == DECIMAL && *stored_scale == i32::from(*scale) =>
            {
                Some(Self::Decimal { added_scale: 0 })
            }
            (INT32, Type::Date) if converted == DATE => Some(Self::Date),
            (INT32, Type::Timestamp { is_utc: false, .. }) if converted == DATE => {
                Some(Self::Ticks(DAY))
            }
            (INT32 | INT64, Type::Time) => match (logical, converted) {
                (Some(LogicalType::Time(time)), _) => Some(Self::ticks(&time.unit)),
                (_, ConvertedType::TIME_MILLIS) => Some(Self::Ticks(MILLISECOND)),
                (_, ConvertedType::TIME_MICROS) => Some(Self::Ticks(MICROSECOND)),
                _ => None,
            },
            // Java and PyIceberg keep the number even if the file and the table disagree on UTC.
            (INT64, Type::Timestamp { .. }) => match (logical, converted) {
                (Some(LogicalType::Timestamp(time)), _) => Some(Self::ticks(&time.unit)),
                (_, ConvertedType::TIMESTAMP_MILLIS) => Some(Self::Ticks(MILLISECOND)),
                (_, ConvertedType::TIMESTAMP_MICROS) => Some(Self::Ticks(MICROSECOND)),
                _ => None,
            },
            (Physical::INT96, Type::Timestamp { .. }) => Some(Self::Int96),
            (BYTE_ARRAY, Type::String) if is_text => Some(Self::Text),
            (BYTE_ARRAY, Type::Binary) if is_text || converted == BSON => Some(Self::Unchanged),
            (BYTE_ARRAY, Type::Geometry { .. })
                if is_plain || matches!(logical, Some(LogicalType::Geometry(_))) =>
            {
                Some(Self::Unchanged)
            }
            (BYTE_ARRAY, Type::Geography { .. })
                if is_plain || matches!(logical, Some(LogicalType::Geography(_))) =>
            {
                Some(Self::Unchanged)
            }
            (FIXED_LEN_BYTE_ARRAY, Type::Uuid) if is_fixed && *type_length == UUID_BYTES => {
                Some(Self::Unchanged)
            }
            (FIXED_LEN_BYTE_ARRAY, Type::Fixed(length)) if is_fixed && type_length == length => {
                Some(Self::Unchanged)
            }
            _ => None,
        }
    }

    /// Returns the conversion for a type change that Delta's type widening allows, and Iceberg's
    /// type promotion does not.
    pub fn choose_widening(stored: &ParquetType, target: &Type) -> Option<Self> {
        use ConvertedType::{DECIMAL, INT_8, INT_16, INT_32, INT_64, NONE};

        let info = stored.get_basic_info();
        let physical = stored.get_physical_type();
        let is_integer = matches!(physical, Physical::INT32 | Physical::INT64)
            && match info.converted_type() {
                NONE => info.logical_type_ref().is_none(),
                annotation => matches!(annotation, INT_8 | INT_16 | INT_32 | INT_64),
            };
        let is_decimal = info.converted_type() == DECIMAL;
        match target {
            Type::Double if is_integer && physical == Physical::INT32 => Some(Self::IntToDouble),
            Type::Decimal { scale, .. } if is_integer || is_decimal => {
                let stored_scale = if is_decimal { stored.get_scale() } else { 0 };
                let added_scale = u32::from(*scale).checked_sub(stored_scale.try_into().ok()?)?;
                Some(Self::Decimal { added_scale })
            }
            _ => None,
        }
    }

    fn integer(annotation: ConvertedType) -> Option<Self> {
        let between = |min: i64, max: i64| Some(Self::Integer { min, max });
        match annotation {
            ConvertedType::INT_8 => between(i8::MIN.into(), i8::MAX.into()),
            ConvertedType::INT_16 => between(i16::MIN.into(), i16::MAX.into()),
            ConvertedType::INT_32 => between(i32::MIN.into(), i32::MAX.into()),
            ConvertedType::UINT_8 => between(0, u8::MAX.into()),
            ConvertedType::UINT_16 => between(0, u16::MAX.into()),
            ConvertedType::UINT_32 => between(0, i32::MAX.into()),
            ConvertedType::UINT_64 => between(0, i64::MAX),
            _ => None,
        }
    }

    fn ticks(unit: &StoredUnit) -> Self {
        Self::Ticks(match unit {
            StoredUnit::MILLIS => MILLISECOND,
            StoredUnit::MICROS => MICROSECOND,
            StoredUnit::NANOS => NANOSECOND,
        })
    }

    /// Converts an array that has the physical type for which this conversion was chosen. The
    /// bytes behind a null are arbitrary, so no conversion judges them.
    pub fn apply(self, array: ArrayRef, target: &Type) -> Result<ArrayRef, Problem> {
        match self {
            Self::Unchanged => Ok(array),
            Self::Null if array.null_count() == array.len() => {
                Ok(new_null_array(&target.to_arrow(), array.len()))
            }
            Self::Null => Err(Problem::not_rewritable(
                "it holds values in a column of unknown type",
            )),
            Self::Integer { min, max } => {
                let longs = widen(&array);
                if !longs.iter().flatten().all(|n| (min..=max).contains(&n)) {
                    return Err(Problem::not_rewritable(
                        "it holds an integer that engines read differently",
                    ));
                }
                match target {
                    Type::Long => Ok(Arc::new(longs)),
                    _ => Ok(array),
                }
            }
            Self::FloatToDouble => {
                let floats = array.as_primitive::<Float32Type>();
                Ok(Arc::new(floats.unary::<_, Float64Type>(f64::from)))
            }
            Self::IntToDouble => {
                let ints = array.as_primitive::<Int32Type>();
                Ok(Arc::new(ints.unary::<_, Float64Type>(f64::from)))
            }
            Self::Decimal { added_scale } => to_decimals(&array, target, added_scale),
            Self::Date => {
                let days = array.as_primitive::<Int32Type>();
                Ok(Arc::new(days.reinterpret_cast::<Date32Type>()))
            }
            Self::Ticks(unit) => {
                let ticks = rescale(widen(&array), unit, unit_of(target))?;
                Ok(to_times(&ticks, target))
            }
            Self::Int96 => {
                let unit = unit_of(target);
                let mut ticks = Vec::with_capacity(array.len());
                for bytes in array.as_fixed_size_binary() {
                    let tick = bytes.map_or(Some(0), |bytes| int96_to_ticks(bytes, unit));
                    ticks.push(tick.ok_or_else(|| Problem::not_rewritable(INEXACT_TIME))?);
                }
                let ticks = Int64Array::try_new(ticks.into(), array.nulls().cloned())?;
                Ok(to_times(&ticks, target))
            }
            Self::Text => match StringArray::try_from_binary(array.as_binary::<i32>().clone()) {
                Ok(strings) => Ok(Arc::new(strings)),
                Err(_) => Err(Problem::not_rewritable(
                    "it holds a string that is not valid UTF-8",
                )),
            },
        }
    }
}

/// Returns the values of an `INT32` or `INT64` column.
fn widen(array: &ArrayRef) -> Int64Array {
    match array.as_primitive_opt::<Int32Type>() {
        Some(ints) => ints.unary(i64::from),
        None => array.as_primitive::<Int64Type>().clone(),
    }
}

fn unit_of(target: &Type) -> i64 {
    match target {
        Type::Timestamp {
            unit: TimeUnit::Nanosecond,
            ..
        } => NANOSECOND,
        _ => MICROSECOND,
    }
}

fn rescale(ticks: Int64Array, from_unit: i64, to_unit: i64) -> Result<Int64Array, Problem> {
    if from_unit == to_unit {
        return Ok(ticks);
    }
    let rescaled = if from_unit > to_unit {
        let factor = from_unit / to_unit;
        ticks.try_unary(|tick| tick.checked_mul(factor).ok_or(()))
    } else {
        let divisor = to_unit / from_unit;
        ticks.try_unary(|tick| (tick % divisor == 0).then_some(tick / divisor).ok_or(()))
    };
    rescaled.map_err(|()| Problem::not_rewritable(INEXACT_TIME))
}

fn to_times(ticks: &Int64Array, target: &Type) -> ArrayRef {
    let data_type = target.to_arrow();
    match target {
        Type::Time => Arc::new(ticks.reinterpret_cast::<Time64MicrosecondType>()),
        _ if unit_of(target) == NANOSECOND => {
            let times = ticks.reinterpret_cast::<TimestampNanosecondType>();
            Arc::new(times.with_data_type(data_type))
        }
        _ => {
            let times = ticks.reinterpret_cast::<TimestampMicrosecondType>();
            Arc::new(times.with_data_type(data_type))
        }
    }
}

/// Returns the microseconds of an INT96 timestamp, if it is a whole number of them.
pub fn int96_to_micros(bytes: &[u8]) -> Option<i64> {
    int96_to_ticks(bytes, MICROSECOND)
}

/// An INT96 timestamp is the nanosecond of the day and then the Julian day, both little-endian.
fn int96_to_ticks(bytes: &[u8], unit: i64) -> Option<i64> {
    let nanosecond = i64::from_le_bytes(*bytes.first_chunk()?);
    let day = i128::from(i32::from_le_bytes(*bytes.last_chunk()?)) - JULIAN_DAY_OF_EPOCH;
    if nanosecond % unit != 0 {
        return None;
    }
    i64::try_from(day * i128::from(DAY / unit) + i128::from(nanosecond / unit)).ok()
}

/// The digits are checked because the writer chooses the physical type from the precision, and
/// would cut a longer value short.
fn to_decimals(array: &ArrayRef, target: &Type, added_scale: u32) -> Result<ArrayRef, Problem> {
    let inexact = || Problem::not_rewritable(INEXACT_DECIMAL);
    let Type::Decimal { precision, scale } = target else {
        return Err(inexact());
    };
    let mut decimals: Decimal128Array = match array.data_type() {
        DataType::Int32 => array.as_primitive::<Int32Type>().unary(i128::from),
        DataType::Int64 => array.as_primitive::<Int64Type>().unary(i128::from),
        DataType::Binary => Decimal128Array::from_unary(array.as_binary::<i32>(), saturating_i128),
        _ => Decimal128Array::from_unary(array.as_fixed_size_binary(), saturating_i128),
    };
    if added_scale > 0 {
        let factor = 10_i128.saturating_pow(added_scale);
        decimals = decimals.unary(|unscaled| unscaled.saturating_mul(factor));
    }
    let limit = 10_u128.saturating_pow(u32::from(*precision));
    let fits = |unscaled: i128| unscaled.unsigned_abs() < limit;
    let all_slots_fit = decimals.values().iter().copied().all(fits);
    if !all_slots_fit && !decimals.iter().flatten().all(fits) {
        return Err(inexact());
    }
    let decimals = decimals.with_precision_and_scale(*precision, scale.cast_signed())?;
    Ok(Arc::new(decimals))
}

/// Reads a big-endian two's complement number. One that needs more than 128 bits saturates, and
/// so exceeds every precision.
fn saturating_i128(bytes: &[u8]) -> i128 {
    let Some((first, rest)) = bytes.split_first() else {
        return 0;
    };
    let first = i128::from(first.cast_signed());
    let rest = rest.iter().map(|byte| i128::from(*byte));
    if bytes.len() <= size_of::<i128>() {
        return rest.fold(first, |number, byte| (number << u8::BITS) | byte);
    }
    rest.fold(first, |number, byte| {
        number.saturating_mul(1 << u8::BITS).saturating_add(byte)
    })
}
