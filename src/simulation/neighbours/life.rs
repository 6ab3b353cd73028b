//! What each kind of neighbour does, from its creation until the faults stop.

use std::time::Duration;

use rand::RngExt;
use serde_json::Value;

use super::tables::{Files, new_iceberg_table};
use super::{Kind, Neighbour, Visibility};
use crate::api::TableFormat;
use crate::catalog::request::Protocol;
use crate::simulation::oracle::{OVERDUE, name};
use crate::simulation::scenario::storm_goes_on;
use crate::simulation::world::{Actor, Shared, Side, World};
use crate::simulation::writer;

/// It is longer than a run's timeout and the difference between two clocks together.
const OUTLASTS_A_RUN: Duration = Duration::from_hours(12);

/// Places in a table's directory to which neither format writes.
const FOREIGN_FILES: [&str; 3] = [
    "checkpoint/offsets/0",
    "checkpoint/state/0/1.delta",
    "export/part-0.parquet",
];

pub struct Life {
    name: String,
    kind: Kind,
    side: Side,
    /// Whether it makes a write that takes longer than `olderThan`, which only a trash makes safe.
    is_overdue: bool,
}

/// Writes the foreign files, and picks up to three neighbours.
pub fn choose(world: &mut World, has_trash: bool, deletes_old_versions: bool) -> Vec<Life> {
    for key in FOREIGN_FILES {
        world.put_foreign(&format!("{}/{key}", Side::Source.root()), key.into());
    }
    let mut choices = vec![
        (Kind::Clone, Side::Source),
        (Kind::Clone, Side::Replica),
        (Kind::Import, Side::Source),
        (Kind::SharedDirectory, Side::Source),
    ];
    // A writer that deletes old metadata files would break a second registration by itself.
    if world.delta.is_none() && !deletes_old_versions {
        choices.extend([
            (Kind::SecondRegistration, Side::Source),
            (Kind::Fork, Side::Source),
        ]);
    }
    let life = |number: usize| {
        let (kind, side) = world.pick(&choices).unwrap();
        let is_overdue = has_trash && kind == Kind::SharedDirectory;
        Life {
            name: format!("{kind:?}{number}").to_lowercase(),
            kind,
            side,
            is_overdue,
        }
    };
    let mut lives: Vec<Life> = (0..3).map(life).collect();
    lives.truncate(world.dice.random_range(1..=3));
    lives
}

impl Life {
    pub async fn play(&self, world: &Shared) {
        if self.kind != Kind::SharedDirectory {
            world.wait(0..1800).await;
        }
        while !world.with(|world| self.create(world)) {
            world.wait(5..60).await;
            if !storm_goes_on(world) {
                return;
            }
        }
        if matches!(self.kind, Kind::SecondRegistration | Kind::Fork) {
            return;
        }
        let overdue = async {
            if self.is_overdue {
                self.append(world, OVERDUE, 1900..2400).await;
            }
        };
        tokio::join!(overdue, self.write(world));
    }

    /// A run cannot see a table that starts to use files after the run's survey. `docs/concepts/ownership.md` therefore only
    /// promises to keep such files if their source does, which it does for its retention.
    fn may_borrow(&self, world: &World) -> bool {
        let is_retained =
            world.delta.is_some() || world.oracle.shortest_retention >= OUTLASTS_A_RUN;
        let takes_only_current_files = matches!(self.kind, Kind::Clone | Kind::Import);
        world.running_workers() == 0
            || (self.side == Side::Source && is_retained && takes_only_current_files)
    }

    fn current_files(&self, world: &World) -> Files {
        if world.delta.is_some() {
            return world.live_delta_files(self.side);
        }
        writer::current_data_files(world, self.side)
            .into_iter()
            .map(|file| (file, None))
            .collect()
    }

    /// Returns false if the table cannot be created yet.
    fn create(&self, world: &mut World) -> bool {
        let mut files = self.current_files(world);
        if self.kind != Kind::SharedDirectory && (files.is_empty() || !self.may_borrow(world)) {
            return false;
        }
        let mut table = self.describe(world);
        let description = format!("{:?} {:?} of the {:?}", table.format, self.kind, self.side);
        world.note(format!(
            "the neighbour {} is created: {description}, {:?}",
            self.name, table.visibility
        ));
        world.count(&format!("neighbour: {description}"));
        match self.kind {
            Kind::Clone => table.commit(world, files),
            Kind::Import => table.commit(world, files.pop_first().into_iter().collect()),
            Kind::SharedDirectory => {
                let folders = if world.delta.is_some() {
                    ["", "/_k=1"]
                } else {
                    ["/data", "/data/shared"]
                };
                let path = format!("{}{}", self.side.root(), world.pick(&folders).unwrap());
                table.metadata["properties"]["write.data.path"] = path.into();
                table.commit(world, Files::new());
            }
            Kind::SecondRegistration | Kind::Fork => {
                world.oracle.has_other_history = true;
                table.location = self.side.root();
                table.metadata = world.table(self.side).metadata.clone();
                table.versions = world.table(self.side).versions.clone();
                table.note_needs(world);
                let commits = if self.kind == Kind::Fork {
                    2
                } else {
                    world.dice.random_range(0..2)
                };
                for _ in 0..commits {
                    files.insert(table.write_data_file(world, ""), None);
                    table.commit(world, files.clone());
                }
            }
        }
        world.neighbours.tables.insert(self.name.clone(), table);
        world.require(world.check_neighbours_lack_nothing());
        true
    }

    /// Picks a format and a catalog in which this kind of neighbour can exist.
    fn describe(&self, world: &mut World) -> Neighbour {
        let is_directory_catalog = world.table(self.side).protocol == Protocol::NextVersion;
        let may_be_delta = matches!(self.kind, Kind::Clone | Kind::Import)
            && (is_directory_catalog || self.side == Side::Source);
        let delta_share = if world.delta.is_some() { 0.8 } else { 0.2 };
        let format = if may_be_delta && world.chance(delta_share) {
            TableFormat::Delta
        } else {
            TableFormat::Iceberg
        };
        let can_be_listed = match format {
            TableFormat::Delta => is_directory_catalog,
            TableFormat::Iceberg => self.kind != Kind::SecondRegistration || !is_directory_catalog,
        };
        let visibility = match self.kind {
            Kind::Fork => Visibility::Hidden,
            _ if self.side == Side::Replica || (can_be_listed && world.chance(0.7)) => {
                Visibility::Listed
            }
            _ => Visibility::Declared,
        };
        let folder = if visibility == Visibility::Listed {
            "db"
        } else {
            "_elsewhere"
        };
        let location = format!("{}/{folder}/{}", self.side.bucket(), self.name);
        Neighbour {
            kind: self.kind,
            side: self.side,
            format,
            visibility,
            is_unreliable: world.chance(0.4),
            versions: Vec::new(),
            metadata: if format == TableFormat::Iceberg {
                new_iceberg_table(world, &location)
            } else {
                Value::Null
            },
            location,
            files: Files::new(),
            needs: Default::default(),
        }
    }

    async fn write(&self, world: &Shared) {
        while storm_goes_on(world) {
            match world.with(|world| world.dice.random_range(0..20)) {
                0 => return world.with(|world| world.drop_neighbour(&self.name)),
                1..6 => world.with(|world| self.change(world, remove_one)),
                6..14 if self.kind != Kind::SharedDirectory => {
                    world.with(|world| self.borrow_one(world))
                }
                _ => self.append(world, "", 0..40).await,
            }
            world.wait(0..1200).await;
        }
    }

    fn borrow_one(&self, world: &mut World) {
        let current = Vec::from_iter(self.current_files(world));
        if let Some(file) = world.pick(&current).filter(|_| self.may_borrow(world)) {
            self.change(world, |_, files| files.extend([file]));
        }
    }

    async fn append(&self, world: &Shared, mark: &str, minutes: std::ops::Range<u64>) {
        let written = world.with(|world| {
            self.with_table(world, |world, table| table.write_data_file(world, mark))
        });
        let Some(file) = written else { return };
        world.wait(minutes).await;
        world.with(|world| self.change(world, |_, files| files.extend([(file, None)])));
    }

    fn change(&self, world: &mut World, edit: impl FnOnce(&mut World, &mut Files)) {
        self.with_table(world, |world, table| {
            let mut files = table.files.clone();
            edit(world, &mut files);
            table.commit(world, files);
        });
        world.require(world.check_neighbours_lack_nothing());
    }

    /// Does nothing if the table has been dropped.
    fn with_table<T>(
        &self,
        world: &mut World,
        act: impl FnOnce(&mut World, &mut Neighbour) -> T,
    ) -> Option<T> {
        let mut table = world.neighbours.tables.remove(&self.name)?;
        let outcome = act(world, &mut table);
        world.neighbours.tables.insert(self.name.clone(), table);
        Some(outcome)
    }
}

fn remove_one(world: &mut World, files: &mut Files) {
    if let Some(file) = world.pick(&Vec::from_iter(files.keys().cloned())) {
        files.remove(&file);
    }
}

impl Neighbour {
    fn write_data_file(&self, world: &mut World, mark: &str) -> String {
        let folder = match (
            self.metadata["properties"]["write.data.path"].as_str(),
            self.format,
        ) {
            (Some(path), _) => path.to_owned(),
            (None, TableFormat::Iceberg) => format!("{}/data", self.location),
            (None, TableFormat::Delta) => self.location.clone(),
        };
        let file = format!("{folder}/{:08x}{mark}.parquet", world.dice.random::<u32>());
        world.put(&file, name(&file).to_owned().into(), Actor::Writer);
        file
    }
}
