//! Writes a snapshot that replaces data files and delete files.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;

use super::decoder::ManifestDecoder;
use super::encoder::{BlockWriter, EncodedManifest, ManifestFormat, ManifestSettings};
use super::entry::Status;
use super::files::SnapshotFiles;
use super::list_reader::{ListedManifest, ManifestContent};
use super::live_file::FileKey;
use super::new_file::NewDataFile;
use super::summary::FileTotals;
use super::writer::{
    AddedManifests, FilteredManifest, NewList, ReusableManifests, SnapshotWriter, branch_head,
    refusal,
};
use crate::common::Error;
use crate::data::resources::compute;
use crate::data::value::Partition;
use crate::iceberg::entries::FileContent;
use crate::iceberg::layout::Layout;
use crate::iceberg::new_snapshot::NewSnapshot;
use crate::iceberg::reader::{CONCURRENT_READS, Reader};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::{FormatError, parse_absolute};
use crate::storage::Stores;

/// The limit on the total length of the manifests that are being filtered or uploaded.
const FILTERED_BYTES: u32 = 24 << 20;

/// What a `replace` snapshot changes.
pub struct FileReplacement<'a> {
    /// Data files and delete files. Writing the snapshot fails unless each is live exactly once.
    pub removed: &'a HashSet<FileKey>,
    pub added: &'a [&'a NewDataFile],
    /// The data sequence number of the added files.
    pub data_sequence_number: i64,
}

/// Where the removed files are in the parent.
struct Removals {
    /// The removed files of each manifest of the parent.
    by_manifest: Vec<HashSet<FileKey>>,
    partitions: HashSet<(i32, Arc<Partition>)>,
}

/// Finds the removed files, and fails if the replacement could lose or double rows.
fn locate_removals(
    parent: &SnapshotFiles,
    replacement: &FileReplacement<'_>,
) -> Result<Removals, Error> {
    let doubled = |path: &str| refusal(format!("The snapshot would list {path} twice."));
    let mut added_paths = HashSet::new();
    let mut added_records: u64 = 0;
    for file in replacement.added {
        if !added_paths.insert(file.path.as_str()) {
            return Err(doubled(&file.path));
        }
        added_records = added_records.saturating_add(file.record_count);
    }
    let removed = replacement.removed;
    let removed_paths: HashSet<&str> = removed.iter().map(|key| key.path.as_str()).collect();
    let mut found = HashSet::new();
    let mut removed_records: u64 = 0;
    let mut by_manifest = Vec::new();
    let mut partitions = HashSet::new();
    for loaded in parent.loaded.manifests.iter() {
        let mut keys = HashSet::new();
        for file in &loaded.files {
            if added_paths.contains(file.path.as_str()) {
                return Err(doubled(&file.path));
            }
            if !removed_paths.contains(file.path.as_str()) {
                continue;
            }
            let Some(key) = removed.get(&file.key()) else {
                continue;
            };
            if !found.insert(key) {
                let message = format!("The table lists {} more than once.", file.path);
                return Err(refusal(message).with_hint("Repair the table with its own engine."));
            }
            if file.content == FileContent::Data {
                removed_records = removed_records.saturating_add(file.record_count);
            }
            keys.insert(key.clone());
            partitions.insert((file.spec_id, Arc::clone(&file.partition)));
        }
        by_manifest.push(keys);
    }
    if let Some(key) = removed.iter().filter(|key| !found.contains(key)).min() {
        return Err(refusal(format!(
            "{} is not a live file of the table.",
            key.path
        )));
    }
    if added_records > removed_records {
        return Err(refusal(format!(
            "The new files have {added_records} rows, but the files that they replace have only \
             {removed_records}."
        )));
    }
    Ok(Removals {
        by_manifest,
        partitions,
    })
}

/// Copies manifests, and marks some of their files as deleted.
#[derive(Clone)]
struct Filter {
    decoder: Arc<ManifestDecoder>,
    layout: Arc<Layout>,
    settings: ManifestSettings,
    snapshot_id: i64,
}

impl Filter {
    /// Returns the description of the copy, which has no stored manifests yet, and their content.
    ///
    /// Every entry keeps its sequence numbers and its row ids. The entries that earlier snapshots
    /// have marked as deleted are dropped.
    fn apply(
        &self,
        source: ListedManifest,
        removed_keys: HashSet<FileKey>,
        bytes: &[u8],
    ) -> Result<(FilteredManifest, Vec<EncodedManifest>), FormatError> {
        let schema = self.decoder.schema(source.spec_id, bytes)?;
        schema.check_can_be_carried_over()?;
        let types = schema.partition_types();
        let format = ManifestFormat::new(
            &self.layout,
            self.settings,
            source.spec_id,
            source.content,
            types,
        )?;
        let mut blocks = BlockWriter::new(&format);
        let mut live = FileTotals::default();
        let mut removed = FileTotals::default();
        self.decoder.decode(&source, bytes, |mut entry| {
            if removed_keys.contains(&FileKey::of_entry(&entry)) {
                entry.status = Status::Deleted;
                entry.snapshot_id = self.snapshot_id;
                removed.add_entry(&entry);
            } else {
                entry.status = Status::Existing;
                live.add_entry(&entry);
            }
            blocks.push(&entry)
        })?;
        let filtered = FilteredManifest {
            source,
            removed_keys,
            manifests: Vec::new(),
            live,
            removed,
        };
        Ok((filtered, blocks.into_manifests()?))
    }
}

impl SnapshotWriter {
    /// Writes a child of `parent`, which is the head of `branch` in `table`.
    ///
    /// Only the manifests that hold removed files are rewritten. A manifest of an earlier attempt
    /// is used again if it would have the same entries.
    pub async fn replace_files(
        &mut self,
        table: &IcebergTable,
        layout: &Arc<Layout>,
        branch: &str,
        parent: &SnapshotFiles,
        replacement: FileReplacement<'_>,
        stores: &Stores,
    ) -> Result<NewSnapshot, Error> {
        let parent_id = parent.snapshot_id;
        if branch_head(table, branch) != Some(parent_id) {
            let message = format!("The snapshot {parent_id} is not the head of {branch}.");
            return Err(refusal(message));
        }
        let Removals {
            by_manifest,
            mut partitions,
        } = locate_removals(parent, &replacement)?;
        for file in replacement.added {
            partitions.insert((file.spec_id, Arc::new(file.partition(layout)?)));
        }
        if self.reusable.format_version != Some(layout.format_version) {
            self.reusable = ReusableManifests {
                format_version: Some(layout.format_version),
                ..ReusableManifests::default()
            };
        }
        self.filter_manifests(table, layout, parent, &by_manifest, stores)
            .await?;
        let added = self
            .added_manifests(table, layout, &replacement, stores)
            .await?;

        let mut list = NewList::default();
        list.add_new(&added.manifests, &added.totals);
        list.summary.added = added.totals;
        list.summary.changed_partitions = partitions.len();
        self.reusable.added = Some(added);
        for (loaded, keys) in parent.loaded.manifests.iter().zip(&by_manifest) {
            if keys.is_empty() {
                list.keep(loaded);
                continue;
            }
            let path = &loaded.listed.file.path;
            let filtered = self.reusable.filtered.get(path).filter(|filtered| {
                let mut totals = filtered.live;
                totals.add(&filtered.removed);
                let removed_files = filtered.removed.data_files + filtered.removed.delete_files();
                totals == loaded.totals && removed_files == keys.len() as i64
            });
            let filtered =
                filtered.ok_or_else(|| refusal(format!("{path} has changed during the run.")))?;
            list.add_new(&filtered.manifests, &filtered.live);
            list.summary.removed.add(&filtered.removed);
            list.summary.replaced_manifests += 1;
        }
        self.write_list(table, layout, branch, list, stores).await
    }

    /// Makes sure that `self.reusable` has a copy of each manifest that holds removed files.
    async fn filter_manifests(
        &mut self,
        table: &IcebergTable,
        layout: &Arc<Layout>,
        parent: &SnapshotFiles,
        removed_by_manifest: &[HashSet<FileKey>],
        stores: &Stores,
    ) -> Result<(), Error> {
        let mut sources = Vec::new();
        for (loaded, keys) in parent.loaded.manifests.iter().zip(removed_by_manifest) {
            let earlier = self.reusable.filtered.get(&loaded.listed.file.path);
            let is_reusable = earlier.is_some_and(|earlier| {
                earlier.source.has_same_entries(&loaded.listed) && earlier.removed_keys == *keys
            });
            if !keys.is_empty() && !is_reusable {
                sources.push((loaded.listed.clone(), keys.clone()));
            }
        }
        let mut settings = ManifestSettings::of(table, layout)?;
        // A copy is never split, because that would leave a sliver of each full manifest.
        settings.target_bytes = u64::MAX;
        let filter = &Filter {
            decoder: ManifestDecoder::new(layout),
            layout: Arc::clone(layout),
            settings,
            snapshot_id: self.snapshot_id,
        };
        let writer = &*self;
        let reader = &Reader::new(stores);
        let memory = &Semaphore::new(FILTERED_BYTES as usize);
        let copy = |(source, keys): (ListedManifest, HashSet<FileKey>)| async move {
            let file = parse_absolute(&source.file.path, &table.metadata_location)?.to_location();
            let length = source.file.length;
            let reserved_bytes = length.unwrap_or(0).clamp(0, FILTERED_BYTES.into());
            let _memory = memory.acquire_many(reserved_bytes as u32).await;
            let filter = filter.clone();
            let reading = reader.read(&file, length, move |bytes| {
                filter.apply(source, keys, bytes)
            });
            let ((mut filtered, encoded), _size) = reading.await?;
            for manifest in encoded {
                filtered
                    .manifests
                    .push(writer.store_manifest(manifest, stores).await?);
            }
            Ok::<_, Error>(filtered)
        };
        let copying = stream::iter(sources)
            .map(copy)
            .buffer_unordered(CONCURRENT_READS);
        let copies: Vec<FilteredManifest> = copying.try_collect().await?;
        for filtered in copies {
            let path = filtered.source.file.path.clone();
            self.reusable.filtered.insert(path, filtered);
        }
        Ok(())
    }

    /// Returns the manifests of the new files, which are sorted by spec and partition.
    async fn added_manifests(
        &mut self,
        table: &IcebergTable,
        layout: &Layout,
        replacement: &FileReplacement<'_>,
        stores: &Stores,
    ) -> Result<AddedManifests, Error> {
        let data_sequence_number = replacement.data_sequence_number;
        let paths: Vec<String> = replacement
            .added
            .iter()
            .map(|file| file.path.clone())
            .collect();
        if let Some(earlier) = self.reusable.added.take()
            && earlier.paths == paths
            && earlier.data_sequence_number == data_sequence_number
        {
            return Ok(earlier);
        }
        let mut by_spec: BTreeMap<i32, Vec<(Partition, NewDataFile)>> = BTreeMap::new();
        for file in replacement.added {
            let files = by_spec.entry(file.spec_id).or_default();
            files.push((file.partition(layout)?, NewDataFile::clone(file)));
        }
        let settings = ManifestSettings::of(table, layout)?;
        let snapshot_id = self.snapshot_id;
        let unlistable = |error: FormatError| {
            refusal("The new files cannot be listed in a manifest.").with_source(error)
        };
        let mut added = AddedManifests {
            paths,
            data_sequence_number,
            manifests: Vec::new(),
            totals: FileTotals::default(),
        };
        for (spec_id, files) in by_spec {
            let format = ManifestFormat::of_spec(layout, settings, spec_id, ManifestContent::Data)
                .map_err(unlistable)?
                .ok_or_else(|| {
                    refusal(format!("The partition spec {spec_id} is not supported."))
                })?;
            let encoding = compute(move || {
                encode_added(files, &format, snapshot_id, data_sequence_number).map_err(unlistable)
            });
            let (encoded, totals) = encoding.await?;
            added.totals.add(&totals);
            for manifest in encoded {
                added
                    .manifests
                    .push(self.store_manifest(manifest, stores).await?);
            }
        }
        Ok(added)
    }
}

fn encode_added(
    mut files: Vec<(Partition, NewDataFile)>,
    format: &ManifestFormat,
    snapshot_id: i64,
    data_sequence_number: i64,
) -> Result<(Vec<EncodedManifest>, FileTotals), FormatError> {
    files.sort_by(|(first, _), (second, _)| first.cmp(second));
    let mut blocks = BlockWriter::new(format);
    let mut totals = FileTotals::default();
    for (partition, file) in files {
        let entry = file.to_entry(&partition, snapshot_id, data_sequence_number)?;
        totals.add_entry(&entry);
        blocks.push(&entry)?;
    }
    Ok((blocks.into_manifests()?, totals))
}
