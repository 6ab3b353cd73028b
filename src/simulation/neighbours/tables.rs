//! The engines that commit to a neighbour. Each commit is atomic, and records what the table needs from then on.

use std::collections::BTreeMap;

use bytes::Bytes;
use rand::RngExt;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Need, Neighbour, Visibility};
use crate::api::TableFormat;
use crate::catalog::request::Protocol;
use crate::simulation::avro::{self, ADDED, Entry, File, Manifest};
use crate::simulation::delta::{PROMISED_MS, writer as delta_writer};
use crate::simulation::metadata;
use crate::simulation::oracle::{items, name};
use crate::simulation::world::{Actor, World};

/// A neighbour with a directory of its own expires all but this many of its snapshots.
const KEPT_SNAPSHOTS: usize = 2;

/// Data files, each with the file of its deletion vector.
pub type Files = BTreeMap<String, Option<String>>;

pub fn new_iceberg_table(world: &mut World, location: &str) -> Value {
    let mut table = metadata::new_table(3, world.clock.millis());
    table["table-uuid"] = Uuid::from_u128(world.dice.random()).to_string().into();
    table["location"] = location.into();
    table
}

/// A data file holds its own name, even while it is in the trash.
fn need(world: &World, file: &str) -> Need {
    Need {
        content: world
            .content(file)
            .unwrap_or_else(|| name(file).to_owned().into()),
        until_ms: i64::MAX,
    }
}

fn delta_action(file: &str, vector: Option<&String>) -> Value {
    let path = file.replace('%', "%25").replace(' ', "%20");
    let mut action = json!({"path": path, "size": name(file).len(), "partitionValues": {}, "modificationTime": 0, "dataChange": true});
    if let Some(vector) = vector {
        action["deletionVector"] = json!({"storageType": "p", "pathOrInlineDv": vector, "offset": 1, "sizeInBytes": 1, "cardinality": 1});
    }
    action
}

impl Neighbour {
    /// Makes `files` the table's content.
    pub(super) fn commit(&mut self, world: &mut World, files: Files) {
        match self.format {
            TableFormat::Iceberg => self.commit_iceberg(world, &files),
            TableFormat::Delta => self.commit_delta(world, &files),
        }
        self.files = files;
        world.count("commits by neighbours");
    }

    /// Reads an Iceberg table as an engine would, and notes every file that it reaches.
    pub(super) fn note_needs(&mut self, world: &mut World) {
        let reach = world.walk(
            "a neighbour",
            self.side,
            self.versions.last().cloned(),
            &self.metadata,
        );
        let noted = reach.map(|reach| {
            self.needs = reach
                .iter()
                .map(|file| (file.clone(), need(world, file)))
                .collect()
        });
        world.require(noted);
    }

    fn put_metadata(&self, world: &mut World, suffix: &str, content: Bytes) -> String {
        let file = format!(
            "{}/metadata/{:08x}{suffix}",
            self.location,
            world.dice.random::<u32>()
        );
        world.put(&file, content, Actor::Writer);
        file
    }

    fn write_manifest_list(&self, world: &mut World, files: &Files) -> String {
        let entry = |file: &String| {
            let data_file = File {
                content: 0,
                file_path: file.clone(),
                file_format: "PARQUET".to_owned(),
                file_size_in_bytes: name(file).len() as i64,
            };
            Entry {
                status: ADDED,
                data_file,
            }
        };
        let content = avro::write(&avro::MANIFEST, &Vec::from_iter(files.keys().map(entry)));
        let manifest = Manifest {
            manifest_length: content.len() as i64,
            manifest_path: self.put_metadata(world, "-m0.avro", content),
            added_files_count: files.len() as i32,
            existing_files_count: 0,
        };
        self.put_metadata(world, "-snap.avro", avro::write(&avro::LIST, &[manifest]))
    }

    fn commit_iceberg(&mut self, world: &mut World, files: &Files) {
        let id = world.dice.random_range(1..i64::MAX);
        let snapshot = json!({
            "snapshot-id": id,
            "parent-snapshot-id": self.metadata["refs"]["main"]["snapshot-id"],
            "sequence-number": self.metadata["last-sequence-number"].as_i64().unwrap() + 1,
            "timestamp-ms": world.clock.millis(),
            "manifest-list": self.write_manifest_list(world, files),
        });
        let mut updates = vec![
            json!({"action": "add-snapshot", "snapshot": snapshot}),
            json!({"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": id}),
        ];
        if self.has_own_directory() {
            let expired = items(&self.metadata, "snapshots")
                .iter()
                .rev()
                .skip(KEPT_SNAPSHOTS - 1);
            let ids = Vec::from_iter(expired.map(|snapshot| &snapshot["snapshot-id"]));
            updates.push(json!({"action": "remove-snapshots", "snapshot-ids": ids}));
        }
        updates
            .iter()
            .for_each(|update| metadata::apply(update, &mut self.metadata).unwrap());
        metadata::follow(
            &mut self.metadata,
            self.versions.last().map(String::as_str),
            world.clock.millis(),
        );

        let is_directory = self.visibility == Visibility::Listed
            && world.table(self.side).protocol == Protocol::NextVersion;
        let protocol = if is_directory {
            Protocol::NextVersion
        } else {
            Protocol::Swap
        };
        let file = world.metadata_file(&self.location, protocol, self.versions.len());
        world.put(&file, self.metadata.to_string().into(), Actor::Writer);
        self.versions.push(file);
        self.note_needs(world);
    }

    fn commit_delta(&mut self, world: &mut World, files: &Files) {
        let now_ms = world.clock.millis();
        let mut actions = if self.versions.is_empty() {
            delta_writer::first_actions(&self.location, &[])
        } else {
            Vec::new()
        };
        for (file, vector) in self
            .files
            .iter()
            .filter(|(file, vector)| files.get(*file) != Some(vector))
        {
            let mut remove = delta_action(file, vector.as_ref());
            remove["deletionTimestamp"] = now_ms.into();
            actions.push(json!({"remove": remove}));
            for removed in [file].into_iter().chain(vector) {
                self.needs.get_mut(removed).unwrap().until_ms = now_ms + PROMISED_MS;
            }
        }
        for (file, vector) in files
            .iter()
            .filter(|(file, vector)| self.files.get(*file) != Some(vector))
        {
            actions.push(json!({"add": delta_action(file, vector.as_ref())}));
            self.needs.extend(
                [file]
                    .into_iter()
                    .chain(vector)
                    .map(|added| (added.clone(), need(world, added))),
            );
        }
        actions.push(json!({"commitInfo": {"timestamp": now_ms}}));
        let commit = format!(
            "{}/_delta_log/{:020}.json",
            self.location,
            self.versions.len()
        );
        delta_writer::put_lines(world, &commit, actions);
        self.needs.insert(commit.clone(), need(world, &commit));
        self.versions.push(commit);
    }
}
