#![cfg(test)]

use std::collections::BTreeMap;

use lakewarden::commit::CommitStatus::{Failure, Success, Unknown};
use lakewarden::commit::{CommitStatus, check_commit_status, check_commit_status_strict};
use tokio::time::Instant;

/// The status, and when each probe came, in milliseconds of a paused clock. The last answer
/// repeats.
async fn check(
    strict: bool,
    settings: &[(&str, &str)],
    answers: &[Result<bool, &'static str>],
) -> (CommitStatus, Vec<u128>) {
    let properties: BTreeMap<String, String> = settings
        .iter()
        .map(|(key, value)| (format!("commit.status-check.{key}"), value.to_string()))
        .collect();
    let (started, mut times) = (Instant::now(), Vec::new());
    let probe = || {
        times.push(started.elapsed().as_millis());
        std::future::ready(answers[times.len().min(answers.len()) - 1])
    };
    let status = match strict {
        true => {
            check_commit_status_strict("db.view", "s3://b/1.metadata.json", &properties, probe)
                .await
        }
        false => {
            check_commit_status("db.table", "s3://b/1.metadata.json", &properties, probe).await
        }
    };
    (status, times)
}

#[tokio::test(start_paused = true)]
async fn only_the_strict_check_takes_absence_for_failure() {
    assert_eq!(check(false, &[], &[Ok(true)]).await, (Success, vec![0]));
    assert_eq!(check(true, &[], &[Ok(true)]).await, (Success, vec![0]));
    assert_eq!(check(false, &[], &[Ok(false)]).await, (Unknown, vec![0]));
    assert_eq!(check(true, &[], &[Ok(false)]).await, (Failure, vec![0]));
}

#[tokio::test(start_paused = true)]
async fn errors_are_retried_by_the_tables_properties() {
    let down = [Err("down")];
    for strict in [false, true] {
        assert_eq!(
            check(strict, &[], &down).await,
            (Unknown, vec![0, 1000, 3000, 7000])
        );
        assert_eq!(
            check(strict, &[], &[Err("down"), Ok(true)]).await,
            (Success, vec![0, 1000])
        );
        assert_eq!(check(strict, &[("num-retries", "0")], &down).await.1, [0]);
        assert_eq!(
            check(strict, &[("num-retries", "junk")], &down)
                .await
                .1
                .len(),
            4
        );
        assert_eq!(
            check(
                strict,
                &[("min-wait-ms", "125"), ("max-wait-ms", "375")],
                &down
            )
            .await
            .1,
            [0, 125, 375, 750]
        );
        assert_eq!(
            check(
                strict,
                &[("num-retries", "99"), ("total-timeout-ms", "2000")],
                &down
            )
            .await
            .1,
            [0, 1000, 3000]
        );
    }
}
