//! Applies a plan: copies files to the trash, deletes them, and records the outcome for each file.

use std::sync::OnceLock;

use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::sync::Semaphore;

use super::plan::CANDIDATES_PER_BATCH;
use super::report::{Outcome, Report};
use super::trash::{CopyOutcome, FileToCopy, TrashScope, TrashWriter};
use super::{Candidate, KeepReason, Pause, Plan, Provenance, Removal, Removed};
use crate::api::replica::time_from_millis;
use crate::common::location::Location;
use crate::common::stopping::{DELETE_GRACE, REPORT_GRACE, with_grace};
use crate::common::{Error, ErrorKind};

/// The number of files that share one record in the trash.
const TRASH_BATCH_FILES: usize = 1000;
/// The files of one batch are already copied in parallel. A few concurrent batches are enough to
/// keep copying while another batch writes its record.
const CONCURRENT_TRASH_BATCHES: usize = 4;
const MIN_BATCH_FILES: usize = 100;
const NO_RESPONSE: &str =
    "no response came before the run ended, so the file may have been deleted";

/// What to do with a file after the attempt to copy it to the trash.
enum NextStep {
    /// The file may be deleted. The location is that of its verified copy, if it needs one.
    Delete(Option<Location>),
    /// No delete request may be sent for the file, and this is its outcome.
    Finished(Outcome),
}

/// The outcomes that have been recorded so far.
struct Outcomes<'a> {
    report: Report,
    removed: &'a mut Removed,
    first_error: Option<String>,
}

pub(super) struct Deleter<'a> {
    removal: &'a Removal<'a>,
    directory: Location,
    trash_writer: Option<TrashWriter<'a>>,
    /// The maximum number of files in one delete request.
    files_per_request: usize,
    /// Limits the delete requests in flight.
    requests: Semaphore,
    /// An error that is not about one file, such as full scratch space. No request is sent after
    /// it, but those in flight are awaited, so that the counts include them.
    fatal_error: OnceLock<Error>,
}

impl<'a> Deleter<'a> {
    pub async fn new(removal: &'a Removal<'a>, directory: Location) -> Result<Self, Error> {
        let stores = removal.connection.stores();
        let files_per_request = if removal.delete_function.is_some() {
            1
        } else {
            stores.store_for(&directory).await?.max_delete_batch()
        };
        let trash_writer = removal
            .trash
            .as_ref()
            .map(|trash| TrashWriter::new(trash, stores));
        Ok(Self {
            removal,
            directory,
            trash_writer,
            files_per_request,
            requests: Semaphore::new(removal.max_concurrent_deletes),
            fatal_error: OnceLock::new(),
        })
    }

    fn should_stop(&self) -> bool {
        self.removal.should_stop() || self.fatal_error.get().is_some()
    }

    /// Deletes the files that the plan does not keep, and writes the final report.
    ///
    /// Superseded metadata files are deleted last and in order. All other files are deleted
    /// concurrently. If one of those cannot be deleted, the others are still deleted, and the error
    /// is returned at the end.
    pub async fn delete(&self, plan: &mut Plan, removed: &mut Removed) -> Result<(), Error> {
        let report = Report::new(&self.removal.header, &self.directory)?;
        let mut outcomes = Outcomes {
            report,
            removed,
            first_error: None,
        };
        let mut superseded = Vec::new();
        for batch in plan.candidates.batches(CANDIDATES_PER_BATCH)? {
            for file in batch? {
                match (file.keep, file.provenance) {
                    (Some(reason), _) => outcomes.report.push(&file, Outcome::Kept { reason })?,
                    (None, Provenance::Superseded(_)) => superseded.push(file),
                    (None, _) => {}
                }
            }
        }
        superseded.sort_by_key(|file| file.provenance.version_order());
        self.removal
            .progress
            .total_deletes
            .add(plan.to_delete.files as usize);

        self.copy_earlier_metadata().await?;
        self.delete_in_any_order(plan, &mut outcomes).await?;
        self.delete_oldest_first(&superseded, &mut outcomes).await;
        self.finish(outcomes).await
    }

    /// Copies the metadata file from before an expiry to the trash. The expired snapshots can be
    /// read only through that file, so nothing is deleted if the trash cannot be written.
    async fn copy_earlier_metadata(&self) -> Result<(), Error> {
        let file = self
            .removal
            .trash
            .as_ref()
            .and_then(|trash| trash.earlier_metadata.clone());
        let (Some(trash_writer), Some(location)) = (&self.trash_writer, file) else {
            return Ok(());
        };
        let original = [FileToCopy {
            location,
            listed_size: None,
        }];
        let should_stop = || self.should_stop();
        match trash_writer.copy_batch(&original, &should_stop).await.pop() {
            Some(CopyOutcome::Failed(error)) => Err(error),
            Some(CopyOutcome::AlreadyDeleted | CopyOutcome::Kept(_)) => {
                tracing::warn!(
                    "The trash has no copy of {}, which cannot be read.",
                    original[0].location
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Deletes all planned files except the superseded metadata files.
    async fn delete_in_any_order(
        &self,
        plan: &mut Plan,
        outcomes: &mut Outcomes<'_>,
    ) -> Result<(), Error> {
        let mut concurrent_batches = self.removal.max_concurrent_deletes;
        // A request takes longer the more keys it has, so a small plan is spread over all requests.
        let share = (outcomes.removed.to_delete.files as usize).div_ceil(concurrent_batches);
        let mut batch_size = share.max(MIN_BATCH_FILES).min(self.files_per_request);
        if self.trash_writer.is_some() {
            batch_size = TRASH_BATCH_FILES;
            concurrent_batches = concurrent_batches.min(CONCURRENT_TRASH_BATCHES);
        }
        let mut finished_batches = stream::iter(plan.candidates.batches(CANDIDATES_PER_BATCH)?)
            .take_while(|_| future::ready(self.fatal_error.get().is_none()))
            .map_ok(|batch| stream::iter(batch).map(Ok))
            .try_flatten()
            .try_filter(|file| {
                future::ready(file.keep.is_none() && file.provenance.version_order().is_none())
            })
            .try_chunks(batch_size)
            .map_err(|error| error.1)
            .map_ok(|batch| async {
                Ok::<_, Error>((self.copy_and_delete_batch(&batch).await, batch))
            })
            .try_buffer_unordered(concurrent_batches)
            .boxed();
        while let Some(finished) = finished_batches.next().await {
            match finished {
                Ok((results, batch)) => {
                    for (file, outcome) in batch.iter().zip(results) {
                        self.record_outcome(file, outcome, outcomes);
                    }
                }
                Err(error) => _ = self.fatal_error.set(error),
            }
        }
        Ok(())
    }

    /// Deletes superseded metadata files one at a time, and stops at the first one that is not
    /// deleted. `files` must be sorted oldest first.
    ///
    /// If a newer version were deleted while an older one remained, no metadata log might lead to
    /// the older one, and it would look like the metadata of another catalog. A bulk delete cannot
    /// be used, because any one of its keys may fail while the others succeed.
    async fn delete_oldest_first(&self, files: &[Candidate], outcomes: &mut Outcomes<'_>) {
        // This is set once a file remains. Every later version then gets this outcome.
        let mut outcome_of_later_versions = None;
        for batch in files.chunks(TRASH_BATCH_FILES) {
            let steps = if outcome_of_later_versions.is_none() {
                self.copy_to_trash(batch).await
            } else {
                Vec::new()
            };
            let mut steps = steps.into_iter();
            for file in batch {
                let outcome = match (&outcome_of_later_versions, steps.next()) {
                    (None, Some(NextStep::Delete(copy))) => {
                        final_outcome(self.send_delete_request(&[file]).await.pop(), copy)
                    }
                    (None, Some(NextStep::Finished(outcome))) => outcome,
                    (rest, _) => rest.clone().unwrap_or(Outcome::NotAttempted),
                };
                outcome_of_later_versions = match outcome {
                    Outcome::Deleted | Outcome::Trashed { .. } => None,
                    Outcome::Kept { reason } => Some(Outcome::Kept { reason }),
                    _ => Some(Outcome::NotAttempted),
                };
                self.record_outcome(file, outcome, outcomes);
            }
        }
    }

    /// Copies a batch to the trash where that is required, and then deletes it. Returns one outcome
    /// for each file, in order.
    async fn copy_and_delete_batch(&self, batch: &[Candidate]) -> Vec<Outcome> {
        let steps = self.copy_to_trash(batch).await;
        let mut deletable = Vec::new();
        for (file, step) in batch.iter().zip(&steps) {
            if matches!(step, NextStep::Delete(_)) {
                deletable.push(file);
            }
        }
        let requests: Vec<_> = deletable
            .chunks(self.files_per_request)
            .map(|files| self.send_delete_request(files))
            .collect();
        let mut deletions = future::join_all(requests).await.into_iter().flatten();
        let outcomes = steps.into_iter().map(|step| match step {
            NextStep::Delete(copy) => final_outcome(deletions.next(), copy),
            NextStep::Finished(outcome) => outcome,
        });
        outcomes.collect()
    }

    /// Copies the files that belong in the trash, and returns the next step for each file in order.
    ///
    /// A file that belongs in the trash gets [`NextStep::Delete`] only if its copy has been
    /// verified. If the run is cancelled during the copy, none of those files is deleted.
    async fn copy_to_trash(&self, batch: &[Candidate]) -> Vec<NextStep> {
        let Some(trash_writer) = &self.trash_writer else {
            return batch.iter().map(|_| NextStep::Delete(None)).collect();
        };
        let needs_copy = |file: &Candidate| {
            trash_writer.scope() == TrashScope::Everything || file.provenance.is_unknown()
        };
        let mut originals = Vec::new();
        for file in batch.iter().filter(|file| needs_copy(file)) {
            let location = file.directory(&self.directory).join(&file.key);
            // The size of any other file may come from metadata, where it can be absent or wrong.
            let listed_size = file.provenance.is_unknown().then_some(file.size);
            originals.push(FileToCopy {
                location,
                listed_size,
            });
        }
        let should_stop = || self.should_stop();
        let copies = self
            .removal
            .stop
            .run_until_cancelled(trash_writer.copy_batch(&originals, &should_stop))
            .await;
        let mut copies = copies.unwrap_or_default().into_iter();
        let mut steps = Vec::with_capacity(batch.len());
        for file in batch {
            if !needs_copy(file) {
                steps.push(NextStep::Delete(None));
                continue;
            }
            steps.push(match copies.next().unwrap_or(CopyOutcome::Stopped) {
                CopyOutcome::Copied(copy) => NextStep::Delete(Some(copy)),
                CopyOutcome::AlreadyDeleted => NextStep::Finished(Outcome::Deleted),
                CopyOutcome::Kept(reason) => NextStep::Finished(Outcome::Kept { reason }),
                CopyOutcome::Stopped => NextStep::Finished(Outcome::NotAttempted),
                CopyOutcome::Failed(error) => {
                    let message = self.removal.connection.to_failure(&error).message;
                    let error = message.trim_end_matches('.').to_owned();
                    NextStep::Finished(Outcome::Failed { error })
                }
            });
        }
        steps
    }

    /// Deletes up to one request's worth of files, and returns one outcome for each file in order.
    ///
    /// The pause and cancellation are checked after the wait for a permit, so that a queued request
    /// is not sent once either has happened.
    async fn send_delete_request(&self, batch: &[&Candidate]) -> Vec<Outcome> {
        let _permit = self.requests.acquire().await;
        if self.should_stop() {
            return vec![Outcome::NotAttempted; batch.len()];
        }
        let connection = self.removal.connection;
        let mut results: Vec<Result<(), String>> = Vec::new();
        let delete_all = async {
            for files in batch.chunk_by(|a, b| a.directory == b.directory) {
                let directory = files[0].directory(&self.directory);
                let keys: Vec<String> = files.iter().map(|file| file.key.clone()).collect();
                results.extend(self.delete_keys(&directory, keys).await);
            }
        };
        with_grace(self.removal.stop, DELETE_GRACE, delete_all).await;
        results.resize_with(batch.len(), || Err(NO_RESPONSE.to_owned()));
        let outcomes = results.into_iter().map(|result| match result {
            Ok(()) => Outcome::Deleted,
            Err(error) => Outcome::Failed {
                error: connection.redact(&error),
            },
        });
        outcomes.collect()
    }

    async fn delete_keys(
        &self,
        directory: &Location,
        keys: Vec<String>,
    ) -> Vec<Result<(), String>> {
        if let Some(delete) = &self.removal.delete_function {
            let mut results = Vec::new();
            for key in keys {
                results.push(delete(directory.join_verbatim(&key)).await);
            }
            return results;
        }
        match self.removal.connection.stores().store_for(directory).await {
            Ok(store) => {
                let results = store.delete(directory, keys).await.into_iter();
                results
                    .map(|result| result.map_err(|error| error.to_string()))
                    .collect()
            }
            Err(error) => vec![Err(error.to_string()); keys.len()],
        }
    }

    /// Adds a file's outcome to the counts, the progress and the report.
    fn record_outcome(&self, file: &Candidate, outcome: Outcome, outcomes: &mut Outcomes<'_>) {
        self.removal.progress.finished_deletes.add(1);
        let removed = &mut *outcomes.removed;
        match &outcome {
            Outcome::Deleted => removed.deleted.add(file.size),
            Outcome::Trashed { .. } => {
                removed.deleted.add(file.size);
                removed.trashed.add(file.size);
            }
            Outcome::Kept { reason } => removed.count_as_kept(*reason, file.size),
            Outcome::Failed { error } => {
                removed.failed.add(file.size);
                outcomes
                    .first_error
                    .get_or_insert_with(|| format!("{}: {error}", file.location(&self.directory)));
            }
            Outcome::WouldDelete | Outcome::Pending | Outcome::NotAttempted => {}
        }
        if self.fatal_error.get().is_none()
            && let Err(error) = outcomes.report.push(file, outcome)
        {
            _ = self.fatal_error.set(error);
        }
    }

    /// Writes the final report. Fails if any file that was to be deleted remains, or else if the
    /// report could not be written.
    async fn finish(&self, outcomes: Outcomes<'_>) -> Result<(), Error> {
        let Outcomes {
            report,
            removed,
            first_error,
        } = outcomes;
        let removal = self.removal;
        if let Some(due_at) = self.trash_writer.as_ref().and_then(TrashWriter::due_at) {
            removed.trash_location = removal
                .trash
                .as_ref()
                .map(|trash| trash.location.to_string());
            // The result holds whole seconds, so the time is rounded up.
            removed.trash_due_time = time_from_millis(due_at.timestamp_millis() + 1000);
        }
        let planned = removed.to_delete.files;
        let deleted = removed.deleted.files;
        let failed = removed.failed.files;
        // The report that lists the plan is kept, because the final one would lack some files.
        if let Some(error) = self.fatal_error.get() {
            let progress = format!("The run ended after deleting {deleted} of {planned} files.");
            return Err(error.clone().with_context(progress));
        }
        let mut written = Ok(());
        if let Some(file) = &removal.report {
            let write = report.write(removal.connection, file);
            written = with_grace(removal.stop, REPORT_GRACE, write)
                .await
                .unwrap_or_else(|| {
                    let message = "The run was stopped before it could write its final report.";
                    Err(Error::new(ErrorKind::Interrupted, message))
                });
        }
        if deleted + failed < planned && removal.pause.is_on() {
            let progress = format!("The run had already deleted {deleted} of {planned} files.");
            return Err(Pause::error(&progress));
        }
        if let Some(first_error) = first_error {
            let message = format!(
                "{failed} of {planned} files could not be deleted; the first was {first_error}."
            );
            let kind = if removal.stop.is_cancelled() {
                ErrorKind::Interrupted
            } else {
                ErrorKind::DeleteFailed
            };
            return Err(Error::new(kind, message)
                .with_hint("Fix the cause, and the next orphan scan or prune deletes them."));
        }
        if deleted < planned {
            let message =
                format!("The run was stopped after deleting {deleted} of {planned} files.");
            return Err(Error::new(ErrorKind::Interrupted, message)
                .with_hint("The next orphan scan or prune deletes the rest."));
        }
        written
    }
}

impl Removed {
    /// Counts a file that the plan was to delete as kept instead.
    fn count_as_kept(&mut self, reason: KeepReason, size: i64) {
        self.to_delete.files -= 1;
        self.to_delete.bytes = self.to_delete.bytes.saturating_sub(size);
        self.kept.add(size);
        self.kept_by_reason.add(reason, size);
    }
}

/// Returns `Trashed` for a deleted file that has a copy in the trash, and otherwise the outcome of
/// the delete request.
fn final_outcome(deletion: Option<Outcome>, copy: Option<Location>) -> Outcome {
    match (deletion, copy) {
        (Some(Outcome::Deleted), Some(copy)) => Outcome::Trashed {
            trash_path: copy.to_string(),
        },
        (deletion, _) => deletion.unwrap_or(Outcome::NotAttempted),
    }
}
