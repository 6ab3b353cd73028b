//! Compresses the pages of all columns with one zstd context for each thread.
//!
//! The `parquet` crate keeps a context of 0.3 to 1.3 MiB for each column until the row group ends,
//! which would exceed the memory limit on a table of a thousand columns.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use parquet::basic::Compression;
use zstd::bulk::Compressor;

use super::options::WriteOptions;

pub struct PageCompressor {
    level: i32,
    idle_contexts: Mutex<Vec<Compressor<'static>>>,
}

impl PageCompressor {
    /// Returns `None` if the crate compresses the pages. It keeps no context for other codecs, and
    /// only a part of a version 2 page is compressed.
    pub fn new(options: &WriteOptions) -> Option<Self> {
        match options.compression {
            Compression::ZSTD(level) if !options.uses_version_2_pages => Some(Self {
                level: level.compression_level(),
                idle_contexts: Mutex::default(),
            }),
            _ => None,
        }
    }

    pub fn compress(&self, body: &[u8]) -> std::io::Result<Vec<u8>> {
        let idle_contexts = || (self.idle_contexts.lock()).unwrap_or_else(PoisonError::into_inner);
        let idle = idle_contexts().pop();
        let mut context = match idle {
            Some(context) => context,
            None => Compressor::new(self.level)?,
        };
        let compressed = context.compress(body)?;
        idle_contexts().push(context);
        Ok(compressed)
    }
}

impl fmt::Debug for PageCompressor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "zstd at level {}", self.level)
    }
}
