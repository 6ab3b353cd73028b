//! Reads the new files back from their stores, and compares their rows with the input's.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use foldhash::quality::FixedState;
use futures::TryStreamExt;

use crate::common::location::Location;
use crate::common::{Error, ErrorKind};
use crate::data::keys::encode_rows;
use crate::data::read::{InputFile, ReadOptions};
use crate::data::resources::Resources;
use crate::data::scan::process_batches;
use crate::data::schema::Schema;
use crate::data::value::Partition;
use crate::data::write::{Destination, WrittenFile};
use crate::storage::Store;

/// Returns the wrapping sum of a hash of each whole row, which does not depend on the order of the
/// rows or on how they are split into batches. Unlike an exclusive or, a sum also notices a row
/// that is repeated an even number of times.
pub fn checksum(batch: &RecordBatch) -> Result<u64, Error> {
    let hasher = FixedState::default();
    let rows = encode_rows(batch.columns())?;
    let hashes = rows.iter().map(|row| hasher.hash_one(row.data()));
    Ok(hashes.fold(0, u64::wrapping_add))
}

/// Fails unless the rows of the new files have the checksum `expected`.
pub async fn verify(
    new_files: Vec<Arc<InputFile>>,
    schema: Arc<Schema>,
    expected: u64,
    resources: Resources,
) -> Result<(), Error> {
    let options = Arc::new(ReadOptions {
        schema,
        name_mapping: None,
        keeps_dictionaries: false,
    });
    let mut checksums =
        process_batches(new_files, options, resources, |rows| checksum(&rows.batch));
    let mut actual: u64 = 0;
    while let Some(of_batch) = checksums.try_next().await.map_err(read_back_error)? {
        actual = actual.wrapping_add(of_batch);
    }
    if actual != expected {
        return Err(Error::new(
            ErrorKind::VerificationFailed,
            "The rows of the new files differ from those that were read.",
        )
        .with_hint("Run the task again. If it fails again, report this as a bug in Lakewarden."));
    }
    Ok(())
}

/// Changes the kind of the error, so that the caller cannot take a new file for a bad input.
fn read_back_error(error: Error) -> Error {
    Error::new(
        ErrorKind::VerificationFailed,
        "A new file cannot be read back.",
    )
    .with_retryable(error.is_retryable)
    .with_source(error)
}

/// A destination that remembers the store of each file.
pub struct RecordingDestination {
    destination: Arc<dyn Destination>,
    stores: Mutex<HashMap<String, Arc<dyn Store>>>,
}

impl RecordingDestination {
    pub fn new(destination: Arc<dyn Destination>) -> Self {
        Self {
            destination,
            stores: Mutex::default(),
        }
    }

    /// Describes the new files for reading. They get no constants and no lineage to inherit, so
    /// only the values that they store are compared.
    pub fn inputs_for(&self, written: &[WrittenFile]) -> Result<Vec<Arc<InputFile>>, Error> {
        let stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        let mut inputs = Vec::new();
        for file in written {
            let store = stores.get(&file.location.to_string()).ok_or_else(|| {
                let message = format!("{} is not one of this group's files.", file.location);
                Error::new(ErrorKind::VerificationFailed, message)
            })?;
            inputs.push(Arc::new(InputFile {
                store: store.clone(),
                location: file.location.clone(),
                size_bytes: file.size_bytes,
                record_count: file.record_count,
                constants: BTreeMap::new(),
                lineage: None,
            }));
        }
        Ok(inputs)
    }
}

#[async_trait::async_trait]
impl Destination for RecordingDestination {
    async fn new_file(&self, partition: &Partition) -> Result<(Location, Arc<dyn Store>), Error> {
        let (location, store) = self.destination.new_file(partition).await?;
        let mut stores = self.stores.lock().unwrap_or_else(PoisonError::into_inner);
        stores.insert(location.to_string(), store.clone());
        Ok((location, store))
    }
}
