//! Computes one table's claim, reading only what is new since the previous survey.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};

use super::resolver::Resolver;
use crate::api::TableFormat;
use crate::api::ownership::places::{self, PrefixSet};
use crate::api::ownership::{Claim, ClaimUpdate, Cursor};
use crate::catalog::{Connection, Source, TableHandle};
use crate::common::location::{Location, LocationRef, StoreId};
use crate::common::text::shorten;
use crate::common::{Error, digest, host, safeguard};
use crate::delta::paths::Named;
use crate::delta::reach::Need;
use crate::delta::table::DeltaTable;
use crate::iceberg::manifest::{self, ManifestFile};
use crate::iceberg::metadata::{self, PATH_PROPERTIES, Snapshot, is_metadata_file};
use crate::iceberg::reader::{Reader, whole};
use crate::iceberg::table::IcebergTable;
use crate::table::Table;

/// A survey reads many tables at once, so each reads fewer manifests at a time than a run does.
const CONCURRENT_MANIFESTS: usize = 4;
const MAX_ERROR_BYTES: usize = 300;
/// Snapshots of format version 1 have no sequence numbers, so their times say which are new. Writers' clocks may differ
/// by this much.
const CLOCK_SKEW_SECONDS: i64 = 3600;

/// Returns a hash that tells tables apart. Two tables can share a UUID and a location, but not a catalog entry.
pub fn entry_of(handle: &TableHandle) -> String {
    let connection = &handle.connection;
    let directory = match &handle.source {
        Source::Storage(directory) => Some(directory.clone()),
        Source::Catalog(identifier) => connection.directory_of(identifier),
    };
    let entry = match directory {
        Some(directory) => format!(
            "{:?} {}",
            handle.format,
            Resolver::of(connection).directory(&directory)
        ),
        None => connection.entry_address(&handle.name()),
    };
    digest::sha256_of_parts(&[&entry])[..16].to_owned()
}

/// Returns a hash of the table's UUID, its location and its write paths.
pub fn identity_hash(table: &Table) -> String {
    let identity = table.identity();
    let location = identity.location.to_string();
    let mut parts = vec![identity.uuid.as_deref().unwrap_or_default(), &location];
    parts.extend(PATH_PROPERTIES.map(|key| table.properties().get(key).map_or("", String::as_str)));
    digest::sha256_of_parts(&parts)[..10].to_owned()
}

fn version_hash(version: &str) -> String {
    digest::sha256_of_parts(&[version])[..10].to_owned()
}

/// Collects the prefixes of the files that are not where the table's own writers put them.
struct Collector {
    format: TableFormat,
    location: Location,
    write_paths: Vec<Location>,
    resolver: Resolver,
    prefixes: PrefixSet,
    /// The first error. A retryable one takes precedence, because more of the table may become readable.
    error: Option<Error>,
}

impl Collector {
    fn add(&mut self, file: &LocationRef<'_>) {
        let is_usual = match self.location.key_of(file) {
            Some(relative) if places::is_usual_in_location(self.format, relative) => true,
            _ => {
                let mut relatives = self.write_paths.iter().filter_map(|path| path.key_of(file));
                relatives.any(|relative| places::is_usual_in_write_path(&self.location, relative))
            }
        };
        // No task deletes in a store that we do not support.
        if !is_usual && !matches!(file.to_location().store_id(), StoreId::Unsupported { .. }) {
            self.prefixes.add(&self.resolver.parent_of(file));
        }
    }

    fn add_text(&mut self, path: &str) {
        if let Some(file) = LocationRef::parse(path) {
            self.add(&file);
        }
    }

    fn note(&mut self, failure: Error) {
        if self
            .error
            .as_ref()
            .is_none_or(|known| failure.is_retryable && !known.is_retryable)
        {
            self.error = Some(failure);
        }
    }

    fn should_stop(&self) -> bool {
        self.error
            .as_ref()
            .is_some_and(|failure| failure.is_retryable)
    }
}

fn write_paths<'a>(property: impl Fn(&str) -> Option<&'a str>) -> Vec<Location> {
    PATH_PROPERTIES
        .into_iter()
        .filter_map(|key| Location::parse(property(key)?).ok())
        .collect()
}

/// Returns a claim that has the table's location and write paths, for which no manifest is read.
pub fn located(table: &Table, resolver: &mut Resolver) -> Claim {
    let mut claim = Claim::default();
    let paths = write_paths(|key| table.properties().get(key).map(String::as_str));
    locate(&mut claim, &table.identity().location, &paths, resolver);
    claim
}

/// Fills in the location and the write paths of a claim.
fn locate(
    claim: &mut Claim,
    location: &Location,
    write_paths: &[Location],
    resolver: &mut Resolver,
) {
    let own = resolver.directory(location);
    // On a local disk, these two folders may be symbolic links to somewhere else.
    let folders = ["data", "metadata"].map(|folder| resolver.directory(&location.join(folder)));
    claim.write_paths = folders
        .into_iter()
        .filter(|folder| !places::contains(&own, folder))
        .collect();
    safeguard!(
        "a claim has write paths",
        claim
            .write_paths
            .extend(write_paths.iter().map(|path| resolver.directory(path))),
        ()
    );
    claim.write_paths.sort();
    claim.write_paths.dedup();
    claim.location = Some(own);
}

pub fn with_error(mut claim: Claim, connection: &Connection, failure: &Error) -> ClaimUpdate {
    claim.error = Some(shorten(
        &connection.to_failure(&failure).message,
        MAX_ERROR_BYTES,
    ));
    claim.retryable = failure.is_retryable;
    claim.cursor = None;
    ClaimUpdate::Extend(claim)
}

/// Returns the claim of a table that could not be loaded: its location and write paths, as far as they can be found.
pub async fn of_unloadable(mut claim: Claim, handle: &TableHandle, failure: &Error) -> ClaimUpdate {
    let connection = &handle.connection;
    claim.entry = entry_of(handle);
    let metadata_file = failure.file().filter(|file| is_metadata_file(file.name()));
    let mut location = match &handle.source {
        Source::Storage(directory) if !is_metadata_file(directory.name()) => {
            Some(directory.clone())
        }
        Source::Storage(_) => None,
        Source::Catalog(identifier) => connection.directory_of(identifier),
    };
    let mut paths = Vec::new();
    if let Some(file) = metadata_file {
        // A file of a newer format version, or of an encrypted table, still says where its table is.
        let content = if failure.is_retryable {
            None
        } else {
            connection.stores().read(file).await.ok()
        };
        let owner = content.and_then(|content| {
            let json = metadata::json_of(file.name(), &content).ok()?;
            metadata::LenientMetadata::parse(&json)
        });
        if let Some(owner) = &owner {
            paths = write_paths(|key| owner.properties.get(key)?.as_str());
        }
        let recorded = owner.and_then(|owner| Location::parse(&owner.location?).ok());
        let folder = file.parent();
        let above_folder = folder
            .as_ref()
            .filter(|folder| folder.name() == "metadata")
            .and_then(Location::parent);
        if above_folder.is_none() {
            paths.extend(folder.clone());
        }
        location = location.or(recorded).or(above_folder).or(folder);
    }
    if let Some(location) = location {
        locate(&mut claim, &location, &paths, &mut Resolver::of(connection));
    }
    with_error(claim, connection, failure)
}

fn cursor_of(table: &Table, entry: &str) -> Cursor {
    let identity = identity_hash(table);
    match table {
        Table::Iceberg(table) => Cursor {
            identity,
            version: version_hash(&format!("{entry} {}", table.pointer)),
            position: table
                .metadata
                .snapshots
                .iter()
                .filter_map(|found| found.sequence_number)
                .max()
                .unwrap_or(0),
            committed_at: table.metadata.last_updated_ms / 1000,
        },
        Table::Delta(table) => Cursor {
            identity,
            version: version_hash(&format!(
                "{entry} {} {}",
                table.head.version,
                table.updated_ms()
            )),
            position: table.head.version.cast_signed(),
            committed_at: table.updated_ms() / 1000,
        },
    }
}

/// Returns true if this version continues the history that the cursor was taken from. A table that was registered
/// again from another metadata file, or whose log was replaced, may reuse sequence numbers or versions.
fn continues(table: &Table, entry: &str, earlier: &Cursor) -> bool {
    match table {
        Table::Iceberg(table) => {
            let log = &table.metadata.metadata_log;
            let is_in_log = log.iter().any(|found| {
                version_hash(&format!("{entry} {}", found.metadata_file)) == earlier.version
            });
            let log_has_overflowed = log
                .first()
                .is_some_and(|oldest| oldest.timestamp_ms / 1000 > earlier.committed_at);
            is_in_log || log_has_overflowed
        }
        Table::Delta(table) => {
            let commit = table.log.commit(earlier.position.cast_unsigned());
            commit
                .is_some_and(|commit| commit.location.last_modified / 1000 == earlier.committed_at)
        }
    }
}

/// Returns `None` if the table has not changed since `earlier`.
pub async fn of_loaded(
    mut claim: Claim,
    handle: &TableHandle,
    table: &Table,
    earlier: Option<Cursor>,
) -> Option<ClaimUpdate> {
    let connection = &handle.connection;

    claim.entry = entry_of(handle);
    let cursor = cursor_of(table, &claim.entry);
    if earlier.as_ref() == Some(&cursor) {
        return None;
    }
    let earlier = earlier.filter(|earlier| {
        earlier.identity == cursor.identity && continues(table, &claim.entry, earlier)
    });

    let mut collector = Collector {
        format: claim.format,
        location: table.identity().location,
        write_paths: write_paths(|key| table.properties().get(key).map(String::as_str)),
        resolver: Resolver::of(connection),
        prefixes: PrefixSet::default(),
        error: None,
    };
    locate(
        &mut claim,
        &collector.location,
        &collector.write_paths,
        &mut collector.resolver,
    );
    match table {
        Table::Iceberg(table) => {
            let is_directory = matches!(&handle.source, Source::Storage(place) if !is_metadata_file(place.name()))
                || (handle.identifier().is_some() && !connection.has_entries());
            claim.metadata_location = (!is_directory).then(|| table.metadata_location.to_string());
            collect_iceberg(connection, table, earlier.as_ref(), &mut collector).await;
        }
        Table::Delta(table) => {
            if let Err(failure) =
                collect_delta(connection, table, earlier.as_ref(), &mut collector).await
            {
                collector.note(failure);
            }
        }
    }
    claim.prefixes = safeguard!(
        "a claim has prefixes",
        collector.prefixes.into_sorted(),
        Vec::new()
    );
    if let Some(failure) = &collector.error {
        return Some(with_error(claim, connection, failure));
    }
    claim.cursor = Some(cursor.to_string());
    if earlier.is_some() {
        return Some(ClaimUpdate::Extend(claim));
    }
    claim.computed_at = host::utc_now().timestamp();
    Some(ClaimUpdate::Replace(claim))
}

fn is_new(snapshot: &Snapshot, earlier: &Cursor) -> bool {
    match snapshot.sequence_number {
        Some(number) if number > 0 => number > earlier.position,
        _ => snapshot.time() / 1000 >= earlier.committed_at - CLOCK_SKEW_SECONDS,
    }
}

/// Goes on past a file that is damaged or missing, so that a broken table claims whatever can be read.
async fn collect_iceberg(
    connection: &Connection,
    table: &IcebergTable,
    earlier: Option<&Cursor>,
    collector: &mut Collector,
) {
    let metadata = &table.metadata;
    collector.add(&table.metadata_location.as_ref());
    metadata
        .metadata_log
        .iter()
        .for_each(|entry| collector.add_text(&entry.metadata_file));
    let statistics = metadata
        .statistics
        .iter()
        .chain(&metadata.partition_statistics);
    statistics.for_each(|file| collector.add_text(&file.statistics_path));

    let (new, old): (Vec<&Snapshot>, Vec<&Snapshot>) = metadata
        .snapshots
        .iter()
        .partition(|snapshot| earlier.is_none_or(|earlier| is_new(snapshot, earlier)));
    if new.is_empty() {
        return;
    }
    let reader = Reader::new(connection.stores());
    let holder = &table.metadata_location;
    // New snapshots inherit most of their manifests from the last old one, and the earlier claim covers those.
    let mut covered = HashSet::new();
    if let Some(last_old) = old
        .iter()
        .max_by_key(|snapshot| (snapshot.sequence_number, snapshot.time()))
        && let Ok(listed) = reader.list(last_old, holder).await
        && let Ok((manifests, _)) = whole(listed.found, &listed.file)
    {
        covered.extend(manifests.into_iter().map(|manifest| manifest.path));
    }

    let mut unread: BTreeMap<String, ManifestFile> = BTreeMap::new();
    let mut lists = reader.lists(new, holder).boxed();
    while !collector.should_stop()
        && let Some(listed) = lists.next().await
    {
        let manifests = listed.and_then(|listed| {
            collector.add(&listed.file.as_ref());
            whole(listed.found, &listed.file)
        });
        match manifests {
            Ok((manifests, _)) => {
                let new = manifests
                    .into_iter()
                    .filter(|manifest| !covered.contains(&manifest.path));
                unread.extend(new.map(|manifest| (manifest.path.clone(), manifest)));
            }
            Err(failure) => collector.note(failure),
        }
    }
    drop(lists);

    let reader = &reader;
    let read = |manifest: ManifestFile| async move {
        let file = crate::iceberg::absolute(&manifest.path, holder)?.to_location();
        let (files, _) = reader
            .decode(&file, manifest.length, |bytes| {
                manifest::read_live_files(bytes)
            })
            .await?;
        Ok::<_, Error>(files)
    };
    unread.keys().for_each(|path| collector.add_text(path));
    let mut manifests = stream::iter(unread.into_values())
        .map(read)
        .buffer_unordered(CONCURRENT_MANIFESTS)
        .boxed();
    while !collector.should_stop()
        && let Some(files) = manifests.next().await
    {
        match files {
            Ok(files) => files.iter().for_each(|(path, _)| collector.add_text(path)),
            Err(failure) => collector.note(failure),
        }
    }
}

async fn collect_delta(
    connection: &Connection,
    table: &DeltaTable,
    earlier: Option<&Cursor>,
    collector: &mut Collector,
) -> Result<(), Error> {
    let stores = connection.stores();
    let mut visit = |file: Named, need: Need| {
        if need != Need::Released {
            collector.add(&file.location.as_ref());
        }
        Ok(())
    };
    if let Some(earlier) = earlier {
        return table
            .walk_since(stores, earlier.position.cast_unsigned(), &mut visit)
            .await;
    }
    table
        .walk_state(stores, table.retention_cutoff_ms(), &mut visit)
        .await?;
    table
        .walk_history(stores, table.retention_cutoff_ms(), &mut visit)
        .await
}
