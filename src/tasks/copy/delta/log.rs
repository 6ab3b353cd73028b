//! The files of the log, as the replica gets them: byte for byte, unless they hold an absolute path.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::DeltaCopy;
use super::sides::Sides;
use crate::api::Verification;
use crate::commit::NewFile;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::ActionProjection;
use crate::delta::checkpoint::{self, CheckpointSummary, Writer};
use crate::delta::consistency::LogCheck;
use crate::delta::log::{
    Kind, LAST_CHECKPOINT, LOG_FOLDER, Log, LogFile, SIDECAR_FOLDER, commit_name, last_version,
};
use crate::delta::table::DeltaTable;
use crate::replica::delta_log;
use crate::storage::transfer::copy_error;
use crate::storage::{Stores, WriteMode};
use crate::tasks::copy::files::differs;

pub const CONCURRENT_FILES: usize = 16;

pub struct LogCopier<'a> {
    copy: &'a DeltaCopy<'a>,
    sides: &'a Sides,
    source: &'a Stores,
    folder: Location,
    /// The source's log is examined once, before the first checkpoint that we write ourselves.
    verdict: OnceCell<LogCheck>,
}

impl<'a> LogCopier<'a> {
    pub fn new(copy: &'a DeltaCopy<'a>, sides: &'a Sides) -> Self {
        let (source, folder) = (
            copy.context.table.connection.stores(),
            sides.target.identity.location.join(LOG_FOLDER),
        );
        Self {
            copy,
            sides,
            source,
            folder,
            verdict: OnceCell::new(),
        }
    }

    /// `None` if the source's writers have cleaned it away.
    pub async fn commit(&self, version: u64) -> Result<Option<Vec<u8>>, Error> {
        self.mapped(&commit_name(version), &Kind::Commit).await
    }

    async fn mapped(&self, name: &str, kind: &Kind) -> Result<Option<Vec<u8>>, Error> {
        let (file, mapping) = (self.sides.end.log.folder.join(name), &self.sides.mapping);
        let Some(json) = self.source.read_if_present(&file).await? else {
            return Ok(None);
        };
        match kind {
            // Readers do without one that is damaged, and so does the replica.
            Kind::Crc => match mapping.map_checksum(&file, &json) {
                Err(failure) if failure.kind == ErrorKind::ReadFailed => Ok(None),
                mapped => mapped.map(Some),
            },
            _ => mapping.map_lines(&file, &json).map(Some),
        }
    }

    /// For a file that makes no new version. One that is there already is another copy's, and as good.
    async fn put(&self, (name, content): NewFile) -> Result<(), Error> {
        let (file, stores, content) = (
            self.folder.join(&name),
            self.sides.stores(),
            bytes::Bytes::from(content),
        );
        let created = stores
            .store_for(&file)
            .await?
            .put(&file, content.clone(), WriteMode::IfAbsent)
            .await;
        if !created.map_err(|error| copy_error(&file, &error))? {
            return Ok(());
        }
        self.copy.copied.note(1, content.len() as i64);
        match self.copy.settings.verify {
            Verification::Content if stores.read(&file).await? != content => Err(differs(&file)),
            _ => Ok(()),
        }
    }

    /// No reader uses a checkpoint until its last file is there, so that one is returned and the others are written.
    pub async fn all_but_last_of_checkpoint(&self, version: u64) -> Result<NewFile, Error> {
        let log = &self.sides.end.log;
        let Some(parts) = log.checkpoints.get(&version) else {
            return self.own_checkpoint(version).await;
        };
        let mut names = Vec::new();
        for part in parts {
            let contents = CheckpointSummary::read(self.source, log.location_of(part)).await?;
            let mut is_portable = !contents.has_absolute_path;
            for sidecar in contents
                .sidecars
                .iter()
                .map(|name| format!("{SIDECAR_FOLDER}/{name}"))
            {
                is_portable = is_portable
                    && !CheckpointSummary::read(self.source, log.folder.join(&sidecar))
                        .await?
                        .has_absolute_path;
                names.push(sidecar);
            }
            if !is_portable {
                return self.own_checkpoint(version).await;
            }
            names.push(part.filename.clone());
        }
        let read = async |name: String| {
            Ok::<_, Error>((
                name.clone(),
                self.source.read(&log.folder.join(&name)).await?.into(),
            ))
        };
        let last = names.pop().unwrap_or_default();
        for name in names {
            self.put(read(name).await?).await?;
        }
        read(last).await
    }

    async fn own_checkpoint(&self, version: u64) -> Result<NewFile, Error> {
        let (end, name) = (&self.sides.end, checkpoint::classic_name(version));
        let examine = || delta_log::check_consistency(&self.copy.context.table.connection, end);
        let verdict = self.verdict.get_or_try_init(examine).await?;
        verdict
            .require_unambiguous("The replica needs a new checkpoint, which was not written.")?;
        let table =
            DeltaTable::load_version(self.source, &end.root, end.log.clone(), version).await?;
        let unwritable = |error| {
            Error::new(
                ErrorKind::UnsupportedTable,
                format!(
                    "The version {version} of {} does not fit a checkpoint: {error}. Have the table's engine write one.",
                    end.root
                ),
            )
        };
        let mut writer = Writer::new().map_err(unwritable)?;
        let write = |mut action| {
            self.sides
                .mapping
                .map_action(&mut action)
                .and_then(|_| writer.push(action).map_err(unwritable))
        };
        table
            .replay(self.source, ActionProjection::AllFields, write)
            .await?;
        Ok((name, writer.finish().map_err(unwritable)?))
    }

    /// The source's files up to the end version that `held` lacks, and the versions that it lacks a checkpoint of.
    fn lacking(&self, held: Option<&Log>) -> (Vec<LogFile>, Vec<u64>) {
        let (log, versions) = (&self.sides.end.log, self.sides.versions());
        let is_lacking = |file: &&LogFile| {
            versions.contains(&file.version)
                && versions.contains(&last_version(file))
                && held.is_none_or(|held| held.find(&file.filename).is_none())
        };
        let files = log
            .files
            .iter()
            .filter(|file| !file.is_checkpoint() && file.location.size > 0)
            .filter(is_lacking);
        let checkpoints = log.checkpoints.keys().copied().filter(|version| {
            versions.contains(version)
                && held.is_none_or(|held| !held.checkpoints.contains_key(version))
        });
        (files.cloned().collect(), checkpoints.collect())
    }

    /// For a dry run, by the sizes at the source and without sidecars.
    pub fn count(&self) {
        let (files, checkpoints) = self.lacking(
            self.sides
                .replica
                .as_ref()
                .map(|replica| replica.log.as_ref()),
        );
        let parts = checkpoints
            .iter()
            .filter_map(|version| self.sides.end.log.checkpoints.get(version))
            .flatten();
        files
            .iter()
            .chain(parts)
            .for_each(|file| self.copy.copied.note(1, file.location.size.cast_signed()));
    }

    /// Once the end version is published. Returns the replica's log as it is afterwards.
    pub async fn fill_history(&self) -> Result<Log, Error> {
        let held = Log::list(self.sides.stores(), &self.sides.target.identity.location).await?;
        let (files, checkpoints) = self.lacking(Some(&held));
        let is_complete = files.is_empty() && checkpoints.is_empty();
        let copy = |file: LogFile| async move {
            match self.mapped(&file.filename, &file.file_type).await? {
                Some(content) => self.put((file.filename, content)).await,
                None => Ok(()),
            }
        };
        stream::iter(files)
            .map(Ok)
            .try_for_each_concurrent(CONCURRENT_FILES, copy)
            .await?;
        for version in checkpoints.iter().copied() {
            let first_part = self.sides.end.log.checkpoints[&version][0].filename.clone();
            match self.all_but_last_of_checkpoint(version).await {
                Ok(last) => self.put(last).await?,
                Err(_)
                    if !self
                        .source
                        .exists(&self.sides.end.log.folder.join(&first_part))
                        .await? => {}
                Err(failure) => return Err(failure),
            }
        }
        let held = if is_complete {
            held
        } else {
            Log::list(self.sides.stores(), &self.sides.target.identity.location).await?
        };
        self.advance_hint(&held).await?;
        Ok(held)
    }

    /// The source's hint may describe a checkpoint that the replica has in another form.
    async fn advance_hint(&self, held: &Log) -> Result<(), Error> {
        let latest = held
            .checkpoints
            .last_key_value()
            .filter(|(version, _)| held.last_checkpoint_version < Some(**version));
        let Some((version, parts)) = latest else {
            return Ok(());
        };
        let (stores, mut actions) = (self.sides.stores(), 0);
        for part in parts {
            actions += CheckpointSummary::read(stores, held.location_of(part))
                .await?
                .actions;
        }
        let hint = serde_json::json!({"version": version, "size": actions, "parts": (parts.len() > 1).then_some(parts.len())});
        stores
            .write(
                &self.folder.join(LAST_CHECKPOINT),
                hint.to_string().as_bytes(),
            )
            .await
    }
}
