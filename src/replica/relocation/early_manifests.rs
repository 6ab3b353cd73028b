//! Keeps the manifests that were rewritten while the plan read them, so that they are not
//! downloaded and decoded a second time.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use crate::common::Error;
use crate::storage::scratch_strings::{ScratchStrings, StringPosition};

/// Once the manifests take this much scratch space, the rest are read twice.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct EarlyManifests(Mutex<Stored>);

#[derive(Default)]
struct Stored {
    scratch: ScratchStrings,
    by_source_path: HashMap<String, StringPosition>,
}

impl EarlyManifests {
    fn lock(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_room(&self) -> bool {
        self.lock().scratch.total_bytes() < MAX_BYTES
    }

    /// All manifests must be stored before the first one is read.
    pub fn put(&self, source_path: &str, content: &[u8]) -> Result<(), Error> {
        let mut stored = self.lock();
        let position = stored.scratch.put_bytes(content)?;
        stored
            .by_source_path
            .insert(source_path.to_owned(), position);
        Ok(())
    }

    pub fn get(&self, source_path: &str) -> Result<Option<Bytes>, Error> {
        let mut stored = self.lock();
        let Some(position) = stored.by_source_path.get(source_path).copied() else {
            return Ok(None);
        };
        Ok(Some(stored.scratch.get_bytes(position)?.into()))
    }
}
