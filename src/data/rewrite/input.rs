//! Reads the live rows of a group, and accounts for every row of its files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow_array::{BooleanArray, RecordBatch};
use arrow_select::filter::filter_record_batch;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::checksum::checksum;
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::data::deletes::{Deletes, SourceFile};
use crate::data::read::{InputFile, ReadOptions};
use crate::data::resources::Resources;
use crate::data::scan::{FileRows, Results, RowGroup, scan};
use crate::data::write::{CopyableRowGroup, WriteOptions, WrittenFile};

/// Live rows on their way to the writer.
pub enum Piece {
    Rows(RecordBatch),
    Copy(Box<CopyableRowGroup>),
}

impl Piece {
    /// Returns the rows for a stage that needs them decoded.
    pub fn into_batch(self) -> Result<RecordBatch, Error> {
        match self {
            Self::Rows(batch) => Ok(batch),
            Self::Copy(_) => Err(Error::new(
                ErrorKind::WorkerFailed,
                "A row group was not decoded although its values are needed.",
            )),
        }
    }
}

/// A piece with an account of the input rows from which it was made.
struct CountedPiece {
    piece: Piece,
    file_index: usize,
    read_rows: u64,
    deleted_rows: u64,
    /// The checksum of the live rows, if the content is verified.
    checksum: Option<u64>,
}

pub struct Input {
    pub files: Vec<SourceFile>,
    pub deletes: Deletes,
    pub write: Arc<WriteOptions>,
    pub target_file_bytes: u64,
    /// Whether the row groups of files without deletes may be copied without being decoded.
    pub may_copy: bool,
    pub computes_checksum: bool,
}

impl Input {
    /// Streams the live rows in the order of the files, and adds each piece to `tally` when it is
    /// consumed. No piece is an empty batch.
    pub fn read(
        self,
        options: Arc<ReadOptions>,
        tally: Arc<Tally>,
        resources: Resources,
    ) -> Results<Piece> {
        let inputs = self.files.iter().map(|file| file.file.clone()).collect();
        let input = Arc::new(self);
        let counted = scan(inputs, options, resources, move |row_group| {
            input.clone().start(row_group)
        });
        let pieces = counted.try_filter_map(move |counted| {
            tally.add(&counted);
            future::ok(match counted.piece {
                Piece::Rows(batch) if batch.num_rows() == 0 => None,
                piece => Some(piece),
            })
        });
        pieces.boxed()
    }

    fn start(self: Arc<Self>, row_group: RowGroup) -> Results<CountedPiece> {
        let has_deletes = !self.files[row_group.file_index].deletes.is_empty();
        if has_deletes || self.computes_checksum {
            return row_group.process(Arc::new(move |rows| self.keep_live(rows)));
        }
        if let Some(copy) = self.try_copy(&row_group) {
            return stream::iter([Ok(copy)]).boxed();
        }
        let pieces = row_group.read().map_ok(|rows| CountedPiece {
            file_index: rows.file_index,
            read_rows: rows.batch.num_rows() as u64,
            deleted_rows: 0,
            checksum: None,
            piece: Piece::Rows(rows.batch),
        });
        pieces.boxed()
    }

    fn try_copy(&self, row_group: &RowGroup) -> Option<CountedPiece> {
        if !self.may_copy {
            return None;
        }
        let copy = CopyableRowGroup::new(
            &row_group.file,
            row_group.index,
            &self.files[row_group.file_index].nan_counts,
            &self.write,
            self.target_file_bytes,
        )?;
        let rows = row_group
            .file
            .metadata
            .row_group(row_group.index)
            .num_rows();
        Some(CountedPiece {
            piece: Piece::Copy(Box::new(copy)),
            file_index: row_group.file_index,
            read_rows: u64::try_from(rows).ok()?,
            deleted_rows: 0,
            checksum: None,
        })
    }

    fn keep_live(&self, rows: FileRows) -> Result<CountedPiece, Error> {
        let read_rows = rows.batch.num_rows();
        let deleted = self.deletes.find(&rows)?;
        let deleted_rows = deleted.count_set_bits();
        let mut live = rows.batch;
        if deleted_rows > 0 {
            let is_live = BooleanArray::new(!&deleted, None);
            live = filter_record_batch(&live, &is_live).map_err(|error| {
                Error::new(ErrorKind::WorkerFailed, "Cannot drop the deleted rows.")
                    .with_source(error)
            })?;
        }
        let checksum = if self.computes_checksum {
            Some(checksum(&live)?)
        } else {
            None
        };
        Ok(CountedPiece {
            piece: Piece::Rows(live),
            file_index: rows.file_index,
            read_rows: read_rows as u64,
            deleted_rows: deleted_rows as u64,
            checksum,
        })
    }
}

/// The totals of the input that has been consumed.
pub struct Tally {
    /// Each file, with the number of rows that it has yielded.
    files: Vec<(Arc<InputFile>, AtomicU64)>,
    deleted_rows: AtomicU64,
    checksum: AtomicU64,
    progress: Arc<Progress>,
}

impl Tally {
    pub fn new(files: &[SourceFile], progress: Arc<Progress>) -> Self {
        let files = files
            .iter()
            .map(|source| (source.file.clone(), AtomicU64::new(0)));
        Self {
            files: files.collect(),
            deleted_rows: AtomicU64::new(0),
            checksum: AtomicU64::new(0),
            progress,
        }
    }

    fn add(&self, counted: &CountedPiece) {
        let (_, read_rows) = &self.files[counted.file_index];
        read_rows.fetch_add(counted.read_rows, Ordering::Relaxed);
        self.deleted_rows
            .fetch_add(counted.deleted_rows, Ordering::Relaxed);
        if let Some(checksum) = counted.checksum {
            // This addition wraps around.
            self.checksum.fetch_add(checksum, Ordering::Relaxed);
        }
        self.progress.finished_rows.add(counted.read_rows as usize);
    }

    pub fn checksum(&self) -> u64 {
        self.checksum.load(Ordering::Relaxed)
    }

    /// Returns the number of deleted rows. Fails unless each input has yielded the rows that the
    /// table records for it, and each of those is either deleted or counted in a new file.
    ///
    /// The commit removes the inputs whole, so this is the last defence against a stage that ends
    /// early, or that drops or repeats a batch.
    pub fn check_counts(&self, written: &[WrittenFile]) -> Result<u64, Error> {
        let mut total_rows: u64 = 0;
        for (file, read_rows) in &self.files {
            let read_rows = read_rows.load(Ordering::Relaxed);
            if read_rows != file.record_count {
                let message = format!(
                    "{} yielded {read_rows} rows, but the table records {}.",
                    file.location, file.record_count
                );
                return Err(Error::new(ErrorKind::VerificationFailed, message)
                    .with_hint("Restore the file from a replica or a backup.")
                    .with_file(&file.location));
            }
            total_rows += read_rows;
        }
        let deleted_rows = self.deleted_rows.load(Ordering::Relaxed);
        let written_rows: u64 = written.iter().map(|file| file.record_count).sum();
        if written_rows + deleted_rows != total_rows {
            let message = format!(
                "The new files have {written_rows} rows, but {total_rows} rows were read and \
                 {deleted_rows} of them are deleted."
            );
            return Err(Error::new(ErrorKind::VerificationFailed, message)
                .with_hint("Report this as a bug in Lakewarden."));
        }
        Ok(deleted_rows)
    }
}
