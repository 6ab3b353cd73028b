//! Lets a task run the orphan scan.

use async_trait::async_trait;
use uuid::Uuid;

use super::ReadContext;
use crate::catalog::TableHandle;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::delta::consistency::LogOrigin;
use crate::delta::table::DeltaTable;
use crate::removal::orphans::ScanContext;
use crate::removal::ownership::OwnershipChecker;
use crate::replica::delta_log;
use crate::table::TableIdentity;

#[async_trait]
impl ScanContext for ReadContext {
    fn handle(&self) -> &TableHandle {
        &self.table
    }

    fn ownership(&self) -> &OwnershipChecker {
        &self.ownership
    }

    fn progress(&self) -> &Progress {
        &self.progress
    }

    fn is_dry_run(&self) -> bool {
        ReadContext::is_dry_run(self)
    }

    async fn check_none_can_land(&self, table: &TableIdentity) -> Result<(), Error> {
        ReadContext::check_none_can_land(self, table).await
    }

    async fn pending_writes(&self, table: &TableIdentity) -> Result<Vec<Uuid>, Error> {
        self.find_pending_writes(table).await
    }

    async fn log_origin(&self, table: &DeltaTable) -> Result<LogOrigin, Error> {
        delta_log::origin(&self.table.connection, table).await
    }
}
