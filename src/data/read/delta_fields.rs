//! Matches the fields of a Delta table's data file to those of the table.

use super::problem::Problem;
use super::stored::{Shape, StoredField};
use crate::data::schema::{Convention, Field, Schema, Type};

const LACKS_IDS: &str = "it lacks field ids, although the table maps columns by id";

/// Gives each stored field the id of the table's field that it holds, and no id if it holds none.
pub fn assign_ids(stored: &mut [StoredField], schema: &Schema) -> Result<(), Problem> {
    let has_no_ids = stored.iter().all(|field| field.id.is_none());
    if schema.convention == Convention::DeltaById && has_no_ids {
        return Err(Problem::not_rewritable(LACKS_IDS));
    }
    assign_to_members(stored, &schema.fields, schema.convention)
}

fn assign_to_members(
    stored: &mut [StoredField],
    fields: &[Field],
    convention: Convention,
) -> Result<(), Problem> {
    for member in stored {
        let field = find_field(member, fields, convention)?;
        assign(member, field, convention)?;
    }
    Ok(())
}

fn assign(
    stored: &mut StoredField,
    field: Option<&Field>,
    convention: Convention,
) -> Result<(), Problem> {
    stored.id = field.map(|field| field.id);
    let field_type = field.map(|field| &field.field_type);
    if let (Shape::Struct(members), Some(Type::Struct(fields))) = (&mut stored.shape, field_type) {
        assign_to_members(members, fields, convention)?;
        // Spark 3 reads such a struct as null, and delta-rs reads it as a struct of nulls.
        if members.iter().all(|member| member.id.is_none()) {
            return Err(Problem::not_rewritable(
                "one of its structs has none of the fields that the table gives it",
            ));
        }
        return Ok(());
    }
    // The element of a list, and the key and the value of a map, are matched by position.
    let mut children = field_type.into_iter().flat_map(Type::children);
    for child in stored.shape.children_mut() {
        assign(child, children.next(), convention)?;
    }
    Ok(())
}

fn find_field<'a>(
    stored: &StoredField,
    fields: &'a [Field],
    convention: Convention,
) -> Result<Option<&'a Field>, Problem> {
    let is_matched_by_id = |field: &Field| {
        convention == Convention::DeltaById && convention.stored_id(field).is_some()
    };
    let is_match = |field: &&Field| {
        if is_matched_by_id(field) {
            stored.id == Some(field.id)
        } else {
            stored.name == field.name
        }
    };
    if let Some(field) = fields.iter().find(is_match) {
        return Ok(Some(field));
    }
    let name = stored.name.to_lowercase();
    match fields
        .iter()
        .find(|field| field.name.to_lowercase() == name)
    {
        None => Ok(None),
        // The column has been dropped, and another one has received its name.
        Some(field) if is_matched_by_id(field) && stored.id.is_some() => Ok(None),
        Some(field) if is_matched_by_id(field) => Err(Problem::not_rewritable(LACKS_IDS)),
        // Spark would read this column, but an engine that respects case would ignore it.
        Some(_) => Err(Problem::not_rewritable(
            "a field's name differs from the table's only in case",
        )),
    }
}
