//! Damages a Delta log so that it stays readable, but a live file looks like an orphan.

use bytes::Bytes;
use serde_json::json;

use super::writer::{DEFAULT_PARTITION, commit, put_actions, write_data_file};
use super::{LogFile, LogFileKind, log_file_location, parse_actions};
use crate::simulation::world::{Actor, Side, World};
use crate::simulation::writer::Writer;

pub struct DamagedLogFile {
    file: String,
    original_content: Bytes,
}

/// Appends a data file, and then removes its `add` action from the commit or from a new checkpoint.
///
/// The product can detect the damage because the log contradicts itself. A damaged commit has fewer
/// `add` actions than its metrics say, and a damaged checkpoint disagrees with the commits before
/// it. A writer that cleans up the log would delete those commits. This function therefore does
/// nothing and returns `None` if it has chosen the checkpoint and the writer is of that kind.
pub fn drop_add_action(world: &mut World, writer: &Writer) -> Option<DamagedLogFile> {
    let damages_checkpoint = world.random_bool(0.5);
    if damages_checkpoint && writer.deletes_old_versions {
        return None;
    }
    let add = write_data_file(world, DEFAULT_PARTITION, "");
    let commit_info = json!({
        "engineInfo": "delta-rs:py-1.0.0",
        "operation": "WRITE",
        "operationMetrics": {"num_added_files": 1},
    });
    let version = world.table(Side::Source).version_files.len();
    let actions = vec![json!({"commitInfo": commit_info}), json!({"add": add})];
    commit(world, &world.delta_source_state(), actions);

    let file = if damages_checkpoint {
        writer.write_checkpoint(world, &world.delta_source_state());
        let checkpoint = LogFile {
            version,
            kind: LogFileKind::Checkpoint,
        };
        world
            .files_under(&Side::Source.table_location())
            .find(|file| LogFile::parse(file) == Some(checkpoint))
            .unwrap()
            .clone()
    } else {
        log_file_location(Side::Source, version, "json")
    };
    let original_content = world.content(&file).unwrap();
    let mut actions = parse_actions(&original_content);
    actions.retain(|action| action["add"]["path"] != add["path"]);
    put_actions(world, &file, &actions);
    world.count("damaged Delta logs");
    Some(DamagedLogFile {
        file,
        original_content,
    })
}

impl DamagedLogFile {
    pub fn repair(self, world: &mut World) {
        world.put(&self.file, self.original_content, Actor::Writer);
    }
}
