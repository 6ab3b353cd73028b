//! Rewrites the paths in `metadata.json`.

use super::target_path;
use crate::api::prefixes::Prefixes;
use crate::iceberg::FormatError;
use crate::iceberg::metadata::PATH_PROPERTIES;
use crate::iceberg::raw_object::RawObject;

pub fn rewrite_metadata(metadata: &mut RawObject, prefixes: &Prefixes) -> Result<(), FormatError> {
    let map = |path: &str| target_path(prefixes, path);
    metadata.map_text("location", map)?;
    metadata.edit("properties", |properties: &mut RawObject| {
        for key in PATH_PROPERTIES {
            properties.map_text(key, map)?;
        }
        Ok(())
    })?;
    metadata.edit_each("snapshots", |snapshot| {
        snapshot.map_text("manifest-list", map)?;
        snapshot.edit("manifests", |paths: &mut Vec<String>| {
            for path in paths {
                *path = map(path)?;
            }
            Ok(())
        })
    })?;
    for name in ["statistics", "partition-statistics"] {
        metadata.edit_each(name, |file| file.map_text("statistics-path", map))?;
    }
    metadata.edit_each("metadata-log", |entry| entry.map_text("metadata-file", map))
}
