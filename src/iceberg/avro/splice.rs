//! Replaces a few fields of each record, and carries every other byte over: the header, the schema and the codec too.

use std::cell::RefCell;
use std::io::Write;
use std::ops::Range;

use flate2::write::DeflateEncoder;

use super::container::{Codec, Container};
use super::{Value, each_record, encode};
use crate::iceberg::FormatError;

/// As Java's writer.
const BLOCK_BYTES: usize = 64_000;
/// Deflating is most of the work of a rewrite, so it favours speed.
const DEFLATE_LEVEL: u32 = 2;

thread_local! {
    /// Kept for the same reason as the inflater.
    static DEFLATER: RefCell<DeflateEncoder<Vec<u8>>> = RefCell::new(DeflateEncoder::new(Vec::new(), flate2::Compression::new(DEFLATE_LEVEL)));
}

/// The new encoding of each wanted field. One that is left empty stays as it was, and so does an absent one.
pub type Edits<const N: usize> = [Vec<u8>; N];

/// As [`super::scan`], but `edit` may replace the fields that it is shown. With an `order` of several ranges of record
/// numbers, the records come out in that order.
pub fn splice<const N: usize>(
    file: &[u8],
    wanted: [&[i64]; N],
    order: &[Range<usize>],
    mut edit: impl FnMut([Value<'_>; N], &mut Edits<N>) -> Result<(), FormatError>,
) -> Result<Vec<u8>, FormatError> {
    let mut writer = Writer::like(Container::open(file)?);
    let mut edits: Edits<N> = std::array::from_fn(|_| Vec::new());
    let (mut spliced, mut held_back) = (Vec::new(), Vec::new());
    each_record(file, wanted, |record, fields| {
        edits.iter_mut().for_each(Vec::clear);
        edit(fields.map(|field| field.value), &mut edits)?;
        let mut slots: [usize; N] = std::array::from_fn(|slot| slot);
        slots.sort_unstable_by_key(|slot| fields[*slot].start);
        let mut copied = 0;
        spliced.clear();
        for slot in slots.into_iter().filter(|slot| !edits[*slot].is_empty() && fields[*slot].value != Value::Absent) {
            spliced.extend_from_slice(&record[copied..fields[slot].start]);
            spliced.extend_from_slice(&edits[slot]);
            copied = fields[slot].end;
        }
        spliced.extend_from_slice(&record[copied..]);
        if order.len() > 1 {
            held_back.push(spliced.clone());
            return Ok(());
        }
        writer.push(&spliced)
    })?;
    order
        .iter()
        .filter_map(|range| held_back.get(range.clone()))
        .flatten()
        .try_for_each(|record| writer.push(record))?;
    writer.end_block()?;
    Ok(writer.file)
}

struct Writer<'a> {
    original: Container<'a>,
    file: Vec<u8>,
    block: Vec<u8>,
    records: i64,
}

impl<'a> Writer<'a> {
    fn like(original: Container<'a>) -> Self {
        Self { file: original.header.to_vec(), original, block: Vec::new(), records: 0 }
    }

    fn push(&mut self, record: &[u8]) -> Result<(), FormatError> {
        self.block.extend_from_slice(record);
        self.records += 1;
        if self.block.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<(), FormatError> {
        if self.records > 0 {
            encode::integer(&mut self.file, std::mem::take(&mut self.records));
            encode::bytes(&mut self.file, &compress(&self.original.codec, &self.block).map_err(FormatError::damaged)?);
            self.file.extend_from_slice(self.original.sync);
            self.block.clear();
        }
        Ok(())
    }
}

fn compress(codec: &Codec, block: &[u8]) -> std::io::Result<Vec<u8>> {
    match codec {
        Codec::Null => Ok(block.to_vec()),
        Codec::Deflate => DEFLATER.with_borrow_mut(|deflater| {
            deflater.write_all(block)?;
            deflater.reset(Vec::new())
        }),
        Codec::Snappy => {
            let mut stored = snap::raw::Encoder::new().compress_vec(block)?;
            stored.extend(crc32fast::hash(block).to_be_bytes());
            Ok(stored)
        }
        Codec::Zstandard => zstd::bulk::compress(block, 1),
    }
}
