//! Table metadata as JSON, and the updates of the REST protocol, which the writers use too.

use bytes::Bytes;
use rand::RngExt;
use serde_json::{Value, json};

use super::oracle::items;
use super::retention;
use super::world::{Side, World};
use crate::catalog::request::Protocol;

pub fn new_table(log_length: usize, now_ms: i64) -> Value {
    json!({
        "format-version": 2, "table-uuid": "5e1f0000-0000-4000-8000-000000000000", "location": Side::Source.root(),
        "last-sequence-number": 0, "last-updated-ms": now_ms, "last-column-id": 1, "last-partition-id": 999,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": [{"id": 1, "name": "id", "required": true, "type": "long"}]}],
        "default-spec-id": 0, "partition-specs": [{"spec-id": 0, "fields": []}],
        "default-sort-order-id": 0, "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {"write.metadata.previous-versions-max": log_length.to_string()},
        "refs": {}, "snapshots": [], "statistics": [], "metadata-log": [],
    })
}

pub fn snapshot<'a>(metadata: &'a Value, id: &Value) -> Option<&'a Value> {
    items(metadata, "snapshots")
        .iter()
        .find(|snapshot| snapshot["snapshot-id"] == *id)
}

pub fn holds(requirement: &Value, metadata: &Value) -> bool {
    match requirement["type"].as_str().unwrap() {
        "assert-table-uuid" => metadata["table-uuid"] == requirement["uuid"],
        "assert-ref-snapshot-id" => {
            metadata["refs"][requirement["ref"].as_str().unwrap()]["snapshot-id"]
                == requirement["snapshot-id"]
        }
        other => metadata[&other["assert-".len()..]] == requirement[&other["assert-".len()..]],
    }
}

/// As Java's `TableMetadata.Builder` does it.
pub fn apply(update: &Value, metadata: &mut Value) -> Result<(), String> {
    let mut remove = |list: &str, id: &Value| {
        metadata[list]
            .as_array_mut()
            .unwrap()
            .retain(|item| item["snapshot-id"] != *id);
    };
    match update["action"].as_str().unwrap() {
        "remove-statistics" => remove("statistics", &update["snapshot-id"]),
        "set-statistics" => {
            remove("statistics", &update["snapshot-id"]);
            metadata["statistics"]
                .as_array_mut()
                .unwrap()
                .push(update["statistics"].clone());
        }
        "remove-snapshots" => {
            let ids = items(update, "snapshot-ids");
            ids.iter().for_each(|id| {
                ["snapshots", "statistics"]
                    .into_iter()
                    .for_each(|list| remove(list, id))
            });
            metadata["refs"]
                .as_object_mut()
                .unwrap()
                .retain(|_, head| !ids.contains(&head["snapshot-id"]));
            retention::trim_log(metadata);
        }
        "add-snapshot" => {
            let new = &update["snapshot"];
            let is_stale =
                new["sequence-number"].as_i64() <= metadata["last-sequence-number"].as_i64();
            if snapshot(metadata, &new["snapshot-id"]).is_some()
                || (is_stale && !new["parent-snapshot-id"].is_null())
            {
                return Err(format!("cannot add the snapshot {}", new["snapshot-id"]));
            }
            metadata["last-sequence-number"] = new["sequence-number"].clone();
            metadata["snapshots"]
                .as_array_mut()
                .unwrap()
                .push(new.clone());
        }
        "set-snapshot-ref" => {
            snapshot(metadata, &update["snapshot-id"])
                .ok_or("cannot set a ref to an unknown snapshot")?;
            metadata["refs"][update["ref-name"].as_str().unwrap()] =
                json!({"snapshot-id": update["snapshot-id"], "type": update["type"]});
        }
        "remove-snapshot-ref" => {
            _ = metadata["refs"]
                .as_object_mut()
                .unwrap()
                .remove(update["ref-name"].as_str().unwrap())
        }
        "set-properties" => {
            metadata["properties"]
                .as_object_mut()
                .unwrap()
                .extend(update["updates"].as_object().unwrap().clone());
        }
        "set-current-schema" | "set-default-spec" | "set-default-sort-order" => {}
        other => panic!("no change here calls for {other}"),
    }
    metadata["current-snapshot-id"] = metadata["refs"]["main"]["snapshot-id"]
        .as_i64()
        .unwrap_or(-1)
        .into();
    Ok(())
}

/// Makes `metadata` the successor of the file `base`.
pub fn follow(metadata: &mut Value, base: Option<&str>, now_ms: i64) {
    if let Some(base) = base {
        let length = metadata["properties"]["write.metadata.previous-versions-max"]
            .as_str()
            .unwrap()
            .parse();
        let entry = json!({"timestamp-ms": metadata["last-updated-ms"], "metadata-file": base});
        let log = metadata["metadata-log"].as_array_mut().unwrap();
        log.push(entry);
        log.drain(..log.len().saturating_sub(length.unwrap()));
    }
    metadata["last-updated-ms"] = now_ms.into();
}

impl World {
    /// The name and content of the file that would make `metadata` the next version.
    pub fn next_version(
        &mut self,
        side: Side,
        mut metadata: Value,
        now_ms: i64,
    ) -> (String, Bytes) {
        follow(&mut metadata, self.current(side), now_ms);
        if side == Side::Source {
            retention::log_current_snapshot(&mut metadata, now_ms);
        }
        let table = self.table(side);
        (
            self.metadata_file(&side.root(), table.protocol, table.versions.len()),
            metadata.to_string().into(),
        )
    }

    /// Names the metadata file that follows `number` earlier ones.
    pub fn metadata_file(&mut self, location: &str, protocol: Protocol, number: usize) -> String {
        let name = match protocol {
            Protocol::NextVersion => format!("v{}", number + 1),
            _ => format!("{number:05}-{:08x}", self.dice.random::<u32>()),
        };
        format!("{location}/metadata/{name}.metadata.json")
    }
}
