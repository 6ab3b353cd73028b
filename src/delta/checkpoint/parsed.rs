//! The columns `stats_parsed` and `partitionValues_parsed`, in which a checkpoint can hold a
//! file's statistics and partition values with the types of the table's columns.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimestampMicrosecondType, TimestampMillisecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, StringArray,
    StructArray,
};
use arrow_schema::{ArrowError, DataType, TimeUnit as ArrowUnit};
use serde_json::value::RawValue;

use super::cell::Cell;
use super::json_arrays::nulls_of;
use crate::data::read::int96_to_micros;
use crate::data::schema::{Field, TimeUnit, Type};
use crate::data::value::Value;
use crate::delta::FileAction;
use crate::delta::columns::Columns;
use crate::delta::statistics::{Bound, bound_to_json, has_bounds, json_object};

/// Converts a value of `stats_parsed` to JSON. It leaves out the bounds that JSON cannot hold.
///
/// Some writers store the bounds of a `timestamp` column without a time zone. Such a bound counts as
/// local time only if the table has a `timestamp_ntz` column, whose unit is always the microsecond.
pub fn statistics_to_json(statistics: Cell<'_>, has_timestamp_ntz: bool) -> Option<String> {
    json_object(statistics.members().map(|(name, statistic)| {
        let bound = if name == "maxValues" {
            Bound::Upper
        } else {
            Bound::Lower
        };
        (name, to_json(statistic, bound, has_timestamp_ntz))
    }))
}

fn to_json(cell: Cell<'_>, bound: Bound, has_timestamp_ntz: bool) -> Option<String> {
    let Cell { array, row } = cell;
    let timestamp = |is_utc| Type::Timestamp {
        unit: TimeUnit::Microsecond,
        is_utc,
    };
    let value_type = match array.data_type() {
        DataType::Struct(_) => {
            let convert = |(name, member)| (name, to_json(member, bound, has_timestamp_ntz));
            return json_object(cell.members().map(convert));
        }
        DataType::Int8 => return Some(array.as_primitive::<Int8Type>().value(row).to_string()),
        DataType::Int16 => return Some(array.as_primitive::<Int16Type>().value(row).to_string()),
        DataType::FixedSizeBinary(12) => {
            let micros = int96_to_micros(array.as_fixed_size_binary().value(row))?;
            return bound_to_json(&Value::Long(micros), &timestamp(true), bound);
        }
        DataType::Timestamp(ArrowUnit::Millisecond, None) if has_timestamp_ntz => return None,
        DataType::Timestamp(ArrowUnit::Millisecond, _) => {
            let millis = array.as_primitive::<TimestampMillisecondType>().value(row);
            let micros = Value::Long(millis.checked_mul(1000)?);
            return bound_to_json(&micros, &timestamp(true), bound);
        }
        DataType::Timestamp(ArrowUnit::Microsecond, zone) => {
            timestamp(zone.is_some() || !has_timestamp_ntz)
        }
        DataType::Boolean => Type::Boolean,
        DataType::Int32 => Type::Int,
        DataType::Int64 => Type::Long,
        DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Date32 => Type::Date,
        DataType::Utf8 => Type::String,
        DataType::Decimal128(precision, scale) => Type::Decimal {
            precision: *precision,
            scale: u8::try_from(*scale).ok()?,
        },
        _ => return None,
    };
    bound_to_json(&Value::from_array(array, row).ok()??, &value_type, bound)
}

/// Builds the two columns for one table.
pub struct ParsedColumns {
    columns: Columns,
    /// The fields of `stats_parsed`.
    statistics: Vec<Field>,
}

impl ParsedColumns {
    /// `indexed` are the table's columns that have statistics.
    pub fn new(columns: Columns, indexed: &[Field]) -> Self {
        const NO_COLUMN: i32 = i32::MIN;
        let count = |field: &Field| Some(Field::optional(NO_COLUMN, &field.name, Type::Long));
        let bound = |field: &Field| has_bounds(&field.field_type).then(|| field.clone());
        let mut statistics = vec![Field::optional(NO_COLUMN, "numRecords", Type::Long)];
        for (name, fields) in [
            ("minValues", map_leaves(indexed, &bound)),
            ("maxValues", map_leaves(indexed, &bound)),
            ("nullCount", map_leaves(indexed, &count)),
        ] {
            if !fields.is_empty() {
                statistics.push(Field::optional(NO_COLUMN, name, Type::Struct(fields)));
            }
        }
        statistics.push(Field::optional(NO_COLUMN, "tightBounds", Type::Boolean));
        Self {
            columns,
            statistics,
        }
    }

    /// Returns the name and the values of each column. A row is `None` if it has another action.
    pub fn build(
        &self,
        adds: &[Option<&FileAction>],
    ) -> Result<Vec<(&'static str, ArrayRef)>, ArrowError> {
        let parse = |add: &Option<&FileAction>| {
            let json = (*add)?.stats.as_deref()?;
            RawValue::from_string(json.to_owned()).ok()
        };
        let statistics: Vec<Option<Box<RawValue>>> = adds.iter().map(parse).collect();
        let statistics: Vec<_> = statistics.iter().map(Option::as_deref).collect();
        let mut built = vec![("stats_parsed", self.structs(&self.statistics, &statistics)?)];
        if !self.columns.partition_fields().is_empty() {
            built.push(("partitionValues_parsed", self.partition_values(adds)?));
        }
        Ok(built)
    }

    fn partition_values(&self, adds: &[Option<&FileAction>]) -> Result<ArrayRef, ArrowError> {
        for add in adds.iter().flatten() {
            let values = add.other_field("partitionValues");
            if values.is_some_and(|values| self.columns.has_unknown_partition_key(values)) {
                let path = &add.path;
                return Err(ArrowError::CastError(format!(
                    "a partition value of {path} is not named after a partition column"
                )));
            }
        }
        let mut members = Vec::new();
        for field in self.columns.partition_fields() {
            let mut values = Vec::new();
            for add in adds {
                let text = add.and_then(|add| add.partition_value(&field.name));
                let value = Columns::exact_partition_value(field, text).map_err(|problem| {
                    let name = &field.name;
                    ArrowError::CastError(format!(
                        "a value of the partition column {name} {problem}"
                    ))
                })?;
                values.push(value);
            }
            members.push((field.name.as_str(), self.primitives(field, &values)));
        }
        to_struct(members, adds)
    }

    /// Statistics are optional, so any that cannot be read become null.
    fn structs(
        &self,
        fields: &[Field],
        rows: &[Option<&RawValue>],
    ) -> Result<ArrayRef, ArrowError> {
        let objects: Vec<Option<BTreeMap<Cow<'_, str>, &RawValue>>> = rows
            .iter()
            .map(|row| serde_json::from_str((*row)?.get()).ok())
            .collect();
        let mut members = Vec::new();
        for field in fields {
            let name = field.name.as_str();
            let rows = objects
                .iter()
                .map(|object| object.as_ref()?.get(name).copied());
            let array = match &field.field_type {
                Type::Struct(fields) => self.structs(fields, &rows.collect::<Vec<_>>())?,
                value_type => {
                    let values = rows.map(|row| parse_value(row?, value_type));
                    self.primitives(field, &values.collect::<Vec<_>>())
                }
            };
            members.push((name, array));
        }
        to_struct(members, &objects)
    }

    fn primitives(&self, field: &Field, values: &[Option<Value>]) -> ArrayRef {
        let data_type = match self.columns.integer_bits(field) {
            Some(8) => DataType::Int8,
            Some(_) => DataType::Int16,
            None => field.field_type.to_arrow(),
        };
        macro_rules! each {
            ($variant:ident) => {
                values.iter().map(|value| match value {
                    Some(Value::$variant(value)) => Some(value),
                    _ => None,
                })
            };
        }
        match data_type {
            DataType::Boolean => Arc::new(BooleanArray::from_iter(
                each!(Boolean).map(Option::<&bool>::copied),
            )),
            DataType::Int8 => numbers::<Int8Type, _>(each!(Int), data_type),
            DataType::Int16 => numbers::<Int16Type, _>(each!(Int), data_type),
            DataType::Int32 => numbers::<Int32Type, _>(each!(Int), data_type),
            DataType::Date32 => numbers::<Date32Type, _>(each!(Int), data_type),
            DataType::Int64 => numbers::<Int64Type, _>(each!(Long), data_type),
            DataType::Timestamp(..) => {
                numbers::<TimestampMicrosecondType, _>(each!(Long), data_type)
            }
            DataType::Float32 => numbers::<Float32Type, _>(each!(Float), data_type),
            DataType::Float64 => numbers::<Float64Type, _>(each!(Double), data_type),
            DataType::Decimal128(..) => numbers::<Decimal128Type, _>(each!(Decimal), data_type),
            DataType::Binary => Arc::new(BinaryArray::from_iter(each!(Bytes))),
            _ => Arc::new(StringArray::from_iter(each!(String))),
        }
    }
}

/// Replaces or removes each field that is not a struct, and removes the structs that become empty.
fn map_leaves(fields: &[Field], map: &dyn Fn(&Field) -> Option<Field>) -> Vec<Field> {
    let map_field = |field: &Field| {
        let Type::Struct(members) = &field.field_type else {
            return map(field);
        };
        let members = map_leaves(members, map);
        let has_members = !members.is_empty();
        has_members.then(|| Field::optional(field.id, &field.name, Type::Struct(members)))
    };
    fields.iter().filter_map(map_field).collect()
}

fn parse_value(json: &RawValue, value_type: &Type) -> Option<Value> {
    match serde_json::from_str::<String>(json.get()) {
        Ok(text) => Value::parse(&text, value_type),
        Err(_) if *value_type == Type::String => None,
        Err(_) => Value::parse(json.get(), value_type),
    }
}

fn numbers<'a, T: ArrowPrimitiveType, N: Copy + TryInto<T::Native> + 'a>(
    values: impl Iterator<Item = Option<&'a N>>,
    data_type: DataType,
) -> ArrayRef {
    let numbers = values.map(|value| (*value?).try_into().ok());
    Arc::new(
        numbers
            .collect::<PrimitiveArray<T>>()
            .with_data_type(data_type),
    )
}

/// Returns a struct of optional fields, which is null where `rows` has `None`.
pub fn to_struct<T>(
    members: Vec<(&str, ArrayRef)>,
    rows: &[Option<T>],
) -> Result<ArrayRef, ArrowError> {
    let field = |(name, array): &(&str, ArrayRef)| {
        arrow_schema::Field::new(*name, array.data_type().clone(), true)
    };
    let fields = members.iter().map(field).collect();
    let arrays = members.into_iter().map(|(_, array)| array).collect();
    Ok(Arc::new(StructArray::try_new(
        fields,
        arrays,
        nulls_of(rows),
    )?))
}
