//! What the HTTP clients of stores and catalogs share.

use std::time::Duration;

use backon::ExponentialBuilder;
use http::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::api::known_properties::CA_BUNDLE;
use crate::api::properties::Properties;
use crate::common::{Error, ErrorKind};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
pub const FIRST_RETRY_DELAY: Duration = Duration::from_millis(200);

/// The private authorities that are trusted beside the system's, as `parse` makes them for its client.
pub fn authorities<T, E>(
    properties: &Properties,
    parse: fn(&[u8]) -> Result<Vec<T>, E>,
) -> Result<Vec<T>, Error> {
    let Some(pem) = properties.get(CA_BUNDLE) else {
        return Ok(Vec::new());
    };
    parse(pem.as_bytes())
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidSpec,
                "spec.caBundleRef: that key holds no certificate. Give it one or more, in PEM.",
            )
        })
}

/// It neither redirects nor retries: callers decide what may be sent twice, and where credentials go.
pub fn client(properties: &Properties) -> Result<reqwest::Client, Error> {
    reqwest::Client::builder()
        .tls_certs_merge(authorities(
            properties,
            reqwest::Certificate::from_pem_bundle,
        )?)
        .user_agent(concat!("lakewarden/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .build()
        .map_err(|error| {
            Error::new(
                ErrorKind::WorkerFailed,
                format!("Cannot make an HTTP client: {}", describe(&error)),
            )
        })
}

pub fn backoff(retries: usize) -> ExponentialBuilder {
    let longest = Duration::from_secs(20);
    ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY_DELAY)
        .with_max_delay(longest)
        .with_max_times(retries)
        .with_jitter()
}

pub fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

/// Encodes all but RFC 3986's unreserved characters.
pub fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// A URL for messages, without the user part and the query, which may hold credentials.
pub fn public_url(url: &url::Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// An error and its root cause, where "connection refused" is.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    match std::iter::successors(error.source(), |&error| error.source()).last() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}
