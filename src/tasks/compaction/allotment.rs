//! Divides the memory and the threads of the process among the groups that run at once.

use super::planner::{FileFacts, total};
use crate::data::resources::Resources;
use crate::data::sort::RowOrder;

/// Tiny groups spend their time waiting for the store, so many of them run at once.
const MIN_CONCURRENT_GROUPS: usize = 32;
const CONCURRENT_GROUPS_PER_THREAD: usize = 2;
/// The memory that any group needs for its buffers and compression contexts.
const BASE_BYTES: u64 = 6 << 20;
/// The decoders and the encoder of each column have buffers of their own, however few the rows are.
const BYTES_PER_FIELD: u64 = 64 << 10;
/// A bin-pack holds downloaded files and the encoded row group.
const BIN_PACK_BYTES_PER_BYTE: u64 = 2;
/// A bin-pack streams its rows, so it cannot use more than a few row groups of memory.
const MAX_BIN_PACK_BYTES: u64 = 512 << 20;
/// A sort holds the decoded rows, and a key for each.
const SORT_BYTES_PER_BYTE: u64 = 5;
const SORT_BYTES_PER_ROW: u64 = 32;
const DELETE_BYTES_PER_BYTE: u64 = 8;

/// Keeps account of the resources that running groups hold.
pub struct Allotment {
    all: Resources,
    is_sorting: bool,
    field_count: usize,
    /// The least memory that a group receives. It limits how many groups run at once.
    smallest_share: usize,
    free_bytes: usize,
}

impl Allotment {
    pub fn new(all: Resources, order: &RowOrder, field_count: usize, groups: usize) -> Self {
        let most_groups = MIN_CONCURRENT_GROUPS.max(all.threads * CONCURRENT_GROUPS_PER_THREAD);
        Self {
            all,
            is_sorting: *order != RowOrder::Unsorted,
            field_count,
            smallest_share: all.memory_bytes / groups.clamp(1, most_groups),
            free_bytes: all.memory_bytes,
        }
    }

    /// Estimates the memory with which a group would run at full speed and not spill.
    fn wanted_bytes(&self, files: &[FileFacts]) -> u64 {
        let bytes = total(files, |file| file.size_bytes);
        let for_rows = if self.is_sorting {
            let keys = total(files, FileFacts::live_rows).saturating_mul(SORT_BYTES_PER_ROW);
            bytes
                .saturating_mul(SORT_BYTES_PER_BYTE)
                .saturating_add(keys)
        } else {
            let buffers = bytes.saturating_mul(BIN_PACK_BYTES_PER_BYTE);
            buffers.min(MAX_BIN_PACK_BYTES)
        };
        // The files of a group mostly share their large delete files, so these count only once.
        let delete_bytes = files.iter().map(|file| file.delete_bytes).max();
        let for_deletes = delete_bytes
            .unwrap_or_default()
            .saturating_mul(DELETE_BYTES_PER_BYTE);
        (BASE_BYTES + BYTES_PER_FIELD * self.field_count as u64)
            .saturating_add(for_rows)
            .saturating_add(for_deletes)
    }

    /// Reserves the resources for a group. Returns `None` if it has to wait for other groups, which
    /// is never the case while none is running.
    pub fn take(&mut self, files: &[FileFacts]) -> Option<Resources> {
        let wanted = usize::try_from(self.wanted_bytes(files)).unwrap_or(usize::MAX);
        // Equal groups then use up all of the memory.
        let at_once = (self.all.memory_bytes / wanted.max(self.smallest_share)).max(1);
        let memory_bytes = self.all.memory_bytes / at_once;
        self.free_bytes = self.free_bytes.checked_sub(memory_bytes)?;
        // A group gets twice its share of the threads, because others are often waiting for the
        // store. It keeps two, so that the last groups of a pass are not slow.
        let threads = (2 * self.all.threads).div_ceil(at_once).max(2);
        Some(Resources {
            threads: threads.min(self.all.threads),
            memory_bytes,
        })
    }

    pub fn give_back(&mut self, resources: Resources) {
        self.free_bytes += resources.memory_bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn concurrent_groups(group_bytes: u64, order: &RowOrder, groups: usize) -> usize {
        let all = Resources {
            threads: 2,
            memory_bytes: 256 << 20,
        };
        let group = [FileFacts {
            size_bytes: group_bytes,
            record_count: group_bytes / 30,
            ..FileFacts::default()
        }];
        let mut allotment = Allotment::new(all, order, 10, groups);
        let taken: Vec<Resources> = std::iter::from_fn(|| allotment.take(&group)).collect();
        let used: usize = taken.iter().map(|share| share.memory_bytes).sum();
        assert!(used <= all.memory_bytes);
        allotment.give_back(taken[0]);
        assert!(allotment.take(&group).is_some());
        taken.len()
    }

    #[test]
    fn small_groups_share_the_memory_and_a_large_one_has_all_of_it() {
        let sorted = RowOrder::Sorted(Vec::new());
        assert_eq!(concurrent_groups(10_000, &RowOrder::Unsorted, 5_000), 32);
        assert_eq!(concurrent_groups(10_000, &RowOrder::Unsorted, 1), 1);
        assert_eq!(concurrent_groups(30 << 20, &RowOrder::Unsorted, 10), 3);
        assert_eq!(concurrent_groups(30 << 20, &sorted, 10), 1);
        assert_eq!(concurrent_groups(u64::MAX, &sorted, 10), 1);
    }

    #[test]
    fn few_groups_of_a_wide_table_run_at_once_however_small_they_are() {
        let all = Resources {
            threads: 2,
            memory_bytes: 256 << 20,
        };
        let mut allotment = Allotment::new(all, &RowOrder::Unsorted, 1_000, 5_000);
        let group = [FileFacts::default()];
        assert_eq!(std::iter::from_fn(|| allotment.take(&group)).count(), 3);
    }
}
