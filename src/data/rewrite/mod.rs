//! Rewrites one group of data files: reads them, drops the deleted rows, sorts, and writes.

mod checksum;
mod input;
mod output;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use self::checksum::RecordingDestination;
use self::input::{Input, Piece, Tally};
use self::output::Output;
pub use super::deletes::SourceFile;
use super::deletes::{self, Deletes};
use super::not_rewritable;
use super::read::{InputFile, OpenFile, ReadOptions};
use super::resources::{Resources, run_ahead};
use super::schema::NameMapping;
use super::sort::{RowOrder, sort};
use super::transform::Term;
use super::value::Partition;
use super::write::{Destination, WriteOptions, WrittenFile};
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};

/// The shares, in percent, of the memory that the deletes leave to the other stages.
struct MemoryShares {
    reading: usize,
    sorting: usize,
    writing: usize,
}

const UNSORTED_SHARES: MemoryShares = MemoryShares {
    reading: 35,
    sorting: 0,
    writing: 65,
};
/// A sort yields its first row only after the last one has been read, so the writer can have the
/// memory of the reader.
const SORTED_SHARES: MemoryShares = MemoryShares {
    reading: 30,
    sorting: 55,
    writing: 45,
};

const CONCURRENT_FOOTERS: usize = 32;

/// The data files that are rewritten together.
pub struct FileGroup {
    pub files: Vec<SourceFile>,
    pub partitioning: Partitioning,
    /// The size at which a new file is started.
    pub target_file_bytes: u64,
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
        let FileGroup {
            files,
            partitioning,
            target_file_bytes,
        } = group;
        check_distinct(&files)?;
        let schema = &self.write.schema;
        let deletes = Deletes::load(&files, schema, self.name_mapping.clone(), resources).await?;
        let free = Resources {
            memory_bytes: resources
                .memory_bytes
                .saturating_sub(deletes.memory_bytes()),
            ..resources
        };

        let partition_terms: Vec<Term> = match &partitioning {
            Partitioning::Same(_) => Vec::new(),
            Partitioning::Computed(terms) => terms.iter().flatten().cloned().collect(),
        };
        let sorts = self.order != RowOrder::Unsorted || !partition_terms.is_empty();
        let shares = if sorts {
            SORTED_SHARES
        } else {
            UNSORTED_SHARES
        };
        let only_writer_sees_rows =
            !sorts && !self.verifies_content && matches!(partitioning, Partitioning::Same(_));
        let options = self.read_options(only_writer_sees_rows && !deletes.reads_strings());

        let tally = Arc::new(Tally::new(&files, self.progress.clone()));
        let input = Input {
            files,
            deletes,
            write: self.write.clone(),
            target_file_bytes,
            may_copy: only_writer_sees_rows,
            computes_checksum: self.verifies_content,
        };
        let reading = free.with_memory_percent(shares.reading);
        let mut pieces = input.read(options, tally.clone(), reading);
        if sorts {
            let batches = pieces.map(|piece| piece?.into_batch()).boxed();
            let sorting = free.with_memory_percent(shares.sorting);
            let sorted = sort(batches, &partition_terms, &self.order, sorting);
            pieces = run_ahead(sorted, 1).map_ok(Piece::Rows).boxed();
        }

        let destination = Arc::new(RecordingDestination::new(destination));
        let output = Output {
            options: self.write.clone(),
            destination: destination.clone(),
            target_file_bytes,
            resources: free.with_memory_percent(shares.writing),
        };
        let written = output.write(pieces, partitioning).await?;
        let deleted_rows = tally.check_counts(&written)?;
        if self.verifies_content {
            let inputs = destination.inputs_for(&written)?;
            checksum::verify(inputs, schema.clone(), tally.checksum(), free).await?;
        }
        Ok(RewrittenGroup {
            files: written,
            deleted_rows,
        })
    }

    /// Reads the footers of the files, and returns for each why it cannot be rewritten, if so.
    pub async fn find_obstacles(
        &self,
        files: &[SourceFile],
    ) -> Result<Vec<Option<&'static str>>, Error> {
        let mut obstacles = deletes::find_obstacles(files).await?;
        let options = self.read_options(false);
        let inputs: Vec<Arc<InputFile>> = files.iter().map(|file| file.file.clone()).collect();
        let checks = stream::iter(inputs).map(move |input| footer_obstacle(input, options.clone()));
        let checks = checks.buffered(CONCURRENT_FOOTERS).boxed();
        let in_footers: Vec<_> = checks.try_collect().await?;
        for (obstacle, in_footer) in obstacles.iter_mut().zip(in_footers) {
            *obstacle = in_footer.or(*obstacle);
        }
        Ok(obstacles)
    }

    fn read_options(&self, keeps_dictionaries: bool) -> Arc<ReadOptions> {
        Arc::new(ReadOptions {
            schema: self.write.schema.clone(),
            name_mapping: self.name_mapping.clone(),
            keeps_dictionaries,
        })
    }
}

async fn footer_obstacle(
    input: Arc<InputFile>,
    options: Arc<ReadOptions>,
) -> Result<Option<&'static str>, Error> {
    let Err(error) = OpenFile::open(input, options).await else {
        return Ok(None);
    };
    match error.kind {
        ErrorKind::NotRewritable(reason) => Ok(Some(reason)),
        _ => Err(error),
    }
}

/// Refuses a file that is in the group twice, because its rows would be written twice.
fn check_distinct(files: &[SourceFile]) -> Result<(), Error> {
    let mut paths = HashSet::new();
    match files.iter().find(|file| !paths.insert(&file.path)) {
        Some(repeated) => Err(not_rewritable(
            &repeated.file.location,
            "it is listed more than once",
        )),
        None => Ok(()),
    }
}
