//! The checks that decide whether a copy may write to its target, whatever the table's format.

use crate::api::prefixes::{Prefixes, check_no_overlap};
use crate::catalog::Connection;
use crate::common::location::StoreId;
use crate::common::{Error, ErrorKind};
use crate::removal::guards;
use crate::replica::{ReplicaRecords, Target};
use crate::state::StateLocation;
use crate::table::TableIdentity;
use crate::tasks::context::Access;

/// Returns the error for a target that another writer has changed. `problem` completes a sentence
/// whose subject is the target.
pub fn diverged_error(target: &Target, problem: &str) -> Error {
    let name = target.handle.name();
    let message = format!("The target {name} {problem}, so another writer has changed it.");
    Error::new(ErrorKind::TargetDiverged, message)
        .with_hint("Choose another target, or set onDiverged: Replace to discard those changes.")
}

/// Fails if the replica has been promoted. No option overrides this check.
pub async fn check_not_promoted(
    records: &ReplicaRecords<'_>,
    identity: &TableIdentity,
) -> Result<(), Error> {
    if !records.is_promoted().await? {
        return Ok(());
    }
    let message = format!(
        "The replica at {} has been promoted, so it is an independent table.",
        identity.location
    );
    let hint = "Stop copying to it, or run demoteTable on it to make it a replica again.";
    Err(Error::new(ErrorKind::TargetDiverged, message).with_hint(hint))
}

/// Fails if a local source prefix and a local target prefix overlap once symbolic links are
/// resolved.
pub async fn check_local_prefixes(
    prefixes: &Prefixes,
    connection: &Connection,
) -> Result<(), Error> {
    let mut sources = Vec::new();
    let mut targets = Vec::new();
    for pair in prefixes.pairs() {
        for (prefix, resolved) in [(&pair.source, &mut sources), (&pair.target, &mut targets)] {
            if prefix.store_id() == StoreId::Local {
                let store = connection.stores().store_for(prefix).await?;
                resolved.push(store.canonical_location(prefix).await?);
            }
        }
    }
    for source in &sources {
        for target in &targets {
            check_no_overlap(source, target)?;
        }
    }
    Ok(())
}

/// Refuses a target that is outside `allowedLocations` or has been promoted.
pub async fn check_may_write(target: &Target) -> Result<ReplicaRecords<'_>, Error> {
    let connection = &target.handle.connection;
    let records = ReplicaRecords::of(connection, &target.identity);
    check_allowed(target).await?;
    check_not_promoted(&records, &target.identity).await?;
    Ok(records)
}

/// Refuses a target that is outside `allowedLocations`.
pub async fn check_allowed(target: &Target) -> Result<(), Error> {
    let connection = &target.handle.connection;
    let state = StateLocation::of(connection, &target.identity);
    for location in [&target.identity.location, state.root()] {
        guards::check_allowed(connection, location).await?;
    }
    Ok(())
}

/// Makes the target ready to be examined, and returns its records.
///
/// After [`check_may_write`], a real run creates the catalog if it is missing. Finally, the commits
/// that earlier copies have left open are settled, because they could otherwise change the replica
/// after this copy has examined it.
pub async fn prepare_target<'a>(
    context: Access<'_>,
    target: &'a Target,
) -> Result<ReplicaRecords<'a>, Error> {
    let handle = &target.handle;
    let connection = &handle.connection;
    let records = check_may_write(target).await?;
    if let Access::Real(_) = context
        && handle.identifier().is_some()
    {
        connection.create_if_missing().await?;
    }
    context.settle_commits(handle, &target.identity).await?;
    Ok(records)
}
