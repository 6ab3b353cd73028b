//! Where a commit writes its files, and whether it is safe to commit there.

use crate::catalog::TableHandle;
use crate::common::location::{Location, StoreId};
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::METADATA_PATH;
use crate::iceberg::table::IcebergTable;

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
