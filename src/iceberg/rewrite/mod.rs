//! Rewrites the files that contain paths. Only the paths change, together with the sizes, bounds
//! and row order that depend on them.

pub mod delete_file_stats;
pub mod deletes;
pub mod manifest;
pub mod metadata;
mod order;
mod parquet;
mod puffin;

use super::FormatError;
use super::avro::Value;
use crate::api::prefixes::Prefixes;

/// Returns the target path for `path`. Fails if it is not under any source prefix.
pub fn target_path(prefixes: &Prefixes, path: &str) -> Result<String, FormatError> {
    prefixes
        .map(path)
        .ok_or_else(|| FormatError::PathOutsidePrefix(path.to_owned()))
}

fn map_path_value(prefixes: &Prefixes, path: Value<'_>) -> Result<String, FormatError> {
    target_path(prefixes, super::manifest::text(path)?)
}
