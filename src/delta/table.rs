//! One loaded version of a Delta table.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::stream::{self, BoxStream, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log::{LOG_FOLDER, Log, commit_name};
use super::segment::read_actions;
use super::{
    Action, ActionProjection, DomainMetadata, Metadata, Protocol, damaged, parse_actions, row_id,
};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::storage::memory::MemoryBudget;
use crate::storage::{StoreError, Stores, run_blocking_io};

const CONCURRENT_COMMITS: usize = 16;
/// The share of the process's buffers for the commits that are read ahead.
const READ_AHEAD_PERCENT: u64 = 7;
const MAX_READ_AHEAD_BYTES: u64 = 32 << 20;
/// How often the log is listed before loading fails. A listing can miss a commit and include the
/// next one, and a writer can clean up the log while it is being read.
const MAX_LISTINGS: usize = 3;

/// A version and its actions, or `None` if its commit file does not exist.
pub type Commit<A> = (u64, Option<Vec<A>>);

/// The state of one version, without its files.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeltaSnapshot {
    pub version: u64,
    pub protocol: Protocol,
    pub metadata: Metadata,
    pub row_tracking: Option<DomainMetadata>,
}

impl DeltaSnapshot {
    /// Applies the commit of the next version.
    pub fn advance(&mut self, commit: &[Action]) {
        self.version += 1;
        for action in commit {
            if let Some(protocol) = &action.protocol {
                self.protocol = protocol.clone();
            }
            if let Some(metadata) = &action.metadata {
                self.metadata = metadata.as_ref().clone();
            }
            if let Some(domain) = row_id::row_tracking_domain(action) {
                self.row_tracking = Some(domain.clone());
            }
        }
    }

    pub fn high_water_mark(&self) -> Result<Option<i64>, Error> {
        Ok(row_id::extract_high_watermark(
            &self.protocol,
            &self.row_tracking,
        )?)
    }
}

/// One version of a Delta table. Clones share the listing of the log, so cloning is cheap.
#[derive(Clone)]
pub struct DeltaTable {
    pub root: Location,
    pub log: Arc<Log>,
    pub snapshot: DeltaSnapshot,
}

/// Reads the actions of one commit. Returns `None` if the commit file does not exist.
pub async fn read_commit<A: DeserializeOwned + Send + 'static>(
    stores: &Stores,
    root: &Location,
    version: u64,
) -> Result<Option<Vec<A>>, Error> {
    let file = root.join(LOG_FOLDER).join(&commit_name(version));
    let Some(json) = stores.read_if_present(&file).await? else {
        return Ok(None);
    };
    let actions = run_blocking_io(move || parse_actions(&file, &json).collect::<Result<_, _>>());
    actions
        .await
        .map_err(|error| error.to_read_error(root))?
        .map(Some)
}

/// Returns a budget for log files that are in memory at the same time.
pub fn log_file_budget() -> MemoryBudget {
    MemoryBudget::new(READ_AHEAD_PERCENT, MAX_READ_AHEAD_BYTES)
}

impl DeltaTable {
    /// Loads the latest version for a task that deletes, copies or commits. Fails on any unknown
    /// table feature.
    pub async fn load(stores: &Stores, root: &Location) -> Result<Self, Error> {
        let table = Self::load_to_read(stores, root).await?;
        table.snapshot.protocol.check_known(root)?;
        Ok(table)
    }

    /// Loads the latest version for a task that only reads. Unknown writer features are accepted.
    pub async fn load_to_read(stores: &Stores, root: &Location) -> Result<Self, Error> {
        let mut log = Arc::new(Log::list(stores, root).await?);
        let mut listings = 1;
        loop {
            log.check_no_unknown_version()?;
            let version = log.latest_version().ok_or_else(|| {
                Error::new(
                    ErrorKind::TableNotFound,
                    format!("{} holds no commit.", log.folder),
                )
                .with_hint(
                    "Check the Table's format, its identifier or location, and the Catalog's \
                         warehouse.",
                )
            })?;
            let error = match Self::read_version(stores, root, log.clone(), version).await {
                Err(error) if error.kind == ErrorKind::ReadFailed && listings < MAX_LISTINGS => {
                    error
                }
                loaded => return loaded,
            };
            // Another attempt can only succeed if the listing has changed.
            let new_log = Arc::new(Log::list(stores, root).await?);
            listings += 1;
            if new_log.files == log.files {
                return Err(error);
            }
            log = new_log;
        }
    }

    /// Does what [`DeltaTable::load`] does, for any version in `log`.
    pub async fn load_version(
        stores: &Stores,
        root: &Location,
        log: Arc<Log>,
        version: u64,
    ) -> Result<Self, Error> {
        let table = Self::read_version(stores, root, log, version).await?;
        table.snapshot.protocol.check_known(root)?;
        Ok(table)
    }

    /// Reads the log from `version` backwards, until it has found the protocol, the metadata and,
    /// if the table supports row tracking, the high-water mark.
    async fn read_version(
        stores: &Stores,
        root: &Location,
        log: Arc<Log>,
        version: u64,
    ) -> Result<Self, Error> {
        let mut protocol: Option<Protocol> = None;
        let mut metadata = None;
        let mut row_tracking = None;
        let projection = ActionProjection::WithoutFiles;
        let mut batches = read_actions(stores, &log, version, projection).await?;
        while let Some((actions, _)) = batches.try_next().await? {
            for action in actions {
                if row_tracking.is_none() {
                    row_tracking = row_id::row_tracking_domain(&action).cloned();
                }
                protocol = protocol.or(action.protocol);
                metadata = metadata.or(action.metadata);
            }
            let has_mark = |protocol| row_tracking.is_some() || !row_id::is_supported(protocol);
            if metadata.is_some() && protocol.as_ref().is_some_and(has_mark) {
                break;
            }
        }
        let protocol = protocol.ok_or_else(|| damaged(&log.folder, "it has no protocol"))?;
        protocol.check_readable(root)?;
        let metadata = *metadata.ok_or_else(|| damaged(&log.folder, "it has no metaData"))?;
        Ok(Self {
            root: root.clone(),
            log,
            snapshot: DeltaSnapshot {
                version,
                protocol,
                metadata,
                row_tracking,
            },
        })
    }

    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.snapshot.metadata.configuration
    }

    /// Returns this version's commit file, or else the last part of its checkpoint.
    pub fn version_file(&self) -> Location {
        self.log.version_file(self.snapshot.version).map_or_else(
            || self.log.folder.clone(),
            |file| self.log.location_of(file),
        )
    }

    /// Returns the modification time of that file, in milliseconds since 1970.
    pub fn updated_ms(&self) -> i64 {
        self.log
            .version_file(self.snapshot.version)
            .map_or(0, |file| file.location.last_modified)
    }

    /// Reads these commits concurrently, and yields them in order. Log cleanup may delete a commit
    /// that a checkpoint covers at any time, and its actions are then `None`.
    pub fn commits<'a, A: DeserializeOwned + Send + 'static>(
        &'a self,
        stores: &'a Stores,
        versions: Vec<u64>,
    ) -> BoxStream<'a, Result<Commit<A>, Error>> {
        let memory = log_file_budget();
        let read = move |version| {
            let memory = memory.clone();
            let size = self
                .log
                .commit(version)
                .map_or(0, |file| file.location.size);
            async move {
                let reservation = memory.reserve(size).await;
                let actions = read_commit(stores, &self.root, version).await?;
                Ok((version, actions, reservation))
            }
        };
        stream::iter(versions)
            .map(read)
            .buffered(CONCURRENT_COMMITS)
            // A commit that waits for an earlier one keeps its reservation.
            .map_ok(|(version, actions, _reservation)| (version, actions))
            .boxed()
    }

    /// Returns the error for a commit that was listed but has been deleted since.
    pub fn missing_commit_error(&self, version: u64) -> Error {
        StoreError::NotFound.to_read_error(&self.log.folder.join(&commit_name(version)))
    }
}
