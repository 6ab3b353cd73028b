//! Tests the public functions that check whether a commit was applied.

#![cfg(test)]

use std::collections::BTreeMap;

use lakewarden::commit::CommitStatus::{Failure, Success, Unknown};
use lakewarden::commit::{CommitStatus, check_commit_status, check_commit_status_strict};
use tokio::time::Instant;

/// The result of one attempt to find the commit in the catalog.
type Response = Result<bool, &'static str>;

const FOUND: Response = Ok(true);
const NOT_FOUND: Response = Ok(false);
const UNAVAILABLE: Response = Err("the catalog is down");

#[derive(Clone, Copy)]
enum Mode {
    Lenient,
    Strict,
}

/// Checks a commit against a catalog that gives these responses, and then repeats the last one.
///
/// Returns the status, and the time of each attempt in milliseconds since the start.
async fn check(
    mode: Mode,
    settings: &[(&str, &str)],
    responses: &[Response],
) -> (CommitStatus, Vec<u128>) {
    let properties: BTreeMap<String, String> = settings
        .iter()
        .map(|(key, value)| (format!("commit.status-check.{key}"), value.to_string()))
        .collect();
    let start = Instant::now();
    let mut times = Vec::new();
    let probe = || {
        let response = responses[times.len().min(responses.len() - 1)];
        times.push(start.elapsed().as_millis());
        std::future::ready(response)
    };
    let location = "s3://b/1.metadata.json";
    let status = match mode {
        Mode::Lenient => check_commit_status("db.table", location, &properties, probe).await,
        Mode::Strict => check_commit_status_strict("db.view", location, &properties, probe).await,
    };
    (status, times)
}

#[tokio::test(start_paused = true)]
async fn only_the_strict_check_reports_a_missing_commit_as_failed() {
    for (mode, response, expected) in [
        (Mode::Lenient, FOUND, Success),
        (Mode::Strict, FOUND, Success),
        (Mode::Lenient, NOT_FOUND, Unknown),
        (Mode::Strict, NOT_FOUND, Failure),
    ] {
        assert_eq!(check(mode, &[], &[response]).await, (expected, vec![0]));
    }
}

#[tokio::test(start_paused = true)]
async fn errors_are_retried_as_the_table_properties_specify() {
    for mode in [Mode::Lenient, Mode::Strict] {
        let outcome = check(mode, &[], &[UNAVAILABLE]).await;
        assert_eq!(outcome, (Unknown, vec![0, 1000, 3000, 7000]));

        let outcome = check(mode, &[], &[UNAVAILABLE, FOUND]).await;
        assert_eq!(outcome, (Success, vec![0, 1000]));

        let (_, times) = check(mode, &[("num-retries", "0")], &[UNAVAILABLE]).await;
        assert_eq!(times, [0]);

        let (_, times) = check(mode, &[("num-retries", "junk")], &[UNAVAILABLE]).await;
        assert_eq!(times.len(), 4);

        let settings = [("min-wait-ms", "125"), ("max-wait-ms", "375")];
        let (_, times) = check(mode, &settings, &[UNAVAILABLE]).await;
        assert_eq!(times, [0, 125, 375, 750]);

        let settings = [("num-retries", "99"), ("total-timeout-ms", "2000")];
        let (_, times) = check(mode, &settings, &[UNAVAILABLE]).await;
        assert_eq!(times, [0, 1000, 3000]);
    }
}
