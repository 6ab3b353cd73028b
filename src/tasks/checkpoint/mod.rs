//! `checkpointLog`: writes a checkpoint of a Delta table if one is due, and then deletes the log
//! files that no version within the log retention needs.

mod expired;

use std::num::NonZero;
use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use serde_json::json;

use self::expired::Retention;
use super::builder::builder;
use super::context::{Access, Deletion, ReadContext, WriteContext};
use super::due::{first_time_when, next_due_time};
use super::task::{Checked, Step, Task};
use crate::api::task::Spec;
use crate::api::{CheckpointLogResult, CheckpointLogSpec};
use crate::common::Error;
use crate::delta::checkpoint::Format;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::replica::delta_log;
use crate::table::Table;

const DEFAULT_INTERVAL: u64 = 10;

builder! {
    /// Writes a checkpoint of a Delta table if one is due, and deletes its expired log files.
    pub struct CheckpointLog(CheckpointLogSpec) -> CheckpointLogResult = LogCheckpoint;
    /// Reports the checkpoint that is due, and the files that would then be deleted.
    pub fn dry_run;
    /// Deletes the oldest files first, so that a run which fails leaves a log without gaps.
    pub fn execute;
}

pub(super) struct LogCheckpoint;

pub(super) struct Findings {
    /// The format of the checkpoint, if one is due.
    due: Option<Box<Format>>,
    retention: Retention,
}

/// Returns the number of commits after the last checkpoint.
pub(super) fn commits_since_checkpoint(table: &DeltaTable) -> u64 {
    let last_checkpoint = table.log.checkpoints.keys().next_back().copied();
    let version = table.snapshot.version;
    version.saturating_sub(last_checkpoint.unwrap_or(0))
}

/// Returns whether a checkpoint is due. Fails if we could not write one.
pub(super) fn is_due(table: &DeltaTable) -> Result<bool, Error> {
    table.snapshot.protocol.check_can_checkpoint(&table.root)?;
    let parse = |text: &str| text.parse().ok().map(NonZero::<u64>::get);
    let metadata = &table.snapshot.metadata;
    let interval =
        metadata.parse_property("delta.checkpointInterval", "a positive number", parse)?;
    Ok(commits_since_checkpoint(table) >= interval.unwrap_or(DEFAULT_INTERVAL))
}

#[async_trait]
impl Task for LogCheckpoint {
    type Spec = CheckpointLogSpec;
    type Table = DeltaTable;
    type Findings = Findings;
    type Plan<'a> = (DeltaTable, Findings);

    fn new((): ()) -> Result<Self, Error> {
        Ok(Self)
    }

    async fn check(
        &self,
        table: &DeltaTable,
        context: &ReadContext,
    ) -> Result<Checked<Findings>, Error> {
        let is_due = is_due(table)?;
        let retention = Retention::new(table, context.started)?;
        let mut due = None;
        if is_due {
            // Without a valid retention, the checkpoint would keep every tombstone for good.
            table.retention()?;
            let format = table
                .checkpoint_format(context.table.connection.stores())
                .await?;
            due = Some(Box::new(format));
        }
        Ok(Checked {
            findings: Findings { due, retention },
            written_locations: vec![table.log.folder.clone()],
        })
    }

    /// Which files have expired depends on the new checkpoint, so that is worked out later.
    async fn plan<'a>(
        &'a self,
        table: DeltaTable,
        findings: Findings,
        _: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        Ok((table, findings))
    }

    async fn preview(
        &self,
        (table, findings): Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<CheckpointLogResult>,
    ) -> Result<(), Error> {
        let mut planned_checkpoint = None;
        if findings.due.is_some() {
            let checking = delta_log::check_consistency(&context.table.connection, &table);
            let check = context.unless_stopped(checking.boxed()).await?;
            check.require_unambiguous("No checkpoint would be written.")?;
            planned_checkpoint = Some(table.snapshot.version);
            output.get_or_insert_default().checkpoint_version =
                planned_checkpoint.map(u64::cast_signed);
        }
        let access = Access::DryRun(context);
        clean_up(
            &table,
            &findings.retention,
            planned_checkpoint,
            access,
            output,
        )
        .await
    }

    async fn apply(
        &self,
        (mut table, findings): Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<CheckpointLogResult>,
    ) -> Result<Step, Error> {
        if let Some(format) = findings.due {
            let connection = &context.table.connection;
            let writing = async {
                let stores = connection.stores();
                let origin = delta_log::origin(connection, &table).await?;
                let checkpoint = table.build_checkpoint(stores, origin, *format).await?;
                table.store_checkpoint(stores, checkpoint).await
            };
            let Some(log) = context.unless_stopped(writing.boxed()).await? else {
                tracing::info!(
                    "Another writer has changed the log, so it needs no checkpoint now."
                );
                // The log has not been cleaned.
                output.get_or_insert_default().next_due_time =
                    next_due_time(context.started, [context.started]);
                return Ok(Step::Done);
            };
            table.log = Arc::new(log);
            output.get_or_insert_default().checkpoint_version =
                Some(table.snapshot.version.cast_signed());
        }
        clean_up(&table, &findings.retention, None, context.access(), output).await?;
        Ok(Step::Done)
    }
}

/// Deletes the expired log files. A dry run passes the version of the checkpoint that it would have
/// written.
async fn clean_up(
    table: &DeltaTable,
    retention: &Retention,
    planned_checkpoint: Option<u64>,
    access: Access<'_>,
    output: &mut Option<CheckpointLogResult>,
) -> Result<(), Error> {
    let first_kept = retention.first_kept_version(&table.log, planned_checkpoint);
    let next_expiry = first_time_when(access.started, |time| {
        Retention::new(table, time).is_ok_and(|later| {
            later.first_kept_version(&table.log, planned_checkpoint) > first_kept
        })
    });
    output.get_or_insert_default().next_due_time = next_due_time(access.started, next_expiry);
    let Some(first_kept) = first_kept else {
        return Ok(());
    };
    let planning = async {
        let plan = retention.plan(table, first_kept, &access).await?;
        if plan.to_delete.files == 0 {
            return Ok(None);
        }
        // The steps so far can take long, and the table may have been replaced or reconfigured.
        let latest = access.table.load_delta().await?;
        guards::check_same_table(&Table::from(table), &Table::from(&latest))?;
        retention.check_unchanged(&latest, access.started)?;
        Ok(Some(plan))
    };
    let Some(plan) = access.unless_stopped(planning.boxed()).await? else {
        return Ok(());
    };
    let deletion = Deletion {
        task: CheckpointLogSpec::NAME,
        details: json!({"firstKeptVersion": first_kept}),
        ..Default::default()
    };
    let removed = access.remove(&Table::from(table), plan, deletion).await?;
    let result = output.get_or_insert_default();
    result.expired_files = removed.to_delete.files;
    result.deleted_files = removed.deleted.files;
    result.deleted_bytes = removed.deleted.bytes;
    result.failed_files = removed.failed.files;
    result.kept_files = removed.kept.files;
    result.report_location = removed.report_location;
    removed.failure.map_or(Ok(()), Err)
}
