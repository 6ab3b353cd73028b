//! What the object stores share: requests of our own making, and listings that take every key as it is.

use std::sync::Arc;

use async_trait::async_trait;
use backon::Retryable;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::stream::{self, BoxStream, StreamExt};
use http::{HeaderMap, Method};
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpRequestBody};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};
use serde::Deserialize;

use super::http::{self as web, CONNECT_TIMEOUT, FIRST_RETRY_DELAY, READ_TIMEOUT};
use super::{Entry, EntryKind, Stat, StoreError, is_failure_to_connect};
use crate::api::properties::Properties;
use crate::common::Error;
use crate::common::location::Location;
use crate::common::secrets::Secrets;
use crate::common::text::shorten;

pub const DEFAULT_RETRIES: usize = 5;
/// How many files are deleted at once, where each takes a request.
pub const SINGLE_DELETES: usize = 16;

#[async_trait]
pub trait Authorizer: Send + Sync {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError>;
}

pub struct Call {
    /// What a policy must allow for it.
    pub action: &'static str,
    pub method: Method,
    pub url: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// Statuses that are answers, and no errors, although they are not 2xx.
    pub expected: &'static [u16],
    pub may_repeat: bool,
}

impl Call {
    pub fn new(action: &'static str, method: Method, url: String) -> Self {
        Self {
            action,
            method,
            url,
            headers: Vec::new(),
            body: Bytes::new(),
            expected: &[],
            may_repeat: true,
        }
    }

    /// With its length, which servers ask for even when it is 0.
    pub fn sending(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self.headers
            .push(("content-length", self.body.len().to_string()));
        self
    }

    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn expecting(self, expected: &'static [u16]) -> Self {
        Self { expected, ..self }
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    secrets: Secrets,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn complaint(&self) -> String {
        // A secret that shortening has cut in two would no longer be found.
        let text = self.secrets.redact(&without_request_echo(&self.text));
        format!("HTTP {}, {}", self.status, shorten(&text, 500))
    }
}

struct FailedAttempt {
    error: StoreError,
    transient: bool,
}

#[derive(Clone)]
pub struct Remote {
    client: HttpClient,
    authorizer: Arc<dyn Authorizer>,
    secrets: Secrets,
    pub retries: usize,
}

impl Remote {
    pub fn new(
        properties: &Properties,
        authorizer: impl Authorizer + 'static,
        retries: usize,
    ) -> Result<Self, Error> {
        let client = HttpClient::new(web::client(properties)?);
        Ok(Self {
            client,
            authorizer: Arc::new(authorizer),
            secrets: properties.secrets().clone(),
            retries,
        })
    }

    pub async fn send(&self, call: Call) -> Result<Reply, StoreError> {
        let attempts = (|| self.attempt(&call)).retry(web::backoff(self.retries));
        attempts
            .when(|failed| failed.transient && call.may_repeat)
            .await
            .map_err(|failed| failed.error)
    }

    async fn attempt(&self, call: &Call) -> Result<Reply, FailedAttempt> {
        let lasting = |error| FailedAttempt {
            error,
            transient: false,
        };
        let request = http::Request::builder().method(&call.method).uri(&call.url);
        let request = call.headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        });
        let request = request.body(HttpRequestBody::from(call.body.clone()));
        let mut request = request.map_err(|error| lasting(StoreError::Other(error.to_string())))?;
        let server = request
            .uri()
            .authority()
            .map(ToString::to_string)
            .unwrap_or_default();
        self.authorizer
            .authorize(&mut request)
            .await
            .map_err(lasting)?;

        let broken = |error: HttpError| {
            let server = server.rsplit('@').next().unwrap_or_default();
            let problem = format!("no whole answer from {server}: {}", web::describe(&error));
            let is_unsent = !call.may_repeat && is_failure_to_connect(&error);
            let error = if is_unsent {
                StoreError::NotSent(problem)
            } else {
                StoreError::Other(problem)
            };
            FailedAttempt {
                error,
                transient: true,
            }
        };
        let (head, body) = self
            .client
            .execute(request)
            .await
            .map_err(broken)?
            .into_parts();
        let text = String::from_utf8_lossy(&body.bytes().await.map_err(broken)?).into_owned();
        let reply = Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            text,
            secrets: self.secrets.clone(),
        };
        let error = match reply.status {
            status if head.status.is_success() || call.expected.contains(&status) => {
                return Ok(reply);
            }
            401 | 403 => StoreError::Denied(format!("{}, {}", call.action, reply.complaint())),
            300..=399 => StoreError::Other(format!(
                "{}: check the store's region and endpoint",
                reply.complaint()
            )),
            _ => StoreError::Other(reply.complaint()),
        };
        Err(FailedAttempt {
            error,
            transient: web::is_transient(head.status),
        })
    }

    /// `call` asks for the page with a token, and `read` gives its entries and the next token.
    pub fn pages(
        &self,
        call: impl Fn(Option<&str>) -> Call + Send + Sync + 'static,
        read: impl Fn(&str) -> Result<Page, StoreError> + Send + Sync + 'static,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let shared = Arc::new((self.clone(), call, read));
        stream::try_unfold(Some(None), move |next: Option<Option<String>>| {
            let shared = shared.clone();
            async move {
                let (Some(token), (remote, call, read)) = (next, shared.as_ref()) else {
                    return Ok(None);
                };
                let (entries, next) = read(&remote.send(call(token.as_deref())).await?.text)?;
                let next = next_token(token.as_deref(), next)?;
                Ok(Some((entries, next.map(Some))))
            }
        })
        .boxed()
    }
}

pub fn next_token(used: Option<&str>, given: Option<String>) -> Result<Option<String>, StoreError> {
    match given.filter(|next| !next.is_empty()) {
        Some(next) if Some(next.as_str()) == used => Err(StoreError::Other(
            "the store's listing repeats one page".to_owned(),
        )),
        next => Ok(next),
    }
}

/// For `object_store`'s client of the server at `url`.
pub fn client_options(properties: &Properties, url: &str) -> Result<ClientOptions, Error> {
    let options = ClientOptions::new()
        .with_allow_http(url.starts_with("http:"))
        .with_timeout_disabled()
        .with_connect_timeout(CONNECT_TIMEOUT)
        .with_read_timeout(READ_TIMEOUT);
    let authorities = web::authorities(properties, Certificate::from_pem_bundle)?;
    Ok(authorities
        .into_iter()
        .fold(options, ClientOptions::with_root_certificate))
}

pub fn retry_config(max_retries: usize) -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: FIRST_RETRY_DELAY,
        ..Default::default()
    };
    RetryConfig {
        backoff,
        max_retries,
        ..Default::default()
    }
}

/// The entries of one page, and the token of the next.
pub type Page = (Vec<Entry>, Option<String>);

pub fn key_of(file: &Location) -> &str {
    file.path().trim_start_matches('/')
}

pub fn key_prefix(directory: &Location) -> String {
    format!("{}/", directory.path())[1..].to_owned()
}

/// Each segment encoded, and the slashes kept.
pub fn encoded_path(path: &str) -> String {
    path.split('/')
        .map(web::encode)
        .collect::<Vec<_>>()
        .join("/")
}

pub fn malformed(problem: impl std::fmt::Display) -> StoreError {
    StoreError::Other(format!(
        "the store's answer was not understood ({problem}): check its endpoint"
    ))
}

fn below<'a>(prefix: &str, key: &'a str) -> Result<&'a str, StoreError> {
    key.strip_prefix(prefix)
        .ok_or_else(|| malformed("a key outside the listed prefix"))
}

/// Servers and proxies disagree on whether `a//b` and `a/../b` are keys of their own, and XML mangles control
/// characters, so a request to delete such a key might hit another. Two more, XML forbids: they would fail a whole batch.
fn is_plain(key: &str) -> bool {
    !key.contains(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
        && key
            .split('/')
            .all(|segment| !matches!(segment, "" | "." | ".."))
}

/// `None` for a directory's marker.
pub fn listed_file(
    prefix: &str,
    key: &str,
    size: i64,
    modified: DateTime<Utc>,
) -> Result<Option<Entry>, StoreError> {
    let key = below(prefix, key)?;
    Ok((!key.is_empty() && !key.ends_with('/')).then(|| Entry {
        key: key.to_owned(),
        kind: if is_plain(key) {
            EntryKind::File
        } else {
            EntryKind::Irregular
        },
        stat: Some(Stat {
            size,
            modified_micros: modified.timestamp_micros(),
        }),
    }))
}

pub fn listed_directory(prefix: &str, key: &str) -> Result<Entry, StoreError> {
    let key = below(prefix, key)?;
    Ok(Entry {
        key: key.strip_suffix('/').unwrap_or(key).to_owned(),
        kind: EntryKind::Directory,
        stat: None,
    })
}

/// Cuts an error document down to its code and message: the rest can quote the request, session token and all.
pub fn without_request_echo(text: &str) -> String {
    #[derive(Default, Deserialize)]
    #[serde(rename_all = "PascalCase", default)]
    struct Document {
        code: String,
        message: String,
    }
    if let Some(start) = text.find("<Error>") {
        let error: Document = quick_xml::de::from_str(&text[start..]).unwrap_or_default();
        // Azure goes on with the request's id and time.
        return format!(
            "{}: {}",
            error.code,
            error
                .message
                .lines()
                .next()
                .unwrap_or_default()
                .trim_end_matches('.')
        );
    }
    let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
    json["error"]["message"].as_str().unwrap_or(text).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_loses_its_copy_of_the_request() {
        let body = "403: <?xml?><Error><Code>Bad</Code><Message>No.</Message><CanonicalRequest>token</CanonicalRequest></Error>";
        assert_eq!(without_request_echo(body), "Bad: No");
    }
}
