//! Checks that a copy may start a replica in a directory.

use futures::TryStreamExt;

use super::identity::are_in_history;
use super::target_checks::diverged_error;
use crate::api::OnDiverged;
use crate::api::task::CopyTableSettings;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::log::LOG_FOLDER;
use crate::iceberg::metadata::{TableMetadata, hadoop_version, is_metadata_file};
use crate::replica::{ReplicaRecord, ReplicaRecords, Target};
use crate::state::StateLocation;
use crate::storage::{Entry, EntryKind, ListDepth, Stores};

pub const METADATA_FOLDER: &str = "metadata";
const HUDI_FOLDER: &str = ".hoodie";
/// Older Hadoop and EMR clients mark a folder on S3 with an empty object whose key ends like this.
const FOLDER_MARKER_SUFFIX: &str = "_$folder$";

/// Refuses a target directory that holds another table or someone else's files.
///
/// Call it when the target's catalog has no table in that directory under the replica's name. The
/// directory may still hold a table that has another name, or is in another catalog.
///
/// `record` is this table's replica record. `source` is `None` for a Delta table.
pub async fn check_unoccupied(
    target: &Target,
    record: Option<&ReplicaRecord>,
    settings: &CopyTableSettings,
    source: Option<&TableMetadata>,
) -> Result<(), Error> {
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let Some(refusal) = find_reason_to_refuse(target, record, settings, source).await? else {
        return Ok(());
    };
    // Another copy of this table may have started since `record` was read. A copy writes its record
    // before any file, so if there is a record now, that copy has found the directory unoccupied.
    if record.is_none() && records.record().await?.is_some() {
        return Ok(());
    }
    Err(refusal)
}

/// Returns `Ok(Some(_))` if the directory is occupied, and `Err` if it could not be examined.
async fn find_reason_to_refuse(
    target: &Target,
    record: Option<&ReplicaRecord>,
    settings: &CopyTableSettings,
    source: Option<&TableMetadata>,
) -> Result<Option<Error>, Error> {
    let stores = target.handle.connection.stores();
    let directory = &target.identity.location;
    let may_replace = settings.on_diverged == OnDiverged::Replace;

    let delta_log = directory.join(LOG_FOLDER);
    if source.is_some() && has_child(stores, &delta_log, |_| true).await? {
        return Ok(Some(other_table_error(directory, &delta_log)));
    }
    // Iceberg metadata is acceptable only if it has the source's UUID.
    let mut existing_metadata = None;
    if let Some(file) = newest_metadata_file(stores, directory).await?
        && let Some(content) = stores.read_if_present(&file).await?
    {
        existing_metadata = TableMetadata::parse_file(&file, &content)
            .ok()
            .filter(|found| source.is_some() && found.table_uuid == target.identity.uuid);
        if existing_metadata.is_none() {
            return Ok(Some(other_table_error(directory, &file)));
        }
    }

    if let Some(record) = record {
        if record.latest.is_some() && !may_replace {
            let problem = "was published by an earlier copy, but no longer exists";
            return Ok(Some(diverged_error(target, problem)));
        }
        return Ok(None);
    }
    if let Some((existing, source)) = existing_metadata.zip(source) {
        if may_replace {
            return Ok(None);
        }
        // Metadata that was copied byte for byte still names the source's location. It is not a
        // table in this directory, so nobody can have committed to it.
        let is_table_here = Location::parse(&existing.location)
            .is_ok_and(|location| location.is_same_location(directory));
        if is_table_here && !are_in_history(existing.ref_snapshot_ids(), source) {
            let problem = format!(
                "would be in {directory}, which holds a table with snapshots that the source lacks"
            );
            return Ok(Some(diverged_error(target, &problem)));
        }
    }
    if settings.adopt_existing_files {
        return Ok(None);
    }
    let foreign_file = find_any_file(target).await?;
    Ok(foreign_file.map(|file| foreign_files_error(directory, &file)))
}

fn other_table_error(directory: &Location, evidence: &Location) -> Error {
    let message = format!(
        "The target directory {directory} holds a table other than the source (see {evidence})."
    );
    Error::new(ErrorKind::TargetDiverged, message).with_hint(
        "Choose another target. If you do not need that table, you can instead drop it and delete \
         its files.",
    )
}

fn foreign_files_error(directory: &Location, example: &Location) -> Error {
    let message = format!(
        "The target directory {directory} holds files that no copy of this table wrote, such as \
         {example}."
    );
    Error::new(ErrorKind::TargetDiverged, message).with_hint(
        "Choose another target, or empty that directory. If another tool copied the source's files \
         there, set adoptExistingFiles: true.",
    )
}

/// Returns the highest `N` of the table's files named `vN.metadata.json`, or 0 if it has none.
pub async fn highest_hadoop_version(stores: &Stores, directory: &Location) -> Result<u64, Error> {
    let files = stores.children(&directory.join(METADATA_FOLDER)).await?;
    Ok(files
        .iter()
        .filter_map(|file| hadoop_version(&file.key))
        .max()
        .unwrap_or_default())
}

async fn newest_metadata_file(
    stores: &Stores,
    directory: &Location,
) -> Result<Option<Location>, Error> {
    let folder = directory.join(METADATA_FOLDER);
    let mut files = stores.children(&folder).await?;
    files.retain(|file| is_metadata_file(&file.key));
    let store = stores.store_for(&folder).await?;
    let files = store
        .fill_stats(&folder, files)
        .await
        .map_err(|error| error.to_read_error(&folder))?;
    let sort_key = |file: &Entry| {
        (
            file.stat.map(|stat| stat.modified_micros),
            hadoop_version(&file.key),
            file.key.clone(),
        )
    };
    let newest = files.into_iter().max_by_key(sort_key);
    Ok(newest.map(|file| folder.join(&file.key)))
}

/// Returns any one file in the target's directory, ignoring nested tables and Lakewarden's state.
///
/// It lists one folder at a time and stops at the first file, so a large directory costs no more
/// than a small one.
async fn find_any_file(target: &Target) -> Result<Option<Location>, Error> {
    let connection = &target.handle.connection;
    let stores = connection.stores();
    let root = &target.identity.location;
    let mut ignored: Vec<Location> = connection.reserved_locations().collect();
    ignored.push(StateLocation::in_table_directory(root).root().clone());

    let mut pending = vec![root.clone()];
    while let Some(folder) = pending.pop() {
        if !folder.is_same_location(root) && is_table(stores, &folder).await? {
            continue;
        }
        let mut pages = stores
            .store_for(&folder)
            .await?
            .list(&folder, ListDepth::Children);
        while let Some(page) = pages
            .try_next()
            .await
            .map_err(|error| error.to_read_error(&folder))?
        {
            for entry in page {
                let child = folder.join(&entry.key);
                let is_ignored = ignored.iter().any(|other| other.is_same_location(&child));
                if is_ignored || entry.key.ends_with(FOLDER_MARKER_SUFFIX) {
                    continue;
                }
                // A key such as `a//b` is listed as a folder without a name, which cannot be
                // entered.
                let can_enter = folder.contains(&child) && !folder.is_same_location(&child);
                if entry.kind != EntryKind::Directory || !can_enter {
                    return Ok(Some(child));
                }
                pending.push(child);
            }
        }
    }
    Ok(None)
}

/// Returns whether `folder` is the root of a table, or of a replica whose first copy is unfinished.
async fn is_table(stores: &Stores, folder: &Location) -> Result<bool, Error> {
    let replica_record = StateLocation::in_table_directory(folder).replica_record();
    Ok(
        has_child(stores, &folder.join(METADATA_FOLDER), is_metadata_file).await?
            || has_child(stores, &folder.join(LOG_FOLDER), |_| true).await?
            || has_child(stores, &folder.join(HUDI_FOLDER), |_| true).await?
            || stores.exists(&replica_record).await?,
    )
}

async fn has_child(
    stores: &Stores,
    folder: &Location,
    name_matches: fn(&str) -> bool,
) -> Result<bool, Error> {
    let mut pages = stores
        .store_for(folder)
        .await?
        .list(folder, ListDepth::Children);
    while let Some(page) = pages
        .try_next()
        .await
        .map_err(|error| error.to_read_error(folder))?
    {
        if page.iter().any(|entry| name_matches(&entry.key)) {
            return Ok(true);
        }
    }
    Ok(false)
}
