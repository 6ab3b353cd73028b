//! Timeouts, TLS settings and helpers for the HTTP clients of stores and catalogs.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use crate::api::known_properties::CA_BUNDLE;
use crate::api::properties::Properties;
use crate::common::{Error, ErrorKind};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may be silent.
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long one attempt may take in all, even if its response keeps trickling in.
const REQUEST_TIMEOUT: Duration = Duration::from_mins(10);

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
        .timeout(REQUEST_TIMEOUT)
        // HTTP/2 would put all concurrent transfers into one connection, which is slower.
        .http1_only()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .build()
        .map_err(|error| {
            Error::new(ErrorKind::WorkerFailed, "Cannot create an HTTP client.")
                .with_source(describe(&error))
        })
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

/// Reduces an XML error document to its code and message, and a JSON one to its message. Any other
/// text is returned unchanged.
///
/// The rest of such a document can quote the request, including its session token.
pub fn extract_error_message(text: &str) -> String {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase", default)]
    struct XmlError {
        code: String,
        message: String,
    }
    if let Some(start) = text.find("<Error>") {
        let error: XmlError = quick_xml::de::from_str(&text[start..]).unwrap_or_default();
        // Azure puts the request's id and time on further lines.
        let first_line = error.message.lines().next().unwrap_or_default();
        return format!("{}: {}", error.code, first_line.trim_end_matches('.'));
    }
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    json["error"]["message"].as_str().unwrap_or(text).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quoted_request_is_removed_from_an_error_document() {
        let body = "403: <?xml?><Error><Code>Bad</Code><Message>No.</Message>\
                    <CanonicalRequest>token</CanonicalRequest></Error>";
        assert_eq!(extract_error_message(body), "Bad: No");
    }
}
