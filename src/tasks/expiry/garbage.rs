//! What the expired snapshots reach, less all that is still reached. No entry's DELETED status is ever trusted.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use crate::api::Failure;
use crate::api::location::{Location, LocationRef, StoreId, below};
use crate::api::progress::Progress;
use crate::catalog::{Connection, LoadedTable};
use crate::iceberg::change::Change;
use crate::iceberg::reach::{Role, Walker};
use crate::removal::{Candidate, Keep, Plan, guards};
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
        let root = &table.location;
        let mut plan = Plan::new(connection, table, root.clone()).await?;
        for batch in self.files.batches(1024)? {
            for (text, size, was_normal) in batch? {
                let Some(file) = Location::parse(&text).ok().filter(|file| !self.paths.is_live(&file.as_ref())) else {
                    continue;
                };
                let store = file.store_id();
                // In a table on S3, a path without a scheme is no file of the worker's own disk.
                let is_reachable = matches!(store, StoreId::S3 { .. }) || store == root.store_id();
                let keep = if !is_reachable {
                    Some(Keep::UnsupportedStore)
                } else if store != StoreId::Local && (!was_normal || text.contains(char::is_control)) {
                    Some(Keep::IrregularName)
                } else if !root.contains(&file) && !guards::is_allowed(connection, &file).await? {
                    Some(Keep::LocationNotAllowed)
                } else {
                    None
                };
                // Outside the table, one directory for a whole bucket keeps the batches large.
                let directory = match store {
                    _ if root.contains(&file) => None,
                    StoreId::Local => file.parent(),
                    _ => Some(file.with_path("")),
                };
                let key = below(directory.as_ref().unwrap_or(root).path(), file.path()).unwrap_or_default().to_owned();
                let keep = keep.or(key.is_empty().then_some(Keep::IrregularName));
                plan.push(&Candidate { directory: directory.map(|directory| directory.to_string()), key, size, keep })?;
            }
        }
        Ok(plan)
    }
}
