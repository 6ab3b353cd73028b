//! The rows that wait to be encoded.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};

use super::arrays::Values;
use super::layout::Layout;

/// All sizes are upper bounds for the rows in the PLAIN encoding, without compression.
pub struct RowQueue {
    layout: Arc<Layout>,
    entries: VecDeque<Entry>,
    pub rows: usize,
    pub plain_bytes: usize,
    dictionary_bytes: usize,
}

struct Entry {
    batch: RecordBatch,
    plain_bytes: usize,
    /// A dictionary stays in memory as a whole, however few of its values the batch uses.
    dictionary_bytes: usize,
}

impl RowQueue {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            entries: VecDeque::new(),
            rows: 0,
            plain_bytes: 0,
            dictionary_bytes: 0,
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.plain_bytes.max(self.dictionary_bytes)
    }

    pub fn push(&mut self, batch: RecordBatch) {
        if batch.num_rows() == 0 {
            return;
        }
        let dictionaries = (batch.columns().iter()).filter_map(|c| c.as_any_dictionary_opt());
        let entry = Entry {
            plain_bytes: plain_bytes(&batch, &self.layout),
            dictionary_bytes: dictionaries
                .map(|dictionary| dictionary.values().get_buffer_memory_size())
                .sum(),
            batch,
        };
        self.rows += entry.batch.num_rows();
        self.plain_bytes += entry.plain_bytes;
        self.dictionary_bytes += entry.dictionary_bytes;
        self.entries.push_back(entry);
    }

    /// Returns how many of the first rows fit in `bytes`.
    pub fn rows_within(&self, mut bytes: usize) -> usize {
        let mut rows = 0;
        for entry in &self.entries {
            if entry.plain_bytes > bytes {
                let mut fitting = 0;
                let mut too_many = entry.batch.num_rows();
                while fitting + 1 < too_many {
                    let middle = fitting.midpoint(too_many);
                    if plain_bytes(&entry.batch.slice(0, middle), &self.layout) <= bytes {
                        fitting = middle;
                    } else {
                        too_many = middle;
                    }
                }
                return rows + fitting;
            }
            bytes -= entry.plain_bytes;
            rows += entry.batch.num_rows();
        }
        rows
    }

    /// Returns the first rows, and keeps them in the queue.
    pub fn peek(&self, mut rows: usize) -> Vec<RecordBatch> {
        let mut batches = Vec::new();
        for entry in &self.entries {
            if rows == 0 {
                break;
            }
            let taken = rows.min(entry.batch.num_rows());
            batches.push(entry.batch.slice(0, taken));
            rows -= taken;
        }
        batches
    }

    /// Removes the first rows, and returns their size.
    pub fn discard(&mut self, mut rows: usize) -> usize {
        let bytes_before = self.plain_bytes;
        while rows > 0
            && let Some(entry) = self.entries.front_mut()
        {
            let available = entry.batch.num_rows();
            if rows < available {
                let bytes = plain_bytes(&entry.batch.slice(0, rows), &self.layout);
                entry.batch = entry.batch.slice(rows, available - rows);
                entry.plain_bytes -= bytes;
                self.plain_bytes -= bytes;
                self.rows -= rows;
                break;
            }
            self.plain_bytes -= entry.plain_bytes;
            self.dictionary_bytes -= entry.dictionary_bytes;
            self.rows -= available;
            rows -= available;
            self.entries.pop_front();
        }
        bytes_before - self.plain_bytes
    }
}

fn plain_bytes(batch: &RecordBatch, layout: &Layout) -> usize {
    (layout.leaves.iter())
        .map(|leaf| Values::at(batch, &leaf.path).plain_bytes())
        .sum()
}
