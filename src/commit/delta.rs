//! A commit to a Delta table: put-if-absent of the next version, which is known again by its bytes.

use std::collections::BTreeMap;

use super::record::Intent;
use super::{Attempt, Committer};
use crate::api::commit::CommitState;
use crate::catalog::request::{Request, Staged};
use crate::catalog::{if_present, stored_location};
use crate::common::location::Location;
use crate::common::{Error, digest, limits, safeguard};
use crate::delta::log::{LOG_FOLDER, Log, commit_name};
use crate::delta::table::DeltaTable;
use crate::table::TableIdentity;

/// A file of the log: its name and its content.
pub type NewFile = (String, Vec<u8>);

pub struct DeltaCommit<'a> {
    pub table: &'a TableIdentity,
    pub properties: &'a BTreeMap<String, String>,
    /// The table's version until then, if it has any.
    pub base: Option<u64>,
    pub version: u64,
    pub file: NewFile,
    /// The last part of a checkpoint of `version`, by which a replica skips the versions before it.
    pub checkpoint: Option<NewFile>,
}

impl Committer<'_> {
    pub async fn attempt_delta(&self, commit: DeltaCommit<'_>) -> Result<Attempt, Error> {
        self.table
            .check_writers_are_conditional(&commit.table.location)?;
        let ((records, mut intent), log) = (
            self.begin(commit.table),
            commit.table.location.join(LOG_FOLDER),
        );
        intent.base = commit
            .base
            .map(|base| log.spell(&commit_name(base)))
            .unwrap_or_default();
        intent.table_uuid = commit.table.uuid.clone().filter(|_| !self.table.is_replica);

        let staged = records.state.staged_file(&intent.id, intent.attempt);
        let staged_checkpoint = records.state.staged_checkpoint(&intent.id, intent.attempt);
        let stage = async |(name, content): NewFile, staged: Location| {
            let location = log.join(&name);
            limits::FILE_BYTES
                .check(content.len() as u64)
                .map_err(|limit| limit.refusal(&location))?;
            self.unless_stopped(self.table.connection.stores().write(&staged, &content))
                .await?;
            let sha256 = digest::sha256(&content);
            Ok::<_, Error>(Staged {
                location: location.to_string(),
                staged: staged.to_string(),
                sha256,
            })
        };
        let checkpoint = match commit.checkpoint {
            Some(file) => Some(stage(file, staged_checkpoint).await?),
            None => None,
        };
        let request = Request::DeltaVersion {
            version: commit.version,
            file: stage(commit.file, staged).await?,
            checkpoint,
        };
        self.send_first(&records, intent, request, commit.properties)
            .await
    }

    pub(super) async fn look_at_delta(
        &self,
        intent: &Intent,
        version: u64,
        file: &Staged,
        skips_versions: bool,
    ) -> Result<CommitState, Error> {
        if let Some(state) = self.judge_by_content(version, file).await? {
            return Ok(state);
        }
        let root = stored_location(&file.location)?.join("../..");
        let table = if_present(DeltaTable::load(self.table.connection.stores(), &root).await)?;
        let can_land = match table.map(|table| table.head) {
            None => intent.base.is_empty(),
            // Where another copy has skipped past it, it still has its place in the replica's history.
            Some(head) if self.table.is_replica => skips_versions || version <= head.version + 1,
            Some(head) => {
                intent.table_uuid == Some(head.metadata.id) && version == head.version + 1
            }
        };
        match can_land {
            true => Ok(CommitState::Open),
            // It may have come while we looked at the table.
            false => Ok(self
                .judge_by_content(version, file)
                .await?
                .unwrap_or(CommitState::Unprovable)),
        }
    }

    /// `None` if the file is not there.
    async fn judge_by_content(
        &self,
        version: u64,
        file: &Staged,
    ) -> Result<Option<CommitState>, Error> {
        let (stores, location) = (
            self.table.connection.stores(),
            stored_location(&file.location)?,
        );
        let Some(content) = stores.read_if_present(&location).await? else {
            return Ok(None);
        };
        if safeguard!(
            "a version is known by its bytes",
            digest::sha256(&content) != file.sha256,
            false
        ) {
            return Ok(Some(CommitState::Failed));
        }
        // A log is cleaned from its start. Once another's version of this number has gone, ours can be created without
        // being history.
        let previous = version.saturating_sub(1);
        let is_history = self.table.is_replica
            || stores
                .exists(&location.join("..").join(&commit_name(previous)))
                .await?
            || Log::list(stores, &location.join("../.."))
                .await?
                .checkpoints
                .range(previous..=version)
                .next()
                .is_some();
        Ok(Some(if is_history {
            CommitState::Succeeded
        } else {
            CommitState::Unprovable
        }))
    }
}
