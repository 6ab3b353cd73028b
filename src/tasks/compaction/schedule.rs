//! Decides when a pass commits the groups that have finished.

use std::time::Duration;

use tokio::time::Instant;

use crate::common::{Error, ErrorKind, duration, host};

const MAX_COMMITS: usize = 10;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const INTERVAL_VARIABLE: &str = "LAKEWARDEN_COMMIT_INTERVAL";
/// A slow pass commits an incomplete batch after this time, so that a run which reaches its timeout
/// has still made progress. The time doubles with each commit.
const FIRST_PATIENCE: Duration = Duration::from_mins(5);

/// Returns the shortest time between two commits of a pass.
pub fn commit_interval() -> Result<Duration, Error> {
    if host::is_simulated() {
        return Ok(Duration::ZERO);
    }
    match std::env::var(INTERVAL_VARIABLE).ok().as_deref() {
        None | Some("") => Ok(DEFAULT_INTERVAL),
        Some("0") => Ok(Duration::ZERO),
        Some(text) => duration::parse(text).map_err(|advice| {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("{INTERVAL_VARIABLE}: {advice}."),
            )
        }),
    }
}

pub struct CommitSchedule {
    interval: Duration,
    patience: Duration,
    /// The time of the last commit, or else of the start of the pass.
    last_time: Instant,
    groups_left: usize,
    commits_left: usize,
}

impl CommitSchedule {
    pub fn new(groups: usize, interval: Duration) -> Self {
        Self {
            interval,
            patience: FIRST_PATIENCE.max(interval),
            last_time: Instant::now(),
            groups_left: groups,
            commits_left: MAX_COMMITS,
        }
    }

    /// Makes all groups wait for the end of the pass.
    pub fn allow_only_one_commit(&mut self) {
        self.commits_left = 1;
    }

    /// Returns when to commit `finished` groups, or `None` if they wait for the end of the pass.
    pub fn due_time(&self, finished: usize) -> Option<Instant> {
        if finished == 0 || self.commits_left <= 1 {
            return None;
        }
        if finished >= self.groups_left.div_ceil(self.commits_left) {
            Some(self.last_time + self.interval)
        } else {
            Some(self.last_time + self.patience)
        }
    }

    pub fn record_commit(&mut self, groups: usize) {
        self.patience *= 2;
        self.last_time = Instant::now();
        self.groups_left -= groups;
        self.commits_left -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the sizes of the commits of a pass in which a group finishes every `seconds`.
    async fn commits(groups: usize, seconds: u64) -> Vec<usize> {
        let mut schedule = CommitSchedule::new(groups, DEFAULT_INTERVAL);
        let mut commits = Vec::new();
        let mut finished = 0;
        for _ in 0..groups {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            finished += 1;
            let due = schedule.due_time(finished);
            if due.is_some_and(|due| due <= Instant::now()) {
                schedule.record_commit(finished);
                commits.push(std::mem::take(&mut finished));
            }
        }
        if finished > 0 {
            commits.push(finished);
        }
        commits
    }

    #[tokio::test(start_paused = true)]
    async fn a_short_pass_commits_once_and_a_long_one_ten_times() {
        assert_eq!(commits(20, 1).await, [20]);
        assert_eq!(commits(100, 10).await, [10; 10]);
        let slow = commits(1000, 60).await;
        assert_eq!(slow[..3], [5, 10, 20]);
        assert_eq!(slow.len(), 10);
    }
}
