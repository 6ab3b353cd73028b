//! Streams the entries of an Iceberg table's current snapshot.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::entries::ManifestEntry;
use super::manifest::ManifestFile;
use super::metadata::Snapshot;
use super::parse_absolute;
use super::reader::{CONCURRENT_READS, Reader, require_decoded};
use super::table::IcebergTable;
use super::totals::FileCountCheck;
use crate::common::Error;
use crate::common::column_metrics::Projection;
use crate::common::progress::Progress;
use crate::storage::Stores;

impl IcebergTable {
    /// Calls `visit` for each live entry of the current snapshot. Manifests are decoded in
    /// parallel, so the calls come from several threads and in no particular order.
    pub async fn live_entries(
        &self,
        stores: &Stores,
        progress: &Progress,
        projection: Projection,
        visit: impl Fn(ManifestEntry<'_>) -> Result<(), Error> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let schema = &self.schema(stores).await?;
        let projection = &Arc::new(projection);
        let visit = &Arc::new(visit);
        let reader = &Reader::new(stores);
        let manifests = self.current_manifests(reader).await?;
        progress.total_manifests.add(manifests.len());
        let read = |manifest: ManifestFile| async move {
            let file = parse_absolute(&manifest.path, &self.metadata_location)?.to_location();
            let length = manifest.length;
            let schema = Arc::clone(schema);
            let projection = Arc::clone(projection);
            let visit = Arc::clone(visit);
            let decode = move |bytes: &Bytes| {
                let mut outcome = Ok(());
                manifest.read_live_entries(bytes, &schema, &projection, |entry| {
                    if outcome.is_ok() {
                        outcome = visit(entry);
                    }
                })?;
                Ok(outcome)
            };
            let (outcome, _size) = reader.read(&file, length, decode).await?;
            outcome?;
            progress.read_manifests.add(1);
            Ok::<_, Error>(())
        };
        stream::iter(manifests)
            .map(read)
            .buffer_unordered(CONCURRENT_READS)
            .try_collect()
            .await
    }

    /// Reads the current snapshot's manifest list, and fails if that list is truncated.
    async fn current_manifests(&self, reader: &Reader<'_>) -> Result<Vec<ManifestFile>, Error> {
        let Some(current) = self.metadata.current_snapshot() else {
            return Ok(Vec::new());
        };
        let list = reader
            .read_manifest_list(current, &self.metadata_location)
            .await?;
        let (manifests, _) = require_decoded(list.outcome, &list.file)?;
        self.check_list_not_truncated(current, &manifests, reader)
            .await?;
        Ok(manifests)
    }

    /// Fails if `manifests`, the content of the snapshot's manifest list, shows that the list is
    /// truncated.
    pub(super) async fn check_list_not_truncated(
        &self,
        snapshot: &Snapshot,
        manifests: &[ManifestFile],
        reader: &Reader<'_>,
    ) -> Result<(), Error> {
        let metadata = &self.metadata;
        let metadata_file = &self.metadata_location;
        let mut shortfalls = FileCountCheck::default();
        shortfalls.record(snapshot, manifests);
        // A shortfall that the parent also has means a wrong summary, and not a truncated list.
        if shortfalls.check(metadata, metadata_file).is_err()
            && let Some(parent) = snapshot
                .parent_snapshot_id
                .and_then(|id| metadata.snapshot(id))
        {
            let list = reader.read_manifest_list(parent, metadata_file).await?;
            shortfalls.record(parent, &require_decoded(list.outcome, &list.file)?.0);
        }
        shortfalls.check(metadata, metadata_file)
    }
}
