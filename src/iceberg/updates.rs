//! The conditional REST request that turns one version of a replica into another.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::FormatError;
use super::change::{COMMIT_MARKER, ref_requirements};
use super::fingerprint::{essence, place};
use super::metadata::{Definitions, MetadataDetails, Snapshot, TableMetadata};

/// The id of the sort order "unsorted" in every table.
const UNSORTED_ORDER_ID: i64 = 0;

/// The error says what the protocol cannot express.
pub fn request(
    base: &MetadataDetails<'_>,
    next: &MetadataDetails<'_>,
    marker: &str,
) -> Result<Value, String> {
    let old = base.metadata;
    let new = next.metadata;
    if old.table_uuid != new.table_uuid || place(Some(&old.location)) != place(Some(&new.location))
    {
        return Err("it is another table".to_owned());
    }
    if old.format_version > new.format_version {
        return Err("its format version is higher".to_owned());
    }
    let mut updates = Updates {
        base,
        next,
        list: Vec::new(),
        stand_ins: Vec::new(),
    };
    updates.add_snapshots()?;
    updates.add_definitions()?;
    updates.set_refs_and_statistics().map_err(unreadable)?;
    updates.remove_the_rest();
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
    stand_ins: Vec<i64>,
}

fn lacking<K: Ord + Clone, A, B>(all: &BTreeMap<K, A>, other: &BTreeMap<K, B>) -> Vec<K> {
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

fn unreadable(error: impl Into<FormatError>) -> String {
    format!(
        "a part of the metadata cannot be decoded ({})",
        error.into()
    )
}

/// Returns the definitions that must be added to `held`. A server numbers them itself, from one
/// above its highest id. The only exception is `fixed_id`, which it always gives to the same
/// definition.
fn new_members<'a>(
    held: &Definitions,
    wanted: &'a Definitions,
    noun: &str,
    fixed_id: Option<i64>,
) -> Result<Vec<&'a Value>, String> {
    let mut highest = held.by_id.keys().copied().max().unwrap_or(0);
    let mut added = Vec::new();
    for (&id, member) in &wanted.by_id {
        match held.by_id.get(&id) {
            Some(old) if essence(&old["fields"]) == essence(&member["fields"]) => {}
            None if Some(id) == highest.checked_add(1) || Some(id) == fixed_id => {
                highest = highest.max(id);
                added.push(member);
            }
            _ => {
                return Err(format!(
                    "the source's {noun} {id} cannot have that number there"
                ));
            }
        }
    }
    Ok(added)
}

fn has_field(schema: &Value, id: &Value) -> bool {
    let mut fields = schema["fields"].as_array().into_iter().flatten();
    fields.any(|field| field["id"] == *id || has_field(&field["type"], id))
}

impl Updates<'_> {
    /// A server takes a snapshot only in the format version that it was written in, and counts sequence numbers and
    /// row ids itself.
    fn add_snapshots(&mut self) -> Result<(), String> {
        let held = snapshots_by_id(self.base.metadata);
        let wanted = snapshots_by_id(self.next.metadata);
        let is_moved = |id: &i64| {
            wanted.get(id).is_some_and(|new| {
                place(new.manifest_list.as_deref()) != place(held[id].manifest_list.as_deref())
            })
        };
        if let Some(id) = held.keys().find(|id| is_moved(id)) {
            return Err(format!("its snapshot {id} has another manifest list"));
        }
        let mut added: Vec<&Snapshot> = lacking(&wanted, &held)
            .iter()
            .map(|id| wanted[id])
            .collect();
        added.sort_by_key(|snapshot| {
            (
                snapshot.sequence_number.unwrap_or(0),
                snapshot.timestamp_ms.unwrap_or(0),
            )
        });
        let as_written = self.next.snapshots_as_written().map_err(unreadable)?;
        let mut version = self.base.metadata.format_version;
        let mut sequence = self.base.last_sequence_number;
        let mut row_id = self.base.metadata.next_row_id.unwrap_or(0);
        for snapshot in added {
            let id = snapshot.snapshot_id;
            let its_sequence = snapshot.sequence_number.unwrap_or(0);
            let first_row = snapshot.first_row_id;
            let its_version = if first_row.is_some() {
                3
            } else {
                1 + i32::from(its_sequence > 0)
            };
            if its_version < version || first_row.is_some_and(|first| first < row_id) {
                return Err(format!("it has gone past the snapshot {id}"));
            }
            self.upgrade(&mut version, its_version);
            let skipped_rows = first_row.map_or(0, |first| first.saturating_sub(row_id));
            if skipped_rows > 0 || (version > 1 && its_sequence <= sequence) {
                self.add_stand_in(version, its_sequence - 1, row_id, skipped_rows);
            }
            let whole = serde_json::to_value(as_written.get(&id)).map_err(unreadable)?;
            self.list
                .push(json!({"action": "add-snapshot", "snapshot": whole}));
            sequence = its_sequence;
            row_id = first_row.map_or(row_id, |first| {
                first.saturating_add(snapshot.added_rows.unwrap_or(0))
            });
        }
        self.upgrade(&mut version, self.next.metadata.format_version);
        let last = self.next.last_sequence_number;
        let next_row_id = self.next.metadata.next_row_id.unwrap_or(0);
        let skipped_rows = next_row_id.saturating_sub(row_id).max(0);
        if sequence < last || skipped_rows > 0 {
            self.add_stand_in(version, last.max(sequence), row_id, skipped_rows);
        }
        Ok(())
    }

    fn upgrade(&mut self, version: &mut i32, wanted: i32) {
        if *version < wanted {
            *version = wanted;
            self.list
                .push(json!({"action": "upgrade-format-version", "format-version": wanted}));
        }
    }

    /// Sets the server's counters as a snapshot that expired before it was copied did. Otherwise a promoted replica
    /// would give out the same row ids again. The same request removes it.
    fn add_stand_in(&mut self, version: i32, sequence: i64, first_row: i64, rows: i64) {
        let id = (crate::common::host::random() >> 1).cast_signed();
        let mut snapshot = json!({
            "snapshot-id": id,
            "sequence-number": sequence,
            "timestamp-ms": self.next.metadata.last_updated_ms,
            "summary": {"operation": "append"},
            "manifest-list": format!("{}/metadata/expired-{id}.avro", self.next.metadata.location),
        });
        if version >= 3 {
            (snapshot["first-row-id"], snapshot["added-rows"]) = (first_row.into(), rows.into());
        }
        self.stand_ins.push(id);
        self.list
            .push(json!({"action": "add-snapshot", "snapshot": snapshot}));
    }

    fn add_definitions(&mut self) -> Result<(), String> {
        let base = self.base;
        let next = self.next;
        let last_column = next.last_column_id.max(base.last_column_id);
        for schema in new_members(&base.schemas, &next.schemas, "schema", None)? {
            self.list.push(
                json!({"action": "add-schema", "schema": schema, "last-column-id": last_column}),
            );
        }
        let schemas = &next.schemas.by_id;
        let specs = new_members(
            &base.partition_specs,
            &next.partition_specs,
            "partition spec",
            None,
        )?;
        let orders = new_members(
            &base.sort_orders,
            &next.sort_orders,
            "sort order",
            Some(UNSORTED_ORDER_ID),
        )?;
        for (members, action, key) in [
            (specs, "add-spec", "spec"),
            (orders, "add-sort-order", "sort-order"),
        ] {
            for member in members {
                // It is checked against the current schema, which may since have dropped its columns.
                let fits = |schema: &Value| {
                    member["fields"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .all(|field| has_field(schema, &field["source-id"]))
                };
                let fitting = schemas.iter().rev().find(|(_, schema)| fits(schema));
                self.list.extend(
                    fitting.map(|(id, _)| json!({"action": "set-current-schema", "schema-id": id})),
                );
                self.list.push(json!({"action": action, key: member}));
            }
        }
        self.list.extend([
            json!({"action": "set-current-schema", "schema-id": next.schemas.current_id}),
            json!({"action": "set-default-spec", "spec-id": next.partition_specs.current_id}),
            json!({"action": "set-default-sort-order", "sort-order-id": next.sort_orders.current_id}),
        ]);
        Ok(())
    }

    fn set_refs_and_statistics(&mut self) -> Result<(), FormatError> {
        let held = self.base.refs();
        for (name, mut head) in self
            .next
            .refs()
            .into_iter()
            .filter(|(name, head)| held.get(name) != Some(head))
        {
            (head["action"], head["ref-name"]) = ("set-snapshot-ref".into(), name.into());
            head.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|_, value| !value.is_null()));
            self.list.push(head);
        }
        for list in ["statistics", "partition-statistics"] {
            let held = self.base.statistics_as_written(list)?;
            let wanted = self.next.statistics_as_written(list)?;
            for (id, file) in &wanted {
                if held.get(id).is_none_or(|old| {
                    place(old["statistics-path"].as_str())
                        != place(file["statistics-path"].as_str())
                }) {
                    self.list.push(
                        json!({"action": format!("set-{list}"), "snapshot-id": id, list: file}),
                    );
                }
            }
            let removed = lacking(&held, &wanted).into_iter();
            self.list.extend(
                removed.map(|id| json!({"action": format!("remove-{list}"), "snapshot-id": id})),
            );
        }
        Ok(())
    }

    fn remove_the_rest(&mut self) {
        let (base, next) = (self.base, self.next);
        for name in lacking(&base.refs(), &next.refs()) {
            self.list
                .push(json!({"action": "remove-snapshot-ref", "ref-name": name}));
        }
        for id in lacking(
            &snapshots_by_id(base.metadata),
            &snapshots_by_id(next.metadata),
        )
        .iter()
        .chain(&self.stand_ins)
        {
            self.list
                .push(json!({"action": "remove-snapshots", "snapshot-ids": [id]}));
        }
        let removals = [
            (
                "remove-partition-specs",
                "spec-ids",
                json!(lacking(
                    &base.partition_specs.by_id,
                    &next.partition_specs.by_id
                )),
            ),
            (
                "remove-schemas",
                "schema-ids",
                json!(lacking(&base.schemas.by_id, &next.schemas.by_id)),
            ),
            (
                "remove-properties",
                "removals",
                json!(lacking(&base.properties(), &next.properties())),
            ),
        ];
        for (action, key, removed) in removals
            .into_iter()
            .filter(|(.., removed)| *removed != json!([]))
        {
            self.list.push(json!({"action": action, key: removed}));
        }
    }
}
