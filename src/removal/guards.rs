//! The refusals that hold for every deletion, by any task.

use futures::TryStreamExt;

use crate::api::location::Location;
use crate::api::{Failure, Reason};
use crate::catalog::{Connection, TableState};
use crate::iceberg::metadata::is_metadata_file;
use crate::storage::Depth;

/// The folders that mark the root of a Delta or a Hudi table.
pub const OTHER_FORMAT_MARKERS: [&str; 2] = ["_delta_log", ".hoodie"];

pub fn check_table(table: &dyn TableState) -> Result<(), Failure> {
    // As in Java, anything but "true" is false.
    if table.properties().get("gc.enabled").is_some_and(|value| !value.eq_ignore_ascii_case("true")) {
        return Err(Reason::GarbageCollectionDisabled.because(format!(
            "The table at {} sets gc.enabled=false, so other tables or catalog branches may use its files. \
             Leave it out of the policy, or set gc.enabled=true if it alone owns them.",
            table.home().location
        )));
    }
    if let Some(property) = table.deletion_ban() {
        return Err(Reason::GarbageCollectionDisabled.because(format!(
            "The catalog's server sets {property} for the table at {}, so its files are not to be simply deleted. \
             Change that on the server, or leave the table out of the policy.",
            table.home().location
        )));
    }
    let keeper = if table.properties().keys().any(|key| key.starts_with("nessie.commit.")) {
        "in Nessie, whose other branches share its files. Leave it to Nessie's own garbage collection"
    } else if table.home().location.authority().ends_with("--table-s3") {
        "in S3 Tables, which cleans it. Leave it to that service's maintenance"
    } else if table.properties().contains_key("delta-version") && is_metadata_file(table.version_file().name()) {
        "UniForm's view of a Delta table, which may need files that the view does not. Give the Table format: Delta"
    } else {
        return check_current(table);
    };
    Err(Reason::GarbageCollectionDisabled.because(format!("The table at {} is {keeper}.", table.home().location)))
}

pub fn check_current(table: &dyn TableState) -> Result<(), Failure> {
    if !table.is_current() {
        return Err(Reason::UnsupportedTable.because(format!(
            "{} is one version of a table, and a newer one may need files that it does not name. \
             Give the Table an identifier, or its directory as the location.",
            table.version_file()
        )));
    }
    Ok(())
}

/// For a task that does not list the table: a log of another format beside it may name the same files.
pub async fn check_no_other_format(connection: &Connection, table: &Location) -> Result<(), Failure> {
    let store = connection.stores().holding(table).await?;
    for marker in OTHER_FORMAT_MARKERS.map(|name| table.join(name)) {
        let mut pages = store.clone().list(&marker, Depth::Children);
        while let Some(page) = pages.try_next().await.map_err(|error| error.reading(&marker))? {
            if !page.is_empty() {
                return Err(Reason::SharedLocation.because(format!(
                    "{table} also holds another table ({marker}), which may need the same files. \
                     Check the Table's format, or remove that folder if its table is gone."
                )));
            }
        }
    }
    Ok(())
}

/// For a reload: `now` must be a later version of `first`, and still pass.
pub fn check_same_table(first: &dyn TableState, now: &dyn TableState) -> Result<(), Failure> {
    if !now.home().is(&first.home()) {
        let message =
            format!("The table at {} was replaced or moved during the run. Run again.", first.home().location);
        return Err(Reason::ReadFailed.because(message));
    }
    check_table(now)
}

/// Whether the Catalog's `allowedLocations` let us write or delete at `location`, wherever its links lead.
pub async fn is_allowed(connection: &Connection, location: &Location) -> Result<bool, Failure> {
    let Some(allowed) = connection.allowed_locations() else { return Ok(true) };
    let store = connection.stores().holding(location).await?;
    let real = store.real_location(location).await?;
    for allowed in allowed.iter().filter(|allowed| allowed.store_id() == location.store_id()) {
        if store.real_location(allowed).await?.contains(&real) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub async fn check_allowed(connection: &Connection, location: &Location) -> Result<(), Failure> {
    if is_allowed(connection, location).await? {
        return Ok(());
    }
    Err(Reason::LocationNotAllowed
        .because(format!("{location} is outside the Catalog's allowedLocations. Add it there, if that is meant.")))
}
