//! The maintenance tasks. Each makes a plan first, and then applies it.

mod context;
mod copy;
mod emptying;
mod expiry;
mod inventory;
mod orphans;
mod promote;
mod resolve;
mod restore;
mod rewrite;
mod row_tracking;
mod scan_context;
mod verify;

pub(crate) use context::{TaskContext, temporary_report_directory};
pub use copy::CopyTable;
#[cfg(feature = "fuzzing")]
pub(crate) use copy::FileList;
pub use expiry::ExpireSnapshots;
pub use inventory::UpdateInventory;
pub use orphans::DeleteOrphanFiles;
pub use promote::PromoteReplica;
pub use resolve::ResolveCommits;
pub use restore::RestoreFiles;
pub use rewrite::RewriteTablePath;
pub use row_tracking::EnableRowTracking;
pub use verify::VerifyTable;

use crate::common::Failure;

/// A task's failure, with what it had done by then.
#[derive(Debug, thiserror::Error)]
#[error("{failure}")]
#[non_exhaustive]
pub struct TaskError<R> {
    /// The cause and the way out.
    pub failure: Failure,
    /// `None` if the task ended before it had changed anything, as far as it knows.
    pub result: Option<Box<R>>,
}
