//! The pointer swap under a lock, which a Hive Metastore takes unless locks are switched off.
//!
//! The metastore may not check where the pointer is, so only the table's lock protects the swap. A
//! request that is delayed beyond the lock can land on top of any later commit. It is therefore
//! never sent again, and it counts as open until it is too old to be still under way.

use async_trait::async_trait;
use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use super::evidence::{Evidence, Search, TableLookup};
use super::{CommitProtocol, NewRequest, Request, RequestContext, Resend};
use crate::api::commit::CommitState;
use crate::catalog::TableHandle;
use crate::catalog::request::{LockingCatalog, Protocol};
use crate::common::identifier::Identifier;
use crate::common::{Error, host};

/// How long after it was built a request can land. No request is assumed to be under way for more
/// than a day. The remainder allows for the wait for the lock, and for differences between clocks.
const MAX_DELAY_HOURS: i64 = 28;
const MS_PER_HOUR: i64 = 3_600_000;

#[derive(Clone, Debug, PartialEq)]
pub struct LockedSwap {
    pub(super) table: String,
    pub(super) file: String,
    /// When the request was built.
    pub(super) made_ms: i64,
}

impl LockedSwap {
    pub fn new_request<'a>(
        catalog: &'a dyn LockingCatalog,
        table: &'a Identifier,
        base: String,
        file: String,
        marker: String,
        stop: &'a CancellationToken,
    ) -> NewRequest<'a> {
        let request = Request::LockedSwap(Self {
            table: table.to_string(),
            file: file.clone(),
            made_ms: host::utc_now().timestamp_millis(),
        });
        // This future is not dropped when the run is stopped, because it must release the lock.
        let send = async move {
            catalog
                .swap_under_lock(table, &base, &file, &marker, stop)
                .await
        };
        NewRequest {
            request,
            files: Vec::new(),
            send: send.boxed(),
        }
    }

    fn may_be_under_way(&self) -> bool {
        let deadline_ms = self.made_ms.saturating_add(MAX_DELAY_HOURS * MS_PER_HOUR);
        host::utc_now().timestamp_millis() < deadline_ms
    }
}

#[async_trait]
impl CommitProtocol for LockedSwap {
    /// The catalog need not have locks, because the request is only ever inspected.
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
        let has_gap = match context.search_for_file(&table, &self.file).await? {
            Search::Found => return Ok(CommitState::Succeeded.into()),
            Search::NotFound { has_gap } => has_gap,
        };
        let state = if self.may_be_under_way() {
            CommitState::Open
        } else {
            // Even a complete history does not prove a failure. The request may have landed, and
            // then been overwritten by another writer's delayed request.
            CommitState::Unprovable
        };
        Ok(Evidence { state, has_gap })
    }

    async fn send_again(&self, context: &RequestContext<'_>) -> Result<Resend, Error> {
        context.check_table_before_resend().await?;
        Ok(Resend::Unsafe)
    }

    async fn release_lock(&self, context: &RequestContext<'_>) {
        if let Some((table, locks)) = context.table.locks()
            && let Err(error) = locks.release_lock_of(table, &context.marker).await
        {
            let error = error.with_context("A lock of the commit may block the table's writers.");
            tracing::warn!("{}", context.table.connection.to_failure(&error).message);
        }
    }

    fn remedy_if_not_resent(&self) -> String {
        format!("It blocks deletion until it is {MAX_DELAY_HOURS} hours old, or is abandoned.")
    }
}
