//! The commits that publish a Delta replica.

use async_trait::async_trait;
use futures::FutureExt;

use super::DeltaCopy;
use super::log::LogCopier;
use super::plan::Route;
use super::sides::{Sides, fingerprint};
use crate::api::CopyTableResult;
use crate::api::replica::time_from_millis;
use crate::commit::{AfterCommit, Commit, DeltaCommit, Operation, Prepared};
use crate::common::{Error, ErrorKind};
use crate::delta::log::commit_name;
use crate::tasks::context::Access;
use crate::tasks::copy::shards::{Copying, Pin};
use crate::tasks::copy::{REPLANS, access};

/// Copies the data files that the target lacks, and then publishes the source's versions with one
/// commit each.
pub struct PublishReplica<'a> {
    copy: &'a DeltaCopy<'a>,
    result: &'a mut CopyTableResult,
    /// The version whose data files the shards have copied. Only the first attempt uses it.
    pin: Option<Pin>,
    replans: usize,
    /// The digest of the shards' plan, if the copying has been left to them.
    pub shard_plan: Option<String>,
    /// This is `None` until the data files have been copied for the current base.
    position: Option<Position>,
    /// The sizes of the files in the commit that was prepared last.
    prepared_sizes: Vec<usize>,
}

/// How far the replica's log has got.
#[derive(Clone, Copy)]
struct Position {
    route: Route,
    /// The replica's version, if it has one.
    current: Option<u64>,
    /// The version to commit next.
    next: u64,
}

impl<'a> PublishReplica<'a> {
    pub fn new(copy: &'a DeltaCopy<'a>, pin: Option<Pin>, result: &'a mut CopyTableResult) -> Self {
        Self {
            copy,
            result,
            pin,
            replans: 0,
            shard_plan: None,
            position: None,
            prepared_sizes: Vec::new(),
        }
    }

    /// Signs the version of an adopted target, and returns the position of the first commit.
    async fn start(&self, sides: &Sides, route: Route) -> Result<Position, Error> {
        if let Some(adopted) = &sides.adopted {
            let prefixes = &self.copy.settings.target.prefixes;
            sides
                .records()
                .record_fingerprint(adopted, prefixes)
                .await?;
        }
        let next = if route == Route::Skip {
            sides.end.snapshot.version
        } else {
            sides.next_version()
        };
        Ok(Position {
            route,
            current: sides
                .replica
                .as_ref()
                .map(|replica| replica.snapshot.version),
            next,
        })
    }

    /// Builds the next commit. It first signs that version, so that later copies can tell it from a
    /// version that someone else has written.
    async fn sign_and_build<'s>(
        &self,
        sides: &'s Sides,
        position: Position,
    ) -> Result<DeltaCommit<'s>, Error> {
        let version = position.next;
        let prefixes = &self.copy.settings.target.prefixes;
        let records = sides.records();
        let log = LogCopier::new(self.copy, sides);
        // The replica may have been promoted while the files were copied, which can take hours.
        access::check_not_promoted(&records, &sides.target.identity).await?;
        let content = log.commit(version).await?;
        records
            .record_fingerprint(&fingerprint(version, content.as_deref()), prefixes)
            .await?;
        let mut checkpoint = None;
        if position.route == Route::Skip {
            let last_part = log.all_but_last_of_checkpoint(version).boxed();
            checkpoint = Some(self.copy.context.unless_stopped(last_part).await?);
            // The checkpoint alone makes the version visible, so that state is signed too.
            records
                .record_fingerprint(&fingerprint(version, None), prefixes)
                .await?;
            if sides.floor == version {
                records.set_first_source_version(version).await?;
            }
        }
        let file = match content {
            Some(content) => (commit_name(version), content),
            None => checkpoint
                .take()
                .ok_or_else(|| sides.end.missing_commit_error(version))?,
        };
        Ok(DeltaCommit {
            table: &sides.target.identity,
            properties: sides.end.properties(),
            base: position.current,
            version,
            file,
            checkpoint,
        })
    }
}

#[async_trait]
impl Operation for PublishReplica<'_> {
    type Base = Sides;

    async fn load_base(&mut self) -> Result<Sides, Error> {
        self.position = None;
        let load = self.copy.load_source_and_target(self.pin.take());
        let sides = self.copy.context.unless_stopped(load.boxed()).await?;
        self.result.source_version = Some(sides.end.snapshot.version.to_string());
        self.result.source_update_time = time_from_millis(sides.end.updated_ms());
        Ok(sides)
    }

    async fn prepare<'a>(&'a mut self, sides: &'a Sides) -> Result<Prepared<'a>, Error> {
        let copy = self.copy;
        let context = copy.context;
        let route = match self.position {
            Some(position) => position.route,
            None => match context
                .unless_stopped(copy.copy_missing_files(sides).boxed())
                .await
            {
                Ok(Copying::Done(route)) => route,
                Ok(Copying::LeftToShards { plan }) => {
                    self.shard_plan = Some(plan);
                    return Ok(Prepared::NothingToCommit);
                }
                // A vacuum deletes files without a commit, so nothing shows whether the source has
                // changed.
                Err(error) if error.kind == ErrorKind::ReadFailed && self.replans < REPLANS => {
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
            None => self.start(sides, route).await?,
        };
        self.position = Some(position);
        if position.next > sides.end.snapshot.version {
            return Ok(Prepared::NothingToCommit);
        }
        let commit = self.sign_and_build(sides, position).await?;
        let files = commit.checkpoint.iter().chain([&commit.file]);
        self.prepared_sizes = files.map(|(_, content)| content.len()).collect();
        let committer = context.committer_of(&sides.target.handle);
        Ok(Prepared::Commit(committer, Commit::Delta(commit)))
    }

    fn on_committed(&mut self) -> AfterCommit {
        for size in &self.prepared_sizes {
            self.copy.copied.note(1, *size as i64);
        }
        if let Some(position) = &mut self.position {
            position.current = Some(position.next);
            position.next += 1;
        }
        AfterCommit::Continue
    }
}
