//! `rewriteDataFiles`: replaces small, large and much-deleted data files with new ones.
//!
//! A run works in passes. A pass plans file groups on one version, rewrites several of them at
//! once, and commits them as they finish. Only the folders `iceberg` and `delta` depend on the
//! table format, and each of them implements [`source::Source`].

mod allotment;
mod commit;
mod delta;
mod executor;
mod group;
mod iceberg;
mod new_files;
mod order;
mod outlook;
mod pass;
mod passes;
mod planner;
mod preview;
mod schedule;
mod shards;
mod source;
mod tally;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use futures::FutureExt;

use self::delta::DeltaSource;
use self::iceberg::IcebergSource;
pub(super) use self::outlook::Outlook;
use self::pass::Pass;
use self::passes::Passes;
use self::preview::preview;
use self::shards::{assign_to_shards, commit_shards, rewrite_assigned_groups};
use super::builder::builder;
use super::context::{ReadContext, WriteContext};
use super::due::next_due_time;
use super::task::{Checked, Step, Task};
use crate::api::task::{RewriteDataFilesSettings, Spec};
use crate::api::{RewriteDataFilesResult, RewriteDataFilesSpec, TableFormat};
use crate::common::Error;
use crate::iceberg::table::IcebergTable;
use crate::iceberg::version::Version;
use crate::removal::guards;
use crate::table::Table;

builder! {
    /// Compacts the data files of a table, and applies their deletes, while other writers
    /// continue. On a Delta table, this is OPTIMIZE.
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

    /// Checks an Iceberg table, whose metadata file `version` has been read.
    fn check_iceberg(
        &self,
        table: &IcebergTable,
        version: Version,
        context: &ReadContext,
    ) -> Result<Checked<Setup>, Error> {
        let setup = iceberg::Setup::new(&version, &self.settings, context)?;
        let written_locations = setup.written_locations(table, context)?;
        Ok(Checked {
            findings: Setup::Iceberg(Box::new((version, setup))),
            written_locations,
        })
    }

    /// Returns when every partition passes `partitionIdleFor`, unless all do already.
    fn idle_time(&self, table: &Table, now: SystemTime) -> Option<SystemTime> {
        let updated_ms = match table {
            Table::Iceberg(table) => table.metadata.last_updated_ms,
            Table::Delta(table) => table.updated_ms(),
        };
        let updated = UNIX_EPOCH + Duration::from_millis(updated_ms.try_into().ok()?);
        Some(updated + self.settings.partition_idle_for?).filter(|time| *time > now)
    }

    /// Runs the passes, or assigns the groups of the first one to shards.
    async fn start(
        &self,
        first_pass: FirstPass,
        context: &WriteContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<Step, Error> {
        let passes = self.passes(context);
        let assigning = match (first_pass, context.shards()) {
            (FirstPass::None, _) => return Ok(Step::Done),
            (FirstPass::Iceberg(version, pass), Some(shards)) if !pass.groups.is_empty() => {
                let assigning = async move {
                    let planned = pass.source.store_for_shards(&version, context).await?;
                    assign_to_shards(planned, pass, shards, context).await
                };
                assigning.boxed()
            }
            (FirstPass::Delta(pass), Some(shards)) if !pass.groups.is_empty() => {
                assign_to_shards(pass.source.planned_version(), pass, shards, context).boxed()
            }
            (FirstPass::Iceberg(version, pass), _) => {
                drop(version);
                return passes.run(pass, output).boxed().await.map(|()| Step::Done);
            }
            (FirstPass::Delta(pass), _) => {
                return passes.run(pass, output).boxed().await.map(|()| Step::Done);
            }
        };
        let plan = context.unless_stopped(assigning).await?;
        Ok(Step::FanOut { plan })
    }
}

pub(super) enum Setup {
    Iceberg(Box<(Version, iceberg::Setup)>),
    Delta(Box<delta::Setup>),
}

pub(super) enum FirstPass {
    /// The table has no snapshot.
    None,
    Iceberg(Box<Version>, Pass<IcebergSource>),
    Delta(Pass<DeltaSource>),
}

pub(super) struct PlannedCompaction {
    first_pass: FirstPass,
    idle_time: Option<SystemTime>,
}

impl FirstPass {
    async fn plan(setup: Setup, context: &ReadContext) -> Result<Self, Error> {
        match setup {
            Setup::Iceberg(boxed) => {
                let (version, setup) = *boxed;
                let Some(head) = setup.head()? else {
                    return Ok(Self::None);
                };
                let source = IcebergSource::read(setup, head, None, context)
                    .boxed()
                    .await?;
                let pass = Pass::first(source, context).await?;
                Ok(Self::Iceberg(Box::new(version), pass))
            }
            Setup::Delta(setup) => {
                let source = DeltaSource::read(*setup, context).boxed().await?;
                let pass = Pass::first(source, context).await?;
                if !pass.groups.is_empty() {
                    pass.source.check_log(context).boxed().await?;
                }
                Ok(Self::Delta(pass))
            }
        }
    }
}

/// Plans a compaction with the default options, and sums up what it would do. `version` is the
/// metadata file of an Iceberg table, if the caller has read it.
pub(super) async fn outlook(
    table: &Table,
    version: Option<Version>,
    context: &ReadContext,
) -> Result<Outlook, Error> {
    let task = Compaction::new(RewriteDataFilesSpec::default().settings()?)?;
    guards::check_can_add_files(&context.table.connection, table).await?;
    let checked = match (table, version) {
        (Table::Iceberg(table), Some(version)) => task.check_iceberg(table, version, context)?,
        _ => task.check(table, context).await?,
    };
    match FirstPass::plan(checked.findings, context).await? {
        FirstPass::None => Ok(Outlook::default()),
        FirstPass::Iceberg(_, pass) => Outlook::of(pass, context).boxed().await,
        FirstPass::Delta(pass) => Outlook::of(pass, context).boxed().await,
    }
}

#[async_trait]
impl Task for Compaction {
    type Spec = RewriteDataFilesSpec;
    type Table = Table;
    type Findings = Setup;
    type Plan<'a> = PlannedCompaction;

    fn new(settings: RewriteDataFilesSettings) -> Result<Self, Error> {
        Ok(Self {
            settings,
            commit_interval: schedule::commit_interval()?,
        })
    }

    async fn check(&self, table: &Table, context: &ReadContext) -> Result<Checked<Setup>, Error> {
        let connection = &context.table.connection;
        match table {
            Table::Iceberg(table) => {
                let version = Version::read_for_table(table, connection.stores()).await?;
                self.check_iceberg(table, version, context)
            }
            Table::Delta(table) => {
                let setup = delta::Setup::new(table.clone(), &self.settings, context).await?;
                Ok(Checked {
                    written_locations: setup.written_locations(context),
                    findings: Setup::Delta(Box::new(setup)),
                })
            }
        }
    }

    async fn plan<'a>(
        &'a self,
        table: Table,
        setup: Setup,
        context: &'a ReadContext,
    ) -> Result<PlannedCompaction, Error> {
        let idle_time = self.idle_time(&table, context.started);
        let first_pass = FirstPass::plan(setup, context).await?;
        Ok(PlannedCompaction {
            first_pass,
            idle_time,
        })
    }

    async fn preview(
        &self,
        plan: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let previewing = match plan.first_pass {
            FirstPass::None => return Ok(()),
            FirstPass::Iceberg(_, pass) => preview(pass, context, output).boxed(),
            FirstPass::Delta(pass) => preview(pass, context, output).boxed(),
        };
        context.unless_stopped(previewing).await?;
        output.get_or_insert_default().next_due_time =
            next_due_time(context.started, plan.idle_time);
        Ok(())
    }

    async fn apply(
        &self,
        plan: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<Step, Error> {
        let step = self.start(plan.first_pass, context, output).await?;
        if let Some(result) = output
            && result.next_due_time.is_none()
        {
            result.next_due_time = next_due_time(context.started, plan.idle_time);
        }
        Ok(step)
    }

    async fn work(
        &self,
        plan: &str,
        shard: usize,
        context: &WriteContext,
        _: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let settings = &self.settings;
        let rewriting = match context.table.format {
            TableFormat::Iceberg => {
                rewrite_assigned_groups::<IcebergSource>(plan, shard, settings, context).boxed()
            }
            TableFormat::Delta => {
                rewrite_assigned_groups::<DeltaSource>(plan, shard, settings, context).boxed()
            }
        };
        rewriting.await
    }

    async fn finish(
        &self,
        plan: &str,
        context: &WriteContext,
        output: &mut Option<RewriteDataFilesResult>,
    ) -> Result<(), Error> {
        let passes = self.passes(context);
        let committing = match context.table.format {
            TableFormat::Iceberg => commit_shards::<IcebergSource>(plan, &passes, output).boxed(),
            TableFormat::Delta => commit_shards::<DeltaSource>(plan, &passes, output).boxed(),
        };
        committing.await
    }
}
