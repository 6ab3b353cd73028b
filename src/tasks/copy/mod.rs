//! `copyTable`: copy what the target lacks, verify it, and only then publish.

mod access;
mod delta;
mod existing;
mod files;
mod iceberg;
mod identity;
mod shards;
mod vacancy;

use std::sync::Arc;

use futures::FutureExt;

use self::delta::DeltaCopy;
use self::files::Copied;
use self::iceberg::IcebergCopy;
#[cfg(feature = "fuzzing")]
pub(crate) use self::iceberg::lists::FileList;
use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::prefixes::Prefixes;
use crate::api::protocol::Stage;
use crate::api::{CopyTableResult, CopyTableSpec, LocalRef, TableFormat, validate};
use crate::catalog::{Connection, TableHandle};
use crate::common::Error;
use crate::removal::ownership::Ownership;

/// How often a copy starts over because the source expired a file under it.
const REPLANS: usize = 3;

/// Copies a table to other prefixes, and keeps that replica current each time it is run again.
///
/// ```no_run
/// # use lakewarden::{api::{CopyTableSpec, PrefixPair}, catalog::{Connection, TableHandle}, tasks::CopyTable};
/// # async fn example(table: TableHandle, dr: Connection) -> Result<(), Box<dyn std::error::Error>> {
/// let mut spec = CopyTableSpec::default();
/// spec.prefixes = vec![PrefixPair::new("s3://lake", "s3://lake-dr")];
/// let result = CopyTable::new(&table, spec).target_catalog(&dr).execute().await?;
/// println!("copied {} files, and published {:?}", result.copied_files, result.metadata_location);
/// # Ok(()) }
/// ```
#[must_use]
pub struct CopyTable {
    pub(crate) context: TaskContext,
    pub(crate) spec: CopyTableSpec,
}

impl CopyTable {
    /// A real run.
    pub fn new(table: &TableHandle, spec: CopyTableSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// The replica's catalog and credentials, in place of what `target_catalog_ref` names.
    pub fn target_catalog(mut self, connection: &Connection) -> Self {
        let name = &self
            .spec
            .target_catalog_ref
            .get_or_insert(LocalRef {
                name: "target".to_owned(),
            })
            .name;
        self.context.catalogs = Arc::new([(name.clone(), connection.clone())].into());
        self.context.ownership =
            Arc::new(Ownership::of_table(&self.context.table, Some(connection)));
        self
    }

    /// Counts what would be copied, and writes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// With nothing new, it copies and commits nothing. After a failure or a kill, run it again to resume.
    pub async fn execute(self) -> Result<CopyTableResult, TaskError<CopyTableResult>> {
        let (copied, mut result) = (Copied::default(), CopyTableResult::default());
        let failure = self.copy(&copied, &mut result).boxed().await.err();
        (result.copied_files, result.copied_bytes) = (
            copied.files.get().cast_signed(),
            copied.bytes.get().cast_signed(),
        );
        let outcome: Progressed<_> = match failure {
            Some(failure) if result.copied_files == 0 && !result.is_published() => Err(failure),
            failure => Ok((result, failure)),
        };
        self.context.conclude(outcome)
    }

    async fn copy(&self, copied: &Copied, result: &mut CopyTableResult) -> Result<(), Error> {
        validate::copy_table("copyTable", &self.spec).into_result()?;
        let (context, prefixes) = (&self.context, Prefixes::new(&self.spec.prefixes)?);
        // Only the first attempt has it. A second starts from the source's current version, as in one pod.
        let pin = match (&context.stage, self.spec.shard_count()) {
            (Stage::Copy { plan, shard }, Some(_)) => {
                let share = shards::copy_share(context, &self.spec, (plan, *shard), copied);
                return context.unless_stopped(share.boxed()).await;
            }
            (Stage::Publish { plan }, Some(_)) => {
                context
                    .unless_stopped(shards::gather(context, &self.spec, plan, copied).boxed())
                    .await?
            }
            _ => None,
        };
        let spec = &self.spec;
        match context.table.format {
            TableFormat::Iceberg => {
                let copy = IcebergCopy {
                    context,
                    spec,
                    prefixes,
                    copied,
                };
                copy.run(pin, result).await
            }
            TableFormat::Delta => {
                let root = context.table.delta_directory()?;
                let copy = DeltaCopy {
                    context,
                    spec,
                    root,
                    prefixes,
                    copied,
                };
                copy.run(pin, result).await
            }
        }
    }
}
