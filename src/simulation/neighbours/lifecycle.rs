//! The process that creates a neighbour, writes to it during the fault phase, and may drop it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use rand::RngExt;
use serde_json::Value;

use super::tables::{LiveFiles, new_iceberg_metadata};
use super::{Neighbour, NeighbourKind, Visibility};
use crate::api::TableFormat;
use crate::catalog::request::Protocol;
use crate::simulation::oracle::OVERDUE;
use crate::simulation::scenario::is_in_fault_phase;
use crate::simulation::world::{SharedWorld, Side, World};
use crate::simulation::writer;

const MAX_NEIGHBOURS: usize = 3;

/// A retention period that exceeds a run's timeout plus the largest difference between two clocks.
/// With it, no run that is already under way can delete a file that is still live now.
const RETENTION_LONGER_THAN_A_RUN: Duration = Duration::from_hours(12);

/// Paths within the source's directory to which neither table format writes.
const FOREIGN_FILES: [&str; 3] = [
    "checkpoint/offsets/0",
    "checkpoint/state/0/1.delta",
    "export/part-0.parquet",
];

/// The simulated engine that owns one neighbour.
pub struct NeighbourProcess {
    name: String,
    kind: NeighbourKind,
    side: Side,
    /// Whether it makes one append that takes longer than `olderThan`. That is only safe if orphan
    /// scans use the trash.
    makes_overdue_append: bool,
}

/// Writes the foreign files, and returns the processes of one to three random neighbours.
pub fn set_up(
    world: &mut World,
    has_trash: bool,
    deletes_old_versions: bool,
) -> Vec<NeighbourProcess> {
    for path in FOREIGN_FILES {
        let file = format!("{}/{path}", Side::Source.table_location());
        world.put_foreign_file(&file, path.into());
    }
    let mut choices = vec![
        (NeighbourKind::Clone, Side::Source),
        (NeighbourKind::Clone, Side::Replica),
        (NeighbourKind::Import, Side::Source),
        (NeighbourKind::SharedDirectory, Side::Source),
    ];
    // A writer that deletes old metadata files would itself break a second registration.
    if !world.is_delta() && !deletes_old_versions {
        choices.push((NeighbourKind::SecondRegistration, Side::Source));
        choices.push((NeighbourKind::Fork, Side::Source));
    }
    let mut processes = Vec::new();
    for number in 0..MAX_NEIGHBOURS {
        let (kind, side) = world.choose(&choices).unwrap();
        processes.push(NeighbourProcess {
            name: format!("{kind:?}{number}").to_lowercase(),
            kind,
            side,
            makes_overdue_append: has_trash && kind == NeighbourKind::SharedDirectory,
        });
    }
    processes.truncate(world.rng.random_range(1..=MAX_NEIGHBOURS));
    processes
}

impl NeighbourProcess {
    /// Creates the neighbour at a random time, and then changes it until the fault phase ends.
    pub async fn run(&self, world: &SharedWorld) {
        if self.kind != NeighbourKind::SharedDirectory {
            world.sleep_minutes(0..1800).await;
        }
        while !world.with(|world| self.can_create_table(world)) {
            world.sleep_minutes(5..60).await;
            if !is_in_fault_phase(world) {
                return;
            }
        }
        world.with(|world| self.create_table(world));
        // These two kinds make all of their commits when they are created.
        if matches!(
            self.kind,
            NeighbourKind::SecondRegistration | NeighbourKind::Fork
        ) {
            return;
        }
        let overdue_append = async {
            if self.makes_overdue_append {
                self.append(world, OVERDUE, 1900..2400).await;
            }
        };
        tokio::join!(overdue_append, self.make_random_changes(world));
    }

    /// Returns whether the neighbour can now start to use the maintained table's files safely.
    ///
    /// A run cannot know that a table has started to use a file after the run's survey. According
    /// to `docs/concepts/ownership.md`, such a file is safe only as long as the maintained table's
    /// own retention protects it. So either no run may be under way, or the neighbour must take
    /// only live files from a source whose retention is longer than a run.
    fn can_share_files(&self, world: &World) -> bool {
        let has_long_retention =
            world.is_delta() || world.oracle.shortest_retention >= RETENTION_LONGER_THAN_A_RUN;
        let takes_only_live_files =
            matches!(self.kind, NeighbourKind::Clone | NeighbourKind::Import);
        world.running_workers() == 0
            || (self.side == Side::Source && has_long_retention && takes_only_live_files)
    }

    /// Returns the live files of the maintained table.
    fn maintained_files(&self, world: &World) -> LiveFiles {
        if world.is_delta() {
            return world.live_delta_files(self.side);
        }
        writer::current_data_files(world, self.side)
            .into_iter()
            .map(|file| (file, None))
            .collect()
    }

    fn can_create_table(&self, world: &World) -> bool {
        self.kind == NeighbourKind::SharedDirectory
            || (!self.maintained_files(world).is_empty() && self.can_share_files(world))
    }

    fn create_table(&self, world: &mut World) {
        let mut files = self.maintained_files(world);
        let mut table = self.new_empty_table(world);
        let description = format!("{:?} {:?} of the {:?}", table.format, self.kind, self.side);
        world.log(format!(
            "the neighbour {} is created: {description}, {:?}",
            self.name, table.visibility
        ));
        world.count(&format!("neighbour: {description}"));
        match self.kind {
            NeighbourKind::Clone => table.commit(world, files),
            NeighbourKind::Import => table.commit(world, files.into_iter().take(1).collect()),
            NeighbourKind::SharedDirectory => {
                let folders = if world.is_delta() {
                    ["", "/_k=1"]
                } else {
                    ["/data", "/data/shared"]
                };
                let folder = world.choose(&folders).unwrap();
                let data_path = format!("{}{folder}", self.side.table_location());
                table.metadata["properties"]["write.data.path"] = data_path.into();
                table.commit(world, LiveFiles::new());
            }
            NeighbourKind::SecondRegistration | NeighbourKind::Fork => {
                world.oracle.has_disconnected_history = true;
                table.location = self.side.table_location();
                table.metadata = world.table(self.side).metadata.clone();
                table.version_files = world.table(self.side).version_files.clone();
                table.update_required_iceberg_files(world);
                let commit_count = if self.kind == NeighbourKind::Fork {
                    2
                } else {
                    world.rng.random_range(0..2)
                };
                for _ in 0..commit_count {
                    files.insert(table.write_data_file(world, ""), None);
                    table.commit(world, files.clone());
                }
            }
        }
        world.neighbours.tables.insert(self.name.clone(), table);
        world.record_check(world.check_neighbour_files_exist());
    }

    /// Returns a table without any version. Its format and its catalog are chosen at random from
    /// those that are possible for this kind of neighbour.
    fn new_empty_table(&self, world: &mut World) -> Neighbour {
        // Of the simulated catalogs, only a filesystem catalog can list a Delta table. It cannot
        // list a second registration, because it identifies a table by its directory.
        let has_filesystem_catalog = world.table(self.side).protocol == Protocol::NextVersion;
        let can_be_delta = matches!(self.kind, NeighbourKind::Clone | NeighbourKind::Import)
            && (has_filesystem_catalog || self.side == Side::Source);
        let delta_probability = if world.is_delta() { 0.8 } else { 0.2 };
        let format = if can_be_delta && world.random_bool(delta_probability) {
            TableFormat::Delta
        } else {
            TableFormat::Iceberg
        };
        let can_be_listed = match format {
            TableFormat::Delta => has_filesystem_catalog,
            TableFormat::Iceberg => {
                self.kind != NeighbourKind::SecondRegistration || !has_filesystem_catalog
            }
        };
        let visibility = if self.kind == NeighbourKind::Fork {
            Visibility::Hidden
        } else if self.side == Side::Replica || (can_be_listed && world.random_bool(0.7)) {
            Visibility::SameCatalog
        } else {
            Visibility::OtherCatalog
        };
        let folder = if visibility == Visibility::SameCatalog {
            "db"
        } else {
            "_elsewhere"
        };
        let location = format!("{}/{folder}/{}", self.side.bucket(), self.name);
        let is_unreliable = world.random_bool(0.4);
        let metadata = match format {
            TableFormat::Iceberg => new_iceberg_metadata(world, &location),
            TableFormat::Delta => Value::Null,
        };
        Neighbour {
            kind: self.kind,
            side: self.side,
            format,
            visibility,
            location,
            is_unreliable,
            version_files: Vec::new(),
            metadata,
            live_files: LiveFiles::new(),
            required_files: BTreeMap::new(),
        }
    }

    /// Adds and removes files until the fault phase ends or the neighbour is dropped.
    async fn make_random_changes(&self, world: &SharedWorld) {
        while is_in_fault_phase(world) {
            match world.with(|world| world.rng.random_range(0..20)) {
                0 => return world.with(|world| world.drop_neighbour(&self.name)),
                1..6 => world.with(|world| self.commit_change(world, remove_random_file)),
                6..14 if self.kind != NeighbourKind::SharedDirectory => {
                    world.with(|world| self.add_maintained_file(world))
                }
                _ => self.append(world, "", 0..40).await,
            }
            world.sleep_minutes(0..1200).await;
        }
    }

    /// Adds a random live file of the maintained table to the neighbour, if that is safe now.
    fn add_maintained_file(&self, world: &mut World) {
        let candidates = Vec::from_iter(self.maintained_files(world));
        if let Some((file, deletion_vector)) = world.choose(&candidates)
            && self.can_share_files(world)
        {
            self.commit_change(world, |_, files| {
                files.insert(file, deletion_vector);
            });
        }
    }

    /// Writes a new data file, and commits it after a random delay.
    async fn append(&self, world: &SharedWorld, name_marker: &str, delay_minutes: Range<u64>) {
        let file = world.with(|world| {
            self.with_table(world, |world, table| {
                table.write_data_file(world, name_marker)
            })
        });
        let Some(file) = file else {
            return;
        };
        world.sleep_minutes(delay_minutes).await;
        world.with(|world| {
            self.commit_change(world, |_, files| {
                files.insert(file, None);
            });
        });
    }

    /// Commits a new version of the neighbour, in which `change` is applied to its live files.
    fn commit_change(&self, world: &mut World, change: impl FnOnce(&mut World, &mut LiveFiles)) {
        self.with_table(world, |world, table| {
            let mut files = table.live_files.clone();
            change(world, &mut files);
            table.commit(world, files);
        });
        world.record_check(world.check_neighbour_files_exist());
    }

    /// Takes the neighbour out of the world while `action` runs, so that `action` can change both.
    /// Returns `None` if the neighbour has been dropped.
    fn with_table<T>(
        &self,
        world: &mut World,
        action: impl FnOnce(&mut World, &mut Neighbour) -> T,
    ) -> Option<T> {
        let mut table = world.neighbours.tables.remove(&self.name)?;
        let result = action(world, &mut table);
        world.neighbours.tables.insert(self.name.clone(), table);
        Some(result)
    }
}

fn remove_random_file(world: &mut World, files: &mut LiveFiles) {
    let candidates: Vec<String> = files.keys().cloned().collect();
    if let Some(file) = world.choose(&candidates) {
        files.remove(&file);
    }
}
