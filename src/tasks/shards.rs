//! What the tasks with shards have in common: their stored records, and the division of work.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::context::ReadContext;
use crate::catalog::Connection;
use crate::common::{Error, ErrorKind, digest, host};
use crate::state::shards::{ShardFolder, is_added_receipt_of, is_file_of};
use crate::storage::record::{self, RecordFormat};
use crate::storage::{Entry, Stores};

/// The cost of a file's requests, expressed in bytes. It makes empty files spread evenly too.
pub const FILE_OVERHEAD_BYTES: u64 = 64 << 10;
/// The age at which another run's shard records count as abandoned, and are deleted.
const ABANDONED_AFTER: Duration = Duration::from_hours(7 * 24);
const CONCURRENT_RECORDS: usize = 16;

/// Each shard's total weight and its index, with the lightest shard on top.
pub struct ShardLoads(BinaryHeap<Reverse<(u64, usize)>>);

impl ShardLoads {
    pub fn new(shards: usize) -> Self {
        Self((0..shards).map(|shard| Reverse((0, shard))).collect())
    }

    /// Gives a piece of work to the shard that has the least so far, and returns that shard.
    pub fn add_to_lightest(&mut self, weight: u64) -> usize {
        let Reverse((load, shard)) = self.0.pop().unwrap_or_default();
        self.0.push(Reverse((load.saturating_add(weight), shard)));
        shard
    }
}

#[derive(Serialize, Deserialize)]
struct Claim {
    /// A random id, by which a pod recognises its own claim.
    id: Uuid,
}

impl RecordFormat for Claim {
    const NAME: &str = "claim of a sharded run";
}

/// Stores one run's records in a state location.
///
/// Plans and their lists are named by their digests, and a Job receives the plan's digest from the
/// operator. Someone who can write to the state location therefore cannot alter a list, and so make
/// a shard read other files with the run's credentials.
pub struct ShardStore<'a> {
    stores: &'a Stores,
    folder: ShardFolder,
    run_id: &'a str,
}

impl<'a> ShardStore<'a> {
    pub fn new(stores: &'a Stores, folder: ShardFolder, context: &'a ReadContext) -> Self {
        Self {
            stores,
            folder,
            run_id: &context.ledger.id,
        }
    }

    /// Writes a plan or a list, and returns its digest.
    pub async fn write(&self, content: &impl RecordFormat) -> Result<String, Error> {
        self.write_bytes(&record::encode(content)?).await
    }

    pub async fn write_bytes(&self, content: &[u8]) -> Result<String, Error> {
        let digest = digest::sha256(content);
        let file = self.folder.file(self.run_id, &digest);
        self.stores.write(&file, content).await?;
        Ok(digest)
    }

    /// Reads a plan or a list. Fails if its content does not match `digest`.
    pub async fn read<T: RecordFormat>(&self, digest: &str) -> Result<T, Error> {
        let json = self.read_bytes::<T>(digest).await?;
        record::decode(&json).ok_or_else(|| self.damaged::<T>(digest))
    }

    /// Reads a file by its digest. `T` only gives the error its wording.
    pub async fn read_bytes<T: RecordFormat>(&self, digest: &str) -> Result<Bytes, Error> {
        let file = self.folder.file(self.run_id, digest);
        let content = self.stores.read(&file).await?;
        if digest::sha256(&content) != digest {
            return Err(self.damaged::<T>(digest));
        }
        Ok(content)
    }

    fn damaged<T: RecordFormat>(&self, digest: &str) -> Error {
        record::undecodable_record_error::<T>(&self.folder.file(self.run_id, digest))
    }

    /// Writes the shard's only receipt.
    pub async fn write_receipt(
        &self,
        shard: usize,
        receipt: &impl RecordFormat,
    ) -> Result<(), Error> {
        let file = self.folder.receipt(self.run_id, shard);
        self.stores.write_record(&file, receipt).await
    }

    pub async fn read_receipt<T: RecordFormat>(&self, shard: usize) -> Result<Option<T>, Error> {
        let file = self.folder.receipt(self.run_id, shard);
        self.stores.read_record(&file).await
    }

    /// Writes one more receipt of the shard, under a name of its own.
    pub async fn add_receipt(
        &self,
        shard: usize,
        receipt: &impl RecordFormat,
    ) -> Result<(), Error> {
        let id = host::unique_id();
        let file = self.folder.added_receipt(self.run_id, shard, id);
        self.stores.write_record(&file, receipt).await
    }

    /// Returns the receipts that any pod of the shard has added, in the order of their names.
    pub async fn read_added_receipts<T: RecordFormat>(
        &self,
        shard: usize,
    ) -> Result<Vec<T>, Error> {
        let folder = self.folder.location();
        let mut files = self.stores.children(folder).await?;
        files.retain(|file| is_added_receipt_of(&file.key, self.run_id, shard));
        files.sort_by(|first, second| first.key.cmp(&second.key));
        let read = |file: Entry| async move {
            let location = folder.join(&file.key);
            self.stores.read_record::<T>(&location).await
        };
        let receipts: Vec<Option<T>> = stream::iter(files)
            .map(read)
            .buffered(CONCURRENT_RECORDS)
            .try_collect()
            .await?;
        Ok(receipts.into_iter().flatten().collect())
    }

    /// Deletes the plan with this digest. Of all pods that call this, at most one succeeds.
    ///
    /// The claim excludes other pods until the plan is deleted. A pod that obtains the claim after
    /// [`delete_records`](Self::delete_records) has removed it fails to read the plan.
    pub async fn consume<T: RecordFormat>(&self, digest: &str) -> Result<(), Error> {
        let claim = record::encode(&Claim {
            id: host::unique_id(),
        })?;
        let file = self.folder.claim(self.run_id);
        if !self.stores.write_if_absent(&file, claim).await? {
            let message = "Another pod has started to finish this run, so this one did nothing.";
            return Err(Error::new(ErrorKind::WorkerFailed, message).with_hint("Run again."));
        }
        self.read_bytes::<T>(digest).await?;
        let plan = self.folder.file(self.run_id, digest);
        self.stores.delete_own_file(&plan).await
    }

    /// Deletes this run's records, and those that other runs have abandoned. A failure is logged.
    pub async fn delete_records(&self, connection: &Connection) {
        if let Err(error) = self.try_to_delete_records().await {
            let error = error.with_context("The shards' records were not deleted.");
            tracing::warn!("{}", connection.to_failure(&error).message);
        }
    }

    async fn try_to_delete_records(&self) -> Result<(), Error> {
        let stores = self.stores;
        let folder = self.folder.location();
        let cutoff_micros = DateTime::<Utc>::from(host::now() - ABANDONED_AFTER).timestamp_micros();
        let mut files = stores.children_with_stats(folder).await?;
        files.retain(|file| {
            let is_abandoned = file
                .stat
                .is_some_and(|stat| stat.modified_micros < cutoff_micros);
            is_abandoned || is_file_of(&file.key, self.run_id)
        });
        let delete =
            |file: Entry| async move { stores.delete_own_file(&folder.join(&file.key)).await };
        stream::iter(files)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_RECORDS, delete)
            .await
    }
}
