//! Finds the files that only the expiring snapshots reference.
//!
//! The result is the difference between the files of the expiring snapshots and those of the
//! retained ones. The DELETED status of a manifest entry is never taken as proof that a file is
//! unused, because another branch or a later commit may still reference that file.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::catalog::Connection;
use crate::common::Error;
use crate::common::location::LocationRef;
use crate::common::progress::Progress;
use crate::common::references::Role;
use crate::iceberg::change::Change;
use crate::iceberg::references::{FileLayer, ManifestWalker, UnreadableFiles};
use crate::iceberg::table::IcebergTable;
use crate::removal::orphans::KeptPaths;
use crate::removal::{OwnedLocations, Plan};
use crate::storage::CanonicalPaths;
use crate::storage::spool::Spool;
use crate::table::Table;

const FILES_PER_BATCH: usize = 1024;

/// The files that retained snapshots reference, held as hashes of their paths.
///
/// The scheme and the authority are ignored, and a path is recorded both as written and with its
/// symbolic links resolved. A hash collision, or the same path in two stores, can therefore only
/// keep a file.
#[derive(Default)]
struct RetainedPaths {
    hasher: RandomState,
    canonical: CanonicalPaths,
    hashes: HashSet<u64>,
}

impl RetainedPaths {
    fn canonical_hash(&mut self, file: &LocationRef<'_>) -> u64 {
        self.hasher.hash_one(self.canonical.resolve(file))
    }

    /// Returns a visitor that adds each file to the set.
    fn inserter(&mut self) -> impl FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Error> + Send {
        |file, _, _| {
            let hashes = [self.hasher.hash_one(&file.path), self.canonical_hash(file)];
            self.hashes.extend(hashes);
            Ok(())
        }
    }

    fn contains(&mut self, file: &LocationRef<'_>) -> bool {
        let hashes = [self.hasher.hash_one(&file.path), self.canonical_hash(file)];
        hashes.iter().any(|hash| self.hashes.contains(hash))
    }
}

/// The files that an expiry may delete once its commit has landed.
pub struct ExpiredFiles<'a> {
    /// The walker remembers only the manifests of retained snapshots. If a later commit reuses a
    /// manifest of an expired snapshot, the walker reads it again, and its files are kept.
    walker: ManifestWalker<'a>,
    retained_paths: RetainedPaths,
    /// The files that only expiring snapshots referenced when the plan was made. Each has its
    /// location, its size, and whether the metadata had its path in normal form.
    candidates: Spool<(String, i64, bool)>,
    /// The locations in which files may be deleted. They are determined before the commit, because
    /// only the expiring snapshots may still show the former locations of the table.
    owned: OwnedLocations,
    /// Whether the expiry would remove the last reference to a data or delete file.
    pub has_data_files: bool,
    pub unreadable: UnreadableFiles,
    /// The files of versions that may be current in a catalog that we cannot see.
    other_histories: KeptPaths,
}

impl<'a> ExpiredFiles<'a> {
    /// Reads every manifest list and manifest of `base` once, and collects the files that only the
    /// snapshots in `change` reference.
    ///
    /// It fails if anything that a retained snapshot references cannot be read completely, because
    /// a file that is overlooked there would be deleted. Damage in an expiring snapshot is only
    /// counted. It hides some files from this expiry, and a later orphan scan finds them.
    pub async fn find(
        connection: &'a Connection,
        progress: &'a Progress,
        base: &IcebergTable,
        change: &Change,
        owned: OwnedLocations,
        other_histories: KeptPaths,
    ) -> Result<Self, Error> {
        let metadata_file = &base.metadata_location;
        let mut walker = ManifestWalker::new(connection.stores(), progress);
        let mut retained_paths = RetainedPaths::default();
        let (retained, expired) = base.metadata.split_by_snapshots(&change.snapshots);
        walker
            .walk_some_snapshots(&retained, metadata_file, &mut retained_paths.inserter())
            .await?;

        let mut candidates = Spool::default();
        let mut seen = HashSet::new();
        let mut has_data_files = false;
        let mut add_candidate = |file: &LocationRef<'_>, layer: FileLayer, size: i64| {
            if retained_paths.contains(file) || !seen.insert(retained_paths.canonical_hash(file)) {
                return Ok(());
            }
            has_data_files |= layer == FileLayer::Data;
            let was_normal = matches!(file.path, Cow::Borrowed(_));
            candidates.push(&(file.to_location().to_string(), size, was_normal))
        };
        let unreadable = walker
            .walk_expiring(&expired, metadata_file, &mut add_candidate)
            .await?;
        // A truncated manifest list matters only in a retained snapshot. All snapshots are checked
        // first, because an expiring child can prove that a retained list is complete and that only
        // its snapshot's totals are wrong.
        if walker
            .check_no_truncated_lists(&base.metadata, metadata_file)
            .is_err()
        {
            walker.check_no_truncated_lists(&retained, metadata_file)?;
        }
        Ok(Self {
            walker,
            retained_paths,
            candidates,
            owned,
            has_data_files,
            unreadable,
            other_histories,
        })
    }

    /// Returns approximately how many files the retained snapshots reference.
    pub fn retained_file_count(&self) -> usize {
        self.retained_paths.hashes.len()
    }

    /// Excludes from deletion every file that `table` references. Only the manifests that are new
    /// since the plan are read.
    pub async fn keep_files_of(&mut self, table: &IcebergTable) -> Result<(), Error> {
        self.walker
            .walk(
                &table.metadata,
                &table.metadata_location,
                &mut self.retained_paths.inserter(),
            )
            .await
    }

    /// Plans the deletion of each candidate that is still unreferenced.
    ///
    /// A real run must first pass the version after its commit to [`Self::keep_files_of`]. The plan
    /// keeps the files that are outside the table's own locations, or that another catalog's
    /// version of the table may need.
    pub async fn into_plan(
        mut self,
        connection: &Connection,
        table: &IcebergTable,
    ) -> Result<Plan, Error> {
        let mut plan = Plan::new(connection, &Table::from(table), table.location.clone()).await?;
        for batch in self.candidates.batches(FILES_PER_BATCH)? {
            for (location, size, was_normal) in batch? {
                let file = LocationRef::parse(&location);
                if file.is_some_and(|file| !self.retained_paths.contains(&file)) {
                    plan.push_from_metadata(
                        connection,
                        &mut self.owned,
                        &location,
                        size,
                        was_normal,
                    )
                    .await?;
                }
            }
        }
        self.other_histories.keep_in(&mut plan)?;
        Ok(plan)
    }
}
