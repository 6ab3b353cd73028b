//! A change to a table's metadata, as a new file or as a REST request.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::metadata::{TableMetadata, Versioned};

/// Under REST the server names the new file, so this property, set in the same commit, is how we recognise ours.
pub const COMMIT_MARKER: &str = "lakewarden.commit-id";
const DEFAULT_LOG_LENGTH: usize = 100;

/// The snapshots and refs to remove.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub snapshots: BTreeSet<i64>,
    pub refs: BTreeSet<String>,
}

#[derive(Deserialize)]
struct OfSnapshot {
    #[serde(rename = "snapshot-id")]
    id: i64,
}

/// Values stay raw text, so that fields we do not know, and numbers of any size, are carried over exactly.
type Fields = BTreeMap<String, Box<RawValue>>;

fn edit_list(
    fields: &mut Fields,
    name: &str,
    edit: impl FnOnce(&mut Vec<(i64, Box<RawValue>)>),
) -> serde_json::Result<()> {
    let Some(field) = fields.get_mut(name) else { return Ok(()) };
    let items: Option<Vec<Box<RawValue>>> = serde_json::from_str(field.get())?;
    let with_id = |item: Box<RawValue>| Ok((serde_json::from_str::<OfSnapshot>(item.get())?.id, item));
    let mut items = items.into_iter().flatten().map(with_id).collect::<serde_json::Result<Vec<_>>>()?;
    edit(&mut items);
    *field = to_raw_value(&items.into_iter().map(|(_, item)| item).collect::<Vec<_>>())?;
    Ok(())
}

impl Change {
    pub fn is_empty(&self) -> bool {
        self.snapshots.is_empty() && self.refs.is_empty()
    }

    /// The JSON of the version after `base`.
    pub fn apply(&self, base: &Versioned<'_>, json: &[u8], updated_ms: i64) -> serde_json::Result<Vec<u8>> {
        let mut fields: Fields = serde_json::from_slice(json)?;
        for name in ["snapshots", "statistics", "partition-statistics"] {
            edit_list(&mut fields, name, |items| items.retain(|(id, _)| !self.snapshots.contains(id)))?;
        }
        // A gap in the log would answer a query for a past time with the wrong snapshot, so all before it goes too.
        let known = base.metadata.snapshot_ids();
        edit_list(&mut fields, "snapshot-log", |items| {
            let gap = items.iter().rposition(|(id, _)| self.snapshots.contains(id) || !known.contains(id));
            items.drain(..gap.map_or(0, |gap| gap + 1));
        })?;
        if let Some(refs) = fields.get_mut("refs").filter(|_| !self.refs.is_empty()) {
            let mut kept: Fields = serde_json::from_str(refs.get())?;
            kept.retain(|name, _| !self.refs.contains(name));
            *refs = to_raw_value(&kept)?;
        }

        let log = fields.get("metadata-log").map_or("null", |log| log.get());
        let mut log = serde_json::from_str::<Option<Vec<Box<RawValue>>>>(log)?.unwrap_or_default();
        log.push(to_raw_value(&json!({"timestamp-ms": base.metadata.last_updated_ms, "metadata-file": base.file}))?);
        let length = base.metadata.properties.get("write.metadata.previous-versions-max");
        let length = length.and_then(|length| length.parse().ok()).unwrap_or(DEFAULT_LOG_LENGTH).max(1);
        fields.insert("metadata-log".to_owned(), to_raw_value(&log[log.len().saturating_sub(length)..])?);
        fields.insert("last-updated-ms".to_owned(), to_raw_value(&updated_ms)?);
        serde_json::to_vec(&fields)
    }

    /// Asserts every ref: a server that applies `remove-snapshots` silently drops any ref that has moved to one of them.
    pub fn rest_request(&self, base: &TableMetadata, marker: &str) -> Value {
        let mut heads: BTreeMap<String, Option<i64>> = [("main".to_owned(), None)].into();
        heads.extend(base.refs().into_iter().map(|(name, head)| (name, Some(head.snapshot_id))));
        let uuid = base.table_uuid.iter().map(|uuid| json!({"type": "assert-table-uuid", "uuid": uuid}));
        let heads =
            heads.iter().map(|(name, id)| json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": id}));

        let mut updates: Vec<Value> =
            self.refs.iter().map(|name| json!({"action": "remove-snapshot-ref", "ref-name": name})).collect();
        for (action, files) in
            [("remove-statistics", &base.statistics), ("remove-partition-statistics", &base.partition_statistics)]
        {
            let ids: BTreeSet<i64> = files.iter().filter_map(|file| file.snapshot_id).collect();
            updates.extend(ids.intersection(&self.snapshots).map(|id| json!({"action": action, "snapshot-id": id})));
        }
        // One id in each, as Java's client sends them and older servers require.
        updates.extend(self.snapshots.iter().map(|id| json!({"action": "remove-snapshots", "snapshot-ids": [id]})));
        updates.push(json!({"action": "set-properties", "updates": {COMMIT_MARKER: marker}}));
        json!({"requirements": uuid.chain(heads).collect::<Vec<_>>(), "updates": updates})
    }
}

/// Whether a server would still accept a request of [`Change::rest_request`] on `table`.
pub fn requirements_hold(request: &Value, table: &TableMetadata) -> bool {
    let refs = table.refs();
    request["requirements"].as_array().into_iter().flatten().all(|requirement| match requirement["ref"].as_str() {
        Some(name) => refs.get(name).map(|head| head.snapshot_id) == requirement["snapshot-id"].as_i64(),
        None => table.table_uuid.as_deref() == requirement["uuid"].as_str(),
    })
}
