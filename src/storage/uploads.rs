//! Aborts the multipart uploads that a stopped task has dropped, so that their parts do not remain.

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use object_store::{MultipartUpload, PutPayload, PutResult, UploadPart};
use tokio_util::task::TaskTracker;

use crate::common::host;

const ABORT_TIMEOUT: Duration = Duration::from_secs(3);

static ABORTS: LazyLock<TaskTracker> = LazyLock::new(|| {
    let tracker = TaskTracker::new();
    // Waiting for a closed tracker ends whenever it is empty, and it still accepts tasks.
    tracker.close();
    tracker
});

/// An upload that is aborted in the background if it is dropped before it has ended.
#[derive(Debug)]
pub struct AbortOnDrop(Option<Box<dyn MultipartUpload>>);

impl AbortOnDrop {
    pub fn wrap(upload: Box<dyn MultipartUpload>) -> Box<dyn MultipartUpload> {
        Box::new(Self(Some(upload)))
    }
}

fn has_ended() -> object_store::Error {
    object_store::Error::Generic {
        store: "upload",
        source: "the upload has already ended".into(),
    }
}

#[async_trait]
impl MultipartUpload for AbortOnDrop {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        match &mut self.0 {
            Some(upload) => upload.put_part(data),
            None => Box::pin(async { Err(has_ended()) }),
        }
    }

    async fn complete(&mut self) -> object_store::Result<PutResult> {
        let result = self.0.as_mut().ok_or_else(has_ended)?.complete().await?;
        self.0 = None;
        Ok(result)
    }

    async fn abort(&mut self) -> object_store::Result<()> {
        let result = self.0.as_mut().ok_or_else(has_ended)?.abort().await;
        self.0 = None;
        result
    }
}

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        if let Some(mut upload) = self.0.take() {
            abort_in_background(async move { upload.abort().await });
        }
    }
}

/// Runs the request that aborts an upload, from a place that cannot await it.
pub fn abort_in_background(abort: impl Future<Output = object_store::Result<()>> + Send + 'static) {
    // In the simulation, dropping a task stands for a crash.
    if !host::is_simulated()
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
    {
        ABORTS.spawn_on(abort, &runtime);
    }
}

/// Waits a short time for the aborts that are under way.
pub async fn finish_aborts() {
    if !ABORTS.is_empty() && !host::is_simulated() {
        _ = tokio::time::timeout(ABORT_TIMEOUT, ABORTS.wait()).await;
    }
}
