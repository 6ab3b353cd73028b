//! The order of the steps for an Iceberg table.

mod ancestry;
mod lineage;
mod other_histories;
mod pending;
mod unseen;

use std::time::SystemTime;

use chrono::{DateTime, Utc};

pub use self::unseen::check_other_histories;
use super::judge::{Planned, SHORTEST_SAFE_AGE, Scan, sift};
use super::kafka::PendingKafkaFiles;
use super::listing::Listing;
use super::live::LiveSet;
use super::neighbours::Evidence;
use super::owned::OwnedPaths;
use super::scope::{Layout, Scope};
use super::terms::Terms;
use super::versions::ScannedVersions;
use super::{ScanContext, unlisted};
use crate::api::DeleteOrphanFilesSpec;
use crate::api::retention::DEFAULT_ORPHAN_AGE;
use crate::catalog::TableHandle;
use crate::common::{Error, ErrorKind, duration, safeguard};
use crate::iceberg::flink;
use crate::iceberg::table::IcebergTable;
use crate::removal::guards;
use crate::storage::Stat;
use crate::table::Table;

const DEFAULT_AGE: &str = "3d";

fn cutoff(spec: &DeleteOrphanFilesSpec, now: SystemTime) -> Result<DateTime<Utc>, Error> {
    let older_than = spec.older_than.as_deref().unwrap_or(DEFAULT_AGE);
    let cutoff = duration::parse_cutoff(older_than, now)
        .map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
    let cutoff = if spec.keep_default_retention {
        cutoff.min(now - DEFAULT_ORPHAN_AGE)
    } else {
        cutoff
    };
    if cutoff > now - SHORTEST_SAFE_AGE && !spec.allow_short_retention {
        return Err(Error::new(
            ErrorKind::RetentionTooShort,
            format!(
                "olderThan: {older_than} is less than 24 hours ago, so the files of a write in progress could be deleted. \
             Use 24h or more, or set allowShortRetention: true while nothing writes to the table."
            ),
        ));
    }
    // What is written while we run is never an orphan.
    Ok(cutoff.min(now).into())
}

/// Loads the table again, and returns `None` if it is still at the version `first`. Fails if it has
/// been replaced, or if the guards no longer allow deleting its files.
async fn load_if_newer(
    handle: &TableHandle,
    first: &IcebergTable,
) -> Result<Option<IcebergTable>, Error> {
    let latest = handle.load_iceberg().await?;
    guards::check_same_table(&Table::from(first), &Table::from(&latest))?;
    if latest
        .metadata_location
        .same_place(&first.metadata_location)
    {
        return Ok(None);
    }
    Ok(Some(latest))
}

/// `first` was loaded after `started`.
pub async fn plan(
    context: &dyn ScanContext,
    spec: &DeleteOrphanFilesSpec,
    first: IcebergTable,
    started: SystemTime,
) -> Result<Planned, Error> {
    let (handle, progress, identity) = (context.handle(), context.progress(), first.identity());
    let visible_prefixes = first
        .metadata
        .partition_field_names()
        .map(|name| format!("{name}="))
        .collect();
    let mut versions = ScannedVersions {
        first: Table::from(&first),
        newer: None,
        log_rules: None,
    };
    guards::check_table(&versions.first)?;
    let connection = &handle.connection;
    let (cutoff, stores) = (cutoff(spec, started)?, connection.stores());
    let layout = Layout {
        owned: safeguard!(
            "an Iceberg scan deletes only where the table writes",
            OwnedPaths::of_iceberg(&first)?,
            OwnedPaths::Everything
        ),
        visible_prefixes,
        protected: Vec::new(),
    };
    let scope = Scope::new(connection, &identity, layout, spec).await?;
    context.check_none_can_land(&identity).await?;

    let mut live = LiveSet::new(&scope.root, spec);
    let mut walker = versions.walker(stores, progress);
    let list = Listing::of(&scope, live.hasher.clone(), progress);
    let walk = async { walker.walk(&versions.first, &mut live.inserter()).await };
    let check_format = guards::check_no_other_format(connection, &first);
    let ((), mut listing, _) = tokio::try_join!(check_format, list, walk)?;
    let unreferenced = sift(&mut listing, &scope, &mut live)?;
    let mut directories = first.metadata_directories()?;
    directories.extend(
        first
            .metadata
            .path_property(flink::MANIFESTS_PATH, &first.metadata_location)?,
    );
    let evidence = Evidence::gather(
        connection,
        &identity.location,
        directories,
        &scope,
        &mut listing,
    )
    .await?;

    // Metadata that was committed while we listed must not be taken for a second catalog's.
    let mut newer = load_if_newer(handle, &first).await?;
    let table = newer.as_ref().unwrap_or(&first);
    let (nested, mut lineage) =
        unseen::check_before_scan(context, table, &scope, &evidence, &spec.ignore_table_uuids)
            .await?;
    // Once a single commit's metadata file is old enough to be an orphan, its files are orphans too.
    let is_recent = |stat: Stat| stat.modified_micros >= cutoff.timestamp_micros();
    lineage
        .others
        .single_commits
        .retain(|file| file.stat.is_none_or(is_recent));
    let other_histories = lineage
        .others
        .kept_paths(stores, |file| live.has_path_of(file))
        .await?;
    let flink_files =
        pending::flink_files(stores, &table.metadata, &scope, &evidence.files).await?;

    // Reading all that can take long, and whatever has become reachable by now stays.
    context.check_none_can_land(&identity).await?;
    newer = load_if_newer(handle, &first).await?;
    versions.newer = newer.as_ref().map(Table::from);
    versions
        .walk_newer(&mut walker, &mut live.inserter())
        .await?;
    unlisted::account_for(
        stores,
        &versions,
        &scope,
        &mut live,
        listing.has_links,
        spec.allow_missing_files,
    )
    .await?;

    let table = newer.unwrap_or(first);
    let terms = Terms {
        cutoff,
        nested,
        flink_files,
        kafka_files: Some(PendingKafkaFiles::of(&table.metadata, started)),
        other_histories,
        superseded: lineage.superseded,
        metadata_directories: table.metadata_directories()?,
        ..Default::default()
    };
    let scan = Scan {
        context,
        spec,
        scope,
        live,
        listing,
        unreferenced,
    };
    scan.conclude(versions.into_latest(), terms, started).await
}
