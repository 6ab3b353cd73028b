//! One loaded version of a Delta table, and the replay of its log.

use std::collections::{BTreeMap, HashSet};
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::kernel::read_actions;
use super::log::{LOG_FOLDER, Log, checksum_name, commit_name};
use super::{
    Action, Detail, DomainMetadata, FileAction, Metadata, Protocol, damaged, parse_actions, row_id,
};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::storage::{StoreError, Stores, blocking};

const CONCURRENT_COMMITS: usize = 16;
/// A listing can miss a commit and hold the next, and a writer can clean the log while it is read.
const LISTINGS: usize = 3;

/// A version, and its actions if they are still there.
pub type Commit<A> = (u64, Option<Vec<A>>);

/// All of a version's state but its files.
#[derive(Clone)]
pub struct Head {
    pub version: u64,
    pub protocol: Protocol,
    pub metadata: Metadata,
    pub row_tracking: Option<DomainMetadata>,
}

impl Head {
    /// Moves on by one commit.
    pub fn advance(&mut self, commit: &[Action]) {
        self.version += 1;
        for action in commit {
            action
                .protocol
                .iter()
                .for_each(|protocol| self.protocol = protocol.clone());
            action
                .metadata
                .iter()
                .for_each(|metadata| self.metadata = metadata.as_ref().clone());
            self.row_tracking = row_id::domain_of(action)
                .cloned()
                .or(self.row_tracking.take());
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
    pub head: Head,
}

/// What a version's checksum says of its live files.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Totals {
    num_files: i64,
    table_size_bytes: i64,
}

/// `None` if it is not there.
pub async fn read_commit<A: DeserializeOwned + Send + 'static>(
    stores: &Stores,
    root: &Location,
    version: u64,
) -> Result<Option<Vec<A>>, Error> {
    let file = root.join(LOG_FOLDER).join(&commit_name(version));
    let Some(json) = stores.read_if_present(&file).await? else {
        return Ok(None);
    };
    let actions = blocking(move || parse_actions(&file, &json).collect::<Result<_, _>>());
    actions
        .await
        .map_err(|error| error.reading(root))?
        .map(Some)
}

impl DeltaTable {
    /// Loads the latest version for a task that deletes, copies or commits. Refuses any feature that we do not know.
    pub async fn load(stores: &Stores, root: &Location) -> Result<Self, Error> {
        let table = Self::load_to_read(stores, root).await?;
        table.head.protocol.check_known(root)?;
        Ok(table)
    }

    /// Loads the latest version for a task that only reads it, and so needs to know only the reader features.
    pub async fn load_to_read(stores: &Stores, root: &Location) -> Result<Self, Error> {
        let (mut log, mut listings) = (Arc::new(Log::list(stores, root).await?), 1..LISTINGS);
        loop {
            log.check_no_unknown_version()?;
            let version = log.latest().ok_or_else(|| {
                let advice = "Check the Table's format, its identifier or location, and the Catalog's warehouse";
                Error::new(ErrorKind::TableNotFound, format!("{} holds no commit. {advice}.", log.folder))
            })?;
            let failure = match Self::read_version(stores, root, log.clone(), version).await {
                Err(failure)
                    if failure.kind == ErrorKind::ReadFailed && listings.next().is_some() =>
                {
                    failure
                }
                loaded => return loaded,
            };
            let earlier = std::mem::replace(&mut log, Arc::new(Log::list(stores, root).await?));
            if earlier.files == log.files {
                return Err(failure);
            }
        }
    }

    /// As [`DeltaTable::load`], for any version in `log`.
    pub async fn at(
        stores: &Stores,
        root: &Location,
        log: Arc<Log>,
        version: u64,
    ) -> Result<Self, Error> {
        let table = Self::read_version(stores, root, log, version).await?;
        table.head.protocol.check_known(root)?;
        Ok(table)
    }

    async fn read_version(
        stores: &Stores,
        root: &Location,
        log: Arc<Log>,
        version: u64,
    ) -> Result<Self, Error> {
        let (mut protocol, mut metadata, mut row_tracking) = (None::<Protocol>, None, None);
        let visit = |action: Action, _| {
            row_tracking = row_tracking
                .take()
                .or_else(|| row_id::domain_of(&action).cloned());
            (protocol, metadata) = (
                protocol.take().or(action.protocol),
                metadata.take().or(action.metadata),
            );
            let has_mark = |protocol| row_tracking.is_some() || !row_id::is_supported(protocol);
            Ok(
                if metadata.is_some() && protocol.as_ref().is_some_and(has_mark) {
                    Break(())
                } else {
                    Continue(())
                },
            )
        };
        let wanted = (
            ["protocol", "metaData", "domainMetadata"].as_slice(),
            Detail::Whole,
        );
        read_actions(stores, &log.folder, log.segment(version)?, wanted, visit).await?;
        let protocol = protocol.ok_or_else(|| damaged(&log.folder, "it has no protocol"))?;
        protocol.check_readable(root)?;
        let metadata = *metadata.ok_or_else(|| damaged(&log.folder, "it has no metaData"))?;
        Ok(Self {
            root: root.clone(),
            log,
            head: Head {
                version,
                protocol,
                metadata,
                row_tracking,
            },
        })
    }

    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.head.metadata.configuration
    }

    /// The file that makes this version.
    pub fn file(&self) -> Location {
        self.log.file_of(self.head.version).map_or_else(
            || self.log.folder.clone(),
            |file| self.log.location_of(file),
        )
    }

    pub fn updated_ms(&self) -> i64 {
        self.log
            .file_of(self.head.version)
            .map_or(0, |file| file.location.last_modified)
    }

    /// Visits what a checkpoint of this version would hold, with all the tombstones that the log has kept.
    pub async fn replay(
        &self,
        stores: &Stores,
        detail: Detail,
        visit: impl FnMut(Action) -> Result<(), Error> + Send,
    ) -> Result<(), Error> {
        self.replay_and_observe(stores, detail, visit, |_| {}).await
    }

    /// Also calls `observe` with each `add` of the checkpoint, including those that later commits override.
    pub(super) async fn replay_and_observe(
        &self,
        stores: &Stores,
        detail: Detail,
        mut visit: impl FnMut(Action) -> Result<(), Error> + Send,
        mut observe: impl FnMut(&FileAction) + Send,
    ) -> Result<(), Error> {
        let (mut files, mut others, mut totals) =
            (HashSet::new(), HashSet::new(), Totals::default());
        let reconcile = |action: Action, is_commit: bool| {
            if let Some(add) = action.add.as_deref().filter(|_| !is_commit) {
                observe(add);
            }
            let is_latest = if let Some(file) = action.add.as_ref().or(action.remove.as_ref()) {
                // A checkpoint names each file once, so only the commits' are remembered.
                if is_commit {
                    files.insert(file.key())
                } else {
                    !files.contains(&file.key())
                }
            } else if let Some(domain) = &action.domain_metadata {
                others.insert(format!("domain {}", domain.domain)) && !domain.removed
            } else if let Some(txn) = &action.txn {
                others.insert(format!("txn {}", txn["appId"]))
            } else {
                (action.protocol.is_some() && others.insert("protocol".to_owned()))
                    || (action.metadata.is_some() && others.insert("metaData".to_owned()))
            };
            if let Some(add) = action.add.as_ref().filter(|_| is_latest) {
                totals.num_files += 1;
                totals.table_size_bytes = totals
                    .table_size_bytes
                    .saturating_add(add.size.unwrap_or(0));
            }
            if is_latest {
                visit(action).map(Continue)
            } else {
                Ok(Continue(()))
            }
        };
        let kinds = [
            "add",
            "remove",
            "protocol",
            "metaData",
            "domainMetadata",
            "txn",
        ]
        .as_slice();
        read_actions(
            stores,
            &self.log.folder,
            self.log.segment(self.head.version)?,
            (kinds, detail),
            reconcile,
        )
        .await?;
        self.check_totals(stores, &totals).await
    }

    /// A commit that is cut between two lines is still valid JSON, and only a checksum can tell.
    async fn check_totals(&self, stores: &Stores, found: &Totals) -> Result<(), Error> {
        let Some(file) = self.log.find(&checksum_name(self.head.version)) else {
            return Ok(());
        };
        let file = self.log.location_of(file);
        let recorded = stores
            .read_if_present(&file)
            .await?
            .and_then(|json| serde_json::from_slice::<Totals>(&json).ok());
        match recorded.filter(|recorded| recorded != found) {
            Some(recorded) => Err(damaged(
                &self.log.folder,
                format!(
                    "it adds up to {} files of {} bytes, where {file} records {} of {}",
                    found.num_files,
                    found.table_size_bytes,
                    recorded.num_files,
                    recorded.table_size_bytes
                ),
            )),
            None => Ok(()),
        }
    }

    /// In order. A commit that a checkpoint covers may be cleaned away at any time, and is then `None`.
    pub fn commits<'a, A: DeserializeOwned + Send + 'static>(
        &'a self,
        stores: &'a Stores,
        versions: Vec<u64>,
    ) -> BoxStream<'a, Result<Commit<A>, Error>> {
        let read = move |version| async move {
            Ok((version, read_commit(stores, &self.root, version).await?))
        };
        stream::iter(versions)
            .map(read)
            .buffered(CONCURRENT_COMMITS)
            .boxed()
    }

    pub fn lost_commit(&self, version: u64) -> Error {
        StoreError::NotFound.reading(&self.log.folder.join(&commit_name(version)))
    }
}
