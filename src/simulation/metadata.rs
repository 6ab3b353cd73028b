//! Iceberg table metadata as plain JSON, and the requirements and updates of the REST protocol.
//!
//! The simulated REST catalog and the simulated writers both change metadata through
//! [`apply_update`].

use bytes::Bytes;
use rand::RngExt;
use serde_json::{Value, json};

use super::oracle::array_field;
use super::retention;
use super::world::{Side, World};
use crate::catalog::request::Protocol;

/// The table property that limits the length of `metadata-log`.
const PREVIOUS_VERSIONS_MAX: &str = "write.metadata.previous-versions-max";

/// The `current-snapshot-id` that Java writes for a table without a current snapshot.
const NO_CURRENT_SNAPSHOT: i64 = -1;

/// Returns the metadata of an empty, unpartitioned table at the source's location.
pub fn new_table(previous_versions_max: usize, now_ms: i64) -> Value {
    json!({
        "format-version": 2,
        "table-uuid": "5e1f0000-0000-4000-8000-000000000000",
        "location": Side::Source.table_location(),
        "last-sequence-number": 0,
        "last-updated-ms": now_ms,
        "last-column-id": 1,
        "last-partition-id": 999,
        "current-schema-id": 0,
        "schemas": [{
            "type": "struct",
            "schema-id": 0,
            "fields": [{"id": 1, "name": "id", "required": true, "type": "long"}],
        }],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {PREVIOUS_VERSIONS_MAX: previous_versions_max.to_string()},
        "refs": {},
        "snapshots": [],
        "statistics": [],
        "metadata-log": [],
    })
}

pub fn find_snapshot<'a>(metadata: &'a Value, id: &Value) -> Option<&'a Value> {
    array_field(metadata, "snapshots")
        .iter()
        .find(|snapshot| snapshot["snapshot-id"] == *id)
}

/// Returns the snapshot that a branch points to.
pub fn branch_head<'a>(metadata: &'a Value, branch: &str) -> Option<&'a Value> {
    find_snapshot(metadata, &metadata["refs"][branch]["snapshot-id"])
}

/// Returns the snapshot that a commit has added, if it has added one.
pub fn added_snapshot<'a>(before: &Value, after: &'a Value) -> Option<&'a Value> {
    array_field(after, "snapshots")
        .last()
        .filter(|snapshot| find_snapshot(before, &snapshot["snapshot-id"]).is_none())
}

pub fn meets_requirement(metadata: &Value, requirement: &Value) -> bool {
    match requirement["type"].as_str().unwrap() {
        "assert-table-uuid" => metadata["table-uuid"] == requirement["uuid"],
        "assert-ref-snapshot-id" => {
            let name = requirement["ref"].as_str().unwrap();
            metadata["refs"][name]["snapshot-id"] == requirement["snapshot-id"]
        }
        // Each remaining type, such as `assert-current-schema-id`, is named after its field.
        other => {
            let field = other.strip_prefix("assert-").unwrap();
            metadata[field] == requirement[field]
        }
    }
}

/// Applies one REST update in the same way as Java's `TableMetadata.Builder`. The error is the
/// message with which a catalog rejects the update.
pub fn apply_update(metadata: &mut Value, update: &Value) -> Result<(), String> {
    match update["action"].as_str().unwrap() {
        "remove-statistics" => {
            remove_by_snapshot_id(&mut metadata["statistics"], &update["snapshot-id"]);
        }
        "set-statistics" => {
            remove_by_snapshot_id(&mut metadata["statistics"], &update["snapshot-id"]);
            let statistics = metadata["statistics"].as_array_mut().unwrap();
            statistics.push(update["statistics"].clone());
        }
        "remove-snapshots" => {
            let ids = array_field(update, "snapshot-ids");
            for id in ids {
                remove_by_snapshot_id(&mut metadata["snapshots"], id);
                remove_by_snapshot_id(&mut metadata["statistics"], id);
            }
            let refs = metadata["refs"].as_object_mut().unwrap();
            refs.retain(|_, head| !ids.contains(&head["snapshot-id"]));
            retention::trim_snapshot_log(metadata);
        }
        "add-snapshot" => {
            let snapshot = &update["snapshot"];
            let id = &snapshot["snapshot-id"];
            let is_duplicate = find_snapshot(metadata, id).is_some();
            let has_parent = !snapshot["parent-snapshot-id"].is_null();
            let is_stale =
                snapshot["sequence-number"].as_i64() <= metadata["last-sequence-number"].as_i64();
            if is_duplicate || (is_stale && has_parent) {
                return Err(format!("cannot add the snapshot {id}"));
            }
            if let Some(next_row_id) = metadata["next-row-id"].as_i64() {
                if snapshot["first-row-id"].as_i64() < Some(next_row_id) {
                    return Err(format!("the row ids of the snapshot {id} are stale"));
                }
                let added_rows = snapshot["added-rows"].as_i64().unwrap();
                metadata["next-row-id"] = (next_row_id + added_rows).into();
            }
            metadata["last-sequence-number"] = snapshot["sequence-number"].clone();
            let snapshots = metadata["snapshots"].as_array_mut().unwrap();
            snapshots.push(snapshot.clone());
        }
        "set-snapshot-ref" => {
            if find_snapshot(metadata, &update["snapshot-id"]).is_none() {
                return Err("cannot set a ref to an unknown snapshot".to_owned());
            }
            metadata["refs"][update["ref-name"].as_str().unwrap()] =
                json!({"snapshot-id": update["snapshot-id"], "type": update["type"]});
        }
        "remove-snapshot-ref" => {
            let refs = metadata["refs"].as_object_mut().unwrap();
            refs.remove(update["ref-name"].as_str().unwrap());
        }
        "set-properties" => {
            let properties = metadata["properties"].as_object_mut().unwrap();
            properties.extend(update["updates"].as_object().unwrap().clone());
        }
        // Only a copy sends these, and its table has one schema, partition spec and sort order.
        "set-current-schema" | "set-default-spec" | "set-default-sort-order" => {}
        other => panic!("The simulation does not implement the update {other}."),
    }
    metadata["current-snapshot-id"] = metadata["refs"]["main"]["snapshot-id"]
        .as_i64()
        .unwrap_or(NO_CURRENT_SNAPSHOT)
        .into();
    Ok(())
}

fn remove_by_snapshot_id(array: &mut Value, id: &Value) {
    let items = array.as_array_mut().unwrap();
    items.retain(|item| item["snapshot-id"] != *id);
}

/// Appends the previous version's file to `metadata-log`, trims that log to its maximum length,
/// and sets `last-updated-ms`.
pub fn advance_metadata_log(metadata: &mut Value, previous_file: Option<&str>, now_ms: i64) {
    if let Some(previous_file) = previous_file {
        let max_length: usize = metadata["properties"][PREVIOUS_VERSIONS_MAX]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        let entry = json!({
            "timestamp-ms": metadata["last-updated-ms"],
            "metadata-file": previous_file,
        });
        let log = metadata["metadata-log"].as_array_mut().unwrap();
        log.push(entry);
        log.drain(..log.len().saturating_sub(max_length));
    }
    metadata["last-updated-ms"] = now_ms.into();
}

impl World {
    /// Returns the location and the content of the metadata file that would make `metadata` the
    /// table's next version. The file is neither written nor committed.
    pub fn prepare_metadata_file(
        &mut self,
        side: Side,
        mut metadata: Value,
        now_ms: i64,
    ) -> (String, Bytes) {
        advance_metadata_log(&mut metadata, self.current_version_file(side), now_ms);
        if side == Side::Source {
            retention::update_snapshot_log(&mut metadata, now_ms);
        }
        let protocol = self.table(side).protocol;
        let version_count = self.table(side).version_files.len();
        let file = self.new_metadata_location(&side.table_location(), protocol, version_count);
        (file, metadata.to_string().into())
    }

    /// Returns a location for the next metadata file of a table with `version_count` versions.
    pub fn new_metadata_location(
        &mut self,
        table_location: &str,
        protocol: Protocol,
        version_count: usize,
    ) -> String {
        let name = match protocol {
            Protocol::NextVersion => format!("v{}", version_count + 1),
            _ => format!("{version_count:05}-{:08x}", self.rng.random::<u32>()),
        };
        format!("{table_location}/metadata/{name}.metadata.json")
    }
}
