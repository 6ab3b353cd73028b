//! Checks the consistency of a Delta table's log, which copies may have written.

use crate::catalog::Connection;
use crate::common::Error;
use crate::delta::consistency::{LogCheck, LogOrigin};
use crate::delta::table::DeltaTable;
use crate::replica::ReplicaRecords;

/// Returns whether the table's log was written by ordinary writers or by copies.
pub async fn origin(connection: &Connection, table: &DeltaTable) -> Result<LogOrigin, Error> {
    let records = ReplicaRecords::of(connection, &table.identity());
    if records.record().await?.is_none() {
        return Ok(LogOrigin::Writers);
    }
    Ok(LogOrigin::Copies {
        first_version: records.first_source_version().await?,
    })
}

/// Checks the table's log by the rules that apply to its origin.
pub async fn check_consistency(
    connection: &Connection,
    table: &DeltaTable,
) -> Result<LogCheck, Error> {
    table
        .check_log(connection.stores(), origin(connection, table).await?)
        .await
}
