//! What a stray metadata file says about its owner and its history.

use std::borrow::Cow;
use std::io;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::common::location::file_name;
use crate::iceberg::FormatError;
use crate::iceberg::metadata::LenientMetadata;
use crate::iceberg::metadata::{self, LogEntry, PATH_PROPERTIES};

/// How `ignoreTableUuids` names a version 1 table that has no UUID.
pub const NO_UUID: &str = "none";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Content {
    /// The file is empty, cut short, or JSON that describes no table. No reader can be using it.
    Garbage,
    /// The file may be the metadata of any table, for example in a codec that we do not know.
    Undecodable,
    Metadata(Summary),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub uuid: String,
    /// The table's location and write paths.
    pub directories: Vec<String>,
    pub is_uniform: bool,
    /// `None` if we cannot decode it, or if it is of no interest because the file is another table's.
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

/// An entry of a metadata log. File names are unique within a table, however its location is spelled.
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

/// How much of a file's metadata log a [`History`] holds. Whole logs of thousands of files would not fit in memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LogExtent {
    Whole,
    /// The parent, and the newest entry that was known when the file was read.
    UpToKnown,
    /// Only the parent, because no entry was known.
    ParentOnly,
}

impl History {
    /// Drops every log entry but the parent and the newest one that `is_known`.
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
        heads: metadata.heads().ok()?,
        log: Version::newest_first(&metadata.metadata_log().ok()?),
        extent: LogExtent::Whole,
    })
}

/// Decompresses by the file's first bytes, because its name may not say which codec it has.
pub fn json_of(file: &[u8]) -> Result<Cow<'_, [u8]>, FormatError> {
    if file.starts_with(&GZIP_MAGIC) {
        metadata::json_of(".gz", file)
    } else {
        Ok(file.into())
    }
}

fn is_cut_gzip(file: &[u8]) -> bool {
    let inflated = io::copy(
        &mut flate2::read::MultiGzDecoder::new(file),
        &mut io::sink(),
    );
    inflated.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof)
}

fn is_cut_json(json: &[u8]) -> bool {
    // After a crash, a local file system may fill the part that was never written with zeros. The parser
    // reports a number that ends in a sign, a point or an exponent as invalid rather than cut, so they are dropped too.
    let written = json
        .iter()
        .rposition(|byte| !b"\0-+.eE".contains(byte))
        .map_or(0, |last| last + 1);
    serde_json::from_slice::<IgnoredAny>(&json[..written]).is_err_and(|error| error.is_eof())
}

impl Content {
    /// Fails only if the file is too large to decompress.
    pub fn parse(file: &[u8]) -> Result<Self, FormatError> {
        if GZIP_MAGIC.starts_with(file) {
            return Ok(Self::Garbage);
        }
        let json = match json_of(file) {
            Err(FormatError::Damaged(_)) if is_cut_gzip(file) => return Ok(Self::Garbage),
            Err(FormatError::Damaged(_)) => return Ok(Self::Undecodable),
            json => json?,
        };
        let Some(owner) = LenientMetadata::parse(&json) else {
            return Ok(if is_cut_json(&json) {
                Self::Garbage
            } else {
                Self::Undecodable
            });
        };
        if owner.table_uuid.is_none() && owner.location.is_none() {
            return Ok(if owner.format_version.is_some() {
                Self::Undecodable
            } else {
                Self::Garbage
            });
        }
        let write_paths = PATH_PROPERTIES
            .iter()
            .filter_map(|key| owner.properties.get(*key)?.as_str());
        Ok(Self::Metadata(Summary {
            directories: write_paths
                .chain(owner.location.as_deref())
                .map(str::to_owned)
                .collect(),
            is_uniform: owner.properties.contains_key("delta-version"),
            history: history_of(&owner),
            uuid: owner.table_uuid.unwrap_or_else(|| NO_UUID.to_owned()),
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

    const JSON: &str = r#"{"format-version":2,"table-uuid":"ü","last-updated-ms":-1,"x":[1.5e3,true,null,"\u00e9"]}"#;

    #[test]
    fn a_file_that_is_cut_anywhere_is_garbage() {
        let gzipped = metadata::file_of("v1.gz.metadata.json", JSON.into()).unwrap();
        for file in [JSON.as_bytes(), &gzipped] {
            assert!(Content::parse(file).unwrap().history().is_some());
            for length in 0..file.len() {
                assert_eq!(
                    Content::parse(&file[..length]),
                    Ok(Content::Garbage),
                    "{length} bytes"
                );
            }
        }
    }

    #[test]
    fn a_whole_file_that_we_cannot_read_is_not_garbage() {
        let zstd = zstd::encode_all(JSON.as_bytes(), 0).unwrap();
        let mut wrong_checksum = metadata::file_of("v1.gz.metadata.json", JSON.into()).unwrap();
        let checksum = wrong_checksum.len() - 8;
        wrong_checksum[checksum] ^= 1;
        for file in [
            &zstd[..],
            &wrong_checksum,
            br#"{"format-version":9}"#,
            br#"{"table-uuid":7}"#,
        ] {
            assert_eq!(Content::parse(file), Ok(Content::Undecodable));
        }
    }
}
