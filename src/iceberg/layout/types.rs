//! Parses the JSON forms of schemas, default values and name mappings.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value as Json;

use crate::data::schema::{
    DefaultValue, Field, MAX_DECIMAL_PRECISION, MappedField, NameMapping, Schema, TimeUnit, Type,
};
use crate::data::value::Value;
use crate::iceberg::FormatError;

pub fn parse_schema(json: &Json) -> Result<Schema, FormatError> {
    let schema = Schema::iceberg(parse_fields(json)?);
    let mut ids = HashSet::new();
    for (_, field) in schema.named_fields() {
        if !ids.insert(field.id) {
            let problem = format!("its schema has the field id {} twice", field.id);
            return Err(FormatError::damaged(problem));
        }
    }
    Ok(schema)
}

fn parse_fields(parent: &Json) -> Result<Vec<Field>, FormatError> {
    let fields = parent["fields"]
        .as_array()
        .ok_or_else(|| FormatError::damaged("a struct in its schema has no list of fields"))?;
    fields
        .iter()
        .map(|field| parse_field(field, parse_type(&field["type"])?))
        .collect()
}

fn parse_field(json: &Json, field_type: Type) -> Result<Field, FormatError> {
    let name = String::deserialize(&json["name"])?;
    let initial_default = parse_default(&json["initial-default"], &field_type)
        .ok_or_else(|| FormatError::Unsupported(format!("a default for the column {name:?}")))?;
    Ok(Field {
        id: i32::deserialize(&json["id"])?,
        name,
        is_required: bool::deserialize(&json["required"])?,
        field_type,
        initial_default,
    })
}

/// Parses the `element` of a list, or the `key` or the `value` of a map.
fn parse_member(parent: &Json, name: &str) -> Result<Box<Field>, FormatError> {
    let id = i32::deserialize(&parent[format!("{name}-id")])?;
    let mut field = Field::optional(id, name, parse_type(&parent[name])?);
    field.is_required = name == "key" || bool::deserialize(&parent[format!("{name}-required")])?;
    Ok(Box::new(field))
}

pub fn parse_type(json: &Json) -> Result<Type, FormatError> {
    let unsupported = || FormatError::Unsupported(format!("the column type {json}"));
    if let Some(name) = json.as_str() {
        return parse_primitive(name).ok_or_else(unsupported);
    }
    match json["type"].as_str() {
        Some("struct") => Ok(Type::Struct(parse_fields(json)?)),
        Some("list") => Ok(Type::List(parse_member(json, "element")?)),
        Some("map") => Ok(Type::Map {
            key: parse_member(json, "key")?,
            value: parse_member(json, "value")?,
        }),
        _ => Err(unsupported()),
    }
}

/// Parses a type such as `long`, `fixed[16]` or `decimal(9, 2)`.
fn parse_primitive(text: &str) -> Option<Type> {
    let (name, arguments) = match text.split_once(['(', '[']) {
        Some((name, rest)) => {
            let arguments = rest.trim_end().strip_suffix([')', ']'])?;
            (name, arguments.split(',').map(str::trim).collect())
        }
        None => (text, Vec::new()),
    };
    let timestamp = |unit, is_utc| Type::Timestamp { unit, is_utc };
    let argument = |index: usize| arguments.get(index).map(|text| (*text).to_owned());
    Some(
        match (name.trim().to_ascii_lowercase().as_str(), &arguments[..]) {
            ("boolean", []) => Type::Boolean,
            ("int", []) => Type::Int,
            ("long", []) => Type::Long,
            ("float", []) => Type::Float,
            ("double", []) => Type::Double,
            ("date", []) => Type::Date,
            ("time", []) => Type::Time,
            ("timestamp", []) => timestamp(TimeUnit::Microsecond, false),
            ("timestamptz", []) => timestamp(TimeUnit::Microsecond, true),
            ("timestamp_ns", []) => timestamp(TimeUnit::Nanosecond, false),
            ("timestamptz_ns", []) => timestamp(TimeUnit::Nanosecond, true),
            ("string", []) => Type::String,
            ("uuid", []) => Type::Uuid,
            ("binary", []) => Type::Binary,
            ("unknown", []) => Type::Unknown,
            ("variant", []) => Type::Variant,
            ("fixed", [length]) => Type::Fixed(length.parse().ok().filter(|length| *length > 0)?),
            ("decimal", [precision, scale]) => {
                let precision: u8 = precision.parse().ok()?;
                let scale: u8 = scale.parse().ok()?;
                if !(1..=MAX_DECIMAL_PRECISION).contains(&precision) || scale > precision {
                    return None;
                }
                Type::Decimal { precision, scale }
            }
            ("geometry", [] | [_]) => Type::Geometry { crs: argument(0) },
            ("geography", [] | [_] | [_, _]) => Type::Geography {
                crs: argument(0),
                algorithm: argument(1),
            },
            _ => return None,
        },
    )
}

/// Returns `None` if the value does not fit the type, or if the specification does not allow it.
fn parse_default(json: &Json, value_type: &Type) -> Option<DefaultValue> {
    let parse_all = |list: &Json, field: &Field| -> Option<Vec<DefaultValue>> {
        let items = list.as_array()?.iter();
        items
            .map(|item| parse_default(item, &field.field_type))
            .collect()
    };
    match (json, value_type) {
        (Json::Null, _) => Some(DefaultValue::Null),
        (_, Type::Unknown | Type::Variant | Type::Geometry { .. } | Type::Geography { .. }) => None,
        (_, Type::Struct(_)) => json.as_object()?.is_empty().then_some(DefaultValue::Struct),
        (_, Type::List(element)) => parse_all(json, element).map(DefaultValue::List),
        (_, Type::Map { key, value }) => {
            let keys = parse_all(&json["keys"], key)?;
            let values = parse_all(&json["values"], value)?;
            if keys.len() != values.len() {
                return None;
            }
            Some(DefaultValue::Map(keys.into_iter().zip(values).collect()))
        }
        (Json::String(text), _) => Value::parse(text, value_type).map(DefaultValue::Primitive),
        (Json::Number(number), Type::Float) => {
            let rounded = number.as_f64()? as f32;
            Some(DefaultValue::Primitive(Value::Float(rounded)))
        }
        (Json::Number(_) | Json::Bool(_), _) => {
            Value::parse(&json.to_string(), value_type).map(DefaultValue::Primitive)
        }
        _ => None,
    }
}

/// Finds a field at the top level or in nested structs. Returns its parents and then the field.
fn path_to(parent: &Json, id: i32) -> Option<Vec<&Json>> {
    parent["fields"].as_array()?.iter().find_map(|field| {
        if field["id"] == id {
            return Some(vec![field]);
        }
        let mut path = path_to(&field["type"], id)?;
        path.insert(0, field);
        Some(path)
    })
}

/// Returns the type that the first of `schemas` with this column gives it.
pub fn column_type(schemas: &[Json], id: i32) -> Option<Type> {
    let path = schemas.iter().find_map(|schema| path_to(schema, id))?;
    parse_type(&path.last()?["type"]).ok()
}

/// Builds a schema of only these columns, each from the first of `schemas` that has it.
pub fn select_columns(schemas: &[Json], ids: &[i32]) -> Result<Option<Schema>, FormatError> {
    let mut selected = Schema::default();
    for id in ids {
        let Some(path) = schemas.iter().find_map(|schema| path_to(schema, *id)) else {
            return Ok(None);
        };
        add_column(&mut selected.fields, &path)?;
    }
    Ok(Some(selected))
}

/// Every field is added as optional, because files that were written after a required column was
/// dropped do not have it.
fn add_column(fields: &mut Vec<Field>, path: &[&Json]) -> Result<(), FormatError> {
    let Some((json, rest)) = path.split_first() else {
        return Ok(());
    };
    if !fields.iter().any(|field| json["id"] == field.id) {
        let field_type = if rest.is_empty() {
            parse_type(&json["type"])?
        } else {
            Type::Struct(Vec::new())
        };
        fields.push(Field {
            is_required: false,
            ..parse_field(json, field_type)?
        });
    }
    let field = fields.iter_mut().find(|field| json["id"] == field.id);
    if let Some(Type::Struct(children)) = field.map(|field| &mut field.field_type) {
        add_column(children, rest)?;
    }
    Ok(())
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedFieldJson {
    field_id: Option<i32>,
    names: Option<Vec<String>>,
    fields: Option<Vec<MappedFieldJson>>,
}

pub fn parse_name_mapping(text: &str) -> Result<NameMapping, serde_json::Error> {
    fn convert(fields: Vec<MappedFieldJson>) -> NameMapping {
        let fields = fields.into_iter().map(|field| MappedField {
            id: field.field_id,
            names: field.names.unwrap_or_default(),
            children: convert(field.fields.unwrap_or_default()),
        });
        NameMapping {
            fields: fields.collect(),
        }
    }
    serde_json::from_str(text).map(convert)
}
