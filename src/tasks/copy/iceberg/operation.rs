//! The commit that publishes an Iceberg replica.

use async_trait::async_trait;
use futures::FutureExt;

use super::newest_first::NewestFirst;
use super::source_and_target::{LoadedSource, SourceAndTarget};
use super::{Copied, IcebergCopy};
use crate::api::CopyTableResult;
use crate::commit::{Commit, Operation, Prepared, ResendRule};
use crate::common::{Error, ErrorKind};
use crate::table::ReferencedFiles;
use crate::tasks::context::Access;
use crate::tasks::copy::shards::PlannedVersion;
use crate::tasks::copy::target_checks::check_not_promoted;

/// How often a copy may start over because an expiry at the source deleted a file that it needed.
const MAX_REPLANS: usize = 20;

/// Copies the files that the target lacks, and publishes the source's version in one commit.
pub struct PublishReplica<'a> {
    copy: &'a IcebergCopy<'a>,
    result: &'a mut CopyTableResult,
    /// The version whose data files the shards have copied. Only the first attempt uses it.
    planned: Option<PlannedVersion>,
    /// The source, if it has been loaded for the next attempt already.
    source: Option<LoadedSource>,
    may_be_routine: bool,
    replans: usize,
    newest_first: NewestFirst,
    /// The digest of the shards' plan, if the copying has been left to them.
    pub shard_plan: Option<String>,
    /// The files that the published version references, if the latest attempt has verified them.
    pub referenced: Option<ReferencedFiles>,
}

impl<'a> PublishReplica<'a> {
    pub fn new(
        copy: &'a IcebergCopy<'a>,
        source: LoadedSource,
        planned: Option<PlannedVersion>,
        result: &'a mut CopyTableResult,
    ) -> Self {
        Self {
            copy,
            result,
            planned,
            source: Some(source),
            may_be_routine: true,
            replans: 0,
            newest_first: NewestFirst::default(),
            shard_plan: None,
            referenced: None,
        }
    }

    /// Records that a copy has made the next version, so that later copies can tell it from a
    /// version that someone else has written.
    async fn record_fingerprint(&self, tables: &SourceAndTarget) -> Result<(), Error> {
        let prefixes = &self.copy.settings.target.prefixes;
        let has_same_prefixes = tables.replica.published_prefixes.as_ref() == Some(prefixes);
        if tables.is_up_to_date() && has_same_prefixes {
            return Ok(());
        }
        let records = tables.records();
        // The replica may have been promoted while the files were copied, which can take hours.
        check_not_promoted(&records, &tables.target.identity).await?;
        records
            .record_fingerprint(&tables.next_fingerprint, prefixes)
            .await
    }
}

#[async_trait]
impl Operation for PublishReplica<'_> {
    type Base = SourceAndTarget;

    async fn load_base(&mut self) -> Result<SourceAndTarget, Error> {
        self.referenced = None;
        let copy = self.copy;
        let source = match self.source.take() {
            Some(source) => source,
            None => {
                copy.context
                    .unless_stopped(copy.load_source(self.result).boxed())
                    .await?
            }
        };
        let load = copy.load_source_and_target(source, self.planned.take(), self.may_be_routine);
        let tables = copy.context.unless_stopped(load.boxed()).await?;
        let name = tables.end.metadata_location.name().to_owned();
        self.result
            .set_source(name, tables.end.metadata.last_updated_ms);
        Ok(tables)
    }

    async fn prepare<'a>(&'a mut self, tables: &'a SourceAndTarget) -> Result<Prepared<'a>, Error> {
        let copy = self.copy;
        let context = copy.context;
        let copying = copy
            .copy_missing_files(tables, &mut self.newest_first)
            .boxed();
        self.referenced = match context.unless_stopped(copying).await {
            Ok(Copied::Everything(referenced)) => referenced,
            // A routine copy would verify only the files of its last step.
            Ok(Copied::NewerSnapshots | Copied::NeedsFullVerification) => {
                self.may_be_routine = false;
                return Ok(Prepared::Replan);
            }
            Ok(Copied::LeftToShards { plan }) => {
                self.shard_plan = Some(plan);
                return Ok(Prepared::NothingToCommit);
            }
            Err(error) => {
                // An expiry at the source may have deleted a file of the version being copied.
                let may_be_expired =
                    error.kind == ErrorKind::ReadFailed && copy.source_has_changed(tables).await;
                if !may_be_expired || self.replans == MAX_REPLANS {
                    return Err(error);
                }
                self.replans += 1;
                self.newest_first.record_interruption();
                tracing::info!("The source changed during the copy, so it is planned again.");
                return Ok(Prepared::Replan);
            }
        };
        let Access::Real(context) = context else {
            return Ok(Prepared::NothingToCommit);
        };
        self.record_fingerprint(tables).await?;
        if tables.is_up_to_date() {
            return Ok(Prepared::NothingToCommit);
        }
        let commit = Commit::Iceberg {
            proposal: tables.proposal(),
            resend_rule: ResendRule::WhileRefsAndRetentionAreUnchanged,
        };
        let committer = context.committer_of(&tables.target.handle);
        Ok(Prepared::Commit(committer, commit))
    }
}
