//! Keeps the rows of a position delete file sorted after their paths are rewritten.

use std::ops::Range;

use super::moved;
use crate::api::prefixes::Prefixes;
use crate::iceberg::FormatError;

/// The paths in a position delete file. Readers such as Trino stop at the first path past the one they want, so a
/// sorted file must stay sorted when its prefixes swap places.
#[derive(Default)]
pub struct PathRuns {
    /// Each path with its rows, for as long as they ascend.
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
            Some((last, rows)) if last == path => return rows.end += 1,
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

    /// The rows in the order to write them in.
    pub fn new_order(&self, prefixes: &Prefixes) -> Result<Vec<Range<usize>>, FormatError> {
        if self.is_unsorted {
            return Ok(std::iter::once(0..self.rows).collect());
        }
        let mut runs = Vec::new();
        for (path, rows) in &self.runs {
            runs.push((
                moved(
                    prefixes,
                    str::from_utf8(path).map_err(FormatError::damaged)?,
                )?,
                rows.clone(),
            ));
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
