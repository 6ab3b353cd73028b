//! Texts in scratch space that can be read back in any order.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::spool::{BUFFER_BYTES, MEMORY_BYTES, scratch_failure};
use crate::common::Error;

/// Texts in scratch space, as in a spool, but read back in any order. Put everything first.
pub struct Shelf {
    file: BufWriter<SpooledTempFile>,
    end: u64,
}

#[derive(Clone, Copy)]
pub struct Place {
    start: u64,
    length: usize,
}

impl Default for Shelf {
    fn default() -> Self {
        Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, SpooledTempFile::new(MEMORY_BYTES)),
            end: 0,
        }
    }
}

impl Shelf {
    pub fn put(&mut self, text: &str) -> Result<Place, Error> {
        self.file
            .write_all(text.as_bytes())
            .map_err(scratch_failure)?;
        let place = Place {
            start: self.end,
            length: text.len(),
        };
        self.end += text.len() as u64;
        Ok(place)
    }

    pub fn get(&mut self, place: Place) -> Result<String, Error> {
        let mut bytes = vec![0; place.length];
        self.file
            .seek(SeekFrom::Start(place.start))
            .map_err(scratch_failure)?;
        self.file
            .get_mut()
            .read_exact(&mut bytes)
            .map_err(scratch_failure)?;
        String::from_utf8(bytes).map_err(|error| scratch_failure(io::Error::other(error)))
    }
}
