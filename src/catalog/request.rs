//! The one conditional request that makes a commit, for each kind of catalog.

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Source, TableHandle, filesystem};
use crate::api::TableFormat;
use crate::common::digest;
use crate::iceberg::metadata::TableMetadata;

/// Part of a stored intent, so it may only grow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Request {
    /// Moves the catalog's pointer to `file`, if it is still at the base.
    Swap {
        table: String,
        file: String,
        /// When it was made, if only a lock guards it. Then it can land whatever has come since, and is never resent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        locked_ms: Option<i64>,
    },
    /// Creates `file`, the next version in Hadoop's layout, as a copy of `staged`, if it is absent.
    NextVersion {
        file: String,
        staged: String,
        sha256: String,
        updated_ms: i64,
    },
    /// A REST table update. `premises` is a digest of what it was planned from and cannot assert.
    Update {
        table: String,
        body: serde_json::Value,
        premises: String,
        #[serde(default)]
        made_ms: i64,
    },
    /// Gives the catalog an entry that points at `file`, if it has none of that name.
    Register {
        table: String,
        file: String,
        #[serde(default)]
        made_ms: i64,
    },
    /// Creates `file`, which makes this version of a Delta table, if it is absent. A replica that skips versions gets a
    /// `checkpoint` first.
    DeltaVersion {
        version: u64,
        file: Staged,
        checkpoint: Option<Staged>,
    },
}

/// A file that is to be created as a copy of `staged`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Staged {
    pub location: String,
    pub staged: String,
    pub sha256: String,
}

impl Request {
    /// The copies in the state location that it is sent from.
    pub fn staged_files(&self) -> Vec<&str> {
        match self {
            Self::NextVersion { staged, .. } => vec![staged],
            Self::DeltaVersion {
                file, checkpoint, ..
            } => checkpoint
                .iter()
                .chain([file])
                .map(|file| &*file.staged)
                .collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Swap,
    NextVersion,
    Update,
}

/// What came back. Something on the way may have sent the request twice, so only `Accepted` is believed as it is.
#[derive(Debug)]
pub enum Answer {
    Accepted,
    /// Its condition did not hold.
    Conflict(String),
    /// It was turned down for good.
    Rejected(String),
    /// It may have landed, or may yet.
    Unclear(String),
    /// It never left this process. A conflict is that the base was seen to be stale.
    Unsent {
        why: String,
        is_conflict: bool,
    },
}

impl Answer {
    pub(super) fn wrong_protocol() -> Self {
        Self::Rejected("the request was made for another kind of catalog".to_owned())
    }
}

/// A new tag or a longer retention passes every assertion that REST has, but makes sending again unsafe.
pub fn premises(metadata: &TableMetadata) -> String {
    let properties = metadata
        .properties
        .iter()
        .filter(|(key, _)| key.starts_with("history.") || key.starts_with("gc."));
    digest::sha256_of_parts(&[&serde_json::json!([
        metadata.refs(),
        properties.collect::<Vec<_>>()
    ])
    .to_string()])
}

impl TableHandle {
    pub(crate) fn protocol(&self) -> Protocol {
        match &self.source {
            Source::Catalog(_) => self.connection.0.catalog.protocol(),
            Source::Storage(_) => Protocol::NextVersion,
        }
    }

    /// Whether `request` was made for this entry of this kind of catalog. One table can be registered twice.
    pub(crate) fn can_judge(&self, request: &Request) -> bool {
        match request {
            Request::Swap { table, .. } => {
                self.protocol() == Protocol::Swap && *table == self.name()
            }
            Request::NextVersion { .. } => {
                self.protocol() == Protocol::NextVersion && self.format == TableFormat::Iceberg
            }
            Request::DeltaVersion { .. } => self.format == TableFormat::Delta,
            Request::Update { table, .. } => {
                self.protocol() == Protocol::Update && *table == self.name()
            }
            Request::Register { table, .. } => {
                self.protocol() != Protocol::NextVersion && *table == self.name()
            }
        }
    }

    /// Sends it once. `base` is the metadata location that it was made from.
    pub(crate) async fn send(&self, base: &str, request: &Request) -> Answer {
        let stores = self.connection.stores();
        match &self.source {
            Source::Catalog(identifier) => {
                self.connection
                    .0
                    .catalog
                    .send(identifier, base, request, stores)
                    .await
            }
            Source::Storage(_) => filesystem::create_version(request, stores).await,
        }
    }

    /// As `send`, but it gives up on `stop`.
    pub(crate) async fn send_until(
        &self,
        base: &str,
        request: &Request,
        stop: &CancellationToken,
    ) -> Answer {
        if let (
            Source::Catalog(table),
            Request::Swap {
                file,
                locked_ms: Some(_),
                ..
            },
        ) = (&self.source, request)
        {
            return self
                .connection
                .0
                .catalog
                .swap_under_lock(table, base, file, stop)
                .await;
        }
        let answer = stop.run_until_cancelled(self.send(base, request)).await;
        answer.unwrap_or_else(|| {
            Answer::Unclear("the run was stopped before the answer came".to_owned())
        })
    }

    /// Tidies up after a commit that is known to have landed. Readers do not depend on it.
    pub(crate) async fn landed(&self, request: &Request) {
        if let Request::NextVersion { file, .. } = request
            && let Err(failure) = filesystem::advance_hint(file, self.connection.stores()).await
        {
            tracing::warn!(
                "The version hint is stale. {}",
                self.connection.to_failure(&failure).message
            );
        }
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Accepted => formatter.write_str("it was accepted"),
            Self::Conflict(text)
            | Self::Rejected(text)
            | Self::Unclear(text)
            | Self::Unsent { why: text, .. } => formatter.write_str(text),
        }
    }
}
