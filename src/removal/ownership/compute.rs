//! Computes one table's claim, reading only what is new since the previous survey.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, stream};

use super::resolver::LocationResolver;
use crate::api::TableFormat;
use crate::api::ownership::canonical_url::{self, PrefixSet};
use crate::api::ownership::{Claim, ClaimUpdate, Cursor};
use crate::catalog::{Connection, Source, TableHandle};
use crate::common::location::{Location, LocationRef, StoreId};
use crate::common::text::shorten;
use crate::common::{Error, digest, host, safeguard};
use crate::delta::paths::ResolvedFile;
use crate::delta::references::FileStatus;
use crate::delta::table::DeltaTable;
use crate::iceberg::manifest::{self, ManifestFile};
use crate::iceberg::metadata::{self, PATH_PROPERTIES, Snapshot, is_metadata_file};
use crate::iceberg::reader::{Reader, require_decoded};
use crate::iceberg::table::IcebergTable;
use crate::table::Table;

/// A survey reads many tables at once, so it reads fewer manifests of each at a time than a run
/// does.
const CONCURRENT_MANIFESTS: usize = 4;
const MAX_ERROR_BYTES: usize = 300;
/// Stored claims contain hashes of these lengths, in hex digits.
const ENTRY_HASH_LENGTH: usize = 16;
const CURSOR_HASH_LENGTH: usize = 10;
/// Snapshots of format version 1 have no sequence numbers, so new ones are recognised by their
/// timestamps. The clocks of writers are assumed to differ by at most this much.
const CLOCK_SKEW_SECONDS: i64 = 3600;

/// Returns a hash of the table's catalog entry, or of its directory if it has no entry. This
/// identifies the table, whereas a UUID and a location can be shared by two tables.
pub fn entry_hash(handle: &TableHandle) -> String {
    let connection = &handle.connection;
    let directory = match &handle.source {
        Source::Storage(directory) => Some(directory.clone()),
        Source::Catalog(identifier) => connection.directory_of(identifier),
    };
    let entry = match directory {
        Some(directory) => format!(
            "{:?} {}",
            handle.format,
            LocationResolver::of(connection).directory(&directory)
        ),
        None => connection.entry_address(&handle.name()),
    };
    digest::sha256_of_parts(&[&entry])[..ENTRY_HASH_LENGTH].to_owned()
}

/// Returns a hash of the table's UUID, its location and its write paths.
pub fn identity_hash(table: &Table) -> String {
    let identity = table.identity();
    let location = identity.location.to_string();
    let mut parts = vec![identity.uuid.as_deref().unwrap_or_default(), &location];
    parts.extend(PATH_PROPERTIES.map(|key| table.properties().get(key).map_or("", String::as_str)));
    digest::sha256_of_parts(&parts)[..CURSOR_HASH_LENGTH].to_owned()
}

fn version_hash(version: &str) -> String {
    digest::sha256_of_parts(&[version])[..CURSOR_HASH_LENGTH].to_owned()
}

/// Collects the prefixes of the referenced files that are not where the table's own writers put
/// files. The claim's location and write paths already cover all other files.
struct PrefixCollector {
    format: TableFormat,
    location: Location,
    write_paths: Vec<Location>,
    resolver: LocationResolver,
    prefixes: PrefixSet,
    /// The first error. A retryable error replaces one that is not, because a retry may find more
    /// prefixes.
    error: Option<Error>,
}

impl PrefixCollector {
    fn add(&mut self, file: &LocationRef<'_>) {
        let is_usual = match self.location.relative_path_of(file) {
            Some(relative) if canonical_url::is_usual_in_location(self.format, relative) => true,
            _ => {
                let mut relatives = self
                    .write_paths
                    .iter()
                    .filter_map(|path| path.relative_path_of(file));
                relatives
                    .any(|relative| canonical_url::is_usual_in_write_path(&self.location, relative))
            }
        };
        // No task deletes files in an unsupported store, so those files need no claim.
        if !is_usual && !matches!(file.to_location().store_id(), StoreId::Unsupported { .. }) {
            self.prefixes.add(&self.resolver.parent_of(file));
        }
    }

    fn add_path(&mut self, path: &str) {
        if let Some(file) = LocationRef::parse(path) {
            self.add(&file);
        }
    }

    fn record_error(&mut self, error: Error) {
        if self
            .error
            .as_ref()
            .is_none_or(|known| error.is_retryable && !known.is_retryable)
        {
            self.error = Some(error);
        }
    }

    /// Returns true after a retryable error. The next survey then reads the table again.
    fn should_stop(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.is_retryable)
    }
}

fn write_paths<'a>(property: impl Fn(&str) -> Option<&'a str>) -> Vec<Location> {
    PATH_PROPERTIES
        .into_iter()
        .filter_map(|key| Location::parse(property(key)?).ok())
        .collect()
}

/// Returns a claim that has only the table's location and write paths. It reads no manifest.
pub fn location_claim(table: &Table, resolver: &mut LocationResolver) -> Claim {
    let mut claim = Claim::default();
    let paths = write_paths(|key| table.properties().get(key).map(String::as_str));
    set_locations(&mut claim, &table.identity().location, &paths, resolver);
    claim
}

/// Fills in the location and the write paths of a claim.
fn set_locations(
    claim: &mut Claim,
    location: &Location,
    write_paths: &[Location],
    resolver: &mut LocationResolver,
) {
    let own = resolver.directory(location);
    // On a local disk, these two folders may be symbolic links to another directory.
    let folders = ["data", "metadata"].map(|folder| resolver.directory(&location.join(folder)));
    claim.write_paths = folders
        .into_iter()
        .filter(|folder| !canonical_url::contains(&own, folder))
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

/// Records the error in the claim. The update extends the previous claim instead of replacing it,
/// so a table that cannot be read loses no protection. It has no cursor, so the commits that could
/// not be read do not count as covered.
pub fn update_with_error(mut claim: Claim, connection: &Connection, error: &Error) -> ClaimUpdate {
    claim.error = Some(shorten(
        &connection.to_failure(error).message,
        MAX_ERROR_BYTES,
    ));
    claim.retryable = error.is_retryable;
    claim.cursor = None;
    ClaimUpdate::Extend(claim)
}

/// Returns the update for a table that could not be loaded. It claims the table's location and
/// write paths, as far as they can be found.
pub async fn update_for_unloadable_table(
    mut claim: Claim,
    handle: &TableHandle,
    error: &Error,
) -> ClaimUpdate {
    let connection = &handle.connection;
    claim.entry = entry_hash(handle);
    let metadata_file = error.file().filter(|file| is_metadata_file(file.name()));
    let mut location = match &handle.source {
        Source::Storage(directory) if !is_metadata_file(directory.name()) => {
            Some(directory.clone())
        }
        Source::Storage(_) => None,
        Source::Catalog(identifier) => connection.directory_of(identifier),
    };
    let mut paths = Vec::new();
    if let Some(file) = metadata_file {
        // A file of a newer format version, or of an encrypted table, still gives the location.
        let content = if error.is_retryable {
            None
        } else {
            connection.stores().read(file).await.ok()
        };
        let lenient = content.and_then(|content| {
            let json = metadata::decode_metadata_file(file.name(), &content).ok()?;
            metadata::LenientMetadata::parse(&json)
        });
        if let Some(lenient) = &lenient {
            paths = write_paths(|key| lenient.properties.get(key)?.as_str());
        }
        let recorded = lenient.and_then(|lenient| Location::parse(&lenient.location?).ok());
        let folder = file.parent();
        let table_root = folder
            .as_ref()
            .filter(|folder| folder.name() == "metadata")
            .and_then(Location::parent);
        if table_root.is_none() {
            paths.extend(folder.clone());
        }
        location = location.or(recorded).or(table_root).or(folder);
    }
    if let Some(location) = location {
        set_locations(
            &mut claim,
            &location,
            &paths,
            &mut LocationResolver::of(connection),
        );
    }
    update_with_error(claim, connection, error)
}

/// Returns the cursor that records how far this version of the table has been read.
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
                .filter_map(|snapshot| snapshot.sequence_number)
                .max()
                .unwrap_or(0),
            committed_at: table.metadata.last_updated_ms / 1000,
        },
        Table::Delta(table) => Cursor {
            identity,
            version: version_hash(&format!(
                "{entry} {} {}",
                table.snapshot.version,
                table.updated_ms()
            )),
            position: table.snapshot.version.cast_signed(),
            committed_at: table.updated_ms() / 1000,
        },
    }
}

/// Returns true if this version continues the history that the cursor was taken from, so that only
/// newer commits need to be read.
///
/// Comparing positions is not enough. A table that was registered again from another metadata file,
/// or whose log was replaced, may reuse sequence numbers or versions.
fn continues_history(table: &Table, entry: &str, previous: &Cursor) -> bool {
    match table {
        Table::Iceberg(table) => {
            let log = &table.metadata.metadata_log;
            let is_in_log = log.iter().any(|logged| {
                version_hash(&format!("{entry} {}", logged.metadata_file)) == previous.version
            });
            let log_has_overflowed = log
                .first()
                .is_some_and(|oldest| oldest.timestamp_ms / 1000 > previous.committed_at);
            is_in_log || log_has_overflowed
        }
        Table::Delta(table) => {
            let commit = table.log.commit(previous.position.cast_unsigned());
            commit
                .is_some_and(|commit| commit.location.last_modified / 1000 == previous.committed_at)
        }
    }
}

/// Computes the claim of a table. Returns `None` if the table has not changed since the `previous`
/// cursor.
///
/// If the table continues that cursor's history, only the new commits are read, and the update
/// extends the stored claim. Otherwise everything is read, and the update replaces it.
pub async fn update_for_loaded_table(
    mut claim: Claim,
    handle: &TableHandle,
    table: &Table,
    previous: Option<Cursor>,
) -> Option<ClaimUpdate> {
    let connection = &handle.connection;

    claim.entry = entry_hash(handle);
    let cursor = cursor_of(table, &claim.entry);
    if previous.as_ref() == Some(&cursor) {
        return None;
    }
    let previous = previous.filter(|previous| {
        previous.identity == cursor.identity && continues_history(table, &claim.entry, previous)
    });

    let mut collector = PrefixCollector {
        format: claim.format,
        location: table.identity().location,
        write_paths: write_paths(|key| table.properties().get(key).map(String::as_str)),
        resolver: LocationResolver::of(connection),
        prefixes: PrefixSet::default(),
        error: None,
    };
    set_locations(
        &mut claim,
        &collector.location,
        &collector.write_paths,
        &mut collector.resolver,
    );
    match table {
        Table::Iceberg(table) => {
            let is_storage_directory =
                matches!(&handle.source, Source::Storage(path) if !is_metadata_file(path.name()));
            let is_directory = is_storage_directory
                || (handle.identifier().is_some() && !connection.has_entries());
            claim.metadata_location = (!is_directory).then(|| table.metadata_location.to_string());
            collect_iceberg(connection, table, previous.as_ref(), &mut collector).await;
        }
        Table::Delta(table) => {
            if let Err(error) =
                collect_delta(connection, table, previous.as_ref(), &mut collector).await
            {
                collector.record_error(error);
            }
        }
    }
    claim.prefixes = safeguard!(
        "a claim has prefixes",
        collector.prefixes.into_sorted(),
        Vec::new()
    );
    if let Some(error) = &collector.error {
        return Some(update_with_error(claim, connection, error));
    }
    claim.cursor = Some(cursor.to_string());
    if previous.is_some() {
        return Some(ClaimUpdate::Extend(claim));
    }
    claim.computed_at = host::utc_now().timestamp();
    Some(ClaimUpdate::Replace(claim))
}

/// Returns true if the snapshot may have been committed after the cursor was taken.
fn is_new(snapshot: &Snapshot, previous: &Cursor) -> bool {
    match snapshot.sequence_number {
        Some(number) if number > 0 => number > previous.position,
        _ => snapshot.time_ms() / 1000 >= previous.committed_at - CLOCK_SKEW_SECONDS,
    }
}

/// Collects the prefixes of the files that were added since `previous`, or of all files if there is
/// no cursor. It continues after a damaged or missing file, so that a broken table claims whatever
/// can be read.
async fn collect_iceberg(
    connection: &Connection,
    table: &IcebergTable,
    previous: Option<&Cursor>,
    collector: &mut PrefixCollector,
) {
    let metadata = &table.metadata;
    collector.add(&table.metadata_location.as_ref());
    for entry in &metadata.metadata_log {
        collector.add_path(&entry.metadata_file);
    }
    for file in metadata
        .statistics
        .iter()
        .chain(&metadata.partition_statistics)
    {
        collector.add_path(&file.statistics_path);
    }

    let (new, old): (Vec<&Snapshot>, Vec<&Snapshot>) = metadata
        .snapshots
        .iter()
        .partition(|snapshot| previous.is_none_or(|previous| is_new(snapshot, previous)));
    if new.is_empty() {
        return;
    }
    let reader = Reader::new(connection.stores());
    let metadata_location = &table.metadata_location;
    // New snapshots inherit most of their manifests from the latest old snapshot. The stored claim
    // covers those manifests, so they are not read again.
    let mut covered = HashSet::new();
    if let Some(last_old) = old
        .iter()
        .max_by_key(|snapshot| (snapshot.sequence_number, snapshot.time_ms()))
        && let Ok(listed) = reader.read_manifest_list(last_old, metadata_location).await
        && let Ok((manifests, _)) = require_decoded(listed.outcome, &listed.file)
    {
        covered.extend(manifests.into_iter().map(|manifest| manifest.path));
    }

    let mut unread: BTreeMap<String, ManifestFile> = BTreeMap::new();
    let mut lists = reader.read_manifest_lists(new, metadata_location).boxed();
    while !collector.should_stop()
        && let Some(listed) = lists.next().await
    {
        let manifests = listed.and_then(|listed| {
            collector.add(&listed.file.as_ref());
            require_decoded(listed.outcome, &listed.file)
        });
        match manifests {
            Ok((manifests, _)) => {
                for manifest in manifests {
                    if !covered.contains(&manifest.path) {
                        unread.insert(manifest.path.clone(), manifest);
                    }
                }
            }
            Err(error) => collector.record_error(error),
        }
    }
    drop(lists);
    collect_manifests(&reader, metadata_location, unread, collector).await;
}

/// Collects the prefixes of these manifests, and of the data and delete files that they reference.
async fn collect_manifests(
    reader: &Reader<'_>,
    metadata_location: &Location,
    manifests: BTreeMap<String, ManifestFile>,
    collector: &mut PrefixCollector,
) {
    for path in manifests.keys() {
        collector.add_path(path);
    }
    let read = |manifest: ManifestFile| async move {
        let file = crate::iceberg::parse_absolute(&manifest.path, metadata_location)?.to_location();
        let (files, _) = reader
            .read(&file, manifest.length, |bytes| {
                manifest::read_live_files(bytes)
            })
            .await?;
        Ok::<_, Error>(files)
    };
    let mut results = stream::iter(manifests.into_values())
        .map(read)
        .buffer_unordered(CONCURRENT_MANIFESTS)
        .boxed();
    while !collector.should_stop()
        && let Some(files) = results.next().await
    {
        match files {
            Ok(files) => {
                for (path, _size) in &files {
                    collector.add_path(path);
                }
            }
            Err(error) => collector.record_error(error),
        }
    }
}

/// Collects the prefixes of the files that were added since `previous`. Without a cursor, it covers
/// all files that the table needs within its retention.
async fn collect_delta(
    connection: &Connection,
    table: &DeltaTable,
    previous: Option<&Cursor>,
    collector: &mut PrefixCollector,
) -> Result<(), Error> {
    let stores = connection.stores();
    let mut visit = |file: ResolvedFile, need: FileStatus| {
        if need != FileStatus::Expired {
            collector.add(&file.location.as_ref());
        }
        Ok(())
    };
    if let Some(previous) = previous {
        return table
            .walk_since(stores, previous.position.cast_unsigned(), &mut visit)
            .await;
    }
    table
        .walk_state(stores, table.retention_cutoff_ms(), &mut visit)
        .await?;
    table
        .walk_history(stores, table.retention_cutoff_ms(), &mut visit)
        .await
}
