//! Iceberg's status check for a commit whose response was lost.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::Instant;

const DEFAULT_TOTAL_TIMEOUT_MS: u64 = 1_800_000;

/// These are the defaults of Java's library.
const STATUS_CHECK_RETRIES: RetrySettings = RetrySettings {
    prefix: "commit.status-check",
    default_retries: 3,
    default_min_wait_ms: 1000,
    default_max_wait_ms: 60_000,
};

/// The result of [`check_commit_status`] or [`check_commit_status_strict`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum CommitStatus {
    /// The commit landed.
    Success,
    /// The commit did not land, and never will.
    Failure,
    /// The commit may have landed, or may still land. Do not clean up its files, and do not apply
    /// it again.
    Unknown,
}

/// A group of table properties that configures retries.
pub(super) struct RetrySettings {
    pub prefix: &'static str,
    pub default_retries: u32,
    pub default_min_wait_ms: u32,
    pub default_max_wait_ms: u32,
}

impl RetrySettings {
    /// Returns `None` if the property is missing or is not a valid number.
    fn get<T: FromStr>(&self, properties: &BTreeMap<String, String>, name: &str) -> Option<T> {
        let value = properties.get(&format!("{}.{name}", self.prefix))?;
        value.parse().ok()
    }

    /// Returns the backoff, in which each wait is twice as long as the one before it.
    pub fn backoff(&self, properties: &BTreeMap<String, String>) -> ExponentialBuilder {
        let setting = |name, default: u32| self.get(properties, name).unwrap_or(default);
        let retries = setting("num-retries", self.default_retries);
        let min_wait_ms = setting("min-wait-ms", self.default_min_wait_ms);
        let max_wait_ms = setting("max-wait-ms", self.default_max_wait_ms.max(min_wait_ms));
        let min_wait_ms = min_wait_ms.min(max_wait_ms);
        ExponentialBuilder::new()
            .with_max_times(retries as usize)
            .with_min_delay(Duration::from_millis(min_wait_ms.into()))
            .with_max_delay(Duration::from_millis(max_wait_ms.into()))
    }

    pub fn total_timeout(&self, properties: &BTreeMap<String, String>) -> Duration {
        let timeout_ms = self.get(properties, "total-timeout-ms");
        Duration::from_millis(timeout_ms.unwrap_or(DEFAULT_TOTAL_TIMEOUT_MS))
    }
}

/// Returns [`CommitStatus::Success`] if `probe` finds the commit.
///
/// Otherwise it returns [`CommitStatus::Unknown`], because a request that has not landed yet may
/// still do so.
///
/// `probe` must load the table or view `name` afresh, and return whether `new_metadata_location` is
/// its current version or an earlier one. It is retried only after an error, as the
/// `commit.status-check.*` entries of `properties` say.
pub async fn check_commit_status<F: Future<Output = Result<bool, E>>, E: Display>(
    name: &str,
    new_metadata_location: &str,
    properties: &BTreeMap<String, String>,
    probe: impl FnMut() -> F,
) -> CommitStatus {
    match check_commit_status_strict(name, new_metadata_location, properties, probe).await {
        CommitStatus::Success => CommitStatus::Success,
        CommitStatus::Failure | CommitStatus::Unknown => CommitStatus::Unknown,
    }
}

/// Works like [`check_commit_status`], but returns [`CommitStatus::Failure`] if `probe` does not
/// find the commit.
///
/// That result is correct only if the request can no longer land, and `probe` has seen every
/// version since the commit's base. A truncated metadata log proves nothing, so `probe` should
/// return an error in that case.
pub async fn check_commit_status_strict<F: Future<Output = Result<bool, E>>, E: Display>(
    name: &str,
    new_metadata_location: &str,
    properties: &BTreeMap<String, String>,
    probe: impl FnMut() -> F,
) -> CommitStatus {
    match retry_status_check(name, new_metadata_location, properties, probe).await {
        Some(true) => CommitStatus::Success,
        Some(false) => CommitStatus::Failure,
        None => CommitStatus::Unknown,
    }
}

/// Returns the first result of `probe` that is not an error, or `None` once the retries that the
/// `commit.status-check.*` properties allow are used up.
///
/// The two names only appear in the log.
pub(super) async fn retry_status_check<T, F: Future<Output = Result<T, E>>, E: Display>(
    table_name: &str,
    commit_name: &str,
    properties: &BTreeMap<String, String>,
    probe: impl FnMut() -> F,
) -> Option<T> {
    let started = Instant::now();
    let timeout = STATUS_CHECK_RETRIES.total_timeout(properties);
    let mut errors = 0;
    // Like Java, this retries the first error even if the timeout has passed.
    let has_time_left = |_: &E| {
        errors += 1;
        errors == 1 || started.elapsed() <= timeout
    };
    let result = probe
        .retry(STATUS_CHECK_RETRIES.backoff(properties))
        .when(has_time_left)
        .await;
    match result {
        Ok(found) => Some(found),
        Err(error) => {
            tracing::warn!("Cannot check the commit of {commit_name} to {table_name}: {error}");
            None
        }
    }
}
