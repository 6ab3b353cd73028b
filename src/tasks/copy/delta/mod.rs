//! `copyTable` for Delta: the data first, then the commits that publish it, and last the history that no reader waits for.

mod adoption;
mod log;
mod plan;
mod prune;
mod sides;
mod times;

use futures::FutureExt;

use self::log::LogCopier;
use self::plan::Route;
use self::sides::{Sides, fingerprint};
use super::existing::{ExistingFiles, Scope};
use super::files::{Copied, Copier};
use super::shards::{self, Pin};
use super::{REPLANS, access};
use crate::api::prefixes::Prefixes;
use crate::api::replica::time_of;
use crate::api::{CopyTableResult, CopyTableSpec};
use crate::commit::{Attempt, DeltaCommit, Retries};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::log::{LOG_FOLDER, commit_name};
use crate::replica::Publication;
use crate::tasks::TaskContext;

pub struct DeltaCopy<'a> {
    pub context: &'a TaskContext,
    pub spec: &'a CopyTableSpec,
    pub root: &'a Location,
    pub prefixes: Prefixes,
    pub copied: &'a Copied,
}

impl DeltaCopy<'_> {
    pub async fn run(
        &self,
        mut pin: Option<Pin>,
        result: &mut CopyTableResult,
    ) -> Result<(), Error> {
        let (context, mut retries, mut replans) = (self.context, Retries::default(), 0..REPLANS);
        loop {
            let sides = context
                .unless_stopped(self.look(pin.take()).boxed())
                .await?;
            result.source_version = Some(sides.end.head.version.to_string());
            result.source_update_time = time_of(sides.end.updated_ms());
            let route = match context.unless_stopped(self.fill(&sides).boxed()).await {
                // A vacuum takes files without a commit, so nothing shows whether the source has changed.
                Err(failure)
                    if failure.kind == ErrorKind::ReadFailed && replans.next().is_some() =>
                {
                    continue;
                }
                filled => filled?,
            };
            if context.shard_plan.get().is_some() {
                return Ok(());
            }
            if context.dry_run {
                LogCopier::new(self, &sides).count();
                return Ok(());
            }
            match self.publish(&sides, route).await? {
                Attempt::Landed => return self.finish(&sides, result).await,
                Attempt::Lost(answer) => {
                    retries
                        .wait(&answer, sides.end.properties(), &context.stop)
                        .await?
                }
            }
        }
    }

    /// Brings the target the data that it lacks, and says how it is to reach the end version.
    async fn fill(&self, sides: &Sides) -> Result<Route, Error> {
        let (context, target) = (self.context, &sides.target);
        let mut plan = self.plan(sides).await?;
        let mut copier = Copier::new(context, target, &sides.held, self.spec.verify, self.copied);
        copier.follows_shards = sides.follows_shards;
        copier.check_plain_targets(&mut plan.files).await?;
        let count = plan.referenced.findings.checked_files as usize;
        if !sides.follows_shards {
            let scope = Scope::of(sides.record.as_ref(), self.spec);
            let existing = ExistingFiles {
                context,
                target,
                scope,
                repairable: sides.damaged.as_ref(),
            };
            existing.compare(&mut plan.files, count).await?;
        }
        if !context.dry_run {
            self.write_records(sides).await?;
        }
        let pin = Pin::new(
            &sides.end.head.version.to_string(),
            sides.seen_at,
            sides.record.as_ref(),
        );
        if shards::deal(context, self.spec, target, (&mut plan.files, count), pin).await? {
            return Ok(plan.route);
        }
        copier.copy_plain(&mut plan.files, count).await?;
        if !context.dry_run {
            plan.referenced
                .hold_to_sizes(
                    target.handle.connection.stores(),
                    &target.identity.location,
                    &context.progress,
                )
                .await?;
        }
        let failure = plan
            .referenced
            .findings
            .failure("Nothing was published. Run verifyTable on the source, and copy again.");
        failure.map_or(Ok(plan.route), Err)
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
        if (sides.replica.is_none() || sides.adopted.is_some()) && records.floor().await? > 0 {
            records.set_floor(0).await?;
        }
        Ok(())
    }

    async fn publish(&self, sides: &Sides, route: Route) -> Result<Attempt, Error> {
        let (target, records, log, end) = (
            &sides.target,
            sides.records(),
            LogCopier::new(self, sides),
            sides.end.head.version,
        );
        let mut base = sides.replica.as_ref().map(|replica| replica.head.version);
        if let Some(adopted) = &sides.adopted {
            records.sign(adopted, &self.spec.prefixes).await?;
        }
        for version in if route == Route::Skip {
            end..=end
        } else {
            sides.next_version()..=end
        } {
            // The copy may have taken hours.
            access::check_not_promoted(&records, &target.identity).await?;
            let commit = log.commit(version).await?;
            records
                .sign(
                    &fingerprint(version, commit.as_deref()),
                    &self.spec.prefixes,
                )
                .await?;
            let mut checkpoint = None;
            if route == Route::Skip {
                checkpoint = Some(
                    self.context
                        .unless_stopped(log.all_but_last_of_checkpoint(end).boxed())
                        .await?,
                );
                records
                    .sign(&fingerprint(version, None), &self.spec.prefixes)
                    .await?;
                if sides.floor == end {
                    records.set_floor(end).await?;
                }
            }
            let file = commit
                .map(|content| (commit_name(version), content))
                .or_else(|| checkpoint.take());
            let file = file.ok_or_else(|| sides.end.lost_commit(version))?;
            let sizes: Vec<usize> = checkpoint
                .iter()
                .chain([&file])
                .map(|(_, content)| content.len())
                .collect();
            let commit = DeltaCommit {
                table: &target.identity,
                properties: sides.end.properties(),
                base,
                version,
                file,
                checkpoint,
            };
            if let lost @ Attempt::Lost(_) = self
                .context
                .committer_of(&target.handle)
                .attempt_delta(commit)
                .await?
            {
                return Ok(lost);
            }
            sizes
                .into_iter()
                .for_each(|size| self.copied.note(1, size as i64));
            base = Some(version);
        }
        Ok(Attempt::Landed)
    }

    async fn finish(&self, sides: &Sides, result: &mut CopyTableResult) -> Result<(), Error> {
        let (target, end) = (&sides.target, &sides.end);
        result.version = Some(end.head.version.cast_signed());
        let log = self
            .context
            .unless_stopped(LogCopier::new(self, sides).fill_history().boxed())
            .await?;
        let is_latest = log.latest() == Some(end.head.version);
        result.time_travel_warning = self
            .context
            .unless_stopped(times::copy_commit_times(sides, &log).boxed())
            .await?;
        let latest = Publication {
            metadata_location: target
                .identity
                .location
                .join(LOG_FOLDER)
                .spell(&commit_name(end.head.version)),
            source_version: end.head.version.to_string(),
            source_updated_ms: end.updated_ms(),
            time_travel_warning: result.time_travel_warning.clone(),
        };
        let record = target.record(self.root, Some(latest));
        if is_latest && sides.record.as_ref() != Some(&record) {
            sides.records().set_record(&record).await?;
        }
        if self.spec.prune {
            prune::prune(self.context, sides, result).await
        } else {
            Ok(())
        }
    }
}
