//! Other tables and tools that use the maintained table's files or its directory, and the promise that they lose nothing.

mod life;
mod tables;

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Value, json};

pub use self::life::choose;
use self::tables::Files;
use super::oracle::OVERDUE;
use super::world::{Actor, Side, World};
use crate::api::{TableFormat, TableSpec};

/// The name of the Catalog that holds the declared neighbours.
pub const OTHER_CATALOG: &str = "other";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A `snapshot` clone or a shallow clone, which starts with every file of the current version.
    Clone,
    /// A table that adds single files of the current version, as `add_files` does.
    Import,
    /// An Iceberg table whose `write.data.path` is in our directory.
    SharedDirectory,
    /// A second catalog entry for our metadata file, with at most one commit of its own.
    SecondRegistration,
    /// A second registration with two commits, in a catalog that no run can see.
    Fork,
}

/// How a survey finds a neighbour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// The catalog of the table whose files it uses lists it.
    Listed,
    /// It has a Table in another Catalog.
    Declared,
    Hidden,
}

struct Need {
    content: Bytes,
    until_ms: i64,
}

pub struct Neighbour {
    kind: Kind,
    /// The table whose files it uses.
    side: Side,
    format: TableFormat,
    visibility: Visibility,
    location: String,
    /// Whether reading it often fails while there are faults.
    is_unreliable: bool,
    /// Its metadata files or commits, oldest first.
    versions: Vec<String>,
    /// The current metadata of an Iceberg table.
    metadata: Value,
    /// The content of its current version.
    files: Files,
    needs: BTreeMap<String, Need>,
}

#[derive(Default)]
pub struct Neighbours {
    /// By their names in the namespace `db`.
    tables: BTreeMap<String, Neighbour>,
    /// Files that belong to no table, such as a stream's checkpoints and the originals of an import.
    foreign: BTreeMap<String, Bytes>,
}

impl Neighbours {
    fn with_visibility(
        &self,
        side: Side,
        visibility: Visibility,
    ) -> impl Iterator<Item = (&String, &Neighbour)> {
        self.tables
            .iter()
            .filter(move |(_, table)| table.side == side && table.visibility == visibility)
    }

    /// The names and current metadata files of the Iceberg tables that a catalog server holds.
    pub fn entries(&self, side: Side, visibility: Visibility) -> BTreeMap<String, String> {
        let tables = self
            .with_visibility(side, visibility)
            .filter(|(_, table)| table.format == TableFormat::Iceberg);
        tables
            .map(|(name, table)| (name.clone(), table.versions.last().unwrap().clone()))
            .collect()
    }

    /// The Tables of the other Catalog.
    pub fn declared(&self) -> Vec<TableSpec> {
        let spec = |(name, table): (&String, &Neighbour)| {
            let mut spec = json!({"catalogRef": {"name": OTHER_CATALOG}, "format": table.format});
            match table.format {
                TableFormat::Iceberg => spec["identifier"] = format!("db.{name}").into(),
                TableFormat::Delta => spec["location"] = table.location.as_str().into(),
            }
            serde_json::from_value(spec).unwrap()
        };
        self.with_visibility(Side::Source, Visibility::Declared)
            .map(spec)
            .collect()
    }

    /// Whether the file is needed by a neighbour, or lies in a neighbour's own directory.
    pub fn accounts_for(&self, file: &str, now_ms: i64) -> bool {
        self.foreign.contains_key(file)
            || self
                .tables
                .values()
                .any(|table| table.needs(file, now_ms).is_some() || table.holds(file))
    }
}

impl Neighbour {
    fn needs(&self, file: &str, now_ms: i64) -> Option<&Need> {
        self.needs.get(file).filter(|need| need.until_ms > now_ms)
    }

    fn has_own_directory(&self) -> bool {
        self.location != self.side.root()
    }

    fn holds(&self, file: &str) -> bool {
        self.has_own_directory()
            && file
                .strip_prefix(&self.location)
                .is_some_and(|rest| rest.starts_with('/'))
    }
}

impl World {
    /// Says whether reading this file fails now because it is an unreliable neighbour's.
    pub fn neighbour_fails(&mut self, file: &str) -> bool {
        self.neighbours
            .tables
            .values()
            .any(|table| table.is_unreliable && table.holds(file))
            && self.strikes("a neighbour cannot be read", 0.1)
    }

    pub fn put_foreign(&mut self, file: &str, content: Bytes) {
        self.neighbours
            .foreign
            .insert(file.to_owned(), content.clone());
        self.put(file, content, Actor::Writer);
    }

    /// The files that a neighbour needs and that are not in their place, each with the neighbour's name.
    pub fn lacked_by_neighbours(&self) -> Vec<(&str, &str)> {
        let mut lacked = Vec::new();
        for (name, table) in &self.neighbours.tables {
            let files = table
                .needs
                .keys()
                .filter(|file| table.needs(file, self.clock.millis()).is_some());
            let missing = files.filter(|file| !self.objects.contains_key(*file));
            lacked.extend(missing.map(|file| (name.as_str(), file.as_str())));
        }
        lacked
    }

    /// Only a file whose writer was overdue may be missing, and then it must be in the trash.
    pub fn check_neighbours_lack_nothing(&self) -> Result<(), String> {
        let mut lacked = self.lacked_by_neighbours().into_iter();
        match lacked.find(|(_, file)| !(file.contains(OVERDUE) && self.is_in_trash(file))) {
            Some((name, file)) => Err(format!(
                "the neighbour {name} needs {file}, but it is not there"
            )),
            None => Ok(()),
        }
    }

    pub fn check_neighbours_after_change_of(&self, file: &str) -> Result<(), String> {
        let found = self.objects.get(file).map(|object| &object.content);
        if self
            .neighbours
            .foreign
            .get(file)
            .is_some_and(|content| Some(content) != found)
        {
            return Err(format!(
                "{file} belongs to no table, but was deleted or changed"
            ));
        }
        let mut needs = self
            .neighbours
            .tables
            .values()
            .filter_map(|table| table.needs(file, self.clock.millis()));
        match found {
            Some(found) if needs.any(|need| need.content != found) => Err(format!(
                "a neighbour needs {file}, but its content has changed"
            )),
            None if file.contains("/trash/") || needs.next().is_some() => {
                self.check_neighbours_lack_nothing()
            }
            _ => Ok(()),
        }
    }

    /// Drops a table. It takes its own directory with it, and leaves its files in ours as garbage.
    fn drop_neighbour(&mut self, name: &str) {
        let Some(table) = self.neighbours.tables.remove(name) else {
            return;
        };
        self.note(format!("the neighbour {name} is dropped"));
        self.objects.retain(|file, _| !table.holds(file));
    }

    /// Drops every fork, since one stops all deletion, and some of the other tables.
    pub fn drop_some_neighbours(&mut self) {
        let tables = Vec::from_iter(
            self.neighbours
                .tables
                .iter()
                .map(|(name, table)| (name.clone(), table.kind)),
        );
        for (name, kind) in tables {
            if kind == Kind::Fork || self.chance(0.4) {
                self.drop_neighbour(&name);
            }
        }
    }
}
