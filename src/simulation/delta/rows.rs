//! The invariant for the rows of a Delta table: no maintainer's commit changes one.
//!
//! The simulated writers plan and commit in one step, so the table before a commit is its model.

use serde_json::Value;

use super::{TableState, parse_parquet, relative_paths};
use crate::simulation::compaction::row_files::{Row, TrackedRow, read_vector};
use crate::simulation::world::{CheckResult, Side, World};

const ROW_ID_COLUMN: &str = "delta.rowTracking.materializedRowIdColumnName";
const VERSION_COLUMN: &str = "delta.rowTracking.materializedRowCommitVersionColumnName";

impl World {
    /// Returns the live rows of one file, with their positions.
    pub(super) fn read_rows(
        &self,
        state: &TableState,
        add: &Value,
    ) -> Result<Vec<(u64, TrackedRow)>, String> {
        let mut contents = relative_paths(add).map(|path| {
            let file = format!("{}/{path}", Side::Source.table_location());
            self.content(&file)
                .ok_or(format!("The table references {file}, but it is missing."))
        });
        let records = parse_parquet(contents.next().unwrap()?);
        let vector = contents.next().transpose()?;
        let deleted = vector.map(|content| read_vector(&content, 1).unwrap());
        let hidden = |record: &Value, property: &str| {
            record[state.metadata["configuration"][property].as_str()?].as_i64()
        };
        let mut rows = Vec::new();
        for (position, record) in (0..).zip(&records) {
            if deleted
                .as_ref()
                .is_some_and(|deleted| deleted.contains(&position))
            {
                continue;
            }
            let fresh_id = add["baseRowId"]
                .as_i64()
                .map(|first| first + position as i64);
            let row = Row {
                id: record["id"].as_i64().unwrap(),
                category: add["partitionValues"]["category"]
                    .as_str()
                    .map(str::to_owned),
                payload: record["payload"].as_str().unwrap().to_owned(),
            };
            let tracked = TrackedRow {
                row,
                row_id: hidden(record, ROW_ID_COLUMN).or(fresh_id),
                last_updated: hidden(record, VERSION_COLUMN)
                    .or(add["defaultRowCommitVersion"].as_i64()),
            };
            rows.push((position, tracked));
        }
        Ok(rows)
    }

    fn read_table(&self, state: &TableState, has_row_ids: bool) -> Result<Vec<TrackedRow>, String> {
        let mut rows = Vec::new();
        for add in state.live_files.values() {
            for (_, tracked) in self.read_rows(state, add)? {
                rows.push(if has_row_ids {
                    tracked
                } else {
                    tracked.row.into()
                });
            }
        }
        rows.sort_by(|a, b| a.row.cmp(&b.row));
        Ok(rows)
    }

    /// Checks the commit that a maintainer has just made.
    pub(super) fn check_rows_are_unchanged(&mut self, version: usize) -> CheckResult {
        let history = self.delta_history();
        let before = &history.states[version - 1];
        let has_row_ids = before.has_row_tracking_enabled();
        let mut events = Vec::new();
        for action in &history.commits[version] {
            let remove = &action["remove"];
            if action["add"]["dataChange"] == true || remove["dataChange"] == true {
                return Err(format!("The version {version} claims to change data."));
            }
            let Some(path) = remove["path"].as_str() else {
                continue;
            };
            let live = before.live_files.get(path);
            if live.is_none_or(|add| add["deletionVector"] != remove["deletionVector"]) {
                return Err(format!(
                    "The version {version} removes {path}, which is not live."
                ));
            }
            events.push("rewritten Delta files");
            if !remove["deletionVector"].is_null() {
                events.push("rewritten Delta files with a deletion vector");
            }
            if has_row_ids {
                events.push("rewritten Delta files with row ids");
            }
        }
        let rows = self.read_table(&history.states[version], has_row_ids)?;
        if rows != self.read_table(before, has_row_ids)? {
            return Err(format!(
                "The version {version} changes the rows or their ids."
            ));
        }
        events.into_iter().for_each(|event| self.count(event));
        Ok(())
    }

    /// Checks the state at the end of the recovery phase. No deletion vector and no garbage may
    /// remain.
    pub fn check_compacted_delta_state(&self) -> CheckResult {
        let state = self.delta_source_state();
        let mut files = state.live_files.iter();
        if let Some((path, _)) = files.find(|(_, add)| !add["deletionVector"].is_null()) {
            return Err(format!("{path} still has a deletion vector."));
        }
        self.check_no_garbage(Side::Source, &self.delta_referenced_files(Side::Source))
    }
}
