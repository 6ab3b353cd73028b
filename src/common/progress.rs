use std::sync::atomic::{AtomicU64, Ordering};

/// Counters that a task moves and that a progress bar or a log reads.
#[derive(Debug, Default)]
pub struct Progress {
    pub listed_files: Counter,
    pub manifests: Counter,
    pub read_manifests: Counter,
    pub deletes: Counter,
    pub finished_deletes: Counter,
    pub copies: Counter,
    pub finished_copies: Counter,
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
