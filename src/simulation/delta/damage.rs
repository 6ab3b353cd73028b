//! Damage that leaves a Delta log readable, but makes a live file look like an orphan.

use bytes::Bytes;
use serde_json::json;

use super::writer::{commit, data_file, put_lines};
use super::{lines, log_entry, log_file};
use crate::simulation::world::{Actor, Side, World};
use crate::simulation::writer::Writer;

pub struct Damage {
    file: String,
    original: Bytes,
}

/// Appends a file, and then takes its `add` out of the commit or out of a new checkpoint. Returns `None` if the writer
/// cleans the log, because that erases the commits which would contradict the checkpoint.
pub fn lose_a_file(world: &mut World, writer: &Writer) -> Option<Damage> {
    let is_in_checkpoint = world.chance(0.5);
    if is_in_checkpoint && writer.deletes_old_versions {
        return None;
    }
    let latest = |world: &World| world.delta.as_ref().unwrap().states.last().unwrap().clone();
    let add = data_file(world, "_k=1", "");
    let info = json!({"engineInfo": "delta-rs:py-1.0.0", "operation": "WRITE", "operationMetrics": {"num_added_files": 1}});
    let version = world.table(Side::Source).versions.len();
    commit(
        world,
        &latest(world),
        vec![json!({"commitInfo": info}), json!({"add": add})],
    );

    let mut file = log_file(Side::Source, version, "json");
    if is_in_checkpoint {
        writer.checkpoint(world, &latest(world));
        let mut files = world.files_under(&Side::Source.root());
        file = files
            .find(|file| log_entry(file) == Some((version, false)))
            .unwrap()
            .clone();
    }
    let original = world.content(&file).unwrap();
    put_lines(
        world,
        &file,
        lines(&original)
            .into_iter()
            .filter(|action| action["add"]["path"] != add["path"]),
    );
    world.count("damaged logs");
    Some(Damage { file, original })
}

impl Damage {
    pub fn repair(self, world: &mut World) {
        world.put(&self.file, self.original, Actor::Writer);
    }
}
