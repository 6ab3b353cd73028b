//! One request to a catalog or its token endpoint, and what its answer means.

use backon::BackoffBuilder;
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Failure, Reason, limits};
use crate::storage::http;

const RETRIES: usize = 4;

pub struct Reply {
    pub status: StatusCode,
    url: url::Url,
    body: Vec<u8>,
    method: reqwest::Method,
    /// The tokens that were sent, since a server may quote them.
    tokens: Vec<String>,
}

pub async fn send_once(request: RequestBuilder) -> Result<Reply, Failure> {
    let exchange = async {
        let (client, request) = request.build_split();
        let request = request?;
        let sent = ["authorization", "original-authorization", "x-amz-security-token"]
            .map(|name| request.headers().get(name)?.to_str().ok());
        let tokens = sent.into_iter().flatten().map(|header| header.trim_start_matches("Bearer ").to_owned());
        let (tokens, method) = (tokens.filter(|token| !token.is_empty()).collect(), request.method().clone());
        let (mut response, mut body) = (client.execute(request).await?, Vec::new());
        let mut size = response.content_length().unwrap_or(0);
        while size <= limits::FILE_BYTES.most
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
            size = size.max(body.len() as u64);
        }
        Ok((Reply { status: response.status(), url: response.url().clone(), body, method, tokens }, size))
    };
    let (reply, size) = exchange.await.map_err(|error: reqwest::Error| {
        let problem = http::describe(&error);
        Reason::CatalogUnavailable.because(format!("No answer from the catalog: {problem}. Check spec.rest.uri."))
    })?;
    limits::FILE_BYTES.check(size).map_err(|limit| limit.refusal(&reply.url))?;
    Ok(reply)
}

/// Sends a request that is harmless twice, again and again while the trouble may pass.
pub async fn send_repeatable(request: RequestBuilder) -> Result<Reply, Failure> {
    for delay in http::backoff(RETRIES).build() {
        let Some(copy) = request.try_clone() else { break };
        match send_once(copy).await {
            Ok(answer) if !http::is_transient(answer.status) => return Ok(answer),
            Err(failure) if failure.reason == Reason::UnsupportedTable => return Err(failure),
            _ => tokio::time::sleep(delay).await,
        }
    }
    send_once(request).await
}

impl Reply {
    /// 419 is the protocol's "authentication timeout".
    pub fn token_was_rejected(&self) -> bool {
        matches!(self.status.as_u16(), 401 | 419)
    }

    /// The status, and what an Iceberg or OAuth2 error body says.
    pub fn complaint(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let words = [&body["error"]["message"], &body["error"], &body["error_description"], &body["message"]];
        let words = words.into_iter().filter_map(Value::as_str).map(|text| format!(": {}", text.trim_end_matches('.')));
        let words =
            self.tokens.iter().fold(words.collect::<String>(), |words, token| words.replace(token, "[redacted]"));
        format!("{} {} answered HTTP {}{words}", self.method, self.url, self.status.as_u16())
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        if self.token_was_rejected() || self.status == StatusCode::FORBIDDEN {
            let advice = "Check the property token or credential, and what it may do";
            return Err(Reason::AccessDenied.because(format!("{}. {advice}.", self.complaint())));
        }
        let unavailable = |problem: String| Reason::CatalogUnavailable.because(format!("{problem}. Check spec.rest."));
        if !self.status.is_success() {
            return Err(unavailable(self.complaint()));
        }
        // The parser's own words could quote a token from the body.
        serde_json::from_slice(&self.body).map_err(|error| {
            unavailable(format!("{} did not answer as the protocol says, at column {}", self.url, error.column()))
        })
    }
}
