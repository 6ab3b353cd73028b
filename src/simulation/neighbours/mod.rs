//! Neighbours and foreign files, and the invariant that maintenance never damages them.
//!
//! A *neighbour* is another table that uses the files or the directory of the source or the
//! replica. A *foreign file* is one that no table owns, such as the checkpoint of a streaming query
//! or the original of an imported file.

mod lifecycle;
mod tables;

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::{Value, json};

pub use self::lifecycle::set_up;
use self::tables::LiveFiles;
use super::world::{Actor, CheckResult, Side, World};
use crate::api::{TableFormat, TableSpec};

/// The name of the Catalog that contains the neighbours with [`Visibility::OtherCatalog`].
pub const OTHER_CATALOG: &str = "other";

/// How a neighbour is related to the maintained table. A neighbour is named after its variant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NeighbourKind {
    /// A table made by Iceberg's `snapshot` procedure or by a Delta shallow clone. It starts with
    /// every file of the maintained table's current version.
    Clone,
    /// A table that adds individual files of the current version, as `add_files` does.
    Import,
    /// An Iceberg table whose `write.data.path` is in the maintained table's directory.
    SharedDirectory,
    /// A second catalog entry for the maintained table's metadata file. It makes at most one commit
    /// of its own.
    SecondRegistration,
    /// A second registration with two commits of its own, in a catalog that no run can see.
    Fork,
}

/// How a survey can find a neighbour.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visibility {
    /// The neighbour is listed by the catalog of the table whose files it uses.
    SameCatalog,
    /// The neighbour has a Table resource in another Catalog.
    OtherCatalog,
    /// No survey can find the neighbour.
    Hidden,
}

/// A file that a neighbour needs.
struct RequiredFile {
    content: Bytes,
    /// The end of the retention period, if a Delta neighbour has removed the file.
    required_until_ms: Option<i64>,
}

/// A file that a neighbour needs, but that does not exist.
pub struct MissingFile<'a> {
    pub neighbour: &'a str,
    pub file: &'a str,
}

pub struct Neighbour {
    kind: NeighbourKind,
    /// The maintained table whose files or directory it uses.
    side: Side,
    format: TableFormat,
    visibility: Visibility,
    location: String,
    /// Whether reads from its directory often fail during the fault phase.
    is_unreliable: bool,
    /// The metadata file or Delta commit of every version, oldest first.
    version_files: Vec<String>,
    /// The current Iceberg metadata. It is null for a Delta table.
    metadata: Value,
    live_files: LiveFiles,
    required_files: BTreeMap<String, RequiredFile>,
}

#[derive(Default)]
pub struct Neighbours {
    /// The neighbours that currently exist, by their names in the namespace `db`.
    tables: BTreeMap<String, Neighbour>,
    /// The content of each foreign file, by its location.
    foreign_files: BTreeMap<String, Bytes>,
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

    /// Returns the current metadata file of each Iceberg neighbour in one catalog, by table name.
    pub fn catalog_entries(&self, side: Side, visibility: Visibility) -> BTreeMap<String, String> {
        self.with_visibility(side, visibility)
            .filter(|(_, table)| table.format == TableFormat::Iceberg)
            .map(|(name, table)| (name.clone(), table.version_files.last().unwrap().clone()))
            .collect()
    }

    /// Returns the specs of the Table resources that refer to [`OTHER_CATALOG`].
    pub fn other_catalog_tables(&self) -> Vec<TableSpec> {
        let mut specs = Vec::new();
        for (name, table) in self.with_visibility(Side::Source, Visibility::OtherCatalog) {
            let mut spec = json!({"catalogRef": {"name": OTHER_CATALOG}, "format": table.format});
            match table.format {
                TableFormat::Iceberg => spec["identifier"] = format!("db.{name}").into(),
                TableFormat::Delta => spec["location"] = table.location.as_str().into(),
            }
            specs.push(serde_json::from_value(spec).unwrap());
        }
        specs
    }

    /// Returns whether the file is foreign, is in a neighbour's own directory, or is needed by a
    /// neighbour. Such a file is not garbage.
    pub fn owns_or_needs(&self, file: &str, now_ms: i64) -> bool {
        self.foreign_files.contains_key(file)
            || self.tables.values().any(|table| {
                table.required_file(file, now_ms).is_some() || table.own_directory_contains(file)
            })
    }
}

impl Neighbour {
    /// Returns `None` if the neighbour does not need the file at this time.
    fn required_file(&self, file: &str, now_ms: i64) -> Option<&RequiredFile> {
        let required = self.required_files.get(file)?;
        match required.required_until_ms {
            Some(until_ms) if until_ms <= now_ms => None,
            _ => Some(required),
        }
    }

    /// A second registration or a fork has the same location as the maintained table. Every other
    /// neighbour has its own.
    fn has_own_directory(&self) -> bool {
        self.location != self.side.table_location()
    }

    fn own_directory_contains(&self, file: &str) -> bool {
        self.has_own_directory()
            && file
                .strip_prefix(&self.location)
                .is_some_and(|rest| rest.starts_with('/'))
    }
}

impl World {
    /// Decides at random whether a read fails because the file belongs to an unreliable neighbour.
    pub fn should_fail_neighbour_read(&mut self, file: &str) -> bool {
        let is_unreliable = self
            .neighbours
            .tables
            .values()
            .any(|table| table.is_unreliable && table.own_directory_contains(file));
        is_unreliable && self.should_inject_fault("a neighbour cannot be read", 0.1)
    }

    /// Writes a file that must never be deleted or changed.
    pub fn put_foreign_file(&mut self, file: &str, content: Bytes) {
        self.neighbours
            .foreign_files
            .insert(file.to_owned(), content.clone());
        self.put(file, content, Actor::Writer);
    }

    pub fn missing_neighbour_files(&self) -> Vec<MissingFile<'_>> {
        let now_ms = self.clock.millis();
        let mut missing = Vec::new();
        for (neighbour, table) in &self.neighbours.tables {
            for file in table.required_files.keys() {
                if table.required_file(file, now_ms).is_some() && !self.exists(file) {
                    missing.push(MissingFile { neighbour, file });
                }
            }
        }
        missing
    }

    /// Checks that every file that a neighbour needs exists. An overdue writer's file may be in the
    /// trash instead.
    pub fn check_neighbour_files_exist(&self) -> CheckResult {
        for MissingFile { neighbour, file } in self.missing_neighbour_files() {
            if !self.is_overdue_and_in_trash(file) {
                return Err(format!(
                    "The neighbour {neighbour} needs {file}, but it is missing."
                ));
            }
        }
        Ok(())
    }

    /// Checks that writing or deleting this file has damaged no neighbour and no foreign file.
    pub fn check_neighbours_after_file_change(&self, file: &str) -> CheckResult {
        let content = self.objects.get(file).map(|object| &object.content);
        if let Some(original_content) = self.neighbours.foreign_files.get(file)
            && content != Some(original_content)
        {
            return Err(format!("The foreign file {file} was deleted or changed."));
        }
        let mut requirements = self
            .neighbours
            .tables
            .values()
            .filter_map(|table| table.required_file(file, self.clock.millis()));
        match content {
            Some(content) if requirements.any(|required| required.content != content) => Err(
                format!("A neighbour needs {file}, but its content has changed."),
            ),
            // A file in the trash may have been the only copy of an overdue writer's file.
            None if file.contains("/trash/") || requirements.next().is_some() => {
                self.check_neighbour_files_exist()
            }
            _ => Ok(()),
        }
    }

    /// Drops a neighbour and deletes its own directory. Any files that it has written into the
    /// maintained table's directory remain there as garbage.
    fn drop_neighbour(&mut self, name: &str) {
        let Some(table) = self.neighbours.tables.remove(name) else {
            return;
        };
        self.log(format!("the neighbour {name} is dropped"));
        self.objects
            .retain(|file, _| !table.own_directory_contains(file));
    }

    /// Drops neighbours at random. A fork is always dropped, because it would block all deletion.
    pub fn drop_some_neighbours(&mut self) {
        let names: Vec<String> = self.neighbours.tables.keys().cloned().collect();
        for name in names {
            let is_fork = self.neighbours.tables[&name].kind == NeighbourKind::Fork;
            if is_fork || self.random_bool(0.4) {
                self.drop_neighbour(&name);
            }
        }
    }
}
