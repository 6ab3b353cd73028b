//! `resolveCommits`: settles the commits whose outcome is unknown.

mod resolver;

use async_trait::async_trait;

use self::resolver::{OpenTable, Resolver};
use super::builder::builder;
use super::context::{Access, ReadContext, WriteContext};
use super::task::{Checked, NotLoaded, Step, Task};
use crate::api::commit::{CommitState, CommitUpdate};
use crate::api::{ResolveCommitsResult, ResolveCommitsSpec};
use crate::commit::LastAttempt;
use crate::common::{Error, ErrorKind};

builder! {
    /// Settles a table's commits whose outcome is unknown. It resends a request where that is safe.
    pub struct ResolveCommits(ResolveCommitsSpec) -> ResolveCommitsResult = Resolution;
    /// Only reports the state of each commit. It sends and records nothing.
    pub fn dry_run;
    /// Fails with [`CommitStateUnknown`](crate::api::Reason::CommitStateUnknown) if the outcome of
    /// some commit is still unknown.
    pub fn execute;
}

pub(super) struct Resolution {
    settings: ResolveCommitsSpec,
}

#[async_trait]
impl Task for Resolution {
    type Spec = ResolveCommitsSpec;
    /// The commits to a replica can be resolved even if its catalog does not have it.
    type Table = NotLoaded;
    type Findings = ();
    /// Whether a commit can be resent is decided just before it is sent, so the plan holds only the
    /// table.
    type Plan<'a> = OpenTable;

    fn new(settings: ResolveCommitsSpec) -> Result<Self, Error> {
        Ok(Self { settings })
    }

    async fn check(&self, _: &Self::Table, _: &ReadContext) -> Result<Checked<()>, Error> {
        Ok(Checked::default())
    }

    async fn plan<'a>(
        &'a self,
        _: NotLoaded,
        _: (),
        context: &'a ReadContext,
    ) -> Result<Self::Plan<'a>, Error> {
        OpenTable::open(&context.table).await
    }

    async fn preview(
        &self,
        table: Self::Plan<'_>,
        context: &ReadContext,
        output: &mut Option<ResolveCommitsResult>,
    ) -> Result<(), Error> {
        self.resolve(&table, Access::DryRun(context), output).await
    }

    async fn apply(
        &self,
        table: Self::Plan<'_>,
        context: &WriteContext,
        output: &mut Option<ResolveCommitsResult>,
    ) -> Result<Step, Error> {
        self.resolve(&table, context.access(), output).await?;
        Ok(Step::Done)
    }
}

impl Resolution {
    async fn resolve(
        &self,
        table: &OpenTable,
        access: Access<'_>,
        output: &mut Option<ResolveCommitsResult>,
    ) -> Result<(), Error> {
        let abandon = &self.settings.abandon;
        let resolver = Resolver { access, abandon };
        let locks = resolver.release_abandoned_locks(table).await;
        let mut attempts = resolver.resolve_all(table).await?;
        for id in abandon {
            if !attempts.iter().any(|attempt| attempt.update.id == *id) {
                let message = format!("resolveCommits.abandon: this table has no commit {id:?}.");
                let hint =
                    "Give an id as status.unsettledCommits or the refusal's message shows it.";
                return Err(Error::new(ErrorKind::InvalidSpec, message).with_hint(hint));
            }
        }

        // A run may have committed to several tables, but gets one state for all of them. An open
        // commit takes precedence, then an unprovable one, and then the latest. The attempts are
        // sorted so that this one comes last and replaces the others.
        attempts.sort_by_key(|attempt| {
            (
                attempt.update.state == CommitState::Open,
                !attempt.update.state.is_settled(),
                attempt.sequence,
            )
        });
        let mut commits: Vec<CommitUpdate> = Vec::new();
        for LastAttempt { update, .. } in attempts {
            commits.retain(|earlier| earlier.id != update.id);
            commits.push(access.ledger.record(&update.id, update.state));
        }
        let count = |state| {
            commits
                .iter()
                .filter(|update| update.state == state)
                .count() as i64
        };
        *output = Some(ResolveCommitsResult {
            succeeded: count(CommitState::Succeeded),
            failed: count(CommitState::Failed),
            unknown: count(CommitState::Open) + count(CommitState::Unprovable),
            abandoned: count(CommitState::Abandoned),
            released_locks: Some(locks.released as i64).filter(|count| *count > 0),
        });
        let most_urgent = commits
            .iter()
            .filter(|update| !update.state.is_settled())
            .min_by_key(|update| update.state != CommitState::Open);
        let Some(update) = most_urgent else {
            return Ok(());
        };
        let mut error = Error::new(ErrorKind::CommitStateUnknown, update.to_condition().message);
        if let Some(sentence) = locks.remaining.first() {
            error = error.with_further_hint(sentence);
        }
        Err(error)
    }
}
