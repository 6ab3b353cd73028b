//! The statistics of a rewritten delete file, which its manifest entry must repeat.

use std::collections::BTreeMap;

/// The fields of a manifest entry that depend on the content of its delete file.
#[derive(Debug, Default)]
pub struct DeleteFileStats {
    pub size: i64,
    /// It is `None` for a Puffin file, whose manifest entries each count the rows of one blob.
    pub rows: Option<i64>,
    /// The lower and the upper bound of the `file_path` column.
    pub path_bounds: Option<[Vec<u8>; 2]>,
    pub column_sizes: BTreeMap<i64, i64>,
    pub split_offsets: Vec<i64>,
}
