//! Records where a file's column chunks are, and encodes its page index and its footer.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnChunkMetaDataBuilder, FileMetaData, KeyValue, OffsetIndexBuilder,
    PageEncodingStats, ParquetMetaDataBuilder, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::TrackedWrite;

use super::layout::{Layout, Leaf};
use super::metrics::{ColumnSummary, FieldMetrics};
use super::page_header::PageHeader;
use super::statistics::{file_column_index, footer_statistics};

pub const MAGIC: &[u8] = b"PAR1";
/// parquet-java ignores the bounds of strings unless it can parse this.
const CREATED_BY: &str = concat!(
    "lakewarden version ",
    env!("CARGO_PKG_VERSION"),
    " (build parquet-rs)"
);
/// The Parquet specification recommends this version number whatever features a file uses.
const FORMAT_VERSION: i32 = 1;

/// A column chunk that has been encoded or copied.
pub struct Chunk {
    /// Only its codec, its encodings, its number of values and its size statistics are used.
    pub metadata: ColumnChunkMetaData,
    /// Whatever these hold is correct, and their bounds ignore NaNs.
    pub statistics: Option<Statistics>,
    /// The headers of all pages, in the order of the file.
    pub headers: Vec<PageHeader>,
    /// The number of rows in each data page, if that is known.
    pub page_rows: Option<Vec<usize>>,
    pub column_index: Option<ColumnIndexMetaData>,
    /// The encoded filter, with its header.
    pub bloom_filter: Option<Bytes>,
}

impl Chunk {
    pub fn page_bytes(&self) -> u64 {
        let sizes = self.headers.iter().map(PageHeader::stored_bytes);
        sizes.sum::<usize>() as u64
    }

    /// Describes the pages as they lie in the file from `start` on.
    fn describe(&self, leaf: &Leaf, start: u64) -> ColumnChunkMetaDataBuilder {
        let mut encodings: Vec<PageEncodingStats> = Vec::new();
        let mut uncompressed_bytes = 0;
        for header in &self.headers {
            uncompressed_bytes += header.header_bytes + header.uncompressed_bytes;
            let is_alike = |known: &&mut PageEncodingStats| {
                known.page_type == header.page_type && known.encoding == header.encoding
            };
            match encodings.iter_mut().find(is_alike) {
                Some(known) => known.count += 1,
                None => encodings.push(PageEncodingStats {
                    page_type: header.page_type,
                    encoding: header.encoding,
                    count: 1,
                }),
            }
        }
        let dictionary = self.headers.first().filter(|first| first.is_dictionary());
        let data_start = start + dictionary.map_or(0, PageHeader::stored_bytes) as u64;
        let source = &self.metadata;
        let builder = ColumnChunkMetaData::builder(leaf.column.clone())
            .set_compression_codec(source.compression_codec())
            .set_encodings_mask(*source.encodings_mask())
            .set_page_encoding_stats(encodings)
            .set_num_values(source.num_values())
            .set_total_compressed_size(self.page_bytes().cast_signed())
            .set_total_uncompressed_size(uncompressed_bytes as i64)
            .set_dictionary_page_offset(dictionary.and(Some(start.cast_signed())))
            .set_data_page_offset(data_start.cast_signed());
        match &self.statistics {
            Some(statistics) if leaf.options.has_statistics => builder
                .set_statistics(footer_statistics(leaf, statistics))
                .set_unencoded_byte_array_data_bytes(source.unencoded_byte_array_data_bytes())
                .set_repetition_level_histogram(source.repetition_level_histogram().cloned())
                .set_definition_level_histogram(source.definition_level_histogram().cloned()),
            _ => builder,
        }
    }

    fn offset_index(&self, start: u64) -> Option<OffsetIndexMetaData> {
        let mut page_rows = self.page_rows.as_ref()?.iter();
        let mut builder = OffsetIndexBuilder::new();
        let mut offset = start.cast_signed();
        for header in &self.headers {
            let size = i32::try_from(header.stored_bytes()).ok()?;
            if !header.is_dictionary() {
                builder.append_row_count(*page_rows.next()? as i64);
                builder.append_offset_and_size(offset, size);
            }
            offset += i64::from(size);
        }
        page_rows.next().is_none().then(|| builder.build())
    }
}

/// Returns the number of rows in each page of an offset index, or `None` if the index is invalid.
pub fn rows_of_pages(index: &OffsetIndexMetaData, rows: usize) -> Option<Vec<usize>> {
    let mut page_rows = Vec::new();
    let mut end = rows;
    for page in index.page_locations().iter().rev() {
        let start = usize::try_from(page.first_row_index).ok()?;
        page_rows.push(end.checked_sub(start).filter(|rows| *rows > 0)?);
        end = start;
    }
    page_rows.reverse();
    (end == 0).then_some(page_rows)
}

struct ChunkIndex {
    offsets: Option<OffsetIndexMetaData>,
    bounds: Option<ColumnIndexMetaData>,
}

/// Describes a file that is being written.
pub struct Footer {
    layout: Arc<Layout>,
    /// The number of bytes that precede the next row group, or the page index.
    pub length: u64,
    pub rows: u64,
    row_groups: Vec<RowGroupMetaData>,
    /// The indexes of each row group's chunks.
    indexes: Vec<Vec<ChunkIndex>>,
    summaries: Vec<ColumnSummary>,
}

impl Footer {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            length: MAGIC.len() as u64,
            rows: 0,
            row_groups: Vec::new(),
            indexes: Vec::new(),
            summaries: layout.leaves.iter().map(|_| ColumnSummary::new()).collect(),
            layout,
        }
    }

    /// Records a row group whose pages have been written. Returns its bloom filters, which the
    /// caller must write next.
    pub fn add_row_group(
        &mut self,
        rows: usize,
        chunks: Vec<Chunk>,
    ) -> Result<Vec<Bytes>, ParquetError> {
        let mut start = self.length;
        let mut end = start + chunks.iter().map(Chunk::page_bytes).sum::<u64>();
        let mut columns = Vec::new();
        let mut indexes = Vec::new();
        let mut bloom_filters = Vec::new();
        let leaves = self.layout.leaves.iter().zip(&mut self.summaries);
        for (mut chunk, (leaf, summary)) in chunks.into_iter().zip(leaves) {
            let mut column = chunk.describe(leaf, start);
            if let Some(filter) = chunk.bloom_filter.take() {
                column = column
                    .set_bloom_filter_offset(Some(end.cast_signed()))
                    .set_bloom_filter_length(Some(i32::try_from(filter.len())?));
                end += filter.len() as u64;
                bloom_filters.push(filter);
            }
            columns.push(column.build()?);
            let bounds = match (chunk.column_index.take(), &chunk.statistics) {
                (Some(index), Some(statistics)) if leaf.options.has_statistics => {
                    file_column_index(leaf, statistics, index)?
                }
                _ => None,
            };
            let offsets = chunk.offset_index(start);
            indexes.push(ChunkIndex { offsets, bounds });
            let value_count = chunk.metadata.num_values().cast_unsigned();
            let statistics = chunk.statistics.as_ref();
            summary.add(leaf, chunk.page_bytes(), value_count, statistics);
            start += chunk.page_bytes();
        }
        let uncompressed_bytes = columns.iter().map(ColumnChunkMetaData::uncompressed_size);
        let row_group = RowGroupMetaData::builder(self.layout.parquet.clone())
            .set_total_byte_size(uncompressed_bytes.sum())
            .set_column_metadata(columns)
            .set_num_rows(rows as i64)
            .set_ordinal(i32::try_from(self.row_groups.len())?)
            .set_file_offset(self.length.cast_signed());
        self.row_groups.push(row_group.build()?);
        self.indexes.push(indexes);
        self.rows += rows as u64;
        self.length = end;
        Ok(bloom_filters)
    }

    pub fn split_offsets(&self) -> Vec<i64> {
        let row_groups = self.row_groups.iter();
        row_groups
            .filter_map(RowGroupMetaData::file_offset)
            .collect()
    }

    pub fn take_metrics(&mut self) -> BTreeMap<i32, FieldMetrics> {
        (self.summaries.drain(..).zip(&self.layout.leaves))
            .filter_map(|(summary, leaf)| Some((leaf.id, summary.into_metrics(leaf)?)))
            .collect()
    }

    /// Returns the rest of the file.
    pub fn encode(self, entries: &[(String, String)]) -> Result<Vec<u8>, ParquetError> {
        let column_count = self.layout.leaves.len();
        let entries = (entries.iter())
            .map(|(key, value)| KeyValue::new(key.clone(), value.clone()))
            .collect();
        let file = FileMetaData::new(
            FORMAT_VERSION,
            self.rows.cast_signed(),
            Some(CREATED_BY.to_owned()),
            Some(entries),
            self.layout.parquet.clone(),
            None,
        );
        let mut metadata = ParquetMetaDataBuilder::new(file).set_row_groups(self.row_groups);
        // Some readers fail on a file in which only some chunks have an offset index.
        if (self.indexes.iter().flatten()).all(|index| index.offsets.is_some()) {
            let mut builder = PageIndexBuilder::try_new(self.indexes.len(), column_count)?;
            for (row_group, indexes) in self.indexes.into_iter().enumerate() {
                for (column, index) in indexes.into_iter().enumerate() {
                    if let Some(offsets) = index.offsets {
                        builder.try_put_offset_index(offsets, row_group, column)?;
                    }
                    if let Some(bounds) = index.bounds {
                        builder.try_put_column_index(bounds, row_group, column)?;
                    }
                }
            }
            metadata = metadata.set_page_index(Some(Arc::new(builder.try_build()?)));
        }
        let mut tail = Tail {
            bytes_to_skip: self.length,
            bytes: Vec::new(),
        };
        let mut tracked = TrackedWrite::new(&mut tail);
        skip(&mut tracked, self.length)?;
        ParquetMetaDataWriter::new_with_tracked(tracked, &metadata.build()).finish()?;
        declare_type_order(&mut tail.bytes, column_count)?;
        Ok(tail.bytes)
    }
}

/// Keeps only what is written after the first bytes.
struct Tail {
    bytes_to_skip: u64,
    bytes: Vec<u8>,
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let skipped = self.bytes_to_skip.min(bytes.len() as u64);
        self.bytes_to_skip -= skipped;
        self.bytes.extend_from_slice(&bytes[skipped as usize..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Advances the position from which the crate computes the offsets of the page index. It has no
/// setter. The zeros are not copied, because a large write bypasses the crate's buffer.
fn skip(writer: &mut impl Write, mut bytes: u64) -> std::io::Result<()> {
    let zeros = vec![0; 64 << 10];
    while bytes > 0 {
        let step = bytes.min(zeros.len() as u64);
        writer.write_all(&zeros[..step as usize])?;
        bytes -= step;
    }
    Ok(())
}

/// Replaces each `IEEE_754_TOTAL_ORDER` in an encoded footer with `TYPE_ORDER`.
///
/// The crate always declares the former for floating-point columns. Older readers then ignore the
/// bounds, or reject the file. The list of column orders is the footer's last field, and both
/// orders take three bytes. This fails, and changes nothing, unless the footer ends that way.
fn declare_type_order(footer: &mut [u8], column_count: usize) -> Result<(), ParquetError> {
    const TYPE_ORDER: [u8; 3] = [0x1c, 0, 0];
    const IEEE_754_TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];
    /// The byte that ends the struct, the footer's length, and the magic bytes.
    const TRAILER_BYTES: usize = 1 + size_of::<u32>() + MAGIC.len();

    let unexpected = || ParquetError::General("the footer has an unexpected layout".to_owned());
    let list_bytes = column_count * TYPE_ORDER.len();
    let start = footer.len().checked_sub(list_bytes + TRAILER_BYTES);
    let (list, trailer) = footer[start.ok_or_else(unexpected)?..].split_at_mut(list_bytes);
    let (orders, _) = list.as_chunks_mut::<3>();
    let is_known = |order: &[u8; 3]| [TYPE_ORDER, IEEE_754_TOTAL_ORDER].contains(order);
    if trailer[0] != 0 || !trailer.ends_with(MAGIC) || !orders.iter().all(is_known) {
        return Err(unexpected());
    }
    orders.fill(TYPE_ORDER);
    Ok(())
}
