//! Promotes a Delta replica. It is only a directory, so there is nothing to register.

use super::PromoteReplica;
use crate::api::PromoteReplicaResult;
use crate::common::Error;
use crate::replica::{Records, Replica};
use crate::table::Table;

impl PromoteReplica {
    pub(super) async fn promote_delta(
        &self,
        replica: &Replica,
    ) -> Result<PromoteReplicaResult, Error> {
        let handle = &self.context.table;
        let table = handle.load_delta().await?;
        let checked_files = self.verify(&Table::from(&table)).await?;
        if !self.context.dry_run && !replica.is_promoted {
            Records::of(&handle.connection, &replica.identity)
                .promote()
                .await?;
        }
        Ok(PromoteReplicaResult {
            version: Some(table.head.version.cast_signed()),
            checked_files,
            ..Default::default()
        })
    }
}
