//! Holds the finished pages of a row group until it is uploaded: in memory as far as the budget
//! allows, and otherwise in scratch space.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::column::page_store::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::ParquetError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::compression::PageCompressor;
use super::errors::{encoding_error, internal_error};
use super::page_header::{PageHeader, page_with_checksum};
use crate::common::Error;
use crate::storage::spool::scratch_error;

/// A page with its header.
#[derive(Debug)]
pub struct StoredPage {
    pub header: PageHeader,
    content: Content,
}

#[derive(Debug)]
enum Content {
    Memory(Bytes),
    Scratch { file: Arc<File>, offset: u64 },
}

impl StoredPage {
    /// Returns the page's bytes. This blocks if they are in scratch space.
    pub fn load(self) -> Result<Bytes, Error> {
        match self.content {
            Content::Memory(bytes) => Ok(bytes),
            Content::Scratch { file, offset } => {
                let mut bytes = vec![0; self.header.stored_bytes()];
                file.read_exact_at(&mut bytes, offset)
                    .map_err(scratch_error)?;
                Ok(bytes.into())
            }
        }
    }
}

/// Returns a page's memory to the budget once the upload has dropped the page.
struct ReservedPage {
    bytes: Vec<u8>,
    _reservation: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for ReservedPage {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The pages of one column chunk, in the order in which they were finished.
#[derive(Debug, Default)]
pub struct ChunkPages {
    pub pages: Vec<StoredPage>,
    pub totals: PageTotals,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PageTotals {
    /// The size in which the `parquet` crate wrote the pages. All sizes include its headers.
    pub received_bytes: usize,
    pub compressed_bytes: usize,
    pub uncompressed_bytes: usize,
    /// The values and nulls in the data pages.
    pub value_count: usize,
}

/// The pages of all columns of one row group.
#[derive(Clone, Debug)]
pub struct RowGroupPages(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Each permit represents one byte.
    memory: Arc<Semaphore>,
    compressor: Option<PageCompressor>,
    scratch: Mutex<Scratch>,
    chunks: Vec<Mutex<ChunkPages>>,
}

/// The file is created when the first page needs it, and vanishes with the last page.
#[derive(Debug, Default)]
struct Scratch {
    file: Option<Arc<File>>,
    length: u64,
}

impl RowGroupPages {
    /// If there is a compressor, the crate must be told to leave the pages uncompressed.
    pub fn new(
        column_count: usize,
        memory: Arc<Semaphore>,
        compressor: Option<PageCompressor>,
    ) -> Self {
        Self(Arc::new(Shared {
            memory,
            compressor,
            scratch: Mutex::default(),
            chunks: (0..column_count).map(|_| Mutex::default()).collect(),
        }))
    }

    pub fn chunk(&self, column: usize) -> MutexGuard<'_, ChunkPages> {
        lock(&self.0.chunks[column])
    }

    /// Copies the page, which also frees the spare capacity of the crate's buffers.
    fn add(&self, column: usize, header: &[u8], body: &[u8]) -> Result<(), Error> {
        let unexpected = || internal_error("The Parquet encoder produced an unexpected page.");
        let received_bytes = header.len() + body.len();
        let compressed = match &self.0.compressor {
            Some(compressor) => Some(compressor.compress(body).map_err(encoding_error)?),
            None => None,
        };
        let body = compressed.as_deref().unwrap_or(body);
        let bytes = page_with_checksum(header, body).ok_or_else(unexpected)?;
        let parsed = PageHeader::parse(&bytes)
            .filter(|parsed| parsed.stored_bytes() == bytes.len())
            .ok_or_else(unexpected)?;
        let content = self.keep(bytes).map_err(scratch_error)?;
        let mut chunk = self.chunk(column);
        chunk.totals.received_bytes += received_bytes;
        chunk.totals.compressed_bytes += header.len() + body.len();
        chunk.totals.uncompressed_bytes += header.len() + parsed.uncompressed_bytes;
        if !parsed.is_dictionary() {
            chunk.totals.value_count += parsed.value_count;
        }
        chunk.pages.push(StoredPage {
            header: parsed,
            content,
        });
        Ok(())
    }

    fn keep(&self, bytes: Vec<u8>) -> std::io::Result<Content> {
        if let Ok(permits) = u32::try_from(bytes.len())
            && let Ok(reservation) = self.0.memory.clone().try_acquire_many_owned(permits)
        {
            return Ok(Content::Memory(Bytes::from_owner(ReservedPage {
                bytes,
                _reservation: reservation,
            })));
        }
        let mut scratch = lock(&self.0.scratch);
        let file = match scratch.file.clone() {
            Some(file) => file,
            None => Arc::new(tempfile::tempfile()?),
        };
        let offset = scratch.length;
        scratch.file = Some(file.clone());
        scratch.length += bytes.len() as u64;
        drop(scratch);
        file.write_all_at(&bytes, offset)?;
        Ok(Content::Scratch { file, offset })
    }
}

/// A thread that panics fails the whole row group, so poisoning adds no information.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl PageStoreFactory for RowGroupPages {
    fn create(&self, args: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>, ParquetError> {
        Ok(Box::new(PageReceiver {
            pages: self.clone(),
            column: args.column_index(),
            header: None,
        }))
    }
}

/// Receives a header and then a body for each page of one column.
struct PageReceiver {
    pages: RowGroupPages,
    column: usize,
    header: Option<Bytes>,
}

impl PageStore for PageReceiver {
    /// The key means nothing, because the crate never takes a page back.
    fn put(&mut self, value: Bytes) -> Result<PageKey, ParquetError> {
        match self.header.take() {
            None => self.header = Some(value),
            Some(header) => (self.pages.add(self.column, &header, &value))
                .map_err(|error| ParquetError::External(Box::new(error)))?,
        }
        Ok(PageKey::new(0))
    }

    fn take(&mut self, _key: PageKey) -> Result<Bytes, ParquetError> {
        let problem = "the pages can only be read through RowGroupPages";
        Err(ParquetError::General(problem.to_owned()))
    }
}
