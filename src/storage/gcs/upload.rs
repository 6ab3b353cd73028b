//! Implements `object_store`'s multipart upload as a resumable upload to GCS.
//!
//! GCS requires the chunks in order. Each chunk except the last must be a multiple of 256 KiB, and
//! the last must state the total size.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::Method;
use object_store::{MultipartUpload, PutPayload, PutResult, UploadPart};

use super::CREATE_PERMISSION;
use crate::storage::StoreError;
use crate::storage::api_client::{ApiClient, ApiRequest, malformed_response};

/// The status with which GCS says that it expects more data.
const RESUME_INCOMPLETE: u16 = 308;
const MAX_REQUESTS_PER_CHUNK: usize = 6;

pub struct ResumableUpload {
    client: ApiClient,
    /// Anyone who has this URL can write the object, so it must not appear in a message.
    session_url: String,
    /// The most recent chunk. It is held back until it is known whether it is the last one.
    buffered_chunk: Bytes,
    /// The position of `buffered_chunk` in the object.
    offset: usize,
    /// Completes once all chunks before `buffered_chunk` have been sent.
    earlier_chunks: Shared<BoxFuture<'static, Result<(), StoreError>>>,
}

impl fmt::Debug for ResumableUpload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("ResumableUpload")
    }
}

/// Sends the chunk that starts at `offset` in the object.
///
/// GCS may store only the beginning of a chunk. Its `Range` header then says how much it has, and
/// the rest is sent again.
async fn send_chunk(
    client: &ApiClient,
    session_url: &str,
    offset: usize,
    chunk: Bytes,
    is_last: bool,
) -> Result<(), StoreError> {
    let mut start = offset;
    let end = offset + chunk.len();
    let total_size = if is_last {
        end.to_string()
    } else {
        "*".to_owned()
    };
    for _ in 0..MAX_REQUESTS_PER_CHUNK {
        let range = if start < end {
            format!("{start}-{}", end - 1)
        } else {
            "*".to_owned()
        };
        let request = ApiRequest::new(CREATE_PERMISSION, Method::PUT, session_url.to_owned())
            .with_body(chunk.slice(start - offset..))
            .with_header("content-range", format!("bytes {range}/{total_size}"))
            .accepting(&[RESUME_INCOMPLETE]);
        let response = client.send(request).await?;
        if response.status != RESUME_INCOMPLETE {
            if is_last {
                return Ok(());
            }
            return Err(malformed_response("the upload ended before its last chunk"));
        }
        let last_stored_byte = response
            .header("range")
            .and_then(|range| range.rsplit('-').next()?.parse::<usize>().ok());
        start = last_stored_byte.map_or(0, |last| last.saturating_add(1));
        if start == end && !is_last {
            return Ok(());
        }
        if !(offset..=end).contains(&start) {
            break;
        }
    }
    Err(StoreError::Other(
        "GCS did not store a whole chunk of the upload".to_owned(),
    ))
}

impl ResumableUpload {
    pub fn new(client: ApiClient, session_url: String) -> Self {
        Self {
            client,
            session_url,
            buffered_chunk: Bytes::new(),
            offset: 0,
            earlier_chunks: async { Ok(()) }.boxed().shared(),
        }
    }

    /// Replaces the buffered chunk with `next_chunk`, and returns a future that sends the replaced
    /// chunk after all earlier ones. If there is no next chunk, that completes the upload.
    fn send_buffered_chunk(&mut self, next_chunk: Option<Bytes>) -> UploadPart {
        let is_last = next_chunk.is_none();
        let chunk = std::mem::replace(&mut self.buffered_chunk, next_chunk.unwrap_or_default());
        if is_last || !chunk.is_empty() {
            let client = self.client.clone();
            let session_url = self.session_url.clone();
            let offset = self.offset;
            let earlier_chunks = self.earlier_chunks.clone();
            self.offset += chunk.len();
            let send = async move {
                earlier_chunks.await?;
                send_chunk(&client, &session_url, offset, chunk, is_last).await
            };
            self.earlier_chunks = send.boxed().shared();
        }
        let to_object_store_error = |error: StoreError| object_store::Error::Generic {
            store: "GCS",
            source: error.into(),
        };
        self.earlier_chunks
            .clone()
            .map(move |result| result.map_err(to_object_store_error))
            .boxed()
    }
}

#[async_trait]
impl MultipartUpload for ResumableUpload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.send_buffered_chunk(Some(data.into()))
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        self.send_buffered_chunk(None).await?;
        Ok(PutResult {
            e_tag: None,
            version: None,
            extensions: Default::default(),
        })
    }

    /// Errors are ignored, because an abandoned session creates no object and expires in a week.
    async fn abort(&mut self) -> object_store::Result<()> {
        let request = ApiRequest::new(CREATE_PERMISSION, Method::DELETE, self.session_url.clone());
        _ = self.client.send(request.with_body("")).await;
        Ok(())
    }
}
