//! Finds the position delete files whose bounds on `file_path` include a path.

use std::sync::Arc;

use crate::iceberg::snapshot::LiveFile;

/// No UTF-8 text has this byte, so it is above every continuation of a path.
const ABOVE_ANY_TEXT: u8 = 0xFF;
const FILES_PER_BLOCK: usize = 64;

/// The paths that a position delete file may name.
pub struct PathRange {
    lower: Vec<u8>,
    upper: Vec<u8>,
}

impl PathRange {
    /// The range includes every path that starts with the upper bound, in case a writer has
    /// truncated that bound without raising it. A range that is too wide costs only a read.
    pub fn of(delete: &LiveFile) -> Self {
        let details = delete.delete.as_deref();
        let lower = details.and_then(|details| details.lower_path_bound.clone());
        let upper = details.and_then(|details| details.upper_path_bound.clone());
        let mut upper = upper.unwrap_or_default();
        upper.push(ABOVE_ANY_TEXT);
        Self {
            lower: lower.unwrap_or_default(),
            upper,
        }
    }

    pub fn starts_after(&self, path: &str) -> bool {
        self.lower.as_slice() > path.as_bytes()
    }

    pub fn ends_before(&self, path: &str) -> bool {
        self.upper.as_slice() < path.as_bytes()
    }
}

/// Delete files in the order of their lower bounds. A look-up skips each block of them that ends
/// before the path, so thousands of narrow ranges cost few comparisons.
pub(super) struct PathRangeIndex {
    deletes: Vec<(PathRange, Arc<LiveFile>)>,
    /// The highest upper bound in each block.
    block_ends: Vec<Vec<u8>>,
}

impl PathRangeIndex {
    pub fn new(deletes: Vec<Arc<LiveFile>>) -> Self {
        let mut deletes: Vec<_> = deletes
            .into_iter()
            .map(|delete| (PathRange::of(&delete), delete))
            .collect();
        deletes.sort_by(|(left, _), (right, _)| left.lower.cmp(&right.lower));
        let block_ends = deletes
            .chunks(FILES_PER_BLOCK)
            .filter_map(|block| block.iter().map(|(range, _)| &range.upper).max())
            .cloned()
            .collect();
        Self {
            deletes,
            block_ends,
        }
    }

    pub fn covering<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Arc<LiveFile>> {
        let started = self
            .deletes
            .partition_point(|(range, _)| !range.starts_after(path));
        self.deletes[..started]
            .chunks(FILES_PER_BLOCK)
            .zip(&self.block_ends)
            .filter(move |(_, end)| end.as_slice() >= path.as_bytes())
            .flat_map(|(block, _)| block)
            .filter(move |(range, _)| !range.ends_before(path))
            .map(|(_, delete)| delete)
    }
}
