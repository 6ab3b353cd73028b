//! Intents in the state location. `docs/reference/state-location.md` describes the layout, which may only grow.

use serde::{Deserialize, Serialize};

use crate::api::commit::CommitState;
use crate::api::names::is_commit_id;
use crate::catalog::Connection;
use crate::catalog::request::Request;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::state::StateLocation;
use crate::state::commits::{attempt_of_intent, parse_unsettled_flag};
use crate::storage::record::{self, Format};
use crate::storage::{Put, Stores, write_failure};
use crate::table::TableIdentity;

/// One attempt to commit. A run's attempts on a table are numbered from 1, and only its last can be unsettled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub id: String,
    pub attempt: u32,
    /// Its place among all of the run's attempts, on any table. 0 in the fence of a run that sent nothing here.
    #[serde(default)]
    pub sequence: u32,
    pub table_uuid: Option<String>,
    /// Empty if the commit creates the table.
    pub base: String,
    /// Absent in a fence: a record that takes the next number of a run that fell silent, so that it can send no more.
    pub request: Option<Request>,
    pub state: CommitState,
}

impl Format for Intent {
    const NAME: &str = "intent";
}

impl Intent {
    pub fn new(id: &str, attempt: u32) -> Self {
        Self {
            id: id.to_owned(),
            attempt,
            sequence: 0,
            table_uuid: None,
            base: String::new(),
            request: None,
            state: CommitState::Open,
        }
    }

    pub fn key(&self) -> String {
        format!("{}.{}", self.id, self.attempt)
    }
}

/// What becomes of a request whose own run knows that it has not landed. Only the first of these to be stored counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "camelCase")]
pub enum Fate {
    /// Its run reports it as failed, so nobody may send it.
    Withdrawn,
    /// Another run sends it, so its own cannot say that it failed.
    SentAgain,
}

impl Format for Fate {
    const NAME: &str = "fate of an intent";
}

pub struct Records<'a> {
    stores: &'a Stores,
    pub state: StateLocation,
}

impl<'a> Records<'a> {
    pub fn of(connection: &'a Connection, table: &TableIdentity) -> Self {
        Self {
            stores: connection.stores(),
            state: StateLocation::of(connection, table),
        }
    }

    /// Put-if-absent. Says whether the record there is now this one.
    pub async fn create(&self, intent: &Intent) -> Result<bool, Error> {
        let is_ours = self
            .create_or_match(
                &self.state.intent(&intent.id, intent.attempt),
                record::encode(intent)?,
            )
            .await?;
        if is_ours && !intent.state.is_settled() {
            self.stores
                .write(&self.state.unsettled_flag(&intent.id, intent.attempt), b"")
                .await?;
        }
        Ok(is_ours)
    }

    /// Says whether this is now the request's fate.
    pub async fn decide(&self, intent: &Intent, fate: Fate) -> Result<bool, Error> {
        let file = self.state.intent_fate(&intent.id, intent.attempt);
        self.create_or_match(&file, record::encode(&fate)?).await
    }

    /// The store's client may have been retrying against its own first attempt.
    async fn create_or_match(&self, file: &Location, content: Vec<u8>) -> Result<bool, Error> {
        let created = self
            .stores
            .holding(file)
            .await?
            .put(file, content.clone().into(), Put::IfAbsent)
            .await;
        Ok(created.map_err(|error| write_failure(file, &error))?
            || self.stores.read(file).await? == content)
    }

    /// Stores the intent's new state. A settled one keeps its record, and loses its flag and its staged copy.
    pub async fn update(&self, intent: &Intent) -> Result<(), Error> {
        self.stores
            .write_record(&self.state.intent(&intent.id, intent.attempt), intent)
            .await?;
        if intent.state.is_settled() {
            self.stores
                .discard(&self.state.unsettled_flag(&intent.id, intent.attempt))
                .await?;
            for file in intent.request.iter().flat_map(Request::staged_files) {
                self.stores
                    .discard(&self.state.staged_file_named(file))
                    .await?;
            }
        }
        Ok(())
    }

    pub async fn read(&self, id: &str, attempt: u32) -> Result<Intent, Error> {
        let file = self.state.intent(id, attempt);
        let intent = record::decode::<Intent>(&self.stores.read(&file).await?);
        intent.filter(|intent| (intent.id.as_str(), intent.attempt) == (id, attempt)).ok_or_else(|| {
            Error::new(ErrorKind::ReadFailed, format!(
                "The intent {file} is damaged, or from a newer Lakewarden. Upgrade; or, once sure that its commit \
                 cannot land, remove it and {}.",
                self.state.unsettled_flag(id, attempt)
            ))
        })
    }

    pub async fn unsettled(&self) -> Result<Vec<Intent>, Error> {
        let mut intents = Vec::new();
        for flag in self.stores.children(&self.state.unsettled_flags()).await? {
            let parts = parse_unsettled_flag(&flag.key);
            if let Some((id, attempt)) = parts.filter(|(id, _)| is_commit_id(id)) {
                intents.push(self.read(id, attempt).await?);
            }
        }
        Ok(intents)
    }

    pub async fn last_of(&self, id: &str) -> Result<Option<Intent>, Error> {
        let files = self.stores.children(&self.state.intents(id)).await?;
        match files
            .iter()
            .filter_map(|file| attempt_of_intent(&file.key))
            .max()
        {
            Some(attempt) => self.read(id, attempt).await.map(Some),
            None => Ok(None),
        }
    }
}
