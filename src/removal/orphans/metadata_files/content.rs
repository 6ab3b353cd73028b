//! Parses a metadata file of unknown origin into a summary of its table and its history.

use std::borrow::Cow;
use std::io;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::common::location::file_name;
use crate::iceberg::FormatError;
use crate::iceberg::metadata::LenientMetadata;
use crate::iceberg::metadata::{self, LogEntry, PATH_PROPERTIES};

/// The value that stands for a format version 1 table without a UUID, as in `ignoreTableUuids`.
pub const NO_UUID: &str = "none";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// What a file with the name of a metadata file contains. The cache stores this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MetadataContent {
    /// The file is empty, truncated, or JSON that describes no table. No reader can be using it.
    Garbage,
    /// The file cannot be decoded, for example because its codec is unknown. It may be the valid
    /// metadata of any table.
    Undecodable,
    Metadata(Summary),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub uuid: String,
    /// The table's location and write paths.
    pub directories: Vec<String>,
    /// Whether UniForm generated the file from a Delta table.
    pub is_uniform: bool,
    /// It is `None` if it cannot be decoded, or if it is not needed because the file belongs to
    /// another table.
    pub history: Option<History>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub updated_ms: i64,
    pub current_snapshot_id: Option<i64>,
    /// The current snapshot of each branch and tag.
    pub heads: Vec<i64>,
    /// The earlier versions, newest first. The first one is the file's parent.
    pub log: Vec<Version>,
    pub extent: LogExtent,
}

/// An entry of a metadata log. It has only the file's name, which is unique within a table and does
/// not depend on how the location is spelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub name: String,
    pub time_ms: i64,
}

impl Version {
    pub fn newest_first(log: &[LogEntry]) -> Vec<Self> {
        let version = |entry: &LogEntry| Self {
            name: file_name(&entry.metadata_file).to_owned(),
            time_ms: entry.timestamp_ms,
        };
        log.iter().rev().map(version).collect()
    }
}

/// How much of a file's metadata log a [`History`] holds. The complete logs of thousands of files
/// would not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogExtent {
    Whole,
    /// The log has the parent, and the newest entry that was a known file when this one was read.
    UpToKnown,
    /// The log has only the parent, because no entry was a known file.
    ParentOnly,
}

impl History {
    /// Drops every log entry except the parent and the newest entry for which `is_known` returns
    /// true.
    pub fn shorten(&mut self, is_known: impl Fn(&str) -> bool) {
        if self.extent != LogExtent::Whole || self.log.len() <= 1 {
            return;
        }
        let known = self.log.iter().position(|version| is_known(&version.name));
        let entries = std::mem::take(&mut self.log).into_iter().enumerate();
        let needed = entries.filter(|(index, _)| *index == 0 || Some(*index) == known);
        self.log = needed.map(|(_, version)| version).collect();
        self.log.shrink_to_fit();
        self.extent = if known.is_some() {
            LogExtent::UpToKnown
        } else {
            LogExtent::ParentOnly
        };
    }
}

fn history_of(metadata: &LenientMetadata) -> Option<History> {
    if !metadata.has_known_format_version() {
        return None;
    }
    Some(History {
        updated_ms: metadata.last_updated_ms().ok()?,
        current_snapshot_id: metadata.current_snapshot_id().ok()?,
        heads: metadata.ref_snapshot_ids().ok()?,
        log: Version::newest_first(&metadata.metadata_log().ok()?),
        extent: LogExtent::Whole,
    })
}

/// Returns the file's JSON. The codec is detected from the first bytes, because the file's name may
/// not give it.
pub fn json_of(file: &[u8]) -> Result<Cow<'_, [u8]>, FormatError> {
    if file.starts_with(&GZIP_MAGIC) {
        metadata::decode_metadata_file(".gz", file)
    } else {
        Ok(file.into())
    }
}

fn is_truncated_gzip(file: &[u8]) -> bool {
    let inflated = io::copy(
        &mut flate2::read::MultiGzDecoder::new(file),
        &mut io::sink(),
    );
    inflated.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

fn is_truncated_json(json: &[u8]) -> bool {
    // After a crash, a local file system may fill the unwritten part with zeros, so those are
    // ignored. So is a trailing sign, point or exponent, because the parser would report such a
    // number as invalid rather than truncated.
    let written = json
        .iter()
        .rposition(|byte| !b"\0-+.eE".contains(byte))
        .map_or(0, |last| last + 1);
    serde_json::from_slice::<IgnoredAny>(&json[..written]).is_err_and(|error| error.is_eof())
}

impl MetadataContent {
    /// Classifies a file. `Garbage` allows its deletion, so that is returned only if the file is
    /// provably incomplete or describes no table. Fails only if the file is too large to
    /// decompress.
    pub fn parse(file: &[u8]) -> Result<Self, FormatError> {
        if GZIP_MAGIC.starts_with(file) {
            return Ok(Self::Garbage);
        }
        let json = match json_of(file) {
            Err(FormatError::Damaged(_)) if is_truncated_gzip(file) => return Ok(Self::Garbage),
            Err(FormatError::Damaged(_)) => return Ok(Self::Undecodable),
            json => json?,
        };
        let Some(metadata_fields) = LenientMetadata::parse(&json) else {
            return Ok(if is_truncated_json(&json) {
                Self::Garbage
            } else {
                Self::Undecodable
            });
        };
        if metadata_fields.table_uuid.is_none() && metadata_fields.location.is_none() {
            return Ok(if metadata_fields.format_version.is_some() {
                Self::Undecodable
            } else {
                Self::Garbage
            });
        }
        let write_paths = PATH_PROPERTIES
            .iter()
            .filter_map(|key| metadata_fields.properties.get(*key)?.as_str());
        Ok(Self::Metadata(Summary {
            directories: write_paths
                .chain(metadata_fields.location.as_deref())
                .map(str::to_owned)
                .collect(),
            is_uniform: metadata_fields.properties.contains_key("delta-version"),
            history: history_of(&metadata_fields),
            uuid: metadata_fields
                .table_uuid
                .unwrap_or_else(|| NO_UUID.to_owned()),
        }))
    }

    pub fn history(&self) -> Option<&History> {
        match self {
            Self::Metadata(summary) => summary.history.as_ref(),
            Self::Garbage | Self::Undecodable => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JSON: &str = concat!(
        r#"{"format-version":2,"table-uuid":"ü","last-updated-ms":-1,"#,
        r#""x":[1.5e3,true,null,"\u00e9"]}"#
    );

    #[test]
    fn a_file_that_is_truncated_anywhere_is_garbage() {
        let gzipped = metadata::encode_metadata_file("v1.gz.metadata.json", JSON.into()).unwrap();
        for file in [JSON.as_bytes(), &gzipped] {
            assert!(MetadataContent::parse(file).unwrap().history().is_some());
            for length in 0..file.len() {
                assert_eq!(
                    MetadataContent::parse(&file[..length]),
                    Ok(MetadataContent::Garbage),
                    "{length} bytes"
                );
            }
        }
    }

    #[test]
    fn a_complete_file_that_cannot_be_decoded_is_not_garbage() {
        let zstd = zstd::encode_all(JSON.as_bytes(), 0).unwrap();
        let mut wrong_checksum =
            metadata::encode_metadata_file("v1.gz.metadata.json", JSON.into()).unwrap();
        let checksum = wrong_checksum.len() - 8;
        wrong_checksum[checksum] ^= 1;
        for file in [
            &zstd[..],
            &wrong_checksum,
            br#"{"format-version":9}"#,
            br#"{"table-uuid":7}"#,
        ] {
            assert_eq!(
                MetadataContent::parse(file),
                Ok(MetadataContent::Undecodable)
            );
        }
    }
}
