//! One request to a catalog or its token endpoint, and what its answer means.

use backon::BackoffBuilder;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use crate::api::properties::is_credential_header;
use crate::common::secrets::Secrets;
use crate::common::{Error, ErrorKind, limits};
use crate::storage::http;

const RETRIES: usize = 4;

pub struct Reply {
    pub status: StatusCode,
    /// Without its user part and its query, which may hold credentials.
    url: String,
    body: Vec<u8>,
    method: reqwest::Method,
    /// The credentials in the request's headers, since a server may quote them.
    sent: Secrets,
}

/// Whether the server can have acted on a request that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It cannot have: the request could not be built, or no connection could be made.
    NotSent,
    /// The request may have arrived.
    Unknown,
}

/// Why a request has no reply.
#[derive(Debug)]
pub struct SendError {
    pub delivery: Delivery,
    pub error: Error,
}

/// For a step that prepares a request, such as getting a token. Never use it once the request may have been sent.
impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self {
            delivery: Delivery::NotSent,
            error,
        }
    }
}

impl From<SendError> for Error {
    fn from(failed: SendError) -> Self {
        failed.error
    }
}

fn no_answer(delivery: Delivery, error: reqwest::Error) -> SendError {
    let place = error
        .url()
        .map(|url| format!(" at {}", http::public_url(url)))
        .unwrap_or_default();
    let problem = http::describe(&error.without_url());
    let message = format!("No answer from the catalog{place}: {problem}. Check spec.rest.uri.");
    SendError {
        delivery,
        error: Error::new(ErrorKind::CatalogUnavailable, message),
    }
}

fn credentials_of(request: &reqwest::Request) -> Secrets {
    let sent = Secrets::default();
    for (_, value) in request
        .headers()
        .iter()
        .filter(|(name, _)| is_credential_header(name.as_str()))
    {
        sent.add_credential(&String::from_utf8_lossy(value.as_bytes()));
    }
    sent
}

pub async fn send_once(request: RequestBuilder) -> Result<Reply, SendError> {
    let (client, request) = request.build_split();
    let request = request.map_err(|error| no_answer(Delivery::NotSent, error))?;
    let sent = credentials_of(&request);
    let method = request.method().clone();
    let url = http::public_url(request.url());
    let mut response = client.execute(request).await.map_err(|error| {
        // The client neither redirects nor retries, so a failure to connect comes before the request's first byte.
        let is_unsent = error.is_connect() || error.is_builder();
        no_answer(
            if is_unsent {
                Delivery::NotSent
            } else {
                Delivery::Unknown
            },
            error,
        )
    })?;
    let mut body = Vec::new();
    let mut size = response.content_length().unwrap_or(0);
    while size <= limits::FILE_BYTES.most
        && let Some(chunk) = response
            .chunk()
            .await
            .map_err(|error| no_answer(Delivery::Unknown, error))?
    {
        body.extend_from_slice(&chunk);
        size = size.max(body.len() as u64);
    }
    if let Err(limit) = limits::FILE_BYTES.check(size) {
        return Err(SendError {
            delivery: Delivery::Unknown,
            error: limit.refusal(&url),
        });
    }
    Ok(Reply {
        status: response.status(),
        url,
        body,
        method,
        sent,
    })
}

/// Sends a request that is harmless twice, again and again while the trouble may pass.
pub async fn send_repeatable(request: RequestBuilder) -> Result<Reply, Error> {
    for delay in http::backoff(RETRIES).build() {
        let Some(copy) = request.try_clone() else {
            break;
        };
        match send_once(copy).await {
            Ok(answer) if !http::is_transient(answer.status) => return Ok(answer),
            Err(failed) if failed.error.kind == ErrorKind::LimitExceeded => {
                return Err(failed.error);
            }
            _ => tokio::time::sleep(delay).await,
        }
    }
    Ok(send_once(request).await?)
}

impl Reply {
    /// 419 is the protocol's "authentication timeout".
    pub fn token_was_rejected(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419)
    }

    /// The status, and what an Iceberg or OAuth2 error body says.
    pub fn complaint(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let words = [
            &body["error"]["message"],
            &body["error"],
            &body["error_description"],
            &body["message"],
        ];
        let words = words
            .into_iter()
            .filter_map(Value::as_str)
            .map(|text| self.sent.redact(text));
        let words: String = words
            .map(|text| format!(": {}", text.trim_end_matches('.')))
            .collect();
        format!(
            "{} {} answered HTTP {}{words}",
            self.method,
            self.url,
            self.status.as_u16()
        )
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        if self.token_was_rejected() || self.status == StatusCode::FORBIDDEN {
            let advice = "Check the property token or credential, and what it may do";
            return Err(Error::new(
                ErrorKind::AccessDenied,
                format!("{}. {advice}.", self.complaint()),
            ));
        }
        let unavailable = |problem: String| {
            Error::new(
                ErrorKind::CatalogUnavailable,
                format!("{problem}. Check spec.rest."),
            )
        };
        if !self.status.is_success() {
            let is_retryable = !self.status.is_client_error() || http::is_transient(self.status);
            return Err(unavailable(self.complaint()).with_retryable(is_retryable));
        }
        // The parser's own words could quote a token from the body.
        serde_json::from_slice(&self.body).map_err(|error| {
            unavailable(format!(
                "{} did not answer as the protocol says, at column {}",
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

    async fn failure_of(url: &str) -> SendError {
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
        let (unanswered, _) = tokio::join!(failure_of(&url), hang_up);
        assert_eq!(unanswered.delivery, Delivery::Unknown);

        drop(listener);
        let refused = failure_of(&url).await;
        assert_eq!(refused.delivery, Delivery::NotSent);
        assert!(
            !refused.error.to_string().contains("hunter2"),
            "{}",
            refused.error
        );
        assert_eq!(failure_of("not a URL").await.delivery, Delivery::NotSent);
    }
}
