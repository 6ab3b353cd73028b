//! The simulated engine's writes to a Delta table whose files have real rows.

use bytes::Bytes;
use rand::RngExt;
use roaring::RoaringTreemap;
use serde_json::{Value, json};
use uuid::Uuid;

use super::writer::{commit, create_table_actions, deletion_vector_descriptor, encode_z85};
use super::{TableState, record_count};
use crate::simulation::compaction::row_files::{Row, TrackedRow, frame_vector, write_data};
use crate::simulation::world::{Actor, Side, World};
use crate::simulation::writer::Writer;

#[derive(Clone, Copy, Debug)]
pub enum DeltaRowWrite {
    Append,
    DeleteByVector,
    /// Replaces a file with one that lacks its first row.
    CopyOnWrite,
    SetProperty,
    Checkpoint,
}

fn put(world: &mut World, path: &str, content: Bytes) {
    let file = format!("{}/{path}", Side::Source.table_location());
    world.put(&file, content, Actor::Writer);
}

/// Writes rows of one partition, and returns the `add` action.
fn write_file(world: &mut World, rows: &[TrackedRow]) -> Value {
    let category = rows[0].row.category.as_deref();
    let name: u32 = world.rng.random();
    let path = format!("category={}/{name:08x}.parquet", category.unwrap_or("null"));
    let content = write_data(rows);
    let add = json!({
        "path": path,
        "size": content.len(),
        "stats": json!({"numRecords": rows.len()}).to_string(),
        "partitionValues": {"category": category},
        "modificationTime": world.clock.millis(),
        "dataChange": true,
    });
    put(world, &path, content);
    json!({"add": add})
}

fn append(world: &mut World) -> Value {
    let category = world
        .choose(&[Some("a"), Some("a"), Some("b"), None])
        .unwrap();
    let count = world.rng.random_range(1..6);
    let mut new_row = || Row {
        id: world.rng.random_range(0..20),
        category: category.map(str::to_owned),
        payload: format!("{:016x}", world.rng.random::<u64>()),
    };
    let rows: Vec<TrackedRow> = (0..count).map(|_| new_row().into()).collect();
    write_file(world, &rows)
}

/// Returns the `add` action of a file in which only the rows at `live` are not deleted.
fn with_vector(world: &mut World, mut add: Value, live: &[u64]) -> Value {
    let positions = 0..record_count(&add) as u64;
    let deleted: RoaringTreemap = positions
        .filter(|position| !live.contains(position))
        .collect();
    let id = Uuid::from_u128(world.rng.random());
    let path = format!("deletion_vector_{id}.bin");
    let vector = frame_vector(&deleted);
    add["deletionVector"] = deletion_vector_descriptor("u", &encode_z85(id));
    add["deletionVector"]["sizeInBytes"] = (vector.len() - 8).into();
    add["deletionVector"]["cardinality"] = deleted.len().into();
    add["dataChange"] = true.into();
    // The oracle reads the vector's path from this tag.
    add["tags"] = json!({"vector": path});
    put(world, &path, [&[1], &vector[..]].concat().into());
    json!({"add": add})
}

impl Writer {
    pub fn create_delta_table_for_rows(&self, world: &mut World, has_row_tracking: bool) {
        let mut actions = create_table_actions("5e1f", &["category"]);
        let columns = [
            ("id", "long"),
            ("category", "string"),
            ("payload", "string"),
        ];
        let fields = columns.map(|(name, kind)| json!({"name": name, "type": kind}));
        let metadata = &mut actions[1]["metaData"];
        metadata["schemaString"] = json!({"type": "struct", "fields": fields})
            .to_string()
            .into();
        if has_row_tracking {
            let properties = &mut metadata["configuration"];
            properties["delta.enableRowTracking"] = "true".into();
            properties["delta.rowTracking.materializedRowIdColumnName"] = "row id".into();
            properties["delta.rowTracking.materializedRowCommitVersionColumnName"] =
                "row version".into();
            let features = actions[0]["protocol"]["writerFeatures"]
                .as_array_mut()
                .unwrap();
            features.extend(["domainMetadata".into(), "rowTracking".into()]);
        }
        commit(world, &TableState::default(), actions);
    }

    /// Plans and commits one write in a single step, so it never conflicts.
    pub fn write_delta_rows(&self, world: &mut World, kind: DeltaRowWrite) {
        let state = world.delta_source_state();
        let actions = match kind {
            DeltaRowWrite::Append => vec![append(world), append(world)],
            DeltaRowWrite::Checkpoint => return self.write_checkpoint(world, &state),
            DeltaRowWrite::SetProperty => {
                let mut metadata = state.metadata.clone();
                metadata["configuration"]["owner"] = world.rng.random::<u32>().to_string().into();
                vec![json!({"metaData": metadata})]
            }
            DeltaRowWrite::DeleteByVector | DeltaRowWrite::CopyOnWrite => {
                let live_files: Vec<Value> = state.live_files.values().cloned().collect();
                let Some(add) = world.choose(&live_files) else {
                    return;
                };
                let Ok(rows) = world.read_rows(&state, &add) else {
                    return;
                };
                let (positions, rows): (Vec<u64>, Vec<TrackedRow>) =
                    rows.into_iter().skip(1).unzip();
                let mut actions = vec![json!({"remove": add})];
                actions[0]["remove"]["deletionTimestamp"] = self.clock.millis().into();
                if let DeltaRowWrite::DeleteByVector = kind {
                    actions.push(with_vector(world, add, &positions));
                } else if !rows.is_empty() {
                    let rows: Vec<TrackedRow> =
                        rows.into_iter().map(|tracked| tracked.row.into()).collect();
                    actions.push(write_file(world, &rows));
                }
                actions
            }
        };
        commit(world, &state, actions);
        world.count(&format!("Delta write: {kind:?}"));
    }
}
