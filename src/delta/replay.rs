//! Replays a log: reconciles its actions into the state of one version.

use std::collections::HashSet;
use std::ops::ControlFlow::Continue;

use serde::Deserialize;

use super::kernel::{ActionSource, read_actions};
use super::log::checksum_name;
use super::paths::LogicalFileId;
use super::table::DeltaTable;
use super::{Action, ActionProjection, FileAction, damaged};
use crate::common::Error;
use crate::storage::Stores;

/// The kinds of action that make up the state of a version.
const STATE_KINDS: &[&str] = &[
    "add",
    "remove",
    "protocol",
    "metaData",
    "domainMetadata",
    "txn",
];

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
    seen_files: HashSet<LogicalFileId>,
    seen_others: HashSet<String>,
}

impl Reconciler {
    /// Records the action, and returns true if it is part of the version's state.
    fn accept(&mut self, action: &Action, source: ActionSource) -> bool {
        if let Some(file) = action.add.as_ref().or(action.remove.as_ref()) {
            // A checkpoint names each file once, so its files need not be remembered.
            return match source {
                ActionSource::Commit => self.seen_files.insert(file.logical_file_id()),
                ActionSource::Checkpoint => !self.seen_files.contains(&file.logical_file_id()),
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

impl DeltaTable {
    /// Visits the actions that a checkpoint of this version would hold, with every tombstone that
    /// is still in the log segment.
    ///
    /// The live files are compared with the version's checksum at the end, so the caller must
    /// discard what it has received if this fails.
    pub async fn replay(
        &self,
        stores: &Stores,
        detail: ActionProjection,
        visit: impl FnMut(Action) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        self.replay_and_observe(stores, detail, visit, |_| {}).await
    }

    /// Does what [`DeltaTable::replay`] does, and also calls `observe` with each `add` of the
    /// checkpoint, including those that later commits override.
    pub(super) async fn replay_and_observe(
        &self,
        stores: &Stores,
        detail: ActionProjection,
        mut visit: impl FnMut(Action) -> Result<(), Error> + Send,
        mut observe: impl FnMut(&FileAction) + Send,
    ) -> Result<(), Error> {
        let mut reconciler = Reconciler::default();
        let mut totals = Totals::default();
        let reconcile = |action: Action, source: ActionSource| {
            if source == ActionSource::Checkpoint
                && let Some(add) = &action.add
            {
                observe(add);
            }
            if !reconciler.accept(&action, source) {
                return Ok(Continue(()));
            }
            if let Some(add) = &action.add {
                let size = add.size.unwrap_or(0);
                totals.num_files += 1;
                totals.table_size_bytes = totals.table_size_bytes.saturating_add(size);
            }
            visit(action).map(Continue)
        };
        let segment = self.log.segment(self.snapshot.version)?;
        read_actions(
            stores,
            &self.log.folder,
            segment,
            STATE_KINDS,
            detail,
            reconcile,
        )
        .await?;
        self.check_totals(stores, &totals).await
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
