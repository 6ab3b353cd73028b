//! The Avro types and encodings of partition values.

use serde_json::{Value as Json, json};
use uuid::Uuid;

use crate::data::schema::{TimeUnit, Type};
use crate::data::transform::Transform;
use crate::data::value::{Partition, Value};
use crate::iceberg::FormatError;
use crate::iceberg::avro::{self, FieldSchema, encode};
use crate::iceberg::layout::{PartitionField, PartitionSpec};

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
const NANOSECONDS_PER_DAY: i64 = MICROSECONDS_PER_DAY * 1000;
const UUID_BYTES: usize = 16;
const MAX_DECIMAL_BYTES: usize = 16;

/// Returns the type with which a manifest stores the field, if the table's metadata determines it.
pub fn declared_type(field: &PartitionField) -> Option<Type> {
    let is_storable = |found: &&Type| **found != Type::Unknown && avro_type(found, 0).is_some();
    if field.transform == Some(Transform::Void) {
        // The specification allows `int` in place of the source's type.
        let source_type = field.result_type.as_ref().filter(is_storable);
        return Some(source_type.cloned().unwrap_or(Type::Int));
    }
    field.result_type.clone()
}

pub fn declared_types(spec: &PartitionSpec) -> Vec<Option<Type>> {
    spec.fields.iter().map(declared_type).collect()
}

/// Returns the type that a manifest has used for a field whose transform we do not know.
pub fn stored_type(field: &FieldSchema<'_>) -> Option<Type> {
    match (field.type_name(), field.schema["logicalType"].as_str()) {
        ("null", None) => Some(Type::Unknown),
        ("boolean", None) => Some(Type::Boolean),
        ("int", None) => Some(Type::Int),
        ("int", Some("date")) => Some(Type::Date),
        ("long", None) => Some(Type::Long),
        ("float", None) => Some(Type::Float),
        ("double", None) => Some(Type::Double),
        ("string", None) => Some(Type::String),
        ("bytes", None) => Some(Type::Binary),
        _ => None,
    }
}

/// Returns the size of the shortest two's complement that holds every decimal of this precision.
fn decimal_bytes(precision: u8) -> usize {
    let limit = 10_u128.saturating_pow(precision.into());
    let size = (1..MAX_DECIMAL_BYTES).find(|size| limit <= 1 << (8 * size - 1));
    size.unwrap_or(MAX_DECIMAL_BYTES)
}

/// Returns the Avro type for the values of a partition field, unless no field can have the type.
pub fn avro_type(value_type: &Type, field_id: i32) -> Option<Json> {
    // A schema may define each name only once.
    let name = format!("fixed_{field_id}");
    Some(match value_type {
        Type::Unknown => json!("null"),
        Type::Boolean => json!("boolean"),
        Type::Int => json!("int"),
        Type::Long => json!("long"),
        Type::Float => json!("float"),
        Type::Double => json!("double"),
        Type::String => json!("string"),
        Type::Binary => json!("bytes"),
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp { unit, is_utc } => {
            let logical_type = match unit {
                TimeUnit::Microsecond => "timestamp-micros",
                TimeUnit::Nanosecond => "timestamp-nanos",
            };
            json!({"type": "long", "logicalType": logical_type, "adjust-to-utc": is_utc})
        }
        Type::Decimal { precision, scale } => json!({
            "type": "fixed", "name": name, "size": decimal_bytes(*precision),
            "logicalType": "decimal", "precision": precision, "scale": scale,
        }),
        Type::Uuid => {
            json!({"type": "fixed", "name": name, "size": UUID_BYTES, "logicalType": "uuid"})
        }
        Type::Fixed(size) => json!({"type": "fixed", "name": name, "size": size}),
        Type::Variant
        | Type::Geometry { .. }
        | Type::Geography { .. }
        | Type::Struct(_)
        | Type::List(_)
        | Type::Map { .. } => return None,
    })
}

fn integer_from_bytes(bytes: &[u8]) -> Option<i64> {
    match bytes.try_into() {
        Ok(four) => Some(i32::from_le_bytes(four).into()),
        Err(_) => Some(i64::from_le_bytes(bytes.try_into().ok()?)),
    }
}

fn decimal_from_bytes(bytes: &[u8]) -> Option<i128> {
    let is_negative = bytes.first()?.cast_signed() < 0;
    let mut extended = [if is_negative { u8::MAX } else { 0 }; MAX_DECIMAL_BYTES];
    extended[MAX_DECIMAL_BYTES.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    Some(i128::from_be_bytes(extended))
}

/// Decodes Iceberg's binary single-value serialisation. The bytes may be of a type that has since
/// been promoted to `value_type`, which their length shows.
pub fn value_from_bytes(bytes: &[u8], value_type: &Type) -> Option<Value> {
    let is_narrow = bytes.len() == size_of::<i32>();
    Some(match value_type {
        Type::Boolean if bytes.len() == 1 => Value::Boolean(bytes != [0]),
        Type::Int | Type::Date => Value::Int(integer_from_bytes(bytes)?.try_into().ok()?),
        Type::Timestamp { unit, .. } if is_narrow => {
            let units_per_day = match unit {
                TimeUnit::Microsecond => MICROSECONDS_PER_DAY,
                TimeUnit::Nanosecond => NANOSECONDS_PER_DAY,
            };
            Value::Long(integer_from_bytes(bytes)?.checked_mul(units_per_day)?)
        }
        Type::Long | Type::Time | Type::Timestamp { .. } => Value::Long(integer_from_bytes(bytes)?),
        Type::Float => Value::Float(f32::from_le_bytes(bytes.try_into().ok()?)),
        Type::Double if is_narrow => {
            Value::Double(f32::from_le_bytes(bytes.try_into().ok()?).into())
        }
        Type::Double => Value::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
        Type::Decimal { .. } => Value::Decimal(decimal_from_bytes(bytes)?),
        Type::String => Value::String(str::from_utf8(bytes).ok()?.to_owned()),
        Type::Uuid if bytes.len() == UUID_BYTES => Value::Bytes(bytes.to_vec()),
        // Avro's own `uuid` type is a string.
        Type::Uuid => Value::Bytes(Uuid::try_parse_ascii(bytes).ok()?.as_bytes().to_vec()),
        Type::Fixed(_) | Type::Binary => Value::Bytes(bytes.to_vec()),
        _ => return None,
    })
}

/// How one manifest stores one partition field.
pub struct StoredField {
    pub value_type: Type,
    /// Whether the Avro type is `int`. A timestamp of that type is a date that has been promoted.
    is_int: bool,
}

impl StoredField {
    /// `stored` is `None` if the manifest lacks the field. Returns `None` if the manifest's values
    /// have another unit or scale than `value_type`, so that copying them would change them.
    pub fn new(value_type: Type, stored: Option<&FieldSchema<'_>>) -> Option<Self> {
        let schema = stored.map_or(&Json::Null, |stored| stored.schema);
        let expected = avro_type(&value_type, 0)?;
        let has_same_unit = match schema["logicalType"].as_str() {
            Some("decimal") => schema["scale"].as_i64().unwrap_or(0) == expected["scale"],
            Some(unit) if unit.contains("time") => {
                expected["logicalType"] == unit.trim_start_matches("local-")
            }
            _ => true,
        };
        let field = Self {
            value_type,
            is_int: stored.is_some_and(|stored| stored.type_name() == "int"),
        };
        Some(field).filter(|_| has_same_unit)
    }

    pub fn decode(&self, stored: avro::Value<'_>) -> Result<Option<Value>, FormatError> {
        let value_type = &self.value_type;
        let is_integer = matches!(
            value_type,
            Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. }
        );
        let value = match stored {
            avro::Value::Absent => return Ok(None),
            avro::Value::Integer(number) if is_integer && self.is_int => i32::try_from(number)
                .ok()
                .and_then(|number| value_from_bytes(&number.to_le_bytes(), value_type)),
            avro::Value::Integer(number) if is_integer => {
                value_from_bytes(&number.to_le_bytes(), value_type)
            }
            avro::Value::Bytes(bytes) if !is_integer => value_from_bytes(bytes, value_type),
            _ => None,
        };
        value.map(Some).ok_or_else(|| wrong_type(&stored))
    }
}

fn wrong_type(value: &dyn std::fmt::Display) -> FormatError {
    FormatError::Unsupported(format!(
        "the partition value {value} in a field of another type"
    ))
}

/// Appends the `partition` record of an entry.
pub fn encode_partition(
    out: &mut Vec<u8>,
    partition: &Partition,
    types: &[Type],
) -> Result<(), FormatError> {
    if partition.len() != types.len() {
        return Err(FormatError::damaged(
            "a partition does not have the fields of its spec",
        ));
    }
    for (value, value_type) in partition.iter().zip(types) {
        // The type `null` is not put into a union, and its value takes no bytes.
        if *value_type != Type::Unknown {
            encode::integer(out, value.is_some().into());
        }
        if let Some(value) = value {
            encode_value(out, value, value_type)?;
        }
    }
    Ok(())
}

fn encode_value(out: &mut Vec<u8>, value: &Value, value_type: &Type) -> Result<(), FormatError> {
    match (value, value_type) {
        (Value::Boolean(value), Type::Boolean) => encode::boolean(out, *value),
        (Value::Int(number), Type::Int | Type::Date) => encode::integer(out, (*number).into()),
        (Value::Long(number), Type::Long | Type::Time | Type::Timestamp { .. }) => {
            encode::integer(out, *number)
        }
        (Value::Float(number), Type::Float) => out.extend(number.to_le_bytes()),
        (Value::Double(number), Type::Double) => out.extend(number.to_le_bytes()),
        (Value::String(text), Type::String) => encode::bytes(out, text.as_bytes()),
        (Value::Bytes(bytes), Type::Binary) => encode::bytes(out, bytes),
        (Value::Bytes(bytes), Type::Uuid) if bytes.len() == UUID_BYTES => out.extend(bytes),
        (Value::Bytes(bytes), Type::Fixed(size)) if usize::try_from(*size) == Ok(bytes.len()) => {
            out.extend(bytes)
        }
        (Value::Decimal(unscaled), Type::Decimal { precision, .. }) => {
            let bytes = &unscaled.to_be_bytes()[MAX_DECIMAL_BYTES - decimal_bytes(*precision)..];
            if decimal_from_bytes(bytes) != Some(*unscaled) {
                return Err(wrong_type(unscaled));
            }
            out.extend(bytes);
        }
        _ => return Err(wrong_type(&format!("{value:?}"))),
    }
    Ok(())
}
