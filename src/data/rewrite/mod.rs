//! Rewrites one group of data files: reads them, drops the deleted rows, sorts, and writes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::deletes::DeleteFile;
use super::read::InputFile;
use super::resources::Resources;
use super::schema::NameMapping;
use super::sort::RowOrder;
use super::transform::Term;
use super::value::Partition;
use super::write::{Destination, WriteOptions, WrittenFile};
use crate::common::Error;
use crate::common::progress::Progress;

/// The data files that are rewritten together.
pub struct FileGroup {
    pub files: Vec<SourceFile>,
    pub partitioning: Partitioning,
    /// The size at which a new file is started.
    pub target_file_bytes: u64,
}

#[derive(Clone)]
pub struct SourceFile {
    pub file: Arc<InputFile>,
    /// The path exactly as the table records it, which is how position deletes name the file.
    pub path: String,
    pub data_sequence_number: i64,
    /// Exactly the delete files that apply to this file.
    pub deletes: Vec<Arc<DeleteFile>>,
    /// The NaN counts that the table records for this file, by field id.
    pub nan_counts: BTreeMap<i32, i64>,
}

pub enum Partitioning {
    /// All rows are in this partition.
    Same(Partition),
    /// The files were written under other partition specs, so each row's partition is computed.
    /// A term is `None` if its value is always null.
    Computed(Vec<Option<Term>>),
}

/// What the groups of one run have in common.
pub struct Rewriter {
    pub write: Arc<WriteOptions>,
    pub name_mapping: Option<Arc<NameMapping>>,
    pub order: RowOrder,
    /// Whether each new file is read back, to compare a checksum of its rows with the input's.
    pub verifies_content: bool,
    pub progress: Arc<Progress>,
}

pub struct RewrittenGroup {
    /// It is empty if every row was deleted.
    pub files: Vec<WrittenFile>,
    pub deleted_rows: u64,
}

impl Rewriter {
    /// Writes the group's live rows to new files, and checks that every row is accounted for.
    ///
    /// Fails with `NotRewritable`, and names the data file, if one cannot be rewritten exactly. The
    /// caller deletes the new files after any error.
    pub async fn rewrite(
        &self,
        group: FileGroup,
        destination: Arc<dyn Destination>,
        resources: Resources,
    ) -> Result<RewrittenGroup, Error> {
        todo!("rewrite")
    }

    /// Reads the footers of the files, and returns for each why it cannot be rewritten, if so.
    pub async fn find_obstacles(
        &self,
        files: &[SourceFile],
    ) -> Result<Vec<Option<&'static str>>, Error> {
        todo!("rewrite")
    }
}
