//! The Iceberg format, versions 1 to 3: what a table reaches, how it changes, and how its paths are rewritten.

pub mod avro;
pub mod change;
pub mod entries;
pub mod field_ids;
mod fingerprint;
pub mod flink;
mod live_files;
pub mod manifest;
pub mod metadata;
pub mod raw_object;
pub mod reach;
pub mod reader;
pub mod rewrite;
pub mod schema;
pub mod summary;
pub mod table;
pub mod totals;
pub mod updates;
pub mod version;

use std::io::{self, Read};

use crate::common::limits::Limit;
use crate::common::location::{Location, LocationRef};
use crate::common::{Error, ErrorKind};

/// What is wrong with the bytes of a file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("it is past {0}")]
    TooLarge(Limit),
    /// It names this path, which a copy has no prefix for.
    #[error("{0}")]
    Uncovered(String),
}

impl From<Limit> for FormatError {
    fn from(limit: Limit) -> Self {
        Self::TooLarge(limit)
    }
}

/// Measures first, so that what is too large is refused without being held.
fn inflate_within<R: Read>(limit: Limit, decoder: impl Fn() -> R) -> Result<Vec<u8>, FormatError> {
    let size = io::copy(&mut decoder().take(limit.most + 1), &mut io::sink())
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

    pub fn in_file(&self, file: &Location) -> Error {
        let failure = match self {
            Self::Damaged(problem) => Error::new(
                ErrorKind::ReadFailed,
                format!(
                    "Cannot read {file} whole: {problem}. Restore it, or have the table's engine drop the snapshots that need it."
                ),
            ),
            Self::Unsupported(feature) => Error::new(
                ErrorKind::UnsupportedTable,
                format!(
                    "{file} has {feature}, which this version of Lakewarden does not support. Leave this table to its engine."
                ),
            ),
            Self::TooLarge(limit) => limit.refusal(file),
            Self::Uncovered(path) => Error::new(
                ErrorKind::PathOutsidePrefix,
                format!(
                    "{file} names {path}, which no prefix covers. Add a pair for it to prefixes."
                ),
            ),
        };
        failure.with_file(file)
    }
}

/// A path that a table holds. A relative one might mean any file, so the table is refused.
pub fn absolute<'a>(path: &'a str, holder: &Location) -> Result<LocationRef<'a>, Error> {
    LocationRef::parse(path).ok_or_else(|| {
        FormatError::Unsupported(format!("the relative path {path:?}")).in_file(holder)
    })
}
