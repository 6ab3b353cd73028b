//! Decides which partitions may hold rows that match a predicate.
//!
//! Each `NOT` is first moved onto the conditions below it. A comparison with null is neither true
//! nor false in SQL, so a null matches neither a comparison nor its negation. Each condition on a
//! column is then projected onto the partition fields that are derived from that column.

mod filter;
mod projection;

use self::filter::Check;
pub use self::filter::Filter;
use self::projection::Projection;
use super::schema::{Field, Schema, Type};
use super::transform::Transform;
use super::value::Value;
use crate::common::predicate::{Condition, Literal, LiteralKind, Predicate};
use crate::common::{Error, ErrorKind};

/// How one value of a partition is derived. A part that is not known is `None`.
pub struct PartitionField {
    pub source_id: Option<i32>,
    pub transform: Option<Transform>,
}

/// Returns the filter for the partitions that have these fields.
///
/// Fails with `InvalidSpec` if the predicate names a column that is not among `source_ids`, or
/// compares a column with a literal of another type.
pub fn for_fields(
    predicate: &Predicate,
    schema: &Schema,
    source_ids: &[i32],
    fields: &[PartitionField],
) -> Result<Filter, Error> {
    let columns = Columns {
        named: schema.named_fields(),
        source_ids,
    };
    project(predicate, false, &columns, fields)
}

fn project(
    predicate: &Predicate,
    is_negated: bool,
    columns: &Columns,
    fields: &[PartitionField],
) -> Result<Filter, Error> {
    let project_all = |operands: &[Predicate]| -> Result<Vec<Filter>, Error> {
        operands
            .iter()
            .map(|operand| project(operand, is_negated, columns, fields))
            .collect()
    };
    Ok(match predicate {
        Predicate::And(operands) if is_negated => Filter::Any(project_all(operands)?),
        Predicate::And(operands) => Filter::All(project_all(operands)?),
        Predicate::Or(operands) if is_negated => Filter::All(project_all(operands)?),
        Predicate::Or(operands) => Filter::Any(project_all(operands)?),
        Predicate::Not(operand) => project(operand, !is_negated, columns, fields)?,
        Predicate::Column { name, condition } => {
            let column = columns.find(name)?;
            let mut check = bind(condition, name, &column.field_type)?;
            if is_negated {
                check = check.negated();
            }
            let mut filters = Vec::new();
            for (position, field) in fields.iter().enumerate() {
                if field.source_id == Some(column.id)
                    && let Some(transform) = field.transform
                    && transform.result_type(&column.field_type).is_some()
                {
                    let source = &column.field_type;
                    filters.push(
                        Projection {
                            position,
                            transform,
                            source,
                        }
                        .project(&check)?,
                    );
                }
            }
            Filter::All(filters)
        }
    })
}

struct Columns<'a> {
    named: Vec<(String, &'a Field)>,
    source_ids: &'a [i32],
}

impl Columns<'_> {
    fn is_source(&self, column: &Field) -> bool {
        self.source_ids.contains(&column.id)
    }

    fn find(&self, name: &str) -> Result<&Field, Error> {
        let mut matches: Vec<_> = self
            .named
            .iter()
            .filter(|(other, _)| other == name)
            .collect();
        if matches.is_empty() {
            let lowercase = name.to_lowercase();
            matches.extend(
                self.named
                    .iter()
                    .filter(|(other, _)| other.to_lowercase() == lowercase),
            );
        }
        let problem = match matches.as_slice() {
            [(_, column)] if self.is_source(column) => return Ok(*column),
            [_] => "which is not the source of a partition field",
            [] => "which the table does not have",
            _ => "which matches several columns",
        };
        let sources = self
            .named
            .iter()
            .filter(|(_, column)| self.is_source(column));
        let sources: Vec<&str> = sources.map(|(name, _)| name.as_str()).collect();
        let hint = if sources.is_empty() {
            "Remove `where`, because the table is not partitioned.".to_owned()
        } else {
            format!("Use only these columns: {}.", sources.join(", "))
        };
        let message = format!("`where` names the column {name}, {problem}.");
        Err(Error::new(ErrorKind::InvalidSpec, message).with_hint(hint))
    }
}

fn bind(condition: &Condition, name: &str, column_type: &Type) -> Result<Check, Error> {
    match condition {
        Condition::IsNull => Ok(Check::IsNull),
        Condition::StartsWith(prefix) if *column_type == Type::String => {
            Ok(Check::StartsWith(prefix.clone()))
        }
        Condition::StartsWith(_) => {
            let message =
                format!("`where` applies LIKE to the column {name}, which is not a string.");
            Err(Error::new(ErrorKind::InvalidSpec, message).with_hint("Use a comparison instead."))
        }
        Condition::Compare(comparison, literal) => {
            let value = parse_literal(literal, column_type).ok_or_else(|| {
                let text = &literal.text;
                let message = format!(
                    "`where` compares the column {name} with {text}, which is not a value of \
                     its type."
                );
                Error::new(ErrorKind::InvalidSpec, message)
                    .with_hint(format!("Use {}.", describe_literals(column_type)))
            })?;
            Ok(Check::Compare(*comparison, value))
        }
    }
}

/// A string is converted to any type, as in Spark.
fn parse_literal(literal: &Literal, column_type: &Type) -> Option<Value> {
    match (literal.kind, column_type) {
        (LiteralKind::String, _)
        | (LiteralKind::Boolean, Type::Boolean)
        | (
            LiteralKind::Number,
            Type::Int | Type::Long | Type::Float | Type::Double | Type::Decimal { .. },
        )
        | (LiteralKind::Date, Type::Date | Type::Timestamp { .. })
        | (LiteralKind::Timestamp, Type::Timestamp { .. }) => {
            Value::parse(&literal.text, column_type)
        }
        _ => None,
    }
}

fn describe_literals(column_type: &Type) -> String {
    let description = match column_type {
        Type::Boolean => "TRUE or FALSE",
        Type::Int => "a whole number of 32 bits",
        Type::Long => "a whole number of 64 bits",
        Type::Float | Type::Double => "a number",
        Type::Decimal { precision, scale } => {
            return format!("a number that fits in decimal({precision}, {scale})");
        }
        Type::Date => "a date such as '2026-01-31'",
        Type::Time => "a time such as '22:31:08'",
        Type::Timestamp { is_utc: true, .. } => "a timestamp such as '2026-01-31 22:31:08+01:00'",
        Type::Timestamp { .. } => "a timestamp without an offset, such as '2026-01-31 22:31:08'",
        Type::String => "a string in single quotes",
        Type::Uuid => "a UUID in single quotes",
        Type::Fixed(_) | Type::Binary => "hexadecimal bytes such as '00ff'",
        _ => "IS NULL or IS NOT NULL",
    };
    description.to_owned()
}
