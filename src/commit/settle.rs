//! Settles the commits whose outcome an earlier run could not establish.

use super::Committer;
use super::intent::{Intent, IntentStore, SendDecision};
use super::protocol::{CommitProtocol, Resend};
use crate::api::commit::{CommitState, CommitUpdate};
use crate::catalog::request::CatalogResponse;
use crate::common::{Error, ErrorKind, safeguard};
use crate::table::TableIdentity;

/// A run's last attempt on one table, as [`Committer::resolve`] leaves it.
///
/// A run may have committed to several tables. The caller needs `sequence` to choose the attempt
/// whose state stands for the whole run.
pub struct LastAttempt {
    pub update: CommitUpdate,
    /// The attempt's [`Intent::sequence`].
    pub sequence: u32,
    /// Whether only the table's next write can settle the commit. That is so if its request is not
    /// safe to send again, or was refused when it was sent again.
    awaits_next_write: bool,
}

impl LastAttempt {
    /// Stands in for an attempt whose intent cannot be looked for.
    pub fn without_intent(id: &str, state: CommitState) -> Self {
        Self {
            update: CommitUpdate {
                id: id.to_owned(),
                state,
            },
            sequence: 0,
            awaits_next_write: false,
        }
    }

    /// Returns true if the commit counts as failed only because its run has no intent in the table.
    pub fn has_no_intent(&self) -> bool {
        self.update.state == CommitState::Failed && self.sequence == 0
    }
}

/// Where the effort to send a request again has left its commit.
enum AfterResend {
    InState(CommitState),
    /// The commit is still open, and sending its request once more would not change that.
    OpenUntilNextWrite,
}

fn still_open(update: &CommitUpdate) -> Error {
    Error::new(ErrorKind::CommitStateUnknown, update.to_condition().message)
}

impl Committer<'_> {
    /// Settles the commits that earlier runs left open on a replica, before this run writes to it.
    ///
    /// Fails if one stays open, unless only the next write can settle it. Nobody else writes to a
    /// replica, so this run must go on and make that write.
    pub async fn settle_replica_commits(&self, table: &TableIdentity) -> Result<(), Error> {
        for attempt in self.resolve(table, &[], &[]).await? {
            self.ledger.record_foreign_commit(&attempt.update);
            if self.ledger.is_open_foreign_commit(&attempt.update) && !attempt.awaits_next_write {
                return Err(still_open(&attempt.update));
            }
        }
        let store = IntentStore::of(&self.table.connection, table);
        self.ledger.record_check(store.state.root());
        Ok(())
    }

    /// Fails if another run's commit to the table can still land.
    ///
    /// Tasks call this before they delete files, because such a commit could reference files that
    /// look unused. It sends no request, but stores each state that history has decided.
    pub async fn check_no_commit_can_land(&self, table: &TableIdentity) -> Result<(), Error> {
        let store = IntentStore::of(&self.table.connection, table);
        for mut intent in self.unsettled_intents(&store).await? {
            let state = self.current_state(&intent).await?;
            self.store_state(&store, &mut intent, state).await;
            let update = intent.update();
            self.ledger.record_foreign_commit(&update);
            if self.ledger.is_open_foreign_commit(&update) {
                return Err(still_open(&update));
            }
        }
        self.ledger.record_check(store.state.root());
        Ok(())
    }

    /// Settles every commit to the table that can be settled, and returns each run's last attempt.
    ///
    /// The request of an open commit is sent again where that is safe. `lost_runs` are the ids of
    /// runs that may have died without reporting, and which are fenced off. The commits in
    /// `abandon` are abandoned if they are still unsettled.
    pub async fn resolve(
        &self,
        table: &TableIdentity,
        lost_runs: &[String],
        abandon: &[String],
    ) -> Result<Vec<LastAttempt>, Error> {
        let store = IntentStore::of(&self.table.connection, table);
        let mut intents = self.unsettled_intents(&store).await?;
        for id in abandon.iter().filter(|id| !lost_runs.contains(id)) {
            intents.extend(store.read_last(id).await?);
        }
        for id in lost_runs {
            intents.push(self.fence_and_read_last_intent(&store, id).await?);
        }
        intents.sort_by(|a, b| (&a.id, a.attempt).cmp(&(&b.id, b.attempt)));
        intents.dedup_by(|a, b| a.id == b.id && a.attempt == b.attempt);

        let mut last_attempts: Vec<LastAttempt> = Vec::new();
        for mut intent in intents {
            let mut state = self.current_state(&intent).await?;
            let mut awaits_next_write = false;
            if !state.is_settled() && abandon.contains(&intent.id) {
                state = CommitState::Abandoned;
            } else if state == CommitState::Open && !self.dry_run {
                match self.send_again(&store, &intent).await? {
                    AfterResend::InState(new_state) => state = new_state,
                    AfterResend::OpenUntilNextWrite => awaits_next_write = true,
                }
            }
            self.store_state(&store, &mut intent, state).await;

            // A lost run could not be fenced off while this attempt was unsettled. It may be alive,
            // and may have made another attempt in the meantime.
            let needs_fence =
                state.is_settled() && !intent.is_fence() && lost_runs.contains(&intent.id);
            if needs_fence && !self.dry_run {
                let last = self.fence_and_read_last_intent(&store, &intent.id).await?;
                // If the state could not be stored, the run is still not fenced off. Its commit
                // then stays unsettled, because it may yet make another attempt.
                if last.attempt > intent.attempt || !last.state.is_settled() {
                    intent = last;
                }
            }
            last_attempts.retain(|earlier| earlier.update.id != intent.id);
            last_attempts.push(LastAttempt {
                update: intent.update(),
                sequence: intent.sequence,
                awaits_next_write,
            });
        }
        Ok(last_attempts)
    }

    /// Returns the flagged intents, apart from unprovable ones that a later attempt supersedes.
    ///
    /// A run makes another attempt only once it knows how the previous one ended. If it failed to
    /// store that knowledge, and the table's history has since lost it, the earlier intent is
    /// abandoned. The later attempt then stands for the run.
    async fn unsettled_intents(&self, store: &IntentStore<'_>) -> Result<Vec<Intent>, Error> {
        let flagged = store.read_flagged().await?;
        if !self.dry_run {
            for flag in &flagged.obsolete_flags {
                // If this fails, the next run tries again.
                _ = self.table.connection.stores().delete_own_file(flag).await;
            }
        }
        let mut unsettled = Vec::new();
        for mut intent in flagged.intents {
            let is_superseded = intent.state == CommitState::Unprovable
                && store
                    .read_last(&intent.id)
                    .await?
                    .is_some_and(|last| last.attempt > intent.attempt);
            if is_superseded {
                self.store_state(store, &mut intent, CommitState::Abandoned)
                    .await;
            } else {
                unsettled.push(intent);
            }
        }
        Ok(unsettled)
    }

    /// Returns the protocol of the intent's request, if that request was made for this table's
    /// entry in this kind of catalog.
    ///
    /// Any other request cannot be inspected or sent from here, so its intent keeps its state.
    fn usable_protocol<'i>(&self, intent: &'i Intent) -> Option<&'i dyn CommitProtocol> {
        let protocol = intent.request.as_ref()?.protocol();
        protocol.was_made_for(self.table).then_some(protocol)
    }

    /// Returns the stored state, or for an open intent the state that the table shows.
    async fn current_state(&self, intent: &Intent) -> Result<CommitState, Error> {
        match self.usable_protocol(intent) {
            Some(protocol) if intent.state == CommitState::Open => {
                let context = intent.request_context(self.table);
                Ok(protocol.inspect(&context).await?.state)
            }
            _ => Ok(intent.state),
        }
    }

    /// Returns the last intent of a run that may have died, and prevents it from making another.
    ///
    /// The run may still be alive on a node that is cut off. So a fence is stored under its next
    /// attempt number, and is returned. Only then does the lack of an intent prove that the run has
    /// sent nothing and never will. If the run takes that number first, its new intent is examined.
    ///
    /// An unsettled intent is returned without a fence, because a fence must record its outcome.
    async fn fence_and_read_last_intent(
        &self,
        store: &IntentStore<'_>,
        id: &str,
    ) -> Result<Intent, Error> {
        loop {
            let fence = match store.read_last(id).await? {
                Some(last) if last.is_fence() || !last.state.is_settled() => return Ok(last),
                last => Intent::fence_after(id, last.as_ref()),
            };
            if self.dry_run
                || safeguard!("a lost worker is fenced", store.create(&fence).await?, true)
            {
                return Ok(fence);
            }
        }
    }

    /// Sends the request of an open commit again if that is safe, and then inspects the table.
    ///
    /// The request is the same conditional one, so at most one of its copies lands. A REST update
    /// that adds no snapshot can land twice, but is sent again only while that is harmless.
    async fn send_again(
        &self,
        store: &IntentStore<'_>,
        intent: &Intent,
    ) -> Result<AfterResend, Error> {
        let Some(protocol) = self.usable_protocol(intent) else {
            return Ok(AfterResend::InState(CommitState::Open));
        };
        if safeguard!(
            "a withdrawn commit is not sent again",
            !store
                .record_decision(intent, SendDecision::SentAgain)
                .await?,
            false
        ) {
            return Ok(AfterResend::InState(CommitState::Failed));
        }
        let id = &intent.id;
        let context = intent.request_context(self.table);
        let mut is_worth_repeating = false;
        let stores = self.table.connection.stores();
        let resend = match &intent.snapshot {
            Some(snapshot) if !snapshot.has_all_files(stores).await? => Resend::Unsafe,
            _ => protocol.send_again(&context).await?,
        };
        match resend {
            Resend::Sent(response) => {
                is_worth_repeating = matches!(
                    response,
                    CatalogResponse::Inconclusive(_) | CatalogResponse::NotSent(_)
                );
                let message = format!("The commit {id} was sent again, with this result.");
                let report = Error::new(ErrorKind::CommitStateUnknown, message)
                    .with_source(response.into_explanation());
                tracing::info!("{}", self.table.connection.to_failure(&report).message);
            }
            Resend::Unsafe => {
                let remedy = protocol.remedy_if_not_resent();
                tracing::warn!("The commit {id} is not safe to send again. {remedy}");
            }
        }
        // The response to this copy says nothing about the first one, so only the table can tell.
        let state = protocol.inspect(&context).await?.state;
        if state == CommitState::Open && !is_worth_repeating {
            return Ok(AfterResend::OpenUntilNextWrite);
        }
        Ok(AfterResend::InState(state))
    }
}
