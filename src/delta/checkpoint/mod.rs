//! Reads and writes checkpoints and sidecars.

mod cell;
mod contents;
mod json_arrays;
mod parsed;
mod read;
mod write;

pub use self::contents::{CheckpointSummary, read_sidecar_names};
pub use self::read::read_file;
pub use self::write::{Format, Writer};

/// Returns the name of a classic checkpoint, which is a single Parquet file.
pub fn classic_name(version: u64) -> String {
    format!("{version:020}.checkpoint.parquet")
}
