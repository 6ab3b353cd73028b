//! The set of files that a table references, and whether each is in storage at its recorded size.
//!
//! Collecting the set goes on past a damaged manifest and records the damage, so the set may be
//! incomplete. Tasks that look for garbage use a [`ReferenceWalker`](super::ReferenceWalker).

mod delta;
mod findings;
mod iceberg;

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Serialize};

pub use self::findings::Findings;
use super::Table;
use crate::common::location::{Location, PlaceKey, text_key};
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::storage::Stores;
use crate::storage::holdings::Holdings;
use crate::storage::spool::Spool;

#[derive(Serialize, Deserialize)]
pub struct ReferencedFile {
    pub path: String,
    pub size: Option<i64>,
    /// Whether the file was read while the set was collected, so that its size is already known.
    was_read: bool,
}

#[derive(Default)]
pub struct ReferencedFiles {
    /// Each file's size, and a hash of how the table spells it.
    places: HashMap<PlaceKey, (Option<i64>, u64)>,
    files: Mutex<Spool<ReferencedFile>>,
    pub findings: Findings,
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
        files.hold_to_sizes(stores, &location, progress).await?;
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
    /// `path` is how the table spells `file`.
    pub fn add(
        &mut self,
        file: &Location,
        path: &str,
        size: Option<i64>,
        was_read: bool,
    ) -> Result<(), Error> {
        let known = self.places.insert(file.key(), (size, text_key(path)));
        self.findings.checked_files += i64::from(known.is_none());
        match known {
            Some((known, _)) if known == size => Ok(()),
            _ => self
                .files
                .get_mut()
                .unwrap_or_else(PoisonError::into_inner)
                .push(&ReferencedFile {
                    path: path.to_owned(),
                    size,
                    was_read,
                }),
        }
    }

    /// Adds a file that the table names, but that a healthy one may lack.
    fn add_optional(&mut self, file: &Location) {
        self.places.entry(file.key()).or_default();
    }

    /// Asks about each file that has not been read. Most of them lie under `root`.
    pub async fn hold_to_sizes(
        &mut self,
        stores: &Stores,
        root: &Location,
        progress: &Progress,
    ) -> Result<(), Error> {
        let holdings = &Holdings::of(stores, root, self.places.len(), progress).await?;
        for batch in self
            .files
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner)
            .batches(4096)?
        {
            let unread: Vec<ReferencedFile> =
                batch?.into_iter().filter(|file| !file.was_read).collect();
            let locations: Result<Vec<_>, _> = unread
                .iter()
                .map(|file| Location::parse(&file.path))
                .collect();
            let locations =
                locations.map_err(|error| Error::new(ErrorKind::UnsupportedTable, error))?;
            for (file, size) in unread.iter().zip(holdings.sizes(&locations).await?) {
                self.findings.compare(&file.path, size, file.size);
            }
        }
        Ok(())
    }

    pub fn each_file(
        &self,
        mut visit: impl FnMut(ReferencedFile) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        files
            .batches(4096)?
            .try_for_each(|batch| batch?.into_iter().try_for_each(&mut visit))
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn reaches(&self, file: &Location) -> bool {
        self.places.contains_key(&file.key())
    }

    pub fn size_of(&self, file: &Location) -> Option<i64> {
        self.places.get(&file.key())?.0
    }

    /// Whether the table reaches the file under exactly this text.
    pub fn spells(&self, path: &str) -> bool {
        let known = Location::parse(path)
            .ok()
            .and_then(|file| self.places.get(&file.key()));
        known.is_some_and(|(_, spelling)| *spelling == text_key(path))
    }
}
