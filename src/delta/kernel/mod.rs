//! Has `delta_kernel` read a version's actions. It blocks, so it runs on a thread of its own and asks us for each file:
//! that way our stores, limits and errors apply to Delta as they do to Iceberg.

mod engine;
mod rows;

use std::ops::ControlFlow;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use bytes::Bytes;
use delta_kernel::log_segment::LogSegment;
use delta_kernel::{AsAny, KernelError, KernelResult};
use futures::future::try_join_all;

use self::engine::{Files, columns};
use self::rows::Rows;
use super::{Action, Detail, damaged};
use crate::common::Error;
use crate::common::location::Location;
use crate::storage::{Stores, blocking};

enum Message {
    Fetch(Vec<Location>, SyncSender<Vec<Bytes>>),
    /// With whether they are a commit's.
    Actions(Vec<Action>, bool),
    End(KernelResult<()>),
}

fn not_needed<T>() -> KernelResult<T> {
    Err(KernelError::unsupported("this engine only reads actions"))
}

fn run_kernel(segment: &LogSegment, kinds: &[&str], files: &Files) -> KernelResult<()> {
    for batch in segment.read_actions(files, columns(kinds.iter().copied())?)? {
        let batch = batch?;
        let rows = AsAny::into_any(batch.actions)
            .downcast::<Rows>()
            .map_err(|_| KernelError::Cancelled)?;
        files
            .messages
            .send(Message::Actions(rows.0, batch.is_log_batch))
            .map_err(|_| KernelError::Cancelled)?;
    }
    Ok(())
}

fn failure_of(error: KernelError, folder: &Location) -> Error {
    match error {
        KernelError::Backtraced { source, .. } => failure_of(*source, folder),
        KernelError::GenericError { source } => source
            .downcast()
            .map_or_else(|other| damaged(folder, other), |ours| *ours),
        other => damaged(folder, other),
    }
}

/// Visits the segment's actions, the latest first, with whether each is a commit's. Kinds besides `kinds` may come too.
pub async fn read_actions(
    stores: &Stores,
    folder: &Location,
    segment: LogSegment,
    (kinds, detail): (&'static [&'static str], Detail),
    mut visit: impl FnMut(Action, bool) -> Result<ControlFlow<()>, Error> + Send,
) -> Result<(), Error> {
    let (messages, mut inbox): (_, Receiver<Message>) = sync_channel(2);
    let files = Files {
        folder: folder.clone(),
        detail,
        messages,
        last_read: Default::default(),
    };
    let work = move || {
        _ = files
            .messages
            .send(Message::End(run_kernel(&segment, kinds, &files)))
    };
    std::thread::Builder::new()
        .spawn(work)
        .map_err(|error| damaged(folder, error))?;
    loop {
        let message;
        (message, inbox) = blocking(move || (inbox.recv(), inbox))
            .await
            .map_err(|error| error.reading(folder))?;
        match message.map_err(|_| damaged(folder, "a checkpoint in it cannot be decoded"))? {
            Message::Fetch(files, answer) => {
                _ = answer.send(try_join_all(files.iter().map(|file| stores.read(file))).await?)
            }
            Message::Actions(actions, is_commit) => {
                for action in actions {
                    if visit(action, is_commit)?.is_break() {
                        return Ok(());
                    }
                }
            }
            Message::End(outcome) => return outcome.map_err(|error| failure_of(error, folder)),
        }
    }
}
