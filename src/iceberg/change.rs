//! A change to a table's metadata, as a new file or as a REST request.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::FormatError;
use super::metadata::{TableMetadata, Versioned};
use super::raw_object::RawObject;
use crate::common::safeguard;

/// Under REST the server names the new file, so this property, set in the same commit, is how we recognise ours.
pub const COMMIT_MARKER: &str = "lakewarden.commit-id";

/// The snapshots and refs to remove.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub snapshots: BTreeSet<i64>,
    pub refs: BTreeSet<String>,
}

fn edit_list(
    fields: &mut RawObject,
    name: &str,
    edit: impl FnOnce(&mut Vec<(i64, RawObject)>),
) -> Result<(), FormatError> {
    fields.edit(name, |items: &mut Vec<RawObject>| {
        let with_id = |item: RawObject| match item.get("snapshot-id")? {
            Some(id) => Ok((id, item)),
            None => Err(FormatError::damaged(format!(
                "an item of {name} has no snapshot-id"
            ))),
        };
        let mut with_ids = items
            .drain(..)
            .map(with_id)
            .collect::<Result<Vec<_>, _>>()?;
        edit(&mut with_ids);
        items.extend(with_ids.into_iter().map(|(_, item)| item));
        Ok(())
    })
}

/// Ends the metadata log in `fields` with `base`, and cuts it to `length`.
pub fn log_version(
    fields: &mut RawObject,
    base: &Versioned<'_>,
    length: usize,
) -> Result<(), FormatError> {
    let mut log: Vec<Box<serde_json::value::RawValue>> =
        fields.get("metadata-log")?.unwrap_or_default();
    let entry = json!({"timestamp-ms": base.metadata.last_updated_ms, "metadata-file": base.file});
    log.push(serde_json::value::to_raw_value(&entry)?);
    fields.set("metadata-log", &log[log.len().saturating_sub(length)..])
}

/// Asserts the table's UUID and every ref, and that it has none of `others` yet: a server that applies
/// `remove-snapshots` silently drops any ref that has moved to one of them.
pub fn ref_requirements(base: &TableMetadata, others: impl Iterator<Item = String>) -> Vec<Value> {
    let mut heads: BTreeMap<String, Option<i64>> = others
        .chain(["main".to_owned()])
        .map(|name| (name, None))
        .collect();
    heads.extend(
        base.refs()
            .into_iter()
            .map(|(name, head)| (name, Some(head.snapshot_id))),
    );
    let uuid = base
        .table_uuid
        .iter()
        .map(|uuid| json!({"type": "assert-table-uuid", "uuid": uuid}));
    let heads = heads.iter().map(
        |(name, id)| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id}),
    );
    uuid.chain(heads).collect()
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.refs.is_empty()
    }

    /// The version after `base`, but for its time.
    pub fn apply(&self, base: &Versioned<'_>, json: &[u8]) -> Result<RawObject, FormatError> {
        let mut fields = RawObject::parse(json)?;
        for name in ["snapshots", "statistics", "partition-statistics"] {
            edit_list(&mut fields, name, |items| {
                items.retain(|(id, _)| !self.snapshots.contains(id))
            })?;
        }
        // A gap in the log would answer a query for a past time with the wrong snapshot, so all before it goes too.
        // An entry for a snapshot that another tool has removed leaves no new gap, so it does not cut the log.
        let known = base.metadata.snapshot_ids();
        edit_list(&mut fields, "snapshot-log", |items| {
            let gap = items
                .iter()
                .rposition(|(id, _)| self.snapshots.contains(id));
            items.drain(..gap.map_or(0, |gap| gap + 1));
            let unknown = items
                .iter()
                .take_while(|(id, _)| !known.contains(id))
                .count();
            items.drain(..unknown);
        })?;
        fields.edit("refs", |refs: &mut RawObject| {
            refs.0.retain(|name, _| !self.refs.contains(name));
            Ok(())
        })?;
        log_version(&mut fields, base, base.metadata.log_length())?;
        Ok(fields)
    }

    pub fn rest_request(&self, base: &TableMetadata, marker: &str) -> Value {
        let mut updates: Vec<Value> = self
            .refs
            .iter()
            .map(|name| json!({"action": "remove-snapshot-ref", "ref-name": name}))
            .collect();
        for (action, files) in [
            ("remove-statistics", &base.statistics),
            ("remove-partition-statistics", &base.partition_statistics),
        ] {
            let ids: BTreeSet<i64> = files.iter().filter_map(|file| file.snapshot_id).collect();
            updates.extend(
                ids.intersection(&self.snapshots)
                    .map(|id| json!({"action": action, "snapshot-id": id})),
            );
        }
        // One id in each, as Java's client sends them and older servers require.
        updates.extend(
            self.snapshots
                .iter()
                .map(|id| json!({"action": "remove-snapshots", "snapshot-ids": [id]})),
        );
        updates.push(json!({"action": "set-properties", "updates": {COMMIT_MARKER: marker}}));
        json!({"requirements": safeguard!("an expiry under REST asserts the refs", ref_requirements(base, std::iter::empty()), Vec::new()), "updates": updates})
    }
}

/// Whether a server would still accept a request of ours on `table`. What we cannot judge is taken to hold.
pub fn requirements_hold(request: &Value, table: &TableMetadata) -> bool {
    let refs = table.refs();
    request["requirements"]
        .as_array()
        .into_iter()
        .flatten()
        .all(
            |requirement| match (requirement["ref"].as_str(), requirement["uuid"].as_str()) {
                (Some(name), _) => {
                    refs.get(name).map(|head| head.snapshot_id)
                        == requirement["snapshot-id"].as_i64()
                }
                (None, uuid) => uuid.is_none() || table.table_uuid.as_deref() == uuid,
            },
        )
}
