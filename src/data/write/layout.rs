//! Maps a table's schema to a Parquet schema, as Iceberg's Java library or Delta's protocol does.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_schema::{self as arrow, DataType};
use parquet::basic::{self, LogicalType, Repetition, Type as Physical};
use parquet::errors::ParquetError;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type as ParquetType, TypePtr};

use super::options::{ColumnOptions, MetricsMode, WriteOptions};
use crate::common::{Error, ErrorKind};
use crate::data::schema::{Convention, DefaultValue, Field, TimeUnit, Type};

const MAX_INT32_DIGITS: u8 = 9;
const MAX_INT64_DIGITS: u8 = 18;
const UUID_BYTES: i32 = 16;
const VARIANT_VERSION: i8 = 1;

/// The columns of the files that one set of options produces.
pub struct Layout {
    pub parquet: Arc<SchemaDescriptor>,
    /// One for each Parquet column, in the same order.
    pub leaves: Vec<Leaf>,
    pub omitted: Vec<OmittedField>,
}

/// A Parquet column.
pub struct Leaf {
    pub column: ColumnDescPtr,
    /// The position of the top-level field, followed by the position within each nested type.
    pub path: Vec<usize>,
    /// The top-level field, reduced to the branch that leads to this column. A map is reduced to a
    /// list of its keys or of its values, which has the same repetition and definition levels.
    pub branch: arrow::Field,
    pub data_type: DataType,
    /// The id and the type of the table's field. Both columns of a variant have the variant's.
    pub id: i32,
    pub field_type: Type,
    pub options: ColumnOptions,
}

/// A nested field that Parquet cannot store, such as a struct whose fields are all `unknown`.
/// Readers take it to be null, so it must be null in every row.
pub struct OmittedField {
    pub name: String,
    pub path: Vec<usize>,
}

impl Leaf {
    pub fn is_repeated(&self) -> bool {
        self.column.max_rep_level() > 0
    }

    pub fn is_floating_point(&self) -> bool {
        matches!(self.field_type, Type::Float | Type::Double)
    }

    /// Returns whether the order of the stored values means something, so that they have bounds.
    pub fn is_ordered(&self) -> bool {
        !matches!(
            self.field_type,
            Type::Variant | Type::Geometry { .. } | Type::Geography { .. }
        )
    }
}

impl Layout {
    pub fn new(options: &WriteOptions) -> Result<Self, Error> {
        let mut builder = Builder {
            options,
            ancestors: Vec::new(),
            path: Vec::new(),
            leaves: Vec::new(),
            omitted: Vec::new(),
        };
        let fields = builder.convert_struct(&options.schema.fields)?;
        if fields.is_empty() {
            let message = "The table has no column that Parquet can store.";
            return Err(Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint("Add a column of a type other than unknown."));
        }
        let root = ParquetType::group_type_builder("table").with_fields(fields);
        let root = root.build().map_err(schema_error)?;
        let parquet = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        let leaves = (builder.leaves.into_iter().zip(parquet.columns()))
            .map(|(leaf, column)| leaf.complete(column, options))
            .collect();
        Ok(Self {
            parquet,
            leaves,
            omitted: builder.omitted,
        })
    }
}

/// Returns the error for an [`OmittedField`] that is not always null.
pub fn unstorable_field_error(name: &str) -> Error {
    let message = format!(
        "The field {name} is not always null, but Parquet cannot store it, because its content \
         has the type unknown."
    );
    Error::new(ErrorKind::UnsupportedTable, message)
        .with_hint("Promote its content to another type, or drop the field.")
}

fn schema_error(error: ParquetError) -> Error {
    let message = "The table's schema cannot be expressed in Parquet.";
    Error::new(ErrorKind::UnsupportedTable, message)
        .with_source(error)
        .with_hint("Drop the column, or replace it with one of a valid type.")
}

/// A leaf whose Parquet column does not exist yet.
struct PendingLeaf<'a> {
    field: &'a Field,
    path: Vec<usize>,
    branch: arrow::Field,
    data_type: DataType,
}

impl PendingLeaf<'_> {
    fn complete(self, column: &ColumnDescPtr, options: &WriteOptions) -> Leaf {
        let options = options.columns.get(&self.field.id);
        let mut options = options.cloned().unwrap_or_default();
        if self.field.field_type == Type::Variant {
            options.bloom_filter = None;
            // A variant has the counts of its first column, `metadata`.
            if self.path.last() != Some(&0) {
                options.metrics = MetricsMode::None;
            }
        }
        if column.physical_type() == Physical::BOOLEAN {
            options.bloom_filter = None;
            options.may_use_dictionary = false;
        }
        Leaf {
            column: column.clone(),
            path: self.path,
            branch: self.branch,
            data_type: self.data_type,
            id: self.field.id,
            field_type: self.field.field_type.clone(),
            options,
        }
    }
}

struct Builder<'a> {
    options: &'a WriteOptions,
    /// The fields from the top level down to the one that is being converted, and their positions.
    ancestors: Vec<&'a Field>,
    path: Vec<usize>,
    leaves: Vec<PendingLeaf<'a>>,
    omitted: Vec<OmittedField>,
}

impl<'a> Builder<'a> {
    fn is_iceberg(&self) -> bool {
        self.options.schema.convention == Convention::Iceberg
    }

    fn convert_struct(&mut self, fields: &'a [Field]) -> Result<Vec<TypePtr>, Error> {
        let mut names = HashSet::new();
        let mut converted = Vec::new();
        for (position, field) in fields.iter().enumerate() {
            let mut name = field.name.clone();
            if self.is_iceberg() {
                name = escape_name(&name);
            }
            while !names.insert(name.clone()) {
                name.push('_');
            }
            if let Some(stored) = self.convert(field, position, &name)? {
                converted.push(stored);
            } else if field.field_type != Type::Unknown {
                if field.is_required || field.initial_default != DefaultValue::Null {
                    return Err(unstorable_field_error(&field.name));
                }
                self.omitted.push(OmittedField {
                    name: field.name.clone(),
                    path: [&self.path[..], &[position]].concat(),
                });
            }
        }
        Ok(converted)
    }

    /// Returns `None`, and records no leaf, if Parquet cannot store the field.
    fn convert(
        &mut self,
        field: &'a Field,
        position: usize,
        name: &str,
    ) -> Result<Option<TypePtr>, Error> {
        let leaf_count = self.leaves.len();
        self.ancestors.push(field);
        self.path.push(position);
        let converted = self.convert_type(field, name)?;
        self.ancestors.pop();
        self.path.pop();
        if converted.is_none() {
            self.leaves.truncate(leaf_count);
        }
        Ok(converted)
    }

    fn convert_type(&mut self, field: &'a Field, name: &str) -> Result<Option<TypePtr>, Error> {
        let (children, annotation) = match &field.field_type {
            Type::Unknown => return Ok(None),
            Type::Struct(fields) => (self.convert_struct(fields)?, None),
            Type::List(element) => {
                let Some(element) = self.convert(element, 0, "element")? else {
                    return Ok(None);
                };
                let entry = repeated_group("list", vec![element])?;
                (vec![entry], Some(LogicalType::List))
            }
            Type::Map { key, value } => {
                let key = self.convert(key, 0, "key")?;
                let Some((key, value)) = key.zip(self.convert(value, 1, "value")?) else {
                    return Ok(None);
                };
                let entry = repeated_group("key_value", vec![key, value])?;
                (vec![entry], Some(LogicalType::Map))
            }
            Type::Variant => {
                let metadata = self.add_variant_part(field, 0, "metadata")?;
                let value = self.add_variant_part(field, 1, "value")?;
                // Delta defines a variant as a plain struct, and Spark 4.0 has no such annotation.
                let annotation = LogicalType::variant(Some(VARIANT_VERSION));
                (
                    vec![metadata, value],
                    self.is_iceberg().then_some(annotation),
                )
            }
            _ => {
                let parents = &self.ancestors[..self.ancestors.len() - 1];
                self.leaves.push(PendingLeaf {
                    field,
                    path: self.path.clone(),
                    branch: branch_to(field.to_arrow(), parents),
                    data_type: field.field_type.to_arrow(),
                });
                let column = primitive(field, name, self.options).map_err(schema_error)?;
                return Ok(Some(Arc::new(column)));
            }
        };
        if children.is_empty() {
            return Ok(None);
        }
        let group = ParquetType::group_type_builder(name)
            .with_repetition(repetition(field))
            .with_logical_type(annotation)
            .with_id(self.options.schema.convention.stored_id(field))
            .with_fields(children);
        Ok(Some(Arc::new(group.build().map_err(schema_error)?)))
    }

    fn add_variant_part(
        &mut self,
        variant: &'a Field,
        position: usize,
        name: &str,
    ) -> Result<TypePtr, Error> {
        let part = arrow::Field::new(name, DataType::Binary, false);
        self.leaves.push(PendingLeaf {
            field: variant,
            path: [&self.path[..], &[position]].concat(),
            branch: branch_to(part, &self.ancestors),
            data_type: DataType::Binary,
        });
        let column = ParquetType::primitive_type_builder(name, Physical::BYTE_ARRAY)
            .with_repetition(Repetition::REQUIRED);
        Ok(Arc::new(column.build().map_err(schema_error)?))
    }
}

fn branch_to(leaf: arrow::Field, parents: &[&Field]) -> arrow::Field {
    parents.iter().rev().fold(leaf, |child, parent| {
        let data_type = match parent.field_type {
            Type::List(_) | Type::Map { .. } => DataType::List(Arc::new(child)),
            _ => DataType::Struct(vec![child].into()),
        };
        arrow::Field::new(&parent.name, data_type, !parent.is_required)
    })
}

fn repeated_group(name: &str, fields: Vec<TypePtr>) -> Result<TypePtr, Error> {
    let group = ParquetType::group_type_builder(name)
        .with_repetition(Repetition::REPEATED)
        .with_fields(fields);
    Ok(Arc::new(group.build().map_err(schema_error)?))
}

fn repetition(field: &Field) -> Repetition {
    if field.is_required {
        Repetition::REQUIRED
    } else {
        Repetition::OPTIONAL
    }
}

fn primitive(
    field: &Field,
    name: &str,
    options: &WriteOptions,
) -> Result<ParquetType, ParquetError> {
    let plain = |physical| ParquetType::primitive_type_builder(name, physical);
    let annotated = |physical, logical| plain(physical).with_logical_type(Some(logical));
    let fixed = |length| plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(length);
    let column = match &field.field_type {
        Type::Boolean => plain(Physical::BOOLEAN),
        Type::Int => {
            let column = options.columns.get(&field.id);
            let bits = column.and_then(|column| column.integer_bits);
            let annotation = bits.map(|bits| LogicalType::integer(bits, true));
            plain(Physical::INT32).with_logical_type(annotation)
        }
        Type::Long => plain(Physical::INT64),
        Type::Float => plain(Physical::FLOAT),
        Type::Double => plain(Physical::DOUBLE),
        Type::Decimal { precision, scale } => {
            let column = if *precision <= MAX_INT32_DIGITS {
                plain(Physical::INT32)
            } else if *precision <= MAX_INT64_DIGITS {
                plain(Physical::INT64)
            } else {
                let bits_with_sign = f64::from(*precision) * 10_f64.log2() + 1.0;
                fixed((bits_with_sign / 8.0).ceil() as i32)
            };
            let annotation = LogicalType::decimal(i32::from(*scale), i32::from(*precision));
            column
                .with_logical_type(Some(annotation))
                .with_precision(i32::from(*precision))
                .with_scale(i32::from(*scale))
        }
        Type::Date => annotated(Physical::INT32, LogicalType::Date),
        Type::Time => {
            let annotation = LogicalType::time(false, basic::TimeUnit::MICROS);
            annotated(Physical::INT64, annotation)
        }
        Type::Timestamp { unit, is_utc } => {
            let unit = match unit {
                TimeUnit::Microsecond => basic::TimeUnit::MICROS,
                TimeUnit::Nanosecond => basic::TimeUnit::NANOS,
            };
            annotated(Physical::INT64, LogicalType::timestamp(*is_utc, unit))
        }
        Type::String => annotated(Physical::BYTE_ARRAY, LogicalType::String),
        Type::Uuid => fixed(UUID_BYTES).with_logical_type(Some(LogicalType::Uuid)),
        Type::Fixed(length) if *length > 0 => fixed(*length),
        Type::Binary => plain(Physical::BYTE_ARRAY),
        Type::Geometry { crs } => {
            annotated(Physical::BYTE_ARRAY, LogicalType::geometry(crs.clone()))
        }
        Type::Geography { crs, algorithm } => {
            let algorithm = algorithm.as_deref().map(str::parse).transpose()?;
            let annotation = LogicalType::geography(crs.clone(), algorithm);
            annotated(Physical::BYTE_ARRAY, annotation)
        }
        other => {
            let problem = format!("the field {name} has the type {other:?}");
            return Err(ParquetError::General(problem));
        }
    };
    column
        .with_repetition(repetition(field))
        .with_id(options.schema.convention.stored_id(field))
        .build()
}

/// Turns a name into a valid Avro name, as Iceberg's Java and Python writers do.
///
/// Readers match columns by id, but some then address a column by its dotted path, in which a dot
/// within a name would be ambiguous.
fn escape_name(name: &str) -> String {
    let mut escaped = String::new();
    if name.is_empty() || name.starts_with(|first: char| first.is_ascii_digit()) {
        escaped.push('_');
    }
    for character in name.chars() {
        if character == '_' || (character.is_alphanumeric() && character.len_utf16() == 1) {
            escaped.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped += &format!("_x{unit:X}");
            }
        }
    }
    escaped
}
