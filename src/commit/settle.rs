//! Settles commits that an earlier run left unknown.

use super::Committer;
use super::record::{Intent, Records};
use crate::api::commit::{CommitNews, CommitState};
use crate::api::{Failure, Reason};
use crate::catalog::LoadedTable;
use crate::catalog::request::{Request, premises};
use crate::iceberg::absolute;

impl Committer<'_> {
    /// Refuses while a commit of ours can still land. It settles, on the way, those that history has decided.
    pub async fn check_none_can_land(&self, table: &LoadedTable) -> Result<(), Failure> {
        let records = Records::of(&self.table.connection, table);
        for mut intent in records.unsettled().await? {
            let state = self.state_of(&intent).await?;
            self.record(&records, &mut intent, state).await;
            // Our own attempts have been noted as they ended.
            let is_own = intent.id == self.ledger.id;
            if !is_own && self.ledger.note(&intent.id, state).state == CommitState::Open {
                let news = CommitNews { id: intent.id, state };
                return Err(Reason::CommitStateUnknown.because(news.verdict().message));
            }
        }
        Ok(())
    }

    async fn state_of(&self, intent: &Intent) -> Result<CommitState, Failure> {
        match &intent.request {
            Some(request) if intent.state == CommitState::Open && self.table.can_judge(request) => {
                self.look(intent, request).await
            }
            _ => Ok(intent.state),
        }
    }

    /// Settles what can be settled, and returns where each commit stands.
    pub async fn resolve(&self, table: &LoadedTable, abandon: &[String]) -> Result<Vec<CommitNews>, Failure> {
        let records = Records::of(&self.table.connection, table);
        let mut intents = records.unsettled().await?;
        for id in abandon.iter().filter(|id| !self.ledger.asked.contains(id)) {
            let unknown_id =
                || Reason::InvalidSpec.because(format!("resolveCommits.abandon: this table has no commit {id}."));
            intents.push(records.last_of(id).await?.ok_or_else(unknown_id)?);
        }
        for id in &self.ledger.asked {
            intents.push(self.last_word_of(id, &records, table).await?);
        }
        intents.sort_by(|a, b| (&a.id, a.attempt).cmp(&(&b.id, b.attempt)));
        intents.dedup_by(|a, b| a.key() == b.key());

        let mut found: Vec<CommitNews> = Vec::new();
        for mut intent in intents {
            let mut state = self.state_of(&intent).await?;
            if !state.is_settled() && abandon.contains(&intent.id) {
                state = CommitState::Abandoned;
            } else if state == CommitState::Open && !self.dry_run {
                state = self.send_again(&intent).await?;
            }
            self.record(&records, &mut intent, state).await;
            if state.is_settled() && intent.request.is_some() && self.ledger.asked.contains(&intent.id) && !self.dry_run
            {
                let last = self.last_word_of(&intent.id, &records, table).await?;
                state = if last.attempt > intent.attempt { last.state } else { state };
            }
            found.retain(|earlier| earlier.id != intent.id);
            found.push(self.ledger.note(&intent.id, state));
        }
        Ok(found)
    }

    /// The last intent of a run that may have died without a word. It may be alive yet on a node that is cut off, so
    /// its next number is taken first: then "no intent" means that it has sent nothing and never will.
    async fn last_word_of(&self, id: &str, records: &Records<'_>, table: &LoadedTable) -> Result<Intent, Failure> {
        loop {
            let last = records.last_of(id).await?;
            if let Some(last) = last.clone().filter(|last| last.request.is_none() || !last.state.is_settled()) {
                return Ok(last);
            }
            let mut fence = Intent::new(id, last.as_ref().map_or(1, |last| last.attempt.saturating_add(1)), table);
            fence.state = last.map_or(CommitState::Failed, |last| last.state);
            if self.dry_run || records.create(&fence).await? {
                return Ok(fence);
            }
        }
    }

    /// The same conditional request, of which at most one lands, or under REST one that is harmless twice.
    async fn send_again(&self, intent: &Intent) -> Result<CommitState, Failure> {
        let Some(request) = intent.request.as_ref().filter(|request| self.table.can_judge(request)) else {
            return Ok(CommitState::Open);
        };
        let table = self.table.load().await?;
        self.table.commit_directory(&table)?;
        let is_safe = match request {
            // Another tool may have taken the new file for an orphan.
            Request::Swap { file, .. } => {
                let file = absolute(file, &table.metadata_location)?.to_location();
                self.table.connection.stores().read_if_present(&file).await?.is_some()
            }
            Request::NextVersion { .. } => true,
            Request::Update { premises: planned_on, .. } => premises(&table.metadata) == *planned_on,
        };
        if is_safe {
            let answer = self.table.send(&intent.base, request).await;
            tracing::info!(
                "Sent the commit {} again: {}",
                intent.id,
                self.table.connection.redact(&answer.to_string())
            );
        } else {
            tracing::warn!(
                "The commit {} is no longer safe to send again; the table's next write settles it.",
                intent.id
            );
        }
        // No answer to this copy says what became of the first.
        self.look(intent, request).await
    }
}
