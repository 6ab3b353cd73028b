//! Finds the files of Flink checkpoints that have not been committed yet.

use std::collections::HashSet;

use futures::{StreamExt, TryStreamExt, stream};

use crate::common::Error;
use crate::common::location::{Location, LocationRef, relative_path};
use crate::iceberg::flink::{CheckpointManifest, CommittedCheckpoints};
use crate::iceberg::metadata::TableMetadata;
use crate::iceberg::reader::CONCURRENT_READS;
use crate::iceberg::{FormatError, manifest};
use crate::removal::orphans::metadata_files::ListedFile;
use crate::removal::orphans::scope::Scope;
use crate::storage::Stores;

/// Returns the keys of the manifests that Flink has not committed yet, and of the files that they
/// reference. A job that is restored from its checkpoint commits those files, however old they are.
pub async fn flink_files(
    stores: &Stores,
    metadata: &TableMetadata,
    scope: &Scope,
    files: &[ListedFile],
) -> Result<HashSet<String>, Error> {
    let committed = CommittedCheckpoints::from_metadata(metadata);
    let is_pending = |file: &&Location| {
        CheckpointManifest::from_name(file.name())
            .is_some_and(|found| !committed.is_committed(&found))
    };
    let pending: Vec<Location> = files
        .iter()
        .map(|file| &file.location)
        .filter(is_pending)
        .cloned()
        .collect();
    let mut manifests = stream::iter(pending)
        .map(|file| async move { Ok::<_, Error>((stores.read_if_present(&file).await?, file)) })
        .buffer_unordered(CONCURRENT_READS);
    let mut keys = HashSet::new();
    while let Some((bytes, file)) = manifests.try_next().await? {
        if let Some(key) = scope.key_of(&file) {
            keys.insert(key.to_owned());
        }
        // A manifest that was never written completely cannot be part of a checkpoint.
        let paths = match bytes.map(|bytes| manifest::read_live_files(&bytes)) {
            None | Some(Err(FormatError::Damaged(_))) => Vec::new(),
            Some(read) => read.map_err(|error| error.in_file(&file))?,
        };
        let in_scan = |(path, _size): &(String, i64)| {
            Some(relative_path(scope.root.path(), &LocationRef::parse(path)?.path)?.to_owned())
        };
        keys.extend(paths.iter().filter_map(in_scan));
    }
    Ok(keys)
}
