//! The actions of a Delta log, which are the lines of a commit and the rows of a checkpoint.
//!
//! Unknown fields of file actions and of `metaData` are kept, so they are written back unchanged.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::{Protocol, damaged};
use crate::api::properties::without_nulls;
use crate::common::location::{Location, file_name};
use crate::common::{Error, ErrorKind};

/// One line of a commit. Exactly one field is set, or none if the kind of action is unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Action {
    /// Adds a file to the table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<Box<FileAction>>,
    /// Removes a file from the table, and leaves a tombstone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Box<FileAction>>,
    /// References a change data file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Box<FileAction>>,
    /// Replaces the protocol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    /// Replaces the metadata.
    #[serde(rename = "metaData", skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Box<Metadata>>,
    /// Replaces or removes one domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain_metadata: Option<DomainMetadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) commit_info: Option<Box<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) txn: Option<Box<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) sidecar: Option<Box<FileAction>>,
}

/// An `add`, `remove` or `cdc` action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileAction {
    /// A URI, which is either absolute or relative to the table's directory.
    pub path: String,
    /// The file's size in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<i64>,
    /// The file's statistics, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// The id of the file's first row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// The version of the commit that assigned the file's row ids.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) data_change: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_timestamp: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) deletion_vector: Option<DeletionVector>,
    /// The row count from the statistics that a checkpoint stores as columns.
    #[serde(rename = "stats_parsed", skip_serializing)]
    pub(crate) stats_parsed: Option<RowCount>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RowCount {
    num_records: Option<i64>,
}

/// A `metaData` action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// The table's UUID.
    pub id: String,
    /// The table's properties.
    #[serde(default, deserialize_with = "without_nulls")]
    pub configuration: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) partition_columns: Vec<String>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

/// A `domainMetadata` action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DomainMetadata {
    /// The name of the domain, such as `delta.rowTracking`.
    pub domain: String,
    /// The content of the domain.
    pub configuration: String,
    /// Whether this action removes the domain.
    #[serde(default)]
    pub removed: bool,
}

impl Metadata {
    pub(crate) fn schema_string(&self) -> Option<&str> {
        self.other.get("schemaString")?.as_str()
    }

    /// Returns whether the two are equal, apart from the high-water marks of identity columns. Every
    /// append to a table with such a column raises its mark.
    pub(crate) fn is_equivalent(&self, other: &Self) -> bool {
        self == other || self.without_identity_marks() == other.without_identity_marks()
    }

    fn without_identity_marks(&self) -> Self {
        let mut metadata = self.clone();
        let schema = self.schema_string().map(serde_json::from_str::<Value>);
        if let Some(Ok(mut schema)) = schema {
            let fields = schema.get_mut("fields").and_then(Value::as_array_mut);
            for field in fields.into_iter().flatten() {
                if let Some(entries) = field.get_mut("metadata").and_then(Value::as_object_mut) {
                    entries.remove("delta.identity.highWaterMark");
                }
            }
            metadata.other.insert("schemaString".to_owned(), schema);
        }
        metadata
    }

    pub(crate) fn is_true(&self, property: &str) -> bool {
        self.property(property)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Returns one of Delta's own properties, whose names Spark matches case-insensitively.
    pub(crate) fn property(&self, name: &str) -> Option<&str> {
        let mut properties = self.configuration.iter();
        let (_, value) = properties.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// Returns a boolean property, or `None` if it is not set to `true` or `false`.
    pub(crate) fn flag(&self, name: &str) -> Option<bool> {
        self.property(name)?.to_ascii_lowercase().parse().ok()
    }

    /// Returns a property as `parse` reads it. Fails if it is set to anything but `expected`.
    pub(crate) fn parse_property<T>(
        &self,
        name: &str,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let Some(text) = self.property(name) else {
            return Ok(None);
        };
        let invalid = || {
            let message = format!("The table sets {name} to {text:?}.");
            Error::new(ErrorKind::UnsupportedTable, message)
                .with_hint(format!("Set it to {expected}."))
        };
        parse(text.trim()).map(Some).ok_or_else(invalid)
    }
}

impl DeletionVector {
    /// The `storageType` of a vector that is stored in the log itself.
    pub(crate) const INLINE: &str = "i";
    /// The `storageType` of a vector whose file is named by an absolute path.
    pub(crate) const ABSOLUTE_PATH: &str = "p";
    /// The `storageType` of a vector whose file is named by a UUID, inside the table's directory.
    pub(crate) const RELATIVE_PATH: &str = "u";

    pub(crate) fn has_absolute_path(&self) -> bool {
        self.storage_type == Self::ABSOLUTE_PATH
    }
    /// Returns the number of rows that the vector marks as deleted.
    pub(crate) fn cardinality(&self) -> Option<i64> {
        self.other.get("cardinality")?.as_i64()
    }

    /// Returns the size of the magic and the bitmap.
    pub(crate) fn size_bytes(&self) -> Option<u64> {
        self.other.get("sizeInBytes")?.as_u64()
    }
}

impl Action {
    pub(crate) fn files(&self) -> impl Iterator<Item = &FileAction> {
        [&self.add, &self.remove, &self.cdc]
            .into_iter()
            .filter_map(Option::as_deref)
    }

    pub(crate) fn files_mut(&mut self) -> impl Iterator<Item = &mut FileAction> {
        [&mut self.add, &mut self.remove, &mut self.cdc]
            .into_iter()
            .filter_map(Option::as_deref_mut)
    }
}

impl FileAction {
    /// Returns the number of rows in the file, including rows that a deletion vector marks as
    /// deleted. Returns `None` if the statistics do not record it.
    pub fn num_records(&self) -> Option<i64> {
        let stats = self
            .stats
            .as_deref()
            .and_then(|json| serde_json::from_str::<RowCount>(json).ok());
        stats
            .or(self.stats_parsed)?
            .num_records
            .filter(|count| *count >= 0)
    }

    /// Sets `numRecords` in the statistics. The other statistics are kept as raw text, because a
    /// bound that was rounded to a float could make readers skip matching rows.
    pub(crate) fn set_num_records(&mut self, count: i64) {
        let stats = self
            .stats
            .as_deref()
            .and_then(|json| serde_json::from_str(json).ok());
        let mut stats: BTreeMap<String, Box<RawValue>> = stats.unwrap_or_default();
        if let Ok(count) = to_raw_value(&count) {
            stats.insert("numRecords".to_owned(), count);
        }
        self.stats = serde_json::to_string(&stats).ok();
    }

    /// Returns a field that this struct has no member for.
    pub(crate) fn other_field(&self, name: &str) -> Option<&Value> {
        // There are so few of them that comparing is cheaper than hashing.
        let mut fields = self.other.iter();
        fields.find_map(|(key, value)| (key == name).then_some(value))
    }

    pub(crate) fn set_other_field(&mut self, name: &str, value: impl Into<Value>) {
        self.other.insert(name.to_owned(), value.into());
    }

    /// Returns the name in the `_sidecars` folder of the file that a `sidecar` action references.
    pub(crate) fn sidecar_name(&self) -> String {
        let name = percent_decode_str(file_name(&self.path));
        name.decode_utf8_lossy().into_owned()
    }

    pub(crate) fn modification_time(&self) -> Option<i64> {
        self.other.get("modificationTime")?.as_i64()
    }

    pub(crate) fn partition_value(&self, physical_name: &str) -> Option<&str> {
        self.other
            .get("partitionValues")?
            .get(physical_name)?
            .as_str()
    }

    pub(crate) fn has_row_ids(&self) -> bool {
        self.base_row_id.is_some() && self.default_row_commit_version.is_some()
    }
}

/// Returns the actions of a JSON log file in order. An empty file yields an error, because no
/// writer creates one.
pub(crate) fn parse_actions<'a, A: DeserializeOwned + 'a>(
    file: &'a Location,
    json: &'a [u8],
) -> impl Iterator<Item = Result<A, Error>> + 'a {
    let is_empty = json.trim_ascii().is_empty();
    let actions = serde_json::Deserializer::from_slice(json).into_iter();
    let actions = actions.map(|action| action.map_err(|error| damaged(file, error)));
    actions.chain(is_empty.then(|| Err(damaged(file, "it is empty"))))
}

pub(crate) fn to_json_lines<'a>(
    actions: impl IntoIterator<Item = &'a Action>,
) -> Result<Vec<u8>, Error> {
    let mut json = Vec::new();
    for action in actions {
        serde_json::to_writer(&mut json, action).map_err(|error| {
            Error::new(ErrorKind::WriteFailed, "Cannot encode a Delta action.").with_source(error)
        })?;
        json.push(b'\n');
    }
    Ok(json)
}
