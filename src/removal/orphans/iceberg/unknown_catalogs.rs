//! Detects tables in catalogs that we have no access to, by their metadata files.

use std::collections::BTreeSet;

use super::ancestry::Ancestry;
use super::lineage::{self, Lineage, OwnDirectories};
use crate::common::Error;
use crate::common::location::Location;
use crate::iceberg::table::IcebergTable;
use crate::removal::guards;
use crate::removal::orphans::metadata_files::{self, ListedFile, MetadataContent, may_be_metadata};
use crate::removal::orphans::other_tables::{NestedTables, TableEvidence, table_root};
use crate::removal::orphans::scope::Scope;
use crate::removal::orphans::{KeptPaths, ScanContext};
use crate::table::Table;

/// Fails if another table or a fork shares the scanned directory. Otherwise returns the keys of the
/// nested tables, and the lineage of the table's own metadata files.
///
/// `table` must have been loaded after the evidence was gathered.
pub async fn check_before_scan(
    context: &dyn ScanContext,
    table: &IcebergTable,
    scope: &Scope,
    evidence: &TableEvidence,
    ignored_uuids: &[String],
) -> Result<(BTreeSet<String>, Lineage), Error> {
    let mut tables = NestedTables {
        table_location: &table.location,
        scope,
        ignored_uuids,
        nested: BTreeSet::new(),
    };
    for marker in &evidence.markers {
        tables.add_marker(marker)?;
    }

    let directories = OwnDirectories::of(table)?;
    let is_nested = |file: &&ListedFile| {
        table_root(&file.location).is_some() && !directories.contains(&file.location)
    };
    let (nested, others): (Vec<&ListedFile>, Vec<&ListedFile>) =
        evidence.metadata_files().partition(is_nested);
    let ancestry = Ancestry::of(table);
    let add_nested_table =
        |file: &Location, content: &MetadataContent| match (content, table_root(file)) {
            (MetadataContent::Metadata(summary), Some(root))
                if ancestry.has_uuid(&summary.uuid) =>
            {
                tables.add_directory(
                    &root,
                    &format!("a copy of this table ({file})"),
                    "Scan the table's own location.",
                )
            }
            _ => tables.add_foreign_metadata(file, content, false),
        };
    metadata_files::read_nested(context, &table.identity(), &nested, add_nested_table).await?;

    let add_foreign_table = |file: &Location, content: &MetadataContent| {
        tables.add_foreign_metadata(file, content, directories.contains(file))
    };
    let lineage =
        lineage::classify_metadata_files(context, table, &others, ignored_uuids, add_foreign_table)
            .await?;
    Ok((tables.nested, lineage))
}

/// Returns the files that other histories of the table need. This is the check for a task that
/// finds its garbage through metadata, such as expiry. It fails for a fork of the table and for
/// metadata that cannot be decoded.
///
/// Unlike the orphan scan, it accepts metadata with another UUID. Dropping a table and creating it
/// again leaves such files, and the task deletes only files that this table has referenced.
pub async fn check_other_histories(
    context: &dyn ScanContext,
    table: &IcebergTable,
    ignored_uuids: &[String],
) -> Result<KeptPaths, Error> {
    let stores = context.handle().connection.stores();
    let mut listed: Vec<Location> = Vec::new();
    let mut files = Vec::new();
    for directory in table.metadata_directories()? {
        if !listed
            .iter()
            .any(|earlier| earlier.is_same_location(&directory))
        {
            files.extend(ListedFile::list(stores, &directory, is_visible_metadata).await?);
            listed.push(directory);
        }
    }
    let ancestry = Ancestry::of(table);
    if files.iter().all(|file| ancestry.is_logged(file.name())) {
        return Ok(KeptPaths::default());
    }

    // Without this reload, metadata that was committed during the listing would look like that of a
    // second catalog.
    let latest = context.handle().load_iceberg().await?;
    guards::check_same_table(&Table::from(table), &Table::from(&latest))?;
    let files: Vec<&ListedFile> = files.iter().collect();
    let lineage =
        lineage::classify_metadata_files(context, &latest, &files, ignored_uuids, |_, _| Ok(()))
            .await?;
    lineage.others.kept_paths(stores, |_| false).await
}

/// Returns true for a metadata file that is not hidden. Writers use hidden names for temporary
/// files, which the orphan scan ignores too.
fn is_visible_metadata(name: &str) -> bool {
    may_be_metadata(name) && !name.starts_with(['.', '_'])
}
