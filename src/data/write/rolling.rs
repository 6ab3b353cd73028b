//! Decides where row groups and files end.
//!
//! The size of a row group is only known once it is closed, because until then its last pages and
//! its dictionaries are not compressed. There are therefore two ways to reach a size:
//!
//! - A large row group is streamed. It is closed when its estimated size reaches the goal, or when
//!   an upper bound for its size would make the file too large. If it then turns out smaller than
//!   expected, another row group fills the file.
//! - A small row group is encoded from rows that stay in the queue. If it misses the goal, it is
//!   encoded again with more or fewer rows.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::TryStreamExt;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::arrays::check_batch;
use super::copyable::CopyableRowGroup;
use super::dictionary::Extent;
use super::encoder::{EncodedRowGroup, Encoding, RowGroupEncoder};
use super::errors::internal_error;
use super::layout::Layout;
use super::options::WriteOptions;
use super::output::{Command, Destination, Files, Output, WrittenFile};
use super::properties::Limits;
use super::queue::RowQueue;
use crate::common::{Error, host};
use crate::data::read::{OpenFile, ReadOptions};
use crate::data::resources::Resources;
use crate::data::value::Partition;

// The sizes of a file, in percent of the target.
/// A smaller file would be compacted again by the next run.
const MIN_FILE_PERCENT: u64 = 76;
/// A file of this size gets no further row group.
const FULL_FILE_PERCENT: u64 = 95;
/// A streamed row group stops short of this. The rest is a margin for the framing of its pages.
const STREAMING_LIMIT_PERCENT: u64 = 120;
const MAX_FILE_PERCENT: u64 = 124;

// The sizes of a row group that is not streamed, in percent of its goal.
const MIN_ROW_GROUP_PERCENT: u64 = 97;
const AIMED_ROW_GROUP_PERCENT: u64 = 103;
const MAX_ROW_GROUP_PERCENT: u64 = 115;

// The shares of the memory, in percent.
/// The rows that wait have this much, and so have the rows that are being encoded.
const QUEUE_MEMORY_PERCENT: usize = 10;
/// The unfinished pages have this much, and so have the dictionaries.
const ENCODER_MEMORY_PERCENT: usize = 15;
/// The parts of an upload have this much, and so have the downloads of a copy. It overlaps with the
/// other shares: a copy needs no encoder, and an encoded page keeps its share until it is uploaded.
const TRANSFER_MEMORY_PERCENT: usize = 25;
/// The finished pages beyond this share are kept in scratch space.
const PAGE_MEMORY_PERCENT: usize = 35;

/// The encoder receives rows in steps whose size is in this range.
const MIN_STEP_BYTES: usize = 64 << 10;
const MAX_STEP_BYTES: usize = 8 << 20;
/// A row group is only streamed if its goal has both of these sizes.
const MIN_STREAMED_BYTES: u64 = 1 << 20;
const MIN_STREAMED_COLUMN_BYTES: u64 = 16 << 10;

/// Writes the rows of one partition. It starts another file whenever one has the target size.
/// Dropping it abandons the current file. It must be dropped after any error.
pub struct PartitionWriter {
    encoding: Arc<Encoding>,
    schema: SchemaRef,
    resources: Resources,
    target_file_bytes: u64,
    queue: RowQueue,
    streamed: Option<StreamedRowGroup>,
    output: Output,
    /// The size of the row groups that the current file has received.
    file_bytes: u64,
    /// What the last row group needed for each row.
    bytes_per_row: Option<f64>,
    received_rows: u64,
}

/// An open row group, which may still be encoding its latest rows.
struct StreamedRowGroup {
    encoder: AbortOnDropHandle<Result<RowGroupEncoder, Error>>,
    /// The size of its rows before encoding.
    plain_bytes: usize,
}

impl PartitionWriter {
    /// `target_file_bytes` applies to a file's data, without its footer.
    pub fn new(
        options: Arc<WriteOptions>,
        destination: Arc<dyn Destination>,
        partition: Partition,
        target_file_bytes: u64,
        resources: Resources,
    ) -> Result<Self, Error> {
        let layout = Arc::new(Layout::new(&options)?);
        let page_memory = resources.with_memory_percent(PAGE_MEMORY_PERCENT);
        let page_memory = page_memory.memory_bytes.min(Semaphore::MAX_PERMITS);
        let output = Output::start(Files {
            options: options.clone(),
            layout: layout.clone(),
            destination,
            partition,
            target_file_bytes,
            resources: resources.with_memory_percent(TRANSFER_MEMORY_PERCENT),
        });
        Ok(Self {
            schema: options.schema.to_arrow(),
            queue: RowQueue::new(layout.clone()),
            encoding: Arc::new(Encoding {
                options,
                layout,
                threads: resources.threads,
                page_memory: Arc::new(Semaphore::new(page_memory)),
            }),
            resources,
            target_file_bytes: target_file_bytes.max(1),
            streamed: None,
            output,
            file_bytes: 0,
            bytes_per_row: None,
            received_rows: 0,
        })
    }

    /// A top-level string column of `batch` may be a `Dictionary(Int32, Utf8)`.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<(), Error> {
        self.received_rows += batch.num_rows() as u64;
        self.enqueue(batch).await
    }

    /// Appends a row group. It may come before rows that were written earlier.
    pub async fn copy(&mut self, row_group: CopyableRowGroup) -> Result<(), Error> {
        self.received_rows += row_group.rows as u64;
        let size_bytes = row_group.size_bytes;
        if let Some(streamed) = self.streamed.take() {
            let encoder = streamed.encoder.await??;
            let completing = self.room_until(MIN_FILE_PERCENT)..=self.room_until(MAX_FILE_PERCENT);
            if size_bytes + encoder.max_bytes() <= self.room_until(STREAMING_LIMIT_PERCENT) {
                self.stream(encoder, streamed.plain_bytes, 0);
            } else if completing.contains(&size_bytes) {
                // The open row group does not fit in this file, so it continues in the next.
                self.stream(encoder, streamed.plain_bytes, 0);
                self.output.send(Command::Copy(row_group)).await?;
                return self.end_file().await;
            } else {
                self.append(encoder.close().await?).await?;
            }
        }
        if size_bytes > self.room_until(MAX_FILE_PERCENT) {
            if self.room_until(MIN_FILE_PERCENT) > 0 {
                // The file would be too large with this row group, and too small without it.
                return self.decode(row_group).await;
            }
            self.end_file().await?;
        }
        self.send_row_group(Command::Copy(row_group), size_bytes)
            .await
    }

    /// Completes the last file. There is no file if there were no rows.
    pub async fn finish(mut self) -> Result<Vec<WrittenFile>, Error> {
        while self.queue.rows > 0 {
            match self.streamed.take() {
                Some(streamed) => self.continue_streaming(streamed).await?,
                None => self.write_small_row_group().await?,
            }
        }
        if let Some(streamed) = self.streamed.take() {
            let encoder = streamed.encoder.await??;
            self.append(encoder.close().await?).await?;
        }
        let files = self.output.finish().await?;
        if files.iter().map(|file| file.record_count).sum::<u64>() != self.received_rows {
            return Err(internal_error(
                "The new files do not have as many rows as were written.",
            ));
        }
        Ok(files)
    }

    async fn enqueue(&mut self, batch: RecordBatch) -> Result<(), Error> {
        check_batch(&batch, &self.schema, &self.encoding.layout)?;
        self.queue.push(batch);
        let step = self.resources.with_memory_percent(QUEUE_MEMORY_PERCENT);
        let step_bytes = step.memory_bytes.clamp(MIN_STEP_BYTES, MAX_STEP_BYTES);
        let column_count = self.encoding.layout.leaves.len() as u64;
        let min_streamed_bytes = MIN_STREAMED_BYTES.max(MIN_STREAMED_COLUMN_BYTES * column_count);
        while self.queue.memory_bytes() >= step_bytes {
            match self.streamed.take() {
                Some(streamed) => self.continue_streaming(streamed).await?,
                None if self.goal() < min_streamed_bytes => self.write_small_row_group().await?,
                None => self.start_streaming().await?,
            }
        }
        Ok(())
    }

    /// Writes the rows of a row group that cannot be copied after all.
    async fn decode(&mut self, row_group: CopyableRowGroup) -> Result<(), Error> {
        let options = ReadOptions {
            schema: self.encoding.options.schema.clone(),
            name_mapping: None,
            keeps_dictionaries: true,
        };
        let file = OpenFile::open(row_group.file.input.clone(), Arc::new(options)).await?;
        let resources = self.resources.with_memory_percent(TRANSFER_MEMORY_PERCENT);
        let mut batches = Arc::new(file).read_row_group(row_group.index, resources);
        while let Some(batch) = batches.try_next().await? {
            self.enqueue(batch).await?;
        }
        Ok(())
    }

    /// Returns how much the current file can grow until it has `percent` of the target size.
    fn room_until(&self, percent: u64) -> u64 {
        percent_of(self.target_file_bytes, percent).saturating_sub(self.file_bytes)
    }

    /// Returns the size that the next or the open row group should have.
    fn goal(&self) -> u64 {
        let row_group_bytes = self.encoding.options.row_group_bytes as u64;
        let rest_of_file = self.room_until(100);
        // A slightly larger row group is better than a tiny one after it.
        if rest_of_file <= percent_of(row_group_bytes, 110) {
            rest_of_file
        } else {
            row_group_bytes
        }
    }

    fn limits(&self, extent: Extent) -> Limits {
        let memory = self.resources.with_memory_percent(ENCODER_MEMORY_PERCENT);
        let mut limits = Limits {
            memory_bytes: memory.memory_bytes,
            unfinished_bytes: usize::MAX,
            bloom_filter_bytes: usize::MAX,
        };
        if extent == Extent::FirstRows {
            // These keep the upper bound for the row group's size close to its real size.
            limits.unfinished_bytes = (self.target_file_bytes / 5).min(self.goal() / 2) as usize;
            limits.bloom_filter_bytes = (self.target_file_bytes / 8) as usize;
        }
        limits
    }

    async fn start_encoder(&self, rows: usize, extent: Extent) -> Result<RowGroupEncoder, Error> {
        let batches = self.queue.peek(rows);
        RowGroupEncoder::start(self.encoding.clone(), batches, extent, self.limits(extent)).await
    }

    async fn start_streaming(&mut self) -> Result<(), Error> {
        let encoder = self.start_encoder(self.queue.rows, Extent::FirstRows);
        let encoder = encoder.await?;
        let rows = self.rows_for_next_step(&encoder, 0);
        if rows == 0 {
            // The next row is so large that only encoding it can show whether it fits.
            return self.write_small_row_group().await;
        }
        self.stream(encoder, 0, rows);
        Ok(())
    }

    async fn continue_streaming(&mut self, streamed: StreamedRowGroup) -> Result<(), Error> {
        let encoder = streamed.encoder.await??;
        let rows = self.rows_for_next_step(&encoder, streamed.plain_bytes);
        if rows == 0 {
            return self.append(encoder.close().await?).await;
        }
        self.stream(encoder, streamed.plain_bytes, rows);
        Ok(())
    }

    /// Returns how many rows an open row group should receive next, which is 0 if it is complete.
    fn rows_for_next_step(&self, encoder: &RowGroupEncoder, plain_bytes: usize) -> usize {
        let goal = self.goal();
        let estimate = encoder.estimated_bytes();
        let room = self.room_until(STREAMING_LIMIT_PERCENT);
        // Keys add to the size of a dictionary whose values turn out to be distinct.
        let safe_bytes = percent_of(room.saturating_sub(encoder.max_bytes()), 70);
        let smallest_step = goal / 200;
        if estimate >= goal || safe_bytes <= smallest_step {
            return 0;
        }
        let compression = (plain_bytes as f64 / estimate.max(1) as f64).max(1.0);
        let wanted_bytes = (goal - estimate).max(smallest_step) as f64 * compression;
        let wanted_rows = self.queue.rows_within(wanted_bytes as usize).max(1);
        wanted_rows.min(self.queue.rows_within(safe_bytes as usize))
    }

    /// Starts to encode the first `rows` of the queue, and returns without waiting for that.
    fn stream(&mut self, encoder: RowGroupEncoder, plain_bytes: usize, rows: usize) {
        let batches = self.queue.peek(rows);
        self.streamed = Some(StreamedRowGroup {
            encoder: host::spawn(encoder.write(batches)),
            plain_bytes: plain_bytes + self.queue.discard(rows),
        });
    }

    /// Writes one row group from the queue, or ends the file if not even one row fits in it.
    async fn write_small_row_group(&mut self) -> Result<(), Error> {
        let row_group = self.encode_to_size(self.goal()).await?;
        if self.file_bytes > 0 && row_group.size_bytes > self.room_until(MAX_FILE_PERCENT) {
            return self.end_file().await;
        }
        self.queue.discard(row_group.rows);
        self.append(row_group).await
    }

    /// Searches for the number of rows that gives a row group of about `goal` bytes. The result is
    /// only larger if it has a single row, and only smaller if no further row exists or fits.
    async fn encode_to_size(&self, goal: u64) -> Result<EncodedRowGroup, Error> {
        /// After this many attempts, the size is evidently not proportional to the number of rows.
        const PROPORTIONAL_ATTEMPTS: usize = 3;
        let all_rows = self.queue.rows;
        let aim = percent_of(goal, AIMED_ROW_GROUP_PERCENT) as f64;
        let max_bytes = percent_of(goal, MAX_ROW_GROUP_PERCENT);
        let plain_bytes_per_row = self.queue.plain_bytes as f64 / all_rows as f64;
        let bytes_per_row = self.bytes_per_row.unwrap_or(plain_bytes_per_row / 2.0);
        let mut rows = ((aim / bytes_per_row) as usize).clamp(1, all_rows);
        if all_rows as f64 * bytes_per_row <= max_bytes as f64 {
            rows = all_rows;
        }
        let mut too_small: Option<EncodedRowGroup> = None;
        let mut most_rows = all_rows;
        let mut attempts = 0;
        loop {
            let encoder = self.start_encoder(rows, Extent::AllRows).await?;
            let encoder = encoder.write(self.queue.peek(rows)).await?;
            let row_group = encoder.close().await?;
            let size_bytes = row_group.size_bytes;
            if size_bytes > max_bytes && rows > 1 {
                most_rows = rows - 1;
            } else if size_bytes < percent_of(goal, MIN_ROW_GROUP_PERCENT) {
                too_small = Some(row_group);
            } else {
                return Ok(row_group);
            }
            if let Some(largest) = too_small.take_if(|small| small.rows >= most_rows) {
                return Ok(largest);
            }
            let fewest_rows = too_small.as_ref().map_or(1, |small| small.rows + 1);
            attempts += 1;
            let guess = if attempts < PROPORTIONAL_ATTEMPTS {
                (rows as f64 * aim / size_bytes as f64) as usize
            } else {
                fewest_rows.midpoint(most_rows).min(rows * 2)
            };
            rows = guess.clamp(fewest_rows, most_rows);
        }
    }

    async fn append(&mut self, row_group: EncodedRowGroup) -> Result<(), Error> {
        let size_bytes = row_group.size_bytes;
        self.bytes_per_row = Some(size_bytes as f64 / row_group.rows as f64);
        if size_bytes > self.room_until(MAX_FILE_PERCENT) {
            self.end_file().await?;
        }
        self.send_row_group(Command::Append(row_group), size_bytes)
            .await
    }

    async fn send_row_group(&mut self, command: Command, size_bytes: u64) -> Result<(), Error> {
        self.output.send(command).await?;
        self.file_bytes += size_bytes;
        if self.room_until(FULL_FILE_PERCENT) == 0 {
            self.end_file().await?;
        }
        Ok(())
    }

    async fn end_file(&mut self) -> Result<(), Error> {
        self.file_bytes = 0;
        self.output.send(Command::EndFile).await
    }
}

fn percent_of(bytes: u64, percent: u64) -> u64 {
    u64::try_from(u128::from(bytes) * u128::from(percent) / 100).unwrap_or(u64::MAX)
}
