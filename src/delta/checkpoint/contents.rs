//! Finds out which other files one file of a checkpoint references.

use std::collections::BTreeSet;

use futures::TryStreamExt;

use super::read::read_file;
use crate::common::Error;
use crate::common::location::{Location, LocationRef, file_name};
use crate::delta::log::{Log, LogFile};
use crate::delta::{Action, ActionProjection};
use crate::storage::Stores;

/// What a copy needs to know about one file of a checkpoint, which may be JSON or Parquet.
#[derive(Default)]
pub struct CheckpointSummary {
    /// Whether a data file or a deletion vector has an absolute path, or a sidecar's path is more
    /// than a plain file name. Such a checkpoint cannot be copied unchanged.
    pub has_absolute_path: bool,
    pub sidecars: Vec<String>,
    pub actions: u64,
}

impl CheckpointSummary {
    /// Reads the whole file, which the copy has to hold in memory anyway.
    pub async fn read(stores: &Stores, file: Location) -> Result<Self, Error> {
        let store = stores.store_for(&file).await?;
        let mut batches = read_file(store, file, 0, ActionProjection::Paths);
        let mut summary = Self::default();
        while let Some(actions) = batches.try_next().await? {
            actions.iter().for_each(|action| summary.add(action));
        }
        Ok(summary)
    }

    fn add(&mut self, action: &Action) {
        self.actions += 1;
        self.has_absolute_path |= action.files().any(|file| {
            LocationRef::parse(&file.path).is_some()
                || file
                    .deletion_vector
                    .as_ref()
                    .is_some_and(|vector| vector.has_absolute_path())
        });
        if let Some(sidecar) = &action.sidecar {
            self.has_absolute_path |= sidecar.path.contains(['/', '%']);
            self.sidecars.push(file_name(&sidecar.path).to_owned());
        }
    }
}

/// Returns the names of the sidecars that these files of checkpoints reference.
pub async fn read_sidecar_names(
    stores: &Stores,
    log: &Log,
    files: Vec<&LogFile>,
) -> Result<BTreeSet<String>, Error> {
    let store = stores.store_for(&log.folder).await?;
    let mut names = BTreeSet::new();
    for file in files {
        let location = log.location_of(file);
        let projection = ActionProjection::Sidecars;
        let mut batches = read_file(store.clone(), location, file.location.size, projection);
        while let Some(actions) = batches.try_next().await? {
            let sidecars = actions.iter().filter_map(|action| action.sidecar.as_ref());
            names.extend(sidecars.map(|sidecar| sidecar.sidecar_name()));
        }
    }
    Ok(names)
}
