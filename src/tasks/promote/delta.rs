//! Promotes a Delta replica. It is only a directory, so there is nothing to register.

use super::verify;
use crate::api::PromoteReplicaResult;
use crate::common::Error;
use crate::replica::{Records, Replica};
use crate::table::Table;
use crate::tasks::context::Access;

pub async fn promote(replica: &Replica, access: Access<'_>) -> Result<PromoteReplicaResult, Error> {
    let context = access.read();
    let table = context.table.load_delta().await?;
    let checked_files = verify(&Table::from(&table), context).await?;
    if let Access::Real(context) = access
        && !replica.is_promoted
    {
        Records::of(&context.table.connection, &replica.identity)
            .promote()
            .await?;
    }
    Ok(PromoteReplicaResult {
        version: Some(table.head.version.cast_signed()),
        checked_files,
        ..Default::default()
    })
}
