//! Supports incremental updates. It reports what the inventory has recorded for a table, and lets
//! the caller replace some of its segments with more units than fit in memory.

use std::collections::HashMap;

use super::database::Lock;
use super::modify::segments_filter;
use super::unit::SEGMENT_TYPES;
use super::{Column, Inventory, MetadataType, TableKey, Transaction};
use crate::common::Failure;

const SEGMENTS_PER_DELETE: usize = 10_000;

/// What the inventory has recorded for one table or one segment.
#[derive(Default, PartialEq)]
pub struct RecordedGroup {
    /// The fingerprint in the unit of the table or segment. It is empty if that unit is missing.
    pub fingerprint: String,
    /// The number of units of all metadata types, including that of the table or segment itself.
    pub units: i64,
}

/// What the inventory has recorded for a table and for each of its segments.
#[derive(Default, PartialEq)]
pub struct RecordedTable {
    pub table: RecordedGroup,
    /// The segments, keyed by `metadata_key`.
    pub segments: HashMap<String, RecordedGroup>,
}

impl Inventory {
    /// Returns what is recorded for a table. The result is empty for an unknown table.
    pub(crate) async fn recorded(&self, table: &TableKey) -> Result<RecordedTable, Failure> {
        let Some(mut transaction) = self.begin_reading().await? else {
            return Ok(RecordedTable::default());
        };
        let recorded = transaction.recorded(table).await?;
        transaction.commit().await?;
        Ok(recorded)
    }

    /// Locks the table, and deletes its table unit and all units in `segments`. The caller inserts
    /// their replacements into the returned transaction, and then commits it.
    ///
    /// Returns `None`, and changes nothing, if what is recorded differs from `expected`. Another
    /// writer has then updated the table since the caller read it.
    pub(crate) async fn begin_replacing(
        &self,
        table: &TableKey,
        expected: &RecordedTable,
        mut segments: Vec<&str>,
    ) -> Result<Option<Transaction>, Failure> {
        let mut transaction = self.begin_writing(Lock::Table(table)).await?;
        if transaction.recorded(table).await? != *expected {
            transaction.commit().await?;
            return Ok(None);
        }
        transaction
            .delete(&table.filter(), &[MetadataType::Table])
            .await?;
        segments.retain(|segment| expected.segments.contains_key(*segment));
        for chunk in segments.chunks(SEGMENTS_PER_DELETE) {
            let filter = segments_filter(table, chunk.iter().copied());
            transaction.delete(&filter, SEGMENT_TYPES).await?;
        }
        Ok(Some(transaction))
    }
}

impl Transaction {
    async fn recorded(&mut self, table: &TableKey) -> Result<RecordedTable, Failure> {
        let filter = table.filter();
        let mut recorded = RecordedTable::default();
        for ([fingerprint], units) in self
            .count_by([Column::Fingerprint], MetadataType::Table, &filter)
            .await?
        {
            recorded.table = RecordedGroup { fingerprint, units };
        }
        let columns = [Column::MetadataKey, Column::Fingerprint];
        for ([segment, fingerprint], _) in self
            .count_by(columns, MetadataType::Segment, &filter)
            .await?
        {
            recorded.segments.insert(
                segment,
                RecordedGroup {
                    fingerprint,
                    units: 0,
                },
            );
        }
        for kind in SEGMENT_TYPES {
            for ([segment], units) in self.count_by([Column::MetadataKey], *kind, &filter).await? {
                recorded.segments.entry(segment).or_default().units += units;
                recorded.table.units += units;
            }
        }
        Ok(recorded)
    }
}
