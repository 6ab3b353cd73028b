//! Summarises the tables in the inventory.

use serde::Serialize;

use super::read::TABLE_KEY;
use super::unit::Field;
use super::{Column, Comparison, Filter, Inventory, MetadataType, Shape, Transaction, Unit};
use crate::common::Failure;

#[derive(Serialize)]
pub struct TableSummary {
    pub storage_plugin: String,
    pub workspace: String,
    pub table_name: String,
    pub table_type: Option<String>,
    pub size_bytes: Option<i64>,
    pub row_count: Option<i64>,
    pub file_count: Option<i64>,
    pub small_file_count: i64,
    pub last_modified_time: Option<i64>,
}

impl Inventory {
    /// Whether anything has ever been written.
    pub(crate) async fn exists(&self) -> Result<bool, Failure> {
        let Some(transaction) = self.begin_reading().await? else {
            return Ok(false);
        };
        transaction.end().await.map(|()| true)
    }

    /// Each table, with how many of its data files have fewer than `small_bytes`.
    pub(crate) async fn summarise(&self, small_bytes: i64) -> Result<Vec<TableSummary>, Failure> {
        let Some(mut transaction) = self.begin_reading().await? else {
            return Ok(Vec::new());
        };
        let small = Filter::And(vec![
            Filter::compare(Column::Content, Comparison::Equal, "data"),
            Filter::compare(Column::SizeBytes, Comparison::Less, small_bytes),
        ]);
        let counts = transaction
            .count_by(TABLE_KEY, MetadataType::File, &small)
            .await?;
        let counts = std::collections::HashMap::<_, _>::from_iter(counts);
        let tables = transaction
            .read(MetadataType::Table, &Filter::All, usize::MAX)
            .await?;
        let summarise = |table: Unit| TableSummary {
            small_file_count: *counts
                .get(&TABLE_KEY.map(|part| String::from_value(table.get(part))))
                .unwrap_or(&0),
            storage_plugin: table.storage_plugin,
            workspace: table.workspace,
            table_name: table.table_name,
            table_type: table.table_type,
            size_bytes: table.size_bytes,
            row_count: table.row_count,
            file_count: table.file_count,
            last_modified_time: table.last_modified_time,
        };
        transaction
            .end()
            .await
            .map(|()| tables.into_iter().map(summarise).collect())
    }
}

impl Transaction {
    /// How many units match, for each value of these text columns.
    pub(super) async fn count_by<const N: usize>(
        &mut self,
        columns: [Column; N],
        kind: MetadataType,
        filter: &Filter,
    ) -> Result<Vec<([String; N], i64)>, Failure> {
        let shapes: Vec<Shape> = columns
            .into_iter()
            .map(Column::shape)
            .chain([Shape::Integer])
            .collect();
        let rows = self.select(&shapes, |sql| {
            sql.columns(columns)
                .push(", count(*)")
                .matching(kind, filter)
                .push("GROUP BY")
                .columns(columns)
        });
        let to_count = |row: Vec<_>| {
            let mut cells = row.into_iter();
            let group = columns.map(|_| String::from_value(cells.next().flatten()));
            (
                group,
                Option::<i64>::from_value(cells.next().flatten()).unwrap_or(0),
            )
        };
        Ok(rows.await?.into_iter().map(to_count).collect())
    }
}
