//! A simulated engine that writes to the source.
//!
//! It follows Iceberg's commit protocol, but never cleans up after a failed attempt, and so leaves
//! orphan files behind. Its methods for Delta tables are in [`super::delta::writer`].

use bytes::Bytes;
use rand::RngExt;
use serde_json::{Value, json};

use super::avro::{
    self, CONTENT_DATA, CONTENT_POSITION_DELETES, DataFile, Manifest, ManifestEntry,
    PositionDelete, STATUS_ADDED, STATUS_DELETED, STATUS_EXISTING,
};
use super::focus::Focus;
use super::machine::Clock;
use super::metadata;
use super::oracle::{IMPORTS, OVERDUE, array_field, data_file_content};
use super::retention::{STREAMING_QUERY_ID, WAP_ID};
use super::world::{Actor, SharedWorld, Side, World};
use crate::catalog::request::Protocol;

const MAX_COMMIT_ATTEMPTS: usize = 4;

/// The only tag that writers create.
const TAG: &str = "audit";

/// The only branch that writers create besides `main`.
const SIDE_BRANCH: &str = "work";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteKind {
    Append,
    /// An append that commits more than `olderThan` after it has written its data file.
    OverdueAppend,
    /// An append whose writer crashes before it commits.
    CrashedAppend,
    /// Adds a snapshot that no ref points to. Half of these are marked for write-audit-publish.
    Stage,
    /// An append by a streaming query, which records its id in the snapshot summary.
    StreamingAppend,
    /// Adds a file that is outside the table's directory, and that its owner still needs.
    Import,
    /// Removes one file from the table.
    DeleteFile,
    /// Adds a position delete file or a deletion vector.
    DeleteRows,
    /// Replaces live files with one new data file.
    Compact,
    /// Adds a file again that an earlier version contained.
    ReAddFile,
    /// Adds a statistics file to a random snapshot.
    Analyze,
    /// Points the tag to a random snapshot.
    Tag,
    /// Points the side branch to a random snapshot.
    Branch,
    /// Removes the tag or the side branch.
    DropRef,
    /// Points `main` to a random snapshot.
    RollBack,
    /// Writes a checkpoint of a Delta table.
    Checkpoint,
}

impl WriteKind {
    /// The writes to an Iceberg table. A kind that is listed twice is twice as likely.
    pub const ICEBERG_WORKLOAD: &[Self] = &[
        Self::Append,
        Self::Append,
        Self::CrashedAppend,
        Self::Stage,
        Self::DeleteFile,
        Self::DeleteRows,
        Self::Compact,
        Self::Compact,
        Self::ReAddFile,
        Self::Analyze,
        Self::Tag,
        Self::Branch,
        Self::DropRef,
        Self::DropRef,
        Self::RollBack,
        Self::RollBack,
        Self::Import,
    ];

    /// Returns the text by which the oracle recognises the data file of an overdue write.
    pub fn file_name_marker(self) -> &'static str {
        if self == Self::OverdueAppend {
            OVERDUE
        } else {
            ""
        }
    }
}

pub struct Writer {
    pub world: SharedWorld,
    pub clock: Clock,
    /// Whether the writer deletes old metadata files or Delta log files. An engine does so with
    /// `write.metadata.delete-after-commit.enabled`, or a `delta.logRetentionDuration` of zero.
    pub deletes_old_versions: bool,
}

/// A new version of the source that is ready to be committed.
struct PreparedCommit {
    /// The number of versions that the table had. The commit conflicts if that has changed.
    base_version_count: usize,
    metadata_file: String,
    content: Bytes,
}

/// The contents of a new snapshot.
struct SnapshotContents {
    /// The parent's manifests that the snapshot reuses.
    kept_manifests: Vec<Manifest>,
    /// The entries of the snapshot's one new manifest.
    new_entries: Vec<ManifestEntry>,
}

impl Writer {
    pub fn new(world: &SharedWorld, deletes_old_versions: bool) -> Self {
        Self {
            world: world.clone(),
            clock: world.with(|world| world.clock.with_random_skew(&mut world.rng)),
            deletes_old_versions,
        }
    }

    pub fn create_table(&self) {
        self.world.with(|world| {
            if world.is_delta() {
                return self.create_delta_table(world);
            }
            let previous_versions_max = match world.focus {
                Some(Focus::ShortHistory) => 1,
                _ => world.choose(&[1, 3, 100]).unwrap(),
            };
            let metadata = metadata::new_table(previous_versions_max, self.clock.millis());
            self.commit_at_once(world, metadata);
        });
    }

    /// Writes and commits the source's next version in one step, so that it cannot conflict.
    pub fn commit_at_once(&self, world: &mut World, metadata: Value) {
        let now_ms = self.clock.millis();
        let (file, content) = world.prepare_metadata_file(Side::Source, metadata, now_ms);
        world.put(&file, content, Actor::Writer);
        // In a filesystem catalog, writing the file has already committed it.
        if world.table(Side::Source).protocol != Protocol::NextVersion {
            world.commit(Side::Source, &file, Actor::Writer);
        }
    }

    /// Makes one write. Time passes between its steps, so other processes can act in between.
    pub async fn write(&self, kind: WriteKind) {
        if self.world.is_delta() {
            return self.write_delta(kind).await;
        }
        let new_file = self.world.with(|world| match kind {
            WriteKind::Append
            | WriteKind::OverdueAppend
            | WriteKind::CrashedAppend
            | WriteKind::Stage
            | WriteKind::StreamingAppend
            | WriteKind::Compact => Some(write_data_file(world, kind.file_name_marker())),
            WriteKind::Import => Some(write_file_to_import(world)),
            _ => None,
        });
        let minutes_until_commit = if kind == WriteKind::OverdueAppend {
            1500..2400
        } else {
            0..40
        };
        self.world.sleep_minutes(minutes_until_commit).await;

        for _ in 0..MAX_COMMIT_ATTEMPTS {
            let prepared = self
                .world
                .with(|world| self.prepare_commit(world, kind, new_file.clone()));
            let Some(prepared) = prepared else {
                return;
            };
            self.world.sleep_minutes(0..3).await;
            if kind == WriteKind::CrashedAppend {
                return;
            }
            // Nothing else can run between this check and the commit, as there is no `await`.
            let version_count = self
                .world
                .with(|world| world.table(Side::Source).version_files.len());
            if version_count != prepared.base_version_count {
                continue;
            }
            self.world.with(|world| {
                if world.table(Side::Source).protocol == Protocol::NextVersion {
                    world.put(&prepared.metadata_file, prepared.content, Actor::Writer);
                } else {
                    world.commit(Side::Source, &prepared.metadata_file, Actor::Writer);
                }
                world.count(&format!("write: {kind:?}"));
            });
            return self.finish_commit(version_count + 1).await;
        }
    }

    /// Does what an engine does after it has committed `version`, which counts from 1. It deletes
    /// the metadata files that have dropped out of the log, and updates the version hint.
    pub async fn finish_commit(&self, version: usize) {
        self.world.sleep_minutes(0..5).await;
        self.world.with(|world| {
            if self.deletes_old_versions {
                let table = world.table(Side::Source);
                let index = version - 1;
                let log_length = array_field(&table.metadata_history[index], "metadata-log").len();
                let old_files = table.version_files[..index - log_length].to_vec();
                for file in &old_files {
                    world.delete(file);
                }
            }
            if world.table(Side::Source).protocol == Protocol::NextVersion
                && !world.should_inject_fault("the version hint is not updated", 0.1)
            {
                let location = Side::Source.table_location();
                let hint_file = format!("{location}/metadata/version-hint.text");
                world.put(&hint_file, version.to_string().into(), Actor::Writer);
            }
        });
    }

    /// Writes the files for one commit attempt. Returns `None` if the table has no snapshot or
    /// file that this kind of write could apply to.
    fn prepare_commit(
        &self,
        world: &mut World,
        kind: WriteKind,
        new_file: Option<DataFile>,
    ) -> Option<PreparedCommit> {
        let mut metadata = world.table(Side::Source).metadata.clone();
        for update in self.plan_updates(world, &metadata, kind, new_file)? {
            metadata::apply_update(&mut metadata, &update).unwrap();
        }
        let (metadata_file, content) =
            world.prepare_metadata_file(Side::Source, metadata, self.clock.millis());
        // In a filesystem catalog, writing the metadata file is the commit, so it happens later.
        if world.table(Side::Source).protocol != Protocol::NextVersion {
            world.put(&metadata_file, content.clone(), Actor::Writer);
        }
        Some(PreparedCommit {
            base_version_count: world.table(Side::Source).version_files.len(),
            metadata_file,
            content,
        })
    }

    /// Expresses a write as REST updates to the metadata `base`.
    fn plan_updates(
        &self,
        world: &mut World,
        base: &Value,
        kind: WriteKind,
        new_file: Option<DataFile>,
    ) -> Option<Vec<Value>> {
        let random_snapshot = world.choose(array_field(base, "snapshots"));
        let random_snapshot = random_snapshot.as_ref();
        let random_id = random_snapshot.map(|snapshot| &snapshot["snapshot-id"]);
        let update = match kind {
            WriteKind::Tag => set_ref_update(TAG, "tag", random_id?),
            WriteKind::Branch => set_ref_update(SIDE_BRANCH, "branch", random_id?),
            WriteKind::RollBack => set_ref_update("main", "branch", random_id?),
            WriteKind::DropRef => {
                let name = world.choose(&[TAG, SIDE_BRANCH]);
                json!({"action": "remove-snapshot-ref", "ref-name": name})
            }
            WriteKind::Analyze => write_statistics(world, random_id?),
            _ => return self.plan_new_snapshot(world, base, kind, random_snapshot, new_file),
        };
        Some(vec![update])
    }

    /// Returns the updates for a kind of write that adds a snapshot.
    fn plan_new_snapshot(
        &self,
        world: &mut World,
        base: &Value,
        kind: WriteKind,
        random_snapshot: Option<&Value>,
        new_file: Option<DataFile>,
    ) -> Option<Vec<Value>> {
        // The append in the recovery phase always goes to `main`.
        let uses_side_branch = base["refs"][SIDE_BRANCH].is_object()
            && world.fault_rate > 0.0
            && world.random_bool(0.3);
        let branch = if uses_side_branch {
            SIDE_BRANCH
        } else {
            "main"
        };
        let parent = metadata::branch_head(base, branch);
        let contents = plan_snapshot_contents(world, kind, parent, random_snapshot, new_file)?;
        let mut snapshot = self.write_snapshot(world, base, parent, contents);
        if kind == WriteKind::StreamingAppend {
            snapshot["summary"] = json!({"operation": "append", STREAMING_QUERY_ID: "orders"});
        } else if kind == WriteKind::Stage && world.random_bool(0.5) {
            let id = snapshot["snapshot-id"].to_string();
            snapshot["summary"] = json!({"operation": "append", WAP_ID: id});
        }
        let mut updates = vec![json!({"action": "add-snapshot", "snapshot": snapshot})];
        if kind != WriteKind::Stage {
            updates.push(set_ref_update(branch, "branch", &snapshot["snapshot-id"]));
        }
        Some(updates)
    }

    /// Writes a manifest and a manifest list, and returns the snapshot that references them.
    fn write_snapshot(
        &self,
        world: &mut World,
        base: &Value,
        parent: Option<&Value>,
        contents: SnapshotContents,
    ) -> Value {
        let entries = contents.new_entries;
        let count_with_status = |status| {
            let matching = entries.iter().filter(|entry| entry.status == status);
            matching.count() as i32
        };
        let manifest = avro::write(&avro::MANIFEST_SCHEMA, &entries);
        let manifest_path = random_location(world, "metadata", "-m0.avro");
        world.put(&manifest_path, manifest.clone(), Actor::Writer);
        let mut manifests = contents.kept_manifests;
        manifests.push(Manifest {
            manifest_path,
            manifest_length: manifest.len() as i64,
            added_files_count: count_with_status(STATUS_ADDED),
            existing_files_count: count_with_status(STATUS_EXISTING),
        });

        let snapshot_id = world.rng.random_range(1..i64::MAX);
        let manifest_list = avro::write(&avro::MANIFEST_LIST_SCHEMA, &manifests);
        let manifest_list_path = random_location(world, "metadata", "-snap.avro");
        world.put(&manifest_list_path, manifest_list, Actor::Writer);
        json!({
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent.map(|parent| &parent["snapshot-id"]),
            "sequence-number": base["last-sequence-number"].as_i64().unwrap() + 1,
            "timestamp-ms": self.clock.millis(),
            "manifest-list": manifest_list_path,
        })
    }
}

pub fn set_ref_update(name: &str, ref_type: &str, snapshot_id: &Value) -> Value {
    json!({
        "action": "set-snapshot-ref",
        "ref-name": name,
        "type": ref_type,
        "snapshot-id": snapshot_id,
    })
}

/// Decides which files a new snapshot adds, keeps and deletes. Returns `None` if there is no file
/// that this kind of write could apply to.
fn plan_snapshot_contents(
    world: &mut World,
    kind: WriteKind,
    parent: Option<&Value>,
    random_snapshot: Option<&Value>,
    new_file: Option<DataFile>,
) -> Option<SnapshotContents> {
    let mut kept_manifests = read_manifest_list(world, parent);
    let mut live_files = read_live_files(world, &kept_manifests);
    let mut new_entries = Vec::new();
    match kind {
        WriteKind::Compact => {
            kept_manifests.clear();
            new_entries.extend(entries_with_status(STATUS_DELETED, live_files));
            new_entries.extend(entries_with_status(STATUS_ADDED, new_file));
        }
        WriteKind::DeleteFile => {
            let deleted_file = live_files.pop()?;
            kept_manifests.clear();
            new_entries.extend(entries_with_status(STATUS_EXISTING, live_files));
            new_entries.extend(entries_with_status(STATUS_DELETED, [deleted_file]));
        }
        WriteKind::DeleteRows => {
            live_files.retain(|file| file.content == CONTENT_DATA);
            let data_file = world.choose(&live_files)?;
            let delete_file = write_position_delete_file(world, &data_file);
            new_entries.extend(entries_with_status(STATUS_ADDED, [delete_file]));
        }
        WriteKind::ReAddFile => {
            let mut old_files = read_live_files(world, &read_manifest_list(world, random_snapshot));
            old_files.retain(|old| {
                live_files
                    .iter()
                    .all(|live| live.file_path != old.file_path)
            });
            let old_file = world.choose(&old_files)?;
            new_entries.extend(entries_with_status(STATUS_ADDED, [old_file]));
        }
        _ => new_entries.extend(entries_with_status(STATUS_ADDED, new_file)),
    }
    Some(SnapshotContents {
        kept_manifests,
        new_entries,
    })
}

fn entries_with_status(
    status: i32,
    files: impl IntoIterator<Item = DataFile>,
) -> impl Iterator<Item = ManifestEntry> {
    files
        .into_iter()
        .map(move |data_file| ManifestEntry { status, data_file })
}

/// Returns a location with a random file name in one of the source's folders.
pub fn random_location(world: &mut World, folder: &str, suffix: &str) -> String {
    let table_location = Side::Source.table_location();
    let name: u32 = world.rng.random();
    format!("{table_location}/{folder}/{name:08x}{suffix}")
}

fn write_data_file(world: &mut World, name_marker: &str) -> DataFile {
    let file = random_location(world, "data", &format!("{name_marker}.parquet"));
    let content = data_file_content(&file);
    world.put(&file, content.clone(), Actor::Writer);
    DataFile::parquet(file, content.len())
}

fn write_file_to_import(world: &mut World) -> DataFile {
    let name: u32 = world.rng.random();
    let file = format!("{}/{IMPORTS}/{name:08x}.parquet", Side::Source.bucket());
    let content = data_file_content(&file);
    world.put_foreign_file(&file, content.clone());
    DataFile::parquet(file, content.len())
}

/// Writes a file that deletes the first row of `data_file`.
fn write_position_delete_file(world: &mut World, data_file: &DataFile) -> DataFile {
    let row = PositionDelete {
        file_path: data_file.file_path.clone(),
        pos: 0,
    };
    let content = avro::write(&avro::POSITION_DELETE_SCHEMA, &[row]);
    let file_path = random_location(world, "data", "-deletes.avro");
    world.put(&file_path, content.clone(), Actor::Writer);
    DataFile {
        content: CONTENT_POSITION_DELETES,
        file_path,
        file_format: "AVRO".to_owned(),
        file_size_in_bytes: content.len() as i64,
    }
}

/// Writes a statistics file, and returns the update that attaches it to a snapshot.
fn write_statistics(world: &mut World, snapshot_id: &Value) -> Value {
    let file = random_location(world, "metadata", ".stats");
    let content = data_file_content(&file);
    world.put(&file, content.clone(), Actor::Writer);
    json!({
        "action": "set-statistics",
        "snapshot-id": snapshot_id,
        "statistics": {
            "snapshot-id": snapshot_id,
            "statistics-path": file,
            "file-size-in-bytes": content.len(),
        },
    })
}

fn read_manifest_list(world: &World, snapshot: Option<&Value>) -> Vec<Manifest> {
    let content = snapshot.and_then(|snapshot| world.content(snapshot["manifest-list"].as_str()?));
    match content {
        Some(content) => avro::read(&content).unwrap(),
        None => Vec::new(),
    }
}

fn read_live_files(world: &World, manifests: &[Manifest]) -> Vec<DataFile> {
    manifests
        .iter()
        .filter_map(|manifest| world.content(&manifest.manifest_path))
        .flat_map(|content| avro::read::<ManifestEntry>(&content).unwrap())
        .filter(|entry| entry.status != STATUS_DELETED)
        .map(|entry| entry.data_file)
        .collect()
}

/// Returns the locations of the data files in an Iceberg table's current snapshot.
pub fn current_data_files(world: &World, side: Side) -> Vec<String> {
    let snapshot = metadata::branch_head(&world.table(side).metadata, "main");
    read_live_files(world, &read_manifest_list(world, snapshot))
        .into_iter()
        .filter(|file| file.content == CONTENT_DATA)
        .map(|file| file.file_path)
        .collect()
}
