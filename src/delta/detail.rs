//! The projection under which checkpoints are read.

/// How much of a checkpoint's file actions is decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// Their paths, sizes, deletion times and deletion vectors.
    Paths,
    Whole,
}
