//! The promises about files, checked after every step that could break one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::avro::{self, DELETED, Entry, Manifest, POSITION_DELETES, PositionDelete};
use super::retention::Expiry;
use super::world::{Side, World};
use crate::catalog::request::Protocol;

/// Marks the name of a file whose writer took longer than `olderThan`. Such a file may be in the trash instead.
pub const OVERDUE: &str = "overdue";

/// The folder, outside any table, from which the source imports files.
pub const IMPORTS: &str = "_imports";

#[derive(Clone, Copy, Debug)]
enum Kind {
    Metadata,
    List,
    Manifest,
    Deletes,
    Data,
}

/// A path, what it is, and its recorded size.
type Reference = (String, Kind, Option<i64>);

#[derive(Default)]
pub struct Oracle {
    /// What each side's current version reaches.
    reach: [BTreeSet<String>; 2],
    decoded: HashMap<String, (Bytes, Arc<Vec<Reference>>)>,
    /// No expiry in this world has a shorter `olderThan`.
    pub shortest_retention: Duration,
    /// Whether a second registration or a restore may have left metadata files that no scan can prove to be abandoned.
    pub has_other_history: bool,
    /// By the name of the run.
    pub expiries: BTreeMap<String, Expiry>,
}

pub fn name(file: &str) -> &str {
    file.rsplit('/').next().unwrap()
}

pub fn items<'a>(metadata: &'a Value, list: &str) -> &'a [Value] {
    metadata[list].as_array().map_or(&[], Vec::as_slice)
}

/// Whether the file is in the table's directory, or is one that it has imported.
fn is_of_table(side: Side, file: &str) -> bool {
    side.holds(file) || file.starts_with(&format!("{}/{IMPORTS}/", side.bucket()))
}

fn references(kind: Kind, content: &[u8], side: Side) -> Result<Vec<Reference>, String> {
    let unreadable = |error: apache_avro::Error| error.to_string();
    Ok(match kind {
        Kind::List => (avro::read::<Manifest>(content)
            .map_err(unreadable)?
            .into_iter())
        .map(|manifest| {
            (
                manifest.manifest_path,
                Kind::Manifest,
                Some(manifest.manifest_length),
            )
        })
        .collect(),
        Kind::Manifest => (avro::read::<Entry>(content)
            .map_err(unreadable)?
            .into_iter())
        .filter(|entry| entry.status != DELETED)
        .map(
            |Entry {
                 data_file: file, ..
             }| {
                let kind = if file.content == POSITION_DELETES {
                    Kind::Deletes
                } else {
                    Kind::Data
                };
                (file.file_path, kind, Some(file.file_size_in_bytes))
            },
        )
        .collect(),
        Kind::Deletes => {
            let rows = avro::read::<PositionDelete>(content).map_err(unreadable)?;
            if rows.is_empty() || rows.iter().any(|row| !is_of_table(side, &row.file_path)) {
                return Err("it deletes no row of this table".to_owned());
            }
            Vec::new()
        }
        Kind::Metadata | Kind::Data => Vec::new(),
    })
}

impl World {
    /// A data file holds its own name.
    pub fn copy_in_trash(&self, file: &str) -> Option<&String> {
        let trash = format!("{}/_lakewarden/trash", Side::Source.root());
        self.files_under(&trash)
            .find(|copy| self.objects[*copy].content == name(file))
    }

    pub fn is_in_trash(&self, file: &str) -> bool {
        self.copy_in_trash(file).is_some()
    }

    /// Reads a table in the bucket of `side` as an engine would. `metadata` is the content of the file `current`.
    pub fn walk(
        &mut self,
        table: &str,
        side: Side,
        current: Option<String>,
        metadata: &Value,
    ) -> Result<BTreeSet<String>, String> {
        let mut pending: Vec<Reference> =
            Vec::from_iter(current.map(|file| (file, Kind::Metadata, None)));
        for (list, field, kind) in [
            ("snapshots", "manifest-list", Kind::List),
            ("statistics", "statistics-path", Kind::Data),
            ("metadata-log", "metadata-file", Kind::Metadata),
        ] {
            pending.extend(
                items(metadata, list)
                    .iter()
                    .map(|item| (item[field].as_str().unwrap().into(), kind, None)),
            );
        }
        let mut reach = BTreeSet::new();
        while let Some((file, kind, size)) = pending.pop() {
            if !reach.insert(file.clone()) {
                continue;
            }
            let broken =
                |problem: &str| format!("{table} reaches the {kind:?} file {file}, but {problem}");
            let content = match self
                .content(&file)
                .filter(|_| file.starts_with(side.bucket()))
            {
                Some(content) => content,
                None if side == Side::Source
                    && file.contains(OVERDUE)
                    && self.is_in_trash(&file) =>
                {
                    continue;
                }
                None => return Err(broken("it is not there")),
            };
            if size.is_some_and(|size| size != content.len() as i64)
                || (matches!(kind, Kind::Data) && content != name(&file))
            {
                return Err(broken("its content is wrong"));
            }
            if self
                .oracle
                .decoded
                .get(&file)
                .is_none_or(|(known, _)| *known != content)
            {
                let found = references(kind, &content, side).map_err(|problem| broken(&problem))?;
                self.oracle
                    .decoded
                    .insert(file.clone(), (content, Arc::new(found)));
            }
            pending.extend(self.oracle.decoded[&file].1.iter().cloned());
        }
        Ok(reach)
    }

    pub fn check_commit(&mut self, side: Side) {
        let current = self.current(side).map(str::to_owned);
        let metadata = self.table(side).metadata.clone();
        let reach = self.walk(&format!("the {side:?}"), side, current, &metadata);
        let walked = reach.and_then(|reach| {
            if let Some(file) = reach.iter().find(|file| !is_of_table(side, file)) {
                return Err(format!("the {side:?} reaches {file}, which is outside it"));
            }
            self.oracle.reach[side as usize] = reach;
            Ok(())
        });
        self.require(walked);
    }

    pub fn check_change_of(&mut self, file: &str) {
        self.count("steps checked");
        self.require(self.check_neighbours_after_change_of(file));
        let may_stand_in = file.contains("/trash/") && !self.objects.contains_key(file);
        for side in Side::BOTH {
            if self.delta.is_some() {
                let may_matter =
                    side.holds(file) && (may_stand_in || !file.contains("/_lakewarden/"));
                self.require(if may_matter {
                    self.check_delta_change_of(side, file)
                } else {
                    Ok(())
                });
            } else if self.oracle.reach[side as usize].contains(file)
                || (may_stand_in && side == Side::Source)
            {
                self.check_commit(side);
            }
        }
    }

    /// No ref has an age here, so an expiry moves none. REST has no way to assert that there is no new one.
    pub fn check_refs_survive(&self, before: &Value) -> Result<(), String> {
        let table = self.table(Side::Source);
        let is_guarded = |name: &str| table.protocol != Protocol::Update || name == "main";
        let mut refs = before["refs"].as_object().into_iter().flatten();
        match refs.find(|(name, head)| is_guarded(name) && table.metadata["refs"][name] != **head) {
            Some((name, _)) => Err(format!("an expiry lost or moved the ref {name}")),
            None => Ok(()),
        }
    }

    /// Whether this record of a replica names a file that is only there for a neighbour, and is to be pruned later.
    fn lists_a_shared_file(&self, record: &str) -> bool {
        let is_shared = |file: &str| {
            self.neighbours.accounts_for(file, self.clock.millis())
                && !self.oracle.reach[Side::Replica as usize].contains(file)
        };
        String::from_utf8_lossy(&self.objects[record].content)
            .split('"')
            .any(is_shared)
    }

    /// For when the faults have stopped, and the maintainers have had days to themselves.
    pub fn check_nothing_is_left(&self) -> Result<(), String> {
        if let Some((neighbour, file)) = self.lacked_by_neighbours().first() {
            return Err(format!(
                "{file} was never restored for the neighbour {neighbour}"
            ));
        }
        for side in Side::BOTH {
            let reach = if self.delta.is_some() {
                self.delta_reach(side)
            } else {
                self.oracle.reach[side as usize].clone()
            };
            if let Some(file) = reach.iter().find(|file| !self.objects.contains_key(*file)) {
                return Err(format!("{file} was never restored"));
            }
            let is_kept_for_good = |file: &str| match file.split_once("/_lakewarden/") {
                Some((_, own)) if own.starts_with("replica/") && self.lists_a_shared_file(file) => {
                    true
                }
                Some((_, own)) => ![
                    "trash/",
                    "unsettled/",
                    "replica/retired/",
                    "replica/announced/",
                ]
                .iter()
                .any(|work| own.starts_with(work)),
                None => {
                    // Pruning leaves the copies of imported files, because they are outside the replica.
                    let is_imported = is_of_table(side, file) && !side.holds(file);
                    reach.contains(file)
                        || name(file) == "version-hint.text"
                        || is_imported
                        || self.neighbours.accounts_for(file, self.clock.millis())
                }
            };
            if let Some(file) = self
                .files_under(side.bucket())
                .find(|file| !is_kept_for_good(file))
            {
                return Err(format!("the garbage {file} never went"));
            }
        }
        if self.delta.is_some() {
            return self.check_delta_has_caught_up();
        }
        self.check_all_has_expired()?;
        let shown = Side::BOTH.map(|side| {
            let metadata = &self.table(side).metadata;
            let lists = items(metadata, "snapshots")
                .iter()
                .map(|item| name(item["manifest-list"].as_str().unwrap()));
            let refs = metadata["refs"].as_object().into_iter().flatten();
            (
                BTreeSet::from_iter(lists),
                BTreeMap::from_iter(refs.map(|(name, head)| (name, &head["snapshot-id"]))),
            )
        });
        if shown[0] == shown[1] {
            Ok(())
        } else {
            Err(format!("the replica differs from its source: {shown:?}"))
        }
    }
}
