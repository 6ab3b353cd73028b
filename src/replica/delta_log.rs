//! Examines a Delta table's log, taking into account what copies have done to it.

use crate::catalog::Connection;
use crate::common::Error;
use crate::delta::consistency::{Origin, Verdict};
use crate::delta::table::DeltaTable;
use crate::replica::Records;

pub async fn origin(connection: &Connection, table: &DeltaTable) -> Result<Origin, Error> {
    let records = Records::of(connection, &table.identity());
    if records.record().await?.is_none() {
        return Ok(Origin::Writers);
    }
    Ok(Origin::Copies {
        first_version: records.floor().await?,
    })
}

pub async fn examine(connection: &Connection, table: &DeltaTable) -> Result<Verdict, Error> {
    table
        .examine_log(connection.stores(), origin(connection, table).await?)
        .await
}
