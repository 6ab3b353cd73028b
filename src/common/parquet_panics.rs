//! Converts panics of the `parquet` crate into errors. That crate panics on some corrupt files.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use parquet::errors::{ParquetError, Result};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Installs a panic hook that does not print the panics that [`decode_parquet`] catches.
///
/// The hook applies to the whole process, so only the binary installs it.
pub fn install_panic_hook() {
    let previous_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_DECODING.get() {
            previous_hook(info);
        }
    }));
}

/// Calls `decode`, and returns an error if it panics.
///
/// After an error, the caller must drop every reader that `decode` used, because a panic may have
/// left it in an inconsistent state.
pub fn decode_parquet<T, E: From<ParquetError>>(
    decode: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let was_decoding = IS_DECODING.replace(true);
    let decoded = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    decoded.unwrap_or_else(|_| {
        Err(ParquetError::General("its bytes are not valid Parquet".to_owned()).into())
    })
}
