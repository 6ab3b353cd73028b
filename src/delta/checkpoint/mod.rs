//! Checkpoints and sidecars in Parquet.

mod contents;
mod read;
mod span;
mod write;

pub use self::contents::Contents;
pub use self::read::Reader;
pub use self::write::Writer;

pub fn classic_name(version: u64) -> String {
    format!("{version:020}.checkpoint.parquet")
}
