//! The list of files that a task will delete or keep.

use super::candidate::{Candidate, KeepReason, Provenance};
use super::counts::{FileCount, KeptCounts};
use super::guards;
use super::owned_locations::OwnedLocations;
use super::version_order::VersionOrder;
use crate::catalog::Connection;
use crate::common::location::{Location, StoreId, relative_path};
use crate::common::{Error, safeguard};
use crate::storage::spool::Spool;
use crate::table::Table;

/// How many candidates are read back from scratch space at a time.
pub(super) const CANDIDATES_PER_BATCH: usize = 1024;

/// The unreferenced files of a table, each with the decision to delete or keep it.
///
/// A plan can be created only for a table that passes the guards. The candidates are held in
/// scratch space, so memory does not grow with their number.
pub struct Plan {
    pub(super) directory: Location,
    pub(super) candidates: Spool<Candidate>,
    /// The files that are to be deleted.
    pub to_delete: FileCount,
    pub kept: FileCount,
    pub kept_by_reason: KeptCounts,
    /// The oldest superseded metadata file that is too recent to delete.
    oldest_recent_version: Option<VersionOrder>,
    /// Whether the ownership check has marked the files that other tables use as kept.
    pub is_checked_against_other_tables: bool,
    /// Whether any candidate is a copy in the trash.
    pub(super) has_trash_copies: bool,
}

impl Plan {
    /// Creates an empty plan. Fails if the guards refuse the table, or if `directory` is outside
    /// the Catalog's `allowedLocations`.
    pub async fn new(
        connection: &Connection,
        table: &Table,
        directory: Location,
    ) -> Result<Self, Error> {
        guards::check_table(table)?;
        guards::check_allowed(connection, &directory).await?;
        Ok(Self {
            directory,
            candidates: Spool::default(),
            to_delete: FileCount::default(),
            kept: FileCount::default(),
            kept_by_reason: KeptCounts::default(),
            oldest_recent_version: None,
            is_checked_against_other_tables: false,
            has_trash_copies: false,
        })
    }

    pub fn directory(&self) -> &Location {
        &self.directory
    }

    pub fn push(&mut self, candidate: &Candidate) -> Result<(), Error> {
        if let Some(reason) = candidate.keep {
            self.kept.add(candidate.size);
            self.kept_by_reason.add(reason, candidate.size);
        } else {
            self.to_delete.add(candidate.size);
        }
        if let (Some(KeepReason::TooRecent), Some(age)) =
            (candidate.keep, candidate.provenance.version_order())
        {
            self.oldest_recent_version = Some(
                self.oldest_recent_version
                    .map_or(age, |oldest| oldest.min(age)),
            );
        }
        self.has_trash_copies |= candidate.original.is_some();
        self.candidates.push(candidate)
    }

    /// Keeps every metadata file that is a later version than one that is too recent to delete.
    ///
    /// Modification times are out of order after a table has been copied or a metadata file has
    /// been restored. Deleting by time alone could then leave a gap in the history, and the
    /// versions before the gap would look like the metadata of another catalog.
    pub fn keep_versions_after_a_recent_one(&mut self) -> Result<(), Error> {
        let Some(oldest) = self.oldest_recent_version else {
            return Ok(());
        };
        for batch in self.take_candidates().batches(CANDIDATES_PER_BATCH)? {
            for mut file in batch? {
                if file
                    .provenance
                    .version_order()
                    .is_some_and(|age| age > oldest)
                {
                    file.keep.get_or_insert(KeepReason::TooRecent);
                }
                self.push(&file)?;
            }
        }
        Ok(())
    }

    /// Removes all candidates and resets the counts, so that the caller can push each one back with
    /// a new decision.
    pub fn take_candidates(&mut self) -> Spool<Candidate> {
        self.to_delete = FileCount::default();
        self.kept = FileCount::default();
        self.kept_by_reason = KeptCounts::default();
        std::mem::take(&mut self.candidates)
    }

    /// Marks each file that the plan would delete as kept for `reason`, if `is_needed` returns true
    /// for it.
    pub fn keep_if(
        &mut self,
        reason: KeepReason,
        is_needed: impl Fn(&Location) -> bool,
    ) -> Result<(), Error> {
        for batch in self.take_candidates().batches(CANDIDATES_PER_BATCH)? {
            for mut file in batch? {
                if file.keep.is_none()
                    && is_needed(&file.directory(&self.directory).join(&file.key))
                {
                    file.keep = Some(reason);
                }
                self.push(&file)?;
            }
        }
        Ok(())
    }

    /// Reads the candidates back in batches of `size`. The caller must not push a candidate until
    /// it has read the last batch.
    pub fn batches(
        &mut self,
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<Candidate>, Error>> + Send, Error> {
        self.candidates.batches(size)
    }

    /// Adds a file that the table's metadata once referenced. A path that cannot be parsed is left
    /// out, and so is never deleted.
    ///
    /// A listed file is always below the plan's directory, but metadata can contain any path. The
    /// file is therefore kept unless all of these hold:
    ///
    /// - It is in a store that this table's credentials are meant for.
    /// - Its key is unambiguous. On an object store, `a//b` and `a/b` are different objects, so
    ///   deleting the normalised path might delete the wrong one. `was_normalised` says whether the
    ///   metadata had the path in its normal form.
    /// - It is below the plan's directory or within the Catalog's `allowedLocations`.
    /// - It is in a directory that the table owns.
    pub async fn push_from_metadata(
        &mut self,
        connection: &Connection,
        owned: &mut OwnedLocations,
        path: &str,
        size: i64,
        was_normalised: bool,
    ) -> Result<(), Error> {
        let Ok(file) = Location::parse(path) else {
            return Ok(());
        };
        let root = &self.directory;
        let store = file.store_id();
        // If a table on S3 has a path without a scheme, that path does not mean the worker's disk.
        let is_accessible = matches!(store, StoreId::S3 { .. })
            || connection.stores().has_identity_for(root, &store);
        let mut keep = if !is_accessible {
            Some(KeepReason::UnsupportedStore)
        } else if store != StoreId::Local && (!was_normalised || path.contains(char::is_control)) {
            Some(KeepReason::IrregularName)
        } else if !root.contains(&file) && !guards::is_allowed(connection, &file).await? {
            Some(KeepReason::LocationNotAllowed)
        } else if safeguard!(
            "an expiry keeps imported files",
            !owned.contains(&file),
            false
        ) {
            Some(KeepReason::OutsideTable)
        } else {
            None
        };
        // One delete request covers the files of one directory. Using the bucket's root for all
        // files outside the table keeps the requests large.
        let directory = match store {
            _ if root.contains(&file) => None,
            StoreId::Local => file.parent(),
            _ => Some(file.with_path("")),
        };
        let key = relative_path(directory.as_ref().unwrap_or(root).path(), file.path())
            .unwrap_or_default()
            .to_owned();
        // An empty key would name the directory itself.
        if key.is_empty() {
            keep.get_or_insert(KeepReason::IrregularName);
        }
        self.push(&Candidate {
            directory: directory.map(|directory| directory.to_string()),
            key,
            size,
            keep,
            provenance: Provenance::of_file_from_metadata(&file),
            original: None,
        })
    }
}
