//! A sharded compaction, which runs as three Jobs.
//!
//! 1. The plan Job assigns the groups of the first pass to the shards (`assign`).
//! 2. Each shard rewrites its groups, and stores receipts that describe the new files (`work`).
//! 3. The last Job commits the groups of the receipts, and runs the further passes (`finish`).
//!
//! Only the last Job commits, and it validates the groups against the planned version exactly as
//! an unsharded run does.

mod assign;
mod finish;
mod records;
mod work;

pub use self::assign::assign_to_shards;
pub use self::finish::commit_shards;
pub use self::records::{Assignment, shard_store};
pub use self::work::rewrite_assigned_groups;
