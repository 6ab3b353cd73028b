//! Compares versions of a table, regardless of how a catalog's server formats their metadata.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::change::COMMIT_MARKER;
use super::metadata::{Definitions, MetadataDetails, SnapshotRef, StatisticsFile};
use crate::common::digest;
use crate::common::location::Location;

/// Reduces a schema, partition spec or sort order to the fields that define it. Fields that writers
/// may omit are dropped, and the spaces in a type such as `decimal(9, 2)` are removed.
pub fn defining_fields(definition: &Value) -> Value {
    const DEFINING_FIELDS: [&str; 12] = [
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
        Value::Array(items) => items.iter().map(defining_fields).collect(),
        Value::Object(_) => DEFINING_FIELDS
            .iter()
            .map(|key| defining_fields(&definition[key]))
            .collect(),
        Value::String(text) => text.replace(", ", ",").into(),
        other => other.clone(),
    }
}

/// Returns the canonical authority and the path of a location, which are the same for equivalent
/// schemes such as `s3` and `s3a`. Returns `None` if there is no valid location.
pub fn canonical_location(path: Option<&str>) -> Option<(String, String)> {
    let path = Location::parse(path?).ok()?;
    Some((path.canonical_authority(), path.path().to_owned()))
}

fn describe_definitions(definitions: &Definitions) -> Value {
    let mut members = Vec::new();
    for (id, member) in &definitions.by_id {
        members.push((id, defining_fields(&member["fields"])));
    }
    json!([definitions.current_id, members])
}

/// Takes a path for each snapshot id, and lists them in the order of the ids.
fn describe_files<'a>(files: impl Iterator<Item = (i64, Option<&'a str>)>) -> Value {
    let paths: BTreeMap<_, _> = files
        .map(|(id, path)| (id, canonical_location(path)))
        .collect();
    json!(Vec::from_iter(paths))
}

fn describe_statistics(files: &[StatisticsFile]) -> Value {
    describe_files(files.iter().map(|file| {
        (
            file.snapshot_id.unwrap_or(0),
            Some(file.statistics_path.as_str()),
        )
    }))
}

impl MetadataDetails<'_> {
    /// Returns each branch and tag as JSON, with its type and all of its retention fields.
    pub fn refs(&self) -> BTreeMap<String, Value> {
        let describe = |reference: SnapshotRef| {
            json!({
                "snapshot-id": reference.snapshot_id,
                "type": if reference.is_tag() { "tag" } else { "branch" },
                "min-snapshots-to-keep": reference.min_snapshots_to_keep,
                "max-snapshot-age-ms": reference.max_snapshot_age_ms,
                "max-ref-age-ms": reference.max_ref_age_ms,
            })
        };
        self.metadata
            .refs()
            .into_iter()
            .map(|(name, reference)| (name, describe(reference)))
            .collect()
    }

    /// Returns the table properties without Lakewarden's commit marker.
    pub fn properties(&self) -> BTreeMap<&String, &String> {
        self.metadata
            .properties
            .iter()
            .filter(|(key, _)| *key != COMMIT_MARKER)
            .collect()
    }

    /// Returns a hash that is equal for two versions if readers see the same table in both.
    ///
    /// Replica records store this hash, so the way in which it is computed must never change.
    pub fn fingerprint(&self) -> String {
        let metadata = self.metadata;
        let identity = json!([
            metadata.format_version,
            metadata.table_uuid,
            canonical_location(Some(&metadata.location))
        ]);
        let definitions =
            [&self.schemas, &self.partition_specs, &self.sort_orders].map(describe_definitions);
        let manifest_lists = metadata
            .snapshots
            .iter()
            .map(|snapshot| (snapshot.snapshot_id, snapshot.manifest_list.as_deref()));
        let files = [
            describe_files(manifest_lists),
            describe_statistics(&metadata.statistics),
            describe_statistics(&metadata.partition_statistics),
        ];
        let version = json!([identity, definitions, files, self.refs(), self.properties()]);
        digest::sha256_of_parts(&[&version.to_string()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::iceberg::metadata::TableMetadata;

    #[test]
    fn the_fingerprint_is_what_released_replicas_have_stored() {
        let metadata = json!({
            "format-version": 2, "table-uuid": "u", "location": "s3a://b/t/", "last-updated-ms": 1,
            "current-schema-id": 1, "default-spec-id": 0, "default-sort-order-id": 0,
            "schemas": [{"schema-id": 1, "fields": [
                {"id": 1, "name": "x", "required": true, "type": "decimal(9, 2)"},
            ]}],
            "partition-specs": [{"spec-id": 0, "fields": [
                {"source-id": 1, "name": "x", "transform": "identity"},
            ]}],
            "properties": {"a": "b"}, "current-snapshot-id": 7,
            "snapshots": [{"snapshot-id": 7, "manifest-list": "s3://b/t/list"}],
            "refs": {"old": {"snapshot-id": 7, "type": "tag", "max-ref-age-ms": 5}},
            "statistics": [{"snapshot-id": 7, "statistics-path": "s3://b/t/stats"}],
        });
        let json = metadata.to_string().into_bytes();
        let metadata = TableMetadata::parse(&json).unwrap();
        assert_eq!(
            metadata.details(&json).unwrap().fingerprint(),
            "ec5e2259eb2548bc996a7cf8e3518bd32fb292e9cd9bbb8a47da1891c0352e70"
        );
    }
}
