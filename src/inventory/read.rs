//! Reads the units that match a filter.

use super::modify::validate_selection;
use super::{Column, ColumnType, Filter, Inventory, MetadataType, Transaction, Unit};
use crate::common::Failure;

pub const TABLE_KEY_COLUMNS: [Column; 3] =
    [Column::StoragePlugin, Column::Workspace, Column::TableName];

impl Inventory {
    /// Returns the units of these metadata types that match `filter`, ordered by type and then by
    /// key. All of them come from one consistent snapshot of the inventory.
    pub async fn read(
        &self,
        kinds: &[MetadataType],
        filter: &Filter,
    ) -> Result<Vec<Unit>, Failure> {
        self.read_first(usize::MAX, kinds, filter).await
    }

    /// Like [`Inventory::read`], but returns only the first `limit` units.
    pub async fn read_first(
        &self,
        limit: usize,
        kinds: &[MetadataType],
        filter: &Filter,
    ) -> Result<Vec<Unit>, Failure> {
        validate_selection(filter, kinds)?;
        let mut units = Vec::new();
        let Some(mut transaction) = self.begin_reading().await? else {
            return Ok(units);
        };
        for kind in MetadataType::ALL.iter().filter(|kind| kinds.contains(kind)) {
            units.extend(transaction.read(*kind, filter, limit - units.len()).await?);
        }
        transaction.commit().await?;
        Ok(units)
    }
}

impl Transaction {
    /// Returns the first `limit` matching units of one metadata type, ordered by key.
    pub(super) async fn read(
        &mut self,
        kind: MetadataType,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Unit>, Failure> {
        let types: Vec<ColumnType> = kind.columns().map(Column::column_type).collect();
        let key_columns = TABLE_KEY_COLUMNS
            .into_iter()
            .chain([Column::MetadataKey, Column::MetadataIdentifier])
            .filter(|column| column.is_in(kind));
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let query = self.select(&types, |sql| {
            sql.push_columns(kind.columns())
                .push_from_where(kind, filter)
                .push("ORDER BY")
                .push_columns(key_columns)
                .push("LIMIT")
                .push_value(limit.into())
        });
        let to_unit = |row: Vec<_>| {
            let mut unit = Unit::default();
            for (column, value) in kind.columns().zip(row) {
                unit.set(column, value);
            }
            unit
        };
        Ok(query.await?.into_iter().map(to_unit).collect())
    }
}
