//! Finds every table that an unsettled commit was sent to, and resolves the commit there.

use futures::FutureExt;

use crate::api::commit::CommitState;
use crate::api::{CommitTable, ReplicaTarget, UnsettledCommit};
use crate::catalog::request::AbandonedLocks;
use crate::catalog::{TableHandle, if_present};
use crate::commit::LastAttempt;
use crate::common::Error;
use crate::removal::guards;
use crate::replica::{Replica, Target};
use crate::state::StateLocation;
use crate::table::TableIdentity;
use crate::tasks::context::Access;

/// A table whose commits are to be resolved.
pub struct OpenTable {
    /// The table as the Table's spec names it.
    source: TableHandle,
    /// Where its commits were sent. For a replica, this comes from the replica record.
    handle: TableHandle,
    identity: TableIdentity,
    /// The identity of the loaded table. A replica that is missing from its catalog cannot be
    /// loaded, but its commits can still be resolved.
    loaded: Result<TableIdentity, Error>,
}

impl OpenTable {
    pub async fn open(source: &TableHandle) -> Result<Self, Error> {
        let (table, replica) = Replica::open(source).await?;
        if let Ok(table) = &table {
            guards::check_current(table)?;
        }
        let loaded = table.map(|table| table.identity());
        let (handle, identity) = match replica {
            Some(replica) => (replica.handle, replica.identity),
            None => (source.clone(), loaded.clone()?),
        };
        Ok(Self {
            source: source.clone(),
            handle,
            identity,
            loaded,
        })
    }
}

/// What became of a table that the Table named before it was edited.
enum EarlierTable {
    Resolved(Vec<LastAttempt>),
    /// It is the current table under a new name, so its commits are recorded there.
    Renamed,
}

pub struct Resolver<'a> {
    pub access: Access<'a>,
    /// The ids of the commits to abandon if their outcome is still unknown.
    pub abandon: &'a [String],
}

impl Resolver<'_> {
    /// Returns the commits that the Table's status lists as unsettled.
    fn unsettled(&self) -> &[UnsettledCommit] {
        &self.access.read().ledger.commits_to_resolve
    }

    /// Releases the locks that dead workers have left on the table. A failure is only logged,
    /// because a metastore that is used without locks may not be able to list any.
    pub async fn release_abandoned_locks(&self, table: &OpenTable) -> AbandonedLocks {
        let Some((name, locks)) = table.handle.locks() else {
            return AbandonedLocks::default();
        };
        let released = locks
            .release_abandoned_locks(name, self.access.is_dry_run())
            .await;
        released.unwrap_or_else(|error| {
            let error = error.with_context("Abandoned locks could not be looked for.");
            tracing::warn!("{}", table.handle.connection.to_failure(&error).message);
            AbandonedLocks::default()
        })
    }

    /// Resolves the commits in the tables that the Table used to name, and then in `current`.
    pub async fn resolve_all(&self, current: &OpenTable) -> Result<Vec<LastAttempt>, Error> {
        let mut attempts = Vec::new();
        let mut names_of_current: Vec<&CommitTable> = Vec::new();
        let mut named_tables = Vec::new();
        for commit in self.unsettled() {
            add_distinct(&mut named_tables, &commit.tables);
        }
        for named in named_tables {
            if named.is_named_by(&self.access.table.spec) {
                names_of_current.push(named);
                continue;
            }
            match self
                .resolve_earlier(named, &current.identity)
                .boxed()
                .await?
            {
                EarlierTable::Resolved(resolved) => attempts.extend(resolved),
                EarlierTable::Renamed => names_of_current.push(named),
            }
        }
        let was_sent_to_current = |commit: &&UnsettledCommit| {
            commit.tables.is_empty()
                || commit
                    .tables
                    .iter()
                    .any(|named| names_of_current.contains(&named))
        };
        let commits: Vec<_> = self
            .unsettled()
            .iter()
            .filter(was_sent_to_current)
            .collect();
        attempts.extend(self.resolve_table(current, &commits).boxed().await?);
        Ok(attempts)
    }

    /// Resolves the commits that were sent to a table which the Table no longer names.
    ///
    /// The current table has no intent for them, so looking there would report them as failed.
    async fn resolve_earlier(
        &self,
        named: &CommitTable,
        current: &TableIdentity,
    ) -> Result<EarlierTable, Error> {
        let commits: Vec<_> = self
            .unsettled()
            .iter()
            .filter(|commit| commit.tables.contains(named))
            .collect();
        match self
            .find_and_resolve_earlier(named, current, &commits)
            .await
        {
            Ok(earlier) => Ok(earlier),
            Err(_) if self.abandons_all(&commits) => Ok(EarlierTable::Resolved(attempts_in_state(
                CommitState::Abandoned,
                &commits,
            ))),
            Err(error) => Err(error
                .with_context(format!(
                    "An unsettled commit was sent to {} in the Catalog {}, before the Table was \
                     edited.",
                    named.name(),
                    named.catalog_ref.name,
                ))
                .with_further_hint(
                    "If that table is gone for good, list the commit in resolveCommits.abandon.",
                )),
        }
    }

    async fn find_and_resolve_earlier(
        &self,
        named: &CommitTable,
        current: &TableIdentity,
        commits: &[&UnsettledCommit],
    ) -> Result<EarlierTable, Error> {
        let has_current_uuid = named.uuid.is_some() && named.uuid == current.uuid;
        let connection = if named.catalog_ref == self.access.table.spec.catalog_ref {
            &self.access.table.connection
        } else {
            self.access.catalog(Some(&named.catalog_ref))?
        };
        let opened = async { OpenTable::open(&connection.find_table(&named.spec()).await?).await };
        match if_present(opened.await)? {
            Some(table) if !has_current_uuid || table.identity.uuid == named.uuid => {
                let mut attempts = self.resolve_table(&table, commits).await?;
                // Other commits to that table do not concern this Table.
                attempts
                    .retain(|attempt| commits.iter().any(|commit| commit.id == attempt.update.id));
                Ok(EarlierTable::Resolved(attempts))
            }
            _ if has_current_uuid => Ok(EarlierTable::Renamed),
            _ => Ok(EarlierTable::Resolved(
                commits
                    .iter()
                    .map(|commit| self.unprovable(&commit.id))
                    .collect(),
            )),
        }
    }

    /// Resolves `commits` in the table and its replicas, along with any other unsettled commit that
    /// is recorded there.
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
        let mut attempts = self
            .resolve_at(&table.handle, &table.identity, &own)
            .await?;
        let mut targets = Vec::new();
        for commit in commits {
            add_distinct(&mut targets, &commit.replicas);
        }
        for target in targets {
            let sent_to_replica: Vec<_> = commits
                .iter()
                .copied()
                .filter(|commit| commit.replicas.contains(target))
                .collect();
            attempts.extend(
                self.resolve_replica(table, target, &sent_to_replica)
                    .await?,
            );
        }
        // If the name belongs to another table by now, the lack of an intent here does not prove
        // that no commit was sent.
        let is_replaced =
            |named: &CommitTable| named.uuid.is_some() && named.uuid != table.identity.uuid;
        for attempt in attempts
            .iter_mut()
            .filter(|attempt| attempt.has_no_intent())
        {
            let commit = commits.iter().find(|commit| commit.id == attempt.update.id);
            if commit.is_some_and(|commit| {
                !commit.tables.is_empty() && commit.tables.iter().all(is_replaced)
            }) {
                *attempt = self.unprovable(&attempt.update.id);
            }
        }
        Ok(attempts)
    }

    /// Resolves `commits` in one table, and any other unsettled commit that is recorded there.
    async fn resolve_at(
        &self,
        table: &TableHandle,
        identity: &TableIdentity,
        commits: &[&UnsettledCommit],
    ) -> Result<Vec<LastAttempt>, Error> {
        let asked: Vec<String> = commits.iter().map(|commit| commit.id.clone()).collect();
        // The source of a copy may allow no writes at all. None of our commits is unsettled there
        // in that case, so it must not stop us from resolving those in its replicas.
        if !asked.is_empty() || self.unsettled().is_empty() {
            let state = StateLocation::of(&table.connection, identity);
            guards::check_allowed(&table.connection, state.root()).await?;
        }
        self.access
            .resolve_commits(table, identity, &asked, self.abandon)
            .await
    }

    /// Resolves the `commits` that were sent to one replica of `table`. If that fails, they can
    /// still be abandoned.
    async fn resolve_replica(
        &self,
        table: &OpenTable,
        spec: &ReplicaTarget,
        commits: &[&UnsettledCommit],
    ) -> Result<Vec<LastAttempt>, Error> {
        let source = table.loaded.as_ref().map_err(Error::clone)?;
        let resolved = async {
            let connection = match &spec.target_catalog_ref {
                Some(reference) => self.access.catalog(Some(reference))?,
                None => &table.source.connection,
            };
            match Target::of(&table.source, source, spec, connection) {
                Ok(target) => {
                    self.resolve_at(&target.handle, &target.identity, commits)
                        .await
                }
                // The copy was refused for the same reason, before it could send anything.
                Err(_) => Ok(attempts_in_state(CommitState::Failed, commits)),
            }
        };
        match resolved.await {
            Err(_) if self.abandons_all(commits) => {
                Ok(attempts_in_state(CommitState::Abandoned, commits))
            }
            resolved => resolved,
        }
    }

    fn abandons_all(&self, commits: &[&UnsettledCommit]) -> bool {
        commits
            .iter()
            .all(|commit| self.abandon.contains(&commit.id))
    }

    /// Returns the state of a commit whose table is gone, so that its outcome cannot be proved.
    fn unprovable(&self, id: &str) -> LastAttempt {
        let state = if self.abandon.iter().any(|abandoned| abandoned == id) {
            CommitState::Abandoned
        } else {
            CommitState::Unprovable
        };
        LastAttempt::without_intent(id, state)
    }
}

/// Gives each of `commits` this state, without looking for its intent.
fn attempts_in_state(state: CommitState, commits: &[&UnsettledCommit]) -> Vec<LastAttempt> {
    commits
        .iter()
        .map(|commit| LastAttempt::without_intent(&commit.id, state))
        .collect()
}

/// Appends those of `items` that `distinct` does not contain yet.
fn add_distinct<'a, T: PartialEq>(distinct: &mut Vec<&'a T>, items: &'a [T]) {
    for item in items {
        if !distinct.contains(&item) {
            distinct.push(item);
        }
    }
}
