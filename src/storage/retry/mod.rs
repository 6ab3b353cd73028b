//! The retry policy of every store and catalog. `docs/operations/outages.md` describes it.
//!
//! Each client only says what kind of trouble an attempt has met. This module decides whether and
//! when the request is sent again, and how many requests may be in flight meanwhile.

mod concurrency;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::DateTime;
use http::{HeaderMap, StatusCode};
use tokio::time::{Instant, sleep};

use self::concurrency::ConcurrencyLimit;
use crate::api::known_properties::{FIRST_CONNECTION_TIMEOUT, RETRY_TIMEOUT};
use crate::api::properties::Properties;
use crate::common::{Error, ErrorKind, duration, host};

/// The environment variable that changes the default of [`RETRY_TIMEOUT`].
const TIMEOUT_VARIABLE: &str = "LAKEWARDEN_RETRY_TIMEOUT";
/// This outlasts an outage of two minutes, with time for one more attempt.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(150);
/// A request is signed only once, and a signature is valid for 15 minutes.
pub const MAX_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_DELAY: Duration = Duration::from_millis(200);
/// The jitter makes each delay up to twice as long.
const MAX_DELAY: Duration = Duration::from_secs(5);
const MAX_RETRIES_OF_A_FAULT: usize = 4;
/// Trouble that lasts this long is logged, and again after each further period.
const WARNING_INTERVAL: Duration = Duration::from_secs(15);

/// A reason to send a request again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// The server asks for fewer requests, and may say how long to wait.
    Throttled(Option<Duration>),
    /// The server did not respond, or responded that it is out of service.
    Unavailable,
    /// No connection could be made.
    Unreachable,
    /// The server failed in a way that may be caused by this request, and may never pass.
    Fault,
}

impl Trouble {
    /// Returns the trouble that an HTTP response shows, if it shows any.
    pub fn of_response(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        match status.as_u16() {
            429 | 503 => Some(Self::Throttled(retry_after(headers))),
            408 | 500 | 502 | 504 => Some(Self::Unavailable),
            _ => None,
        }
    }

    pub fn of_network_error(error: &reqwest::Error) -> Self {
        if error.is_connect() {
            Self::Unreachable
        } else {
            Self::Unavailable
        }
    }
}

/// Parses `Retry-After`, which is either a number of seconds or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let time = DateTime::parse_from_rfc2822(text).ok()?.to_utc();
    Some((time - host::utc_now()).to_std().unwrap_or_default())
}

/// What all requests to one server have found out about it.
pub struct Server {
    /// The name in log lines. It contains no credentials.
    name: String,
    concurrency: ConcurrencyLimit,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    has_been_reached: bool,
    /// This is set while no request has succeeded since one failed.
    outage: Option<Outage>,
    last_warning: Option<Instant>,
}

struct Outage {
    start: Instant,
    last_failure: Instant,
}

impl Server {
    pub fn new(name: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            concurrency: ConcurrencyLimit::default(),
            health: Mutex::default(),
        })
    }

    fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Retries the requests to one server. Clones share what is known about that server.
#[derive(Clone)]
pub struct RetryPolicy {
    server: Arc<Server>,
    timeout: Duration,
    first_connection_timeout: Duration,
    max_retries: usize,
}

fn parse_timeout(name: &str, text: &str) -> Result<Duration, Error> {
    let timeout = duration::parse(text).ok();
    timeout
        .filter(|timeout| *timeout <= MAX_TIMEOUT)
        .ok_or_else(|| {
            Error::new(ErrorKind::InvalidSpec, format!("{name} is invalid."))
                .with_hint("Set it to a duration of at most 10m, such as 30s.")
        })
}

impl RetryPolicy {
    pub fn new(server: Arc<Server>, properties: &Properties) -> Result<Self, Error> {
        let timeout = match (
            properties.get(RETRY_TIMEOUT),
            std::env::var(TIMEOUT_VARIABLE),
        ) {
            (Some(text), _) => parse_timeout(RETRY_TIMEOUT, text)?,
            (None, Ok(text)) => parse_timeout(TIMEOUT_VARIABLE, &text)?,
            (None, Err(_)) => DEFAULT_TIMEOUT,
        };
        let first_connection_timeout = match properties.get(FIRST_CONNECTION_TIMEOUT) {
            Some(text) => parse_timeout(FIRST_CONNECTION_TIMEOUT, text)?,
            None => DEFAULT_FIRST_CONNECTION_TIMEOUT,
        };
        Ok(Self {
            server,
            timeout,
            first_connection_timeout: first_connection_timeout.min(timeout),
            max_retries: usize::MAX,
        })
    }

    /// Also limits the number of retries of each request.
    pub fn with_max_retries(self, max_retries: usize) -> Self {
        Self {
            max_retries,
            ..self
        }
    }

    /// Calls `send` until `trouble_of` finds no trouble in its result, or the time is up. Returns
    /// the last result.
    pub async fn run<T, F: Future<Output = T>>(
        &self,
        mut send: impl FnMut() -> F,
        mut trouble_of: impl FnMut(&T) -> Option<Trouble>,
    ) -> T {
        let mut retries = self.begin();
        loop {
            let permit = self.server.concurrency.acquire().await;
            let sent = Instant::now();
            let result = send().await;
            let Some(trouble) = trouble_of(&result) else {
                permit.record_success();
                self.record_response();
                return result;
            };
            if matches!(trouble, Trouble::Throttled(_)) {
                permit.record_throttling();
            }
            drop(permit);
            let Some(delay) = retries.next_delay(trouble, sent) else {
                return result;
            };
            drop(result);
            sleep(delay).await;
        }
    }

    /// Starts the retries of one request, for a caller that needs a loop of its own.
    pub fn begin(&self) -> Retries<'_> {
        let delays = ExponentialBuilder::new()
            .with_min_delay(FIRST_DELAY)
            .with_max_delay(MAX_DELAY)
            .with_max_times(self.max_retries)
            .with_jitter();
        Retries {
            policy: self,
            delays: delays.build(),
            first_sent: None,
            faults: 0,
        }
    }

    fn record_response(&self) {
        let mut health = self.server.health();
        health.has_been_reached = true;
        health.outage = None;
    }
}

/// The state of one request that may be retried.
pub struct Retries<'a> {
    policy: &'a RetryPolicy,
    delays: backon::ExponentialBackoff,
    first_sent: Option<Instant>,
    faults: usize,
}

impl Retries<'_> {
    /// Records that the attempt which was made at `sent` has failed. Returns how long to wait for
    /// the next one, or `None` if there must be none.
    ///
    /// The timeout counts from the start of the server's outage, if that came before this request.
    /// Otherwise every later request would wait for the whole timeout again.
    pub fn next_delay(&mut self, trouble: Trouble, sent: Instant) -> Option<Duration> {
        let policy = self.policy;
        let now = Instant::now();
        let mut health = policy.server.health();
        let mut start = *self.first_sent.get_or_insert(sent);
        health.has_been_reached |= trouble != Trouble::Unreachable;
        if trouble == Trouble::Fault {
            self.faults += 1;
        } else {
            // A failure long ago says nothing about the time in which no request was made.
            let outage = health.outage.take();
            let outage = outage.filter(|outage| sent <= outage.last_failure + policy.timeout);
            let outage_start = outage.map_or(sent, |outage| outage.start);
            health.outage = Some(Outage {
                start: outage_start,
                last_failure: now,
            });
            start = start.min(outage_start);
        }

        // A server that has never been reached is more likely to have a wrong address.
        let timeout = if health.has_been_reached {
            policy.timeout
        } else {
            policy.first_connection_timeout
        };
        let mut delay = self.delays.next()?;
        if let Trouble::Throttled(Some(requested)) = trouble {
            delay += requested;
        }
        if now + delay > start + timeout || self.faults > MAX_RETRIES_OF_A_FAULT {
            return None;
        }
        if now >= start.max(health.last_warning.unwrap_or(start)) + WARNING_INTERVAL {
            health.last_warning = Some(now);
            tracing::warn!(
                "Requests to {} have been failing or throttled for {} seconds. They are retried \
                 for {} in all.",
                policy.server.name,
                (now - start).as_secs(),
                duration::format(timeout)
            );
        }
        Some(delay)
    }
}
