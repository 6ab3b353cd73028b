//! Compares the partitions of a Delta table's files, and finds those that were written lately.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use serde_json::Value as Json;

use crate::common::Error;
use crate::data::schema::{Field, Type};
use crate::data::value::{Partition, Value};
use crate::delta::Action;
use crate::delta::columns::Columns;
use crate::delta::table::DeltaTable;
use crate::storage::Stores;

/// Returns the text of one of a file's partition values, or `None` if it is null.
pub fn text_of<'a>(values: &'a Json, field: &Field) -> Option<&'a str> {
    values[&field.name].as_str().filter(|text| !text.is_empty())
}

/// Returns a key that is equal for two files only if every reader gives them the same values.
///
/// Writers spell some values differently, such as `1` and `1.0`, so the values are parsed. One that
/// has no certain meaning is compared as text.
pub fn pool_of(columns: &Columns, values: &Json) -> Partition {
    let value = |field: &Field| {
        let text = text_of(values, field);
        Columns::exact_partition_value(field, text)
            .unwrap_or_else(|_| text.map(|text| Value::String(text.to_owned())))
    };
    columns.partition_fields().iter().map(value).collect()
}

/// Returns the values for `where`, in which a timestamp without a time zone is in UTC.
pub fn filter_values(columns: &Columns, values: &Json) -> Partition {
    let value = |field: &Field| {
        let text = text_of(values, field)?;
        let bytes = || Value::Bytes(text.as_bytes().to_vec());
        let is_binary = field.field_type == Type::Binary;
        Some(
            Value::parse(text, &field.field_type)
                .filter(|_| !is_binary)
                .unwrap_or_else(bytes),
        )
    };
    columns.partition_fields().iter().map(value).collect()
}

/// The partitions whose rows a writer has changed since some time.
#[derive(Default)]
pub struct RecentWrites {
    pub pools: BTreeSet<Partition>,
    /// Whether the log has been cleaned up beyond that time. The files' own times then stand in for
    /// the missing commits.
    pub is_incomplete: bool,
}

impl RecentWrites {
    pub async fn read(
        table: &DeltaTable,
        columns: &Columns,
        cutoff_ms: i64,
        stores: &Stores,
    ) -> Result<Self, Error> {
        let commits = table.log.commits().rev();
        let recent = commits.take_while(|file| file.location.last_modified > cutoff_ms);
        let versions: Vec<u64> = recent.map(|file| file.version).collect();
        let first_recent = versions
            .last()
            .copied()
            .unwrap_or(table.snapshot.version + 1);
        let mut writes = Self {
            pools: BTreeSet::new(),
            is_incomplete: first_recent > 0 && table.log.commit(first_recent - 1).is_none(),
        };
        let mut commits = table.commits::<Action>(stores, versions);
        while let Some((_, actions)) = commits.try_next().await? {
            writes.is_incomplete |= actions.is_none();
            let adds = actions
                .into_iter()
                .flatten()
                .filter_map(|action| action.add);
            for add in adds.filter(|add| add.data_change != Some(false)) {
                let values = add.other_field("partitionValues").unwrap_or(&Json::Null);
                writes.pools.insert(pool_of(columns, values));
            }
        }
        Ok(writes)
    }
}
