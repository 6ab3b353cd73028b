//! What the expired snapshots reach, less all that is still reached. No entry's DELETED status is ever trusted.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::api::Failure;
use crate::api::location::LocationRef;
use crate::api::progress::Progress;
use crate::catalog::{Connection, LoadedTable};
use crate::iceberg::change::Change;
use crate::iceberg::reach::{Role, Walker};
use crate::removal::Plan;
use crate::storage::RealPaths;
use crate::storage::spool::Spool;

/// Hashes of paths, whatever their scheme and authority. A collision, or one path in two stores, keeps a file.
#[derive(Default)]
struct Paths {
    hasher: RandomState,
    real: RealPaths,
    live: HashSet<u64>,
}

impl Paths {
    fn hash(&mut self, file: &LocationRef<'_>) -> u64 {
        self.hasher.hash_one(self.real.of(file))
    }

    fn keep(&mut self) -> impl FnMut(&LocationRef<'_>, Role, i64) -> Result<(), Failure> + Send {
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
    walker: Walker<'a>,
    paths: Paths,
    /// Each file's location and size, and whether its path was in normal form.
    files: Spool<(String, i64, bool)>,
}

impl<'a> Garbage<'a> {
    /// Reads all that `base` reaches, each distinct manifest once.
    pub async fn find(
        connection: &'a Connection,
        progress: &'a Progress,
        base: &LoadedTable,
        change: &Change,
    ) -> Result<Self, Failure> {
        let (mut walker, mut paths, mut files) =
            (Walker::new(connection.stores(), progress), Paths::default(), Spool::default());
        let (retained, expired) = base.metadata.split(&change.snapshots);
        walker.walk_part(&retained, &base.metadata_location, &mut paths.keep()).await?;

        let mut noted = HashSet::new();
        let mut note = |file: &LocationRef<'_>, _, size| match !paths.is_live(file) && noted.insert(paths.hash(file)) {
            true => files.push(&(file.to_location().to_string(), size, matches!(file.path, Cow::Borrowed(_)))),
            false => Ok(()),
        };
        walker.walk_and_forget(&expired, &base.metadata_location, &mut note).await?;
        walker.check_lists_are_whole(&base.metadata, &base.metadata_location)?;
        Ok(Self { walker, paths, files })
    }

    /// Takes out whatever `table` reaches.
    pub async fn spare(&mut self, table: &LoadedTable) -> Result<(), Failure> {
        self.walker.walk(&table.metadata, &table.metadata_location, &mut self.paths.keep()).await
    }

    pub async fn into_plan(mut self, connection: &Connection, table: &LoadedTable) -> Result<Plan, Failure> {
        let mut plan = Plan::new(connection, table, table.location.clone()).await?;
        for batch in self.files.batches(1024)? {
            for (text, size, was_normal) in batch? {
                if LocationRef::parse(&text).is_some_and(|file| !self.paths.is_live(&file)) {
                    plan.push_recorded(connection, &text, size, was_normal).await?;
                }
            }
        }
        Ok(plan)
    }
}
