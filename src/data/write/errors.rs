//! The errors that several parts of the writer return.

use parquet::errors::ParquetError;

use crate::common::{Error, ErrorKind};

/// Converts an error of the `parquet` crate. One of our own that passed through it is unwrapped.
pub fn encoding_error(error: impl Into<ParquetError>) -> Error {
    let error = error.into();
    if let ParquetError::External(source) = &error
        && let Some(own) = source.downcast_ref::<Error>()
    {
        return own.clone();
    }
    Error::new(ErrorKind::WriteFailed, "Cannot encode the rows as Parquet.")
        .with_source(error)
        .with_hint("Check that the data files agree with the table's schema.")
}

/// Returns the error for a broken assumption of the writer, which no input should cause.
pub fn internal_error(message: &str) -> Error {
    Error::new(ErrorKind::WriteFailed, message).with_hint("Report this as a bug in Lakewarden.")
}
