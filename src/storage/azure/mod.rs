//! Azure Blob Storage and Azure Data Lake Storage. Both are accessed through the Blob API.

mod account;
mod copy;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use futures::stream::BoxStream;
use http::Method;
use object_store::azure::{
    AzureAuthorizer, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::HttpRequest;
use object_store::{ObjectStore, ObjectStoreExt};

pub use self::account::{Account, has_identity};
use super::api_client::{
    self, ApiClient, ApiRequest, Authorizer, NOT_FOUND, encode_path, key_prefix, object_key,
};
use super::http::encode;
use super::listing::{self, ListApi};
use super::parts::{PART_BYTES, parts};
use super::redacting::with_redaction;
use super::renewing::{Provider, VendedProperties};
use super::transport::{Transport, resumption_config};
use super::{Entry, ListDepth, Store, StoreError, object_path};
use crate::api::properties::Properties;
use crate::common::location::{AzureHost, Location, is_renamed_by_azure};
use crate::common::{Error, ErrorKind};

pub struct AzureStore {
    objects: Arc<MicrosoftAzure>,
    client: ApiClient,
    /// The container's URL, without a trailing slash.
    container_url: String,
}

struct Signer {
    credentials: Provider<AzureCredential>,
    account: String,
}

#[async_trait]
impl Authorizer for Signer {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError> {
        let credential = self.credentials.get_credential().await.map_err(|error| {
            StoreError::Other(format!(
                "no Azure credentials were found ({error}). Set adls.account-key or \
                 adls.sas-token, or use a workload identity"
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
        vended: Option<VendedProperties>,
        transport: &Transport,
    ) -> Result<Self, Error> {
        let account = Account::resolve(host, properties)?;
        let account_url = account.url(properties)?;
        let builder = account
            .builder_with_credentials(properties, vended)?
            .with_account(&account.name)
            .with_container_name(container)
            .with_endpoint(account_url.clone())
            .with_use_emulator(false)
            .with_client_options(api_client::client_options(properties, &account_url)?);
        let build_client = |builder: MicrosoftAzureBuilder| {
            builder
                .with_retry(resumption_config())
                .build()
                .map(Arc::new)
                .map_err(|error| {
                    let message =
                        format!("Cannot create an Azure client for the container {container}.");
                    Error::new(ErrorKind::InvalidSpec, message).with_source(error)
                })
        };
        // `object_store` exposes the credentials from the environment only through a client.
        let credentials = build_client(builder.clone())?.credentials().clone();
        let credentials = with_redaction(credentials, properties);
        let service = transport.service(&account_url, properties)?;
        let builder = builder
            .with_credentials(credentials.clone())
            .with_http_connector(service.clone());
        let signer = Signer {
            credentials,
            account: account.name,
        };
        Ok(Self {
            objects: build_client(builder)?,
            client: ApiClient::new(properties, signer, service),
            container_url: format!("{account_url}/{container}"),
        })
    }

    fn blob_url(&self, key: &str) -> String {
        format!("{}/{}", self.container_url, encode_path(key))
    }

    /// Deletes one blob. A blob that does not exist counts as deleted, but any other 404, such as
    /// that for a missing container, is an error.
    ///
    /// A key that Azure would normalize is refused, because the request would delete another blob.
    async fn delete_blob(&self, key: String) -> Result<(), StoreError> {
        if is_renamed_by_azure(&key) {
            return Err(StoreError::Other(
                "Azure would normalize this name and could delete a different file".to_owned(),
            ));
        }
        let request = ApiRequest::new("Delete Blob", Method::DELETE, self.blob_url(&key))
            .accepting(&[NOT_FOUND]);
        let response = self.client.send(request).await?;
        let error_code = response.header("x-ms-error-code");
        if response.status == NOT_FOUND && error_code != Some("BlobNotFound") {
            return Err(StoreError::Other(response.error_summary()));
        }
        Ok(())
    }

    /// Copies a blob within this container by downloading and uploading one block at a time. Fails
    /// if `target` exists.
    ///
    /// The target appears atomically. That rules out Copy Blob, whose target exists and is empty
    /// while the copy is pending.
    async fn copy_in_blocks(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), StoreError> {
        let source_path = object_path(source)?;
        let target_url = self.blob_url(object_key(target));
        let mut block_ids = Vec::new();
        for range in parts(size, PART_BYTES) {
            // All block ids of a blob must have the same length. These are as long as those of
            // `object_store`, in case one of its uploads has left uncommitted blocks behind.
            let block_id = BASE64_STANDARD.encode(uuid::Uuid::new_v4().simple().to_string());
            let url = format!("{target_url}?comp=block&blockid={}", encode(&block_id));
            let content = self.objects.get_range(&source_path, range).await?;
            let request = ApiRequest::new("Put Block", Method::PUT, url).with_body(content);
            self.client.send(request).await?;
            block_ids.push(block_id);
        }
        let url = format!("{target_url}?comp=blocklist");
        let request = ApiRequest::new("Put Block List", Method::PUT, url)
            .with_header("if-none-match", "*")
            .with_body(wire::block_list_request(&block_ids));
        self.client.send(request).await?;
        Ok(())
    }
}

#[async_trait]
impl Store for AzureStore {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: ListDepth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let container_url = &self.container_url;
        let api = ListApi {
            client: self.client.clone(),
            action: "List Blobs",
            url: format!("{container_url}?restype=container&comp=list&include=metadata"),
            token_parameter: "marker",
            parse_page: wire::parse_listing_page,
        };
        listing::list(api, key_prefix(directory), &depth)
    }

    fn max_delete_batch(&self) -> usize {
        api_client::CONCURRENT_SINGLE_DELETES
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let prefix = key_prefix(directory);
        join_all(
            keys.iter()
                .map(|key| self.delete_blob(format!("{prefix}{key}"))),
        )
        .await
    }

    async fn copy_to_unused_name(
        &self,
        _source_store: &dyn Store,
        source: &Location,
        target: &Location,
        _size: u64,
    ) -> Option<Result<(), StoreError>> {
        let source_url = self.url_in_same_account(source, target)?;
        Some(self.copy_blob(source_url, target).await)
    }

    async fn copy_if_absent(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<bool, StoreError> {
        match self.copy_in_blocks(source, target, size).await {
            // Either the target already existed, or it was created but the response was lost.
            Err(_) if matches!(self.resolve(target).await, Ok(Some(_))) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Only an account with a hierarchical namespace has real directories. Delete Blob refuses to
    /// delete one that is not empty.
    async fn remove_if_empty(&self, directory: &Location) {
        let key = object_key(directory);
        let request = ApiRequest::new("Get Blob Properties", Method::HEAD, self.blob_url(key));
        let Ok(response) = self.client.send(request).await else {
            return;
        };
        if response.header("x-ms-resource-type") == Some("directory") {
            _ = self.delete_blob(key.to_owned()).await;
        }
    }
}
