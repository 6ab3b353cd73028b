//! Writes an Avro object container file from records that are already encoded.

use std::io;

use libdeflater::{CompressionLvl, Compressor};

use super::container::{Codec, Container, SYNC_BYTES};
use super::encode;
use crate::iceberg::FormatError;

/// The block size of Avro's Java writer.
pub const BLOCK_BYTES: usize = 64_000;
/// Compression is most of the work of writing, so the fastest level is the default.
const DEFAULT_LEVEL: i32 = 1;

/// How the blocks of a file are compressed and delimited.
#[derive(Clone, Copy)]
pub struct Framing {
    pub codec: Codec,
    pub level: Option<i32>,
    pub sync: [u8; SYNC_BYTES],
}

impl Framing {
    /// Returns all bytes before the first block.
    pub fn header(&self, schema: &str, metadata: &[(&str, String)]) -> Vec<u8> {
        let codec = match self.codec {
            Codec::Null => "null",
            Codec::Deflate => "deflate",
            Codec::Snappy => "snappy",
            Codec::Zstandard => "zstandard",
        };
        let mut entries = vec![("avro.schema", schema), ("avro.codec", codec)];
        entries.extend(metadata.iter().map(|(key, value)| (*key, value.as_str())));
        let mut header = b"Obj\x01".to_vec();
        encode::array(&mut header, &entries, |out, (key, value)| {
            encode::bytes(out, key.as_bytes());
            encode::bytes(out, value.as_bytes());
        });
        header.extend_from_slice(&self.sync);
        header
    }
}

/// Compresses blocks. Each block is independent, so several encoders can work on one file.
pub struct BlockEncoder {
    framing: Framing,
    deflater: Option<Compressor>,
}

impl BlockEncoder {
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            deflater: None,
        }
    }

    /// Appends the block that holds `records`, which are `count` encoded records.
    pub fn append(
        &mut self,
        out: &mut Vec<u8>,
        count: i64,
        records: &[u8],
    ) -> Result<(), FormatError> {
        let stored = self.compress(records).map_err(FormatError::damaged)?;
        encode::integer(out, count);
        encode::bytes(out, &stored);
        out.extend_from_slice(&self.framing.sync);
        Ok(())
    }

    fn compress(&mut self, block: &[u8]) -> io::Result<Vec<u8>> {
        let level = self.framing.level.unwrap_or(DEFAULT_LEVEL);
        match self.framing.codec {
            Codec::Null => Ok(block.to_vec()),
            Codec::Deflate => {
                let level = CompressionLvl::new(level).unwrap_or_default();
                let deflater = self.deflater.get_or_insert_with(|| Compressor::new(level));
                let mut stored = vec![0; deflater.deflate_compress_bound(block.len())];
                let size = deflater
                    .deflate_compress(block, &mut stored)
                    .map_err(io::Error::other)?;
                stored.truncate(size);
                Ok(stored)
            }
            Codec::Snappy => {
                let mut stored = snap::raw::Encoder::new().compress_vec(block)?;
                stored.extend(crc32fast::hash(block).to_be_bytes());
                Ok(stored)
            }
            Codec::Zstandard => zstd::bulk::compress(block, level),
        }
    }
}

/// Builds a whole file in memory.
pub struct Writer {
    encoder: BlockEncoder,
    file: Vec<u8>,
    block: Vec<u8>,
    records: i64,
}

impl Writer {
    /// `header` must have the codec and the sync marker of `framing`.
    pub fn new(framing: Framing, header: Vec<u8>) -> Self {
        Self {
            encoder: BlockEncoder::new(framing),
            file: header,
            block: Vec::new(),
            records: 0,
        }
    }

    /// Starts a file with the same header, codec and sync marker as another one.
    pub(super) fn with_header_of(original: &Container<'_>) -> Self {
        let framing = Framing {
            codec: original.codec,
            level: None,
            sync: original.sync.try_into().unwrap_or_default(),
        };
        Self::new(framing, original.header.to_vec())
    }

    pub fn push(&mut self, record: &[u8]) -> Result<(), FormatError> {
        self.block.extend_from_slice(record);
        self.records += 1;
        if self.block.len() >= BLOCK_BYTES {
            self.end_block()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<u8>, FormatError> {
        self.end_block()?;
        Ok(self.file)
    }

    fn end_block(&mut self) -> Result<(), FormatError> {
        if self.records > 0 {
            let count = std::mem::take(&mut self.records);
            self.encoder.append(&mut self.file, count, &self.block)?;
            self.block.clear();
        }
        Ok(())
    }
}
