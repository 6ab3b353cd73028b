//! The `parquet` crate panics on some damaged files. Here that becomes an error like its others.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use parquet::errors::{ParquetError, Result};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps what [`decode_parquet`] catches off standard error. The hook is the process's, so only the binary sets it.
pub fn hush() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !IS_DECODING.get() {
            usual(info);
        }
    }));
}

/// After an error, whatever `decode` has used must be dropped.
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
