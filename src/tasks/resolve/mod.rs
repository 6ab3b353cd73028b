//! `resolveCommits`: settles the commits whose outcome is unknown.

use futures::FutureExt;

use super::TaskError;
use super::context::{Progressed, TaskContext};
use crate::api::commit::{CommitNews, CommitState};
use crate::api::{
    CommitTable, ReplicaTarget, ResolveCommitsResult, ResolveCommitsSpec, UnsettledCommit, validate,
};
use crate::catalog::{TableHandle, if_present};
use crate::commit::LastAttempt;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::{Replica, Target};
use crate::state::StateLocation;
use crate::table::TableIdentity;

/// Settles a table's commits whose state is unknown, sending a request again where that is safe.
#[must_use]
pub struct ResolveCommits {
    pub(crate) context: TaskContext,
    pub(crate) spec: ResolveCommitsSpec,
}

/// A table whose commits are to be resolved.
struct OpenTable {
    /// As the Table's spec names it.
    source: TableHandle,
    /// What its commits were sent to. For a replica, its record says so.
    handle: TableHandle,
    identity: TableIdentity,
    /// A replica that its catalog has lost cannot be loaded, but its commits can still be resolved.
    loaded: Result<TableIdentity, Error>,
}

/// What became of a table that the Table named before it was edited.
enum Earlier {
    Resolved(Vec<LastAttempt>),
    /// It is the current table under a new name, so its commits are recorded there.
    Renamed,
}

impl ResolveCommits {
    /// A real run.
    pub fn new(table: &TableHandle, spec: ResolveCommitsSpec) -> Self {
        Self {
            context: TaskContext::alone(table),
            spec,
        }
    }

    /// Only looks: it sends and records nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.context.dry_run = dry_run;
        self
    }

    /// Fails with [`Reason::CommitStateUnknown`] if some commit stays unknown.
    pub async fn execute(self) -> Result<ResolveCommitsResult, TaskError<ResolveCommitsResult>> {
        self.context
            .conclude(self.context.unless_stopped(self.resolve().boxed()).await)
    }

    async fn resolve(&self) -> Progressed<ResolveCommitsResult> {
        validate::resolve_commits("resolveCommits", &self.spec).into_result()?;
        let current = self.open(&self.context.table).await?;
        let mut findings = Vec::new();
        let mut at_current: Vec<&CommitTable> = Vec::new();
        for named in distinct(
            self.context
                .ledger
                .asked
                .iter()
                .flat_map(|commit| &commit.tables),
        ) {
            if named.is_named_by(&self.context.table.spec) {
                at_current.push(named);
                continue;
            }
            match self
                .resolve_earlier(named, &current.identity)
                .boxed()
                .await?
            {
                Earlier::Resolved(found) => findings.extend(found),
                Earlier::Renamed => at_current.push(named),
            }
        }
        let is_at_current = |commit: &&UnsettledCommit| {
            commit.tables.is_empty()
                || commit
                    .tables
                    .iter()
                    .any(|named| at_current.contains(&named))
        };
        let commits: Vec<_> = self
            .context
            .ledger
            .asked
            .iter()
            .filter(is_at_current)
            .collect();
        findings.extend(self.resolve_table(&current, &commits).boxed().await?);
        if let Some(id) = self
            .spec
            .abandon
            .iter()
            .find(|id| !findings.iter().any(|found| found.news.id == **id))
        {
            return Err(Error::new(
                ErrorKind::InvalidSpec,
                format!("resolveCommits.abandon: this table has no commit {id}."),
            ));
        }

        // A run may have committed to several tables. What is unknown stands for it, or else its last commit.
        findings.sort_by_key(|found| {
            (
                found.news.state == CommitState::Open,
                !found.news.state.is_settled(),
                found.sequence,
            )
        });
        let mut found: Vec<CommitNews> = Vec::new();
        for LastAttempt { news, .. } in findings {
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
        let unsettled = found
            .iter()
            .filter(|news| !news.state.is_settled())
            .min_by_key(|news| news.state != CommitState::Open);
        Ok((
            result,
            unsettled.map(|news| Error::new(ErrorKind::CommitStateUnknown, news.verdict().message)),
        ))
    }

    async fn open(&self, source: &TableHandle) -> Result<OpenTable, Error> {
        let (table, replica) = Replica::open(source).await?;
        table.iter().try_for_each(guards::check_current)?;
        let loaded = table.map(|table| table.identity());
        let (handle, identity) = match replica {
            Some(replica) => (replica.handle, replica.identity),
            None => (source.clone(), loaded.clone()?),
        };
        Ok(OpenTable {
            source: source.clone(),
            handle,
            identity,
            loaded,
        })
    }

    /// Resolves the commits that were sent to a table which the Table no longer names. Looking for them in the current
    /// table would find no intent, and so report them as failed.
    async fn resolve_earlier(
        &self,
        named: &CommitTable,
        current: &TableIdentity,
    ) -> Result<Earlier, Error> {
        let commits: Vec<_> = self
            .context
            .ledger
            .asked
            .iter()
            .filter(|commit| commit.tables.contains(named))
            .collect();
        let is_current = named.uuid.is_some() && named.uuid == current.uuid;
        let resolved = async {
            let is_same_catalog = named.catalog_ref == self.context.table.spec.catalog_ref;
            let connection = self
                .context
                .catalog(Some(&named.catalog_ref).filter(|_| !is_same_catalog))?;
            let opened = async {
                self.open(&connection.find_table(&named.spec()).await?)
                    .await
            };
            match if_present(opened.await)? {
                Some(table) if !is_current || table.identity.uuid == named.uuid => {
                    let mut findings = self.resolve_table(&table, &commits).await?;
                    // Other commits to that table are no longer this Table's concern.
                    findings
                        .retain(|found| commits.iter().any(|commit| commit.id == found.news.id));
                    Ok::<_, Error>(Earlier::Resolved(findings))
                }
                _ if is_current => Ok(Earlier::Renamed),
                _ => Ok(Earlier::Resolved(
                    commits
                        .iter()
                        .map(|commit| self.unprovable(&commit.id))
                        .collect(),
                )),
            }
        };
        match resolved.await {
            Err(_) if self.abandons_all(&commits) => {
                Ok(Earlier::Resolved(all_in(CommitState::Abandoned, &commits)))
            }
            Err(failure) => Err(Error::new(
                failure.kind,
                format!(
                    "An unsettled commit was sent to {} in the Catalog {}, before the Table was edited. {} If that table \
                 is gone for good, list the commit in resolveCommits.abandon.",
                    named.name(),
                    named.catalog_ref.name,
                    failure
                ),
            )),
            resolved => resolved,
        }
    }

    /// Resolves `commits` in the table and its replicas, and any other unsettled commit that is recorded there.
    async fn resolve_table(
        &self,
        table: &OpenTable,
        commits: &[&UnsettledCommit],
    ) -> Result<Vec<LastAttempt>, Error> {
        let own: Vec<_> = commits
            .iter()
            .copied()
            .filter(|commit| !commit.only_replicas)
            .collect();
        let mut findings = self
            .resolve_at(&table.handle, &table.identity, &own)
            .await?;
        for target in distinct(commits.iter().flat_map(|commit| &commit.replicas)) {
            let sent_there: Vec<_> = commits
                .iter()
                .copied()
                .filter(|commit| commit.replicas.contains(target))
                .collect();
            findings.extend(self.resolve_replica(table, target, &sent_there).await?);
        }
        // If the name now belongs to another table, the lack of an intent here does not show that none was sent.
        let is_replaced =
            |named: &CommitTable| named.uuid.is_some() && named.uuid != table.identity.uuid;
        for found in findings.iter_mut().filter(|found| found.has_no_intent()) {
            let commit = commits.iter().find(|commit| commit.id == found.news.id);
            if commit.is_some_and(|commit| {
                !commit.tables.is_empty() && commit.tables.iter().all(is_replaced)
            }) {
                *found = self.unprovable(&found.news.id);
            }
        }
        Ok(findings)
    }

    async fn resolve_at(
        &self,
        table: &TableHandle,
        identity: &TableIdentity,
        commits: &[&UnsettledCommit],
    ) -> Result<Vec<LastAttempt>, Error> {
        let asked: Vec<String> = commits.iter().map(|commit| commit.id.clone()).collect();
        // The source of a copy may allow no writes at all, and then nothing of ours is unsettled there.
        if !asked.is_empty() || self.context.ledger.asked.is_empty() {
            let state = StateLocation::of(&table.connection, identity);
            guards::check_allowed(&table.connection, state.root()).await?;
        }
        self.context
            .committer_of(table)
            .resolve(identity, &asked, &self.spec.abandon)
            .await
    }

    async fn resolve_replica(
        &self,
        table: &OpenTable,
        spec: &ReplicaTarget,
        commits: &[&UnsettledCommit],
    ) -> Result<Vec<LastAttempt>, Error> {
        let source = table.loaded.as_ref().map_err(Error::clone)?;
        let resolved = async {
            let connection = match &spec.target_catalog_ref {
                Some(reference) => self.context.catalog(Some(reference))?,
                None => &table.source.connection,
            };
            match Target::of(&table.source, source, spec, connection) {
                Ok(target) => {
                    self.resolve_at(&target.handle, &target.identity, commits)
                        .await
                }
                // The copy was refused for the same reason, before it could send anything.
                Err(_) => Ok(all_in(CommitState::Failed, commits)),
            }
        };
        match resolved.await {
            Err(_) if self.abandons_all(commits) => Ok(all_in(CommitState::Abandoned, commits)),
            resolved => resolved,
        }
    }

    fn abandons_all(&self, commits: &[&UnsettledCommit]) -> bool {
        commits
            .iter()
            .all(|commit| self.spec.abandon.contains(&commit.id))
    }

    /// The finding for a commit whose table is gone.
    fn unprovable(&self, id: &str) -> LastAttempt {
        let is_abandoned = self.spec.abandon.iter().any(|abandoned| abandoned == id);
        LastAttempt::without_intent(
            id,
            if is_abandoned {
                CommitState::Abandoned
            } else {
                CommitState::Unprovable
            },
        )
    }
}

fn all_in(state: CommitState, commits: &[&UnsettledCommit]) -> Vec<LastAttempt> {
    commits
        .iter()
        .map(|commit| LastAttempt::without_intent(&commit.id, state))
        .collect()
}

fn distinct<'a, T: PartialEq>(items: impl Iterator<Item = &'a T>) -> Vec<&'a T> {
    let mut distinct = Vec::new();
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
    distinct
}
