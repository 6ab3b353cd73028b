//! Rewrites the files that hold paths. Each function changes the paths and what derives from them, and nothing else.

pub mod delete_facts;
pub mod deletes;
pub mod manifest;
pub mod metadata;
mod order;
mod parquet;
mod puffin;

use super::FormatError;
use super::avro::Value;
use crate::api::prefixes::Prefixes;

pub fn moved(prefixes: &Prefixes, path: &str) -> Result<String, FormatError> {
    prefixes
        .map(path)
        .ok_or_else(|| FormatError::Uncovered(path.to_owned()))
}

fn moved_value(prefixes: &Prefixes, path: Value<'_>) -> Result<String, FormatError> {
    moved(prefixes, super::manifest::text(path)?)
}
