//! Chooses the columns that have statistics, and writes the statistics of a new file as JSON.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike, NaiveDate};

use super::Metadata;
use super::columns::{Columns, find_field};
use crate::api::task::SortKey;
use crate::common::Error;
use crate::data::schema::{Field, Type};
use crate::data::value::Value;
use crate::data::write::{FieldMetrics, WrittenFile};

const NAMED_COLUMNS: &str = "delta.dataSkippingStatsColumns";
const COLUMN_COUNT: &str = "delta.dataSkippingNumIndexedCols";
const DEFAULT_COLUMN_COUNT: usize = 32;
/// Readers parse the dates of other years differently, or not at all.
const PORTABLE_YEARS: std::ops::RangeInclusive<i32> = 1..=9999;

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Lower,
    Upper,
}

/// Returns the data columns that have statistics, with their physical names. A struct has only
/// those of its fields. `clustering` has the physical paths of the clustering columns, which the
/// protocol requires statistics for.
pub fn indexed_fields(
    metadata: &Metadata,
    columns: &Columns,
    clustering: &[Vec<String>],
) -> Result<Vec<Field>, Error> {
    let mut ids = BTreeSet::new();
    let expected = "the names of columns, separated by commas";
    if let Some(paths) = metadata.parse_property(NAMED_COLUMNS, expected, parse_column_list)? {
        let fields = paths
            .iter()
            .filter_map(|path| find_field(&columns.logical.fields, path));
        ids.extend(fields.map(|field| field.id));
    } else {
        let parse_count = |text: &str| match text {
            "-1" => Some(usize::MAX),
            _ => text.parse().ok(),
        };
        let expected = "a number of columns, or to -1 for all";
        let count = metadata.parse_property(COLUMN_COUNT, expected, parse_count)?;
        let leaves = leaves(columns.data_fields()).into_iter();
        ids.extend(
            leaves
                .take(count.unwrap_or(DEFAULT_COLUMN_COUNT))
                .map(|field| field.id),
        );
    }
    let clustered = clustering
        .iter()
        .filter_map(|path| find_field(columns.data_fields(), path));
    ids.extend(clustered.map(|field| field.id));
    Ok(select(columns.data_fields(), &ids))
}

/// Parses a list such as ``a, b.c, `d,e` ``.
fn parse_column_list(text: &str) -> Option<Vec<Vec<String>>> {
    let mut is_quoted = false;
    let is_separator = |character| {
        is_quoted ^= character == '`';
        character == ',' && !is_quoted
    };
    let names = text
        .split(is_separator)
        .filter(|name| !name.trim().is_empty());
    names
        .map(|name| Some(SortKey::parse(name).ok()?.column))
        .collect()
}

/// Returns the fields that are not structs, in order. A list or a map counts as one.
pub fn leaves(fields: &[Field]) -> Vec<&Field> {
    let mut found = Vec::new();
    for field in fields {
        match &field.field_type {
            Type::Struct(members) => found.extend(leaves(members)),
            _ => found.push(field),
        }
    }
    found
}

fn select(fields: &[Field], ids: &BTreeSet<i32>) -> Vec<Field> {
    let mut selected = Vec::new();
    for field in fields {
        if ids.contains(&field.id) {
            selected.push(field.clone());
        } else if let Type::Struct(members) = &field.field_type {
            let members = select(members, ids);
            if !members.is_empty() {
                selected.push(Field::optional(
                    field.id,
                    &field.name,
                    Type::Struct(members),
                ));
            }
        }
    }
    selected
}

/// Returns whether Spark records bounds for a column of this type.
pub fn has_bounds(value_type: &Type) -> bool {
    use Type::{Date, Decimal, Double, Float, Int, Long, String, Timestamp};
    matches!(
        value_type,
        Int | Long | Float | Double | Decimal { .. } | Date | Timestamp { .. } | String
    )
}

/// Returns the `stats` of a new file. `fields` are the columns that have statistics.
pub fn file_statistics(file: &WrittenFile, fields: &[Field]) -> String {
    let bounds = |bound| {
        per_column(fields, &file.metrics, &move |field, metrics| {
            // Spark puts NaN above every number, and other engines leave it out of the bounds.
            if !has_bounds(&field.field_type) || metrics.nan_count.is_some_and(|count| count > 0) {
                return None;
            }
            let value = match bound {
                Bound::Lower => &metrics.lower_bound,
                Bound::Upper => &metrics.upper_bound,
            };
            bound_to_json(value.as_ref()?, &field.field_type, bound)
        })
    };
    let null_counts = per_column(fields, &file.metrics, &|_, metrics| {
        Some(metrics.null_count?.to_string())
    });
    // Some versions of delta-rs fail on statistics that lack one of the three objects.
    let or_empty = |object: Option<String>| Some(object.unwrap_or_else(|| "{}".to_owned()));
    let statistics = [
        ("numRecords", Some(file.record_count.to_string())),
        ("minValues", or_empty(bounds(Bound::Lower))),
        ("maxValues", or_empty(bounds(Bound::Upper))),
        ("nullCount", or_empty(null_counts)),
        ("tightBounds", Some("true".to_owned())),
    ];
    json_object(statistics.into_iter()).unwrap_or_default()
}

fn per_column(
    fields: &[Field],
    metrics: &BTreeMap<i32, FieldMetrics>,
    statistic: &dyn Fn(&Field, &FieldMetrics) -> Option<String>,
) -> Option<String> {
    let value = |field: &Field| match &field.field_type {
        Type::Struct(members) => per_column(members, metrics, statistic),
        _ => statistic(field, metrics.get(&field.id)?),
    };
    json_object(
        fields
            .iter()
            .map(|field| (field.name.as_str(), value(field))),
    )
}

/// Joins names and JSON texts into an object, or returns `None` if no name has a text. The texts
/// are not parsed, so no decimal is rounded.
pub fn json_object<'a>(members: impl Iterator<Item = (&'a str, Option<String>)>) -> Option<String> {
    let members = members.filter_map(|(name, json)| Some(format!("{}:{}", quoted(name), json?)));
    let members: Vec<String> = members.collect();
    (!members.is_empty()).then(|| format!("{{{}}}", members.join(",")))
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Returns a bound as JSON, or `None` if it cannot be written so that every reader agrees on it.
///
/// Timestamps have only milliseconds. An upper bound is rounded up, because not every reader allows
/// for its truncation. A float is written as a double, so it stays exact if its column is widened.
pub fn bound_to_json(value: &Value, value_type: &Type, bound: Bound) -> Option<String> {
    let number = |number: f64| Some(serde_json::Number::from_f64(number)?.to_string());
    match (value, value_type) {
        (Value::Int(days), Type::Date) => {
            let date = NaiveDate::from_epoch_days(*days)?;
            PORTABLE_YEARS
                .contains(&date.year())
                .then(|| quoted(&date.to_string()))
        }
        (Value::Long(micros), Type::Timestamp { is_utc, .. }) => {
            let is_rounded_up = bound == Bound::Upper && micros.rem_euclid(1000) > 0;
            let millis = micros.div_euclid(1000) + i64::from(is_rounded_up);
            let time = DateTime::from_timestamp_millis(millis)?;
            let zone = if *is_utc { "Z" } else { "" };
            let text = format!("\"{}{zone}\"", time.format("%Y-%m-%dT%H:%M:%S%.3f"));
            PORTABLE_YEARS.contains(&time.year()).then_some(text)
        }
        (Value::Decimal(unscaled), Type::Decimal { scale, .. }) => {
            let scale = usize::from(*scale);
            let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            let sign = if *unscaled < 0 { "-" } else { "" };
            let point = if scale > 0 { "." } else { "" };
            Some(format!("{sign}{whole}{point}{fraction}"))
        }
        (Value::Boolean(value), _) => Some(value.to_string()),
        (Value::Int(value), _) => Some(value.to_string()),
        (Value::Long(value), _) => Some(value.to_string()),
        (Value::Float(value), _) => number(f64::from(*value)),
        (Value::Double(value), _) => number(*value),
        (Value::String(text), _) => Some(quoted(text)),
        (Value::Decimal(_) | Value::Bytes(_), _) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::schema::TimeUnit;

    #[test]
    fn a_bound_is_exact_or_widened_or_left_out() {
        let timestamp = Type::Timestamp {
            unit: TimeUnit::Microsecond,
            is_utc: true,
        };
        let decimal = Type::Decimal {
            precision: 38,
            scale: 3,
        };
        let both = |value: Value, value_type: &Type| {
            [Bound::Lower, Bound::Upper]
                .map(|bound| bound_to_json(&value, value_type, bound).unwrap_or_default())
        };
        assert_eq!(
            both(Value::Long(-1), &timestamp),
            [
                r#""1969-12-31T23:59:59.999Z""#,
                r#""1970-01-01T00:00:00.000Z""#
            ]
        );
        assert_eq!(both(Value::Long(i64::MAX), &timestamp), ["", ""]);
        assert_eq!(both(Value::Decimal(-5), &decimal), ["-0.005"; 2]);
        assert_eq!(
            both(Value::Float(0.1), &Type::Float),
            ["0.10000000149011612"; 2]
        );
        assert_eq!(both(Value::Double(f64::INFINITY), &Type::Double), ["", ""]);
        assert_eq!(both(Value::Int(i32::MAX), &Type::Date), ["", ""]);
    }

    #[test]
    fn a_list_of_columns_may_have_commas_in_backquotes() {
        let paths = parse_column_list("a, b.c,`d,e`,").unwrap();
        assert_eq!(paths, [&["a"][..], &["b", "c"], &["d,e"]]);
    }
}
