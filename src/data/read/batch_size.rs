//! Chooses how many rows of a row group are decoded at a time.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;

use super::fetch::Fetched;
use super::plan::Plan;
use super::problem::Problem;

const TARGET_BATCH_BYTES: u64 = 2 << 20;
const MAX_BATCH_ROWS: u64 = 32_768;
/// A batch exceeds its target by at most this factor if each row has a dictionary's longest value.
/// Planning for that case alone would let one long value make every batch tiny.
const MAX_DICTIONARY_SKEW: u64 = 16;

/// Returns a number of rows that takes about [`TARGET_BATCH_BYTES`] once it is decoded, and once
/// any dictionary has been expanded.
pub fn batch_rows(
    plan: &Plan,
    row_group: &RowGroupMetaData,
    fetched: &Arc<Fetched>,
) -> Result<usize, Problem> {
    let rows = count(row_group.num_rows()).max(1);
    let mut row_bytes = plan.absent_bytes as u64;
    for chunk in &plan.chunks {
        let chunk_bytes = decoded_bytes(row_group.column(*chunk), rows, fetched)?;
        row_bytes = row_bytes.saturating_add(chunk_bytes.div_ceil(rows));
    }
    let batch_rows = (TARGET_BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS);
    Ok(batch_rows.min(rows) as usize)
}

fn count(number: i64) -> u64 {
    u64::try_from(number).unwrap_or(0)
}

fn decoded_bytes(
    chunk: &ColumnChunkMetaData,
    rows: u64,
    fetched: &Arc<Fetched>,
) -> Result<u64, Problem> {
    let values = count(chunk.num_values());
    let column = chunk.column_descr();
    let slot_bytes = match column.physical_type() {
        _ if column.converted_type() == ConvertedType::DECIMAL => size_of::<i128>() as u64,
        Physical::FIXED_LEN_BYTE_ARRAY => count(column.type_length().into()),
        Physical::BOOLEAN => 1,
        _ => size_of::<i64>() as u64,
    };
    let slots = values.saturating_mul(slot_bytes);
    if column.physical_type() != Physical::BYTE_ARRAY {
        return Ok(slots);
    }
    let recorded = chunk.unencoded_byte_array_data_bytes().map(count);
    let mut content = recorded.unwrap_or(count(chunk.uncompressed_size()));
    // The size of the pages says nothing about how often they repeat a dictionary's long values.
    let is_known_small =
        recorded.is_some_and(|bytes| bytes <= TARGET_BATCH_BYTES * MAX_DICTIONARY_SKEW);
    if !is_known_small && chunk.encodings().any(is_dictionary_encoding) {
        let mut pages = SerializedPageReader::new(fetched.clone(), chunk, rows as usize, None)?;
        if let Some(Page::DictionaryPage {
            buf, num_values, ..
        }) = pages.get_next_page()?
        {
            let mean = buf.len() as u64 / u64::from(num_values.max(1));
            let value_bytes = mean.max(longest_value(&buf) / MAX_DICTIONARY_SKEW);
            content = content.max(values.saturating_mul(value_bytes));
        }
    }
    Ok(slots.saturating_add(content))
}

pub fn is_dictionary_encoding(encoding: Encoding) -> bool {
    matches!(
        encoding,
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY
    )
}

/// Each value in a dictionary page follows its little-endian length.
fn longest_value(mut page: &[u8]) -> u64 {
    let mut longest = 0;
    while let Some((length, rest)) = page.split_first_chunk() {
        let length = u32::from_le_bytes(*length);
        longest = longest.max(length);
        page = rest.get(length as usize..).unwrap_or_default();
    }
    longest.into()
}
