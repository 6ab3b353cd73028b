//! One file as the inventory records it, and its form in scratch space.

use serde::{Deserialize, Serialize};

use crate::common::Error;
use crate::storage::spool::scratch_error;
use crate::table::FileContent;

/// The stored fingerprint of a segment covers the JSON of its files, so that JSON must not change.
#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    /// Where a deletion vector starts in a file that may hold several.
    pub offset: Option<i64>,
    pub content: FileContent,
    pub format: String,
    pub size_bytes: Option<i64>,
    pub row_count: Option<i64>,
    pub deleted_row_count: Option<i64>,
    /// No part of a fingerprint, since expiry makes it unknown.
    #[serde(skip)]
    pub modified: Option<i64>,
    /// As JSON, which is shelved as it is.
    #[serde(skip)]
    pub statistics: Option<String>,
}

impl File {
    /// Three lines, of which the first is the time.
    pub fn to_record(&self) -> Result<String, Error> {
        let modified = self
            .modified
            .map(|time| time.to_string())
            .unwrap_or_default();
        let json = serde_json::to_string(self).map_err(scratch_error)?;
        Ok([
            &modified,
            &json,
            self.statistics.as_deref().unwrap_or_default(),
        ]
        .join("\n"))
    }

    pub fn from_record(record: &str) -> Result<Self, Error> {
        let mut lines = record.splitn(3, '\n');
        let [modified, json, statistics] = [(); 3].map(|()| lines.next().unwrap_or_default());
        Ok(Self {
            modified: modified.parse().ok(),
            statistics: (!statistics.is_empty()).then(|| statistics.to_owned()),
            ..serde_json::from_str(json).map_err(scratch_error)?
        })
    }

    /// Returns the value of the inventory's `content` column.
    pub fn content_name(&self) -> &'static str {
        match self.content {
            FileContent::Data => "data",
            FileContent::PositionDeletes => "position_deletes",
            FileContent::EqualityDeletes => "equality_deletes",
        }
    }
}
