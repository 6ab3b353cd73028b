//! A bit for each row of a group of data files, in memory or in scratch space.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use arrow_buffer::{BooleanBuffer, Buffer};

use super::{SourceFile, damaged};
use crate::common::{Error, ErrorKind};
use crate::data::scan::FileRows;
use crate::storage::spool::scratch_error;

/// No real file has this many rows. The limit keeps a corrupt count from sizing the bitmap.
const MAX_FILE_ROWS: u64 = 1 << 40;
/// The rows whose bits are updated in scratch space with one read and one write.
const PAGE_ROWS: u64 = 8 * (32 << 10);
/// How many rows a [`Marker`] collects before it takes the lock.
const PENDING_ROWS: usize = 8192;

/// Records which rows are deleted. The rows of all files are numbered consecutively.
///
/// The bitmap is not compressed. Its size is therefore known in advance and independent of the
/// deletes, and the bits of a batch are its filter without any conversion.
pub struct RowBitmap {
    /// The number of each file's first row, followed by the total number of rows.
    starts: Vec<u64>,
    size_bytes: u64,
    fits_in_memory: bool,
    /// It is `None` until a bit is set.
    storage: Mutex<Option<Storage>>,
}

enum Storage {
    Memory(Vec<u8>),
    Scratch(File),
}

impl RowBitmap {
    pub fn new(files: &[SourceFile], max_memory_bytes: usize) -> Result<Self, Error> {
        let mut starts = vec![0];
        let mut total_rows: u64 = 0;
        for SourceFile { file, .. } in files {
            if file.record_count > MAX_FILE_ROWS {
                let problem = format!("the table records {} rows for it", file.record_count);
                return Err(damaged(&file.location, problem));
            }
            total_rows = total_rows.saturating_add(file.record_count);
            starts.push(total_rows);
        }
        let size_bytes = total_rows.div_ceil(8);
        Ok(Self {
            starts,
            size_bytes,
            fits_in_memory: size_bytes <= max_memory_bytes as u64,
            storage: Mutex::new(None),
        })
    }

    /// Returns the most memory that the bits can take.
    pub fn memory_bytes(&self) -> usize {
        if self.fits_in_memory {
            self.size_bytes as usize
        } else {
            0
        }
    }

    /// Returns the number of a file's row, or `None` if the file has no row at that position.
    pub fn row_number(&self, file_index: usize, position: u64) -> Option<u64> {
        let number = self.starts[file_index].checked_add(position)?;
        (number < self.starts[file_index + 1]).then_some(number)
    }

    /// Returns the number of the first of `rows`. Fails unless all of them are within their file.
    pub fn first_row_number(&self, rows: &FileRows) -> Result<u64, Error> {
        let first = self.starts[rows.file_index].saturating_add(rows.first_position);
        if first.saturating_add(rows.batch.num_rows() as u64) > self.starts[rows.file_index + 1] {
            return Err(Error::new(
                ErrorKind::VerificationFailed,
                "A data file has more rows than the table records for it.",
            ));
        }
        Ok(first)
    }

    /// Returns the index of the file that holds the row with this number.
    pub fn file_of(&self, row_number: u64) -> usize {
        self.starts.partition_point(|start| *start <= row_number) - 1
    }

    pub fn marker(&self) -> Marker<'_> {
        Marker {
            bitmap: self,
            pending: Vec::new(),
        }
    }

    pub fn get(&self, rows: &FileRows) -> Result<BooleanBuffer, Error> {
        let first = self.first_row_number(rows)?;
        let count = rows.batch.num_rows();
        let start = first / 8;
        let end = (first + count as u64).div_ceil(8);
        let bytes = match &*self.lock() {
            None => return Ok(BooleanBuffer::new_unset(count)),
            Some(Storage::Memory(bits)) => bits[start as usize..end as usize].to_vec(),
            Some(Storage::Scratch(file)) => read_bytes(file, start, end)?,
        };
        let offset = (first % 8) as usize;
        Ok(BooleanBuffer::new(Buffer::from_vec(bytes), offset, count))
    }

    fn set(&self, row_numbers: &mut [u64]) -> Result<(), Error> {
        if row_numbers.is_empty() {
            return Ok(());
        }
        let mut guard = self.lock();
        let storage = match &mut *guard {
            Some(storage) => storage,
            unallocated => unallocated.insert(self.allocate()?),
        };
        match storage {
            Storage::Memory(bits) => set_bits(bits, 0, row_numbers),
            Storage::Scratch(file) => {
                row_numbers.sort_unstable();
                for page in row_numbers.chunk_by(|a, b| a / PAGE_ROWS == b / PAGE_ROWS) {
                    let start = page[0] / 8;
                    let mut bytes = read_bytes(file, start, page[page.len() - 1] / 8 + 1)?;
                    set_bits(&mut bytes, start, page);
                    file.write_all_at(&bytes, start).map_err(scratch_error)?;
                }
            }
        }
        Ok(())
    }

    fn allocate(&self) -> Result<Storage, Error> {
        if self.fits_in_memory {
            return Ok(Storage::Memory(vec![0; self.size_bytes as usize]));
        }
        tracing::debug!(
            bytes = self.size_bytes,
            "The positions of the deleted rows are kept in scratch space."
        );
        let file = tempfile::tempfile().map_err(scratch_error)?;
        file.set_len(self.size_bytes).map_err(scratch_error)?;
        Ok(Storage::Scratch(file))
    }

    fn lock(&self) -> MutexGuard<'_, Option<Storage>> {
        self.storage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Marks rows as deleted, in any order. The last marks take effect only in [`Marker::finish`].
pub struct Marker<'a> {
    bitmap: &'a RowBitmap,
    pending: Vec<u64>,
}

impl Marker<'_> {
    pub fn mark(&mut self, row_number: u64) -> Result<(), Error> {
        self.pending.push(row_number);
        if self.pending.len() >= PENDING_ROWS {
            self.bitmap.set(&mut self.pending)?;
            self.pending.clear();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.bitmap.set(&mut self.pending)
    }
}

/// Sets bits in `bytes`, which are the part of the bitmap that starts at the byte `start`.
fn set_bits(bytes: &mut [u8], start: u64, row_numbers: &[u64]) {
    for number in row_numbers {
        bytes[(number / 8 - start) as usize] |= 1 << (number % 8);
    }
}

fn read_bytes(file: &File, start: u64, end: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = vec![0; (end - start) as usize];
    file.read_exact_at(&mut bytes, start)
        .map_err(scratch_error)?;
    Ok(bytes)
}
