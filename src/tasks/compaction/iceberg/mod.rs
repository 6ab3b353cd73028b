//! Compaction of an Iceberg table.

mod commit;
mod inputs;
mod partitions;
mod setup;
mod source;

pub use self::setup::Setup;
pub use self::source::IcebergSource;
