//! The columns of a table, and the Arrow types in which their values are held.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{self as arrow, DataType};
use arrow_select::nullif::nullif;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::arrays::{arrow_error, internal_error, without_dictionary};
use super::value::Value;
use crate::common::Error;
use crate::common::scalar::{MICROS, NANOS};

/// The field id of `_row_id`, which holds the lasting id of a row.
pub const ROW_ID: i32 = 2_147_483_540;
/// The field id of `_last_updated_sequence_number`.
pub const LAST_UPDATED_SEQUENCE_NUMBER: i32 = 2_147_483_539;

/// Iceberg reserves the ids from this one on for metadata columns.
pub const FIRST_RESERVED_ID: i32 = 2_147_483_448;
pub const MAX_DECIMAL_PRECISION: u8 = 38;

const UUID_BYTES: i32 = 16;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub fields: Vec<Field>,
    pub convention: Convention,
}

/// How a table format identifies its columns in Parquet files.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Convention {
    /// Every field has an id. A file without ids needs a [`NameMapping`].
    #[default]
    Iceberg,
    /// The fields of structs are matched by name.
    DeltaByName,
    /// The fields of structs are matched by id, and by name if they have no stored id.
    DeltaById,
}

impl Convention {
    /// Returns the id that files store for a field. In Delta, some fields or all of them have no
    /// id. Each of those gets a negative or a reserved one, which exists only in memory.
    pub fn stored_id(self, field: &Field) -> Option<i32> {
        let is_stored = self == Self::Iceberg || (0..FIRST_RESERVED_ID).contains(&field.id);
        is_stored.then_some(field.id)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub is_required: bool,
    pub field_type: Type,
    /// The value of this field in the rows of a file that lacks it.
    pub initial_default: DefaultValue,
}

#[derive(Clone, Debug, PartialEq)]
pub enum DefaultValue {
    Null,
    Primitive(Value),
    /// A struct that is not null. Each of its fields has its own default.
    Struct,
    List(Vec<DefaultValue>),
    Map(Vec<(DefaultValue, DefaultValue)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Microsecond,
    Nanosecond,
}

impl TimeUnit {
    pub fn per_second(self) -> i64 {
        match self {
            Self::Microsecond => MICROS,
            Self::Nanosecond => NANOS,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    /// A time of day, in microseconds.
    Time,
    Timestamp {
        unit: TimeUnit,
        is_utc: bool,
    },
    String,
    Uuid,
    Fixed(i32),
    Binary,
    /// Always null. It is not stored in files.
    Unknown,
    /// It is held as a struct of `metadata` and `value`, which have no field ids.
    Variant,
    /// It is held as well-known binary.
    Geometry {
        crs: Option<String>,
    },
    /// It is held as well-known binary.
    Geography {
        crs: Option<String>,
        algorithm: Option<String>,
    },
    Struct(Vec<Field>),
    List(Box<Field>),
    Map {
        key: Box<Field>,
        value: Box<Field>,
    },
}

impl Field {
    /// Returns an optional field without a default.
    pub fn optional(id: i32, name: &str, field_type: Type) -> Self {
        Self {
            id,
            name: name.to_owned(),
            is_required: false,
            field_type,
            initial_default: DefaultValue::Null,
        }
    }

    pub fn to_arrow(&self) -> arrow::Field {
        let is_nullable = !self.is_required || self.field_type == Type::Unknown;
        let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), self.id.to_string());
        arrow::Field::new(&self.name, self.field_type.to_arrow(), is_nullable)
            .with_metadata(HashMap::from([id]))
    }
}

impl Type {
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => {
                DataType::Decimal128(*precision, scale.cast_signed())
            }
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(arrow::TimeUnit::Microsecond),
            Self::Timestamp { unit, is_utc } => {
                let unit = match unit {
                    TimeUnit::Microsecond => arrow::TimeUnit::Microsecond,
                    TimeUnit::Nanosecond => arrow::TimeUnit::Nanosecond,
                };
                DataType::Timestamp(unit, is_utc.then(|| "UTC".into()))
            }
            Self::String => DataType::Utf8,
            Self::Uuid => DataType::FixedSizeBinary(UUID_BYTES),
            Self::Fixed(length) => DataType::FixedSizeBinary(*length),
            Self::Binary | Self::Geometry { .. } | Self::Geography { .. } => DataType::Binary,
            Self::Unknown => DataType::Null,
            Self::Variant => {
                let part = |name| arrow::Field::new(name, DataType::Binary, false);
                DataType::Struct(vec![part("metadata"), part("value")].into())
            }
            Self::Struct(fields) => DataType::Struct(fields.iter().map(Field::to_arrow).collect()),
            Self::List(element) => DataType::List(Arc::new(element.to_arrow())),
            Self::Map { key, value } => {
                let entry = DataType::Struct(vec![key.to_arrow(), value.to_arrow()].into());
                let entries = arrow::Field::new("key_value", entry, false);
                DataType::Map(Arc::new(entries), false)
            }
        }
    }

    /// Returns the fields of a struct, the element of a list, or the key and the value of a map.
    pub fn children(&self) -> Vec<&Field> {
        match self {
            Self::Struct(fields) => fields.iter().collect(),
            Self::List(element) => vec![element],
            Self::Map { key, value } => vec![key, value],
            _ => Vec::new(),
        }
    }
}

/// A field that is not inside a list or a map, so that each row has one value for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// The position of the top-level field, followed by the position within each nested struct.
    pub positions: Vec<usize>,
    pub field: Field,
}

impl Schema {
    pub fn iceberg(fields: Vec<Field>) -> Self {
        Self {
            fields,
            convention: Convention::Iceberg,
        }
    }

    pub fn to_arrow(&self) -> arrow::SchemaRef {
        let fields: arrow::Fields = self.fields.iter().map(Field::to_arrow).collect();
        Arc::new(arrow::Schema::new(fields))
    }

    /// Returns every field at every depth with its dotted name. A parent precedes its children.
    pub fn named_fields(&self) -> Vec<(String, &Field)> {
        fn add<'a>(name: String, field: &'a Field, named: &mut Vec<(String, &'a Field)>) {
            named.push((name.clone(), field));
            for child in field.field_type.children() {
                add(format!("{name}.{}", child.name), child, named);
            }
        }
        let mut named = Vec::new();
        for field in &self.fields {
            add(field.name.clone(), field, &mut named);
        }
        named
    }

    /// Finds the field with this id at the top level or in nested structs.
    pub fn column(&self, id: i32) -> Option<Column> {
        find_column(&self.fields, id)
    }
}

fn find_column(fields: &[Field], id: i32) -> Option<Column> {
    fields.iter().enumerate().find_map(|(position, field)| {
        let mut column = match &field.field_type {
            _ if field.id == id => Column {
                positions: Vec::new(),
                field: field.clone(),
            },
            Type::Struct(children) => find_column(children, id)?,
            _ => return None,
        };
        column.positions.insert(0, position);
        Some(column)
    })
}

impl Column {
    /// Returns this column's values in `batch`. A value is null if any of its parents is. A
    /// primitive column is not returned as a dictionary, even if the batch holds it as one.
    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef, Error> {
        let missing = || internal_error(format!("The rows lack the column {}.", self.field.name));
        let (first, nested) = self.positions.split_first().ok_or_else(missing)?;
        let mut values = batch.columns().get(*first).ok_or_else(missing)?;
        let mut parent_nulls = None;
        for position in nested {
            let parent = values.as_struct_opt().ok_or_else(missing)?;
            parent_nulls = NullBuffer::union(parent_nulls.as_ref(), parent.nulls());
            values = parent.columns().get(*position).ok_or_else(missing)?;
        }
        let mut values = Arc::clone(values);
        if let Some(nulls) = parent_nulls {
            let is_null = BooleanArray::new(!nulls.inner(), None);
            values = nullif(&values, &is_null).map_err(arrow_error)?;
        }
        without_dictionary(values)
    }
}

/// Assigns field ids to the columns of a file that has none, by their names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameMapping {
    pub fields: Vec<MappedField>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct MappedField {
    pub id: Option<i32>,
    pub names: Vec<String>,
    /// A list has the child `element`, and a map has `key` and `value`.
    pub children: NameMapping,
}
