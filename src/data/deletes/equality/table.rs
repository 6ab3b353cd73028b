//! A hash table from the keys of equality deletes to the data files from which they delete.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use roaring::RoaringBitmap;

use crate::common::Error;

/// The most that a key costs besides its own bytes, when the table has just grown.
pub const ENTRY_BYTES: usize = 32;
/// What a [`Union`] costs besides its indexes.
const UNION_BYTES: usize = 160;
const MIN_TABLE_BYTES: usize = 4 << 10;
/// This keeps the offsets of the keys within 32 bits.
const MAX_TABLE_BYTES: usize = 1 << 31;

/// For each delete file of a key set, the indexes of the data files from which it deletes.
pub type Targets = Arc<Vec<RoaringBitmap>>;

/// Stores each key once, with the set of data files from which that key is deleted.
///
/// Within one partition, a newer delete file applies to every data file to which an older one does,
/// so that set is the one of the key's newest delete file. A sequence number alone would not do,
/// because a group can hold files of several partitions, each with delete files of its own.
pub struct KeyTable {
    entries: HashTable<Entry>,
    /// The bytes of all keys, one after another.
    keys: Vec<u8>,
    sets: FileSets,
    max_bytes: usize,
}

struct Entry {
    key_start: u32,
    key_length: u32,
    /// The id of a set in [`FileSets`].
    set: u32,
}

impl Entry {
    fn key_range(&self) -> Range<usize> {
        let start = self.key_start as usize;
        start..start + self.key_length as usize
    }
}

#[must_use]
#[derive(PartialEq)]
pub enum Insertion {
    Done,
    /// The table is unchanged, because it would have outgrown its memory.
    Full,
}

fn hash(key: &[u8]) -> u64 {
    FixedState::default().hash_one(key)
}

impl KeyTable {
    pub fn new(targets: Targets, expected_keys: u64, max_bytes: usize) -> Self {
        let max_bytes = max_bytes.clamp(MIN_TABLE_BYTES, MAX_TABLE_BYTES);
        // A third of the memory is left for the bytes of the keys.
        let affordable_keys = max_bytes / 3 * 2 / ENTRY_BYTES;
        Self {
            entries: HashTable::with_capacity(expected_keys.min(affordable_keys as u64) as usize),
            keys: Vec::new(),
            sets: FileSets::new(targets),
            max_bytes,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.entries.allocation_size() + self.keys.capacity() + self.sets.union_bytes
    }

    pub fn mean_key_bytes(&self) -> usize {
        self.keys.len() / self.entries.len().max(1)
    }

    /// Records that the delete file with the index `delete` holds `key`. An empty table accepts any
    /// key, however long.
    pub fn insert(&mut self, key: &[u8], delete: u32) -> Insertion {
        let key_hash = hash(key);
        let free_bytes = self.max_bytes.saturating_sub(self.memory_bytes());
        let is_key = |entry: &Entry| self.keys[entry.key_range()] == *key;
        if let Some(entry) = self.entries.find_mut(key_hash, is_key) {
            let Some(set) = self.sets.add(entry.set, delete, free_bytes) else {
                return Insertion::Full;
            };
            entry.set = set;
            return Insertion::Done;
        }

        let mut entry_growth = 0;
        if self.entries.len() == self.entries.capacity() {
            entry_growth = 2 * self.entries.allocation_size();
        }
        let key_growth = (self.keys.len() + key.len()).saturating_sub(self.keys.capacity());
        if entry_growth + key_growth > free_bytes && !self.entries.is_empty() {
            return Insertion::Full;
        }
        if key_growth > 0 {
            let spare_bytes = free_bytes.saturating_sub(entry_growth + key_growth);
            let for_later_keys = self.keys.len().min(spare_bytes / 2);
            self.keys.reserve_exact(key.len() + for_later_keys);
        }
        let entry = Entry {
            key_start: self.keys.len() as u32,
            key_length: key.len() as u32,
            set: delete,
        };
        self.keys.extend_from_slice(key);
        let rehash = |entry: &Entry| hash(&self.keys[entry.key_range()]);
        self.entries.insert_unique(key_hash, entry, rehash);
        Insertion::Done
    }

    /// Returns the indexes of the data files from which rows with this key are deleted.
    pub fn targets_of(&self, key: &[u8]) -> Option<&RoaringBitmap> {
        let is_key = |entry: &Entry| self.keys[entry.key_range()] == *key;
        let entry = self.entries.find(hash(key), is_key)?;
        Some(self.sets.files(entry.set))
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.keys = Vec::new();
        self.sets = FileSets::new(self.sets.of_deletes.clone());
    }

    /// Calls `visit` with keys and delete files whose insertion would give an equivalent table.
    pub fn visit(
        &self,
        mut visit: impl FnMut(&[u8], u32) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for entry in &self.entries {
            let key = &self.keys[entry.key_range()];
            let mut set = entry.set;
            while let Some(union) = self.sets.union(set) {
                visit(key, union.delete)?;
                set = union.earlier_set;
            }
            visit(key, set)?;
        }
        Ok(())
    }
}

/// Sets of data files, by id. The first ids are the indexes of the delete files, and stand for
/// their targets. Further ids stand for unions, which arise only if a key is in two delete files
/// and neither of those covers the other's targets.
struct FileSets {
    of_deletes: Targets,
    unions: Vec<Union>,
    union_bytes: usize,
    /// The results of [`FileSets::add`] for `cached_delete`. The keys of one delete file arrive
    /// together, so each pair of sets is compared about once.
    cache: HashMap<u32, u32, FixedState>,
    cached_delete: Option<u32>,
}

struct Union {
    files: RoaringBitmap,
    earlier_set: u32,
    delete: u32,
}

impl FileSets {
    fn new(of_deletes: Targets) -> Self {
        Self {
            of_deletes,
            unions: Vec::new(),
            union_bytes: 0,
            cache: HashMap::default(),
            cached_delete: None,
        }
    }

    fn union(&self, set: u32) -> Option<&Union> {
        self.unions
            .get((set as usize).checked_sub(self.of_deletes.len())?)
    }

    fn files(&self, set: u32) -> &RoaringBitmap {
        match self.union(set) {
            Some(union) => &union.files,
            None => &self.of_deletes[set as usize],
        }
    }

    /// Returns the union of a set and the targets of a delete file, or `None` if storing it would
    /// take more than `free_bytes`.
    fn add(&mut self, set: u32, delete: u32, free_bytes: usize) -> Option<u32> {
        if self.cached_delete != Some(delete) {
            self.cache.clear();
            self.cached_delete = Some(delete);
        }
        if let Some(result) = self.cache.get(&set) {
            return Some(*result);
        }
        let earlier = self.files(set);
        let added = self.files(delete);
        let result = if added.is_subset(earlier) {
            set
        } else if earlier.is_subset(added) {
            delete
        } else {
            let files = earlier | added;
            let bytes = UNION_BYTES + files.serialized_size();
            if bytes > free_bytes {
                return None;
            }
            self.union_bytes += bytes;
            self.unions.push(Union {
                files,
                earlier_set: set,
                delete,
            });
            (self.of_deletes.len() + self.unions.len() - 1) as u32
        };
        self.cache.insert(set, result);
        Some(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_every_commit_deletes_again_takes_no_more_memory() {
        let targets = (1..=500).map(|commit| (0..commit).collect()).collect();
        let mut table = KeyTable::new(Arc::new(targets), 1, 0);
        assert!(table.insert(b"key", 0) == Insertion::Done);
        let memory_bytes = table.memory_bytes();
        for delete in (1..500).chain([7]) {
            assert!(table.insert(b"key", delete) == Insertion::Done);
        }
        assert_eq!(table.memory_bytes(), memory_bytes);
        assert_eq!(table.targets_of(b"key").unwrap().len(), 500);
        assert_eq!(table.targets_of(b"other"), None);
    }

    #[test]
    fn a_table_is_full_before_it_outgrows_its_memory() {
        let targets: Targets = Arc::new(vec![[0].into(), [1].into()]);
        for max_bytes in [5_000, 20_000, 70_000] {
            let mut table = KeyTable::new(targets.clone(), 0, max_bytes);
            let mut key: u64 = 0;
            while table.insert(&key.to_le_bytes(), 0) == Insertion::Done
                && table.insert(&key.to_le_bytes(), 1) == Insertion::Done
            {
                assert!(table.memory_bytes() <= max_bytes);
                key += 1;
            }
            assert!(key as usize > max_bytes / 100, "{key} keys in {max_bytes}");
        }
    }
}
