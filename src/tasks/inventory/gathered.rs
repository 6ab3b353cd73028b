//! A table's files by segment and partition. They wait in scratch space, so memory holds only their places.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use sha2::{Digest, Sha256};

use super::file::File;
use super::statistics::{self, ColumnStatistics};
use crate::common::location::{hash_path_text, relative_path};
use crate::common::scalar::Scalar;
use crate::common::{Error, digest};
use crate::inventory::DEFAULT_SEGMENT;
use crate::storage::scratch_strings::{ScratchStrings, StringPosition};
use crate::table::{DataFile, DeletionVector, FileContent, Schema};

/// A unit's whole key must fit in a row of PostgreSQL's index, which holds about 2,700 bytes.
const MAX_KEY_BYTES: usize = 512;
const RESERVED: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'=');

/// A partition field's name and value.
type Part<'a> = (&'a str, Option<Scalar>);

/// What a segment or a partition stands for. Both are `None` for the files that lie in no partition.
pub struct Label {
    pub last_field: Option<String>,
    /// As JSON.
    pub values: Option<String>,
}

impl Label {
    fn of(parts: &[Part<'_>]) -> Self {
        let values: BTreeMap<_, _> = parts.iter().map(|(field, value)| (field, value)).collect();
        Self {
            last_field: parts.last().map(|(field, _)| (*field).to_owned()),
            values: serde_json::to_string(&values)
                .ok()
                .filter(|_| !parts.is_empty()),
        }
    }
}

fn shortened(key: String) -> String {
    if key.len() <= MAX_KEY_BYTES {
        return key;
    }
    format!(
        "{}~{}",
        &key[..key.floor_char_boundary(MAX_KEY_BYTES - 33)],
        &digest::sha256_of_parts(&[&key])[..32]
    )
}

/// Like a partition's directory, but no two partitions share one.
fn key_of(parts: &[Part<'_>]) -> String {
    let spell = |(field, value): &Part<'_>| {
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
    if parts.is_empty() {
        DEFAULT_SEGMENT.to_owned()
    } else {
        shortened(parts.iter().map(spell).collect::<Vec<_>>().join("/"))
    }
}

pub struct Partition {
    pub label: Label,
    pub files: Vec<StringPosition>,
}

pub struct Segment {
    pub label: Label,
    pub partitions: BTreeMap<String, Partition>,
    /// The sum of its files' hashes, which their order does not change.
    pub hash: u128,
}

impl Segment {
    /// Its own, and those of its partitions and files.
    pub fn units(&self) -> i64 {
        let units = |partition: &Partition| {
            usize::from(partition.label.values.is_some()) + partition.files.len()
        };
        1 + self.partitions.values().map(units).sum::<usize>() as i64
    }
}

#[derive(Default)]
pub struct Gathered {
    pub segments: BTreeMap<String, Segment>,
    pub shelf: ScratchStrings,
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

/// Takes files from any thread.
#[derive(Clone, Default)]
pub struct Gatherer(Arc<Mutex<Gathered>>);

impl Gatherer {
    fn lock(&self) -> MutexGuard<'_, Gathered> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a function that adds a live file of the table with this schema.
    pub fn visitor(&self, schema: Schema) -> impl Fn(DataFile<'_>) -> Result<(), Error> + use<> {
        let gatherer = self.clone();
        move |mut file: DataFile<'_>| {
            let names = schema.partition_field_names(file.spec_id);
            let values = std::mem::take(&mut file.partition);
            let parts: Vec<Part<'_>> = names.into_iter().zip(values).collect();
            gatherer.add(&parts, &to_inventory_file(file))
        }
    }

    fn add(&self, parts: &[Part<'_>], file: &File) -> Result<(), Error> {
        let (first, record) = (&parts[..parts.len().min(1)], file.to_record()?);
        let (segment, partition) = (key_of(first), key_of(parts));
        let timeless = record.trim_start_matches(|character| character != '\n');
        let hash = Sha256::new()
            .chain_update(&partition)
            .chain_update(timeless)
            .finalize();

        let mut gathered = self.lock();
        let place = gathered.shelf.put(&record)?;
        let new_segment = || Segment {
            label: Label::of(first),
            partitions: BTreeMap::new(),
            hash: 0,
        };
        let segment = gathered.segments.entry(segment).or_insert_with(new_segment);
        segment.hash = segment
            .hash
            .wrapping_add(u128::from_le_bytes(*hash.first_chunk().unwrap_or(&[0; 16])));
        let new_partition = || Partition {
            label: Label::of(parts),
            files: Vec::new(),
        };
        segment
            .partitions
            .entry(partition)
            .or_insert_with(new_partition)
            .files
            .push(place);
        Ok(())
    }

    pub fn finish(self) -> Gathered {
        std::mem::take(&mut self.lock())
    }
}

/// Reads files back, a segment after another, and tells those of one segment apart.
pub struct FileReader<'a> {
    shelf: &'a mut ScratchStrings,
    root: &'a str,
    segment: &'a str,
    seen: HashMap<u64, u32>,
}

impl<'a> FileReader<'a> {
    pub fn new(shelf: &'a mut ScratchStrings, root: &'a str) -> Self {
        Self {
            shelf,
            root,
            segment: "",
            seen: HashMap::new(),
        }
    }

    /// The file and its identifier. An Iceberg snapshot can name one file twice, and is then read so.
    pub fn read(
        &mut self,
        segment: &'a str,
        place: StringPosition,
    ) -> Result<(File, String), Error> {
        if std::mem::replace(&mut self.segment, segment) != segment {
            self.seen = HashMap::new();
        }
        let file = File::from_record(&self.shelf.get(place)?)?;
        let name = relative_path(self.root, &file.path).unwrap_or(&file.path);
        let mut identifier = file
            .offset
            .map_or_else(|| name.to_owned(), |offset| format!("{name}@{offset}"));
        let times = self.seen.entry(hash_path_text(&identifier)).or_default();
        *times += 1;
        if *times > 1 {
            identifier = format!("{identifier}#{times}");
        }
        Ok((file, shortened(identifier)))
    }
}
