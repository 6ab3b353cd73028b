//! An engine that writes to a Delta table. It keeps to the protocol, row tracking included, and cleans the log.

use rand::RngExt;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{HOUR_MS, PROMISED_MS, RETENTION_MS, State, files_of, log_entry, log_file};
use crate::simulation::oracle::{OVERDUE, name};
use crate::simulation::world::{Actor, Side, World};
use crate::simulation::writer::{Write, Writer};

pub const USUAL: &[Write] = {
    use Write::*;
    &[
        Append, Append, Append, Append, Abandon, DeleteFile, DeleteRows, DeleteRows, Compact,
        Revive, Checkpoint,
    ]
};

/// Returns the size of the file, which holds its own name.
fn create(world: &mut World, file: &str) -> usize {
    world.put(
        &format!("{}/{file}", Side::Source.root()),
        name(file).to_owned().into(),
        Actor::Writer,
    );
    name(file).len()
}

pub(super) fn data_file(world: &mut World, folder: &str, mark: &str) -> Value {
    let file = format!("{folder}/{:08x}{mark}.parquet", world.dice.random::<u32>());
    let (size, mut path) = (
        create(world, &file),
        file.replace('%', "%25").replace(' ', "%20"),
    );
    if world.chance(0.05) {
        path = format!("{}/{path}", Side::Source.root());
    }
    let stats = json!({"numRecords": world.dice.random_range(1..9)}).to_string();
    json!({"path": path, "size": size, "stats": stats, "partitionValues": {}, "modificationTime": 0, "dataChange": true})
}

fn z85(id: Uuid) -> String {
    const DIGITS: &[u8] =
        b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#";
    let words = id
        .as_bytes()
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_be_bytes(*word));
    words
        .flat_map(|word| {
            (0..5)
                .rev()
                .map(move |place| DIGITS[(word / 85_u32.pow(place) % 85) as usize] as char)
        })
        .collect()
}

fn with_new_vector(world: &mut World, mut add: Value) -> Value {
    let id = Uuid::from_u128(world.dice.random());
    let file = format!("ab/deletion_vector_{id}.bin");
    create(world, &file);
    let (kind, text) = if world.chance(0.1) {
        ("p", format!("{}/{file}", Side::Source.root()))
    } else {
        ("u", format!("ab{}", z85(id)))
    };
    add["deletionVector"] = json!({"storageType": kind, "pathOrInlineDv": text, "offset": 1, "sizeInBytes": 1, "cardinality": 1});
    add["tags"] = json!({"vector": file});
    add
}

fn mark_action(mark: i64) -> Value {
    let configuration = json!({"rowIdHighWaterMark": mark}).to_string();
    json!({"domainMetadata": {"domain": "delta.rowTracking", "configuration": configuration, "removed": false}})
}

pub fn put_lines(world: &mut World, file: &str, actions: impl IntoIterator<Item = Value>) {
    world.put(
        file,
        actions
            .into_iter()
            .map(|action| format!("{action}\n"))
            .collect::<String>()
            .into(),
        Actor::Writer,
    );
}

pub(super) fn commit(world: &mut World, state: &State, mut actions: Vec<Value>) {
    let (version, mut mark) = (world.table(Side::Source).versions.len(), state.mark);
    for add in actions
        .iter_mut()
        .filter_map(|action| action.get_mut("add"))
    {
        if state.is_supported() && add["baseRowId"].is_null() {
            let rows = serde_json::from_str::<Value>(add["stats"].as_str().unwrap()).unwrap()["numRecords"].as_i64();
            (add["baseRowId"], add["defaultRowCommitVersion"]) =
                ((mark.unwrap_or(-1) + 1).into(), version.into());
            mark = Some(mark.unwrap_or(-1) + rows.unwrap());
        }
    }
    actions.extend(mark.filter(|_| mark != state.mark).map(mark_action));
    put_lines(world, &log_file(Side::Source, version, "json"), actions);
}

/// The actions that create a table. Writers put deletion vectors into folders only with `randomizeFilePrefixes`.
pub fn first_actions(id: &str, partition_columns: &[&str]) -> Vec<Value> {
    let features = ["deletionVectors", "v2Checkpoint"];
    let protocol = json!({"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features});
    let configuration = json!({
        "delta.deletedFileRetentionDuration": format!("interval {} hours", RETENTION_MS / HOUR_MS),
        "delta.randomizeFilePrefixes": "true",
    });
    let metadata = json!({"id": id, "schemaString": "{}", "partitionColumns": partition_columns, "configuration": configuration});
    vec![json!({"protocol": protocol}), json!({"metaData": metadata})]
}

impl Writer {
    pub fn create_delta_table(&self, world: &mut World) {
        commit(world, &State::default(), first_actions("5e1f", &["_k"]));
        for _ in 0..6 {
            let add = json!({"add": data_file(world, "_k=1", "")});
            commit(
                world,
                &world.delta.as_ref().unwrap().states.last().unwrap().clone(),
                vec![add],
            );
        }
    }

    pub async fn write_delta(&self, write: Write) {
        let mark = if write == Write::OverdueAppend {
            OVERDUE
        } else {
            ""
        };
        let has_data = matches!(
            write,
            Write::Append | Write::OverdueAppend | Write::Abandon | Write::Compact
        );
        let data = has_data.then(|| self.world.with(|world| data_file(world, "_k=a b%3A", mark)));
        self.world
            .wait(if write == Write::OverdueAppend {
                1900..2400
            } else {
                0..40
            })
            .await;
        self.world.with(|world| {
            let state = world.delta.as_ref().unwrap().states.last().unwrap().clone();
            if write == Write::Checkpoint {
                self.checkpoint(world, &state);
            } else if let Some(actions) = self.actions(world, &state, write, data) {
                commit(world, &state, actions);
                world.count(&format!("write: {write:?}"));
            }
        });
    }

    fn actions(
        &self,
        world: &mut World,
        state: &State,
        write: Write,
        data: Option<Value>,
    ) -> Option<Vec<Value>> {
        let remove = |add: &Value| {
            let mut remove = json!({"remove": add});
            remove["remove"]["deletionTimestamp"] = self.clock.millis().into();
            remove
        };
        let live: Vec<Value> = state.live.values().cloned().collect();
        Some(match write {
            Write::Abandon => return None,
            Write::DeleteFile => vec![remove(&world.pick(&live)?)],
            Write::DeleteRows => {
                let old = world.pick(&live)?;
                let changes = data_file(world, "_change_data", "");
                vec![
                    remove(&old),
                    json!({"add": with_new_vector(world, old)}),
                    json!({"cdc": changes}),
                ]
            }
            Write::Compact => live
                .iter()
                .take(3)
                .map(remove)
                .chain([json!({"add": data})])
                .collect(),
            Write::Revive => {
                let mut old = world.pick(&state.tombstones)?;
                let is_kept = files_of(&old)
                    .all(|file| state.released[&file] + PROMISED_MS > world.clock.millis());
                old.as_object_mut().unwrap().remove("deletionTimestamp");
                (is_kept && !state.live.contains_key(old["path"].as_str()?))
                    .then(|| vec![json!({"add": old})])?
            }
            _ => vec![json!({"add": data})],
        })
    }

    pub(super) fn checkpoint(&self, world: &mut World, state: &State) {
        let version = world.table(Side::Source).versions.len() - 1;
        let is_unexpired = |remove: &&Value| {
            remove["deletionTimestamp"].as_i64() > Some(self.clock.millis() - RETENTION_MS)
        };
        let actions = [
            json!({"protocol": state.protocol}),
            json!({"metaData": state.metadata}),
        ]
        .into_iter();
        let actions = actions
            .chain(state.mark.map(mark_action))
            .chain(state.live.values().map(|add| json!({"add": add})))
            .chain(
                state
                    .tombstones
                    .iter()
                    .filter(is_unexpired)
                    .map(|remove| json!({"remove": remove})),
            );
        put_lines(
            world,
            &log_file(
                Side::Source,
                version,
                &format!("checkpoint.{}.json", Uuid::nil()),
            ),
            actions,
        );
        if self.deletes_old_versions {
            let log = world.files_under(&format!("{}/_delta_log", Side::Source.root()));
            let old: Vec<String> = log
                .filter(|file| log_entry(file).is_some_and(|(old, _)| old < version))
                .cloned()
                .collect();
            old.iter().for_each(|file| world.delete(file));
        }
    }
}
