//! Counts of the files that a task deletes or keeps.

use std::collections::BTreeMap;

use super::candidate::KeepReason;
use crate::api::{KeptByReason, KeptFiles};

/// A number of files and their total size.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileCount {
    pub files: i64,
    pub bytes: i64,
}

impl FileCount {
    pub fn add(&mut self, size: i64) {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size);
    }
}

/// Counts of kept files, by reason.
#[derive(Clone, Debug, Default)]
pub struct KeptCounts(BTreeMap<KeepReason, FileCount>);

impl KeptCounts {
    pub fn add(&mut self, reason: KeepReason, size: i64) {
        self.0.entry(reason).or_default().add(size);
    }

    pub fn files(&self, reason: KeepReason) -> i64 {
        self.0.get(&reason).map_or(0, |tally| tally.files)
    }

    /// Converts the counts into the `keptByReason` field of a task's result.
    pub fn to_result(&self) -> KeptByReason {
        let mut result = KeptByReason::new();
        for (reason, tally) in &self.0 {
            result.insert(
                format!("{reason:?}"),
                KeptFiles {
                    files: tally.files,
                    bytes: tally.bytes,
                },
            );
        }
        result
    }
}
