//! The true history of a Delta table.
//!
//! The simulation replays the JSON commits itself, so that the oracle does not depend on the
//! product's log reader.

mod checkpoints;
pub mod damage;
mod oracle;
pub mod row_writer;
mod rows;
pub mod writer;

use std::collections::BTreeMap;

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::world::{Side, World};

const HOUR_MS: i64 = 3_600_000;

/// The `delta.deletedFileRetentionDuration` of every simulated table.
pub const RETENTION_MS: i64 = 30 * HOUR_MS;

/// How long a removed file must still exist, in true time. This is the retention minus the largest
/// difference between two clocks.
pub const GUARANTEED_RETENTION_MS: i64 = RETENTION_MS - 2 * HOUR_MS;

/// The `delta.logRetentionDuration` of every simulated table.
const LOG_RETENTION_MS: i64 = 6 * HOUR_MS;

/// The state of the table at one version.
#[derive(Clone, Default)]
pub struct TableState {
    /// The `add` action of each live file, by its path.
    live_files: BTreeMap<String, Value>,
    /// The `remove` actions that no later `add` has superseded.
    tombstones: Vec<Value>,
    /// The time at which each file's retention period started, by its relative path. That is when
    /// the file was last removed, or when it was committed as change data.
    retention_start_ms: BTreeMap<String, i64>,
    protocol: Value,
    metadata: Value,
    row_id_high_water_mark: Option<i64>,
}

#[derive(Default)]
pub struct DeltaHistory {
    /// The actions of each commit to the source, indexed by version.
    commits: Vec<Vec<Value>>,
    /// The actions of the commit files that late requests have created in the source's log after
    /// log cleanup had freed their names, by version.
    recreated_commits: BTreeMap<usize, Vec<Vec<Value>>>,
    /// The state of the source after each commit, indexed by version.
    states: Vec<TableState>,
    /// The true time of each commit to the source, indexed by version.
    commit_times_ms: Vec<i64>,
    /// A writer has deleted the log files before this version, whatever the retention.
    cleaned_before: usize,
    /// Every range of row ids that has been assigned, as its first and last id, with the path of
    /// the file that it was assigned to.
    assigned_row_ids: BTreeMap<(i64, i64), String>,
    /// The latest version that has been copied to the replica.
    replica_version: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum LogFileKind {
    Commit,
    Checkpoint,
}

/// What the name of a file in `_delta_log` says about it.
#[derive(Clone, Copy, PartialEq)]
pub struct LogFile {
    version: usize,
    kind: LogFileKind,
}

impl LogFile {
    /// Returns `None` unless the file is a commit or a checkpoint.
    pub fn parse(file: &str) -> Option<Self> {
        let (_, name) = file.split_once("/_delta_log/")?;
        let (version, suffix) = name.split_once('.')?;
        let kind = if suffix == "json" {
            LogFileKind::Commit
        } else {
            LogFileKind::Checkpoint
        };
        Some(Self {
            version: version.parse().ok()?,
            kind,
        })
    }
}

fn log_directory(side: Side) -> String {
    format!("{}/_delta_log", side.table_location())
}

fn log_file_location(side: Side, version: usize, suffix: &str) -> String {
    format!("{}/{version:020}.{suffix}", log_directory(side))
}

/// Parses a commit or a JSON checkpoint, which has one action on each line.
fn parse_actions(content: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(content)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// Parses the rows of a Parquet file with the record API, which the product does not use.
fn parse_parquet(content: Bytes) -> Vec<Value> {
    let reader = SerializedFileReader::new(content).unwrap();
    let rows = reader.get_row_iter(None).unwrap();
    rows.map(|row| row.unwrap().to_json_value()).collect()
}

/// Parses a field such as `stats`, whose value is a string that contains JSON.
fn parse_embedded_json(field: &Value) -> Value {
    serde_json::from_str(field.as_str().unwrap()).unwrap()
}

fn record_count(add: &Value) -> i64 {
    let stats = parse_embedded_json(&add["stats"]);
    stats["numRecords"].as_i64().unwrap()
}

/// Returns the relative path of a file action's data file, followed by that of its deletion vector
/// if it has one.
///
/// The simulated writer repeats the vector's path in a tag, so that it need not be decoded here.
fn relative_paths(action: &Value) -> impl Iterator<Item = String> {
    // The path is a URI, and may be absolute.
    let uri = action["path"].as_str().unwrap();
    let relative_uri = uri.rsplit("/db/t/").next().unwrap();
    let data_file = percent_decode_str(relative_uri).decode_utf8().unwrap();
    let deletion_vector = action["tags"]["vector"].as_str().map(str::to_owned);
    std::iter::once(data_file.into_owned()).chain(deletion_vector)
}

impl TableState {
    fn supports_row_tracking(&self) -> bool {
        self.protocol["writerFeatures"]
            .as_array()
            .unwrap()
            .contains(&"rowTracking".into())
    }

    fn has_row_tracking_enabled(&self) -> bool {
        self.metadata["configuration"]["delta.enableRowTracking"] == "true"
    }

    /// Returns the relative paths of the live data files and their deletion vectors.
    fn live_paths(&self) -> Vec<String> {
        self.live_files.values().flat_map(relative_paths).collect()
    }

    /// Returns the state that results from committing these actions.
    fn after_commit(&self, actions: &[Value], now_ms: i64) -> Self {
        let mut next = self.clone();
        for (action_type, action) in actions.iter().flat_map(|line| line.as_object().unwrap()) {
            let path = action["path"].as_str().unwrap_or_default().to_owned();
            // A path and a deletion vector together identify a logical file.
            next.tombstones.retain(|old| {
                old["path"] != *path || old["deletionVector"] != action["deletionVector"]
            });
            match action_type.as_str() {
                "add" => {
                    next.live_files.insert(path, action.clone());
                }
                "remove" => {
                    next.live_files.remove(&path);
                    next.tombstones.push(action.clone());
                }
                "protocol" => next.protocol = action.clone(),
                "metaData" => next.metadata = action.clone(),
                "domainMetadata" => {
                    let configuration = parse_embedded_json(&action["configuration"]);
                    next.row_id_high_water_mark = configuration["rowIdHighWaterMark"].as_i64();
                }
                _ => {}
            }
            if matches!(action_type.as_str(), "remove" | "cdc") {
                for file in relative_paths(action) {
                    next.retention_start_ms.insert(file, now_ms);
                }
            }
        }
        next
    }
}

impl DeltaHistory {
    fn current_version(&self, side: Side) -> Option<usize> {
        match side {
            Side::Source => self.states.len().checked_sub(1),
            Side::Replica => self.replica_version,
        }
    }

    /// Returns `None` if the table has no version yet.
    fn current_state(&self, side: Side) -> Option<&TableState> {
        Some(&self.states[self.current_version(side)?])
    }
}

impl World {
    fn delta_history(&self) -> &DeltaHistory {
        self.delta.as_ref().unwrap()
    }

    fn delta_source_state(&self) -> TableState {
        let state = self.delta_history().current_state(Side::Source);
        state.unwrap().clone()
    }
}
