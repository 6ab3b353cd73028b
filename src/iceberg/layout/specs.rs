//! Parses partition specs and sort orders, and binds their fields to a schema.

use serde::Deserialize;
use serde_json::Value as Json;

use super::types::column_type;
use crate::data::schema::{Schema, Type};
use crate::data::sort::SortField;
use crate::data::transform::{Term, Transform};
use crate::iceberg::FormatError;

/// Format version 1 may omit the ids of partition fields, which are then numbered from this value.
const FIRST_PARTITION_FIELD_ID: i32 = 1000;

#[derive(Clone)]
pub struct PartitionSpec {
    pub fields: Vec<PartitionField>,
    /// The list of fields, as the metadata file has it.
    pub fields_json: Json,
}

#[derive(Clone)]
pub struct PartitionField {
    pub id: i32,
    pub name: String,
    pub source_id: Option<i32>,
    /// It is `None` for a transform that we do not know.
    pub transform: Option<Transform>,
    /// The type of the partition values, after any promotion of the source. It is `None` if the
    /// transform or the source's type is unknown.
    pub result_type: Option<Type>,
}

/// The fields that partition specs and sort orders have in common.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct TermJson {
    transform: String,
    source_id: Option<i32>,
    /// Format version 3 has this for transforms of several columns.
    source_ids: Option<Vec<i32>>,
}

impl TermJson {
    fn source_id(&self) -> Option<i32> {
        match self.source_ids.as_deref() {
            Some([id]) => Some(*id),
            Some(_) => None,
            None => self.source_id,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PartitionFieldJson {
    name: String,
    field_id: Option<i32>,
    #[serde(flatten)]
    term: TermJson,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SortFieldJson {
    direction: String,
    null_order: String,
    #[serde(flatten)]
    term: TermJson,
}

impl PartitionSpec {
    /// Returns the positions of the fields whose values are UUIDs. Engines disagree on their order:
    /// Java compares them as two signed numbers, and the others as unsigned bytes.
    pub fn uuid_positions(&self) -> impl Iterator<Item = usize> {
        let fields = self.fields.iter().enumerate();
        fields
            .filter(|(_, field)| {
                field.result_type == Some(Type::Uuid) && field.transform != Some(Transform::Void)
            })
            .map(|(position, _)| position)
    }

    /// A source column has the type from the first of `schemas` that has it.
    pub(super) fn parse(json: &Json, schemas: &[Json]) -> Result<Self, FormatError> {
        let parsed = Option::<Vec<PartitionFieldJson>>::deserialize(json)?.unwrap_or_default();
        let mut fields = Vec::new();
        for (field, default_id) in parsed.into_iter().zip(FIRST_PARTITION_FIELD_ID..) {
            let source_id = field.term.source_id();
            let source_type = source_id.and_then(|id| column_type(schemas, id));
            let transform = Transform::parse(&field.term.transform);
            let result_type = match (transform, source_type) {
                (Some(transform), Some(source_type)) => transform.result_type(&source_type),
                // The values are null, so any type serves once the source has been forgotten.
                (Some(Transform::Void), None) => Some(Type::Int),
                _ => None,
            };
            fields.push(PartitionField {
                id: field.field_id.unwrap_or(default_id),
                name: field.name,
                source_id,
                transform,
                result_type,
            });
        }
        Ok(Self {
            fields,
            fields_json: Json::Array(json.as_array().cloned().unwrap_or_default()),
        })
    }

    /// Returns true if the spec has no fields, or only `void` ones.
    pub fn is_unpartitioned(&self) -> bool {
        let mut fields = self.fields.iter();
        fields.all(|field| field.transform == Some(Transform::Void))
    }
}

/// Returns `None` unless the schema has the column, and the transform applies to its type.
fn bind(source_id: Option<i32>, transform: Option<Transform>, schema: &Schema) -> Option<Term> {
    let column = schema.column(source_id?)?;
    let transform = transform?;
    transform.result_type(&column.field.field_type)?;
    Some(Term { column, transform })
}

impl PartitionField {
    pub(super) fn bind(&self, schema: &Schema) -> Result<Option<Term>, FormatError> {
        if self.transform == Some(Transform::Void) {
            return Ok(None);
        }
        let term = bind(self.source_id, self.transform, schema).ok_or_else(|| {
            let name = &self.name;
            FormatError::Unsupported(format!("the transform of the partition field {name:?}"))
        })?;
        Ok(Some(term))
    }
}

impl SortFieldJson {
    pub fn bind(&self, schema: &Schema) -> Result<SortField, FormatError> {
        let name = &self.term.transform;
        let term =
            bind(self.term.source_id(), Transform::parse(name), schema).ok_or_else(|| {
                FormatError::Unsupported(format!("a sort field with the transform {name:?}"))
            })?;
        Ok(SortField {
            term,
            is_descending: self.direction.eq_ignore_ascii_case("desc"),
            nulls_first: self.null_order.eq_ignore_ascii_case("nulls-first"),
        })
    }
}
