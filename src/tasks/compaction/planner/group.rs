//! A set of candidates that are rewritten together.

use super::rules::{FileFacts, Rules, total};

/// The largest group. A failure or a conflict wastes at most this much work.
pub(super) const MAX_GROUP_BYTES: u64 = 100 << 30;
/// The most memory that the list of a running group's files and their delete files may take.
const MAX_LIST_BYTES: usize = 32 << 20;
const LIST_BYTES_PER_FILE: usize = 512;
const LIST_BYTES_PER_DELETE: usize = size_of::<usize>();

/// Data files of one pool. `F` is the table format's description of a file.
#[derive(Clone, Debug)]
pub struct Group<F> {
    files: Vec<F>,
    /// The facts of each of `files`.
    facts: Vec<FileFacts>,
    /// Whether the group was cut from a larger one that was worth rewriting.
    pub is_part: bool,
}

impl<F> Default for Group<F> {
    fn default() -> Self {
        Self {
            files: Vec::new(),
            facts: Vec::new(),
            is_part: false,
        }
    }
}

impl<F> Group<F> {
    pub(super) fn empty_part() -> Self {
        Self {
            is_part: true,
            ..Self::default()
        }
    }

    pub fn push(&mut self, file: F, facts: FileFacts) {
        self.files.push(file);
        self.facts.push(facts);
    }

    pub fn files(&self) -> &[F] {
        &self.files
    }

    pub fn facts(&self) -> &[FileFacts] {
        &self.facts
    }

    pub fn bytes(&self) -> u64 {
        total(&self.facts, |file| file.size_bytes)
    }

    /// Returns the number of rows, including the deleted ones.
    pub fn rows(&self) -> u64 {
        total(&self.facts, |file| file.record_count)
    }

    /// Keeps the files for which `keep` returns true. It receives each file's position.
    pub fn retain(&mut self, mut keep: impl FnMut(usize, &F) -> bool) {
        let files = std::mem::take(&mut self.files);
        let facts = std::mem::take(&mut self.facts);
        for (position, (file, facts)) in files.into_iter().zip(facts).enumerate() {
            if keep(position, &file) {
                self.push(file, facts);
            }
        }
    }

    /// A part need not reach the thresholds, because the group from which it was cut did.
    pub fn is_worthwhile(&self, rules: &Rules) -> bool {
        if self.is_part {
            rules.makes_progress(&self.facts)
        } else {
            rules.is_worthwhile(&self.facts)
        }
    }

    /// Cuts the group into about `parts` runs of consecutive files with similar sizes, and into
    /// more if that is needed to stay within the limits of a group.
    pub(super) fn split(self, parts: u64) -> Vec<Self> {
        let parts = parts.max(self.bytes().div_ceil(MAX_GROUP_BYTES)).max(1);
        let share = self.bytes().div_ceil(parts).max(1);
        let mut finished = Vec::new();
        let mut current = Self::empty_part();
        let mut earlier_bytes = 0_u64;
        let mut current_bytes = 0_u64;
        let mut list_bytes = 0;
        for (file, facts) in self.files.into_iter().zip(self.facts) {
            let file_list_bytes = LIST_BYTES_PER_FILE + facts.delete_files * LIST_BYTES_PER_DELETE;
            let number = finished.len() as u64 + 1;
            let has_its_share = number < parts && earlier_bytes >= share.saturating_mul(number);
            let is_full = current_bytes.saturating_add(facts.size_bytes) > MAX_GROUP_BYTES
                || list_bytes + file_list_bytes > MAX_LIST_BYTES;
            if (has_its_share || is_full) && !current.files.is_empty() {
                finished.push(std::mem::replace(&mut current, Self::empty_part()));
                current_bytes = 0;
                list_bytes = 0;
            }
            earlier_bytes = earlier_bytes.saturating_add(facts.size_bytes);
            current_bytes = current_bytes.saturating_add(facts.size_bytes);
            list_bytes += file_list_bytes;
            current.push(file, facts);
        }
        current.is_part = self.is_part || !finished.is_empty();
        finished.push(current);
        finished
    }
}
