//! Finds the tables of catalogs that we cannot see, by their metadata files.

use std::collections::BTreeSet;

use super::ancestry::Ancestry;
use super::lineage::{self, Lineage, OwnDirectories};
use crate::common::Error;
use crate::common::location::Location;
use crate::iceberg::table::IcebergTable;
use crate::removal::guards;
use crate::removal::orphans::neighbours::{Evidence, NestedTables, table_root};
use crate::removal::orphans::scope::Scope;
use crate::removal::orphans::strays::{self, Content, ListedFile, may_be_metadata};
use crate::removal::orphans::{KeptPaths, ScanContext};
use crate::table::Table;

/// The check before an orphan scan. It refuses a shared directory, and returns the keys of the tables that are nested
/// in the scan. `table` must have been loaded after the evidence was gathered.
pub async fn check_before_scan(
    context: &dyn ScanContext,
    table: &IcebergTable,
    scope: &Scope,
    evidence: &Evidence,
    ignored_uuids: &[String],
) -> Result<(BTreeSet<String>, Lineage), Error> {
    let mut tables = NestedTables {
        own: &table.location,
        scope,
        ignored_uuids,
        nested: BTreeSet::new(),
    };
    evidence
        .markers
        .iter()
        .try_for_each(|marker| tables.note_marker(marker))?;

    let directories = OwnDirectories::of(table)?;
    let is_nested = |file: &&ListedFile| {
        table_root(&file.location).is_some() && !directories.holds(&file.location)
    };
    let (nested, others): (Vec<&ListedFile>, Vec<&ListedFile>) =
        evidence.metadata_files().partition(is_nested);
    let ancestry = Ancestry::of(table);
    let note_nested = |file: &Location, content: &Content| match (content, table_root(file)) {
        (Content::Metadata(summary), Some(root)) if ancestry.has_uuid(&summary.uuid) => tables
            .note_directory(
                &root,
                &format!("a copy of this table ({file})"),
                "Scan the table's own location",
            ),
        _ => tables.note_foreign(file, content, false),
    };
    strays::read_nested(context, &table.identity(), &nested, note_nested).await?;

    let note_foreign = |file: &Location, content: &Content| {
        tables.note_foreign(file, content, directories.holds(file))
    };
    let lineage = lineage::examine(context, table, &others, ignored_uuids, note_foreign).await?;
    Ok((tables.nested, lineage))
}

/// The check before a task that deletes files by name, such as expiry. It refuses a fork of the table and metadata
/// that cannot be decoded, and returns the files that the task must keep.
///
/// A foreign UUID is no obstacle, because dropping a table and creating it again leaves one behind, and such a task
/// deletes only what this table has referenced.
pub async fn check_other_histories(
    context: &dyn ScanContext,
    table: &IcebergTable,
    ignored_uuids: &[String],
) -> Result<KeptPaths, Error> {
    let stores = context.handle().connection.stores();
    let mut listed: Vec<Location> = Vec::new();
    let mut files = Vec::new();
    for directory in table.metadata_directories()? {
        if !listed.iter().any(|earlier| earlier.same_place(&directory)) {
            files.extend(ListedFile::list(stores, &directory, is_visible_metadata).await?);
            listed.push(directory);
        }
    }
    let ancestry = Ancestry::of(table);
    if files.iter().all(|file| ancestry.names(file.name())) {
        return Ok(KeptPaths::default());
    }

    // Metadata that was committed while we listed must not be taken for a second catalog's.
    let latest = context.handle().load_iceberg().await?;
    guards::check_same_table(&Table::from(table), &Table::from(&latest))?;
    let files: Vec<&ListedFile> = files.iter().collect();
    let lineage = lineage::examine(context, &latest, &files, ignored_uuids, |_, _| Ok(())).await?;
    lineage.others.kept_paths(stores, |_| false).await
}

/// The orphan scan never looks at hidden files, which writers use as temporary ones.
fn is_visible_metadata(name: &str) -> bool {
    may_be_metadata(name) && !name.starts_with(['.', '_'])
}
