//! The statistics that a table's metadata records about each column of a file.

use std::collections::BTreeSet;

use super::scalar::Scalar;

/// The metrics of one column in one file. A value is `None` if the table does not record it, or if
/// the [`Projection`] leaves it out.
#[derive(Default)]
pub struct ColumnMetrics {
    pub lower_bound: Option<Scalar>,
    pub upper_bound: Option<Scalar>,
    pub null_count: Option<i64>,
    pub nan_count: Option<i64>,
    pub value_count: Option<i64>,
    pub size_bytes: Option<i64>,
}

/// Selects which column metrics are decoded. They make up most of a manifest or a Delta log.
#[derive(Clone)]
pub struct Projection {
    /// If this is false, no column metrics are decoded at all.
    pub includes_column_metrics: bool,
    /// The full names of the columns whose lower and upper bounds are decoded too.
    pub columns_with_bounds: BTreeSet<String>,
}
