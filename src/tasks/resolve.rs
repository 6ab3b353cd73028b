use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use super::replica::{Replica, Target};
use crate::api::commit::{CommitNews, CommitState};
use crate::api::{Failure, Reason, ReplicaTarget, ResolveCommitsResult, ResolveCommitsSpec, UnsettledCommit, validate};
use crate::catalog::{Home, TableHandle};
use crate::commit::Finding;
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
        let (table, replica) = Replica::open(&self.context.table).await?;
        table.iter().try_for_each(|table| guards::check_current(table.as_ref()))?;
        let (handle, home) = match replica {
            Some(replica) => (replica.handle, replica.home),
            None => (self.context.table.clone(), table.as_ref().map_err(Failure::clone)?.home()),
        };
        let mut findings = self.resolve_at(&handle, &home, |commit| !commit.only_replicas).await?;
        let mut targets: Vec<&ReplicaTarget> = Vec::new();
        for target in self.context.ledger.asked.iter().flat_map(|commit| &commit.replicas) {
            if !targets.contains(&target) {
                targets.push(target);
                findings.extend(self.resolve_replica(&table.as_ref().map_err(Failure::clone)?.home(), target).await?);
            }
        }
        if let Some(id) = self.spec.abandon.iter().find(|id| !findings.iter().any(|found| found.news.id == **id)) {
            return Err(Reason::InvalidSpec.because(format!("resolveCommits.abandon: this table has no commit {id}.")));
        }

        // A run may have committed to several tables. What is unknown stands for it, or else its last commit.
        findings.sort_by_key(|found| {
            (found.news.state == CommitState::Open, !found.news.state.is_settled(), found.sequence)
        });
        let mut found: Vec<CommitNews> = Vec::new();
        for Finding { news, .. } in findings {
            found.retain(|earlier| earlier.id != news.id);
            found.push(self.context.ledger.note(&news.id, news.state));
        }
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

    fn asked(&self, concerns: impl Fn(&UnsettledCommit) -> bool) -> Vec<String> {
        self.context.ledger.asked.iter().filter(|commit| concerns(commit)).map(|commit| commit.id.clone()).collect()
    }

    async fn resolve_at(
        &self,
        table: &TableHandle,
        home: &Home,
        concerns: impl Fn(&UnsettledCommit) -> bool,
    ) -> Result<Vec<Finding>, Failure> {
        let asked = self.asked(concerns);
        // The source of a copy may allow no writes at all, and then nothing of ours is unsettled there.
        if !asked.is_empty() || self.context.ledger.asked.is_empty() {
            guards::check_allowed(&table.connection, &table.connection.state_location(home)).await?;
        }
        self.context.committer_of(table).resolve(home, &asked, &self.spec.abandon).await
    }

    async fn resolve_replica(&self, source: &Home, spec: &ReplicaTarget) -> Result<Vec<Finding>, Failure> {
        let concerns = |commit: &UnsettledCommit| commit.replicas.contains(spec);
        let all = |state| {
            let finding = |id| Finding { news: CommitNews { id, state }, sequence: 0, awaits_write: false };
            self.asked(concerns).into_iter().map(finding).collect()
        };
        let resolved = async {
            let connection = self.context.catalog(spec.target_catalog_ref.as_ref())?;
            match Target::of(&self.context.table, source, spec, connection) {
                Ok(target) => self.resolve_at(&target.handle, &target.home, concerns).await,
                // The copy was refused for the same reason, before it could send anything.
                Err(_) => Ok(all(CommitState::Failed)),
            }
        };
        match resolved.await {
            Err(_) if self.asked(concerns).iter().all(|id| self.spec.abandon.contains(id)) => {
                Ok(all(CommitState::Abandoned))
            }
            resolved => resolved,
        }
    }
}
