//! Divides the memory of a sort among its stages.

use crate::data::resources::Resources;

/// With less memory for each thread, the runs would be so short that merging them takes longer.
const MIN_THREAD_BYTES: usize = 16 << 20;
/// Gathering rows at random from a larger chunk misses the processor's caches too often.
const MAX_CHUNK_BYTES: usize = 8 << 20;
const MAX_BATCH_BYTES: usize = 2 << 20;
/// A thread that sorts a chunk holds its rows twice, and their keys.
const CHUNK_COPIES: usize = 3;

/// Blocks are small enough to merge this many runs at once, unless they would be too small.
const PREFERRED_FAN_IN: usize = 256;
const MIN_FAN_IN: usize = 4;
const MIN_BLOCK_BYTES: usize = 64 << 10;
const MAX_BLOCK_BYTES: usize = 1 << 20;
/// Each array in a block costs time and memory, so a block with many columns must be larger.
const MIN_BLOCK_BYTES_PER_ARRAY: usize = 2 << 10;
/// A merge holds a run's next block while rows are still being copied from the previous one.
pub const BLOCKS_PER_RUN: usize = 2;

/// Five eighths of the memory hold runs. The rest holds the chunks that are being sorted, and later
/// the blocks and the batches of the merge. Each size is exceeded if a single row is larger.
#[derive(Clone, Copy)]
pub struct Budget {
    pub threads: usize,
    /// The total size of the runs that are not spilled.
    pub resident_bytes: usize,
    pub chunk_bytes: usize,
    /// The total size of the blocks that a merge has read from scratch space.
    pub merge_bytes: usize,
    /// The size of each batch that a merge returns.
    pub batch_bytes: usize,
    pub sample_bytes: usize,
}

impl Budget {
    pub fn new(resources: Resources) -> Self {
        let eighth = resources.memory_bytes / 8;
        let threads = resources
            .threads
            .min(resources.memory_bytes / MIN_THREAD_BYTES)
            .max(1);
        // Besides those that the threads work on, one chunk is being filled, one is queued, and one
        // is being spilled. Likewise, one batch is queued and one is being consumed.
        let chunks = threads * CHUNK_COPIES + 3;
        let batches = threads + 2;
        Self {
            threads,
            resident_bytes: 5 * eighth,
            chunk_bytes: (3 * eighth / chunks).min(MAX_CHUNK_BYTES),
            merge_bytes: 2 * eighth,
            batch_bytes: (eighth / batches).min(MAX_BATCH_BYTES),
            sample_bytes: 0,
        }
    }

    /// Divides the memory for runs among the unsorted rows, the sorted rows and the sample.
    pub fn for_z_order(self) -> Self {
        let fifth = self.resident_bytes / 5;
        Self {
            resident_bytes: 2 * fifth,
            sample_bytes: fifth,
            ..self
        }
    }

    /// Returns the size of the pieces in which a run is written to scratch space and read back.
    pub fn block_bytes(self, arrays: usize) -> usize {
        let total = self.merge_bytes / BLOCKS_PER_RUN;
        (total / PREFERRED_FAN_IN)
            .clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES)
            .max(arrays * MIN_BLOCK_BYTES_PER_ARRAY)
            .min(total / MIN_FAN_IN)
    }
}
