//! One attempt to commit: it stores the intent, sends the request, and establishes the outcome.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Committer;
use super::destination::{check_conditional_writes, check_writers_are_conditional};
use super::iceberg::Proposal;
use super::intent::{Intent, IntentStore};
use super::protocol::{AddedSnapshot, DeltaCommit, Evidence, NewRequest, Request, ResendRule};
use super::status::retry_status_check;
use crate::api::commit::{CommitState, CommitUpdate};
use crate::catalog::request::{CatalogResponse, Explanation};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, safeguard};
use crate::table::TableIdentity;

/// The content of one commit.
pub enum Commit<'a> {
    Iceberg {
        proposal: Proposal<'a>,
        /// When a later run may send the request again, if it is a REST update.
        resend_rule: ResendRule,
    },
    Delta(DeltaCommit<'a>),
}

impl<'a> Commit<'a> {
    /// Returns the properties whose `commit.*` entries govern retries and status checks.
    pub(super) fn table_properties(&self) -> &'a BTreeMap<String, String> {
        match self {
            Self::Iceberg { proposal, .. } => &proposal.subject().metadata.properties,
            Self::Delta(commit) => commit.properties,
        }
    }

    /// Returns the file of the version that the commit is planned on.
    pub(super) fn base_file(&self) -> Option<String> {
        match self {
            Self::Iceberg { proposal, .. } => proposal.base().map(|base| base.pointer.clone()),
            Self::Delta(commit) => commit.base_file(),
        }
    }
}

/// Whether other writers are known to be committing to the table.
#[derive(Clone, Copy, PartialEq)]
pub enum Contention {
    Unknown,
    /// Attempts have lost to at least two commits of other writers.
    Busy,
}

/// How an attempt to commit ended.
#[must_use]
pub enum CommitOutcome {
    /// The commit landed.
    Committed,
    /// The commit did not land and never will, because another writer committed first. It may
    /// succeed if it is planned again.
    Conflict(Explanation),
    /// The commit did not land and never will, and planning it again would not help.
    Rejected(Error),
    /// The commit may have landed, or may still land. The caller must neither repeat it nor delete
    /// any file on account of it.
    Unknown(Error),
}

impl Committer<'_> {
    /// Attempts a commit once. Use a [`RetryLoop`](super::RetryLoop) if it can be planned again.
    ///
    /// An `Err` means that the request could not be built or its intent could not be stored. This
    /// run has then sent nothing.
    pub async fn attempt(
        &self,
        commit: Commit<'_>,
        contention: Contention,
    ) -> Result<CommitOutcome, Error> {
        if !self.may_commit {
            return Err(Error::new(
                ErrorKind::WorkerFailed,
                "The task prepared a commit that its declared effects do not allow.",
            ));
        }
        let properties = commit.table_properties();
        let base = commit.base_file();
        let directory = match &commit {
            Commit::Iceberg { .. } if self.table.catalog_entry().is_some() => None,
            Commit::Iceberg { proposal, .. } => Some(proposal.subject().location.clone()),
            Commit::Delta(commit) => Some(commit.table.location.clone()),
        };
        let (store, mut intent, mut request) = match commit {
            Commit::Iceberg {
                proposal,
                resend_rule,
            } => {
                let (store, mut intent) =
                    self.begin_attempt(&proposal.subject().identity()).await?;
                intent.table_uuid = proposal.lasting_uuid().cloned();
                intent.snapshot = proposal.new_snapshot().map(AddedSnapshot::of);
                let staged = store.state.staged_file(&intent.id, intent.attempt);
                let marker = intent.marker();
                let request =
                    proposal.build_request(self.table, resend_rule, &marker, &staged, self.stop);
                (store, intent, self.unless_stopped(request).await?)
            }
            Commit::Delta(commit) => {
                check_writers_are_conditional(self.table, &commit.table.location)?;
                let (store, mut intent) = self.begin_attempt(commit.table).await?;
                // A replica's id changes when it receives a commit that replaced the source.
                if !self.table.is_replica {
                    intent.table_uuid = commit.table.uuid.clone();
                }
                let request = commit.build_request(
                    self.table.connection.stores(),
                    store.state.staged_file(&intent.id, intent.attempt),
                    store.state.staged_checkpoint(&intent.id, intent.attempt),
                    self.stop,
                )?;
                (store, intent, request)
            }
        };
        intent.base = base;
        // Each round trip before the request gives another writer time to commit first. So beside
        // a busy writer, the files are written together with the intent. A crash can then leave an
        // intent that cannot be sent again, which that writer's next commit settles.
        let is_urgent = contention == Contention::Busy && !self.table.is_replica;
        let mut files = Vec::new();
        if !is_urgent {
            files = std::mem::take(&mut request.files);
        }
        let prepare = async {
            let stores = self.table.connection.stores();
            check_conditional_writes(stores, &store.state, directory.as_ref()).await?;
            self.write_files(files).await
        };
        self.unless_stopped(prepare).await?;
        self.store_intent_and_send(&store, intent, request, is_urgent, properties)
            .await
    }

    async fn write_files(&self, files: Vec<(Location, Bytes)>) -> Result<(), Error> {
        for (file, content) in files {
            self.table
                .connection
                .stores()
                .write(&file, &content)
                .await?;
        }
        Ok(())
    }

    /// Numbers the next attempt on `table`, and returns its intent and the store for that.
    ///
    /// A run normally looks for earlier commits before it plans. If it has not, that is done here,
    /// so that no task can commit while an earlier commit can still land.
    async fn begin_attempt(
        &self,
        table: &TableIdentity,
    ) -> Result<(IntentStore<'_>, Intent), Error> {
        let store = IntentStore::of(&self.table.connection, table);
        if !self.ledger.has_checked(store.state.root()) {
            self.check_no_commit_can_land(table).await?;
        }
        let number = self.ledger.next_attempt(store.state.root());
        let mut intent = Intent::new(&self.ledger.id, number.on_table);
        intent.sequence = number.in_run;
        Ok((store, intent))
    }

    /// Stores the intent, and only then sends its request.
    ///
    /// Everything else relies on this order: a run that has stored no intent has sent nothing. The
    /// intent is created with put-if-absent, so another run can block this one by storing a fence
    /// under the same attempt number.
    async fn store_intent_and_send(
        &self,
        store: &IntentStore<'_>,
        mut intent: Intent,
        new_request: NewRequest<'_>,
        is_urgent: bool,
        properties: &BTreeMap<String, String>,
    ) -> Result<CommitOutcome, Error> {
        let NewRequest {
            request,
            files,
            send,
        } = new_request;
        intent.request = Some(request.clone());
        // The commit counts as open from here on. Even a write that fails may store the intent, and
        // `resolveCommits` sends the request of any intent that it finds.
        self.ledger.record(&intent.id, CommitState::Open);
        let stored = if is_urgent {
            let (stored, written) =
                futures::join!(store.create_quickly(&intent), self.write_files(files));
            stored.and_then(|is_stored| written.map(|()| is_stored))
        } else {
            store.create(&intent).await
        };
        let is_stored = match stored {
            Ok(is_stored) => is_stored,
            Err(error) => {
                self.withdraw_after_failed_write(store, &mut intent).await;
                return Err(error);
            }
        };
        if !is_stored {
            self.ledger.record(&intent.id, CommitState::Failed);
            let error = Error::new(
                ErrorKind::CommitFailed,
                "The operator marked this run as lost and blocked its commit.",
            );
            return Ok(CommitOutcome::Rejected(error.with_hint("Run again.")));
        }

        let response = send.await;
        let determine = || self.determine_state(store, &intent, &request, &response, properties);
        let state = safeguard!(
            "a conflict may be caused by our own commit",
            determine().await,
            match response {
                CatalogResponse::Conflict(_) => CommitState::Failed,
                _ => determine().await,
            }
        );
        self.store_state(store, &mut intent, state).await;
        let update = self.ledger.record(&intent.id, state);
        if state == CommitState::Failed
            && intent.snapshot.is_some()
            && request.protocol().can_become_valid_again()
            && may_be_under_way(store, &intent, &response).await
        {
            self.ledger.record_request_under_way();
        }
        let response = match response {
            CatalogResponse::Rejected(explanation)
                if state == CommitState::Failed && self.is_stale(&intent, &request).await =>
            {
                CatalogResponse::Conflict(explanation)
            }
            other => other,
        };
        Ok(self.outcome(&update, response))
    }

    async fn is_stale(&self, intent: &Intent, request: &Request) -> bool {
        let context = intent.request_context(self.table);
        let check = request.protocol().is_stale(&context);
        self.stop.run_until_cancelled(check).await.unwrap_or(false)
    }

    /// Tries to make sure that nobody sends the request of an intent whose write has failed.
    ///
    /// The commit stays open in the ledger unless that succeeds, or the run turns out to have no
    /// stored intent on this table.
    async fn withdraw_after_failed_write(&self, store: &IntentStore<'_>, intent: &mut Intent) {
        let is_withdrawn = store.try_to_withdraw(intent).await;
        if is_withdrawn {
            // The stored record may be a fence instead, which must not be overwritten.
            let stored = store.read(&intent.id, intent.attempt).await;
            if stored.is_ok_and(|stored| stored == *intent) {
                self.store_state(store, intent, CommitState::Failed).await;
            }
        }
        if is_withdrawn || matches!(store.read_last(&intent.id).await, Ok(None)) {
            self.ledger.record(&intent.id, CommitState::Failed);
        }
    }

    /// Determines the state of a commit from the catalog's response and from the table.
    ///
    /// Only an acceptance is believed as it is. After any other response the request may have
    /// landed anyway, because the response may be lost, or may belong to a second copy that a proxy
    /// sent. So the table is inspected. The commit has failed in only two cases:
    ///
    /// - The table proves that the request has not landed, and that it no longer can.
    /// - The request could still land, but no copy of it is under way, and this run has withdrawn
    ///   it. The withdrawal is needed because any run that finds the intent could send it again.
    async fn determine_state(
        &self,
        store: &IntentStore<'_>,
        intent: &Intent,
        request: &Request,
        response: &CatalogResponse,
        properties: &BTreeMap<String, String>,
    ) -> CommitState {
        use CatalogResponse::{Accepted, Conflict, NotSent, Rejected, StaleBase};
        if safeguard!(
            "a missing response is not a success",
            matches!(response, Accepted),
            matches!(response, Accepted | CatalogResponse::Inconclusive(_))
        ) {
            return CommitState::Succeeded;
        }
        if matches!(response, NotSent(_) | StaleBase) && store.try_to_withdraw(intent).await {
            return CommitState::Failed;
        }
        let Some(evidence) = self.inspect_with_retries(intent, request, properties).await else {
            return CommitState::Open;
        };
        let catalog_is_done = match response {
            Conflict(_) | Rejected(_) => true,
            _ => safeguard!("a missing response is not a failure", false, true),
        };
        let has_not_landed_yet = evidence.state == CommitState::Open && !evidence.has_gap;
        if catalog_is_done && has_not_landed_yet && store.try_to_withdraw(intent).await {
            return CommitState::Failed;
        }
        evidence.state
    }

    /// Returns `None` if the table cannot be inspected, or if the run is stopped first.
    async fn inspect_with_retries(
        &self,
        intent: &Intent,
        request: &Request,
        properties: &BTreeMap<String, String>,
    ) -> Option<Evidence> {
        let protocol = request.protocol();
        let context = intent.request_context(self.table);
        let inspect = || async {
            let evidence = protocol.inspect(&context).await;
            evidence.map_err(|error| self.table.connection.to_failure(&error))
        };
        let table_name = self.table.name();
        let commit_name = protocol.new_file().unwrap_or(&context.marker);
        let check = retry_status_check(&table_name, commit_name, properties, inspect);
        self.stop.run_until_cancelled(check).await.flatten()
    }

    fn outcome(&self, update: &CommitUpdate, response: CatalogResponse) -> CommitOutcome {
        use CatalogResponse::{NotSent, Rejected, StaleBase};
        match (update.state, response) {
            (CommitState::Succeeded, _) => CommitOutcome::Committed,
            (CommitState::Failed, NotSent(_) | StaleBase) if self.stop.is_cancelled() => {
                CommitOutcome::Rejected(Error::new(
                    ErrorKind::Interrupted,
                    "The run was stopped before its commit was sent.",
                ))
            }
            (CommitState::Failed, NotSent(explanation)) => CommitOutcome::Rejected(
                Error::new(ErrorKind::CommitFailed, "The commit was not sent.")
                    .with_source(explanation)
                    .with_hint("Fix that, and run again."),
            ),
            (CommitState::Failed, Rejected(explanation)) => CommitOutcome::Rejected(
                Error::new(ErrorKind::CommitFailed, "The commit was rejected.")
                    .with_source(explanation),
            ),
            (CommitState::Failed, response) => CommitOutcome::Conflict(response.into_explanation()),
            (CommitState::Open | CommitState::Unprovable | CommitState::Abandoned, response) => {
                let message = "The result of its request does not show whether it landed.";
                CommitOutcome::Unknown(
                    Error::new(ErrorKind::CommitStateUnknown, message)
                        .with_context(update.to_condition().message)
                        .with_source(response.into_explanation()),
                )
            }
        }
    }
}

/// Returns true if the catalog may not have dealt with every copy of the intent's request. That is
/// so if the response to ours was lost, or if another run has decided to send one.
async fn may_be_under_way(
    store: &IntentStore<'_>,
    intent: &Intent,
    response: &CatalogResponse,
) -> bool {
    matches!(response, CatalogResponse::Inconclusive(_)) || !store.try_to_withdraw(intent).await
}
