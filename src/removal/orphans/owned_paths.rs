//! The paths in a table's directory that its format writes to. By default, a scan deletes nothing
//! elsewhere.
//!
//! This is an allow list, so it also protects the files of tools that we do not know.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::common::Error;
use crate::common::location::relative_path;
use crate::delta::CHANGE_DATA_FOLDER;
use crate::delta::table::DeltaTable;
use crate::iceberg::flink;
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES, is_metadata_file};
use crate::iceberg::table::IcebergTable;

const DATA_EXTENSIONS: [&str; 4] = [".parquet", ".orc", ".avro", ".puffin"];
const METADATA_EXTENSIONS: [&str; 3] = [".avro", ".stats", ".puffin"];
const DEFAULT_RANDOM_PREFIX_LENGTH: usize = 2;

/// Decides from a file's path, relative to the table's location, whether the table's writers may
/// have written it.
#[derive(Clone)]
pub enum OwnedPaths {
    /// The task sets `location`, which declares that everything below it belongs to the table.
    Everything,
    Iceberg(IcebergPaths),
    Delta(DeltaPaths),
}

impl OwnedPaths {
    pub fn of_iceberg(table: &IcebergTable) -> Result<Self, Error> {
        let metadata = &table.metadata;
        let mut paths = IcebergPaths {
            folders: vec!["data".to_owned(), "metadata".to_owned()],
            partitions: PartitionNames::new(metadata.partition_field_names()),
            has_data_at_top: false,
            has_metadata_at_top: false,
        };
        for property in PATH_PROPERTIES.into_iter().chain([flink::MANIFESTS_PATH]) {
            let Some(path) = metadata.path_property(property, &table.metadata_location)? else {
                continue;
            };
            let holds_metadata = property == METADATA_PATH || property == flink::MANIFESTS_PATH;
            match table.location.relative_path_of(&path.as_ref()) {
                None => {}
                Some("") if holds_metadata => paths.has_metadata_at_top = true,
                Some("") => paths.has_data_at_top = true,
                Some(folder) => paths.folders.push(folder.to_owned()),
            }
        }
        Ok(Self::Iceberg(paths))
    }

    pub fn of_delta(table: &DeltaTable) -> Self {
        let metadata = &table.snapshot.metadata;
        let physical_names = physical_partition_names(table).unwrap_or_default();
        let names = metadata.partition_columns.iter().chain(&physical_names);
        Self::Delta(DeltaPaths {
            partitions: PartitionNames::new(names.map(String::as_str)),
            random_prefix_length: random_prefix_length(&metadata.configuration),
        })
    }

    pub fn contains(&self, key: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Iceberg(paths) => paths.contains(key),
            Self::Delta(paths) => paths.contains(key),
        }
    }
}

/// The names of a table's partition fields, in lower case, which is how Hive writes them.
#[derive(Clone)]
struct PartitionNames(BTreeSet<String>);

impl PartitionNames {
    fn new<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        Self(names.map(str::to_lowercase).collect())
    }

    /// Returns true if `folder` is `<field>=<value>`. A writer may leave the field's name as it is,
    /// percent-encode it, or form-encode it, which turns a space into `+`.
    fn matches(&self, folder: &str) -> bool {
        folder.match_indices('=').any(|(end, _)| {
            let name = &folder[..end];
            self.0.contains(name)
                || self.has_encoded(name)
                || self.has_encoded(&name.replace('+', " "))
        })
    }

    fn has_encoded(&self, name: &str) -> bool {
        self.0
            .contains(&percent_decode_str(name).decode_utf8_lossy().to_lowercase())
    }
}

#[derive(Clone)]
pub struct IcebergPaths {
    /// `data`, `metadata`, and the write paths below the table's location.
    folders: Vec<String>,
    /// The fields of every partition spec, former ones included.
    partitions: PartitionNames,
    /// Whether a data path equals the table's location. That does not make the table own the whole
    /// directory, but only the kinds of file that a writer puts there.
    has_data_at_top: bool,
    /// Whether a metadata path equals the table's location, with the same restriction.
    has_metadata_at_top: bool,
}

impl IcebergPaths {
    fn contains(&self, key: &str) -> bool {
        let has_extension =
            |extensions: &[&str]| extensions.iter().any(|extension| key.ends_with(extension));
        let is_data = || self.has_data_at_top && has_extension(&DATA_EXTENSIONS);
        let Some((top_folder, _)) = key.split_once('/') else {
            let is_metadata = is_metadata_file(key) || has_extension(&METADATA_EXTENSIONS);
            return is_data() || (self.has_metadata_at_top && is_metadata);
        };
        self.folders
            .iter()
            .any(|folder| relative_path(folder, key).is_some())
            || self.partitions.matches(top_folder)
            || (is_data() && self.has_object_storage_layout(key))
    }

    /// Returns true if `key` starts with the hash folders that `write.object-storage.enabled`
    /// creates below the data path.
    fn has_object_storage_layout(&self, key: &str) -> bool {
        let Some((path, name)) = key.rsplit_once('/') else {
            return false;
        };
        let folders: Vec<&str> = path.split('/').collect();
        // Recent writers start with three folders of four binary digits each.
        let is_bits = |folder: &&str| {
            folder.len() == 4 && folder.bytes().all(|byte| matches!(byte, b'0' | b'1'))
        };
        if folders.len() >= 3 && folders[..3].iter().all(is_bits) {
            return true;
        }
        // Older writers use one folder of eight hex digits or six base64 characters. A person could
        // have chosen such a name too, so the rest of the key must also match Iceberg's pattern,
        // `<hash>/<partitions>/00000-...`.
        let Some((hash, partitions)) = folders.split_first() else {
            return false;
        };
        let is_hex = hash.len() == 8 && hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        // Four bytes leave only these four values for the last base64 character.
        let is_base64 = hash.len() == 6 && hash.ends_with(['A', 'Q', 'g', 'w']);
        let is_numbered = name
            .split_once('-')
            .is_some_and(|(task, _)| task.len() == 5 && task.parse::<u32>().is_ok());
        (is_hex || is_base64)
            && is_numbered
            && partitions
                .iter()
                .all(|folder| self.partitions.matches(folder))
    }
}

#[derive(Clone)]
pub struct DeltaPaths {
    partitions: PartitionNames,
    /// The length of the random folder names, if writers put files into such folders.
    random_prefix_length: Option<usize>,
}

impl DeltaPaths {
    fn contains(&self, key: &str) -> bool {
        let Some((path, _)) = key.rsplit_once('/') else {
            return true;
        };
        let mut folders = path.split('/').peekable();
        if folders.peek() == Some(&CHANGE_DATA_FOLDER) {
            return true;
        }
        folders.next_if(|folder| self.is_random_prefix(folder));
        folders.all(|folder| self.partitions.matches(folder))
    }

    fn is_random_prefix(&self, folder: &str) -> bool {
        self.random_prefix_length == Some(folder.len())
            && folder.bytes().all(|byte| byte.is_ascii_alphanumeric())
    }
}

fn random_prefix_length(properties: &BTreeMap<String, String>) -> Option<usize> {
    // Spark ignores the case of its own property names.
    let property = |name: &str| {
        properties
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.to_ascii_lowercase())
    };
    let is_randomized =
        property("delta.randomizeFilePrefixes").is_some_and(|value| value == "true");
    let has_column_mapping =
        property("delta.columnMapping.mode").is_some_and(|mode| mode == "name" || mode == "id");
    if !is_randomized && !has_column_mapping {
        return None;
    }
    let length = property("delta.randomPrefixLength").and_then(|length| length.parse().ok());
    Some(length.unwrap_or(DEFAULT_RANDOM_PREFIX_LENGTH))
}

/// Returns the physical names of the partition columns. With column mapping, partition folders have
/// those names.
fn physical_partition_names(table: &DeltaTable) -> Option<Vec<String>> {
    let metadata = &table.snapshot.metadata;
    let action = serde_json::to_value(metadata).ok()?;
    let schema: Value = serde_json::from_str(action.get("schemaString")?.as_str()?).ok()?;
    let physical_name = |field: &Value| {
        let name = field.get("name")?.as_str()?;
        let physical = field
            .get("metadata")?
            .get("delta.columnMapping.physicalName")?
            .as_str()?;
        metadata
            .partition_columns
            .iter()
            .any(|column| column == name)
            .then(|| physical.to_owned())
    };
    Some(
        schema
            .get("fields")?
            .as_array()?
            .iter()
            .filter_map(physical_name)
            .collect(),
    )
}
