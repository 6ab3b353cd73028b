//! The order of the steps for a Delta table: a full VACUUM.

use std::collections::{BTreeSet, HashSet};
use std::time::SystemTime;

use chrono::{DateTime, Utc};

use super::judge::{Planned, SHORTEST_SAFE_AGE, Scan, sift};
use super::listing::Listing;
use super::live::LiveSet;
use super::neighbours::{Evidence, NestedTables};
use super::owned::OwnedPaths;
use super::scope::{Layout, Scope};
use super::strays::{self, Content, ListedFile};
use super::terms::Terms;
use super::versions::ScannedVersions;
use super::{ScanContext, unlisted};
use crate::api::DeleteOrphanFilesSpec;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, duration, safeguard};
use crate::delta::CHANGE_DATA_FOLDER;
use crate::delta::log::LOG_FOLDER;
use crate::delta::table::DeltaTable;
use crate::removal::guards;
use crate::table::{LogRules, Table};

/// Where UniForm keeps its Iceberg metadata.
const UNIFORM_FOLDER: &str = "metadata";

fn cutoff(
    spec: &DeleteOrphanFilesSpec,
    table: &DeltaTable,
    now: SystemTime,
) -> Result<SystemTime, Error> {
    let Some(older_than) = &spec.older_than else {
        return Ok(now - table.retention()?);
    };
    let cutoff = duration::parse_cutoff(older_than, now)
        .map_err(|error| Error::new(ErrorKind::InvalidSpec, error))?;
    if spec.keep_default_retention {
        return Ok(cutoff.min(now - table.retention()?));
    }
    if !spec.allow_short_retention && cutoff > now - table.retention()? {
        return Err(Error::new(
            ErrorKind::RetentionTooShort,
            format!(
                "olderThan: {older_than} is inside the table's retention of {}, so versions that readers count on would \
             lose their files. Leave it out, lower delta.deletedFileRetentionDuration, or set allowShortRetention: true.",
                humantime::format_duration(table.retention()?)
            ),
        ));
    }
    // What is written while we run is never an orphan.
    Ok(cutoff.min(now))
}

fn has_uniform(table: &DeltaTable, format: &str) -> bool {
    let formats = table
        .head
        .metadata
        .configuration
        .get("delta.universalFormat.enabledFormats");
    formats.is_some_and(|formats| {
        formats
            .split(',')
            .any(|name| name.trim().eq_ignore_ascii_case(format))
    })
}

fn layout(table: &DeltaTable) -> Layout {
    let partitions = table
        .head
        .metadata
        .partition_columns
        .iter()
        .map(|name| format!("{name}="));
    let uniform = has_uniform(table, "iceberg").then_some(UNIFORM_FOLDER);
    Layout {
        owned: safeguard!(
            "a vacuum deletes only where the table writes",
            OwnedPaths::of_delta(table),
            OwnedPaths::Everything
        ),
        visible_prefixes: partitions.chain([CHANGE_DATA_FOLDER.to_owned()]).collect(),
        protected: [LOG_FOLDER]
            .into_iter()
            .chain(uniform)
            .map(|name| table.root.join(name))
            .collect(),
    }
}

async fn nested_tables(
    context: &dyn ScanContext,
    table: &DeltaTable,
    evidence: Evidence,
    mut tables: NestedTables<'_>,
) -> Result<BTreeSet<String>, Error> {
    let own_markers = [LOG_FOLDER]
        .into_iter()
        .chain(has_uniform(table, "hudi").then_some(".hoodie"));
    let own_markers: Vec<Location> = own_markers.map(|name| table.root.join(name)).collect();
    for marker in evidence
        .markers
        .iter()
        .filter(|marker| !own_markers.iter().any(|own| own.same_place(marker)))
    {
        tables.note_marker(marker)?;
    }
    let uniform = table.root.join(UNIFORM_FOLDER);
    let is_stray =
        |file: &&ListedFile| !(has_uniform(table, "iceberg") && uniform.contains(&file.location));
    let files: Vec<&ListedFile> = evidence.metadata_files().filter(is_stray).collect();
    let note = |file: &Location, content: &Content| match content {
        // UniForm may only be switched off for a while, and its readers may not know.
        Content::Metadata(summary) if summary.is_uniform && uniform.contains(file) => tables
            .note_directory(
                &uniform,
                "this table's UniForm metadata",
                "Choose another location",
            ),
        _ => tables.note_foreign(file, content, false),
    };
    strays::read_nested(context, &table.identity(), &files, note).await?;
    Ok(tables.nested)
}

/// `first` was loaded after `started`.
pub async fn plan(
    context: &dyn ScanContext,
    spec: &DeleteOrphanFilesSpec,
    first: DeltaTable,
    started: SystemTime,
) -> Result<Planned, Error> {
    let (connection, identity) = (&context.handle().connection, first.identity());
    guards::check_table(&Table::from(&first))?;
    first.head.protocol.check_vacuum_allowed(&first.root)?;
    let (stores, cutoff_time) = (connection.stores(), cutoff(spec, &first, started)?);
    let scope = Scope::new(connection, &identity, layout(&first), spec).await?;
    context.check_none_can_land(&identity).await?;

    let cutoff_ms = DateTime::<Utc>::from(cutoff_time).timestamp_millis();
    let origin = context.log_origin(&first).await?;
    let mut versions = ScannedVersions {
        first: Table::from(&first),
        newer: None,
        log_rules: Some(LogRules { cutoff_ms, origin }),
    };
    let mut walker = versions.walker(stores, context.progress());
    let (mut live, mut released) = (LiveSet::new(&scope.root, spec), HashSet::new());
    let release = |file: Location| _ = released.insert(file.key());
    let list = Listing::of(&scope, live.hasher.clone(), context.progress());
    let walk = async {
        walker
            .walk_and_release(&versions.first, &mut live.inserter(), release)
            .await
    };
    let (mut listing, verdict) = tokio::try_join!(list, walk)?;
    let unreferenced = sift(&mut listing, &scope, &mut live)?;
    let evidence = Evidence::gather(
        connection,
        &identity.location,
        Vec::new(),
        &scope,
        &mut listing,
    )
    .await?;
    let tables = NestedTables {
        own: &identity.location,
        scope: &scope,
        ignored_uuids: &spec.ignore_table_uuids,
        nested: BTreeSet::new(),
    };
    let nested = nested_tables(context, &first, evidence, tables).await?;

    // Reading all that can take long, and whatever has become needed by now stays.
    context.check_none_can_land(&identity).await?;
    let latest = DeltaTable::load(stores, &identity.location).await?;
    guards::check_same_table(&versions.first, &Table::from(&latest))?;
    latest.head.protocol.check_vacuum_allowed(&latest.root)?;
    let keeps_more = cutoff(spec, &latest, started)? < cutoff_time
        || (has_uniform(&latest, "iceberg") && !has_uniform(&first, "iceberg"));
    if keeps_more || latest.head.version < first.head.version {
        let message = format!(
            "The table at {} changed what it keeps during the run. Run again.",
            identity.location
        );
        return Err(Error::new(ErrorKind::ReadFailed, message));
    }
    versions.newer = Some(Table::from(&latest));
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

    // However short the table's retention, a file that its log has never named may be part of a write in progress.
    let unnamed_cutoff = if spec.allow_short_retention {
        cutoff_time
    } else {
        cutoff_time.min(started - SHORTEST_SAFE_AGE)
    };
    // A replica's files are as old as their copy, which says nothing.
    let released_cutoff = if context.handle().is_replica {
        started
    } else {
        cutoff_time
    }
    .into();
    let inconsistent_log = verdict.inconsistency;
    if let Some(problem) = &inconsistent_log {
        tracing::warn!("The vacuum keeps every file that the log has not removed. {problem}");
    }
    let must_check_outside =
        !spec.allow_missing_files && !released.is_empty() && live.has_files_outside();
    let scanned = scope.root.clone();
    let terms = Terms {
        cutoff: unnamed_cutoff.into(),
        nested,
        released,
        released_cutoff,
        inconsistent_log,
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
    let planned = scan
        .conclude(versions.into_latest(), terms, started)
        .await?;
    if must_check_outside && planned.plan.doomed.files > 0 {
        latest.check_replacements_outside(stores, &scanned).await?;
    }
    Ok(planned)
}
