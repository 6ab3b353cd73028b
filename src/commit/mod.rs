//! Commits to tables, and finds out what became of a commit whose response was lost.
//!
//! [`check_commit_status`] and [`check_commit_status_strict`] do the latter for commits that you
//! make with another library.

// A task describes its commit as an `Operation`, and gives that to a `RetryLoop`. Each attempt
// stores an intent, sends one conditional request, and then establishes a `CommitOutcome`. An
// attempt whose outcome stays unknown is settled by a later run, from its intent.
// `docs/concepts/commit-status.md` describes the guarantees.
//
// `CommitOutcome` is the only type that says how an attempt ended. These types have other jobs:
//
// - `CatalogResponse` is what the catalog replied, which may be misleading.
// - `Evidence` is what one look at the table shows.
// - `CommitState` is the stored state of an intent. `CommitUpdate` reports it to the operator.
// - `SendDecision` is the stored decision on whether a request may still be sent.
// - `CommitStatus` is the result of the public functions. It mirrors Iceberg's Java library.

mod attempt;
mod destination;
mod iceberg;
mod intent;
mod ledger;
mod operation;
mod protocol;
mod retention;
mod settle;
mod status;

use tokio_util::sync::CancellationToken;

pub(crate) use self::attempt::{Commit, CommitOutcome, Contention};
pub(crate) use self::destination::{check_writers_are_conditional, metadata_directory};
pub(crate) use self::iceberg::Proposal;
pub(crate) use self::intent::Intent;
use self::intent::IntentStore;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::operation::{AfterCommit, Operation, Prepared, RetryLoop};
pub(crate) use self::protocol::{DeltaCommit, NewFile, ResendRule};
pub(crate) use self::retention::remove_old_intents;
pub(crate) use self::settle::LastAttempt;
pub use self::status::{CommitStatus, check_commit_status, check_commit_status_strict};
use crate::api::commit::CommitState;
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind};

/// Makes and settles one run's commits to one table.
pub(crate) struct Committer<'a> {
    pub table: &'a TableHandle,
    pub ledger: &'a Ledger,
    pub stop: &'a CancellationToken,
    /// In a dry run, settling a commit sends and stores nothing. A dry run makes no new commit.
    pub dry_run: bool,
    /// If this is false, the committer only settles earlier commits, and refuses a new one.
    pub may_commit: bool,
}

impl Committer<'_> {
    /// Runs `work`, and drops it if the run is stopped. The work must not delete anything.
    pub async fn unless_stopped<T>(
        &self,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let result = self.stop.run_until_cancelled(work).await;
        // The message cannot say that nothing was deleted, because an earlier step may have.
        result.unwrap_or_else(|| {
            Err(Error::new(
                ErrorKind::Interrupted,
                "The run was stopped before this task had finished.",
            ))
        })
    }

    /// Sets the intent's state, and stores it.
    ///
    /// An error is only logged, because it does not change the commit's outcome. The stored intent
    /// then stays unsettled, and the next run determines its state again.
    async fn store_state(&self, store: &IntentStore<'_>, intent: &mut Intent, state: CommitState) {
        let has_changed = intent.state != state;
        intent.state = state;
        // A settled intent is stored even if it has not changed, so that its flag is removed.
        if self.dry_run || !(has_changed || state.is_settled()) {
            return;
        }
        if let Err(error) = store.update(intent).await {
            let context = format!("The state of the commit {} was not stored.", intent.id);
            let error = error.with_context(context);
            tracing::warn!("{}", self.table.connection.to_failure(&error).message);
        }
        if state == CommitState::Succeeded
            && let Some(request) = &intent.request
        {
            request.protocol().after_landing(self.table).await;
            if intent.id != self.ledger.id {
                let context = intent.request_context(self.table);
                request.protocol().release_lock(&context).await;
            }
        }
    }
}
