//! Writes the files and the commits of an Iceberg or Delta neighbour.
//!
//! Each commit is one atomic step, and records which files the neighbour needs from then on.

use std::collections::BTreeMap;
use std::iter::once;

use bytes::Bytes;
use rand::RngExt;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Neighbour, RequiredFile, Visibility};
use crate::api::TableFormat;
use crate::catalog::request::Protocol;
use crate::simulation::avro::{self, DataFile, Manifest, ManifestEntry, STATUS_ADDED};
use crate::simulation::delta::{GUARANTEED_RETENTION_MS, writer as delta_writer};
use crate::simulation::metadata;
use crate::simulation::oracle::{array_field, data_file_content, file_name};
use crate::simulation::world::{Actor, World};
use crate::simulation::writer::set_ref_update;

/// An Iceberg neighbour with its own directory expires all but this many of its snapshots.
const KEPT_SNAPSHOTS: usize = 2;

/// The `write.metadata.previous-versions-max` of a new Iceberg neighbour.
const PREVIOUS_VERSIONS_MAX: usize = 3;

/// The location of each live data file, with the location of its deletion vector if it has one.
pub type LiveFiles = BTreeMap<String, Option<String>>;

/// Returns the metadata of an empty table with a random UUID.
pub fn new_iceberg_metadata(world: &mut World, location: &str) -> Value {
    let mut metadata = metadata::new_table(PREVIOUS_VERSIONS_MAX, world.clock.millis());
    metadata["table-uuid"] = Uuid::from_u128(world.rng.random()).to_string().into();
    metadata["location"] = location.into();
    metadata
}

impl RequiredFile {
    /// Requires a file to keep its current content. If the file is missing, it is a data file in
    /// the trash, whose content follows from its name.
    fn new(world: &World, file: &str) -> Self {
        let content = world.content(file);
        Self {
            content: content.unwrap_or_else(|| data_file_content(file)),
            required_until_ms: None,
        }
    }
}

/// Returns the body of a Delta `add` or `remove` action with absolute paths.
fn delta_file_action(file: &str, deletion_vector: Option<&str>) -> Value {
    let mut action = json!({
        "path": delta_writer::encode_path(file),
        "size": file_name(file).len(),
        "partitionValues": {},
        "modificationTime": 0,
        "dataChange": true,
    });
    if let Some(location) = deletion_vector {
        action["deletionVector"] = delta_writer::deletion_vector_descriptor("p", location);
    }
    action
}

impl Neighbour {
    /// Writes a data file without committing it, and returns its location.
    pub(super) fn write_data_file(&self, world: &mut World, name_marker: &str) -> String {
        let folder = match self.metadata["properties"]["write.data.path"].as_str() {
            Some(data_path) => data_path.to_owned(),
            None if self.format == TableFormat::Iceberg => format!("{}/data", self.location),
            None => self.location.clone(),
        };
        let name: u32 = world.rng.random();
        let file = format!("{folder}/{name:08x}{name_marker}.parquet");
        world.put(&file, data_file_content(&file), Actor::Writer);
        file
    }

    /// Commits a version whose live files are exactly `files`.
    pub(super) fn commit(&mut self, world: &mut World, files: LiveFiles) {
        match self.format {
            TableFormat::Iceberg => self.commit_iceberg(world, &files),
            TableFormat::Delta => self.commit_delta(world, &files),
        }
        self.live_files = files;
        world.count("commits by neighbours");
    }

    /// Reads an Iceberg neighbour as an engine would, and requires every file that it references.
    pub(super) fn update_required_iceberg_files(&mut self, world: &mut World) {
        let metadata_file = self.version_files.last().cloned();
        match world.read_referenced_files("A neighbour", self.side, metadata_file, &self.metadata) {
            Ok(files) => {
                self.required_files = files
                    .iter()
                    .map(|file| (file.clone(), RequiredFile::new(world, file)))
                    .collect();
            }
            Err(violation) => world.record_violation(violation),
        }
    }

    /// Writes a file with a random name into the `metadata` folder, and returns its location.
    fn write_to_metadata_folder(&self, world: &mut World, suffix: &str, content: Bytes) -> String {
        let name: u32 = world.rng.random();
        let file = format!("{}/metadata/{name:08x}{suffix}", self.location);
        world.put(&file, content, Actor::Writer);
        file
    }

    /// Writes one manifest with all of the files, and returns the location of its manifest list.
    fn write_manifest_list(&self, world: &mut World, files: &LiveFiles) -> String {
        let entries: Vec<ManifestEntry> = files
            .keys()
            .map(|file| ManifestEntry {
                status: STATUS_ADDED,
                data_file: DataFile::parquet(file.clone(), file_name(file).len()),
            })
            .collect();
        let content = avro::write(&avro::MANIFEST_SCHEMA, &entries);
        let manifest = Manifest {
            manifest_length: content.len() as i64,
            manifest_path: self.write_to_metadata_folder(world, "-m0.avro", content),
            added_files_count: files.len() as i32,
            existing_files_count: 0,
        };
        let manifest_list = avro::write(&avro::MANIFEST_LIST_SCHEMA, &[manifest]);
        self.write_to_metadata_folder(world, "-snap.avro", manifest_list)
    }

    fn commit_iceberg(&mut self, world: &mut World, files: &LiveFiles) {
        let now_ms = world.clock.millis();
        let snapshot_id = world.rng.random_range(1..i64::MAX);
        let manifest_list = self.write_manifest_list(world, files);
        let snapshot = json!({
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": self.metadata["refs"]["main"]["snapshot-id"],
            "sequence-number": self.metadata["last-sequence-number"].as_i64().unwrap() + 1,
            "timestamp-ms": now_ms,
            "manifest-list": manifest_list,
        });
        let mut updates = vec![
            json!({"action": "add-snapshot", "snapshot": snapshot}),
            set_ref_update("main", "branch", &snapshot["snapshot-id"]),
        ];
        if self.has_own_directory() {
            // The new snapshot is one of those that are kept.
            let expired_ids: Vec<&Value> = array_field(&self.metadata, "snapshots")
                .iter()
                .rev()
                .skip(KEPT_SNAPSHOTS - 1)
                .map(|snapshot| &snapshot["snapshot-id"])
                .collect();
            updates.push(json!({"action": "remove-snapshots", "snapshot-ids": expired_ids}));
        }
        for update in &updates {
            metadata::apply_update(&mut self.metadata, update).unwrap();
        }
        let previous_file = self.version_files.last().map(String::as_str);
        metadata::advance_metadata_log(&mut self.metadata, previous_file, now_ms);

        let is_in_filesystem_catalog = self.visibility == Visibility::SameCatalog
            && world.table(self.side).protocol == Protocol::NextVersion;
        let protocol = if is_in_filesystem_catalog {
            Protocol::NextVersion
        } else {
            Protocol::Swap
        };
        let file = world.new_metadata_location(&self.location, protocol, self.version_files.len());
        world.put(&file, self.metadata.to_string().into(), Actor::Writer);
        self.version_files.push(file);
        self.update_required_iceberg_files(world);
    }

    fn commit_delta(&mut self, world: &mut World, files: &LiveFiles) {
        let now_ms = world.clock.millis();
        let version = self.version_files.len();
        let mut actions = if version == 0 {
            delta_writer::create_table_actions(&self.location, &[])
        } else {
            Vec::new()
        };
        for (file, deletion_vector) in &self.live_files {
            if files.get(file) == Some(deletion_vector) {
                continue;
            }
            let mut remove = delta_file_action(file, deletion_vector.as_deref());
            remove["deletionTimestamp"] = now_ms.into();
            actions.push(json!({"remove": remove}));
            for removed_file in once(file).chain(deletion_vector) {
                let required = self.required_files.get_mut(removed_file).unwrap();
                required.required_until_ms = Some(now_ms + GUARANTEED_RETENTION_MS);
            }
        }
        for (file, deletion_vector) in files {
            if self.live_files.get(file) == Some(deletion_vector) {
                continue;
            }
            actions.push(json!({"add": delta_file_action(file, deletion_vector.as_deref())}));
            for added_file in once(file).chain(deletion_vector) {
                let required = RequiredFile::new(world, added_file);
                self.required_files.insert(added_file.clone(), required);
            }
        }
        actions.push(json!({"commitInfo": {"timestamp": now_ms}}));

        let commit_file = format!("{}/_delta_log/{version:020}.json", self.location);
        delta_writer::put_actions(world, &commit_file, &actions);
        let required = RequiredFile::new(world, &commit_file);
        self.required_files.insert(commit_file.clone(), required);
        self.version_files.push(commit_file);
    }
}
