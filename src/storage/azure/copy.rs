//! Server-side copies within one storage account, with the Copy Blob operation.

use std::time::Duration;

use http::Method;
use object_store::azure::AzureCredential;

use super::AzureStore;
use crate::common::location::{Location, StoreId};
use crate::storage::StoreError;
use crate::storage::api_client::{ApiRequest, encode_path, object_key};
use crate::storage::http::encode;

const FIRST_POLL_DELAY: Duration = Duration::from_millis(100);
const MAX_POLL_DELAY: Duration = Duration::from_secs(5);
/// Azure itself lets a copy stay pending for two weeks.
const MAX_COPY_TIME: Duration = Duration::from_hours(1);

impl AzureStore {
    /// Returns the URL of `source`, or `None` if it is not in the same account as `target`.
    /// `target` must be a blob of this store.
    pub(super) fn url_in_same_account(
        &self,
        source: &Location,
        target: &Location,
    ) -> Option<String> {
        let StoreId::Azure { container, host } = source.store_id() else {
            return None;
        };
        let StoreId::Azure {
            host: target_host, ..
        } = target.store_id()
        else {
            return None;
        };
        let (account_url, _) = self.container_url.rsplit_once('/')?;
        if host != target_host {
            return None;
        }
        let path = encode_path(object_key(source));
        Some(format!("{account_url}/{container}/{path}"))
    }

    /// Starts a copy and waits for it to end. While it is pending, the target exists and is empty.
    pub(super) async fn copy_blob(
        &self,
        mut source_url: String,
        target: &Location,
    ) -> Result<(), StoreError> {
        // An account key or a bearer token also authorizes reading the source. A SAS token only
        // does so if it is part of the source's URL.
        if let AzureCredential::SASToken(pairs) =
            self.objects.credentials().get_credential().await?.as_ref()
        {
            let query: Vec<_> = pairs
                .iter()
                .map(|(name, value)| format!("{}={}", encode(name), encode(value)))
                .collect();
            source_url = format!("{source_url}?{}", query.join("&"));
        }
        let url = self.blob_url(object_key(target));
        let start = ApiRequest::new("Copy Blob", Method::PUT, url.clone())
            .with_header("x-ms-copy-source", source_url)
            .with_body("");
        let mut response = self.client.send(start).await?;
        let mut delay = FIRST_POLL_DELAY;
        let started = tokio::time::Instant::now();
        while response.header("x-ms-copy-status") == Some("pending")
            && started.elapsed() < MAX_COPY_TIME
        {
            tokio::time::sleep(delay).await;
            delay = MAX_POLL_DELAY.min(delay * 2);
            let poll = ApiRequest::new("Get Blob Properties", Method::HEAD, url.clone());
            response = self.client.send(poll).await?;
        }
        match response.header("x-ms-copy-status") {
            Some("success") => Ok(()),
            status => Err(StoreError::Other(format!(
                "the copy ended with the status {}",
                status.unwrap_or("unknown")
            ))),
        }
    }
}
