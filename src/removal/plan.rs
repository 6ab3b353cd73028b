//! The list of files that a task will delete or keep.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::order::Age;
use super::{OwnedPlaces, guards};
use crate::api::{KeptByReason, KeptFiles};
use crate::catalog::Connection;
use crate::common::location::{Location, StoreId, below};
use crate::common::{Error, safeguard};
use crate::iceberg::metadata::is_metadata_file;
use crate::storage::spool::Spool;
use crate::table::Table;

/// Why an unreachable file stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Keep {
    TooRecent,
    Excluded,
    NestedTable,
    PendingFlinkCheckpoint,
    PendingKafkaConnectCommit,
    PrefixMismatch,
    SymbolicLink,
    IrregularName,
    LocationNotAllowed,
    UnsupportedStore,
    NeededByTable,
    /// The file was to be moved to the trash, but its content cannot be read, as with an archived object.
    CannotBeCopied,
    /// The file is in the table's directory, but not in a folder that the table's format writes to.
    UnrecognizedPath,
    /// Metadata names the file, but it is in no place that the table owns.
    OutsideTable,
    /// Another table references the file, or may reference it.
    UsedByOtherTable,
    /// The Delta log contradicts itself and has not removed the file, so the file may belong to the table.
    InconsistentLog,
}

/// How a file came to be unreferenced, which decides how it is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Provenance {
    /// Nothing shows that the file was ever this table's. The orphan scan moves it to the trash by default.
    #[default]
    Unknown,
    /// The table's own log has removed the file. It is deleted directly, unless the task sets `trash`.
    Released,
    /// An earlier version of the table's metadata. It is deleted like a released file, but only after all older ones.
    Superseded(Age),
}

impl Provenance {
    pub(super) fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }

    /// `None` for a file that may be deleted in any order.
    pub(super) fn age(&self) -> Option<Age> {
        match self {
            Self::Superseded(age) => Some(*age),
            Self::Unknown | Self::Released => None,
        }
    }

    /// For a file that the table's metadata named and no longer references.
    fn of_recorded(file: &Location) -> Self {
        if is_metadata_file(file.name()) {
            Self::Superseded(Age::of(file.name(), 0))
        } else {
            Self::Released
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Candidate {
    /// Where `key` starts, if not in the plan's directory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// Exactly as it was listed or recorded.
    pub key: String,
    pub size: i64,
    pub keep: Option<Keep>,
    #[serde(default, skip_serializing_if = "Provenance::is_unknown")]
    pub provenance: Provenance,
    /// For a copy in the trash, the location that it would be restored to. Tables reference that one, never the copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
}

impl Candidate {
    pub(super) fn directory(&self, of_plan: &Location) -> Location {
        self.directory
            .as_deref()
            .and_then(|own| Location::parse(own).ok())
            .unwrap_or_else(|| of_plan.clone())
    }

    /// Returns the location by which a table would reference this file.
    pub fn referenced_as(&self, of_plan: &Location) -> Location {
        let original = self
            .original
            .as_deref()
            .and_then(|original| Location::parse(original).ok());
        original.unwrap_or_else(|| self.directory(of_plan).join(&self.key))
    }

    pub(super) fn location(&self, of_plan: &Location) -> String {
        self.directory(of_plan).spell(&self.key)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub files: i64,
    pub bytes: i64,
}

impl Tally {
    pub fn add(&mut self, size: i64) {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size);
    }
}

/// Counts of kept files, by reason.
#[derive(Clone, Debug, Default)]
pub struct Reasons(BTreeMap<Keep, Tally>);

impl Reasons {
    pub fn add(&mut self, reason: Keep, size: i64) {
        self.0.entry(reason).or_default().add(size);
    }

    pub fn files(&self, reason: Keep) -> i64 {
        self.0.get(&reason).map_or(0, |tally| tally.files)
    }

    /// The form that a task's result has.
    pub fn to_result(&self) -> KeptByReason {
        let mut result = KeptByReason::new();
        for (reason, tally) in &self.0 {
            result.insert(
                format!("{reason:?}"),
                KeptFiles {
                    files: tally.files,
                    bytes: tally.bytes,
                },
            );
        }
        result
    }
}

/// What to delete and what to keep in one directory tree. It cannot be made for a table that the guards refuse.
pub struct Plan {
    pub(super) directory: Location,
    pub(super) candidates: Spool<Candidate>,
    pub doomed: Tally,
    pub kept: Tally,
    pub kept_by_reason: Reasons,
    /// The oldest superseded metadata file that is too recent to delete.
    oldest_recent_version: Option<Age>,
    /// Whether the files that other tables use have been taken out.
    pub is_checked_against_other_tables: bool,
}

impl Plan {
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
            doomed: Tally::default(),
            kept: Tally::default(),
            kept_by_reason: Reasons::default(),
            oldest_recent_version: None,
            is_checked_against_other_tables: false,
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
            self.doomed.add(candidate.size);
        }
        if let (Some(Keep::TooRecent), Some(age)) = (candidate.keep, candidate.provenance.age()) {
            self.oldest_recent_version = Some(
                self.oldest_recent_version
                    .map_or(age, |oldest| oldest.min(age)),
            );
        }
        self.candidates.push(candidate)
    }

    /// Keeps the metadata files that follow one that is too recent to delete, so that its history has no gap.
    ///
    /// File times are out of order after a table has been copied, or a metadata file restored.
    pub fn keep_versions_after_a_recent_one(&mut self) -> Result<(), Error> {
        let Some(oldest) = self.oldest_recent_version else {
            return Ok(());
        };
        for batch in self.take_candidates().batches(1024)? {
            for mut file in batch? {
                if file.provenance.age().is_some_and(|age| age > oldest) {
                    file.keep.get_or_insert(Keep::TooRecent);
                }
                self.push(&file)?;
            }
        }
        Ok(())
    }

    /// Takes out all candidates and resets the counts, so that a filter can push each one back with a new verdict.
    pub fn take_candidates(&mut self) -> Spool<Candidate> {
        self.doomed = Tally::default();
        self.kept = Tally::default();
        self.kept_by_reason = Reasons::default();
        std::mem::take(&mut self.candidates)
    }

    /// Keeps, for this reason, each file that the plan would delete and that `is_needed`.
    pub fn keep_if(
        &mut self,
        reason: Keep,
        is_needed: impl Fn(&Location) -> bool,
    ) -> Result<(), Error> {
        for batch in self.take_candidates().batches(1024)? {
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

    /// Reads back every candidate. Nothing may be pushed until the last batch has been read.
    pub fn batches(
        &mut self,
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<Candidate>, Error>> + Send, Error> {
        self.candidates.batches(size)
    }

    /// Adds a file that metadata named, which unlike a listed one may be anywhere. `was_normal` says whether its path
    /// was written without `//` and the like.
    pub async fn push_recorded(
        &mut self,
        connection: &Connection,
        owned: &mut OwnedPlaces,
        text: &str,
        size: i64,
        was_normal: bool,
    ) -> Result<(), Error> {
        let (Ok(file), root) = (Location::parse(text), &self.directory) else {
            return Ok(());
        };
        let store = file.store_id();
        // In a table on S3, a path without a scheme is no file of the worker's own disk.
        let is_reachable =
            matches!(store, StoreId::S3 { .. }) || connection.stores().reaches(root, &store);
        let keep = if !is_reachable {
            Some(Keep::UnsupportedStore)
        } else if store != StoreId::Local && (!was_normal || text.contains(char::is_control)) {
            Some(Keep::IrregularName)
        } else if !root.contains(&file) && !guards::is_allowed(connection, &file).await? {
            Some(Keep::LocationNotAllowed)
        } else if safeguard!(
            "an expiry keeps imported files",
            !owned.contains(&file),
            false
        ) {
            Some(Keep::OutsideTable)
        } else {
            None
        };
        // Outside the table, one directory for a whole bucket keeps the batches large.
        let directory = match store {
            _ if root.contains(&file) => None,
            StoreId::Local => file.parent(),
            _ => Some(file.with_path("")),
        };
        let key = below(directory.as_ref().unwrap_or(root).path(), file.path())
            .unwrap_or_default()
            .to_owned();
        let keep = keep.or(key.is_empty().then_some(Keep::IrregularName));
        self.push(&Candidate {
            directory: directory.map(|directory| directory.to_string()),
            key,
            size,
            keep,
            provenance: Provenance::of_recorded(&file),
            original: None,
        })
    }
}
