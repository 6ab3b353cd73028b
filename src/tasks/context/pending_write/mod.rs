//! Protects the files that a task has written but not yet committed.
//!
//! A writer stores its record before its first file, and removes it after its last commit attempt.
//! The orphan scan lists the directory, then reads these records, then fails if a commit can still
//! land, and then loads the table again. So if the scan has listed a file and finds no record for
//! it, every commit of that write already had its intent, and one of the last two steps sees it.
//!
//! The record of a run that has died expires. A writer attempts no commit once its record has
//! expired by its own clock, and a scan honours the record for some hours longer.

#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicI64, Ordering};

use chrono::{DateTime, TimeDelta, Utc};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{ReadContext, WriteContext};
use crate::api::task::Commits;
use crate::commit::Committer;
use crate::common::location::Location;
use crate::common::text::counted;
use crate::common::{Error, ErrorKind, host};
use crate::state::StateLocation;
use crate::state::writes::{id_of_pending_write, is_file_of_write};
use crate::storage::Stores;
use crate::storage::record::RecordFormat;
use crate::table::TableIdentity;

const LIFETIME: TimeDelta = TimeDelta::hours(24);
const RENEWAL_INTERVAL: TimeDelta = TimeDelta::hours(1);
/// How long a scan honours an expired record. It covers the skew between the clocks of the pods,
/// and the time between a writer's last check and its intent.
const GRACE: TimeDelta = TimeDelta::hours(6);
const CONCURRENT_DELETES: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    /// The name of the run, for people who read the record.
    run: String,
    expires_at: DateTime<Utc>,
}

impl RecordFormat for Record {
    const NAME: &str = "record of a write in progress";
    const REMEDY: &str = "delete it while no run is writing to the table";
}

/// A record in the state location, which makes our orphan scan keep every file that has
/// [`id`](Self::id) in its name, whatever its age.
pub struct PendingWrite {
    pub id: Uuid,
    file: Location,
    /// When this process last stored the record, in milliseconds since the epoch. For a record that
    /// it has only read, this is when another process did.
    stored_ms: AtomicI64,
}

impl PendingWrite {
    async fn begin(
        stores: &Stores,
        state: &StateLocation,
        run: &str,
        now: DateTime<Utc>,
    ) -> Result<Self, Error> {
        let id = host::unique_id();
        let write = Self {
            id,
            file: state.pending_write(id),
            stored_ms: AtomicI64::new(now.timestamp_millis()),
        };
        write.store(stores, run, now).await?;
        Ok(write)
    }

    async fn store(&self, stores: &Stores, run: &str, now: DateTime<Utc>) -> Result<(), Error> {
        let record = Record {
            run: run.to_owned(),
            expires_at: now + LIFETIME,
        };
        stores.write_record(&self.file, &record).await
    }

    /// An expired record is never stored again, because a scan may have ignored it in the meantime.
    async fn renew(
        &self,
        stores: &Stores,
        run: &str,
        clock: impl Fn() -> DateTime<Utc>,
    ) -> Result<(), Error> {
        let now = clock();
        let age_ms = now
            .timestamp_millis()
            .saturating_sub(self.stored_ms.load(Ordering::Relaxed));
        if age_ms.saturating_abs() < RENEWAL_INTERVAL.num_milliseconds() {
            return Ok(());
        }
        let expires_at = read_expiry(stores, &self.file, now).await?;
        self.store(stores, run, now).await?;
        // The process may have been suspended since it read the clock.
        if clock() >= expires_at {
            return Err(lapsed(&self.file));
        }
        self.stored_ms
            .store(now.timestamp_millis(), Ordering::Relaxed);
        Ok(())
    }
}

/// Returns when a record expires. Fails if it is gone or has expired.
async fn read_expiry(
    stores: &Stores,
    file: &Location,
    now: DateTime<Utc>,
) -> Result<DateTime<Utc>, Error> {
    match stores.read_record::<Record>(file).await? {
        Some(record) if now < record.expires_at => Ok(record.expires_at),
        _ => Err(lapsed(file)),
    }
}

fn lapsed(file: &Location) -> Error {
    let message = format!(
        "The record {file} has expired or has been deleted, so an orphan scan may have deleted \
         the files that this run has not committed yet."
    );
    Error::new(ErrorKind::CommitFailed, message).with_hint("Run again.")
}

/// The records in a state location.
#[derive(Default)]
struct Records {
    /// The writes that may still commit. They include those whose record cannot be read.
    pending: Vec<Uuid>,
    expired: Vec<Location>,
    errors: Vec<Error>,
}

impl Records {
    async fn read(
        stores: &Stores,
        state: &StateLocation,
        now: DateTime<Utc>,
    ) -> Result<Self, Error> {
        let mut records = Self::default();
        for entry in stores.children(&state.pending_writes()).await? {
            let Some(id) = id_of_pending_write(&entry.key) else {
                continue;
            };
            let file = state.pending_write(id);
            match stores.read_record::<Record>(&file).await {
                Ok(Some(record)) if record.expires_at < now - GRACE => records.expired.push(file),
                Ok(_) => records.pending.push(id),
                Err(error) => {
                    records.pending.push(id);
                    records.errors.push(error);
                }
            }
        }
        Ok(records)
    }
}

impl ReadContext {
    /// Returns the ids of the writes that may still commit files to the table. A real run also
    /// removes the records that have expired.
    pub(super) async fn find_pending_writes(
        &self,
        table: &TableIdentity,
    ) -> Result<Vec<Uuid>, Error> {
        let connection = &self.table.connection;
        let state = StateLocation::of(connection, table);
        let records = Records::read(connection.stores(), &state, host::utc_now()).await?;
        for error in records.errors {
            self.warn(error.with_context("The files of a write are kept, as it may still commit."));
        }
        if !self.is_dry_run() {
            for file in &records.expired {
                self.remove_record(file).await;
            }
        }
        Ok(records.pending)
    }

    async fn remove_record(&self, file: &Location) {
        if let Err(error) = self.table.connection.stores().delete_own_file(file).await {
            self.warn(error.with_context("The record of a finished write was not removed."));
        }
    }

    fn warn(&self, error: Error) {
        tracing::warn!("{}", self.run.to_failure(&error).message);
    }
}

impl WriteContext {
    /// Stores the record. It must be called before the first file is written.
    pub async fn begin_write(&self, table: &TableIdentity) -> Result<PendingWrite, Error> {
        if self.effects.commits != Commits::NewFilesToOwnTable {
            return Err(Error::new(
                ErrorKind::WorkerFailed,
                "The task began to write files, which its declared effects do not allow.",
            ));
        }
        // This removes the records of dead runs from a table that has no orphan scan.
        self.find_pending_writes(table).await?;
        let connection = &self.table.connection;
        let state = StateLocation::of(connection, table);
        let run = &self.run.run_name;
        PendingWrite::begin(connection.stores(), &state, run, host::utc_now()).await
    }

    /// Reads the record that another pod of the run has stored. Fails if it is gone or expired.
    pub async fn resume_write(
        &self,
        table: &TableIdentity,
        id: Uuid,
    ) -> Result<PendingWrite, Error> {
        let connection = &self.table.connection;
        let file = StateLocation::of(connection, table).pending_write(id);
        let expires_at = read_expiry(connection.stores(), &file, host::utc_now()).await?;
        Ok(PendingWrite {
            id,
            file,
            stored_ms: AtomicI64::new((expires_at - LIFETIME).timestamp_millis()),
        })
    }

    /// Fails unless the record has protected the files until now, and extends it. It is cheap, so
    /// a long rewrite calls it every minute.
    pub async fn renew_write(&self, write: &PendingWrite) -> Result<(), Error> {
        let stores = self.table.connection.stores();
        write.renew(stores, &self.run.run_name, host::utc_now).await
    }

    /// Renews the record, and returns the committer for one attempt to commit the write's files.
    pub async fn committer_for_write(&self, write: &PendingWrite) -> Result<Committer<'_>, Error> {
        let committer = Committer {
            may_commit: self.effects.commits == Commits::NewFilesToOwnTable,
            ..self.committer()
        };
        committer.unless_stopped(self.renew_write(write)).await?;
        Ok(committer)
    }

    /// Deletes files of this write that no commit references or can come to reference. It ignores
    /// any file without the write's id in its name. A failure is logged, and leaves an orphan. So
    /// does the pause, under which nothing is deleted.
    ///
    /// Nothing is deleted either once a failed request of the run may still be under way, because
    /// the files may be those of that request.
    pub async fn discard_files(&self, write: &PendingWrite, mut files: Vec<Location>) {
        files.retain(|file| is_file_of_write(file.name(), write.id));
        if !files.is_empty() && self.ledger.has_request_under_way() {
            tracing::info!(
                "The run leaves {} for the orphan scan, because one of its commit requests may \
                 still reach the catalog.",
                counted(files.len(), "unused file")
            );
            return;
        }
        let stores = self.table.connection.stores();
        let delete = |file: Location| async move {
            self.check_not_paused()?;
            stores.delete_own_file(&file).await
        };
        let results: Vec<Result<(), Error>> = stream::iter(files)
            .map(delete)
            .buffered(CONCURRENT_DELETES)
            .collect()
            .await;
        let failed = results.iter().filter(|result| result.is_err()).count();
        if let Some(error) = results.into_iter().find_map(Result::err) {
            let context = format!("{failed} uncommitted files are left for the orphan scan.");
            self.warn(error.with_context(context));
        }
    }

    /// Removes the record, once no further commit will be attempted. A failure is logged.
    ///
    /// The record is left to expire if a request may still arrive. No request is assumed to be
    /// under way for more than a day, and the record protects the files for longer than that.
    pub async fn end_write(&self, write: PendingWrite) {
        if self.ledger.is_undecided() || self.ledger.has_request_under_way() {
            return;
        }
        self.remove_record(&write.file).await;
    }
}
