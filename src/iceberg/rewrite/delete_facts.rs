//! The statistics of a rewritten delete file, which its manifest entry must repeat.

use std::collections::BTreeMap;

/// What a manifest's entry records about the bytes of a delete file.
#[derive(Debug, Default)]
pub struct DeleteFacts {
    pub size: i64,
    /// Absent for Puffin, where an entry counts one blob.
    pub rows: Option<i64>,
    pub path_bounds: Option<[Vec<u8>; 2]>,
    pub column_sizes: BTreeMap<i64, i64>,
    pub split_offsets: Vec<i64>,
}
