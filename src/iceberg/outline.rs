//! What a version of a table says, apart from how a catalog's server spells it.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::FormatError;
use super::change::COMMIT_MARKER;
use super::metadata::TableMetadata;
use crate::common::digest;
use crate::common::location::Location;

/// Schemas, partition specs or sort orders: the metadata's list, each item's id, and the field that names the one in use.
#[derive(Clone, Copy, PartialEq)]
pub struct Family {
    list: &'static str,
    id: &'static str,
    in_use: &'static str,
}

pub const SCHEMAS: Family = Family {
    list: "schemas",
    id: "schema-id",
    in_use: "current-schema-id",
};
pub const SPECS: Family = Family {
    list: "partition-specs",
    id: "spec-id",
    in_use: "default-spec-id",
};
pub const ORDERS: Family = Family {
    list: "sort-orders",
    id: "order-id",
    in_use: "default-sort-order-id",
};

pub struct Outline<'a> {
    pub metadata: TableMetadata,
    /// Without the snapshots' summaries, which are most of a large file and take five times as much once parsed.
    json: Value,
    whole_snapshots: BTreeMap<i64, &'a RawValue>,
}

/// The fields that define a schema, spec or order, without what writers spell differently or leave out.
pub fn essence(definition: &Value) -> Value {
    const DEFINING: [&str; 12] = [
        "direction",
        "element",
        "fields",
        "id",
        "key",
        "name",
        "null-order",
        "required",
        "source-id",
        "transform",
        "type",
        "value",
    ];
    match definition {
        Value::Array(items) => items.iter().map(essence).collect(),
        Value::Object(_) => DEFINING
            .iter()
            .map(|key| essence(&definition[key]))
            .collect(),
        Value::String(text) => text.replace(", ", ",").into(),
        other => other.clone(),
    }
}

/// A path, whatever its spelling.
pub fn place(path: &Value) -> Option<(String, String)> {
    let path = Location::parse(path.as_str()?).ok()?;
    Some((path.usual_authority(), path.path().to_owned()))
}

impl<'a> Outline<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, FormatError> {
        let mut outline = Self {
            metadata: TableMetadata::parse(json)?,
            json: json!({}),
            whole_snapshots: BTreeMap::new(),
        };
        for (name, field) in serde_json::from_slice::<BTreeMap<String, &RawValue>>(json)? {
            outline.json[&name] = match name.as_str() {
                "snapshots" => outline.add_snapshots(field)?,
                _ => serde_json::from_str(field.get())?,
            };
        }
        Ok(outline)
    }

    fn add_snapshots(&mut self, list: &'a RawValue) -> Result<Value, FormatError> {
        let add = |whole: &'a RawValue| {
            let mut snapshot: Value = serde_json::from_str(whole.get())?;
            snapshot
                .as_object_mut()
                .map(|fields| fields.remove("summary"));
            self.whole_snapshots
                .insert(snapshot["snapshot-id"].as_i64().unwrap_or(0), whole);
            Ok(snapshot)
        };
        serde_json::from_str::<Option<Vec<&RawValue>>>(list.get())?
            .into_iter()
            .flatten()
            .map(add)
            .collect()
    }

    pub fn whole_snapshot(&self, id: &Value) -> Option<&RawValue> {
        self.whole_snapshots.get(&id.as_i64()?).copied()
    }

    pub fn field(&self, name: &str) -> &Value {
        &self.json[name]
    }

    pub fn number(&self, name: &str) -> i64 {
        self.json[name].as_i64().unwrap_or(0)
    }

    pub fn by_id(&self, list: &str, id: &str) -> BTreeMap<i64, &Value> {
        self.json[list]
            .as_array()
            .into_iter()
            .flatten()
            .map(|item| (item[id].as_i64().unwrap_or(0), item))
            .collect()
    }

    pub fn by_snapshot(&self, list: &str) -> BTreeMap<i64, &Value> {
        self.by_id(list, "snapshot-id")
    }

    /// With the one member that version 1 may hold outside any list.
    pub fn members(&self, family: Family) -> BTreeMap<i64, Value> {
        let listed: BTreeMap<i64, Value> = self
            .by_id(family.list, family.id)
            .into_iter()
            .map(|(id, item)| (id, item.clone()))
            .collect();
        let only = match family {
            _ if !listed.is_empty() => return listed,
            SCHEMAS => self.json["schema"].clone(),
            SPECS => json!({"fields": self.json["partition-spec"]}),
            _ => json!({"fields": []}),
        };
        [(0, only)].into()
    }

    pub fn in_use(&self, family: Family) -> i64 {
        self.number(family.in_use)
    }

    pub fn refs(&self) -> BTreeMap<String, Value> {
        let describe = |head: super::metadata::SnapshotRef| {
            json!({
                "snapshot-id": head.snapshot_id,
                "type": if head.is_tag() { "tag" } else { "branch" },
                "min-snapshots-to-keep": head.min_snapshots_to_keep,
                "max-snapshot-age-ms": head.max_snapshot_age_ms,
                "max-ref-age-ms": head.max_ref_age_ms,
            })
        };
        self.metadata
            .refs()
            .into_iter()
            .map(|(name, head)| (name, describe(head)))
            .collect()
    }

    pub fn properties(&self) -> BTreeMap<&String, &String> {
        self.metadata
            .properties
            .iter()
            .filter(|(key, _)| *key != COMMIT_MARKER)
            .collect()
    }

    /// Equal for two versions that give readers the same table. Replica records hold it, so it must never change.
    pub fn fingerprint(&self) -> String {
        let definitions = [SCHEMAS, SPECS, ORDERS].map(|family| {
            let members = self
                .members(family)
                .into_iter()
                .map(|(id, member)| (id, essence(&member["fields"])));
            json!([self.in_use(family), members.collect::<Vec<_>>()])
        });
        let files = [
            ("snapshots", "manifest-list"),
            ("statistics", "statistics-path"),
            ("partition-statistics", "statistics-path"),
        ]
        .map(|(list, path)| {
            self.by_snapshot(list)
                .into_iter()
                .map(|(id, item)| (id, place(&item[path])))
                .collect::<Vec<_>>()
        });
        let identity = json!([
            self.metadata.format_version,
            self.metadata.table_uuid,
            place(&self.json["location"])
        ]);
        digest::sha256_of_parts(&[&json!([
            identity,
            definitions,
            files,
            self.refs(),
            self.properties()
        ])
        .to_string()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprint_is_what_released_replicas_have_stored() {
        let metadata = json!({
            "format-version": 2, "table-uuid": "u", "location": "s3a://b/t/", "last-updated-ms": 1,
            "current-schema-id": 1, "default-spec-id": 0, "default-sort-order-id": 0,
            "schemas": [{"schema-id": 1, "fields": [{"id": 1, "name": "x", "required": true, "type": "decimal(9, 2)"}]}],
            "partition-specs": [{"spec-id": 0, "fields": [{"source-id": 1, "name": "x", "transform": "identity"}]}],
            "properties": {"a": "b"}, "current-snapshot-id": 7,
            "snapshots": [{"snapshot-id": 7, "manifest-list": "s3://b/t/list"}],
            "refs": {"old": {"snapshot-id": 7, "type": "tag", "max-ref-age-ms": 5}},
            "statistics": [{"snapshot-id": 7, "statistics-path": "s3://b/t/stats"}],
        });
        assert_eq!(
            Outline::parse(metadata.to_string().as_bytes())
                .unwrap()
                .fingerprint(),
            "ec5e2259eb2548bc996a7cf8e3518bd32fb292e9cd9bbb8a47da1891c0352e70"
        );
    }
}
