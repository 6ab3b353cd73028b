//! Settles commits that an earlier run left unknown.

use super::Committer;
use super::evidence::LONGEST_FLIGHT_HOURS;
use super::record::{Fate, Intent, Records};
use crate::api::TableFormat;
use crate::api::commit::{CommitNews, CommitState};
use crate::catalog::request::{Answer, Request, premises};
use crate::catalog::stored_location;
use crate::common::{Error, ErrorKind, safeguard};
use crate::table::TableIdentity;

/// Where a run's last commit to one table stands.
pub struct Finding {
    pub news: CommitNews,
    /// Its place among the run's attempts on any table.
    pub sequence: u32,
    /// It is not safe to send again, or was turned down when it was, so only the table's next write can settle it.
    pub awaits_write: bool,
}

impl Finding {
    pub fn without_intent(id: &str, state: CommitState) -> Self {
        Self {
            news: CommitNews {
                id: id.to_owned(),
                state,
            },
            sequence: 0,
            awaits_write: false,
        }
    }

    /// Whether the commit counts as failed only because its run stored no intent in this table.
    pub fn has_no_intent(&self) -> bool {
        self.news.state == CommitState::Failed && self.sequence == 0
    }
}

impl Committer<'_> {
    /// For a replica, whose only writer we are: sends again what is open, and refuses if that leaves it so.
    pub async fn settle_all(&self, table: &TableIdentity) -> Result<(), Error> {
        for Finding {
            news, awaits_write, ..
        } in self.resolve(table, &[], &[]).await?
        {
            if self.ledger.overhear(&news) && !awaits_write {
                return Err(Error::new(
                    ErrorKind::CommitStateUnknown,
                    news.verdict().message,
                ));
            }
        }
        Ok(())
    }

    /// Refuses while a commit of ours can still land. It settles, on the way, those that history has decided.
    pub async fn check_none_can_land(&self, table: &TableIdentity) -> Result<(), Error> {
        let records = Records::of(&self.table.connection, table);
        for mut intent in self.unsettled(&records).await? {
            let state = self.state_of(&intent).await?;
            self.record(&records, &mut intent, state).await;
            let news = CommitNews {
                id: intent.id,
                state,
            };
            if self.ledger.overhear(&news) {
                return Err(Error::new(
                    ErrorKind::CommitStateUnknown,
                    news.verdict().message,
                ));
            }
        }
        Ok(())
    }

    /// A run goes on only once it knows how its attempt ended. If storing that failed, and history has lost it since,
    /// the later attempt speaks for the run.
    async fn unsettled(&self, records: &Records<'_>) -> Result<Vec<Intent>, Error> {
        let mut unsettled = Vec::new();
        for mut intent in records.unsettled().await? {
            let is_superseded = intent.state == CommitState::Unprovable
                && records
                    .last_of(&intent.id)
                    .await?
                    .is_some_and(|last| last.attempt > intent.attempt);
            match is_superseded {
                true => {
                    self.record(records, &mut intent, CommitState::Abandoned)
                        .await
                }
                false => unsettled.push(intent),
            }
        }
        Ok(unsettled)
    }

    async fn state_of(&self, intent: &Intent) -> Result<CommitState, Error> {
        match &intent.request {
            Some(request) if intent.state == CommitState::Open && self.table.can_judge(request) => {
                Ok(self.look(intent, request).await?.state)
            }
            _ => Ok(intent.state),
        }
    }

    /// Settles what can be settled, and returns where each commit stands. The runs in `asked` may have died silently.
    pub async fn resolve(
        &self,
        table: &TableIdentity,
        asked: &[String],
        abandon: &[String],
    ) -> Result<Vec<Finding>, Error> {
        let records = Records::of(&self.table.connection, table);
        let mut intents = self.unsettled(&records).await?;
        for id in abandon.iter().filter(|id| !asked.contains(id)) {
            intents.extend(records.last_of(id).await?);
        }
        for id in asked {
            intents.push(self.last_word_of(id, &records).await?);
        }
        intents.sort_by(|a, b| (&a.id, a.attempt).cmp(&(&b.id, b.attempt)));
        intents.dedup_by(|a, b| a.key() == b.key());

        let mut found: Vec<Finding> = Vec::new();
        for mut intent in intents {
            let (mut state, mut awaits_write) = (self.state_of(&intent).await?, false);
            if !state.is_settled() && abandon.contains(&intent.id) {
                state = CommitState::Abandoned;
            } else if state == CommitState::Open && !self.dry_run {
                let sent = self.send_again(&intent, &records).await?;
                (state, awaits_write) = (sent.unwrap_or(state), sent.is_none());
            }
            self.record(&records, &mut intent, state).await;
            if state.is_settled()
                && intent.request.is_some()
                && asked.contains(&intent.id)
                && !self.dry_run
            {
                let last = self.last_word_of(&intent.id, &records).await?;
                if last.attempt > intent.attempt {
                    (state, intent.sequence) = (last.state, last.sequence);
                }
            }
            found.retain(|earlier| earlier.news.id != intent.id);
            found.push(Finding {
                news: CommitNews {
                    id: intent.id,
                    state,
                },
                sequence: intent.sequence,
                awaits_write,
            });
        }
        Ok(found)
    }

    /// The last intent of a run that may have died without a word. It may be alive yet on a node that is cut off, so
    /// its next number is taken first: then "no intent" means that it has sent nothing and never will.
    async fn last_word_of(&self, id: &str, records: &Records<'_>) -> Result<Intent, Error> {
        loop {
            let last = records.last_of(id).await?;
            if let Some(last) = last
                .clone()
                .filter(|last| last.request.is_none() || !last.state.is_settled())
            {
                return Ok(last);
            }
            let mut fence = Intent::new(
                id,
                last.as_ref()
                    .map_or(1, |last| last.attempt.saturating_add(1)),
            );
            (fence.state, fence.sequence) =
                last.map_or((CommitState::Failed, 0), |last| (last.state, last.sequence));
            if self.dry_run
                || safeguard!(
                    "a silent worker is fenced off",
                    records.create(&fence).await?,
                    true
                )
            {
                return Ok(fence);
            }
        }
    }

    /// The same conditional request, of which at most one lands, or under REST one that is harmless twice.
    /// `None` if it stays open, and trying again would not help.
    async fn send_again(
        &self,
        intent: &Intent,
        records: &Records<'_>,
    ) -> Result<Option<CommitState>, Error> {
        let Some(request) = intent
            .request
            .as_ref()
            .filter(|request| self.table.can_judge(request))
        else {
            return Ok(Some(CommitState::Open));
        };
        if safeguard!(
            "a withdrawn commit is not sent again",
            !records.decide(intent, Fate::SentAgain).await?,
            false
        ) {
            return Ok(Some(CommitState::Failed));
        }
        let table = match self.table.format {
            TableFormat::Delta => self
                .table
                .check_writers_are_conditional(self.table.delta_directory()?)
                .map(|()| None)?,
            TableFormat::Iceberg if intent.base.is_empty() => None,
            TableFormat::Iceberg => Some(self.table.load_iceberg().await?),
        };
        table
            .as_ref()
            .map(|table| self.table.commit_directory(table))
            .transpose()?;
        let is_safe = match request {
            Request::Swap {
                locked_ms: Some(_), ..
            } => false,
            // Another tool may have taken the new file for an orphan.
            Request::Swap { file, .. } | Request::Register { file, .. } => self
                .table
                .connection
                .stores()
                .read_if_present(&stored_location(file)?)
                .await?
                .is_some(),
            Request::NextVersion { .. } | Request::DeltaVersion { .. } => true,
            Request::Update {
                premises: planned_on,
                ..
            } => table.is_some_and(|table| premises(&table.metadata) == *planned_on),
        };
        let mut is_worth_repeating = false;
        if is_safe {
            let answer = self.table.send(&intent.base, request).await;
            is_worth_repeating = matches!(
                answer,
                Answer::Unclear(_)
                    | Answer::Unsent {
                        is_conflict: false,
                        ..
                    }
            );
            tracing::info!(
                "Sent the commit {} again: {}",
                intent.id,
                self.table.connection.redact(&answer.to_string())
            );
        } else {
            let way_out = match request {
                Request::Swap {
                    locked_ms: Some(_), ..
                } => {
                    format!(
                        "it blocks deletion until it is {LONGEST_FLIGHT_HOURS} hours old, or abandoned"
                    )
                }
                _ => "the table's next write settles it".to_owned(),
            };
            tracing::warn!(
                "The commit {} is not safe to send again; {way_out}.",
                intent.id
            );
        }
        // No answer to this copy says what became of the first.
        let state = self.look(intent, request).await?.state;
        Ok((is_worth_repeating || state != CommitState::Open).then_some(state))
    }
}
