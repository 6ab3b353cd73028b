//! Builds Arrow arrays from JSON values, for the fields of actions that have no type of their own.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Int32Array, Int64Array, ListArray, MapArray, StringArray, StructArray,
    new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, FieldRef};
use serde_json::Value;

/// Returns an array with one row for each value. It fails if a value has another type.
pub fn to_array<'a>(
    data_type: &DataType,
    values: impl Iterator<Item = Option<&'a Value>>,
) -> Result<ArrayRef, ArrowError> {
    let values = values.map(|value| value.filter(|value| !value.is_null()));
    build(data_type, &values.collect::<Vec<_>>())
}

pub fn nulls_of<T>(values: &[Option<T>]) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect())
}

fn build(data_type: &DataType, values: &[Option<&Value>]) -> Result<ArrayRef, ArrowError> {
    if values.iter().all(Option::is_none) {
        return Ok(new_null_array(data_type, values.len()));
    }
    Ok(match data_type {
        DataType::Boolean => Arc::new(BooleanArray::from(convert(values, Value::as_bool)?)),
        DataType::Int32 => {
            let to_int = |value: &Value| i32::try_from(value.as_i64()?).ok();
            Arc::new(Int32Array::from(convert(values, to_int)?))
        }
        DataType::Int64 => Arc::new(Int64Array::from(convert(values, Value::as_i64)?)),
        DataType::Struct(fields) => {
            let objects = convert(values, Value::as_object)?;
            let mut columns = Vec::new();
            for field in fields {
                let members = objects.iter().map(|object| (*object)?.get(field.name()));
                let members: Vec<Option<&Value>> = members.collect();
                columns.push(to_array(field.data_type(), members.into_iter())?);
            }
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns,
                nulls_of(values),
            )?)
        }
        DataType::List(element) => {
            let lists = convert(values, Value::as_array)?;
            let lengths = lists.iter().map(|list| list.map_or(0, Vec::len));
            let offsets = OffsetBuffer::from_lengths(lengths);
            let elements = lists.iter().flatten().flat_map(|list| list.iter());
            let elements = strings(elements)?;
            Arc::new(ListArray::try_new(
                element.clone(),
                offsets,
                elements,
                nulls_of(values),
            )?)
        }
        DataType::Map(entry, _) => build_maps(entry, values)?,
        _ => Arc::new(StringArray::from(convert(values, Value::as_str)?)),
    })
}

/// The elements of every list in a checkpoint, and the keys and values of every map, are strings.
fn strings<'a>(values: impl Iterator<Item = &'a Value>) -> Result<ArrayRef, ArrowError> {
    let values: Vec<Option<&Value>> = values.map(Some).collect();
    to_array(&DataType::Utf8, values.into_iter())
}

fn build_maps(entry: &FieldRef, values: &[Option<&Value>]) -> Result<ArrayRef, ArrowError> {
    let DataType::Struct(fields) = entry.data_type() else {
        return Err(ArrowError::SchemaError("a map has no entries".to_owned()));
    };
    let maps = convert(values, Value::as_object)?;
    let lengths = maps.iter().map(|map| map.map_or(0, |map| map.len()));
    let offsets = OffsetBuffer::from_lengths(lengths);
    let entries: Vec<_> = maps.iter().flatten().flat_map(|map| map.iter()).collect();
    let keys = StringArray::from_iter_values(entries.iter().map(|(key, _)| key));
    let texts = strings(entries.iter().map(|(_, value)| *value))?;
    let entries = StructArray::try_new(fields.clone(), vec![Arc::new(keys), texts], None)?;
    let maps = MapArray::try_new(entry.clone(), offsets, entries, nulls_of(values), false)?;
    Ok(Arc::new(maps))
}

fn convert<'a, T>(
    values: &[Option<&'a Value>],
    to_type: impl Fn(&'a Value) -> Option<T>,
) -> Result<Vec<Option<T>>, ArrowError> {
    let convert_one = |value: &'a Value| {
        to_type(value).ok_or_else(|| ArrowError::CastError(format!("{value} has the wrong type")))
    };
    let converted = values
        .iter()
        .map(|value| value.map(convert_one).transpose());
    converted.collect()
}
