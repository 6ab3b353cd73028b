//! Sorts the live entries of many manifests by partition, in scratch space.
//!
//! Each entry is encoded once, in its final form, and written to a scratch file. Neighbouring
//! entries of one partition form a run there. Only the position of each run stays in memory, which
//! takes at most 24 bytes for an entry. The runs are then sorted, read back and compressed.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::decoder::ManifestDecoder;
use super::encoder::{
    Block, BlockWriter, EncodedEntry, EncodedManifest, ManifestAssembler, ManifestFormat,
};
use super::entry::{Entry, Status};
use super::list_reader::ListedManifest;
use super::statistics::Count;
use super::summary::FileTotals;
use super::writer::ManifestReplacement;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::data::resources::compute;
use crate::data::value::Partition;
use crate::iceberg::layout::Layout;
use crate::iceberg::reader::{CONCURRENT_READS, Reader};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::{FormatError, parse_absolute};
use crate::storage::Stores;
use crate::storage::spool::scratch_error;

/// About this many bytes of entries are written to scratch space, or compressed, in one step.
const CHUNK_BYTES: usize = 1 << 20;

/// An unnamed temporary file that many threads append to and read from.
struct Scratch {
    file: File,
    length: AtomicU64,
}

/// Consecutive entries of one partition in the scratch file. Each is preceded by its record count,
/// its data sequence number and its length, as little-endian integers of eight bytes.
struct Run {
    partition: Arc<Partition>,
    offset: u64,
    length: usize,
}

/// Moves the live entries of one manifest to the scratch file.
#[derive(Default)]
struct Spiller {
    buffer: Vec<u8>,
    /// The partition of each entry in `buffer`, and where the entry is.
    buffered: Vec<(Arc<Partition>, Range<usize>)>,
    runs: Vec<Run>,
    totals: FileTotals,
    count: Count,
}

impl Spiller {
    fn push(
        &mut self,
        mut entry: Entry<'_>,
        partition: Arc<Partition>,
        format: &ManifestFormat,
    ) -> Result<(), FormatError> {
        entry.status = Status::Existing;
        self.totals.add_entry(&entry);
        let start = self.buffer.len();
        self.buffer.extend(entry.record_count.to_le_bytes());
        self.buffer.extend(entry.data_sequence_number.to_le_bytes());
        let length_start = self.buffer.len();
        self.buffer.extend(0_u64.to_le_bytes());
        let entry_start = self.buffer.len();
        format.encode(&entry, &mut self.buffer)?;
        let length = (self.buffer.len() - entry_start) as u64;
        self.buffer[length_start..entry_start].copy_from_slice(&length.to_le_bytes());
        self.buffered.push((partition, start..self.buffer.len()));
        Ok(())
    }

    /// Writes the buffered entries in the order of their partitions, which makes the runs long.
    fn flush(&mut self, scratch: &Scratch) -> io::Result<()> {
        self.buffered
            .sort_by(|(first, _), (second, _)| first.cmp(second));
        let length = self.buffer.len();
        let offset = scratch.length.fetch_add(length as u64, Ordering::Relaxed);
        let mut sorted = Vec::with_capacity(length);
        for entries in self
            .buffered
            .chunk_by(|(first, _), (second, _)| first == second)
        {
            let start = sorted.len();
            for (_, range) in entries {
                sorted.extend_from_slice(&self.buffer[range.clone()]);
            }
            self.runs.push(Run {
                partition: Arc::clone(&entries[0].0),
                offset: offset + start as u64,
                length: sorted.len() - start,
            });
        }
        self.buffered.clear();
        self.buffer.clear();
        scratch.file.write_all_at(&sorted, offset)
    }
}

/// What the threads that spill manifests share.
struct SpillTarget {
    decoder: Arc<ManifestDecoder>,
    format: Arc<ManifestFormat>,
    scratch: Arc<Scratch>,
}

impl SpillTarget {
    /// The outer error concerns the manifest, and the inner one the scratch file.
    fn spill(
        &self,
        listed: &ListedManifest,
        bytes: &[u8],
    ) -> Result<io::Result<Spiller>, FormatError> {
        self.decoder
            .schema(listed.spec_id, bytes)?
            .check_can_be_carried_over()?;
        let mut spiller = Spiller::default();
        let mut written = Ok(());
        let manifest = self.decoder.decode(listed, bytes, |entry| {
            if written.is_ok() {
                let partition = self.decoder.intern(listed.spec_id, entry.partition);
                spiller.push(entry, partition, &self.format)?;
                if spiller.buffer.len() >= CHUNK_BYTES {
                    written = spiller.flush(&self.scratch);
                }
            }
            Ok(())
        })?;
        let written = written.and_then(|()| spiller.flush(&self.scratch));
        Ok(written.map(|()| Spiller {
            runs: spiller.runs,
            totals: spiller.totals,
            count: manifest.statistics.live(),
            ..Spiller::default()
        }))
    }
}

/// The live entries of some manifests of one spec and one content type, in partition order.
pub struct SortedEntries {
    format: Arc<ManifestFormat>,
    scratch: Arc<Scratch>,
    runs: Vec<Run>,
}

impl SortedEntries {
    /// Reads `manifests`, and records them in `replacement` as replaced. Within a partition, the
    /// entries keep the order of the manifests.
    pub async fn read(
        manifests: Vec<ListedManifest>,
        format: &Arc<ManifestFormat>,
        replacement: &mut ManifestReplacement,
        table: &IcebergTable,
        layout: &Arc<Layout>,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let scratch = Arc::new(Scratch {
            file: tempfile::tempfile().map_err(scratch_error)?,
            length: AtomicU64::new(0),
        });
        let target = &Arc::new(SpillTarget {
            decoder: ManifestDecoder::new(layout),
            format: Arc::clone(format),
            scratch: Arc::clone(&scratch),
        });
        replacement.replaced.extend_from_slice(&manifests);
        progress.total_manifests.add(manifests.len());
        let reader = &Reader::new(stores);
        let spill = |listed: ListedManifest| async move {
            let file = parse_absolute(&listed.file.path, &table.metadata_location)?.to_location();
            let target = Arc::clone(target);
            let length = listed.file.length;
            let reading = reader.read(&file, length, move |bytes| target.spill(&listed, bytes));
            let (spilled, _size) = reading.await?;
            progress.read_manifests.add(1);
            spilled.map_err(scratch_error)
        };
        let mut spilled = stream::iter(manifests)
            .map(spill)
            .buffered(CONCURRENT_READS);
        let mut runs = Vec::new();
        while let Some(manifest) = spilled.try_next().await? {
            runs.extend(manifest.runs);
            replacement.totals.add(&manifest.totals);
            replacement.count.add(manifest.count);
        }
        let sorting = compute(move || {
            runs.sort_by(|first, second| first.partition.cmp(&second.partition));
            Ok(runs)
        });
        Ok(Self {
            format: Arc::clone(format),
            scratch,
            runs: sorting.await?,
        })
    }

    /// Returns the new manifests in order. Only one is open at a time, and `threads` threads
    /// compress its blocks.
    pub fn into_manifests(
        self,
        threads: usize,
    ) -> BoxStream<'static, Result<EncodedManifest, Error>> {
        let format = Arc::clone(&self.format);
        let chunks = self.chunks();
        let entries = Arc::new(self);
        let compress = move |chunk: Range<usize>| {
            let entries = Arc::clone(&entries);
            compute(move || entries.compress(chunk).map_err(scratch_error))
        };
        let mut assembler = ManifestAssembler::default();
        // `None` follows the last blocks.
        let assemble = move |blocks: Option<Vec<Block>>| {
            let manifests = match blocks {
                Some(blocks) => assembler.push(&format, blocks),
                None => Vec::from_iter(assembler.finish()),
            };
            stream::iter(manifests).map(Ok::<_, Error>)
        };
        stream::iter(chunks)
            .map(compress)
            // One more than the cores keeps them busy while the oldest chunk is awaited.
            .buffered(threads + 1)
            .map_ok(Some)
            .chain(stream::iter([Ok(None)]))
            .map_ok(assemble)
            .try_flatten()
            .boxed()
    }

    /// Divides the runs into ranges of about [`CHUNK_BYTES`].
    fn chunks(&self) -> Vec<Range<usize>> {
        let mut chunks = Vec::new();
        let mut start = 0;
        let mut bytes = 0;
        for (index, run) in self.runs.iter().enumerate() {
            bytes += run.length;
            if bytes >= CHUNK_BYTES || index + 1 == self.runs.len() {
                chunks.push(start..index + 1);
                start = index + 1;
                bytes = 0;
            }
        }
        chunks
    }

    fn compress(&self, chunk: Range<usize>) -> io::Result<Vec<Block>> {
        let mut blocks = BlockWriter::new(&self.format);
        let mut buffer = Vec::new();
        for run in &self.runs[chunk] {
            buffer.resize(run.length, 0);
            self.scratch.file.read_exact_at(&mut buffer, run.offset)?;
            let mut rest = buffer.as_slice();
            while !rest.is_empty() {
                let entry = take_entry(&mut rest, &run.partition);
                let entry = entry.ok_or(io::ErrorKind::UnexpectedEof)?;
                blocks.push_encoded(&entry).map_err(io::Error::other)?;
            }
        }
        blocks.into_blocks().map_err(io::Error::other)
    }
}

fn take_integer(rest: &mut &[u8]) -> Option<i64> {
    let bytes = rest.split_off(..size_of::<i64>())?;
    Some(i64::from_le_bytes(bytes.try_into().ok()?))
}

fn take_entry<'a>(rest: &mut &'a [u8], partition: &'a Partition) -> Option<EncodedEntry<'a>> {
    let record_count = take_integer(rest)?;
    let data_sequence_number = take_integer(rest)?;
    let length = usize::try_from(take_integer(rest)?).ok()?;
    Some(EncodedEntry {
        bytes: rest.split_off(..length)?,
        status: Status::Existing,
        record_count,
        data_sequence_number,
        partition,
    })
}
