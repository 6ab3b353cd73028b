//! The refusals that hold for every deletion, by any task.

use crate::api::location::Location;
use crate::api::{Failure, Reason};
use crate::catalog::{Connection, TableState};
use crate::iceberg::metadata::is_metadata_file;

pub fn check_table(table: &dyn TableState) -> Result<(), Failure> {
    // As in Java, anything but "true" is false.
    if table.properties().get("gc.enabled").is_some_and(|value| !value.eq_ignore_ascii_case("true")) {
        return Err(Reason::GarbageCollectionDisabled.because(format!(
            "The table at {} sets gc.enabled=false, so other tables or catalog branches may use its files. \
             Leave it out of the policy, or set gc.enabled=true if it alone owns them.",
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
