//! One entry of a manifest with all of its fields, and its encoding in each format version.

use super::partition::encode_partition;
use crate::data::schema::Type;
use crate::data::value::Partition;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{Items, encode};
use crate::iceberg::entries::FileContent;
use crate::iceberg::manifest::{content, status};

/// Format version 1 requires `block_size_in_bytes`, which no reader uses. Java writes this value.
const BLOCK_SIZE_BYTES: i64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Existing,
    Added,
    Deleted,
}

/// An entry with its inherited values filled in.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub status: Status,
    /// The snapshot that added the file, or that deleted it if the status says so.
    pub snapshot_id: i64,
    pub data_sequence_number: i64,
    pub file_sequence_number: Option<i64>,
    pub content: FileContent,
    pub path: &'a str,
    pub format: &'a str,
    pub partition: &'a Partition,
    pub record_count: i64,
    pub size_bytes: i64,
    /// The column sizes, the counts of values, nulls and NaNs, and the lower and upper bounds.
    /// These arrays and the other two have the layouts that `schemas::ARRAY_FIELDS` gives.
    pub metrics: [Option<Items<'a>>; 6],
    pub key_metadata: Option<&'a [u8]>,
    pub split_offsets: Option<Items<'a>>,
    pub equality_ids: Option<Items<'a>>,
    pub sort_order_id: Option<i64>,
    pub first_row_id: Option<i64>,
    pub referenced_data_file: Option<&'a str>,
    pub content_offset: Option<i64>,
    pub content_size_bytes: Option<i64>,
}

fn copy_array(out: &mut Vec<u8>, array: Option<Items<'_>>) {
    encode::optional(out, array, |out, array| {
        out.extend_from_slice(array.encoded)
    });
}

impl Entry<'_> {
    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }

    /// Returns the lowest format version that can store all values of the entry.
    fn required_format_version(&self) -> i32 {
        if self.first_row_id.is_some()
            || self.content_offset.is_some()
            || self.content_size_bytes.is_some()
        {
            return 3;
        }
        let has_later_field = self.content != FileContent::Data
            || self.data_sequence_number != 0
            || self.referenced_data_file.is_some();
        if has_later_field { 2 } else { 1 }
    }

    /// Appends the entry as a record of `schemas::manifest_schema`. `types` are those of the
    /// partition's values. Fails instead of dropping a value that the format version cannot store.
    pub fn encode(
        &self,
        out: &mut Vec<u8>,
        format_version: i32,
        types: &[Type],
    ) -> Result<(), FormatError> {
        if self.required_format_version() > format_version {
            return Err(FormatError::Unsupported(format!(
                "an entry for {} with fields that format version {format_version} lacks",
                self.path
            )));
        }
        let status = match self.status {
            Status::Existing => status::EXISTING,
            Status::Added => status::ADDED,
            Status::Deleted => status::DELETED,
        };
        encode::integer(out, status);
        if format_version == 1 {
            encode::integer(out, self.snapshot_id);
        } else {
            encode::optional(out, Some(self.snapshot_id), encode::integer);
            encode::optional(out, Some(self.data_sequence_number), encode::integer);
            encode::optional(out, self.file_sequence_number, encode::integer);
            let content = match self.content {
                FileContent::Data => content::DATA,
                FileContent::PositionDeletes => content::POSITION_DELETES,
                FileContent::EqualityDeletes => content::EQUALITY_DELETES,
            };
            encode::integer(out, content);
        }
        encode::bytes(out, self.path.as_bytes());
        encode::bytes(out, self.format.as_bytes());
        encode_partition(out, self.partition, types)?;
        encode::integer(out, self.record_count);
        encode::integer(out, self.size_bytes);
        if format_version == 1 {
            encode::integer(out, BLOCK_SIZE_BYTES);
        }
        for map in self.metrics {
            copy_array(out, map);
        }
        encode::optional(out, self.key_metadata, encode::bytes);
        copy_array(out, self.split_offsets);
        if format_version >= 2 {
            copy_array(out, self.equality_ids);
        }
        encode::optional(out, self.sort_order_id, encode::integer);
        if format_version >= 3 {
            encode::optional(out, self.first_row_id, encode::integer);
        }
        if format_version >= 2 {
            let referenced = self.referenced_data_file.map(str::as_bytes);
            encode::optional(out, referenced, encode::bytes);
        }
        if format_version >= 3 {
            encode::optional(out, self.content_offset, encode::integer);
            encode::optional(out, self.content_size_bytes, encode::integer);
        }
        Ok(())
    }
}
