//! Loads the manifests of a snapshot, and shares those that an earlier snapshot also has.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::decoder::ManifestDecoder;
use super::list_reader::{ListedManifest, read_snapshot_manifests};
use super::list_writer::Manifest;
use super::live_file::LiveFile;
use super::partition::declared_types;
use super::summary::FileTotals;
use crate::common::Error;
use crate::common::progress::Progress;
use crate::data::schema::Type;
use crate::iceberg::layout::Layout;
use crate::iceberg::reader::{CONCURRENT_READS, Reader};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::{FormatError, parse_absolute};
use crate::storage::Stores;

/// What loading keeps of a manifest's live entries.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Files,
    TotalsOnly,
}

pub struct LoadedManifest {
    pub listed: ListedManifest,
    pub manifest: Manifest,
    pub totals: FileTotals,
    pub files: Vec<Arc<LiveFile>>,
}

impl LoadedManifest {
    fn decode(
        listed: ListedManifest,
        bytes: &[u8],
        decoder: &ManifestDecoder,
        detail: Detail,
    ) -> Result<Self, FormatError> {
        let mut totals = FileTotals::default();
        let mut files = Vec::new();
        let schema = decoder.schema(listed.spec_id, bytes)?;
        let is_removable = schema.check_can_be_carried_over().is_ok();
        let manifest = decoder.decode(&listed, bytes, |entry| {
            totals.add_entry(&entry);
            if detail == Detail::Files {
                let partition = decoder.intern(listed.spec_id, entry.partition);
                files.push(Arc::new(LiveFile::of_entry(
                    &entry,
                    listed.spec_id,
                    partition,
                    is_removable,
                )?));
            }
            Ok(())
        })?;
        files.shrink_to_fit();
        Ok(Self {
            listed,
            manifest,
            totals,
            files,
        })
    }
}

/// Manifests that have been read in full. Cloning is cheap.
#[derive(Clone, Default)]
pub struct LoadedManifests {
    pub(super) manifests: Arc<Vec<Arc<LoadedManifest>>>,
    /// The types with which the partitions of each spec were decoded.
    partition_types: Arc<HashMap<i32, Vec<Option<Type>>>>,
}

impl LoadedManifests {
    /// Reads these manifests, except those that `self` has, and keeps only their statistics and
    /// totals. The memory therefore does not depend on the number of files.
    pub async fn reload_totals(
        &self,
        listed: Vec<ListedManifest>,
        table: &IcebergTable,
        layout: &Arc<Layout>,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        self.reload(listed, Detail::TotalsOnly, table, layout, stores, progress)
            .await
    }

    async fn reload(
        &self,
        listed: Vec<ListedManifest>,
        detail: Detail,
        table: &IcebergTable,
        layout: &Arc<Layout>,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let mut partition_types = HashMap::new();
        for (id, spec) in &layout.specs {
            partition_types.insert(*id, declared_types(spec));
        }
        let mut known = HashMap::new();
        for loaded in self.manifests.iter() {
            // After a type promotion, the partitions must be decoded with the new type.
            let spec_id = loaded.listed.spec_id;
            if self.partition_types.get(&spec_id) == partition_types.get(&spec_id) {
                known.insert(loaded.listed.file.path.as_str(), loaded);
            }
        }
        let mut manifests = Vec::new();
        let mut missing = Vec::new();
        for (position, listed) in listed.into_iter().enumerate() {
            match known.get(listed.file.path.as_str()) {
                Some(loaded) if loaded.listed.has_same_entries(&listed) => {
                    manifests.push((position, Arc::clone(loaded)));
                }
                _ => missing.push((position, listed)),
            }
        }
        progress.total_manifests.add(missing.len());

        let reader = &Reader::new(stores);
        let decoder = &ManifestDecoder::new(layout);
        let load = |(position, listed): (usize, ListedManifest)| async move {
            let file = parse_absolute(&listed.file.path, &table.metadata_location)?.to_location();
            let decoder = Arc::clone(decoder);
            let reading = reader.read(&file, listed.file.length, move |bytes| {
                LoadedManifest::decode(listed, bytes, &decoder, detail)
            });
            let (loaded, _size) = reading.await?;
            progress.read_manifests.add(1);
            Ok::<_, Error>((position, Arc::new(loaded)))
        };
        let loading = stream::iter(missing)
            .map(load)
            .buffer_unordered(CONCURRENT_READS);
        manifests.extend(loading.try_collect::<Vec<_>>().await?);
        manifests.sort_unstable_by_key(|(position, _)| *position);
        Ok(Self {
            manifests: Arc::new(manifests.into_iter().map(|(_, loaded)| loaded).collect()),
            partition_types: Arc::new(partition_types),
        })
    }
}

/// The manifests and the live files of one snapshot. Cloning is cheap.
#[derive(Clone)]
pub struct SnapshotFiles {
    pub snapshot_id: i64,
    /// It is 0 in format version 1.
    pub sequence_number: i64,
    pub(super) loaded: LoadedManifests,
}

impl SnapshotFiles {
    /// Reads the snapshot, and fails if any of its metadata is unreadable or truncated. Manifests
    /// that `earlier` has are not read again.
    pub async fn read(
        table: &IcebergTable,
        snapshot_id: i64,
        layout: &Arc<Layout>,
        earlier: Option<&Self>,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let listed = read_snapshot_manifests(table, snapshot_id, stores).await?;
        let known = earlier
            .map(|earlier| earlier.loaded.clone())
            .unwrap_or_default();
        let loading = known.reload(listed, Detail::Files, table, layout, stores, progress);
        let snapshot = table.metadata.snapshot(snapshot_id);
        let snapshot = snapshot.filter(|_| layout.format_version > 1);
        Ok(Self {
            snapshot_id,
            sequence_number: snapshot
                .and_then(|found| found.sequence_number)
                .unwrap_or(0),
            loaded: loading.await?,
        })
    }

    /// Returns the data files and the delete files, in the order of the manifests.
    pub fn files(&self) -> impl Iterator<Item = &Arc<LiveFile>> + Send {
        fn files_of(loaded: &Arc<LoadedManifest>) -> &[Arc<LiveFile>] {
            &loaded.files
        }
        self.loaded.manifests.iter().flat_map(files_of)
    }
}
