//! Which segments to write and to delete.
//!
//! A fingerprint covers what its units were made from, and how many they were. So what someone has deleted from the
//! inventory counts as a change too.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::bounds::BoundedColumns;
use super::file::File;
use super::gathered::{FileReader, Gathered, Segment};
use super::row_groups::{self, RowGroup};
use crate::api::{InventoryLevel, UpdateInventoryResult};
use crate::common::{Error, digest};
use crate::inventory::recorded::{RecordedGroup, RecordedTable};
use crate::inventory::{Column, Unit};
use crate::storage::Stores;
use crate::storage::spool::Spool;
use crate::table::Schema;

/// Raising it has every table recorded again.
const RECORDING_VERSION: u32 = 2;
const CONCURRENT_FOOTERS: usize = 16;

/// A digest of all that a table's or a segment's units are made from.
pub struct Source(String);

impl Source {
    fn of(level: InventoryLevel, content: &serde_json::Value) -> Self {
        Self(digest::sha256_of_parts(&[&json!([
            RECORDING_VERSION,
            level,
            content
        ])
        .to_string()]))
    }

    pub fn fingerprint(&self, units: i64) -> String {
        format!("{}-{units}", &self.0[..32])
    }

    pub fn is_recorded_as(&self, group: &RecordedGroup) -> bool {
        self.fingerprint(group.units) == group.fingerprint
    }
}

/// A table before its files are read.
pub struct Heading {
    pub unit: Unit,
    pub source: Source,
    level: InventoryLevel,
    pub bounded: BoundedColumns,
}

impl Heading {
    pub fn new(unit: Unit, bounded: BoundedColumns, level: InventoryLevel) -> Self {
        let cells: Vec<_> = Column::ALL.iter().map(|column| unit.get(*column)).collect();

        Self {
            source: Source::of(level, &json!([cells, bounded])),
            unit,
            level,
            bounded,
        }
    }

    pub fn root(&self) -> &str {
        self.unit.location.as_deref().unwrap_or_default()
    }

    /// A row group's statistics go by the schema's names, and an identifier by the table's location.
    fn source_of(&self, segment: &Segment) -> Source {
        let schema = self
            .unit
            .schema
            .as_ref()
            .filter(|_| self.level == InventoryLevel::RowGroup);
        Source::of(
            self.level,
            &json!([segment.hash.to_string(), self.root(), schema, self.bounded]),
        )
    }
}

pub struct Plan {
    pub heading: Heading,
    pub gathered: Gathered,
    /// The fingerprints of the segments to write.
    pub changed: BTreeMap<String, String>,
    pub vanished: Vec<String>,
    /// Of the changed segments.
    pub row_groups: Spool<RowGroup>,
    /// How many the table will have in all.
    pub units: i64,
    pub result: UpdateInventoryResult,
}

impl Plan {
    pub async fn new(
        heading: Heading,
        mut gathered: Gathered,
        recorded: &RecordedTable,
        stores: &Stores,
        schema: &Schema,
    ) -> Result<Self, Error> {
        let (mut changed, mut spool) = (BTreeMap::new(), Spool::default());
        let mut kept_units = 0;
        for (key, segment) in &gathered.segments {
            let source = heading.source_of(segment);
            if let Some(group) = recorded
                .segments
                .get(key)
                .filter(|group| source.is_recorded_as(group))
            {
                kept_units += group.units;
            } else {
                changed.insert(key.clone(), (source, segment.units()));
            }
        }
        if heading.level == InventoryLevel::RowGroup {
            let keys = changed.keys().cloned().collect();
            let bounded = &heading.bounded;
            let mut footers = stream::iter(files_of(&mut gathered, keys, heading.root()))
                .map(|file| async move { row_groups::read(stores, schema, bounded, file?).await })
                .buffered(CONCURRENT_FOOTERS)
                .boxed();
            while let Some(groups) = footers.try_next().await? {
                for group in groups {
                    changed
                        .get_mut(&group.segment)
                        .into_iter()
                        .for_each(|(_, units)| *units += 1);
                    spool.push(&group)?;
                }
            }
        }
        let vanished = recorded
            .segments
            .iter()
            .filter(|(key, _)| !gathered.segments.contains_key(*key));
        let overwritten_units = 1 + changed.values().map(|(_, units)| units).sum::<i64>();
        Ok(Self {
            result: UpdateInventoryResult {
                overwritten_units,
                deleted_units: vanished.clone().map(|(_, group)| group.units).sum(),
            },
            vanished: vanished.map(|(key, _)| key.clone()).collect(),
            changed: changed
                .into_iter()
                .map(|(key, (source, units))| (key, source.fingerprint(units)))
                .collect(),
            row_groups: spool,
            units: kept_units + overwritten_units,
            heading,
            gathered,
        })
    }
}

/// Each with its segment and its identifier.
fn files_of<'a>(
    gathered: &'a mut Gathered,
    segments: Vec<String>,
    root: &'a str,
) -> Box<dyn Iterator<Item = Result<(String, File, String), Error>> + Send + 'a> {
    let (all, mut reader) = (
        &gathered.segments,
        FileReader::new(&mut gathered.shelf, root),
    );
    let places = segments
        .into_iter()
        .filter_map(|key| all.get_key_value(&key))
        .flat_map(|(key, segment)| {
            segment
                .partitions
                .values()
                .flat_map(|partition| &partition.files)
                .map(move |place| (key, *place))
        });
    Box::new(places.map(move |(key, place)| {
        reader
            .read(key, place)
            .map(|(file, name)| (key.clone(), file, name))
    }))
}
