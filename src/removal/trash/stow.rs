//! Copies files into the trash. Deleting the originals is the caller's.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future;
use tokio::sync::Semaphore;

use super::{Batch, Origin, Record};
use crate::api::Failure;
use crate::api::location::Location;
use crate::catalog::Home;
use crate::host;
use crate::storage::Stores;
use crate::storage::transfer::Transfer;

const CONCURRENT_COPIES: usize = 32;

/// One run's trash.
pub struct Trash {
    pub location: Location,
    pub table: Home,
    pub keep_for: Duration,
}

pub enum Stowed {
    /// A verified copy lies here.
    At(Location),
    /// Someone else has removed the original.
    Gone,
    Halted,
}

pub struct Stower<'a> {
    trash: &'a Trash,
    stores: &'a Stores,
    transfer: Transfer<'a>,
    copies: Semaphore,
    batches: AtomicU64,
}

impl<'a> Stower<'a> {
    pub fn new(trash: &'a Trash, stores: &'a Stores) -> Self {
        let (transfer, copies) = (Transfer::new(stores, stores), Semaphore::new(CONCURRENT_COPIES));
        Self { trash, stores, transfer, copies, batches: AtomicU64::new(0) }
    }

    pub fn is_used(&self) -> bool {
        self.batches.load(Ordering::Relaxed) > 0
    }

    /// Answers for each file, a location and a size, in order.
    pub async fn stow(
        &self,
        files: &[(Location, i64)],
        is_halted: impl Fn() -> bool + Sync,
    ) -> Vec<Result<Stowed, Failure>> {
        let number = self.batches.fetch_add(1, Ordering::Relaxed);
        let (batch, now) = (&Batch { folder: self.trash.location.join(&number.to_string()) }, host::utc_now());
        let record = Record {
            table_uuid: self.trash.table.uuid.clone(),
            table_location: self.trash.table.location.to_string(),
            trashed_at: now,
            due_at: now + self.trash.keep_for,
            files: files.iter().map(|(file, size)| Origin { path: file.to_string(), size: *size }).collect(),
        };
        if let Err(failure) = self.stores.write_record(&batch.record_file(), &record).await {
            return files.iter().map(|_| Err(failure.clone())).collect();
        }
        let is_halted = &is_halted;
        let copy = |index: usize| async move {
            let _turn = self.copies.acquire().await;
            if is_halted() { Ok(Stowed::Halted) } else { self.copy(&files[index], batch.copy(index)).await }
        };
        future::join_all((0..files.len()).map(copy)).await
    }

    async fn copy(&self, (file, size): &(Location, i64), copy: Location) -> Result<Stowed, Failure> {
        match self.transfer.copy_verified(file, &copy, size.cast_unsigned()).await {
            Ok(()) => Ok(Stowed::At(copy)),
            Err(_) if self.stores.exists(file).await == Ok(false) => Ok(Stowed::Gone),
            Err(failure) => Err(failure),
        }
    }
}
