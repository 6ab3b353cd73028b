//! Adds a snapshot to a table's metadata, either in the metadata file or by REST updates.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::FormatError;
use super::metadata::TableMetadata;
use super::raw_object::RawObject;

const MAIN_BRANCH: &str = "main";
/// Java refuses metadata whose times go back by more than this.
const TOLERATED_CLOCK_SKEW_MS: i64 = 60_000;

/// A snapshot whose files are written, and which becomes the head of a branch. It is serialised as
/// an item of `snapshots`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct NewSnapshot {
    #[serde(skip)]
    pub branch: String,
    pub snapshot_id: i64,
    pub parent_snapshot_id: i64,
    /// Format version 1 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sequence_number: Option<i64>,
    pub timestamp_ms: i64,
    pub summary: BTreeMap<String, String>,
    pub manifest_list: String,
    pub schema_id: i32,
    /// Only format version 3 has this field and the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub added_rows: Option<i64>,
}

fn append(fields: &mut RawObject, list: &str, item: &impl Serialize) -> Result<(), FormatError> {
    let mut items: Vec<Box<RawValue>> = fields.get(list)?.unwrap_or_default();
    // The old text is freed before the new one is built, because it can be most of the file.
    fields.0.remove(list);
    items.push(to_raw_value(item)?);
    fields.set(list, &items)
}

/// Returns true if the table has already assigned this sequence number or these row ids, or if its
/// format version requires one that is missing.
fn has_stale_counters(
    sequence_number: Option<i64>,
    first_row_id: Option<i64>,
    table: &TableMetadata,
) -> bool {
    let last_sequence_number = table.last_sequence_number.unwrap_or(0);
    let next_row_id = table.next_row_id.unwrap_or(0);
    let has_stale_number = sequence_number.is_none_or(|number| number <= last_sequence_number);
    let has_stale_row_ids = first_row_id.is_none_or(|first| first < next_row_id);
    (table.format_version > 1 && has_stale_number) || (table.has_row_lineage() && has_stale_row_ids)
}

/// Returns true if the REST request adds a snapshot that later commits to `table` have made
/// invalid, by its sequence number, its row ids or its time.
pub fn adds_stale_snapshot(request: &Value, table: &TableMetadata) -> bool {
    let mut updates = request["updates"].as_array().into_iter().flatten();
    let Some(update) = updates.find(|update| update["action"] == "add-snapshot") else {
        return false;
    };
    let field = |name: &str| update["snapshot"][name].as_i64();
    let earliest_ms = table
        .last_updated_ms
        .saturating_sub(TOLERATED_CLOCK_SKEW_MS);
    has_stale_counters(field("sequence-number"), field("first-row-id"), table)
        || field("timestamp-ms").is_some_and(|time_ms| time_ms < earliest_ms)
}

impl NewSnapshot {
    /// Adds the snapshot to `fields`, which are those of `base`.
    ///
    /// It fails unless the snapshot was written for `base`. On any other version it would undo the
    /// commits since its parent, or would assign a sequence number or row ids a second time.
    pub(super) fn apply(
        &self,
        base: &TableMetadata,
        fields: &mut RawObject,
    ) -> Result<(), FormatError> {
        let head = base.refs().remove(&self.branch);
        if head.is_none_or(|head| head.is_tag() || head.snapshot_id != self.parent_snapshot_id)
            || base.snapshot(self.snapshot_id).is_some()
            || has_stale_counters(self.sequence_number, self.first_row_id, base)
        {
            return Err(FormatError::damaged(format!(
                "it is not the version for which the snapshot {} was written",
                self.snapshot_id
            )));
        }
        append(fields, "snapshots", self)?;

        // Old writers of format version 1 leave `main` implicit.
        let mut refs: RawObject = fields.get("refs")?.unwrap_or_default();
        let mut head: RawObject = refs.get(&self.branch)?.unwrap_or_default();
        head.set("snapshot-id", &self.snapshot_id)?;
        head.set("type", "branch")?;
        refs.set(&self.branch, &head)?;
        fields.set("refs", &refs)?;

        if self.branch == MAIN_BRANCH {
            fields.set("current-snapshot-id", &self.snapshot_id)?;
            let entry = json!({"timestamp-ms": self.timestamp_ms, "snapshot-id": self.snapshot_id});
            append(fields, "snapshot-log", &entry)?;
        }
        if let Some(sequence_number) = self.sequence_number {
            fields.set("last-sequence-number", &sequence_number)?;
        }
        if let (Some(first), Some(rows)) = (self.first_row_id, self.added_rows) {
            fields.set("next-row-id", &first.saturating_add(rows))?;
        }
        Ok(())
    }

    /// Returns the updates that add the snapshot and move its branch. The second one replaces the
    /// whole ref, so it repeats the branch's retention.
    pub(super) fn rest_updates(&self, base: &TableMetadata) -> [Value; 2] {
        let mut set_ref = json!({
            "action": "set-snapshot-ref",
            "ref-name": self.branch,
            "type": "branch",
            "snapshot-id": self.snapshot_id,
        });
        let head = base.refs().remove(&self.branch).unwrap_or_default();
        for (name, limit) in [
            ("min-snapshots-to-keep", head.min_snapshots_to_keep),
            ("max-snapshot-age-ms", head.max_snapshot_age_ms),
            ("max-ref-age-ms", head.max_ref_age_ms),
        ] {
            if let Some(limit) = limit {
                set_ref[name] = limit.into();
            }
        }
        [json!({"action": "add-snapshot", "snapshot": self}), set_ref]
    }

    /// Returns the requirements. They assert no other ref, because the snapshot depends on none.
    ///
    /// The files were validated against the current schema. The default spec is asserted because
    /// any other spec can be removed from the table while our uncommitted manifests use it.
    pub(super) fn rest_requirements(&self, base: &TableMetadata) -> Vec<Value> {
        let mut requirements = Vec::new();
        if let Some(uuid) = &base.table_uuid {
            requirements.push(json!({"type": "assert-table-uuid", "uuid": uuid}));
        }
        requirements.push(json!({
            "type": "assert-ref-snapshot-id",
            "ref": self.branch,
            "snapshot-id": self.parent_snapshot_id,
        }));
        if let Some(id) = base.current_schema_id {
            requirements.push(json!({"type": "assert-current-schema-id", "current-schema-id": id}));
        }
        if let Some(id) = base.default_spec_id {
            requirements.push(json!({"type": "assert-default-spec-id", "default-spec-id": id}));
        }
        requirements
    }
}
