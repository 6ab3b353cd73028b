//! Counters that report the progress of a running task.

use std::sync::atomic::{AtomicU64, Ordering};

/// The counters of one run. The task increments them, and a progress bar or a log reads them.
#[derive(Debug, Default)]
pub struct Progress {
    pub listed_files: Counter,
    /// The number of manifests to read, including those that have been read.
    pub total_manifests: Counter,
    pub read_manifests: Counter,
    /// The number of files to delete, including those that are finished.
    pub total_deletes: Counter,
    pub finished_deletes: Counter,
    /// The number of files to copy, including those that are finished.
    pub total_copies: Counter,
    pub finished_copies: Counter,
    /// The number of rows to rewrite, including deleted rows and those that are finished.
    pub total_rows: Counter,
    pub finished_rows: Counter,
}

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
