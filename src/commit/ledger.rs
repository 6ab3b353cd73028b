//! What one run knows about commits. It is kept in memory, and reported to the operator.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::api::commit::{CommitState, CommitUpdate, UnsettledCommit};
use crate::common::location::Location;
use crate::common::{Error, ErrorKind, host};

/// Numbers a run's attempts, and collects the states of its own and other runs' commits.
#[derive(Debug)]
pub struct Ledger {
    /// The run's commit id.
    pub id: String,
    /// The commits that the operator has asked this run to resolve.
    pub commits_to_resolve: Vec<UnsettledCommit>,
    /// For each attempt so far, the state location of its table.
    attempts: Mutex<Vec<Location>>,
    /// The state locations of the tables whose earlier commits this run has checked.
    checked: Mutex<Vec<Location>>,
    update: Mutex<Vec<CommitUpdate>>,
    has_request_under_way: AtomicBool,
}

/// The numbers of an attempt. Both start at 1.
pub(super) struct AttemptNumber {
    /// The number among the run's attempts on the same table.
    pub on_table: u32,
    /// The number among the run's attempts on any table.
    pub in_run: u32,
}

impl Default for Ledger {
    fn default() -> Self {
        Self::new(host::unique_id().to_string(), Vec::new())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Ledger {
    pub fn new(id: String, asked: Vec<UnsettledCommit>) -> Self {
        Self {
            id,
            commits_to_resolve: asked,
            attempts: Mutex::default(),
            checked: Mutex::default(),
            update: Mutex::default(),
            has_request_under_way: AtomicBool::new(false),
        }
    }

    /// Notes that no earlier commit stands in the way of one to the table with this state location.
    pub(super) fn record_check(&self, state_location: &Location) {
        if !self.has_checked(state_location) {
            lock(&self.checked).push(state_location.clone());
        }
    }

    pub(super) fn has_checked(&self, state_location: &Location) -> bool {
        let checked = lock(&self.checked);
        checked
            .iter()
            .any(|other| other.is_same_location(state_location))
    }

    /// Numbers a new attempt on the table that has this state location.
    pub(super) fn next_attempt(&self, state_location: &Location) -> AttemptNumber {
        let mut attempts = lock(&self.attempts);
        attempts.push(state_location.clone());
        let on_table = attempts
            .iter()
            .filter(|attempt| attempt.is_same_location(state_location));
        AttemptNumber {
            on_table: on_table.count() as u32,
            in_run: attempts.len() as u32,
        }
    }

    /// Returns the attempts so far, which the run's next Job passes to [`Ledger::resume`].
    pub fn attempts(&self) -> Vec<String> {
        let attempts = lock(&self.attempts);
        attempts.iter().map(Location::to_string).collect()
    }

    /// Continues the numbering after the attempts that the run's previous Job has made.
    pub fn resume(&self, attempts: &[String]) {
        let state_locations = attempts
            .iter()
            .filter_map(|text| Location::parse(text).ok());
        lock(&self.attempts).extend(state_locations);
    }

    /// Records the latest state of the commit with this id, in place of any earlier one.
    pub fn record(&self, id: &str, state: CommitState) -> CommitUpdate {
        let latest = CommitUpdate {
            id: id.to_owned(),
            state,
        };
        let mut update = lock(&self.update);
        update.retain(|known| known.id != id);
        update.push(latest.clone());
        latest
    }

    /// Returns true if the error with which an attempt ended proves that it will never land.
    ///
    /// A rejected commit, a conflict that is not retried and a run that is stopped before it has
    /// sent anything have these two kinds. Any other error leaves doubt. In particular, a failed
    /// write of the intent may still arrive, and `resolveCommits` would then send its request.
    pub fn proves_failure(&self, error: &Error) -> bool {
        matches!(error.kind, ErrorKind::CommitFailed | ErrorKind::Interrupted)
            && !self.is_undecided()
    }

    /// Returns true if this run's last attempt is not known to have succeeded or failed.
    pub fn is_undecided(&self) -> bool {
        lock(&self.update).iter().any(|update| {
            update.id == self.id
                && !matches!(update.state, CommitState::Succeeded | CommitState::Failed)
        })
    }

    pub(super) fn record_request_under_way(&self) {
        self.has_request_under_way.store(true, Ordering::Relaxed);
    }

    /// Returns true if a REST request of this run that adds a snapshot counts as failed only
    /// because its branch has moved, and a copy of it may still be on its way to the catalog.
    ///
    /// That copy lands if the branch is set back before it arrives. It then changes no row, as it
    /// was written for that very snapshot, provided that its files still exist.
    pub fn has_request_under_way(&self) -> bool {
        self.has_request_under_way.load(Ordering::Relaxed)
    }

    /// Returns true if this is another run's commit, and it can still land.
    pub(super) fn is_open_foreign_commit(&self, update: &CommitUpdate) -> bool {
        update.id != self.id && update.state == CommitState::Open
    }

    /// Records the state of another run's commit that a task has come across.
    ///
    /// If the operator has asked about that run, the state is recorded only if it is open. The run
    /// may have made later commits, and only `resolveCommits` looks for those.
    pub(super) fn record_foreign_commit(&self, update: &CommitUpdate) {
        let is_asked_about = self
            .commits_to_resolve
            .iter()
            .any(|asked| asked.id == update.id);
        if update.id != self.id && (update.state == CommitState::Open || !is_asked_about) {
            self.record(&update.id, update.state);
        }
    }

    /// Returns the latest state of each commit, with the one that was recorded last at the end.
    pub fn update(&self) -> Vec<CommitUpdate> {
        lock(&self.update).clone()
    }
}
