//! Timeouts, retries, TLS settings and helpers for the HTTP clients of stores and catalogs.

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
const MAX_RETRY_DELAY: Duration = Duration::from_secs(20);

/// Returns the certificates of the Catalog's CA bundle, which are trusted in addition to the
/// system's. `parse` converts PEM into the certificate type of the caller's HTTP client.
pub fn ca_certificates<T, E>(
    properties: &Properties,
    parse: fn(&[u8]) -> Result<Vec<T>, E>,
) -> Result<Vec<T>, Error> {
    let Some(pem) = properties.get(CA_BUNDLE) else {
        return Ok(Vec::new());
    };
    parse(pem.as_bytes())
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidSpec,
                "spec.caBundleRef: the referenced key contains no certificate.",
            )
            .with_hint("Put one or more certificates in PEM format there.")
        })
}

/// Builds a client that neither follows redirects nor retries. Only the caller knows which requests
/// are safe to send twice, and which hosts may receive its credentials.
pub fn client(properties: &Properties) -> Result<reqwest::Client, Error> {
    let certificates = ca_certificates(properties, reqwest::Certificate::from_pem_bundle)?;
    reqwest::Client::builder()
        .tls_certs_merge(certificates)
        .user_agent(concat!("lakewarden/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .build()
        .map_err(|error| {
            Error::new(ErrorKind::WorkerFailed, "Cannot create an HTTP client.")
                .with_source(describe(&error))
        })
}

pub fn backoff(retries: usize) -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(FIRST_RETRY_DELAY)
        .with_max_delay(MAX_RETRY_DELAY)
        .with_max_times(retries)
        .with_jitter()
}

/// Returns whether a request that failed with this status may succeed if it is sent again.
pub fn is_transient(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

/// Percent-encodes every character except those that RFC 3986 calls unreserved.
pub fn encode(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Formats a URL for a message. It omits the user part and the query, which may hold credentials.
pub fn public_url(url: &url::Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Formats an error together with its root cause, which has details such as "connection refused".
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    match std::iter::successors(error.source(), |&error| error.source()).last() {
        Some(cause) => format!("{error}: {cause}"),
        None => error.to_string(),
    }
}
