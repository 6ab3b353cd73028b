use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::commit::CommitState;
use crate::api::{Reason, ResolveCommitsResult, ResolveCommitsSpec, validate};
use crate::catalog::TableHandle;
use crate::removal::guards;

/// Settles a table's commits whose state is unknown, sending a request again where that is safe.
#[must_use]
pub struct ResolveCommits {
    pub(crate) context: TaskContext,
    pub(crate) spec: ResolveCommitsSpec,
}

impl ResolveCommits {
    /// A real run.
    pub fn new(table: &TableHandle, spec: ResolveCommitsSpec) -> Self {
        Self { context: TaskContext::alone(table), spec }
    }

    /// Only looks: it sends and records nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// Fails with [`Reason::CommitStateUnknown`] if some commit stays unknown.
    pub async fn execute(self) -> Result<ResolveCommitsResult, TaskError<ResolveCommitsResult>> {
        self.context.conclude(self.context.unless_stopped(self.resolve().boxed()).await)
    }

    async fn resolve(&self) -> Progressed<ResolveCommitsResult> {
        validate::resolve_commits("resolveCommits", &self.spec).into_result()?;
        let (table, connection) = (self.context.table.load().await?, &self.context.table.connection);
        guards::check_current(&table)?;
        guards::check_allowed(connection, &connection.state_location(&table)).await?;
        let found = self.context.committer().resolve(&table, &self.spec.abandon).await?;

        let count = |state| found.iter().filter(|news| news.state == state).count() as i64;
        let result = ResolveCommitsResult {
            succeeded: count(CommitState::Succeeded),
            failed: count(CommitState::Failed),
            unknown: count(CommitState::Open) + count(CommitState::Unprovable),
            abandoned: count(CommitState::Abandoned),
        };
        let unsettled =
            found.iter().filter(|news| !news.state.is_settled()).min_by_key(|news| news.state != CommitState::Open);
        Ok((result, unsettled.map(|news| Reason::CommitStateUnknown.because(news.verdict().message))))
    }
}
