//! Compaction of a Delta table, which Delta's engines call OPTIMIZE.

mod commit;
mod inputs;
mod partitions;
mod setup;
mod source;

pub use self::setup::Setup;
pub use self::source::DeltaSource;
