//! Summarizes each table of the inventory, for the command line.

use std::collections::HashMap;

use serde::Serialize;

use super::read::TABLE_KEY_COLUMNS;
use super::unit::ColumnValue;
use super::{Column, ColumnType, Comparison, Filter, Inventory, MetadataType, Transaction, Unit};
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
    /// Returns whether anything has ever been written to the inventory.
    pub(crate) async fn exists(&self) -> Result<bool, Failure> {
        let Some(transaction) = self.begin_reading().await? else {
            return Ok(false);
        };
        transaction.commit().await?;
        Ok(true)
    }

    /// Returns a summary of each table. A data file counts as small if its size is less than
    /// `small_bytes`.
    pub(crate) async fn summarise(&self, small_bytes: i64) -> Result<Vec<TableSummary>, Failure> {
        let Some(mut transaction) = self.begin_reading().await? else {
            return Ok(Vec::new());
        };
        let is_small_data_file = Filter::And(vec![
            Filter::compare(Column::Content, Comparison::Equal, "data"),
            Filter::compare(Column::SizeBytes, Comparison::Less, small_bytes),
        ]);
        let small_file_counts: HashMap<_, _> = transaction
            .count_by(TABLE_KEY_COLUMNS, MetadataType::File, &is_small_data_file)
            .await?
            .into_iter()
            .collect();
        let tables = transaction
            .read(MetadataType::Table, &Filter::All, usize::MAX)
            .await?;
        transaction.commit().await?;
        let to_summary = |table: Unit| {
            let key = TABLE_KEY_COLUMNS.map(|column| String::from_value(table.get(column)));
            TableSummary {
                storage_plugin: table.storage_plugin,
                workspace: table.workspace,
                table_name: table.table_name,
                table_type: table.table_type,
                size_bytes: table.size_bytes,
                row_count: table.row_count,
                file_count: table.file_count,
                small_file_count: small_file_counts.get(&key).copied().unwrap_or(0),
                last_modified_time: table.last_modified_time,
            }
        };
        Ok(tables.into_iter().map(to_summary).collect())
    }
}

impl Transaction {
    /// Groups the matching units by these text columns, and returns each group's values and its
    /// number of units. A null is returned as an empty string.
    pub(super) async fn count_by<const N: usize>(
        &mut self,
        columns: [Column; N],
        kind: MetadataType,
        filter: &Filter,
    ) -> Result<Vec<([String; N], i64)>, Failure> {
        let types: Vec<ColumnType> = columns
            .into_iter()
            .map(Column::column_type)
            .chain([ColumnType::Integer])
            .collect();
        let query = self.select(&types, |sql| {
            sql.push_columns(columns)
                .push(", count(*)")
                .push_from_where(kind, filter)
                .push("GROUP BY")
                .push_columns(columns)
        });
        let to_group = |row: Vec<_>| {
            let mut cells = row.into_iter();
            let values = columns.map(|_| String::from_value(cells.next().flatten()));
            let count = Option::<i64>::from_value(cells.next().flatten()).unwrap_or(0);
            (values, count)
        };
        Ok(query.await?.into_iter().map(to_group).collect())
    }
}
