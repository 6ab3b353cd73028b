//! Reads a metadata file that may belong to another table, to a view, or to a later format version.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{HIGHEST_FORMAT_VERSION, LogEntry, NO_SNAPSHOT, or_default};
use crate::iceberg::FormatError;

/// Says which table a metadata file belongs to, and where it stands in that table's history.
///
/// No field is required. The fields about the history are decoded on demand, so a file whose
/// history we cannot read still shows its owner. It has no snapshots, so it cannot be mistaken for
/// a complete account of a table's files.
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

/// An absent field counts as null.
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

    /// Returns the current snapshot of each branch and tag, in ascending order and each once.
    pub fn heads(&self) -> Result<Vec<i64>, FormatError> {
        let refs: Option<BTreeMap<String, Value>> = decode(self.refs.as_deref())?;
        let mut heads = Vec::from_iter(self.current_snapshot_id()?);
        for head in refs.unwrap_or_default().values() {
            let id = head["snapshot-id"].as_i64();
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
    fn a_file_with_an_unreadable_history_still_shows_its_owner() {
        let json = br#"{"view-uuid": "u", "location": "/v", "refs": 7, "metadata-log": {}}"#;
        let found = LenientMetadata::parse(json).unwrap();
        assert_eq!(found.table_uuid.as_deref(), Some("u"));
        assert!(!found.has_known_format_version());
        assert!(found.heads().is_err());
        assert!(found.metadata_log().is_err());
    }
}
