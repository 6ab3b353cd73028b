//! The invariants for a Delta table's files, its log, its row ids and its replica.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    DeltaHistory, GUARANTEED_RETENTION_MS, LogFile, LogFileKind, TableState, log_directory,
    log_file_location, parse_actions, record_count, relative_paths,
};
use crate::common::digest;
use crate::simulation::oracle::file_name;
use crate::simulation::world::{Actor, CheckResult, Side, World};

/// The locations of the files that a Delta table needs, apart from its log.
#[derive(Default)]
struct RequiredFiles {
    /// The data files and deletion vectors of the current version.
    live: BTreeSet<String>,
    /// The removed files and change data files that are still within the retention period.
    retained: BTreeSet<String>,
}

impl DeltaHistory {
    /// Appends a commit to the source's history, and checks it.
    fn record_source_commit(
        &mut self,
        version: usize,
        content: &[u8],
        may_replace_files: bool,
        now_ms: i64,
    ) -> CheckResult {
        if version > self.states.len() {
            return Err(format!(
                "The version {version} leaves a gap in the source's log."
            ));
        }
        let actions = parse_actions(content);
        let before = self.states.last().cloned().unwrap_or_default();
        let after = before.after_commit(&actions, now_ms);
        let result = if !may_replace_files && before.live_paths() != after.live_paths() {
            Err(format!(
                "A maintainer changed the source's live files in the version {version}."
            ))
        } else {
            self.record_row_ids(&before, &after)
        };
        self.commits.push(actions);
        self.states.push(after);
        self.commit_times_ms.push(now_ms);
        result
    }

    /// Records a commit or a checkpoint of the replica. A commit must have the same actions as the
    /// source's commit of that version, with the bucket replaced in absolute paths.
    fn record_replica_log_file(&mut self, log_file: LogFile, content: &[u8]) -> CheckResult {
        let version = log_file.version;
        self.replica_version = self.replica_version.max(Some(version));
        let is_copy_of = |actions: &Vec<Value>| {
            let expected = Value::from(actions.clone())
                .to_string()
                .replace(Side::Source.bucket(), Side::Replica.bucket());
            parse_actions(content) == serde_json::from_str::<Vec<Value>>(&expected).unwrap()
        };
        let recreated = self.recreated_commits.get(&version).into_iter().flatten();
        let mut originals = recreated.chain([&self.commits[version]]);
        if log_file.kind == LogFileKind::Commit && !originals.any(is_copy_of) {
            return Err(format!(
                "The replica's commit of the version {version} differs from the source's."
            ));
        }
        Ok(())
    }

    /// Records the row ids of the live files after a commit, and checks that they are unique,
    /// unchanged and covered by the high-water mark.
    fn record_row_ids(&mut self, before: &TableState, after: &TableState) -> CheckResult {
        if after.row_id_high_water_mark < before.row_id_high_water_mark {
            return Err("A commit lowered the row id high-water mark.".to_owned());
        }
        for (path, add) in &after.live_files {
            let first_id = match add["baseRowId"].as_i64() {
                Some(id) if add["defaultRowCommitVersion"].is_i64() => id,
                _ if after.has_row_tracking_enabled() => {
                    return Err(format!(
                        "Row tracking is enabled, but {path} has no row ids."
                    ));
                }
                _ => continue,
            };
            let last_id = first_id + record_count(add) - 1;
            let violation = |problem: &str| {
                Err(format!(
                    "The row ids {first_id} to {last_id} of {path} {problem}."
                ))
            };
            if Some(last_id) > after.row_id_high_water_mark {
                return violation("exceed the high-water mark");
            }
            for ((other_first_id, other_last_id), other_path) in &self.assigned_row_ids {
                let overlaps = *other_first_id <= last_id && first_id <= *other_last_id;
                if overlaps && other_path != path {
                    return violation(&format!("overlap those of {other_path}"));
                }
            }
            let previous_add = before.live_files.get(path);
            let previous_first_id = previous_add.and_then(|add| add["baseRowId"].as_i64());
            if previous_first_id.is_some_and(|id| id != first_id) {
                return violation("differ from its row ids in the previous version");
            }
            self.assigned_row_ids
                .insert((first_id, last_id), path.clone());
        }
        Ok(())
    }
}

impl World {
    /// Updates and checks the history after a file was written to a Delta table's directory.
    pub fn record_delta_put(&mut self, side: Side, file: &str, actor: Actor) {
        let Some(log_file) = LogFile::parse(file) else {
            return;
        };
        let content = self.content(file).unwrap();
        let now_ms = self.clock.millis();
        // In the general scenario, a maintainer only enables row tracking.
        let may_replace_files = actor == Actor::Writer || self.has_real_rows();
        if actor == Actor::Maintainer && file.ends_with(".parquet") {
            self.record_check(self.check_checkpoint(side, log_file.version, content.clone()));
            self.count(&format!("checkpoints of the {side:?} by maintainers"));
        }
        let history = self.delta.as_mut().unwrap();
        let is_new_version = Some(log_file.version) > history.current_version(side);
        let result = match side {
            // This is a checkpoint, or it rewrites an old version. For example, a late request can
            // recreate a version that log cleanup has deleted. None of these is a commit.
            Side::Source if !is_new_version => {
                if log_file.kind == LogFileKind::Commit {
                    let recreated = history.recreated_commits.entry(log_file.version);
                    recreated.or_default().push(parse_actions(&content));
                }
                return;
            }
            Side::Source => {
                history.record_source_commit(log_file.version, &content, may_replace_files, now_ms)
            }
            Side::Replica => history.record_replica_log_file(log_file, &content),
        };
        self.record_check(result);
        if self.has_real_rows() && actor == Actor::Maintainer {
            let result = self.check_rows_are_unchanged(log_file.version);
            self.record_check(result);
        }
        if is_new_version {
            self.record_version(side, file, actor);
        } else if log_file.kind == LogFileKind::Commit {
            // A copy has filled in an older version of the replica. An earlier request for the same
            // bytes may correctly have been reported as failed.
            self.commits.exempt(side, &digest::sha256(&content));
        }
        self.commits
            .record_landed(side, file, &content, &Value::Null);
        self.record_check(self.commits.check_reported_statuses());
    }

    fn required_delta_files(&self, side: Side) -> RequiredFiles {
        let mut required = RequiredFiles::default();
        let Some(state) = self.delta_history().current_state(side) else {
            return required;
        };
        let table_location = side.table_location();
        for path in state.live_paths() {
            required.live.insert(format!("{table_location}/{path}"));
        }
        for (path, start_ms) in &state.retention_start_ms {
            // The vacuums of the compaction scenario ignore the table's retention.
            if !self.has_real_rows() && start_ms + GUARANTEED_RETENTION_MS > self.clock.millis() {
                required.retained.insert(format!("{table_location}/{path}"));
            }
        }
        // Change data can be read only through its commit. Once log cleanup has deleted that, a
        // late request may create another commit under the same name.
        for (version, actions) in self.delta_history().commits.iter().enumerate() {
            let change_data = actions.iter().filter_map(|action| action.get("cdc"));
            for path in change_data.flat_map(relative_paths) {
                let commit = self.content(&log_file_location(side, version, "json"));
                if !String::from_utf8_lossy(&commit.unwrap_or_default()).contains(file_name(&path))
                {
                    required
                        .retained
                        .remove(&format!("{table_location}/{path}"));
                }
            }
        }
        required
    }

    /// Returns the location of each live data file, with the location of its deletion vector.
    pub fn live_delta_files(&self, side: Side) -> BTreeMap<String, Option<String>> {
        let mut files = BTreeMap::new();
        let Some(state) = self.delta_history().current_state(side) else {
            return files;
        };
        let table_location = side.table_location();
        for add in state.live_files.values() {
            let mut locations = relative_paths(add).map(|path| format!("{table_location}/{path}"));
            let data_file = locations.next().unwrap();
            let deletion_vector = locations.next();
            files.insert(data_file, deletion_vector);
        }
        files
    }

    /// Checks that the log has every commit after its latest checkpoint.
    fn check_log_is_complete(&self, side: Side) -> CheckResult {
        let Some(current_version) = self.delta_history().current_version(side) else {
            return Ok(());
        };
        let first_needed_version = self
            .files_under(&log_directory(side))
            .filter_map(|file| LogFile::parse(file))
            .filter(|log_file| log_file.kind == LogFileKind::Checkpoint)
            .map(|checkpoint| checkpoint.version + 1)
            .max()
            .unwrap_or(0);
        for version in first_needed_version..=current_version {
            if !self.exists(&log_file_location(side, version, "json")) {
                return Err(format!(
                    "The log of the {side:?} is missing the version {version}."
                ));
            }
        }
        Ok(())
    }

    /// Checks the table's files and its log after `changed_file` was written or deleted.
    pub fn check_delta_table(&self, side: Side, changed_file: &str) -> CheckResult {
        let required = self.required_delta_files(side);
        // A replica need not have every retained file, since the source may have deleted some
        // before they were copied. It only must not delete one that it has.
        let retained = required.retained.iter().filter(|file| {
            side == Side::Source || (*file == changed_file && !self.exists(changed_file))
        });
        for file in required.live.iter().chain(retained) {
            let is_intact = match self.content(file) {
                Some(content) => self.has_real_rows() || content == file_name(file),
                None => side == Side::Source && self.is_overdue_and_in_trash(file),
            };
            if !is_intact {
                return Err(format!(
                    "The {side:?} needs {file}, but it is missing or corrupt."
                ));
            }
        }
        if side == Side::Source {
            self.check_retained_versions_are_readable()?;
        }
        self.check_log_is_complete(side)
    }

    /// Returns the table's live files, its retained files and all files of its log.
    pub fn delta_referenced_files(&self, side: Side) -> BTreeSet<String> {
        let required = self.required_delta_files(side);
        let mut files = required.live;
        files.extend(required.retained);
        files.extend(self.files_under(&log_directory(side)).cloned());
        files
    }

    /// Checks that row tracking is enabled and that the replica is up to date.
    pub fn check_delta_final_state(&self) -> CheckResult {
        if !self.delta_source_state().has_row_tracking_enabled() {
            return Err("Row tracking was never enabled.".to_owned());
        }
        let history = self.delta_history();
        if history.current_version(Side::Replica) != history.current_version(Side::Source) {
            return Err("The replica is not at the source's current version.".to_owned());
        }
        Ok(())
    }
}
