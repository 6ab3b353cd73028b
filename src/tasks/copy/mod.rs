//! `copyTable`: copies the files that a replica lacks, verifies them, and only then publishes the
//! new version.

mod delta;
mod demoted;
mod existing;
mod files;
mod iceberg;
mod identity;
mod old_state;
mod replica_files;
mod routine;
mod shards;
pub(super) mod shared_history;
mod target_checks;
mod target_directory;

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use scopeguard::ScopeGuard;

use self::delta::DeltaCopy;
use self::files::CopyCounts;
use self::iceberg::IcebergCopy;
#[cfg(feature = "fuzzing")]
pub(crate) use self::iceberg::prune_lists::FileList;
use self::shards::PlannedVersion;
use super::builder::builder;
use super::context::{Access, ReadContext, WriteContext};
use super::task::{Checked, NotLoaded, Step, Task};
use crate::api::prefixes::Prefixes;
use crate::api::task::CopyTableSettings;
use crate::api::{CopyTableResult, CopyTableSpec, LocalRef, TableFormat};
use crate::catalog::Connection;
use crate::common::Error;
use crate::removal::ownership::OwnershipChecker;

builder! {
    /// Copies a table to other prefixes. Each later run brings that replica up to date.
    ///
    /// ```no_run
    /// # use lakewarden::api::{CopyTableSpec, PrefixPair};
    /// # use lakewarden::{catalog::{Connection, TableHandle}, tasks::CopyTable};
    /// # async fn example(table: TableHandle, dr: Connection)
    /// # -> Result<(), Box<dyn std::error::Error>> {
    /// let mut spec = CopyTableSpec::default();
    /// spec.prefixes = vec![PrefixPair::new("s3://lake", "s3://lake-dr")];
    /// let result = CopyTable::new(&table, spec).target_catalog(&dr).execute().await?;
    /// println!("copied {} files", result.copied_files);
    /// println!("published {:?}", result.metadata_location);
    /// # Ok(()) }
    /// ```
    pub struct CopyTable(CopyTableSpec) -> CopyTableResult = TableCopy;
    /// Counts the files that would be copied, and writes nothing.
    pub fn dry_run;
    /// Copies and commits only if the source has changed. If it fails or is killed, run it again to
    /// resume.
    pub fn execute;
}

impl CopyTable {
    /// Sets the replica's catalog and credentials, in place of what `target_catalog_ref` names.
    pub fn target_catalog(mut self, connection: &Connection) -> Self {
        let reference = self.spec.target_catalog_ref.get_or_insert(LocalRef {
            name: "target".to_owned(),
        });
        self.context.catalogs = Arc::new([(reference.name.clone(), connection.clone())].into());
        self.context.ownership = Arc::new(OwnershipChecker::for_table(
            &self.context.table,
            Some(connection),
        ));
        self
    }
}

pub(super) struct TableCopy {
    settings: CopyTableSettings,
    prefixes: Prefixes,
}

#[async_trait]
impl Task for TableCopy {
    type Spec = CopyTableSpec;
    /// Each attempt loads the source and the target itself, in an order that keeps two concurrent
    /// copies from publishing an older version over a newer one.
    type Table = NotLoaded;
    type Findings = ();
    /// Nothing can be planned without writing. What the replica lacks is known only after the last
    /// copy's commit has been settled, and it has to be worked out again after each conflict.
    type Plan<'a> = ();

    fn new(settings: CopyTableSettings) -> Result<Self, Error> {
        let prefixes = settings.prefix_map.clone()?;
        Ok(Self { settings, prefixes })
    }

    async fn check(&self, _: &Self::Table, _: &ReadContext) -> Result<Checked<()>, Error> {
        Ok(Checked::default())
    }

    async fn plan<'a>(
        &'a self,
        _: NotLoaded,
        _: (),
        _: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        Ok(())
    }

    async fn preview(
        &self,
        _: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<CopyTableResult>,
    ) -> Result<(), Error> {
        let copied = CopyCounts::default();
        self.copy(None, &copied, Access::DryRun(context), output)
            .await
            .map(drop)
    }

    async fn apply(
        &self,
        _: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<CopyTableResult>,
    ) -> Result<Step, Error> {
        self.copy(None, &CopyCounts::default(), context.access(), output)
            .await
    }

    async fn work(
        &self,
        plan: &str,
        shard: usize,
        context: &WriteContext,
        output: &mut Option<CopyTableResult>,
    ) -> Result<(), Error> {
        let copied = CopyCounts::default();
        let copying = shards::copy_assigned_files(context, &self.settings, plan, shard, &copied);
        let outcome = context.unless_stopped(copying.boxed()).await;
        store_result(CopyTableResult::default(), outcome.is_ok(), &copied, output);
        outcome
    }

    /// Runs an ordinary copy of the version that the shards copied, which finds their files in
    /// place. Its own verification decides whether that version is published.
    async fn finish(
        &self,
        plan: &str,
        context: &WriteContext,
        output: &mut Option<CopyTableResult>,
    ) -> Result<(), Error> {
        let copied = CopyCounts::default();
        let collecting = shards::collect_receipts(context, &self.settings, plan, &copied);
        match context.unless_stopped(collecting.boxed()).await {
            Ok(planned) => self
                .copy(planned, &copied, context.access(), output)
                .await
                .map(drop),
            Err(error) => {
                store_result(CopyTableResult::default(), false, &copied, output);
                Err(error)
            }
        }
    }
}

impl TableCopy {
    /// `planned` is the version whose data files the shards have copied. Only the first attempt
    /// uses it, and a later one starts from the source's current version.
    async fn copy(
        &self,
        planned: Option<PlannedVersion>,
        copied: &CopyCounts,
        context: Access<'_>,
        output: &mut Option<CopyTableResult>,
    ) -> Result<Step, Error> {
        let settings = &self.settings;
        let prefixes = &self.prefixes;
        // The files so far must be counted even if a stopped run drops this future.
        let mut result = scopeguard::guard(CopyTableResult::default(), |result| {
            store_result(result, false, copied, output);
        });
        let outcome = match context.table.format {
            TableFormat::Iceberg => {
                let copy = IcebergCopy {
                    context,
                    settings,
                    prefixes,
                    copied,
                };
                copy.run(planned, &mut result).boxed().await
            }
            TableFormat::Delta => {
                let source_root = context.table.delta_directory()?;
                let copy = DeltaCopy {
                    context,
                    settings,
                    source_root,
                    prefixes,
                    copied,
                };
                copy.run(planned, &mut result).boxed().await
            }
        };
        let result = ScopeGuard::into_inner(result);
        store_result(result, outcome.is_ok(), copied, output);
        outcome
    }
}

/// Stores `result` in `output` with the counts of copied files. A copy that failed before it had
/// changed the target has no result.
fn store_result(
    mut result: CopyTableResult,
    has_succeeded: bool,
    copied: &CopyCounts,
    output: &mut Option<CopyTableResult>,
) {
    result.copied_files = copied.files.get().cast_signed();
    result.copied_bytes = copied.bytes.get().cast_signed();
    let has_changed_target =
        result.copied_files > 0 || result.renamed_from.is_some() || result.discarded_commits > 0;
    if has_succeeded || has_changed_target || result.is_published() {
        *output = Some(result);
    }
}
