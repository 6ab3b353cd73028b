//! Copies the files of a Delta log. A file is copied byte for byte unless it has an absolute path.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::DeltaCopy;
use super::source_and_target::SourceAndTarget;
use crate::api::Verification;
use crate::commit::NewFile;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::ActionProjection;
use crate::delta::checkpoint::{self, CheckpointSummary, Format, Writer};
use crate::delta::consistency::LogCheck;
use crate::delta::log::{
    Kind, LAST_CHECKPOINT, LOG_FOLDER, Log, LogFile, SIDECAR_FOLDER, commit_name, last_version,
};
use crate::delta::table::{DeltaTable, log_file_budget};
use crate::replica::delta_log;
use crate::storage::transfer::copy_error;
use crate::storage::{Stores, WriteMode};
use crate::tasks::copy::files::read_back_error;

pub const CONCURRENT_LOG_FILES: usize = 16;

pub struct LogCopier<'a> {
    copy: &'a DeltaCopy<'a>,
    tables: &'a SourceAndTarget,
    source_stores: &'a Stores,
    source_log: &'a Log,
    target_folder: Location,
    /// The source's log is checked once, before the first checkpoint is built from it.
    source_log_check: OnceCell<LogCheck>,
}

/// The parts of the source's log, up to the end version, that the replica lacks.
struct MissingHistory {
    /// The files other than checkpoints.
    files: Vec<LogFile>,
    checkpoint_versions: Vec<u64>,
}

impl<'a> LogCopier<'a> {
    pub fn new(copy: &'a DeltaCopy<'a>, tables: &'a SourceAndTarget) -> Self {
        Self {
            copy,
            tables,
            source_stores: copy.source_stores(),
            source_log: &tables.end.log,
            target_folder: tables.target.identity.location.join(LOG_FOLDER),
            source_log_check: OnceCell::new(),
        }
    }

    /// Reads a commit of the source, and maps its paths to the target. Returns `None` if the
    /// source's log cleanup has deleted it.
    pub async fn read_mapped_commit(&self, version: u64) -> Result<Option<Vec<u8>>, Error> {
        self.read_mapped(&commit_name(version), &Kind::Commit).await
    }

    async fn read_mapped(&self, name: &str, kind: &Kind) -> Result<Option<Vec<u8>>, Error> {
        let file = self.source_log.folder.join(name);
        let mapping = &self.tables.mapping;
        let Some(json) = self.source_stores.read_if_present(&file).await? else {
            return Ok(None);
        };
        match kind {
            // Readers ignore a damaged checksum file, so the replica does not need it.
            Kind::Crc => match mapping.map_checksum(&file, &json) {
                Err(error) if error.kind == ErrorKind::ReadFailed => Ok(None),
                mapped => mapped.map(Some),
            },
            _ => mapping.map_lines(&file, &json).map(Some),
        }
    }

    async fn read_verbatim(&self, name: &str) -> Result<Vec<u8>, Error> {
        let file = self.source_log.folder.join(name);
        Ok(self.source_stores.read(&file).await?.into())
    }

    /// Writes a log file that does not make a new version visible, and so needs no commit. If the
    /// file exists, another copy has written an equivalent one, which is kept.
    async fn write_if_absent(&self, name: &str, content: Vec<u8>) -> Result<(), Error> {
        let file = self.target_folder.join(name);
        let stores = self.tables.target_stores();
        let content = Bytes::from(content);
        let store = stores.store_for(&file).await?;
        let was_created = store
            .put(&file, content.clone(), WriteMode::IfAbsent)
            .await
            .map_err(|error| copy_error(&file, &error))?;
        if !was_created {
            return Ok(());
        }
        self.copy.copied.add(1, content.len() as i64);
        let verifies_content = self.copy.settings.verify == Verification::Content;
        if verifies_content && stores.read(&file).await? != content {
            return Err(read_back_error(&file));
        }
        Ok(())
    }

    /// Writes all files of the checkpoint for `version` except the last, which it returns. Readers
    /// ignore a checkpoint until its last file exists, so the caller decides when it takes effect.
    ///
    /// The source's checkpoint is used if there is one and it has no absolute path. Otherwise, a
    /// new checkpoint is built.
    pub async fn prepare_checkpoint(&self, version: u64) -> Result<NewFile, Error> {
        let Some(mut names) = self.portable_checkpoint_files(version).await? else {
            return self.build_checkpoint(version).await;
        };
        let last_name = names.pop().unwrap_or_default();
        for name in names {
            let content = self.read_verbatim(&name).await?;
            self.write_if_absent(&name, content).await?;
        }
        let content = self.read_verbatim(&last_name).await?;
        Ok((last_name, content))
    }

    /// Returns the names of the files of the source's checkpoint, with each part after its
    /// sidecars. Returns `None` if there is no checkpoint, or if it has an absolute path.
    async fn portable_checkpoint_files(&self, version: u64) -> Result<Option<Vec<String>>, Error> {
        let log = self.source_log;
        let Some(parts) = log.checkpoints.get(&version) else {
            return Ok(None);
        };
        let mut names = Vec::new();
        for part in parts {
            let summary =
                CheckpointSummary::read(self.source_stores, log.location_of(part)).await?;
            if summary.has_absolute_path {
                return Ok(None);
            }
            for sidecar in &summary.sidecars {
                let name = format!("{SIDECAR_FOLDER}/{sidecar}");
                let file = log.folder.join(&name);
                let sidecar_summary = CheckpointSummary::read(self.source_stores, file).await?;
                if sidecar_summary.has_absolute_path {
                    return Ok(None);
                }
                names.push(name);
            }
            names.push(part.filename.clone());
        }
        Ok(Some(names))
    }

    /// Builds a single-file checkpoint of the source's `version`, with the target's paths.
    async fn build_checkpoint(&self, version: u64) -> Result<NewFile, Error> {
        let end = &self.tables.end;
        let check = || delta_log::check_consistency(&self.copy.context.table.connection, end);
        let log_check = self.source_log_check.get_or_try_init(check).await?;
        log_check
            .require_unambiguous("The replica needs a new checkpoint, which was not written.")?;
        let stores = self.source_stores;
        let table = DeltaTable::load_version(stores, &end.root, end.log.clone(), version).await?;
        let to_error = |error| {
            let root = &end.root;
            let message = format!("Version {version} of {root} cannot be written as a checkpoint.");
            Error::new(ErrorKind::UnsupportedTable, message)
                .with_source(error)
                .with_hint("Have the table's engine write a checkpoint.")
        };
        let mut writer = Writer::new(Vec::new(), Format::default()).map_err(to_error)?;
        let write_action = |mut action| {
            self.tables.mapping.map_action(&mut action)?;
            writer.push(action).map_err(to_error)
        };
        let projection = ActionProjection::all_statistics(&table.snapshot.metadata);
        table.replay(stores, projection, write_action).await?;
        let content = writer.finish().map_err(to_error)?;
        Ok((checkpoint::classic_name(version), content))
    }

    fn find_missing_history(&self, replica_log: Option<&Log>) -> MissingHistory {
        let log = self.source_log;
        let versions = self.tables.copyable_versions();
        let files = log.files.iter().filter(|file| {
            !file.is_checkpoint()
                && file.location.size > 0
                && versions.contains(&file.version)
                && versions.contains(&last_version(file))
                && replica_log.is_none_or(|replica| replica.find(&file.filename).is_none())
        });
        let checkpoint_versions = log.checkpoints.keys().copied().filter(|version| {
            versions.contains(version)
                && replica_log.is_none_or(|replica| !replica.checkpoints.contains_key(version))
        });
        MissingHistory {
            files: files.cloned().collect(),
            checkpoint_versions: checkpoint_versions.collect(),
        }
    }

    /// Counts the log files that a real run would write. This is an estimate, because it uses their
    /// sizes at the source and leaves out sidecars.
    pub fn count_for_dry_run(&self) {
        let replica = self.tables.replica.as_ref();
        let missing = self.find_missing_history(replica.map(|replica| replica.log.as_ref()));
        let checkpoint_parts = missing
            .checkpoint_versions
            .iter()
            .filter_map(|version| self.source_log.checkpoints.get(version))
            .flatten();
        for file in missing.files.iter().chain(checkpoint_parts) {
            self.copy.copied.add(1, file.location.size.cast_signed());
        }
    }

    /// Copies the commits, checksums and checkpoints that the replica still lacks, and returns its
    /// resulting log. The end version must have been published, so none of them is a new version.
    pub async fn copy_history(&self) -> Result<Log, Error> {
        let stores = self.tables.target_stores();
        let root = &self.tables.target.identity.location;
        let mut replica_log = Log::list(stores, root).await?;
        let missing = self.find_missing_history(Some(&replica_log));
        let was_complete = missing.files.is_empty() && missing.checkpoint_versions.is_empty();
        let memory = &log_file_budget();
        let copy = |file: LogFile| async move {
            let _reservation = memory.reserve(file.location.size).await;
            match self.read_mapped(&file.filename, &file.file_type).await? {
                Some(content) => self.write_if_absent(&file.filename, content).await,
                None => Ok(()),
            }
        };
        stream::iter(missing.files)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_LOG_FILES, copy)
            .await?;
        for version in missing.checkpoint_versions {
            self.copy_checkpoint(version).await?;
        }
        if !was_complete {
            replica_log = Log::list(stores, root).await?;
        }
        self.update_last_checkpoint(&replica_log).await?;
        Ok(replica_log)
    }

    /// Copies one of the source's checkpoints, unless its log cleanup has deleted it meanwhile.
    async fn copy_checkpoint(&self, version: u64) -> Result<(), Error> {
        let error = match self.prepare_checkpoint(version).await {
            Ok((name, content)) => return self.write_if_absent(&name, content).await,
            Err(error) => error,
        };
        let log = self.source_log;
        let first_part = log.folder.join(&log.checkpoints[&version][0].filename);
        if self.source_stores.exists(&first_part).await? {
            return Err(error);
        }
        Ok(())
    }

    /// Points `_last_checkpoint` at the replica's latest checkpoint. The source's file is not
    /// copied, because the replica may have that checkpoint in another form.
    async fn update_last_checkpoint(&self, replica_log: &Log) -> Result<(), Error> {
        let Some((version, parts)) = replica_log.checkpoints.last_key_value() else {
            return Ok(());
        };
        if replica_log.last_checkpoint_version >= Some(*version) {
            return Ok(());
        }
        let stores = self.tables.target_stores();
        let mut actions = 0;
        for part in parts {
            let summary = CheckpointSummary::read(stores, replica_log.location_of(part)).await?;
            actions += summary.actions;
        }
        let part_count = (parts.len() > 1).then_some(parts.len());
        let content = serde_json::json!({"version": version, "size": actions, "parts": part_count});
        let file = self.target_folder.join(LAST_CHECKPOINT);
        stores.write(&file, content.to_string().as_bytes()).await
    }
}

/// Compares the actions of two commits. A copy formats each line with an absolute path anew, so the
/// bytes can differ after a round trip.
pub(super) fn is_same_commit(found: &[u8], expected: &[u8]) -> bool {
    let parse = |json| {
        let lines = serde_json::Deserializer::from_slice(json).into_iter::<serde_json::Value>();
        lines.collect::<Result<Vec<_>, _>>().ok()
    };
    found == expected || parse(found).is_some_and(|actions| Some(actions) == parse(expected))
}
