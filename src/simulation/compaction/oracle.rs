//! The invariants for the rows of a table that is being compacted.
//!
//! Each snapshot is read in full when it is committed. It must have exactly the rows of the model,
//! which applies the writers' changes to a plain list and ignores the maintainers. From then on,
//! none of the snapshot's files may be deleted or changed until the snapshot has expired.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::manifests::{ROW_LINEAGE_VERSION, format_version};
use super::reader::{ParseCache, Scan, scan_snapshot};
use super::row_files::{Row, TrackedRow};
use crate::simulation::metadata::{added_snapshot, branch_head};
use crate::simulation::oracle::array_field;
use crate::simulation::world::{Actor, CheckResult, Side, World};

/// The fields of the table's metadata that a rewrite must leave as they are.
const UNCHANGED_FIELDS: [&str; 5] = [
    "format-version",
    "schemas",
    "current-schema-id",
    "partition-specs",
    "default-spec-id",
];

#[derive(Default)]
pub struct RowOracle {
    /// The rows that each snapshot must have, by snapshot id. A writer adds them before it commits.
    pub model: HashMap<i64, Vec<Row>>,
    /// The scans of the snapshots that have not expired, by snapshot id.
    scans: BTreeMap<i64, Arc<Scan>>,
    cache: ParseCache,
}

pub fn snapshot_id(snapshot: &Value) -> i64 {
    snapshot["snapshot-id"].as_i64().unwrap()
}

pub fn branch_names(metadata: &Value) -> Vec<String> {
    let refs = metadata["refs"].as_object().unwrap();
    refs.keys().cloned().collect()
}

/// Checks that a maintainer's commit has put a `replace` snapshot on top of one branch, and has
/// undone no other commit.
fn check_only_adds_snapshot(before: &Value, after: &Value, snapshot: &Value) -> CheckResult {
    let names = branch_names(before);
    let has_moved = |name: &&String| before["refs"][*name] != after["refs"][*name];
    let moved: Vec<&String> = names.iter().filter(has_moved).collect();
    let extends_one_branch = match moved[..] {
        [name] => {
            before["refs"][name]["snapshot-id"] == snapshot["parent-snapshot-id"]
                && after["refs"][name]["snapshot-id"] == snapshot["snapshot-id"]
        }
        _ => false,
    };
    let number = snapshot["sequence-number"].as_i64();
    if extends_one_branch
        && snapshot["summary"]["operation"] == "replace"
        && number > before["last-sequence-number"].as_i64()
        && number == after["last-sequence-number"].as_i64()
        && array_field(after, "snapshots").starts_with(array_field(before, "snapshots"))
        && UNCHANGED_FIELDS
            .iter()
            .all(|name| before[name] == after[name])
    {
        return Ok(());
    }
    Err("it is not just a replace snapshot on top of one branch".to_owned())
}

fn check_rows(scan: &Scan, expected: &[Row]) -> CheckResult {
    let mut surplus: BTreeMap<&Row, i64> = BTreeMap::new();
    for tracked in scan.rows() {
        *surplus.entry(&tracked.row).or_default() += 1;
    }
    for row in expected {
        *surplus.entry(row).or_default() -= 1;
    }
    match surplus.into_iter().find(|(_, count)| *count != 0) {
        None => Ok(()),
        Some((row, count)) if count < 0 => Err(format!("it has lost {row:?}")),
        Some((row, _)) => Err(format!("it has resurrected, doubled or invented {row:?}")),
    }
}

/// Checks that each row has its own row id, and keeps the lineage that it has in the parent. A row
/// has none there if the parent was committed before an upgrade to format version 3.
fn check_lineage(scan: &Scan, parent: &Scan, next_row_id: Option<i64>) -> CheckResult {
    let earlier_rows: HashMap<&str, &TrackedRow> = parent
        .rows()
        .filter(|tracked| tracked.row_id.is_some())
        .map(|tracked| (tracked.row.payload.as_str(), tracked))
        .collect();
    let mut row_ids = BTreeSet::new();
    for tracked in scan.rows() {
        let row_id = tracked.row_id;
        if row_id.is_none() || row_id >= next_row_id || !row_ids.insert(row_id) {
            return Err(format!("{tracked:?} has no row id of its own"));
        }
        if let Some(earlier) = earlier_rows.get(tracked.row.payload.as_str())
            && *earlier != tracked
        {
            return Err(format!("it has changed {earlier:?} to {tracked:?}"));
        }
    }
    Ok(())
}

/// The specification requires a commit that removes a data file to remove its deletion vector.
fn check_no_vector_dangles(scan: &Scan) -> CheckResult {
    for vector in scan.delete_files.iter().filter(|file| file.is_vector()) {
        let path = vector.referenced_data_file.as_deref().unwrap_or_default();
        if !scan.data_files.contains_key(path) {
            return Err(format!("it has a deletion vector for the removed {path}"));
        }
    }
    Ok(())
}

impl World {
    pub fn row_oracle(&mut self) -> &mut RowOracle {
        self.row_oracle.as_mut().unwrap()
    }

    /// Returns the scan of a branch's head. It is empty if the branch has no snapshot yet.
    pub fn scan_of_branch(&self, branch: &str) -> Arc<Scan> {
        let head = branch_head(&self.table(Side::Source).metadata, branch);
        self.scan_of(head.map(snapshot_id))
    }

    fn scan_of(&self, snapshot_id: Option<i64>) -> Arc<Scan> {
        let scans = &self.row_oracle.as_ref().unwrap().scans;
        let scan = snapshot_id.and_then(|id| scans.get(&id));
        scan.cloned().unwrap_or_default()
    }

    /// Returns the current metadata file, and those in its log.
    fn metadata_files(&self) -> impl Iterator<Item = &str> {
        array_field(&self.table(Side::Source).metadata, "metadata-log")
            .iter()
            .map(|entry| entry["metadata-file"].as_str().unwrap())
            .chain(self.current_version_file(Side::Source))
    }

    /// Checks the version of the table that has just replaced `before`.
    pub fn check_rows_after_commit(&mut self, before: &Value, actor: Actor) -> CheckResult {
        if let Some(file) = self.metadata_files().find(|file| !self.exists(file)) {
            return Err(format!("The table references {file}, but it is missing."));
        }
        let after = &self.table(Side::Source).metadata;
        let snapshots = array_field(after, "snapshots");
        let retained: BTreeSet<i64> = snapshots.iter().map(snapshot_id).collect();
        if let Some(snapshot) = added_snapshot(before, after).cloned() {
            let id = snapshot_id(&snapshot);
            self.check_new_snapshot(before, &snapshot, actor)
                .map_err(|problem| format!("The snapshot {id} is wrong: {problem}."))?;
        }
        if retained.len() < array_field(before, "snapshots").len() {
            self.count("expiries that removed snapshots");
        }
        let scans = &mut self.row_oracle().scans;
        scans.retain(|id, _| retained.contains(id));
        Ok(())
    }

    fn check_new_snapshot(
        &mut self,
        before: &Value,
        snapshot: &Value,
        actor: Actor,
    ) -> CheckResult {
        let id = snapshot_id(snapshot);
        let parent_id = snapshot["parent-snapshot-id"].as_i64();
        let parent = self.scan_of(parent_id);
        let after = &self.table(Side::Source).metadata;
        let has_lineage = format_version(after) == ROW_LINEAGE_VERSION;
        let next_row_id = after["next-row-id"].as_i64();
        if actor == Actor::Maintainer {
            check_only_adds_snapshot(before, after, snapshot)?;
            let model = &mut self.row_oracle().model;
            model.insert(id, model[&parent_id.unwrap()].clone());
        }

        let oracle = self.row_oracle.as_mut().unwrap();
        let manifest_list = snapshot["manifest-list"].as_str().unwrap();
        let scan = scan_snapshot(manifest_list, &self.objects, &mut oracle.cache)?;
        let scan = Arc::new(scan);
        check_rows(&scan, &oracle.model[&id])?;
        if has_lineage {
            check_lineage(&scan, &parent, next_row_id)?;
            check_no_vector_dangles(&scan)?;
        }
        oracle.scans.insert(id, scan.clone());
        if actor == Actor::Maintainer {
            self.count_rewrite(&parent, &scan);
        }
        Ok(())
    }

    /// Counts the hazards that a maintainer's snapshot has met.
    fn count_rewrite(&mut self, parent: &Scan, scan: &Scan) {
        for (path, input) in &parent.data_files {
            if scan.data_files.contains_key(path) {
                continue;
            }
            self.count("rewritten files");
            let mut deletes = parent.delete_files.iter();
            if deletes
                .any(|file| file.is_vector() && file.referenced_data_file.as_ref() == Some(path))
            {
                self.count("rewritten files with a deletion vector");
            } else if !input.deleted_positions.is_empty() {
                self.count("rewritten files with position deletes");
            }
            if input.has_equality_deleted_rows() {
                self.count("rewritten files with equality deletes");
            }
            if input.file.first_row_id.is_some() {
                self.count("rewritten files with row ids");
            }
        }
        for (path, output) in &scan.data_files {
            if !parent.data_files.contains_key(path) && output.has_equality_deleted_rows() {
                self.count("new files with concurrent equality deletes");
            }
        }
    }

    /// Checks that the creation, replacement or deletion of this file has damaged no snapshot.
    pub fn check_rows_after_file_change(&self, file: &str) -> CheckResult {
        let content = self.content(file);
        if content.is_none() && self.metadata_files().any(|needed| needed == file) {
            return Err(format!("The table references {file}, but it was deleted."));
        }
        for (id, scan) in &self.row_oracle.as_ref().unwrap().scans {
            let needed = scan.contents.get(file);
            if needed.is_some() && needed != content.as_ref() {
                return Err(format!(
                    "The snapshot {id} references {file}, but it was deleted or changed."
                ));
            }
        }
        Ok(())
    }

    /// Checks the state at the end of the recovery phase. No delete file, no old snapshot and no
    /// garbage may remain.
    pub fn check_compacted_state(&self) -> CheckResult {
        self.check_old_snapshots_expired()?;
        let mut referenced: BTreeSet<String> = self.metadata_files().map(str::to_owned).collect();
        for branch in branch_names(&self.table(Side::Source).metadata) {
            let scan = self.scan_of_branch(&branch);
            if let Some(file) = scan.delete_files.first() {
                let path = &file.file_path;
                return Err(format!("The branch {branch} still has the deletes {path}."));
            }
            referenced.extend(scan.contents.keys().cloned());
        }
        self.check_no_garbage(Side::Source, &referenced)
    }
}
