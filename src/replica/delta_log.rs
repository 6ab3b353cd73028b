//! Checks the consistency of a Delta table's log, which copies may have written.

use crate::catalog::Connection;
use crate::common::Error;
use crate::delta::consistency::{Origin, Verdict};
use crate::delta::table::DeltaTable;
use crate::replica::Records;

/// Returns whether the table's log was written by ordinary writers or by copies.
pub async fn origin(connection: &Connection, table: &DeltaTable) -> Result<Origin, Error> {
    let records = Records::of(connection, &table.identity());
    if records.record().await?.is_none() {
        return Ok(Origin::Writers);
    }
    Ok(Origin::Copies {
        first_version: records.floor().await?,
    })
}

/// Checks the table's log by the rules that apply to its origin.
pub async fn examine(connection: &Connection, table: &DeltaTable) -> Result<Verdict, Error> {
    table
        .examine_log(connection.stores(), origin(connection, table).await?)
        .await
}
