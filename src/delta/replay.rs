//! Replays a log: reconciles its actions into the state of one version.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use futures::TryStreamExt;
use serde::Deserialize;

use super::file_key::FileKey;
use super::log::checksum_name;
use super::segment::{ActionBatches, ActionSource, read_actions};
use super::table::DeltaTable;
use super::{Action, ActionProjection, FileAction, damaged};
use crate::common::Error;
use crate::storage::Stores;

/// The number and the total size of a version's live files, as its checksum file records them.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    num_files: i64,
    table_size_bytes: i64,
}

/// The protocol's action reconciliation. Actions arrive newest first, so the first action for each
/// file, domain or transaction is the one that applies.
#[derive(Default)]
struct Reconciler {
    /// A hash of each logical file. With 128 bits and random keys, no two of them collide.
    seen_files: HashSet<[u64; 2], foldhash::fast::FixedState>,
    hashers: [RandomState; 2],
    seen_others: HashSet<String>,
}

impl Reconciler {
    fn hash(&self, file: &FileAction) -> [u64; 2] {
        let id = file.logical_file_id();
        self.hashers.each_ref().map(|hasher| hasher.hash_one(&id))
    }

    /// Records the action, and returns true if it is part of the version's state.
    fn accept(&mut self, action: &Action, source: ActionSource) -> bool {
        if let Some(file) = action.add.as_ref().or(action.remove.as_ref()) {
            // A checkpoint names each file once, so its files need not be remembered.
            return match source {
                ActionSource::Commit => self.seen_files.insert(self.hash(file)),
                ActionSource::Checkpoint => {
                    self.seen_files.is_empty() || !self.seen_files.contains(&self.hash(file))
                }
            };
        }
        let seen = &mut self.seen_others;
        if let Some(domain) = &action.domain_metadata {
            return seen.insert(format!("domain {}", domain.domain)) && !domain.removed;
        }
        if let Some(txn) = &action.txn {
            return seen.insert(format!("txn {}", txn["appId"]));
        }
        (action.protocol.is_some() && seen.insert("protocol".to_owned()))
            || (action.metadata.is_some() && seen.insert("metaData".to_owned()))
    }
}

/// Yields the actions that a checkpoint of a version would hold, with every tombstone that is still
/// in the log segment.
pub(super) struct Replay<'a> {
    table: &'a DeltaTable,
    stores: &'a Stores,
    batches: ActionBatches,
    reconciler: Reconciler,
    totals: Totals,
    /// Each `add` of the checkpoint, including those that later commits override.
    pub in_checkpoint: Vec<FileKey>,
}

impl<'a> Replay<'a> {
    pub async fn start(
        table: &'a DeltaTable,
        stores: &'a Stores,
        projection: ActionProjection,
    ) -> Result<Self, Error> {
        Ok(Self {
            table,
            stores,
            batches: read_actions(stores, &table.log, table.snapshot.version, projection).await?,
            reconciler: Reconciler::default(),
            totals: Totals::default(),
            in_checkpoint: Vec::new(),
        })
    }

    /// Returns the next actions. The live files are compared with the version's checksum at the
    /// end, so the caller must discard what it has received if this fails.
    pub async fn next(&mut self) -> Result<Option<Vec<Action>>, Error> {
        let Some((mut actions, source)) = self.batches.try_next().await? else {
            self.table.check_totals(self.stores, &self.totals).await?;
            return Ok(None);
        };
        if source == ActionSource::Checkpoint {
            let adds = actions.iter().filter_map(|action| action.add.as_deref());
            self.in_checkpoint.extend(adds.map(FileKey::of));
        }
        actions.retain(|action| self.reconciler.accept(action, source));
        for add in actions.iter().filter_map(|action| action.add.as_deref()) {
            let bytes = self.totals.table_size_bytes;
            self.totals.num_files += 1;
            self.totals.table_size_bytes = bytes.saturating_add(add.size.unwrap_or(0));
        }
        Ok(Some(actions))
    }

    /// Visits the remaining actions, and returns the files of the checkpoint.
    pub async fn visit_all(
        mut self,
        mut visit: impl FnMut(Action) -> Result<(), Error> + Send,
    ) -> Result<Vec<FileKey>, Error> {
        while let Some(actions) = self.next().await? {
            actions.into_iter().try_for_each(&mut visit)?;
        }
        Ok(self.in_checkpoint)
    }
}

impl DeltaTable {
    /// Visits the actions of a [`Replay`]. The caller must discard them if this fails.
    pub async fn replay(
        &self,
        stores: &Stores,
        projection: ActionProjection,
        visit: impl FnMut(Action) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        let replay = Replay::start(self, stores, projection).await?;
        replay.visit_all(visit).await.map(drop)
    }

    /// Compares the live files with the version's checksum file, if it has one that can be parsed.
    /// A commit that is truncated between two lines is still valid JSON, so parsing does not
    /// detect it.
    async fn check_totals(&self, stores: &Stores, found: &Totals) -> Result<(), Error> {
        let Some(file) = self.log.find(&checksum_name(self.snapshot.version)) else {
            return Ok(());
        };
        let file = self.log.location_of(file);
        let recorded = stores
            .read_if_present(&file)
            .await?
            .and_then(|json| serde_json::from_slice::<Totals>(&json).ok());
        match recorded {
            Some(recorded) if recorded != *found => Err(damaged(
                &self.log.folder,
                format!(
                    "it adds up to {} files of {} bytes, where {file} records {} of {}",
                    found.num_files,
                    found.table_size_bytes,
                    recorded.num_files,
                    recorded.table_size_bytes
                ),
            )),
            _ => Ok(()),
        }
    }
}
