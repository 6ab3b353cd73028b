//! Iceberg's check of a commit whose answer was lost.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

/// The outcome of a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum CommitStatus {
    /// It landed.
    Success,
    /// It did not land, and never will.
    Failure,
    /// It may have landed, or may yet. Clean nothing up, and do not apply it again.
    Unknown,
}

/// The doubling backoff that the properties under `prefix` describe. As in Java, their defaults differ in two places.
pub(super) fn backoff(
    properties: &BTreeMap<String, String>,
    prefix: &str,
    retries: u32,
    min_wait_ms: u32,
) -> ExponentialBuilder {
    let setting = |name: &str, default: u32| {
        properties
            .get(&format!("{prefix}.{name}"))
            .and_then(|value| value.parse().ok())
            .unwrap_or(default)
    };
    let wait = |name, default| Duration::from_millis(setting(name, default).into());
    let longest = wait("max-wait-ms", 60_000);
    ExponentialBuilder::new()
        .with_max_times(setting("num-retries", retries) as usize)
        .with_min_delay(wait("min-wait-ms", min_wait_ms).min(longest))
        .with_max_delay(longest)
}

pub(super) fn total_timeout(properties: &BTreeMap<String, String>, prefix: &str) -> Duration {
    let limit = properties
        .get(&format!("{prefix}.total-timeout-ms"))
        .and_then(|value| value.parse().ok());
    Duration::from_millis(limit.unwrap_or(1_800_000))
}

/// Says [`CommitStatus::Success`] if `probe` finds the commit, and otherwise [`CommitStatus::Unknown`]: a request
/// that has not landed yet may still do so.
///
/// `probe` loads the table or view `name` afresh, and says whether `new_metadata_location` is its current or a past
/// version. Only an error is retried, by the `commit.status-check.*` entries of `properties`.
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

/// As [`check_commit_status`], but a commit that `probe` does not find is a [`CommitStatus::Failure`].
///
/// That is true only if the request can no longer land, and `probe` has seen the history whole, back to the commit's
/// base. A metadata log that is cut short proves nothing: then `probe` should return an error.
pub async fn check_commit_status_strict<F: Future<Output = Result<bool, E>>, E: Display>(
    name: &str,
    new_metadata_location: &str,
    properties: &BTreeMap<String, String>,
    probe: impl FnMut() -> F,
) -> CommitStatus {
    const PREFIX: &str = "commit.status-check";
    let (started, limit) = (
        tokio::time::Instant::now(),
        total_timeout(properties, PREFIX),
    );
    let mut attempts = 0;
    // Java makes a second attempt however late it is.
    let has_time = |_: &E| {
        attempts += 1;
        attempts == 1 || started.elapsed() <= limit
    };
    match probe
        .retry(backoff(properties, PREFIX, 3, 1000))
        .when(has_time)
        .await
    {
        Ok(true) => CommitStatus::Success,
        Ok(false) => CommitStatus::Failure,
        Err(error) => {
            tracing::warn!("Cannot check the commit of {new_metadata_location} to {name}: {error}");
            CommitStatus::Unknown
        }
    }
}
