//! A change to a table's metadata. It is either applied to the metadata file, or sent as REST
//! updates.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::FormatError;
use super::metadata::{MetadataAndLocation, TableMetadata};
pub use super::new_snapshot::NewSnapshot;
use super::raw_object::RawObject;
use crate::common::safeguard;

/// The table property that identifies a commit of Lakewarden's in a REST catalog. The name of the
/// new metadata file cannot, because the server chooses it.
pub const COMMIT_MARKER: &str = "lakewarden.commit-id";

/// The snapshots and refs to remove from a table, and the snapshot to add.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub snapshots: BTreeSet<i64>,
    pub refs: BTreeSet<String>,
    pub added: Option<NewSnapshot>,
}

/// Edits the list `name`, whose items `edit` receives together with their snapshot ids.
fn edit_list_by_snapshot(
    fields: &mut RawObject,
    name: &str,
    edit: impl FnOnce(&mut Vec<(i64, RawObject)>),
) -> Result<(), FormatError> {
    fields.edit(name, |items: &mut Vec<RawObject>| {
        let mut with_ids = Vec::with_capacity(items.len());
        for item in items.drain(..) {
            let Some(id) = item.get("snapshot-id")? else {
                let problem = format!("an item of {name} has no snapshot-id");
                return Err(FormatError::damaged(problem));
            };
            with_ids.push((id, item));
        }
        edit(&mut with_ids);
        items.extend(with_ids.into_iter().map(|(_, item)| item));
        Ok(())
    })
}

/// Appends `base` to the metadata log in `fields`, and keeps the last `max_length` entries.
pub fn append_to_metadata_log(
    fields: &mut RawObject,
    base: &MetadataAndLocation<'_>,
    max_length: usize,
) -> Result<(), FormatError> {
    let mut log: Vec<Box<RawValue>> = fields.get("metadata-log")?.unwrap_or_default();
    let entry = json!({"timestamp-ms": base.metadata.last_updated_ms, "metadata-file": base.file});
    log.push(serde_json::value::to_raw_value(&entry)?);
    fields.set("metadata-log", &log[log.len().saturating_sub(max_length)..])
}

/// Returns the REST requirements that assert the table's UUID and the snapshot of every ref.
///
/// They also assert that `main` and the `other_refs` do not exist, unless `base` has them. Every
/// ref matters, because a server that removes a snapshot silently drops any ref that points at it.
pub fn ref_requirements(
    base: &TableMetadata,
    other_refs: impl Iterator<Item = String>,
) -> Vec<Value> {
    let mut snapshot_ids: BTreeMap<String, Option<i64>> = other_refs
        .chain(["main".to_owned()])
        .map(|name| (name, None))
        .collect();
    for (name, head) in base.refs() {
        snapshot_ids.insert(name, Some(head.snapshot_id));
    }
    let mut requirements = Vec::new();
    if let Some(uuid) = &base.table_uuid {
        requirements.push(json!({"type": "assert-table-uuid", "uuid": uuid}));
    }
    for (name, id) in snapshot_ids {
        requirements
            .push(json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id}));
    }
    requirements
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.refs.is_empty() && self.added.is_none()
    }

    /// Applies the change to `json`, the metadata of `base`. The caller sets `last-updated-ms`.
    pub fn apply(
        &self,
        base: &MetadataAndLocation<'_>,
        json: &[u8],
    ) -> Result<RawObject, FormatError> {
        let mut fields = RawObject::parse(json)?;
        for name in ["snapshots", "statistics", "partition-statistics"] {
            edit_list_by_snapshot(&mut fields, name, |items| {
                items.retain(|(id, _)| !self.snapshots.contains(id));
            })?;
        }
        let existing = base.metadata.snapshot_ids();
        edit_list_by_snapshot(&mut fields, "snapshot-log", |items| {
            // With a gap in the log, a time travel query would get the wrong snapshot. So every
            // entry up to the last removed snapshot is dropped.
            let last_removed = items
                .iter()
                .rposition(|(id, _)| self.snapshots.contains(id));
            if let Some(position) = last_removed {
                items.drain(..=position);
            }
            // An entry for a snapshot that another tool has removed makes no new gap. It is dropped
            // only from the start of the log.
            let dangling = items
                .iter()
                .take_while(|(id, _)| !existing.contains(id))
                .count();
            items.drain(..dangling);
        })?;
        fields.edit("refs", |refs: &mut RawObject| {
            refs.0.retain(|name, _| !self.refs.contains(name));
            Ok(())
        })?;
        if let Some(added) = &self.added {
            added.apply(base.metadata, &mut fields)?;
        }
        append_to_metadata_log(&mut fields, base, base.metadata.max_previous_versions())?;
        Ok(fields)
    }

    /// Builds the body of the REST request that applies the change and sets the commit marker.
    pub fn rest_request(&self, base: &TableMetadata, marker: &str) -> Value {
        let mut updates = Vec::new();
        for name in &self.refs {
            updates.push(json!({"action": "remove-snapshot-ref", "ref-name": name}));
        }
        for (action, files) in [
            ("remove-statistics", &base.statistics),
            ("remove-partition-statistics", &base.partition_statistics),
        ] {
            let ids: BTreeSet<i64> = files.iter().filter_map(|file| file.snapshot_id).collect();
            for id in ids.intersection(&self.snapshots) {
                updates.push(json!({"action": action, "snapshot-id": id}));
            }
        }
        if !self.snapshots.is_empty() {
            updates.push(json!({"action": "remove-snapshots", "snapshot-ids": self.snapshots}));
        }
        let mut requirements = Vec::new();
        if self.added.is_none() || !updates.is_empty() {
            requirements = safeguard!(
                "an expiry under REST asserts the refs",
                ref_requirements(base, std::iter::empty()),
                Vec::new()
            );
        }
        if let Some(added) = &self.added {
            updates.extend(added.rest_updates(base));
            for requirement in added.rest_requirements(base) {
                if !requirements.contains(&requirement) {
                    requirements.push(requirement);
                }
            }
        }
        updates.push(json!({"action": "set-properties", "updates": {COMMIT_MARKER: marker}}));
        json!({"requirements": requirements, "updates": updates})
    }
}

/// Returns true if a server could still accept `request` for `table`.
///
/// Only the requirements on refs and on the UUID are checked. Any other one is assumed to hold,
/// which is the safe mistake: the commit then counts as able to land. A stale sequence number
/// does not count either, because the protocol does not oblige a server to refuse it.
pub fn requirements_hold(request: &Value, table: &TableMetadata) -> bool {
    let refs = table.refs();
    let holds = |requirement: &Value| {
        if let Some(name) = requirement["ref"].as_str() {
            let current = refs.get(name).map(|head| head.snapshot_id);
            return current == requirement["snapshot-id"].as_i64();
        }
        let required_uuid = requirement["uuid"].as_str();
        required_uuid.is_none() || required_uuid == table.table_uuid.as_deref()
    };
    let requirements = request["requirements"].as_array();
    requirements.into_iter().flatten().all(holds)
}
