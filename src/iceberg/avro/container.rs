//! Avro's object container: a header, then compressed blocks of records.

use std::io::Read;

use libdeflater::{DecompressionError, Decompressor};

use super::cursor::Cursor;
use crate::common::limits;
use crate::iceberg::FormatError;

const MAX_BLOCK_BYTES: usize = limits::AVRO_BLOCK_BYTES.most as usize;
const SYNC_BYTES: usize = 16;

pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
}

pub struct Container<'a> {
    schema: &'a [u8],
    /// All before the first block.
    pub header: &'a [u8],
    pub codec: Codec,
    pub sync: &'a [u8],
    rest: Cursor<'a>,
    /// Starts with the latest block.
    buffer: Vec<u8>,
    inflater: Option<Decompressor>,
    inflated: u64,
}

impl<'a> Container<'a> {
    pub fn open(file: &'a [u8]) -> Result<Self, FormatError> {
        let mut rest = Cursor(file);
        match rest.take(4)? {
            b"Obj\x01" => {}
            b"PAR1" | b"PARE" => {
                return Err(FormatError::Unsupported(
                    "Parquet in place of Avro".to_owned(),
                ));
            }
            b"AGS1" => return Err(FormatError::Unsupported("encryption".to_owned())),
            _ => return Err(FormatError::damaged("it is not an Avro file")),
        }
        let (mut schema, mut codec): (&[u8], &[u8]) = (b"", b"null");
        while let count @ (..=-1 | 1..) = rest.integer()? {
            if count < 0 {
                rest.skip_integer()?;
            }
            for _ in 0..count.unsigned_abs() {
                match (rest.bytes()?, rest.bytes()?) {
                    (b"avro.schema", value) => schema = value,
                    (b"avro.codec", value) => codec = value,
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
            header: &file[..file.len() - rest.0.len()],
            codec,
            sync,
            rest,
            buffer: Vec::new(),
            inflater: None,
            inflated: 0,
        })
    }

    pub fn schema(&self) -> &'a [u8] {
        self.schema
    }

    /// The number of records in the next block, and their bytes.
    pub fn next_block(&mut self) -> Result<Option<(usize, &[u8])>, FormatError> {
        if self.rest.0.is_empty() {
            return Ok(None);
        }
        let (records, stored) = (self.rest.length()?, self.rest.bytes()?);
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
            Codec::Snappy => unsnap(stored, &mut self.buffer)?,
            Codec::Zstandard => {
                self.buffer.clear();
                let decoder = zstd::Decoder::with_buffer(stored).map_err(FormatError::damaged)?;
                decoder
                    .take(MAX_BLOCK_BYTES as u64 + 1)
                    .read_to_end(&mut self.buffer)
                    .map_err(FormatError::damaged)?
            }
        };
        self.inflated += size as u64;
        limits::AVRO_BLOCK_BYTES.check(size as u64)?;
        limits::AVRO_FILE_BYTES.check(self.inflated)?;
        Ok(Some((records, &self.buffer[..size])))
    }

    /// What the remaining blocks say that they hold. Nothing is inflated, and damage is left for the reading to find.
    pub fn count_records(&self) -> u64 {
        let mut rest = Cursor(self.rest.0);
        let mut next = || {
            let (records, _stored) = (rest.length().ok()?, rest.bytes().ok()?);
            (rest.take(SYNC_BYTES).ok()? == self.sync).then_some(records as u64)
        };
        std::iter::from_fn(&mut next).fold(0, u64::saturating_add)
    }
}

/// Stops at the end of the stream, since PyIceberg leaves three bytes after it.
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
                    "a deflated Avro block is cut short or garbled",
                ));
            }
            // A block does not say how large it is. The buffer is kept, so few are inflated twice.
            Err(DecompressionError::InsufficientSpace) => {
                limits::AVRO_BLOCK_BYTES.check(buffer.len() as u64 + 1)?;
                *buffer = vec![
                    0;
                    buffer
                        .len()
                        .max(stored.len())
                        .max(1024)
                        .saturating_mul(4)
                        .min(MAX_BLOCK_BYTES)
                ];
            }
        }
    }
}

fn unsnap(stored: &[u8], block: &mut Vec<u8>) -> Result<usize, FormatError> {
    let (compressed, checksum) = stored
        .split_last_chunk()
        .ok_or_else(|| FormatError::damaged("a snappy Avro block is cut short"))?;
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
