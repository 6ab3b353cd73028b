//! Makes the column chunks of a row group available to the decoder, within a memory budget.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::{StreamExt, TryStreamExt, stream};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::footer::locate;
use super::input::InputFile;
use crate::common::{Error, limits};
use crate::data::resources::compute;
use crate::storage::spool::scratch_error;
use crate::storage::transfer::open_in_place;

/// A file up to this size is downloaded whole if its rows will be read.
pub const SMALL_FILE_BYTES: u64 = 4 << 20;
/// How much of the end of any other file is requested, in the hope that it holds the footer.
pub const TAIL_BYTES: u64 = 128 << 10;
/// The most bytes that one request asks for.
const PART_BYTES: u64 = 4 << 20;
const MAX_PARTS_IN_FLIGHT: u64 = 8;
/// A gap up to this size between two chunks is downloaded, which is cheaper than another request.
const MAX_GAP_BYTES: u64 = 256 << 10;
/// How much is read from a disk at a time to decode a page header.
const HEADER_READ_BYTES: usize = 1024;

/// Consecutive bytes of a file.
#[derive(Clone)]
pub struct Segment {
    pub start: u64,
    pub bytes: Bytes,
}

impl Segment {
    /// Returns a range of the file, unless a part of it is outside this segment.
    pub fn slice(&self, range: &Range<u64>) -> Option<Bytes> {
        let start = usize::try_from(range.start.checked_sub(self.start)?).ok()?;
        let end = usize::try_from(range.end.checked_sub(self.start)?).ok()?;
        (start <= end && end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }

    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

/// Some ranges of an input, which are addressed by their offsets in that input.
#[derive(Clone)]
pub enum Fetched {
    /// The segments are in ascending order.
    Memory(Arc<[Segment]>),
    /// The input itself, or a sparse scratch file with the ranges at their original offsets.
    Disk(Arc<File>),
}

/// Downloads the last `bytes` of a file, or all of a shorter one.
pub async fn tail(input: &InputFile, bytes: u64) -> Result<Segment, Error> {
    let start = input.size_bytes.saturating_sub(bytes);
    let bytes = input.download(start..input.size_bytes).await?;
    Ok(Segment { start, bytes })
}

/// Returns the bytes of a file's footer. It downloads them unless they are within `tail`.
pub async fn footer(input: &InputFile, tail: &Segment) -> Result<Bytes, Error> {
    let range = locate(&tail.bytes, input.size_bytes)
        .map_err(|problem| problem.into_error(&input.location))?;
    limits::PARQUET_FOOTER_BYTES
        .check(range.end - range.start)
        .map_err(|limit| limit.to_error(&input.location).with_file(&input.location))?;
    match tail.slice(&range) {
        Some(footer) => Ok(footer),
        None => input.download(range).await,
    }
}

/// Fetches ranges of `input`. `cached` is what has been downloaded to open it.
///
/// A local file is read in place. Any other is downloaded with concurrent requests, to memory if
/// the ranges fit in `memory_bytes`, and to scratch space otherwise.
pub async fn fetch(
    input: &Arc<InputFile>,
    cached: &Segment,
    ranges: Vec<Range<u64>>,
    memory_bytes: u64,
) -> Result<Fetched, Error> {
    if ranges.iter().all(|range| range.start >= cached.start) {
        return Ok(Fetched::Memory(Arc::new([cached.clone()])));
    }
    let store = input.store.as_ref();
    if let Some(file) = open_in_place(store, &input.location, input.size_bytes).await? {
        return Ok(Fetched::Disk(Arc::new(file)));
    }
    download(input, ranges, memory_bytes).await
}

pub async fn download(
    input: &Arc<InputFile>,
    ranges: Vec<Range<u64>>,
    memory_bytes: u64,
) -> Result<Fetched, Error> {
    let parts = plan_requests(ranges);
    let total_bytes: u64 = parts.iter().map(|part| part.end - part.start).sum();
    let input = input.clone();
    let downloads = stream::iter(parts).map(move |part| download_part(input.clone(), part));
    if total_bytes <= memory_bytes {
        let downloads = downloads.buffered(MAX_PARTS_IN_FLIGHT as usize);
        let segments: Vec<Segment> = downloads.boxed().try_collect().await?;
        return Ok(Fetched::Memory(segments.into()));
    }
    let file = Arc::new(compute(|| tempfile::tempfile().map_err(scratch_error)).await?);
    let parts_in_flight = (memory_bytes / PART_BYTES).clamp(1, MAX_PARTS_IN_FLIGHT);
    let mut downloads = downloads.buffer_unordered(parts_in_flight as usize).boxed();
    while let Some(segment) = downloads.try_next().await? {
        let file = file.clone();
        let write = move || file.write_all_at(&segment.bytes, segment.start);
        compute(move || write().map_err(scratch_error)).await?;
    }
    Ok(Fetched::Disk(file))
}

async fn download_part(input: Arc<InputFile>, part: Range<u64>) -> Result<Segment, Error> {
    let start = part.start;
    let bytes = input.download(part).await?;
    Ok(Segment { start, bytes })
}

/// Joins ranges that are close, and splits long ones. The result is in ascending order.
fn plan_requests(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        match joined.last_mut() {
            Some(last) if range.start <= last.end + MAX_GAP_BYTES => {
                last.end = last.end.max(range.end);
            }
            _ => joined.push(range),
        }
    }
    let mut parts = Vec::new();
    for range in joined {
        for start in range.clone().step_by(PART_BYTES as usize) {
            parts.push(start..range.end.min(start + PART_BYTES));
        }
    }
    parts
}

impl Fetched {
    /// Returns some of the bytes that start at `offset`, or none if there are no more.
    fn bytes_at(&self, offset: u64) -> io::Result<Bytes> {
        match self {
            Self::Memory(segments) => {
                let index = segments.partition_point(|segment| segment.end() <= offset);
                let segment = segments.get(index);
                let rest = segment.and_then(|segment| segment.slice(&(offset..segment.end())));
                Ok(rest.unwrap_or_default())
            }
            Self::Disk(file) => {
                let mut buffer = vec![0; HEADER_READ_BYTES];
                let length = file.read_at(&mut buffer, offset)?;
                buffer.truncate(length);
                Ok(buffer.into())
            }
        }
    }
}

impl Length for Fetched {
    fn len(&self) -> u64 {
        match self {
            Self::Memory(segments) => segments.last().map_or(0, Segment::end),
            Self::Disk(file) => Length::len(file.as_ref()),
        }
    }
}

impl ChunkReader for Fetched {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor {
            fetched: self.clone(),
            buffer: Bytes::new(),
            buffer_end: start,
        })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if let Self::Disk(file) = self {
            let mut page = vec![0; length];
            file.read_exact_at(&mut page, start)?;
            return Ok(page.into());
        }
        let rest = self.bytes_at(start)?;
        if rest.len() >= length {
            return Ok(rest.slice(..length));
        }
        // The page continues in the next segment.
        let mut page = vec![0; length];
        self.get_read(start)?.read_exact(&mut page)?;
        Ok(page.into())
    }
}

pub struct Cursor {
    fetched: Fetched,
    buffer: Bytes,
    /// The offset in the input of the byte that follows `buffer`.
    buffer_end: u64,
}

impl Read for Cursor {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        if self.buffer.is_empty() {
            self.buffer = self.fetched.bytes_at(self.buffer_end)?;
            self.buffer_end += self.buffer.len() as u64;
        }
        let length = target.len().min(self.buffer.len());
        self.buffer.copy_to_slice(&mut target[..length]);
        Ok(length)
    }
}
