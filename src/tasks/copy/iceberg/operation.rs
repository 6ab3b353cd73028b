//! The commit that publishes an Iceberg replica.

use async_trait::async_trait;
use futures::FutureExt;

use super::{IcebergCopy, Sides};
use crate::api::CopyTableResult;
use crate::api::replica::time_from_millis;
use crate::commit::{Commit, Operation, Prepared, ResendRule};
use crate::common::{Error, ErrorKind};
use crate::replica::ReplicaRecords;
use crate::table::ReferencedFiles;
use crate::tasks::context::Access;
use crate::tasks::copy::shards::{Copying, Pin};
use crate::tasks::copy::{REPLANS, access};

/// Copies the files that the target lacks, and publishes the source's version in one commit.
pub struct PublishReplica<'a> {
    copy: &'a IcebergCopy<'a>,
    result: &'a mut CopyTableResult,
    /// The version whose data files the shards have copied. Only the first attempt uses it.
    pin: Option<Pin>,
    replans: usize,
    /// The digest of the shards' plan, if the copying has been left to them.
    pub shard_plan: Option<String>,
    /// The files that the published version references, if the latest attempt has verified them.
    pub referenced: Option<ReferencedFiles>,
}

impl<'a> PublishReplica<'a> {
    pub fn new(
        copy: &'a IcebergCopy<'a>,
        pin: Option<Pin>,
        result: &'a mut CopyTableResult,
    ) -> Self {
        Self {
            copy,
            result,
            pin,
            replans: 0,
            shard_plan: None,
            referenced: None,
        }
    }

    /// Records that a copy has made the next version, so that later copies can tell it from a
    /// version that someone else has written.
    async fn sign(&self, sides: &Sides) -> Result<(), Error> {
        let prefixes = &self.copy.settings.target.prefixes;
        let is_signed = sides.standing.shows(&sides.fingerprint)
            && sides.standing.prefixes.as_ref() == Some(prefixes);
        if is_signed {
            return Ok(());
        }
        let target = &sides.target;
        let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
        // The replica may have been promoted while the files were copied, which can take hours.
        access::check_not_promoted(&records, &target.identity).await?;
        records
            .record_fingerprint(&sides.fingerprint, prefixes)
            .await
    }
}

#[async_trait]
impl Operation for PublishReplica<'_> {
    type Base = Sides;

    async fn load_base(&mut self) -> Result<Sides, Error> {
        self.referenced = None;
        let load = self.copy.load_source_and_target(self.pin.take());
        let sides = self.copy.context.unless_stopped(load.boxed()).await?;
        self.result.source_version = Some(sides.end.metadata_location.name().to_owned());
        self.result.source_update_time = time_from_millis(sides.end.metadata.last_updated_ms);
        Ok(sides)
    }

    async fn prepare<'a>(&'a mut self, sides: &'a Sides) -> Result<Prepared<'a>, Error> {
        let copy = self.copy;
        let context = copy.context;
        let copying = copy.copy_missing_files(sides).boxed();
        self.referenced = match context.unless_stopped(copying).await {
            Ok(Copying::Done(referenced)) => referenced,
            Ok(Copying::LeftToShards { plan }) => {
                self.shard_plan = Some(plan);
                return Ok(Prepared::NothingToCommit);
            }

            Err(error) => {
                // An expiry at the source may have deleted a file of the version being copied.
                let may_be_expired =
                    error.kind == ErrorKind::ReadFailed && copy.source_has_moved(sides).await;
                if !may_be_expired || self.replans == REPLANS {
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
        self.sign(sides).await?;
        if sides.standing.shows(&sides.fingerprint) {
            return Ok(Prepared::NothingToCommit);
        }
        let commit = Commit::Iceberg {
            proposal: sides.proposal(),
            resend_rule: ResendRule::WhileRefsAndRetentionAreUnchanged,
        };
        let committer = context.committer_of(&sides.target.handle);
        Ok(Prepared::Commit(committer, commit))
    }
}
