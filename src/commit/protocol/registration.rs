//! The registration of a table, which makes a replica's first commit in a catalog.
//!
//! The request creates an entry that points at a metadata file, on the condition that the name is
//! not taken. The commit is recognised by that file's unique name. A REST server may store the
//! metadata under another name, so there it is also recognised by its marker.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::evidence::{Evidence, Search, TableLookup};
use super::{CommitProtocol, NewRequest, Request, RequestContext, Resend};
use crate::api::commit::CommitState;
use crate::catalog::request::{CatalogResponse, CommitApi};
use crate::catalog::{CatalogEntry, TableHandle};
use crate::common::Error;
use crate::storage::Stores;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    table: String,
    file: String,
    /// When the request was built.
    made_ms: i64,
}

impl Registration {
    pub fn new_request<'a>(
        entry: CatalogEntry<'a>,
        file: String,
        made_ms: i64,
        stores: &'a Stores,
        stop: &'a CancellationToken,
    ) -> NewRequest<'a> {
        let registration = Self {
            table: entry.identifier.to_string(),
            file,
            made_ms,
        };
        let request = Request::Registration(registration.clone());
        let send = async move { registration.send(entry, stores).await };
        NewRequest::cancellable(request, stop, send)
    }

    async fn send(&self, entry: CatalogEntry<'_>, stores: &Stores) -> CatalogResponse {
        let table = entry.identifier;
        match entry.api {
            CommitApi::Pointer { catalog, .. } => catalog.register(table, &self.file, stores).await,
            CommitApi::Update(catalog) => {
                let seed = Request::Registration(self.clone()).idempotency_seed(self.made_ms);
                catalog.register(table, &self.file, &seed).await
            }
        }
    }
}

#[async_trait]
impl CommitProtocol for Registration {
    fn was_made_for(&self, table: &TableHandle) -> bool {
        table.catalog_entry().is_some() && table.name() == self.table
    }

    fn new_file(&self) -> Option<&str> {
        Some(&self.file)
    }

    async fn inspect(&self, context: &RequestContext<'_>) -> Result<Evidence, Error> {
        let table = match context.look_up_table().await? {
            TableLookup::Found(table) => table,
            TableLookup::Decided(state) => return Ok(state.into()),
        };
        if context.has_marker(&table.metadata) {
            return Ok(CommitState::Succeeded.into());
        }
        match context.search_for_file(&table, &self.file).await? {
            Search::Found => Ok(CommitState::Succeeded.into()),
            Search::NotFound { has_gap } => Ok(Evidence::cannot_land(has_gap)),
        }
    }

    async fn send_again(&self, context: &RequestContext<'_>) -> Result<Resend, Error> {
        if context.is_still_readable(&self.file).await?
            && let Some(entry) = context.table.catalog_entry()
        {
            return Ok(Resend::Sent(self.send(entry, context.stores()).await));
        }
        Ok(Resend::Unsafe)
    }
}
