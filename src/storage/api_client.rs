//! The code that S3, GCS and Azure share: a client for the requests that `object_store` does not
//! send for us, and the conversion of listed keys into entries.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use http::{HeaderMap, Method};
use object_store::client::{HttpError, HttpRequest, HttpRequestBody, HttpService};
use object_store::{Certificate, ClientOptions};

use super::http::{self as web, CONNECT_TIMEOUT, READ_TIMEOUT, extract_error_message};
use super::transport::{AtMostOnce, NeverSent, StoreService, WholeBody};
use super::{Entry, EntryKind, FileStat, StoreError, has_cause};
use crate::api::properties::Properties;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::secrets::Secrets;
use crate::common::text::shorten;

/// How many files are deleted concurrently in a store that needs one request for each file.
pub const CONCURRENT_SINGLE_DELETES: usize = 16;
pub const NOT_FOUND: u16 = 404;
/// The most bytes of a response's body that an error message quotes.
const MAX_QUOTED_BYTES: usize = 500;

/// Adds a signature or a token to a request.
#[async_trait]
pub trait Authorizer: Send + Sync {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError>;
}

/// A request to the HTTP API of an object store, before it is authorized.
pub struct ApiRequest {
    /// The permission or operation that the error names if access is denied.
    action: &'static str,
    method: Method,
    url: String,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
    accepted_statuses: &'static [u16],
    may_retry: bool,
}

impl ApiRequest {
    pub fn new(action: &'static str, method: Method, url: String) -> Self {
        Self {
            action,
            method,
            url,
            headers: Vec::new(),
            body: Bytes::new(),
            accepted_statuses: &[],
            may_retry: true,
        }
    }

    /// Sets the body and `Content-Length`. Servers require that header even for an empty body.
    pub fn with_body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        let length = self.body.len().to_string();
        self.with_header("content-length", length)
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    /// Makes [`ApiClient::send`] return a response with one of these statuses instead of an error.
    /// A 2xx status is always accepted.
    pub fn accepting(mut self, statuses: &'static [u16]) -> Self {
        self.accepted_statuses = statuses;
        self
    }

    /// Ensures that the request is sent again only if the store has not acted on it.
    pub fn without_retry(mut self) -> Self {
        self.may_retry = false;
        self
    }

    fn to_http(&self) -> Result<HttpRequest, StoreError> {
        let mut builder = http::Request::builder().method(&self.method).uri(&self.url);
        builder = builder.extension(WholeBody);
        if !self.may_retry {
            builder = builder.extension(AtMostOnce);
        }
        for (name, value) in &self.headers {
            builder = builder.header(*name, value);
        }
        builder
            .body(HttpRequestBody::from(self.body.clone()))
            .map_err(|error| StoreError::Other(error.to_string()))
    }
}

pub struct ApiResponse {
    pub status: u16,
    pub body: String,
    headers: HeaderMap,
    secrets: Secrets,
}

impl ApiResponse {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns the status and the server's error message, redacted and shortened.
    pub fn error_summary(&self) -> String {
        // Redaction must come first, because it cannot find a secret that was cut in two.
        let message = self.secrets.redact(&extract_error_message(&self.body));
        let message = shorten(&message, MAX_QUOTED_BYTES);
        format!("HTTP {}, {message}", self.status)
    }
}

/// Authorizes and sends requests to one object store.
#[derive(Clone)]
pub struct ApiClient {
    pub service: StoreService,
    authorizer: Arc<dyn Authorizer>,
    secrets: Secrets,
}

impl ApiClient {
    pub fn new(
        properties: &Properties,
        authorizer: impl Authorizer + 'static,
        service: StoreService,
    ) -> Self {
        Self {
            service,
            authorizer: Arc::new(authorizer),
            secrets: properties.secrets().clone(),
        }
    }

    /// Sends a request, with retries, and reads the whole response.
    ///
    /// Any status that the request does not accept is an error, and 401 and 403 are
    /// [`StoreError::Denied`].
    pub async fn send(&self, request: ApiRequest) -> Result<ApiResponse, StoreError> {
        let mut http_request = request.to_http()?;
        let host = http_request.uri().host().unwrap_or_default().to_owned();
        self.authorizer.authorize(&mut http_request).await?;
        let request_error = |error: HttpError| {
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            let cause = self.secrets.redact(&cause.unwrap_or_default());
            let cause = shorten(&cause, MAX_QUOTED_BYTES);
            let problem = format!("a request to {host} failed: {cause}");
            if has_cause(&error, |_: &NeverSent| true) {
                StoreError::NotSent(problem)
            } else {
                StoreError::Other(problem)
            }
        };
        let response = self.service.call(http_request).await;
        let (head, body) = response.map_err(request_error)?.into_parts();
        let body = body.bytes().await.map_err(request_error)?;
        let response = ApiResponse {
            status: head.status.as_u16(),
            body: String::from_utf8_lossy(&body).into_owned(),
            headers: head.headers,
            secrets: self.secrets.clone(),
        };
        if head.status.is_success() || request.accepted_statuses.contains(&response.status) {
            return Ok(response);
        }
        let summary = response.error_summary();
        Err(
            match (response.status, response.header("x-amz-bucket-region")) {
                (401 | 403, _) => StoreError::Denied(format!("{}, {summary}", request.action)),
                (301 | 400, Some(region)) => StoreError::Other(format!(
                    "{summary}. Check that s3.region is the bucket's region, which is {region}"
                )),
                (300..=399, _) => {
                    StoreError::Other(format!("{summary}. Check the store's region and endpoint"))
                }
                _ => StoreError::Other(summary),
            },
        )
    }
}

/// One page of a listing.
#[derive(Debug, PartialEq)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// The continuation token. It is absent or empty on the last page.
    pub next_token: Option<String>,
}

/// Returns the continuation token for the next request, or `None` if the listing is complete.
///
/// Fails if the server returned the token that it was sent, because the listing would never end.
pub fn check_next_token(
    sent: Option<&str>,
    received: Option<String>,
) -> Result<Option<String>, StoreError> {
    match received.filter(|token| !token.is_empty()) {
        Some(token) if Some(token.as_str()) == sent => Err(StoreError::Other(
            "the store keeps returning the same page of the listing".to_owned(),
        )),
        token => Ok(token),
    }
}

/// Returns the options with which `object_store` requests the credentials for the server at `url`.
pub fn client_options(properties: &Properties, url: &str) -> Result<ClientOptions, Error> {
    let mut options = ClientOptions::new()
        .with_allow_http(url.starts_with("http:"))
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_read_timeout(READ_TIMEOUT);
    for certificate in web::ca_certificates(properties, Certificate::from_pem_bundle)? {
        options = options.with_root_certificate(certificate);
    }
    Ok(options)
}

/// Returns the key of a file in its bucket, which has no leading slash.
pub fn object_key(file: &Location) -> &str {
    file.path().trim_start_matches('/')
}

/// Returns the prefix of all keys in a directory. It ends with a slash, except that it is empty
/// for the root of a bucket.
pub fn key_prefix(directory: &Location) -> String {
    format!("{}/", directory.path())[1..].to_owned()
}

/// Percent-encodes each segment of a path, and keeps the slashes.
pub fn encode_path(path: &str) -> String {
    path.split('/')
        .map(web::encode)
        .collect::<Vec<_>>()
        .join("/")
}

pub fn malformed_response(problem: impl std::fmt::Display) -> StoreError {
    StoreError::Other(format!(
        "the store's response was not understood ({problem}). Check the store's endpoint"
    ))
}

fn relative_key<'a>(prefix: &str, key: &'a str) -> Result<&'a str, StoreError> {
    key.strip_prefix(prefix)
        .ok_or_else(|| malformed_response("it lists a key outside the requested prefix"))
}

/// Returns whether a request to delete this key is certain to delete this key and no other.
///
/// Servers and proxies disagree on whether `a//b` and `a/../b` are distinct keys, and XML alters
/// control characters, so a request for such a key might delete a different object. XML also
/// forbids U+FFFE and U+FFFF, so a key that contains one would fail a whole bulk delete.
fn is_safe_to_address(key: &str) -> bool {
    let is_unsafe_in_xml =
        |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}');
    !key.contains(is_unsafe_in_xml)
        && key
            .split('/')
            .all(|segment| !matches!(segment, "" | "." | ".."))
}

/// Converts a listed object into an entry whose key is relative to `prefix`.
///
/// Returns `None` for a directory marker. Fails if the key does not start with `prefix`.
pub fn file_entry(
    prefix: &str,
    key: &str,
    size: i64,
    modified: DateTime<Utc>,
) -> Result<Option<Entry>, StoreError> {
    let key = relative_key(prefix, key)?;
    if key.is_empty() || key.ends_with('/') {
        return Ok(None);
    }
    let kind = if is_safe_to_address(key) {
        EntryKind::File
    } else {
        EntryKind::Irregular
    };
    Ok(Some(Entry {
        key: key.to_owned(),
        kind,
        stat: Some(FileStat {
            size,
            modified_micros: modified.timestamp_micros(),
        }),
    }))
}

/// Converts a listed common prefix into an entry whose key is relative to `prefix`.
pub fn directory_entry(prefix: &str, key: &str) -> Result<Entry, StoreError> {
    let key = relative_key(prefix, key)?;
    Ok(Entry {
        key: key.strip_suffix('/').unwrap_or(key).to_owned(),
        kind: EntryKind::Directory,
        stat: None,
    })
}
