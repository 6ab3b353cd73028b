//! Uploads one file while it is being produced.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use object_store::{MultipartUpload, PutPayload};
use tokio_util::task::AbortOnDropHandle;

use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};
use crate::storage::{Store, StoreError, WriteMode};

const MIB: usize = 1 << 20;
/// S3 requires parts of at least this size, and allows 10,000 of them.
const MIN_PART_BYTES: usize = 5 * MIB;
const PARTS_PER_TARGET: u64 = 7_500;
const MAX_PARTS_IN_FLIGHT: usize = 8;

/// A file of one part is sent with one request. Dropping this aborts a multipart upload.
pub struct Upload {
    pub location: Location,
    store: Arc<dyn Store>,
    part_bytes: usize,
    max_parts_in_flight: usize,
    /// The start of the next part.
    buffered: Vec<Bytes>,
    buffered_bytes: usize,
    multipart: Option<Box<dyn MultipartUpload>>,
    in_flight: VecDeque<AbortOnDropHandle<object_store::Result<()>>>,
    /// The number of bytes that have been written.
    pub length: u64,
}

impl Upload {
    pub fn new(
        location: Location,
        store: Arc<dyn Store>,
        target_file_bytes: u64,
        memory_bytes: usize,
    ) -> Self {
        let part_bytes = (target_file_bytes / PARTS_PER_TARGET).min(memory_bytes as u64 / 2);
        let part_bytes = (part_bytes as usize).next_multiple_of(MIB);
        let part_bytes = part_bytes.max(MIN_PART_BYTES);
        let parts_in_memory = memory_bytes / part_bytes;
        Self {
            location,
            store,
            part_bytes,
            max_parts_in_flight: (parts_in_memory.saturating_sub(1)).clamp(1, MAX_PARTS_IN_FLIGHT),
            buffered: Vec::new(),
            buffered_bytes: 0,
            multipart: None,
            in_flight: VecDeque::new(),
            length: 0,
        }
    }

    pub async fn write(&mut self, mut bytes: Bytes) -> Result<(), Error> {
        self.length += bytes.len() as u64;
        while !bytes.is_empty() {
            if self.buffered_bytes == self.part_bytes {
                self.send_part().await?;
            }
            let taken = bytes.len().min(self.part_bytes - self.buffered_bytes);
            self.buffered.push(bytes.split_to(taken));
            self.buffered_bytes += taken;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<(), Error> {
        if self.multipart.is_none() {
            let content = std::mem::take(&mut self.buffered).concat().into();
            let put = self.store.put(&self.location, content, WriteMode::Replace);
            put.await.map_err(|error| self.error(error))?;
            return Ok(());
        }
        self.send_part().await?;
        self.wait_until_in_flight(0).await?;
        if let Some(multipart) = &mut self.multipart {
            let completed = multipart.complete().await;
            completed.map_err(|error| self.error(error.into()))?;
        }
        self.multipart = None;
        Ok(())
    }

    async fn send_part(&mut self) -> Result<(), Error> {
        self.wait_until_in_flight(self.max_parts_in_flight - 1)
            .await?;
        let mut multipart = match self.multipart.take() {
            Some(multipart) => multipart,
            None => {
                let started = self.store.start_upload(&self.location).await;
                started.map_err(|error| self.error(error))?
            }
        };
        let part: PutPayload = self.buffered.drain(..).collect();
        self.buffered_bytes = 0;
        self.in_flight
            .push_back(host::spawn(multipart.put_part(part)));
        self.multipart = Some(multipart);
        Ok(())
    }

    async fn wait_until_in_flight(&mut self, parts: usize) -> Result<(), Error> {
        while self.in_flight.len() > parts
            && let Some(oldest) = self.in_flight.pop_front()
        {
            let sent = oldest.await?;
            sent.map_err(|error| self.error(error.into()))?;
        }
        Ok(())
    }

    fn error(&self, error: StoreError) -> Error {
        let message = format!("Cannot write {}.", self.location);
        Error::new(ErrorKind::WriteFailed, message)
            .with_retryable(matches!(error, StoreError::Other(_)))
            .with_source(error)
            .with_hint(
                "Check that the store has space, and allows writes to the table's data path.",
            )
    }
}

impl Drop for Upload {
    /// A failure to abort is ignored. It leaves parts in the store, but no file.
    fn drop(&mut self) {
        self.in_flight.clear();
        if let Some(mut multipart) = self.multipart.take()
            && tokio::runtime::Handle::try_current().is_ok()
        {
            host::spawn(async move { multipart.abort().await }).detach();
        }
    }
}
