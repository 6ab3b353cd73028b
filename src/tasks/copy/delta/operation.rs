//! The commits that publish a Delta replica.

use async_trait::async_trait;
use futures::FutureExt;

use super::DeltaCopy;
use super::log::LogCopier;
use super::plan::Strategy;
use super::routine::RoutineStart;
use super::source_and_target::{SourceAndTarget, fingerprint};
use crate::api::CopyTableResult;
use crate::commit::{AfterCommit, Commit, DeltaCommit, Operation, Prepared};
use crate::common::{Error, ErrorKind};
use crate::delta::log::commit_name;
use crate::tasks::context::Access;
use crate::tasks::copy::shards::{CopyOutcome, PlannedVersion};
use crate::tasks::copy::target_checks::check_not_promoted;

/// How often a copy may start over because a vacuum at the source deleted a file that it needed.
const MAX_REPLANS: usize = 3;

/// Copies the data files that the target lacks, and then publishes the source's versions with one
/// commit each.
pub struct PublishReplica<'a> {
    copy: &'a DeltaCopy<'a>,
    result: &'a mut CopyTableResult,
    /// The version whose data files the shards have copied. Only the first attempt uses it.
    planned: Option<PlannedVersion>,
    /// Only the first attempt can be routine.
    routine: Option<RoutineStart>,
    replans: usize,
    /// The digest of the shards' plan, if the copying has been left to them.
    pub shard_plan: Option<String>,
    /// This is `None` until the data files have been copied for the current base.
    position: Option<Position>,
    /// The sizes of the files in the commit that was prepared last.
    prepared_sizes: Vec<usize>,
}

/// The progress of publishing the versions.
#[derive(Clone, Copy)]
struct Position {
    strategy: Strategy,
    /// The replica's version, if it has one.
    current: Option<u64>,
    /// The version to commit next.
    next: u64,
}

impl<'a> PublishReplica<'a> {
    pub fn new(
        copy: &'a DeltaCopy<'a>,
        planned: Option<PlannedVersion>,
        routine: Option<RoutineStart>,
        result: &'a mut CopyTableResult,
    ) -> Self {
        Self {
            copy,
            result,
            planned,
            routine,
            replans: 0,
            shard_plan: None,
            position: None,
            prepared_sizes: Vec::new(),
        }
    }

    /// Records the fingerprint of an adopted or demoted version, and returns the position of the first commit.
    async fn start(&self, tables: &SourceAndTarget, strategy: Strategy) -> Result<Position, Error> {
        if let Some(adopted) = tables
            .adopted_fingerprint
            .as_ref()
            .or(tables.continued_fingerprint.as_ref())
        {
            let prefixes = &self.copy.settings.target.prefixes;
            tables
                .records()
                .record_fingerprint(adopted, prefixes)
                .await?;
        }
        let next = if strategy == Strategy::JumpToEnd {
            tables.end.snapshot.version
        } else {
            tables.next_version()
        };
        Ok(Position {
            strategy,
            current: tables.replica_version(),
            next,
        })
    }

    /// Builds the next commit. It first records that version's fingerprint, so that later copies
    /// can tell it from a version that someone else has written.
    async fn build_commit<'s>(
        &self,
        tables: &'s SourceAndTarget,
        position: Position,
    ) -> Result<DeltaCommit<'s>, Error> {
        let version = position.next;
        let prefixes = &self.copy.settings.target.prefixes;
        let records = tables.records();
        let log = LogCopier::new(self.copy, tables);
        // The replica may have been promoted while the files were copied, which can take hours.
        check_not_promoted(&records, &tables.target.identity).await?;
        let content = log.read_mapped_commit(version).await?;
        records
            .record_fingerprint(&fingerprint(version, content.as_deref()), prefixes)
            .await?;
        let mut checkpoint = None;
        if position.strategy == Strategy::JumpToEnd {
            let last_part = log.prepare_checkpoint(version).boxed();
            checkpoint = Some(self.copy.context.unless_stopped(last_part).await?);
            // The checkpoint alone makes the version visible, so that state is recorded too.
            records
                .record_fingerprint(&fingerprint(version, None), prefixes)
                .await?;
        }
        // If the source has cleaned up the commit file, the checkpoint takes its place.
        let file = match content {
            Some(content) => (commit_name(version), content),
            None => checkpoint
                .take()
                .ok_or_else(|| tables.end.missing_commit_error(version))?,
        };
        Ok(DeltaCommit {
            table: &tables.target.identity,
            properties: tables.end.properties(),
            base: position.current,
            version,
            file,
            checkpoint,
        })
    }
}

#[async_trait]
impl Operation for PublishReplica<'_> {
    type Base = SourceAndTarget;

    async fn load_base(&mut self) -> Result<SourceAndTarget, Error> {
        self.position = None;
        let load = self
            .copy
            .load_source_and_target(self.planned.take(), self.routine.take());
        let tables = self.copy.context.unless_stopped(load.boxed()).await?;
        self.result.set_source(
            tables.end.snapshot.version.to_string(),
            tables.end.updated_ms(),
        );
        Ok(tables)
    }

    async fn prepare<'a>(&'a mut self, tables: &'a SourceAndTarget) -> Result<Prepared<'a>, Error> {
        let copy = self.copy;
        let context = copy.context;
        if let (Some(truncation), Some(replica), Access::Real(context)) =
            (&tables.truncation, &tables.replica, context)
        {
            tables.discarded.report(self.result);
            context
                .unless_stopped(truncation.apply(context, tables, replica).boxed())
                .await?;
            return Ok(Prepared::Replan);
        }
        let strategy = match self.position {
            Some(position) => position.strategy,
            None => match context
                .unless_stopped(copy.copy_missing_files(tables).boxed())
                .await
            {
                Ok(CopyOutcome::Done(strategy)) => strategy,
                Ok(CopyOutcome::LeftToShards { plan }) => {
                    self.shard_plan = Some(plan);
                    return Ok(Prepared::NothingToCommit);
                }
                // A vacuum deletes files without a commit, so nothing shows whether the source has
                // changed.
                Err(error) if error.kind == ErrorKind::ReadFailed && self.replans < MAX_REPLANS => {
                    self.replans += 1;
                    return Ok(Prepared::Replan);
                }
                Err(error) => return Err(error),
            },
        };
        let Access::Real(context) = context else {
            return Ok(Prepared::NothingToCommit);
        };
        let position = match self.position {
            Some(position) => position,
            None => self.start(tables, strategy).await?,
        };
        self.position = Some(position);
        if position.next > tables.end.snapshot.version {
            return Ok(Prepared::NothingToCommit);
        }
        let commit = self.build_commit(tables, position).await?;
        let files = commit.checkpoint.iter().chain([&commit.file]);
        self.prepared_sizes = files.map(|(_, content)| content.len()).collect();
        let committer = context.committer_of(&tables.target.handle);
        Ok(Prepared::Commit(committer, Commit::Delta(commit)))
    }

    fn on_committed(&mut self) -> AfterCommit {
        for size in &self.prepared_sizes {
            self.copy.copied.add(1, *size as i64);
        }
        if let Some(position) = &mut self.position {
            position.current = Some(position.next);
            position.next += 1;
        }
        AfterCommit::Continue
    }
}
