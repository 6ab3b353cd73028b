//! Works out the order of the rows in the new files from `strategy`, `sortBy` and the table.

use crate::api::RewriteStrategy;
use crate::api::task::{RewriteDataFilesSettings, SortKey};
use crate::common::{Error, ErrorKind};
use crate::data::schema::{Column, Field, Schema, Type};
use crate::data::sort::{RowOrder, SortField};
use crate::data::transform::{Term, Transform};

/// `table_order` is the table's own sort order. Its error matters only if that order is needed.
/// `constant_ids` are the columns that have a single value in each partition.
pub fn resolve(
    settings: &RewriteDataFilesSettings,
    schema: &Schema,
    table_order: Result<Vec<SortField>, Error>,
    constant_ids: &[i32],
) -> Result<RowOrder, Error> {
    if settings.strategy == Some(RewriteStrategy::BinPack) {
        return Ok(RowOrder::Unsorted);
    }
    let fields: Vec<SortField> = if settings.sort_by.is_empty() {
        table_order.map_err(|error| {
            error
                .with_context("The table's sort order cannot be used.")
                .with_hint("Set sortBy, or set strategy to BinPack.")
        })?
    } else {
        let keys = settings.sort_by.iter();
        keys.map(|key| bind(key, schema))
            .collect::<Result<_, _>>()?
    };
    match settings.strategy {
        None if fields.is_empty() => Ok(RowOrder::Unsorted),
        Some(_) if fields.is_empty() => {
            Err(invalid("the table has no sort order, and no key is given.")
                .with_hint("Set sortBy, or remove strategy."))
        }
        Some(RewriteStrategy::ZOrder) => z_order(fields, constant_ids),
        _ => Ok(RowOrder::Sorted(fields)),
    }
}

/// Returns the field ids of the columns by which the rows are ordered.
pub fn column_ids(order: &RowOrder) -> Vec<i32> {
    match order {
        RowOrder::Unsorted => Vec::new(),
        RowOrder::Sorted(fields) => fields.iter().map(|key| key.term.column.field.id).collect(),
        RowOrder::ZOrder(columns) => columns.iter().map(|column| column.field.id).collect(),
    }
}

fn invalid(problem: &str) -> Error {
    let message = format!("rewriteDataFiles.sortBy: {problem}");
    Error::new(ErrorKind::InvalidSpec, message)
}

fn z_order(fields: Vec<SortField>, constant_ids: &[i32]) -> Result<RowOrder, Error> {
    let mut columns = Vec::new();
    for field in fields {
        let column = field.term.column;
        if !constant_ids.contains(&column.field.id) && !columns.contains(&column) {
            columns.push(column);
        }
    }
    if columns.is_empty() {
        let problem = "every column is an identity partition column, so it has only one value in \
                       a file.";
        return Err(invalid(problem).with_hint("Name other columns for ZOrder."));
    }
    Ok(RowOrder::ZOrder(columns))
}

fn bind(key: &SortKey, schema: &Schema) -> Result<SortField, Error> {
    let name = key.column.join(".");
    let Some(column) = find_column(schema, &key.column) else {
        let problem = format!("the table has no column {name:?} outside of lists and maps.");
        return Err(invalid(&problem)
            .with_hint("Check the name, and put it in backquotes if it contains a dot."));
    };
    let transform_name = key.transform.as_deref().unwrap_or("identity");
    let transform = Transform::parse(transform_name)
        .filter(|transform| transform.result_type(&column.field.field_type).is_some());
    let Some(transform) = transform else {
        let problem = match &key.transform {
            Some(transform) => format!("{transform} does not apply to the type of {name:?}."),
            None => format!("the values of the column {name:?} have no order."),
        };
        return Err(invalid(&problem).with_hint("Sort by another key."));
    };
    Ok(SortField {
        term: Term { column, transform },
        is_descending: key.is_descending,
        nulls_first: key.nulls_first,
    })
}

fn find_column(schema: &Schema, path: &[String]) -> Option<Column> {
    let (last, parents) = path.split_last()?;
    let mut fields = &schema.fields;
    for name in parents {
        let Type::Struct(children) = &find_field(fields, name)?.field_type else {
            return None;
        };
        fields = children;
    }
    schema.column(find_field(fields, last)?.id)
}

/// As in Spark, the case of a name is ignored, unless that makes the name ambiguous.
fn find_field<'a>(fields: &'a [Field], name: &str) -> Option<&'a Field> {
    if let Some(exact) = fields.iter().find(|field| field.name == name) {
        return Some(exact);
    }
    let name = name.to_lowercase();
    let mut similar = fields
        .iter()
        .filter(|field| field.name.to_lowercase() == name);
    similar.next().filter(|_| similar.next().is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::RewriteDataFilesSpec;
    use crate::api::task::Spec;

    /// The table is partitioned by `id`, and sorted by `table_key` if there is one.
    fn ids(spec: Value, table_key: Option<&str>) -> Result<Vec<i32>, Error> {
        let schema = Schema::iceberg(vec![
            Field::optional(1, "id", Type::Long),
            Field::optional(
                2,
                "a",
                Type::Struct(vec![Field::optional(3, "b", Type::Date)]),
            ),
            Field::optional(4, "a.b", Type::String),
        ]);
        let table_order = table_key.map(|key| bind(&SortKey::parse(key).unwrap(), &schema));
        let spec: RewriteDataFilesSpec = serde_json::from_value(spec).unwrap();
        let table_order = table_order.into_iter().collect();
        let order = resolve(&spec.settings()?, &schema, table_order, &[1])?;
        Ok(column_ids(&order))
    }

    #[test]
    fn the_keys_come_from_the_spec_or_else_from_the_table() {
        for (spec, table_key, expected) in [
            (json!({}), None, vec![]),
            (json!({}), Some("id"), vec![1]),
            (json!({"strategy": "BinPack"}), Some("missing"), vec![]),
            (
                json!({"sortBy": ["day(A.b)", "`a.b`"]}),
                Some("missing"),
                vec![3, 4],
            ),
            (
                json!({"strategy": "ZOrder", "sortBy": ["id", "a.b"]}),
                None,
                vec![3],
            ),
        ] {
            assert_eq!(ids(spec.clone(), table_key).unwrap(), expected, "{spec}");
        }
    }

    #[test]
    fn a_key_that_cannot_order_the_rows_is_refused() {
        for spec in [
            json!({"strategy": "Sort"}),
            json!({"sortBy": ["missing"]}),
            json!({"sortBy": ["a"]}),
            json!({"sortBy": ["hour(a.b)"]}),
            json!({"strategy": "ZOrder", "sortBy": ["id"]}),
            json!({"strategy": "ZOrder", "sortBy": ["a.b DESC"]}),
            json!({"strategy": "BinPack", "sortBy": ["id"]}),
        ] {
            let error = ids(spec, None).unwrap_err();
            assert_eq!(error.kind, ErrorKind::InvalidSpec);
            assert!(error.to_string().contains("sortBy"), "{error}");
        }
    }
}
