//! The model of `metadata.json`. All other modules read that file through this one.
//!
//! [`TableMetadata`] is decoded and validated whenever a table is loaded. Schemas, partition specs
//! and sort orders can make up most of a large file and few tasks need them, so
//! [`TableMetadata::details`] decodes them on demand. A file that is not a version of the table at
//! hand may be of any format version, and is read as [`LenientMetadata`].
//!
//! The model is never serialised. A new version is written by editing the old JSON as a
//! [`RawObject`](super::raw_object::RawObject), which keeps every field that we do not know.

mod details;
mod file;
mod lenient;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::details::{Definitions, MetadataDetails};
pub use self::file::{
    decode_metadata_file, encode_metadata_file, hadoop_version, is_metadata_file,
};
pub use self::lenient::LenientMetadata;
use super::summary::SnapshotSummary;
use super::{FormatError, parse_absolute};
use crate::common::Error;
use crate::common::id_ranges::IdRanges;
use crate::common::location::Location;

/// The highest format version that Lakewarden reads. Version 4 makes paths relative and adds entry
/// statuses for live files, so a reader of version 3 would mistake live files for orphans.
pub const HIGHEST_FORMAT_VERSION: i32 = 3;

/// The default of `write.metadata.previous-versions-max`.
const DEFAULT_LOG_LENGTH: usize = 100;
/// Some writers store this as the current snapshot of a table that has none.
const NO_SNAPSHOT: i64 = -1;

pub const METADATA_PATH: &str = "write.metadata.path";
/// The table properties that make writers put files outside the table's location.
pub const PATH_PROPERTIES: [&str; 4] = [
    "write.data.path",
    METADATA_PATH,
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// Decodes `null` as the default value, because REST servers write an empty list as `null`.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct TableMetadata {
    pub format_version: i32,
    pub table_uuid: Option<String>,
    pub location: String,
    pub last_updated_ms: i64,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    pub next_row_id: Option<i64>,
    pub last_sequence_number: Option<i64>,
    pub last_column_id: Option<i64>,
    pub current_schema_id: Option<i64>,
    pub default_spec_id: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub snapshots: Vec<Snapshot>,
    #[serde(default, deserialize_with = "or_default")]
    refs: BTreeMap<String, SnapshotRef>,
    #[serde(default, deserialize_with = "or_default")]
    pub metadata_log: Vec<LogEntry>,
    #[serde(default, deserialize_with = "or_default")]
    pub snapshot_log: Vec<SnapshotLogEntry>,
    #[serde(default, deserialize_with = "or_default")]
    pub statistics: Vec<StatisticsFile>,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_statistics: Vec<StatisticsFile>,
    #[serde(default, deserialize_with = "or_default")]
    partition_specs: Vec<PartitionSpec>,
    /// The fields of the single partition spec in format version 1.
    #[serde(default, deserialize_with = "or_default")]
    partition_spec: Vec<PartitionField>,
    #[serde(default, deserialize_with = "or_default")]
    encryption_keys: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub sequence_number: Option<i64>,
    pub timestamp_ms: Option<i64>,
    pub manifest_list: Option<String>,
    /// Format version 1 may list the manifests here instead of in a manifest list.
    pub manifests: Option<Vec<String>>,
    #[serde(default, deserialize_with = "or_default")]
    pub summary: SnapshotSummary,
    key_id: Option<String>,
    pub first_row_id: Option<i64>,
    pub added_rows: Option<i64>,
}

impl Snapshot {
    /// Returns the snapshot's time in milliseconds. A snapshot without a timestamp gets the latest
    /// possible time, so it never expires because of its age.
    pub fn time_ms(&self) -> i64 {
        self.timestamp_ms.unwrap_or(i64::MAX)
    }
}

/// A branch or a tag.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotRef {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    kind: Option<String>,
    pub min_snapshots_to_keep: Option<i64>,
    pub max_snapshot_age_ms: Option<i64>,
    pub max_ref_age_ms: Option<i64>,
}

impl SnapshotRef {
    pub fn is_tag(&self) -> bool {
        self.kind
            .as_ref()
            .is_some_and(|kind| kind.eq_ignore_ascii_case("tag"))
    }
}

/// An entry of `metadata-log`, which names an earlier metadata file.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LogEntry {
    pub metadata_file: String,
    pub timestamp_ms: i64,
}

/// Records when a snapshot became current on `main`.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SnapshotLogEntry {
    pub snapshot_id: i64,
    pub timestamp_ms: i64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct StatisticsFile {
    pub snapshot_id: Option<i64>,
    pub statistics_path: String,
    pub file_size_in_bytes: Option<i64>,
}

/// A table's metadata, and the location of its file exactly as the catalog stores it.
pub struct MetadataAndLocation<'a> {
    pub metadata: &'a TableMetadata,
    pub file: &'a str,
}

#[derive(Clone, Debug, Deserialize)]
struct PartitionSpec {
    fields: Vec<PartitionField>,
}

#[derive(Clone, Debug, Deserialize)]
struct PartitionField {
    name: String,
}

impl TableMetadata {
    /// Parses and validates the metadata. Fails on anything that could hide a referenced file: an
    /// unknown format version, encryption, or a ref to a snapshot that is not listed.
    pub fn parse(json: &[u8]) -> Result<Self, FormatError> {
        let unsupported_version =
            |version| FormatError::Unsupported(format!("the format version {version}"));
        let metadata: Self = serde_json::from_slice(json).map_err(|error| {
            // A later version may not have the fields that we require.
            let version =
                LenientMetadata::parse(json).and_then(|found| found.format_version?.as_i64());
            match version {
                Some(version) if version > HIGHEST_FORMAT_VERSION.into() => {
                    unsupported_version(version)
                }
                _ => FormatError::damaged(error),
            }
        })?;
        if !(1..=HIGHEST_FORMAT_VERSION).contains(&metadata.format_version) {
            return Err(unsupported_version(metadata.format_version.into()));
        }
        if !metadata.encryption_keys.is_empty()
            || metadata
                .snapshots
                .iter()
                .any(|snapshot| snapshot.key_id.is_some())
        {
            return Err(FormatError::Unsupported("encryption".to_owned()));
        }
        let snapshot_ids = metadata.snapshot_ids();
        for head in metadata.ref_snapshot_ids() {
            if !snapshot_ids.contains(&head) {
                return Err(FormatError::damaged(format!(
                    "a ref names the snapshot {head}, which is not in the list of snapshots"
                )));
            }
        }
        Ok(metadata)
    }

    pub fn parse_file(location: &Location, file: &[u8]) -> Result<Self, Error> {
        decode_metadata_file(location.name(), file)
            .and_then(|json| Self::parse(&json))
            .map_err(|error| error.in_file(location))
    }

    pub fn current_snapshot_id(&self) -> Option<i64> {
        self.current_snapshot_id.filter(|id| *id != NO_SNAPSHOT)
    }

    pub fn snapshot_ids(&self) -> HashSet<i64> {
        self.snapshots
            .iter()
            .map(|snapshot| snapshot.snapshot_id)
            .collect()
    }

    /// Returns the id of the current snapshot of each branch and tag.
    pub fn ref_snapshot_ids(&self) -> HashSet<i64> {
        self.refs
            .values()
            .map(|head| head.snapshot_id)
            .chain(self.current_snapshot_id())
            .collect()
    }

    /// Returns the branches and tags. They include `main` even if an old writer has left it
    /// implicit.
    pub fn refs(&self) -> BTreeMap<String, SnapshotRef> {
        let mut refs = self.refs.clone();
        if let Some(snapshot_id) = self.current_snapshot_id() {
            refs.entry("main".to_owned()).or_insert(SnapshotRef {
                snapshot_id,
                ..Default::default()
            });
        }
        refs
    }

    /// Returns two copies of the metadata. The first has neither these snapshots nor their
    /// statistics files, and the second has only those.
    pub fn split_by_snapshots(&self, snapshots: &BTreeSet<i64>) -> (Self, Self) {
        let part = |is_selected: bool| {
            let belongs =
                |id: Option<i64>| id.is_some_and(|id| snapshots.contains(&id)) == is_selected;
            let mut part = self.clone();
            part.snapshots
                .retain(|snapshot| belongs(Some(snapshot.snapshot_id)));
            part.statistics.retain(|file| belongs(file.snapshot_id));
            part.partition_statistics
                .retain(|file| belongs(file.snapshot_id));
            part.snapshots.shrink_to_fit();
            part
        };
        (part(false), part(true))
    }

    /// Returns the field names of every partition spec, including specs that writers have stopped
    /// using.
    pub fn partition_field_names(&self) -> impl Iterator<Item = &str> {
        let fields = self
            .partition_specs
            .iter()
            .flat_map(|spec| &spec.fields)
            .chain(&self.partition_spec);
        fields.map(|field| field.name.as_str())
    }

    /// Returns how many earlier versions the metadata log keeps.
    pub fn max_previous_versions(&self) -> usize {
        let length = self.properties.get("write.metadata.previous-versions-max");
        length
            .and_then(|length| length.parse().ok())
            .unwrap_or(DEFAULT_LOG_LENGTH)
            .max(1)
    }

    pub fn snapshot(&self, id: i64) -> Option<&Snapshot> {
        self.snapshots
            .iter()
            .find(|snapshot| snapshot.snapshot_id == id)
    }

    pub fn current_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot(self.current_snapshot_id()?)
    }

    /// Returns true if the table assigns row ids, which every table does from format version 3.
    pub fn has_row_lineage(&self) -> bool {
        self.format_version >= 3
    }

    /// Returns the highest row id that has been assigned, if any has.
    pub fn highest_row_id(&self) -> Option<i64> {
        let next = self
            .next_row_id
            .filter(|next| self.has_row_lineage() && *next > 0)?;
        Some(next - 1)
    }

    /// Describes the first problem with the row id ranges, if there is one. Each snapshot reserves
    /// a range for the files that it adds. The ranges must not overlap or extend past
    /// `next-row-id`.
    pub fn row_id_problem(&self) -> Option<String> {
        if !self.has_row_lineage() {
            return None;
        }
        let mut ranges = IdRanges::default();
        for snapshot in &self.snapshots {
            if let (Some(first), Some(rows)) = (snapshot.first_row_id, snapshot.added_rows) {
                ranges.push(first, rows);
            }
        }
        ranges.find_violation("first-row-id", self.highest_row_id())
    }

    /// Returns the location in a table property, or `None` if the property is unset or empty.
    /// `metadata_file` is only used in the error for a relative path.
    pub fn path_property(
        &self,
        key: &str,
        metadata_file: &Location,
    ) -> Result<Option<Location>, Error> {
        let path = self.properties.get(key).filter(|path| !path.is_empty());
        path.map(|path| Ok(parse_absolute(path, metadata_file)?.to_location()))
            .transpose()
    }

    /// Adds the snapshots, log entries and statistics files of `other`, which must describe the
    /// same version. The result references every file that either of the two references.
    pub fn merge_references(&mut self, other: Self) {
        let known = self.snapshot_ids();
        self.snapshots.extend(
            other
                .snapshots
                .into_iter()
                .filter(|snapshot| !known.contains(&snapshot.snapshot_id)),
        );
        self.metadata_log.extend(other.metadata_log);
        self.statistics.extend(other.statistics);
        self.partition_statistics.extend(other.partition_statistics);
    }
}
