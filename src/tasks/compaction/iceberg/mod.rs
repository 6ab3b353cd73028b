//! Compaction of an Iceberg table.

mod commit;
mod executor;
mod group;
mod inputs;
mod new_files;
mod partitions;
mod pass;
mod passes;
mod preview;
mod setup;
mod shards;
mod source;

pub use self::pass::Pass;
pub use self::passes::Passes;
pub use self::preview::preview;
pub use self::setup::Setup;
pub use self::shards::{assign_to_shards, commit_shards, rewrite_assigned_groups};
