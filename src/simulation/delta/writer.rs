//! The simulated engine's writes to a Delta table.
//!
//! The engine follows the Delta protocol, including row tracking. It also writes checkpoints, and
//! may clean up the log afterwards.

use rand::RngExt;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    GUARANTEED_RETENTION_MS, HOUR_MS, LOG_RETENTION_MS, LogFile, RETENTION_MS, TableState,
    log_directory, log_file_location, record_count, relative_paths,
};
use crate::simulation::oracle::{data_file_content, file_name};
use crate::simulation::world::{Actor, Side, World};
use crate::simulation::writer::{WriteKind, Writer};

/// The writes to a Delta table. A kind that is listed twice is twice as likely.
pub const DELTA_WORKLOAD: &[WriteKind] = &[
    WriteKind::Append,
    WriteKind::Append,
    WriteKind::Append,
    WriteKind::Append,
    WriteKind::CrashedAppend,
    WriteKind::DeleteFile,
    WriteKind::DeleteRows,
    WriteKind::DeleteRows,
    WriteKind::Compact,
    WriteKind::ReAddFile,
    WriteKind::Checkpoint,
];

/// The partition folder of the table's first data files.
pub const DEFAULT_PARTITION: &str = "_k=1";

/// A partition folder whose name must be percent-encoded in the log.
const PARTITION_THAT_NEEDS_ENCODING: &str = "_k=a b%3A";

const INITIAL_DATA_FILES: usize = 6;
const MAX_FILES_PER_COMPACTION: usize = 3;

/// Percent-encodes the special characters that occur in simulated paths.
pub fn encode_path(path: &str) -> String {
    path.replace('%', "%25").replace(' ', "%20")
}

/// Writes a data file or a deletion vector at this path within the source.
fn put_table_file(world: &mut World, path: &str) {
    let file = format!("{}/{path}", Side::Source.table_location());
    world.put(&file, data_file_content(&file), Actor::Writer);
}

/// Writes a data file, and returns the body of its `add` action. A few of these actions have an
/// absolute path.
pub(super) fn write_data_file(world: &mut World, folder: &str, name_marker: &str) -> Value {
    let name: u32 = world.rng.random();
    let path = format!("{folder}/{name:08x}{name_marker}.parquet");
    put_table_file(world, &path);
    let mut uri = encode_path(&path);
    if world.random_bool(0.05) {
        uri = format!("{}/{uri}", Side::Source.table_location());
    }
    let stats = json!({"numRecords": world.rng.random_range(1..9)});
    json!({
        "path": uri,
        "size": file_name(&path).len(),
        "stats": stats.to_string(),
        "partitionValues": {},
        "modificationTime": 0,
        "dataChange": true,
    })
}

/// Encodes a UUID in Z85, as the descriptor of a deletion vector with a relative path does.
pub(super) fn encode_z85(id: Uuid) -> String {
    const DIGITS: &[u8] =
        b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let mut encoded = String::new();
    let (chunks, _) = id.as_bytes().as_chunks();
    for chunk in chunks {
        // Four bytes become five digits in base 85, with the most significant digit first.
        let number = u32::from_be_bytes(*chunk);
        for exponent in (0..5).rev() {
            let digit = number / 85_u32.pow(exponent) % 85;
            encoded.push(DIGITS[digit as usize] as char);
        }
    }
    encoded
}

/// Returns the descriptor of a deletion vector. The storage type is `p` for an absolute path, or
/// `u` for a folder followed by an encoded UUID.
pub fn deletion_vector_descriptor(storage_type: &str, path: &str) -> Value {
    json!({
        "storageType": storage_type,
        "pathOrInlineDv": path,
        "offset": 1,
        "sizeInBytes": 1,
        "cardinality": 1,
    })
}

/// Writes a deletion vector, and returns the body of the `add` action with that vector.
fn write_deletion_vector(world: &mut World, mut add: Value) -> Value {
    let id = Uuid::from_u128(world.rng.random());
    let path = format!("ab/deletion_vector_{id}.bin");
    put_table_file(world, &path);
    add["deletionVector"] = if world.random_bool(0.1) {
        deletion_vector_descriptor("p", &format!("{}/{path}", Side::Source.table_location()))
    } else {
        deletion_vector_descriptor("u", &format!("ab{}", encode_z85(id)))
    };
    // The oracle reads the vector's path from this tag.
    add["tags"] = json!({"vector": path});
    add
}

fn high_water_mark_action(high_water_mark: i64) -> Value {
    let configuration = json!({"rowIdHighWaterMark": high_water_mark});
    json!({
        "domainMetadata": {
            "domain": "delta.rowTracking",
            "configuration": configuration.to_string(),
            "removed": false,
        },
    })
}

/// Writes a change data file, dated as if a long job had written it. Its age alone then does not
/// protect it for as long as its commit is retained.
fn write_change_data(world: &mut World) -> Value {
    let action = write_data_file(world, "_change_data", "");
    let path = relative_paths(&action).next().unwrap();
    let file = format!("{}/{path}", Side::Source.table_location());
    world.objects.get_mut(&file).unwrap().modified_ms -= 20 * HOUR_MS;
    action
}

/// Writes a commit or a JSON checkpoint.
pub fn put_actions(world: &mut World, file: &str, actions: &[Value]) {
    let content: String = actions.iter().map(|action| format!("{action}\n")).collect();
    world.put(file, content.into(), Actor::Writer);
}

/// Commits the source's next version. If the table supports row tracking, each added file that has
/// no row ids is assigned new ones.
pub(super) fn commit(world: &mut World, state: &TableState, mut actions: Vec<Value>) {
    let version = world.table(Side::Source).version_files.len();
    let mut high_water_mark = state.row_id_high_water_mark;
    for action in &mut actions {
        if let Some(add) = action.get_mut("add")
            && state.supports_row_tracking()
            && add["baseRowId"].is_null()
        {
            let first_id = high_water_mark.map_or(0, |mark| mark + 1);
            add["baseRowId"] = first_id.into();
            add["defaultRowCommitVersion"] = version.into();
            high_water_mark = Some(first_id + record_count(add) - 1);
        }
    }
    if high_water_mark != state.row_id_high_water_mark
        && let Some(mark) = high_water_mark
    {
        actions.push(high_water_mark_action(mark));
    }
    let file = log_file_location(Side::Source, version, "json");
    put_actions(world, &file, &actions);
}

/// Returns the actions that create a table.
pub fn create_table_actions(id: &str, partition_columns: &[&str]) -> Vec<Value> {
    let features = ["deletionVectors", "v2Checkpoint"];
    let protocol = json!({
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": features,
        "writerFeatures": features,
    });
    let retention = format!("interval {} hours", RETENTION_MS / HOUR_MS);
    let metadata = json!({
        "id": id,
        "schemaString": "{}",
        "partitionColumns": partition_columns,
        "configuration": {
            "delta.deletedFileRetentionDuration": retention,
            "delta.logRetentionDuration": format!("interval {} hours", LOG_RETENTION_MS / HOUR_MS),
            "delta.checkpointInterval": "2",
            // Real engines put deletion vectors into a folder only if this property is set.
            "delta.randomizeFilePrefixes": "true",
        },
    });
    vec![json!({"protocol": protocol}), json!({"metaData": metadata})]
}

impl Writer {
    pub fn create_delta_table(&self, world: &mut World) {
        let actions = create_table_actions("5e1f", &["_k"]);
        commit(world, &TableState::default(), actions);
        for _ in 0..INITIAL_DATA_FILES {
            let add = json!({"add": write_data_file(world, DEFAULT_PARTITION, "")});
            commit(world, &world.delta_source_state(), vec![add]);
        }
    }

    /// Makes one write. Time passes between writing the data file and committing, but the commit
    /// is planned and written in one step, so it never conflicts.
    pub async fn write_delta(&self, kind: WriteKind) {
        let new_file = self.world.with(|world| match kind {
            WriteKind::Append
            | WriteKind::OverdueAppend
            | WriteKind::CrashedAppend
            | WriteKind::Compact => {
                let folder = PARTITION_THAT_NEEDS_ENCODING;
                Some(write_data_file(world, folder, kind.file_name_marker()))
            }
            _ => None,
        });
        let minutes_until_commit = if kind == WriteKind::OverdueAppend {
            1900..2400
        } else {
            0..40
        };
        self.world.sleep_minutes(minutes_until_commit).await;
        self.world.with(|world| {
            let state = world.delta_source_state();
            if kind == WriteKind::Checkpoint {
                self.write_checkpoint(world, &state);
            } else if let Some(actions) = self.plan_actions(world, &state, kind, new_file) {
                commit(world, &state, actions);
                world.count(&format!("write: {kind:?}"));
            }
        });
    }

    /// Returns the actions of a write, or `None` if the write commits nothing.
    fn plan_actions(
        &self,
        world: &mut World,
        state: &TableState,
        kind: WriteKind,
        new_file: Option<Value>,
    ) -> Option<Vec<Value>> {
        let remove_action = |add: &Value| {
            let mut action = json!({"remove": add});
            action["remove"]["deletionTimestamp"] = self.clock.millis().into();
            action
        };
        let live_files: Vec<Value> = state.live_files.values().cloned().collect();
        match kind {
            WriteKind::CrashedAppend => None,
            WriteKind::DeleteFile => Some(vec![remove_action(&world.choose(&live_files)?)]),
            WriteKind::DeleteRows => {
                let file = world.choose(&live_files)?;
                let change_data = write_change_data(world);
                Some(vec![
                    remove_action(&file),
                    json!({"add": write_deletion_vector(world, file)}),
                    json!({"cdc": change_data}),
                ])
            }
            WriteKind::Compact => {
                let compacted_files = live_files.iter().take(MAX_FILES_PER_COMPACTION);
                let mut actions: Vec<Value> = compacted_files.map(remove_action).collect();
                actions.push(json!({"add": new_file}));
                Some(actions)
            }
            WriteKind::ReAddFile => {
                let mut file = world.choose(&state.tombstones)?;
                let is_within_retention = relative_paths(&file).all(|path| {
                    state.retention_start_ms[&path] + GUARANTEED_RETENTION_MS > world.clock.millis()
                });
                if !is_within_retention || state.live_files.contains_key(file["path"].as_str()?) {
                    return None;
                }
                file.as_object_mut().unwrap().remove("deletionTimestamp");
                Some(vec![json!({"add": file})])
            }
            _ => Some(vec![json!({"add": new_file})]),
        }
    }

    /// Writes a JSON checkpoint of the current version. A writer that cleans up the log then
    /// deletes the log files of all earlier versions.
    pub(super) fn write_checkpoint(&self, world: &mut World, state: &TableState) {
        let version = world.table(Side::Source).version_files.len() - 1;
        let mut actions = vec![
            json!({"protocol": state.protocol}),
            json!({"metaData": state.metadata}),
        ];
        if let Some(mark) = state.row_id_high_water_mark {
            actions.push(high_water_mark_action(mark));
        }
        for add in state.live_files.values() {
            actions.push(json!({"add": add}));
        }
        let tombstone_cutoff_ms = self.clock.millis() - RETENTION_MS;
        for remove in &state.tombstones {
            if remove["deletionTimestamp"].as_i64() > Some(tombstone_cutoff_ms) {
                actions.push(json!({"remove": remove}));
            }
        }
        let suffix = format!("checkpoint.{}.json", Uuid::nil());
        let file = log_file_location(Side::Source, version, &suffix);
        put_actions(world, &file, &actions);

        if self.deletes_old_versions {
            world.delta.as_mut().unwrap().cleaned_before = version;
            let old_files: Vec<String> = world
                .files_under(&log_directory(Side::Source))
                .filter(|file| LogFile::parse(file).is_some_and(|old| old.version < version))
                .cloned()
                .collect();
            for file in &old_files {
                world.delete(file);
            }
        }
    }
}
