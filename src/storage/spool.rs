//! Lists that are kept in scratch space, so that their length does not affect memory use.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

use crate::common::{Error, ErrorKind};

/// Scratch data stays in memory up to this size, and then moves to a temporary file.
pub(super) const MEMORY_BYTES: usize = 4 << 20;
pub(super) const BUFFER_BYTES: usize = 256 << 10;

/// A list of any length that uses bounded memory. The items are stored as lines of JSON, which move
/// to an unnamed temporary file once they outgrow [`MEMORY_BYTES`].
///
/// All items must be pushed before the first read. After that, the list can be read repeatedly.
pub struct Spool<T> {
    file: BufWriter<SpooledTempFile>,
    item: PhantomData<fn() -> T>,
}

impl<T> Default for Spool<T> {
    fn default() -> Self {
        Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, SpooledTempFile::new(MEMORY_BYTES)),
            item: PhantomData,
        }
    }
}

/// Returns the error for a failure to write or read scratch space.
pub fn scratch_error(error: impl Into<io::Error>) -> Error {
    let directory = std::env::temp_dir();
    let message = format!("Cannot use scratch space in {}.", directory.display());
    let error: io::Error = error.into();
    Error::new(ErrorKind::WriteFailed, message)
        .with_source(error)
        .with_hint("Free some space there, or set TMPDIR to another directory.")
}

impl<T: Serialize> Spool<T> {
    pub fn push(&mut self, item: &T) -> Result<(), Error> {
        serde_json::to_writer(&mut self.file, item).map_err(scratch_error)?;
        self.file.write_all(b"\n").map_err(scratch_error)
    }

    /// Appends a line that need not be JSON. Such a list can only be read with [`Spool::bytes`].
    pub fn push_line(&mut self, line: &str) -> Result<(), Error> {
        writeln!(self.file, "{line}").map_err(scratch_error)
    }

    /// Returns a reader for the stored lines, starting at the first.
    pub fn bytes(&mut self) -> Result<impl BufRead + Send, Error> {
        self.file.rewind().map_err(scratch_error)?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, self.file.get_mut()))
    }
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    /// Returns the items in order, in batches of at most `size`.
    pub fn batches(
        &mut self,
        size: usize,
    ) -> Result<impl Iterator<Item = Result<Vec<T>, Error>> + Send, Error> {
        let mut lines = self.bytes()?.lines();
        Ok(std::iter::from_fn(move || {
            let batch: io::Result<Vec<T>> = lines
                .by_ref()
                .take(size)
                .map(|line| Ok(serde_json::from_str(&line?)?))
                .collect();
            match batch {
                Ok(batch) if batch.is_empty() => None,
                Ok(batch) => Some(Ok(batch)),
                Err(error) => Some(Err(scratch_error(error))),
            }
        }))
    }
}

/// A [`Spool`] that stores a tag with each item, so that a reader can skip items without decoding
/// them.
pub struct TaggedSpool<T>(Spool<T>);

impl<T> Default for TaggedSpool<T> {
    fn default() -> Self {
        Self(Spool::default())
    }
}

impl<T: Serialize + DeserializeOwned> TaggedSpool<T> {
    pub fn push(&mut self, tag: [u8; 8], item: &T) -> Result<(), Error> {
        self.0.file.write_all(&tag).map_err(scratch_error)?;
        self.0.push(item)
    }

    /// Calls `visit`, in order, for each item whose tag `is_wanted` accepts.
    ///
    /// `is_wanted` is called for `batch_size` tags at a time, with no other work in between. That
    /// lets the CPU overlap the cache misses of lookups in a large set.
    pub fn for_each_wanted(
        mut self,
        batch_size: usize,
        mut is_wanted: impl FnMut([u8; 8]) -> bool,
        mut visit: impl FnMut(T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut reader = self.0.bytes()?;
        let mut lines = Vec::new();
        // Each element is a tag, and the range of its item in `lines`.
        let mut batch = Vec::new();
        while has_more(&mut reader)? {
            lines.clear();
            while batch.len() < batch_size && has_more(&mut reader)? {
                let mut tag = [0; 8];
                let start = lines.len();
                reader.read_exact(&mut tag).map_err(scratch_error)?;
                reader
                    .read_until(b'\n', &mut lines)
                    .map_err(scratch_error)?;
                batch.push((tag, start..lines.len()));
            }
            batch.retain(|(tag, _)| is_wanted(*tag));
            for (_, range) in batch.drain(..) {
                visit(serde_json::from_slice(&lines[range]).map_err(scratch_error)?)?;
            }
        }
        Ok(())
    }
}

fn has_more(reader: &mut impl BufRead) -> Result<bool, Error> {
    Ok(!reader.fill_buf().map_err(scratch_error)?.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_spool_moves_to_disk_and_can_be_read_twice() {
        let items: Vec<String> = (0..5000)
            .map(|number| format!("{number:01000}\n"))
            .collect();
        let mut spool = Spool::<String>::default();
        for item in &items {
            spool.push(item).unwrap();
        }
        for _ in 0..2 {
            assert!(
                spool
                    .batches(64)
                    .unwrap()
                    .flat_map(Result::unwrap)
                    .eq(items.iter().cloned())
            );
        }
        assert!(spool.file.get_ref().is_rolled());
    }

    #[test]
    fn wanted_items_are_visited_in_order_even_if_a_tag_contains_a_newline() {
        let mut spool = TaggedSpool::<u64>::default();
        for item in 0..1000_u64 {
            spool.push(item.to_le_bytes(), &item).unwrap();
        }
        let mut found = Vec::new();
        let visit = |item| {
            found.push(item);
            Ok(())
        };
        spool
            .for_each_wanted(7, |tag| u64::from_le_bytes(tag) % 3 == 0, visit)
            .unwrap();
        assert!(found.into_iter().eq((0..1000).step_by(3)));
    }
}
