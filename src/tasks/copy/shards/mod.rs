//! A sharded copy, which runs as three Jobs.
//!
//! 1. The plan Job assigns the missing data files to the shards (`assign`).
//! 2. Each shard copies its files, and writes a receipt (`work`).
//! 3. The last Job reads the receipts (`finish`). It then runs an ordinary copy of the same
//!    version, which finds the data files in place.
//!
//! Nothing in this module publishes a version, so the checks of that ordinary copy still decide
//! whether the replica changes.

mod assign;
mod finish;
mod records;
mod work;

pub use self::assign::assign_to_shards;
pub use self::finish::collect_receipts;
pub use self::records::PlannedVersion;
pub use self::work::copy_assigned_files;

/// Says whether this process has copied an attempt's files, or has left them to shards.
pub enum CopyOutcome<T> {
    Done(T),
    LeftToShards {
        /// The digest of the stored plan.
        plan: String,
    },
}
