//! Encodes the columns of one row group in parallel.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;
use bytes::Bytes;
use futures::future::try_join_all;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use tokio::sync::Semaphore;

use super::arrays::{Values, branch_of};
use super::dictionary::Extent;
use super::errors::{encoding_error, internal_error};
use super::footer::{Chunk, rows_of_pages};
use super::layout::{Layout, Leaf};
use super::options::WriteOptions;
use super::page_store::{RowGroupPages, StoredPage, lock};
use super::properties::{self, Limits};
use crate::common::Error;
use crate::data::resources::compute;

/// A further thread is only used for at least this many values.
const MIN_VALUES_PER_THREAD: usize = 16_384;
/// An upper bound for what closing a column chunk adds in page headers and compression frames.
const CLOSING_BYTES: usize = 256;

/// What all row groups of one writer have in common.
pub struct Encoding {
    pub options: Arc<WriteOptions>,
    pub layout: Arc<Layout>,
    pub threads: usize,
    /// The memory for finished pages. Each permit represents one byte.
    pub page_memory: Arc<Semaphore>,
}

pub struct EncodedRowGroup {
    pub rows: usize,
    /// The size that it will have in the file.
    pub size_bytes: u64,
    pub chunks: Vec<Chunk>,
    /// The pages of all chunks, in the order of the file.
    pub pages: Vec<StoredPage>,
}

pub struct RowGroupEncoder {
    encoding: Arc<Encoding>,
    columns: Vec<ColumnEncoder>,
    bloom_filter_bytes: usize,
    pub rows: usize,
}

impl RowGroupEncoder {
    /// Chooses the encodings from `batches`, but does not write them.
    pub async fn start(
        encoding: Arc<Encoding>,
        batches: Vec<RecordBatch>,
        extent: Extent,
        limits: Limits,
    ) -> Result<Self, Error> {
        compute(move || {
            let layout = &encoding.layout;
            let settings = properties::choose(&encoding.options, layout, &batches, extent, limits)?;
            let memory = encoding.page_memory.clone();
            let pages = RowGroupPages::new(layout.leaves.len(), memory, settings.compressor);
            let writers = column_writers(layout, settings.properties, pages.clone());
            let columns = (writers.map_err(encoding_error)?.into_iter().enumerate())
                .map(|(index, writer)| ColumnEncoder {
                    index,
                    writer,
                    pages: pages.clone(),
                    page_rows: settings.page_rows,
                    rows: 0,
                    unfinished_level_bits: 0,
                })
                .collect();
            Ok(Self {
                encoding,
                columns,
                bloom_filter_bytes: settings.bloom_filter_bytes,
                rows: 0,
            })
        })
        .await
    }

    pub async fn write(mut self, batches: Vec<RecordBatch>) -> Result<Self, Error> {
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let threads = self.threads_for(rows);
        let layout = self.encoding.layout.clone();
        self.columns = in_parallel(self.columns, threads, move |mut column| {
            for batch in &batches {
                column.write(batch, &layout.leaves[column.index])?;
            }
            Ok(column)
        })
        .await?;
        self.rows += rows;
        Ok(self)
    }

    fn threads_for(&self, rows: usize) -> usize {
        let useful = rows * self.columns.len() / MIN_VALUES_PER_THREAD;
        useful.min(self.encoding.threads).max(1)
    }

    /// Estimates the size that the row group would have if it were closed. Each column's unfinished
    /// page is taken to compress as well as its finished ones.
    pub fn estimated_bytes(&self) -> u64 {
        let estimate = |column: &ColumnEncoder| {
            let finished = column.pages.chunk(column.index).totals;
            let total = column.writer.get_estimated_total_bytes();
            let unfinished = total.saturating_sub(finished.received_bytes);
            let compressed = (unfinished * finished.compressed_bytes)
                .checked_div(finished.uncompressed_bytes)
                .unwrap_or(unfinished);
            (finished.compressed_bytes + compressed) as u64
        };
        self.columns.iter().map(estimate).sum()
    }

    /// Returns the size that the row group would have if nothing unfinished could be compressed.
    pub fn max_bytes(&self) -> u64 {
        let bound = |column: &ColumnEncoder| {
            let finished = column.pages.chunk(column.index).totals;
            let total = column.writer.get_estimated_total_bytes();
            total.saturating_sub(finished.received_bytes)
                + finished.compressed_bytes
                + column.unfinished_level_bits / 8
                + CLOSING_BYTES
        };
        (self.columns.iter().map(bound).sum::<usize>() + self.bloom_filter_bytes) as u64
    }

    pub async fn close(self) -> Result<EncodedRowGroup, Error> {
        let rows = self.rows;
        let threads = self.threads_for(rows);
        let compression = self.encoding.options.compression;
        let close = move |column: ColumnEncoder| column.close(rows, compression);
        let mut closed = in_parallel(self.columns, threads, close).await?;
        closed.sort_by_key(|column| column.index);
        let mut row_group = EncodedRowGroup {
            rows,
            size_bytes: 0,
            chunks: Vec::new(),
            pages: Vec::new(),
        };
        for column in closed {
            let bloom_filter_bytes = column.chunk.bloom_filter.as_ref().map_or(0, Bytes::len);
            row_group.size_bytes += column.chunk.page_bytes() + bloom_filter_bytes as u64;
            row_group.chunks.push(column.chunk);
            row_group.pages.extend(column.pages);
        }
        Ok(row_group)
    }
}

fn column_writers(
    layout: &Layout,
    properties: WriterProperties,
    pages: RowGroupPages,
) -> Result<Vec<ArrowColumnWriter>, ParquetError> {
    // The factory takes the columns from the file writer, and only their types from this schema.
    let field = |leaf: &Leaf| arrow_schema::Field::new("leaf", leaf.data_type.clone(), true);
    let schema = arrow_schema::Schema::new(layout.leaves.iter().map(field).collect::<Vec<_>>());
    let root = layout.parquet.root_schema_ptr();
    let file = SerializedFileWriter::new(std::io::sink(), root, Arc::new(properties))?;
    ArrowRowGroupWriterFactory::try_new(&file, Arc::new(schema))?
        .with_page_store_factory(Arc::new(pages))
        .create_column_writers(0)
}

/// Applies `work` to each column, and returns the results in no particular order. The largest
/// columns are started first, so that the threads finish at about the same time.
async fn in_parallel<T: Send + 'static>(
    mut columns: Vec<ColumnEncoder>,
    threads: usize,
    work: impl Fn(ColumnEncoder) -> Result<T, Error> + Send + Sync + 'static,
) -> Result<Vec<T>, Error> {
    columns.sort_by_key(|column| Reverse(column.writer.get_estimated_total_bytes()));
    let threads = threads.min(columns.len());
    let waiting = Arc::new(Mutex::new(columns.into_iter()));
    let work = Arc::new(work);
    let mut workers = Vec::new();
    for _ in 0..threads {
        let waiting = waiting.clone();
        let work = work.clone();
        workers.push(compute(move || {
            let next_column = || lock(&waiting).next();
            (std::iter::from_fn(next_column).map(&*work)).collect::<Result<Vec<T>, Error>>()
        }));
    }
    Ok(try_join_all(workers).await?.into_iter().flatten().collect())
}

struct ColumnEncoder {
    index: usize,
    writer: ArrowColumnWriter,
    pages: RowGroupPages,
    page_rows: usize,
    rows: usize,
    /// An upper bound for the levels of the unfinished page, which the crate's estimate omits.
    unfinished_level_bits: usize,
}

struct ClosedColumn {
    index: usize,
    chunk: Chunk,
    pages: Vec<StoredPage>,
}

impl ColumnEncoder {
    fn finished_values(&self) -> usize {
        self.pages.chunk(self.index).totals.value_count
    }

    /// The crate checks a page's row limit only after it has added a whole slice, so this ends a
    /// slice wherever a page reaches that limit.
    fn write(&mut self, batch: &RecordBatch, leaf: &Leaf) -> Result<(), Error> {
        let bits = |max_level: i16| (i16::BITS - max_level.leading_zeros()) as usize;
        let level_bits = bits(leaf.column.max_def_level()) + bits(leaf.column.max_rep_level());
        let mut start = 0;
        while start < batch.num_rows() {
            let finished_values = self.finished_values();
            let page_start = if leaf.is_repeated() {
                0
            } else {
                finished_values
            };
            let rows_in_page = self.rows.saturating_sub(page_start) % self.page_rows;
            let rows = (self.page_rows - rows_in_page).min(batch.num_rows() - start);
            // The batch is reduced first, so that the other columns need not be sliced.
            let branch = branch_of(batch, leaf).map_err(encoding_error)?;
            let branch = branch.slice(start, rows);
            for levels in compute_leaves(&leaf.branch, &branch).map_err(encoding_error)? {
                self.writer.write(&levels).map_err(encoding_error)?;
            }
            if self.finished_values() != finished_values {
                self.unfinished_level_bits = 0;
            }
            self.rows += rows;
            start += rows;
        }
        let values = Values::at(batch, &leaf.path);
        if leaf.is_repeated() {
            self.unfinished_level_bits += values.level_count * level_bits;
        } else {
            let unfinished_rows = self.rows.saturating_sub(self.finished_values());
            self.unfinished_level_bits = unfinished_rows * level_bits;
        }
        values.check_decimal_width(leaf)
    }

    fn close(self, rows: usize, compression: Compression) -> Result<ClosedColumn, Error> {
        let mut closed = self.writer.close().map_err(encoding_error)?;
        let closed = closed.close_mut();
        let stored = std::mem::take(&mut *self.pages.chunk(self.index));
        if closed.rows_written != rows as u64
            || closed.metadata.num_values() != stored.totals.value_count as i64
            || closed.bytes_written != stored.totals.received_bytes as u64
        {
            return Err(internal_error(
                "The pages of a column do not hold the rows that were written.",
            ));
        }
        // The dictionary is finished after the pages that use it, but must precede them.
        let mut pages = stored.pages;
        pages.sort_by_key(|page| !page.header.is_dictionary());
        let mut bloom_filter = None;
        if let Some(filter) = &closed.bloom_filter {
            let mut bytes = Vec::new();
            filter.write(&mut bytes).map_err(encoding_error)?;
            bloom_filter = Some(bytes.into());
        }
        let offset_index = closed.offset_index.as_ref();
        let metadata = closed.metadata.clone().into_builder();
        let metadata = metadata.set_compression(compression).build();
        let chunk = Chunk {
            metadata: metadata.map_err(encoding_error)?,
            statistics: closed.metadata.statistics().cloned(),
            headers: pages.iter().map(|page| page.header).collect(),
            page_rows: offset_index.and_then(|index| rows_of_pages(index, rows)),
            column_index: closed.column_index.take(),
            bloom_filter,
        };
        Ok(ClosedColumn {
            index: self.index,
            chunk,
            pages,
        })
    }
}
