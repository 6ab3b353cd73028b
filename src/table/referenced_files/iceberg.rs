//! Collects the files that an Iceberg table references.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::{FileCheck, ReferencedFiles};
use crate::common::Error;
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::iceberg::manifest::ManifestFile;
use crate::iceberg::metadata::Snapshot;
use crate::iceberg::reader::{CONCURRENT_READS, ReadOutcome, Reader};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::totals::FileCountCheck;
use crate::iceberg::{FormatError, parse_absolute};
use crate::storage::Stores;

/// A manifest, and every length that the manifest lists record for it. They may disagree.
type ListedManifest = (ManifestFile, HashSet<i64>);

impl FileCheck {
    /// Returns the decoded content and the size of a file. If the file is missing or damaged, it
    /// records that and returns `None`.
    fn record_unless_readable<T>(
        &mut self,
        file: &Location,
        found: ReadOutcome<T>,
    ) -> Result<Option<(T, i64)>, Error> {
        match found {
            Some((Ok(content), size)) => return Ok(Some((content, size))),
            Some((Err(FormatError::Damaged(problem)), _)) => {
                self.record_damaged(&file.to_string(), &problem);
            }
            Some((Err(error), _)) => return Err(error.in_file(file)),
            None => self.record_missing(&file.to_string()),
        }
        Ok(None)
    }
}

impl ReferencedFiles {
    /// Collects the files of every snapshot. It reads each manifest list and manifest once, and
    /// makes no request for any other file.
    ///
    /// Metadata files are left out, because a healthy table may have deleted those in its log.
    pub async fn of_iceberg(
        table: &IcebergTable,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let snapshots = table.metadata.snapshots.iter().collect();
        Self::of_snapshots(table, snapshots, &|_| false, stores, progress).await
    }

    /// Collects the statistics files, and the files of some snapshots.
    ///
    /// A manifest or a statistics file that `is_trusted` accepts is added with its recorded size.
    /// It is neither read nor looked up, so the files in such a manifest are left out.
    pub async fn of_snapshots(
        table: &IcebergTable,
        snapshots: Vec<&Snapshot>,
        is_trusted: &(dyn Fn(&Location) -> bool + Sync),
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let metadata = &table.metadata;
        let metadata_file = &table.metadata_location;
        let reader = Reader::new(stores);
        let mut referenced = Self::default();
        for file in metadata
            .statistics
            .iter()
            .chain(&metadata.partition_statistics)
        {
            let path = &file.statistics_path;
            let location = parse_absolute(path, metadata_file)?.to_location();
            referenced.add(
                &location,
                path,
                file.file_size_in_bytes,
                is_trusted(&location),
            )?;
        }
        let mut unread = BTreeMap::new();
        for (path, listed) in referenced
            .add_manifest_lists(table, snapshots, &reader)
            .await?
        {
            let location = parse_absolute(&path, metadata_file)?.to_location();
            if is_trusted(&location) {
                referenced.add(&location, &path, listed.0.length, true)?;
            } else {
                unread.insert(path, listed);
            }
        }
        progress.total_manifests.add(unread.len());
        referenced
            .add_manifests(unread, metadata_file, &reader, progress)
            .await?;
        Ok(referenced)
    }

    /// Adds the manifest list of each snapshot, without reading it.
    pub fn add_unread_manifest_lists(&mut self, table: &IcebergTable) {
        let lists = table.metadata.snapshots.iter();
        let lists = lists.filter_map(|snapshot| snapshot.manifest_list.as_deref());
        for file in lists.flat_map(Location::parse) {
            self.add_optional(&file);
        }
    }

    /// Reads and adds the manifest lists, and returns their manifests by path.
    async fn add_manifest_lists(
        &mut self,
        table: &IcebergTable,
        snapshots: Vec<&Snapshot>,
        reader: &Reader<'_>,
    ) -> Result<BTreeMap<String, ListedManifest>, Error> {
        let metadata = &table.metadata;
        let metadata_file = &table.metadata_location;
        let mut manifests: BTreeMap<String, ListedManifest> = BTreeMap::new();
        let mut shortfalls = FileCountCheck::default();
        let mut lists = reader.read_manifest_lists(snapshots, metadata_file).boxed();
        while let Some(list) = lists.try_next().await? {
            let content = self
                .findings
                .record_unless_readable(&list.file, list.outcome)?;
            if let Some(path) = &list.snapshot.manifest_list {
                let size = content.as_ref().map(|(_, size)| *size);
                self.add_path(path, size, true, metadata_file)?;
            }
            let Some((listed_manifests, _)) = content else {
                continue;
            };
            shortfalls.record(list.snapshot, &listed_manifests);
            for manifest in listed_manifests {
                let length = manifest.length;
                let (_, lengths) = manifests
                    .entry(manifest.path.clone())
                    .or_insert((manifest, HashSet::new()));
                lengths.extend(length);
            }
        }
        for (list, problem) in shortfalls.truncated_lists(metadata) {
            self.findings.record_damaged(list, &problem);
        }
        Ok(manifests)
    }

    /// Reads and adds the manifests, and adds their live files.
    async fn add_manifests(
        &mut self,
        manifests: BTreeMap<String, ListedManifest>,
        metadata_file: &Location,
        reader: &Reader<'_>,
        progress: &Progress,
    ) -> Result<(), Error> {
        let mut reads = stream::iter(manifests)
            .map(|(path, (manifest, lengths))| async move {
                let file = parse_absolute(&path, metadata_file)?.to_location();
                let found = reader
                    .try_read(&file, manifest.length, move |bytes| {
                        manifest.read_complete(bytes)
                    })
                    .await?;
                Ok::<_, Error>((path, file, lengths, found))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((path, file, lengths, found)) = reads.try_next().await? {
            progress.read_manifests.add(1);
            let content = self.findings.record_unless_readable(&file, found)?;
            let size = content.as_ref().map(|(_, size)| *size);
            self.add_path(&path, size, true, metadata_file)?;
            let Some((live_files, size)) = content else {
                continue;
            };
            let wrong_length = lengths.into_iter().find(|length| *length != size);
            self.findings.check_size(&path, Some(size), wrong_length);
            for (path, size) in &live_files {
                self.add_path(path, Some(*size), false, &file)?;
            }
        }
        Ok(())
    }

    /// Adds the table's metadata file and those in its metadata log.
    pub(super) fn add_metadata_files(&mut self, table: &IcebergTable) {
        for file in table.metadata_files().into_iter().flat_map(Location::parse) {
            self.add_optional(&file);
        }
    }

    fn add_path(
        &mut self,
        path: &str,
        size: Option<i64>,
        was_read: bool,
        referenced_by: &Location,
    ) -> Result<(), Error> {
        self.add(
            &parse_absolute(path, referenced_by)?.to_location(),
            path,
            size,
            was_read,
        )
    }
}
