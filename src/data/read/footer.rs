//! Decodes a file's footer, and checks it against what the table records.

use std::ops::Range;

use parquet::file::metadata::{
    ColumnChunkMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader,
};

use super::problem::Problem;

/// A file ends with four bytes for the footer's length, and four magic bytes.
const TRAILER_BYTES: usize = 8;
/// A file starts with four magic bytes.
const HEADER_BYTES: u64 = 4;
/// A plaintext footer of a file with encrypted columns is followed by a nonce and a GCM tag.
const SIGNATURE_BYTES: usize = 28;
const THRIFT_STOP: u8 = 0;

const ENCRYPTED: &str = "it is encrypted";

/// Returns where the footer is. `tail` is the end of a file of `file_bytes` bytes.
pub fn locate(tail: &[u8], file_bytes: u64) -> Result<Range<u64>, Problem> {
    let Some(trailer) = tail.last_chunk::<TRAILER_BYTES>() else {
        return Err(Problem::damaged("it is too short to be a Parquet file"));
    };
    let trailer = FooterTail::try_new(trailer)?;
    if trailer.is_encrypted_footer() {
        return Err(Problem::not_rewritable(ENCRYPTED));
    }
    let end = file_bytes.saturating_sub(TRAILER_BYTES as u64);
    match end.checked_sub(trailer.metadata_length() as u64) {
        Some(start) => Ok(start..end),
        None => Err(Problem::damaged("its footer is longer than the file")),
    }
}

/// Decodes a footer. In the result, the row groups' counts add up to that of the file, and each
/// column chunk that has rows lies within the file.
pub fn decode(footer: &[u8], file_bytes: u64) -> Result<ParquetMetaData, Problem> {
    if is_signed(footer) {
        return Err(Problem::not_rewritable(ENCRYPTED));
    }
    let metadata = ParquetMetaDataReader::decode_metadata(footer)?;
    let metadata = clear_zero_dictionary_offsets(metadata)?;
    let mut rows = 0_u64;
    for row_group in metadata.row_groups() {
        let Ok(group_rows) = u64::try_from(row_group.num_rows()) else {
            return Err(Problem::damaged("a row group has a negative row count"));
        };
        rows = rows.saturating_add(group_rows);
        let is_in_file = |chunk: &ColumnChunkMetaData| {
            chunk_range(chunk)
                .is_ok_and(|range| range.start >= HEADER_BYTES && range.end <= file_bytes)
        };
        if group_rows > 0 && !row_group.columns().iter().all(is_in_file) {
            return Err(Problem::damaged("a column chunk lies outside the file"));
        }
    }
    let footer_rows = metadata.file_metadata().num_rows();
    if u64::try_from(footer_rows) != Ok(rows) {
        return Err(Problem::damaged(format!(
            "its row groups have {rows} rows, but its footer records {footer_rows}"
        )));
    }
    Ok(metadata)
}

pub fn check_record_count(metadata: &ParquetMetaData, recorded: u64) -> Result<(), Problem> {
    let rows = metadata.file_metadata().num_rows();
    if u64::try_from(rows) != Ok(recorded) {
        return Err(Problem::damaged(format!(
            "it has {rows} rows, but the table records {recorded}"
        )));
    }
    Ok(())
}

/// Returns whether the footer ends exactly before its last bytes, which are then a signature.
/// Without its encryption feature, `parquet` shows no other sign of encrypted columns.
fn is_signed(footer: &[u8]) -> bool {
    let Some((unsigned, _)) = footer.split_last_chunk::<SIGNATURE_BYTES>() else {
        return false;
    };
    // A footer whose end has been overwritten with zeros is complete even earlier.
    let is_complete = |bytes: &[u8]| ParquetMetaDataReader::decode_metadata(bytes).is_ok();
    unsigned
        .strip_suffix(&[THRIFT_STOP])
        .is_some_and(|shorter| is_complete(unsigned) && !is_complete(shorter))
}

/// Some old writers record the offset 0 for a dictionary page that does not exist. `parquet` would
/// take that for the start of the chunk.
fn clear_zero_dictionary_offsets(metadata: ParquetMetaData) -> Result<ParquetMetaData, Problem> {
    let is_zero = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    let mut row_groups = metadata.row_groups().iter();
    if !row_groups.any(|row_group| row_group.columns().iter().any(is_zero)) {
        return Ok(metadata);
    }
    let mut builder = metadata.into_builder();
    for mut row_group in builder.take_row_groups() {
        for chunk in row_group.columns_mut() {
            if is_zero(chunk) {
                let repaired = chunk.clone().into_builder();
                *chunk = repaired.set_dictionary_page_offset(None).build()?;
            }
        }
        builder = builder.add_row_group(row_group);
    }
    Ok(builder.build())
}

/// Returns the bytes of a column chunk. Unlike `byte_range`, it does not panic on a damaged footer.
pub fn chunk_range(chunk: &ColumnChunkMetaData) -> Result<Range<u64>, Problem> {
    let first_page = chunk.dictionary_page_offset();
    let start = u64::try_from(first_page.unwrap_or(chunk.data_page_offset()));
    match (start, u64::try_from(chunk.compressed_size())) {
        (Ok(start), Ok(length)) => Ok(start..start + length),
        _ => Err(Problem::damaged("a column chunk has a negative range")),
    }
}
