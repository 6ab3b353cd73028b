//! Finds the delete files that apply to a data file.

use std::sync::Arc;

use super::layout::Layout;
use super::snapshot::{LiveFile, SnapshotFiles};
use crate::common::Error;

pub struct DeleteIndex {}

impl DeleteIndex {
    pub fn new(files: &SnapshotFiles, layout: &Layout) -> Result<Self, Error> {
        todo!("commit")
    }

    /// Returns the delete files that a reader must apply to `file`. Fails with `NotRewritable` if
    /// engines disagree on them, as for two deletion vectors.
    pub fn deletes_for(&self, file: &LiveFile) -> Result<Vec<Arc<LiveFile>>, Error> {
        todo!("commit")
    }
}

/// Returns the data file that a position delete file or a deletion vector names, if its metadata
/// shows that it names only one.
pub fn sole_data_file(delete: &LiveFile) -> Option<&str> {
    todo!("commit")
}
