//! The checks that every task must pass before it deletes or replaces a file.

use futures::{TryStreamExt, future};

use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES, is_metadata_file};
use crate::iceberg::table::IcebergTable;
use crate::storage::{ListDepth, StoreError};
use crate::table::Table;

/// The folders that mark the root of a Delta or a Hudi table.
pub const OTHER_FORMAT_MARKERS: [&str; 2] = ["_delta_log", ".hoodie"];
pub(super) const OTHER_FORMAT_HINT: &str = "Check the Table's format, or remove that folder if \
                                            its table has been dropped.";
const UNIFORM_PROPERTY: &str = "delta-version";
const ENCRYPTION_KEY_ID: &str = "encryption.key-id";
const XTABLE_PROPERTY: &str = "XTABLE_METADATA";

/// Fails if the table's metadata shows that deleting its files is not safe.
///
/// Every task assumes that a file is garbage if no retained version of the table references it.
/// These checks refuse the tables for which that is false: something else shares the files, or the
/// loaded version may not be the latest. None of them sends a request.
pub fn check_table(table: &Table) -> Result<(), Error> {
    check_not_converted(table)?;
    check_gc_enabled(table)?;
    check_not_managed_by_service(table)?;
    check_current(table)
}

/// Fails if Lakewarden must not write data files or manifests for the table.
pub async fn check_can_add_files(connection: &Connection, table: &Table) -> Result<(), Error> {
    match table {
        Table::Iceberg(table) => {
            check_can_add_snapshot(table)?;
            check_no_other_format(connection, table).await
        }
        Table::Delta(_) => check_not_converted(table),
    }
}

/// Fails if the table's metadata shows that Lakewarden must not write a snapshot for it.
pub fn check_can_add_snapshot(table: &IcebergTable) -> Result<(), Error> {
    if !table.is_current {
        let message = format!(
            "{} is one version of a table, so nothing can be committed to it.",
            table.metadata_location
        );
        return Err(Error::new(ErrorKind::UnsupportedTable, message)
            .with_hint("Give the Table an identifier, or its directory as the location."));
    }
    if table.metadata.properties.contains_key(ENCRYPTION_KEY_ID) {
        let message = format!(
            "The table sets {ENCRYPTION_KEY_ID}, and Lakewarden cannot write encrypted files."
        );
        return Err(Error::new(ErrorKind::UnsupportedTable, message)
            .with_hint("Have the table's engine do this maintenance."));
    }
    check_not_converted(&table.into())
}

/// Fails if the table's properties, or the catalog's server, disable garbage collection.
fn check_gc_enabled(table: &Table) -> Result<(), Error> {
    let location = table.identity().location;
    // As in Iceberg's Java library, any value other than "true" means false.
    let gc_enabled = table.properties().get("gc.enabled");
    if gc_enabled.is_some_and(|value| !value.eq_ignore_ascii_case("true")) {
        let message = format!(
            "The table at {location} sets gc.enabled=false, so other tables or catalog branches \
             may use its files."
        );
        return Err(
            Error::new(ErrorKind::GarbageCollectionDisabled, message).with_hint(
                "Leave it out of the policy, or set gc.enabled=true if nothing else uses its \
                 files.",
            ),
        );
    }
    if let Some(property) = table.deletion_ban() {
        let message = format!(
            "The catalog's server sets {property} for the table at {location}, so its files must \
             not be deleted directly."
        );
        return Err(Error::new(ErrorKind::GarbageCollectionDisabled, message)
            .with_hint("Change that on the server, or leave the table out of the policy."));
    }
    Ok(())
}

/// Fails for a table in Nessie or in S3 Tables, which have their own garbage collection.
fn check_not_managed_by_service(table: &Table) -> Result<(), Error> {
    let location = table.identity().location;
    let mut keys = table.properties().keys();
    if keys.any(|key| key.starts_with("nessie.commit.")) {
        let message =
            format!("The table at {location} is in Nessie, whose other branches share its files.");
        return Err(Error::new(ErrorKind::GarbageCollectionDisabled, message)
            .with_hint("Use Nessie's own garbage collection instead."));
    }
    if location.authority().ends_with("--table-s3") {
        let message =
            format!("The table at {location} is in S3 Tables, which deletes unused files itself.");
        return Err(Error::new(ErrorKind::GarbageCollectionDisabled, message)
            .with_hint("Use that service's maintenance instead."));
    }
    Ok(())
}

/// Fails if the table's properties show that a converter generated it from a table of another
/// format. The source table owns the files, and may need some that this view does not reference.
pub fn check_not_converted(table: &Table) -> Result<(), Error> {
    let properties = table.properties();
    let is_iceberg = is_metadata_file(table.version_file().name());
    let (view, property) = if is_iceberg && properties.contains_key(UNIFORM_PROPERTY) {
        ("UniForm's view of a Delta table", UNIFORM_PROPERTY)
    } else if properties.contains_key(XTABLE_PROPERTY) {
        (
            "XTable's view of a table of another format",
            XTABLE_PROPERTY,
        )
    } else {
        return Ok(());
    };
    let message = format!(
        "The table at {} is {view}, which may need files that the view does not reference.",
        table.identity().location
    );
    let hint = format!(
        "Maintain that table instead, in its own format. If it has been dropped, remove the \
         property {property}."
    );
    Err(Error::new(ErrorKind::SharedLocation, message).with_hint(hint))
}

/// Fails if the table was loaded from one particular metadata file. A newer version may exist then,
/// and may reference files that look unused in this one.
pub fn check_current(table: &Table) -> Result<(), Error> {
    if table.is_current() {
        return Ok(());
    }
    let message = format!(
        "{} is one version of a table, and a newer version may need files that this one does not \
         reference.",
        table.version_file()
    );
    Err(Error::new(ErrorKind::UnsupportedTable, message)
        .with_hint("Give the Table an identifier, or its directory as the location."))
}

/// Fails if an Iceberg table's location or data directory is the root of a Delta, Hudi or Paimon
/// table. One table is then a view of the other's files, and the metadata of either one may omit
/// files that the other needs.
pub async fn check_no_other_format(
    connection: &Connection,
    table: &IcebergTable,
) -> Result<(), Error> {
    let location = &table.location;
    let mut roots = vec![location.clone(), location.join("data")];
    for property in PATH_PROPERTIES
        .into_iter()
        .filter(|property| *property != METADATA_PATH)
    {
        let Some(path) = table
            .metadata
            .path_property(property, &table.metadata_location)?
        else {
            continue;
        };
        let is_reachable = connection
            .stores()
            .has_identity_for(location, &path.store_id());
        if is_reachable && !roots.iter().any(|root| root.is_same_location(&path)) {
            roots.push(path);
        }
    }
    let searches = roots
        .iter()
        .map(|root| find_other_format(connection, location, root));
    let markers = future::try_join_all(searches).await?;
    let Some(marker) = markers.into_iter().flatten().next() else {
        return Ok(());
    };
    let message = format!(
        "{location} shares its files with a table of another format ({marker}), which may need \
         files that the Iceberg metadata does not reference."
    );
    Err(Error::new(ErrorKind::SharedLocation, message).with_hint(OTHER_FORMAT_HINT))
}

/// Returns the folder that marks `root` as the root of a Delta, Hudi or Paimon table, if any.
async fn find_other_format(
    connection: &Connection,
    table: &Location,
    root: &Location,
) -> Result<Option<Location>, Error> {
    for marker in OTHER_FORMAT_MARKERS.map(|name| root.join(name)) {
        if has_child(connection, table, &marker, |_| true).await? {
            return Ok(Some(marker));
        }
    }
    // Paimon's folders have common names, so both must exist and contain Paimon's files.
    let snapshots = root.join("snapshot");
    let is_snapshot =
        |name: &str| name.starts_with("snapshot-") || name == "LATEST" || name == "EARLIEST";
    let is_paimon = has_child(connection, table, &root.join("schema"), |name| {
        name.starts_with("schema-")
    })
    .await?
        && has_child(connection, table, &snapshots, is_snapshot).await?;
    Ok(is_paimon.then_some(snapshots))
}

/// Returns true if `folder` directly contains an entry whose name `matches`.
async fn has_child(
    connection: &Connection,
    table: &Location,
    folder: &Location,
    matches: fn(&str) -> bool,
) -> Result<bool, Error> {
    let mut pages = connection
        .stores()
        .store_for(folder)
        .await?
        .list(folder, ListDepth::Children);
    loop {
        match pages.try_next().await {
            Ok(Some(page)) if page.iter().any(|entry| matches(&entry.key)) => return Ok(true),
            Ok(Some(_)) => {}
            Ok(None) => return Ok(false),
            // A write path may be a shared bucket, in which the credentials may list only this
            // table's prefix.
            Err(StoreError::Denied(_)) if !table.contains(folder) => return Ok(false),
            Err(error) => return Err(error.to_read_error(folder)),
        }
    }
}

/// Checks a table that has been loaded again. Fails if it is a different table, if it has moved, or
/// if it does not pass [`check_table`] any more.
pub fn check_same_table(first: &Table, reloaded: &Table) -> Result<(), Error> {
    if !reloaded.identity().is_same_table(&first.identity()) {
        let message = format!(
            "The table at {} was replaced or moved during the run.",
            first.identity().location
        );
        return Err(Error::new(ErrorKind::ReadFailed, message).with_hint("Run again."));
    }
    check_table(reloaded)
}

/// Returns true if the Catalog's `allowedLocations` permit writing and deleting at `location`.
/// Symbolic links are resolved first, so that a link cannot lead out of the allowed locations.
pub async fn is_allowed(connection: &Connection, location: &Location) -> Result<bool, Error> {
    let Some(allowed) = connection.allowed_locations() else {
        return Ok(true);
    };
    let store = connection.stores().store_for(location).await?;
    let real = store.canonical_location(location).await?;
    for allowed in allowed
        .iter()
        .filter(|allowed| allowed.store_id() == location.store_id())
    {
        if store.canonical_location(allowed).await?.contains(&real) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Fails unless [`is_allowed`] returns true.
pub async fn check_allowed(connection: &Connection, location: &Location) -> Result<(), Error> {
    if is_allowed(connection, location).await? {
        return Ok(());
    }
    let message = format!("{location} is outside the Catalog's allowedLocations.");
    Err(Error::new(ErrorKind::LocationNotAllowed, message)
        .with_hint("Add it there if Lakewarden should write and delete in it."))
}
