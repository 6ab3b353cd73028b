//! Finds the changes to a table's metadata that conflict with a compaction.

use std::collections::HashMap;

use super::conflicts::Conflict;
use crate::common::Error;
use crate::data::schema::{Field, Schema, Type};
use crate::iceberg::layout::{Layout, PartitionField};

/// Returns why no file that was written under `start` may be added under `head`, if there is a
/// reason. A new default spec is none, and neither is an added, dropped or promoted column.
pub fn layout_conflict(start: &Layout, head: &Layout) -> Result<Option<Conflict>, Error> {
    if start.format_version != head.format_version {
        return Ok(Some("the table's format version has changed"));
    }
    let written = start.schema()?;
    let current = head.schema()?;
    Ok(schema_conflict(&written, start.last_column_id, &current))
}

/// A writer can make any earlier schema current again. That can bring back a dropped column, which
/// the inputs have and the outputs lack, or a narrower type, as which the outputs cannot be read.
fn schema_conflict(written: &Schema, last_column_id: i32, current: &Schema) -> Option<Conflict> {
    let written: HashMap<i32, &Field> = written
        .named_fields()
        .into_iter()
        .map(|(_, field)| (field.id, field))
        .collect();
    for (_, field) in current.named_fields() {
        let Some(earlier) = written.get(&field.id) else {
            if field.id <= last_column_id {
                return Some("the schema has regained a column that the new files lack");
            }
            continue;
        };
        if !can_be_read_as(&earlier.field_type, &field.field_type) {
            return Some("a column has changed to a type as which the new files cannot be read");
        }
        // The outputs store the default of every column that an input lacked.
        if earlier.field_type == field.field_type
            && earlier.initial_default != field.initial_default
        {
            return Some("the initial default of a column has changed");
        }
    }
    None
}

/// The fields of nested types are not compared here, because each has its own id.
fn can_be_read_as(written: &Type, current: &Type) -> bool {
    match (written, current) {
        (Type::Unknown, _)
        | (Type::Int, Type::Long)
        | (Type::Float, Type::Double)
        | (Type::Date, Type::Timestamp { is_utc: false, .. })
        | (Type::Struct(_), Type::Struct(_))
        | (Type::List(_), Type::List(_))
        | (Type::Map { .. }, Type::Map { .. }) => true,
        (
            Type::Decimal { precision, scale },
            Type::Decimal {
                precision: current_precision,
                scale: current_scale,
            },
        ) => precision <= current_precision && scale == current_scale,
        _ => written == current,
    }
}

/// Returns true if both have a spec with this id that partitions rows in the same way. An unused
/// spec can be removed, and a later one can then get its id.
pub fn has_same_spec(start: &Layout, head: &Layout, id: i32) -> bool {
    let definition = |field: &PartitionField| (field.id, field.source_id, field.transform);
    let (Some(earlier), Some(current)) = (start.specs.get(&id), head.specs.get(&id)) else {
        return false;
    };
    let earlier = earlier.fields.iter().map(definition);
    earlier.eq(current.fields.iter().map(definition))
}
