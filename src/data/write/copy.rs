//! Streams the column chunks of an input's row group to an output, and checks their pages.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::copyable::{CopyableRowGroup, is_dictionary_encoding, range_in};
use super::errors::internal_error;
use super::footer::{Chunk, rows_of_pages};
use super::layout::{Layout, Leaf};
use super::page_header::PageHeader;
use super::upload::Upload;
use crate::common::parquet_panics::decode_parquet;
use crate::common::{Error, ErrorKind, host};
use crate::data::read::OpenFile;

const MIN_REQUEST_BYTES: usize = 1 << 20;
const MAX_REQUEST_BYTES: usize = 8 << 20;
const REQUESTS_IN_FLIGHT: usize = 6;
/// A page header can be long, because it may hold whole values as bounds.
const MAX_HEADER_BYTES: usize = 16 << 20;
/// A row group's page index is dropped if its parts are spread over more than this.
const MAX_INDEX_BYTES: u64 = 16 << 20;

/// Writes the pages of a row group to `upload`, and returns the descriptions of its chunks.
///
/// The values are not decompressed. A page without a checksum can therefore be damaged without this
/// noticing, in which case the output has the same damage as the input.
pub async fn copy_row_group(
    row_group: &CopyableRowGroup,
    layout: &Layout,
    upload: &mut Upload,
    memory_bytes: usize,
) -> Result<Vec<Chunk>, Error> {
    let file = &row_group.file;
    let columns = file.metadata.row_group(row_group.index).columns();
    let (headers, column_indexes, offset_indexes) = tokio::try_join!(
        copy_pages(row_group, layout, upload, memory_bytes),
        read_indexes(file, columns, IndexKind::Column),
        read_indexes(file, columns, IndexKind::Offset),
    )?;
    let mut chunks = Vec::new();
    for (index, headers) in headers.into_iter().enumerate() {
        let leaf = &layout.leaves[index];
        let source = &row_group.chunks[index];
        let mut bloom_filter = None;
        if let Some(range) = source.bloom_filter.clone() {
            let bytes = file.bytes(range).await?;
            if decode_parquet(|| Sbbf::from_bytes(&bytes)).is_err() {
                return Err(damaged(file, leaf, "its bloom filter is invalid"));
            }
            bloom_filter = Some(bytes);
        }
        let page_rows = rows_in_headers(&headers, leaf).or_else(|| {
            let encoded = offset_indexes[index].as_ref()?;
            rows_in_offset_index(encoded, &headers, source.pages.start, row_group.rows)
        });
        let column_index = (column_indexes[index].as_ref())
            .filter(|_| source.has_known_order)
            .and_then(|encoded| valid_column_index(encoded, &headers, leaf));
        chunks.push(Chunk {
            metadata: columns[index].clone(),
            statistics: source.statistics.clone(),
            headers,
            page_rows,
            column_index,
            bloom_filter,
        });
    }
    Ok(chunks)
}

fn damaged(file: &OpenFile, leaf: &Leaf, problem: &'static str) -> Error {
    let location = &file.input.location;
    let column = leaf.column.path().string();
    let message = format!("The column {column} of {location} is damaged, because {problem}.");
    Error::new(ErrorKind::ReadFailed, message)
        .with_file(location)
        .with_hint("Restore the file from a replica or a backup.")
}

/// Returns the page headers of each chunk.
async fn copy_pages(
    row_group: &CopyableRowGroup,
    layout: &Layout,
    upload: &mut Upload,
    memory_bytes: usize,
) -> Result<Vec<Vec<PageHeader>>, Error> {
    let file = &row_group.file;
    let columns = file.metadata.row_group(row_group.index).columns();
    let mut downloads = download(row_group, memory_bytes);
    let mut downloaded = Bytes::new();
    let mut headers = Vec::new();
    for (index, chunk) in row_group.chunks.iter().enumerate() {
        let damaged = |problem| damaged(file, &layout.leaves[index], problem);
        let mut checker = PageChecker::default();
        let mut remaining = chunk.pages.end - chunk.pages.start;
        while remaining > 0 {
            if downloaded.is_empty() {
                let ended = || internal_error("A download ended before its column chunk did.");
                downloaded = downloads.next().await.ok_or_else(ended)??;
            }
            let piece = downloaded.split_to(remaining.min(downloaded.len() as u64) as usize);
            remaining -= piece.len() as u64;
            checker.check(&piece).map_err(damaged)?;
            upload.write(piece).await?;
        }
        let checked = checker.finish(&columns[index], row_group.rows);
        headers.push(checked.map_err(damaged)?);
    }
    Ok(headers)
}

/// Streams the pages of all chunks, in order. Adjacent chunks share requests.
fn download(
    row_group: &CopyableRowGroup,
    memory_bytes: usize,
) -> BoxStream<'static, Result<Bytes, Error>> {
    let request_bytes = memory_bytes / REQUESTS_IN_FLIGHT;
    let request_bytes = request_bytes.clamp(MIN_REQUEST_BYTES, MAX_REQUEST_BYTES) as u64;
    let mut requests: Vec<Range<u64>> = Vec::new();
    for chunk in &row_group.chunks {
        let mut start = chunk.pages.start;
        if let Some(previous) = requests.pop_if(|previous| previous.end == start) {
            start = previous.start;
        }
        while start < chunk.pages.end {
            let end = chunk.pages.end.min(start + request_bytes);
            requests.push(start..end);
            start = end;
        }
    }
    let file = row_group.file.clone();
    // Each request is a task, so that it proceeds while the consumer waits for the upload.
    let start_request = move |range: Range<u64>| {
        let file = Arc::clone(&file);
        let request = host::spawn(async move { file.bytes(range).await });
        async move { request.await? }
    };
    let requests = stream::iter(requests).map(start_request);
    requests.buffered(REQUESTS_IN_FLIGHT).boxed()
}

/// Follows the pages of one chunk through pieces of any size. An error is a clause that says what
/// is wrong.
#[derive(Default)]
struct PageChecker {
    headers: Vec<PageHeader>,
    /// The start of a header that continues in the next piece.
    partial_header: Vec<u8>,
    remaining_body_bytes: usize,
    body_crc: crc32fast::Hasher,
}

impl PageChecker {
    const INVALID_HEADER: &'static str = "a page header is invalid";

    fn check(&mut self, mut piece: &[u8]) -> Result<(), &'static str> {
        while !piece.is_empty() {
            if self.remaining_body_bytes == 0 {
                let Some(header) = self.read_header(&mut piece)? else {
                    continue;
                };
                self.remaining_body_bytes = header.compressed_bytes;
                self.headers.push(header);
            }
            let (body, rest) = piece.split_at(self.remaining_body_bytes.min(piece.len()));
            piece = rest;
            self.remaining_body_bytes -= body.len();
            if let Some(expected) = self.headers.last().and_then(|header| header.crc) {
                self.body_crc.update(body);
                if self.remaining_body_bytes == 0
                    && std::mem::take(&mut self.body_crc).finalize() != expected
                {
                    return Err("a page does not match its checksum");
                }
            }
        }
        Ok(())
    }

    /// Consumes at least one byte. Returns `None` if the header needs more.
    fn read_header(&mut self, piece: &mut &[u8]) -> Result<Option<PageHeader>, &'static str> {
        const USUAL_HEADER_BYTES: usize = 256;
        let known_bytes = self.partial_header.len();
        if known_bytes > MAX_HEADER_BYTES {
            return Err(Self::INVALID_HEADER);
        }
        let added_bytes = known_bytes.max(USUAL_HEADER_BYTES).min(piece.len());
        self.partial_header.extend_from_slice(&piece[..added_bytes]);
        let header = PageHeader::parse(&self.partial_header);
        match header {
            Some(header) => {
                *piece = &piece[header.header_bytes - known_bytes..];
                self.partial_header.clear();
            }
            None => *piece = &piece[added_bytes..],
        }
        Ok(header)
    }

    fn finish(
        self,
        column: &ColumnChunkMetaData,
        rows: usize,
    ) -> Result<Vec<PageHeader>, &'static str> {
        if !self.partial_header.is_empty() {
            return Err(Self::INVALID_HEADER);
        }
        if self.remaining_body_bytes > 0 {
            return Err("a page extends beyond its column chunk");
        }
        let has_dictionary = self.headers.first().is_some_and(PageHeader::is_dictionary);
        let pages = &self.headers[usize::from(has_dictionary)..];
        let is_misplaced = |page: &PageHeader| {
            page.is_dictionary() || (is_dictionary_encoding(page.encoding) && !has_dictionary)
        };
        if pages.iter().any(is_misplaced) {
            return Err("its dictionary is missing or misplaced");
        }
        let value_count: usize = pages.iter().map(|page| page.value_count).sum();
        let row_count: Option<usize> = pages.iter().map(|page| page.row_count).sum();
        if value_count as i64 != column.num_values() || row_count.is_some_and(|sum| sum != rows) {
            return Err("its pages do not have as many values as the footer records");
        }
        Ok(self.headers)
    }
}

#[derive(Clone, Copy)]
enum IndexKind {
    Column,
    Offset,
}

/// Returns the encoded index of each chunk that has one. A row group's indexes of one kind are
/// adjacent, so one request reads them all.
async fn read_indexes(
    file: &OpenFile,
    columns: &[ColumnChunkMetaData],
    kind: IndexKind,
) -> Result<Vec<Option<Bytes>>, Error> {
    let range_of = |column: &ColumnChunkMetaData| {
        let (offset, length) = match kind {
            IndexKind::Column => (column.column_index_offset(), column.column_index_length()),
            IndexKind::Offset => (column.offset_index_offset(), column.offset_index_length()),
        };
        range_in(file, offset?, length?.into())
    };
    let ranges: Vec<_> = columns.iter().map(range_of).collect();
    let start = ranges.iter().flatten().map(|range| range.start).min();
    let end = ranges.iter().flatten().map(|range| range.end).max();
    let span = start.zip(end);
    let Some((start, end)) = span.filter(|(start, end)| end - start <= MAX_INDEX_BYTES) else {
        return Ok(vec![None; columns.len()]);
    };
    let bytes = file.bytes(start..end).await?;
    let slice = |range: Range<u64>| {
        bytes.slice((range.start - start) as usize..(range.end - start) as usize)
    };
    Ok(ranges.into_iter().map(|range| range.map(slice)).collect())
}

fn data_pages(headers: &[PageHeader]) -> impl Iterator<Item = &PageHeader> {
    headers.iter().filter(|header| !header.is_dictionary())
}

/// Returns the number of rows in each data page, if the headers tell that.
fn rows_in_headers(headers: &[PageHeader], leaf: &Leaf) -> Option<Vec<usize>> {
    let rows_of = |page: &PageHeader| {
        if leaf.is_repeated() {
            page.row_count
        } else {
            Some(page.value_count)
        }
    };
    (data_pages(headers).map(|page| rows_of(page).filter(|rows| *rows > 0))).collect()
}

/// Returns the number of rows in each data page, if the offset index describes exactly these pages.
fn rows_in_offset_index(
    encoded: &[u8],
    headers: &[PageHeader],
    chunk_start: u64,
    rows: usize,
) -> Option<Vec<usize>> {
    let index = decode_parquet(|| decode_offset_index(encoded)).ok()?;
    let mut locations = index.page_locations().iter();
    let mut offset = chunk_start.cast_signed();
    for header in headers {
        if !header.is_dictionary() && locations.next()?.offset != offset {
            return None;
        }
        offset += header.stored_bytes() as i64;
    }
    rows_of_pages(&index, rows).filter(|_| locations.next().is_none())
}

/// Returns the column index if it agrees with the pages. That of a repeated column is dropped,
/// because some writers mark pages as null there although they have values.
fn valid_column_index(
    encoded: &[u8],
    headers: &[PageHeader],
    leaf: &Leaf,
) -> Option<ColumnIndexMetaData> {
    let physical_type = leaf.column.physical_type();
    let index = decode_parquet(|| decode_column_index(encoded, physical_type)).ok()?;
    let page_count = data_pages(headers).count();
    let null_counts = index.null_counts()?;
    let is_valid = !leaf.is_repeated()
        && index.num_pages() == page_count as u64
        && null_counts.len() == page_count
        && (data_pages(headers).zip(null_counts).enumerate()).all(|(at, (page, null_count))| {
            index.is_null_page(at) == (*null_count == page.value_count as i64)
        });
    is_valid.then_some(index)
}
