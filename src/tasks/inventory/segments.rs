//! Groups a table's files by segment and by partition. A segment holds the files that have the same
//! value in the first partition field.
//!
//! The files and the partition values are kept in scratch space, and memory holds only their
//! positions there.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::file::File;
use super::statistics::{self, ColumnStatistics};
use crate::common::location::{hash_path_text, relative_path};
use crate::common::scalar::Scalar;
use crate::common::{Error, digest};
use crate::inventory::DEFAULT_SEGMENT;
use crate::storage::scratch_strings::{ScratchStrings, StringPosition};
use crate::storage::spool::scratch_error;
use crate::table::{DataFile, DeletionVector, FileContent, Schema};

/// A unit's whole key must fit in a row of PostgreSQL's index, which holds about 2,700 bytes.
const MAX_KEY_BYTES: usize = 512;
/// The number of hexadecimal digits of the digest that ends a shortened key.
const KEY_DIGEST_DIGITS: usize = 32;
/// The characters that are percent-encoded in a key.
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'=');

/// A partition field's name and value.
type PartitionValue<'a> = (&'a str, Option<Scalar>);

/// The partition values of a segment or a partition. Both fields are `None` for files that are not
/// partitioned.
#[derive(Serialize, Deserialize)]
pub struct PartitionLabel {
    /// The name of the innermost partition field.
    pub last_field: Option<String>,
    /// A JSON object with the value of each field.
    pub values: Option<String>,
}

impl PartitionLabel {
    fn of(fields: &[PartitionValue<'_>]) -> Self {
        let values: BTreeMap<_, _> = fields.iter().map(|(field, value)| (field, value)).collect();
        Self {
            last_field: fields.last().map(|(field, _)| (*field).to_owned()),
            values: serde_json::to_string(&values)
                .ok()
                .filter(|_| !fields.is_empty()),
        }
    }
}

/// Shortens a key to [`MAX_KEY_BYTES`]. A digest replaces its end, so different keys stay
/// different.
fn shorten_key(key: String) -> String {
    if key.len() <= MAX_KEY_BYTES {
        return key;
    }
    format!(
        "{}~{}",
        &key[..key.floor_char_boundary(MAX_KEY_BYTES - KEY_DIGEST_DIGITS - 1)],
        &digest::sha256_of_parts(&[&key])[..KEY_DIGEST_DIGITS]
    )
}

/// Returns a key such as `day=2026-01-31/region=eu`.
///
/// Unlike a partition's directory name, it is unique: the string "null" is escaped, so that it
/// differs from a null value.
fn partition_key(fields: &[PartitionValue<'_>]) -> String {
    let encode = |(field, value): &PartitionValue<'_>| {
        let value = match value
            .as_ref()
            .map(|value| value.text().unwrap_or_else(|| value.json().into()))
        {
            None => "null".to_owned(),
            Some(text) if text == "null" => "%6Eull".to_owned(),
            Some(text) => utf8_percent_encode(&text, RESERVED).to_string(),
        };
        format!("{}={value}", utf8_percent_encode(field, RESERVED))
    };
    if fields.is_empty() {
        DEFAULT_SEGMENT.to_owned()
    } else {
        shorten_key(fields.iter().map(encode).collect::<Vec<_>>().join("/"))
    }
}

pub struct Partition {
    pub label: StringPosition,
    /// This is false for the files that are not partitioned.
    pub has_unit: bool,
    pub files: Vec<StringPosition>,
}

pub struct Segment {
    pub label: StringPosition,
    /// The values are boxed, because a map allocates room for eleven, and most segments have one.
    pub partitions: BTreeMap<Box<str>, Box<Partition>>,
    /// The sum of the hashes of the segment's files. A sum does not depend on the order in which
    /// the files were read.
    pub hash: u128,
}

impl Segment {
    /// Returns the number of units for the segment itself, its partitions and its files.
    pub fn unit_count(&self) -> i64 {
        let mut units = 1;
        for partition in self.partitions.values() {
            if partition.has_unit {
                units += 1;
            }
            units += partition.files.len() as i64;
        }
        units
    }
}

/// The live files of a table, by the keys of their segments.
#[derive(Default)]
pub struct SegmentedFiles {
    pub segments: BTreeMap<String, Segment>,
    pub scratch: ScratchStrings,
}

fn to_inventory_file(file: DataFile<'_>) -> File {
    let mut offset = None;
    let mut size_bytes = file.size_bytes;
    let mut deleted_row_count = match file.content {
        FileContent::PositionDeletes => file.row_count,
        FileContent::Data | FileContent::EqualityDeletes => Some(0),
    };
    match file.deletion_vector {
        // Several vectors can share a Puffin file, so each counts only with its own size.
        Some(DeletionVector::Blob {
            offset: blob_offset,
            size_bytes: blob_size,
        }) => {
            offset = blob_offset;
            size_bytes = blob_size.or(size_bytes);
        }
        Some(DeletionVector::Attached { deleted_rows }) => deleted_row_count = deleted_rows,
        None => {}
    }
    let columns: Vec<(&str, ColumnStatistics)> = file
        .column_metrics
        .into_iter()
        .map(|(name, metrics)| (name, metrics.into()))
        .collect();
    File {
        path: file.path,
        offset,
        content: file.content,
        format: file.format,
        size_bytes,
        row_count: file.row_count,
        deleted_row_count,
        modified: file.modified_ms,
        statistics: statistics::to_json(columns.iter().map(|(name, known)| (*name, known))),
    }
}

/// Collects files into [`SegmentedFiles`]. Several threads may add files at once.
#[derive(Clone, Default)]
pub struct FileCollector(Arc<Mutex<SegmentedFiles>>);

impl FileCollector {
    fn lock(&self) -> MutexGuard<'_, SegmentedFiles> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a function that adds a live file of the table with this schema.
    pub fn visitor(&self, schema: Schema) -> impl Fn(DataFile<'_>) -> Result<(), Error> + use<> {
        let collector = self.clone();
        move |mut file: DataFile<'_>| {
            let names = schema.partition_field_names(file.spec_id);
            let values = std::mem::take(&mut file.partition);
            let fields: Vec<PartitionValue<'_>> = names.into_iter().zip(values).collect();
            collector.add(&fields, &to_inventory_file(file))
        }
    }

    fn add(&self, fields: &[PartitionValue<'_>], file: &File) -> Result<(), Error> {
        let first_field = &fields[..fields.len().min(1)];
        let record = file.to_record()?;
        let segment = partition_key(first_field);
        let partition = partition_key(fields);
        // The first line of a record is the file's time, which is not part of a fingerprint.
        let without_time = record.trim_start_matches(|character| character != '\n');
        let hash = Sha256::new()
            .chain_update(&partition)
            .chain_update(without_time)
            .finalize();

        let SegmentedFiles { segments, scratch } = &mut *self.lock();
        let position = scratch.put(&record)?;
        let mut store_label = |fields| {
            let json = serde_json::to_string(&PartitionLabel::of(fields));
            scratch.put(&json.map_err(scratch_error)?)
        };
        let segment = match segments.entry(segment) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Segment {
                label: store_label(first_field)?,
                partitions: BTreeMap::new(),
                hash: 0,
            }),
        };
        segment.hash = segment
            .hash
            .wrapping_add(u128::from_le_bytes(*hash.first_chunk().unwrap_or(&[0; 16])));
        match segment.partitions.entry(partition.into()) {
            Entry::Occupied(entry) => entry.into_mut().files.push(position),
            Entry::Vacant(entry) => {
                entry.insert(Box::new(Partition {
                    label: store_label(fields)?,
                    has_unit: !fields.is_empty(),
                    files: vec![position],
                }));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> SegmentedFiles {
        std::mem::take(&mut self.lock())
    }
}

/// Reads files back from scratch space, and gives each an identifier that is unique within its
/// segment. All files of one segment must be read before those of the next.
pub struct FileReader<'a> {
    scratch: &'a mut ScratchStrings,
    root: &'a str,
    segment: &'a str,
    /// How often each identifier has occurred in the current segment, by its hash.
    seen: HashMap<u64, u32>,
}

impl<'a> FileReader<'a> {
    pub fn new(scratch: &'a mut ScratchStrings, root: &'a str) -> Self {
        Self {
            scratch,
            root,
            segment: "",
            seen: HashMap::new(),
        }
    }

    pub fn read_label(&mut self, position: StringPosition) -> Result<PartitionLabel, Error> {
        serde_json::from_str(&self.scratch.get(position)?).map_err(scratch_error)
    }

    /// Returns the file and its identifier.
    ///
    /// An Iceberg snapshot can list one file twice, and engines then read its rows twice. Each
    /// further occurrence therefore gets an identifier of its own, which ends in `#2`, `#3` and so
    /// on.
    pub fn read(
        &mut self,
        segment: &'a str,
        position: StringPosition,
    ) -> Result<(File, String), Error> {
        if self.segment != segment {
            self.segment = segment;
            self.seen = HashMap::new();
        }
        let file = File::from_record(&self.scratch.get(position)?)?;
        let name = relative_path(self.root, &file.path).unwrap_or(&file.path);
        let mut identifier = file
            .offset
            .map_or_else(|| name.to_owned(), |offset| format!("{name}@{offset}"));
        let occurrences = self.seen.entry(hash_path_text(&identifier)).or_default();
        *occurrences += 1;
        if *occurrences > 1 {
            identifier = format!("{identifier}#{occurrences}");
        }
        Ok((file, shorten_key(identifier)))
    }
}
