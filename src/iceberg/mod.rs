//! The Iceberg format, versions 1 to 3: which files a table references, how its metadata changes,
//! and how its paths are rewritten for a copy.

pub mod avro;
pub mod avro_position_deletes;
pub mod change;
pub mod delete_index;
pub mod entries;
pub mod field_ids;
pub mod fingerprint;
pub mod flink;
pub mod layout;
mod live_files;
pub mod manifest;
pub mod metadata;
pub mod new_snapshot;
pub mod partition_filter;
pub mod raw_object;
pub mod reader;
pub mod references;
pub mod rewrite;
pub mod schema;
pub mod snapshot;
pub mod summary;
pub mod table;
pub mod totals;
pub mod updates;
pub mod version;

use std::io::{self, Read};

use crate::common::limits::Limit;
use crate::common::location::{Location, LocationRef};
use crate::common::{Error, ErrorKind};

/// A problem with the content of a file. [`FormatError::in_file`] adds the file's location.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    /// The file is truncated or corrupt. The text is a clause, such as "it is not an Avro file".
    #[error("{0}")]
    Damaged(String),
    /// The file uses a feature that Lakewarden does not support. The text names the feature.
    #[error("{0}")]
    Unsupported(String),
    #[error("it exceeds {0}")]
    TooLarge(Limit),
    /// The file references this path, which is not under any source prefix of the copy.
    #[error("{0}")]
    PathOutsidePrefix(String),
}

impl From<Limit> for FormatError {
    fn from(limit: Limit) -> Self {
        Self::TooLarge(limit)
    }
}

/// Decompresses a stream in two passes. The first pass only measures it, so a stream that exceeds
/// the limit is rejected without being held in memory.
fn inflate_within<R: Read>(limit: Limit, decoder: impl Fn() -> R) -> Result<Vec<u8>, FormatError> {
    let size = io::copy(&mut decoder().take(limit.max + 1), &mut io::sink())
        .map_err(FormatError::damaged)?;
    limit.check(size)?;
    let mut inflated = Vec::with_capacity(size as usize);
    decoder()
        .read_to_end(&mut inflated)
        .map_err(FormatError::damaged)?;
    Ok(inflated)
}

impl FormatError {
    pub fn damaged(problem: impl ToString) -> Self {
        Self::Damaged(problem.to_string())
    }

    /// Converts the problem into an error that names the file and gives a remedy.
    pub fn in_file(&self, file: &Location) -> Error {
        let error = match self {
            Self::Damaged(problem) => {
                Error::new(ErrorKind::ReadFailed, format!("Cannot read {file}."))
                    .with_source(problem.as_str())
                    .with_hint(
                        "Restore the file, or use the table's engine to expire the snapshots \
                         that reference it.",
                    )
            }
            Self::Unsupported(feature) => Error::new(
                ErrorKind::UnsupportedFileContent,
                format!("{file} has {feature}, which this version of Lakewarden does not support."),
            )
            .with_hint("Maintain this table with its own engine."),
            Self::TooLarge(limit) => limit.to_error(file),
            Self::PathOutsidePrefix(path) => Error::new(
                ErrorKind::PathOutsidePrefix,
                format!("{file} references {path}, which is not under any source prefix."),
            )
            .with_hint("Add a pair for that path to prefixes."),
        };
        error.with_file(file)
    }
}

/// Parses a path that was read from the file `referenced_by`.
///
/// A relative path is an error. It could mean any file, so no file could be proved unreferenced.
pub fn parse_absolute<'a>(
    path: &'a str,
    referenced_by: &Location,
) -> Result<LocationRef<'a>, Error> {
    LocationRef::parse(path).ok_or_else(|| {
        FormatError::Unsupported(format!("the relative path {path:?}")).in_file(referenced_by)
    })
}
