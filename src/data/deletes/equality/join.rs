//! Joins the keys of equality deletes with the keys of data rows, through scratch space.
//!
//! Both sides are split into the same buckets by a hash of the key, so that the deleted keys of one
//! bucket fit in memory.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use foldhash::quality::FixedState;

use super::table::{Insertion, KeyTable, Targets};
use crate::common::Error;
use crate::data::deletes::bitmap::RowBitmap;
use crate::storage::spool::scratch_error;

/// It differs from the seed of the hash table, in which the keys of a bucket must not collide.
const BUCKET_SEED: u64 = 0x5bd1_e995_9e37_79b9;
const MIN_BUFFER_BYTES: usize = 1 << 10;
const MAX_BUFFER_BYTES: usize = 256 << 10;
/// A record starts with its value and the length of its key.
const HEADER_BYTES: usize = size_of::<u64>() + size_of::<u32>();

/// Keys, each with a number, in buckets that share one scratch file.
pub struct Buckets {
    file: File,
    file_bytes: u64,
    buffer_bytes: usize,
    buckets: Vec<Bucket>,
}

#[derive(Clone, Default)]
struct Bucket {
    /// The records that have not been written yet.
    buffer: Vec<u8>,
    /// The ranges of the file that belong to this bucket. Each holds whole records.
    segments: Vec<Range<u64>>,
    records: u64,
}

impl Buckets {
    pub fn new(count: usize, memory_bytes: usize) -> Result<Self, Error> {
        Ok(Self {
            file: tempfile::tempfile().map_err(scratch_error)?,
            file_bytes: 0,
            buffer_bytes: (memory_bytes / count).clamp(MIN_BUFFER_BYTES, MAX_BUFFER_BYTES),
            buckets: vec![Bucket::default(); count],
        })
    }

    pub fn count(&self) -> usize {
        self.buckets.len()
    }

    pub fn push(&mut self, key: &[u8], value: u64) -> Result<(), Error> {
        let hash = FixedState::with_seed(BUCKET_SEED).hash_one(key);
        let index = (hash % self.buckets.len() as u64) as usize;
        if self.buckets[index].buffer.len() + HEADER_BYTES + key.len() > self.buffer_bytes {
            self.write_buffer(index)?;
        }
        let bucket = &mut self.buckets[index];
        if bucket.buffer.is_empty() {
            bucket.buffer.reserve_exact(self.buffer_bytes);
        }
        let key_length = key.len() as u32;
        bucket.buffer.extend_from_slice(&value.to_le_bytes());
        bucket.buffer.extend_from_slice(&key_length.to_le_bytes());
        bucket.buffer.extend_from_slice(key);
        bucket.records += 1;
        Ok(())
    }

    /// Writes the remaining records, and frees the buffers.
    pub fn finish(mut self) -> Result<WrittenBuckets, Error> {
        for index in 0..self.buckets.len() {
            self.write_buffer(index)?;
        }
        Ok(WrittenBuckets(self))
    }

    fn write_buffer(&mut self, index: usize) -> Result<(), Error> {
        let bucket = &mut self.buckets[index];
        let buffer = std::mem::take(&mut bucket.buffer);
        if !buffer.is_empty() {
            self.file.write_all(&buffer).map_err(scratch_error)?;
            let end = self.file_bytes + buffer.len() as u64;
            bucket.segments.push(self.file_bytes..end);
            self.file_bytes = end;
        }
        Ok(())
    }
}

pub struct WrittenBuckets(Buckets);

impl WrittenBuckets {
    fn visit(
        &self,
        index: usize,
        mut visit: impl FnMut(&[u8], u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Buckets { file, buckets, .. } = &self.0;
        let mut bytes = Vec::new();
        for segment in &buckets[index].segments {
            bytes.resize((segment.end - segment.start) as usize, 0);
            file.read_exact_at(&mut bytes, segment.start)
                .map_err(scratch_error)?;
            let mut rest = bytes.as_slice();
            while !rest.is_empty() {
                let (key, value) = take_record(&mut rest)
                    .ok_or_else(|| scratch_error(io::ErrorKind::UnexpectedEof))?;
                visit(key, value)?;
            }
        }
        Ok(())
    }
}

fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], u64)> {
    let (value, rest) = bytes.split_first_chunk()?;
    let (key_length, rest) = rest.split_first_chunk()?;
    let (key, rest) = rest.split_at_checked(u32::from_le_bytes(*key_length) as usize)?;
    *bytes = rest;
    Some((key, u64::from_le_bytes(*value)))
}

pub struct Join {
    /// The keys of the delete files, each with the index of its file.
    pub deleted_keys: WrittenBuckets,
    /// The keys of the data rows, each with the number of its row.
    pub row_keys: WrittenBuckets,
    pub targets: Targets,
    /// The memory for the hash table of one bucket.
    pub table_bytes: usize,
}

impl Join {
    /// Marks the deleted rows of one bucket. If its deleted keys do not fit in memory, the rows are
    /// compared with one part of them at a time, which gives the same result.
    pub fn mark_bucket(&self, index: usize, bitmap: &RowBitmap) -> Result<(), Error> {
        let expected_keys = self.deleted_keys.0.buckets[index].records;
        if expected_keys == 0 {
            return Ok(());
        }
        let mut table = KeyTable::new(self.targets.clone(), expected_keys, self.table_bytes);
        self.deleted_keys.visit(index, |key, delete| {
            while table.insert(key, delete as u32) == Insertion::Full {
                self.mark_matches(index, &table, bitmap)?;
                table.clear();
            }
            Ok(())
        })?;
        self.mark_matches(index, &table, bitmap)
    }

    fn mark_matches(
        &self,
        index: usize,
        table: &KeyTable,
        bitmap: &RowBitmap,
    ) -> Result<(), Error> {
        let mut marker = bitmap.marker();
        self.row_keys.visit(index, |key, row_number| {
            if let Some(targets) = table.targets_of(key)
                && targets.contains(bitmap.file_of(row_number) as u32)
            {
                marker.mark(row_number)?;
            }
            Ok(())
        })?;
        marker.finish()
    }
}
