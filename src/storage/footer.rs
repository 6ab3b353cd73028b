//! A Parquet file's footer, without the rest of it.

use std::fmt::Display;

use parquet::file::metadata::{FooterTail, ParquetMetaData, ParquetMetaDataReader};

use super::Stores;
use super::transfer::read_part;
use crate::common::location::Location;
use crate::common::parquet_panics::decode_parquet;
use crate::common::{Error, ErrorKind, limits};

/// The footer's length and the magic.
const TAIL_BYTES: u64 = 8;

fn damaged(file: &Location, problem: impl Display) -> Error {
    Error::new(
        ErrorKind::ReadFailed,
        format!("Cannot read {file} whole: {problem}. Restore it from a replica or a backup."),
    )
}

/// `size` is what the file's table records.
pub async fn read(stores: &Stores, file: &Location, size: u64) -> Result<ParquetMetaData, Error> {
    let (store, not_parquet) = (stores.holding(file).await?, || {
        damaged(file, "it does not end as Parquet does")
    });
    let footer_end = size.checked_sub(TAIL_BYTES).ok_or_else(not_parquet)?;
    let tail = read_part(store.as_ref(), file, footer_end..size, size).await?;
    let tail = FooterTail::try_from(tail.as_ref())
        .ok()
        .filter(|tail| !tail.is_encrypted_footer());
    let length = tail.ok_or_else(not_parquet)?.metadata_length() as u64;
    limits::PARQUET_FOOTER_BYTES
        .check(length)
        .map_err(|limit| limit.refusal(file))?;
    let footer = footer_end.checked_sub(length).ok_or_else(not_parquet)?..footer_end;
    let footer = read_part(store.as_ref(), file, footer, size).await?;
    let metadata = decode_parquet(|| ParquetMetaDataReader::decode_metadata(&footer))
        .map_err(|error| damaged(file, error))?;
    if metadata.file_metadata().num_rows() < 0 {
        Err(not_parquet())
    } else {
        Ok(metadata)
    }
}
