//! Decides whether to delete or keep each listed file that the table does not reference.

use std::time::Duration;

use globset::GlobSet;

use super::findings::Findings;
use super::referenced::{ReferenceStatus, ReferencedSet};
use super::scope::Scope;
use crate::api::PrefixMismatchMode;
use crate::api::ownership::canonical_url::with_parents;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::location::{Location, relative_path};
use crate::common::{Error, ErrorKind, safeguard};
use crate::removal::{Candidate, KeepReason, Plan, Provenance, VersionOrder};
use crate::storage::spool::Spool;
use crate::storage::transfer::can_copy;
use crate::storage::{Entry, EntryKind};

/// How many listed entries are read back from scratch space at a time.
const BATCH_ENTRIES: usize = 4096;

/// A file that a writer may still commit is looked at again after this time.
const PENDING_FILE_WAIT: Duration = Duration::from_hours(24);

/// Everything that the decision for one file depends on.
pub struct Classifier<'a> {
    pub settings: &'a DeleteOrphanFilesSettings,
    /// The table's trash, or `None` if orphans are deleted directly.
    pub trash: Option<Location>,
    pub table_location: &'a Location,
    pub scope: &'a Scope,
    pub referenced: &'a ReferencedSet,
    pub findings: &'a Findings,
    pub exclude: GlobSet,
}

impl Classifier<'_> {
    /// Adds a candidate to the plan for each entry that is still unreferenced. Returns how long it
    /// takes until one of the kept files may become an orphan.
    pub async fn add_candidates(
        &self,
        plan: &mut Plan,
        unreferenced: &mut Spool<Entry>,
    ) -> Result<Option<Duration>, Error> {
        let root = &self.scope.root;
        let mut shortest_wait = None;
        for batch in unreferenced.batches(BATCH_ENTRIES)? {
            // A local listing has no sizes and times, so they are fetched for these files only.
            let entries = self
                .scope
                .store
                .fill_stats(root, batch?)
                .await
                .map_err(|error| error.to_read_error(root))?;
            for entry in entries {
                // A commit during the scan, or a symbolic link, may have added a reference.
                let status = self.referenced.status(&entry);
                if status != ReferenceStatus::Referenced {
                    let modified_micros = entry.stat.map(|stat| stat.modified_micros);
                    let candidate = self.classify(entry, status)?;
                    let wait = self.time_until_due(&candidate, modified_micros);
                    shortest_wait = wait.into_iter().chain(shortest_wait).min();
                    plan.push(&candidate)?;
                }
            }
        }
        Ok(shortest_wait)
    }

    /// Returns `None` unless the reason to keep the file passes with time.
    fn time_until_due(&self, file: &Candidate, modified_micros: Option<i64>) -> Option<Duration> {
        match file.keep? {
            KeepReason::TooRecent => {
                let cutoff = self
                    .findings
                    .cutoff_for(file.provenance == Provenance::Released);
                let micros = modified_micros?.abs_diff(cutoff.timestamp_micros());
                Some(Duration::from_micros(micros))
            }
            KeepReason::PendingWrite
            | KeepReason::PendingFlinkCheckpoint
            | KeepReason::PendingKafkaConnectCommit => Some(PENDING_FILE_WAIT),
            _ => None,
        }
    }

    fn classify(&self, entry: Entry, status: ReferenceStatus) -> Result<Candidate, Error> {
        let file = self.scope.root.join(&entry.key);
        let provenance = self.provenance(&entry, &file);
        let is_released = provenance == Provenance::Released;
        let mut keep = self.reason_to_keep(&entry, &file, status, is_released)?;
        if self.findings.may_be_missing_from_log(&file) {
            keep.get_or_insert(KeepReason::InconsistentLog);
        }
        Ok(Candidate {
            directory: None,
            size: entry.stat.map_or(0, |stat| stat.size),
            key: entry.key,
            keep,
            provenance,
            original: None,
        })
    }

    fn provenance(&self, entry: &Entry, file: &Location) -> Provenance {
        let released = &self.findings.released;
        let superseded = &self.findings.superseded;
        // The sets are often empty, and the location then need not be hashed.
        if !released.is_empty() && released.contains(&file.location_hash()) {
            Provenance::Released
        } else if !superseded.is_empty() && superseded.contains(&file.location_hash()) {
            let modified_micros = entry.stat.map_or(0, |stat| stat.modified_micros);
            Provenance::Superseded(VersionOrder::from_file_name(file.name(), modified_micros))
        } else {
            Provenance::Unknown
        }
    }

    /// Returns the reason to keep an unreferenced entry, or `None` if it is an orphan.
    ///
    /// That the table does not reference a file does not prove that the file is garbage. It may
    /// belong to another table or tool, or to a write that has not committed yet. A file is an
    /// orphan only if all of these hold:
    ///
    /// - It is a regular file, is not in a nested table, and is not excluded.
    /// - It is in a path that this table's writers use.
    /// - It is older than the cutoff, so that an ordinary write has had time to commit it. A file
    ///   whose modification time is unknown counts as recent.
    /// - Neither one of our own runs nor a streaming writer may still commit it. Those can take
    ///   longer than any cutoff.
    /// - No other history of this table references it.
    /// - It can be copied to the trash, if the task uses one.
    /// - The table does not reference its path under another scheme or authority, unless
    ///   `prefixMismatchMode` is `Delete`.
    ///
    /// The first rule that applies gives the reported reason. The prefix mismatch comes last, so
    /// that it fails the scan only for a file that would otherwise be deleted. The ownership check
    /// may keep more files afterwards.
    fn reason_to_keep(
        &self,
        entry: &Entry,
        file: &Location,
        status: ReferenceStatus,
        is_released: bool,
    ) -> Result<Option<KeepReason>, Error> {
        let findings = self.findings;
        let cutoff = findings.cutoff_for(is_released);
        // A file that the log has removed belonged to the table, even if it is in the folder of a
        // former partition column.
        let is_owned = is_released || self.scope.owned.contains(&entry.key);
        let is_old = entry
            .stat
            .is_some_and(|stat| stat.modified_micros < cutoff.timestamp_micros());

        let reason = if with_parents(&entry.key).any(|key| findings.nested.contains(key)) {
            KeepReason::NestedTable
        } else if entry.kind == EntryKind::SymbolicLink {
            KeepReason::SymbolicLink
        } else if entry.kind != EntryKind::File {
            KeepReason::IrregularName
        } else if self.is_excluded(&entry.key) {
            KeepReason::Excluded
        } else if !is_owned {
            KeepReason::UnrecognizedPath
        } else if safeguard!("a recent file is not an orphan", !is_old, false) {
            KeepReason::TooRecent
        } else if findings.may_be_of_pending_write(file) {
            KeepReason::PendingWrite
        } else if findings.flink_files.contains(&entry.key) {
            KeepReason::PendingFlinkCheckpoint
        } else if let Some(kafka_files) = &findings.kafka_files
            && kafka_files.contains(entry)
        {
            KeepReason::PendingKafkaConnectCommit
        } else if findings.other_histories.contains(file) {
            KeepReason::UsedByOtherTable
        } else if let Some(trash) = &self.trash
            && !can_copy(file, trash)
        {
            KeepReason::IrregularName
        } else if status == ReferenceStatus::PrefixMismatch {
            match self.settings.prefix_mismatch_mode {
                PrefixMismatchMode::Error => return Err(self.prefix_mismatch_error(entry)),
                PrefixMismatchMode::Ignore => KeepReason::PrefixMismatch,
                PrefixMismatchMode::Delete => return Ok(None),
            }
        } else {
            return Ok(None);
        };
        Ok(Some(reason))
    }

    /// Returns true if an `exclude` glob matches the file or one of its parent directories.
    ///
    /// A glob may be a file name, a path relative to the scan or to the table, an absolute path, or
    /// a whole location. All of these are tried, because an unintended match only keeps a file.
    fn is_excluded(&self, key: &str) -> bool {
        if self.exclude.is_empty() {
            return false;
        }
        let file = self.scope.root.join(key);
        let whole_location = file.to_string();
        let paths = [
            Some(key),
            relative_path(self.table_location.path(), file.path()),
            Some(file.path()),
            Some(&whole_location),
        ];
        self.exclude.is_match(file.name())
            || paths
                .into_iter()
                .flatten()
                .flat_map(with_parents)
                .any(|path| self.exclude.is_match(path))
    }

    fn prefix_mismatch_error(&self, entry: &Entry) -> Error {
        let prefixes: Vec<&str> = self
            .referenced
            .other_prefixes
            .iter()
            .map(String::as_str)
            .collect();
        let message = format!(
            "{} has the same path as a file that the table references under {}.",
            self.scope.root.join_verbatim(&entry.key),
            prefixes.join(", ")
        );
        Error::new(ErrorKind::PrefixMismatch, message).with_hint(
            "If that is the same store, declare it in equalSchemes or equalAuthorities. Otherwise \
             set prefixMismatchMode to Ignore or Delete.",
        )
    }
}
