//! The checks that decide whether a copy may write to its target, whatever the table's format.

use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::{ReplicaRecords, Target};
use crate::state::StateLocation;
use crate::table::TableIdentity;
use crate::tasks::context::Access;

pub fn diverged(target: &Target, problem: &str) -> Error {
    Error::new(
        ErrorKind::TargetDiverged,
        format!(
            "The target {} {problem}, so someone else has written there. Choose another target; or, to discard what they \
         wrote, set onDiverged: Replace.",
            target.handle.name()
        ),
    )
}

pub async fn check_not_promoted(
    records: &ReplicaRecords<'_>,
    identity: &TableIdentity,
) -> Result<(), Error> {
    if !records.is_promoted().await? {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::TargetDiverged,
        format!(
            "The replica at {} has been promoted, and is a table of its own. Stop copying to it; or, to make it a replica \
         again, remove {}.",
            identity.location,
            records.state.replica_promotion()
        ),
    ))
}

/// Refuses a target that we may not write, and settles what earlier copies have left open there.
pub async fn clear_to_write<'a>(
    context: Access<'_>,
    target: &'a Target,
) -> Result<ReplicaRecords<'a>, Error> {
    let (handle, connection) = (&target.handle, &target.handle.connection);
    let state = StateLocation::of(connection, &target.identity);
    for place in [&target.identity.location, state.root()] {
        guards::check_allowed(connection, place).await?;
    }
    let records = ReplicaRecords::of(connection, &target.identity);
    check_not_promoted(&records, &target.identity).await?;
    if let Access::Real(_) = context
        && handle.identifier().is_some()
    {
        connection.create_if_missing().await?;
    }
    context.settle_commits(handle, &target.identity).await?;
    Ok(records)
}
