//! The set of files that a table references, and whether each is in storage at its recorded size.
//!
//! A damaged manifest is recorded and skipped, so the set may be incomplete. Tasks that look for
//! files to delete use a [`ReferenceWalker`](super::ReferenceWalker) instead.

mod delta;
mod findings;
mod iceberg;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

pub use self::findings::FileCheck;
use super::Table;
use crate::common::location::{Location, LocationHash, hash_path_text};
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::storage::Stores;
use crate::storage::file_sizes::FileSizes;
use crate::storage::spool::Spool;

const BATCH_FILES: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct ReferencedFile {
    pub path: String,
    pub size: Option<i64>,
    /// Whether the file was read while the set was collected, so that its size is already known.
    was_read: bool,
}

#[derive(Default)]
struct IndexEntry {
    size: Option<i64>,
    /// A hash of the path exactly as the table's metadata has it.
    path_hash: u64,
}

/// Only hashes and sizes are held in memory. The paths are spooled to scratch space.
#[derive(Default)]
pub struct ReferencedFiles {
    index: HashMap<LocationHash, IndexEntry>,
    files: Mutex<Spool<ReferencedFile>>,
    pub findings: FileCheck,
}

impl Table {
    /// Collects the files that the table must have, and checks each against its recorded size.
    ///
    /// For Iceberg those are the files of every snapshot. For Delta they are the live files,
    /// because a healthy table may have vacuumed any other.
    pub async fn referenced_files(
        &self,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<ReferencedFiles, Error> {
        let mut files = match self {
            Self::Iceberg(table) => {
                Box::pin(ReferencedFiles::of_iceberg(table, stores, progress)).await?
            }
            Self::Delta(table) => Box::pin(ReferencedFiles::of_delta(table, stores)).await?,
        };
        let location = self.identity().location;
        files.check_sizes(stores, &location, progress).await?;
        Ok(files)
    }

    /// Adds the files that the table names for its history, and that a healthy table may lack.
    /// Those are earlier metadata files in Iceberg, and recently removed files and change data in
    /// Delta.
    pub async fn add_optional_files(
        &self,
        stores: &Stores,
        files: &mut ReferencedFiles,
    ) -> Result<(), Error> {
        match self {
            Self::Iceberg(table) => {
                files.add_metadata_files(table);
                Ok(())
            }
            Self::Delta(table) => Box::pin(files.add_retained_files(table, stores)).await,
        }
    }
}

impl ReferencedFiles {
    /// Adds a file. `path` is its location exactly as the table's metadata has it.
    ///
    /// A file that is added again with a different size is spooled again, so each size is checked.
    pub fn add(
        &mut self,
        file: &Location,
        path: &str,
        size: Option<i64>,
        was_read: bool,
    ) -> Result<(), Error> {
        let entry = IndexEntry {
            size,
            path_hash: hash_path_text(path),
        };
        match self.index.insert(file.location_hash(), entry) {
            Some(known) if known.size == size => return Ok(()),
            Some(_) => {}
            None => self.findings.checked_files += 1,
        }
        let files = self.files.get_mut().unwrap_or_else(PoisonError::into_inner);
        files.push(&ReferencedFile {
            path: path.to_owned(),
            size,
            was_read,
        })
    }

    /// Adds a file that the table references, but that may be missing from a healthy table.
    fn add_optional(&mut self, file: &Location) {
        self.index.entry(file.location_hash()).or_default();
    }

    /// Looks up the size of each file that has not been read, and records those that are missing or
    /// have the wrong size. `root` is the directory that holds most of the files.
    pub async fn check_sizes(
        &mut self,
        stores: &Stores,
        root: &Location,
        progress: &Progress,
    ) -> Result<(), Error> {
        let holdings = FileSizes::prepare(stores, root, self.index.len(), progress).await?;
        self.check_sizes_in(&holdings).await
    }

    /// Does what [`Self::check_sizes`] does, with lookups that the caller has prepared.
    pub async fn check_sizes_in(&mut self, holdings: &FileSizes<'_>) -> Result<(), Error> {
        let files = self.files.get_mut().unwrap_or_else(PoisonError::into_inner);
        for batch in files.batches(BATCH_FILES)? {
            let unread: Vec<ReferencedFile> =
                batch?.into_iter().filter(|file| !file.was_read).collect();
            let locations: Result<Vec<_>, _> = unread
                .iter()
                .map(|file| Location::parse(&file.path))
                .collect();
            let locations =
                locations.map_err(|error| Error::new(ErrorKind::UnsupportedTable, error))?;
            for (file, size) in unread.iter().zip(holdings.sizes(&locations).await?) {
                self.findings.check_size(&file.path, size, file.size);
            }
        }
        Ok(())
    }

    /// Visits every file except the optional ones.
    pub fn for_each_file(
        &self,
        mut visit: impl FnMut(ReferencedFile) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        for batch in files.batches(BATCH_FILES)? {
            for file in batch? {
                visit(file)?;
            }
        }
        Ok(())
    }

    /// Makes [`Self::contains`] and [`Self::size_of`] cover the files of `other` too.
    pub fn extend_index(&mut self, other: Self) {
        self.index.extend(other.index);
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    pub fn contains(&self, file: &Location) -> bool {
        self.index.contains_key(&file.location_hash())
    }

    pub fn size_of(&self, file: &Location) -> Option<i64> {
        self.index.get(&file.location_hash())?.size
    }

    /// Returns true if the table references the file by exactly this text.
    pub fn contains_exact_path(&self, path: &str) -> bool {
        let known = Location::parse(path)
            .ok()
            .and_then(|file| self.index.get(&file.location_hash()));
        known.is_some_and(|entry| entry.path_hash == hash_path_text(path))
    }
}
