//! Decides which columns may have their bounds stored.
//!
//! A bound is a value from a row, so it may be sensitive. A Parquet footer has bounds even for a
//! column whose metrics the table has turned off, and so do the manifests and commits that were
//! written before that. The table's current properties therefore decide.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::table::Projection;

const ICEBERG_DEFAULT_MODE: &str = "write.metadata.metrics.default";
const ICEBERG_COLUMN_MODE: &str = "write.metadata.metrics.column.";
const ICEBERG_COLUMN_LIMIT: &str = "write.metadata.metrics.max-inferred-column-defaults";
const ICEBERG_DEFAULT_COLUMN_LIMIT: usize = 100;
const DELTA_COLUMNS: &str = "delta.dataSkippingStatsColumns";
const DELTA_COLUMN_LIMIT: &str = "delta.dataSkippingNumIndexedCols";
const DELTA_DEFAULT_COLUMN_LIMIT: usize = 32;

/// The names of the columns whose bounds may be stored. By default there are none.
#[derive(Clone, Default, Serialize)]
pub struct BoundedColumns(BTreeSet<String>);

impl BoundedColumns {
    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Selects the metrics of every column, and the bounds of these columns only.
    pub fn projection(&self) -> Projection {
        Projection {
            includes_column_metrics: true,
            columns_with_bounds: self.0.clone(),
        }
    }

    /// Returns the columns whose Iceberg metrics mode includes bounds.
    ///
    /// `leaves` has each leaf column's name, and the position of its top-level field in the schema.
    pub fn of_iceberg<'a>(
        leaves: &[(String, usize)],
        property: impl Fn(&str) -> Option<&'a String>,
    ) -> Self {
        let limit = property(ICEBERG_COLUMN_LIMIT).and_then(|limit| limit.trim().parse().ok());
        let limit = limit.unwrap_or(ICEBERG_DEFAULT_COLUMN_LIMIT);
        let has_bounds = |(name, position): &&(String, usize)| {
            let column_mode = with_parents(name)
                .find_map(|name| property(&format!("{ICEBERG_COLUMN_MODE}{name}")));
            let Some(mode) = column_mode.or(property(ICEBERG_DEFAULT_MODE)) else {
                return *position < limit;
            };
            // The remaining modes, `none` and `counts`, have no bounds.
            let mode = mode.trim().to_ascii_lowercase();
            mode == "full" || mode.starts_with("truncate(")
        };
        Self(
            leaves
                .iter()
                .filter(has_bounds)
                .map(|(name, _)| name.clone())
                .collect(),
        )
    }

    /// Returns the columns for which Delta's data skipping properties ask for statistics.
    ///
    /// `leaves` has the leaf columns' names in the schema's order, without the partition columns.
    pub fn of_delta<'a>(leaves: &[&str], property: impl Fn(&str) -> Option<&'a String>) -> Self {
        let names = leaves.iter().map(|name| (*name).to_owned());
        if let Some(list) = property(DELTA_COLUMNS) {
            let listed = parse_column_list(&list.to_lowercase());
            let is_listed = |name: &String| {
                with_parents(&name.to_lowercase()).any(|name| listed.contains(name))
            };
            return Self(names.filter(is_listed).collect());
        }
        let limit = match property(DELTA_COLUMN_LIMIT).map(|limit| limit.trim()) {
            None => DELTA_DEFAULT_COLUMN_LIMIT,
            Some("-1") => usize::MAX,
            Some(limit) => limit.parse().unwrap_or(0),
        };
        Self(names.take(limit).collect())
    }
}

/// Returns a column's name, and then the names of the structs that contain it, innermost first.
fn with_parents(name: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(name), |name| {
        name.rsplit_once('.').map(|(parent, _)| parent)
    })
}

/// Splits Delta's list of columns at its commas. Backticks quote a name, and two backticks inside a
/// quoted name stand for one.
fn parse_column_list(list: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let mut name = String::new();
    let mut is_quoted = false;
    let mut characters = list.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '`' if is_quoted && characters.next_if_eq(&'`').is_some() => name.push('`'),
            '`' => is_quoted = !is_quoted,
            ',' if !is_quoted => {
                names.insert(name.trim().to_owned());
                name.clear();
            }
            _ => name.push(character),
        }
    }
    names.insert(name.trim().to_owned());
    names
}
