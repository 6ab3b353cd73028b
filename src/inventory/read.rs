//! Reads the units that a filter selects.

use super::modify::check_choice;
use super::{Column, Filter, Inventory, MetadataType, Shape, Transaction, Unit};
use crate::common::Failure;

pub const TABLE_KEY: [Column; 3] = [Column::StoragePlugin, Column::Workspace, Column::TableName];

impl Inventory {
    /// The units of these kinds that match, from one state of the inventory, by kind and then by key.
    pub async fn read(
        &self,
        kinds: &[MetadataType],
        filter: &Filter,
    ) -> Result<Vec<Unit>, Failure> {
        self.read_first(usize::MAX, kinds, filter).await
    }

    /// As [`Inventory::read`], but at most `limit` units.
    pub async fn read_first(
        &self,
        limit: usize,
        kinds: &[MetadataType],
        filter: &Filter,
    ) -> Result<Vec<Unit>, Failure> {
        check_choice(filter, kinds)?;
        let mut units = Vec::new();
        let Some(mut transaction) = self.begin_reading().await? else {
            return Ok(units);
        };
        for kind in MetadataType::ALL.iter().filter(|kind| kinds.contains(kind)) {
            units.extend(transaction.read(*kind, filter, limit - units.len()).await?);
        }
        transaction.end().await.map(|()| units)
    }
}

impl Transaction {
    pub(super) async fn read(
        &mut self,
        kind: MetadataType,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Unit>, Failure> {
        let shapes: Vec<Shape> = kind.columns().map(Column::shape).collect();
        let key = TABLE_KEY
            .into_iter()
            .chain([Column::MetadataKey, Column::MetadataIdentifier]);
        let rows = self.select(&shapes, |sql| {
            sql.columns(kind.columns()).matching(kind, filter);
            sql.push("ORDER BY")
                .columns(key.filter(|column| column.is_in(kind)));
            sql.push("LIMIT")
                .value(i64::try_from(limit).unwrap_or(i64::MAX).into())
        });
        let to_unit = |row: Vec<_>| {
            let mut unit = Unit::default();
            kind.columns()
                .zip(row)
                .for_each(|(column, value)| unit.set(column, value));
            unit
        };
        Ok(rows.await?.into_iter().map(to_unit).collect())
    }
}
