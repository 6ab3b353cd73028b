//! The fields of a Parquet file with their ids, whichever layout its lists and maps have.

use std::collections::BTreeSet;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::problem::Problem;
use crate::data::schema::NameMapping;

pub struct StoredSchema {
    pub fields: Vec<StoredField>,
    /// The ids of the fields at every depth.
    pub ids: BTreeSet<i32>,
    /// Whether the ids come from the table, and not from the file.
    pub is_mapped: bool,
}

pub struct StoredField {
    pub id: Option<i32>,
    /// The name under which a name mapping lists the field.
    pub name: String,
    pub is_optional: bool,
    pub shape: Shape,
}

pub enum Shape {
    Leaf {
        /// The position of its column chunk in each row group.
        chunk: usize,
        parquet_type: TypePtr,
    },
    Struct(Vec<StoredField>),
    List(Box<StoredField>),
    Map(Box<[StoredField; 2]>),
    /// A malformed list or map, or a repeated field outside of one, which Iceberg does not define.
    Unsupported,
}

impl StoredSchema {
    /// As in Iceberg's Java library, the name mapping applies only if no field has an id.
    pub fn new(schema: &SchemaDescriptor, mapping: Option<&NameMapping>) -> Result<Self, Problem> {
        let mut fields = parse_fields(schema.root_schema().get_fields(), 0);
        let mut ids = BTreeSet::new();
        collect_ids(&mut fields, &mut ids)?;
        let is_mapped = ids.is_empty();
        if is_mapped {
            let Some(mapping) = mapping else {
                return Err(Problem::not_rewritable(
                    "it has no field ids, and the table has no name mapping",
                ));
            };
            apply_mapping(&mut fields, mapping)?;
            collect_ids(&mut fields, &mut ids)?;
        }
        Ok(Self {
            fields,
            ids,
            is_mapped,
        })
    }

    /// Takes the ids from `assign_ids`, whether the file has any of its own or not.
    pub fn with_assigned_ids(
        schema: &SchemaDescriptor,
        assign_ids: impl FnOnce(&mut [StoredField]) -> Result<(), Problem>,
    ) -> Result<Self, Problem> {
        let mut fields = parse_fields(schema.root_schema().get_fields(), 0);
        assign_ids(&mut fields)?;
        let mut ids = BTreeSet::new();
        collect_ids(&mut fields, &mut ids)?;
        Ok(Self {
            fields,
            ids,
            is_mapped: true,
        })
    }
}

/// Returns true if both name mappings give each field of a file the same id, or if the file needs
/// none. Returns false if it cannot be read with one of them.
pub fn is_mapped_alike(
    schema: &SchemaDescriptor,
    first: Option<&NameMapping>,
    second: Option<&NameMapping>,
) -> bool {
    let ids_under = |mapping| {
        let mut stored = StoredSchema::new(schema, mapping).ok()?;
        let mut ids = Vec::new();
        list_ids(&mut stored.fields, &mut ids);
        Some(ids)
    };
    let ids = ids_under(first);
    ids.is_some() && ids == ids_under(second)
}

fn list_ids(fields: &mut [StoredField], ids: &mut Vec<Option<i32>>) {
    for field in fields {
        ids.push(field.id);
        list_ids(field.shape.children_mut(), ids);
    }
}

impl Shape {
    pub fn children_mut(&mut self) -> &mut [StoredField] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_mut(element.as_mut()),
            Self::Map(entry) => entry.as_mut_slice(),
            Self::Leaf { .. } | Self::Unsupported => &mut [],
        }
    }
}

fn collect_ids(fields: &mut [StoredField], ids: &mut BTreeSet<i32>) -> Result<(), Problem> {
    for field in fields {
        if let Some(id) = field.id
            && !ids.insert(id)
        {
            return Err(Problem::not_rewritable(
                "two of its fields have the same id",
            ));
        }
        collect_ids(field.shape.children_mut(), ids)?;
    }
    Ok(())
}

fn apply_mapping(fields: &mut [StoredField], mapping: &NameMapping) -> Result<(), Problem> {
    for field in fields {
        let mut candidates = mapping.fields.iter();
        if let Some(mapped) = candidates.find(|mapped| mapped.names.contains(&field.name)) {
            field.id = mapped.id;
            apply_mapping(field.shape.children_mut(), &mapped.children)?;
            continue;
        }
        // Java would ignore this column, but an engine that ignores case would read it.
        let mut names = mapping.fields.iter().flat_map(|mapped| &mapped.names);
        if names.any(|name| name.eq_ignore_ascii_case(&field.name)) {
            return Err(Problem::not_rewritable(
                "a field's name differs from the name mapping only in case",
            ));
        }
    }
    Ok(())
}

fn repetition(node: &TypePtr) -> Option<Repetition> {
    let info = node.get_basic_info();
    info.has_repetition().then(|| info.repetition())
}

fn is_repeated(node: &TypePtr) -> bool {
    repetition(node) == Some(Repetition::REPEATED)
}

fn count_leaves(node: &TypePtr) -> usize {
    if node.is_primitive() {
        return 1;
    }
    node.get_fields().iter().map(count_leaves).sum()
}

/// `first_chunk` is the number of leaves that precede these nodes in the file's schema.
fn parse_fields(nodes: &[TypePtr], first_chunk: usize) -> Vec<StoredField> {
    let mut chunk = first_chunk;
    let mut fields = Vec::with_capacity(nodes.len());
    for node in nodes {
        let mut field = parse_field(node, chunk);
        if is_repeated(node) {
            field.shape = Shape::Unsupported;
        }
        fields.push(field);
        chunk += count_leaves(node);
    }
    fields
}

/// A repeated node is parsed as one of its repetitions, which is required.
fn parse_field(node: &TypePtr, chunk: usize) -> StoredField {
    let info = node.get_basic_info();
    let shape = match info.converted_type() {
        _ if node.is_primitive() => Some(Shape::Leaf {
            chunk,
            parquet_type: node.clone(),
        }),
        ConvertedType::LIST => parse_list(node, chunk),
        // Some writers put the annotation of the entries on the map itself.
        ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE => parse_map(node, chunk),
        _ => Some(Shape::Struct(parse_fields(node.get_fields(), chunk))),
    };
    StoredField {
        id: info.has_id().then(|| info.id()),
        name: node.name().to_owned(),
        is_optional: repetition(node) == Some(Repetition::OPTIONAL),
        shape: shape.unwrap_or(Shape::Unsupported),
    }
}

fn repeated_child(group: &TypePtr) -> Option<&TypePtr> {
    match group.get_fields() {
        [child] if is_repeated(child) => Some(child),
        _ => None,
    }
}

/// Follows the backward-compatibility rules of Parquet's `LogicalTypes.md`. In a two-level list,
/// the repeated node is itself the element.
fn parse_list(list: &TypePtr, chunk: usize) -> Option<Shape> {
    let repeated = repeated_child(list)?;
    let has_legacy_name =
        repeated.name() == "array" || repeated.name().strip_suffix("_tuple") == Some(list.name());
    let node = if repeated.is_primitive() || has_legacy_name {
        repeated
    } else {
        match repeated.get_fields() {
            [element] if !is_repeated(element) => element,
            _ => repeated,
        }
    };
    let mut element = parse_field(node, chunk);
    element.name = "element".to_owned();
    Some(Shape::List(Box::new(element)))
}

fn parse_map(map: &TypePtr, chunk: usize) -> Option<Shape> {
    let entries = repeated_child(map).filter(|entries| entries.is_group())?;
    let fields = parse_fields(entries.get_fields(), chunk);
    let [mut key, mut value] = <[StoredField; 2]>::try_from(fields).ok()?;
    key.name = "key".to_owned();
    value.name = "value".to_owned();
    Some(Shape::Map(Box::new([key, value])))
}
