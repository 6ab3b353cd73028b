//! Decides which segments to write and which to delete, by comparing fingerprints.
//!
//! A fingerprint consists of a digest of the data from which the units were built, and the number
//! of those units. If someone deletes units from the inventory, the number differs, and they are
//! written again.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::bounds::BoundedColumns;

use super::row_groups::{self, RowGroup, SegmentFile};
use super::segments::{FileReader, Segment, SegmentedFiles};
use crate::api::{InventoryLevel, UpdateInventoryResult};
use crate::common::{Error, digest};
use crate::inventory::recorded::{RecordedGroup, RecordedTable};
use crate::inventory::{Column, Unit};
use crate::storage::Stores;
use crate::storage::spool::Spool;
use crate::table::Schema;

/// This is part of every fingerprint. Raise it to have every table recorded again.
const RECORDING_VERSION: u32 = 2;
const CONCURRENT_FOOTERS: usize = 16;
/// The number of hexadecimal digits of the digest that a fingerprint holds.
const FINGERPRINT_DIGITS: usize = 32;

/// A digest of all data from which the units of a table or of a segment are built.
pub struct SourceDigest(String);

impl SourceDigest {
    fn of(level: InventoryLevel, content: &serde_json::Value) -> Self {
        let text = json!([RECORDING_VERSION, level, content]).to_string();
        Self(digest::sha256_of_parts(&[&text])[..FINGERPRINT_DIGITS].to_owned())
    }

    pub fn fingerprint(&self, units: i64) -> String {
        format!("{}-{units}", self.0)
    }

    /// Returns whether `group` was built from the same data, and still has all of its units.
    pub fn is_recorded_as(&self, group: &RecordedGroup) -> bool {
        self.fingerprint(group.units) == group.fingerprint
    }
}

/// What is known about a table before its files are read.
pub struct TableDescription {
    pub unit: Unit,
    pub digest: SourceDigest,
    level: InventoryLevel,
    pub bounded_columns: BoundedColumns,
}

impl TableDescription {
    pub fn new(unit: Unit, bounded_columns: BoundedColumns, level: InventoryLevel) -> Self {
        let cells: Vec<_> = Column::ALL.iter().map(|column| unit.get(*column)).collect();

        Self {
            digest: SourceDigest::of(level, &json!([cells, bounded_columns])),
            unit,
            level,
            bounded_columns,
        }
    }

    pub fn root(&self) -> &str {
        self.unit.location.as_deref().unwrap_or_default()
    }

    /// Returns the digest of a segment. It covers the table's location, to which the identifiers of
    /// files are relative. With row groups it also covers the schema, which names the columns in
    /// their statistics.
    fn digest_of(&self, segment: &Segment) -> SourceDigest {
        let schema = self
            .unit
            .schema
            .as_ref()
            .filter(|_| self.level == InventoryLevel::RowGroup);
        SourceDigest::of(
            self.level,
            &json!([
                segment.hash.to_string(),
                self.root(),
                schema,
                self.bounded_columns
            ]),
        )
    }
}

/// The changes that bring the inventory up to date for one table.
pub struct Plan {
    pub description: TableDescription,
    pub files: SegmentedFiles,
    /// The new fingerprint of each segment that must be written, by its key.
    pub changed_segments: BTreeMap<String, String>,
    /// The keys of the recorded segments that have no files any more.
    pub removed_segments: Vec<String>,
    /// The row groups of the changed segments.
    pub row_groups: Spool<RowGroup>,
    /// The total number of units that the table will have.
    pub units: i64,
    pub result: UpdateInventoryResult,
}

/// A segment that must be written.
struct ChangedSegment {
    digest: SourceDigest,
    units: i64,
}

impl Plan {
    /// Compares the table's segments with the recorded ones. At the level `RowGroup`, it also reads
    /// the footers of the files in the changed segments.
    pub async fn new(
        description: TableDescription,
        mut files: SegmentedFiles,
        recorded: &RecordedTable,
        stores: &Stores,
        schema: &Schema,
    ) -> Result<Self, Error> {
        let mut changed = BTreeMap::new();
        let mut kept_units = 0;
        for (key, segment) in &files.segments {
            let digest = description.digest_of(segment);
            match recorded.segments.get(key) {
                Some(group) if digest.is_recorded_as(group) => kept_units += group.units,
                _ => {
                    let units = segment.unit_count();
                    changed.insert(key.clone(), ChangedSegment { digest, units });
                }
            }
        }

        let mut spool = Spool::default();
        if description.level == InventoryLevel::RowGroup {
            let keys = changed.keys().cloned().collect();
            let bounded = &description.bounded_columns;
            let mut footers = stream::iter(files_of(&mut files, keys, description.root()))
                .map(|file| async move { row_groups::read(stores, schema, bounded, file?).await })
                .buffered(CONCURRENT_FOOTERS)
                .boxed();
            while let Some(groups) = footers.try_next().await? {
                for group in groups {
                    if let Some(segment) = changed.get_mut(&group.segment) {
                        segment.units += 1;
                    }
                    spool.push(&group)?;
                }
            }
        }

        // The table's own unit is always written.
        let mut result = UpdateInventoryResult {
            overwritten_units: 1,
            deleted_units: 0,
        };
        let mut changed_segments = BTreeMap::new();
        for (key, segment) in changed {
            result.overwritten_units += segment.units;
            changed_segments.insert(key, segment.digest.fingerprint(segment.units));
        }
        let mut removed_segments = Vec::new();
        for (key, group) in &recorded.segments {
            if !files.segments.contains_key(key) {
                result.deleted_units += group.units;
                removed_segments.push(key.clone());
            }
        }
        Ok(Self {
            description,
            files,
            changed_segments,
            removed_segments,
            row_groups: spool,
            units: kept_units + result.overwritten_units,
            result,
        })
    }
}

/// Reads the files of the segments with these `keys` from scratch space.
fn files_of<'a>(
    files: &'a mut SegmentedFiles,
    keys: Vec<String>,
    root: &'a str,
) -> Box<dyn Iterator<Item = Result<SegmentFile, Error>> + Send + 'a> {
    let segments = &files.segments;
    let mut reader = FileReader::new(&mut files.scratch, root);
    let positions = keys
        .into_iter()
        .filter_map(|key| segments.get_key_value(&key))
        .flat_map(|(key, segment)| {
            segment
                .partitions
                .values()
                .flat_map(|partition| &partition.files)
                .map(move |position| (key, *position))
        });
    Box::new(positions.map(move |(key, position)| {
        let (file, identifier) = reader.read(key, position)?;
        Ok(SegmentFile {
            segment: key.clone(),
            identifier,
            file,
        })
    }))
}
