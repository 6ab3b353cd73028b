//! Reads a metadata file that may belong to another table, to a view, or to a later format version.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{HIGHEST_FORMAT_VERSION, LogEntry, NO_SNAPSHOT, or_default};
use crate::iceberg::FormatError;

/// The fields that identify a metadata file's table and its position in that table's history.
///
/// No field is required. The fields about the history are decoded on demand, so the table can be
/// identified even if its history cannot be read. This type has no snapshots, so it cannot be
/// mistaken for a complete list of a table's files.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct LenientMetadata {
    pub format_version: Option<Value>,
    #[serde(alias = "view-uuid")]
    pub table_uuid: Option<String>,
    pub location: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub properties: BTreeMap<String, Value>,
    last_updated_ms: Option<Box<RawValue>>,
    current_snapshot_id: Option<Box<RawValue>>,
    refs: Option<Box<RawValue>>,
    metadata_log: Option<Box<RawValue>>,
}

/// Decodes a field. An absent field counts as null.
fn decode<T: DeserializeOwned>(field: Option<&RawValue>) -> Result<T, FormatError> {
    Ok(serde_json::from_str(field.map_or("null", RawValue::get))?)
}

impl LenientMetadata {
    /// Returns `None` if the text is not JSON, or if its UUID, location or properties are
    /// malformed.
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok()
    }

    /// Returns false if the fields about the history may mean something that we do not know.
    pub fn has_known_format_version(&self) -> bool {
        let version = self.format_version.as_ref().and_then(Value::as_i64);
        version.is_some_and(|version| version <= HIGHEST_FORMAT_VERSION.into())
    }

    pub fn last_updated_ms(&self) -> Result<i64, FormatError> {
        decode(self.last_updated_ms.as_deref())
    }

    pub fn current_snapshot_id(&self) -> Result<Option<i64>, FormatError> {
        let id: Option<i64> = decode(self.current_snapshot_id.as_deref())?;
        Ok(id.filter(|id| *id != NO_SNAPSHOT))
    }

    /// Returns the id of the current snapshot of each branch and tag, sorted and without
    /// duplicates.
    pub fn ref_snapshot_ids(&self) -> Result<Vec<i64>, FormatError> {
        let refs: Option<BTreeMap<String, Value>> = decode(self.refs.as_deref())?;
        let mut heads = Vec::from_iter(self.current_snapshot_id()?);
        for reference in refs.unwrap_or_default().values() {
            let id = reference["snapshot-id"].as_i64();
            heads.push(id.ok_or_else(|| FormatError::damaged("a ref has no snapshot-id"))?);
        }
        heads.sort_unstable();
        heads.dedup();
        Ok(heads)
    }

    pub fn metadata_log(&self) -> Result<Vec<LogEntry>, FormatError> {
        let log: Option<Vec<LogEntry>> = decode(self.metadata_log.as_deref())?;
        Ok(log.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_an_unreadable_history_still_identifies_its_table() {
        let json = br#"{"view-uuid": "u", "location": "/v", "refs": 7, "metadata-log": {}}"#;
        let metadata = LenientMetadata::parse(json).unwrap();
        assert_eq!(metadata.table_uuid.as_deref(), Some("u"));
        assert!(!metadata.has_known_format_version());
        assert!(metadata.ref_snapshot_ids().is_err());
        assert!(metadata.metadata_log().is_err());
    }
}
