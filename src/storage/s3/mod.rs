//! The store for Amazon S3 and compatible servers.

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
use self::wire::KeyOutcome;
use super::aws::{self, Credentials};
use super::remote::{Authorizer, Call, Remote, key_prefix};
use super::{Depth, Entry, Fingerprint, Store, StoreError, Vended, http};
use crate::api::properties::Properties;
use crate::common::Error;
use crate::common::location::Location;

/// The most keys that DeleteObjects takes.
const MAX_DELETE_KEYS: usize = 1000;

pub struct S3Store {
    bucket: Bucket,
    remote: Remote,
}

struct Signer {
    credentials: Credentials,
    region: String,
}

#[async_trait]
impl Authorizer for Signer {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError> {
        let credential = self.credentials.get_credential().await.map_err(|error| {
            let advice = "give s3.access-key-id and s3.secret-access-key, or a workload identity";
            StoreError::Other(format!("no AWS credentials were found ({error}): {advice}"))
        })?;
        Ok(AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(request, None)?)
    }
}

impl S3Store {
    pub fn open(
        bucket: &str,
        properties: &Properties,
        vended: Option<Vended>,
    ) -> Result<Self, Error> {
        let credentials = aws::s3_credentials(properties, vended)?;
        let bucket = Bucket::configure(bucket, properties, credentials.clone())?;
        let remote = Remote::new(
            properties,
            Signer {
                credentials,
                region: bucket.region.clone(),
            },
            bucket.retries,
        )?;
        Ok(Self { bucket, remote })
    }

    async fn delete_once(&self, keys: &[String]) -> Vec<KeyOutcome> {
        let body = wire::delete_request(keys);
        let call = Call::new(
            "s3:DeleteObject",
            ::http::Method::POST,
            format!("{}?delete=", self.bucket.url),
        )
        .with("content-type", "application/xml")
        .with("content-md5", BASE64_STANDARD.encode(Md5::digest(&body)));
        let reply = self.remote.send(call.sending(body)).await;
        let outcomes = reply.and_then(|reply| wire::delete_outcomes(&reply.text, keys));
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
        depth: Depth,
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
        self.copy(source, target, size).await
    }

    async fn fingerprint(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        self.head(file).await
    }

    async fn create_copy(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError> {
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
            let throttled = outcomes
                .iter_mut()
                .zip(&keys)
                .filter(|(outcome, _)| matches!(outcome, KeyOutcome::TryAgain(_)));
            let (slots, again): (Vec<_>, Vec<_>) =
                throttled.map(|(slot, key)| (slot, key.clone())).unzip();
            if again.is_empty() {
                break;
            }
            tokio::time::sleep(delay).await;
            slots
                .into_iter()
                .zip(self.delete_once(&again).await)
                .for_each(|(slot, outcome)| *slot = outcome);
        }
        let results = outcomes.into_iter().map(|outcome| match outcome {
            KeyOutcome::Deleted => Ok(()),
            KeyOutcome::TryAgain(error) | KeyOutcome::Failed(error) => Err(error),
        });
        results.collect()
    }
}
