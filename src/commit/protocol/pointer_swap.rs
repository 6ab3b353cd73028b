//! The pointer swap, which SQL catalogs, Glue and a Hive Metastore without locks take.
//!
//! The request moves the catalog's pointer to a new metadata file, on the condition that the
//! pointer is still at the base. The commit is recognised by that file's unique name.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::evidence::{Evidence, Search, TableLookup};
use super::{CommitProtocol, NewRequest, Request, RequestContext, Resend};
use crate::api::commit::CommitState;
use crate::catalog::request::{CommitApi, PointerCatalog, Protocol};
use crate::catalog::{CatalogEntry, TableHandle};
use crate::common::Error;
use crate::common::identifier::Identifier;

#[derive(Clone, Debug, PartialEq)]
pub struct PointerSwap {
    pub(super) table: String,
    pub(super) file: String,
}

impl PointerSwap {
    pub fn new_request<'a>(
        catalog: &'a dyn PointerCatalog,
        table: &'a Identifier,
        base: String,
        file: String,
        stop: &'a CancellationToken,
    ) -> NewRequest<'a> {
        let request = Request::PointerSwap(Self {
            table: table.to_string(),
            file: file.clone(),
        });
        let send = async move { catalog.swap(table, &base, &file).await };
        NewRequest::cancellable(request, stop, send)
    }
}

#[async_trait]
impl CommitProtocol for PointerSwap {
    fn was_made_for(&self, table: &TableHandle) -> bool {
        table.protocol() == Protocol::Swap && table.name() == self.table
    }

    fn new_file(&self) -> Option<&str> {
        Some(&self.file)
    }

    async fn inspect(&self, context: &RequestContext<'_>) -> Result<Evidence, Error> {
        let table = match context.look_up_table().await? {
            TableLookup::Found(table) => table,
            TableLookup::Decided(state) => return Ok(state.into()),
        };
        if context.is_at_base(&table) {
            return Ok(CommitState::Open.into());
        }
        match context.search_for_file(&table, &self.file).await? {
            Search::Found => Ok(CommitState::Succeeded.into()),
            Search::NotFound { has_gap } => Ok(Evidence::cannot_land(has_gap)),
        }
    }

    async fn send_again(&self, context: &RequestContext<'_>) -> Result<Resend, Error> {
        context.check_table_before_resend().await?;
        if context.is_still_readable(&self.file).await?
            && let Some(base) = context.base
            && let Some(CatalogEntry { identifier, api }) = context.table.catalog_entry()
            && let CommitApi::Pointer { catalog, .. } = api
        {
            let response = catalog.swap(identifier, base, &self.file).await;
            return Ok(Resend::Sent(response));
        }
        Ok(Resend::Unsafe)
    }
}
