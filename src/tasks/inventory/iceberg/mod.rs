//! The current snapshot of an Iceberg table.

mod entries;
mod shape;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use self::shape::Shape;
use super::bounds::BoundedColumns;
use super::gathered::Gatherer;
use super::subject::{ColumnNames, Subject};
use crate::catalog::{LoadedTable, TableHandle, Version};
use crate::common::Error;
use crate::common::progress::Progress;
use crate::iceberg::absolute;
use crate::iceberg::manifest::ManifestFile;
use crate::iceberg::metadata::Snapshot;
use crate::iceberg::reader::{CONCURRENT_READS, Reader, whole};
use crate::iceberg::totals::Shortfalls;
use crate::inventory::Unit;
use crate::storage::Stores;

pub struct IcebergSubject {
    table: LoadedTable,
    shape: Arc<Shape>,
    /// The snapshots', by id.
    times: Arc<HashMap<i64, i64>>,
}

impl IcebergSubject {
    pub async fn load(handle: &TableHandle, with_bounds: bool) -> Result<Self, Error> {
        let table = handle.load().await?;
        let json = Version::of(&table, handle.connection.stores()).await?.json;
        let mut shape =
            Shape::parse(&json).map_err(|error| error.in_file(&table.metadata_location))?;
        if with_bounds {
            shape.bounded = BoundedColumns::of_iceberg(&shape.leaves(), |key| {
                table.metadata.properties.get(key)
            });
        }
        let times = table
            .metadata
            .snapshots
            .iter()
            .filter_map(|one| Some((one.snapshot_id, one.timestamp_ms?)))
            .collect();
        Ok(Self {
            table,
            shape: Arc::new(shape),
            times: Arc::new(times),
        })
    }

    fn snapshot(&self, id: Option<i64>) -> Option<&Snapshot> {
        self.table
            .metadata
            .snapshots
            .iter()
            .find(|snapshot| Some(snapshot.snapshot_id) == id)
    }

    async fn manifests(&self, reader: &Reader<'_>) -> Result<Vec<ManifestFile>, Error> {
        let (metadata, holder) = (&self.table.metadata, &self.table.metadata_location);
        let Some(current) = self.snapshot(metadata.current_snapshot_id()) else {
            return Ok(Vec::new());
        };
        let mut shortfalls = Shortfalls::default();
        let listed = reader.list(current, holder).await?;
        let (manifests, _) = whole(listed.found, &listed.file)?;
        shortfalls.note(current, &manifests);
        // Only the parent tells a list that is cut short from a summary that is wrong.
        if let (Err(_), Some(parent)) = (
            shortfalls.check(metadata, holder),
            self.snapshot(current.parent_snapshot_id),
        ) {
            let listed = reader.list(parent, holder).await?;
            shortfalls.note(parent, &whole(listed.found, &listed.file)?.0);
        }
        shortfalls.check(metadata, holder).map(|()| manifests)
    }

    async fn read(
        &self,
        manifest: ManifestFile,
        reader: &Reader<'_>,
        gatherer: Gatherer,
    ) -> Result<(), Error> {
        let file = absolute(&manifest.path, &self.table.metadata_location)?.to_location();
        let (shape, times) = (self.shape.clone(), self.times.clone());
        let decoded = reader.decode(&file, manifest.length, move |bytes| {
            let mut added = Ok(());
            entries::read((&manifest, bytes), &shape, &times, |parts, file| {
                added = added.clone().and_then(|()| gatherer.add(parts, file));
            })?;
            Ok(added)
        });
        decoded.await?.0
    }
}

#[async_trait]
impl Subject for IcebergSubject {
    fn describe(&self, unit: Unit) -> Unit {
        let (metadata, shape) = (&self.table.metadata, &self.shape);
        let current = self.snapshot(metadata.current_snapshot_id());
        let keys = shape
            .specs
            .get(&shape.default_spec)
            .into_iter()
            .flatten()
            .map(|field| &field.name);
        Unit {
            location: Some(metadata.location.clone()),
            table_type: Some("Iceberg".to_owned()),
            table_uuid: metadata.table_uuid.clone(),
            version: current.map(|snapshot| snapshot.snapshot_id.to_string()),
            last_modified_time: current.map_or(Some(metadata.last_updated_ms), |snapshot| {
                snapshot.timestamp_ms
            }),
            owner: metadata.properties.get("owner").cloned(),
            partition_keys: Some(json!(keys.collect::<Vec<_>>()).to_string()),
            schema: shape.schema.as_ref().map(ToString::to_string),
            ..unit
        }
    }

    fn column_names(&self) -> ColumnNames {
        ColumnNames::ById(
            self.shape
                .columns
                .iter()
                .map(|(id, column)| (*id, column.name.clone()))
                .collect(),
        )
    }

    fn bounded_columns(&self) -> &BoundedColumns {
        &self.shape.bounded
    }

    async fn gather(
        &self,
        stores: &Stores,
        progress: &Progress,
        gatherer: &Gatherer,
    ) -> Result<(), Error> {
        let reader = &Reader::new(stores);
        let manifests = self.manifests(reader).await?;
        progress.manifests.add(manifests.len());
        let read = |manifest| async move {
            self.read(manifest, reader, gatherer.clone())
                .await
                .map(|()| progress.read_manifests.add(1))
        };
        stream::iter(manifests)
            .map(read)
            .buffer_unordered(CONCURRENT_READS)
            .try_collect()
            .await
    }
}
