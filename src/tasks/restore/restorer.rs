//! Copies files from the trash to their original locations, and counts the outcomes.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::{FutureExt, StreamExt, stream};

use crate::api::RestoreFilesResult;
use crate::common::location::{Location, LocationHash};
use crate::common::text::counted;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::removal::trash::{self, Batch, Record, TrashRuns};
use crate::state::trash::copy_name;
use crate::storage::transfer::Transfer;
use crate::table::Table;
use crate::tasks::context::Access;

const CONCURRENT_FILES: usize = 32;

/// Which files to restore.
pub enum Source {
    /// Every file in some trashes.
    WholeTrashes {
        /// The folder and the batches of each. The latest comes first, so that its copy of a file is
        /// the one that is restored.
        trashes: Vec<(Location, Vec<Batch>)>,
        /// `None` if the table cannot be loaded.
        table: Option<Table>,
    },
    /// Every file that the table references but that is missing, from any of the table's trashes.
    AnyTrash(Table),
}

/// Restores the files. An error with one file does not stop the others, and is returned at the end.
pub async fn restore(
    source: &Source,
    access: Access<'_>,
    output: &mut Option<RestoreFilesResult>,
) -> Result<(), Error> {
    let mut restorer = Restorer {
        access,
        output,
        first_error: None,
        restored: HashSet::new(),
    };
    let work = match source {
        Source::WholeTrashes { trashes, table } => {
            restorer.restore_trashes(trashes, table.as_ref()).boxed()
        }
        Source::AnyTrash(table) => restorer.restore_missing(table).boxed(),
    };
    // A stop is caught here, before the runner sees it, so that an earlier error is still reported.
    let ended = access.unless_stopped(work).await;
    if ended.is_err() && restorer.output.is_none() {
        return ended;
    }
    restorer.output.get_or_insert_default();
    restorer.first_error.map_or(ended, Err)
}

#[derive(PartialEq)]
enum FileOutcome {
    Restored,
    /// A file already exists at the original location.
    Present,
    /// The file is neither at its original location nor in this trash.
    Missing,
    Failed,
}

struct Restorer<'a> {
    access: Access<'a>,
    output: &'a mut Option<RestoreFilesResult>,
    /// The error of the first file or trash record that failed.
    first_error: Option<Error>,
    /// The files that have been restored, or that a dry run has counted as restored.
    restored: HashSet<LocationHash>,
}

impl Restorer<'_> {
    fn counts(&mut self) -> &mut RestoreFilesResult {
        self.output.get_or_insert_default()
    }

    /// Restores every file in these trashes. Fails if one belongs to another table, or if a file is
    /// neither at its original location nor in any of them.
    async fn restore_trashes(
        &mut self,
        trashes: &[(Location, Vec<Batch>)],
        table: Option<&Table>,
    ) -> Result<(), Error> {
        let mut missing = HashMap::new();
        let mut all_batches = Vec::new();
        for (trash, batches) in trashes {
            all_batches.extend(batches.iter().map(|batch| (trash, batch)));
        }
        for (trash, batch) in all_batches {
            let Some((record, originals)) = self.read_record(batch).await else {
                continue;
            };
            if let Some(table) = table {
                check_owner(&record, table, trash)?;
            }
            let all = (0..originals.len()).collect();
            for (index, outcome) in self.restore_batch(batch, &record, &originals, all).await? {
                let exists = matches!(outcome, FileOutcome::Restored | FileOutcome::Present);
                if record.is_earlier_metadata && exists {
                    self.counts().earlier_metadata_location = Some(originals[index].to_string());
                }
                let file = &originals[index];
                match outcome {
                    FileOutcome::Present => self.counts().present_files += 1,
                    FileOutcome::Missing => _ = missing.insert(file.location_hash(), file.clone()),
                    // Another trash may have listed the file without holding a copy of it.
                    FileOutcome::Restored => _ = missing.remove(&file.location_hash()),
                    FileOutcome::Failed => {}
                }
                self.counts().missing_files = missing.len() as i64;
            }
        }
        let Some(file) = missing.values().map(Location::to_string).min() else {
            return Ok(());
        };
        let message = format!(
            "{} could be found neither at the original location nor in this trash. The first is \
             {file}.",
            counted(self.counts().missing_files, "file")
        );
        let hint = "Such a file was deleted when the trash was emptied, or another run moved it \
                    first. Look in that run's trash.";
        Err(Error::new(ErrorKind::VerificationFailed, message).with_hint(hint))
    }

    /// Restores every file that the table references but that is missing from storage.
    ///
    /// It works in passes until one restores nothing, because a restored manifest list reveals
    /// manifests that are missing, and those reveal further files. A copy whose size differs from
    /// the one that the table records is not used.
    async fn restore_missing(&mut self, table: &Table) -> Result<(), Error> {
        let context = self.access.read();
        let connection = &context.table.connection;
        let stores = connection.stores();
        let mut handled = HashSet::new();
        loop {
            let mut referenced = table.referenced_files(stores, &context.progress).await?;
            table.add_optional_files(stores, &mut referenced).await?;
            let mut locations = BTreeSet::new();
            referenced.for_each_file(|file| {
                trash::add_locations_from_path(&mut locations, &file.path);
                Ok(())
            })?;
            let runs = TrashRuns::find(connection, table, locations, &[], None).await?;
            let batches: Vec<Batch> = runs.own.into_iter().flat_map(|run| run.batches).collect();
            let mut has_restored = false;
            for batch in &batches {
                let Some((record, originals)) = self.read_record(batch).await else {
                    continue;
                };
                let is_wanted = |index: &usize| {
                    let file = &originals[*index];
                    let size = record.files[*index].size;
                    referenced.contains(file)
                        && referenced
                            .size_of(file)
                            .is_none_or(|recorded| recorded == size)
                        && !handled.contains(&file.location_hash())
                };
                let wanted = (0..originals.len()).filter(is_wanted).collect();
                for (index, outcome) in self
                    .restore_batch(batch, &record, &originals, wanted)
                    .await?
                {
                    has_restored |= outcome == FileOutcome::Restored;
                    if outcome != FileOutcome::Missing {
                        handled.insert(originals[index].location_hash());
                    }
                }
            }
            if let Access::DryRun(_) = self.access {
                return Ok(());
            }
            if !has_restored {
                let findings = &referenced.findings;
                if findings.missing_files > 0 {
                    self.counts().missing_files = findings.missing_files;
                }
                let hint = "No trash of this table holds them. Name another trash as \
                              trashLocation, or restore them from a replica or a backup.";
                return findings.to_error(hint).map_or(Ok(()), Err);
            }
        }
    }

    /// Returns a batch's record and its files' original locations, or `None` if it is unreadable.
    async fn read_record(&mut self, batch: &Batch) -> Option<(Record, Vec<Location>)> {
        match batch
            .read(self.access.read().table.connection.stores())
            .await
        {
            Ok(record) => record,
            Err(error) => {
                self.first_error.get_or_insert(error);
                None
            }
        }
    }

    /// Restores the files of a batch that have the indexes in `wanted`.
    async fn restore_batch(
        &mut self,
        batch: &Batch,
        record: &Record,
        originals: &[Location],
        wanted: Vec<usize>,
    ) -> Result<Vec<(usize, FileOutcome)>, Error> {
        let mut outcomes = Vec::new();
        if wanted.is_empty() {
            return Ok(outcomes);
        }
        let access = self.access;
        let context = access.read();
        let stores = context.table.connection.stores();
        let transfer = &Transfer::new(stores, stores);
        let contents = &batch.contents(stores).await?;
        context.progress.total_copies.add(wanted.len());
        let restore = |index: usize| async move {
            let original = &originals[index];
            let size = record.files[index].size;
            if stores.exists(original).await? {
                return Ok(FileOutcome::Present);
            }
            if contents.get(&copy_name(index)) != Some(&size) {
                return Ok(FileOutcome::Missing);
            }
            guards::check_allowed(&context.table.connection, original).await?;
            if let Access::Real(_) = access {
                let copy = batch.copy_location(index);
                let is_created = transfer
                    .copy_if_absent(&copy, original, size.cast_unsigned())
                    .await?;
                if !is_created {
                    return Ok(FileOutcome::Present);
                }
                stores.store_for(original).await?.touch(original).await;
            }
            Ok::<_, Error>(FileOutcome::Restored)
        };
        let mut attempts = stream::iter(wanted)
            .map(|index| restore(index).map(move |outcome| (index, outcome)))
            .buffer_unordered(CONCURRENT_FILES);
        while let Some((index, outcome)) = attempts.next().await {
            context.progress.finished_copies.add(1);
            let file = originals[index].location_hash();
            let outcome = match outcome {
                // A dry run does not find the files in storage that it has counted as restored.
                Ok(_) if self.restored.contains(&file) => Ok(FileOutcome::Present),
                other => other,
            };
            let outcome = outcome.unwrap_or_else(|error| {
                self.counts().failed_files += 1;
                self.first_error.get_or_insert(error);
                FileOutcome::Failed
            });
            if outcome == FileOutcome::Restored {
                self.restored.insert(file);
                let counts = self.counts();
                counts.restored_files += 1;
                counts.restored_bytes = counts
                    .restored_bytes
                    .saturating_add(record.files[index].size);
            }
            outcomes.push((index, outcome));
        }
        Ok(outcomes)
    }
}

/// Fails if the trash belongs to another table than the one that the run names.
fn check_owner(record: &Record, table: &Table, trash: &Location) -> Result<(), Error> {
    let table = table.identity();
    let has_same_location = Location::parse(&record.table_location)
        .is_ok_and(|location| location.is_same_location(&table.location));
    let has_same_uuid = record.table_uuid.is_some() && record.table_uuid == table.uuid;
    if has_same_location || has_same_uuid {
        return Ok(());
    }
    let message = format!(
        "restoreFiles.trashLocation: {trash} is the trash of the table at {}.",
        record.table_location
    );
    Err(Error::new(ErrorKind::InvalidSpec, message).with_hint("Run this on that Table."))
}
