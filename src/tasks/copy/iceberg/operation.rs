//! The commit that publishes an Iceberg replica.

use async_trait::async_trait;
use futures::FutureExt;

use super::IcebergCopy;
use super::source_and_target::SourceAndTarget;
use crate::api::CopyTableResult;
use crate::api::replica::time_from_millis;
use crate::commit::{Commit, Operation, Prepared, ResendRule};
use crate::common::{Error, ErrorKind};
use crate::table::ReferencedFiles;
use crate::tasks::context::Access;
use crate::tasks::copy::MAX_REPLANS;
use crate::tasks::copy::shards::{CopyOutcome, PlannedVersion};
use crate::tasks::copy::target_checks::check_not_promoted;

/// Copies the files that the target lacks, and publishes the source's version in one commit.
pub struct PublishReplica<'a> {
    copy: &'a IcebergCopy<'a>,
    result: &'a mut CopyTableResult,
    /// The version whose data files the shards have copied. Only the first attempt uses it.
    planned: Option<PlannedVersion>,
    replans: usize,
    /// The digest of the shards' plan, if the copying has been left to them.
    pub shard_plan: Option<String>,
    /// The files that the published version references, if the latest attempt has verified them.
    pub referenced: Option<ReferencedFiles>,
}

impl<'a> PublishReplica<'a> {
    pub fn new(
        copy: &'a IcebergCopy<'a>,
        planned: Option<PlannedVersion>,
        result: &'a mut CopyTableResult,
    ) -> Self {
        Self {
            copy,
            result,
            planned,
            replans: 0,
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
        let load = self.copy.load_source_and_target(self.planned.take());
        let tables = self.copy.context.unless_stopped(load.boxed()).await?;
        self.result.source_version = Some(tables.end.metadata_location.name().to_owned());
        self.result.source_update_time = time_from_millis(tables.end.metadata.last_updated_ms);
        Ok(tables)
    }

    async fn prepare<'a>(&'a mut self, tables: &'a SourceAndTarget) -> Result<Prepared<'a>, Error> {
        let copy = self.copy;
        let context = copy.context;
        let copying = copy.copy_missing_files(tables).boxed();
        self.referenced = match context.unless_stopped(copying).await {
            Ok(CopyOutcome::Done(referenced)) => referenced,
            Ok(CopyOutcome::LeftToShards { plan }) => {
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
