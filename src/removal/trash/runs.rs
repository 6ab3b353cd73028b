//! Finds the runs whose trash belongs to a table, at its current location and at its former ones.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Batch, Record, former};
use crate::catalog::Connection;
use crate::common::Error;
use crate::common::location::{Location, StoreId};
use crate::delta::log::LOG_FOLDER;
use crate::removal::guards;
use crate::state::StateLocation;
use crate::state::trash::{inherited_runs, is_inherited_runs};
use crate::storage::record::Format;
use crate::storage::{EntryKind, Stores};
use crate::table::{Table, TableIdentity};

const CONCURRENT_RUNS: usize = 32;

/// The runs that a table left at its former locations. Its metadata may forget those before the files are due.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Inherited {
    table_uuid: Option<String>,
    runs: BTreeSet<String>,
}

impl Format for Inherited {
    const NAME: &str = "list of inherited trash";
    const WAY_OUT: &str = "remove it";
}

/// The trash of one run.
pub struct Run {
    pub folder: Location,
    pub batches: Vec<Batch>,
    /// When its first batch is due, if that batch's record can be read. No other batch is due earlier.
    pub first_due_at: Option<chrono::DateTime<chrono::Utc>>,
}

/// How a run's folder was found, which decides what must be shown before it counts as the table's.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    AtCurrentLocation,
    AtFormerLocation,
    Remembered,
}

enum Verdict {
    Own(Run),
    OfAnotherTable(Option<String>),
    Emptied,
    /// A folder at a former location that cannot be read now.
    Unreadable(Location),
}

/// All of one table's trash.
pub struct Runs {
    /// The latest first.
    pub own: Vec<Run>,
    root: Location,
    remembered: Inherited,
    inherited: Inherited,
}

impl Runs {
    /// Looks at the table's current location, at the former ones that it shows, and at `other_locations`. The trash of
    /// the tables in `dropped_uuids` counts as its own, if it is at the current location.
    pub async fn find(
        connection: &Connection,
        table: &Table,
        other_locations: BTreeSet<String>,
        dropped_uuids: &[String],
    ) -> Result<Self, Error> {
        let finder = Finder {
            connection,
            identity: table.identity(),
            table,
            dropped_uuids,
        };
        let root = StateLocation::of(connection, &finder.identity).trash();
        let (folders, remembered) = finder.list(&root).await?;
        let mut folders: Vec<_> = folders
            .into_iter()
            .map(|folder| (folder, Found::AtCurrentLocation))
            .collect();
        let mut known = remembered.runs.clone();
        for former_root in finder.former_roots(&root, other_locations).await? {
            // The credentials need not cover a former location, and its bucket may be gone.
            match finder.list(&former_root).await {
                Ok((found, inherited)) => {
                    known.extend(inherited.runs);
                    folders.extend(
                        found
                            .into_iter()
                            .map(|folder| (folder, Found::AtFormerLocation)),
                    );
                }
                Err(failure) => tracing::debug!("{}", connection.to_failure(&failure).message),
            }
        }
        let known_folders = known
            .iter()
            .filter_map(|folder| Location::parse(folder).ok());
        let known_folders =
            known_folders.filter(|folder| finder.can_reach(folder) && !root.contains(folder));
        folders.retain(|(folder, found)| {
            *found == Found::AtCurrentLocation || !known.contains(&folder.to_string())
        });
        folders.extend(known_folders.map(|folder| (folder, Found::Remembered)));
        folders.sort_by(|a, b| b.0.name().cmp(a.0.name()));

        let verdicts = stream::iter(folders).map(|(folder, found)| finder.examine(folder, found));
        let verdicts: Vec<Verdict> = verdicts
            .buffered(CONCURRENT_RUNS)
            .boxed()
            .try_collect()
            .await?;
        let inherited = Inherited {
            table_uuid: finder.identity.uuid.clone(),
            runs: BTreeSet::new(),
        };
        let mut runs = Self {
            own: Vec::new(),
            root,
            remembered,
            inherited,
        };
        let mut foreign_uuids = BTreeSet::new();
        for verdict in verdicts {
            match verdict {
                Verdict::Own(run) => {
                    if !runs.root.contains(&run.folder) {
                        runs.inherited.runs.insert(run.folder.to_string());
                    }
                    runs.own.push(run);
                }
                Verdict::Unreadable(folder) => {
                    runs.inherited.runs.extend(known.take(&folder.to_string()))
                }
                Verdict::OfAnotherTable(uuid) => foreign_uuids.extend(uuid),
                Verdict::Emptied => {}
            }
        }
        for uuid in foreign_uuids {
            tracing::warn!(
                "{} also holds trash of the table with the UUID {uuid:?}, which is left to that table. If it was dropped, add the UUID to ignoreTableUuids.",
                runs.root
            );
        }
        Ok(runs)
    }

    /// Stores which runs are at former locations, if that has changed.
    pub async fn remember(&self, connection: &Connection) -> Result<(), Error> {
        if self.inherited.runs == self.remembered.runs {
            return Ok(());
        }
        let file = inherited_runs(&self.root);
        guards::check_allowed(connection, &file).await?;
        if self.inherited.runs.is_empty() {
            return connection.stores().discard(&file).await;
        }
        connection
            .stores()
            .write_record(&file, &self.inherited)
            .await
    }
}

struct Finder<'a> {
    connection: &'a Connection,
    identity: TableIdentity,
    table: &'a Table,
    dropped_uuids: &'a [String],
}

impl Finder<'_> {
    fn stores(&self) -> &Stores {
        self.connection.stores()
    }

    fn can_reach(&self, location: &Location) -> bool {
        let store = location.store_id();
        let in_state_store = self
            .connection
            .shared_state_location()
            .is_some_and(|state| state.store_id() == store);
        in_state_store || self.stores().reaches(&self.identity.location, &store)
    }

    /// The run folders in a trash, and the runs that it names elsewhere.
    async fn list(&self, root: &Location) -> Result<(Vec<Location>, Inherited), Error> {
        let entries = self.stores().children(root).await?;
        let mut inherited = None;
        if entries.iter().any(|entry| is_inherited_runs(&entry.key)) {
            inherited = self
                .stores()
                .read_record::<Inherited>(&inherited_runs(root))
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
            locations.extend(former::locations_of(table, self.stores()).await);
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
            // A Delta log does not say where the table was, but a shared state location may show
            // that.
            let states = StateLocation::find_by_uuid(self.connection, uuid).await?;
            roots.extend(states.iter().map(StateLocation::trash));
        }
        let mut seen = std::collections::HashSet::from([self.real(current).await.key()]);
        let mut former_roots = Vec::new();
        for root in roots {
            if self.can_reach(&root) && seen.insert(self.real(&root).await.key()) {
                former_roots.push(root);
            }
        }
        Ok(former_roots)
    }

    /// Follows symbolic links, so that one trash is not taken for two.
    async fn real(&self, location: &Location) -> Location {
        if location.store_id() != StoreId::Local {
            return location.clone();
        }
        let real = async {
            self.stores()
                .holding(location)
                .await?
                .real_location(location)
                .await
        };
        real.await.unwrap_or_else(|_| location.clone())
    }

    async fn examine(&self, folder: Location, found: Found) -> Result<Verdict, Error> {
        match self.judge(&folder, found).await {
            Err(failure) if found != Found::AtCurrentLocation => {
                tracing::warn!(
                    "The trash at {folder} is left as it is. {}",
                    self.connection.to_failure(&failure).message
                );
                Ok(Verdict::Unreadable(folder))
            }
            verdict => verdict,
        }
    }

    /// All batches of a run belong to one table, so the first record that can be read decides.
    async fn judge(&self, folder: &Location, found: Found) -> Result<Verdict, Error> {
        let mut batches = Batch::of_run(self.stores(), folder).await?;
        let mut first_record = None;
        let mut first_failure = None;
        for batch in &batches {
            match batch.read(self.stores()).await {
                Ok(read) => first_record = read.map(|(record, _)| record),
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
            if first_record.is_some() {
                break;
            }
        }
        let first_due_at = first_record
            .as_ref()
            .filter(|_| first_failure.is_none())
            .map(|record| record.due_at);
        match (first_record, first_failure) {
            (None, None) => return Ok(Verdict::Emptied),
            // The caller reads the damaged record again, reports it, and leaves its files alone.
            (None, Some(_)) if found == Found::AtCurrentLocation => {}
            (None, Some(failure)) => return Err(failure),
            (Some(record), _) if self.owns(&record, found).await? => {}
            (Some(record), _) => {
                return Ok(Verdict::OfAnotherTable(
                    record
                        .table_uuid
                        .filter(|_| found == Found::AtCurrentLocation),
                ));
            }
        }
        // An Iceberg table's files stay where they are when its location changes. A trash that came along to another
        // location shows that the whole directory was moved, which is the only way to move a Delta table.
        if found == Found::AtCurrentLocation || matches!(self.table, Table::Delta(_)) {
            for batch in &mut batches {
                batch.moved_to = Some(self.identity.location.clone());
            }
        }
        Ok(Verdict::Own(Run {
            folder: folder.clone(),
            batches,
            first_due_at,
        }))
    }

    async fn owns(&self, record: &Record, found: Found) -> Result<bool, Error> {
        let has_own_uuid = record.table_uuid == self.identity.uuid;
        let is_dropped = |uuid: &String| {
            self.dropped_uuids
                .iter()
                .any(|dropped| dropped.eq_ignore_ascii_case(uuid))
        };
        Ok(match (found, self.table) {
            // A version 1 table may have gained its UUID since.
            (Found::AtCurrentLocation, Table::Iceberg(_)) => {
                has_own_uuid || record.table_uuid.as_ref().is_none_or(is_dropped)
            }
            // A Delta table is its directory, and some writers give it a new id when they replace it.
            (Found::AtCurrentLocation, Table::Delta(_)) => true,
            (Found::Remembered, _) => has_own_uuid,
            (Found::AtFormerLocation, Table::Iceberg(table)) => {
                has_own_uuid && !former::is_of_a_fork(record, table)
            }
            (Found::AtFormerLocation, Table::Delta(_)) => {
                has_own_uuid && self.has_no_delta_log(&record.table_location).await?
            }
        })
    }

    /// A copy of a Delta table has the same id. It differs from a table that was moved in that the original is still there.
    async fn has_no_delta_log(&self, table: &str) -> Result<bool, Error> {
        match Location::parse(table) {
            Ok(table) if self.can_reach(&table) => Ok(self
                .stores()
                .children(&table.join(LOG_FOLDER))
                .await?
                .is_empty()),
            _ => Ok(false),
        }
    }
}
