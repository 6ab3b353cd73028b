//! The files that only the expired snapshots reference. No entry's DELETED status is ever trusted.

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

/// Hashes of paths, whatever their scheme and authority. A collision, or one path in two stores, keeps a file.
#[derive(Default)]
struct Paths {
    hasher: RandomState,
    real: CanonicalPaths,
    live: HashSet<u64>,
}

impl Paths {
    fn hash(&mut self, file: &LocationRef<'_>) -> u64 {
        self.hasher.hash_one(self.real.resolve(file))
    }

    fn keep(&mut self) -> impl FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Error> + Send {
        |file, _, _| {
            let hashes = [self.hasher.hash_one(&file.path), self.hash(file)];
            self.live.extend(hashes);
            Ok(())
        }
    }

    fn is_live(&mut self, file: &LocationRef<'_>) -> bool {
        let hashes = [self.hasher.hash_one(&file.path), self.hash(file)];
        hashes.iter().any(|hash| self.live.contains(hash))
    }
}

pub struct Garbage<'a> {
    /// Remembers only what is retained, so that a later commit which reuses an expired manifest is seen.
    walker: ManifestWalker<'a>,
    paths: Paths,
    /// Each file's location and size, and whether its path was in normal form.
    files: Spool<(String, i64, bool)>,
    /// Taken before the commit, while the expiring snapshots still show the table's former locations.
    owned: OwnedLocations,
    /// Whether the expiry would remove the last reference to a data or delete file.
    pub has_data_files: bool,
    pub unreadable: UnreadableFiles,
    /// The files of versions that may be current in a catalog that we cannot see.
    other_histories: KeptPaths,
}

impl<'a> Garbage<'a> {
    /// Reads all that `base` references, each distinct manifest once.
    ///
    /// Everything that a retained snapshot references must be read whole, since a file that is overlooked there would be
    /// deleted. Damage in an expiring snapshot only hides garbage, which the orphan scan finds later.
    pub async fn find(
        connection: &'a Connection,
        progress: &'a Progress,
        base: &IcebergTable,
        change: &Change,
        owned: OwnedLocations,
        other_histories: KeptPaths,
    ) -> Result<Self, Error> {
        let holder = &base.metadata_location;
        let mut walker = ManifestWalker::new(connection.stores(), progress);
        let mut paths = Paths::default();
        let (retained, expired) = base.metadata.split_by_snapshots(&change.snapshots);
        walker
            .walk_some_snapshots(&retained, holder, &mut paths.keep())
            .await?;

        let mut files = Spool::default();
        let mut noted = HashSet::new();
        let mut has_data_files = false;
        let mut note = |file: &LocationRef<'_>, layer: FileLayer, size: i64| {
            if paths.is_live(file) || !noted.insert(paths.hash(file)) {
                return Ok(());
            }
            has_data_files |= layer == FileLayer::Data;
            files.push(&(
                file.to_location().to_string(),
                size,
                matches!(file.path, Cow::Borrowed(_)),
            ))
        };
        let unreadable = walker.walk_expiring(&expired, holder, &mut note).await?;
        // Only a retained list must be whole, but an expiring child can be the witness that its totals are merely wrong.
        if walker
            .check_no_truncated_lists(&base.metadata, holder)
            .is_err()
        {
            walker.check_no_truncated_lists(&retained, holder)?;
        }
        Ok(Self {
            walker,
            paths,
            files,
            owned,
            has_data_files,
            unreadable,
            other_histories,
        })
    }

    /// About how many files the retained snapshots reference.
    pub fn retained_files(&self) -> usize {
        self.paths.live.len()
    }

    /// Keeps every file that `table` references.
    pub async fn spare(&mut self, table: &IcebergTable) -> Result<(), Error> {
        self.walker
            .walk(
                &table.metadata,
                &table.metadata_location,
                &mut self.paths.keep(),
            )
            .await
    }

    pub async fn into_plan(
        mut self,
        connection: &Connection,
        table: &IcebergTable,
    ) -> Result<Plan, Error> {
        let mut plan = Plan::new(connection, &Table::from(table), table.location.clone()).await?;
        for batch in self.files.batches(1024)? {
            for (text, size, was_normal) in batch? {
                if LocationRef::parse(&text).is_some_and(|file| !self.paths.is_live(&file)) {
                    plan.push_from_metadata(connection, &mut self.owned, &text, size, was_normal)
                        .await?;
                }
            }
        }
        self.other_histories.keep_in(&mut plan)?;
        Ok(plan)
    }
}
