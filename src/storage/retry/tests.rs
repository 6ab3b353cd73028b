use std::cell::Cell;

use futures::future::join_all;

use super::*;

fn policy() -> RetryPolicy {
    RetryPolicy {
        server: Server::new("the server"),
        timeout: DEFAULT_TIMEOUT,
        first_connection_timeout: DEFAULT_FIRST_CONNECTION_TIMEOUT,
        max_retries: usize::MAX,
    }
}

/// Sends a request to a server that has `trouble` for this many seconds. Returns whether it
/// succeeded, and the seconds that it took.
async fn send(policy: &RetryPolicy, trouble: Trouble, seconds: u64) -> (bool, u64) {
    let start = Instant::now();
    let attempt = || async move { start.elapsed().as_secs() >= seconds };
    let has_succeeded = policy
        .run(attempt, |is_up| (!is_up).then_some(trouble))
        .await;
    (has_succeeded, start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_request_survives_two_minutes_of_any_outage() {
    for trouble in [
        Trouble::Throttled(None),
        Trouble::Unavailable,
        Trouble::Unreachable,
    ] {
        let policy = policy();
        assert_eq!(send(&policy, trouble, 0).await, (true, 0));
        let (has_succeeded, seconds) = send(&policy, trouble, 120).await;
        assert!(
            has_succeeded && seconds <= 130,
            "{trouble:?} took {seconds} s"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn all_requests_share_the_timeout_of_one_outage() {
    let policy = policy();
    let (has_succeeded, seconds) = send(&policy, Trouble::Unavailable, 1000).await;
    assert!(!has_succeeded && (140..=150).contains(&seconds));
    assert!(send(&policy, Trouble::Unavailable, 1000).await.1 <= 10);

    // Both a success and a long silence end the outage.
    assert!(send(&policy, Trouble::Unavailable, 0).await.0);
    assert!(send(&policy, Trouble::Unavailable, 120).await.0);
    assert!(!send(&policy, Trouble::Unavailable, 1000).await.0);
    sleep(Duration::from_mins(5)).await;
    assert!(send(&policy, Trouble::Unavailable, 120).await.0);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_address_and_a_fault_are_reported_within_seconds() {
    for trouble in [Trouble::Unreachable, Trouble::Fault] {
        let (has_succeeded, seconds) = send(&policy(), trouble, 1000).await;
        assert!(
            !has_succeeded && seconds <= 6,
            "{trouble:?} took {seconds} s"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_as_long_as_the_server_asks() {
    let wait = |seconds| Trouble::Throttled(Some(Duration::from_secs(seconds)));
    assert_eq!(send(&policy(), wait(40), 1).await, (true, 40));
    assert_eq!(send(&policy(), wait(3600), 1).await, (false, 0));
}

#[test]
fn retry_after_is_a_number_of_seconds_or_a_date() {
    let parse = |text: &str| {
        let headers = HeaderMap::from_iter([(http::header::RETRY_AFTER, text.parse().unwrap())]);
        retry_after(&headers).map(|wait| wait.as_secs())
    };
    assert_eq!(parse("7"), Some(7));
    assert_eq!(parse("Sun, 06 Nov 1994 08:49:37 GMT"), Some(0));
    assert!(parse("Fri, 31 Dec 9999 23:59:59 GMT").unwrap() > 3600);
    assert_eq!(parse("-1"), None);
}

#[tokio::test(start_paused = true)]
async fn few_requests_are_throttled_by_a_server_that_takes_four_at_a_time() {
    let policy = policy();
    let in_flight = Cell::new(0);
    let throttled = Cell::new(0);
    let attempt = || async {
        in_flight.set(in_flight.get() + 1);
        let is_accepted = in_flight.get() <= 4;
        sleep(Duration::from_millis(50)).await;
        in_flight.set(in_flight.get() - 1);
        throttled.set(throttled.get() + usize::from(!is_accepted));
        is_accepted
    };
    let client = |_| async {
        for _ in 0..20 {
            let trouble_of =
                |is_accepted: &bool| (!is_accepted).then_some(Trouble::Throttled(None));
            assert!(policy.run(attempt, trouble_of).await);
        }
    };
    join_all((0..64).map(client)).await;
    assert!(
        throttled.get() < 64 * 20 / 2,
        "{} were throttled",
        throttled.get()
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_not_polled_blocks_no_other() {
    let limit = ConcurrencyLimit::default();
    limit.acquire().await.record_throttling();
    let _forgotten = limit.acquire().await;
    let start = Instant::now();
    limit.acquire().await;
    assert_eq!(start.elapsed().as_secs(), 2);
}
