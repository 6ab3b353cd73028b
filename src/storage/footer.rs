//! Reads the footer of a Parquet file without downloading the rest.

use std::fmt::Display;

use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};

use super::Stores;
use super::transfer::read_range;
use crate::common::location::Location;
use crate::common::parquet_panics::decode_parquet;
use crate::common::{Error, ErrorKind, limits};

/// A Parquet file ends with four bytes for the footer's length, and four magic bytes.
const TAIL_BYTES: u64 = 8;

fn damaged(file: &Location, problem: impl Display) -> Error {
    let message = format!("Cannot read the Parquet footer of {file}.");
    Error::new(ErrorKind::ReadFailed, message)
        .with_source(problem.to_string())
        .with_hint("Restore the file from a replica or a backup.")
}

/// Reads and decodes the footer, with two requests.
///
/// `size` is the file size that the table's metadata records. Fails if the file has another size,
/// or if its footer is damaged or encrypted.
pub async fn read(stores: &Stores, file: &Location, size: u64) -> Result<ParquetMetaData, Error> {
    let store = stores.store_for(file).await?;
    let invalid_footer = || {
        damaged(
            file,
            "the file does not end with a valid, unencrypted footer",
        )
    };
    let footer_end = size.checked_sub(TAIL_BYTES).ok_or_else(invalid_footer)?;
    let tail = read_range(store.as_ref(), file, footer_end..size, size).await?;
    let tail = FooterTail::try_from(tail.as_ref())
        .ok()
        .filter(|tail| !tail.is_encrypted_footer())
        .ok_or_else(invalid_footer)?;
    let length = tail.metadata_length() as u64;
    limits::PARQUET_FOOTER_BYTES
        .check(length)
        .map_err(|limit| limit.to_error(file))?;
    let footer_start = footer_end.checked_sub(length).ok_or_else(invalid_footer)?;
    let footer = read_range(store.as_ref(), file, footer_start..footer_end, size).await?;
    let metadata = decode_parquet(|| ParquetMetaDataReader::decode_metadata(&footer))
        .map_err(|error| damaged(file, error))?;
    if metadata.file_metadata().num_rows() < 0 {
        return Err(invalid_footer());
    }
    Ok(metadata)
}
