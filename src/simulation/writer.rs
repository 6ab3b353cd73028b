//! An engine that writes to the source. It keeps to Iceberg's rules, and leaves its failed attempts behind.

use bytes::Bytes;
use rand::RngExt;
use serde_json::{Value, json};

use super::avro::{
    self, ADDED, DELETED, EXISTING, Entry, File, Manifest, POSITION_DELETES, PositionDelete,
};
use super::machine::Clock;
use super::metadata;
use super::oracle::{IMPORTS, OVERDUE, items, name};
use super::retention::{STAGED_MARKER, STREAM_MARKER};
use super::world::{Actor, Shared, Side, World};
use crate::catalog::request::Protocol;

const ATTEMPTS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    Append,
    /// Longer after writing its data than `olderThan` allows.
    OverdueAppend,
    /// It dies before it commits.
    Abandon,
    /// A snapshot that no ref names. Half of them wait to be published.
    Stage,
    /// An append by a stream, which marks its commits.
    Stream,
    /// Adds a file that lies outside the table, and that its owner still needs.
    Import,
    DeleteFile,
    DeleteRows,
    Compact,
    /// Adds an earlier snapshot's file again.
    Revive,
    Analyze,
    Tag,
    Branch,
    DropRef,
    RollBack,
    /// Of a Delta table.
    Checkpoint,
}

impl Write {
    pub const USUAL: &[Self] = {
        use Write::*;
        &[
            Append, Append, Abandon, Stage, DeleteFile, DeleteRows, Compact, Compact, Revive,
            Analyze, Tag, Branch, DropRef, DropRef, RollBack, RollBack, Import,
        ]
    };
}

pub struct Writer {
    pub world: Shared,
    pub clock: Clock,
    /// As with `write.metadata.delete-after-commit.enabled`, or a `delta.logRetentionDuration` of nothing.
    pub deletes_old_versions: bool,
}

/// Without content, a file holds its own name.
fn create(world: &mut World, folder: &str, suffix: &str, content: Option<Bytes>) -> (String, i64) {
    let file = format!(
        "{}/{folder}/{:08x}{suffix}",
        Side::Source.root(),
        world.dice.random::<u32>()
    );
    let content = content.unwrap_or_else(|| name(&file).to_owned().into());
    world.put(&file, content.clone(), Actor::Writer);
    (file, content.len() as i64)
}

fn data_file(world: &mut World, mark: &str) -> File {
    let (file_path, file_size_in_bytes) = create(world, "data", &format!("{mark}.parquet"), None);
    File {
        content: 0,
        file_path,
        file_format: "PARQUET".to_owned(),
        file_size_in_bytes,
    }
}

fn imported_file(world: &mut World) -> File {
    let file_path = format!(
        "{}/{IMPORTS}/{:08x}.parquet",
        Side::Source.bucket(),
        world.dice.random::<u32>()
    );
    let content = Bytes::from(name(&file_path).to_owned());
    world.put_foreign(&file_path, content.clone());
    File {
        content: 0,
        file_path,
        file_format: "PARQUET".to_owned(),
        file_size_in_bytes: content.len() as i64,
    }
}

fn delete_file(world: &mut World, of: &File) -> File {
    let rows = avro::write(
        &avro::DELETES,
        &[PositionDelete {
            file_path: of.file_path.clone(),
            pos: 0,
        }],
    );
    let (file_path, file_size_in_bytes) = create(world, "data", "-deletes.avro", Some(rows));
    File {
        content: POSITION_DELETES,
        file_path,
        file_format: "AVRO".to_owned(),
        file_size_in_bytes,
    }
}

fn manifests(world: &World, snapshot: Option<&Value>) -> Vec<Manifest> {
    let list = snapshot.and_then(|snapshot| world.content(snapshot["manifest-list"].as_str()?));
    list.map(|list| avro::read(&list).unwrap())
        .unwrap_or_default()
}

fn live_files(world: &World, manifests: &[Manifest]) -> Vec<File> {
    let contents = manifests
        .iter()
        .filter_map(|manifest| world.content(&manifest.manifest_path));
    let entries = contents.flat_map(|content| avro::read::<Entry>(&content).unwrap());
    entries
        .filter(|entry| entry.status != DELETED)
        .map(|entry| entry.data_file)
        .collect()
}

/// The data files of the snapshot that `main` names.
pub fn current_data_files(world: &World, side: Side) -> Vec<String> {
    let table = &world.table(side).metadata;
    let head = metadata::snapshot(table, &table["refs"]["main"]["snapshot-id"]);
    let files = live_files(world, &manifests(world, head)).into_iter();
    files
        .filter(|file| file.content == 0)
        .map(|file| file.file_path)
        .collect()
}

fn entries(status: i32, files: impl IntoIterator<Item = File>) -> impl Iterator<Item = Entry> {
    files
        .into_iter()
        .map(move |data_file| Entry { status, data_file })
}

impl Writer {
    pub fn create_table(&self) {
        self.world.with(|world| {
            if world.delta.is_some() {
                return self.create_delta_table(world);
            }
            let (log_length, now) = (world.pick(&[1, 3, 100]).unwrap(), self.clock.millis());
            let (file, content) =
                world.next_version(Side::Source, metadata::new_table(log_length, now), now);
            world.put(&file, content, Actor::Writer);
            if world.current(Side::Source).is_none() {
                world.commit(Side::Source, &file, Actor::Writer);
            }
        });
    }

    pub async fn write(&self, write: Write) {
        if self.world.is_delta() {
            return self.write_delta(write).await;
        }
        let mark = if write == Write::OverdueAppend {
            OVERDUE
        } else {
            ""
        };
        let data = self.world.with(|world| match write {
            Write::Append
            | Write::OverdueAppend
            | Write::Abandon
            | Write::Stage
            | Write::Stream
            | Write::Compact => Some(data_file(world, mark)),
            Write::Import => Some(imported_file(world)),
            _ => None,
        });
        self.world
            .wait(if write == Write::OverdueAppend {
                1500..2400
            } else {
                0..40
            })
            .await;
        for _ in 0..ATTEMPTS {
            let Some((base, file, content)) = self
                .world
                .with(|world| self.prepare(world, write, data.clone()))
            else {
                return;
            };
            self.world.wait(0..3).await;
            if write == Write::Abandon {
                return;
            }
            let commit = |world: &mut World| match world.table(Side::Source).protocol {
                _ if world.table(Side::Source).versions.len() != base => false,
                Protocol::NextVersion => (world.put(&file, content, Actor::Writer), true).1,
                _ => (world.commit(Side::Source, &file, Actor::Writer), true).1,
            };
            if self.world.with(commit) {
                self.world
                    .with(|world| world.count(&format!("write: {write:?}")));
                return self.tidy_up(base + 1).await;
            }
        }
    }

    async fn tidy_up(&self, version: usize) {
        self.world.wait(0..5).await;
        self.world.with(|world| {
            let table = world.table(Side::Source);
            let logged = items(&table.history[version - 1], "metadata-log").len();
            let unlogged = table.versions[..version - 1 - logged].to_vec();
            unlogged
                .iter()
                .filter(|_| self.deletes_old_versions)
                .for_each(|file| world.delete(file));
            if world.table(Side::Source).protocol == Protocol::NextVersion
                && !world.strikes("a hint is stale", 0.1)
            {
                let hint = format!("{}/metadata/version-hint.text", Side::Source.root());
                world.put(&hint, version.to_string().into(), Actor::Writer);
            }
        });
    }

    /// The number of versions so far, and the next one.
    fn prepare(
        &self,
        world: &mut World,
        write: Write,
        data: Option<File>,
    ) -> Option<(usize, String, Bytes)> {
        let mut next = world.table(Side::Source).metadata.clone();
        for update in self.updates(world, &next, write, data)? {
            metadata::apply(&update, &mut next).unwrap();
        }
        let (file, content) = world.next_version(Side::Source, next, self.clock.millis());
        if world.table(Side::Source).protocol != Protocol::NextVersion {
            world.put(&file, content.clone(), Actor::Writer);
        }
        Some((world.table(Side::Source).versions.len(), file, content))
    }

    fn updates(
        &self,
        world: &mut World,
        base: &Value,
        write: Write,
        data: Option<File>,
    ) -> Option<Vec<Value>> {
        let set_ref = |name: &str, kind: &str, id: &Value| json!({"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": id});
        let earlier = world.pick(items(base, "snapshots"));
        let id = earlier.as_ref().map(|snapshot| &snapshot["snapshot-id"]);
        Some(match write {
            Write::Tag => vec![set_ref("audit", "tag", id?)],
            Write::Branch => vec![set_ref("work", "branch", id?)],
            Write::RollBack => vec![set_ref("main", "branch", id?)],
            Write::DropRef => {
                vec![
                    json!({"action": "remove-snapshot-ref", "ref-name": world.pick(&["audit", "work"])}),
                ]
            }
            Write::Analyze => {
                let (id, (path, size)) = (id?, create(world, "metadata", ".stats", None));
                let file =
                    json!({"snapshot-id": id, "statistics-path": path, "file-size-in-bytes": size});
                vec![json!({"action": "set-statistics", "snapshot-id": id, "statistics": file})]
            }
            _ => {
                let branch = if base["refs"]["work"].is_object()
                    && world.mischief > 0.0
                    && world.chance(0.3)
                {
                    "work"
                } else {
                    "main"
                };
                let parent = metadata::snapshot(base, &base["refs"][branch]["snapshot-id"]);
                let change = change(world, write, parent, earlier.as_ref(), data)?;
                let mut snapshot = self.snapshot(world, base, parent, change);
                if write == Write::Stream {
                    snapshot["summary"] = json!({"operation": "append", STREAM_MARKER: "orders"});
                } else if write == Write::Stage && world.chance(0.5) {
                    let id = snapshot["snapshot-id"].to_string();
                    snapshot["summary"] = json!({"operation": "append", STAGED_MARKER: id});
                }
                let head = (write != Write::Stage)
                    .then(|| set_ref(branch, "branch", &snapshot["snapshot-id"]));
                [json!({"action": "add-snapshot", "snapshot": snapshot})]
                    .into_iter()
                    .chain(head)
                    .collect()
            }
        })
    }

    fn snapshot(
        &self,
        world: &mut World,
        base: &Value,
        parent: Option<&Value>,
        (mut list, entries): (Vec<Manifest>, Vec<Entry>),
    ) -> Value {
        let count = |status| {
            entries
                .iter()
                .filter(|entry| entry.status == status)
                .count() as i32
        };
        let (manifest_path, manifest_length) = create(
            world,
            "metadata",
            "-m0.avro",
            Some(avro::write(&avro::MANIFEST, &entries)),
        );
        let (added_files_count, existing_files_count) = (count(ADDED), count(EXISTING));
        list.push(Manifest {
            manifest_path,
            manifest_length,
            added_files_count,
            existing_files_count,
        });
        json!({
            "snapshot-id": world.dice.random_range(1..i64::MAX),
            "parent-snapshot-id": parent.map(|parent| &parent["snapshot-id"]),
            "sequence-number": base["last-sequence-number"].as_i64().unwrap() + 1,
            "timestamp-ms": self.clock.millis(),
            "manifest-list": create(world, "metadata", "-snap.avro", Some(avro::write(&avro::LIST, &list))).0,
        })
    }
}

/// The manifests that stay, and the entries of a new one.
fn change(
    world: &mut World,
    write: Write,
    parent: Option<&Value>,
    earlier: Option<&Value>,
    data: Option<File>,
) -> Option<(Vec<Manifest>, Vec<Entry>)> {
    let kept = manifests(world, parent);
    let mut live = live_files(world, &kept);
    Some(match write {
        Write::Compact => (
            Vec::new(),
            entries(DELETED, live).chain(entries(ADDED, data)).collect(),
        ),
        Write::DeleteFile => {
            let gone = live.pop()?;
            (
                Vec::new(),
                entries(EXISTING, live)
                    .chain(entries(DELETED, [gone]))
                    .collect(),
            )
        }
        Write::DeleteRows => {
            live.retain(|file| file.content == 0);
            let file = world.pick(&live)?;
            (kept, entries(ADDED, [delete_file(world, &file)]).collect())
        }
        Write::Revive => {
            let mut old = live_files(world, &manifests(world, earlier));
            old.retain(|file| live.iter().all(|other| other.file_path != file.file_path));
            (kept, entries(ADDED, [world.pick(&old)?]).collect())
        }
        _ => (kept, entries(ADDED, data).collect()),
    })
}
