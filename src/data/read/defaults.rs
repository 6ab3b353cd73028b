//! Builds the value of a field that a file does not store.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef, ListArray, MapArray, StructArray, new_empty_array, new_null_array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::DataType;
use arrow_select::concat::concat;

use super::problem::Problem;
use crate::data::schema::{DefaultValue, Field, Type};
use crate::data::value::Value;

const WRONG_TYPE: &str = "a default or a partition value does not have the type of its column";
const AMBIGUOUS: &str = "it lacks a partition column for which engines supply different values";

/// Returns one row with the value of an absent field: its identity partition value, or else its
/// initial default, or else null.
pub fn absent_value(
    field: &Field,
    constants: &BTreeMap<i32, Option<Value>>,
) -> Result<ArrayRef, Problem> {
    let has_default = field.initial_default != DefaultValue::Null;
    match constants.get(&field.id) {
        Some(Some(constant)) => build(field, &DefaultValue::Primitive(constant.clone())),
        // Java prefers a null partition value to the default, and PyIceberg prefers the default.
        Some(None) if has_default => Err(Problem::not_rewritable(AMBIGUOUS)),
        // The spec gives the nested field its partition value, but engines give the struct null.
        _ if contains_constant(field, constants) => Err(Problem::not_rewritable(AMBIGUOUS)),
        _ => build(field, &field.initial_default),
    }
}

fn contains_constant(field: &Field, constants: &BTreeMap<i32, Option<Value>>) -> bool {
    field.field_type.children().into_iter().any(|child| {
        matches!(constants.get(&child.id), Some(Some(_))) || contains_constant(child, constants)
    })
}

fn build(field: &Field, value: &DefaultValue) -> Result<ArrayRef, Problem> {
    let field_type = &field.field_type;
    match (value, field_type) {
        (DefaultValue::Null, _) if field.is_required && *field_type != Type::Unknown => Err(
            Problem::not_rewritable("it lacks a required field that has no default"),
        ),
        (DefaultValue::Null, _) => Ok(new_null_array(&field_type.to_arrow(), 1)),
        (DefaultValue::Primitive(value), _) => {
            let row = value.repeat(field_type, 1);
            row.map_err(|_| Problem::not_rewritable(WRONG_TYPE))
        }
        (DefaultValue::Struct, Type::Struct(children)) => {
            let mut columns = Vec::new();
            for child in children {
                columns.push(build(child, &child.initial_default)?);
            }
            let fields = children.iter().map(Field::to_arrow).collect();
            let row = StructArray::try_new_with_length(fields, columns, None, 1)?;
            Ok(Arc::new(row))
        }
        (DefaultValue::List(values), Type::List(element)) => {
            let offsets = OffsetBuffer::from_lengths([values.len()]);
            let elements = build_each(element, values.iter())?;
            let element = Arc::new(element.to_arrow());
            let row = ListArray::try_new(element, offsets, elements, None)?;
            Ok(Arc::new(row))
        }
        (DefaultValue::Map(entries), Type::Map { key, value }) => {
            let offsets = OffsetBuffer::from_lengths([entries.len()]);
            let keys = build_each(key, entries.iter().map(|(key, _)| key))?;
            let values = build_each(value, entries.iter().map(|(_, value)| value))?;
            map_array(field_type, offsets, vec![keys, values], None)
        }
        _ => Err(Problem::not_rewritable(WRONG_TYPE)),
    }
}

fn build_each<'a>(
    field: &Field,
    values: impl Iterator<Item = &'a DefaultValue>,
) -> Result<ArrayRef, Problem> {
    let rows = values.map(|value| build(field, value));
    let rows = rows.collect::<Result<Vec<_>, _>>()?;
    if rows.is_empty() {
        return Ok(new_empty_array(&field.field_type.to_arrow()));
    }
    let rows: Vec<&dyn Array> = rows.iter().map(AsRef::as_ref).collect();
    Ok(concat(&rows)?)
}

/// Assembles an array of `map_type`. `entry_columns` holds the keys and the values.
pub fn map_array(
    map_type: &Type,
    offsets: OffsetBuffer<i32>,
    entry_columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef, Problem> {
    let DataType::Map(entry, is_sorted) = map_type.to_arrow() else {
        return Err(Problem::not_rewritable(WRONG_TYPE));
    };
    let fields = map_type.children().into_iter().map(Field::to_arrow);
    let entries = StructArray::try_new(fields.collect(), entry_columns, None)?;
    let map = MapArray::try_new(entry, offsets, entries, nulls, is_sorted)?;
    Ok(Arc::new(map))
}
