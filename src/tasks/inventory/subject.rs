//! What recording needs of a table, whatever its format.

use std::collections::HashMap;

use async_trait::async_trait;

use super::bounds::BoundedColumns;
use super::gathered::Gatherer;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::inventory::Unit;
use crate::storage::Stores;

/// The table's current names for the columns of its Parquet files.
pub enum ColumnNames {
    ById(HashMap<i64, String>),
    ByPath(HashMap<Vec<String>, String>),
}

/// One version of a table.
#[async_trait]
pub trait Subject: Send + Sync {
    /// `unit` with all that is known without its files. While that stays the same, so do they.
    fn describe(&self, unit: Unit) -> Unit;

    fn column_names(&self) -> ColumnNames;

    /// The columns whose bounds this run stores.
    fn bounded_columns(&self) -> &BoundedColumns;

    async fn gather(
        &self,
        stores: &Stores,
        progress: &Progress,
        gatherer: &Gatherer,
    ) -> Result<(), Error>;
}
