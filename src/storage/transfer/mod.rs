//! Copies files between two sets of stores: on the server where both ends share one, and otherwise in bounded memory.

mod exact;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use object_store::{GetOptions, WriteMultipart};
use tokio::sync::Semaphore;

pub use self::exact::can_copy;
use super::parts::{MIB, PART_BYTES, parts};
use super::{Put, Store, StoreError, Stores, object_path};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// One being read, and two being written.
const PARTS_IN_FLIGHT: u64 = 3;
const MEMORY_MIB: u64 = 96;

pub struct Transfer<'a> {
    from: &'a Stores,
    to: &'a Stores,
    memory: Semaphore,
    /// Set once the target's credentials have been denied the source.
    must_stream: AtomicBool,
}

pub fn copy_failure(file: &Location, error: &StoreError) -> Error {
    Error::new(
        ErrorKind::WriteFailed,
        format!("Cannot write {file}: {error}. Mend that, and run again."),
    )
}

/// Refuses a file that does not have the `size` which the table records.
pub async fn read_part(
    store: &dyn Store,
    file: &Location,
    part: Range<u64>,
    size: u64,
) -> Result<Bytes, Error> {
    let read = async {
        let options = GetOptions::new().with_range((part != (0..size)).then_some(part));
        let object = store
            .objects()
            .get_opts(&object_path(file)?, options)
            .await?;
        if object.meta.size != size {
            return Err(StoreError::Other(format!(
                "it has {} bytes where the table records {size}",
                object.meta.size
            )));
        }
        Ok(object.bytes().await?)
    };
    read.await.map_err(|error| error.reading(file))
}

impl<'a> Transfer<'a> {
    pub fn new(from: &'a Stores, to: &'a Stores) -> Self {
        Self {
            from,
            to,
            memory: Semaphore::new(MEMORY_MIB as usize),
            must_stream: AtomicBool::new(false),
        }
    }

    async fn reserve(&self, size: u64) -> impl Send {
        let part = parts(size, PART_BYTES).next().map_or(0, |part| part.end);
        self.memory
            .acquire_many(
                size.min(part * PARTS_IN_FLIGHT)
                    .div_ceil(MIB)
                    .min(MEMORY_MIB) as u32,
            )
            .await
    }

    /// The target appears whole or not at all.
    pub async fn copy(&self, source: &Location, target: &Location, size: u64) -> Result<(), Error> {
        let (from, to) = (
            self.from.holding(source).await?,
            self.to.holding(target).await?,
        );
        if from.server().is_some()
            && from.server() == to.server()
            && !self.must_stream.load(Ordering::Relaxed)
        {
            // A copy in parts would cut a longer source to the recorded size, and it would then pass for whole.
            if size > PART_BYTES {
                read_part(from.as_ref(), source, 0..1, size).await?;
            }
            // After any error, streaming either works or says on which side the cause lies.
            match to.copy_on_server(source, target, size).await {
                Ok(()) => return Ok(()),
                Err(StoreError::Denied(_)) => self.must_stream.store(true, Ordering::Relaxed),
                Err(_) => {}
            }
        }
        self.stream(from.as_ref(), to.as_ref(), source, target, size)
            .await
    }

    /// Downloads `source` and uploads it as `target`, a part at a time.
    async fn stream(
        &self,
        from: &dyn Store,
        to: &dyn Store,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), Error> {
        let _memory = self.reserve(size).await;
        let failed = |error: StoreError| copy_failure(target, &error);
        let unwritten = |error: object_store::Error| failed(error.into());
        if size <= PART_BYTES {
            let content = read_part(from, source, 0..size, size).await?;
            return to
                .put(target, content, Put::Replace)
                .await
                .map(drop)
                .map_err(failed);
        }
        let part_bytes = parts(size, PART_BYTES)
            .next()
            .map_or(0, |part| part.end as usize);
        let upload = to.start_upload(target).await.map_err(failed)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, part_bytes);
        let streamed = async {
            for part in parts(size, PART_BYTES) {
                let content = read_part(from, source, part, size).await?;
                upload
                    .wait_for_capacity(PARTS_IN_FLIGHT as usize - 1)
                    .await
                    .map_err(unwritten)?;
                upload.put(content);
            }
            upload.wait_for_capacity(0).await.map_err(unwritten)
        };
        if let Err(failure) = streamed.await {
            _ = upload.abort().await;
            return Err(failure);
        }
        upload.finish().await.map(drop).map_err(unwritten)
    }

    /// Reads both files, which must have this size.
    pub async fn are_equal(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, Error> {
        let (from, to) = (
            self.from.holding(source).await?,
            self.to.holding(target).await?,
        );
        let _memory = self.reserve(size.saturating_mul(2)).await;
        for part in parts(size, PART_BYTES) {
            let (original, copy) = tokio::try_join!(
                read_part(from.as_ref(), source, part.clone(), size),
                read_part(to.as_ref(), target, part, size)
            )?;
            if original != copy {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
