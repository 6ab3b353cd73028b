//! Google Cloud Storage. `object_store` is used for reads. All other operations use the JSON API,
//! as Iceberg's own clients do.

mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::future::join_all;
use futures::stream::BoxStream;
use http::{HeaderValue, Method};
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::{MultipartUpload, ObjectStore, StaticCredentialProvider};
use serde::Deserialize;

use super::api_client::{
    self, ApiClient, ApiRequest, Authorizer, NOT_FOUND, Page, key_prefix, malformed_response,
    object_key,
};
use super::http::encode;
use super::listing::{self, ListApi};
use super::redacting::with_redaction;
use super::renewing::{self, ExpiringCredential, Provider, VendedProperties, check_header_value};
use super::transport::{Transport, resumption_config};
use super::{Entry, Fingerprint, ListDepth, Store, StoreError, WriteMode};
use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

const OAUTH_TOKEN: &str = "gcs.oauth2.token";
const DEFAULT_HOST: &str = "https://storage.googleapis.com";
const CREATE_PERMISSION: &str = "storage.objects.create";
/// The query parameter that makes a write fail with [`PRECONDITION_FAILED`] if the object exists.
const IF_ABSENT: &str = "&ifGenerationMatch=0";
const UNCONDITIONAL: &str = "";
const PRECONDITION_FAILED: u16 = 412;

pub struct GcsStore {
    objects: Arc<GoogleCloudStorage>,
    client: ApiClient,
    /// The service's URL, without a trailing slash.
    host: String,
    bucket: String,
    /// The name of the KMS key that encrypts new objects, percent-encoded.
    kms_key: Option<String>,
}

struct BearerAuthorizer {
    /// This is `None` if `gcs.no-auth` is true.
    credentials: Option<Provider<GcpCredential>>,
}

#[async_trait]
impl Authorizer for BearerAuthorizer {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError> {
        let Some(credentials) = &self.credentials else {
            return Ok(());
        };
        let credential = credentials.get_credential().await.map_err(|error| {
            StoreError::Other(format!(
                "no Google credentials were found ({error}). Set gcs.oauth2.token or \
                 GOOGLE_APPLICATION_CREDENTIALS, or use a workload identity"
            ))
        })?;
        let header = HeaderValue::try_from(format!("Bearer {}", credential.bearer));
        request
            .headers_mut()
            .insert("authorization", header.map_err(malformed_response)?);
        Ok(())
    }
}

/// Returns whether the properties contain an OAuth token or ask for anonymous access.
pub fn has_identity(properties: &Properties) -> bool {
    properties.get(OAUTH_TOKEN).is_some()
        || properties
            .get("gcs.no-auth")
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn credential_from_properties(properties: &Properties) -> Result<Option<GcpCredential>, Error> {
    let Some(token) = properties.get(OAUTH_TOKEN) else {
        return Ok(None);
    };
    let bearer = check_header_value(OAUTH_TOKEN, token)?.to_owned();
    Ok(Some(GcpCredential { bearer }))
}

fn invalid_spec(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidSpec, message)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    kind: String,
    next_page_token: Option<String>,
    items: Option<Vec<ListedObject>>,
    prefixes: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ListedObject {
    name: String,
    size: String,
    updated: DateTime<Utc>,
}

/// Parses a page of a listing into entries whose keys are relative to `prefix`.
fn parse_listing_page(body: &str, prefix: &str) -> Result<Page, StoreError> {
    let page: Listing = serde_json::from_str(body).map_err(malformed_response)?;
    // An empty listing has no other field, so only `kind` distinguishes it from unrelated JSON.
    if page.kind != "storage#objects" {
        return Err(malformed_response("it is not a list of objects"));
    }
    let mut entries = Vec::new();
    for object in page.items.unwrap_or_default() {
        let size = object.size.parse().map_err(malformed_response)?;
        if let Some(entry) = api_client::file_entry(prefix, &object.name, size, object.updated)? {
            entries.push(entry);
        }
    }
    for directory in page.prefixes.unwrap_or_default() {
        entries.push(api_client::directory_entry(prefix, &directory)?);
    }
    Ok(Page {
        entries,
        next_token: page.next_page_token,
    })
}

impl GcsStore {
    /// Opens a bucket with the vended token, or else the token from the properties, or else the
    /// credentials from the environment. No token is sent if `gcs.no-auth` is true.
    pub fn open(
        bucket: &str,
        properties: &Properties,
        vended: Option<VendedProperties>,
        transport: &Transport,
    ) -> Result<Self, Error> {
        let host = properties.get("gcs.service.host").unwrap_or(DEFAULT_HOST);
        let host = validate::http_url(host)
            .map_err(|error| invalid_spec("gcs.service.host is invalid.").with_source(error))?;
        let host = host.as_str().trim_end_matches('/').to_owned();
        let mut service = transport.service(&host, properties)?;
        // This is the project to bill in a Requester Pays bucket.
        if let Some(project) = properties.get("gcs.user-project") {
            let project = project
                .parse()
                .map_err(|_| invalid_spec("gcs.user-project is not a valid project id."))?;
            service.headers.insert("x-goog-user-project", project);
        }
        let is_anonymous = properties
            .parsed("gcs.no-auth", "true or false")?
            .unwrap_or(false);
        let vended_provider = renewing::vended_provider(vended, |vended| {
            let expiry = vended.get("gcs.oauth2.token-expires-at");
            let token = credential_from_properties(vended)?;
            Ok(token.map(|token| ExpiringCredential::from_epoch_millis(token, expiry)))
        })?;
        let mut static_credential = credential_from_properties(properties)?;
        if is_anonymous && static_credential.is_none() {
            // This credential is never sent. It stops the search for one in the environment.
            static_credential = Some(GcpCredential {
                bearer: String::new(),
            });
        }
        let options = api_client::client_options(properties, &host)?;
        let build_client = |builder: GoogleCloudStorageBuilder| {
            builder
                .with_bucket_name(bucket)
                .with_base_url(&host)
                .with_skip_signature(is_anonymous)
                .with_client_options(options.clone())
                .with_retry(resumption_config())
                .build()
                .map_err(|error| {
                    invalid_spec(format!(
                        "Cannot create a GCS client for the bucket {bucket}."
                    ))
                    .with_source(error)
                })
        };
        let credentials: Provider<GcpCredential> = if let Some(provider) = vended_provider {
            provider
        } else if let Some(credential) = static_credential {
            Arc::new(StaticCredentialProvider::new(credential))
        } else {
            // `object_store` exposes the credentials from the environment only through a client.
            let client = build_client(GoogleCloudStorageBuilder::from_env())?;
            with_redaction(client.credentials().clone(), properties)
        };
        let builder = GoogleCloudStorageBuilder::new()
            .with_credentials(credentials)
            .with_http_connector(service.clone());
        let objects = build_client(builder)?;
        let authorizer = BearerAuthorizer {
            credentials: if is_anonymous {
                None
            } else {
                Some(objects.credentials().clone())
            },
        };
        Ok(Self {
            objects: Arc::new(objects),
            client: ApiClient::new(properties, authorizer, service),
            host,
            bucket: bucket.to_owned(),
            kms_key: properties.get("gcs.kms-key-name").map(encode),
        })
    }

    fn object_url(&self, bucket: &str, key: &str) -> String {
        format!("{}/storage/v1/b/{bucket}/o/{}", self.host, encode(key))
    }

    /// Returns `&<name>=<KMS key>`, or an empty string if the Catalog has no KMS key.
    fn kms_parameter(&self, name: &str) -> String {
        match &self.kms_key {
            Some(key) => format!("&{name}={key}"),
            None => String::new(),
        }
    }

    /// `precondition` is [`IF_ABSENT`] or [`UNCONDITIONAL`].
    fn upload_request(&self, file: &Location, upload_type: &str, precondition: &str) -> ApiRequest {
        let Self { host, bucket, .. } = self;
        let name = encode(object_key(file));
        let kms_parameter = self.kms_parameter("kmsKeyName");
        let url = format!(
            "{host}/upload/storage/v1/b/{bucket}/o\
             ?uploadType={upload_type}&name={name}{kms_parameter}{precondition}"
        );
        ApiRequest::new(CREATE_PERMISSION, Method::POST, url)
    }

    /// Copies an object on the server. `precondition` is [`IF_ABSENT`] or [`UNCONDITIONAL`].
    ///
    /// GCS needs several requests for a large object, or for one that changes its region or its
    /// storage class.
    async fn rewrite_object(
        &self,
        source: &Location,
        target: &Location,
        precondition: &str,
    ) -> Result<RewriteOutcome, StoreError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct RewriteResponse {
            done: bool,
            rewrite_token: Option<String>,
        }
        let source_url = self.object_url(source.authority(), object_key(source));
        let bucket = &self.bucket;
        let name = encode(object_key(target));
        let kms_parameter = self.kms_parameter("destinationKmsKeyName");
        let first_url = format!(
            "{source_url}/rewriteTo/b/{bucket}/o/{name}?alt=json{kms_parameter}{precondition}"
        );
        let mut url = first_url.clone();
        loop {
            let request = ApiRequest::new(CREATE_PERMISSION, Method::POST, url)
                .with_body("")
                .accepting(&[PRECONDITION_FAILED]);
            let response = self.client.send(request).await?;
            if response.status == PRECONDITION_FAILED {
                return Ok(RewriteOutcome::PreconditionFailed);
            }
            let progress: RewriteResponse =
                serde_json::from_str(&response.body).map_err(malformed_response)?;
            if progress.done {
                return Ok(RewriteOutcome::Copied);
            }
            let token = progress
                .rewrite_token
                .ok_or_else(|| malformed_response("an unfinished copy has no rewrite token"))?;
            url = format!("{first_url}&rewriteToken={}", encode(&token));
        }
    }
}

#[derive(PartialEq)]
enum RewriteOutcome {
    Copied,
    PreconditionFailed,
}

#[async_trait]
impl Store for GcsStore {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    async fn put(
        &self,
        file: &Location,
        content: Bytes,
        mode: WriteMode,
    ) -> Result<bool, StoreError> {
        let mut request = match mode {
            WriteMode::Replace => self.upload_request(file, "media", UNCONDITIONAL),
            WriteMode::IfAbsent | WriteMode::IfAbsentOnce => self
                .upload_request(file, "media", IF_ABSENT)
                .accepting(&[PRECONDITION_FAILED]),
        };
        if mode == WriteMode::IfAbsentOnce {
            request = request.without_retry();
        }
        let request = request
            .with_header("content-type", "application/octet-stream")
            .with_body(content);
        Ok(self.client.send(request).await?.status != PRECONDITION_FAILED)
    }

    async fn start_upload(&self, file: &Location) -> Result<Box<dyn MultipartUpload>, StoreError> {
        let request = self
            .upload_request(file, "resumable", UNCONDITIONAL)
            .with_body("");
        let response = self.client.send(request).await?;
        let session_url = response
            .header("location")
            .ok_or_else(|| malformed_response("it does not give the URL of the upload session"))?;
        let upload = upload::ResumableUpload::new(self.client.clone(), session_url.to_owned());
        Ok(Box::new(upload))
    }

    fn list(
        self: Arc<Self>,
        directory: &Location,
        depth: ListDepth,
    ) -> BoxStream<'static, Result<Vec<Entry>, StoreError>> {
        let fields = encode("kind,nextPageToken,prefixes,items(name,size,updated)");
        let api = ListApi {
            client: self.client.clone(),
            action: "storage.objects.list",
            url: format!(
                "{}/storage/v1/b/{}/o?fields={fields}",
                self.host, self.bucket
            ),
            token_parameter: "pageToken",
            parse_page: parse_listing_page,
        };
        listing::list(api, key_prefix(directory), &depth)
    }

    fn max_delete_batch(&self) -> usize {
        api_client::CONCURRENT_SINGLE_DELETES
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let prefix = key_prefix(directory);
        let deletes = keys.iter().map(|key| {
            let url = self.object_url(&self.bucket, &format!("{prefix}{key}"));
            // An object that does not exist counts as deleted.
            let request = ApiRequest::new("storage.objects.delete", Method::DELETE, url)
                .accepting(&[NOT_FOUND]);
            async move { self.client.send(request).await.map(drop) }
        });
        join_all(deletes).await
    }

    fn server(&self) -> Option<&str> {
        Some(&self.host)
    }

    async fn copy_on_server(
        &self,
        source: &Location,
        target: &Location,
        _size: u64,
    ) -> Result<(), StoreError> {
        match self.rewrite_object(source, target, UNCONDITIONAL).await? {
            RewriteOutcome::Copied => Ok(()),
            RewriteOutcome::PreconditionFailed => Err(malformed_response(
                "it reports a failed precondition for an unconditional copy",
            )),
        }
    }

    /// GCS has a CRC32C for every object, even a composite one.
    async fn fingerprint(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        #[derive(Deserialize)]
        struct ObjectMetadata {
            size: Option<String>,
            crc32c: Option<String>,
        }
        let url = format!(
            "{}?alt=json",
            self.object_url(&self.bucket, object_key(file))
        );
        let request =
            ApiRequest::new("storage.objects.get", Method::GET, url).accepting(&[NOT_FOUND]);
        let response = self.client.send(request).await?;
        if response.status == NOT_FOUND {
            return Err(StoreError::NotFound);
        }
        let metadata: ObjectMetadata =
            serde_json::from_str(&response.body).map_err(malformed_response)?;
        let size = metadata
            .size
            .ok_or_else(|| malformed_response("it does not give the object's size"))?;
        Ok(Fingerprint {
            size: size.parse().map_err(malformed_response)?,
            digest: metadata.crc32c,
        })
    }

    async fn copy_if_absent(
        &self,
        source: &Location,
        target: &Location,
        _size: u64,
    ) -> Result<bool, StoreError> {
        let outcome = self.rewrite_object(source, target, IF_ABSENT).await?;
        Ok(outcome == RewriteOutcome::Copied)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unrelated_response_is_not_mistaken_for_an_empty_listing() {
        assert_eq!(
            parse_listing_page(r#"{"kind": "storage#objects"}"#, "t/"),
            Ok(Page {
                entries: Vec::new(),
                next_token: None
            })
        );
        for body in [
            "",
            "{}",
            r#"{"kind": "storage#bucket"}"#,
            r#"{"kind": "storage#objects", "items": ["#,
        ] {
            assert!(parse_listing_page(body, "t/").is_err(), "{body}");
        }
    }
}
