//! The conditional REST request that turns one version of a replica into another.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::change::{COMMIT_MARKER, ref_requirements};
use super::outline::{Family, ORDERS, Outline, SCHEMAS, SPECS, essence, place};

/// The error says what the protocol cannot express.
pub fn request(base: &Outline<'_>, next: &Outline<'_>, marker: &str) -> Result<Value, String> {
    let (old, new) = (&base.metadata, &next.metadata);
    if old.table_uuid != new.table_uuid
        || place(base.field("location")) != place(next.field("location"))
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
    updates.set_refs_and_statistics();
    updates.remove_the_rest();
    let mut properties = json!(next.properties());
    properties[COMMIT_MARKER] = marker.into();
    updates
        .list
        .push(json!({"action": "set-properties", "updates": properties}));

    let mut requirements = ref_requirements(old, new.refs().into_keys());
    requirements.extend([
        json!({"type": "assert-current-schema-id", "current-schema-id": base.in_use(SCHEMAS)}),
        json!({"type": "assert-default-spec-id", "default-spec-id": base.in_use(SPECS)}),
        json!({"type": "assert-default-sort-order-id", "default-sort-order-id": base.in_use(ORDERS)}),
    ]);
    Ok(json!({"requirements": requirements, "updates": updates.list}))
}

struct Updates<'a> {
    base: &'a Outline<'a>,
    next: &'a Outline<'a>,
    list: Vec<Value>,
    stand_ins: Vec<i64>,
}

fn lacking<K: Ord + Clone, A, B>(all: &BTreeMap<K, A>, other: &BTreeMap<K, B>) -> Vec<K> {
    all.keys()
        .filter(|key| !other.contains_key(key))
        .cloned()
        .collect()
}

fn has_field(schema: &Value, id: &Value) -> bool {
    let mut fields = schema["fields"].as_array().into_iter().flatten();
    fields.any(|field| field["id"] == *id || has_field(&field["type"], id))
}

impl Updates<'_> {
    /// A server takes a snapshot only in the format version that it was written in, and counts sequence numbers and
    /// row ids itself.
    fn add_snapshots(&mut self) -> Result<(), String> {
        let (held, wanted) = (
            self.base.by_snapshot("snapshots"),
            self.next.by_snapshot("snapshots"),
        );
        let is_moved = |id: &i64| {
            wanted.get(id).is_some_and(|new| {
                place(&new["manifest-list"]) != place(&held[id]["manifest-list"])
            })
        };
        if let Some(id) = held.keys().find(|id| is_moved(id)) {
            return Err(format!("its snapshot {id} has another manifest list"));
        }
        let number = |snapshot: &Value, name: &str| snapshot[name].as_i64().unwrap_or(0);
        let mut added: Vec<&Value> = lacking(&wanted, &held)
            .iter()
            .map(|id| wanted[id])
            .collect();
        added.sort_by_key(|snapshot| {
            (
                number(snapshot, "sequence-number"),
                number(snapshot, "timestamp-ms"),
            )
        });

        let mut version = self.base.metadata.format_version;
        let (mut sequence, mut row_id) = (
            self.base.number("last-sequence-number"),
            self.base.number("next-row-id"),
        );
        for snapshot in added {
            let (its_sequence, first_row) = (
                number(snapshot, "sequence-number"),
                snapshot["first-row-id"].as_i64(),
            );
            let its_version = if first_row.is_some() {
                3
            } else {
                1 + i32::from(its_sequence > 0)
            };
            if its_version < version || first_row.is_some_and(|first| first < row_id) {
                return Err(format!(
                    "it has gone past the snapshot {}",
                    snapshot["snapshot-id"]
                ));
            }
            self.upgrade(&mut version, its_version);
            let skipped_rows = first_row.map_or(0, |first| first.saturating_sub(row_id));
            if skipped_rows > 0 || (version > 1 && its_sequence <= sequence) {
                self.add_stand_in(version, its_sequence - 1, row_id, skipped_rows);
            }
            self.list.push(
                json!({"action": "add-snapshot", "snapshot": self.next.whole_snapshot(&snapshot["snapshot-id"])}),
            );
            sequence = its_sequence;
            row_id = first_row.map_or(row_id, |first| {
                first.saturating_add(number(snapshot, "added-rows"))
            });
        }
        self.upgrade(&mut version, self.next.metadata.format_version);
        let last = self.next.number("last-sequence-number");
        let skipped_rows = self
            .next
            .number("next-row-id")
            .saturating_sub(row_id)
            .max(0);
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

    /// A server numbers what is added itself, from one above its highest.
    fn new_members(&self, family: Family, noun: &str) -> Result<Vec<Value>, String> {
        let held = self.base.members(family);
        let mut highest = held.keys().copied().max().unwrap_or(0);
        let mut added = Vec::new();
        for (id, member) in self.next.members(family) {
            match held.get(&id) {
                Some(old) if essence(&old["fields"]) == essence(&member["fields"]) => {}
                // "Unsorted" is always 0.
                None if Some(id) == highest.checked_add(1) || (family == ORDERS && id == 0) => {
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

    fn add_definitions(&mut self) -> Result<(), String> {
        let last_column = self
            .next
            .number("last-column-id")
            .max(self.base.number("last-column-id"));
        for schema in self.new_members(SCHEMAS, "schema")? {
            self.list.push(
                json!({"action": "add-schema", "schema": schema, "last-column-id": last_column}),
            );
        }
        let schemas = self.next.members(SCHEMAS);
        for (family, noun, action, key) in [
            (SPECS, "partition spec", "add-spec", "spec"),
            (ORDERS, "sort order", "add-sort-order", "sort-order"),
        ] {
            for member in self.new_members(family, noun)? {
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
            json!({"action": "set-current-schema", "schema-id": self.next.in_use(SCHEMAS)}),
            json!({"action": "set-default-spec", "spec-id": self.next.in_use(SPECS)}),
            json!({"action": "set-default-sort-order", "sort-order-id": self.next.in_use(ORDERS)}),
        ]);
        Ok(())
    }

    fn set_refs_and_statistics(&mut self) {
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
            let (held, wanted) = (self.base.by_snapshot(list), self.next.by_snapshot(list));
            for (id, file) in &wanted {
                if held.get(id).is_none_or(|old| {
                    place(&old["statistics-path"]) != place(&file["statistics-path"])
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
    }

    fn remove_the_rest(&mut self) {
        let (base, next) = (self.base, self.next);
        for name in lacking(&base.refs(), &next.refs()) {
            self.list
                .push(json!({"action": "remove-snapshot-ref", "ref-name": name}));
        }
        for id in lacking(
            &base.by_snapshot("snapshots"),
            &next.by_snapshot("snapshots"),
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
                json!(lacking(&base.members(SPECS), &next.members(SPECS))),
            ),
            (
                "remove-schemas",
                "schema-ids",
                json!(lacking(&base.members(SCHEMAS), &next.members(SCHEMAS))),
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
