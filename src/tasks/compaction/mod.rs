//! `rewriteDataFiles`: replaces small, large and much-deleted data files with new ones.
//!
//! A run works in passes. A pass plans file groups on one snapshot, rewrites several of them at
//! once, and commits them as they finish. The files in this folder do not depend on the table
//! format.

mod allotment;
mod iceberg;
mod order;
mod planner;
mod schedule;
mod tally;

use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;

use self::iceberg::{Pass, Passes, Setup};
use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::task::{Checked, Step, Task};
use crate::api::task::RewriteDataFilesSettings;
use crate::api::{RewriteDataFilesResult, RewriteDataFilesSpec};
use crate::common::Error;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;

builder! {
    /// Compacts the data files of an Iceberg table, and applies their deletes, while other writers
    /// continue.
    ///
    /// ```no_run
    /// # use lakewarden::api::RewriteDataFilesSpec;
    /// # use lakewarden::{catalog::TableHandle, tasks::RewriteDataFiles};
    /// # async fn example(table: TableHandle) -> Result<(), Box<dyn std::error::Error>> {
    /// let mut spec = RewriteDataFilesSpec::default();
    /// spec.sort_by = vec!["ts DESC".to_owned()];
    /// let result = RewriteDataFiles::new(&table, spec).execute().await?;
    /// println!("{} files became {}", result.rewritten_files, result.added_files);
    /// # Ok(()) }
    /// ```
    pub struct RewriteDataFiles(RewriteDataFilesSpec) -> RewriteDataFilesResult = Compaction;
    /// Plans the groups and reads the footers of their files. It writes nothing.
    pub fn dry_run;
    /// Commits the groups as they finish, so a run that fails may have compacted a part of the
    /// table. It deletes none of the files that it replaces.
    pub fn execute;
}

pub(super) struct Compaction {
    settings: RewriteDataFilesSettings,
    commit_interval: Duration,
}

impl Compaction {
    fn passes<'a>(&'a self, context: &'a WriteContext) -> Passes<'a> {
        Passes {
            context,
            settings: &self.settings,
            commit_interval: self.commit_interval,
        }
    }
}

#[async_trait]
impl Task for Compaction {
    type Spec = RewriteDataFilesSpec;
    type Table = IcebergTable;
    type Findings = (Version, Setup);
    /// There is no pass if the table has no snapshot.
    type Plan<'a> = Option<(Version, Pass)>;

    fn new(settings: RewriteDataFilesSettings) -> Result<Self, Error> {
        Ok(Self {
            settings,
            commit_interval: schedule::commit_interval()?,
        })
    }

    async fn check(
        &self,
        table: &IcebergTable,
        context: &ReadContext,
    ) -> Result<Checked<Self::Findings>, Error> {
        let version = Version::read_for_table(table, context.table.connection.stores()).await?;
        let setup = Setup::new(&version, &self.settings, context)?;
        guards::check_no_other_format(&context.table.connection, table).await?;
        let written_locations = setup.written_locations(table, context)?;
        Ok(Checked {
            findings: (version, setup),
            written_locations,
        })
    }

    async fn plan<'a>(
        &'a self,
        _: IcebergTable,
        (version, setup): Self::Findings,
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        let pass = Pass::first(setup, context).boxed().await?;
        Ok(pass.map(|pass| (version, pass)))
    }

    async fn preview(
        &self,
        plan: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let Some((_, pass)) = plan else {
            return Ok(());
        };
        let preview = iceberg::preview(pass, context, output);
        context.unless_stopped(preview.boxed()).await
    }

    async fn apply(
        &self,
        plan: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<Step, Error> {
        let Some((version, pass)) = plan else {
            return Ok(Step::Done);
        };
        if let Some(shards) = context.shards()
            && !pass.groups.is_empty()
        {
            let assigning = iceberg::assign_to_shards(&version, pass, shards, context);
            let plan = context.unless_stopped(assigning.boxed()).await?;
            return Ok(Step::FanOut { plan });
        }
        drop(version);
        self.passes(context).run(pass, output).boxed().await?;
        Ok(Step::Done)
    }

    async fn work(
        &self,
        plan: &str,
        shard: usize,
        context: &WriteContext,
        _: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let rewriting = iceberg::rewrite_assigned_groups(plan, shard, &self.settings, context);
        rewriting.boxed().await
    }

    async fn finish(
        &self,
        plan: &str,
        context: &WriteContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let passes = self.passes(context);
        iceberg::commit_shards(plan, &passes, output).boxed().await
    }
}
