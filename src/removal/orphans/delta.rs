//! The steps of an orphan scan of a Delta table, which is a full VACUUM.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use super::findings::Findings;
use super::listing::Listing;
use super::metadata_files::{self, ListedFile, MetadataContent};
use super::other_tables::{NestedTables, TableEvidence};
use super::owned_paths::OwnedPaths;
use super::referenced::ReferencedSet;
use super::scan::{MAX_WRITE_DURATION, Scan, ScanResult, collect_unreferenced};
use super::scope::{Layout, Scope};
use super::versions::ScannedVersions;
use super::{ScanContext, unlisted};
use crate::api::task::DeleteOrphanFilesSettings;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, duration, safeguard};
use crate::delta::CHANGE_DATA_FOLDER;
use crate::delta::log::LOG_FOLDER;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::storage::Stores;
use crate::table::{LogRules, Table};

/// The folder in which UniForm keeps its Iceberg metadata.
const UNIFORM_FOLDER: &str = "metadata";

/// Returns the time before which a removed or unreferenced file may be deleted. Fails if that is
/// within the table's retention, unless the task sets `allowShortRetention`.
pub fn cutoff(
    settings: &DeleteOrphanFilesSettings,
    table: &DeltaTable,
    now: SystemTime,
) -> Result<SystemTime, Error> {
    let Some(older_than) = &settings.older_than else {
        return Ok(now - table.retention()?);
    };
    let cutoff = older_than.at(now);
    if settings.keep_default_retention {
        return Ok(cutoff.min(now - table.retention()?));
    }
    if !settings.allow_short_retention && cutoff > now - table.retention()? {
        let retention = duration::format(table.retention()?);
        let message = format!(
            "olderThan: {older_than} is inside the table's retention of {retention}, so versions \
             that readers rely on would lose their files."
        );
        return Err(Error::new(ErrorKind::RetentionTooShort, message).with_hint(
            "Leave it out, lower delta.deletedFileRetentionDuration, or set allowShortRetention: \
             true.",
        ));
    }
    // A file that is written during the run must never count as an orphan.
    Ok(cutoff.min(now))
}

/// Returns true if UniForm generates metadata in `format` for this table.
fn has_uniform(table: &DeltaTable, format: &str) -> bool {
    let formats = table
        .snapshot
        .metadata
        .configuration
        .get("delta.universalFormat.enabledFormats");
    formats.is_some_and(|formats| {
        formats
            .split(',')
            .any(|name| name.trim().eq_ignore_ascii_case(format))
    })
}

pub fn layout(table: &DeltaTable) -> Layout {
    let partitions = table
        .snapshot
        .metadata
        .partition_columns
        .iter()
        .map(|name| format!("{name}="));
    let mut protected = vec![table.root.join(LOG_FOLDER)];
    if has_uniform(table, "iceberg") {
        protected.push(table.root.join(UNIFORM_FOLDER));
    }
    Layout {
        owned: safeguard!(
            "a vacuum deletes only where the table writes",
            OwnedPaths::of_delta(table),
            OwnedPaths::Everything
        ),
        visible_prefixes: partitions.chain([CHANGE_DATA_FOLDER.to_owned()]).collect(),
        protected,
    }
}

/// Returns the keys of the tables that are nested in the scanned directory. Fails if another table
/// shares the directory.
async fn nested_tables(
    context: &dyn ScanContext,
    table: &DeltaTable,
    evidence: TableEvidence,
    mut tables: NestedTables<'_>,
) -> Result<BTreeSet<String>, Error> {
    let mut own_markers = vec![table.root.join(LOG_FOLDER)];
    if has_uniform(table, "hudi") {
        own_markers.push(table.root.join(".hoodie"));
    }
    for marker in evidence
        .markers
        .iter()
        .filter(|marker| !own_markers.iter().any(|own| own.is_same_location(marker)))
    {
        tables.add_marker(marker)?;
    }
    let uniform = table.root.join(UNIFORM_FOLDER);
    let is_foreign =
        |file: &&ListedFile| !(has_uniform(table, "iceberg") && uniform.contains(&file.location));
    let files: Vec<&ListedFile> = evidence.metadata_files().filter(is_foreign).collect();
    let add_table = |file: &Location, content: &MetadataContent| match content {
        // UniForm may be disabled only temporarily, and Iceberg readers may still use its files.
        MetadataContent::Metadata(summary) if summary.is_uniform && uniform.contains(file) => {
            tables.add_directory(
                &uniform,
                "this table's UniForm metadata",
                "Choose another location.",
            )
        }
        _ => tables.add_foreign_metadata(file, content, false),
    };
    metadata_files::read_nested(context, &table.identity(), &files, add_table).await?;
    Ok(tables.nested)
}

/// Loads the table again. Fails if it has been replaced, if it may not be vacuumed any more, or if
/// it retains more than `first` did, because the scan so far relied on the old settings.
async fn reload(
    stores: &Stores,
    settings: &DeleteOrphanFilesSettings,
    first: &DeltaTable,
    started: SystemTime,
) -> Result<DeltaTable, Error> {
    let location = first.identity().location;
    let latest = DeltaTable::load(stores, &location).await?;
    guards::check_same_table(&Table::from(first), &Table::from(&latest))?;
    latest
        .snapshot
        .protocol
        .check_vacuum_allowed(&latest.root)?;
    let retains_more = cutoff(settings, &latest, started)? < cutoff(settings, first, started)?
        || (has_uniform(&latest, "iceberg") && !has_uniform(first, "iceberg"));
    if retains_more || latest.snapshot.version < first.snapshot.version {
        let message = format!("The table at {location} changed what it keeps during the run.");
        return Err(Error::new(ErrorKind::ReadFailed, message).with_hint("Run again."));
    }
    Ok(latest)
}

/// Plans a vacuum. `first` must have been loaded after `started`.
///
/// A file is kept if either `first` or the version after the listing needs it. A write that commits
/// even later is protected only by the cutoff, which must therefore outlast the longest write. The
/// scan fails while one of our own commits can still land, because such a commit may reference
/// files of any age.
pub async fn plan(
    context: &dyn ScanContext,
    settings: &DeleteOrphanFilesSettings,
    first: DeltaTable,
    scope: Scope,
    cutoff_time: SystemTime,
    started: SystemTime,
) -> Result<ScanResult, Error> {
    let connection = &context.handle().connection;
    let stores = connection.stores();
    let identity = first.identity();
    let cutoff_ms = DateTime::<Utc>::from(cutoff_time).timestamp_millis();
    let origin = context.log_origin(&first).await?;
    let mut versions = ScannedVersions {
        first: Table::from(&first),
        newer: None,
        log_rules: Some(LogRules { cutoff_ms, origin }),
    };
    let mut walker = versions.walker(stores, context.progress());
    let mut referenced = ReferencedSet::new(&scope.root, settings);
    let mut released = HashSet::new();
    let release = |file: Location| _ = released.insert(file.location_hash());
    let list = Listing::of(&scope, referenced.hasher.clone(), context.progress());
    let walk = async {
        walker
            .walk_and_report_expired(&versions.first, &mut referenced.inserter(), release)
            .await
    };
    let (mut listing, consistency) = tokio::try_join!(list, walk)?;
    let unreferenced = collect_unreferenced(&mut listing, &scope, &mut referenced)?;
    let evidence = TableEvidence::gather(
        connection,
        &identity.location,
        Vec::new(),
        &scope,
        &mut listing,
    )
    .await?;
    let tables = NestedTables {
        table_location: &identity.location,
        scope: &scope,
        ignored_uuids: &settings.ignore_table_uuids,
        nested: BTreeSet::new(),
    };
    let nested = nested_tables(context, &first, evidence, tables).await?;

    // The steps above can take a long time. Files that have become referenced meanwhile are kept.
    // A file of our own moves from a pending write to an unsettled commit and then into the table,
    // so these three are read in that order, and after the listing.
    let pending_writes = context.pending_writes(&identity).await?;
    context.check_none_can_land(&identity).await?;
    let latest = reload(stores, settings, &first, started).await?;
    versions.newer = Some(Table::from(&latest));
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

    // A file that the log has never named may be part of a write in progress, however short the
    // table's retention is.
    let unlogged_cutoff = if settings.allow_short_retention {
        cutoff_time
    } else {
        cutoff_time.min(started - MAX_WRITE_DURATION)
    };
    // In a replica, a file's modification time is the time of its copy. It says nothing about when
    // the file was removed, so it must not delay the deletion.
    let released_cutoff = if context.handle().is_replica {
        started
    } else {
        cutoff_time
    }
    .into();
    let inconsistent_log = consistency.inconsistency;
    if let Some(problem) = &inconsistent_log {
        tracing::warn!("The vacuum keeps every file that the log has not removed. {problem}");
    }
    // The files that replaced the removed ones may be outside the scanned directory, where the
    // listing cannot show whether they exist.
    let must_check_outside =
        !settings.allow_missing_files && !released.is_empty() && referenced.has_files_outside();
    let scanned = scope.root.clone();
    let findings = Findings {
        cutoff: unlogged_cutoff.into(),
        nested,
        pending_writes,
        released,
        released_cutoff,
        time_until_release: consistency
            .earliest_retained_ms
            .map(|time_ms| Duration::from_millis(time_ms.abs_diff(cutoff_ms))),
        inconsistent_log,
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
    let planned = scan
        .into_plan(versions.into_latest(), findings, started)
        .await?;
    if must_check_outside && planned.plan.to_delete.files > 0 {
        latest.check_replacements_outside(stores, &scanned).await?;
    }
    Ok(planned)
}
