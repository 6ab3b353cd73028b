//! Sends one HTTP request to a catalog or its token endpoint, and interprets the reply.

use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use crate::api::properties::is_credential_header;
use crate::common::secrets::Secrets;
use crate::common::{Error, ErrorKind, limits};
use crate::storage::retry::{RetryPolicy, Trouble};
use crate::storage::{http, metadata_memory};

/// The status with which the Iceberg REST protocol reports an expired token.
pub const AUTHENTICATION_TIMEOUT: u16 = 419;

pub struct Reply {
    pub status: StatusCode,
    trouble: Option<Trouble>,
    /// The request's URL without its user part and its query, which may hold credentials.
    url: String,
    body: Vec<u8>,
    method: reqwest::Method,
    /// The credentials in the request's headers. They are redacted, since a server may quote them.
    sent_credentials: Secrets,
}

/// Whether the server can have acted on a request that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The server cannot have acted: the request could not be built, or no connection was made.
    NotSent,
    /// The request may have arrived.
    Unknown,
}

/// The reason why a request has no reply.
#[derive(Debug)]
pub struct SendError {
    pub delivery: Delivery,
    pub error: Error,
}

/// Converts the error of a step that prepares a request, such as getting a token.
///
/// Never use this conversion once the request may have been sent.
impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self {
            delivery: Delivery::NotSent,
            error,
        }
    }
}

impl From<SendError> for Error {
    fn from(send_error: SendError) -> Self {
        send_error.error
    }
}

fn no_reply(delivery: Delivery, error: reqwest::Error) -> SendError {
    let message = match error.url() {
        Some(url) => format!("The catalog at {} did not respond.", http::public_url(url)),
        None => "The catalog did not respond.".to_owned(),
    };
    SendError {
        delivery,
        error: Error::new(ErrorKind::CatalogUnavailable, message)
            .with_source(http::describe(&error.without_url()))
            .with_hint("Check spec.rest.uri."),
    }
}

fn credentials_of(request: &reqwest::Request) -> Secrets {
    let credentials = Secrets::default();
    for (name, value) in request.headers() {
        if is_credential_header(name.as_str()) {
            credentials.add_credential(&String::from_utf8_lossy(value.as_bytes()));
        }
    }
    credentials
}

async fn send_once(request: RequestBuilder) -> Result<Reply, SendError> {
    let (client, request) = request.build_split();
    let request = request.map_err(|error| no_reply(Delivery::NotSent, error))?;
    let sent_credentials = credentials_of(&request);
    let method = request.method().clone();
    let url = http::public_url(request.url());
    let mut response = client.execute(request).await.map_err(|error| {
        // The client neither follows redirects nor retries. So a failure to connect occurs before
        // any byte of the request has been sent.
        if error.is_connect() || error.is_builder() {
            no_reply(Delivery::NotSent, error)
        } else {
            no_reply(Delivery::Unknown, error)
        }
    })?;
    let mut body = Vec::new();
    let mut size = response.content_length().unwrap_or(0);
    metadata_memory::reserve(size).await;
    while size <= limits::FILE_BYTES.max
        && let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| no_reply(Delivery::Unknown, error))?
    {
        body.extend_from_slice(&chunk);
        size = size.max(body.len() as u64);
    }
    if let Err(limit) = limits::FILE_BYTES.check(size) {
        return Err(SendError {
            delivery: Delivery::Unknown,
            error: limit.to_error(&url),
        });
    }
    let trouble = match response.status() {
        // A server responds like this for a table that it cannot read, and always will.
        StatusCode::INTERNAL_SERVER_ERROR => Some(Trouble::Fault),
        status => Trouble::of_response(status, response.headers()),
    };
    Ok(Reply {
        status: response.status(),
        trouble,
        url,
        body,
        method,
        sent_credentials,
    })
}

/// Which failures allow a request to be sent again.
#[derive(Clone, Copy)]
pub enum Resend<'a> {
    /// The request is idempotent.
    AfterAnyTrouble,
    /// The request is a commit. The protocol allows it to be repeated after the status 429, and
    /// after 503 with `Retry-After`.
    ///
    /// Either sets the flag. Such a copy may still be processed, so the reply to a later copy can
    /// no longer prove that the commit has failed.
    IfThrottled(&'a AtomicBool),
}

fn trouble_of(result: &Result<Reply, SendError>, resend: Resend<'_>) -> Option<Trouble> {
    match (result, resend) {
        (Ok(reply), Resend::AfterAnyTrouble) => reply.trouble,
        (Ok(reply), Resend::IfThrottled(was_throttled)) => {
            let is_invited = matches!(reply.trouble, Some(Trouble::Throttled(Some(_))));
            let is_throttled = is_invited || reply.status == StatusCode::TOO_MANY_REQUESTS;
            was_throttled.fetch_or(is_throttled, Ordering::Relaxed);
            reply.trouble.filter(|_| is_throttled)
        }
        (Err(failed), _) if failed.error.kind == ErrorKind::LimitExceeded => None,
        (Err(failed), _) if failed.delivery == Delivery::NotSent => Some(Trouble::Unreachable),
        (Err(_), Resend::AfterAnyTrouble) => Some(Trouble::Unavailable),
        (Err(_), Resend::IfThrottled(_)) => None,
    }
}

/// Sends a request under the retry policy.
pub async fn send(
    request: RequestBuilder,
    policy: &RetryPolicy,
    resend: Resend<'_>,
) -> Result<Reply, SendError> {
    // Only a request that could not be built has no copy.
    if request.try_clone().is_none() {
        return send_once(request).await;
    }
    let send_copy = || async {
        let unclonable = || Error::new(ErrorKind::WorkerFailed, "Cannot repeat a request.");
        send_once(request.try_clone().ok_or_else(unclonable)?).await
    };
    policy
        .run(send_copy, |result| trouble_of(result, resend))
        .await
}

impl Reply {
    pub fn token_was_rejected(&self) -> bool {
        self.status == StatusCode::UNAUTHORIZED || self.status.as_u16() == AUTHENTICATION_TIMEOUT
    }

    /// Describes the request, the status, and the message in an Iceberg or OAuth2 error body.
    pub fn describe(&self) -> String {
        let mut description = format!(
            "{} {} returned HTTP {}",
            self.method,
            self.url,
            self.status.as_u16()
        );
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let fields = [
            &body["error"]["message"],
            &body["error"],
            &body["error_description"],
            &body["message"],
        ];
        for text in fields.into_iter().filter_map(Value::as_str) {
            description.push_str(": ");
            description.push_str(self.sent_credentials.redact(text).trim_end_matches('.'));
        }
        description
    }

    /// Parses the body of a successful reply. Any other status becomes an error.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        if self.token_was_rejected() || self.status == StatusCode::FORBIDDEN {
            return Err(
                Error::new(ErrorKind::AccessDenied, "The catalog denied a request.")
                    .with_source(self.describe())
                    .with_hint("Check the property token or credential, and its permissions."),
            );
        }
        let unavailable = |message: &str| {
            Error::new(ErrorKind::CatalogUnavailable, message).with_hint("Check spec.rest.")
        };
        if !self.status.is_success() {
            let is_retryable = !self.status.is_client_error() || self.trouble.is_some();
            return Err(unavailable("A request to the catalog failed.")
                .with_source(self.describe())
                .with_retryable(is_retryable));
        }
        // The parser's message is left out, because it could quote a token from the body.
        serde_json::from_slice(&self.body).map_err(|error| {
            unavailable(&format!(
                "{} did not respond as the protocol says: the body is invalid at column {}.",
                self.url,
                error.column()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;

    async fn error_of_post(url: &str) -> SendError {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        send_once(client.post(url)).await.err().unwrap()
    }

    #[tokio::test]
    async fn only_a_request_that_cannot_have_arrived_counts_as_not_sent() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!(
            "http://me:hunter2@{}/t?x=hunter2",
            listener.local_addr().unwrap()
        );
        let hang_up = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
        let (unanswered, _) = tokio::join!(error_of_post(&url), hang_up);
        assert_eq!(unanswered.delivery, Delivery::Unknown);

        drop(listener);
        let refused = error_of_post(&url).await;
        assert_eq!(refused.delivery, Delivery::NotSent);
        assert!(
            !refused.error.to_string().contains("hunter2"),
            "{}",
            refused.error
        );
        assert_eq!(error_of_post("not a URL").await.delivery, Delivery::NotSent);
    }
}
