//! `copyTable` for Delta: the data first, then the commits that publish it, and last the history that no reader waits for.

mod adoption;
mod log;
mod operation;
mod plan;
mod prune;
mod sides;
mod times;

use futures::FutureExt;

use self::log::LogCopier;
use self::operation::PublishReplica;
use self::plan::Route;
use self::sides::Sides;
use super::existing::{ExistingFiles, Scope};
use super::files::{Copied, Copier};
use super::shards::{self, Copying, Pin};
use crate::api::CopyTableResult;
use crate::api::prefixes::Prefixes;
use crate::api::task::CopyTableSettings;
use crate::commit::RetryLoop;
use crate::common::Error;
use crate::common::location::Location;
use crate::delta::log::{LOG_FOLDER, commit_name};
use crate::replica::Publication;
use crate::tasks::context::{Access, WriteContext};
use crate::tasks::task::Step;

pub struct DeltaCopy<'a> {
    pub context: Access<'a>,
    pub settings: &'a CopyTableSettings,
    pub root: &'a Location,
    pub prefixes: &'a Prefixes,
    pub copied: &'a Copied,
}

impl DeltaCopy<'_> {
    pub async fn run(&self, pin: Option<Pin>, result: &mut CopyTableResult) -> Result<Step, Error> {
        let mut operation = PublishReplica::new(self, pin, result);
        let sides = RetryLoop::default().run(&mut operation).await?;
        if let Some(plan) = operation.shard_plan {
            return Ok(Step::FanOut { plan });
        }
        match self.context {
            Access::Real(context) => self.finish(&sides, context, result).await?,
            // A dry run also counts the files of the log.
            Access::DryRun(_) => LogCopier::new(self, &sides).count(),
        }
        Ok(Step::Done)
    }

    /// Brings the target the data that it lacks, and says how it is to reach the end version.
    async fn copy_missing_files(&self, sides: &Sides) -> Result<Copying<Route>, Error> {
        let (context, target) = (self.context, &sides.target);
        let mut plan = self.plan(sides).await?;
        let mut copier = Copier::new(
            context,
            target,
            &sides.held,
            self.settings.verify,
            self.copied,
        );
        copier.follows_shards = sides.follows_shards;
        copier.check_plain_targets(&mut plan.files).await?;
        let count = plan.referenced.findings.checked_files as usize;
        if !sides.follows_shards {
            let scope = Scope::of(sides.record.as_ref(), self.settings);
            let existing = ExistingFiles {
                context: context.read(),
                target,
                scope,
                repairable: sides.damaged.as_ref(),
            };
            existing.compare(&mut plan.files, count).await?;
        }
        if let Access::Real(context) = context {
            self.write_records(sides).await?;
            let pin = Pin::new(
                &sides.end.snapshot.version.to_string(),
                sides.seen_at,
                sides.record.as_ref(),
            );
            let dealt =
                shards::deal(context, self.settings, target, &mut plan.files, count, pin).await?;
            if let Some(plan) = dealt {
                return Ok(Copying::LeftToShards { plan });
            }
        }
        copier.copy_plain(&mut plan.files, count).await?;
        if !context.is_dry_run() {
            plan.referenced
                .check_sizes(
                    target.handle.connection.stores(),
                    &target.identity.location,
                    &context.progress,
                )
                .await?;
        }
        let failure = plan
            .referenced
            .findings
            .to_error("Nothing was published. Run verifyTable on the source, and copy again.");
        failure.map_or(Ok(Copying::Done(plan.route)), Err)
    }

    /// Stores what must be known about the target before any file is written to it.
    async fn write_records(&self, sides: &Sides) -> Result<(), Error> {
        let records = sides.records();
        if sides.record.is_none() && !sides.continues_earlier_id() {
            records
                .set_record(&sides.target.record(self.root, None))
                .await?;
        }
        // A floor that an earlier log in this directory left would hide the start of the new one.
        if (sides.replica.is_none() || sides.adopted.is_some())
            && records.first_source_version().await? > 0
        {
            records.set_first_source_version(0).await?;
        }
        Ok(())
    }

    async fn finish(
        &self,
        sides: &Sides,
        context: &WriteContext,
        result: &mut CopyTableResult,
    ) -> Result<(), Error> {
        let (target, end) = (&sides.target, &sides.end);
        result.version = Some(end.snapshot.version.cast_signed());
        let log = self
            .context
            .unless_stopped(LogCopier::new(self, sides).fill_history().boxed())
            .await?;
        let is_latest = log.latest_version() == Some(end.snapshot.version);
        result.time_travel_warning = self
            .context
            .unless_stopped(times::copy_commit_times(sides, &log).boxed())
            .await?;
        let latest = Publication {
            metadata_location: target
                .identity
                .location
                .join(LOG_FOLDER)
                .join_verbatim(&commit_name(end.snapshot.version)),
            source_version: end.snapshot.version.to_string(),
            source_updated_ms: end.updated_ms(),
            time_travel_warning: result.time_travel_warning.clone(),
        };
        let record = target.record(self.root, Some(latest));
        if is_latest && sides.record.as_ref() != Some(&record) {
            sides.records().set_record(&record).await?;
        }
        if self.settings.prune {
            prune::prune(context, sides, result).await
        } else {
            Ok(())
        }
    }
}
