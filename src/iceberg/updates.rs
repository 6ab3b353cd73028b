//! Builds the conditional REST request that turns one version of a replica into another.
//!
//! A REST catalog does not accept a metadata file. The difference between the two versions must be
//! expressed as updates, in an order that passes the server's validation.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::FormatError;
use super::change::{COMMIT_MARKER, ref_requirements};
use super::fingerprint::{canonical_location, defining_fields};
use super::metadata::{Definitions, MetadataDetails, Snapshot, TableMetadata};

/// The id of the sort order "unsorted" in every table.
const UNSORTED_ORDER_ID: i64 = 0;
/// Servers refuse a table whose time goes back by a minute. This leaves a margin.
const MAX_STEP_BACK_MS: i64 = 30_000;

/// The reason why the REST protocol cannot express the difference between two versions.
#[derive(Debug, thiserror::Error)]
pub enum InexpressibleChange {
    #[error("the target is a different table")]
    DifferentTable,
    #[error("the target has a higher format version")]
    FormatVersionDowngrade,
    #[error("the source's {kind} {id} cannot have the same id in the target")]
    DefinitionId { kind: &'static str, id: i64 },
    #[error("the target's snapshot {0} has a different manifest list")]
    DifferentManifestList(i64),
    #[error("the target's format version or next row id is too high to add the snapshot {0}")]
    SnapshotTooOld(i64),
    #[error("a part of the metadata cannot be decoded ({0})")]
    Unreadable(#[from] FormatError),
}

/// Returns the request that turns `base` into `next` and sets the commit marker.
///
/// The request asserts the UUID, the refs and the current definitions of `base`, so the server
/// rejects it if another writer has changed any of them.
pub fn request(
    base: &MetadataDetails<'_>,
    next: &MetadataDetails<'_>,
    marker: &str,
) -> Result<Value, InexpressibleChange> {
    let old = base.metadata;
    let new = next.metadata;
    if old.table_uuid != new.table_uuid
        || canonical_location(Some(&old.location)) != canonical_location(Some(&new.location))
    {
        return Err(InexpressibleChange::DifferentTable);
    }
    if old.format_version > new.format_version {
        return Err(InexpressibleChange::FormatVersionDowngrade);
    }
    let mut updates = Updates {
        base,
        next,
        list: Vec::new(),
        placeholder_ids: Vec::new(),
        stamped_ms: None,
    };
    updates.add_snapshots()?;
    updates.add_definitions()?;
    updates.set_refs();
    updates.set_statistics()?;
    updates.remove_obsolete();
    let mut properties = json!(next.properties());
    properties[COMMIT_MARKER] = marker.into();
    updates
        .list
        .push(json!({"action": "set-properties", "updates": properties}));

    let mut requirements = ref_requirements(old, new.refs().into_keys());
    let schema_id = base.schemas.current_id;
    let spec_id = base.partition_specs.current_id;
    let order_id = base.sort_orders.current_id;
    requirements.extend([
        json!({"type": "assert-current-schema-id", "current-schema-id": schema_id}),
        json!({"type": "assert-default-spec-id", "default-spec-id": spec_id}),
        json!({"type": "assert-default-sort-order-id", "default-sort-order-id": order_id}),
    ]);
    Ok(json!({"requirements": requirements, "updates": updates.list}))
}

struct Updates<'a> {
    base: &'a MetadataDetails<'a>,
    next: &'a MetadataDetails<'a>,
    list: Vec<Value>,
    /// The snapshots that [`Updates::add_placeholder_snapshot`] has added.
    placeholder_ids: Vec<i64>,
    /// The time that the updates so far give the table on a server before Iceberg 1.11, or on one
    /// that uses iceberg-rust. It is that of the snapshot which was last added, or given a ref.
    stamped_ms: Option<i64>,
}

/// The fields of a snapshot that one request both adds and removes.
struct Placeholder {
    /// The format version that the table has at that point of the request.
    version: i32,
    sequence: i64,
    first_row: i64,
    rows: i64,
    time_ms: i64,
}

/// Returns the keys of `all` that are not in `other`.
fn keys_missing_from<K: Ord + Clone, A, B>(all: &BTreeMap<K, A>, other: &BTreeMap<K, B>) -> Vec<K> {
    all.keys()
        .filter(|key| !other.contains_key(key))
        .cloned()
        .collect()
}

fn snapshots_by_id(metadata: &TableMetadata) -> BTreeMap<i64, &Snapshot> {
    let snapshots = metadata.snapshots.iter();
    snapshots
        .map(|snapshot| (snapshot.snapshot_id, snapshot))
        .collect()
}

/// Returns the definitions that must be added to `existing`.
///
/// A server assigns their ids itself, counting on from its highest id. The only exception is
/// `fixed_id`, which it always gives to the same definition. Fails if a definition would get a
/// different id than it has in the source, because manifests refer to definitions by id.
fn new_definitions<'a>(
    existing: &Definitions,
    wanted: &'a Definitions,
    kind: &'static str,
    fixed_id: Option<i64>,
) -> Result<Vec<&'a Value>, InexpressibleChange> {
    let mut highest = existing.by_id.keys().copied().max().unwrap_or(0);
    let mut added = Vec::new();
    for (&id, definition) in &wanted.by_id {
        match existing.by_id.get(&id) {
            Some(old)
                if defining_fields(&old["fields"]) == defining_fields(&definition["fields"]) => {}
            None if Some(id) == highest.checked_add(1) || Some(id) == fixed_id => {
                highest = highest.max(id);
                added.push(definition);
            }
            _ => return Err(InexpressibleChange::DefinitionId { kind, id }),
        }
    }
    Ok(added)
}

fn has_field(schema: &Value, id: &Value) -> bool {
    let mut fields = schema["fields"].as_array().into_iter().flatten();
    fields.any(|field| field["id"] == *id || has_field(&field["type"], id))
}

/// Returns true if the schema has the source column of every field of a spec or sort order.
fn has_source_columns(schema: &Value, definition: &Value) -> bool {
    let mut fields = definition["fields"].as_array().into_iter().flatten();
    fields.all(|field| has_field(schema, &field["source-id"]))
}

/// Infers the format version in which a snapshot was written. Version 2 introduced sequence
/// numbers, and version 3 row ids.
fn format_version_of(snapshot: &Snapshot) -> i32 {
    if snapshot.first_row_id.is_some() {
        3
    } else if snapshot.sequence_number.unwrap_or(0) > 0 {
        2
    } else {
        1
    }
}

impl Updates<'_> {
    /// Adds the new snapshots, oldest first.
    ///
    /// A server accepts a snapshot only while the table has the format version in which the
    /// snapshot was written, so upgrades are placed between the snapshots. A server also keeps its
    /// own counters of sequence numbers and row ids, which placeholder snapshots bring to the
    /// source's values.
    fn add_snapshots(&mut self) -> Result<(), InexpressibleChange> {
        let existing = snapshots_by_id(self.base.metadata);
        let wanted = snapshots_by_id(self.next.metadata);
        let has_other_list = |id: &i64| {
            wanted.get(id).is_some_and(|new| {
                canonical_location(new.manifest_list.as_deref())
                    != canonical_location(existing[id].manifest_list.as_deref())
            })
        };
        if let Some(id) = existing.keys().find(|id| has_other_list(id)) {
            return Err(InexpressibleChange::DifferentManifestList(*id));
        }
        let mut added: Vec<&Snapshot> = keys_missing_from(&wanted, &existing)
            .iter()
            .map(|id| wanted[id])
            .collect();
        added.sort_by_key(|snapshot| {
            (
                snapshot.sequence_number.unwrap_or(0),
                snapshot.timestamp_ms.unwrap_or(0),
            )
        });
        let as_written = self.next.snapshots_as_written()?;
        let mut version = self.base.metadata.format_version;
        let mut sequence = self.base.last_sequence_number;
        let mut row_id = self.base.metadata.next_row_id.unwrap_or(0);
        for snapshot in added {
            let id = snapshot.snapshot_id;
            let snapshot_sequence = snapshot.sequence_number.unwrap_or(0);
            let first_row = snapshot.first_row_id;
            let snapshot_version = format_version_of(snapshot);
            if snapshot_version < version || first_row.is_some_and(|first| first < row_id) {
                return Err(InexpressibleChange::SnapshotTooOld(id));
            }
            self.upgrade_format_version(&mut version, snapshot_version);
            let skipped_rows = first_row.map_or(0, |first| first.saturating_sub(row_id));
            if skipped_rows > 0 || (version > 1 && snapshot_sequence <= sequence) {
                self.add_placeholder_snapshot(Placeholder {
                    version,
                    sequence: snapshot_sequence - 1,
                    first_row: row_id,
                    rows: skipped_rows,
                    time_ms: snapshot.time_ms(),
                });
            }
            let snapshot_json =
                serde_json::to_value(as_written.get(&id)).map_err(FormatError::from)?;
            self.list
                .push(json!({"action": "add-snapshot", "snapshot": snapshot_json}));
            self.stamped_ms = Some(snapshot.time_ms());
            sequence = snapshot_sequence;
            row_id = first_row.map_or(row_id, |first| {
                first.saturating_add(snapshot.added_rows.unwrap_or(0))
            });
        }
        self.upgrade_format_version(&mut version, self.next.metadata.format_version);
        let last = self.next.last_sequence_number;
        let next_row_id = self.next.metadata.next_row_id.unwrap_or(0);
        let skipped_rows = next_row_id.saturating_sub(row_id).max(0);
        if sequence < last || skipped_rows > 0 {
            self.add_placeholder_snapshot(Placeholder {
                version,
                sequence: last.max(sequence),
                first_row: row_id,
                rows: skipped_rows,
                time_ms: self.latest_time_ms(),
            });
        }
        Ok(())
    }

    fn upgrade_format_version(&mut self, version: &mut i32, wanted: i32) {
        if *version < wanted {
            *version = wanted;
            self.list
                .push(json!({"action": "upgrade-format-version", "format-version": wanted}));
        }
    }

    /// Adds a snapshot that only advances the server's counters, in place of snapshots that expired
    /// in the source before they were copied. Without it, a promoted replica would assign the same
    /// row ids again. The same request removes the placeholder, so no reader sees it.
    fn add_placeholder_snapshot(&mut self, placeholder: Placeholder) {
        let id = (crate::common::host::random() >> 1).cast_signed();
        let mut snapshot = json!({
            "snapshot-id": id,
            "sequence-number": placeholder.sequence,
            "timestamp-ms": placeholder.time_ms,
            "summary": {"operation": "append"},
            "manifest-list": format!("{}/metadata/expired-{id}.avro", self.next.metadata.location),
        });
        if placeholder.version >= 3 {
            snapshot["first-row-id"] = placeholder.first_row.into();
            snapshot["added-rows"] = placeholder.rows.into();
        }
        self.stamped_ms = Some(placeholder.time_ms);
        self.placeholder_ids.push(id);
        self.list
            .push(json!({"action": "add-snapshot", "snapshot": snapshot}));
    }

    /// Adds the new schemas, partition specs and sort orders, and sets the current ones.
    fn add_definitions(&mut self) -> Result<(), InexpressibleChange> {
        let base = self.base;
        let next = self.next;
        let last_column = next.last_column_id.max(base.last_column_id);
        for schema in new_definitions(&base.schemas, &next.schemas, "schema", None)? {
            self.list.push(
                json!({"action": "add-schema", "schema": schema, "last-column-id": last_column}),
            );
        }
        let schemas = &next.schemas.by_id;
        let specs = new_definitions(
            &base.partition_specs,
            &next.partition_specs,
            "partition spec",
            None,
        )?;
        let orders = new_definitions(
            &base.sort_orders,
            &next.sort_orders,
            "sort order",
            Some(UNSORTED_ORDER_ID),
        )?;
        for (definitions, action, key) in [
            (specs, "add-spec", "spec"),
            (orders, "add-sort-order", "sort-order"),
        ] {
            for definition in definitions {
                // A server validates the definition against the current schema, which may have
                // dropped its columns. The newest schema that has them is made current first.
                let mut newest_first = schemas.iter().rev();
                let found = newest_first.find(|(_, schema)| has_source_columns(schema, definition));
                if let Some((id, _)) = found {
                    self.list
                        .push(json!({"action": "set-current-schema", "schema-id": id}));
                }
                self.list.push(json!({"action": action, key: definition}));
            }
        }
        let order_id = next.sort_orders.current_id;
        self.list.extend([
            json!({"action": "set-current-schema", "schema-id": next.schemas.current_id}),
            json!({"action": "set-default-spec", "spec-id": next.partition_specs.current_id}),
            json!({"action": "set-default-sort-order", "sort-order-id": order_id}),
        ]);
        Ok(())
    }

    fn latest_time_ms(&self) -> i64 {
        let base_ms = self.base.metadata.last_updated_ms;
        base_ms.max(self.next.metadata.last_updated_ms)
    }

    /// Sets each branch and tag that is new or has changed.
    ///
    /// The order keeps the table's time from going back, as [`Updates::stamped_ms`] describes it.
    /// The refs of new snapshots come first, from the oldest snapshot to the newest.
    fn set_refs(&mut self) {
        let existing_refs = self.base.refs();
        let existing = snapshots_by_id(self.base.metadata);
        let wanted = snapshots_by_id(self.next.metadata);
        let mut on_new_snapshots = Vec::new();
        let mut on_old_snapshots = Vec::new();
        for (name, mut update) in self.next.refs() {
            if existing_refs.get(&name) == Some(&update) {
                continue;
            }
            update["action"] = "set-snapshot-ref".into();
            update["ref-name"] = name.into();
            if let Some(fields) = update.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
            let id = update["snapshot-id"].as_i64();
            let new_id = id.filter(|id| !existing.contains_key(id));
            match new_id.and_then(|id| wanted.get(&id)) {
                Some(snapshot) => on_new_snapshots.push((snapshot.time_ms(), update)),
                None => on_old_snapshots.push(update),
            }
        }
        on_new_snapshots.sort_by_key(|(time_ms, _)| *time_ms);
        for (time_ms, update) in on_new_snapshots {
            self.stamped_ms = Some(time_ms);
            self.list.push(update);
        }
        self.correct_time();
        self.list.extend(on_old_snapshots);
    }

    /// Adds a placeholder snapshot that sets the table's time, if that would otherwise be wrong.
    ///
    /// The time must not be earlier than that of the replica's previous version. Nor must it come
    /// from the server's clock, as it does if no snapshot is added. The next copy may bring a
    /// snapshot that the source has already created, and the server would refuse it as too old.
    fn correct_time(&mut self) {
        let base = self.base;
        let next = self.next;
        let earliest_ms = base
            .metadata
            .last_updated_ms
            .saturating_sub(MAX_STEP_BACK_MS);
        if self
            .stamped_ms
            .is_some_and(|stamped_ms| stamped_ms >= earliest_ms)
        {
            return;
        }
        let next_row_id = next.metadata.next_row_id.max(base.metadata.next_row_id);
        self.add_placeholder_snapshot(Placeholder {
            version: next.metadata.format_version,
            sequence: next.last_sequence_number.max(base.last_sequence_number),
            first_row: next_row_id.unwrap_or(0),
            rows: 0,
            time_ms: self.latest_time_ms(),
        });
    }

    /// Sets the statistics files that are new or have changed, and removes the obsolete ones.
    fn set_statistics(&mut self) -> Result<(), FormatError> {
        let location_of = |file: &Value| canonical_location(file["statistics-path"].as_str());
        for list in ["statistics", "partition-statistics"] {
            let existing = self.base.statistics_as_written(list)?;
            let wanted = self.next.statistics_as_written(list)?;
            for (id, file) in &wanted {
                if existing
                    .get(id)
                    .is_none_or(|old| location_of(old) != location_of(file))
                {
                    let action = format!("set-{list}");
                    self.list
                        .push(json!({"action": action, "snapshot-id": id, list: file}));
                }
            }
            for id in keys_missing_from(&existing, &wanted) {
                let action = format!("remove-{list}");
                self.list.push(json!({"action": action, "snapshot-id": id}));
            }
        }
        Ok(())
    }

    /// Removes the placeholder snapshots, and the refs, snapshots, partition specs, schemas and
    /// properties that the next version does not have.
    fn remove_obsolete(&mut self) {
        let base = self.base;
        let next = self.next;
        for name in keys_missing_from(&base.refs(), &next.refs()) {
            self.list
                .push(json!({"action": "remove-snapshot-ref", "ref-name": name}));
        }
        let expired = keys_missing_from(
            &snapshots_by_id(base.metadata),
            &snapshots_by_id(next.metadata),
        );
        let removed_ids: Vec<&i64> = expired.iter().chain(&self.placeholder_ids).collect();
        if !removed_ids.is_empty() {
            self.list
                .push(json!({"action": "remove-snapshots", "snapshot-ids": removed_ids}));
        }
        let removals = [
            (
                "remove-partition-specs",
                "spec-ids",
                json!(keys_missing_from(
                    &base.partition_specs.by_id,
                    &next.partition_specs.by_id
                )),
            ),
            (
                "remove-schemas",
                "schema-ids",
                json!(keys_missing_from(&base.schemas.by_id, &next.schemas.by_id)),
            ),
            (
                "remove-properties",
                "removals",
                json!(keys_missing_from(&base.properties(), &next.properties())),
            ),
        ];
        for (action, key, removed) in removals {
            if removed != json!([]) {
                self.list.push(json!({"action": action, key: removed}));
            }
        }
    }
}
