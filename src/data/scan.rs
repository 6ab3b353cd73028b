//! Reads many files, several row groups at once, and yields the results in the files' order.

use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;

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
    // Row groups of many columns take turns. They reserve memory in the order in which they are
    // consumed, so none waits for a later one.
    let permits = resources.memory_bytes.min(u32::MAX as usize);
    let decoder_memory = Arc::new(Semaphore::new(permits));
    let admitted = row_groups.try_flatten().and_then(move |row_group| {
        let bytes = row_group.file.decoder_bytes(row_group.index).min(permits);
        let reservation = decoder_memory.clone().acquire_many_owned(bytes as u32);
        async move { Ok((row_group, reservation.await)) }
    });
    let started = admitted.map_ok(move |(row_group, reservation)| {
        let results = start(row_group).inspect(move |_| {
            let _held_until_the_end = &reservation;
        });
        run_ahead(results.boxed(), ready_batches)
    });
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::read::tests::fixture::{
        TestFile, encode, numbers, optional, options, show_rows,
    };
    use crate::data::schema::Type;

    #[tokio::test]
    async fn row_groups_take_turns_if_their_decoders_exceed_the_memory() {
        let row_groups = [1, 2, 3].map(|number| vec![numbers(&[number])]);
        let (content, rows) = encode("required int64 a = 1;", &row_groups, Default::default());
        let file = TestFile::with_content(&content, rows).await;
        let inputs = vec![Arc::new(file.input.clone())];
        let options = Arc::new(options(&[optional(1, Type::Long)]));
        let resources = Resources {
            threads: 2,
            memory_bytes: 10,
        };
        // Each running stream holds a clone.
        let running = Arc::new(());
        let batches = scan(inputs, options, resources, move |row_group| {
            assert_eq!(Arc::strong_count(&running), 1);
            let token = running.clone();
            let batches = row_group.read().map_ok(move |rows| {
                let _held_until_the_end = &token;
                rows.batch
            });
            batches.boxed()
        });
        let batches: Vec<_> = batches.try_collect().await.unwrap();
        assert_eq!(show_rows(&batches), ["1", "2", "3"]);
    }
}
