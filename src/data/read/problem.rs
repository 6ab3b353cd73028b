//! The two ways in which reading a file can fail: it is damaged, or its rows would change.

use arrow_schema::ArrowError;
use parquet::errors::ParquetError;

use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::not_rewritable;

#[derive(Debug)]
pub enum Problem {
    /// The file is intact, but a value would change, or engines disagree on what it holds.
    NotRewritable {
        reason: &'static str,
        /// The name of the top-level column in which the problem was found.
        column: Option<String>,
    },
    Damaged(Box<dyn std::error::Error + Send + Sync>),
}

impl Problem {
    pub fn not_rewritable(reason: &'static str) -> Self {
        Self::NotRewritable {
            reason,
            column: None,
        }
    }

    /// `problem` is a clause that says what is wrong with the file.
    pub fn damaged(problem: impl Into<String>) -> Self {
        Self::Damaged(problem.into().into())
    }

    pub fn in_column(mut self, name: &str) -> Self {
        if let Self::NotRewritable { column, .. } = &mut self {
            *column = Some(name.to_owned());
        }
        self
    }

    pub fn into_error(self, file: &Location) -> Error {
        match self {
            Self::NotRewritable { reason, column } => {
                let error = not_rewritable(file, reason);
                match column {
                    Some(name) => error.with_context(format!("Cannot read the column {name}.")),
                    None => error,
                }
            }
            Self::Damaged(source) => {
                Error::new(ErrorKind::ReadFailed, format!("Cannot decode {file}."))
                    .with_source(source)
                    .with_hint("Restore the file from a replica or a backup.")
                    .with_file(file)
            }
        }
    }
}

impl From<ParquetError> for Problem {
    fn from(error: ParquetError) -> Self {
        Self::Damaged(error.into())
    }
}

impl From<ArrowError> for Problem {
    fn from(error: ArrowError) -> Self {
        Self::Damaged(error.into())
    }
}
