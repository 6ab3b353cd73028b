//! Reads many files, several row groups at once, and yields the results in the files' order.

use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::read::{InputFile, OpenFile, ReadOptions, open_files};
use super::resources::{Resources, compute, run_ahead};
use crate::common::Error;

/// The memory that a decoded batch is assumed to take.
const BATCH_BYTES: usize = 4 << 20;
/// Fewer row groups are read at once if each would get less memory than this.
const MIN_ROW_GROUP_BYTES: usize = 16 << 20;
const MAX_READY_BATCHES: usize = 16;

pub type Results<T> = BoxStream<'static, Result<T, Error>>;

pub struct RowGroup {
    /// The index of the file among the inputs of the scan.
    pub file_index: usize,
    pub file: Arc<OpenFile>,
    pub index: usize,
    resources: Resources,
}

/// Consecutive rows of one file.
pub struct FileRows {
    /// The index of the file among the inputs of the scan.
    pub file_index: usize,
    /// The position of the first row in that file.
    pub first_position: u64,
    pub batch: RecordBatch,
}

impl RowGroup {
    pub fn read(self) -> Results<FileRows> {
        let file_index = self.file_index;
        let mut next_position = self.file.first_position(self.index);
        let batches = self.file.read_row_group(self.index, self.resources);
        let rows = batches.map_ok(move |batch| {
            let first_position = next_position;
            next_position += batch.num_rows() as u64;
            FileRows {
                file_index,
                first_position,
                batch,
            }
        });
        rows.boxed()
    }

    /// Reads the rows, and calls `work` for each batch outside the async runtime.
    pub fn process<T, F>(self, work: Arc<F>) -> Results<T>
    where
        T: Send + 'static,
        F: Fn(FileRows) -> Result<T, Error> + Send + Sync + 'static,
    {
        let results = self.read().and_then(move |rows| {
            let work = work.clone();
            compute(move || work(rows))
        });
        results.boxed()
    }
}

/// Calls `start` for each row group of each input, and concatenates the streams that it returns.
///
/// Each of those streams runs in a task of its own, a bounded number of items ahead of the
/// consumer. The order of the items does not depend on the timing of those tasks.
pub fn scan<T: Send + 'static>(
    inputs: Vec<Arc<InputFile>>,
    options: Arc<ReadOptions>,
    resources: Resources,
    start: impl Fn(RowGroup) -> Results<T> + Send + 'static,
) -> Results<T> {
    // Besides the row groups in the queue, one is being consumed and one waits to join the queue.
    let decoding_bytes = resources.with_memory_percent(65).memory_bytes;
    let affordable = (decoding_bytes / MIN_ROW_GROUP_BYTES).saturating_sub(2);
    let queued = affordable.min(resources.threads).max(1);
    // Half of a row group's memory is for its downloads, and half for its decoded batches.
    let row_group_resources = Resources {
        memory_bytes: decoding_bytes / (queued + 2) / 2,
        ..resources
    };
    let ready_batches = (row_group_resources.memory_bytes / BATCH_BYTES).min(MAX_READY_BATCHES);

    let files = open_files(inputs, options, resources.with_memory_percent(35));
    let row_groups = files.enumerate().map(move |(file_index, file)| {
        let file = file?;
        let row_groups = (0..file.metadata.num_row_groups()).map(move |index| {
            Ok::<_, Error>(RowGroup {
                file_index,
                file: file.clone(),
                index,
                resources: row_group_resources,
            })
        });
        Ok::<_, Error>(stream::iter(row_groups))
    });
    let started = row_groups
        .try_flatten()
        .map_ok(move |row_group| run_ahead(start(row_group), ready_batches));
    run_ahead(started.boxed(), queued).try_flatten().boxed()
}

/// Calls `work` for each batch of each input, on several threads, and yields the results in order.
pub fn process_batches<T: Send + 'static>(
    inputs: Vec<Arc<InputFile>>,
    options: Arc<ReadOptions>,
    resources: Resources,
    work: impl Fn(FileRows) -> Result<T, Error> + Send + Sync + 'static,
) -> Results<T> {
    let work = Arc::new(work);
    scan(inputs, options, resources, move |row_group| {
        row_group.process(work.clone())
    })
}
