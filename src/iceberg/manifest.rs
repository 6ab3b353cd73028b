//! The few fields of manifest lists and manifests that say what is live. The numbers are the specification's field ids.

use super::FormatError;
use super::avro::{self, Value};

/// An entry of a manifest list.
#[derive(Clone, Debug, PartialEq)]
pub struct ManifestFile {
    pub path: String,
    pub length: Option<i64>,
    /// Added and existing entries. Optional in version 1.
    pub live_files: Option<i64>,
}

fn path(value: Value<'_>) -> Result<String, FormatError> {
    match value {
        Value::Bytes(bytes) => Ok(str::from_utf8(bytes).map_err(FormatError::damaged)?.to_owned()),
        _ => Err(FormatError::Unsupported("an entry without a path under Iceberg's field id".to_owned())),
    }
}

fn integer(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Integer(number) => Some(number),
        _ => None,
    }
}

fn check_content(content: Value<'_>, highest_known: i64) -> Result<(), FormatError> {
    match content {
        Value::Absent => Ok(()),
        Value::Integer(known) if (0..=highest_known).contains(&known) => Ok(()),
        unknown => Err(FormatError::Unsupported(format!("the content type {unknown}"))),
    }
}

pub fn read_list(file: &[u8]) -> Result<Vec<ManifestFile>, FormatError> {
    let mut manifests = Vec::new();
    let fields: [&[i64]; 6] = [&[500], &[501], &[504], &[505], &[517], &[519]];
    avro::scan(file, fields, |[manifest_path, length, added, existing, content, key_metadata]| {
        check_content(content, 1)?;
        if matches!(key_metadata, Value::Bytes([_, ..])) {
            return Err(FormatError::Unsupported("encryption".to_owned()));
        }
        let live_files = integer(added).zip(integer(existing)).map(|(added, existing)| added.saturating_add(existing));
        manifests.push(ManifestFile { path: path(manifest_path)?, length: integer(length), live_files });
        Ok(())
    })?;
    Ok(manifests)
}

/// The data files, delete files and deletion vectors that a manifest holds as added or existing, with their sizes.
pub fn read_live_files(file: &[u8]) -> Result<Vec<(String, i64)>, FormatError> {
    const EXISTING: i64 = 0;
    const ADDED: i64 = 1;
    const DELETED: i64 = 2;
    let mut paths = Vec::new();
    avro::scan(file, [&[0], &[2, 134], &[2, 100], &[2, 104]], |[status, content, file_path, size]| {
        check_content(content, 2)?;
        match status {
            Value::Integer(EXISTING | ADDED) => paths.push((path(file_path)?, integer(size).unwrap_or(0))),
            Value::Integer(DELETED) => {}
            unknown => return Err(FormatError::Unsupported(format!("the entry status {unknown}"))),
        }
        Ok(())
    })?;
    Ok(paths)
}

impl ManifestFile {
    /// An Avro file that is cut between two blocks is still valid, so it is held to what its list recorded.
    /// The count comes first, because Spark's `rewrite_table_path` leaves stale lengths behind.
    pub fn read_whole(&self, file: &[u8]) -> Result<Vec<(String, i64)>, FormatError> {
        let paths = read_live_files(file)?;
        let (found, recorded, unit) = match (self.live_files, self.length) {
            (Some(files), _) if files >= 0 => (paths.len(), files, "live entries"),
            (_, length) => (file.len(), length.unwrap_or(0), "bytes"),
        };
        if (found as i64) < recorded {
            return Err(FormatError::damaged(format!(
                "it has {found} {unit} where its manifest list records {recorded}"
            )));
        }
        Ok(paths)
    }
}
