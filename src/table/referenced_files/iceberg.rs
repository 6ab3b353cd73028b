//! Collects the files that an Iceberg table references.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};

use super::{Findings, ReferencedFiles};
use crate::common::Error;
use crate::common::location::Location;
use crate::common::progress::Progress;
use crate::iceberg::reader::{CONCURRENT_READS, Found, Reader};
use crate::iceberg::table::IcebergTable;
use crate::iceberg::totals::Shortfalls;
use crate::iceberg::{FormatError, absolute};
use crate::storage::Stores;

impl Findings {
    fn decoded<T>(&mut self, file: &Location, found: Found<T>) -> Result<Option<(T, i64)>, Error> {
        match found {
            Some((Ok(decoded), size)) => return Ok(Some((decoded, size))),
            Some((Err(FormatError::Damaged(problem)), _)) => {
                self.note(&file.to_string(), Some(problem))
            }
            Some((Err(error), _)) => return Err(error.in_file(file)),
            None => self.note(&file.to_string(), None),
        }
        Ok(None)
    }
}

impl ReferencedFiles {
    /// Reads each manifest list and manifest once, and asks about no other file. Metadata files are no part of it: a
    /// healthy table may lack those that its log names.
    pub async fn of_iceberg(
        table: &IcebergTable,
        stores: &Stores,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let metadata = &table.metadata;
        let holder = &table.metadata_location;
        let reader = &Reader::new(stores);
        let mut referenced = Self::default();
        let mut shortfalls = Shortfalls::default();
        for file in metadata
            .statistics
            .iter()
            .chain(&metadata.partition_statistics)
        {
            referenced.add_recorded(
                &file.statistics_path,
                file.file_size_in_bytes,
                false,
                holder,
            )?;
        }
        // Two lists may disagree on a manifest's length.
        let mut manifests: BTreeMap<String, (_, HashSet<i64>)> = BTreeMap::new();
        let mut lists = reader
            .lists(metadata.snapshots.iter().collect(), holder)
            .boxed();
        while let Some(listed) = lists.try_next().await? {
            let read = referenced.findings.decoded(&listed.file, listed.found)?;
            if let Some(list) = &listed.snapshot.manifest_list {
                referenced.add_recorded(
                    list,
                    read.as_ref().map(|(_, size)| *size),
                    true,
                    holder,
                )?;
            }
            let Some((named, _)) = read else { continue };
            shortfalls.note(listed.snapshot, &named);
            for manifest in named {
                let length = manifest.length;
                manifests
                    .entry(manifest.path.clone())
                    .or_insert((manifest, HashSet::new()))
                    .1
                    .extend(length);
            }
        }
        shortfalls
            .truncated_lists(metadata)
            .into_iter()
            .for_each(|(list, why)| referenced.findings.note(list, Some(why)));

        progress.manifests.add(manifests.len());
        let mut read = stream::iter(manifests)
            .map(|(path, (manifest, lengths))| async move {
                let file = absolute(&path, holder)?.to_location();
                let found = reader
                    .find(&file, manifest.length, move |bytes| {
                        manifest.read_whole(bytes)
                    })
                    .await?;
                Ok::<_, Error>((path, file, lengths, found))
            })
            .buffer_unordered(CONCURRENT_READS);
        while let Some((path, file, lengths, found)) = read.try_next().await? {
            progress.read_manifests.add(1);
            let read = referenced.findings.decoded(&file, found)?;
            referenced.add_recorded(&path, read.as_ref().map(|(_, size)| *size), true, holder)?;
            let Some((files, size)) = read else { continue };
            referenced.findings.compare(
                &path,
                Some(size),
                lengths.into_iter().find(|length| *length != size),
            );
            files.iter().try_for_each(|(path, size)| {
                referenced.add_recorded(path, Some(*size), false, &file)
            })?;
        }
        Ok(referenced)
    }

    /// Adds the table's metadata file and those in its metadata log.
    pub(super) fn add_metadata_files(&mut self, table: &IcebergTable) {
        for file in table.versions().into_iter().flat_map(Location::parse) {
            self.add_optional(&file);
        }
    }

    fn add_recorded(
        &mut self,
        path: &str,
        size: Option<i64>,
        was_read: bool,
        holder: &Location,
    ) -> Result<(), Error> {
        self.add(&absolute(path, holder)?.to_location(), path, size, was_read)
    }
}
