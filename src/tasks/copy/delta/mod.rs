//! `copyTable` for Delta: copies the data files, then makes the commits that publish them, and
//! finally copies the rest of the log, which readers of the current version do not need.

mod adoption;
mod demoted;
mod divergence;
mod load;
mod log;
mod operation;
mod plan;
mod prune;
mod routine;
mod source_and_target;
mod times;

use futures::FutureExt;

pub(super) use self::divergence::read_fingerprint;
use self::log::LogCopier;
use self::operation::PublishReplica;
use self::plan::Strategy;
use self::source_and_target::{SourceAndTarget, fingerprint};
use super::existing::{ComparisonScope, ExistingFiles};
use super::files::{Copier, CopyCounts, INCOMPLETE_COPY_REMEDY};
use super::old_state;
use super::routine::millis;
use super::shards::{CopyOutcome, PlannedVersion, assign_to_shards};
use crate::api::CopyTableResult;
use crate::api::prefixes::Prefixes;
use crate::api::task::CopyTableSettings;
use crate::commit::RetryLoop;
use crate::common::Error;
use crate::common::location::Location;
use crate::delta::log::{LOG_FOLDER, commit_name};
use crate::replica::{Publication, PublishedCopy};
use crate::storage::Stores;
use crate::storage::file_sizes::FileSizes;
use crate::tasks::context::{Access, WriteContext};
use crate::tasks::task::Step;

pub struct DeltaCopy<'a> {
    pub context: Access<'a>,
    pub settings: &'a CopyTableSettings,
    pub source_root: &'a Location,
    pub prefixes: &'a Prefixes,
    pub copied: &'a CopyCounts,
}

impl DeltaCopy<'_> {
    pub async fn run(
        &self,
        planned: Option<PlannedVersion>,
        result: &mut CopyTableResult,
    ) -> Result<Step, Error> {
        let context = self.context;
        // Whatever fails here is met again by the full copy, which handles or reports it.
        let starting = self
            .start_routine_copy()
            .map(|start| Ok(start.ok().flatten()));
        let routine = context.unless_stopped(starting.boxed()).await?;
        if let Some(start) = &routine
            && context
                .unless_stopped(self.is_known_to_be_current(start, result).boxed())
                .await?
        {
            return Ok(Step::Done);
        }
        let mut operation = PublishReplica::new(self, planned, routine, result);
        let tables = RetryLoop::default().run(&mut operation).await?;
        if let Some(plan) = operation.shard_plan {
            return Ok(Step::FanOut { plan });
        }
        tables.discarded.report(result);
        match self.context {
            Access::Real(context) => self.finish(&tables, context, result).await?,
            Access::DryRun(_) => LogCopier::new(self, &tables).count_for_dry_run(),
        }
        Ok(Step::Done)
    }

    fn source_stores(&self) -> &Stores {
        self.context.table.connection.stores()
    }

    /// Copies and verifies the data files that the target lacks. Returns the strategy by which the
    /// versions are to be published.
    async fn copy_missing_files(
        &self,
        tables: &SourceAndTarget,
    ) -> Result<CopyOutcome<Strategy>, Error> {
        let context = self.context;
        let settings = self.settings;
        let target = &tables.target;
        let mut plan = self.plan(tables).await?;
        let files = &mut plan.files;
        let trusted = &tables.replica_files.trusted;
        let mut copier = Copier::new(context, target, trusted, settings.verify, self.copied);
        copier.follows_shards = tables.follows_shards;
        copier.check_verbatim_targets(files).await?;
        let count = plan.referenced.findings.checked_files as usize;
        let lookups = tables.replica_files.lookups(count);
        copier.may_list_target = lookups > 0;
        if !tables.follows_shards {
            let claim = tables.record.as_ref().filter(|_| tables.demotion.is_none());
            let existing = ExistingFiles {
                context: context.read(),
                target,
                scope: ComparisonScope::new(claim, settings),
                repairable: tables.replica_files.damaged.as_ref(),
            };
            existing.compare(files, lookups).await?;
        }
        if let Access::Real(context) = context {
            self.write_records(tables).await?;
            let planned = PlannedVersion::new(
                &tables.end.snapshot.version.to_string(),
                tables.observed_at,
                tables.record.as_ref(),
            );
            let shard_plan =
                assign_to_shards(context, settings, target, files, lookups, planned).await?;
            if let Some(plan) = shard_plan {
                return Ok(CopyOutcome::LeftToShards { plan });
            }
        }
        copier.copy_verbatim_files(files, count).await?;
        if !context.is_dry_run() {
            let root = &target.identity.location;
            let sizes =
                FileSizes::prepare(tables.target_stores(), root, lookups, &context.progress)
                    .await?;
            plan.referenced.check_sizes_in(&sizes).await?;
        }
        if let Some(error) = plan.referenced.findings.to_error(INCOMPLETE_COPY_REMEDY) {
            return Err(error);
        }
        Ok(CopyOutcome::Done(plan.strategy))
    }

    /// Stores what later copies must know about the target, before any file is written to it.
    async fn write_records(&self, tables: &SourceAndTarget) -> Result<(), Error> {
        let records = tables.records();
        // If the table's id is about to change, the record of the old id must remain until then.
        if tables.record.is_none() && !tables.replica_has_other_id() {
            let record = tables.target.record(self.source_root, None);
            records.set_record(&record).await?;
        }
        if tables.first_source_version != tables.recorded_first_version {
            records
                .set_first_source_version(tables.first_source_version)
                .await?;
        }
        Ok(())
    }

    /// Completes the replica's log after the end version has been published. It then records that
    /// version, and prunes the replica.
    async fn finish(
        &self,
        tables: &SourceAndTarget,
        context: &WriteContext,
        result: &mut CopyTableResult,
    ) -> Result<(), Error> {
        let target = &tables.target;
        let version = tables.end.snapshot.version;
        result.version = Some(version.cast_signed());
        let replica_log = context
            .unless_stopped(LogCopier::new(self, tables).copy_history().boxed())
            .await?;
        result.time_travel_warning = context
            .unless_stopped(times::copy_commit_times(tables, &replica_log).boxed())
            .await?;
        let log_folder = target.identity.location.join(LOG_FOLDER);
        let commit = tables
            .target_stores()
            .read_if_present(&log_folder.join(&commit_name(version)))
            .await?;
        let fingerprint = fingerprint(version, commit.as_deref());
        let files = &tables.replica_files;
        let publication = Publication {
            copy: Some(PublishedCopy {
                fingerprint: fingerprint.clone(),
                prefixes: self.settings.target.prefixes.clone(),
                verified_ms: files
                    .verified_earlier_ms
                    .unwrap_or(millis(tables.observed_at)),
            }),
            metadata_location: log_folder.join_verbatim(&commit_name(version)),
            source_version: version.to_string(),
            source_updated_ms: tables.end.updated_ms(),
            time_travel_warning: result.time_travel_warning.clone(),
        };
        let record = target.record(self.source_root, Some(publication));
        // If another copy has published a later version, that copy writes the record.
        let is_latest = replica_log.latest_version() == Some(version);
        if is_latest && tables.record.as_ref() != Some(&record) {
            routine::cache_snapshot(tables, &fingerprint).await?;
            tables.records().set_record(&record).await?;
        }
        if is_latest && tables.demotion.is_some() {
            tables.records().clear_demotion().await?;
        }
        if files.is_routine() {
            return Ok(());
        }
        if is_latest {
            old_state::remove(context, target, &fingerprint).await;
        }
        if self.settings.prune {
            prune::prune(context, tables, result).await?;
        }
        Ok(())
    }
}
