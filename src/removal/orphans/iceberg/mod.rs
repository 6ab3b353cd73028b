//! The steps of an orphan scan of an Iceberg table.

mod ancestry;
mod flink_checkpoints;
mod lineage;
mod other_histories;
mod unknown_catalogs;

use std::time::SystemTime;

use chrono::{DateTime, Utc};

pub use self::unknown_catalogs::check_other_histories;
use super::findings::Findings;
use super::kafka::PendingKafkaFiles;
use super::listing::Listing;
use super::other_tables::TableEvidence;
use super::owned_paths::OwnedPaths;
use super::referenced::ReferencedSet;
use super::scan::{MAX_WRITE_DURATION, Scan, ScanResult, collect_unreferenced};
use super::scope::{Layout, Scope};
use super::versions::ScannedVersions;
use super::{ScanContext, unlisted};
use crate::api::retention::DEFAULT_ORPHAN_AGE;
use crate::api::task::DeleteOrphanFilesSettings;
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind, safeguard};
use crate::iceberg::flink;
use crate::iceberg::table::IcebergTable;
use crate::removal::guards;
use crate::storage::FileStat;
use crate::table::Table;

/// Returns the time before which an unreferenced file may be deleted. Fails if that is less than 24
/// hours ago, unless the task sets `allowShortRetention`.
pub fn cutoff(settings: &DeleteOrphanFilesSettings, now: SystemTime) -> Result<SystemTime, Error> {
    let default_cutoff = now - DEFAULT_ORPHAN_AGE;
    let Some(older_than) = &settings.older_than else {
        return Ok(default_cutoff);
    };
    let mut cutoff = older_than.at(now);
    if settings.keep_default_retention {
        cutoff = cutoff.min(default_cutoff);
    }
    if cutoff > now - MAX_WRITE_DURATION && !settings.allow_short_retention {
        let message = format!(
            "olderThan: {older_than} is less than 24 hours ago, so the files of a write in \
             progress could be deleted."
        );
        return Err(Error::new(ErrorKind::RetentionTooShort, message).with_hint(
            "Use 24h or more, or set allowShortRetention: true while nothing writes to the table.",
        ));
    }
    // A file that is written during the run must never count as an orphan.
    Ok(cutoff.min(now))
}

pub fn layout(table: &IcebergTable) -> Result<Layout, Error> {
    let partition_fields = table.metadata.partition_field_names();
    Ok(Layout {
        owned: safeguard!(
            "an Iceberg scan deletes only where the table writes",
            OwnedPaths::of_iceberg(table)?,
            OwnedPaths::Everything
        ),
        visible_prefixes: partition_fields.map(|name| format!("{name}=")).collect(),
        protected: Vec::new(),
    })
}

/// Loads the table again, and returns `None` if it is still at the version `first`. Fails if it has
/// been replaced, or if the guards refuse the new version.
async fn load_if_newer(
    handle: &TableHandle,
    first: &IcebergTable,
) -> Result<Option<IcebergTable>, Error> {
    let latest = handle.load_iceberg().await?;
    guards::check_same_table(&Table::from(first), &Table::from(&latest))?;
    if latest
        .metadata_location
        .is_same_location(&first.metadata_location)
    {
        return Ok(None);
    }
    Ok(Some(latest))
}

/// Plans an orphan scan. `first` must have been loaded after `started`.
///
/// The table is loaded twice more. The first reload follows the listing, so that every listed
/// metadata file that our own catalog committed is known as part of our history. The second comes
/// after the slow steps, and its files are kept too, which covers a commit that has added old files
/// during the scan.
///
/// Another tool's write that commits even later is protected only by the cutoff, which must
/// therefore outlast the longest write. Our own writes have records, which protect their files. The
/// scan fails while one of our own commits can still land, because such a commit may reference
/// files of any age.
pub async fn plan(
    context: &dyn ScanContext,
    settings: &DeleteOrphanFilesSettings,
    first: IcebergTable,
    scope: Scope,
    cutoff: DateTime<Utc>,
    started: SystemTime,
) -> Result<ScanResult, Error> {
    let handle = context.handle();
    let progress = context.progress();
    let connection = &handle.connection;
    let stores = connection.stores();
    let identity = first.identity();
    let mut versions = ScannedVersions {
        first: Table::from(&first),
        newer: None,
        log_rules: None,
    };

    let mut referenced = ReferencedSet::new(&scope.root, settings);
    let mut walker = versions.walker(stores, progress);
    let list = Listing::of(&scope, referenced.hasher.clone(), progress);
    let walk = async {
        walker
            .walk(&versions.first, &mut referenced.inserter())
            .await
    };
    let check_format = guards::check_no_other_format(connection, &first);
    let ((), mut listing, _) = tokio::try_join!(check_format, list, walk)?;
    let unreferenced = collect_unreferenced(&mut listing, &scope, &mut referenced)?;
    let mut directories = first.metadata_directories()?;
    if let Some(path) = first
        .metadata
        .path_property(flink::MANIFESTS_PATH, &first.metadata_location)?
    {
        directories.push(path);
    }
    let evidence = TableEvidence::gather(
        connection,
        &identity.location,
        directories,
        &scope,
        &mut listing,
    )
    .await?;

    // Without this reload, metadata that was committed during the listing would look like that of a
    // second catalog.
    let mut newer = load_if_newer(handle, &first).await?;
    let table = newer.as_ref().unwrap_or(&first);
    let (nested, mut lineage) = unknown_catalogs::check_before_scan(
        context,
        table,
        &scope,
        &evidence,
        &settings.ignore_table_uuids,
    )
    .await?;
    // Once the metadata file of a single commit is old enough to be an orphan, so are its files.
    let is_recent = |stat: FileStat| stat.modified_micros >= cutoff.timestamp_micros();
    lineage
        .others
        .single_commits
        .retain(|file| file.stat.is_none_or(is_recent));
    let other_histories = lineage
        .others
        .kept_paths(stores, |file| referenced.has_path_of(file))
        .await?;
    let flink_files =
        flink_checkpoints::flink_files(stores, &table.metadata, &scope, &evidence.files).await?;

    // The steps above can take a long time. Files that have become referenced meanwhile are kept.
    // A file of our own moves from a pending write to an unsettled commit and then into the table,
    // so these three are read in that order, and after the listing.
    let pending_writes = context.pending_writes(&identity).await?;
    context.check_none_can_land(&identity).await?;
    newer = load_if_newer(handle, &first).await?;
    versions.newer = newer.as_ref().map(Table::from);
    versions
        .walk_newer(&mut walker, &mut referenced.inserter())
        .await?;
    unlisted::check_and_resolve(
        stores,
        &versions,
        &scope,
        &mut referenced,
        listing.has_links,
        settings.allow_missing_files,
    )
    .await?;

    let table = newer.unwrap_or(first);
    let findings = Findings {
        cutoff,
        nested,
        flink_files,
        kafka_files: Some(PendingKafkaFiles::of(&table.metadata, started)),
        pending_writes,
        other_histories,
        superseded: lineage.superseded,
        metadata_directories: table.metadata_directories()?,
        ..Default::default()
    };
    let scan = Scan {
        context,
        settings,
        scope,
        referenced,
        listing,
        unreferenced,
    };
    scan.into_plan(versions.into_latest(), findings, started)
        .await
}
