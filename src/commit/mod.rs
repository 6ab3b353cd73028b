//! The one way to commit: the intent first, one conditional request, and then the truth about it.

mod delta;
mod evidence;
mod ledger;
mod record;
mod retries;
mod settle;
mod status;

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use tokio_util::sync::CancellationToken;

pub(crate) use self::delta::{DeltaCommit, NewFile};
use self::evidence::Evidence;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::record::Intent;
use self::record::{Fate, Records};
pub(crate) use self::retries::Retries;
pub(crate) use self::settle::Finding;
pub use self::status::{CommitStatus, check_commit_status, check_commit_status_strict};
use crate::api::commit::CommitState;
use crate::catalog::request::{Answer, Request};
use crate::catalog::{Proposal, TableHandle, stored_location};
use crate::common::{Error, ErrorKind, safeguard};
use crate::iceberg::change::Change;
use crate::iceberg::table::IcebergTable;
use crate::table::TableIdentity;

pub(crate) struct Committer<'a> {
    pub table: &'a TableHandle,
    pub ledger: &'a Ledger,
    pub stop: &'a CancellationToken,
    /// Then it only looks: it sends and records nothing.
    pub dry_run: bool,
}

pub(crate) enum Attempt {
    Landed,
    /// Another commit came first, so planning again may work.
    Lost(String),
}

impl Committer<'_> {
    /// Commits what `plan` makes of the table's latest version, planning again after each true conflict.
    /// Returns the version that it was made on and the change, which is empty if there was nothing to do.
    pub async fn commit(
        &self,
        plan: impl Fn(&IcebergTable) -> Result<Change, Error> + Sync,
    ) -> Result<(IcebergTable, Change), Error> {
        let mut retries = Retries::default();
        loop {
            let base = self.unless_stopped(self.table.load_iceberg()).await?;
            let change = plan(&base)?;
            if change.is_empty() {
                return Ok((base, change));
            }
            match self
                .attempt(Proposal::Change {
                    base: &base,
                    change: &change,
                })
                .await?
            {
                Attempt::Landed => return Ok((base, change)),
                Attempt::Lost(answer) => {
                    retries
                        .wait(&answer, &base.metadata.properties, self.stop)
                        .await?
                }
            }
        }
    }

    /// For work that deletes nothing, and so can be dropped at any point. An earlier step may have deleted files.
    pub async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let done = self.stop.run_until_cancelled(work).await;
        done.unwrap_or_else(|| {
            Err(Error::new(
                ErrorKind::Interrupted,
                "The run was stopped before this task had finished.",
            ))
        })
    }

    pub async fn attempt(&self, proposal: Proposal<'_>) -> Result<Attempt, Error> {
        let (base, subject) = (proposal.base(), proposal.subject());
        let (records, mut intent) = self.begin(&subject.identity());
        intent.base = base.map(|base| base.pointer.clone()).unwrap_or_default();
        // Where it replaces another table, either UUID may be found afterwards.
        intent.table_uuid = subject.metadata.table_uuid.clone().filter(|uuid| {
            base.is_some_and(|base| base.metadata.table_uuid.as_ref() == Some(uuid))
        });
        let staged = records.state.staged_file(&intent.id, intent.attempt);
        let request = self
            .unless_stopped(self.table.prepare(proposal, &intent.key(), &staged))
            .await?;
        self.send_first(&records, intent, request, &subject.metadata.properties)
            .await
    }

    fn begin(&self, table: &TableIdentity) -> (Records<'_>, Intent) {
        let records = Records::of(&self.table.connection, table);
        let (attempt, sequence) = self.ledger.next_attempt(records.state.root());
        (
            records,
            Intent {
                sequence,
                ..Intent::new(&self.ledger.id, attempt)
            },
        )
    }

    /// `properties` are the table's.
    async fn send_first(
        &self,
        records: &Records<'_>,
        mut intent: Intent,
        request: Request,
        properties: &BTreeMap<String, String>,
    ) -> Result<Attempt, Error> {
        let attempt = intent.attempt;
        intent.request = Some(request.clone());
        // A failed write may still have stored the intent, and `resolveCommits` sends any that it finds.
        self.ledger.note(&intent.id, CommitState::Open);
        let answer = match records.create(&intent).await {
            Ok(true) => {
                self.table
                    .send_until(&intent.base, &request, self.stop)
                    .await
            }
            Ok(false) => {
                self.ledger.note(&intent.id, CommitState::Failed);
                return Err(Error::new(
                    ErrorKind::CommitFailed,
                    "The operator marked this run as lost and blocked its commit. Run again.",
                ));
            }
            Err(failure) => {
                let is_withdrawn = records
                    .decide(&intent, Fate::Withdrawn)
                    .await
                    .unwrap_or(false);
                // What is stored may be a fence instead.
                if is_withdrawn
                    && records
                        .read(&intent.id, attempt)
                        .await
                        .is_ok_and(|stored| stored == intent)
                {
                    self.record(records, &mut intent, CommitState::Failed).await;
                }
                if is_withdrawn || matches!(records.last_of(&intent.id).await, Ok(None)) {
                    self.ledger.note(&intent.id, CommitState::Failed);
                }
                return Err(failure);
            }
        };
        let state = safeguard!(
            "a conflict may be our own success",
            self.judge(&intent, &request, &answer, properties, records)
                .await,
            match answer {
                Answer::Conflict(_) => CommitState::Failed,
                _ =>
                    self.judge(&intent, &request, &answer, properties, records)
                        .await,
            }
        );
        self.record(records, &mut intent, state).await;

        let news = self.ledger.note(&intent.id, state);
        match (state, answer) {
            (CommitState::Succeeded, _) => Ok(Attempt::Landed),
            (CommitState::Failed, Answer::Unsent { .. }) if self.stop.is_cancelled() => {
                Err(Error::new(
                    ErrorKind::Interrupted,
                    "Stopped before the commit was sent.",
                ))
            }
            (
                CommitState::Failed,
                Answer::Unsent {
                    why,
                    is_conflict: false,
                },
            ) => Err(Error::new(
                ErrorKind::CommitFailed,
                format!("The commit was not sent: {why}. Fix that, and run again."),
            )),
            (CommitState::Failed, Answer::Rejected(why)) => Err(Error::new(
                ErrorKind::CommitFailed,
                format!("The commit was turned down: {why}."),
            )),
            (CommitState::Failed, answer) => Ok(Attempt::Lost(answer.to_string())),
            (_, answer) => Err(Error::new(
                ErrorKind::CommitStateUnknown,
                format!("{answer}. {}", news.verdict().message),
            )),
        }
    }

    async fn judge(
        &self,
        intent: &Intent,
        request: &Request,
        answer: &Answer,
        properties: &BTreeMap<String, String>,
        records: &Records<'_>,
    ) -> CommitState {
        if safeguard!(
            "no answer is not a success",
            matches!(answer, Answer::Accepted),
            matches!(answer, Answer::Accepted | Answer::Unclear(_))
        ) {
            return CommitState::Succeeded;
        }
        // Whoever finds the intent could send it, until it is withdrawn.
        let withdraw = async || {
            records
                .decide(intent, Fate::Withdrawn)
                .await
                .unwrap_or(false)
        };
        if matches!(answer, Answer::Unsent { .. }) && withdraw().await {
            return CommitState::Failed;
        }
        let seen = Mutex::new(None);
        let probe = || async {
            let Evidence { state, has_gap } = self
                .look(intent, request)
                .await
                .map_err(|failure| self.table.connection.to_failure(&failure))?;
            *seen.lock().unwrap_or_else(PoisonError::into_inner) = Some((state, has_gap));
            Ok::<_, Error>(state == CommitState::Succeeded)
        };
        let name = self.table.name();
        let new = match request {
            Request::Swap { file, .. }
            | Request::NextVersion { file, .. }
            | Request::Register { file, .. } => file.clone(),
            Request::DeltaVersion { file, .. } => file.location.clone(),
            Request::Update { .. } => intent.key(),
        };
        let check = async {
            match answer {
                // The catalog has dealt with the request, so it can no longer land.
                Answer::Conflict(_) | Answer::Rejected(_) => {
                    check_commit_status_strict(&name, &new, properties, probe).await
                }
                _ => safeguard!(
                    "no answer is not a failure",
                    check_commit_status(&name, &new, properties, probe).await,
                    check_commit_status_strict(&name, &new, properties, probe).await
                ),
            }
        };
        let status = self
            .stop
            .run_until_cancelled(check)
            .await
            .unwrap_or(CommitStatus::Unknown);
        match (
            status,
            seen.into_inner().unwrap_or_else(PoisonError::into_inner),
        ) {
            // Its condition still holds, and history shows that no copy of it has landed.
            (CommitStatus::Failure, Some((CommitState::Open, false))) if withdraw().await => {
                CommitState::Failed
            }
            (_, seen) => seen.map_or(CommitState::Open, |(state, _)| state),
        }
    }

    async fn look(&self, intent: &Intent, request: &Request) -> Result<Evidence, Error> {
        if let Request::DeltaVersion {
            version,
            file,
            checkpoint,
        } = request
        {
            return self
                .look_at_delta(intent, *version, file, checkpoint.is_some())
                .await
                .map(Evidence::from);
        }
        // An adopted directory cannot be loaded until its first version exists.
        if let Request::NextVersion { file, .. } = request
            && intent.base.is_empty()
            && self
                .table
                .load_iceberg()
                .await
                .is_err_and(|failure| failure.kind == ErrorKind::UnsupportedTable)
            && !self
                .table
                .connection
                .stores()
                .exists(&stored_location(file)?)
                .await?
        {
            return Ok(CommitState::Open.into());
        }
        let table = match self.table.is_replica {
            true => self.table.load_iceberg_if_present().await?,
            false => Some(self.table.load_iceberg().await?),
        };
        match table {
            Some(table) => {
                evidence::examine(intent, request, &table, self.table.connection.stores()).await
            }
            None if intent.base.is_empty() => Ok(CommitState::Open.into()),
            // The entry that it was meant for is gone.
            None => Ok(CommitState::Unprovable.into()),
        }
    }

    /// Trouble here changes no outcome: the intent stays unsettled, and the next run works it out again.
    async fn record(&self, records: &Records<'_>, intent: &mut Intent, state: CommitState) {
        let is_news = std::mem::replace(&mut intent.state, state) != state;
        if self.dry_run || !(is_news || state.is_settled()) {
            return;
        }
        if let Err(failure) = records.update(intent).await {
            tracing::warn!("{}", self.table.connection.to_failure(&failure).message);
        }
        if let (CommitState::Succeeded, Some(request)) = (state, &intent.request) {
            self.table.landed(request).await;
        }
    }
}
