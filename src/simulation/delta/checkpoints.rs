//! The invariants for the checkpoints that maintainers write, and for their clean-up of the log.

use std::collections::BTreeSet;

use bytes::Bytes;
use serde_json::Value;

use super::{
    GUARANTEED_RETENTION_MS, HOUR_MS, LOG_RETENTION_MS, LogFile, LogFileKind, log_directory,
    log_file_location, parse_embedded_json, parse_parquet, relative_paths,
};
use crate::simulation::world::{CheckResult, Side, World};

/// Returns what identifies a logical file and its row ids, in the source and in the replica alike.
fn describe(file: &Value) -> String {
    let path = relative_paths(file).next().unwrap();
    let vector = file["deletionVector"]["pathOrInlineDv"].as_str();
    let vector = vector.and_then(|vector| vector.rsplit("/db/t/").next());
    let version = &file["defaultRowCommitVersion"];
    format!("{path} {vector:?} {} {version}", file["baseRowId"])
}

impl World {
    /// Checks that a checkpoint has exactly the state of its version.
    pub(super) fn check_checkpoint(
        &self,
        side: Side,
        version: usize,
        content: Bytes,
    ) -> CheckResult {
        let state = &self.delta_history().states[version];
        let rows = parse_parquet(content);
        let of_kind = |kind: &'static str| {
            let actions = rows.iter().map(move |row| &row[kind]);
            actions.filter(|action| !action.is_null())
        };
        let wrong = |problem: &str| Err(format!("The {side:?}'s checkpoint {version} {problem}."));

        let mut adds: Vec<String> = of_kind("add").map(describe).collect();
        let mut expected: Vec<String> = state.live_files.values().map(describe).collect();
        adds.sort();
        expected.sort();
        if adds != expected {
            return wrong("does not have the version's live files");
        }
        let removes: BTreeSet<String> = of_kind("remove").map(describe).collect();
        let cutoff_ms = self.clock.millis() - GUARANTEED_RETENTION_MS;
        let is_lost = |tombstone: &Value| {
            tombstone["deletionTimestamp"].as_i64() > Some(cutoff_ms)
                && !removes.contains(&describe(tombstone))
        };
        if state.tombstones.iter().any(is_lost) {
            return wrong("lacks a recent tombstone");
        }
        let mark = of_kind("domainMetadata").next().and_then(|domain| {
            parse_embedded_json(&domain["configuration"])["rowIdHighWaterMark"].as_i64()
        });
        let properties: Vec<&Value> = of_kind("metaData")
            .map(|row| &row["configuration"])
            .collect();
        let features: Vec<&Value> = of_kind("protocol")
            .map(|row| &row["writerFeatures"])
            .collect();
        if mark != state.row_id_high_water_mark
            || properties != [&state.metadata["configuration"]]
            || features != [&state.protocol["writerFeatures"]]
        {
            return wrong("has another protocol, other properties or another high-water mark");
        }
        Ok(())
    }

    /// Checks that the source can be read at every version that was current within the retention
    /// of its log, unless a writer has deleted that version.
    pub(super) fn check_retained_versions_are_readable(&self) -> CheckResult {
        let history = self.delta_history();
        // A maintainer's clock can be an hour ahead.
        let cutoff_ms = self.clock.millis() - LOG_RETENTION_MS + HOUR_MS;
        let times = &history.commit_times_ms;
        let expired = times.partition_point(|time_ms| *time_ms <= cutoff_ms);
        let oldest = expired.saturating_sub(1).max(history.cleaned_before);
        let first_needed = self
            .files_under(&log_directory(Side::Source))
            .filter_map(|file| LogFile::parse(file))
            .filter(|file| file.kind == LogFileKind::Checkpoint && file.version <= oldest)
            .map(|checkpoint| checkpoint.version + 1)
            .max();
        let is_missing =
            |version: &usize| !self.exists(&log_file_location(Side::Source, *version, "json"));
        match (first_needed.unwrap_or(0)..times.len()).find(is_missing) {
            Some(version) => Err(format!(
                "The source's log lacks the version {version}, although {oldest} is retained."
            )),
            None => Ok(()),
        }
    }
}
