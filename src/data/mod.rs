//! Reads, filters, sorts and writes the rows of Parquet data files.
//!
//! This module knows nothing of manifests or commits. A table format describes its columns as a
//! [`schema::Schema`], and its files as a [`rewrite::FileGroup`]. Rows travel as Arrow record
//! batches, in streams whose stages run concurrently.

mod arrays;
mod conversion;
pub mod deletes;
mod keys;
pub mod partition_filter;
pub mod read;
pub mod resources;
pub mod rewrite;
mod scan;
pub mod schema;
pub mod sort;
pub mod transform;
pub mod value;
pub mod write;

use arrow_array::RecordBatch;
use futures::stream::BoxStream;

use crate::common::location::Location;
use crate::common::{Error, ErrorKind};

/// A stream of rows. It ends after its first error, and dropping it stops the work behind it.
pub type Batches = BoxStream<'static, Result<RecordBatch, Error>>;

/// Returns the error for a file that is intact, but whose rows cannot be rewritten exactly.
/// `reason` is a clause that is the same for all such files, such as "it is an ORC file".
pub fn not_rewritable(file: &Location, reason: &'static str) -> Error {
    Error::new(
        ErrorKind::NotRewritable(reason),
        format!("{file} cannot be rewritten exactly, because {reason}."),
    )
    .with_file(file)
}
