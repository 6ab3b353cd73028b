//! Reads the few fields of manifest lists and manifests that say which files are live.

use super::FormatError;
use super::avro::{self, Value};
use super::field_ids::manifest_entry::{DATA_FILE, STATUS};
use super::field_ids::{data_file, manifest_file};
use crate::common::limits;

/// The values of a manifest entry's `status` field.
pub mod status {
    pub const EXISTING: i64 = 0;
    pub const ADDED: i64 = 1;
    pub const DELETED: i64 = 2;
}

/// The values of a data file's `content` field.
pub mod content {
    pub const DATA: i64 = 0;
    pub const POSITION_DELETES: i64 = 1;
    pub const EQUALITY_DELETES: i64 = 2;
}

/// The highest value of the `content` field in a manifest list. It marks a delete manifest.
pub const DELETE_MANIFEST: i64 = 1;

/// An entry of a manifest list.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManifestFile {
    pub path: String,
    pub length: Option<i64>,
    /// The number of added and existing entries. Format version 1 may omit it.
    pub live_files: Option<i64>,
    pub spec_id: i64,
    pub added_snapshot_id: Option<i64>,
}

/// Returns the value of a required string field, which is a path or a file format.
pub fn text(value: Value<'_>) -> Result<&str, FormatError> {
    match value {
        Value::Bytes(bytes) => str::from_utf8(bytes).map_err(FormatError::damaged),
        _ => Err(FormatError::Unsupported(
            "an entry with no path or file format under the standard field id".to_owned(),
        )),
    }
}

pub fn integer(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Integer(number) => Some(number),
        _ => None,
    }
}

/// Fails on an unknown `content` value. Format version 1 has no such field.
fn check_content(content: Value<'_>, highest_known: i64) -> Result<(), FormatError> {
    match content {
        Value::Absent => Ok(()),
        Value::Integer(known) if (0..=highest_known).contains(&known) => Ok(()),
        unknown => Err(FormatError::Unsupported(format!(
            "the content type {unknown}"
        ))),
    }
}

/// Decodes a manifest list.
pub fn read_manifest_list(file: &[u8]) -> Result<Vec<ManifestFile>, FormatError> {
    avro::check_records(file, limits::MANIFESTS)?;
    let mut manifests = Vec::new();
    let fields: [&[i64]; 8] = [
        &[manifest_file::MANIFEST_PATH],
        &[manifest_file::MANIFEST_LENGTH],
        &[manifest_file::PARTITION_SPEC_ID],
        &[manifest_file::ADDED_SNAPSHOT_ID],
        &[manifest_file::ADDED_FILES_COUNT],
        &[manifest_file::EXISTING_FILES_COUNT],
        &[manifest_file::CONTENT],
        &[manifest_file::KEY_METADATA],
    ];
    avro::scan(
        file,
        fields,
        |[
            manifest_path,
            length,
            spec,
            snapshot,
            added,
            existing,
            content,
            key_metadata,
        ]| {
            check_content(content, DELETE_MANIFEST)?;
            if matches!(key_metadata, Value::Bytes([_, ..])) {
                return Err(FormatError::Unsupported("encryption".to_owned()));
            }
            let live_files = integer(added)
                .zip(integer(existing))
                .map(|(added, existing)| added.saturating_add(existing));
            manifests.push(ManifestFile {
                path: text(manifest_path)?.to_owned(),
                length: integer(length),
                live_files,
                spec_id: integer(spec).unwrap_or(0),
                added_snapshot_id: integer(snapshot),
            });
            Ok(())
        },
    )?;
    Ok(manifests)
}

/// Returns true if an entry is added or existing. Fails on an unknown status or content type,
/// because the entry's file could be live.
pub fn is_live(status: Value<'_>, content: Value<'_>) -> Result<bool, FormatError> {
    check_content(content, content::EQUALITY_DELETES)?;
    match status {
        Value::Integer(status::EXISTING | status::ADDED) => Ok(true),
        Value::Integer(status::DELETED) => Ok(false),
        unknown => Err(FormatError::Unsupported(format!(
            "the entry status {unknown}"
        ))),
    }
}

/// Returns the path and size of each live data file, delete file and deletion vector in a manifest.
pub fn read_live_files(file: &[u8]) -> Result<Vec<(String, i64)>, FormatError> {
    avro::check_records(file, limits::MANIFEST_ENTRIES)?;
    let mut paths = Vec::new();
    avro::scan(
        file,
        [
            &[STATUS],
            &[DATA_FILE, data_file::CONTENT],
            &[DATA_FILE, data_file::FILE_PATH],
            &[DATA_FILE, data_file::FILE_SIZE_IN_BYTES],
        ],
        |[status, content, file_path, size]| {
            if is_live(status, content)? {
                paths.push((text(file_path)?.to_owned(), integer(size).unwrap_or(0)));
            }
            Ok(())
        },
    )?;
    Ok(paths)
}

impl ManifestFile {
    /// Returns the path and size of each live file in this manifest, whose content is `file`. Fails
    /// if the manifest is truncated.
    pub fn read_complete(&self, file: &[u8]) -> Result<Vec<(String, i64)>, FormatError> {
        let paths = read_live_files(file)?;
        self.check_not_truncated(file, paths.len())?;
        Ok(paths)
    }

    /// Fails if the manifest has less content than its manifest list records.
    ///
    /// An Avro file that is truncated between two blocks is still valid, and the files in its lost
    /// entries would look like orphans. A matching length or a matching entry count is enough to
    /// accept the manifest. Requiring both would reject healthy tables: some writers overstate the
    /// counts, and Spark's `rewrite_table_path` does not update the lengths.
    pub fn check_not_truncated(&self, file: &[u8], live_entries: usize) -> Result<(), FormatError> {
        if self.length == Some(file.len() as i64) {
            return Ok(());
        }
        let (found, recorded, unit) = match (self.live_files, self.length) {
            (Some(files), _) if files >= 0 => (live_entries, files, "live entries"),
            (_, length) => (file.len(), length.unwrap_or(0), "bytes"),
        };
        if (found as i64) < recorded {
            return Err(FormatError::damaged(format!(
                "it has {found} {unit} where its manifest list records {recorded}"
            )));
        }
        Ok(())
    }
}
