//! Small operations on Arrow arrays, and the errors for their failures.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::ArrowError;
use arrow_select::take::take;

use crate::common::{Error, ErrorKind};

/// Returns the error for arrays that do not have the shape that their schema promises.
pub fn internal_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::WorkerFailed, message).with_hint("Report this as a bug in Lakewarden.")
}

pub fn arrow_error(error: ArrowError) -> Error {
    internal_error("An operation on decoded rows failed.").with_source(error)
}

/// Replaces the keys of a dictionary with their values. Any other array is returned as it is.
pub fn without_dictionary(array: ArrayRef) -> Result<ArrayRef, Error> {
    match array.as_any_dictionary_opt() {
        Some(dictionary) => take(dictionary.values(), dictionary.keys(), None).map_err(arrow_error),
        None => Ok(array),
    }
}
