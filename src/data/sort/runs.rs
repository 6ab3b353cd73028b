//! Stores runs of rows in memory, or in scratch space once the memory is full.
//!
//! A spilled run is an Arrow IPC stream of small blocks. It is not compressed, because even LZ4
//! takes about as long as the sort itself. Many runs share one anonymous file, so the number of
//! open files does not grow with the data, and a killed process leaves nothing behind.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, SchemaRef};
use futures::{StreamExt, stream};

use super::budget::{BLOCKS_PER_RUN, Budget};
use super::sizes::RowSizes;
use crate::common::Error;
use crate::data::Batches;
use crate::data::arrays::arrow_error;
use crate::data::resources::compute;
use crate::storage::spool::scratch_error;

const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// The rows of one run, in blocks that are not empty. Getting the next one may block the thread.
pub type Blocks = Box<dyn Iterator<Item = Result<RecordBatch, Error>> + Send>;

/// Runs in the order in which they were added. All resident runs precede all spilled ones.
#[derive(Default)]
pub struct Runs {
    resident: Vec<RecordBatch>,
    resident_bytes: usize,
    pub spilled: Vec<SpilledRun>,
}

impl Runs {
    pub async fn push(&mut self, run: RecordBatch, budget: Budget) -> Result<(), Error> {
        let total_bytes = self.resident_bytes + run.get_array_memory_size();
        if self.spilled.is_empty() && total_bytes <= budget.resident_bytes {
            self.resident.push(run);
            self.resident_bytes = total_bytes;
            return Ok(());
        }
        if self.spilled.is_empty() {
            tracing::debug!(
                resident_bytes = self.resident_bytes,
                "The rows of a sort exceed its memory, so the rest are kept in scratch space."
            );
        }
        let previous = self.spilled.last().cloned();
        let spilled = compute(move || {
            let mut writer = RunWriter::new(previous.as_ref(), run.schema(), budget)?;
            writer.write(&run)?;
            writer.finish()
        });
        self.spilled.push(spilled.await?);
        Ok(())
    }

    pub fn into_blocks(self) -> Vec<Blocks> {
        let mut runs: Vec<Blocks> = Vec::new();
        for run in self.resident {
            runs.push(Box::new(std::iter::once(Ok(run))));
        }
        runs.extend(self.spilled.into_iter().map(SpilledRun::into_blocks));
        runs
    }

    /// Returns the rows of one run after another.
    pub fn into_batches(self) -> Batches {
        let blocks = self.into_blocks().into_iter().flatten();
        let batches = stream::try_unfold(blocks, |mut blocks| {
            compute(move || Ok(blocks.next().transpose()?.map(|block| (block, blocks))))
        });
        batches.boxed()
    }
}

#[derive(Clone)]
pub struct SpilledRun {
    file: Arc<File>,
    offset: u64,
    rows: usize,
    pub schema: SchemaRef,
    /// The most memory that this run takes while it is being merged.
    pub merge_bytes: usize,
}

impl SpilledRun {
    pub fn into_blocks(self) -> Blocks {
        Box::new(RunReader {
            rows_left: self.rows,
            run: self,
            stream: None,
        })
    }
}

pub struct RunWriter {
    run: SpilledRun,
    stream: StreamWriter<BufWriter<Arc<File>>>,
    budget: Budget,
}

impl RunWriter {
    /// Starts a run at the end of the file that holds `previous`, or else in a new file. A file
    /// must have only one writer at a time.
    pub fn new(
        previous: Option<&SpilledRun>,
        schema: SchemaRef,
        budget: Budget,
    ) -> Result<Self, Error> {
        let mut file = match previous {
            Some(previous) => Arc::clone(&previous.file),
            None => Arc::new(tempfile::tempfile().map_err(scratch_error)?),
        };
        let offset = file.stream_position().map_err(scratch_error)?;
        let buffer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, Arc::clone(&file));
        let stream = StreamWriter::try_new(buffer, &schema).map_err(ipc_error)?;
        let run = SpilledRun {
            file,
            offset,
            rows: 0,
            // Sharing the schema keeps the description of a run small.
            schema: previous.map_or(schema, |previous| Arc::clone(&previous.schema)),
            merge_bytes: 0,
        };
        Ok(Self {
            run,
            stream,
            budget,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let sizes = RowSizes::new(batch, 0);
        let block_bytes = self.budget.block_bytes(sizes.arrays);
        let mut start = 0;
        while start < batch.num_rows() {
            let count = sizes.rows_within(start..batch.num_rows(), block_bytes);
            self.stream
                .write(&batch.slice(start, count))
                .map_err(ipc_error)?;
            let bytes = sizes.bytes(start..start + count) + sizes.overhead_bytes();
            self.run.merge_bytes = self.run.merge_bytes.max(bytes * BLOCKS_PER_RUN);
            start += count;
        }
        self.run.rows += batch.num_rows();
        Ok(())
    }

    pub fn finish(mut self) -> Result<SpilledRun, Error> {
        self.stream.finish().map_err(ipc_error)?;
        self.stream.flush().map_err(ipc_error)?;
        Ok(self.run)
    }
}

struct RunReader {
    run: SpilledRun,
    rows_left: usize,
    stream: Option<StreamReader<FileCursor>>,
}

impl RunReader {
    fn read_block(&mut self) -> Result<RecordBatch, ArrowError> {
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                let cursor = FileCursor {
                    file: Arc::clone(&self.run.file),
                    offset: self.run.offset,
                };
                self.stream.insert(StreamReader::try_new(cursor, None)?)
            }
        };
        // Arrow takes the end of a file for the end of the stream, which would lose rows.
        let block = stream
            .next()
            .ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))??;
        self.rows_left = self.rows_left.saturating_sub(block.num_rows());
        Ok(block)
    }
}

impl Iterator for RunReader {
    type Item = Result<RecordBatch, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rows_left == 0 {
            return None;
        }
        Some(self.read_block().map_err(ipc_error))
    }
}

/// Reads a file without moving the position that its other users share.
struct FileCursor {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

fn ipc_error(error: ArrowError) -> Error {
    match error {
        ArrowError::IoError(_, error) => scratch_error(error),
        other => arrow_error(other),
    }
}
