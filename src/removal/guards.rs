//! The refusals that hold for every deletion, by any task.

use futures::{TryStreamExt, future};

use crate::catalog::Connection;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::iceberg::metadata::{METADATA_PATH, PATH_PROPERTIES, is_metadata_file};
use crate::iceberg::table::IcebergTable;
use crate::storage::{Depth, StoreError};
use crate::table::Table;

/// The folders that mark the root of a Delta or a Hudi table.
pub const OTHER_FORMAT_MARKERS: [&str; 2] = ["_delta_log", ".hoodie"];
const UNIFORM_PROPERTY: &str = "delta-version";
const XTABLE_PROPERTY: &str = "XTABLE_METADATA";

pub fn check_table(table: &Table) -> Result<(), Error> {
    check_not_converted(table)?;
    // As in Java, anything but "true" is false.
    if table
        .properties()
        .get("gc.enabled")
        .is_some_and(|value| !value.eq_ignore_ascii_case("true"))
    {
        return Err(Error::new(
            ErrorKind::GarbageCollectionDisabled,
            format!(
                "The table at {} sets gc.enabled=false, so other tables or catalog branches may use its files. \
             Leave it out of the policy, or set gc.enabled=true if it alone owns them.",
                table.identity().location
            ),
        ));
    }
    if let Some(property) = table.deletion_ban() {
        return Err(Error::new(
            ErrorKind::GarbageCollectionDisabled,
            format!(
                "The catalog's server sets {property} for the table at {}, so its files are not to be simply deleted. \
             Change that on the server, or leave the table out of the policy.",
                table.identity().location
            ),
        ));
    }
    let keeper = if table
        .properties()
        .keys()
        .any(|key| key.starts_with("nessie.commit."))
    {
        "in Nessie, whose other branches share its files. Leave it to Nessie's own garbage collection"
    } else if table
        .identity()
        .location
        .authority()
        .ends_with("--table-s3")
    {
        "in S3 Tables, which cleans it. Leave it to that service's maintenance"
    } else {
        return check_current(table);
    };
    Err(Error::new(
        ErrorKind::GarbageCollectionDisabled,
        format!("The table at {} is {keeper}.", table.identity().location),
    ))
}

/// Fails if the table's properties show that a converter made it from a table of another format. That table owns the
/// files, and may need some that this view of it does not reference.
fn check_not_converted(table: &Table) -> Result<(), Error> {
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
    Err(Error::new(
        ErrorKind::SharedLocation,
        format!(
            "The table at {} is {view}, which may need files that the view does not reference. Maintain that table \
         instead, in its own format. If it is gone, remove the property {property}.",
            table.identity().location
        ),
    ))
}

pub fn check_current(table: &Table) -> Result<(), Error> {
    if !table.is_current() {
        return Err(Error::new(
            ErrorKind::UnsupportedTable,
            format!(
                "{} is one version of a table, and a newer one may need files that it does not name. \
             Give the Table an identifier, or its directory as the location.",
                table.version_file()
            ),
        ));
    }
    Ok(())
}

/// Fails if an Iceberg table's location or data directory is the root of a Delta, Hudi or Paimon table. One of the two
/// is then a view of the other's files, and neither's metadata shows all that is needed.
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
        let is_reachable = connection.stores().reaches(location, &path.store_id());
        if is_reachable && !roots.iter().any(|root| root.same_place(&path)) {
            roots.push(path);
        }
    }
    let searches = roots
        .iter()
        .map(|root| find_other_format(connection, location, root));
    let Some(marker) = future::try_join_all(searches)
        .await?
        .into_iter()
        .flatten()
        .next()
    else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::SharedLocation,
        format!(
            "{location} shares its files with a table of another format ({marker}), which may need files that the Iceberg \
         metadata does not reference. Check the Table's format, or remove that folder if its table is gone."
        ),
    ))
}

/// The folder that shows `root` to be the root of a Delta, Hudi or Paimon table.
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
    // Paimon's folders have everyday names, so both must be there and hold Paimon's files.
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

async fn has_child(
    connection: &Connection,
    table: &Location,
    folder: &Location,
    matches: fn(&str) -> bool,
) -> Result<bool, Error> {
    let mut pages = connection
        .stores()
        .holding(folder)
        .await?
        .list(folder, Depth::Children);
    loop {
        match pages.try_next().await {
            Ok(Some(page)) if page.iter().any(|entry| matches(&entry.key)) => return Ok(true),
            Ok(Some(_)) => {}
            Ok(None) => return Ok(false),
            // A write path may be a shared bucket, of which the credentials show only this table's part.
            Err(StoreError::Denied(_)) if !table.contains(folder) => return Ok(false),
            Err(error) => return Err(error.reading(folder)),
        }
    }
}

/// For a reload: `now` must be a later version of `first`, and still pass.
pub fn check_same_table(first: &Table, now: &Table) -> Result<(), Error> {
    if !now.identity().is(&first.identity()) {
        let message = format!(
            "The table at {} was replaced or moved during the run. Run again.",
            first.identity().location
        );
        return Err(Error::new(ErrorKind::ReadFailed, message));
    }
    check_table(now)
}

/// Whether the Catalog's `allowedLocations` let us write or delete at `location`, wherever its links lead.
pub async fn is_allowed(connection: &Connection, location: &Location) -> Result<bool, Error> {
    let Some(allowed) = connection.allowed_locations() else {
        return Ok(true);
    };
    let store = connection.stores().holding(location).await?;
    let real = store.real_location(location).await?;
    for allowed in allowed
        .iter()
        .filter(|allowed| allowed.store_id() == location.store_id())
    {
        if store.real_location(allowed).await?.contains(&real) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn check_allowed(connection: &Connection, location: &Location) -> Result<(), Error> {
    if is_allowed(connection, location).await? {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::LocationNotAllowed,
        format!(
            "{location} is outside the Catalog's allowedLocations. Add it there, if that is meant."
        ),
    ))
}
