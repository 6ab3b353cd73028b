//! Copy Blob, which copies within a storage account without sending the content through us.

use std::time::Duration;

use http::Method;
use object_store::azure::AzureCredential;

use super::AzureStore;
use crate::common::location::{Location, StoreId};
use crate::storage::StoreError;
use crate::storage::http::encode;
use crate::storage::remote::{Call, encoded_path, key_of};

const FIRST_POLL_DELAY: Duration = Duration::from_millis(100);
const LONGEST_POLL_DELAY: Duration = Duration::from_secs(5);

impl AzureStore {
    /// The URL of `source`, or `None` if it is not in the account of `target`, which is a blob of this store.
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
        let (account_url, _) = self.url.rsplit_once('/')?;
        (host == target_host)
            .then(|| format!("{account_url}/{container}/{}", encoded_path(key_of(source))))
    }

    /// Returns once the copy has ended. While it is pending, the target exists and is empty.
    pub(super) async fn copy_blob(
        &self,
        mut source_url: String,
        target: &Location,
    ) -> Result<(), StoreError> {
        // An account key or a bearer token covers the source too, but a SAS token must be repeated in its URL.
        if let AzureCredential::SASToken(pairs) =
            self.objects.credentials().get_credential().await?.as_ref()
        {
            let query: Vec<_> = pairs
                .iter()
                .map(|(name, value)| format!("{}={}", encode(name), encode(value)))
                .collect();
            source_url = format!("{source_url}?{}", query.join("&"));
        }
        let url = self.blob_url(key_of(target));
        let start = Call::new("Copy Blob", Method::PUT, url.clone())
            .with("x-ms-copy-source", source_url)
            .sending("");
        let mut reply = self.remote.send(start).await?;
        let mut delay = FIRST_POLL_DELAY;
        while reply.header("x-ms-copy-status") == Some("pending") {
            tokio::time::sleep(delay).await;
            delay = LONGEST_POLL_DELAY.min(delay * 2);
            reply = self
                .remote
                .send(Call::new("Get Blob Properties", Method::HEAD, url.clone()))
                .await?;
        }
        match reply.header("x-ms-copy-status") {
            Some("success") => Ok(()),
            status => Err(StoreError::Other(format!(
                "the status of its copy is {}",
                status.unwrap_or("unknown")
            ))),
        }
    }
}
