use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::api::commit::{CommitNews, CommitState};

/// One run's commits, and all that it learns about those of others.
#[derive(Debug)]
pub struct Ledger {
    pub id: String,
    /// The ids that the operator wants an answer for.
    pub asked: Vec<String>,
    attempts: AtomicU32,
    news: Mutex<Vec<CommitNews>>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self::new(uuid::Uuid::new_v4().to_string(), Vec::new())
    }
}

impl Ledger {
    pub fn new(id: String, asked: Vec<String>) -> Self {
        Self { id, asked, attempts: AtomicU32::new(0), news: Mutex::default() }
    }

    pub(super) fn next_attempt(&self) -> u32 {
        self.attempts.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn note(&self, id: &str, state: CommitState) -> CommitNews {
        let latest = CommitNews { id: id.to_owned(), state };
        let mut news = self.news.lock().unwrap_or_else(PoisonError::into_inner);
        news.retain(|known| known.id != id);
        news.push(latest.clone());
        latest
    }

    /// The latest on each commit, oldest first.
    pub fn news(&self) -> Vec<CommitNews> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
