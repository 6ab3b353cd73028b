//! The steps by which a simulated engine writes real rows to the source.

use serde_json::{Value, json};

use super::changes::Change;
use super::manifests::{
    PARTITION_FIELD_ID, PARTITIONED, ROW_LINEAGE_VERSION, UNPARTITIONED, format_version,
};
use super::oracle::snapshot_id;
use super::row_files::{CATEGORY, ID, PAYLOAD};
use super::snapshot::NewSnapshot;
use crate::simulation::metadata::{self, apply_update, branch_head, find_snapshot};
use crate::simulation::world::{Side, World};
use crate::simulation::writer::{Writer, set_ref_update};

/// A writer commits within this time of writing its first file.
pub const MAX_WRITE_MINUTES: u64 = 5;

/// A rollback undoes at most this many snapshots.
const MAX_ROLLBACK_DEPTH: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RowWrite {
    Append,
    /// Adds position delete files, or deletion vectors in format version 3.
    DeleteByPosition,
    Upsert,
    CopyOnWrite,
    /// Points the branch to one of its recent ancestors.
    RollBack,
    /// Makes the other partition spec the default.
    ChangeSpec,
    /// Upgrades the table to format version 3.
    Upgrade,
    /// Creates the branch at the head of `main`.
    CreateBranch,
}

fn upgrade(metadata: &mut Value) {
    if format_version(metadata) != ROW_LINEAGE_VERSION {
        metadata["format-version"] = ROW_LINEAGE_VERSION.into();
        metadata["next-row-id"] = 0.into();
    }
}

fn set_branch(metadata: &mut Value, branch: &str, snapshot_id: i64) {
    let update = set_ref_update(branch, "branch", &snapshot_id.into());
    apply_update(metadata, &update).unwrap();
}

/// Returns the metadata after a write that adds no snapshot, or `None` if it changes nothing.
fn edit_metadata(world: &mut World, kind: RowWrite, branch: &str) -> Option<Value> {
    let mut metadata = world.table(Side::Source).metadata.clone();
    match kind {
        RowWrite::RollBack => {
            let ancestors = std::iter::successors(branch_head(&metadata, branch), |snapshot| {
                find_snapshot(&metadata, &snapshot["parent-snapshot-id"])
            });
            let recent = ancestors.skip(1).take(MAX_ROLLBACK_DEPTH);
            let ids: Vec<i64> = recent.map(snapshot_id).collect();
            set_branch(&mut metadata, branch, world.choose(&ids)?);
        }
        RowWrite::ChangeSpec if metadata["default-spec-id"] == PARTITIONED => {
            metadata["default-spec-id"] = UNPARTITIONED.into();
        }
        RowWrite::ChangeSpec => metadata["default-spec-id"] = PARTITIONED.into(),
        RowWrite::Upgrade => upgrade(&mut metadata),
        RowWrite::CreateBranch => {
            let head_id = snapshot_id(branch_head(&metadata, "main")?);
            set_branch(&mut metadata, branch, head_id);
        }
        _ => unreachable!("{kind:?} adds a snapshot"),
    }
    (metadata != world.table(Side::Source).metadata).then_some(metadata)
}

impl Writer {
    /// Creates an empty table with a random format version and a random default spec.
    pub fn create_table_for_rows(&self, world: &mut World, previous_versions_max: usize) {
        let mut metadata = metadata::new_table(previous_versions_max, self.clock.millis());
        metadata["schemas"][0]["fields"] = json!([
            {"id": ID, "name": "id", "required": true, "type": "long"},
            {"id": CATEGORY, "name": "category", "required": false, "type": "string"},
            {"id": PAYLOAD, "name": "payload", "required": true, "type": "string"},
        ]);
        metadata["last-column-id"] = PAYLOAD.into();
        let partition_field = json!({
            "source-id": CATEGORY,
            "field-id": PARTITION_FIELD_ID,
            "name": "category",
            "transform": "identity",
        });
        metadata["partition-specs"] = json!([
            {"spec-id": PARTITIONED, "fields": [partition_field]},
            {"spec-id": UNPARTITIONED, "fields": []},
        ]);
        metadata["last-partition-id"] = PARTITION_FIELD_ID.into();
        let spec_id = world.choose(&[PARTITIONED, PARTITIONED, UNPARTITIONED]);
        metadata["default-spec-id"] = spec_id.into();
        if world.random_bool(0.4) {
            upgrade(&mut metadata);
        }
        self.commit_at_once(world, metadata);
    }

    /// Makes one write to a branch. Other processes can act between its reading and its commit. If
    /// they cause a conflict, the writer gives up and leaves its files behind.
    pub async fn write_rows(&self, kind: RowWrite, branch: &str) {
        let world = &self.world;
        let read_version = world.with(|world| format_version(&world.table(Side::Source).metadata));
        let change = world.with(|world| {
            let scan = world.scan_of_branch(branch);
            match kind {
                RowWrite::Append => Some(Change::append(world)),
                RowWrite::Upsert => Some(Change::upsert(world, &scan)),
                RowWrite::DeleteByPosition => Change::delete_by_position(world, &scan),
                RowWrite::CopyOnWrite => Change::copy_on_write(world, &scan),
                _ => None,
            }
        });
        world.sleep_minutes(0..MAX_WRITE_MINUTES).await;

        let committed_version = world.with(|world| {
            // After a violation, the oracle may have no scan of the head.
            if world.violation.is_some() {
                return None;
            }
            let metadata = match kind {
                RowWrite::Append
                | RowWrite::Upsert
                | RowWrite::DeleteByPosition
                | RowWrite::CopyOnWrite => {
                    self.add_snapshot(world, &change?, branch, read_version)?
                }
                _ => edit_metadata(world, kind, branch)?,
            };
            world.log(format!("a writer commits {kind:?} to {branch}"));
            world.count(&format!("write: {kind:?}"));
            self.commit_at_once(world, metadata);
            Some(world.table(Side::Source).version_files.len())
        });
        if let Some(version) = committed_version {
            self.finish_commit(version).await;
        }
    }

    /// Writes the snapshot for a change, adds its rows to the model, and returns the metadata that
    /// commits it. Returns `None` if the change conflicts with a commit since it was planned.
    fn add_snapshot(
        &self,
        world: &mut World,
        change: &Change,
        branch: &str,
        read_version: i64,
    ) -> Option<Value> {
        let mut metadata = world.table(Side::Source).metadata.clone();
        let head = world.scan_of_branch(branch);
        if format_version(&metadata) != read_version || !change.is_valid_at(&head) {
            world.count("writes that failed their validation");
            return None;
        }
        let parent_id = branch_head(&metadata, branch).map(snapshot_id);
        let mut snapshot = NewSnapshot::new(world, &metadata);
        let id = snapshot.id;
        snapshot.add_files(world, &change.added_files);
        snapshot.keep_files(world, &head, |file| change.removes(file));
        let mut snapshot = snapshot.finish(world, parent_id, self.clock.millis());
        snapshot["summary"] = json!({"operation": change.operation});

        let model = &mut world.row_oracle().model;
        let mut rows = parent_id.map_or_else(Vec::new, |id| model[&id].clone());
        change.apply_to_model(&mut rows);
        model.insert(id, rows);

        let update = json!({"action": "add-snapshot", "snapshot": snapshot});
        apply_update(&mut metadata, &update).unwrap();
        set_branch(&mut metadata, branch, id);
        Some(metadata)
    }
}
