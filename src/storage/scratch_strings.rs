//! Keeps strings in scratch space for random access.

use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::spool::{BUFFER_BYTES, MEMORY_BYTES, scratch_error};
use crate::common::Error;

/// Stores strings in bounded memory, as a spool does, but returns them in any order.
///
/// All strings must be stored before the first one is read.
pub struct ScratchStrings {
    file: BufWriter<SpooledTempFile>,
    total_bytes: u64,
}

/// The position of one stored string.
#[derive(Clone, Copy)]
pub struct StringPosition {
    start: u64,
    length: usize,
}

impl Default for ScratchStrings {
    fn default() -> Self {
        Self {
            file: BufWriter::with_capacity(BUFFER_BYTES, SpooledTempFile::new(MEMORY_BYTES)),
            total_bytes: 0,
        }
    }
}

impl ScratchStrings {
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    pub fn put(&mut self, text: &str) -> Result<StringPosition, Error> {
        self.put_bytes(text.as_bytes())
    }

    pub fn put_bytes(&mut self, bytes: &[u8]) -> Result<StringPosition, Error> {
        self.file.write_all(bytes).map_err(scratch_error)?;
        let position = StringPosition {
            start: self.total_bytes,
            length: bytes.len(),
        };
        self.total_bytes += bytes.len() as u64;
        Ok(position)
    }

    pub fn get(&mut self, position: StringPosition) -> Result<String, Error> {
        let bytes = self.get_bytes(position)?;
        String::from_utf8(bytes).map_err(|error| scratch_error(io::Error::other(error)))
    }

    pub fn get_bytes(&mut self, position: StringPosition) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; position.length];
        self.file
            .seek(SeekFrom::Start(position.start))
            .map_err(scratch_error)?;
        self.file
            .get_mut()
            .read_exact(&mut bytes)
            .map_err(scratch_error)?;
        Ok(bytes)
    }
}
