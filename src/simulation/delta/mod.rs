//! A Delta table's true history, replayed here from its JSON so that our own reader judges nothing.

pub mod damage;
mod oracle;
pub mod writer;

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::world::Side;

pub const RETENTION_MS: i64 = 30 * HOUR_MS;
const HOUR_MS: i64 = 3_600_000;
/// The retention, less what two clocks can differ by.
pub const PROMISED_MS: i64 = RETENTION_MS - 2 * HOUR_MS;

#[derive(Clone, Default)]
pub struct State {
    /// Each `add`, by its path.
    live: BTreeMap<String, Value>,
    tombstones: Vec<Value>,
    /// When each file, below the table's root, was last removed, or written as change data.
    released: BTreeMap<String, i64>,
    protocol: Value,
    metadata: Value,
    mark: Option<i64>,
}

#[derive(Default)]
pub struct History {
    commits: Vec<Vec<Value>>,
    states: Vec<State>,
    /// The first and last id that each file has ever been given.
    given: BTreeMap<(i64, i64), String>,
    replica: Option<usize>,
}

fn log_file(side: Side, version: usize, suffix: &str) -> String {
    format!("{}/_delta_log/{version:020}.{suffix}", side.root())
}

/// The version of a commit or a checkpoint, and whether it is a commit.
pub fn log_entry(file: &str) -> Option<(usize, bool)> {
    let (version, suffix) = file.split_once("/_delta_log/")?.1.split_once('.')?;
    Some((version.parse().ok()?, suffix == "json"))
}

fn lines(content: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(content)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// The data file and the vector of a file action, below the root. The writer notes the vector's file in a tag.
fn files_of(action: &Value) -> impl Iterator<Item = String> {
    let path = action["path"].as_str().unwrap();
    let path = percent_decode_str(path.rsplit("/db/t/").next().unwrap())
        .decode_utf8()
        .unwrap()
        .into_owned();
    [path]
        .into_iter()
        .chain(action["tags"]["vector"].as_str().map(str::to_owned))
}

impl State {
    fn is_supported(&self) -> bool {
        self.protocol["writerFeatures"]
            .as_array()
            .unwrap()
            .contains(&"rowTracking".into())
    }

    fn is_enabled(&self) -> bool {
        self.metadata["configuration"]["delta.enableRowTracking"] == "true"
    }

    fn after(&self, commit: &[Value], now_ms: i64) -> Self {
        let mut next = self.clone();
        for (kind, action) in commit.iter().flat_map(|line| line.as_object().unwrap()) {
            let path = action["path"].as_str().unwrap_or_default().to_owned();
            next.tombstones.retain(|old| {
                old["path"] != *path || old["deletionVector"] != action["deletionVector"]
            });
            match kind.as_str() {
                "add" => _ = next.live.insert(path, action.clone()),
                "remove" => {
                    next.live.remove(&path);
                    next.tombstones.push(action.clone());
                }
                "protocol" => next.protocol = action.clone(),
                "metaData" => next.metadata = action.clone(),
                "domainMetadata" => {
                    next.mark =
                        lines(action["configuration"].as_str().unwrap().as_bytes())[0]["rowIdHighWaterMark"].as_i64();
                }
                _ => {}
            }
            if matches!(kind.as_str(), "remove" | "cdc") {
                next.released
                    .extend(files_of(action).map(|file| (file, now_ms)));
            }
        }
        next
    }
}
