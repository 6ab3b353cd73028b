//! The commit to a Delta table.
//!
//! The request creates the log's next file with put-if-absent. Every writer uses that same name, so
//! the commit is recognised by the file's bytes.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::evidence::Evidence;
use super::staged::StagedFile;
use super::{CommitProtocol, NewRequest, Request, RequestContext, Resend};
use crate::api::TableFormat;
use crate::api::commit::CommitState;
use crate::catalog::request::{CatalogResponse, parse_request_location};
use crate::catalog::{TableHandle, if_present};
use crate::commit::destination::check_writers_are_conditional;
use crate::common::location::Location;
use crate::common::{Error, digest, limits, safeguard};
use crate::delta::log::{LOG_FOLDER, Log, commit_name};
use crate::delta::table::DeltaTable;
use crate::storage::Stores;
use crate::table::TableIdentity;

/// The name and the content of a new file in a Delta log.
pub type NewFile = (String, Vec<u8>);

/// What a commit adds to a Delta table's log.
pub struct DeltaCommit<'a> {
    pub table: &'a TableIdentity,
    /// The table properties whose `commit.*` entries govern retries and status checks.
    pub properties: &'a BTreeMap<String, String>,
    /// The table's version before the commit. It is `None` if the commit creates the table.
    pub base: Option<u64>,
    pub version: u64,
    pub file: NewFile,
    /// The last part of a checkpoint of `version`. With it, a replica skips the earlier versions.
    pub checkpoint: Option<NewFile>,
}

impl DeltaCommit<'_> {
    /// Returns the commit file of the base version.
    pub(in crate::commit) fn base_file(&self) -> Option<String> {
        let log = self.table.location.join(LOG_FOLDER);
        self.base.map(|base| log.join_verbatim(&commit_name(base)))
    }

    /// Builds the request that creates the commit's files, and that stages them at these locations.
    pub(in crate::commit) fn build_request<'t>(
        self,
        stores: &'t Stores,
        staged_file: Location,
        staged_checkpoint: Location,
        stop: &'t CancellationToken,
    ) -> Result<NewRequest<'t>, Error> {
        let log = self.table.location.join(LOG_FOLDER);
        let (file, content) = describe(&log, self.file, &staged_file)?;
        let mut staged_copies = vec![(staged_file, content.clone())];
        let mut checkpoint = None;
        if let Some(new_file) = self.checkpoint {
            let (file, content) = describe(&log, new_file, &staged_checkpoint)?;
            staged_copies.insert(0, (staged_checkpoint, content));
            checkpoint = Some(file);
        }
        let version = DeltaVersion {
            version: self.version,
            file,
            checkpoint,
        };
        let request = Request::DeltaVersion(version.clone());
        let send = async move { version.send(Some(content), stores).await };
        Ok(NewRequest {
            files: staged_copies,
            ..NewRequest::cancellable(request, stop, send)
        })
    }
}

fn describe(
    log: &Location,
    file: NewFile,
    staged: &Location,
) -> Result<(StagedFile, Bytes), Error> {
    let (name, content) = file;
    let location = log.join(&name);
    // A larger file could not be read back, neither to send it nor to recognise it.
    limits::FILE_BYTES
        .check(content.len() as u64)
        .map_err(|limit| limit.to_error(&location))?;
    Ok((StagedFile::new(&location, &content, staged), content.into()))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeltaVersion {
    version: u64,
    file: StagedFile,
    /// The checkpoint by which a replica skips versions. It is created before `file`.
    checkpoint: Option<StagedFile>,
}

impl DeltaVersion {
    /// `content` is that of the commit file, if it is in memory.
    async fn send(&self, content: Option<Bytes>, stores: &Stores) -> CatalogResponse {
        let Some(checkpoint) = &self.checkpoint else {
            return self.file.create(content, stores).await;
        };
        let response = checkpoint.create(None, stores).await;
        let checkpoint_exists = match parse_request_location(&checkpoint.location) {
            Ok(location) => stores.exists(&location).await.unwrap_or(false),
            Err(_) => false,
        };
        if !checkpoint_exists {
            return response;
        }
        // Readers can already see the version through its checkpoint. So the commit must not count
        // as rejected or unsent, whatever happens to its file.
        CatalogResponse::Inconclusive(self.file.create(content, stores).await.into_explanation())
    }

    /// Returns the state that the version's file shows, or `None` if that file does not exist.
    async fn state_from_file(
        &self,
        context: &RequestContext<'_>,
    ) -> Result<Option<CommitState>, Error> {
        let location = parse_request_location(&self.file.location)?;
        let Some(content) = context.stores().read_if_present(&location).await? else {
            return Ok(None);
        };
        if safeguard!(
            "a Delta commit is identified by its content",
            digest::sha256(&content) != self.file.sha256,
            false
        ) {
            return Ok(Some(CommitState::Failed));
        }
        if context.table.is_replica
            || self
                .is_connected_to_log(&location, context.stores())
                .await?
        {
            return Ok(Some(CommitState::Succeeded));
        }
        Ok(Some(CommitState::Unprovable))
    }

    /// Returns true if the log has not been cleaned up past this version.
    ///
    /// Writers delete a log's oldest files. Once another writer's version of this number has been
    /// deleted, a late request can create the file without it becoming part of the table. That
    /// cannot have happened while the previous commit, or a checkpoint of either version, exists.
    async fn is_connected_to_log(&self, file: &Location, stores: &Stores) -> Result<bool, Error> {
        let previous = self.version.saturating_sub(1);
        let previous_file = file.join("..").join(&commit_name(previous));
        if stores.exists(&previous_file).await? {
            return Ok(true);
        }
        let checkpoints = Log::list(stores, &file.join("../..")).await?.checkpoints;
        Ok(checkpoints.contains_key(&previous) || checkpoints.contains_key(&self.version))
    }

    /// Returns true if creating the version's file would still add it to the table.
    async fn can_land(&self, context: &RequestContext<'_>) -> Result<bool, Error> {
        let root = parse_request_location(&self.file.location)?.join("../..");
        let Some(table) = if_present(DeltaTable::load(context.stores(), &root).await)? else {
            return Ok(context.base.is_none());
        };
        let next_version = table.snapshot.version + 1;
        if context.table.is_replica {
            // If another copy has skipped past the version, it still belongs in the replica's log.
            return Ok(self.checkpoint.is_some() || self.version <= next_version);
        }
        let is_same_table = context.table_uuid == Some(table.snapshot.metadata.id.as_str());
        Ok(is_same_table && self.version == next_version)
    }
}

#[async_trait]
impl CommitProtocol for DeltaVersion {
    fn was_made_for(&self, table: &TableHandle) -> bool {
        table.format == TableFormat::Delta
    }

    fn new_file(&self) -> Option<&str> {
        Some(&self.file.location)
    }

    async fn inspect(&self, context: &RequestContext<'_>) -> Result<Evidence, Error> {
        if let Some(state) = self.state_from_file(context).await? {
            return Ok(state.into());
        }
        if self.can_land(context).await? {
            return Ok(CommitState::Open.into());
        }
        // The file may have been created while the table was being loaded.
        let state = self.state_from_file(context).await?;
        Ok(state.unwrap_or(CommitState::Unprovable).into())
    }

    async fn send_again(&self, context: &RequestContext<'_>) -> Result<Resend, Error> {
        check_writers_are_conditional(context.table, context.table.delta_directory()?)?;
        Ok(Resend::Sent(self.send(None, context.stores()).await))
    }

    fn staged_files(&self) -> Vec<&str> {
        let files = self.checkpoint.iter().chain([&self.file]);
        files.map(|file| file.staged.as_str()).collect()
    }
}
