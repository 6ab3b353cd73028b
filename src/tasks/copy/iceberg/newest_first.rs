//! Lets a copy finish although the source keeps expiring its oldest snapshots.
//!
//! After an expiry has interrupted it, the copy takes the newer half of the remaining snapshots,
//! which are safe from expiry for longest, and loads the source again. What is left for the last
//! step thus shrinks until it can be copied between two expiries.

use std::collections::HashSet;

use crate::iceberg::metadata::{Snapshot, TableMetadata};
use crate::table::ReferencedFiles;

/// With no more snapshots than this left, a step takes hardly longer than one with a single one.
const MAX_SNAPSHOTS_OF_LAST_STEP: usize = 8;

#[derive(Default)]
pub struct NewestFirst {
    /// The files that earlier steps have copied. The last step verifies them.
    pub copied: ReferencedFiles,
    /// The snapshots from this time on have been copied, except for those that were added since.
    copied_from_ms: Option<i64>,
    was_interrupted: bool,
    has_just_been_interrupted: bool,
}

impl NewestFirst {
    pub fn record_interruption(&mut self) {
        self.was_interrupted = true;
        self.has_just_been_interrupted = true;
    }

    /// Chooses which of the `missing` snapshots are copied before the source is loaded again.
    /// Returns `None` if all of them are to be copied and published.
    pub fn choose(&self, metadata: &TableMetadata, missing: &HashSet<i64>) -> Option<Step> {
        let snapshots = metadata.snapshots.iter();
        let snapshots = snapshots.filter(|snapshot| missing.contains(&snapshot.snapshot_id));
        let times = snapshots.clone().map(Snapshot::time_ms);
        let mut old_times: Vec<i64> = times
            .filter(|time| self.copied_from_ms.is_none_or(|from| *time < from))
            .collect();
        let limit = if self.has_just_been_interrupted {
            1
        } else {
            MAX_SNAPSHOTS_OF_LAST_STEP
        };
        if !self.was_interrupted || old_times.len() <= limit {
            return None;
        }
        old_times.sort_unstable();
        let from_ms = old_times[old_times.len() / 2];
        let chosen = snapshots.filter(|snapshot| snapshot.time_ms() >= from_ms);
        Some(Step {
            snapshots: chosen.map(|snapshot| snapshot.snapshot_id).collect(),
            from_ms,
        })
    }

    pub fn record_step(&mut self, step: &Step, files: ReferencedFiles) {
        self.copied.extend_index(files);
        self.copied_from_ms = Some(step.from_ms);
        self.has_just_been_interrupted = false;
    }
}

/// The snapshots that are copied in one step.
pub struct Step {
    pub snapshots: HashSet<i64>,
    from_ms: i64,
}
