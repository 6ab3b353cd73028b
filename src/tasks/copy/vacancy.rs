//! Whether a copy may start a replica in a directory.

use futures::TryStreamExt;

use super::access::diverged;
use super::identity::are_in_history;
use crate::api::OnDiverged;
use crate::api::task::CopyTableSettings;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::delta::log::LOG_FOLDER;
use crate::iceberg::metadata::{TableMetadata, hadoop_version, is_metadata_file};
use crate::replica::{ReplicaRecord, ReplicaRecords, Target};
use crate::state::StateLocation;
use crate::storage::{Entry, EntryKind, ListDepth, Stores};

const METADATA_FOLDER: &str = "metadata";
const HUDI_FOLDER: &str = ".hoodie";
/// Older Hadoop and EMR clients mark a folder on S3 with an empty object whose key ends like this.
const FOLDER_MARKER_SUFFIX: &str = "_$folder$";

/// Refuses a directory that holds another table or someone else's files. Call it when the target's catalog has no
/// table in that directory: the directory may still hold a table that is known by another name.
///
/// `record` is this table's replica record. `source` is `None` for a Delta table.
pub async fn check_vacant(
    target: &Target,
    record: Option<&ReplicaRecord>,
    settings: &CopyTableSettings,
    source: Option<&TableMetadata>,
) -> Result<(), Error> {
    let records = ReplicaRecords::of(&target.handle.connection, &target.identity);
    let Some(refusal) = find_obstacle(target, record, settings, source).await? else {
        return Ok(());
    };
    // Another copy of this table may have started since `record` was read. It writes its record before any file.
    if record.is_none() && records.record().await?.is_some() {
        return Ok(());
    }
    Err(refusal)
}

async fn find_obstacle(
    target: &Target,
    record: Option<&ReplicaRecord>,
    settings: &CopyTableSettings,
    source: Option<&TableMetadata>,
) -> Result<Option<Error>, Error> {
    let stores = target.handle.connection.stores();
    let directory = &target.identity.location;
    let may_replace = settings.on_diverged == OnDiverged::Replace;
    let another_table = |sign: &Location| {
        Error::new(
            ErrorKind::TargetDiverged,
            format!(
                "The replica would lie in {directory}, which holds a table other than the source (see {sign}). Choose \
             another target; or, once that table is not needed, drop it and delete its files."
            ),
        )
    };

    let log = directory.join(LOG_FOLDER);
    if source.is_some() && has_child(stores, &log, |_| true).await? {
        return Ok(Some(another_table(&log)));
    }
    let mut seeded = None;
    if let Some(file) = newest_metadata_file(stores, directory).await?
        && let Some(content) = stores.read_if_present(&file).await?
    {
        let found = TableMetadata::parse_file(&file, &content).ok();
        seeded = found.filter(|found| source.is_some() && found.table_uuid == target.identity.uuid);
        if seeded.is_none() {
            return Ok(Some(another_table(&file)));
        }
    }

    if let Some(record) = record {
        let is_gone = record.latest.is_some() && !may_replace;
        return Ok(is_gone.then(|| diverged(target, "was published, and is gone")));
    }
    if let Some((seeded, source)) = seeded.zip(source) {
        if may_replace {
            return Ok(None);
        }
        // Metadata that was copied byte for byte still names the source's location, so nobody can have written to it.
        let is_usable = Location::parse(&seeded.location)
            .is_ok_and(|location| location.is_same_location(directory));
        if is_usable && !are_in_history(seeded.ref_snapshot_ids(), source) {
            let problem = format!(
                "would lie in {directory}, which holds a table with snapshots that the source lacks"
            );
            return Ok(Some(diverged(target, &problem)));
        }
    }
    if settings.adopt_existing_files {
        return Ok(None);
    }
    Ok(find_file(target).await?.map(|file| {
        Error::new(ErrorKind::TargetDiverged, format!(
            "The replica would lie in {directory}, which holds files that no copy of this table wrote, such as {file}. \
             Choose another target, or empty that directory. If another tool copied the source's files there, set \
             adoptExistingFiles: true."
        ))
    }))
}

/// The highest version of Hadoop's layout among the metadata files in `directory`, or 0.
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
    let described = stores
        .store_for(&folder)
        .await?
        .fill_stats(&folder, files)
        .await;
    let described = described.map_err(|error| error.to_read_error(&folder))?;
    let age = |file: &Entry| {
        (
            file.stat.map(|stat| stat.modified_micros),
            hadoop_version(&file.key),
            file.key.clone(),
        )
    };
    Ok(described
        .into_iter()
        .max_by_key(age)
        .map(|file| folder.join(&file.key)))
}

/// Any one file in the target's directory, apart from nested tables and Lakewarden's own state. It lists one folder at
/// a time and stops at the first file, so a large directory costs no more than a small one.
async fn find_file(target: &Target) -> Result<Option<Location>, Error> {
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
                let is_ignored = ignored.iter().any(|place| place.is_same_location(&child));
                if is_ignored || entry.key.ends_with(FOLDER_MARKER_SUFFIX) {
                    continue;
                }
                // A key such as `a//b` lists as a folder without a name, which cannot be entered.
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

/// Whether `folder` is the root of a table, or of a replica whose first copy has not finished.
async fn is_table(stores: &Stores, folder: &Location) -> Result<bool, Error> {
    Ok(
        has_child(stores, &folder.join(METADATA_FOLDER), is_metadata_file).await?
            || has_child(stores, &folder.join(LOG_FOLDER), |_| true).await?
            || has_child(stores, &folder.join(HUDI_FOLDER), |_| true).await?
            || stores
                .exists(&StateLocation::in_table_directory(folder).replica_record())
                .await?,
    )
}

async fn has_child(
    stores: &Stores,
    folder: &Location,
    matches: fn(&str) -> bool,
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
        if page.iter().any(|entry| matches(&entry.key)) {
            return Ok(true);
        }
    }
    Ok(false)
}
