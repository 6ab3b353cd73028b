//! The counts and the partition summaries that a manifest list records for each manifest.

use super::entry::{Entry, Status};
use crate::data::value::{Partition, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    pub files: i64,
    pub rows: i64,
}

impl Count {
    pub fn add(&mut self, other: Self) {
        self.files += other.files;
        self.rows = self.rows.saturating_add(other.rows);
    }
}

/// The values that one partition field has in a manifest.
#[derive(Clone, Debug, Default)]
pub struct FieldSummary {
    pub contains_null: bool,
    pub contains_nan: bool,
    /// Neither bound is ever NaN.
    pub lower_bound: Option<Value>,
    pub upper_bound: Option<Value>,
}

impl FieldSummary {
    fn add(&mut self, value: Option<&Value>) {
        match value {
            None => self.contains_null = true,
            Some(Value::Float(number)) if number.is_nan() => self.contains_nan = true,
            Some(Value::Double(number)) if number.is_nan() => self.contains_nan = true,
            Some(value) => {
                if self.lower_bound.as_ref().is_none_or(|lower| value < lower) {
                    self.lower_bound = Some(value.clone());
                }
                if self.upper_bound.as_ref().is_none_or(|upper| value > upper) {
                    self.upper_bound = Some(value.clone());
                }
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        self.contains_null |= other.contains_null;
        self.contains_nan |= other.contains_nan;
        for bound in other.lower_bound.iter().chain(&other.upper_bound) {
            self.add(Some(bound));
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct EntryStatistics {
    pub added: Count,
    pub existing: Count,
    pub deleted: Count,
    /// The lowest data sequence number of the live entries.
    pub min_sequence_number: Option<i64>,
    /// These cover the deleted entries too, because engines prune manifests by them when they look
    /// for a conflicting removal.
    pub partition_fields: Vec<FieldSummary>,
}

impl EntryStatistics {
    pub fn new(partition_fields: usize) -> Self {
        Self {
            partition_fields: vec![FieldSummary::default(); partition_fields],
            ..Self::default()
        }
    }

    pub fn add_entry(&mut self, entry: &Entry<'_>) {
        self.add(
            entry.status,
            entry.record_count,
            entry.data_sequence_number,
            entry.partition,
        );
    }

    pub fn add(&mut self, status: Status, rows: i64, sequence_number: i64, partition: &Partition) {
        let count = match status {
            Status::Added => &mut self.added,
            Status::Existing => &mut self.existing,
            Status::Deleted => &mut self.deleted,
        };
        count.add(Count {
            files: 1,
            rows: rows.max(0),
        });
        if status != Status::Deleted {
            self.add_sequence_number(sequence_number);
        }
        for (summary, value) in self.partition_fields.iter_mut().zip(partition) {
            summary.add(value.as_ref());
        }
    }

    fn add_sequence_number(&mut self, number: i64) {
        let lowest = self.min_sequence_number.get_or_insert(number);
        *lowest = number.min(*lowest);
    }

    pub fn merge(&mut self, other: &Self) {
        self.added.add(other.added);
        self.existing.add(other.existing);
        self.deleted.add(other.deleted);
        if let Some(number) = other.min_sequence_number {
            self.add_sequence_number(number);
        }
        for (summary, other) in self
            .partition_fields
            .iter_mut()
            .zip(&other.partition_fields)
        {
            summary.merge(other);
        }
    }

    pub fn live(&self) -> Count {
        let mut live = self.added;
        live.add(self.existing);
        live
    }

    pub fn entries(&self) -> i64 {
        self.live().files + self.deleted.files
    }
}
