//! Copies files into the trash. The caller deletes the originals.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{Batch, Origin, Record};
use crate::common::location::{Location, StoreId};
use crate::common::{Error, host, safeguard};
use crate::removal::Keep;
use crate::state::trash::{batch_folder, copy_name};
use crate::storage::transfer::{Transfer, read_part};
use crate::storage::{Fingerprint, StoreError, Stores};
use crate::table::TableIdentity;

const CONCURRENT_COPIES: usize = 64;

/// One run's trash.
pub struct Trash {
    pub location: Location,
    pub table: TableIdentity,
    /// The metadata file or the commit by which the run judged the files.
    pub version_file: Location,
    pub keep_for: Duration,
    pub takes: Takes,
    /// A metadata file that is copied here before any file is deleted, and is not deleted itself.
    pub earlier_metadata: Option<Location>,
}

/// Which files are moved to the trash. The others are deleted directly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Takes {
    #[default]
    Everything,
    /// Only the files that the table's own metadata does not account for.
    UnknownFiles,
}

/// A file to copy.
pub struct Original {
    pub location: Location,
    /// The size that a listing showed. If the file has another by now, someone is writing it.
    pub listed_size: Option<i64>,
}

pub enum Stowed {
    /// A verified copy is at this location.
    At(Location),
    /// Someone else has deleted the original.
    Gone,
    /// The original must be kept, through no fault of the trash.
    Kept(Keep),
    Failed(Error),
    Halted,
}

pub struct Stower<'a> {
    trash: &'a Trash,
    stores: &'a Stores,
    transfer: Transfer<'a>,
    requests: Semaphore,
    batches: AtomicU64,
    due_at: Mutex<Option<DateTime<Utc>>>,
}

impl<'a> Stower<'a> {
    pub fn new(trash: &'a Trash, stores: &'a Stores) -> Self {
        Self {
            trash,
            stores,
            transfer: Transfer::new(stores, stores),
            requests: Semaphore::new(CONCURRENT_COPIES),
            batches: AtomicU64::new(0),
            due_at: Mutex::default(),
        }
    }

    pub fn takes(&self) -> Takes {
        self.trash.takes
    }

    /// When all that has been copied is due. `None` if nothing has been.
    pub fn due_at(&self) -> Option<DateTime<Utc>> {
        *self.due_at.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes one record for these files, copies them, and answers for each in order.
    pub async fn stow(
        &self,
        files: &[Original],
        is_halted: &(impl Fn() -> bool + Sync),
    ) -> Vec<Stowed> {
        let mut answers = Vec::with_capacity(files.len());
        let mut sources = Vec::new();
        for (file, described) in files.iter().zip(self.describe(files, is_halted).await) {
            match described {
                Ok(fingerprint) => {
                    sources.push((&file.location, fingerprint));
                    answers.push(None);
                }
                Err(answer) => answers.push(Some(answer)),
            }
        }
        let mut copied = self.record_and_copy(&sources, is_halted).await.into_iter();
        answers
            .into_iter()
            .map(|answer| answer.or_else(|| copied.next()).unwrap_or(Stowed::Halted))
            .collect()
    }

    /// Asks the store for each file's size, since the one in a table's metadata may be absent or wrong.
    async fn describe(
        &self,
        files: &[Original],
        is_halted: &(impl Fn() -> bool + Sync),
    ) -> Vec<Result<Fingerprint, Stowed>> {
        let locations: Vec<Location> = files.iter().map(|file| file.location.clone()).collect();
        let mut known_sizes = Vec::new();
        if let Some(local) = locations
            .iter()
            .find(|file| file.store_id() == StoreId::Local)
            && let Ok(disk) = self.stores.holding(local).await
        {
            known_sizes = disk.known_sizes(&locations).await;
        }
        let known_sizes = &known_sizes;
        let describe = |index: usize| async move {
            let Original {
                location,
                listed_size,
            } = &files[index];
            let fingerprint = match known_sizes.get(index) {
                Some(Some(size)) => Fingerprint {
                    size: size.cast_unsigned(),
                    digest: None,
                },
                _ => self.ask_for_fingerprint(location, is_halted).await?,
            };
            if listed_size.is_some_and(|listed| listed.cast_unsigned() != fingerprint.size) {
                return Err(Stowed::Kept(Keep::TooRecent));
            }
            Ok(fingerprint)
        };
        stream::iter(0..files.len())
            .map(describe)
            .buffered(CONCURRENT_COPIES)
            .collect()
            .await
    }

    async fn ask_for_fingerprint(
        &self,
        file: &Location,
        is_halted: &(impl Fn() -> bool + Sync),
    ) -> Result<Fingerprint, Stowed> {
        let _turn = self.requests.acquire().await;
        if is_halted() {
            return Err(Stowed::Halted);
        }
        let store = self.stores.holding(file).await.map_err(Stowed::Failed)?;
        match store.fingerprint(file).await {
            Ok(fingerprint) => Ok(fingerprint),
            Err(StoreError::NotFound) => Err(Stowed::Gone),
            Err(StoreError::Denied(_)) => Err(Stowed::Kept(Keep::CannotBeCopied)),
            Err(error) => Err(Stowed::Failed(error.reading(file))),
        }
    }

    async fn record_and_copy(
        &self,
        sources: &[(&Location, Fingerprint)],
        is_halted: &(impl Fn() -> bool + Sync),
    ) -> Vec<Stowed> {
        if sources.is_empty() || is_halted() {
            return Vec::new();
        }
        let number = self.batches.fetch_add(1, Ordering::Relaxed);
        let batch = &Batch::at(batch_folder(&self.trash.location, number));
        let record = self.record(sources);
        let written = async {
            self.stores
                .write_record(&batch.record_file(), &record)
                .await?;
            self.stores.holding(&batch.folder).await
        };
        let store = match written.await {
            Ok(store) => store,
            Err(failure) => {
                return sources
                    .iter()
                    .map(|_| Stowed::Failed(failure.clone()))
                    .collect();
            }
        };
        let links = sources
            .iter()
            .enumerate()
            .map(|(index, (file, _))| (Location::clone(file), copy_name(index)))
            .collect();
        let linked = &store.link_into(&batch.folder, links).await;
        let copy = |index: usize| async move {
            if linked.get(index) == Some(&true) {
                return (index, Stowed::At(batch.copy(index)));
            }
            let _turn = self.requests.acquire().await;
            let (file, fingerprint) = &sources[index];
            (
                index,
                if is_halted() {
                    Stowed::Halted
                } else {
                    Box::pin(self.copy(file, fingerprint, batch.copy(index))).await
                },
            )
        };
        // Unordered, so that one large file does not hold up the others.
        let mut answers: Vec<_> = stream::iter(0..sources.len())
            .map(copy)
            .buffer_unordered(CONCURRENT_COPIES)
            .collect()
            .await;
        answers.sort_by_key(|(index, _)| *index);
        if answers
            .iter()
            .any(|(_, answer)| matches!(answer, Stowed::At(_)))
        {
            let mut due_at = self.due_at.lock().unwrap_or_else(PoisonError::into_inner);
            *due_at = Some(record.due_at).max(*due_at);
        }
        answers.into_iter().map(|(_, answer)| answer).collect()
    }

    fn record(&self, sources: &[(&Location, Fingerprint)]) -> Record {
        let now = host::utc_now();
        let files = sources.iter().map(|(file, found)| Origin {
            path: file.to_string(),
            size: found.size.cast_signed(),
        });
        Record {
            table_uuid: self.trash.table.uuid.clone(),
            table_location: self.trash.table.location.to_string(),
            metadata_location: Some(self.trash.version_file.to_string()),
            trashed_at: now,
            due_at: now + self.trash.keep_for,
            files: files.collect(),
        }
    }

    async fn copy(&self, file: &Location, fingerprint: &Fingerprint, copy: Location) -> Stowed {
        match safeguard!(
            "the copy in the trash is verified",
            self.transfer.copy_verified(file, &copy, fingerprint).await,
            self.transfer.copy(file, &copy, fingerprint.size).await
        ) {
            Ok(()) => Stowed::At(copy),
            Err(failure) => self.explain(file, fingerprint.size, failure).await,
        }
    }

    /// Decides whether the cause of `failure` is the file or the trash, by reading the file's first byte.
    ///
    /// A file that cannot be read, such as an archived object, is kept and does not fail the run. A trash that cannot be
    /// written does, because nothing would ever be deleted.
    async fn explain(&self, file: &Location, size: u64, failure: Error) -> Stowed {
        if matches!(self.stores.exists(file).await, Ok(false)) {
            return Stowed::Gone;
        }
        let Ok(store) = self.stores.holding(file).await else {
            return Stowed::Failed(failure);
        };
        match read_part(store.as_ref(), file, 0..size.min(1), size).await {
            Ok(_) => Stowed::Failed(failure),
            Err(_) => Stowed::Kept(Keep::CannotBeCopied),
        }
    }
}
