//! Writes the manifests and the manifest list of a simulated writer's snapshot.

use std::collections::BTreeMap;

use rand::RngExt;
use serde_json::{Value, json};

use super::manifests::{
    self, CONTENT_DELETES, DataFile, Entry, Manifest, ROW_LINEAGE_VERSION, count_entries,
    format_version, summarize_partitions,
};
use super::reader::Scan;
use crate::simulation::avro::{CONTENT_DATA, STATUS_ADDED, STATUS_DELETED, STATUS_EXISTING};
use crate::simulation::world::{Actor, World};
use crate::simulation::writer::random_location;

/// A snapshot that is being written on top of the table version `base`.
pub struct NewSnapshot<'a> {
    base: &'a Value,
    pub id: i64,
    sequence_number: i64,
    manifests: Vec<Manifest>,
}

impl<'a> NewSnapshot<'a> {
    pub fn new(world: &mut World, base: &'a Value) -> Self {
        Self {
            base,
            id: world.rng.random_range(1..i64::MAX),
            sequence_number: base["last-sequence-number"].as_i64().unwrap() + 1,
            manifests: Vec::new(),
        }
    }

    /// Writes a manifest for each kind of content and each spec. The entries inherit everything.
    pub fn add_files(&mut self, world: &mut World, files: &[DataFile]) {
        let mut groups: BTreeMap<(bool, i32), Vec<Entry>> = BTreeMap::new();
        for file in files {
            let key = (file.is_data(), file.partition.spec_id);
            groups.entry(key).or_default().push(Entry {
                status: STATUS_ADDED,
                snapshot_id: None,
                sequence_number: None,
                file_sequence_number: None,
                data_file: file.clone(),
            });
        }
        for entries in groups.values() {
            self.write_manifest(world, entries);
        }
    }

    /// Takes over the parent's manifests, and rewrites those from which a file is removed.
    pub fn keep_files(
        &mut self,
        world: &mut World,
        parent: &Scan,
        is_removed: impl Fn(&DataFile) -> bool,
    ) {
        for scanned in &parent.manifests {
            let mut files = scanned.live_entries.iter().map(|entry| &entry.data_file);
            if !files.any(&is_removed) {
                if !scanned.live_entries.is_empty() {
                    self.manifests.push(scanned.manifest.clone());
                }
                continue;
            }
            let mut entries = scanned.live_entries.clone();
            for entry in &mut entries {
                entry.status = STATUS_EXISTING;
                if is_removed(&entry.data_file) {
                    entry.status = STATUS_DELETED;
                    entry.snapshot_id = Some(self.id);
                }
            }
            self.write_manifest(world, &entries);
        }
    }

    fn write_manifest(&mut self, world: &mut World, entries: &[Entry]) {
        let content = manifests::write_manifest(self.base, entries);
        let manifest_path = random_location(world, "metadata", "-m0.avro");
        world.put(&manifest_path, content.clone(), Actor::Writer);

        let file = &entries[0].data_file;
        let (added_files_count, added_rows_count) = count_entries(entries, STATUS_ADDED);
        let (existing_files_count, existing_rows_count) = count_entries(entries, STATUS_EXISTING);
        let (deleted_files_count, deleted_rows_count) = count_entries(entries, STATUS_DELETED);
        let live_entries = entries.iter().filter(|entry| entry.is_live());
        let oldest = live_entries.filter_map(|entry| entry.sequence_number).min();
        self.manifests.push(Manifest {
            manifest_path,
            manifest_length: content.len(),
            partition_spec_id: file.partition.spec_id,
            content: if file.is_data() {
                CONTENT_DATA
            } else {
                CONTENT_DELETES
            },
            sequence_number: self.sequence_number,
            min_sequence_number: oldest.unwrap_or(self.sequence_number),
            added_snapshot_id: self.id,
            added_files_count,
            existing_files_count,
            deleted_files_count,
            added_rows_count,
            existing_rows_count,
            deleted_rows_count,
            partitions: summarize_partitions(file.partition.spec_id, entries),
            first_row_id: None,
        });
    }

    /// Assigns row ids, writes the manifest list, and returns the item for `snapshots`.
    pub fn finish(mut self, world: &mut World, parent_id: Option<i64>, now_ms: i64) -> Value {
        let manifest_list = random_location(world, "metadata", "-snap.avro");
        let mut snapshot = json!({
            "snapshot-id": self.id,
            "parent-snapshot-id": parent_id,
            "sequence-number": self.sequence_number,
            "timestamp-ms": now_ms,
            "manifest-list": manifest_list,
            "schema-id": self.base["current-schema-id"],
        });
        if format_version(self.base) == ROW_LINEAGE_VERSION {
            let first_row_id = self.base["next-row-id"].as_i64().unwrap();
            let mut added_rows = 0;
            for manifest in &mut self.manifests {
                if manifest.content == CONTENT_DATA && manifest.first_row_id.is_none() {
                    manifest.first_row_id = Some(first_row_id + added_rows);
                    added_rows += manifest.added_rows_count + manifest.existing_rows_count;
                }
            }
            snapshot["first-row-id"] = first_row_id.into();
            snapshot["added-rows"] = added_rows.into();
        }
        let content = manifests::write_list(self.base, &self.manifests);
        world.put(&manifest_list, content, Actor::Writer);
        snapshot
    }
}
