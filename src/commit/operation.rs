//! The retry loop, which plans and attempts a commit until it no longer conflicts.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBackoff};
use tokio::time::Instant;

use super::Committer;
use super::attempt::{Commit, CommitOutcome, Contention};
use super::status::RetrySettings;
use crate::common::{Error, ErrorKind, host};

/// Java's defaults are 4 retries and a wait of up to a minute. Against a writer that commits
/// steadily, each attempt has the same chance, so many quick attempts do better.
const CONFLICT_RETRIES: RetrySettings = RetrySettings {
    prefix: "commit.retry",
    default_retries: 30,
    default_min_wait_ms: 100,
    default_max_wait_ms: 1000,
};
/// After this many conflicts on the same version, the cause is not another writer.
const MAX_CONFLICTS_ON_ONE_VERSION: usize = 5;

/// A change to a table, which can be planned again on whatever other writers have committed.
#[async_trait]
pub trait Operation: Send {
    /// The state of the table that an attempt is planned on.
    type Base: Send + Sync;

    /// Loads the latest state. The loop calls this at first, and again after each conflict.
    async fn load_base(&mut self) -> Result<Self::Base, Error>;

    /// Checks that the operation is valid on `base`, and builds the next commit.
    ///
    /// The loop calls this before every attempt. It must repeat every check that another writer's
    /// commit could invalidate. It may read files, and write files that no reader sees yet.
    async fn prepare<'a>(&'a mut self, base: &'a Self::Base) -> Result<Prepared<'a>, Error>;

    /// Tells the operation that the commit which it last prepared has landed.
    fn on_committed(&mut self) -> AfterCommit {
        AfterCommit::Finish
    }
}

/// What an operation wants the loop to do next.
pub enum Prepared<'a> {
    /// Attempt this commit with this committer.
    Commit(Committer<'a>, Commit<'a>),
    /// End the loop without a further commit.
    NothingToCommit,
    /// Load the base again at once. The operation itself must limit how often it asks for this.
    Replan,
}

pub enum AfterCommit {
    Finish,
    /// Prepare another commit, without loading the base again.
    Continue,
}

/// Runs operations. It waits between conflicts as the table's `commit.retry.*` properties say.
///
/// The retries are renewed only when an operation finishes with a commit. So they are shared by all
/// commits of one operation, and by consecutive operations that end up committing nothing.
#[derive(Default)]
pub struct RetryLoop {
    /// This is `None` until the first conflict.
    backoff: Option<Backoff>,
}

struct Backoff {
    waits: ExponentialBackoff,
    first_conflict: Instant,
    /// The version that the latest attempt was planned on, and how many conflicts it has had.
    base_file: Option<String>,
    conflicts_on_base: usize,
}

impl RetryLoop {
    /// Runs `operation` to its end, and returns the base that it was last prepared on.
    ///
    /// Only a conflict is retried, because only then is it certain that the commit did not land and
    /// that another may. After an unknown outcome, a retry could apply the change twice.
    pub async fn run<O: Operation>(&mut self, operation: &mut O) -> Result<O::Base, Error> {
        let mut contention = Contention::Unknown;
        let mut lost_base = None;
        'load: loop {
            let base = operation.load_base().await?;
            loop {
                let prepared = operation.prepare(&base).await?;
                let (committer, commit) = match prepared {
                    Prepared::Commit(committer, commit) => (committer, commit),
                    Prepared::NothingToCommit => return Ok(base),
                    Prepared::Replan => continue 'load,
                };
                let properties = commit.table_properties();
                let base_file = commit.base_file();
                match committer.attempt(commit, contention).await? {
                    CommitOutcome::Committed => contention = Contention::Unknown,
                    CommitOutcome::Conflict(explanation) => {
                        if lost_base.is_some() && lost_base != base_file {
                            contention = Contention::Busy;
                        }
                        lost_base.clone_from(&base_file);
                        let wait = self.next_wait(base_file, properties);
                        let wait = wait.map_err(|error| error.with_source(explanation))?;
                        let sleep = tokio::time::sleep(wait);
                        committer.stop.run_until_cancelled(sleep).await;
                        continue 'load;
                    }
                    CommitOutcome::Rejected(error) | CommitOutcome::Unknown(error) => {
                        return Err(error);
                    }
                }
                match operation.on_committed() {
                    AfterCommit::Continue => {}
                    AfterCommit::Finish => {
                        self.backoff = None;
                        return Ok(base);
                    }
                }
            }
        }
    }

    /// Records a conflict of an attempt on `base_file`. Fails once it is not to be retried.
    fn next_wait(
        &mut self,
        base_file: Option<String>,
        properties: &BTreeMap<String, String>,
    ) -> Result<Duration, Error> {
        let backoff = self.backoff.get_or_insert_with(|| Backoff {
            waits: CONFLICT_RETRIES
                .backoff(properties)
                .with_jitter()
                .with_jitter_seed(host::random())
                .build(),
            first_conflict: Instant::now(),
            base_file: None,
            conflicts_on_base: 0,
        });
        if backoff.base_file != base_file {
            backoff.base_file = base_file;
            backoff.conflicts_on_base = 0;
        }
        backoff.conflicts_on_base += 1;
        let is_late = backoff.first_conflict.elapsed() > CONFLICT_RETRIES.total_timeout(properties);
        let is_refused = backoff.conflicts_on_base >= MAX_CONFLICTS_ON_ONE_VERSION;
        match backoff.waits.next() {
            Some(wait) if !is_late && !is_refused => Ok(wait),
            _ if is_refused => Err(refused_without_other_writers()),
            _ => Err(retries_exhausted()),
        }
    }
}

/// Lakekeeper, for example, refuses some table properties with the status of a conflict.
fn refused_without_other_writers() -> Error {
    let message = "The catalog keeps refusing the commit as a conflict, although no other writer \
                   has committed.";
    Error::new(ErrorKind::CommitFailed, message).with_hint("Fix that, and run again.")
}

fn retries_exhausted() -> Error {
    Error::new(
        ErrorKind::CommitFailed,
        "Other writers kept committing first.",
    )
    .with_hint("Run again, or raise the table's commit.retry.num-retries.")
    .with_retryable(true)
}
