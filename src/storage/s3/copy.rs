//! Server-side copies on S3, with CopyObject and UploadPartCopy. `object_store` is not used for
//! them, because it copies only within one bucket, and only up to 5 GB.

use std::ops::Range;

use ::http::Method;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;
use scopeguard::ScopeGuard;

use super::config::ENCRYPTION_HEADER;
use super::wire::CopyResult;
use super::{S3Store, wire};
use crate::common::location::Location;
use crate::storage::api_client::{ApiRequest, NOT_FOUND, encode_path, malformed_response};
use crate::storage::parts::parts;
use crate::storage::uploads::abort_in_background;
use crate::storage::{Fingerprint, StoreError, http, object_path};

/// This is far below CopyObject's limit, so that each request ends well within the read timeout.
const COPY_PART_BYTES: u64 = 128 << 20;
const CONCURRENT_PARTS: usize = 4;

/// What a copy does if its target already exists.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfExists {
    Replace,
    Fail,
}

impl S3Store {
    fn object_url(&self, file: &Location) -> String {
        format!("{}{}", self.bucket.url, encode_path(file.path()))
    }

    fn write_request(&self, method: Method, target: &Location, query: &str) -> ApiRequest {
        ApiRequest::new("s3:PutObject", method, self.object_url(target) + query)
    }

    /// Copies `source` on the server, and replaces `target` if it exists.
    pub(super) async fn copy_object(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), StoreError> {
        if size > COPY_PART_BYTES {
            return self
                .copy_in_parts(source, target, size, IfExists::Replace)
                .await;
        }
        let request = self.write_request(Method::PUT, target, "");
        self.send_copy_request(source, request, None).await?;
        Ok(())
    }

    /// Returns the object's size, and its ETag if that is a checksum of the content.
    ///
    /// An ETag is the MD5 of the content only if a single request wrote the object and no KMS key
    /// encrypts it. The ETag of a multipart upload ends in `-<number of parts>`.
    pub(super) async fn head_object(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        let request = ApiRequest::new("s3:GetObject", Method::HEAD, self.object_url(file))
            .accepting(&[NOT_FOUND]);
        let response = self.client.send(request).await?;
        if response.status == NOT_FOUND {
            return Err(StoreError::NotFound);
        }
        let size = response
            .header("content-length")
            .and_then(|length| length.parse().ok())
            .ok_or_else(|| malformed_response("it does not give the object's size"))?;
        let has_kms_key = response
            .header(ENCRYPTION_HEADER)
            .is_some_and(|algorithm| algorithm != "AES256");
        let digest = response
            .header("etag")
            .filter(|etag| !has_kms_key && !etag.contains('-'));
        Ok(Fingerprint {
            size,
            digest: digest.map(str::to_owned),
        })
    }

    /// Copies the first `size` bytes of `source` as a multipart upload, and aborts the upload if
    /// that fails.
    ///
    /// A copy that must not overwrite its target uses this even for a small object. Many servers
    /// ignore `If-None-Match` on CopyObject, but honor it on CompleteMultipartUpload.
    pub(super) async fn copy_in_parts(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
        if_exists: IfExists,
    ) -> Result<(), StoreError> {
        let objects = &self.bucket.objects;
        let path = object_path(target)?;
        let upload_id = objects.create_multipart(&path).await?;
        let unfinished =
            scopeguard::guard((objects.clone(), upload_id.clone()), |(objects, id)| {
                abort_in_background(async move { objects.abort_multipart(&path, &id).await });
            });
        self.copy_parts_and_complete(source, target, size, &upload_id, if_exists)
            .await?;
        ScopeGuard::into_inner(unfinished);
        Ok(())
    }

    async fn copy_parts_and_complete(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
        upload_id: &str,
        if_exists: IfExists,
    ) -> Result<(), StoreError> {
        let upload_id = http::encode(upload_id);
        let copied_parts: Vec<CopyResult> = stream::iter(parts(size, COPY_PART_BYTES).enumerate())
            .map(|(index, range)| {
                let query = format!("?partNumber={}&uploadId={upload_id}", index + 1);
                let request = self.write_request(Method::PUT, target, &query);
                self.send_copy_request(source, request, Some(range))
            })
            .buffered(CONCURRENT_PARTS)
            .try_collect()
            .await?;

        let query = format!("?uploadId={upload_id}");
        let mut request = self.write_request(Method::POST, target, &query);
        if if_exists == IfExists::Fail {
            request = request.with_header("if-none-match", "*");
        }
        let request = request.with_body(wire::complete_upload_request(&copied_parts));
        let response = self.client.send(request).await?;
        wire::parse_copy_result(&response.body)?;
        Ok(())
    }

    /// Sends `request` as UploadPartCopy if there is a `range`, and as CopyObject otherwise.
    async fn send_copy_request(
        &self,
        source: &Location,
        request: ApiRequest,
        range: Option<Range<u64>>,
    ) -> Result<CopyResult, StoreError> {
        let copy_source = format!("/{}{}", source.authority(), encode_path(source.path()));
        let mut request = request.with_header("x-amz-copy-source", copy_source);
        if let Some(range) = range {
            let bytes = format!("bytes={}-{}", range.start, range.end - 1);
            request = request.with_header("x-amz-copy-source-range", bytes);
        } else {
            // A part needs no such headers, because it inherits the encryption of its upload.
            for (name, value) in &self.bucket.encryption_headers {
                request = request.with_header(name, value);
            }
        }
        let response = self.client.send(request.with_body("")).await?;
        wire::parse_copy_result(&response.body)
    }
}
