//! Who else has files in the scan: another table, a nested one, or this table under a second catalog.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Mutex;

use super::listing::{Listing, OTHER_FORMAT_MARKERS, is_notable};
use super::scope::Scope;
use crate::api::location::{Location, file_name};
use crate::api::{Failure, Reason};
use crate::catalog::history::history;
use crate::catalog::{Connection, LoadedTable};
use crate::iceberg::metadata::{self, Ownership, PATH_PROPERTIES, TableMetadata, hadoop_version, is_metadata_file};
use crate::iceberg::{FormatError, flink};
use crate::removal::guards;
use crate::storage::{Depth, EntryKind, StoreError, Stores, blocking};

/// Metadata files can be large, so fewer are read at once than manifests.
const CONCURRENT_READS: usize = 8;
/// Larger ones are read one at a time.
const SMALL_BYTES: u64 = 8 << 20;
/// How `ignoreTableUuids` names a version 1 table that has no UUID.
const NO_UUID: &str = "none";

/// The files and folders, in and around the scan, that tell whose files it holds.
pub struct Evidence {
    pub files: Vec<Location>,
    markers: Vec<Location>,
}

impl Evidence {
    pub async fn gather(
        connection: &Connection,
        table: &LoadedTable,
        scope: &Scope,
        listing: &Listing,
    ) -> Result<Self, Failure> {
        let mut files: Vec<Location> = listing.notable_files.iter().map(|key| scope.root.join(key)).collect();
        let mut markers: Vec<Location> = listing.markers.iter().map(|key| scope.root.join(key)).collect();
        let mut directories = table.metadata_directories()?;
        directories.extend(table.metadata.path_property(flink::MANIFESTS_PATH, &table.metadata_location)?);

        // A scan of anything but the table's root may lie inside a table whose metadata it does not list.
        let real_root = scope.store.real_location(&scope.root).await?;
        let mut ancestor = if table.location.contains(&scope.root) { scope.root.clone() } else { real_root };
        while let Some(parent) = ancestor.parent().filter(|_| !ancestor.same_place(&table.location)) {
            ancestor = parent;
            // Credentials may be confined to `allowedLocations`, and then cannot show us what lies above.
            let may_be_denied =
                connection.allowed_locations().is_some() && !guards::is_allowed(connection, &ancestor).await?;
            for name in OTHER_FORMAT_MARKERS.into_iter().chain(["metadata"]) {
                let folder = ancestor.join(name);
                match scope.store.clone().list(&folder, Depth::Children).try_next().await {
                    Ok(Some(page)) if !page.is_empty() && name != "metadata" => markers.push(folder),
                    Ok(Some(_)) if name == "metadata" => directories.push(folder),
                    Ok(_) => {}
                    Err(StoreError::Denied(_)) if may_be_denied => {}
                    Err(error) => return Err(error.reading(&folder)),
                }
            }
        }

        let mut listed = HashSet::new();
        for directory in directories {
            let is_scanned = scope.key_of(&directory).is_some_and(|key| !scope.hides(key)) && !listing.has_links;
            if !is_scanned && listed.insert(directory.to_string()) {
                let children = connection.stores().children(&directory).await?;
                let notable =
                    children.iter().filter(|entry| entry.kind != EntryKind::Directory && is_notable(&entry.key));
                files.extend(notable.map(|entry| directory.join(&entry.key)));
            }
        }
        Ok(Self { files, markers })
    }
}

struct Neighbours<'a> {
    table: &'a LoadedTable,
    scope: &'a Scope,
    ignored_uuids: &'a [String],
    own_directories: Vec<Location>,
    /// The names of the current metadata file and of those in its log.
    own_versions: HashSet<&'a str>,
    own_snapshots: HashSet<i64>,
    oldest_logged_ms: i64,
    /// Recent versions that our log lacks, each with a stray file that was built on it.
    unknown_bases: BTreeMap<String, Location>,
    nested: BTreeSet<String>,
}

/// Refuses a shared directory, and returns the keys of the tables that are nested in the scan.
pub async fn nested_tables(
    connection: &Connection,
    table: &LoadedTable,
    scope: &Scope,
    evidence: &Evidence,
    ignored_uuids: &[String],
) -> Result<BTreeSet<String>, Failure> {
    let log = &table.metadata.metadata_log;
    let mut own_directories = table.metadata_directories()?;
    own_directories.extend(log.iter().filter_map(|entry| Location::parse(&entry.metadata_file).ok()?.parent()));
    own_directories.dedup_by(|a, b| a.same_place(b));
    let mut neighbours = Neighbours {
        table,
        scope,
        ignored_uuids,
        own_directories,
        own_versions: log
            .iter()
            .map(|entry| file_name(&entry.metadata_file))
            .chain([table.metadata_location.name()])
            .collect(),
        own_snapshots: table.metadata.snapshot_ids(),
        oldest_logged_ms: log.iter().map(|entry| entry.timestamp_ms).min().unwrap_or(table.metadata.last_updated_ms),
        unknown_bases: BTreeMap::new(),
        nested: BTreeSet::new(),
    };
    for marker in &evidence.markers {
        let advice = "Maintain it with a tool for that format, or remove that folder if the table is gone";
        let root = marker.parent().unwrap_or_else(|| marker.clone());
        neighbours.note_claim(&root, &format!("a table of another format ({marker})"), advice)?;
    }

    let unreferenced = evidence.files.iter().filter(|file| {
        is_metadata_file(file.name())
            && !(neighbours.own_versions.contains(file.name()) && neighbours.is_own_directory(file))
    });
    let one_large = &Mutex::new(());
    let mut read = stream::iter(unreferenced.cloned().collect::<Vec<_>>())
        .map(|file| async move {
            Ok::<_, Failure>(Stray::read(connection.stores(), &file, one_large).await?.map(|stray| (file, stray)))
        })
        .buffer_unordered(CONCURRENT_READS);
    while let Some(found) = read.try_next().await? {
        found.map(|(file, stray)| neighbours.examine(&file, stray)).transpose()?;
    }
    // Where writers' clocks differ, versions of our own can look more recent than our log.
    if !neighbours.unknown_bases.is_empty() {
        for ancestor in history(table, "", connection.stores()).await?.versions {
            neighbours.unknown_bases.remove(file_name(&ancestor.metadata_file));
        }
    }
    neighbours.unknown_bases.values().next().map_or(Ok(neighbours.nested), |file| Err(second_catalog(file)))
}

fn second_catalog(file: &Location) -> Failure {
    Reason::SharedLocation.because(format!(
        "A second catalog writes to this table: {file} continues a history that ours does not have. Point the Table \
         at the catalog that writers use; if that history is abandoned, remove its metadata files."
    ))
}

/// A metadata file that the table's log does not name.
struct Stray {
    owner: Ownership,
    metadata: Result<TableMetadata, FormatError>,
}

impl Stray {
    async fn read(stores: &Stores, file: &Location, one_large: &Mutex<()>) -> Result<Option<Self>, Failure> {
        let (store, name) = (stores.holding(file).await?, file.name().to_owned());
        let small = if metadata::is_gzipped(&name) { SMALL_BYTES / 16 } else { SMALL_BYTES };
        let (read, _turn) = match store.read_if_small(file, small).await.transpose() {
            Some(read) => (read, None),
            None => {
                let turn = one_large.lock().await;
                (store.read(file).await, Some(turn))
            }
        };
        if read == Err(StoreError::NotFound) {
            return Ok(None);
        }
        let bytes = read.map_err(|error| error.reading(file))?;
        let found = blocking(move || Self::parse(&name, &bytes)).await.map_err(|error| error.reading(file))?;
        found.map_err(|error| error.in_file(file))
    }

    /// `None` for a truncated file, which no reader can be using: it is an ordinary orphan.
    fn parse(name: &str, file: &[u8]) -> Result<Option<Self>, FormatError> {
        let json = match metadata::json_of(name, file) {
            Err(FormatError::Damaged(_)) => return Ok(None),
            json => json?,
        };
        let owner = serde_json::from_slice::<Ownership>(&json).ok();
        let owner = owner.filter(|owner| owner.table_uuid.is_some() || owner.location.is_some());
        Ok(owner.map(|owner| Self { owner, metadata: TableMetadata::parse(&json) }))
    }
}

impl Neighbours<'_> {
    fn is_own_directory(&self, file: &Location) -> bool {
        file.parent().is_some_and(|parent| self.own_directories.iter().any(|own| own.same_place(&parent)))
    }

    fn examine(&mut self, file: &Location, stray: Stray) -> Result<(), Failure> {
        let directory = file.parent().unwrap_or_else(|| file.clone());
        let table_root = directory.parent().filter(|_| directory.name() == "metadata");
        let uuid = stray.owner.table_uuid.as_deref().unwrap_or(NO_UUID);
        if uuid.eq_ignore_ascii_case(self.table.metadata.table_uuid.as_deref().unwrap_or(NO_UUID)) {
            return match table_root.filter(|_| !self.is_own_directory(file)) {
                Some(root) => {
                    self.note_claim(&root, &format!("a copy of this table ({file})"), "Scan the table's own location")
                }
                None => self.check_lineage(file, stray.metadata),
            };
        }
        if self.ignored_uuids.iter().any(|ignored| ignored.eq_ignore_ascii_case(uuid)) {
            return Ok(());
        }

        // Many tables may share a metadata directory that lies outside them all.
        let place = match self.is_own_directory(file) {
            true => self.table.location.contains(file).then(|| self.table.location.clone()),
            false => Some(table_root.unwrap_or(directory)),
        };
        let properties = PATH_PROPERTIES.iter().filter_map(|key| stray.owner.properties.get(*key)?.as_str());
        let declared = properties.chain(stray.owner.location.as_deref()).filter_map(|path| Location::parse(path).ok());
        let advice =
            format!("Give each table its own location; if that one was dropped, add {uuid} to ignoreTableUuids");
        let who = format!("the table with the UUID {uuid} ({file})");
        place.into_iter().chain(declared).try_for_each(|claim| self.note_claim(&claim, &who, &advice))
    }

    /// Acts on the news that `who` keeps files under `claim`.
    fn note_claim(&mut self, claim: &Location, who: &str, advice: &str) -> Result<(), Failure> {
        let (own, root) = (&self.table.location, &self.scope.root);
        let overlaps = claim.contains(root) || root.contains(claim);
        if overlaps && (claim.same_place(own) || (claim.contains(own) && own.contains(root))) {
            return Err(Reason::SharedLocation.because(format!("{own} is shared with {who}. {advice}.")));
        }
        if claim.contains(root) {
            return Err(
                Reason::LocationNotAllowed.because(format!("{root} lies inside {who}. Choose another location."))
            );
        }
        self.nested.extend(self.scope.key_of(claim).map(str::to_owned));
        Ok(())
    }

    /// A failed commit leaves one file that nothing builds on. Anything more is a history that our catalog lacks.
    fn check_lineage(&mut self, file: &Location, stray: Result<TableMetadata, FormatError>) -> Result<(), Failure> {
        let stray = match stray {
            Err(FormatError::Damaged(_)) => return Ok(()),
            stray => stray.map_err(|error| error.in_file(file))?,
        };
        let current = self.table.metadata_location.name();
        for entry in stray.metadata_log.iter().filter(|entry| entry.timestamp_ms > self.oldest_logged_ms) {
            let name = file_name(&entry.metadata_file);
            // Hadoop's layout has room for only one history.
            let is_earlier = hadoop_version(name).zip(hadoop_version(current)).is_some_and(|(its, ours)| its < ours);
            if !is_earlier && !self.own_versions.contains(name) {
                self.unknown_bases.insert(name.to_owned(), file.clone());
            }
        }
        // One commit is enough when it has a name that our kind of catalog never gives, even to a failed attempt.
        let is_numbered = |name: &str| {
            name.split_once('-').is_some_and(|(n, rest)| n.parse::<u32>().is_ok() && rest.matches('-').count() == 4)
        };
        let rival_name = if hadoop_version(current).is_some() {
            is_numbered(file.name())
        } else {
            hadoop_version(file.name()).is_some()
        };
        let rival_commit = rival_name
            && stray.last_updated_ms > self.oldest_logged_ms
            && stray.current_snapshot_id().is_some_and(|id| !self.own_snapshots.contains(&id));
        if rival_commit { Err(second_catalog(file)) } else { Ok(()) }
    }
}
