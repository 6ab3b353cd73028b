//! `expireSnapshots`: commit first, and delete only what a reload shows to be unreachable.

mod garbage;
mod retention;

use std::path::PathBuf;
use std::time::SystemTime;

use futures::FutureExt;

use self::garbage::Garbage;
use super::TaskError;
use super::context::{Deletion, Progressed, TaskContext};
use crate::api::{ExpireSnapshotsResult, ExpireSnapshotsSpec, Failure, validate};
use crate::catalog::{LoadedTable, TableHandle};
use crate::host;
use crate::iceberg::change::Change;
use crate::removal::{Plan, guards};

const TASK: &str = "expireSnapshots";

/// Removes old snapshots from a table, and then the files that only they reached.
///
/// If the commit's outcome stays unknown, it fails with [`Reason::CommitStateUnknown`](crate::api::Reason) and deletes
/// nothing. [`ResolveCommits`](super::ResolveCommits) settles that.
#[must_use]
pub struct ExpireSnapshots {
    pub(crate) context: TaskContext,
    pub(crate) spec: ExpireSnapshotsSpec,
}

impl ExpireSnapshots {
    /// A real run, with its report in the table's state location.
    pub fn new(table: &TableHandle, spec: ExpireSnapshotsSpec) -> Self {
        Self { context: TaskContext::alone(table), spec }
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

    /// With nothing to expire, it commits and writes nothing.
    pub async fn execute(self) -> Result<ExpireSnapshotsResult, TaskError<ExpireSnapshotsResult>> {
        self.context.conclude(self.expire().boxed().await)
    }

    async fn expire(&self) -> Progressed<ExpireSnapshotsResult> {
        validate::expire_snapshots(TASK, &self.spec).into_result()?;
        let (context, now) = (&self.context, host::now());
        if context.table.delta_root().is_some() {
            let skipped = Some("It is a Delta table, whose writers clean its log.".to_owned());
            return Ok((ExpireSnapshotsResult { skipped, ..Default::default() }, None));
        }
        context.check_not_paused()?;
        let (first, skipped) = context.load_to_change(context.table.load().boxed()).await?;
        if skipped.is_some() {
            return Ok((ExpireSnapshotsResult { skipped, ..Default::default() }, None));
        }
        let Some((planned, garbage)) = context.unless_stopped(self.check_and_plan(&first, now).boxed()).await? else {
            return Ok(Default::default());
        };
        if context.dry_run {
            let plan = garbage.into_plan(&context.table.connection, &first).await?;
            return self.remove(&first, &planned, plan).await;
        }

        // Reading the manifests took time, so the change is worked out again from the latest version, which is quick.
        let replan = |latest: &LoadedTable| {
            context.check_not_paused()?;
            guards::check_same_table(&first, latest)?;
            retention::select(&latest.metadata, &self.spec, now)
        };
        let (base, change) = context.committer().commit(replan).await?;
        if change.is_empty() {
            return Ok(Default::default());
        }
        let garbage = (change.snapshots == planned.snapshots).then_some(garbage);
        let removed = async {
            let (table, plan) = context.unless_stopped(self.plan_after_commit(&base, &change, garbage).boxed()).await?;
            self.remove(&table, &change, plan).await
        };
        removed.await.or_else(|failure| Ok((counted(&change), Some(failure))))
    }

    /// Every refusal comes here, before the commit.
    async fn check_and_plan(
        &self,
        table: &LoadedTable,
        now: SystemTime,
    ) -> Result<Option<(Change, Garbage<'_>)>, Failure> {
        let (context, connection) = (&self.context, &self.context.table.connection);
        guards::check_table(table)?;
        let mut places = vec![table.location.clone(), context.table.commit_directory(table)?];
        places.extend((!context.dry_run).then(|| connection.state_location(&table.home())));
        for place in &places {
            guards::check_allowed(connection, place).await?;
        }
        context.committer().check_none_can_land(&table.home()).await?;
        let change = retention::select(&table.metadata, &self.spec, now)?;
        if change.is_empty() {
            return Ok(None);
        }
        guards::check_no_other_format(connection, &table.location).await?;
        let garbage = Garbage::find(connection, &context.progress, table, &change).await?;
        Ok(Some((change, garbage)))
    }

    async fn plan_after_commit(
        &self,
        base: &LoadedTable,
        change: &Change,
        garbage: Option<Garbage<'_>>,
    ) -> Result<(LoadedTable, Plan), Failure> {
        let (context, connection) = (&self.context, &self.context.table.connection);
        let mut garbage = match garbage {
            Some(garbage) => garbage,
            None => Garbage::find(connection, &context.progress, base, change).await?,
        };
        context.committer().check_none_can_land(&base.home()).await?;
        let table = context.table.load().await?;
        guards::check_same_table(base, &table)?;
        garbage.spare(&table).await?;
        let plan = garbage.into_plan(connection, &table).await?;
        Ok((table, plan))
    }

    async fn remove(&self, table: &LoadedTable, change: &Change, plan: Plan) -> Progressed<ExpireSnapshotsResult> {
        let snapshots: Vec<String> = change.snapshots.iter().map(i64::to_string).collect();
        let details = serde_json::json!({"expiredSnapshots": snapshots, "removedRefs": change.refs});
        let (expired, kept) = (plan.doomed, plan.kept);
        let deletion = Deletion { task: TASK, details, ..Default::default() };
        let removed = self.context.remove(table, plan, deletion).await?;
        let result = ExpireSnapshotsResult {
            expired_files: expired.files,
            expired_bytes: expired.bytes,
            deleted_files: removed.deleted.files,
            deleted_bytes: removed.deleted.bytes,
            failed_files: removed.failed.files,
            kept_files: kept.files,
            report_location: removed.report_location,
            ..counted(change)
        };
        Ok((result, removed.failure))
    }
}

fn counted(change: &Change) -> ExpireSnapshotsResult {
    let (expired_snapshots, removed_refs) = (change.snapshots.len() as i64, change.refs.len() as i64);
    ExpireSnapshotsResult { expired_snapshots, removed_refs, ..Default::default() }
}
