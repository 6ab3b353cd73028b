//! Reads an Avro object container file, which is a header followed by compressed blocks of records.

use std::io::Read;

use libdeflater::{DecompressionError, Decompressor};

use super::cursor::Cursor;
use crate::common::limits;
use crate::iceberg::FormatError;

const MAX_BLOCK_BYTES: usize = limits::AVRO_BLOCK_BYTES.max as usize;
/// Iceberg writes fewer than ten. Further ones are ignored, which bounds the memory of a header.
const MAX_METADATA_ENTRIES: usize = 1000;
pub const SYNC_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

pub struct Container<'a> {
    schema: &'a [u8],
    /// The other keys and values of the header's metadata.
    metadata: Vec<(&'a [u8], &'a [u8])>,
    /// All bytes before the first block.
    pub header: &'a [u8],
    pub codec: Codec,
    pub sync: &'a [u8],
    rest: Cursor<'a>,
    /// The latest decompressed block is at the start of this buffer, which is reused.
    buffer: Vec<u8>,
    inflater: Option<Decompressor>,
    decompressed_bytes: u64,
}

impl<'a> Container<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self, FormatError> {
        let mut rest = Cursor(file);
        match rest.take(4)? {
            b"Obj\x01" => {}
            b"PAR1" | b"PARE" => {
                return Err(FormatError::Unsupported(
                    "Parquet content instead of Avro".to_owned(),
                ));
            }
            b"AGS1" => return Err(FormatError::Unsupported("encryption".to_owned())),
            _ => return Err(FormatError::damaged("it is not an Avro file")),
        }
        let mut schema: &[u8] = b"";
        let mut codec: &[u8] = b"null";
        let mut metadata = Vec::new();
        loop {
            let count = rest.integer()?;
            if count == 0 {
                break;
            }
            // A negative count is followed by the block's size in bytes.
            if count < 0 {
                rest.skip_integer()?;
            }
            for _ in 0..count.unsigned_abs() {
                match (rest.bytes()?, rest.bytes()?) {
                    (b"avro.schema", value) => schema = value,
                    (b"avro.codec", value) => codec = value,
                    entry if metadata.len() < MAX_METADATA_ENTRIES => metadata.push(entry),
                    _ => {}
                }
            }
        }
        let codec = match codec {
            b"null" => Codec::Null,
            b"deflate" => Codec::Deflate,
            b"snappy" => Codec::Snappy,
            b"zstandard" => Codec::Zstandard,
            other => {
                return Err(FormatError::Unsupported(format!(
                    "the Avro codec {}",
                    other.escape_ascii()
                )));
            }
        };
        let sync = rest.take(SYNC_BYTES)?;
        Ok(Self {
            schema,
            metadata,
            header: &file[..file.len() - rest.0.len()],
            codec,
            sync,
            rest,
            buffer: Vec::new(),
            inflater: None,
            decompressed_bytes: 0,
        })
    }

    pub fn metadata(&self, key: &str) -> Option<&'a [u8]> {
        let mut entries = self.metadata.iter();
        Some(entries.find(|(name, _)| *name == key.as_bytes())?.1)
    }

    pub fn schema(&self) -> &'a [u8] {
        self.schema
    }

    /// Returns the number of records in the next block and their decompressed bytes, or `None` at
    /// the end of the file.
    pub fn next_block(&mut self) -> Result<Option<(usize, &[u8])>, FormatError> {
        if self.rest.0.is_empty() {
            return Ok(None);
        }
        let records = self.rest.length()?;
        let stored = self.rest.bytes()?;
        if self.rest.take(SYNC_BYTES)? != self.sync {
            return Err(FormatError::damaged(
                "an Avro block does not end in the file's sync marker",
            ));
        }
        let size = match self.codec {
            Codec::Null => return Ok(Some((records, stored))),
            Codec::Deflate => inflate(
                self.inflater.get_or_insert_default(),
                stored,
                &mut self.buffer,
            )?,
            Codec::Snappy => decompress_snappy(stored, &mut self.buffer)?,
            Codec::Zstandard => {
                self.buffer.clear();
                let decoder = zstd::Decoder::with_buffer(stored).map_err(FormatError::damaged)?;
                decoder
                    .take(MAX_BLOCK_BYTES as u64 + 1)
                    .read_to_end(&mut self.buffer)
                    .map_err(FormatError::damaged)?
            }
        };
        self.decompressed_bytes += size as u64;
        limits::AVRO_BLOCK_BYTES.check(size as u64)?;
        limits::AVRO_FILE_BYTES.check(self.decompressed_bytes)?;
        Ok(Some((records, &self.buffer[..size])))
    }

    /// Adds up the record counts of the remaining blocks, without decompressing them. It stops at a
    /// damaged block, which [`Container::next_block`] reports later.
    pub fn count_records(&self) -> u64 {
        let mut rest = Cursor(self.rest.0);
        let mut total: u64 = 0;
        while let Ok(records) = rest.length()
            && rest.bytes().is_ok()
            && rest.take(SYNC_BYTES).is_ok_and(|sync| sync == self.sync)
        {
            total = total.saturating_add(records as u64);
        }
        total
    }
}

/// Decompresses a block into `buffer`, and returns its size. Bytes after the end of the deflate
/// stream are ignored, because PyIceberg leaves three there.
fn inflate(
    inflater: &mut Decompressor,
    stored: &[u8],
    buffer: &mut Vec<u8>,
) -> Result<usize, FormatError> {
    loop {
        match inflater.deflate_decompress(stored, buffer) {
            Ok(size) => return Ok(size),
            Err(DecompressionError::BadData) => {
                return Err(FormatError::damaged(
                    "a deflated Avro block is truncated or corrupt",
                ));
            }
            // A block does not record its decompressed size, so the buffer grows until the block
            // fits. The buffer is reused, so few blocks are decompressed twice.
            Err(DecompressionError::InsufficientSpace) => {
                limits::AVRO_BLOCK_BYTES.check(buffer.len() as u64 + 1)?;
                let current_size = buffer.len().max(stored.len()).max(1024);
                *buffer = vec![0; current_size.saturating_mul(4).min(MAX_BLOCK_BYTES)];
            }
        }
    }
}

fn decompress_snappy(stored: &[u8], block: &mut Vec<u8>) -> Result<usize, FormatError> {
    let (compressed, checksum) = stored
        .split_last_chunk()
        .ok_or_else(|| FormatError::damaged("a snappy Avro block is truncated"))?;
    let size = snap::raw::decompress_len(compressed).map_err(FormatError::damaged)?;
    limits::AVRO_BLOCK_BYTES.check(size as u64)?;
    block.resize(size, 0);
    snap::raw::Decoder::new()
        .decompress(compressed, block)
        .map_err(FormatError::damaged)?;
    if crc32fast::hash(block) != u32::from_be_bytes(*checksum) {
        return Err(FormatError::damaged(
            "a snappy Avro block fails its checksum",
        ));
    }
    Ok(size)
}
