//! The projection under which checkpoints are read.

/// Says which fields of a checkpoint's `add` and `remove` actions are decoded.
#[derive(Clone, Copy, PartialEq)]
pub enum ActionProjection {
    /// Only the path, the size, the deletion timestamp and the deletion vector.
    Paths,
    /// All fields, except for parsed partition values and parsed column statistics.
    AllFields,
}
