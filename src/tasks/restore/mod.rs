//! `restoreFiles`: copies files back from the trash. It overwrites and deletes nothing.

use std::collections::{BTreeSet, HashSet};

use futures::{FutureExt, StreamExt, stream};

use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::{RestoreFilesResult, RestoreFilesSpec, validate};
use crate::catalog::TableHandle;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::removal::trash::{self, Batch, Record, Runs};
use crate::state::trash::copy_name;
use crate::storage::Stores;
use crate::storage::transfer::Transfer;
use crate::table::Table;

const CONCURRENT_FILES: usize = 32;

/// Brings back one run's trash, or whatever the table reaches and lacks.
#[must_use]
pub struct RestoreFiles {
    pub(crate) context: TaskContext,
    pub(crate) spec: RestoreFilesSpec,
}

impl RestoreFiles {
    /// A real run.
    pub fn new(table: &TableHandle, spec: RestoreFilesSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Only counts. It cannot see the files that a missing manifest names.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// A file that cannot come back fails the task, and the others still do. It can be repeated.
    pub async fn execute(self) -> Result<RestoreFilesResult, TaskError<RestoreFilesResult>> {
        self.context.conclude(self.restore().boxed().await)
    }

    async fn restore(&self) -> Progressed<RestoreFilesResult> {
        validate::restore_files("restoreFiles", &self.spec).into_result()?;
        let (context, stores) = (&self.context, self.context.table.connection.stores());
        let mut restorer = Restorer {
            context,
            stores,
            result: Default::default(),
            trouble: None,
        };
        let restored = match self.spec.trash_location.as_deref().map(Location::parse) {
            Some(trash) => restorer
                .all_of(trash.map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?)
                .boxed(),
            None => restorer.all_that_is_lacking().boxed(),
        };
        match context.unless_stopped(restored).await {
            Err(failure) if restorer.result == Default::default() => Err(failure),
            ended => Ok((restorer.result, restorer.trouble.or(ended.err()))),
        }
    }
}

enum Fate {
    Restored,
    Present,
    Missing,
    Failed,
}

struct Restorer<'a> {
    context: &'a TaskContext,
    stores: &'a Stores,
    result: RestoreFilesResult,
    /// The first file or record that failed.
    trouble: Option<Error>,
}

impl Restorer<'_> {
    async fn all_of(&mut self, trash: Location) -> Result<(), Error> {
        let mut batches = Batch::of_run(self.stores, &trash).await?;
        if batches.is_empty() {
            return Err(Error::new(
                ErrorKind::InvalidSpec,
                format!(
                    "restoreFiles.trashLocation: there is no trash at {trash}. Give the trashLocation of a run's result; \
                 if this is one, it has been emptied."
                ),
            ));
        }
        // The table may be unreadable for the very lack of these files.
        let table = Table::load_to_read(&self.context.table).await.ok();
        if let Some(table) = &table {
            // The table's own runs know whether its directory has been moved since.
            let runs =
                Runs::find(&self.context.table.connection, table, BTreeSet::new(), &[]).await;
            let mut runs = runs.map(|runs| runs.own).unwrap_or_default().into_iter();
            batches = runs
                .find(|run| run.folder.same_place(&trash))
                .map_or(batches, |run| run.batches);
        }
        let mut first_missing = None;
        for batch in &batches {
            let Some((record, origins)) = self.read(batch).await else {
                continue;
            };
            table
                .iter()
                .try_for_each(|table| check_owner(&record, table, &trash))?;
            for (index, fate) in self
                .bring_back(batch, &record, &origins, (0..origins.len()).collect())
                .await?
            {
                self.result.present_files += i64::from(matches!(fate, Fate::Present));
                if matches!(fate, Fate::Missing) {
                    self.result.missing_files += 1;
                    first_missing.get_or_insert_with(|| origins[index].clone());
                }
            }
        }
        first_missing.map_or(Ok(()), |file| {
            Err(Error::new(ErrorKind::VerificationFailed, format!(
                "{} files are neither in their place nor in this trash; the first is {file}. They have been emptied, or \
                 another run took them first: look in its trash.",
                self.result.missing_files
            )))
        })
    }

    async fn all_that_is_lacking(&mut self) -> Result<(), Error> {
        let (context, stores) = (self.context, self.stores);
        let table = Table::load_to_read(&context.table)
            .await
            .map_err(|failure| match failure.kind {
                ErrorKind::ReadFailed => Error::new(
                    failure.kind,
                    format!(
                        "{} If it is in a trash, name that as trashLocation.",
                        failure
                    ),
                ),
                _ => failure,
            })?;
        let mut settled = HashSet::new();
        // A list that comes back names manifests, and those name more files.
        loop {
            let mut referenced = table.referenced_files(stores, &context.progress).await?;
            table.add_optional_files(stores, &mut referenced).await?;
            let mut locations = BTreeSet::new();
            referenced.each_file(|file| {
                trash::locations_in_paths(&mut locations, &file.path);
                Ok(())
            })?;
            let runs = Runs::find(&context.table.connection, &table, locations, &[]).await?;
            let batches: Vec<Batch> = runs.own.into_iter().flat_map(|run| run.batches).collect();
            let before = self.result.restored_files;
            for batch in &batches {
                let Some((record, origins)) = self.read(batch).await else {
                    continue;
                };
                let is_wanted = |index: &usize| {
                    let (file, size) = (&origins[*index], record.files[*index].size);
                    referenced.reaches(file)
                        && referenced
                            .size_of(file)
                            .is_none_or(|recorded| recorded == size)
                        && !settled.contains(&file.key())
                };
                let wanted = (0..origins.len()).filter(is_wanted).collect();
                let fates = self.bring_back(batch, &record, &origins, wanted).await?;
                let found = fates
                    .iter()
                    .filter(|(_, fate)| !matches!(fate, Fate::Missing));
                settled.extend(found.map(|(index, _)| origins[*index].key()));
            }
            if context.dry_run {
                return Ok(());
            }
            if self.result.restored_files == before {
                self.result.missing_files = referenced.findings.missing_files;
                let advice = "No trash of this table holds them. Name another trash as trashLocation, or restore them from a replica or a backup.";
                return referenced.findings.failure(advice).map_or(Ok(()), Err);
            }
        }
    }

    async fn read(&mut self, batch: &Batch) -> Option<(Record, Vec<Location>)> {
        batch
            .read(self.stores)
            .await
            .map_err(|failure| self.trouble.get_or_insert(failure))
            .ok()?
    }

    /// `wanted` are places in the batch.
    async fn bring_back(
        &mut self,
        batch: &Batch,
        record: &Record,
        origins: &[Location],
        wanted: Vec<usize>,
    ) -> Result<Vec<(usize, Fate)>, Error> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let (context, stores, mut fates) = (self.context, self.stores, Vec::new());
        let (transfer, contents) = (
            &Transfer::new(stores, stores),
            &batch.contents(stores).await?,
        );
        context.progress.copies.add(wanted.len());
        let restore = |index: usize| async move {
            let (origin, size) = (&origins[index], record.files[index].size);
            if stores.exists(origin).await? {
                return Ok(Fate::Present);
            }
            if contents.get(&copy_name(index)) != Some(&size) {
                return Ok(Fate::Missing);
            }
            guards::check_allowed(&context.table.connection, origin).await?;
            if !context.dry_run {
                if !transfer
                    .copy_if_absent(&batch.copy(index), origin, size.cast_unsigned())
                    .await?
                {
                    return Ok(Fate::Present);
                }
                stores.holding(origin).await?.touch(origin).await;
            }
            Ok::<_, Error>(Fate::Restored)
        };
        let restored =
            stream::iter(wanted).map(|index| restore(index).map(move |fate| (index, fate)));
        let mut restored = restored.buffer_unordered(CONCURRENT_FILES);
        while let Some((index, fate)) = restored.next().await {
            context.progress.finished_copies.add(1);
            let fate = fate.unwrap_or_else(|failure| {
                self.result.failed_files += 1;
                self.trouble.get_or_insert(failure);
                Fate::Failed
            });
            if matches!(fate, Fate::Restored) {
                self.result.restored_files += 1;
                self.result.restored_bytes = self
                    .result
                    .restored_bytes
                    .saturating_add(record.files[index].size);
            }
            fates.push((index, fate));
        }
        Ok(fates)
    }
}

fn check_owner(record: &Record, table: &Table, trash: &Location) -> Result<(), Error> {
    let table = table.identity();
    let is_here = Location::parse(&record.table_location)
        .is_ok_and(|location| location.same_place(&table.location));
    if is_here || (record.table_uuid.is_some() && record.table_uuid == table.uuid) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::InvalidSpec,
        format!(
            "restoreFiles.trashLocation: {trash} is the trash of the table at {}. Run this on that Table.",
            record.table_location
        ),
    ))
}
