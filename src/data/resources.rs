//! The threads and the memory that a rewrite may use.

use std::num::NonZero;

use crate::common::{Error, host};
use crate::storage::memory;

#[derive(Clone, Copy, Debug)]
pub struct Resources {
    /// The most pieces of CPU-bound work that one stage runs at once.
    pub threads: usize,
    /// The memory that may be filled with buffers. A stage that needs more uses scratch space.
    pub memory_bytes: usize,
}

impl Resources {
    /// Returns what this process may use for all of its file groups together.
    pub fn of_this_process() -> Self {
        let threads = if host::is_simulated() {
            2
        } else {
            std::thread::available_parallelism().map_or(1, NonZero::get)
        };
        Self {
            threads,
            memory_bytes: memory::buffer_limit(),
        }
    }

    /// Returns the same threads with `percent` of the memory.
    pub fn with_memory_percent(self, percent: usize) -> Self {
        Self {
            memory_bytes: self.memory_bytes / 100 * percent,
            ..self
        }
    }
}

/// Runs CPU-bound or blocking work outside the async runtime. The work starts when the future is
/// first polled, and then runs to its end.
pub async fn compute<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    host::run_blocking(work).await?
}

/// Polls `stream` in a task of its own, which keeps up to `capacity` items ready. A stream
/// otherwise makes no progress while its consumer is busy. Dropping the result stops that task.
pub fn run_ahead<T: Send + 'static>(
    stream: futures::stream::BoxStream<'static, Result<T, Error>>,
    capacity: usize,
) -> futures::stream::BoxStream<'static, Result<T, Error>> {
    use futures::StreamExt;
    let (sender, receiver) = tokio::sync::mpsc::channel(capacity.max(1));
    let producer = host::spawn(async move {
        let mut stream = stream;
        while let Some(item) = stream.next().await {
            let has_failed = item.is_err();
            if sender.send(item).await.is_err() || has_failed {
                break;
            }
        }
    });
    let state = Some((receiver, producer));
    let items = futures::stream::unfold(state, |state| async move {
        let (mut receiver, producer) = state?;
        if let Some(item) = receiver.recv().await {
            return Some((item, Some((receiver, producer))));
        }
        // The channel also closes if the task panics, which must not look like the last row.
        let error = producer.await.err()?;
        Some((Err(error.into()), None))
    });
    items.fuse().boxed()
}
