//! Reads a Parquet file as rows of the table's schema.
//!
//! Opening a file decodes its footer, and plans where each field's values come from. Reading a row
//! group then fetches the planned column chunks, decodes their physical values, and converts them.
//! Either step fails with `NotRewritable` if a value would change or if engines disagree on it,
//! and with `ReadFailed` if the file is damaged.

mod batch_size;
mod calendar;
mod convert;
mod decode;
mod defaults;
mod delta_fields;
mod fetch;
mod footer;
mod input;
mod pages;
mod plan;
mod problem;
mod project;
pub mod raw;
mod stored;
#[cfg(test)]
pub(super) mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt};
use parquet::file::metadata::ParquetMetaData;
use tokio_util::task::AbortOnDropHandle;

pub use self::calendar::{GREGORIAN_INT96_VERSION, SPARK_VERSION_KEY};
pub use self::convert::int96_to_micros;
use self::decode::{Decoder, FetchedRowGroup};
use self::fetch::{SMALL_FILE_BYTES, Segment, TAIL_BYTES};
pub use self::input::{InputFile, Lineage, ReadOptions};
use self::plan::Plan;
use self::problem::Problem;
use self::project::Projector;
pub use self::stored::is_mapped_alike;
use super::Batches;
use super::resources::{Resources, compute};
use crate::common::parquet_panics::decode_parquet;
use crate::common::{Error, host};

const MAX_FILES_IN_FLIGHT: usize = 32;
/// A decoder holds one page and the dictionary of each column, which usually take this much.
const DECODER_BYTES_PER_COLUMN: i64 = 256 << 10;

/// A file whose footer has been read and matched to the schema.
pub struct OpenFile {
    pub input: Arc<InputFile>,
    pub metadata: Arc<ParquetMetaData>,
    plan: Arc<Plan>,
    keeps_dictionaries: bool,
    /// The end of the file, or all of it.
    cached: Segment,
}

/// Opens the files ahead of their use, many at once, and yields one result for each, in order. A
/// small file is downloaded whole with one request, and stays in memory until it is dropped.
///
/// `resources.memory_bytes` limits the files that have not been yielded yet. Those that the caller
/// holds do not count, so holding them cannot block the stream.
pub fn open_files(
    inputs: Vec<Arc<InputFile>>,
    options: Arc<ReadOptions>,
    resources: Resources,
) -> BoxStream<'static, Result<Arc<OpenFile>, Error>> {
    let opener = Opener {
        waiting: inputs.into(),
        started: VecDeque::new(),
        free_bytes: resources.memory_bytes as u64,
        options,
    };
    let files = stream::unfold(opener, |mut opener| async move {
        let file = opener.next().await?;
        Some((file, opener))
    });
    files.fuse().boxed()
}

struct Opener {
    waiting: VecDeque<Arc<InputFile>>,
    started: VecDeque<Opening>,
    free_bytes: u64,
    options: Arc<ReadOptions>,
}

struct Opening {
    reserved_bytes: u64,
    task: AbortOnDropHandle<Result<OpenFile, Error>>,
}

impl Opener {
    async fn next(&mut self) -> Option<Result<Arc<OpenFile>, Error>> {
        self.start_more();
        let opening = self.started.pop_front()?;
        let opened = opening.task.await.unwrap_or_else(|error| Err(error.into()));
        self.free_bytes += opening.reserved_bytes;
        self.start_more();
        Some(opened.map(Arc::new))
    }

    /// Starts as many files as the limits allow, but always keeps at least one in flight.
    fn start_more(&mut self) {
        while self.started.len() < MAX_FILES_IN_FLIGHT
            && let Some(input) = self.waiting.front()
        {
            let tail_bytes = first_request_bytes(input);
            if tail_bytes > self.free_bytes && !self.started.is_empty() {
                return;
            }
            let reserved_bytes = tail_bytes.min(self.free_bytes);
            self.free_bytes -= reserved_bytes;
            let open = OpenFile::open_with_tail(input.clone(), self.options.clone(), tail_bytes);
            self.started.push_back(Opening {
                reserved_bytes,
                task: host::spawn(open),
            });
            self.waiting.pop_front();
        }
    }
}

fn first_request_bytes(input: &InputFile) -> u64 {
    if input.size_bytes <= SMALL_FILE_BYTES {
        input.size_bytes
    } else {
        TAIL_BYTES
    }
}

/// Runs work on the bytes of `input` outside the async runtime, and turns a panic into an error.
async fn run_decoding<T: Send + 'static>(
    input: Arc<InputFile>,
    work: impl FnOnce(&InputFile) -> Result<T, Problem> + Send + 'static,
) -> Result<T, Error> {
    compute(move || {
        decode_parquet(|| work(&input)).map_err(|problem| problem.into_error(&input.location))
    })
    .await
}

impl OpenFile {
    /// Reads only the footer. Fails with `NotRewritable` if the footer shows that the rows cannot
    /// be read exactly. Reading them can still find a value that cannot.
    pub async fn open(input: Arc<InputFile>, options: Arc<ReadOptions>) -> Result<Self, Error> {
        Self::open_with_tail(input, options, TAIL_BYTES).await
    }

    async fn open_with_tail(
        input: Arc<InputFile>,
        options: Arc<ReadOptions>,
        tail_bytes: u64,
    ) -> Result<Self, Error> {
        let cached = fetch::tail(&input, tail_bytes).await?;
        let footer = fetch::footer(&input, &cached).await?;
        let keeps_dictionaries = options.keeps_dictionaries;
        let (metadata, plan) = run_decoding(input.clone(), move |input| {
            let metadata = footer::decode(&footer, input.size_bytes)?;
            footer::check_record_count(&metadata, input.record_count)?;
            let plan = Plan::new(&metadata, input, &options)?;
            Ok((metadata, plan))
        })
        .await?;
        Ok(Self {
            input,
            metadata: Arc::new(metadata),
            plan: Arc::new(plan),
            keeps_dictionaries,
            cached,
        })
    }

    /// Returns a range of the file's bytes.
    pub async fn bytes(&self, range: Range<u64>) -> Result<Bytes, Error> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        match self.cached.slice(&range) {
            Some(bytes) => Ok(bytes),
            None => self.input.download(range).await,
        }
    }

    /// Returns the position in the file of a row group's first row.
    pub fn first_position(&self, row_group: usize) -> u64 {
        let earlier = self.metadata.row_groups().iter().take(row_group);
        earlier.map(|group| group.num_rows().cast_unsigned()).sum()
    }

    /// Estimates the memory that decoding a row group takes besides its downloads and its batches.
    /// With a thousand columns, that is the whole row group after decompression.
    pub fn decoder_bytes(&self, row_group: usize) -> usize {
        let Some(row_group) = self.metadata.row_groups().get(row_group) else {
            return 0;
        };
        let chunks = self.plan.chunks.iter();
        let sizes = chunks.map(|chunk| row_group.column(*chunk).uncompressed_size());
        let sizes = sizes.map(|size| size.clamp(0, DECODER_BYTES_PER_COLUMN) as usize);
        sizes.sum()
    }

    /// Streams every row of one row group, in order, in batches of a few MiB at most. It fails
    /// unless it yields exactly as many rows as the footer says.
    ///
    /// Downloaded column chunks go to scratch space if they exceed `resources.memory_bytes`.
    pub fn read_row_group(self: Arc<Self>, row_group: usize, resources: Resources) -> Batches {
        let input = self.input.clone();
        let decoder = self.start_decoder(row_group, resources);
        let batches = decoder.map_ok(move |decoder| {
            stream::try_unfold(decoder, move |decoder| next_batch(input.clone(), decoder))
        });
        batches.try_flatten_stream().boxed()
    }

    /// Returns `None` if the row group is empty.
    async fn start_decoder(
        self: Arc<Self>,
        index: usize,
        resources: Resources,
    ) -> Result<Option<Decoder>, Error> {
        let to_error = |problem: Problem| problem.into_error(&self.input.location);
        let Some(row_group) = self.metadata.row_groups().get(index) else {
            let problem = Problem::damaged(format!("it has no row group {index}"));
            return Err(to_error(problem));
        };
        if row_group.num_rows() == 0 {
            return Ok(None);
        }
        let mut ranges = Vec::with_capacity(self.plan.chunks.len());
        for chunk in &self.plan.chunks {
            ranges.push(footer::chunk_range(row_group.column(*chunk)).map_err(to_error)?);
        }
        let memory_bytes = resources.memory_bytes as u64;
        let fetched = fetch::fetch(&self.input, &self.cached, ranges, memory_bytes).await?;
        let row_group = FetchedRowGroup {
            metadata: self.metadata.clone(),
            index,
            chunks: self.plan.chunks.clone(),
            fetched: Arc::new(fetched),
        };
        let file = self.clone();
        let decoder = run_decoding(self.input.clone(), move |_| {
            let projector = Projector::new(file.plan.clone(), file.input.clone());
            let position = file.first_position(index);
            Decoder::new(
                &row_group,
                &file.plan,
                projector,
                position,
                file.keeps_dictionaries,
            )
        });
        decoder.await.map(Some)
    }
}

/// Decodes a batch. The decoder is returned with it, unless that batch was the last.
async fn next_batch(
    input: Arc<InputFile>,
    decoder: Option<Decoder>,
) -> Result<Option<(RecordBatch, Option<Decoder>)>, Error> {
    let Some(mut decoder) = decoder else {
        return Ok(None);
    };
    run_decoding(input, move |_| {
        let batch = decoder.next_batch()?;
        let decoder = Some(decoder).filter(|decoder| !decoder.is_finished());
        Ok(Some((batch, decoder)))
    })
    .await
}
