//! Azure's Blob Storage and Data Lake Storage, both through the Blob API.

mod account;
mod copy;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use futures::stream::BoxStream;
use http::Method;
use object_store::azure::{AzureAuthorizer, AzureCredential, MicrosoftAzure};
use object_store::client::HttpRequest;
use object_store::{ObjectStore, ObjectStoreExt};

pub use self::account::{Account, has_identity};
use super::http::encode;
use super::parts::{PART_BYTES, parts};
use super::redacting::redacting;
use super::remote::{self, Authorizer, Call, Remote, encoded_path, key_of, key_prefix};
use super::renewing::{Provider, Vended};
use super::{Depth, Entry, Store, StoreError, object_path};
use crate::api::properties::Properties;
use crate::common::location::{AzureHost, Location, is_respelled_by_azure};
use crate::common::{Error, ErrorKind};

pub struct AzureStore {
    objects: Arc<MicrosoftAzure>,
    objects_without_retry: Arc<MicrosoftAzure>,
    remote: Remote,
    /// The container's, without a trailing slash.
    url: String,
}

struct Signer {
    credentials: Provider<AzureCredential>,
    account: String,
}

#[async_trait]
impl Authorizer for Signer {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError> {
        let credential = self.credentials.get_credential().await.map_err(|error| {
            let advice = "give adls.account-key, adls.sas-token or a workload identity";
            StoreError::Other(format!(
                "no Azure credentials were found ({error}): {advice}"
            ))
        })?;
        Ok(AzureAuthorizer::new(&credential, &self.account).try_authorize(request)?)
    }
}

impl AzureStore {
    pub fn open(
        container: &str,
        host: Option<&AzureHost>,
        properties: &Properties,
        vended: Option<Vended>,
    ) -> Result<Self, Error> {
        let account = Account::of(host, properties)?;
        let url = account.url(properties)?;
        let builder = (account.identity(properties, vended)?)
            .with_account(&account.name)
            .with_container_name(container)
            .with_endpoint(url.clone())
            .with_use_emulator(false)
            .with_client_options(remote::client_options(properties, &url)?);
        let client = |builder: object_store::azure::MicrosoftAzureBuilder, retries| {
            builder
                .with_retry(remote::retry_config(retries))
                .build()
                .map(Arc::new)
                .map_err(|error| {
                    Error::new(
                        ErrorKind::InvalidSpec,
                        format!("Cannot set up Azure for the container {container}: {error}."),
                    )
                })
        };
        // Only a client gives out the credentials of the environment.
        let credentials = redacting(
            client(builder.clone(), 0)?.credentials().clone(),
            properties,
        );
        let objects = client(
            builder.clone().with_credentials(credentials.clone()),
            remote::DEFAULT_RETRIES,
        )?;
        Ok(Self {
            objects_without_retry: client(builder.with_credentials(credentials.clone()), 0)?,
            objects,
            remote: Remote::new(
                properties,
                Signer {
                    credentials,
                    account: account.name,
                },
                remote::DEFAULT_RETRIES,
            )?,
            url: format!("{url}/{container}"),
        })
    }

    fn blob_url(&self, key: &str) -> String {
        format!("{}/{}", self.url, encoded_path(key))
    }

    async fn delete_one(&self, key: String) -> Result<(), StoreError> {
        if is_respelled_by_azure(&key) {
            return Err(StoreError::Other(
                "Azure would take its name for another file's".to_owned(),
            ));
        }
        let call = Call::new("Delete Blob", Method::DELETE, self.blob_url(&key)).expecting(&[404]);
        let reply = self.remote.send(call).await?;
        match (reply.status, reply.header("x-ms-error-code")) {
            (404, code) if code != Some("BlobNotFound") => {
                Err(StoreError::Other(reply.complaint()))
            }
            _ => Ok(()),
        }
    }

    /// Not Copy Blob, whose target is there, and empty, while the copy is pending.
    async fn copy_in_blocks(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), StoreError> {
        let (path, url, mut ids) = (
            object_path(source)?,
            self.blob_url(key_of(target)),
            Vec::new(),
        );
        for part in parts(size, PART_BYTES) {
            // As long as `object_store`'s: blocks that an upload left behind shut out ids of another length.
            let id = BASE64_STANDARD.encode(uuid::Uuid::new_v4().simple().to_string());
            let call = Call::new(
                "Put Block",
                Method::PUT,
                format!("{url}?comp=block&blockid={}", encode(&id)),
            );
            self.remote
                .send(call.sending(self.objects.get_range(&path, part).await?))
                .await?;
            ids.push(id);
        }
        let call = Call::new(
            "Put Block List",
            Method::PUT,
            format!("{url}?comp=blocklist"),
        );
        self.remote
            .send(
                call.with("if-none-match", "*")
                    .sending(wire::block_list(&ids)),
            )
            .await
            .map(drop)
    }
}

#[async_trait]
impl Store for AzureStore {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    fn objects_without_retry(&self) -> Arc<dyn ObjectStore> {
        self.objects_without_retry.clone()
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: Depth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let prefix = key_prefix(directory);
        let delimiter = if matches!(depth, Depth::Children) {
            "&delimiter=%2F"
        } else {
            ""
        };
        let below = if prefix.is_empty() {
            String::new()
        } else {
            format!("&prefix={}", encode(&prefix))
        };
        let first = format!(
            "{}?restype=container&comp=list&include=metadata{below}{delimiter}",
            self.url
        );
        let call = move |marker: Option<&str>| {
            let marker = marker
                .map(|marker| format!("&marker={}", encode(marker)))
                .unwrap_or_default();
            Call::new("List Blobs", Method::GET, format!("{first}{marker}"))
        };
        self.remote
            .pages(call, move |body| wire::listing_page(body, &prefix))
    }

    fn max_delete_batch(&self) -> usize {
        remote::SINGLE_DELETES
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let prefix = key_prefix(directory);
        join_all(
            keys.iter()
                .map(|key| self.delete_one(format!("{prefix}{key}"))),
        )
        .await
    }

    async fn copy_to_unused_name(
        &self,
        _from: &dyn Store,
        source: &Location,
        target: &Location,
        _size: u64,
    ) -> Option<Result<(), StoreError>> {
        let source_url = self.url_in_same_account(source, target)?;
        Some(self.copy_blob(source_url, target).await)
    }

    async fn create_copy(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError> {
        match self.copy_in_blocks(source, target, size).await {
            // Its condition has failed, or its answer was lost.
            Err(_) if matches!(self.resolve(target).await, Ok(Some(_))) => Ok(false),
            copied => copied.map(|()| true),
        }
    }

    /// A hierarchical namespace has real directories, and Delete Blob refuses one that is not empty.
    async fn remove_if_empty(&self, directory: &Location) {
        let call = Call::new(
            "Get Blob Properties",
            Method::HEAD,
            self.blob_url(key_of(directory)),
        );
        if self
            .remote
            .send(call)
            .await
            .is_ok_and(|reply| reply.header("x-ms-resource-type") == Some("directory"))
        {
            _ = self.delete_one(key_of(directory).to_owned()).await;
        }
    }
}
