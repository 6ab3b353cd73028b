//! Finds a table's orphan files: those that are in its directory, are older than a cutoff, and are
//! not referenced by any version that the table retains. For Delta, this is a full VACUUM.
//!
//! This module only makes the plan. `deleteOrphanFiles` applies it to a table, and `copyTable` to a
//! Delta replica. Expiry uses its check for histories in other catalogs.
//!
//! The modules `iceberg` and `delta` each run these steps:
//!
//! 1. Check the guards, and decide which directory to scan (`scope`).
//! 2. List that directory (`listing`) while collecting the referenced files (`referenced`).
//! 3. Look for other tables in the directory (`other_tables`, `metadata_files`).
//! 4. Load the table again, add the files of its new commits (`versions`), and check that no
//!    referenced file is missing from the listing (`unlisted`).
//! 5. Decide for each unreferenced file whether to keep it (`classify`), and check the finished
//!    plan (`scan`).

mod classify;
mod delta;
mod findings;
mod iceberg;
mod kafka;
mod kept_paths;
mod listing;
mod metadata_files;
mod orphan_share;
mod other_tables;
mod owned_paths;
mod referenced;
mod scan;
mod scope;
mod unlisted;
mod versions;

use std::time::SystemTime;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use uuid::Uuid;

pub use self::iceberg::check_other_histories;
pub use self::kept_paths::KeptPaths;
pub use self::scan::ScanResult;
use self::scope::Scope;
use super::ownership::OwnershipChecker;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::catalog::{Connection, TableHandle};
use crate::common::Error;
use crate::common::progress::Progress;
use crate::delta::consistency::LogOrigin;
use crate::delta::table::DeltaTable;
use crate::table::{Table, TableIdentity};

/// What a scan needs from the task that runs it. The intents of commits and the records of replicas
/// belong to modules that this one may not import, so the task answers the questions about them.
#[async_trait]
pub trait ScanContext: Sync {
    /// Returns the table that is scanned, so that it can be loaded again.
    fn handle(&self) -> &TableHandle;

    fn ownership(&self) -> &OwnershipChecker;

    fn progress(&self) -> &Progress;

    fn is_dry_run(&self) -> bool;

    /// Fails while one of our commits to the table can still land, because that commit may
    /// reference files which look orphaned now.
    async fn check_none_can_land(&self, table: &TableIdentity) -> Result<(), Error>;

    /// Returns the ids of our own writes that may still commit files to the table.
    async fn pending_writes(&self, table: &TableIdentity) -> Result<Vec<Uuid>, Error>;

    /// Says whether the table's log was written by ordinary writers or by copies.
    async fn log_origin(&self, table: &DeltaTable) -> Result<LogOrigin, Error>;
}

/// The directory and the cutoff of a scan, once both are known to be safe.
pub struct ScanBounds {
    scope: Scope,
    cutoff: SystemTime,
}

/// Works out the bounds of a scan. It refuses a cutoff that is too recent, and a directory that
/// must not be scanned, which includes one outside the Catalog's `allowedLocations`.
///
/// `table` must have been loaded after `started`. Cutoffs count back from `started`, so a file that
/// is written after the table was loaded is never old enough to be an orphan.
pub async fn bounds(
    connection: &Connection,
    settings: &DeleteOrphanFilesSettings,
    table: &Table,
    started: SystemTime,
) -> Result<ScanBounds, Error> {
    let cutoff;
    let layout;
    match table {
        Table::Iceberg(table) => {
            cutoff = iceberg::cutoff(settings, started)?;
            layout = iceberg::layout(table)?;
        }
        Table::Delta(table) => {
            table.snapshot.protocol.check_vacuum_allowed(&table.root)?;
            cutoff = delta::cutoff(settings, table, started)?;
            layout = delta::layout(table);
        }
    }
    let scope = Scope::new(connection, &table.identity(), layout, settings).await?;
    Ok(ScanBounds { scope, cutoff })
}

/// Plans the deletion of the table's orphan files, and of the files in its trash that are due.
///
/// The caller must have checked that the table allows deletion, and that no commit to it can still
/// land. The scan repeats both checks after its listing.
pub fn plan<'a>(
    context: &'a dyn ScanContext,
    settings: &'a DeleteOrphanFilesSettings,
    table: Table,
    bounds: ScanBounds,
    started: SystemTime,
) -> BoxFuture<'a, Result<ScanResult, Error>> {
    let ScanBounds { scope, cutoff } = bounds;
    match table {
        Table::Iceberg(table) => {
            iceberg::plan(context, settings, table, scope, cutoff.into(), started).boxed()
        }
        Table::Delta(table) => {
            delta::plan(context, settings, table, scope, cutoff, started).boxed()
        }
    }
}
