//! The columns of a Delta table, with the types and the ids by which its data files are rewritten.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{Metadata, Protocol};
use crate::common::{Error, ErrorKind};
use crate::data::schema::{
    Convention, FIRST_RESERVED_ID, Field, MAX_DECIMAL_PRECISION, Schema, TimeUnit, Type,
};
use crate::data::value::Value;

const MAPPING_MODE: &str = "delta.columnMapping.mode";

/// Both schemas have the data columns in the table's order, followed by the partition columns.
///
/// Every field but the key of a map is optional, as in the files that Spark writes. A rewrite keeps
/// the values, so it need not enforce `NOT NULL`.
pub struct Columns {
    /// It has the names that users see.
    pub logical: Schema,
    /// It has the names in data files, statistics and partition values.
    pub physical: Schema,
    data_column_count: usize,
    /// The width of each `byte` and `short` field, by id. The schemas give them the type `int`.
    integer_bits: BTreeMap<i32, i8>,
}

fn unsupported(problem: String) -> Error {
    Error::new(
        ErrorKind::UnsupportedTable,
        format!("The table's schema {problem}."),
    )
    .with_hint("Maintain this table with its own engine.")
}

impl Columns {
    pub fn new(protocol: &Protocol, metadata: &Metadata) -> Result<Self, Error> {
        let parse_mode = |text: &str| match text.to_ascii_lowercase().as_str() {
            "none" => Some(None),
            _ if !protocol.supports_column_mapping() => None,
            "name" => Some(Some(Convention::DeltaByName)),
            "id" => Some(Some(Convention::DeltaById)),
            _ => None,
        };
        let expected = "none, or to name or id with a protocol that supports column mapping";
        let mapping = metadata.parse_property(MAPPING_MODE, expected, parse_mode)?;
        let mapping = mapping.flatten();
        let json: Json = serde_json::from_str(metadata.schema_string().unwrap_or_default())
            .map_err(|error| unsupported(format!("is not JSON ({error})")))?;
        let mut parser = Parser {
            has_mapping: mapping.is_some(),
            ..Parser::default()
        };
        let mut fields = parser.members(&json)?;

        let mut partition_fields = Vec::new();
        for name in &metadata.partition_columns {
            let is_named = |field: &Field| field.name.to_lowercase() == name.to_lowercase();
            let Some(position) = fields.iter().position(is_named) else {
                return Err(unsupported(format!("lacks the partition column {name:?}")));
            };
            partition_fields.push(fields.remove(position));
        }
        let data_column_count = fields.len();
        fields.extend(partition_fields);
        let logical = Schema {
            fields,
            convention: mapping.unwrap_or(Convention::DeltaByName),
        };
        let mut physical = logical.clone();
        rename(&mut physical.fields, &parser.physical_names)?;
        Ok(Self {
            logical,
            physical,
            data_column_count,
            integer_bits: parser.integer_bits,
        })
    }

    /// Returns the columns that are not partition columns, with their physical names.
    pub fn data_fields(&self) -> &[Field] {
        &self.physical.fields[..self.data_column_count]
    }

    /// Returns the partition columns, with their physical names.
    pub fn partition_fields(&self) -> &[Field] {
        &self.physical.fields[self.data_column_count..]
    }

    /// Returns whether a file's `partitionValues` has a key that is not exactly the physical name of
    /// a partition column. Its values cannot be trusted then, because a missing key stands for null.
    pub fn has_unknown_partition_key(&self, values: &Json) -> bool {
        let fields = self.partition_fields();
        let mut keys = values
            .as_object()
            .into_iter()
            .flat_map(|values| values.keys());
        keys.any(|key| fields.iter().all(|field| field.name != *key))
    }

    pub fn integer_bits(&self, field: &Field) -> Option<i8> {
        self.integer_bits.get(&field.id).copied()
    }

    /// Parses a partition value of the log, in which an empty text stands for null. The error is a
    /// clause that says why the value is not certain.
    pub fn exact_partition_value(
        field: &Field,
        text: Option<&str>,
    ) -> Result<Option<Value>, &'static str> {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        match field.field_type {
            // Spark stores the bytes as text, and delta-rs stores an escape for each of them.
            Type::Binary => Err("is binary, which engines serialise differently"),
            // Each reader takes such a value to be in its own time zone.
            Type::Timestamp { is_utc: true, .. } if !has_time_zone(text) => {
                Err("is a timestamp without a time zone")
            }
            _ => Value::parse(text, &field.field_type)
                .map(Some)
                .ok_or("does not have the type of its column"),
        }
    }
}

fn has_time_zone(timestamp: &str) -> bool {
    let time = timestamp.split_once(['T', ' ']);
    time.is_some_and(|(_, time)| time.contains(['Z', '+', '-']))
}

/// Finds a field at the top level or in nested structs. Like Spark, it ignores case.
pub fn find_field<'a>(fields: &'a [Field], path: &[String]) -> Option<&'a Field> {
    let (name, rest) = path.split_first()?;
    let name = name.to_lowercase();
    let field = fields
        .iter()
        .find(|field| field.name.to_lowercase() == name)?;
    match &field.field_type {
        _ if rest.is_empty() => Some(field),
        Type::Struct(members) => find_field(members, rest),
        _ => None,
    }
}

/// Gives the members of a struct, and those below them, their physical names.
fn rename(members: &mut [Field], names: &BTreeMap<i32, String>) -> Result<(), Error> {
    let mut used = BTreeSet::new();
    for field in members {
        if let Some(name) = names.get(&field.id) {
            field.name.clone_from(name);
        }
        if !used.insert(field.name.to_lowercase()) {
            return Err(unsupported(format!("has the name {:?} twice", field.name)));
        }
        match &mut field.field_type {
            Type::Struct(members) => rename(members, names)?,
            Type::List(element) => rename(std::slice::from_mut(&mut **element), names)?,
            Type::Map { key, value } => {
                rename(std::slice::from_mut(&mut **key), names)?;
                rename(std::slice::from_mut(&mut **value), names)?;
            }
            _ => {}
        }
    }
    Ok(())
}

#[derive(Default)]
struct Parser {
    has_mapping: bool,
    ids: BTreeSet<i32>,
    physical_names: BTreeMap<i32, String>,
    integer_bits: BTreeMap<i32, i8>,
}

impl Parser {
    /// Takes the id that the schema gives a field. Without one, it makes up a negative id.
    fn take_id(&mut self, stored: &Json) -> Result<i32, Error> {
        let id = if stored.is_null() || !self.has_mapping {
            Some(-1 - self.ids.len() as i32)
        } else {
            let id = stored.as_i64().and_then(|id| i32::try_from(id).ok());
            id.filter(|id| (0..FIRST_RESERVED_ID).contains(id))
        };
        id.filter(|id| self.ids.insert(*id))
            .ok_or_else(|| unsupported(format!("has the invalid or repeated field id {stored}")))
    }

    fn members(&mut self, struct_type: &Json) -> Result<Vec<Field>, Error> {
        let Some(members) = struct_type["fields"].as_array() else {
            return Err(unsupported("has a struct without fields".to_owned()));
        };
        members.iter().map(|member| self.member(member)).collect()
    }

    fn member(&mut self, json: &Json) -> Result<Field, Error> {
        let Some(name) = json["name"].as_str() else {
            return Err(unsupported("has a field without a name".to_owned()));
        };
        let metadata = &json["metadata"];
        let stored_id = &metadata["delta.columnMapping.id"];
        let id = self.take_id(stored_id)?;
        let mut physical_name = name;
        if self.has_mapping {
            let stored_name = metadata["delta.columnMapping.physicalName"].as_str();
            physical_name = stored_name
                .filter(|_| !stored_id.is_null())
                .ok_or_else(|| {
                    unsupported(format!(
                        "gives the field {name:?} no id or no physical name"
                    ))
                })?;
            self.physical_names.insert(id, physical_name.to_owned());
        }
        let nested_ids = &metadata["delta.columnMapping.nested.ids"];
        let field_type = self.field_type(id, &json["type"], physical_name, nested_ids)?;
        Ok(Field::optional(id, name, field_type))
    }

    /// `path` starts at the nearest field of a struct. That field's `nested_ids` are keyed by it.
    fn field_type(
        &mut self,
        id: i32,
        json: &Json,
        path: &str,
        nested_ids: &Json,
    ) -> Result<Type, Error> {
        let mut child = |name: &str, type_key: &str| {
            let path = format!("{path}.{name}");
            let id = self.take_id(&nested_ids[&path])?;
            let child_type = self.field_type(id, &json[type_key], &path, nested_ids)?;
            Ok::<_, Error>(Box::new(Field::optional(id, name, child_type)))
        };
        match json["type"].as_str() {
            Some("array") => Ok(Type::List(child("element", "elementType")?)),
            Some("map") => {
                let mut key = child("key", "keyType")?;
                key.is_required = true;
                let value = child("value", "valueType")?;
                Ok(Type::Map { key, value })
            }
            Some("struct") => Ok(Type::Struct(self.members(json)?)),
            Some("udt") => self.field_type(id, &json["sqlType"], path, nested_ids),
            _ => json
                .as_str()
                .and_then(|name| self.primitive(id, name))
                .ok_or_else(|| {
                    unsupported(format!(
                        "has the type {json}, which Lakewarden does not know"
                    ))
                }),
        }
    }

    fn primitive(&mut self, id: i32, name: &str) -> Option<Type> {
        let timestamp = |is_utc| Type::Timestamp {
            unit: TimeUnit::Microsecond,
            is_utc,
        };
        Some(match name {
            "boolean" => Type::Boolean,
            "byte" | "short" => {
                let bits = if name == "byte" { 8 } else { 16 };
                self.integer_bits.insert(id, bits);
                Type::Int
            }
            "integer" => Type::Int,
            "long" => Type::Long,
            "float" => Type::Float,
            "double" => Type::Double,
            "date" => Type::Date,
            "timestamp" => timestamp(true),
            "timestamp_ntz" => timestamp(false),
            "string" => Type::String,
            "binary" => Type::Binary,
            "variant" => Type::Variant,
            "void" => Type::Unknown,
            _ => {
                let digits = name.strip_prefix("decimal(")?.strip_suffix(')')?;
                let (precision, scale) = digits.split_once(',')?;
                let precision = precision.trim().parse().ok()?;
                let scale = scale.trim().parse().ok()?;
                let is_valid =
                    (1..=MAX_DECIMAL_PRECISION).contains(&precision) && scale <= precision;
                is_valid.then_some(Type::Decimal { precision, scale })?
            }
        })
    }
}
