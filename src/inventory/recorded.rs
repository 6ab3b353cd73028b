//! What the inventory holds of one table, and the replacement of some of its segments with more than fits in memory.

use std::collections::HashMap;

use super::database::Lock;
use super::modify::in_segments;
use super::unit::PARTS;
use super::{Column, Inventory, MetadataType, TableKey, Transaction};
use crate::common::Failure;

/// A table or a segment.
#[derive(Default, PartialEq)]
pub struct Group {
    /// Empty if its own unit is missing.
    pub fingerprint: String,
    /// Of every kind, its own included.
    pub units: i64,
}

#[derive(Default, PartialEq)]
pub struct Recorded {
    pub table: Group,
    pub segments: HashMap<String, Group>,
}

impl Inventory {
    pub(crate) async fn recorded(&self, table: &TableKey) -> Result<Recorded, Failure> {
        let Some(mut transaction) = self.begin_reading().await? else {
            return Ok(Recorded::default());
        };
        let recorded = transaction.recorded(table).await?;
        transaction.end().await.map(|()| recorded)
    }

    /// A transaction in which the table's own unit and these segments are gone. `None` if another writer has changed
    /// the table since it was as `expected`.
    pub(crate) async fn begin_replacing(
        &self,
        table: &TableKey,
        expected: &Recorded,
        segments: Vec<&str>,
    ) -> Result<Option<Transaction>, Failure> {
        let mut transaction = self.begin_writing(Lock::Table(table)).await?;
        if transaction.recorded(table).await? != *expected {
            return transaction.end().await.map(|()| None);
        }
        transaction
            .delete(&table.filter(), &[MetadataType::Table])
            .await?;
        transaction
            .delete(&in_segments(table, segments), PARTS)
            .await?;
        Ok(Some(transaction))
    }
}

impl Transaction {
    async fn recorded(&mut self, table: &TableKey) -> Result<Recorded, Failure> {
        let (filter, mut recorded) = (table.filter(), Recorded::default());
        for ([fingerprint], units) in self
            .count_by([Column::Fingerprint], MetadataType::Table, &filter)
            .await?
        {
            recorded.table = Group { fingerprint, units };
        }
        let columns = [Column::MetadataKey, Column::Fingerprint];
        for ([segment, fingerprint], _) in self
            .count_by(columns, MetadataType::Segment, &filter)
            .await?
        {
            recorded.segments.insert(
                segment,
                Group {
                    fingerprint,
                    units: 0,
                },
            );
        }
        for kind in PARTS {
            for ([segment], units) in self.count_by([Column::MetadataKey], *kind, &filter).await? {
                recorded.segments.entry(segment).or_default().units += units;
                recorded.table.units += units;
            }
        }
        Ok(recorded)
    }
}
