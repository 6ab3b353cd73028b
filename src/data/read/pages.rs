//! Reads the pages of one column chunk, and limits the memory that `parquet` takes for them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use parquet::basic::CompressionCodec;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescPtr;

use super::fetch::{Cursor, Fetched};

/// A page reader keeps a zstd context of about 100 KiB. If more columns than this are read, each
/// page gets a reader of its own, so that only the column that is being decoded has a context.
const MAX_COLUMNS_WITH_CONTEXTS: usize = 64;

pub struct Pages {
    reader: SerializedPageReader<PageSource>,
    source: Arc<PageSource>,
    column: ColumnDescPtr,
    chunk_end: u64,
    rows: usize,
    renews_reader: bool,
}

impl Pages {
    /// `column_count` is the number of chunks that are read together with this one.
    pub fn new(
        fetched: Arc<Fetched>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        column_count: usize,
    ) -> Result<Self, ParquetError> {
        let (start, length) = chunk.byte_range();
        let source = Arc::new(PageSource {
            fetched,
            page_end: AtomicU64::new(start),
        });
        Ok(Self {
            reader: SerializedPageReader::new(source.clone(), chunk, rows, None)?,
            source,
            column: chunk.column_descr_ptr(),
            chunk_end: start + length,
            rows,
            renews_reader: column_count > MAX_COLUMNS_WITH_CONTEXTS
                && chunk.compression_codec() == CompressionCodec::ZSTD,
        })
    }

    /// Replaces the reader with one for the remaining pages, which has no context yet.
    fn renew_reader(&mut self) -> Result<(), ParquetError> {
        let start = self.source.page_end.load(Ordering::Relaxed);
        let rest = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression_codec(CompressionCodec::ZSTD)
            .set_data_page_offset(start.cast_signed())
            .set_total_compressed_size((self.chunk_end - start).cast_signed())
            .build()?;
        self.reader = SerializedPageReader::new(self.source.clone(), &rest, self.rows, None)?;
        Ok(())
    }
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>, ParquetError> {
        let Some(page) = self.reader.get_next_page()? else {
            return Ok(None);
        };
        // `parquet` fills a buffer for as many values as the header claims, and no checksum covers
        // the header. Even a boolean takes one bit.
        if page.is_dictionary_page() && page.num_values() as usize > page.buffer().len() * 8 {
            let problem = "a dictionary page is too short for its number of values";
            return Err(ParquetError::General(problem.to_owned()));
        }
        if self.renews_reader {
            self.renew_reader()?;
        }
        Ok(Some(page))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>, ParquetError> {
        self.reader.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<(), ParquetError> {
        self.reader.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// Notes where the latest page ends, which a page reader does not tell. That reader streams each
/// header, and then asks for exactly the page's body.
struct PageSource {
    fetched: Arc<Fetched>,
    page_end: AtomicU64,
}

impl Length for PageSource {
    fn len(&self) -> u64 {
        self.fetched.len()
    }
}

impl ChunkReader for PageSource {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        self.fetched.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        (self.page_end).store(start + length as u64, Ordering::Relaxed);
        self.fetched.get_bytes(start, length)
    }
}
