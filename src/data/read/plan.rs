//! Decides, from a file's schema, where the values of each wanted field come from.
//!
//! `parquet` never sees the file's own schema, or the Arrow schema in its footer. It decodes with
//! a schema that is built here, which has only the wanted leaves, in the wanted order and without
//! annotations. Every list in it has three levels, and a map is a list of structs. Each leaf keeps
//! its definition and repetition levels, so the pages mean the same under both schemas.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{SchemaDescriptor, Type as ParquetType, TypePtr};

use super::calendar::LegacyCalendar;
use super::convert::Conversion;
use super::defaults::absent_value;
use super::delta_fields;
use super::input::{InputFile, ReadOptions};
use super::problem::Problem;
use super::stored::{Shape, StoredField, StoredSchema};
use crate::data::schema::{Convention, Field, Schema, Type};

pub const INT96_BYTES: i32 = 12;

const WRONG_TYPE: &str = "a field's type cannot be promoted to its type in the table";
const UNSUPPORTED_LAYOUT: &str =
    "a nested field has a layout that the table format does not define";
const WRONG_NESTED_ID: &str = "a nested field does not have the id that the table gives it";

pub struct Plan {
    pub schema: Arc<Schema>,
    /// One source for each field of `schema`.
    pub sources: Vec<Source>,
    pub decoded_schema: SchemaDescriptor,
    /// For each leaf of `decoded_schema`, the position of its column chunk in a row group.
    pub chunks: Vec<usize>,
    /// The bytes that the values of absent fields add to each row.
    pub absent_bytes: usize,
}

/// Where the values of a struct's field come from.
pub enum Source {
    /// The file lacks the field, and every row has the value in this array of one row.
    Absent(ArrayRef),
    /// The values are in the decoded struct's child at `position`.
    Decoded { position: usize, rule: Rule },
}

/// How a decoded array becomes an array of the table's type.
pub enum Rule {
    Leaf {
        chunk: usize,
        conversion: Conversion,
    },
    /// A struct or a variant.
    Struct(Vec<(Field, Source)>),
    List(Box<(Field, Rule)>),
    Map(Box<[(Field, Rule); 2]>),
}

impl Plan {
    pub fn new(
        metadata: &ParquetMetaData,
        input: &InputFile,
        options: &ReadOptions,
    ) -> Result<Self, Problem> {
        let file_schema = metadata.file_metadata().schema_descr();
        let is_delta = options.schema.convention != Convention::Iceberg;
        let stored = if is_delta {
            let assign_ids = |fields: &mut _| delta_fields::assign_ids(fields, &options.schema);
            StoredSchema::with_assigned_ids(file_schema, assign_ids)?
        } else {
            StoredSchema::new(file_schema, options.name_mapping.as_deref())?
        };
        let mut planner = Planner {
            stored: &stored,
            input,
            is_delta,
            calendar: LegacyCalendar::of(metadata, is_delta),
            chunks: Vec::new(),
            absent_bytes: 0,
        };
        planner.check_ids(&stored.fields)?;
        let mut sources = Vec::new();
        let mut nodes = Vec::new();
        for field in &options.schema.fields {
            let source = planner.source(field, &stored.fields, &mut nodes);
            sources.push(source.map_err(|problem| problem.in_column(&field.name))?);
        }
        for row_group in metadata.row_groups() {
            let is_lzo = |chunk: &usize| row_group.column(*chunk).compression() == Compression::LZO;
            if planner.chunks.iter().any(is_lzo) {
                return Err(Problem::not_rewritable("it is compressed with LZO"));
            }
        }
        let root = ParquetType::group_type_builder("table").with_fields(nodes);
        Ok(Self {
            schema: options.schema.clone(),
            sources,
            decoded_schema: SchemaDescriptor::new(Arc::new(root.build()?)),
            chunks: planner.chunks,
            absent_bytes: planner.absent_bytes,
        })
    }
}

struct Planner<'a> {
    stored: &'a StoredSchema,
    input: &'a InputFile,
    is_delta: bool,
    calendar: LegacyCalendar,
    chunks: Vec<usize>,
    absent_bytes: usize,
}

impl Planner<'_> {
    /// If only some fields have ids, Java ignores the others, whereas PyIceberg ignores the ids
    /// and applies the name mapping to all.
    fn check_ids(&self, siblings: &[StoredField]) -> Result<(), Problem> {
        if !self.stored.is_mapped && siblings.iter().any(|sibling| sibling.id.is_none()) {
            return Err(Problem::not_rewritable("only some of its fields have ids"));
        }
        Ok(())
    }

    /// Looks for `field` among the fields of a stored struct. If it is there, its node is added to
    /// `nodes`, which are the children of the decoded struct.
    fn source(
        &mut self,
        field: &Field,
        siblings: &[StoredField],
        nodes: &mut Vec<TypePtr>,
    ) -> Result<Source, Problem> {
        if let Some(stored) = siblings.iter().find(|stored| stored.id == Some(field.id)) {
            let position = nodes.len();
            let rule = self.rule(field, stored, nodes)?;
            return Ok(Source::Decoded { position, rule });
        }
        if self.stored.ids.contains(&field.id) {
            return Err(Problem::not_rewritable(
                "a field is in another struct than in the table",
            ));
        }
        let row = absent_value(field, &self.input.constants)?;
        self.absent_bytes += row.to_data().get_slice_memory_size()?;
        Ok(Source::Absent(row))
    }

    /// Plans how to read `stored` as `field`, and adds one node for it to `nodes`.
    fn rule(
        &mut self,
        field: &Field,
        stored: &StoredField,
        nodes: &mut Vec<TypePtr>,
    ) -> Result<Rule, Problem> {
        let mut children = Vec::new();
        let rule = match (&stored.shape, &field.field_type) {
            (
                Shape::Leaf {
                    chunk,
                    parquet_type,
                },
                target,
            ) => Rule::Leaf {
                chunk: *chunk,
                conversion: self.conversion(parquet_type, target)?,
            },
            (Shape::Struct(siblings), Type::Struct(fields)) => {
                self.check_ids(siblings)?;
                let mut members = Vec::new();
                for member in fields {
                    let source = self.source(member, siblings, &mut children)?;
                    members.push((member.clone(), source));
                }
                // Only the levels of a leaf show in which rows the struct is null.
                if children.is_empty() {
                    children.push(self.first_leaf(siblings.first())?);
                }
                Rule::Struct(members)
            }
            (Shape::Struct(parts), Type::Variant) => self.variant(field, parts, &mut children)?,
            (Shape::List(stored_element), Type::List(element)) => {
                let element = self.nested(element, stored_element, &mut children)?;
                Rule::List(Box::new(element))
            }
            (Shape::Map(entry), Type::Map { key, value }) => {
                let [stored_key, stored_value] = entry.as_ref();
                let key = self.nested(key, stored_key, &mut children)?;
                let value = self.nested(value, stored_value, &mut children)?;
                Rule::Map(Box::new([key, value]))
            }
            (Shape::Unsupported, _) => return Err(Problem::not_rewritable(UNSUPPORTED_LAYOUT)),
            _ => return Err(Problem::not_rewritable(WRONG_TYPE)),
        };
        nodes.push(self.node(stored, children)?);
        Ok(rule)
    }

    fn conversion(&self, stored: &ParquetType, target: &Type) -> Result<Conversion, Problem> {
        // The new file would lack the footer key that tells readers about the calendar.
        if self.calendar.applies_to(stored) && matches!(target, Type::Date | Type::Timestamp { .. })
        {
            return Err(Problem::not_rewritable(
                "Spark wrote its dates and timestamps in the legacy calendar",
            ));
        }
        let mut conversion = Conversion::choose(stored, target);
        if self.is_delta && conversion.is_none() {
            conversion = Conversion::choose_widening(stored, target);
        }
        conversion.ok_or_else(|| Problem::not_rewritable(WRONG_TYPE))
    }

    /// Plans the element of a list, or the key or the value of a map.
    fn nested(
        &mut self,
        field: &Field,
        stored: &StoredField,
        nodes: &mut Vec<TypePtr>,
    ) -> Result<(Field, Rule), Problem> {
        if stored.id != Some(field.id) {
            return Err(Problem::not_rewritable(WRONG_NESTED_ID));
        }
        Ok((field.clone(), self.rule(field, stored, nodes)?))
    }

    /// Plans a variant as a struct of two required binary fields, which are matched by name.
    fn variant(
        &mut self,
        variant: &Field,
        parts: &[StoredField],
        nodes: &mut Vec<TypePtr>,
    ) -> Result<Rule, Problem> {
        const PART_NAMES: [&str; 2] = ["metadata", "value"];
        if parts.iter().any(|part| part.name == "typed_value") {
            return Err(Problem::not_rewritable("it has a shredded variant"));
        }
        let mut members = Vec::new();
        for name in PART_NAMES {
            let part = parts.iter().find(|part| part.name == name);
            let Some(part) = part.filter(|_| parts.len() == PART_NAMES.len()) else {
                return Err(Problem::not_rewritable(WRONG_TYPE));
            };
            let field = Field {
                is_required: true,
                ..Field::optional(variant.id, name, Type::Binary)
            };
            let position = nodes.len();
            let rule = self.rule(&field, part, nodes)?;
            members.push((field, Source::Decoded { position, rule }));
        }
        Ok(Rule::Struct(members))
    }

    /// Returns a node for `stored` that has only its first leaf.
    fn first_leaf(&mut self, stored: Option<&StoredField>) -> Result<TypePtr, Problem> {
        let stored = stored.ok_or_else(|| Problem::not_rewritable(UNSUPPORTED_LAYOUT))?;
        let child = match &stored.shape {
            Shape::Leaf { .. } => return self.node(stored, Vec::new()),
            Shape::Struct(fields) => fields.first(),
            Shape::List(element) => Some(element.as_ref()),
            Shape::Map(entry) => entry.first(),
            Shape::Unsupported => None,
        };
        let child = self.first_leaf(child)?;
        self.node(stored, vec![child])
    }

    /// Returns the node of the decoded schema for `stored`. Leaves must be passed in the order in
    /// which that schema has them.
    fn node(&mut self, stored: &StoredField, children: Vec<TypePtr>) -> Result<TypePtr, Problem> {
        let repetition = if stored.is_optional {
            Repetition::OPTIONAL
        } else {
            Repetition::REQUIRED
        };
        let group = |name, repetition, children| {
            ParquetType::group_type_builder(name)
                .with_repetition(repetition)
                .with_fields(children)
        };
        let list = |element| {
            let repeated = group("list", Repetition::REPEATED, element).build()?;
            group(&stored.name, repetition, vec![Arc::new(repeated)])
                .with_converted_type(ConvertedType::LIST)
                .build()
        };
        let node = match &stored.shape {
            Shape::Leaf {
                chunk,
                parquet_type,
            } => {
                self.chunks.push(*chunk);
                unannotated(parquet_type, repetition)?
            }
            Shape::Struct(_) => group(&stored.name, repetition, children).build()?,
            Shape::List(_) => list(children)?,
            Shape::Map(_) => {
                let entry = group("entry", Repetition::REQUIRED, children).build()?;
                list(vec![Arc::new(entry)])?
            }
            Shape::Unsupported => return Err(Problem::not_rewritable(UNSUPPORTED_LAYOUT)),
        };
        Ok(Arc::new(node))
    }
}

fn unannotated(leaf: &ParquetType, repetition: Repetition) -> Result<ParquetType, Problem> {
    let builder = |physical_type| ParquetType::primitive_type_builder(leaf.name(), physical_type);
    let builder = match leaf {
        // Both types have the same plain and dictionary encodings, and INT96 has no others.
        ParquetType::PrimitiveType {
            physical_type: Physical::INT96,
            ..
        } => builder(Physical::FIXED_LEN_BYTE_ARRAY).with_length(INT96_BYTES),
        ParquetType::PrimitiveType {
            physical_type,
            type_length,
            ..
        } => builder(*physical_type).with_length(*type_length),
        ParquetType::GroupType { .. } => return Err(Problem::not_rewritable(UNSUPPORTED_LAYOUT)),
    };
    Ok(builder.with_repetition(repetition).build()?)
}
