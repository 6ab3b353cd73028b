//! Copies files from the stores of one Catalog to those of another. It uses a server-side copy if
//! both files are on the same server, and otherwise streams the content in bounded memory.

mod exact;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use object_store::{GetOptions, GetResult, GetResultPayload, WriteMultipart};

pub use self::exact::can_copy;
use super::memory::MemoryBudget;
use super::parts::{MIB, PART_BYTES, parts};
use super::uploads::AbortOnDrop;
use super::{Store, StoreError, Stores, WriteMode, object_path};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// A streamed copy holds one part that is being downloaded, and two that are being uploaded.
const PARTS_IN_FLIGHT: u64 = 3;
/// The share of the process's buffers that all concurrent copies of one [`Transfer`] may use.
const MEMORY_PERCENT: u64 = 40;
const MAX_MEMORY_BYTES: u64 = 384 * MIB;

pub struct Transfer<'a> {
    source_stores: &'a Stores,
    target_stores: &'a Stores,
    memory: MemoryBudget,
    /// This is set once a server-side copy has been denied, which usually means that the target's
    /// credentials cannot read the source. Later copies then do not attempt one.
    must_stream: AtomicBool,
}

/// Returns the error for a failure to write the target of a copy.
pub fn copy_error(file: &Location, error: &StoreError) -> Error {
    Error::new(ErrorKind::WriteFailed, format!("Cannot write {file}."))
        .with_source(error.clone())
        .with_hint("Fix the cause, and run the task again.")
}

/// Reads a range of a file. Fails unless the whole file has `expected_size` bytes, which is the
/// size that the table's metadata records.
pub async fn read_range(
    store: &dyn Store,
    file: &Location,
    range: Range<u64>,
    expected_size: u64,
) -> Result<Bytes, Error> {
    let read = async {
        let object = get_range(store, file, range, expected_size).await?;
        Ok::<_, StoreError>(object.bytes().await?)
    };
    read.await.map_err(|error| error.to_read_error(file))
}

/// Opens a file on a local disk, and checks its size as [`read_range`] does. Returns `None` if the
/// file must be downloaded.
pub async fn open_in_place(
    store: &dyn Store,
    file: &Location,
    expected_size: u64,
) -> Result<Option<std::fs::File>, Error> {
    if file.store_id().is_cloud() {
        return Ok(None);
    }
    let object = get_range(store, file, 0..1, expected_size).await;
    match object.map_err(|error| error.to_read_error(file))?.payload {
        GetResultPayload::File(opened, _) => Ok(Some(opened)),
        GetResultPayload::Stream(_) => Ok(None),
    }
}

async fn get_range(
    store: &dyn Store,
    file: &Location,
    range: Range<u64>,
    expected_size: u64,
) -> Result<GetResult, StoreError> {
    // The whole file is requested without a range, because an empty range is invalid.
    let is_whole_file = range == (0..expected_size);
    let range = if is_whole_file { None } else { Some(range) };
    let options = GetOptions::new().with_range(range);
    let object = store
        .objects()
        .get_opts(&object_path(file)?, options)
        .await?;
    if object.meta.size != expected_size {
        return Err(StoreError::Other(format!(
            "it has {} bytes, but the table records {expected_size}",
            object.meta.size
        )));
    }
    Ok(object)
}

/// Fails unless the file has `expected_size` bytes. It reads the first byte to find out.
///
/// A server-side copy in parts needs this check first. It would truncate a longer source to the
/// expected size, and the result would look like a complete copy.
async fn check_size(store: &dyn Store, file: &Location, expected_size: u64) -> Result<(), Error> {
    read_range(store, file, 0..1, expected_size).await?;
    Ok(())
}

fn are_on_same_server(source_store: &dyn Store, target_store: &dyn Store) -> bool {
    source_store.server().is_some() && source_store.server() == target_store.server()
}

/// Returns the size of the largest part of a file of `size` bytes.
fn largest_part_bytes(size: u64) -> u64 {
    parts(size, PART_BYTES).next().map_or(0, |first| first.end)
}

impl<'a> Transfer<'a> {
    pub fn new(source_stores: &'a Stores, target_stores: &'a Stores) -> Self {
        Self {
            source_stores,
            target_stores,
            memory: MemoryBudget::new(MEMORY_PERCENT, MAX_MEMORY_BYTES),
            must_stream: AtomicBool::new(false),
        }
    }

    /// Waits until there is enough memory to stream `size` bytes, and reserves it until the result
    /// is dropped.
    async fn reserve_memory(&self, size: u64) -> impl Send {
        let bytes = size.min(largest_part_bytes(size) * PARTS_IN_FLIGHT);
        self.memory.reserve(bytes).await
    }

    /// Copies `source`, which is expected to have `size` bytes, and replaces `target` if it exists.
    /// The target appears atomically.
    pub async fn copy(&self, source: &Location, target: &Location, size: u64) -> Result<(), Error> {
        let source_store = self.source_stores.store_for(source).await?;
        let target_store = self.target_stores.store_for(target).await?;
        if are_on_same_server(&*source_store, &*target_store)
            && !self.must_stream.load(Ordering::Relaxed)
        {
            if size > PART_BYTES {
                check_size(&*source_store, source, size).await?;
            }
            // Any error falls back to streaming, which either succeeds or shows whether the source
            // or the target is at fault.
            match target_store.copy_on_server(source, target, size).await {
                Ok(()) => return Ok(()),
                Err(StoreError::Denied(_)) => self.must_stream.store(true, Ordering::Relaxed),
                Err(_) => {}
            }
        }
        self.stream(&*source_store, &*target_store, source, target, size)
            .await
    }

    /// Downloads `source` and uploads it as `target`, one part at a time.
    async fn stream(
        &self,
        source_store: &dyn Store,
        target_store: &dyn Store,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), Error> {
        let _memory = self.reserve_memory(size).await;
        let target_error = |error: StoreError| copy_error(target, &error);
        let upload_error = |error: object_store::Error| target_error(error.into());
        if size <= PART_BYTES {
            let content = read_range(source_store, source, 0..size, size).await?;
            target_store
                .put(target, content, WriteMode::Replace)
                .await
                .map_err(target_error)?;
            return Ok(());
        }
        let part_bytes = largest_part_bytes(size) as usize;
        let upload = target_store
            .start_upload(target)
            .await
            .map_err(target_error)?;
        let mut upload = WriteMultipart::new_with_chunk_size(AbortOnDrop::wrap(upload), part_bytes);
        let upload_parts = async {
            for range in parts(size, PART_BYTES) {
                let content = read_range(source_store, source, range, size).await?;
                upload
                    .wait_for_capacity(PARTS_IN_FLIGHT as usize - 1)
                    .await
                    .map_err(upload_error)?;
                upload.put(content);
            }
            upload.wait_for_capacity(0).await.map_err(upload_error)
        };
        if let Err(error) = upload_parts.await {
            _ = upload.abort().await;
            return Err(error);
        }
        upload.finish().await.map_err(upload_error)?;
        Ok(())
    }

    /// Downloads both files and compares their content. Fails unless both have `size` bytes.
    pub async fn are_equal(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, Error> {
        let source_store = self.source_stores.store_for(source).await?;
        let target_store = self.target_stores.store_for(target).await?;
        let _memory = self.reserve_memory(size.saturating_mul(2)).await;
        for range in parts(size, PART_BYTES) {
            let (original, copy) = tokio::try_join!(
                read_range(&*source_store, source, range.clone(), size),
                read_range(&*target_store, target, range, size)
            )?;
            if original != copy {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
