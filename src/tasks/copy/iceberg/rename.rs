//! Renames a replica's catalog entry after its source has been renamed.

use crate::catalog::{Source, TableHandle};
use crate::common::identifier::Identifier;
use crate::common::{Error, ErrorKind};
use crate::iceberg::table::IcebergTable;
use crate::replica::{ReplicaRecord, ReplicaRecords, Target};
use crate::tasks::context::Access;
use crate::tasks::copy::target_checks::check_may_write;

/// Returns the replica's entry under its recorded name, if that is not the name that it should have.
fn former_entry(target: &Target, record: &ReplicaRecord) -> Option<TableHandle> {
    let name = target.handle.catalog_entry()?.identifier;
    let recorded = Identifier::parse(record.identifier.as_deref()?).ok()?;
    let handle = &target.handle;
    (record.in_catalog && recorded != *name).then(|| {
        handle
            .connection
            .replica_handle(Source::Catalog(recorded), handle.format)
    })
}

/// Gives the replica the target's name, and returns its former name if it had another.
///
/// The record is updated last, so that the next copy finishes an interrupted rename. A dry run
/// changes `target` to the former name instead.
pub async fn follow_rename(
    context: Access<'_>,
    target: &mut Target,
    record: Option<&ReplicaRecord>,
) -> Result<Option<String>, Error> {
    let Some((former, record)) =
        record.and_then(|record| Some((former_entry(target, record)?, record)))
    else {
        return Ok(None);
    };
    check_may_write(target).await?;
    let is_replica = |table: &IcebergTable| table.identity().is_same_table(&target.identity);
    let is_dry_run = context.is_dry_run();
    let found = former.load_iceberg_destination(is_dry_run).await?;
    if !found.as_ref().is_some_and(is_replica) {
        return Ok(None);
    }
    // An open commit names the former entry, so it could not be resolved afterwards.
    context.settle_commits(&former, &target.identity).await?;
    let table = former.load_iceberg().await?;
    if let Some(other) = target.handle.load_iceberg_if_present().await?
        && other.pointer != table.pointer
    {
        let message = format!(
            "The replica {} cannot be renamed to {}, because the catalog has a table of that name.",
            former.name(),
            target.handle.name()
        );
        return Err(Error::new(ErrorKind::TargetDiverged, message)
            .with_hint("Rename that table, or drop its entry without purging its files."));
    }
    let former_name = former.name();
    if is_dry_run {
        target.handle = former;
        return Ok(Some(former_name));
    }
    let renamed = former.rename_to(&target.handle, &table).await;
    // The response may have been lost, or another copy may have been quicker.
    if let Err(error) = renamed
        && (former.load_iceberg_if_present().await?.is_some()
            || target.handle.load_iceberg_if_present().await?.is_none())
    {
        return Err(error.with_context(format!("The replica {former_name} was not renamed.")));
    }
    let record = ReplicaRecord {
        identifier: Some(target.handle.name()),
        ..record.clone()
    };
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    records.set_record(&record).await?;
    Ok(Some(former_name))
}
