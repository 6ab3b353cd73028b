//! CopyObject and UploadPartCopy. `object_store` copies only within a bucket, and only up to 5 GB.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;

use super::{S3Store, wire};
use crate::common::location::Location;
use crate::storage::parts::parts;
use crate::storage::remote::{Call, encoded_path, malformed};
use crate::storage::{Fingerprint, StoreError, http, object_path};

/// Far below CopyObject's limit, so that each request ends well within the read timeout.
const PART_BYTES: u64 = 128 << 20;
const CONCURRENT_PARTS: usize = 4;

impl S3Store {
    fn put_call(&self, method: ::http::Method, target: &Location, query: &str) -> Call {
        Call::new(
            "s3:PutObject",
            method,
            format!("{}{}{query}", self.bucket.url, encoded_path(target.path())),
        )
    }

    pub(super) async fn copy(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
    ) -> Result<(), StoreError> {
        if size <= PART_BYTES {
            return self
                .copy_request(source, self.put_call(::http::Method::PUT, target, ""), None)
                .await
                .map(drop);
        }
        self.copy_in_parts(source, target, size, false).await
    }

    /// An ETag is the MD5 of the content only if one request wrote the object and no KMS key encrypts it. The ETag of
    /// a multipart upload ends in `-<parts>`.
    pub(super) async fn head(&self, file: &Location) -> Result<Fingerprint, StoreError> {
        let url = format!("{}{}", self.bucket.url, encoded_path(file.path()));
        let reply = self
            .remote
            .send(Call::new("s3:GetObject", ::http::Method::HEAD, url).expecting(&[404]))
            .await?;
        if reply.status == 404 {
            return Err(StoreError::NotFound);
        }
        let size = reply
            .header("content-length")
            .and_then(|length| length.parse().ok());
        let size = size.ok_or_else(|| malformed("an object without a length"))?;
        let has_kms_key = reply
            .header("x-amz-server-side-encryption")
            .is_some_and(|kind| kind != "AES256");
        let digest = reply
            .header("etag")
            .filter(|etag| !has_kms_key && !etag.contains('-'));
        Ok(Fingerprint {
            size,
            digest: digest.map(str::to_owned),
        })
    }

    /// Many servers ignore a condition on CopyObject, but heed one on the end of an upload.
    pub(super) async fn copy_in_parts(
        &self,
        source: &Location,
        target: &Location,
        size: u64,
        if_absent: bool,
    ) -> Result<(), StoreError> {
        let (objects, path) = (&self.bucket.objects, object_path(target)?);
        let upload = &objects.create_multipart(&path).await?;
        let copied = stream::iter((1..).zip(parts(size, PART_BYTES)))
            .map(|(number, part): (u32, _)| {
                let query = format!("?partNumber={number}&uploadId={}", http::encode(upload));
                self.copy_request(
                    source,
                    self.put_call(::http::Method::PUT, target, &query),
                    Some(part),
                )
            })
            .buffered(CONCURRENT_PARTS)
            .try_collect::<Vec<String>>();
        let completed = async {
            let mut call = self.put_call(
                ::http::Method::POST,
                target,
                &format!("?uploadId={}", http::encode(upload)),
            );
            call.headers
                .extend(if_absent.then(|| ("if-none-match", "*".to_owned())));
            wire::copy_etag(
                &self
                    .remote
                    .send(call.sending(wire::complete_request(&copied.await?)))
                    .await?
                    .text,
            )
        };
        let completed = completed.await;
        if completed.is_err() {
            _ = objects.abort_multipart(&path, upload).await;
        }
        completed.map(drop)
    }

    /// Returns the ETag.
    async fn copy_request(
        &self,
        source: &Location,
        call: Call,
        part: Option<Range<u64>>,
    ) -> Result<String, StoreError> {
        let mut call = call.with(
            "x-amz-copy-source",
            format!("/{}{}", source.authority(), encoded_path(source.path())),
        );
        call.headers.extend(
            self.bucket
                .encryption
                .iter()
                .filter(|_| part.is_none())
                .cloned(),
        );
        call.headers.extend(part.map(|part| {
            (
                "x-amz-copy-source-range",
                format!("bytes={}-{}", part.start, part.end - 1),
            )
        }));
        wire::copy_etag(&self.remote.send(call.sending("")).await?.text)
    }
}
