//! Google Cloud Storage. `object_store` reads; all else uses the JSON API, as Iceberg's own clients do.

mod upload;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures::future::join_all;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderValue, Method};
use object_store::client::HttpRequest;
use object_store::gcp::{GcpCredential, GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::{MultipartUpload, ObjectStore, StaticCredentialProvider};
use serde::Deserialize;

use super::http::encode;
use super::redacting::redacting;
use super::remote::{self, Authorizer, Call, Page, Remote, key_of, key_prefix, malformed};
use super::renewing::{self, Lease, Provider, Vended, header_safe};
use super::{Depth, Entry, Fingerprint, Put, Store, StoreError};
use crate::api::properties::Properties;
use crate::api::validate;
use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

const TOKEN: &str = "gcs.oauth2.token";
const CREATE: &str = "storage.objects.create";
const IF_ABSENT: &str = "&ifGenerationMatch=0";

pub struct GcsStore {
    objects: Arc<GoogleCloudStorage>,
    remote: Remote,
    /// Without a trailing slash.
    host: String,
    bucket: String,
    kms_key: Option<String>,
}

struct Bearer {
    /// `None` with `gcs.no-auth`.
    credentials: Option<Provider<GcpCredential>>,
    billed_project: HeaderMap,
}

#[async_trait]
impl Authorizer for Bearer {
    async fn authorize(&self, request: &mut HttpRequest) -> Result<(), StoreError> {
        request.headers_mut().extend(self.billed_project.clone());
        let Some(credentials) = &self.credentials else {
            return Ok(());
        };
        let credential = credentials.get_credential().await.map_err(|error| {
            let advice =
                "give gcs.oauth2.token, GOOGLE_APPLICATION_CREDENTIALS or a workload identity";
            StoreError::Other(format!(
                "no Google credentials were found ({error}): {advice}"
            ))
        })?;
        let header = HeaderValue::try_from(format!("Bearer {}", credential.bearer));
        request
            .headers_mut()
            .insert("authorization", header.map_err(malformed)?);
        Ok(())
    }
}

/// Whether the properties say who to be, as opposed to whatever the environment holds.
pub fn has_identity(properties: &Properties) -> bool {
    properties.get(TOKEN).is_some()
        || properties
            .get("gcs.no-auth")
            .is_some_and(|no| no.eq_ignore_ascii_case("true"))
}

fn token(properties: &Properties) -> Result<Option<GcpCredential>, Error> {
    properties
        .get(TOKEN)
        .map(|token| {
            Ok(GcpCredential {
                bearer: header_safe(TOKEN, token)?.to_owned(),
            })
        })
        .transpose()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    kind: String,
    next_page_token: Option<String>,
    items: Option<Vec<Object>>,
    prefixes: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Object {
    name: String,
    size: String,
    updated: DateTime<Utc>,
}

fn listing_page(body: &str, prefix: &str) -> Result<Page, StoreError> {
    let page: Listing = serde_json::from_str(body).map_err(malformed)?;
    // An empty listing has nothing else, and some other page must never be taken for one.
    if page.kind != "storage#objects" {
        return Err(malformed("it is no list of objects"));
    }
    let mut entries = Vec::new();
    for Object {
        name,
        size,
        updated,
    } in page.items.into_iter().flatten()
    {
        entries.extend(remote::listed_file(
            prefix,
            &name,
            size.parse().map_err(malformed)?,
            updated,
        )?);
    }
    for directory in page.prefixes.into_iter().flatten() {
        entries.push(remote::listed_directory(prefix, &directory)?);
    }
    Ok((entries, page.next_page_token))
}

impl GcsStore {
    pub fn open(
        bucket: &str,
        properties: &Properties,
        vended: Option<Vended>,
    ) -> Result<Self, Error> {
        let invalid = |problem: String| Error::new(ErrorKind::InvalidSpec, problem);
        let host = properties
            .get("gcs.service.host")
            .unwrap_or("https://storage.googleapis.com");
        let host = validate::http_url(host)
            .map_err(|error| invalid(format!("gcs.service.host: {error}.")))?;
        let host = host.as_str().trim_end_matches('/').to_owned();
        let mut billed_project = HeaderMap::new();
        if let Some(project) = properties.get("gcs.user-project") {
            let project = project
                .parse()
                .map_err(|_| invalid("gcs.user-project: give a project's id.".to_owned()))?;
            billed_project.insert("x-goog-user-project", project);
        }
        let is_anonymous = properties
            .parsed("gcs.no-auth", "true or false")?
            .unwrap_or(false);
        let vended = renewing::vended(vended, |vended| {
            Ok(token(vended)?
                .map(|token| Lease::until_ms(token, vended.get("gcs.oauth2.token-expires-at"))))
        })?;
        let own = token(properties)?.or(is_anonymous.then(|| GcpCredential {
            bearer: String::new(),
        }));
        let options =
            remote::client_options(properties, &host)?.with_default_headers(billed_project.clone());
        let client = |builder: GoogleCloudStorageBuilder| {
            builder
                .with_bucket_name(bucket)
                .with_base_url(&host)
                .with_skip_signature(is_anonymous)
                .with_client_options(options.clone())
                .with_retry(remote::retry_config(remote::DEFAULT_RETRIES))
                .build()
                .map_err(|error| {
                    invalid(format!(
                        "Cannot set up GCS for the bucket {bucket}: {error}."
                    ))
                })
        };
        let credentials =
            match vended.or(own.map(|token| Arc::new(StaticCredentialProvider::new(token)) as _)) {
                Some(credentials) => credentials,
                // Only a client gives out the credentials of the environment.
                None => redacting(
                    client(GoogleCloudStorageBuilder::from_env())?
                        .credentials()
                        .clone(),
                    properties,
                ),
            };
        let objects = client(GoogleCloudStorageBuilder::new().with_credentials(credentials))?;
        let bearer = Bearer {
            credentials: (!is_anonymous).then(|| objects.credentials().clone()),
            billed_project,
        };
        let remote = Remote::new(properties, bearer, remote::DEFAULT_RETRIES)?;
        let kms_key = properties.get("gcs.kms-key-name").map(encode);
        Ok(Self {
            objects: Arc::new(objects),
            remote,
            host,
            bucket: bucket.to_owned(),
            kms_key,
        })
    }

    fn object_url(&self, bucket: &str, key: &str) -> String {
        format!("{}/storage/v1/b/{bucket}/o/{}", self.host, encode(key))
    }

    /// The part of a query that asks for the Catalog's KMS key, if it has one.
    fn encryption(&self, parameter: &str) -> String {
        self.kms_key
            .as_ref()
            .map(|key| format!("&{parameter}={key}"))
            .unwrap_or_default()
    }

    fn upload_call(&self, file: &Location, kind: &str, condition: &str) -> Call {
        let (host, bucket, name) = (&self.host, &self.bucket, encode(key_of(file)));
        let key = self.encryption("kmsKeyName");
        let url = format!(
            "{host}/upload/storage/v1/b/{bucket}/o?uploadType={kind}&name={name}{key}{condition}"
        );
        Call::new(CREATE, Method::POST, url)
    }

    /// A large object, or one that changes its region or class, takes several calls. `false` if the condition fails.
    async fn rewrite(
        &self,
        source: &Location,
        target: &Location,
        condition: &str,
    ) -> Result<bool, StoreError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Progress {
            done: bool,
            rewrite_token: Option<String>,
        }
        let (from, to) = (
            self.object_url(source.authority(), key_of(source)),
            encode(key_of(target)),
        );
        let (key, mut token) = (self.encryption("destinationKmsKeyName"), String::new());
        loop {
            let url = format!(
                "{from}/rewriteTo/b/{}/o/{to}?alt=json{key}{condition}{token}",
                self.bucket
            );
            let reply = self
                .remote
                .send(
                    Call::new(CREATE, Method::POST, url)
                        .sending("")
                        .expecting(&[412]),
                )
                .await?;
            if reply.status == 412 {
                return Ok(false);
            }
            match serde_json::from_str(&reply.text).map_err(malformed)? {
                Progress { done: true, .. } => return Ok(true),
                Progress {
                    rewrite_token: Some(next),
                    ..
                } => token = format!("&rewriteToken={}", encode(&next)),
                _ => return Err(malformed("an unfinished copy without a token")),
            }
        }
    }
}

#[async_trait]
impl Store for GcsStore {
    fn objects(&self) -> Arc<dyn ObjectStore> {
        self.objects.clone()
    }

    async fn put(&self, file: &Location, content: Bytes, how: Put) -> Result<bool, StoreError> {
        let (condition, expected): (_, &[u16]) = if how == Put::Replace {
            ("", &[])
        } else {
            (IF_ABSENT, &[412])
        };
        let call = self
            .upload_call(file, "media", condition)
            .with("content-type", "application/octet-stream");
        let call = Call {
            may_repeat: how != Put::IfAbsentOnce,
            ..call.sending(content).expecting(expected)
        };
        Ok(self.remote.send(call).await?.status != 412)
    }

    async fn start_upload(&self, file: &Location) -> Result<Box<dyn MultipartUpload>, StoreError> {
        let started = self
            .remote
            .send(self.upload_call(file, "resumable", "").sending(""))
            .await?;
        let session = started
            .header("location")
            .ok_or_else(|| malformed("an upload without a location"))?;
        Ok(Box::new(upload::Resumable::new(
            self.remote.clone(),
            session.to_owned(),
        )))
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
        let fields = encode("kind,nextPageToken,prefixes,items(name,size,updated)");
        let first = format!(
            "{}/storage/v1/b/{}/o?fields={fields}&prefix={}{delimiter}",
            self.host,
            self.bucket,
            encode(&prefix)
        );
        let call = move |token: Option<&str>| {
            let token = token
                .map(|token| format!("&pageToken={}", encode(token)))
                .unwrap_or_default();
            Call::new(
                "storage.objects.list",
                Method::GET,
                format!("{first}{token}"),
            )
        };
        self.remote
            .pages(call, move |body| listing_page(body, &prefix))
    }

    fn max_delete_batch(&self) -> usize {
        remote::SINGLE_DELETES
    }

    async fn delete(&self, directory: &Location, keys: Vec<String>) -> Vec<Result<(), StoreError>> {
        let prefix = key_prefix(directory);
        let urls = keys
            .iter()
            .map(|key| self.object_url(&self.bucket, &format!("{prefix}{key}")));
        let calls = urls
            .map(|url| Call::new("storage.objects.delete", Method::DELETE, url).expecting(&[404]));
        join_all(calls.map(async |call| self.remote.send(call).await.map(drop))).await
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
        self.rewrite(source, target, "")
            .await?
            .then_some(())
            .ok_or_else(|| malformed("a condition failed"))
    }

    /// GCS has a CRC32C for every object, even a composite one.
    async fn fingerprint(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        #[derive(Deserialize)]
        struct Described {
            size: Option<String>,
            crc32c: Option<String>,
        }
        let url = format!("{}?alt=json", self.object_url(&self.bucket, key_of(file)));
        let reply = self
            .remote
            .send(Call::new("storage.objects.get", Method::GET, url).expecting(&[404]))
            .await?;
        if reply.status == 404 {
            return Err(StoreError::NotFound);
        }
        let described: Described = serde_json::from_str(&reply.text).map_err(malformed)?;
        let size = described
            .size
            .ok_or_else(|| malformed("an object without a size"))?;
        Ok(Fingerprint {
            size: size.parse().map_err(malformed)?,
            digest: described.crc32c,
        })
    }

    async fn create_copy(
        &self,
        source: &Location,
        target: &Location,
        _size: u64,
    ) -> Result<bool, StoreError> {
        self.rewrite(source, target, IF_ABSENT).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_of_objects_can_be_empty() {
        assert_eq!(
            listing_page(r#"{"kind": "storage#objects"}"#, "t/"),
            Ok((Vec::new(), None))
        );
        for body in [
            "",
            "{}",
            r#"{"kind": "storage#bucket"}"#,
            r#"{"kind": "storage#objects", "items": ["#,
        ] {
            assert!(listing_page(body, "t/").is_err(), "{body}");
        }
    }
}
