//! Promotes a Delta replica. It is only a directory, so there is nothing to register.

use super::verify;
use crate::api::PromoteReplicaResult;
use crate::common::Error;
use crate::replica::{Replica, ReplicaRecords};
use crate::table::Table;
use crate::tasks::context::Access;
use crate::tasks::copy::shared_history;

pub async fn promote(replica: &Replica, access: Access<'_>) -> Result<PromoteReplicaResult, Error> {
    let context = access.read();
    let table = context.table.load_delta().await?;
    let checked_files = verify(&Table::from(&table), context).await?;
    if let Access::Real(context) = access
        && !replica.is_promoted
    {
        let records = ReplicaRecords::of(&context.table.connection, &replica.identity);
        let copied = shared_history::of_delta(replica, &records, &table).await?;
        records.mark_promoted(copied).await?;
    }
    Ok(PromoteReplicaResult {
        version: Some(table.snapshot.version.cast_signed()),
        checked_files,
        ..Default::default()
    })
}
