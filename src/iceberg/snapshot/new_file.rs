//! A data file that has been written, in the form in which it waits for its commit.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::entry::{Entry, Status};
use super::partition::{declared_types, value_from_bytes};
use super::schemas::ARRAY_FIELDS;
use crate::common::{Error, ErrorKind};
use crate::data::value::{Partition, Value};
use crate::data::write::{FieldMetrics, WrittenFile};
use crate::iceberg::FormatError;
use crate::iceberg::avro::{self, Items, encode};
use crate::iceberg::entries::FileContent;
use crate::iceberg::layout::Layout;

/// A new data file, ready for a manifest. Shards store it, so its serialised form must stay
/// readable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NewDataFile {
    pub path: String,
    pub spec_id: i32,
    pub record_count: u64,
    pub size_bytes: u64,
    /// Each value in Iceberg's binary single-value serialisation.
    partition: Vec<Option<Base64>>,
    sort_order_id: i32,
    /// The Avro encoding of the list.
    split_offsets: Base64,
    /// The Avro encoding of each map of [`Entry::metrics`].
    metrics: [Base64; 6],
}

/// Bytes that are serialised as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Base64(Box<[u8]>);

impl From<Base64> for String {
    fn from(bytes: Base64) -> Self {
        STANDARD.encode(bytes.0)
    }
}

impl TryFrom<String> for Base64 {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(STANDARD.decode(text)?.into()))
    }
}

fn encode_map<T>(
    file: &WrittenFile,
    metric: impl Fn(&FieldMetrics) -> Option<T>,
    encode_value: impl Fn(&mut Vec<u8>, &T),
) -> Base64 {
    let columns = file.metrics.iter();
    let pairs: Vec<(i32, T)> = columns
        .filter_map(|(id, column)| Some((*id, metric(column)?)))
        .collect();
    let mut encoded = Vec::new();
    encode::array(&mut encoded, &pairs, |out, (id, value)| {
        encode::integer(out, (*id).into());
        encode_value(out, value);
    });
    Base64(encoded.into())
}

impl NewDataFile {
    pub fn new(file: WrittenFile, spec_id: i32, sort_order_id: i32) -> Self {
        let integer = |out: &mut Vec<u8>, number: &i64| encode::integer(out, *number);
        let bound = |out: &mut Vec<u8>, value: &Value| encode::bytes(out, &value.to_bytes());
        let mut split_offsets = Vec::new();
        encode::array(&mut split_offsets, &file.split_offsets, integer);
        let values = file.partition.iter().map(Option::as_ref);
        Self {
            path: file.location.to_string(),
            spec_id,
            record_count: file.record_count,
            size_bytes: file.size_bytes,
            partition: values
                .map(|value| Some(Base64(value?.to_bytes().into())))
                .collect(),
            sort_order_id,
            split_offsets: Base64(split_offsets.into()),
            metrics: [
                encode_map(&file, |column| column.size_bytes, integer),
                encode_map(&file, |column| column.value_count, integer),
                encode_map(&file, |column| column.null_count, integer),
                encode_map(&file, |column| column.nan_count, integer),
                encode_map(&file, |column| column.lower_bound.clone(), bound),
                encode_map(&file, |column| column.upper_bound.clone(), bound),
            ],
        }
    }

    /// Returns the partition, with the result types that its spec has in `layout`.
    pub fn partition(&self, layout: &Layout) -> Result<Partition, Error> {
        let mismatch = || {
            let message = format!(
                "The partition of {} does not fit the partition spec {}.",
                self.path, self.spec_id
            );
            Error::new(ErrorKind::CommitFailed, message).with_hint("Run again.")
        };
        let types = declared_types(layout.spec(self.spec_id)?);
        if types.len() != self.partition.len() {
            return Err(mismatch());
        }
        let mut partition = Partition::new();
        for (stored, value_type) in self.partition.iter().zip(types) {
            let decode = |stored: &Base64| {
                let value = value_type.and_then(|found| value_from_bytes(&stored.0, &found));
                value.ok_or_else(mismatch)
            };
            partition.push(stored.as_ref().map(decode).transpose()?);
        }
        Ok(partition)
    }

    /// Returns the entry that adds the file. Its file sequence number and its first row id are left
    /// to be inherited, because they differ between attempts.
    pub(super) fn to_entry<'a>(
        &'a self,
        partition: &'a Partition,
        snapshot_id: i64,
        data_sequence_number: i64,
    ) -> Result<Entry<'a>, FormatError> {
        let metrics: [Items<'a>; 6] = std::array::from_fn(|index| Items {
            layout: ARRAY_FIELDS[index].layout,
            encoded: &self.metrics[index].0,
        });
        let split_offsets = Items {
            layout: avro::Layout::Integer,
            encoded: &self.split_offsets.0,
        };
        // The arrays may come from a shard's record. A damaged one must not enter a manifest.
        split_offsets.integers()?;
        for map in metrics {
            map.pairs()?;
        }
        Ok(Entry {
            status: Status::Added,
            snapshot_id,
            data_sequence_number,
            file_sequence_number: None,
            content: FileContent::Data,
            path: &self.path,
            format: "PARQUET",
            partition,
            record_count: self.record_count.try_into().map_err(FormatError::damaged)?,
            size_bytes: self.size_bytes.try_into().map_err(FormatError::damaged)?,
            metrics: metrics.map(Some),
            key_metadata: None,
            split_offsets: Some(split_offsets),
            equality_ids: None,
            sort_order_id: Some(self.sort_order_id.into()),
            first_row_id: None,
            referenced_data_file: None,
            content_offset: None,
            content_size_bytes: None,
        })
    }
}
