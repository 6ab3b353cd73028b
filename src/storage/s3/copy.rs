//! CopyObject and UploadPartCopy. `object_store` copies only within a bucket, and only up to 5 GB.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;

use super::{Call, S3Store, wire};
use crate::api::location::Location;
use crate::storage::transfer::parts;
use crate::storage::{StoreError, http, object_path};

/// Far below CopyObject's limit, so that each request ends well within the read timeout.
const PART_BYTES: u64 = 128 << 20;
const CONCURRENT_PARTS: usize = 4;

fn encoded_path(file: &Location) -> String {
    file.path().split('/').map(http::encode).collect::<Vec<_>>().join("/")
}

impl S3Store {
    pub(super) async fn copy(&self, source: &Location, target: &Location, size: u64) -> Result<(), StoreError> {
        if size <= PART_BYTES {
            return self.copy_request(source, encoded_path(target), None).await.map(drop);
        }
        self.copy_in_parts(source, target, size, false).await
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
                self.copy_request(source, encoded_path(target) + &query, Some(part))
            })
            .buffered(CONCURRENT_PARTS)
            .try_collect::<Vec<String>>();
        let completed = async {
            let to = format!("{}?uploadId={}", encoded_path(target), http::encode(upload));
            let headers = Vec::from_iter(if_absent.then(|| ("if-none-match", "*".to_owned())));
            let body = wire::complete_request(&copied.await?);
            wire::copy_etag(&self.request(&Call { method: ::http::Method::POST, to, headers, body }).await?)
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
        to: String,
        part: Option<Range<u64>>,
    ) -> Result<String, StoreError> {
        let mut headers = vec![("x-amz-copy-source", format!("/{}{}", source.authority(), encoded_path(source)))];
        headers.extend(self.bucket.encryption.iter().filter(|_| part.is_none()).cloned());
        headers.extend(part.map(|part| ("x-amz-copy-source-range", format!("bytes={}-{}", part.start, part.end - 1))));
        headers.push(("content-length", "0".to_owned()));
        wire::copy_etag(&self.request(&Call { method: ::http::Method::PUT, to, headers, body: String::new() }).await?)
    }
}
