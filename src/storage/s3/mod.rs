//! Amazon S3, and the servers that are compatible with it.

mod config;
mod copy;
mod listing;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use backon::BackoffBuilder;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream::BoxStream;
use md5::{Digest, Md5};
use object_store::ObjectStore;
use object_store::aws::AwsAuthorizer;
use object_store::client::HttpRequest;

use self::config::Bucket;
use self::copy::IfExists;
use self::wire::KeyOutcome;
use super::api_client::{ApiClient, ApiRequest, Authorizer, key_prefix};
use super::aws::{self, Credentials};
use super::{Entry, Fingerprint, ListDepth, Store, StoreError, VendedProperties, http};
use crate::api::properties::Properties;
use crate::common::Error;
use crate::common::location::Location;

/// The most keys that one DeleteObjects request accepts.
const MAX_DELETE_KEYS: usize = 1000;

pub struct S3Store {
    bucket: Bucket,
    client: ApiClient,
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
    ) -> Result<Self, Error> {
        let credentials = aws::s3_credentials(properties, vended)?;
        let bucket = Bucket::configure(bucket, properties, credentials.clone())?;
        let signer = Signer {
            credentials,
            region: bucket.region.clone(),
        };
        let client = ApiClient::new(properties, signer, bucket.max_retries)?;
        Ok(Self { bucket, client })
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

    fn objects_without_retry(&self) -> Arc<dyn ObjectStore> {
        self.bucket.objects_without_retry.clone()
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: ListDepth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        listing::list(self, key_prefix(directory), &depth)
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
        for delay in http::backoff(self.bucket.max_retries).build() {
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
