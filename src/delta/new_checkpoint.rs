//! Builds a checkpoint of a table's version, and stores it in the log.

use std::fs::File;
use std::io::Seek;

use futures::FutureExt;
use parquet::errors::ParquetError;
use serde_json::json;

use super::checkpoint::{Format, Writer, classic_name};
use super::consistency::LogOrigin;
use super::log::{LAST_CHECKPOINT, Log};
use super::replay::Replay;
use super::table::DeltaTable;
use super::{Action, ActionProjection};
use crate::common::{Error, ErrorKind, safeguard};
use crate::data::resources::compute;
use crate::storage::spool::scratch_error;
use crate::storage::{Stores, write_error};

/// A complete checkpoint in scratch space.
pub struct NewCheckpoint {
    file: File,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    actions: u64,
    add_files: u64,
}

impl DeltaTable {
    /// Returns the format in which the table wants its checkpoints.
    pub async fn checkpoint_format(&self, stores: &Stores) -> Result<Format, Error> {
        let clustering = self.clustering_columns(stores).await?;
        Format::of_table(
            &self.snapshot.protocol,
            &self.snapshot.metadata,
            &clustering,
        )
    }

    /// Fails if the log is inconsistent or ambiguous, because the checkpoint would make one reading
    /// of it permanent.
    pub async fn build_checkpoint(
        &self,
        stores: &Stores,
        origin: LogOrigin,
        format: Format,
    ) -> Result<NewCheckpoint, Error> {
        let mut built = None;
        let writing = async {
            let projection = ActionProjection::all_statistics(&self.snapshot.metadata);
            let mut replay = Replay::start(self, stores, projection).await?;
            built = Some(self.encode(&mut replay, format).await?);
            Ok(replay.in_checkpoint)
        };
        let check = self
            .check_log_during(stores, origin, writing.boxed())
            .await?;
        safeguard!(
            "an inconsistent log gets no checkpoint",
            check.require_unambiguous("No checkpoint was written."),
            Ok(())
        )?;
        built.ok_or_else(|| Error::new(ErrorKind::WorkerFailed, "The checkpoint was not built."))
    }

    /// Encodes each batch of actions on another thread while the next one is reconciled.
    async fn encode(
        &self,
        replay: &mut Replay<'_>,
        format: Format,
    ) -> Result<NewCheckpoint, Error> {
        let subject = format!("Version {} of {}", self.snapshot.version, self.root);
        let to_error = move |error| encoding_error(&subject, error);
        let scratch = tempfile::tempfile().map_err(scratch_error)?;
        let mut writer = Writer::new(scratch, format).map_err(&to_error)?;
        let cutoff_ms = self.retention_cutoff_ms();
        let is_expired = |action: &Action| {
            let remove = action.remove.as_ref();
            remove.is_some_and(|remove| remove.deletion_timestamp.unwrap_or(0) < cutoff_ms)
        };
        let mut counts = Counts::default();
        let mut next = replay.next().await?;
        while let Some(mut actions) = next {
            actions.retain(|action| !is_expired(action));
            counts.actions += actions.len() as u64;
            counts.add_files += actions.iter().filter(|action| action.add.is_some()).count() as u64;
            let to_error = to_error.clone();
            let encoding = compute(move || {
                let mut actions = actions.into_iter();
                actions
                    .try_for_each(|action| writer.push(action))
                    .map_err(to_error)?;
                Ok(writer)
            });
            (writer, next) = tokio::try_join!(biased; encoding, replay.next())?;
        }
        let file = compute(move || writer.finish().map_err(to_error)).await?;
        Ok(NewCheckpoint { file, counts })
    }

    /// Stores the checkpoint, and points `_last_checkpoint` at it. Returns the new listing of the
    /// log, or `None` if the checkpoint is of no use any more and was not stored.
    ///
    /// That is so if another writer has been quicker. It is also so if this version's commit is not
    /// the one that was read, because the table has been replaced or its log has been cleaned up.
    pub async fn store_checkpoint(
        &self,
        stores: &Stores,
        mut checkpoint: NewCheckpoint,
    ) -> Result<Option<Log>, Error> {
        let version = self.snapshot.version;
        let log = Log::list(stores, &self.root).await?;
        let is_superseded = log.checkpoints.range(version..).next().is_some();
        if is_superseded || log.commit(version) != self.log.commit(version) {
            return Ok(None);
        }
        let size = checkpoint.file.stream_position().map_err(scratch_error)?;
        checkpoint.file.rewind().map_err(scratch_error)?;
        let file = log.folder.join(&classic_name(version));
        stores.delete_hadoop_checksum(&file).await?;
        let store = stores.store_for(&file).await?;
        let written = store.write(&file, checkpoint.file).await;
        written.map_err(|error| write_error(&file, &error))?;

        let mut log = Log::list(stores, &self.root).await?;
        if log.last_checkpoint_version < Some(version) {
            let hint = json!({
                "version": version,
                "size": checkpoint.counts.actions,
                "sizeInBytes": size,
                "numOfAddFiles": checkpoint.counts.add_files,
            });
            let file = log.folder.join(LAST_CHECKPOINT);
            stores.delete_hadoop_checksum(&file).await?;
            stores.write(&file, hint.to_string().as_bytes()).await?;
            log.last_checkpoint_version = Some(version);
            log.last_checkpoint_add_files = Some(checkpoint.counts.add_files);
        }
        Ok(Some(log))
    }
}

/// `subject` names the version of the table.
fn encoding_error(subject: &str, error: ParquetError) -> Error {
    let error = match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) => return scratch_error(*cause),
            Err(cause) => ParquetError::External(cause),
        },
        other => other,
    };
    let message = format!("{subject} cannot be written as a checkpoint.");
    Error::new(ErrorKind::UnsupportedTable, message)
        .with_source(error)
        .with_hint("Have the table's engine write a checkpoint.")
}
