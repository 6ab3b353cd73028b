//! Sends every HTTP request to an object store, under the [retry policy](super::retry).
//!
//! Both `object_store` and our own client use this. A failure that `object_store` would retry by
//! itself is passed on as an error that it does not retry, so that only one policy applies.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use http::{Method, StatusCode};
use memchr::memmem;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientOptions, RetryConfig};

use super::http::{self as web, extract_error_message};
use super::retry::{RetryPolicy, Server, Trouble};
use crate::api::properties::Properties;
use crate::common::Error;

/// The error codes with which S3 and Azure say that they have not acted on a request.
const THROTTLING_CODES: [&[u8]; 2] = [b"<Code>SlowDown</Code>", b"<Code>ServerBusy</Code>"];
/// S3 can report these in a response with the status 200, and gives the last one the status 400.
const TRANSIENT_CODES: [&[u8]; 3] = [
    b"<Error><Code>InternalError</Code>",
    b"<Error><Code>SlowDown</Code>",
    b"<Error><Code>RequestTimeout</Code>",
];

/// A request extension for a commit. It is sent again only if the store has not acted on it.
#[derive(Clone, Copy)]
pub struct AtMostOnce;

/// A request extension for a GET whose body is not streamed, so that a broken one can be retried.
#[derive(Clone, Copy)]
pub struct WholeBody;

/// The cause of the failure of a request of which no copy has left this process.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NeverSent(String);

/// The connections of one Catalog to its stores, and what it knows about their servers.
pub struct Transport {
    client: reqwest::Client,
    servers: Mutex<HashMap<String, Arc<Server>>>,
}

impl Transport {
    pub fn new(properties: &Properties) -> Result<Self, Error> {
        Ok(Self {
            client: web::client(properties)?,
            servers: Mutex::default(),
        })
    }

    /// Returns the service for the server that `url` points to.
    pub fn service(&self, url: &str, properties: &Properties) -> Result<StoreService, Error> {
        let origin = url::Url::parse(url).map(|url| url.origin().ascii_serialization());
        let origin = origin.unwrap_or_default();
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let server = servers.entry(origin.clone());
        let server = server.or_insert_with(|| Server::new(origin)).clone();
        Ok(StoreService {
            client: self.client.clone(),
            policy: RetryPolicy::new(server, properties)?,
            headers: http::HeaderMap::new(),
        })
    }
}

/// Returns the settings with which `object_store` resumes a download that has broken off.
pub fn resumption_config() -> RetryConfig {
    RetryConfig {
        max_retries: 5,
        retry_timeout: Duration::from_hours(24),
        ..Default::default()
    }
}

#[derive(Clone)]
pub struct StoreService {
    client: reqwest::Client,
    pub policy: RetryPolicy,
    /// These headers are added to every request, after it has been signed.
    pub headers: http::HeaderMap,
}

impl fmt::Debug for StoreService {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("StoreService")
    }
}

/// An attempt that has no response for the caller.
struct FailedAttempt {
    description: String,
    trouble: Option<Trouble>,
    /// Whether the store has certainly not acted on the request.
    had_no_effect: bool,
}

impl From<HttpError> for FailedAttempt {
    fn from(error: HttpError) -> Self {
        let is_unreachable = super::has_cause(&error, reqwest::Error::is_connect);
        Self {
            description: web::describe(&error),
            trouble: Some(if is_unreachable {
                Trouble::Unreachable
            } else {
                Trouble::Unavailable
            }),
            had_no_effect: is_unreachable,
        }
    }
}

fn contains_any(body: &[u8], codes: &[&[u8]]) -> bool {
    codes.iter().any(|code| memmem::find(body, code).is_some())
}

impl StoreService {
    async fn send_once(&self, request: &HttpRequest) -> Result<HttpResponse, FailedAttempt> {
        let mut copy = request.clone();
        copy.headers_mut().extend(self.headers.clone());
        let response = HttpService::call(&self.client, copy).await?;
        let status = response.status();
        let is_get = request.method() == Method::GET;
        if status.is_success() && is_get && request.extensions().get::<WholeBody>().is_none() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await?;
        let mut trouble = Trouble::of_response(status, &head.headers);
        // The response to a bulk delete can hold such errors for single keys.
        let is_error_document = memmem::find(&body, b"<DeleteResult").is_none();
        if !is_get && is_error_document && contains_any(&body, &TRANSIENT_CODES) {
            trouble = trouble.or(Some(Trouble::Unavailable));
        }
        if trouble.is_none() && !status.is_server_error() {
            return Ok(HttpResponse::from_parts(head, body.into()));
        }
        // Any other 503 may come from a proxy that has passed the request on.
        let is_throttled = status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::SERVICE_UNAVAILABLE
                && contains_any(&body, &THROTTLING_CODES));
        let message = extract_error_message(&String::from_utf8_lossy(&body));
        let mut description = format!("HTTP {}, {message}", status.as_u16());
        if status == StatusCode::NOT_IMPLEMENTED && request.headers().contains_key("if-none-match")
        {
            description += ". The store does not support conditional writes, which commits need";
        }
        Err(FailedAttempt {
            description,
            trouble,
            had_no_effect: is_throttled,
        })
    }
}

#[async_trait]
impl HttpService for StoreService {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_commit = request.extensions().get::<AtMostOnce>().is_some();
        let mut has_connected = false;
        let trouble_of = |result: &Result<HttpResponse, FailedAttempt>| {
            let failed = result.as_ref().err()?;
            has_connected |= failed.trouble != Some(Trouble::Unreachable);
            failed
                .trouble
                .filter(|_| !is_commit || failed.had_no_effect)
        };
        let result = self
            .policy
            .run(|| self.send_once(&request), trouble_of)
            .await;
        result.map_err(|failed| {
            if is_commit && !has_connected {
                return HttpError::new(HttpErrorKind::Unknown, NeverSent(failed.description));
            }
            HttpError::new_boxed(HttpErrorKind::Unknown, failed.description.into())
        })
    }
}

impl HttpConnector for StoreService {
    fn connect(&self, _options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
