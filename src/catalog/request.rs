//! The commit requests that each kind of catalog accepts, and the catalog's response to them.
//!
//! This module only sends. [`crate::commit`] builds the requests and decides what became of them.
//! No method here repeats a request, unless the catalog has said that it did not act on it.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::common::identifier::Identifier;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::storage::Stores;

/// The requests through which a catalog changes its entries.
#[derive(Clone, Copy)]
pub enum CommitApi<'a> {
    /// The client writes a metadata file, and the catalog points its entry at that file.
    Pointer {
        catalog: &'a dyn PointerCatalog,
        /// The catalog's table locks, if it has any.
        locks: Option<&'a dyn LockingCatalog>,
    },
    /// The client sends updates, and the catalog's server writes the metadata file.
    Update(&'a dyn UpdateCatalog),
}

/// The family of commit requests that a table takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// See [`CommitApi::Pointer`].
    Swap,
    /// The table has no catalog entry. A commit creates the file of the next version in storage.
    NextVersion,
    /// See [`CommitApi::Update`].
    Update,
}

/// A catalog whose entries point at metadata files: an SQL catalog, Glue or a Hive Metastore.
#[async_trait]
pub trait PointerCatalog: Send + Sync {
    /// Points the table's entry at `file`, on the condition that it still points at `base`.
    async fn swap(&self, table: &Identifier, base: &str, file: &str) -> CatalogResponse;

    /// Creates an entry that points at `file`, on the condition that the name is not taken.
    async fn register(&self, table: &Identifier, file: &str, stores: &Stores) -> CatalogResponse;
}

/// A catalog whose writers may exclude each other with a lock instead of a condition.
#[async_trait]
pub trait LockingCatalog: Send + Sync {
    /// Returns true if commits to a table with these properties must take the lock.
    fn requires_lock(&self, properties: &BTreeMap<String, String>) -> bool;

    /// Takes the table's lock, moves the pointer from `base` to `file`, and releases the lock.
    ///
    /// The caller must not drop the future, because the lock would then block the table's other
    /// writers. The method watches `stop` itself. The lock carries `marker`, which identifies the
    /// attempt.
    async fn swap_under_lock(
        &self,
        table: &Identifier,
        base: &str,
        file: &str,
        marker: &str,
        stop: &CancellationToken,
    ) -> CatalogResponse;

    /// Releases the lock of the attempt with this `marker`, if it still exists. The attempt's swap
    /// must have landed.
    async fn release_lock_of(&self, table: &Identifier, marker: &str) -> Result<(), Error>;

    /// Finds the locks that dead workers have left on the table, and releases those under which no
    /// swap can still be under way. A dry run releases none.
    async fn release_abandoned_locks(
        &self,
        table: &Identifier,
        dry_run: bool,
    ) -> Result<AbandonedLocks, Error>;
}

/// The locks that dead workers have left on a table.
#[derive(Default)]
pub struct AbandonedLocks {
    pub released: usize,
    /// A sentence about each lock that is too recent to be released.
    pub remaining: Vec<String>,
}

/// A catalog that applies updates to the metadata itself, as the Iceberg REST protocol defines.
#[async_trait]
pub trait UpdateCatalog: Send + Sync {
    /// Fails if the server has said that it takes no request of this kind.
    async fn check_supports(&self, _request: UpdateRequest) -> Result<(), Error> {
        Ok(())
    }

    /// Sends `body`, which holds the requirements and the updates.
    async fn update(
        &self,
        table: &Identifier,
        body: &Value,
        seed: &IdempotencySeed,
    ) -> CatalogResponse;

    /// Registers the metadata in `file` as a table, on the condition that the name is not taken.
    async fn register(
        &self,
        table: &Identifier,
        file: &str,
        seed: &IdempotencySeed,
    ) -> CatalogResponse;
}

/// The two requests of an [`UpdateCatalog`].
#[derive(Clone, Copy)]
pub enum UpdateRequest {
    Update,
    Register,
}

/// The input of a request's idempotency key. It is the same in every run that sends the request.
pub struct IdempotencySeed {
    /// The request as its intent stores it.
    pub request: Value,
    /// When the request was built.
    pub made_ms: i64,
}

/// The explanation of a response. It may quote a server, and so may contain credentials.
pub type Explanation = Box<dyn std::error::Error + Send + Sync>;

/// What a catalog or a store responded to one commit request.
///
/// This is not the outcome of the commit. A proxy may have delivered the request twice, so even a
/// conflict can be the response to the second copy of a request whose first copy has landed. Only
/// `Accepted` is believed without a look at the table.
#[derive(Debug)]
pub enum CatalogResponse {
    /// The catalog applied the request.
    Accepted,
    /// The request's condition did not hold.
    Conflict(Explanation),
    /// The catalog refused the request, and would refuse it again.
    Rejected(Explanation),
    /// The request may have been applied, or may still be applied.
    Inconclusive(Explanation),
    /// The request never left this process, because of an error.
    NotSent(Explanation),
    /// The request never left this process, because the entry had already moved on from the base.
    StaleBase,
}

impl CatalogResponse {
    /// Returns the response for an error that occurred before the request was sent.
    pub fn not_sent(error: Error) -> Self {
        Self::NotSent(error.into())
    }

    /// Converts the response to a request to rename a table.
    pub fn into_rename_result(self) -> Result<(), Error> {
        if matches!(self, Self::Accepted) {
            return Ok(());
        }
        let message = "The catalog did not confirm the new name.";
        Err(Error::new(ErrorKind::CommitFailed, message).with_source(self.into_explanation()))
    }

    pub fn into_explanation(self) -> Explanation {
        match self {
            Self::Accepted => "the catalog accepted the request".into(),
            Self::StaleBase => "the catalog's entry has changed".into(),
            Self::Conflict(explanation)
            | Self::Rejected(explanation)
            | Self::Inconclusive(explanation)
            | Self::NotSent(explanation) => explanation,
        }
    }
}

/// Parses a location that a commit request names.
pub fn parse_request_location(text: &str) -> Result<Location, Error> {
    Location::parse(text).map_err(|error| {
        Error::new(
            ErrorKind::ReadFailed,
            "A commit request names an invalid location.",
        )
        .with_source(error)
    })
}
