//! A resumable upload. Its chunks go in order, each but the last a multiple of 256 KiB, and the last gives the size.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::Method;
use object_store::{MultipartUpload, PutPayload, PutResult, UploadPart};

use super::CREATE;
use crate::storage::StoreError;
use crate::storage::remote::{Call, Remote, malformed};

const INCOMPLETE: u16 = 308;

pub struct Resumable {
    remote: Remote,
    /// Whoever has this URL can write the object.
    session: String,
    /// Not sent until it is known whether it is the last.
    held: Bytes,
    offset: usize,
    sent: Shared<BoxFuture<'static, Result<(), StoreError>>>,
}

impl fmt::Debug for Resumable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a resumable upload")
    }
}

/// The server may keep only the start of a chunk, and says in `Range` how far it has come.
async fn send_chunk(
    remote: &Remote,
    session: &str,
    offset: usize,
    chunk: Bytes,
    is_last: bool,
) -> Result<(), StoreError> {
    let (mut start, end) = (offset, offset + chunk.len());
    let total = if is_last {
        end.to_string()
    } else {
        "*".to_owned()
    };
    for _ in 0..=remote.retries {
        let range = if start < end {
            format!("{start}-{}", end - 1)
        } else {
            "*".to_owned()
        };
        let call = Call::new(CREATE, Method::PUT, session.to_owned())
            .sending(chunk.slice(start - offset..));
        let call = call
            .with("content-range", format!("bytes {range}/{total}"))
            .expecting(&[INCOMPLETE]);
        let reply = remote.send(call).await?;
        if reply.status != INCOMPLETE {
            return is_last
                .then_some(())
                .ok_or_else(|| malformed("the upload ended early"));
        }
        let last_kept = reply
            .header("range")
            .and_then(|range| range.rsplit('-').next()?.parse::<usize>().ok());
        start = last_kept.map_or(0, |last| last.saturating_add(1));
        if start == end && !is_last {
            return Ok(());
        } else if !(offset..=end).contains(&start) {
            break;
        }
    }
    Err(StoreError::Other(
        "the store did not keep all of a part".to_owned(),
    ))
}

impl Resumable {
    pub fn new(remote: Remote, session: String) -> Self {
        Self {
            remote,
            session,
            held: Bytes::new(),
            offset: 0,
            sent: async { Ok(()) }.boxed().shared(),
        }
    }

    /// Sends what is held once all before it has gone. Without a `next`, it is the last.
    fn advance(&mut self, next: Option<Bytes>) -> UploadPart {
        let (is_last, chunk) = (
            next.is_none(),
            std::mem::replace(&mut self.held, next.unwrap_or_default()),
        );
        if is_last || !chunk.is_empty() {
            let (remote, session, offset) =
                (self.remote.clone(), self.session.clone(), self.offset);
            let before = self.sent.clone();
            self.offset += chunk.len();
            let send = async move {
                before.await?;
                send_chunk(&remote, &session, offset, chunk, is_last).await
            };
            self.sent = send.boxed().shared();
        }
        let failed = |error: StoreError| object_store::Error::Generic {
            store: "GCS",
            source: error.into(),
        };
        self.sent
            .clone()
            .map(move |sent| sent.map_err(failed))
            .boxed()
    }
}

#[async_trait]
impl MultipartUpload for Resumable {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.advance(Some(data.into()))
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        self.advance(None).await?;
        Ok(PutResult {
            e_tag: None,
            version: None,
            extensions: Default::default(),
        })
    }

    /// A session that is not cancelled shows no object, and expires in a week.
    async fn abort(&mut self) -> object_store::Result<()> {
        _ = self
            .remote
            .send(Call::new(CREATE, Method::DELETE, self.session.clone()).sending(""))
            .await;
        Ok(())
    }
}
