//! Carries out a plan: copies into the trash, deletes, and records what became of each file.

use futures::{StreamExt, TryStreamExt, future, stream};
use tokio::sync::Semaphore;

use super::report::{Outcome, Report};
use super::trash::{Original, Stowed, Stower, Takes};
use super::{Candidate, Keep, Pause, Plan, Provenance, Removal, Removed};
use crate::api::replica::time_of;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// How many files share one record in the trash.
const TRASH_BATCH_FILES: usize = 1000;
/// The copies of one batch already run in parallel. A few batches keep them busy while records are written.
const CONCURRENT_TRASH_BATCHES: usize = 4;

/// What is to happen to a file once the trash has had its turn.
enum Step {
    /// With the location of its verified copy, if it needs one.
    Delete(Option<Location>),
    Settled(Outcome),
}

/// The outcomes so far.
struct Outcomes<'a> {
    report: Report,
    removed: &'a mut Removed,
    first_error: Option<String>,
}

pub(super) struct Deleter<'a> {
    removal: &'a Removal<'a>,
    directory: Location,
    stower: Option<Stower<'a>>,
    /// The most files in one delete request.
    request_size: usize,
    requests: Semaphore,
}

impl<'a> Deleter<'a> {
    pub async fn new(removal: &'a Removal<'a>, directory: Location) -> Result<Self, Error> {
        let stores = removal.connection.stores();
        let request_size = if removal.delete_function.is_some() {
            1
        } else {
            stores.holding(&directory).await?.max_delete_batch()
        };
        let stower = removal
            .trash
            .as_ref()
            .map(|trash| Stower::new(trash, stores));
        Ok(Self {
            removal,
            directory,
            stower,
            request_size,
            requests: Semaphore::new(removal.max_concurrent_deletes),
        })
    }

    pub async fn delete(&self, plan: &mut Plan, removed: &mut Removed) -> Result<(), Error> {
        let report = Report::new(&self.removal.header, &self.directory)?;
        let mut outcomes = Outcomes {
            report,
            removed,
            first_error: None,
        };
        let mut superseded = Vec::new();
        for batch in plan.candidates.batches(1024)? {
            for file in batch? {
                match (file.keep, file.provenance) {
                    (Some(reason), _) => outcomes.report.push(&file, Outcome::Kept { reason })?,
                    (None, Provenance::Superseded(_)) => superseded.push(file),
                    (None, _) => {}
                }
            }
        }
        superseded.sort_by_key(|file| file.provenance.age());
        self.removal
            .progress
            .deletes
            .add(plan.doomed.files as usize);

        self.copy_earlier_metadata().await?;
        self.delete_in_any_order(plan, &mut outcomes).await?;
        self.delete_oldest_first(&superseded, &mut outcomes).await?;
        self.conclude(outcomes).await
    }

    /// Without that file, nothing would name the expired files in the trash.
    async fn copy_earlier_metadata(&self) -> Result<(), Error> {
        let file = self
            .removal
            .trash
            .as_ref()
            .and_then(|trash| trash.earlier_metadata.clone());
        let (Some(stower), Some(location)) = (&self.stower, file) else {
            return Ok(());
        };
        let original = [Original {
            location,
            listed_size: None,
        }];
        let is_halted = || self.removal.is_halted();
        match stower.stow(&original, &is_halted).await.pop() {
            Some(Stowed::Failed(failure)) => Err(failure),
            Some(Stowed::Gone | Stowed::Kept(_)) => {
                tracing::warn!(
                    "The trash has no copy of {}, which cannot be read.",
                    original[0].location
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Deletes everything but the superseded metadata files.
    async fn delete_in_any_order(
        &self,
        plan: &mut Plan,
        outcomes: &mut Outcomes<'_>,
    ) -> Result<(), Error> {
        let mut batch_size = self.request_size;
        let mut concurrent_batches = self.removal.max_concurrent_deletes;
        if self.stower.is_some() {
            batch_size = TRASH_BATCH_FILES;
            concurrent_batches = concurrent_batches.min(CONCURRENT_TRASH_BATCHES);
        }
        let mut answered = stream::iter(plan.candidates.batches(1024)?)
            .map_ok(|batch| stream::iter(batch).map(Ok))
            .try_flatten()
            .try_filter(|file| {
                future::ready(file.keep.is_none() && file.provenance.age().is_none())
            })
            .try_chunks(batch_size)
            .map_err(|error| error.1)
            .map_ok(|batch| async { Ok::<_, Error>((self.remove_batch(&batch).await?, batch)) })
            .try_buffer_unordered(concurrent_batches)
            .boxed();
        while let Some((answers, batch)) = answered.try_next().await? {
            for (file, outcome) in batch.iter().zip(answers) {
                self.note(file, outcome, outcomes)?;
            }
        }
        Ok(())
    }

    /// Deletes one file at a time, and stops at the first that remains.
    ///
    /// If a newer version were deleted before an older one, the older one would look like the metadata of another catalog's
    /// table. A bulk delete cannot be used, because any of its keys may fail alone.
    async fn delete_oldest_first(
        &self,
        files: &[Candidate],
        outcomes: &mut Outcomes<'_>,
    ) -> Result<(), Error> {
        let mut outcome_of_the_rest = None;
        for batch in files.chunks(TRASH_BATCH_FILES) {
            let steps = if outcome_of_the_rest.is_none() {
                self.stow(batch).await
            } else {
                Vec::new()
            };
            let mut steps = steps.into_iter();
            for file in batch {
                let outcome = match (&outcome_of_the_rest, steps.next()) {
                    (None, Some(Step::Delete(copy))) => {
                        with_copy(self.send(&[file]).await?.pop(), copy)
                    }
                    (None, Some(Step::Settled(outcome))) => outcome,
                    (rest, _) => rest.clone().unwrap_or(Outcome::NotAttempted),
                };
                outcome_of_the_rest = match outcome {
                    Outcome::Deleted | Outcome::Trashed { .. } => None,
                    Outcome::Kept { reason } => Some(Outcome::Kept { reason }),
                    _ => Some(Outcome::NotAttempted),
                };
                self.note(file, outcome, outcomes)?;
            }
        }
        Ok(())
    }

    async fn remove_batch(&self, batch: &[Candidate]) -> Result<Vec<Outcome>, Error> {
        let steps = self.stow(batch).await;
        let mut deletable = Vec::new();
        for (file, step) in batch.iter().zip(&steps) {
            if matches!(step, Step::Delete(_)) {
                deletable.push(file);
            }
        }
        let requests: Vec<_> = deletable
            .chunks(self.request_size)
            .map(|files| self.send(files))
            .collect();
        let mut deletions = future::try_join_all(requests).await?.into_iter().flatten();
        let outcomes = steps.into_iter().map(|step| match step {
            Step::Delete(copy) => with_copy(deletions.next(), copy),
            Step::Settled(outcome) => outcome,
        });
        Ok(outcomes.collect())
    }

    /// Copies the files that the trash takes. Of those, only the ones with a verified copy may then be deleted.
    async fn stow(&self, batch: &[Candidate]) -> Vec<Step> {
        let Some(stower) = &self.stower else {
            return batch.iter().map(|_| Step::Delete(None)).collect();
        };
        let needs_copy =
            |file: &Candidate| stower.takes() == Takes::Everything || file.provenance.is_unknown();
        let mut originals = Vec::new();
        for file in batch.iter().filter(|file| needs_copy(file)) {
            let location = file.directory(&self.directory).join(&file.key);
            originals.push(Original {
                location,
                listed_size: file.provenance.is_unknown().then_some(file.size),
            });
        }
        let is_halted = || self.removal.is_halted();
        let stowed = self
            .removal
            .stop
            .run_until_cancelled(stower.stow(&originals, &is_halted))
            .await;
        let mut stowed = stowed.unwrap_or_default().into_iter();
        let mut steps = Vec::with_capacity(batch.len());
        for file in batch {
            if !needs_copy(file) {
                steps.push(Step::Delete(None));
                continue;
            }
            steps.push(match stowed.next().unwrap_or(Stowed::Halted) {
                Stowed::At(copy) => Step::Delete(Some(copy)),
                Stowed::Gone => Step::Settled(Outcome::Deleted),
                Stowed::Kept(reason) => Step::Settled(Outcome::Kept { reason }),
                Stowed::Halted => Step::Settled(Outcome::NotAttempted),
                Stowed::Failed(failure) => {
                    let error = self
                        .removal
                        .connection
                        .redact(failure.to_string().trim_end_matches('.'));
                    Step::Settled(Outcome::Failed { error })
                }
            });
        }
        steps
    }

    /// Sends one delete request, and answers for each file in order.
    async fn send(&self, batch: &[&Candidate]) -> Result<Vec<Outcome>, Error> {
        let _turn = self.requests.acquire().await;
        if self.removal.is_halted() {
            return Ok(vec![Outcome::NotAttempted; batch.len()]);
        }
        let connection = self.removal.connection;
        let mut results: Vec<Result<(), String>> = Vec::new();
        for files in batch.chunk_by(|a, b| a.directory == b.directory) {
            let directory = files[0].directory(&self.directory);
            let keys: Vec<String> = files.iter().map(|file| file.key.clone()).collect();
            if let Some(delete) = &self.removal.delete_function {
                for key in keys {
                    results.push(delete(directory.spell(&key)).await);
                }
            } else {
                let answers = connection
                    .stores()
                    .holding(&directory)
                    .await?
                    .delete(&directory, keys)
                    .await;
                results.extend(
                    answers
                        .into_iter()
                        .map(|answer| answer.map_err(|error| error.to_string())),
                );
            }
        }
        let outcomes = results.into_iter().map(|result| match result {
            Ok(()) => Outcome::Deleted,
            Err(error) => Outcome::Failed {
                error: connection.redact(&error),
            },
        });
        Ok(outcomes.collect())
    }

    fn note(
        &self,
        file: &Candidate,
        outcome: Outcome,
        outcomes: &mut Outcomes<'_>,
    ) -> Result<(), Error> {
        self.removal.progress.finished_deletes.add(1);
        let removed = &mut *outcomes.removed;
        match &outcome {
            Outcome::Deleted => removed.deleted.add(file.size),
            Outcome::Trashed { .. } => {
                removed.deleted.add(file.size);
                removed.trashed.add(file.size);
            }
            Outcome::Kept { reason } => removed.keep_after_all(*reason, file.size),
            Outcome::Failed { error } => {
                removed.failed.add(file.size);
                outcomes
                    .first_error
                    .get_or_insert_with(|| format!("{}: {error}", file.location(&self.directory)));
            }
            Outcome::WouldDelete | Outcome::Pending | Outcome::NotAttempted => {}
        }
        outcomes.report.push(file, outcome)
    }

    /// Writes the final report, and fails if any file that was to be deleted remains.
    async fn conclude(&self, outcomes: Outcomes<'_>) -> Result<(), Error> {
        let Outcomes {
            report,
            removed,
            first_error,
        } = outcomes;
        let removal = self.removal;
        if let Some(due_at) = self.stower.as_ref().and_then(Stower::due_at) {
            removed.trash_location = removal
                .trash
                .as_ref()
                .map(|trash| trash.location.to_string());
            // The result has whole seconds, so round up.
            removed.trash_due_time = time_of(due_at.timestamp_millis() + 1000);
        }
        let written = match &removal.report {
            Some(file) => report.write(removal.connection, file).await,
            None => Ok(()),
        };
        let doomed = removed.doomed.files;
        let deleted = removed.deleted.files;
        let failed = removed.failed.files;
        if deleted + failed < doomed && removal.pause.is_on() {
            return Err(Pause::failure(&format!(
                "By then, {deleted} of {doomed} files had gone."
            )));
        }
        if let Some(first_error) = first_error {
            return Err(Error::new(
                ErrorKind::DeleteFailed,
                format!(
                    "{failed} of {doomed} files could not be deleted; the first was {first_error}. Fix that, and the next orphan scan or prune removes them."
                ),
            ));
        }
        if deleted < doomed {
            return Err(Error::new(
                ErrorKind::Interrupted,
                format!(
                    "Stopped after deleting {deleted} of {doomed} files. The next orphan scan or prune finds the rest."
                ),
            ));
        }
        written
    }
}

impl Removed {
    /// Moves a file from those to delete to those that are kept.
    fn keep_after_all(&mut self, reason: Keep, size: i64) {
        self.doomed.files -= 1;
        self.doomed.bytes = self.doomed.bytes.saturating_sub(size);
        self.kept.add(size);
        self.kept_by_reason.add(reason, size);
    }
}

/// A deleted file that has a copy counts as trashed.
fn with_copy(deletion: Option<Outcome>, copy: Option<Location>) -> Outcome {
    match (deletion, copy) {
        (Some(Outcome::Deleted), Some(copy)) => Outcome::Trashed {
            trash_path: copy.to_string(),
        },
        (deletion, _) => deletion.unwrap_or(Outcome::NotAttempted),
    }
}
