//! The staging location, which receives the rewritten files and the file list.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;

use crate::api::prefixes::Prefixes;
use crate::catalog::Connection;
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::removal::guards;
use crate::replica::relocation::{Destination, RelocatedFile, RelocationPlan};
use crate::storage::spool::Spool;
use crate::storage::transfer::copy_error;
use crate::storage::{Store, StoreError, Stores, WriteMode};
use crate::table::ReferencedFiles;

pub struct Staging<'a> {
    pub location: Location,
    stores: &'a Stores,
    prefixes: &'a Prefixes,
    at_start: ReferencedFiles,
    /// The table's location: this Catalog's settings are meant for its cloud, so a target there can be looked at.
    table_location: Location,
    target_is_closed: AtomicBool,
}

/// Quoted by RFC 4180 only where needed, as scripts for Spark's list expect no quotes.
fn csv_field(text: &str) -> Cow<'_, str> {
    let is_plain = b",\"\r\n"
        .iter()
        .all(|special| !text.as_bytes().contains(special));
    if is_plain {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(format!("\"{}\"", text.replace('"', "\"\"")))
    }
}

impl<'a> Staging<'a> {
    pub async fn new(
        connection: &'a Connection,
        table: &IcebergTable,
        chosen_location: Option<&Location>,
        prefixes: &'a Prefixes,
        at_start: ReferencedFiles,
    ) -> Result<Self, Error> {
        let location = match chosen_location {
            Some(chosen) => chosen.clone(),
            None => table
                .metadata_location
                .join(&format!("../copy-table-staging-{}", uuid::Uuid::new_v4())),
        };
        guards::check_allowed(connection, &location).await?;
        let stores = connection.stores();
        let table_location = table.location.clone();
        Ok(Self {
            location,
            stores,
            prefixes,
            at_start,
            table_location,
            target_is_closed: AtomicBool::new(false),
        })
    }

    /// Mirrors the path below its prefix, and with several prefixes has a numbered folder for each.
    fn staged(&self, file: &RelocatedFile) -> Location {
        let (index, rest) = self
            .prefixes
            .split(&file.source)
            .map(|(pair, rest)| (pair.index, rest))
            .unwrap_or_default();
        self.location.join(&if self.prefixes.pairs().len() > 1 {
            format!("{index}/{rest}")
        } else {
            rest
        })
    }

    pub async fn write_list(
        &self,
        plan: &mut RelocationPlan,
        versions: &[RelocatedFile],
    ) -> Result<Location, Error> {
        let mut list = Spool::<()>::default();
        let mut line = |source: &str, target: &str| {
            list.push_line(&format!("{},{}", csv_field(source), csv_field(target)))
        };
        for batch in plan.verbatim_files.batches(4096)? {
            batch?
                .iter()
                .try_for_each(|plain| line(&plain.file.source, &plain.file.target))?;
        }
        // Last, so that copying in order shows no version before its files.
        plan.files_to_rewrite()
            .chain(versions)
            .try_for_each(|file| line(&self.staged(file).to_string(), &file.target))?;
        let file = self.location.join("file-list");
        let written = self
            .stores
            .store_for(&file)
            .await?
            .write(&file, list.bytes()?)
            .await;
        written
            .map(|()| file.clone())
            .map_err(|error| copy_error(&file, &error))
    }

    /// The earlier copy may have come from another program, so only the target knows its sizes for certain.
    async fn open_target(
        &self,
        file: &RelocatedFile,
    ) -> Result<Option<(Arc<dyn Store>, Location)>, Error> {
        let target = file.target_location()?;
        let is_open = match target.store_id() {
            StoreId::Local => true,
            other => {
                self.stores.has_identity_for(&self.table_location, &other)
                    && !self.target_is_closed.load(Ordering::Relaxed)
            }
        };
        Ok(if is_open {
            Some((self.stores.store_for(&target).await?, target))
        } else {
            None
        })
    }

    fn answer<T>(&self, file: &RelocatedFile, answer: Result<T, StoreError>) -> Option<T> {
        let error = match answer {
            Ok(answer) => return Some(answer),
            Err(StoreError::NotFound) => return None,
            Err(error) => error,
        };
        if !self.target_is_closed.swap(true, Ordering::Relaxed) {
            let cause = if matches!(error, StoreError::Denied(_)) {
                "access was denied"
            } else {
                "it cannot be read"
            };
            tracing::warn!(
                "{}: {cause}, so it is taken to be what this version of Lakewarden would stage.",
                file.target
            );
        }
        None
    }
}

#[async_trait]
impl Destination for Staging<'_> {
    fn has_file(&self, file: &RelocatedFile) -> Result<bool, Error> {
        Ok(!self.at_start.is_empty() && self.at_start.contains(&file.source_location()?))
    }

    async fn existing_size(&self, file: &RelocatedFile) -> Result<Option<i64>, Error> {
        let Some((store, target)) = self.open_target(file).await? else {
            return Ok(None);
        };
        Ok(self.answer(file, store.size(&target).await))
    }

    async fn existing_content(&self, file: &RelocatedFile) -> Result<Option<Bytes>, Error> {
        let Some((store, target)) = self.open_target(file).await? else {
            return Ok(None);
        };
        Ok(self.answer(file, store.read(&target).await))
    }

    /// Never overwrites: a staging location at the source's own prefix would otherwise destroy the table.
    async fn put(&self, file: &RelocatedFile, content: Bytes) -> Result<(), Error> {
        let staged = self.staged(file);
        let created = self
            .stores
            .store_for(&staged)
            .await?
            .put(&staged, content.clone(), WriteMode::IfAbsent)
            .await;
        if created.map_err(|error| copy_error(&staged, &error))?
            || self.stores.read(&staged).await? == content
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::WriteFailed,
            format!("{staged} exists with other content. Choose an empty stagingLocation."),
        ))
    }
}
