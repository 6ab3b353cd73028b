use std::sync::{Mutex, PoisonError};

use crate::api::commit::{CommitNews, CommitState, UnsettledCommit};
use crate::common::location::Location;

/// One run's commits, and all that it learns about those of others.
#[derive(Debug)]
pub struct Ledger {
    pub id: String,
    /// The commits that the operator wants an answer for.
    pub asked: Vec<UnsettledCommit>,
    /// The state location of each.
    attempts: Mutex<Vec<Location>>,
    news: Mutex<Vec<CommitNews>>,
}

impl Default for Ledger {
    fn default() -> Self {
        Self::new(crate::common::host::unique_id().to_string(), Vec::new())
    }
}

impl Ledger {
    pub fn new(id: String, asked: Vec<UnsettledCommit>) -> Self {
        Self {
            id,
            asked,
            attempts: Mutex::default(),
            news: Mutex::default(),
        }
    }

    /// Its number on the table with this state location, and among all.
    pub(super) fn next_attempt(&self, place: &Location) -> (u32, u32) {
        let mut attempts = self.attempts.lock().unwrap_or_else(PoisonError::into_inner);
        attempts.push(place.clone());
        (
            attempts
                .iter()
                .filter(|earlier| earlier.same_place(place))
                .count() as u32,
            attempts.len() as u32,
        )
    }

    /// For the run's next Job to `resume` with.
    pub fn attempts(&self) -> Vec<String> {
        self.attempts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .map(Location::to_string)
            .collect()
    }

    pub fn resume(&self, attempts: &[String]) {
        let places = attempts
            .iter()
            .filter_map(|place| Location::parse(place).ok());
        self.attempts
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(places);
    }

    pub fn note(&self, id: &str, state: CommitState) -> CommitNews {
        let latest = CommitNews {
            id: id.to_owned(),
            state,
        };
        let mut news = self.news.lock().unwrap_or_else(PoisonError::into_inner);
        news.retain(|known| known.id != id);
        news.push(latest.clone());
        latest
    }

    /// Takes in what a task came across on its way, and says whether that is another run's commit which can still land.
    /// A run that the operator has asked about may have made later commits, which only `resolveCommits` looks for.
    pub(super) fn overhear(&self, news: &CommitNews) -> bool {
        let (is_own, can_land) = (news.id == self.id, news.state == CommitState::Open);
        if !is_own && (can_land || self.asked.iter().all(|asked| asked.id != news.id)) {
            self.note(&news.id, news.state);
        }
        !is_own && can_land
    }

    /// The latest on each commit, oldest first.
    pub fn news(&self) -> Vec<CommitNews> {
        self.news
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}
