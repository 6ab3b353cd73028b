//! Reads the actions of a version with `delta_kernel`.
//!
//! The kernel blocks, so it runs on its own thread and requests each file over a channel. The same
//! stores, limits and errors therefore apply to Delta as to Iceberg.

mod engine;
mod rows;

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bytes::Bytes;
use delta_kernel::log_segment::LogSegment;
use delta_kernel::{AsAny, KernelError, KernelResult};
use futures::future::try_join_all;

use self::engine::{LogEngine, schema_of_kinds};
use self::rows::Rows;
use super::{Action, ActionProjection, damaged};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::{Stores, run_blocking_io};

/// The kind of log file that an action was read from.
#[derive(Clone, Copy, PartialEq)]
pub enum ActionSource {
    Commit,
    Checkpoint,
}

/// A message from the kernel's thread to the async side.
enum Message {
    /// Requests the content of these files.
    Fetch(Vec<Location>, SyncSender<Vec<Bytes>>),
    Actions(Vec<Action>, ActionSource),
    End(KernelResult<()>),
}

fn not_needed<T>() -> KernelResult<T> {
    Err(KernelError::unsupported("this engine only reads actions"))
}

fn run_kernel(segment: &LogSegment, kinds: &[&str], engine: &LogEngine) -> KernelResult<()> {
    for batch in segment.read_actions(engine, schema_of_kinds(kinds.iter().copied())?)? {
        let batch = batch?;
        let rows = AsAny::into_any(batch.actions)
            .downcast::<Rows>()
            .map_err(|_| KernelError::Cancelled)?;
        let source = if batch.is_log_batch {
            ActionSource::Commit
        } else {
            ActionSource::Checkpoint
        };
        engine
            .messages
            .send(Message::Actions(rows.0, source))
            .map_err(|_| KernelError::Cancelled)?;
    }
    Ok(())
}

/// Unwraps an [`Error`] that the engine has returned. Any other error means a damaged log.
fn from_kernel_error(error: KernelError, folder: &Location) -> Error {
    match error {
        KernelError::Backtraced { source, .. } => from_kernel_error(*source, folder),
        KernelError::GenericError { source } => source
            .downcast()
            .map_or_else(|other| damaged(folder, other), |error| *error),
        other => damaged(folder, other),
    }
}

/// Visits the actions of a log segment, newest first, until `visit` breaks. Actions that are not of
/// the requested `kinds` may be visited too.
pub async fn read_actions(
    stores: &Stores,
    folder: &Location,
    segment: LogSegment,
    kinds: &'static [&'static str],
    detail: ActionProjection,
    mut visit: impl FnMut(Action, ActionSource) -> Result<ControlFlow<()>, Error> + Send,
) -> Result<(), Error> {
    let (messages, mut inbox): (_, Receiver<Message>) = sync_channel(2);
    let engine = LogEngine {
        folder: folder.clone(),
        detail,
        messages,
        last_read: Default::default(),
    };
    let work = move || {
        let outcome = run_kernel(&segment, kinds, &engine);
        // Sending fails only if the caller has stopped reading.
        _ = engine.messages.send(Message::End(outcome));
    };
    std::thread::Builder::new()
        .spawn(work)
        .map_err(|error| damaged(folder, error))?;
    loop {
        let message;
        (message, inbox) = run_blocking_io(move || (inbox.recv(), inbox))
            .await
            .map_err(|error| error.to_read_error(folder))?;
        match message.map_err(|_| damaged(folder, "a checkpoint in it cannot be decoded"))? {
            Message::Fetch(files, reply) => {
                let contents = try_join_all(files.iter().map(|file| stores.read(file))).await?;
                _ = reply.send(contents);
            }
            Message::Actions(actions, source) => {
                for action in actions {
                    if visit(action, source)?.is_break() {
                        return Ok(());
                    }
                }
            }
            Message::End(outcome) => {
                return outcome.map_err(|error| from_kernel_error(error, folder));
            }
        }
    }
}
