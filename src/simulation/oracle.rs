//! The invariants for the files of the source and the replica.
//!
//! Every file that a table references must exist and have the right content. That is checked after
//! each step that could violate it. At the end of a seed, no garbage may remain either.
//!
//! The content of a simulated data file is its own file name. The oracle can therefore detect a
//! corrupt or misplaced copy, and can recognise a file in the trash, where it has another name.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use super::avro::{
    self, CONTENT_POSITION_DELETES, Manifest, ManifestEntry, PositionDelete, STATUS_DELETED,
};
use super::retention::Expiry;
use super::world::{CheckResult, Side, World};
use crate::catalog::request::Protocol;

/// This is part of the name of each file whose writer commits later than `olderThan` allows. An
/// orphan scan cannot know that such a file will be committed, so it may move it to the trash.
pub const OVERDUE: &str = "overdue";

/// The folder from which the source imports files. It is outside every table's directory.
pub const IMPORTS: &str = "_imports";

/// The folders of the state location that hold unfinished work, and so must end up empty.
const TEMPORARY_STATE_FOLDERS: [&str; 5] = [
    "trash/",
    "writes/",
    "unsettled/",
    "replica/retired/",
    "replica/announced/",
];

#[derive(Clone, Copy, Debug)]
enum FileKind {
    Metadata,
    ManifestList,
    Manifest,
    PositionDeletes,
    /// A data file or a statistics file. Its content is its own file name.
    Data,
}

/// A reference from one Iceberg file to another.
#[derive(Clone)]
struct Reference {
    file: String,
    kind: FileKind,
    /// The size that the referring file records, if it records one.
    size: Option<i64>,
}

/// The references in a file, which stay valid as long as the file has this content.
struct ParsedFile {
    content: Bytes,
    references: Vec<Reference>,
}

#[derive(Default)]
pub struct Oracle {
    /// The files that the current version of each Iceberg table references, indexed by [`Side`].
    referenced_files: [BTreeSet<String>; 2],
    /// A cache by location, so that a file is not parsed again for every check.
    parsed_files: HashMap<String, ParsedFile>,
    /// No expiry in this seed uses a shorter `olderThan`.
    pub shortest_retention: Duration,
    /// Whether the source's directory may hold metadata files that a scan cannot connect to the
    /// table's history. A second registration or a restore of old metadata files can leave those.
    pub has_disconnected_history: bool,
    /// The expiry task of each run that has one, by run id.
    pub expiries: BTreeMap<String, Expiry>,
}

pub fn file_name(file: &str) -> &str {
    file.rsplit('/').next().unwrap()
}

/// Returns the content that a simulated data file at this location must have.
pub fn data_file_content(file: &str) -> Bytes {
    file_name(file).to_owned().into()
}

/// Returns the elements of an array in a JSON object. A missing array counts as empty.
pub fn array_field<'a>(object: &'a Value, field: &str) -> &'a [Value] {
    object[field].as_array().map_or(&[], Vec::as_slice)
}

fn is_in_imports_folder(side: Side, file: &str) -> bool {
    file.starts_with(&format!("{}/{IMPORTS}/", side.bucket()))
}

/// Returns whether the file is in one of the two places where the table may have files.
fn is_allowed_location(side: Side, file: &str) -> bool {
    side.directory_contains(file) || is_in_imports_folder(side, file)
}

/// Returns the references to a metadata file itself and to the files that it names.
fn metadata_references(metadata_file: Option<String>, metadata: &Value) -> Vec<Reference> {
    let mut references = Vec::new();
    if let Some(file) = metadata_file {
        references.push(Reference {
            file,
            kind: FileKind::Metadata,
            size: None,
        });
    }
    for (array, field, kind) in [
        ("snapshots", "manifest-list", FileKind::ManifestList),
        ("statistics", "statistics-path", FileKind::Data),
        ("metadata-log", "metadata-file", FileKind::Metadata),
    ] {
        for item in array_field(metadata, array) {
            references.push(Reference {
                file: item[field].as_str().unwrap().to_owned(),
                kind,
                size: None,
            });
        }
    }
    references
}

/// Parses a file, and returns its references to the files that must also exist.
fn parse_references(kind: FileKind, content: &[u8], side: Side) -> Result<Vec<Reference>, String> {
    let describe = |error: apache_avro::Error| format!("it cannot be parsed: {error}");
    let mut references = Vec::new();
    match kind {
        FileKind::ManifestList => {
            for manifest in avro::read::<Manifest>(content).map_err(describe)? {
                references.push(Reference {
                    file: manifest.manifest_path,
                    kind: FileKind::Manifest,
                    size: Some(manifest.manifest_length),
                });
            }
        }
        FileKind::Manifest => {
            for entry in avro::read::<ManifestEntry>(content).map_err(describe)? {
                if entry.status == STATUS_DELETED {
                    continue;
                }
                let kind = if entry.data_file.content == CONTENT_POSITION_DELETES {
                    FileKind::PositionDeletes
                } else {
                    FileKind::Data
                };
                references.push(Reference {
                    file: entry.data_file.file_path,
                    kind,
                    size: Some(entry.data_file.file_size_in_bytes),
                });
            }
        }
        // The data files that a delete file names need not exist, but a copy must have rewritten
        // their paths.
        FileKind::PositionDeletes => {
            let rows = avro::read::<PositionDelete>(content).map_err(describe)?;
            let is_outside_table =
                |row: &PositionDelete| !is_allowed_location(side, &row.file_path);
            if rows.is_empty() || rows.iter().any(is_outside_table) {
                return Err("it is empty or names a data file outside the table".to_owned());
            }
        }
        FileKind::Metadata | FileKind::Data => {}
    }
    Ok(references)
}

/// The parts of an Iceberg table that are equal in the source and in an up-to-date replica.
#[derive(Debug, PartialEq)]
struct ReplicatedState<'a> {
    manifest_list_names: BTreeSet<&'a str>,
    snapshot_ids_by_ref: BTreeMap<&'a String, &'a Value>,
}

impl<'a> ReplicatedState<'a> {
    fn from_metadata(metadata: &'a Value) -> Self {
        let snapshots = array_field(metadata, "snapshots").iter();
        let refs = metadata["refs"].as_object().into_iter().flatten();
        Self {
            manifest_list_names: snapshots
                .map(|snapshot| file_name(snapshot["manifest-list"].as_str().unwrap()))
                .collect(),
            snapshot_ids_by_ref: refs
                .map(|(name, head)| (name, &head["snapshot-id"]))
                .collect(),
        }
    }
}

impl World {
    /// Returns the location of a data file's copy in the source's trash.
    pub fn find_in_trash(&self, file: &str) -> Option<&String> {
        let trash = format!("{}/_lakewarden/trash", Side::Source.table_location());
        self.files_under(&trash)
            .find(|copy| self.objects[*copy].content == file_name(file))
    }

    /// Returns whether an overdue writer wrote this file and it can be restored from the trash.
    /// That is the only case in which a referenced file may be missing.
    pub fn is_overdue_and_in_trash(&self, file: &str) -> bool {
        file.contains(OVERDUE) && self.find_in_trash(file).is_some()
    }

    /// Reads an Iceberg table as an engine would, and returns every file that it references.
    ///
    /// It fails if one of those files is missing, is corrupt, or is outside the bucket of `side`.
    /// `metadata` is the content of `metadata_file`, and `subject` names the table in violations.
    pub fn read_referenced_files(
        &mut self,
        subject: &str,
        side: Side,
        metadata_file: Option<String>,
        metadata: &Value,
    ) -> Result<BTreeSet<String>, String> {
        let mut pending = metadata_references(metadata_file, metadata);
        let mut referenced = BTreeSet::new();
        while let Some(Reference { file, kind, size }) = pending.pop() {
            if !referenced.insert(file.clone()) {
                continue;
            }
            let violation = |problem: &str| {
                format!("{subject} references the {kind:?} file {file}, but {problem}.")
            };
            let content = match self.content(&file) {
                Some(content) if file.starts_with(side.bucket()) => content,
                _ if side == Side::Source && self.is_overdue_and_in_trash(&file) => continue,
                _ => return Err(violation("it is missing from the table's bucket")),
            };
            let has_wrong_size = size.is_some_and(|size| size != content.len() as i64);
            let has_wrong_data = matches!(kind, FileKind::Data) && content != file_name(&file);
            if has_wrong_size || has_wrong_data {
                return Err(violation("its content is wrong"));
            }
            let cache = &mut self.oracle.parsed_files;
            let is_cached = cache
                .get(&file)
                .is_some_and(|parsed| parsed.content == content);
            if !is_cached {
                let references = parse_references(kind, &content, side)
                    .map_err(|problem| violation(&problem))?;
                let parsed = ParsedFile {
                    content,
                    references,
                };
                cache.insert(file.clone(), parsed);
            }
            pending.extend(cache[&file].references.iter().cloned());
        }
        Ok(referenced)
    }

    /// Checks all files that the table's current version references, and remembers them.
    pub fn check_iceberg_table(&mut self, side: Side) {
        let subject = format!("The {side:?}");
        let metadata_file = self.current_version_file(side).map(str::to_owned);
        let metadata = self.table(side).metadata.clone();
        let files = match self.read_referenced_files(&subject, side, metadata_file, &metadata) {
            Ok(files) => files,
            Err(violation) => return self.record_violation(violation),
        };
        match files.iter().find(|file| !is_allowed_location(side, file)) {
            Some(file) => self.record_violation(format!(
                "{subject} references {file}, which is outside the table."
            )),
            None => self.oracle.referenced_files[side as usize] = files,
        }
    }

    /// Checks every table that the creation, replacement or deletion of this file could damage.
    pub fn check_after_file_change(&mut self, file: &str) {
        self.count("file changes checked");
        if self.has_real_rows() && !self.is_delta() {
            return self.record_check(self.check_rows_after_file_change(file));
        }
        self.record_check(self.check_neighbours_after_file_change(file));
        // A file in the trash may have been the only copy of an overdue writer's file.
        let was_deleted_from_trash = file.contains("/trash/") && !self.exists(file);
        for side in Side::BOTH {
            if self.is_delta() {
                let is_state_file = file.contains("/_lakewarden/");
                if side.directory_contains(file) && (was_deleted_from_trash || !is_state_file) {
                    self.record_check(self.check_delta_table(side, file));
                }
            } else if self.oracle.referenced_files[side as usize].contains(file)
                || (was_deleted_from_trash && side == Side::Source)
            {
                self.check_iceberg_table(side);
            }
        }
    }

    /// Checks that an expiry has neither removed nor moved a ref. No simulated ref has a maximum
    /// age, so none may expire.
    ///
    /// With a REST catalog, only `main` is checked. A REST commit cannot assert that no ref has
    /// been created since it was planned, so it can remove a new ref along with its snapshot.
    pub fn check_refs_unchanged(&self, before: &Value) -> CheckResult {
        let table = self.table(Side::Source);
        for (name, head) in before["refs"].as_object().into_iter().flatten() {
            let is_checked = table.protocol != Protocol::Update || name == "main";
            if is_checked && table.metadata["refs"][name] != *head {
                return Err(format!("An expiry removed or moved the ref {name}."));
            }
        }
        Ok(())
    }

    /// Checks the state at the end of the recovery phase. No file may be missing, no garbage may
    /// remain, and the replica must equal the source.
    pub fn check_final_state(&self) -> CheckResult {
        if let Some(missing) = self.missing_neighbour_files().first() {
            return Err(format!(
                "The neighbour {} needs {}, but it was never restored.",
                missing.neighbour, missing.file
            ));
        }
        for side in Side::BOTH {
            let referenced = if self.is_delta() {
                self.delta_referenced_files(side)
            } else {
                self.oracle.referenced_files[side as usize].clone()
            };
            if let Some(file) = referenced.iter().find(|file| !self.exists(file)) {
                return Err(format!(
                    "The {side:?} references {file}, but it was never restored."
                ));
            }
            self.check_no_garbage(side, &referenced)?;
        }
        if self.is_delta() {
            return self.check_delta_final_state();
        }
        self.check_old_snapshots_expired()?;
        let source = ReplicatedState::from_metadata(&self.table(Side::Source).metadata);
        let replica = ReplicatedState::from_metadata(&self.table(Side::Replica).metadata);
        if source != replica {
            return Err(format!(
                "The replica has {replica:?}, but the source has {source:?}."
            ));
        }
        Ok(())
    }

    /// Checks that the bucket of `side` has no file that should be gone at the end of a seed.
    pub fn check_no_garbage(&self, side: Side, referenced: &BTreeSet<String>) -> CheckResult {
        for file in self.files_under(side.bucket()) {
            if !self.may_remain(side, file, referenced) {
                return Err(format!("{file} is garbage, but it was never deleted."));
            }
        }
        Ok(())
    }

    /// Returns whether a file in the bucket of `side` may still exist at the end of a seed.
    fn may_remain(&self, side: Side, file: &str, referenced: &BTreeSet<String>) -> bool {
        if let Some((_, state_path)) = file.split_once("/_lakewarden/") {
            let is_temporary = TEMPORARY_STATE_FOLDERS
                .iter()
                .any(|folder| state_path.starts_with(folder));
            return !is_temporary
                || (state_path.starts_with("replica/")
                    && self.lists_file_kept_for_neighbour(file));
        }
        referenced.contains(file)
            || file_name(file) == "version-hint.text"
            // Pruning keeps the copies of imported files, because they are outside the replica.
            || is_in_imports_folder(side, file)
            || self.neighbours.owns_or_needs(file, self.clock.millis())
    }

    /// Returns whether a replica record lists a file that is kept only for a neighbour. The record
    /// must then remain, so that a later copy can prune that file.
    fn lists_file_kept_for_neighbour(&self, record: &str) -> bool {
        let is_kept_for_neighbour = |file: &str| {
            self.neighbours.owns_or_needs(file, self.clock.millis())
                && !self.oracle.referenced_files[Side::Replica as usize].contains(file)
        };
        // Splitting at the quotes yields every JSON string, whatever the record's structure is.
        String::from_utf8_lossy(&self.objects[record].content)
            .split('"')
            .any(is_kept_for_neighbour)
    }
}
