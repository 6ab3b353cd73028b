//! Reads deletion vectors, which Iceberg and Delta serialise in the same way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use super::bitmap::RowBitmap;
use super::{AppliedDelete, DeleteContent, concurrent_downloads, damaged};
use crate::common::{Error, limits};
use crate::data::read::InputFile;
use crate::data::resources::{Resources, compute};
use crate::storage::transfer::read_range;

pub const MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];
/// Blobs of one file share a request as long as it stays within this size, gaps included.
const MAX_REQUEST_BYTES: u64 = 4 << 20;

struct Blob {
    range: Range<u64>,
    applied: AppliedDelete,
}

/// A range of a Puffin file, and the wanted blobs within it.
pub struct Request {
    file: Arc<InputFile>,
    range: Range<u64>,
    blobs: Vec<Blob>,
}

/// Marks the rows that the deletion vectors among `deletes` remove.
pub async fn mark(
    deletes: &[AppliedDelete],
    bitmap: &Arc<RowBitmap>,
    resources: Resources,
) -> Result<(), Error> {
    for applied in deletes {
        if let DeleteContent::InlineVector(body) = &applied.delete.content {
            let file = &applied.delete.file;
            let vector = decode_body(body, file.record_count).map_err(|problem| {
                let problem = format!("its deletion vector in the log {problem}");
                damaged(&file.location, problem)
            })?;
            for file_index in &applied.targets {
                mark_positions(&vector, file_index as usize, bitmap)?;
            }
        }
    }
    let max_request_bytes = MAX_REQUEST_BYTES.min(resources.memory_bytes as u64);
    let requests = plan_requests(deletes, max_request_bytes)?;
    let largest_bytes = requests
        .iter()
        .map(|request| request.range.end - request.range.start)
        .max();
    // A decoded vector takes about as much memory again as its blob.
    let concurrency = concurrent_downloads(largest_bytes.unwrap_or_default() * 2, resources);
    let bitmap = bitmap.clone();
    let downloads = stream::iter(requests).map(move |request| mark_from(request, bitmap.clone()));
    let finished = downloads.buffered(concurrency).boxed();
    finished.try_collect().await
}

/// Covers the blobs of the deletion vectors with few requests, each of at most `max_bytes` unless a
/// single blob is larger.
pub fn plan_requests(deletes: &[AppliedDelete], max_bytes: u64) -> Result<Vec<Request>, Error> {
    let mut blobs_by_file: BTreeMap<String, Vec<Blob>> = BTreeMap::new();
    for applied in deletes {
        let DeleteContent::Vector { offset, size_bytes } = applied.delete.content else {
            continue;
        };
        let file = &applied.delete.file;
        let range = offset..offset.saturating_add(size_bytes);
        if range.is_empty() || range.end > file.size_bytes || size_bytes > limits::FILE_BYTES.max {
            let problem = format!(
                "it cannot hold a deletion vector of {size_bytes} bytes at offset {offset}"
            );
            return Err(damaged(&file.location, problem));
        }
        let blobs = blobs_by_file.entry(file.location.to_string()).or_default();
        blobs.push(Blob {
            range,
            applied: applied.clone(),
        });
    }
    let mut requests = Vec::new();
    for mut blobs in blobs_by_file.into_values() {
        blobs.sort_by_key(|blob| blob.range.start);
        let mut of_file: Vec<Request> = Vec::new();
        for blob in blobs {
            match of_file.last_mut() {
                Some(request) if blob.range.end - request.range.start <= max_bytes => {
                    request.range.end = request.range.end.max(blob.range.end);
                    request.blobs.push(blob);
                }
                _ => of_file.push(Request {
                    file: blob.applied.delete.file.clone(),
                    range: blob.range.clone(),
                    blobs: vec![blob],
                }),
            }
        }
        requests.append(&mut of_file);
    }
    Ok(requests)
}

async fn mark_from(request: Request, bitmap: Arc<RowBitmap>) -> Result<(), Error> {
    let Request { file, range, blobs } = request;
    let start = range.start;
    let content = read_range(file.store.as_ref(), &file.location, range, file.size_bytes).await?;
    compute(move || {
        for Blob { range, applied } in blobs {
            let blob = content.get((range.start - start) as usize..(range.end - start) as usize);
            let cardinality = applied.delete.file.record_count;
            let vector = decode(blob.unwrap_or_default(), cardinality).map_err(|problem| {
                let offset = range.start;
                let problem = format!("its deletion vector at offset {offset} {problem}");
                damaged(&file.location, problem)
            })?;
            for file_index in &applied.targets {
                mark_positions(&vector, file_index as usize, &bitmap)?;
            }
        }
        Ok(())
    })
    .await
}

/// Like other readers, this ignores the positions beyond the file's last row.
fn mark_positions(
    vector: &RoaringTreemap,
    file_index: usize,
    bitmap: &RowBitmap,
) -> Result<(), Error> {
    let positions = vector.bitmaps().flat_map(|(high, lows)| {
        lows.iter()
            .map(move |low| (u64::from(high) << 32) | u64::from(low))
    });
    let mut marker = bitmap.marker();
    for number in positions.map_while(|position| bitmap.row_number(file_index, position)) {
        marker.mark(number)?;
    }
    marker.finish()
}

/// Decodes a blob, which consists of a length, the magic, a portable 64-bit Roaring bitmap and a
/// CRC-32. The length and the checksum are big-endian, and both cover the magic and the bitmap.
pub fn decode(blob: &[u8], cardinality: u64) -> Result<RoaringTreemap, &'static str> {
    let (length, rest) = blob.split_first_chunk().ok_or("is truncated")?;
    let (body, checksum) = rest.split_last_chunk().ok_or("is truncated")?;
    if u32::from_be_bytes(*length) as usize != body.len() {
        return Err("does not have the length that the table records");
    }
    if body.starts_with(&MAGIC) && crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
        return Err("fails its checksum");
    }
    decode_body(body, cardinality)
}

fn decode_body(body: &[u8], cardinality: u64) -> Result<RoaringTreemap, &'static str> {
    let serialized = body.strip_prefix(&MAGIC).ok_or("has the wrong magic")?;
    let vector =
        RoaringTreemap::deserialize_from(serialized).map_err(|_| "is not a valid bitmap")?;
    if vector.len() != cardinality {
        return Err("does not have the cardinality that the table records");
    }
    Ok(vector)
}
