//! Chooses the log files to delete, as "Metadata Cleanup" in Delta's protocol describes.

use std::time::SystemTime;

use chrono::{DateTime, Utc};

use crate::common::{Error, ErrorKind, safeguard};
use crate::delta::checkpoint::read_sidecar_names;
use crate::delta::log::{Kind, Log, LogFile, SIDECAR_FOLDER};
use crate::delta::table::DeltaTable;
use crate::removal::{Candidate, Plan};
use crate::replica::delta_log;
use crate::storage::EntryKind;
use crate::table::Table;
use crate::tasks::context::ReadContext;

const DAY_MS: i64 = 86_400_000;
const PROTECTED_BEFORE: &str = "delta.requireCheckpointProtectionBeforeVersion";

/// What a table's properties say about the files of its log.
#[derive(PartialEq)]
pub struct Retention {
    /// Every version that was current at this time or later stays readable. It is `None` if the
    /// table has turned clean-up off.
    cutoff_ms: Option<i64>,
    /// A sidecar that is newer than this may belong to a checkpoint that is still being written.
    sidecar_cutoff_ms: i64,
    /// The checkpoints before this version may only be deleted all at once.
    protected_before: u64,
}

fn midnight_ms(time: SystemTime) -> i64 {
    DateTime::<Utc>::from(time)
        .timestamp_millis()
        .div_euclid(DAY_MS)
        * DAY_MS
}

impl Retention {
    pub fn new(table: &DeltaTable, now: SystemTime) -> Result<Self, Error> {
        let metadata = &table.snapshot.metadata;
        let parse_flag = |text: &str| text.to_ascii_lowercase().parse().ok();
        let is_enabled = metadata.parse_property(
            "delta.enableExpiredLogCleanup",
            "true or false",
            parse_flag,
        )?;
        let mut cutoff_ms = None;
        if is_enabled.unwrap_or(true) {
            cutoff_ms = Some(midnight_ms(now - table.log_retention()?));
        }
        let mut protected_before = None;
        if table
            .snapshot
            .protocol
            .has_writer_feature("checkpointProtection")
        {
            protected_before =
                metadata.parse_property(PROTECTED_BEFORE, "a version", |text| text.parse().ok())?;
        }
        Ok(Self {
            cutoff_ms,
            sidecar_cutoff_ms: midnight_ms(now) - DAY_MS,
            protected_before: protected_before.unwrap_or(0),
        })
    }

    pub fn check_unchanged(&self, latest: &DeltaTable, now: SystemTime) -> Result<(), Error> {
        latest
            .snapshot
            .protocol
            .check_can_checkpoint(&latest.root)?;
        if Self::new(latest, now)? == *self {
            return Ok(());
        }
        let message = format!(
            "The table at {} changed what it keeps during the run.",
            latest.root
        );
        Err(Error::new(ErrorKind::ReadFailed, message).with_hint("Run again."))
    }

    /// Returns the version of the newest checkpoint from which every retained version can be read,
    /// or `None` if nothing may be deleted.
    pub fn first_kept_version(&self, log: &Log, planned_checkpoint: Option<u64>) -> Option<u64> {
        let cutoff_ms = self.cutoff_ms?;
        // Times can be out of order, and a commit is never older than the one before it.
        let expired = log.commits().take_while(|file| {
            safeguard!(
                "a log clean-up keeps the versions within the retention",
                file.location.last_modified <= cutoff_ms,
                true
            )
        });
        let mut limit = expired.last()?.version;
        // Some readers fail if `_last_checkpoint` names a checkpoint that is gone.
        if let Some(hinted) = planned_checkpoint.or(log.last_checkpoint_version) {
            limit = limit.min(hinted);
        }
        let checkpoints = log.checkpoints.keys().copied().chain(planned_checkpoint);
        let first_kept = checkpoints.filter(|version| *version <= limit).max()?;
        (first_kept >= self.protected_before).then_some(first_kept)
    }

    /// Fails unless the checkpoint of `first_kept` can be read, and agrees with the files that it is
    /// about to replace. A faulty checkpoint could not be repaired without them.
    pub async fn plan(
        &self,
        table: &DeltaTable,
        first_kept: u64,
        context: &ReadContext,
    ) -> Result<Plan, Error> {
        let connection = &context.table.connection;
        let stores = connection.stores();
        let log = &table.log;
        let is_expired = |file: &&LogFile| match file.file_type {
            Kind::CompactedCommit { .. } => file.version <= first_kept,
            _ => file.version < first_kept,
        };
        let expired: Vec<&LogFile> = log.files.iter().filter(is_expired).collect();
        if !expired.is_empty() {
            let oldest =
                DeltaTable::load_version(stores, &table.root, log.clone(), first_kept).await?;
            let origin = delta_log::origin(connection, table).await?;
            let check = oldest.check_log_and_checkpoint(stores, origin).await?;
            check.require_consistent("No log file was deleted.")?;
        }

        let mut plan = Plan::new(connection, &Table::from(table), table.root.clone()).await?;
        let has_protected_checkpoints = log.earliest_version() < self.protected_before;
        for file in expired {
            // The protocol requires that protected checkpoints outlast the commits.
            let is_deleted_late = has_protected_checkpoints && file.is_checkpoint();
            let position = if is_deleted_late {
                first_kept + 1
            } else {
                file.version
            };
            let size = file.location.size.cast_signed();
            plan.push(&Candidate::in_delta_log(&file.filename, size, position))?;
        }
        for (version, name, size) in &log.hadoop_checksums {
            if *version < first_kept {
                plan.push(&Candidate::in_delta_log(name, *size, first_kept + 2))?;
            }
        }
        self.add_sidecars(&mut plan, log, first_kept, context)
            .await?;
        Ok(plan)
    }

    /// Adds the old sidecars that no remaining checkpoint references. They are deleted last.
    async fn add_sidecars(
        &self,
        plan: &mut Plan,
        log: &Log,
        first_kept: u64,
        context: &ReadContext,
    ) -> Result<(), Error> {
        let stores = context.table.connection.stores();
        let listed = stores
            .children_with_stats(&log.folder.join(SIDECAR_FOLDER))
            .await?;
        let mut old = Vec::new();
        for entry in listed {
            if let Some(stat) = entry.stat.filter(|_| entry.kind == EntryKind::File)
                && stat.modified_micros / 1000 < self.sidecar_cutoff_ms
            {
                old.push((entry.key, stat.size));
            }
        }
        if old.is_empty() {
            return Ok(());
        }
        // A version can have several checkpoints, and a reader may choose any of them.
        let is_kept = |file: &&LogFile| {
            file.is_checkpoint() && file.version >= first_kept && file.location.size > 0
        };
        let kept = log.files.iter().filter(is_kept).collect();
        let needed = read_sidecar_names(stores, log, kept).await?;
        for (name, size) in old {
            let hadoop_checksum_of = name
                .strip_prefix('.')
                .and_then(|name| name.strip_suffix(".crc"));
            let sidecar = hadoop_checksum_of.unwrap_or(&name);
            if sidecar.ends_with(".parquet") && !needed.contains(sidecar) {
                let name = format!("{SIDECAR_FOLDER}/{name}");
                plan.push(&Candidate::in_delta_log(&name, size, first_kept + 2))?;
            }
        }
        Ok(())
    }
}
