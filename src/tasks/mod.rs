//! The maintenance tasks. Each makes a plan first, and then applies it.

mod orphans;

pub use orphans::DeleteOrphanFiles;

use crate::api::Failure;

/// A task's failure, with what it had done by then.
#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
#[non_exhaustive]
pub struct TaskError<R> {
    /// The cause and the way out.
    pub failure: Failure,
    /// `None` if the task was refused before it had a plan, and so changed nothing.
    pub result: Option<Box<R>>,
}
