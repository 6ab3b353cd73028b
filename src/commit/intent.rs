//! Intents, which record each attempt to commit before its request is sent.
//!
//! Later releases read what this one stores, so the stored form may only gain optional fields.
//! `docs/reference/state-location.md` describes it.

use serde::{Deserialize, Serialize};

use super::protocol::{AddedSnapshot, Request, RequestContext};
use crate::api::commit::{CommitState, CommitUpdate};
use crate::api::names::is_commit_id;
use crate::catalog::{Connection, TableHandle};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::state::StateLocation;
use crate::state::commits::{attempt_of_intent, parse_unsettled_flag};
use crate::storage::Stores;
use crate::storage::record::{self, RecordFormat};
use crate::table::TableIdentity;

/// The record of one attempt to commit.
///
/// An intent without a request is a fence. It occupies the next attempt number of a run that was
/// marked as lost, so that this run cannot store another intent, and therefore cannot commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    /// The commit id, which all attempts of a run share.
    pub id: String,
    /// The number of the attempt among the run's attempts on this table, starting at 1. A run makes
    /// another attempt only once it knows how the previous one ended.
    pub attempt: u32,
    /// The number of the attempt among the run's attempts on any table, starting at 1. It is 0 in
    /// the fence of a run that sent nothing to this table.
    pub sequence: u32,
    /// The UUID that the table has whether or not the commit lands, if there is such a UUID.
    pub table_uuid: Option<String>,
    /// The file of the version that the commit was planned on. A commit that creates the table has
    /// none, and neither has a fence.
    #[serde(with = "none_as_empty_string")]
    pub base: Option<String>,
    pub request: Option<Request>,
    /// The snapshot that the commit adds, if Lakewarden has written one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<AddedSnapshot>,
    pub state: CommitState,
}

impl RecordFormat for Intent {
    const NAME: &str = "intent";
}

mod none_as_empty_string {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(
        text: &Option<String>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(text.as_deref().unwrap_or_default())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<String>, D::Error> {
        let text = String::deserialize(deserializer)?;
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}

impl Intent {
    pub(super) fn new(id: &str, attempt: u32) -> Self {
        Self {
            id: id.to_owned(),
            attempt,
            sequence: 0,
            table_uuid: None,
            base: None,
            request: None,
            snapshot: None,
            state: CommitState::Open,
        }
    }

    /// Builds the fence that follows `last`, the settled last intent of the run with this `id`.
    ///
    /// The fence repeats that intent's state, because it will be the run's last record. If the run
    /// has no intent, its commit has failed.
    pub(super) fn fence_after(id: &str, last: Option<&Self>) -> Self {
        match last {
            Some(last) => Self {
                state: last.state,
                sequence: last.sequence,
                ..Self::new(id, last.attempt.saturating_add(1))
            },
            None => Self {
                state: CommitState::Failed,
                ..Self::new(id, 1)
            },
        }
    }

    pub(super) fn is_fence(&self) -> bool {
        self.request.is_none()
    }

    /// Returns the text that identifies this attempt in a table's `lakewarden.commit-id` property.
    pub(super) fn marker(&self) -> String {
        format!("{}.{}", self.id, self.attempt)
    }

    pub(super) fn update(&self) -> CommitUpdate {
        CommitUpdate {
            id: self.id.clone(),
            state: self.state,
        }
    }

    pub(super) fn request_context<'a>(&'a self, table: &'a TableHandle) -> RequestContext<'a> {
        RequestContext {
            table,
            base: self.base.as_deref(),
            table_uuid: self.table_uuid.as_deref(),
            marker: self.marker(),
            snapshot: self.snapshot.as_ref(),
        }
    }
}

/// The stored decision on whether a request that has not landed may still be sent.
///
/// This is not the outcome of the commit. It settles a race between the run that wants to report
/// its commit as failed, and another run that wants to send the request again. It is stored with
/// put-if-absent, so only one of the two can proceed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "camelCase")]
pub enum SendDecision {
    /// The request's own run reports the commit as failed, so nobody may send the request.
    Withdrawn,
    /// Another run sends the request, so its own run may not report the commit as failed.
    SentAgain,
}

impl RecordFormat for SendDecision {
    const NAME: &str = "decision of an intent";
}

/// What the flags of a table's unsettled commits stand for.
#[derive(Default)]
pub struct Flagged {
    pub intents: Vec<Intent>,
    /// The flags of attempts that could not store their intent, and that nobody may send.
    pub obsolete_flags: Vec<Location>,
}

/// Reads and writes the intents of one table.
pub struct IntentStore<'a> {
    stores: &'a Stores,
    pub state: StateLocation,
}

impl<'a> IntentStore<'a> {
    pub fn of(connection: &'a Connection, table: &TableIdentity) -> Self {
        Self {
            stores: connection.stores(),
            state: StateLocation::of(connection, table),
        }
    }

    /// Does what [`Self::create`] does for an open intent, but writes its flag at the same time.
    /// That is allowed only after the run's first attempt, as [`Self::read_flagged`] expects.
    pub async fn create_quickly(&self, intent: &Intent) -> Result<bool, Error> {
        let file = self.state.intent(&intent.id, intent.attempt);
        let flag = self.state.unsettled_flag(&intent.id, intent.attempt);
        let (is_stored, flagged) = futures::join!(
            self.stores.write_if_absent(&file, record::encode(intent)?),
            self.stores.write(&flag, b"")
        );
        // If a fence has taken the number, the next run finds it settled and removes the flag.
        if !is_stored? {
            return Ok(false);
        }
        flagged.map(|()| true)
    }

    /// Stores a new intent, and flags it if it is unsettled.
    ///
    /// Returns false, and changes nothing, if another record already has its attempt number.
    pub async fn create(&self, intent: &Intent) -> Result<bool, Error> {
        let file = self.state.intent(&intent.id, intent.attempt);
        let is_stored = self
            .stores
            .write_if_absent(&file, record::encode(intent)?)
            .await?;
        if is_stored && !intent.state.is_settled() {
            let flag = self.state.unsettled_flag(&intent.id, intent.attempt);
            self.stores.write(&flag, b"").await?;
        }
        Ok(is_stored)
    }

    /// Stores the decision of the intent's request. Returns false if it already has the other
    /// decision.
    pub async fn record_decision(
        &self,
        intent: &Intent,
        decision: SendDecision,
    ) -> Result<bool, Error> {
        let file = self.state.intent_decision(&intent.id, intent.attempt);
        self.stores
            .write_if_absent(&file, record::encode(&decision)?)
            .await
    }

    /// Returns true if it is certain that no other run will send the intent's request.
    pub async fn try_to_withdraw(&self, intent: &Intent) -> bool {
        let is_withdrawn = self.record_decision(intent, SendDecision::Withdrawn).await;
        is_withdrawn.unwrap_or(false)
    }

    /// Stores the intent's new state. If it is settled, its flag and staged files are deleted.
    pub async fn update(&self, intent: &Intent) -> Result<(), Error> {
        let file = self.state.intent(&intent.id, intent.attempt);
        self.stores.write_record(&file, intent).await?;
        if !intent.state.is_settled() {
            return Ok(());
        }
        let flag = self.state.unsettled_flag(&intent.id, intent.attempt);
        self.stores.delete_own_file(&flag).await?;
        if let Some(request) = &intent.request {
            for staged in request.protocol().staged_files() {
                let staged = self.state.staged_file_named(staged);
                self.stores.delete_own_file(&staged).await?;
            }
        }
        Ok(())
    }

    pub async fn read(&self, id: &str, attempt: u32) -> Result<Intent, Error> {
        let file = self.state.intent(id, attempt);
        match record::decode::<Intent>(&self.stores.read(&file).await?) {
            Some(intent) if intent.id == id && intent.attempt == attempt => Ok(intent),
            _ => Err(Error::new(
                ErrorKind::ReadFailed,
                format!("The intent {file} is damaged, or was written by a newer Lakewarden."),
            )
            .with_hint(format!(
                "Upgrade Lakewarden. Or, once you are sure that its commit cannot land, remove it \
                 and {}.",
                self.state.unsettled_flag(id, attempt)
            ))),
        }
    }

    /// Reads every intent that is flagged as unsettled.
    ///
    /// The flag of a later attempt can precede its intent. Nothing has been sent in that case.
    pub async fn read_flagged(&self) -> Result<Flagged, Error> {
        let mut flagged = Flagged::default();
        for flag in self.stores.children(&self.state.unsettled_flags()).await? {
            if let Some((id, attempt)) = parse_unsettled_flag(&flag.key)
                && is_commit_id(id)
            {
                let file = self.state.intent(id, attempt);
                if attempt == 1 || self.stores.exists(&file).await? {
                    flagged.intents.push(self.read(id, attempt).await?);
                } else if self.is_withdrawn(id, attempt).await {
                    let flag = self.state.unsettled_flag(id, attempt);
                    flagged.obsolete_flags.push(flag);
                }
            }
        }
        Ok(flagged)
    }

    async fn is_withdrawn(&self, id: &str, attempt: u32) -> bool {
        let file = self.state.intent_decision(id, attempt);
        let decision = self.stores.read_record(&file).await;
        matches!(decision, Ok(Some(SendDecision::Withdrawn)))
    }

    /// Reads the intent or fence with the highest attempt number of the run with this `id`.
    pub async fn read_last(&self, id: &str) -> Result<Option<Intent>, Error> {
        let files = self.stores.children(&self.state.intents(id)).await?;
        let attempts = files.iter().filter_map(|file| attempt_of_intent(&file.key));
        match attempts.max() {
            Some(attempt) => self.read(id, attempt).await.map(Some),
            None => Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored_intent(base: &str, request: &str) -> String {
        format!(
            concat!(
                r#"{{"formatVersion":1,"id":"a","attempt":1,"sequence":2,"tableUuid":null,"#,
                r#""base":"{}","request":{},"state":"Open"}}"#
            ),
            base, request
        )
    }

    #[test]
    fn an_intent_keeps_the_snapshot_that_it_adds() {
        let stored = stored_intent(
            "b",
            r#"null,"snapshot":{"id":7,"manifestList":"/t/l.avro"}"#,
        );
        let intent: Intent = record::decode(stored.as_bytes()).unwrap();
        assert_eq!(intent.snapshot.as_ref().unwrap().id, 7);
        assert_eq!(record::encode(&intent).unwrap(), stored.as_bytes());
    }

    #[test]
    fn every_stored_request_is_written_back_byte_for_byte() {
        for request in [
            "null",
            r#"{"type":"swap","table":"db.t","file":"f"}"#,
            r#"{"type":"swap","table":"db.t","file":"f","lockedMs":5}"#,
            r#"{"type":"nextVersion","file":"f","staged":"s","sha256":"h","updatedMs":5}"#,
            r#"{"type":"update","table":"db.t","body":{"updates":[]},"premises":"h","madeMs":5}"#,
            r#"{"type":"register","table":"db.t","file":"f","madeMs":5}"#,
            concat!(
                r#"{"type":"deltaVersion","version":3,"#,
                r#""file":{"location":"f","staged":"s","sha256":"h"},"checkpoint":null}"#
            ),
        ] {
            for base in ["", "s3://b/t/metadata/v1.metadata.json"] {
                let stored = stored_intent(base, request);
                let intent: Intent = record::decode(stored.as_bytes()).unwrap();
                assert_eq!(intent.base.is_none(), base.is_empty());
                let written = String::from_utf8(record::encode(&intent).unwrap()).unwrap();
                assert_eq!(written, stored);
            }
        }
    }
}
