//! Amazon S3, and the servers that are compatible with it.

mod config;
mod copy;
mod uploads;
mod wire;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::stream::BoxStream;
use md5::{Digest, Md5};
use object_store::ObjectStore;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;
use tokio::sync::OnceCell;
use tokio::time::Instant;

use self::config::{AWS_SERVER, Bucket};
use self::copy::IfExists;
use self::wire::KeyOutcome;
use super::api_client::{ApiClient, ApiRequest, Authorizer, key_prefix};
use super::aws::{self, Credentials};
use super::listing::{self, ListApi};
use super::retry::Trouble;
use super::transport::Transport;
use super::{Entry, Fingerprint, ListDepth, Store, StoreError, VendedProperties, WriteMode};
use crate::api::properties::Properties;
use crate::common::Error;
use crate::common::location::Location;

/// The most keys that one DeleteObjects request accepts.
const MAX_DELETE_KEYS: usize = 1000;

pub struct S3Store {
    bucket: Bucket,
    client: ApiClient,
    honors_conditional_writes: OnceCell<bool>,
}

struct Signer {
    credentials: Credentials,
    region: String,
}

#[async_trait]
impl Authorizer for Signer {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError> {
        let credential = self.credentials.get_credential().await.map_err(|error| {
            StoreError::Other(format!(
                "no AWS credentials were found ({error}). Set s3.access-key-id and \
                 s3.secret-access-key, or use a workload identity"
            ))
        })?;
        Ok(AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(request, None)?)
    }
}

impl S3Store {
    pub fn open(
        bucket: &str,
        properties: &Properties,
        vended: Option<VendedProperties>,
        transport: &Transport,
    ) -> Result<Self, Error> {
        let credentials = aws::s3_credentials(properties, vended)?;
        let bucket = Bucket::configure(bucket, properties, credentials.clone(), transport)?;
        let signer = Signer {
            credentials,
            region: bucket.region.clone(),
        };
        let client = ApiClient::new(properties, signer, bucket.service.clone());
        Ok(Self {
            bucket,
            client,
            honors_conditional_writes: OnceCell::new(),
        })
    }

    /// Sends a DeleteObjects request, and returns the outcome for each key, in order. If the
    /// request fails as a whole, every key fails with its error.
    async fn delete_objects(&self, keys: &[String]) -> Vec<KeyOutcome> {
        let body = wire::delete_request(keys);
        let request = ApiRequest::new(
            "s3:DeleteObject",
            ::http::Method::POST,
            format!("{}?delete=", self.bucket.url),
        )
        .with_header("content-type", "application/xml")
        .with_header("content-md5", BASE64_STANDARD.encode(Md5::digest(&body)));
        let response = self.client.send(request.with_body(body)).await;
        let outcomes =
            response.and_then(|response| wire::parse_delete_outcomes(&response.body, keys));
        outcomes.unwrap_or_else(|error| vec![KeyOutcome::Failed(error); keys.len()])
    }
}

#[async_trait]
impl Store for S3Store {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.bucket.objects.clone()
    }

    /// Some compatible servers ignore `If-None-Match`. They then create the same file twice.
    async fn honors_conditional_writes(&self, probe: &Location) -> Result<bool, StoreError> {
        if self.bucket.server == AWS_SERVER {
            return Ok(true);
        }
        let create = || self.put(probe, Bytes::new(), WriteMode::IfAbsent);
        let find_out = || async { Ok(!create().await? || !create().await?) };
        let result = self.honors_conditional_writes.get_or_try_init(find_out);
        result.await.copied()
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: ListDepth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let api = ListApi {
            client: self.client.clone(),
            action: "s3:ListBucket",
            url: format!("{}?list-type=2&encoding-type=url", self.bucket.url),
            token_parameter: "continuation-token",
            parse_page: wire::parse_listing_page,
        };
        listing::list(api, key_prefix(directory), &depth)
    }

    async fn abort_uploads(
        self: Arc<Self>,
        directory: &Location,
        cutoff: SystemTime,
    ) -> Result<(), StoreError> {
        self.abort_uploads_before(&key_prefix(directory), cutoff.into())
            .await
    }

    fn server(&self) -> Option<&str> {
        Some(&self.bucket.server)
    }

    async fn copy_on_server(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), StoreError> {
        self.copy_object(source, target, size).await
    }

    async fn fingerprint(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        self.head_object(file).await
    }

    async fn copy_if_absent(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError> {
        match self
            .copy_in_parts(source, target, size, IfExists::Fail)
            .await
        {
            // Either the target already existed, or the upload was completed but the response was
            // lost, and the retry then found no upload to complete.
            Err(_) if matches!(self.resolve(target).await, Ok(Some(_))) => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn max_delete_batch(&self) -> usize {
        MAX_DELETE_KEYS
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let prefix = key_prefix(directory);
        let keys: Vec<String> = keys.iter().map(|key| format!("{prefix}{key}")).collect();
        let mut outcomes = self.delete_objects(&keys).await;
        // S3 can throttle individual keys in a response whose status is 200.
        let mut retries = self.bucket.service.policy.begin();
        loop {
            let mut retry_outcomes = Vec::new();
            let mut retry_keys = Vec::new();
            for (outcome, key) in outcomes.iter_mut().zip(&keys) {
                if matches!(outcome, KeyOutcome::Retryable(_)) {
                    retry_outcomes.push(outcome);
                    retry_keys.push(key.clone());
                }
            }
            if retry_keys.is_empty() {
                break;
            }
            let Some(delay) = retries.next_delay(Trouble::Throttled(None), Instant::now()) else {
                break;
            };
            tokio::time::sleep(delay).await;
            let new_outcomes = self.delete_objects(&retry_keys).await;
            for (outcome, new_outcome) in retry_outcomes.into_iter().zip(new_outcomes) {
                *outcome = new_outcome;
            }
        }
        let results = outcomes.into_iter().map(|outcome| match outcome {
            KeyOutcome::Deleted => Ok(()),
            KeyOutcome::Retryable(error) | KeyOutcome::Failed(error) => Err(error),
        });
        results.collect()
    }
}
