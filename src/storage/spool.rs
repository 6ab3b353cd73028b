//! Lists that move to scratch space when they outgrow memory.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

use crate::common::{Error, ErrorKind};

pub(super) const MEMORY_BYTES: usize = 4 << 20;
pub(super) const BUFFER_BYTES: usize = 256 << 10;

/// A list of any length in bounded memory: JSON lines that move to an unnamed temporary file as they grow.
/// Push everything first, and then read as often as needed.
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

pub fn scratch_failure(error: impl Into<io::Error>) -> Error {
    let (directory, error) = (std::env::temp_dir(), error.into());
    Error::new(
        ErrorKind::WriteFailed,
        format!(
            "Cannot use scratch space in {}: {error}. Free some, or set TMPDIR.",
            directory.display()
        ),
    )
}

impl<T: Serialize> Spool<T> {
    pub fn push(&mut self, item: &T) -> Result<(), Error> {
        serde_json::to_writer(&mut self.file, item).map_err(scratch_failure)?;
        self.file.write_all(b"\n").map_err(scratch_failure)
    }

    /// For a list that is only ever read as [`Spool::bytes`].
    pub fn push_line(&mut self, line: &str) -> Result<(), Error> {
        writeln!(self.file, "{line}").map_err(scratch_failure)
    }

    pub fn bytes(&mut self) -> Result<impl BufRead + Send, Error> {
        self.file.rewind().map_err(scratch_failure)?;
        Ok(BufReader::with_capacity(BUFFER_BYTES, self.file.get_mut()))
    }
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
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
            batch
                .map(|batch| (!batch.is_empty()).then_some(batch))
                .map_err(scratch_failure)
                .transpose()
        }))
    }
}

/// A [`Spool`] whose items each have a tag, by which most can be passed over without being decoded.
pub struct TaggedSpool<T>(Spool<T>);

impl<T> Default for TaggedSpool<T> {
    fn default() -> Self {
        Self(Spool::default())
    }
}

impl<T: Serialize + DeserializeOwned> TaggedSpool<T> {
    pub fn push(&mut self, tag: [u8; 8], item: &T) -> Result<(), Error> {
        self.0.file.write_all(&tag).map_err(scratch_failure)?;
        self.0.push(item)
    }

    /// Visits, in order, the items whose tags `wants`. That is asked about `in_a_row` tags with no work between them.
    pub fn each_wanted(
        mut self,
        in_a_row: usize,
        mut wants: impl FnMut([u8; 8]) -> bool,
        mut visit: impl FnMut(T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut bytes, mut lines, mut tagged) = (self.0.bytes()?, Vec::new(), Vec::new());
        while !bytes.fill_buf().map_err(scratch_failure)?.is_empty() {
            lines.clear();
            while tagged.len() < in_a_row && !bytes.fill_buf().map_err(scratch_failure)?.is_empty()
            {
                let (mut tag, start) = ([0; 8], lines.len());
                bytes
                    .read_exact(&mut tag)
                    .and_then(|()| bytes.read_until(b'\n', &mut lines))
                    .map_err(scratch_failure)?;
                tagged.push((tag, start..lines.len()));
            }
            tagged.retain(|(tag, _)| wants(*tag));
            for (_, line) in tagged.drain(..) {
                visit(serde_json::from_slice(&lines[line]).map_err(scratch_failure)?)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moves_to_disk_as_it_grows_and_reads_back_twice() {
        let items: Vec<String> = (0..5000)
            .map(|number| format!("{number:01000}\n"))
            .collect();
        let mut spool = Spool::<String>::default();
        items.iter().for_each(|item| spool.push(item).unwrap());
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
    fn the_wanted_items_come_back_in_order_whatever_their_tags_hold() {
        let mut spool = TaggedSpool::<u64>::default();
        (0..1000_u64).for_each(|item| spool.push(item.to_le_bytes(), &item).unwrap());
        let mut found = Vec::new();
        let visit = |item| {
            found.push(item);
            Ok(())
        };
        spool
            .each_wanted(7, |tag| u64::from_le_bytes(tag) % 3 == 0, visit)
            .unwrap();
        assert!(found.into_iter().eq((0..1000).step_by(3)));
    }
}
