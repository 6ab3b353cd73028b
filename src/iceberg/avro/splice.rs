//! Replaces selected fields of each record. The header, the schema, the codec and all other fields
//! stay as they are.

use std::io;
use std::ops::Range;

use libdeflater::{CompressionLvl, Compressor};

use super::container::{Codec, Container};
use super::{Value, encode, scan_records};
use crate::iceberg::FormatError;

/// The block size of Avro's Java writer.
const BLOCK_BYTES: usize = 64_000;
/// Compression is most of the work of a rewrite, so the fastest level is used.
const DEFLATE_LEVEL: i32 = 1;

/// The new encoding of each selected field. An empty buffer leaves the field unchanged. An edit to
/// a null or absent field is ignored.
pub type Edits<const N: usize> = [Vec<u8>; N];

/// Returns a copy of `file` in which `edit` has replaced some of the `wanted` fields.
///
/// If `order` holds more than one range of record numbers, the records are buffered and written in
/// that order. Otherwise they keep their order.
pub fn splice<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    order: &[Range<usize>],
    mut edit: impl FnMut([Value<'_>; N], &mut Edits<N>) -> Result<(), FormatError>,
) -> Result<Vec<u8>, FormatError> {
    let mut writer = Writer::with_header_of(Container::open(file)?);
    let mut edits: Edits<N> = std::array::from_fn(|_| Vec::new());
    let mut spliced = Vec::new();
    let mut buffered = Vec::new();
    scan_records(file, wanted, |record, fields| {
        for buffer in &mut edits {
            buffer.clear();
        }
        edit(fields.map(|field| field.value), &mut edits)?;
        let mut slots: [usize; N] = std::array::from_fn(|slot| slot);
        slots.sort_unstable_by_key(|slot| fields[*slot].start);
        let mut copied = 0;
        spliced.clear();
        for slot in slots {
            if edits[slot].is_empty() || fields[slot].value == Value::Absent {
                continue;
            }
            spliced.extend_from_slice(&record[copied..fields[slot].start]);
            spliced.extend_from_slice(&edits[slot]);
            copied = fields[slot].end;
        }
        spliced.extend_from_slice(&record[copied..]);
        if order.len() > 1 {
            buffered.push(spliced.clone());
            return Ok(());
        }
        writer.push(&spliced)
    })?;
    for range in order {
        for record in buffered.get(range.clone()).unwrap_or_default() {
            writer.push(record)?;
        }
    }
    writer.end_block()?;
    Ok(writer.file)
}

/// Writes an Avro file with the same header, codec and sync marker as another one.
struct Writer<'a> {
    original: Container<'a>,
    file: Vec<u8>,
    block: Vec<u8>,
    records: i64,
    deflater: Option<Compressor>,
}

impl<'a> Writer<'a> {
    fn with_header_of(original: Container<'a>) -> Self {
        Self {
            file: original.header.to_vec(),
            original,
            block: Vec::new(),
            records: 0,
            deflater: None,
        }
    }

    fn push(&mut self, record: &[u8]) -> Result<(), FormatError> {
        self.block.extend_from_slice(record);
        self.records += 1;
        if self.block.len() >= BLOCK_BYTES {
            self.end_block()
        } else {
            Ok(())
        }
    }

    fn end_block(&mut self) -> Result<(), FormatError> {
        if self.records > 0 {
            encode::integer(&mut self.file, std::mem::take(&mut self.records));
            let stored = self.compress().map_err(FormatError::damaged)?;
            encode::bytes(&mut self.file, &stored);
            self.file.extend_from_slice(self.original.sync);
            self.block.clear();
        }
        Ok(())
    }

    fn compress(&mut self) -> io::Result<Vec<u8>> {
        let block = self.block.as_slice();
        match self.original.codec {
            Codec::Null => Ok(block.to_vec()),
            Codec::Deflate => {
                let level = CompressionLvl::new(DEFLATE_LEVEL).unwrap_or_default();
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
            Codec::Zstandard => zstd::bulk::compress(block, 1),
        }
    }
}
