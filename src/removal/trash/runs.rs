//! Finds the runs whose trash belongs to a table, at its current location and at its former ones.

use std::collections::BTreeSet;
use std::time::SystemTime;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::due_times::DueTimes;
use super::{Batch, Record, former_locations};
use crate::catalog::Connection;
use crate::common::Error;
use crate::common::location::{Location, StoreId};
use crate::delta::log::LOG_FOLDER;
use crate::removal::guards;
use crate::state::StateLocation;
use crate::state::trash::{inherited_runs, is_inherited_runs};
use crate::storage::record::RecordFormat;
use crate::storage::{EntryKind, Stores};
use crate::table::{Table, TableIdentity};

const CONCURRENT_RUNS: usize = 32;

/// The stored list of the runs whose trash is at a former location of the table. It is needed
/// because that location may drop out of the table's metadata before the trash is due.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct InheritedRuns {
    table_uuid: Option<String>,
    runs: BTreeSet<String>,
}

impl RecordFormat for InheritedRuns {
    const NAME: &str = "list of inherited trash";
    const REMEDY: &str = "remove it";
}

/// The trash of one run.
pub struct Run {
    pub folder: Location,
    pub batches: Vec<Batch>,
    /// The time at which the first batch is due, if its record can be read. No other batch of the
    /// run is due earlier.
    pub first_due_at: Option<chrono::DateTime<chrono::Utc>>,
}

/// Where a run's folder was found. This decides which evidence is needed before the run counts as
/// this table's.
#[derive(Clone, Copy, PartialEq)]
enum FoundIn {
    CurrentLocation,
    FormerLocation,
    InheritedList,
}

/// Which table a run's trash belongs to.
enum RunOwner {
    ThisTable(Run),
    /// The trash belongs to another table. The UUID is set if the user should be told about it.
    OtherTable(Option<String>),
    /// The folder has no records left.
    Emptied,
    /// The folder is at a former location, and cannot be read at present.
    Unreadable(Location),
}

/// All of one table's trash.
pub struct TrashRuns {
    /// The table's runs, the latest first.
    pub own: Vec<Run>,
    /// The trash at the table's current location.
    root: Location,
    /// The list of inherited runs as it is stored.
    stored_inherited: InheritedRuns,
    /// The list of inherited runs as it should be stored.
    inherited: InheritedRuns,
    due_times: DueTimes,
}

impl TrashRuns {
    /// Finds the table's runs at its current location, at the former locations that its metadata
    /// shows, and at `other_locations`.
    ///
    /// The trash of the tables in `dropped_uuids` counts as this table's if it is at the current
    /// location. The trash of any other table is left out, so that it is neither emptied nor
    /// restored.
    ///
    /// With `due_by`, a run that is known not to be due by then may be returned without batches.
    pub async fn find(
        connection: &Connection,
        table: &Table,
        other_locations: BTreeSet<String>,
        dropped_uuids: &[String],
        due_by: Option<SystemTime>,
    ) -> Result<Self, Error> {
        let finder = RunFinder {
            connection,
            identity: table.identity(),
            table,
            dropped_uuids,
        };
        let root = StateLocation::of(connection, &finder.identity).trash();
        let mut folders = finder.list_all(&root, other_locations).await?;
        // A few runs are read at once, which takes no longer than reading the cache.
        let due_by = due_by.filter(|_| folders.runs.len() > CONCURRENT_RUNS);
        let due_times = DueTimes::load(connection, &finder.identity, due_by).await;
        let find_owner = |(folder, found_in): (Location, FoundIn)| {
            let finder = &finder;
            let first_due_at = due_times.known_later_time(&folder);
            async move {
                if first_due_at.is_none() {
                    return finder.find_owner(folder, found_in).await;
                }
                Ok(RunOwner::ThisTable(Run {
                    folder,
                    batches: Vec::new(),
                    first_due_at,
                }))
            }
        };
        let owners: Vec<RunOwner> = stream::iter(folders.runs)
            .map(find_owner)
            .buffered(CONCURRENT_RUNS)
            .boxed()
            .try_collect()
            .await?;

        let mut own = Vec::new();
        let mut inherited = InheritedRuns {
            table_uuid: finder.identity.uuid.clone(),
            runs: BTreeSet::new(),
        };
        let mut other_uuids = BTreeSet::new();
        for owner in owners {
            match owner {
                RunOwner::ThisTable(run) => {
                    if !root.contains(&run.folder) {
                        inherited.runs.insert(run.folder.to_string());
                    }
                    own.push(run);
                }
                // An inherited run stays on the list while it cannot be read.
                RunOwner::Unreadable(folder) => {
                    if let Some(folder) = folders.all_inherited.take(&folder.to_string()) {
                        inherited.runs.insert(folder);
                    }
                }
                RunOwner::OtherTable(Some(uuid)) => {
                    other_uuids.insert(uuid);
                }
                RunOwner::OtherTable(None) | RunOwner::Emptied => {}
            }
        }
        for uuid in other_uuids {
            tracing::warn!(
                "{root} also holds trash of the table with the UUID {uuid:?}, which this run does \
                 not touch. If that table was dropped, add the UUID to ignoreTableUuids."
            );
        }
        Ok(Self {
            own,
            root,
            stored_inherited: folders.stored_inherited,
            inherited,
            due_times,
        })
    }

    /// Caches when each run comes due, so that the next task need not read its records.
    pub async fn save_due_times(&self, connection: &Connection) {
        let runs = self
            .own
            .iter()
            .filter(|run| self.root.contains(&run.folder));
        let times = runs.filter_map(|run| Some((run.folder.to_string(), run.first_due_at?)));
        self.due_times.save(connection, times.collect()).await;
    }

    /// Stores the list of the runs that are at former locations, if it has changed.
    pub async fn save_inherited(&self, connection: &Connection) -> Result<(), Error> {
        if self.inherited.runs == self.stored_inherited.runs {
            return Ok(());
        }
        let file = inherited_runs(&self.root);
        guards::check_allowed(connection, &file).await?;
        if self.inherited.runs.is_empty() {
            return connection.stores().delete_own_file(&file).await;
        }
        connection
            .stores()
            .write_record(&file, &self.inherited)
            .await
    }
}

/// The run folders that may belong to a table.
struct RunFolders {
    /// The latest run comes first.
    runs: Vec<(Location, FoundIn)>,
    /// The list of inherited runs that is stored at the current location.
    stored_inherited: InheritedRuns,
    /// The runs on that list and on the lists at former locations.
    all_inherited: BTreeSet<String>,
}

struct RunFinder<'a> {
    connection: &'a Connection,
    identity: TableIdentity,
    table: &'a Table,
    dropped_uuids: &'a [String],
}

impl RunFinder<'_> {
    fn stores(&self) -> &Stores {
        self.connection.stores()
    }

    /// Lists the run folders in `root`, in the trash at each former location, and on the stored
    /// lists of inherited runs.
    async fn list_all(
        &self,
        root: &Location,
        other_locations: BTreeSet<String>,
    ) -> Result<RunFolders, Error> {
        let (current_folders, stored_inherited) = self.list(root).await?;
        let mut all_inherited = stored_inherited.runs.clone();
        let mut former_folders = Vec::new();
        for former_root in self.former_roots(root, other_locations).await? {
            // The credentials may not cover a former location, and its bucket may have been
            // deleted.
            match self.list(&former_root).await {
                Ok((folders, inherited)) => {
                    all_inherited.extend(inherited.runs);
                    former_folders.extend(folders);
                }
                Err(error) => tracing::debug!("{}", self.connection.to_failure(&error).message),
            }
        }

        let mut runs = Vec::new();
        for folder in current_folders {
            runs.push((folder, FoundIn::CurrentLocation));
        }
        for folder in former_folders {
            if !all_inherited.contains(&folder.to_string()) {
                runs.push((folder, FoundIn::FormerLocation));
            }
        }
        for folder in &all_inherited {
            if let Ok(folder) = Location::parse(folder)
                && self.can_access(&folder)
                && !root.contains(&folder)
            {
                runs.push((folder, FoundIn::InheritedList));
            }
        }
        // The name of a run's folder starts with its time.
        runs.sort_by(|(a, _), (b, _)| b.name().cmp(a.name()));
        Ok(RunFolders {
            runs,
            stored_inherited,
            all_inherited,
        })
    }

    /// Returns true if `location` is in a store that the run's credentials are meant for.
    fn can_access(&self, location: &Location) -> bool {
        let store = location.store_id();
        let in_state_store = self
            .connection
            .shared_state_location()
            .is_some_and(|state| state.store_id() == store);
        in_state_store
            || self
                .stores()
                .has_identity_for(&self.identity.location, &store)
    }

    /// Returns the run folders in one trash, and its list of inherited runs if that list belongs to
    /// this table.
    async fn list(&self, root: &Location) -> Result<(Vec<Location>, InheritedRuns), Error> {
        let entries = self.stores().children(root).await?;
        let mut inherited = None;
        if entries.iter().any(|entry| is_inherited_runs(&entry.key)) {
            inherited = self
                .stores()
                .read_record::<InheritedRuns>(&inherited_runs(root))
                .await?;
        }
        let folders = entries
            .iter()
            .filter(|entry| entry.kind == EntryKind::Directory);
        let inherited = inherited.filter(|inherited| inherited.table_uuid == self.identity.uuid);
        Ok((
            folders.map(|entry| root.join(&entry.key)).collect(),
            inherited.unwrap_or_default(),
        ))
    }

    /// Returns the trash directories at the table's former locations, without duplicates and
    /// without `current`. A table that has no UUID cannot prove that they are its own, so it has
    /// none.
    async fn former_roots(
        &self,
        current: &Location,
        mut locations: BTreeSet<String>,
    ) -> Result<Vec<Location>, Error> {
        let Some(uuid) = &self.identity.uuid else {
            return Ok(Vec::new());
        };
        let mut roots = Vec::new();
        if let Table::Iceberg(table) = self.table {
            locations.extend(former_locations::locations_of(table, self.stores()).await);
            for location in locations
                .iter()
                .filter_map(|location| Location::parse(location).ok())
            {
                let former = TableIdentity {
                    location,
                    uuid: Some(uuid.clone()),
                };
                roots.push(StateLocation::of(self.connection, &former).trash());
            }
        } else {
            // A Delta log does not record the table's former locations. A shared state location may
            // still have folders for them, under the table's id.
            let states = StateLocation::find_by_uuid(self.connection, uuid).await?;
            roots.extend(states.iter().map(StateLocation::trash));
        }
        let mut seen =
            std::collections::HashSet::from([self.resolve_links(current).await.location_hash()]);
        let mut former_roots = Vec::new();
        for root in roots {
            if self.can_access(&root)
                && seen.insert(self.resolve_links(&root).await.location_hash())
            {
                former_roots.push(root);
            }
        }
        Ok(former_roots)
    }

    /// Resolves symbolic links, so that two paths to the same trash are recognised as one.
    async fn resolve_links(&self, location: &Location) -> Location {
        if location.store_id() != StoreId::Local {
            return location.clone();
        }
        let resolved = async {
            self.stores()
                .store_for(location)
                .await?
                .canonical_location(location)
                .await
        };
        resolved.await.unwrap_or_else(|_| location.clone())
    }

    /// Finds the owner of a run. An error outside the current location is logged and does not fail
    /// the task.
    async fn find_owner(&self, folder: Location, found_in: FoundIn) -> Result<RunOwner, Error> {
        match self.read_owner(&folder, found_in).await {
            Err(error) if found_in != FoundIn::CurrentLocation => {
                tracing::warn!(
                    "The trash at {folder} is kept, because it cannot be read. {}",
                    self.connection.to_failure(&error).message
                );
                Ok(RunOwner::Unreadable(folder))
            }
            owner => owner,
        }
    }

    /// Reads a run's records to find its owner. All batches of a run belong to one table, so the
    /// first readable record decides.
    async fn read_owner(&self, folder: &Location, found_in: FoundIn) -> Result<RunOwner, Error> {
        let mut batches = Batch::of_run(self.stores(), folder).await?;
        let mut first_record = None;
        let mut first_error = None;
        for batch in &batches {
            match batch.read(self.stores()).await {
                Ok(read) => first_record = read.map(|(record, _)| record),
                Err(error) => first_error = first_error.or(Some(error)),
            }
            if first_record.is_some() {
                break;
            }
        }
        let first_due_at = first_record
            .as_ref()
            .filter(|_| first_error.is_none())
            .map(|record| record.due_at);
        match (first_record, first_error) {
            (None, None) => return Ok(RunOwner::Emptied),
            // The caller reads the damaged record again, reports the error, and keeps the copies.
            (None, Some(_)) if found_in == FoundIn::CurrentLocation => {}
            (None, Some(error)) => return Err(error),
            (Some(record), _) if self.owns(&record, found_in).await? => {}
            (Some(record), _) => {
                return Ok(RunOwner::OtherTable(
                    record
                        .table_uuid
                        .filter(|_| found_in == FoundIn::CurrentLocation),
                ));
            }
        }
        // An Iceberg table's files do not move when its location changes, so the recorded paths
        // stay valid. However, if a trash is at the current location and its record has another
        // one, the whole directory was moved. That is also the only way to move a Delta table.
        if found_in == FoundIn::CurrentLocation || matches!(self.table, Table::Delta(_)) {
            for batch in &mut batches {
                batch.moved_to = Some(self.identity.location.clone());
            }
        }
        Ok(RunOwner::ThisTable(Run {
            folder: folder.clone(),
            batches,
            first_due_at,
        }))
    }

    /// Returns true if the run that wrote `record` belongs to this table. A matching UUID is not
    /// enough at a former location, because a copy or a second registration has the same UUID.
    async fn owns(&self, record: &Record, found_in: FoundIn) -> Result<bool, Error> {
        let has_own_uuid = record.table_uuid == self.identity.uuid;
        let is_dropped = |uuid: &String| {
            self.dropped_uuids
                .iter()
                .any(|dropped| dropped.eq_ignore_ascii_case(uuid))
        };
        Ok(match (found_in, self.table) {
            // A record may have no UUID because a format version 1 table did not have one yet.
            (FoundIn::CurrentLocation, Table::Iceberg(_)) => {
                has_own_uuid || record.table_uuid.as_ref().is_none_or(is_dropped)
            }
            // A Delta table is identified by its directory. Some writers change its id when they
            // replace it.
            (FoundIn::CurrentLocation, Table::Delta(_)) => true,
            (FoundIn::InheritedList, _) => has_own_uuid,
            (FoundIn::FormerLocation, Table::Iceberg(table)) => {
                has_own_uuid && !former_locations::is_of_a_fork(record, table)
            }
            (FoundIn::FormerLocation, Table::Delta(_)) => {
                has_own_uuid && self.has_no_delta_log(&record.table_location).await?
            }
        })
    }

    /// Returns true if there is certainly no Delta log at `table`. A copied table and a moved table
    /// both keep their id, but only a move leaves no log at the old location.
    async fn has_no_delta_log(&self, table: &str) -> Result<bool, Error> {
        match Location::parse(table) {
            Ok(table) if self.can_access(&table) => Ok(self
                .stores()
                .children(&table.join(LOG_FOLDER))
                .await?
                .is_empty()),
            _ => Ok(false),
        }
    }
}
