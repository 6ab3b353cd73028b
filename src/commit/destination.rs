//! Where a commit writes its files, and whether it is safe to commit there.

use crate::catalog::TableHandle;
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::METADATA_PATH;
use crate::iceberg::table::IcebergTable;
use crate::state::StateLocation;
use crate::storage::{Stores, write_error};

/// Returns the directory to which a commit writes the metadata file that follows `version`.
///
/// Fails if another writer could overwrite such a commit.
pub fn metadata_directory(table: &TableHandle, version: &IcebergTable) -> Result<Location, Error> {
    let default = version.location.join("metadata");
    if table.catalog_entry().is_none() {
        check_writers_are_conditional(table, &version.location)?;
        return Ok(default);
    }
    let configured = version
        .metadata
        .path_property(METADATA_PATH, &version.metadata_location)?;
    Ok(configured.unwrap_or(default))
}

/// Fails if another writer could overwrite a commit to the table in `directory`, which commits by
/// creating the file of its next version.
///
/// Such a commit is safe on a local disk, and for a replica, which has no other writer. On an
/// object store it is safe only if every writer uses put-if-absent, which the user must assert.
pub fn check_writers_are_conditional(
    table: &TableHandle,
    directory: &Location,
) -> Result<(), Error> {
    if directory.store_id() == StoreId::Local
        || table.is_replica
        || table.connection.has_conditional_writers()
    {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::UnsafeCommit,
        format!(
            "{directory} has no catalog that orders its commits. On an object store, Spark's \
             default writers could overwrite a commit of Lakewarden's."
        ),
    )
    .with_hint("If every writer uses put-if-absent, set conditionalWriters: true on the Catalog."))
}

/// Fails if a store that the commit relies on ignores put-if-absent. Without it, no fence can stop
/// a run, and a table without a catalog cannot order its commits.
///
/// `directory` is that of a table that commits by creating the file of its next version.
pub async fn check_conditional_writes(
    stores: &Stores,
    state: &StateLocation,
    directory: Option<&Location>,
) -> Result<(), Error> {
    let state_store = stores.store_for(state.root()).await?;
    let mut states = vec![state.clone()];
    if let Some(directory) = directory
        && stores.store_for(directory).await?.server() != state_store.server()
    {
        states.push(StateLocation::in_table_directory(directory));
    }
    for state in states {
        let probe = state.conditional_write_probe();
        let store = stores.store_for(&probe).await?;
        let is_honored = store.honors_conditional_writes(&probe).await;
        if is_honored.map_err(|error| write_error(&probe, &error))? {
            continue;
        }
        let message = format!(
            "The store of {} ignores If-None-Match, so a commit could overwrite another.",
            state.root()
        );
        let remedy = match directory {
            Some(_) => "Upgrade the server.",
            None => "Upgrade the server, or set the Catalog's stateLocation to another store.",
        };
        return Err(Error::new(ErrorKind::UnsafeCommit, message).with_hint(remedy));
    }
    Ok(())
}
