mod config;
mod copy;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use backon::{BackoffBuilder, Retryable};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::{self, BoxStream, StreamExt};
use md5::{Digest, Md5};
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpRequestBody};
use object_store::{ObjectStore, ObjectStoreExt};

use self::config::Bucket;
use self::wire::KeyOutcome;
pub use self::wire::without_request_echo;
use super::aws::Credentials;
use super::{Depth, Entry, Store, StoreError, http, object_path};
use crate::api::Failure;
use crate::api::condition::shorten;
use crate::api::location::Location;
use crate::api::properties::Properties;

/// The most keys that DeleteObjects takes.
const MAX_DELETE_KEYS: usize = 1000;

pub struct S3Store {
    bucket: Bucket,
    client: HttpClient,
}

/// A request of our own making. All of them are harmless when repeated.
struct Call {
    method: ::http::Method,
    /// What follows the bucket's URL.
    to: String,
    headers: Vec<(&'static str, String)>,
    body: String,
}

impl Call {
    /// What a policy must allow for it.
    fn action(&self) -> &'static str {
        match self.method {
            ::http::Method::GET => "s3:ListBucket",
            _ if self.to.starts_with("?delete") => "s3:DeleteObject",
            _ => "s3:PutObject",
        }
    }
}

struct FailedAttempt {
    error: StoreError,
    transient: bool,
}

impl FailedAttempt {
    fn lasting(error: impl Into<StoreError>) -> Self {
        Self { error: error.into(), transient: false }
    }
}

fn key_prefix(directory: &Location) -> String {
    format!("{}/", directory.path())[1..].to_owned()
}

impl S3Store {
    pub fn open(bucket: &str, properties: &Properties, credentials: Credentials) -> Result<Self, Failure> {
        Ok(Self {
            bucket: Bucket::configure(bucket, properties, credentials)?,
            client: HttpClient::new(http::client(properties)?),
        })
    }

    async fn request(&self, call: &Call) -> Result<String, StoreError> {
        let attempts = (|| self.attempt(call)).retry(http::backoff(self.bucket.retries));
        attempts.when(|failed| failed.transient).await.map_err(|failed| failed.error)
    }

    async fn attempt(&self, call: &Call) -> Result<String, FailedAttempt> {
        let request = ::http::Request::builder().method(&call.method).uri(format!("{}{}", self.bucket.url, call.to));
        let request = call.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let request = request.body(HttpRequestBody::from(call.body.clone()));
        let mut request = request.map_err(|error| FailedAttempt::lasting(StoreError::Other(error.to_string())))?;
        let credential = self.bucket.objects.credentials().get_credential().await.map_err(|error| {
            let advice = "give s3.access-key-id and s3.secret-access-key, or a workload identity";
            FailedAttempt::lasting(StoreError::Other(format!("no AWS credentials were found ({error}): {advice}")))
        })?;
        AwsAuthorizer::new(&credential, "s3", &self.bucket.region)
            .try_authorize(&mut request, None)
            .map_err(FailedAttempt::lasting)?;

        let broken = |error| {
            let error =
                StoreError::Other(format!("no whole answer from {}: {}", self.bucket.url, http::describe(&error)));
            FailedAttempt { error, transient: true }
        };
        let response = self.client.execute(request).await.map_err(broken)?;
        let status = response.status();
        let text = String::from_utf8_lossy(&response.into_body().bytes().await.map_err(broken)?).into_owned();
        if status.is_success() {
            return Ok(text);
        }
        let text = format!("HTTP {}, {}", status.as_u16(), shorten(&without_request_echo(&text), 500));
        let error = match status.as_u16() {
            401 | 403 => StoreError::Denied(format!("{}, {text}", call.action())),
            300..=399 => StoreError::Other(format!("{text}: check s3.region and s3.endpoint")),
            _ => StoreError::Other(text),
        };
        Err(FailedAttempt { error, transient: http::is_transient(status) })
    }

    async fn delete_once(&self, keys: &[String]) -> Vec<KeyOutcome> {
        let body = wire::delete_request(keys);
        let headers = vec![
            ("content-type", "application/xml".to_owned()),
            ("content-md5", BASE64_STANDARD.encode(Md5::digest(&body))),
        ];
        let answer =
            self.request(&Call { method: ::http::Method::POST, to: "?delete=".to_owned(), headers, body }).await;
        let outcomes = answer.and_then(|body| wire::delete_outcomes(&body, keys));
        outcomes.unwrap_or_else(|error| vec![KeyOutcome::Failed(error); keys.len()])
    }
}

#[async_trait]
impl Store for S3Store {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.bucket.objects.clone()
    }

    fn objects_without_retry(&self) -> Arc<dyn ObjectStore> {
        self.bucket.objects_without_retry.clone()
    }

    fn list(self: Arc<Self>, directory: &Location, depth: Depth) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let prefix = key_prefix(directory);
        let delimiter = if matches!(depth, Depth::Children) { "&delimiter=%2F" } else { "" };
        let first = format!("list-type=2&encoding-type=url&prefix={}{delimiter}", http::encode(&prefix));
        stream::try_unfold(Some(first.clone()), move |query| {
            let (store, prefix, first) = (self.clone(), prefix.clone(), first.clone());
            async move {
                let Some(query) = query else { return Ok(None) };
                let call = Call {
                    method: ::http::Method::GET,
                    to: format!("?{query}"),
                    headers: Vec::new(),
                    body: String::new(),
                };
                let (entries, token) = wire::listing_page(&store.request(&call).await?, &prefix)?;
                let next = token.map(|token| format!("{first}&continuation-token={}", http::encode(&token)));
                if next.as_ref() == Some(&query) {
                    return Err(StoreError::Other("the store's listing repeats one page".to_owned()));
                }
                Ok(Some((entries, next)))
            }
        })
        .boxed()
    }

    async fn fill_stats(&self, _directory: &Location, entries: Vec<Entry>) -> Result<Vec<Entry>, StoreError> {
        Ok(entries)
    }

    fn has_aliases(&self) -> bool {
        false
    }

    async fn resolve(&self, location: &Location) -> Result<Option<Location>, StoreError> {
        match self.bucket.objects.head(&object_path(location)?).await.map_err(StoreError::from) {
            Err(StoreError::NotFound) => Ok(None),
            head => head.map(|_| Some(location.clone())),
        }
    }

    fn server(&self) -> Option<&str> {
        Some(&self.bucket.server)
    }

    async fn copy_on_server(&self, source: &Location, target: &Location, size: u64) -> Result<(), StoreError> {
        self.copy(source, target, size).await
    }

    async fn create_copy(&self, source: &Location, target: &Location, size: u64) -> Result<bool, StoreError> {
        match self.copy_in_parts(source, target, size, true).await {
            // Its condition has failed; or its answer was lost, and the upload is gone when it is sent again.
            Err(_) if matches!(self.resolve(target).await, Ok(Some(_))) => Ok(false),
            copied => copied.map(|()| true),
        }
    }

    fn max_delete_batch(&self) -> usize {
        MAX_DELETE_KEYS
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let prefix = key_prefix(directory);
        let keys: Vec<String> = keys.iter().map(|key| format!("{prefix}{key}")).collect();
        let mut outcomes = self.delete_once(&keys).await;
        // S3 throttles single keys inside an answer of 200.
        for delay in http::backoff(self.bucket.retries).build() {
            let throttled =
                outcomes.iter_mut().zip(&keys).filter(|(outcome, _)| matches!(outcome, KeyOutcome::TryAgain(_)));
            let (slots, again): (Vec<_>, Vec<_>) = throttled.map(|(slot, key)| (slot, key.clone())).unzip();
            if again.is_empty() {
                break;
            }
            tokio::time::sleep(delay).await;
            slots.into_iter().zip(self.delete_once(&again).await).for_each(|(slot, outcome)| *slot = outcome);
        }
        let results = outcomes.into_iter().map(|outcome| match outcome {
            KeyOutcome::Deleted => Ok(()),
            KeyOutcome::TryAgain(error) | KeyOutcome::Failed(error) => Err(error),
        });
        results.collect()
    }
}
