//! One file as the inventory records it, and its form in scratch space.

use serde::{Deserialize, Serialize};

use crate::common::Error;
use crate::storage::spool::scratch_error;
use crate::table::FileContent;

/// A data file or a delete file.
///
/// A segment's stored fingerprint covers the JSON of its files, so the serialised form must not
/// change.
#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    /// The offset of a deletion vector within a file that may hold several.
    pub offset: Option<i64>,
    pub content: FileContent,
    pub format: String,
    pub size_bytes: Option<i64>,
    pub row_count: Option<i64>,
    pub deleted_row_count: Option<i64>,
    /// The time when the file was added. It is not part of a fingerprint, because it becomes
    /// unknown when the snapshot that added the file expires.
    #[serde(skip)]
    pub modified: Option<i64>,
    /// The column statistics as JSON. They are skipped here so that they are not encoded twice.
    #[serde(skip)]
    pub statistics: Option<String>,
}

impl File {
    /// Returns the form for scratch space. It has three lines: the time, the JSON of the file, and
    /// the statistics.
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

    /// Parses the result of [`File::to_record`].
    pub fn from_record(record: &str) -> Result<Self, Error> {
        let mut lines = record.splitn(3, '\n');
        let modified = lines.next().unwrap_or_default();
        let json = lines.next().unwrap_or_default();
        let statistics = lines.next().filter(|line| !line.is_empty());
        Ok(Self {
            modified: modified.parse().ok(),
            statistics: statistics.map(str::to_owned),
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
