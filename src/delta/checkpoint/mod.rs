//! Reads and writes checkpoints and sidecars in Parquet.

mod contents;
mod read;
mod row_range;
mod write;

pub use self::contents::CheckpointSummary;
pub use self::read::Reader;
pub use self::write::Writer;

/// Returns the name of a classic checkpoint, which is a single Parquet file.
pub fn classic_name(version: u64) -> String {
    format!("{version:020}.checkpoint.parquet")
}
