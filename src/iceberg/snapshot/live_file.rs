//! What planning and validation keep in memory about each file of a snapshot.

use std::sync::Arc;

use super::entry::Entry;
use crate::data::value::Partition;
use crate::iceberg::FormatError;
use crate::iceberg::avro::{Items, Value};
use crate::iceberg::entries::FileContent;
use crate::iceberg::field_ids::position_delete;
use crate::iceberg::manifest::integer;

/// A live data file or delete file, with its inherited values filled in. It has none of the
/// column metrics that compaction does not need, because a snapshot can have millions of files.
#[derive(Clone, Debug)]
pub struct LiveFile {
    pub path: String,
    pub format: FileFormat,
    pub content: FileContent,
    pub spec_id: i32,
    /// The values have the spec's current result types, so equal partitions compare equal.
    pub partition: Arc<Partition>,
    pub record_count: u64,
    pub size_bytes: u64,
    /// The sum of the column sizes, if the manifest has any.
    pub column_bytes: Option<u64>,
    /// The snapshot that added the file.
    pub snapshot_id: i64,
    pub data_sequence_number: i64,
    pub first_row_id: Option<i64>,
    pub is_encrypted: bool,
    /// It is false if the file's manifest has a field that we do not know. Removing the file means
    /// copying that manifest, which would drop the field from the other entries.
    pub is_removable: bool,
    /// By field id. It is empty for a delete file.
    pub nan_counts: Box<[(i32, i64)]>,
    /// It is set for every delete file, and for no data file.
    pub delete: Option<Box<DeleteDetails>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Parquet,
    Avro,
    Orc,
    Puffin,
    Other,
}

#[derive(Clone, Debug, Default)]
pub struct DeleteDetails {
    pub equality_ids: Vec<i32>,
    pub referenced_data_file: Option<String>,
    /// The bounds of the `file_path` column of a position delete file. They may be truncated.
    pub lower_path_bound: Option<Vec<u8>>,
    pub upper_path_bound: Option<Vec<u8>>,
    pub content_offset: Option<u64>,
    pub content_size_bytes: Option<u64>,
}

/// Identifies a file of a table. Many deletion vectors share one Puffin file.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "camelCase")]
pub struct FileKey {
    pub path: String,
    pub content_offset: Option<u64>,
}

impl LiveFile {
    pub fn key(&self) -> FileKey {
        FileKey {
            path: self.path.clone(),
            content_offset: self
                .delete
                .as_ref()
                .and_then(|delete| delete.content_offset),
        }
    }
}

impl FileFormat {
    fn parse(name: &str) -> Self {
        let known = [
            ("parquet", Self::Parquet),
            ("avro", Self::Avro),
            ("orc", Self::Orc),
            ("puffin", Self::Puffin),
        ];
        let mut known = known.into_iter();
        let found = known.find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map_or(Self::Other, |(_, format)| format)
    }
}

fn field_id(id: i64) -> Result<i32, FormatError> {
    i32::try_from(id).map_err(|_| FormatError::damaged(format!("{id} is not a field id")))
}

/// Returns 0 for a negative number. Old writers record -1 rows for an imported Avro file.
fn unsigned(number: i64) -> u64 {
    u64::try_from(number).unwrap_or(0)
}

fn pairs(map: Option<Items<'_>>) -> Result<Vec<(i64, Value<'_>)>, FormatError> {
    map.map_or(Ok(Vec::new()), Items::pairs)
}

fn path_bound(bounds: Option<Items<'_>>) -> Result<Option<Vec<u8>>, FormatError> {
    for pair in pairs(bounds)? {
        if let (position_delete::FILE_PATH, Value::Bytes(bound)) = pair {
            return Ok(Some(bound.to_vec()));
        }
    }
    Ok(None)
}

impl DeleteDetails {
    fn new(entry: &Entry<'_>) -> Result<Self, FormatError> {
        let [.., lower_bounds, upper_bounds] = entry.metrics;
        let ids = entry.equality_ids.map_or(Ok(Vec::new()), Items::integers)?;
        Ok(Self {
            equality_ids: ids.into_iter().map(field_id).collect::<Result<_, _>>()?,
            referenced_data_file: entry.referenced_data_file.map(str::to_owned),
            lower_path_bound: path_bound(lower_bounds)?,
            upper_path_bound: path_bound(upper_bounds)?,
            content_offset: entry.content_offset.map(unsigned),
            content_size_bytes: entry.content_size_bytes.map(unsigned),
        })
    }
}

impl FileKey {
    pub(super) fn of_entry(entry: &Entry<'_>) -> Self {
        let is_delete_file = entry.content != FileContent::Data;
        Self {
            path: entry.path.to_owned(),
            content_offset: entry
                .content_offset
                .filter(|_| is_delete_file)
                .map(unsigned),
        }
    }
}

impl LiveFile {
    pub(super) fn of_entry(
        entry: &Entry<'_>,
        spec_id: i32,
        partition: Arc<Partition>,
        is_removable: bool,
    ) -> Result<Self, FormatError> {
        let [column_sizes, _, _, nan_value_counts, ..] = entry.metrics;
        let sizes = pairs(column_sizes)?.into_iter();
        let sizes = sizes.filter_map(|(_, size)| integer(size).map(unsigned));
        let mut nan_counts = Vec::new();
        let mut delete = None;
        if entry.content == FileContent::Data {
            for pair in pairs(nan_value_counts)? {
                if let (id, Value::Integer(count)) = pair {
                    nan_counts.push((field_id(id)?, count));
                }
            }
        } else {
            delete = Some(Box::new(DeleteDetails::new(entry)?));
        }
        Ok(Self {
            path: entry.path.to_owned(),
            format: FileFormat::parse(entry.format),
            content: entry.content,
            spec_id,
            partition,
            record_count: unsigned(entry.record_count),
            size_bytes: unsigned(entry.size_bytes),
            column_bytes: sizes.reduce(u64::saturating_add),
            snapshot_id: entry.snapshot_id,
            data_sequence_number: entry.data_sequence_number,
            first_row_id: entry.first_row_id,
            is_encrypted: entry.key_metadata.is_some_and(|key| !key.is_empty()),
            is_removable,
            nan_counts: nan_counts.into(),
            delete,
        })
    }
}
