//! The statistics of a file's columns, and their totals over many files.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::file::File;
use crate::common::column_metrics::ColumnMetrics;
use crate::common::scalar::Scalar;
use crate::inventory::Unit;
use crate::table::FileContent;

/// The statistics of one column. A field is `None` if its value is unknown. `R` is the owned or
/// borrowed JSON of a bound.
#[derive(Default, Serialize, Deserialize)]
#[serde(bound(serialize = "R: Serialize + Deref<Target = RawValue>"))]
pub struct ColumnStatistics<R = Box<RawValue>> {
    #[serde(skip_serializing_if = "is_omitted")]
    pub min: Option<Scalar<R>>,
    #[serde(skip_serializing_if = "is_omitted")]
    pub max: Option<Scalar<R>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nan_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<i64>,
    /// Whether the column has only nulls and NaNs. It then has no bounds, but that does not make
    /// the bounds of a total unknown.
    #[serde(skip)]
    has_no_values: bool,
}

impl From<ColumnMetrics> for ColumnStatistics {
    fn from(metrics: ColumnMetrics) -> Self {
        Self {
            min: metrics.lower_bound,
            max: metrics.upper_bound,
            null_count: metrics.null_count,
            nan_count: metrics.nan_count,
            value_count: metrics.value_count,
            size_bytes: metrics.size_bytes,
            has_no_values: false,
        }
    }
}

/// Returns whether a bound is left out of the JSON. A bound with a NUL character is, because
/// PostgreSQL could not parse JSON that contains one.
fn is_omitted(bound: &Option<Scalar<impl Deref<Target = RawValue>>>) -> bool {
    bound
        .as_ref()
        .is_none_or(|bound| bound.json().contains("\\u0000"))
}

/// Returns the sum, or `None` if either value is unknown or the sum overflows.
fn sum(left: Option<i64>, right: Option<i64>) -> Option<i64> {
    left?.checked_add(right?)
}

/// Returns the smaller bound if `side` is `Less`, and the larger one if it is `Greater`. Returns
/// `None` if either is unknown, or if they cannot be compared.
fn outer_bound(
    left: Option<Scalar>,
    right: Option<&Scalar<impl Deref<Target = RawValue>>>,
    side: Ordering,
) -> Option<Scalar> {
    if left.as_ref()?.compare(right?)? == side.reverse() {
        right.map(Scalar::owned)
    } else {
        left
    }
}

impl ColumnStatistics {
    pub fn is_empty(&self) -> bool {
        let counts = [
            self.null_count,
            self.nan_count,
            self.value_count,
            self.size_bytes,
        ];
        is_omitted(&self.min) && is_omitted(&self.max) && counts == [None; 4]
    }

    /// Returns the statistics of a column without rows, from which a total starts.
    fn zero() -> Self {
        let zero = Some(0);
        Self {
            null_count: zero,
            nan_count: zero,
            value_count: zero,
            size_bytes: zero,
            has_no_values: true,
            ..Self::default()
        }
    }

    fn add(&mut self, other: &ColumnStatistics<impl Deref<Target = RawValue>>) {
        let min = other.min.as_ref();
        let max = other.max.as_ref();
        if self.has_no_values {
            self.min = min.map(Scalar::owned);
            self.max = max.map(Scalar::owned);
        } else if !other.has_no_values {
            self.min = outer_bound(self.min.take(), min, Ordering::Less);
            self.max = outer_bound(self.max.take(), max, Ordering::Greater);
        }
        self.has_no_values &= other.has_no_values;
        self.null_count = sum(self.null_count, other.null_count);
        self.nan_count = sum(self.nan_count, other.nan_count);
        self.value_count = sum(self.value_count, other.value_count);
        self.size_bytes = sum(self.size_bytes, other.size_bytes);
    }
}

/// Returns a JSON object with the statistics of each column, or `None` if nothing is known.
pub fn to_json<'a>(
    columns: impl IntoIterator<Item = (&'a str, &'a ColumnStatistics)>,
) -> Option<String> {
    let known: BTreeMap<_, _> = columns
        .into_iter()
        .filter(|(_, column)| !column.is_empty())
        .collect();
    serde_json::to_string(&known)
        .ok()
        .filter(|_| !known.is_empty())
}

/// A column's name that borrows from the JSON text. It needs this wrapper, because serde borrows a
/// `Cow` only if that is a field.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct ColumnName<'a>(#[serde(borrow)] Cow<'a, str>);

/// The totals over a set of files. A total is known only if the value is known for every file.
pub struct Totals {
    files: i64,
    delete_files: i64,
    size_bytes: Option<i64>,
    rows: Option<i64>,
    deleted_rows: Option<i64>,
    latest_modified: Option<i64>,
    /// This is `None` until a data file with rows has been added.
    columns: Option<BTreeMap<String, ColumnStatistics>>,
}

impl Totals {
    pub const EMPTY: Self = Self {
        files: 0,
        delete_files: 0,
        size_bytes: Some(0),
        rows: Some(0),
        deleted_rows: Some(0),
        latest_modified: None,
        columns: None,
    };

    /// Adds one file. To save allocations, it borrows the names and bounds from the file's JSON,
    /// and copies only those that it keeps.
    pub fn add_file(&mut self, file: &File) {
        let rows = if file.content == FileContent::Data {
            file.row_count
        } else {
            Some(0)
        };
        self.add(Self {
            files: 1,
            delete_files: (file.content != FileContent::Data).into(),
            size_bytes: file.size_bytes,
            rows,
            deleted_rows: file.deleted_row_count,
            latest_modified: file.modified,
            columns: None,
        });
        if rows != Some(0) {
            let columns = file
                .statistics
                .as_deref()
                .and_then(|json| serde_json::from_str(json).ok());
            let mut columns: BTreeMap<ColumnName<'_>, ColumnStatistics<&RawValue>> =
                columns.unwrap_or_default();
            for column in columns.values_mut() {
                let nulls_and_nans = sum(column.null_count, column.nan_count.or(Some(0)));
                column.has_no_values =
                    nulls_and_nans.is_some() && nulls_and_nans == column.value_count.or(rows);
            }
            self.add_columns(
                columns
                    .iter()
                    .map(|(ColumnName(name), column)| (name.as_ref(), column)),
            );
        }
    }

    pub fn add(&mut self, other: Self) {
        self.files += other.files;
        self.delete_files += other.delete_files;
        self.size_bytes = sum(self.size_bytes, other.size_bytes);
        self.rows = sum(self.rows, other.rows);
        self.deleted_rows = sum(self.deleted_rows, other.deleted_rows);
        self.latest_modified = self.latest_modified.max(other.latest_modified);
        if let Some(columns) = &other.columns {
            self.add_columns(columns.iter().map(|(name, column)| (name.as_str(), column)));
        }
    }

    /// Adds the statistics of columns, which must be sorted by name. A column that only one side
    /// has becomes unknown.
    fn add_columns<'a, R: Deref<Target = RawValue> + 'a>(
        &mut self,
        added: impl Iterator<Item = (&'a str, &'a ColumnStatistics<R>)> + Clone,
    ) {
        let names = || added.clone().map(|(name, _)| name);
        let totals = self.columns.get_or_insert_with(|| {
            names()
                .map(|name| (name.to_owned(), ColumnStatistics::zero()))
                .collect()
        });
        if !totals.keys().eq(names()) {
            for name in names() {
                totals.entry(name.to_owned()).or_default();
            }
        }
        let mut added = added.peekable();
        for (name, column) in totals {
            match added.next_if(|(other, _)| other == name) {
                Some((_, other)) => column.add(other),
                None => *column = ColumnStatistics::default(),
            }
        }
    }

    /// Returns the names of the columns for which any file has statistics.
    pub fn column_names(&self) -> Vec<&String> {
        self.columns.iter().flat_map(BTreeMap::keys).collect()
    }

    /// Returns `unit` with these totals filled in.
    pub fn apply_to(&self, unit: Unit) -> Unit {
        Unit {
            file_count: Some(self.files),
            delete_file_count: Some(self.delete_files),
            size_bytes: self.size_bytes,
            row_count: self.rows,
            deleted_row_count: self.deleted_rows,
            last_modified_time: unit.last_modified_time.or(self.latest_modified),
            columns_statistics: to_json(
                self.columns
                    .iter()
                    .flatten()
                    .map(|(name, column)| (name.as_str(), column)),
            ),
            ..unit
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals(files: &[&str]) -> Totals {
        let mut totals = Totals::EMPTY;
        for statistics in files {
            let file = r#"{"path": "f", "content": "Data", "format": "parquet", "row_count": 2}"#;
            totals.add_file(&File {
                statistics: Some((*statistics).into()),
                ..serde_json::from_str(file).unwrap()
            });
        }
        totals
    }

    #[test]
    fn a_column_is_summed_only_if_every_file_has_it_however_the_files_are_grouped() {
        let files = [
            r#"{"a\"": {"null_count": 2}, "b": {"min": 1}, "d": {"min": "x", "max": "y"}}"#,
            r#"{"a\"": {"min": 9, "max": 10, "null_count": 0}, "c": {"min": 1},
                "d": {"min": "w", "max": "x"}}"#,
            r#"{"a\"": {"min": 10, "max": 11, "null_count": 1}, "b": {"min": 1}, "c": {"min": 1},
                "d": {"min": "z"}}"#,
        ];
        for split in 0..=files.len() {
            let mut all = totals(&files[..split]);
            all.add(totals(&files[split..]));
            assert_eq!(all.column_names(), ["a\"", "b", "c", "d"]);
            let summed = all.apply_to(Unit::default()).columns_statistics.unwrap();
            assert_eq!(
                summed,
                r#"{"a\"":{"min":9,"max":11,"null_count":3},"d":{"min":"w"}}"#
            );
        }
    }
}
