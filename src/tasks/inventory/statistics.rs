//! What is known of a file's columns, and the sums over many files.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::gathered::{Content, File};
use super::scalar::Scalar;
use crate::inventory::Unit;

#[derive(Default, Serialize, Deserialize)]
pub struct ColumnStatistics {
    #[serde(skip_serializing_if = "is_left_out")]
    pub min: Option<Scalar>,
    #[serde(skip_serializing_if = "is_left_out")]
    pub max: Option<Scalar>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub null_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nan_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<i64>,
    /// Then it lacks bounds without making those of other files unknown.
    #[serde(skip)]
    has_no_values: bool,
}

/// With a NUL, PostgreSQL could not read the column as JSON.
fn is_left_out(bound: &Option<Scalar>) -> bool {
    bound.as_ref().is_none_or(|bound| bound.json().contains("\\u0000"))
}

fn sum(left: Option<i64>, right: Option<i64>) -> Option<i64> {
    left?.checked_add(right?)
}

fn outermost(left: Option<Scalar>, right: Option<Scalar>, side: Ordering) -> Option<Scalar> {
    if left.as_ref()?.compare(right.as_ref()?)? == side { left } else { right }
}

impl ColumnStatistics {
    pub fn is_empty(&self) -> bool {
        let counts = [self.null_count, self.nan_count, self.value_count, self.size_bytes];
        is_left_out(&self.min) && is_left_out(&self.max) && counts == [None; 4]
    }

    fn add(&mut self, other: Self) {
        if self.has_no_values {
            (self.min, self.max) = (other.min, other.max);
        } else if !other.has_no_values {
            self.min = outermost(self.min.take(), other.min, Ordering::Less);
            self.max = outermost(self.max.take(), other.max, Ordering::Greater);
        }
        self.has_no_values &= other.has_no_values;
        self.null_count = sum(self.null_count, other.null_count);
        self.nan_count = sum(self.nan_count, other.nan_count);
        self.value_count = sum(self.value_count, other.value_count);
        self.size_bytes = sum(self.size_bytes, other.size_bytes);
    }
}

/// As an object by column. `None` if nothing is known.
pub fn to_json<'a>(columns: impl IntoIterator<Item = (&'a str, &'a ColumnStatistics)>) -> Option<String> {
    let known: BTreeMap<_, _> = columns.into_iter().filter(|(_, column)| !column.is_empty()).collect();
    serde_json::to_string(&known).ok().filter(|_| !known.is_empty())
}

/// A figure is known only if every file's is.
pub struct Totals {
    files: i64,
    delete_files: i64,
    size_bytes: Option<i64>,
    rows: Option<i64>,
    deleted_rows: Option<i64>,
    newest: Option<i64>,
    /// `None` until a data file with rows has been added.
    columns: Option<BTreeMap<String, ColumnStatistics>>,
}

impl Totals {
    pub const NONE: Self = Self {
        files: 0,
        delete_files: 0,
        size_bytes: Some(0),
        rows: Some(0),
        deleted_rows: Some(0),
        newest: None,
        columns: None,
    };

    pub fn of(file: &File) -> Self {
        let rows = if file.content == Content::Data { file.row_count } else { Some(0) };
        let columns = (rows != Some(0)).then(|| {
            let columns = file.statistics.as_deref().and_then(|json| serde_json::from_str(json).ok());
            let mut columns: BTreeMap<String, ColumnStatistics> = columns.unwrap_or_default();
            for column in columns.values_mut() {
                let without_order = sum(column.null_count, column.nan_count.or(Some(0)));
                column.has_no_values = without_order.is_some() && without_order == column.value_count.or(rows);
            }
            columns
        });
        Self {
            files: 1,
            delete_files: (file.content != Content::Data).into(),
            size_bytes: file.size_bytes,
            rows,
            deleted_rows: file.deleted_row_count,
            newest: file.modified,
            columns,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.files += other.files;
        self.delete_files += other.delete_files;
        self.size_bytes = sum(self.size_bytes, other.size_bytes);
        self.rows = sum(self.rows, other.rows);
        self.deleted_rows = sum(self.deleted_rows, other.deleted_rows);
        self.newest = self.newest.max(other.newest);
        match (&mut self.columns, other.columns) {
            (Some(ours), Some(mut theirs)) => {
                ours.iter_mut().for_each(|(name, column)| column.add(theirs.remove(name).unwrap_or_default()));
                ours.extend(theirs.into_keys().map(|name| (name, ColumnStatistics::default())));
            }
            (ours @ None, theirs) => *ours = theirs,
            (Some(_), None) => {}
        }
    }

    /// Those that any file has statistics for.
    pub fn column_names(&self) -> Vec<&String> {
        self.columns.iter().flat_map(BTreeMap::keys).collect()
    }

    pub fn written_into(&self, unit: Unit) -> Unit {
        Unit {
            file_count: Some(self.files),
            delete_file_count: Some(self.delete_files),
            size_bytes: self.size_bytes,
            row_count: self.rows,
            deleted_row_count: self.deleted_rows,
            last_modified_time: unit.last_modified_time.or(self.newest),
            columns_statistics: to_json(self.columns.iter().flatten().map(|(name, column)| (name.as_str(), column))),
            ..unit
        }
    }
}
