//! The commit protocols. Each one makes a commit with a single conditional request.
//!
//! A protocol's file holds all of its rules: how its request is sent, how the table shows that the
//! request has landed, and when the request may be sent again.

mod added_snapshot;
mod delta_version;
mod evidence;
mod locked_swap;
mod next_version;
mod pointer_swap;
mod registration;
mod rest_update;
mod staged;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use self::added_snapshot::AddedSnapshot;
use self::delta_version::DeltaVersion;
pub use self::delta_version::{DeltaCommit, NewFile};
pub use self::evidence::Evidence;
pub use self::locked_swap::LockedSwap;
pub use self::next_version::NextVersion;
pub use self::pointer_swap::PointerSwap;
pub use self::registration::Registration;
pub use self::rest_update::{ResendRule, RestUpdate};
use super::destination::metadata_directory;
use crate::catalog::TableHandle;
use crate::catalog::request::{CatalogResponse, IdempotencySeed, parse_request_location};
use crate::common::Error;
use crate::common::location::Location;
use crate::iceberg::table::IcebergTable;
use crate::storage::Stores;

/// The rules for a request that an intent has recorded.
#[async_trait]
pub trait CommitProtocol: Sync {
    /// Returns true if the request was made for this table's entry in this kind of catalog.
    ///
    /// It may not have been: two entries can point at one table, and so share its intents. The
    /// methods that inspect and send may be called only if this returns true.
    fn was_made_for(&self, table: &TableHandle) -> bool;

    /// Returns the file that makes the new version, unless the catalog's server names that file.
    fn new_file(&self) -> Option<&str>;

    /// Loads the table afresh, and returns what it proves about the request.
    async fn inspect(&self, context: &RequestContext<'_>) -> Result<Evidence, Error>;

    /// Sends the request again, if that is safe.
    async fn send_again(&self, context: &RequestContext<'_>) -> Result<Resend, Error>;

    /// Returns true if another commit explains why the catalog has rejected the request, so that a
    /// request that is built on the latest version may succeed.
    async fn is_stale(&self, _context: &RequestContext<'_>) -> bool {
        false
    }

    /// Returns true if the request's condition can hold again after the table has shown that it
    /// does not. A copy of a failed request that is still under way could then land.
    fn can_become_valid_again(&self) -> bool {
        false
    }

    /// Tells the user what settles an open commit that is not safe to send again.
    fn remedy_if_not_resent(&self) -> String {
        "The table's next write will settle it.".to_owned()
    }

    /// Returns the files in the state location that are needed until the commit is settled.
    fn staged_files(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Does any work that follows a successful commit. Readers must not depend on that work.
    async fn after_landing(&self, _table: &TableHandle) {}

    /// Releases any lock that the request's worker may have left. The request must have landed.
    async fn release_lock(&self, _context: &RequestContext<'_>) {}
}

/// The conditional request of one attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredRequest", into = "StoredRequest")]
pub enum Request {
    PointerSwap(PointerSwap),
    LockedSwap(LockedSwap),
    RestUpdate(RestUpdate),
    Registration(Registration),
    NextVersion(NextVersion),
    DeltaVersion(DeltaVersion),
}

impl Request {
    pub fn protocol(&self) -> &dyn CommitProtocol {
        match self {
            Self::PointerSwap(request) => request,
            Self::LockedSwap(request) => request,
            Self::RestUpdate(request) => request,
            Self::Registration(request) => request,
            Self::NextVersion(request) => request,
            Self::DeltaVersion(request) => request,
        }
    }

    fn idempotency_seed(&self, made_ms: i64) -> IdempotencySeed {
        IdempotencySeed {
            request: serde_json::json!(self),
            made_ms,
        }
    }
}

/// A request as its intent stores it. The two kinds of swap share one stored type.
///
/// Later releases read this, so it may only gain variants and optional fields.
#[derive(Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
enum StoredRequest {
    Swap {
        table: String,
        file: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        locked_ms: Option<i64>,
    },
    Update(RestUpdate),
    Register(Registration),
    NextVersion(NextVersion),
    DeltaVersion(DeltaVersion),
}

impl From<StoredRequest> for Request {
    fn from(stored: StoredRequest) -> Self {
        match stored {
            StoredRequest::Swap {
                table,
                file,
                locked_ms,
            } => match locked_ms {
                None => Self::PointerSwap(PointerSwap { table, file }),
                Some(made_ms) => Self::LockedSwap(LockedSwap {
                    table,
                    file,
                    made_ms,
                }),
            },
            StoredRequest::Update(request) => Self::RestUpdate(request),
            StoredRequest::Register(request) => Self::Registration(request),
            StoredRequest::NextVersion(request) => Self::NextVersion(request),
            StoredRequest::DeltaVersion(request) => Self::DeltaVersion(request),
        }
    }
}

impl From<Request> for StoredRequest {
    fn from(request: Request) -> Self {
        match request {
            Request::PointerSwap(swap) => Self::Swap {
                table: swap.table,
                file: swap.file,
                locked_ms: None,
            },
            Request::LockedSwap(swap) => Self::Swap {
                table: swap.table,
                file: swap.file,
                locked_ms: Some(swap.made_ms),
            },
            Request::RestUpdate(request) => Self::Update(request),
            Request::Registration(request) => Self::Register(request),
            Request::NextVersion(request) => Self::NextVersion(request),
            Request::DeltaVersion(request) => Self::DeltaVersion(request),
        }
    }
}

/// A request that has been built for a catalog that takes it, but has not been sent.
pub struct NewRequest<'a> {
    pub request: Request,
    /// The files that the request needs, with their content. No reader sees them until it lands.
    pub files: Vec<(Location, Bytes)>,
    /// Sends the request when it is awaited. That must not happen before the files and the intent
    /// are stored.
    pub send: BoxFuture<'a, CatalogResponse>,
}

impl<'a> NewRequest<'a> {
    /// Builds a request whose `send` is dropped if the run is stopped.
    fn cancellable(
        request: Request,
        stop: &'a CancellationToken,
        send: impl Future<Output = CatalogResponse> + Send + 'a,
    ) -> Self {
        let send = async move {
            stop.run_until_cancelled(send).await.unwrap_or_else(|| {
                let explanation = "the run was stopped before the response arrived";
                CatalogResponse::Inconclusive(explanation.into())
            })
        };
        Self {
            request,
            files: Vec::new(),
            send: send.boxed(),
        }
    }

    pub fn with_file(mut self, location: Location, content: Bytes) -> Self {
        self.files.push((location, content));
        self
    }
}

/// An Iceberg metadata file that has been built, but not written.
pub struct MetadataFile {
    pub location: Location,
    pub content: Bytes,
    /// The `last-updated-ms` in its content.
    pub updated_ms: i64,
}

/// Whether a request was sent again.
pub enum Resend {
    Sent(CatalogResponse),
    /// The request was not sent, because it could damage the table.
    Unsafe,
}

/// The table that a request is for, and what its intent records besides the request.
pub struct RequestContext<'a> {
    pub table: &'a TableHandle,
    /// The file of the version that the commit was planned on, unless it creates the table.
    pub base: Option<&'a str>,
    /// The UUID that the table has whether or not the commit lands, if there is such a UUID.
    pub table_uuid: Option<&'a str>,
    /// The text that identifies the attempt in the table's properties.
    pub marker: String,
    /// The snapshot that the commit adds, if it adds one.
    pub snapshot: Option<&'a AddedSnapshot>,
}

impl RequestContext<'_> {
    fn stores(&self) -> &Stores {
        self.table.connection.stores()
    }

    /// Loads the Iceberg table before a request is sent again, and fails if committing is unsafe.
    ///
    /// Returns `None`, and loads nothing, if the request creates the table.
    async fn check_table_before_resend(&self) -> Result<Option<IcebergTable>, Error> {
        if self.base.is_none() {
            return Ok(None);
        }
        let current = self.table.load_iceberg().await?;
        metadata_directory(self.table, &current)?;
        Ok(Some(current))
    }

    /// Returns true if the metadata file that a request points the catalog at can still be read.
    ///
    /// Nothing references that file until the request lands, so another tool may have deleted it as
    /// an orphan. A pointer to a missing file would make the table unreadable.
    async fn is_still_readable(&self, file: &str) -> Result<bool, Error> {
        let location = parse_request_location(file)?;
        Ok(self.stores().read_if_present(&location).await?.is_some())
    }
}
