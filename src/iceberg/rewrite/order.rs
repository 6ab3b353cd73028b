//! Keeps the rows of a position delete file sorted after their paths are rewritten.

use std::ops::Range;

use super::target_path;
use crate::api::prefixes::Prefixes;
use crate::iceberg::FormatError;

/// The paths in a position delete file, as runs of consecutive rows with the same path.
///
/// Readers such as Trino stop at the first path that is greater than the one they want. A sorted
/// file must therefore stay sorted, even if the target prefixes sort differently from the source
/// prefixes.
#[derive(Default)]
pub struct PathRuns {
    /// Each path with its rows. Once the file proves to be unsorted, only the latest run is kept.
    runs: Vec<(Vec<u8>, Range<usize>)>,
    is_unsorted: bool,
    pub rows: usize,
    pub bounds: Option<[Vec<u8>; 2]>,
}

impl PathRuns {
    pub fn push(&mut self, path: &[u8]) {
        let row = self.rows;
        self.rows += 1;
        match self.runs.last_mut() {
            Some((last, rows)) if last == path => {
                rows.end += 1;
                return;
            }
            Some((last, _)) => self.is_unsorted |= last.as_slice() > path,
            None => {}
        }
        if self.is_unsorted {
            self.runs.clear();
        }
        self.runs.push((path.to_vec(), row..row + 1));
        let [lower, upper] = self
            .bounds
            .get_or_insert_with(|| [path.to_vec(), path.to_vec()]);
        if path < lower.as_slice() {
            *lower = path.to_vec();
        } else if path > upper.as_slice() {
            *upper = path.to_vec();
        }
    }

    /// Returns the ranges of rows in the order in which to write them. An unsorted file keeps its
    /// order.
    pub fn new_order(&self, prefixes: &Prefixes) -> Result<Vec<Range<usize>>, FormatError> {
        if self.is_unsorted {
            return Ok(std::iter::once(0..self.rows).collect());
        }
        let mut runs = Vec::new();
        for (path, rows) in &self.runs {
            let path = str::from_utf8(path).map_err(FormatError::damaged)?;
            runs.push((target_path(prefixes, path)?, rows.clone()));
        }
        runs.sort_by(|a, b| a.0.cmp(&b.0));
        let mut order: Vec<Range<usize>> = Vec::new();
        for (_, rows) in runs {
            match order.last_mut() {
                Some(last) if last.end == rows.start => last.end = rows.end,
                _ => order.push(rows),
            }
        }
        Ok(order)
    }
}
