//! Plans a copy: every file that the end version references, except those already at the target.
//!
//! The plan does not depend on which snapshot added a file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::early_manifests::EarlyManifests;
use super::{Destination, RelocatedFile, VerbatimFile};
use crate::api::prefixes::Prefixes;
use crate::common::location::LocationHash;
use crate::common::progress::Progress;
use crate::common::{Error, ErrorKind};
use crate::iceberg::manifest::ManifestFile;
use crate::iceberg::reader::{CONCURRENT_READS, Reader, SnapshotManifests, require_decoded};
use crate::iceberg::rewrite::deletes::DeleteFormat;
use crate::iceberg::rewrite::manifest::{LiveFile, live_files, live_files_and_rewritten};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::totals::{FileCountCheck, with_neighbours};
use crate::removal::FileCount;
use crate::storage::spool::Spool;

/// A file that contains paths, and so has to be rewritten.
pub struct Rewritten<T> {
    pub file: RelocatedFile,
    /// Whether the target has the file, or gets it under another spelling of its path. Such a file
    /// is only measured, because the file that references it records its size.
    pub is_at_target: bool,
    pub details: T,
}

/// The files that a copy has to write.
#[derive(Default)]
pub struct RelocationPlan {
    pub(super) manifest_lists: Vec<Rewritten<()>>,
    /// The details are each manifest's length at the source.
    pub(super) manifests: Vec<Rewritten<Option<i64>>>,
    pub(super) early_manifests: Arc<EarlyManifests>,
    /// The delete files that contain paths, by their source paths.
    pub(super) delete_files: BTreeMap<String, Rewritten<DeleteFormat>>,
    /// The length at the target of each manifest that is already there, by its source path.
    pub(super) existing_manifest_lengths: HashMap<String, i64>,
    /// The files that are copied byte for byte. They are spooled, because there can be millions.
    pub verbatim_files: Spool<VerbatimFile>,
    pub verbatim_tally: FileCount,
    /// The number of files to rewrite, and their total size at the source.
    pub rewritten_tally: FileCount,
    /// Detects two files that have the same target. It is emptied when the plan is complete.
    source_by_target: HashMap<LocationHash, LocationHash>,
}

/// Whether a file has been added to the plan before, possibly under another spelling of its path.
#[derive(PartialEq)]
enum Occurrence {
    First,
    Repeated,
}

/// What the plan needs to know about one manifest.
enum ExaminedManifest {
    /// The target has the manifest, with this length, so the manifest was not read.
    Measured { source_path: String, length: i64 },
    Read {
        file: RelocatedFile,
        is_at_target: bool,
        length: i64,
        live_files: Vec<LiveFile>,
    },
}

/// Returns the distinct manifests, by path, of the snapshots with these ids. Fails if one of their
/// manifest lists is truncated.
///
/// `visit` receives the path and the size of each of those lists.
pub async fn read_manifest_lists(
    table: &IcebergTable,
    ids: &HashSet<i64>,
    reader: &Reader<'_>,
    mut visit: impl FnMut(&str, i64) -> Result<(), Error> + Send,
) -> Result<BTreeMap<String, ManifestFile>, Error> {
    let mut manifests = BTreeMap::new();
    let mut wanted_lists = HashSet::new();
    let mut shortfalls = FileCountCheck::default();
    let snapshots = with_neighbours(&table.metadata, ids);
    let mut manifest_lists = reader
        .read_manifest_lists(snapshots, &table.metadata_location)
        .boxed();
    while let Some(SnapshotManifests {
        snapshot,
        file,
        outcome: found,
    }) = manifest_lists.try_next().await?
    {
        let is_wanted = ids.contains(&snapshot.snapshot_id);
        // Without a neighbour's list, the check for truncation is only stricter.
        if !is_wanted && found.is_none() {
            continue;
        }
        let (entries, size) = require_decoded(found, &file)?;
        shortfalls.record(snapshot, &entries);
        if !is_wanted {
            continue;
        }
        // A snapshot of format version 1 may name its manifests without a manifest list.
        if let Some(list) = snapshot.manifest_list.as_deref() {
            wanted_lists.insert(list);
            visit(list, size)?;
        }
        for manifest in entries {
            manifests.insert(manifest.path.clone(), manifest);
        }
    }
    let is_checked = |list: &str| wanted_lists.contains(list);
    shortfalls.check_some(&table.metadata, &table.metadata_location, is_checked)?;
    Ok(manifests)
}

/// Returns the ids of the snapshots whose manifest lists the destination lacks.
pub fn missing_snapshots(
    table: &IcebergTable,
    prefixes: &Prefixes,
    destination: &impl Destination,
) -> Result<HashSet<i64>, Error> {
    let mut ids = HashSet::new();
    for snapshot in &table.metadata.snapshots {
        let list = snapshot.manifest_list.as_deref();
        let list = list.map(|list| RelocatedFile::new(prefixes, list, &table.metadata_location));
        let has_list = list.map(|list| destination.has_file(&list?)).transpose()?;
        if has_list != Some(true) {
            ids.insert(snapshot.snapshot_id);
        }
    }
    Ok(ids)
}

impl RelocationPlan {
    /// Finds the files that the target needs for the version `end`. It writes nothing.
    ///
    /// Fails if it finds a path or a file format that cannot be rewritten, so that such a table is
    /// refused before any file is copied.
    pub async fn build(
        end: &IcebergTable,
        prefixes: &Prefixes,
        reader: &Reader<'_>,
        destination: &impl Destination,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let ids = missing_snapshots(end, prefixes, destination)?;
        Self::for_snapshots(end, &ids, prefixes, reader, destination, progress).await
    }

    /// Does what [`Self::build`] does, for some of the [`missing_snapshots`].
    pub async fn for_snapshots(
        end: &IcebergTable,
        ids: &HashSet<i64>,
        prefixes: &Prefixes,
        reader: &Reader<'_>,
        destination: &impl Destination,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let mut plan = Self::default();
        let metadata = &end.metadata;
        let metadata_file = &end.metadata_location;
        for statistics in metadata
            .statistics
            .iter()
            .chain(&metadata.partition_statistics)
        {
            let file = RelocatedFile::new(prefixes, &statistics.statistics_path, metadata_file)?;
            plan.add_verbatim_file(file, statistics.file_size_in_bytes, destination)?;
        }

        let manifests = read_manifest_lists(end, ids, reader, |list, size| {
            let file = RelocatedFile::new(prefixes, list, metadata_file)?;
            if plan.register(&file)? == Occurrence::First {
                plan.rewritten_tally.add(size);
                plan.manifest_lists.push(Rewritten {
                    file,
                    is_at_target: false,
                    details: (),
                });
            }
            Ok(())
        })
        .await?;

        progress.total_manifests.add(manifests.len());
        let early_manifests = &plan.early_manifests.clone();
        let mut examined = stream::iter(manifests)
            .map(|(path, manifest)| async move {
                let file = RelocatedFile::new(prefixes, &path, metadata_file)?;
                let is_at_target = destination.has_file(&file)?;
                if is_at_target && let Some(length) = destination.existing_size(&file).await? {
                    return Ok(ExaminedManifest::Measured {
                        source_path: file.source,
                        length,
                    });
                }
                let (live_files, length) = if early_manifests.has_room() {
                    read_and_rewrite(reader, &file, manifest, prefixes, early_manifests).await?
                } else {
                    read_manifest(reader, &file, manifest, prefixes).await?
                };
                Ok::<_, Error>(ExaminedManifest::Read {
                    file,
                    is_at_target,
                    length,
                    live_files,
                })
            })
            .buffered(CONCURRENT_READS);
        while let Some(manifest) = examined.try_next().await? {
            progress.read_manifests.add(1);
            plan.add_manifest(manifest, destination)?;
        }
        plan.source_by_target = HashMap::new();
        Ok(plan)
    }

    /// Adds a manifest, and the live files in it that the target lacks.
    fn add_manifest(
        &mut self,
        manifest: ExaminedManifest,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        match manifest {
            ExaminedManifest::Measured {
                source_path,
                length,
            } => {
                self.existing_manifest_lengths.insert(source_path, length);
            }
            ExaminedManifest::Read {
                file,
                is_at_target,
                length,
                live_files,
            } => {
                for live in live_files {
                    self.add_live_file(live, destination)?;
                }
                // If a manifest's path has two spellings, it is written only under the first.
                let is_at_target = is_at_target || self.register(&file)? == Occurrence::Repeated;
                if !is_at_target {
                    self.rewritten_tally.add(length);
                }
                self.manifests.push(Rewritten {
                    file,
                    is_at_target,
                    details: Some(length),
                });
            }
        }
        Ok(())
    }

    /// Records the file's target. Fails if a different file has the same target.
    fn register(&mut self, file: &RelocatedFile) -> Result<Occurrence, Error> {
        let source = file.source_location()?.location_hash();
        match self
            .source_by_target
            .insert(file.target_location()?.location_hash(), source)
        {
            None => Ok(Occurrence::First),
            Some(earlier) if earlier == source => Ok(Occurrence::Repeated),
            Some(_) => {
                let message = format!(
                    "{} and another file would both become {}.",
                    file.source, file.target
                );
                Err(Error::new(ErrorKind::InvalidPrefix, message)
                    .with_hint("Give their prefixes targets that do not overlap."))
            }
        }
    }

    fn add_verbatim_file(
        &mut self,
        file: RelocatedFile,
        size: Option<i64>,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        if self.register(&file)? == Occurrence::First && !destination.has_file(&file)? {
            self.verbatim_tally.add(size.unwrap_or(0));
            self.verbatim_files.push(&VerbatimFile { file, size })?;
        }
        Ok(())
    }

    fn add_live_file(
        &mut self,
        live: LiveFile,
        destination: &impl Destination,
    ) -> Result<(), Error> {
        let file = RelocatedFile {
            source: live.path,
            target: live.target,
        };
        let Some(format) = live.delete_format else {
            return self.add_verbatim_file(file, Some(live.size), destination);
        };
        if !self.delete_files.contains_key(&file.source) {
            let is_at_target =
                self.register(&file)? == Occurrence::Repeated || destination.has_file(&file)?;
            if !is_at_target {
                self.rewritten_tally.add(live.size);
            }
            self.delete_files.insert(
                file.source.clone(),
                Rewritten {
                    file,
                    is_at_target,
                    details: format,
                },
            );
        }
        Ok(())
    }

    /// Returns the files that [`RelocationPlan::write`] will store.
    pub fn files_to_rewrite(&self) -> impl Iterator<Item = &RelocatedFile> + Send {
        fn if_missing<T>(rewritten: &Rewritten<T>) -> Option<&RelocatedFile> {
            (!rewritten.is_at_target).then_some(&rewritten.file)
        }
        let delete_files = self.delete_files.values().filter_map(if_missing);
        let manifests = self.manifests.iter().filter_map(if_missing);
        let manifest_lists = self.manifest_lists.iter().filter_map(if_missing);
        delete_files.chain(manifests).chain(manifest_lists)
    }
}

/// Returns the live files and the length of a source manifest. Fails if it is truncated.
pub async fn read_manifest(
    reader: &Reader<'_>,
    file: &RelocatedFile,
    manifest: ManifestFile,
    prefixes: &Prefixes,
) -> Result<(Vec<LiveFile>, i64), Error> {
    let prefixes = prefixes.clone();
    let length = manifest.length;
    let decode = move |bytes: &bytes::Bytes| {
        let files = live_files(bytes, &prefixes)?;
        manifest.check_not_truncated(bytes, files.len())?;
        Ok(files)
    };
    reader.read(&file.source_location()?, length, decode).await
}

/// Does what [`read_manifest`] does, and stores the rewritten manifest if it can be built already.
async fn read_and_rewrite(
    reader: &Reader<'_>,
    file: &RelocatedFile,
    manifest: ManifestFile,
    prefixes: &Prefixes,
    early_manifests: &EarlyManifests,
) -> Result<(Vec<LiveFile>, i64), Error> {
    let prefixes = prefixes.clone();
    let length = manifest.length;
    let decode = move |bytes: &bytes::Bytes| {
        let (files, rewritten) = live_files_and_rewritten(bytes, &prefixes)?;
        manifest.check_not_truncated(bytes, files.len())?;
        Ok((files, rewritten))
    };
    let location = file.source_location()?;
    let ((files, rewritten), length) = reader.read(&location, length, decode).await?;
    if let Some(content) = rewritten {
        early_manifests.put(&file.source, &content)?;
    }
    Ok((files, length))
}
