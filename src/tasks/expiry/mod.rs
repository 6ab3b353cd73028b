//! `expireSnapshots`: commit first, and delete only what a reload shows to be unreachable.

mod garbage;
mod history;
mod limits;
mod operation;
mod replacements;
mod retention;
mod writers;

use std::path::PathBuf;
use std::time::SystemTime;

use futures::FutureExt;

use self::garbage::Garbage;
use self::operation::RemoveSnapshots;
use self::replacements::Replacements;
use self::retention::Selection;
use super::TaskError;
use super::context::{Deletion, Progressed, TaskContext};
use crate::api::{ExpireSnapshotsResult, ExpireSnapshotsSpec, TableFormat, validate};
use crate::catalog::TableHandle;
use crate::commit::{RetryLoop, metadata_directory};
use crate::common::{Error, ErrorKind, duration, host, safeguard};
use crate::iceberg::change::Change;
use crate::iceberg::table::IcebergTable;
use crate::removal::orphans::check_other_histories;
use crate::removal::{OwnedPlaces, Plan, Removed, guards};
use crate::state::StateLocation;
use crate::table::Table;

const TASK: &str = "expireSnapshots";

/// Removes old snapshots from a table, and then the files that only they reached.
///
/// If the commit's outcome stays unknown, it fails with [`Reason::CommitStateUnknown`](crate::common::ErrorKind) and deletes
/// nothing. [`ResolveCommits`](super::ResolveCommits) settles that.
#[must_use]
pub struct ExpireSnapshots {
    pub(crate) context: TaskContext,
    pub(crate) spec: ExpireSnapshotsSpec,
}

impl ExpireSnapshots {
    /// A real run, with its report in the table's state location.
    pub fn new(table: &TableHandle, spec: ExpireSnapshotsSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Reports the snapshots, files and bytes that would go, and commits nothing. Every guard still applies.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// Writes the report to this local directory instead.
    pub fn report_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.context.report_directory = Some(directory.into());
        self
    }

    /// With nothing to expire, it commits nothing. It also deletes the trash that is due.
    pub async fn execute(self) -> Result<ExpireSnapshotsResult, TaskError<ExpireSnapshotsResult>> {
        self.context.conclude(self.expire().boxed().await)
    }

    async fn expire(&self) -> Progressed<ExpireSnapshotsResult> {
        validate::expire_snapshots(TASK, &self.spec).into_result()?;
        let context = &self.context;
        let now = host::now();
        if context.table.format == TableFormat::Delta {
            let skipped = Some("It is a Delta table, whose writers clean its log.".to_owned());
            return Ok((
                ExpireSnapshotsResult {
                    skipped,
                    ..Default::default()
                },
                None,
            ));
        }
        context.check_not_paused()?;
        let first = context
            .unless_stopped(context.table.load_iceberg().boxed())
            .await?;
        let skipped = context.replica_skip_reason(&first.identity()).await?;
        if skipped.is_some() {
            return Ok((
                ExpireSnapshotsResult {
                    skipped,
                    ..Default::default()
                },
                None,
            ));
        }
        let (mut result, failure) = self.expire_from(&first, now).boxed().await?;
        if failure.is_some() {
            return Ok((result, failure));
        }
        // A policy may have no orphan scan, so an expiry empties the trash too, even if nothing expired.
        let emptied = context
            .empty_trash_of(TASK, &first, &self.spec.ignore_table_uuids, now)
            .boxed()
            .await;
        let emptied = emptied.unwrap_or_else(|failure| Removed {
            failure: Some(failure),
            ..Default::default()
        });
        result.emptied_files = emptied.deleted.files;
        result.trash_report_location = emptied.report_location;
        Ok((result, emptied.failure))
    }

    async fn expire_from(
        &self,
        first: &IcebergTable,
        now: SystemTime,
    ) -> Progressed<ExpireSnapshotsResult> {
        let context = &self.context;
        let (planned, garbage) = context
            .unless_stopped(self.check_and_plan(first, now).boxed())
            .await?;
        let Some(garbage) = garbage else {
            return Ok((counted(&planned), None));
        };
        let unreadable_manifests = garbage.unreadable.files;
        if context.dry_run {
            let plan = garbage.into_plan(&context.table.connection, first).await?;
            let result = ExpireSnapshotsResult {
                unreadable_manifests,
                ..counted(&planned)
            };
            return self
                .remove(first, first, &planned.change, plan, result)
                .await;
        }

        let mut operation = RemoveSnapshots {
            context,
            spec: &self.spec,
            now,
            planned_on: first,
            planned: &planned.change,
            change: Change::default(),
        };
        let base = RetryLoop::default().run(&mut operation).await?;
        let change = operation.change;
        let committed = Selection { change, ..planned };
        if committed.change.is_empty() {
            return Ok((counted(&committed), None));
        }
        let result = ExpireSnapshotsResult {
            unreadable_manifests,
            ..counted(&committed)
        };
        let removed = async {
            let (table, plan) = context
                .unless_stopped(self.plan_after_commit(&base, garbage).boxed())
                .await?;
            self.remove(&base, &table, &committed.change, plan, result.clone())
                .await
        };
        removed.await.or_else(|failure| Ok((result, Some(failure))))
    }

    /// Every refusal comes here, before the commit. There is no garbage if nothing expires.
    async fn check_and_plan(
        &self,
        table: &IcebergTable,
        now: SystemTime,
    ) -> Result<(Selection, Option<Garbage<'_>>), Error> {
        let context = &self.context;
        let connection = &context.table.connection;
        guards::check_table(&Table::from(table))?;
        let mut places = vec![
            table.location.clone(),
            metadata_directory(&context.table, table)?,
        ];
        if !context.dry_run {
            places.push(
                StateLocation::of(connection, &table.identity())
                    .root()
                    .clone(),
            );
        }
        for place in &places {
            guards::check_allowed(connection, place).await?;
        }
        context
            .committer()
            .check_none_can_land(&table.identity())
            .await?;
        let selection = retention::select(&table.metadata, &self.spec, now)?;
        if selection.change.is_empty() {
            return Ok((selection, None));
        }
        guards::check_no_other_format(connection, table).await?;
        let others = check_other_histories(context, table, &self.spec.ignore_table_uuids)
            .boxed()
            .await?;
        context
            .ownership
            .check_known(&context.table, &Table::from(table))
            .await?;
        let owned = OwnedPlaces::of(table, self.spec.allow_outside_table);
        let garbage = Garbage::find(
            connection,
            &context.progress,
            table,
            &selection.change,
            owned,
            others,
        )
        .await?;
        if garbage.has_data_files && !self.spec.allow_missing_files {
            let replacements = Replacements {
                stores: connection.stores(),
                progress: &context.progress,
                table,
                expiring: &selection.change.snapshots,
                table_files: garbage.retained_files(),
            };
            replacements.check().boxed().await?;
        }
        Ok((selection, Some(garbage)))
    }

    /// Reloads the table, and keeps whatever it references now. That includes each snapshot that was planned to expire
    /// but that a concurrent commit has made the table retain.
    async fn plan_after_commit(
        &self,
        base: &IcebergTable,
        mut garbage: Garbage<'_>,
    ) -> Result<(IcebergTable, Plan), Error> {
        let context = &self.context;
        context
            .committer()
            .check_none_can_land(&base.identity())
            .await?;
        let table = context.table.load_iceberg().await?;
        guards::check_same_table(&Table::from(base), &Table::from(&table))?;
        safeguard!(
            "expiry looks again after its commit",
            garbage.spare(&table).await?,
            ()
        );
        let plan = garbage.into_plan(&context.table.connection, &table).await?;
        Ok((table, plan))
    }

    /// `base` is the version before the commit. Its metadata file is the way back to the files in the trash.
    async fn remove(
        &self,
        base: &IcebergTable,
        table: &IcebergTable,
        change: &Change,
        plan: Plan,
        result: ExpireSnapshotsResult,
    ) -> Progressed<ExpireSnapshotsResult> {
        let snapshots: Vec<String> = change.snapshots.iter().map(i64::to_string).collect();
        let keep_in_trash = self
            .spec
            .trash
            .as_ref()
            .map(|trash| duration::parse(&trash.keep_for))
            .transpose();
        let deletion = Deletion {
            task: TASK,
            details: serde_json::json!({"expiredSnapshots": snapshots, "removedRefs": change.refs}),
            keep_in_trash: keep_in_trash
                .map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?,
            earlier_metadata: Some(base.metadata_location.clone()),
            ..Default::default()
        };
        let removed = self
            .context
            .remove(&Table::from(table), plan, deletion)
            .await?;
        let result = ExpireSnapshotsResult {
            expired_files: removed.doomed.files,
            expired_bytes: removed.doomed.bytes,
            deleted_files: removed.deleted.files,
            deleted_bytes: removed.deleted.bytes,
            failed_files: removed.failed.files,
            kept_files: removed.kept.files,
            kept_by_reason: removed.kept_by_reason.to_result(),
            trashed_files: removed.trashed.files,
            trashed_bytes: removed.trashed.bytes,
            trash_due_time: removed.trash_due_time,
            trash_location: removed.trash_location,
            report_location: removed.report_location,
            ..result
        };
        Ok((result, removed.failure))
    }
}

/// The part of the result that is known before any file is deleted.
fn counted(selection: &Selection) -> ExpireSnapshotsResult {
    ExpireSnapshotsResult {
        expired_snapshots: selection.change.snapshots.len() as i64,
        removed_refs: selection.change.refs.len() as i64,
        retention_extended_by: selection.extended_by.iter().cloned().collect(),
        snapshots_kept_for_writers: selection.kept_for_writers as i64,
        snapshots_kept_for_publishing: selection.kept_for_publishing as i64,
        ..Default::default()
    }
}
